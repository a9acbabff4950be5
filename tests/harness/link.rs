//! Playing a shim or a bridge, on the link itself.

use std::io::Write;

use interprocess::local_socket::Stream;
use tabmux_proto::frame::{self, Frame};
use tabmux_proto::greeting::{Admission, SessionHello, greet};

use super::*;

pub fn call_line(id: u64, name: &str) -> Value {
    json!({ "jsonrpc": "2.0", "id": id, "method": "tools/call", "params": { "name": name } })
}

/// An agent's line as a shim frames it.
pub fn line_frame(seq: u64, message: &Value) -> Vec<u8> {
    let line = message.to_string();
    let (times_seen, text) = (0, line.as_bytes());
    Frame::Line {
        seq,
        times_seen,
        text,
    }
    .encode()
}

/// Skips ahead to the answer that settles a line.
pub fn answer_to(link: &mut Stream, seq: u64) -> Value {
    loop {
        match Frame::decode(&frame::read_body(link).unwrap()).unwrap() {
            Frame::Output { settles, text } if settles == seq => {
                return serde_json::from_slice(text).unwrap();
            }
            _ => {}
        }
    }
}

impl World {
    /// A session's link as `attach` opens it, on which the test can be a bridge that keeps no rule.
    pub fn link_from(&self, machine: &str, id: u32) -> Result<Stream, String> {
        self.resume_from(machine, id, b"")
    }

    pub fn resume_from(&self, machine: &str, id: u32, checkpoint: &[u8]) -> Result<Stream, String> {
        let machine = json!({
            "name": machine, "key": machine, "grants": [], "only": [], "env": {},
            "isReadOnly": false, "trustsAnswers": false,
        });
        let mut link = eventually("a broker listens", || self.home().connect().unwrap());
        link.write_all(&Frame::Machine(machine.to_string().as_bytes()).encode())
            .unwrap();
        let hello = SessionHello {
            id: format!("{id:08x}"),
            ..SessionHello::default()
        };
        match greet(&link, Some((&hello, checkpoint))).map_err(|error| error.to_string())? {
            Admission::Welcome(_) => Ok(link),
            Admission::Refused { reason, .. } => Err(reason),
        }
    }
}
