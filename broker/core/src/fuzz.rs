//! What the targets in `fuzz/` run: each feeds one of our parsers and checks what comes out.

use std::time::Duration;

use bytes::Bytes;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use tabmux_proto::frame::{self, Frame};
use tabmux_proto::greeting::SessionHello;

use crate::adapters::cellucid::Record;
use crate::adapters::{Message, PageRequest, Purpose};
use crate::engine::{Engine, Input, Setup};
use crate::json::Private;
use crate::model::{Machine, Now, SessionId, SocketId, Source};
use crate::output::Output;
use crate::policy::Policy;
use crate::rules::{Action, Rule};

const NOW: Now = Now {
    elapsed: Duration::ZERO,
    wall: Duration::ZERO,
};
const SESSION: SessionId = SessionId(1);
const ORIGIN: &str = "http://app.test";

/// Each frame that can be read is written back as it came.
pub fn link_frames(mut data: &[u8]) {
    while let Ok(body) = frame::read_body(&mut data) {
        if let Some(frame) = Frame::decode(&body)
            .ok()
            .filter(|frame| *frame != Frame::Unknown)
        {
            assert_eq!(frame.encode()[4..], body);
        }
    }
}

/// Each line is settled exactly once.
pub fn agent_lines(data: &[u8]) {
    let mut engine = engine_with_session(0);
    for (seq, text) in (1..).zip(data.split(|&byte| byte == b'\n')) {
        for frame in [
            Frame::Line {
                seq: 2 * seq,
                times_seen: 0,
                text,
            },
            Frame::Clipped {
                seq: 2 * seq + 1,
                ends: text,
            },
        ] {
            send(&mut engine, frame);
        }
        let settled: Vec<_> = answers(&mut engine)
            .into_iter()
            .map(|(seq, _)| seq)
            .collect();
        assert_eq!(settled, [2 * seq, 2 * seq + 1]);
    }
}

/// Whatever a tab of any protocol sends, an agent of any revision gets a sound list and at most one answer to its call.
pub fn tab_message(data: &[u8]) {
    let tools = json!([{ "name": "a" }]);
    let opening = [
        json!({ "type": "hello", "tabId": "t", "origin": ORIGIN }),
        json!({ "type": "tools/list", "tools": tools }),
        json!({ "type": "register", "tab": "t", "instance": "i", "tools": tools }),
    ];
    for (kind, revision) in [
        ("rawgrid", "2024-11-05"),
        ("relay", "2025-11-25"),
        ("hub", "2026-07-28"),
        ("hub", "2024-11-05"),
    ] {
        let (mut engine, socket) = (engine_with_session(1), SocketId(0));
        open_tab(&mut engine, kind, socket, ORIGIN);
        let request = |engine: &mut Engine, seq, method: &str| {
            let meta = json!({
                "io.modelcontextprotocol/protocolVersion": revision,
                "io.modelcontextprotocol/clientCapabilities": {},
            });
            let line = json!({ "jsonrpc": "2.0", "id": seq, "method": method, "params": { "name": "a", "_meta": meta } });
            send(
                engine,
                Frame::Line {
                    seq,
                    times_seen: 0,
                    text: line.to_string().as_bytes(),
                },
            );
        };
        for message in &opening {
            tell(&mut engine, socket, message.to_string().into());
        }
        request(&mut engine, 1, "tools/call");
        tell(&mut engine, socket, Bytes::copy_from_slice(data));
        request(&mut engine, 2, "tools/list");
        let mut answers = answers(&mut engine);
        let list: Value = serde_json::from_slice(&answers.pop().expect("a list").1)
            .expect("a list that a strict parser takes");
        let tools = list["result"]["tools"].as_array().expect("tools");
        assert!(
            answers.len() <= 1
                && tools
                    .iter()
                    .all(|tool| tool["inputSchema"]["type"] == "object")
        );
    }
}

/// The bounds that [`remote_session`] has.
pub fn machine() -> Machine {
    Machine {
        name: "far".into(),
        key: "far".into(),
        only: ORIGIN.parse().map(Source::Site).into_iter().collect(),
        ..Machine::default()
    }
}

/// Whatever a session of another machine sends after its greeting, nothing is looked up for it, no
/// change that needs a yes starts, and a tab out of its bounds gets no call. Nor does its agent
/// hear of that tab, or any tab of another session's calls.
pub fn remote_session(hello: SessionHello, mut link: &[u8]) {
    let (mut engine, hidden) = (engine_with_session(0), "http://hidden.test");
    engine.handle(
        NOW,
        Input::Policy(Policy {
            allowed: [ORIGIN, hidden].iter().flat_map(|it| it.parse()).collect(),
            rules: vec![Rule {
                app: None,
                tool: None,
                action: Action::Ask,
            }],
            ..Policy::default()
        }),
    );
    for (socket, origin, title) in [(0, ORIGIN, "open"), (1, hidden, "its secret title")] {
        let tools =
            json!([{ "name": "a" }, { "name": "r", "annotations": { "readOnlyHint": true } }]);
        let register = json!({ "type": "register", "tab": "t", "instance": "i", "client": { "title": title }, "tools": tools });
        open_tab(&mut engine, "hub", SocketId(socket), origin);
        tell(&mut engine, SocketId(socket), register.to_string().into());
    }
    while engine.next_output().is_some() {}
    let checkpoint = frame::read_body(&mut link).unwrap_or_default();
    let Ok(Frame::Checkpoint(checkpoint)) = Frame::decode(&checkpoint) else {
        return;
    };
    let Ok(id) = engine.open_session(NOW, hello, checkpoint, Some(machine())) else {
        return;
    };
    assert!(id.is_remote());
    while let Ok(body) = frame::read_body(&mut link) {
        engine.handle(NOW, Input::FromShim(id, Private(vec![body.into()])));
    }
    // Long enough for calls to stop waiting for twins.
    let later = Now {
        elapsed: Duration::from_secs(3),
        ..NOW
    };
    while engine.deadline().is_some_and(|due| due <= later.elapsed) {
        engine.handle(later, Input::Tick);
    }
    let has = |bytes: &[u8], part: &str| memchr::memmem::find(bytes, part.as_bytes()).is_some();
    while let Some(output) = engine.next_output() {
        match output {
            Output::ToShim(to, Private(bytes)) => {
                assert!(to == id && !has(&bytes, "its secret title"))
            }
            Output::ToTab(socket, Private(json)) => {
                let is_read = socket == SocketId(0) && has(&json, r#""tool":"r""#);
                assert!(is_read || !json.starts_with(br#"{"type":"call""#));
                assert!(!has(&json, &format!(r#""id":"{SESSION}-"#)) || is_read);
            }
            Output::CallEnded(_) | Output::Store(..) | Output::Prepare(..) => {}
            other => panic!("{other:?}"),
        }
    }
    assert!(engine.next_job().is_none());
}

/// A record that is taken leads nowhere but to loopback.
pub fn record(data: &[u8]) {
    if let Some(record) = Record::parse(Bytes::copy_from_slice(data)) {
        assert!(
            record
                .endpoint
                .addresses
                .iter()
                .all(|address| address.ip().is_loopback())
        );
    }
}

fn engine_with_session(ports: u16) -> Engine {
    let mut engine = Engine::new(Setup {
        session_ports: 1..=ports,
        grace: Duration::MAX / 2,
        call_timeout: Duration::MAX / 2,
        pid: 1,
        user_home: None,
        seed: String::new(),
        stored: &|_, _| (),
    });
    engine.handle(
        NOW,
        Input::Policy(Policy {
            allowed: ORIGIN.parse().into_iter().collect(),
            ..Policy::default()
        }),
    );
    engine
        .open_session(
            NOW,
            SessionHello {
                id: SESSION.to_string(),
                ..SessionHello::default()
            },
            b"",
            None,
        )
        .expect("a session");
    let (session, folder) = (SESSION, String::new());
    engine.handle(
        NOW,
        Input::ProjectFound {
            session,
            folder,
            project: None,
            parent: None,
        },
    );
    engine
}

fn open_tab(engine: &mut Engine, kind: &'static str, socket: SocketId, origin: &str) {
    let request = PageRequest {
        is_extension: false,
        needs_project: false,
        kind,
        port: 1,
        origin: origin.parse().expect("an origin"),
        served: Default::default(),
        purpose: Purpose::Socket(socket, Private(Vec::new())),
    };
    engine.admit_page(NOW, request);
}

fn tell(engine: &mut Engine, socket: SocketId, message: Bytes) {
    engine.handle(NOW, Input::FromTab(socket, Private(Message::read(message))));
}

fn send(engine: &mut Engine, frame: Frame) {
    engine.handle(
        NOW,
        Input::FromShim(
            SESSION,
            Private(vec![Bytes::from(frame.encode()).slice(4..)]),
        ),
    );
    while engine.deadline() == Some(NOW.elapsed) {
        engine.handle(NOW, Input::Tick);
    }
}

/// The lines that have been settled, each with its answer. Also checks that each output is one line of JSON.
fn answers(engine: &mut Engine) -> Vec<(u64, Vec<u8>)> {
    let (mut link, mut answers) = (Vec::new(), Vec::new());
    while let Some(output) = engine.next_output() {
        if let Output::ToShim(_, Private(bytes)) = output {
            link.extend(bytes);
        }
    }
    let mut link = &link[..];
    while let Ok(body) = frame::read_body(&mut link) {
        let Ok(Frame::Output { settles, text }) = Frame::decode(&body) else {
            continue;
        };
        if let Some((last, line)) = text.split_last() {
            assert!(*last == b'\n' && !line.contains(&b'\n') && !line.contains(&b'\r'));
            serde_json::from_str::<IgnoredAny>(str::from_utf8(line).expect("UTF-8")).expect("JSON");
        }
        answers.extend((settles != 0).then(|| (settles, text.to_vec())));
    }
    answers
}

#[test]
#[expect(clippy::disallowed_methods, reason = "the seeds are files")]
fn every_seed_and_every_input_that_once_failed_passes() {
    let seeds = std::path::Path::new(env!("CARGO_MANIFEST_DIR")).join("../../fuzz/seeds");
    type Target = fn(&[u8]);
    let targets = [
        ("link_frames", link_frames as Target),
        ("agent_lines", agent_lines),
        ("tab_message", tab_message),
        ("record", record),
    ];
    for (name, target) in targets {
        let files = std::fs::read_dir(seeds.join(name)).unwrap();
        assert!(
            files
                .map(|file| target(&std::fs::read(file.unwrap().path()).unwrap()))
                .count()
                > 0
        );
    }
}
