//! The link's frames: a big-endian `u32` length, then that many bytes, of which the first is the kind.

use std::io::{self, Read};

/// The longest line that an agent may send.
pub const MAX_LINE: usize = 16 << 20;
/// How much of each end of an overlong line is forwarded, so that the broker can find its id.
pub const CLIPPED_END: usize = 256;
const MAX_FRAME: usize = MAX_LINE + 64;

/// A line's number within its session, counted from 1.
pub type Seq = u64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Frame<'a> {
    /// To the broker, first: a [`Greeting`](crate::greeting::Greeting).
    Greeting(&'a [u8]),
    /// From the broker: state to keep. To the broker, after a session's greeting: that state.
    Checkpoint(&'a [u8]),
    /// From the broker, first: an [`Admission`](crate::greeting::Admission).
    Admission(&'a [u8]),
    /// A line from the agent. `times_seen` counts the brokers that may have acted on it already.
    Line {
        seq: Seq,
        times_seen: u8,
        text: &'a [u8],
    },
    /// Both ends of a line that was over [`MAX_LINE`].
    Clipped { seq: Seq, ends: &'a [u8] },
    /// Bytes for the agent, if any, and the line that they settle, or 0. One frame holds both, so
    /// that no crash can leave a line answered but unsettled.
    Output { settles: Seq, text: &'a [u8] },
    /// From the broker, last: a [`Farewell`](crate::greeting::Farewell).
    Farewell(&'a [u8]),
    /// JSON outside the agent's stream: a command and its replies, a shim's news of its child, or a
    /// bridge's of where its session works.
    Note(&'a [u8]),
    /// To the broker, from `tabmux attach` and before a greeting: the machine that the rest comes
    /// from.
    Machine(&'a [u8]),
    /// A kind from a later release, to be skipped.
    Unknown,
}

impl<'a> Frame<'a> {
    /// Reads a frame's body, which is everything after the length.
    pub fn decode(body: &'a [u8]) -> io::Result<Self> {
        let short = || io::Error::new(io::ErrorKind::InvalidData, "a link frame is too short");
        let (&kind, rest) = body.split_first().ok_or_else(short)?;
        let numbered = || {
            rest.split_first_chunk()
                .map(|(n, rest)| (Seq::from_be_bytes(*n), rest))
                .ok_or_else(short)
        };
        Ok(match kind {
            1 => Self::Greeting(rest),
            2 => Self::Checkpoint(rest),
            3 => Self::Admission(rest),
            4 => {
                let (seq, rest) = numbered()?;
                let (&times_seen, text) = rest.split_first().ok_or_else(short)?;
                Self::Line {
                    seq,
                    times_seen,
                    text,
                }
            }
            5 => numbered().map(|(seq, ends)| Self::Clipped { seq, ends })?,
            6 => numbered().map(|(settles, text)| Self::Output { settles, text })?,
            7 => Self::Farewell(rest),
            8 => Self::Note(rest),
            9 => Self::Machine(rest),
            _ => Self::Unknown,
        })
    }

    pub fn encode(self) -> Vec<u8> {
        self.encode_start(0)
    }

    /// The start of a frame whose last field goes on for `more` bytes, which the caller writes next.
    pub fn encode_start(self, more: usize) -> Vec<u8> {
        let (kind, seq, times_seen, rest) = match self {
            Self::Greeting(json) => (1, None, None, json),
            Self::Checkpoint(state) => (2, None, None, state),
            Self::Admission(json) => (3, None, None, json),
            Self::Line {
                seq,
                times_seen,
                text,
            } => (4, Some(seq), Some(times_seen), text),
            Self::Clipped { seq, ends } => (5, Some(seq), None, ends),
            Self::Output { settles, text } => (6, Some(settles), None, text),
            Self::Farewell(json) => (7, None, None, json),
            Self::Note(json) => (8, None, None, json),
            Self::Machine(json) => (9, None, None, json),
            Self::Unknown => (0, None, None, &[][..]),
        };
        let mut frame = Vec::with_capacity(14 + rest.len());
        frame.extend([0, 0, 0, 0, kind]);
        frame.extend(seq.into_iter().flat_map(Seq::to_be_bytes));
        frame.extend(times_seen);
        frame.extend_from_slice(rest);
        let length = frame.len() - 4 + more;
        frame[..4].copy_from_slice(&prefix(length));
        frame
    }
}

/// What comes before a body of this length.
pub fn prefix(length: usize) -> [u8; 4] {
    (length as u32).to_be_bytes()
}

/// The length of the body that follows `prefix`.
pub fn body_length(prefix: [u8; 4]) -> io::Result<usize> {
    match u32::from_be_bytes(prefix) as usize {
        length @ ..=MAX_FRAME => Ok(length),
        _ => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "a link frame is too long",
        )),
    }
}

/// Reads the next frame's body, blocking.
pub fn read_body(link: &mut impl Read) -> io::Result<Vec<u8>> {
    read_body_into(link, |length| vec![0; length])
}

/// The same, into a buffer that the caller makes for its length.
pub fn read_body_into(link: &mut impl Read, buffer: fn(usize) -> Vec<u8>) -> io::Result<Vec<u8>> {
    let mut prefix = [0; 4];
    link.read_exact(&mut prefix)?;
    let mut body = buffer(body_length(prefix)?);
    link.read_exact(&mut body)?;
    Ok(body)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::greeting::{Admission, Farewell, ViewerNews};

    /// Shims that are running read and write these very bytes. Add rows, and never change one.
    const GOLDEN: [(Frame, &[u8]); 8] = [
        (Frame::Greeting(b"{}"), b"\0\0\0\x03\x01{}"),
        (Frame::Checkpoint(b"state"), b"\0\0\0\x06\x02state"),
        (Frame::Admission(b"{}"), b"\0\0\0\x03\x03{}"),
        (
            Frame::Line {
                seq: 258,
                times_seen: 2,
                text: b"{}\n",
            },
            b"\0\0\0\x0d\x04\0\0\0\0\0\0\x01\x02\x02{}\n",
        ),
        (
            Frame::Clipped {
                seq: 7,
                ends: b"ab",
            },
            b"\0\0\0\x0b\x05\0\0\0\0\0\0\0\x07ab",
        ),
        (
            Frame::Output {
                settles: 7,
                text: b"{}\n",
            },
            b"\0\0\0\x0c\x06\0\0\0\0\0\0\0\x07{}\n",
        ),
        (Frame::Farewell(b"{}"), b"\0\0\0\x03\x07{}"),
        (Frame::Note(b"{}"), b"\0\0\0\x03\x08{}"),
    ];

    #[test]
    fn frames_keep_their_bytes() {
        for (frame, bytes) in GOLDEN {
            assert_eq!(frame.encode(), bytes);
            assert_eq!(
                Frame::decode(&read_body(&mut &*bytes).unwrap()).unwrap(),
                frame
            );
        }
        assert_eq!(
            Frame::decode(b"\x63from a later release").unwrap(),
            Frame::Unknown
        );
    }

    #[test]
    fn the_json_in_frames_keeps_its_keys() {
        fn assert_kept<T: serde::Serialize + serde::de::DeserializeOwned>(golden: &str) {
            assert_eq!(
                serde_json::to_string(&serde_json::from_str::<T>(golden).unwrap()).unwrap(),
                golden
            );
        }
        assert_kept::<Admission>(
            r#"{"welcome":{"link":1,"version":"0.1.0","pid":7,"managed":false}}"#,
        );
        assert_kept::<Admission>(r#"{"refused":{"reason":"why","retry":true}}"#);
        assert_kept::<Farewell>(r#"{"stopped":true,"seen":[3]}"#);
        assert_kept::<ViewerNews>(r#"{"exited":"why"}"#);
    }
}
