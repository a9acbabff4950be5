//! JSON-RPC 2.0: sorting the messages that come in, and framing those that go out.

use bytes::Bytes;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::line::Line;
use super::messages::{Cancelled, ToAgent};
use super::revision::Revision;
use crate::json::{self, Loose, RawObject};

const VERSION: &str = "2.0";
pub const NOT_JSON: i32 = -32700;
pub const NOT_A_REQUEST: i32 = -32600;
pub const UNKNOWN_METHOD: i32 = -32601;
pub const BAD_PARAMS: i32 = -32602;
pub const INTERNAL: i32 = -32603;
const UNKNOWN_VERSION: i32 = -32022;
pub const NOT_A_MESSAGE: &str = r#"A message must be an object with "jsonrpc": "2.0"."#;
/// Ids and progress tokens are repeated in what we send, which has a limit of its own.
const MAX_ID: usize = 1024;

/// Any message from an agent, as it is on the wire.
#[derive(Deserialize)]
#[serde(bound(deserialize = "'de: 'a"))]
struct Envelope<'a> {
    jsonrpc: Loose<&'a str>,
    #[serde(default, deserialize_with = "json::present")]
    id: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "json::present")]
    method: Option<&'a RawValue>,
    params: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "json::present")]
    result: Option<&'a RawValue>,
    #[serde(default, deserialize_with = "json::present")]
    error: Option<&'a RawValue>,
}

/// What a message from an agent turns out to be.
pub enum Message<'a> {
    Request {
        id: &'a RawValue,
        method: String,
        params: &'a str,
    },
    Cancel(&'a RawValue),
    /// The agent may now be asked for its roots, or has other ones.
    RootsChanged,
    /// The agent's answer to a request of ours. An error has no result.
    Answer {
        id: String,
        result: Option<&'a RawValue>,
    },
    Ignored,
    Invalid {
        id: Option<&'a RawValue>,
        reason: &'static str,
    },
}

#[derive(Serialize)]
struct Response<'a, T> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a RawValue>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result: Option<T>,
    #[serde(skip_serializing_if = "Option::is_none")]
    error: Option<Error>,
}

#[derive(Serialize)]
struct Request<'a> {
    jsonrpc: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    id: Option<&'a str>,
    #[serde(flatten)]
    call: ToAgent<'a>,
}

/// A refusal of a request, as opposed to a tool that failed.
#[derive(Serialize)]
pub struct Error {
    code: i32,
    message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    data: Option<Versions>,
}

#[derive(Serialize)]
struct Versions {
    supported: [Revision; 5],
    requested: String,
}

impl Error {
    pub fn new(code: i32, message: impl Into<String>) -> Self {
        Self {
            code,
            message: message.into(),
            data: None,
        }
    }

    pub fn unknown_version(requested: String) -> Self {
        let data = Some(Versions {
            supported: Revision::NEWEST_FIRST,
            requested,
        });
        Self {
            data,
            ..Self::new(UNKNOWN_VERSION, "This protocol version is not supported.")
        }
    }
}

impl<'a> Message<'a> {
    /// `None` if the text is not a JSON object.
    pub fn parse(text: &'a str) -> Option<Self> {
        let envelope: Envelope = serde_json::from_str(text)
            .ok()
            .filter(|_| text.starts_with('{'))?;
        let id = envelope.id.filter(|id| is_id(id));
        let invalid = |reason| Some(Self::Invalid { id, reason });
        if envelope.method.is_none() && envelope.result.or(envelope.error).is_some() {
            let result = envelope.result;
            return Some(
                id.and_then(json::parse)
                    .map_or(Self::Ignored, |id| Self::Answer { id, result }),
            );
        }
        if envelope.jsonrpc.0 != Some(VERSION) {
            return invalid(NOT_A_MESSAGE);
        }
        let Some(method) = envelope.method.and_then(json::parse::<String>) else {
            return invalid("A request needs a method.");
        };
        match (id, envelope.id) {
            (Some(id), _) => Some(Self::Request {
                id,
                method,
                params: envelope.params.map_or("{}", RawValue::get),
            }),
            (None, Some(_)) => {
                invalid("An id must be an integer or a string, of at most 1,024 bytes.")
            }
            (None, None) => match (&*method, envelope.params.and_then(json::parse)) {
                ("notifications/cancelled", Some(Cancelled { request_id })) => {
                    Some(Self::Cancel(request_id))
                }
                ("notifications/initialized" | "notifications/roots/list_changed", _) => {
                    Some(Self::RootsChanged)
                }
                _ => Some(Self::Ignored),
            },
        }
    }
}

/// Whether this may be an id or a progress token.
pub fn is_id(value: &RawValue) -> bool {
    let text = value.get();
    text.len() <= MAX_ID
        && (text.starts_with('"')
            || text
                .trim_start_matches('-')
                .bytes()
                .all(|b| b.is_ascii_digit()))
}

/// Two strings are the same id however they are escaped.
pub fn same_id(a: &RawValue, b: &RawValue) -> bool {
    a.get() == b.get() || json::parse::<String>(a).is_some_and(|a| json::parse(b) == Some(a))
}

/// Finds the id of a line of which only `head` and `tail` are left. Agents put it first or last.
pub fn id_of_clipped(head: &[u8], tail: &[u8]) -> Option<Box<RawValue>> {
    let id = |text: Vec<u8>| {
        let object: RawObject = serde_json::from_slice(&text).ok()?;
        object
            .get("id")
            .filter(|id| is_id(id))
            .map(|&id| id.to_owned())
    };
    // Only a cut between two members of the outermost object leaves valid JSON.
    let from_head = memchr::memchr_iter(b',', head).find_map(|at| id([&head[..at], b"}"].concat()));
    from_head.or_else(|| {
        memchr::memchr_iter(b',', tail).find_map(|at| id([b"{", &tail[at + 1..]].concat()))
    })
}

/// An answer. If the result has a hole, `payload` fills it.
pub fn result(id: &RawValue, result: &impl Serialize, payload: Option<Bytes>) -> Line {
    let response = Response {
        jsonrpc: VERSION,
        id: Some(id),
        result: Some(result),
        error: None,
    };
    match payload {
        Some(payload) => Line::with_payload(&response, payload),
        None => Line::new(&response),
    }
}

pub fn error(id: Option<&RawValue>, error: Error) -> Line {
    Line::new(&Response::<()> {
        jsonrpc: VERSION,
        id,
        result: None,
        error: Some(error),
    })
}

/// A notification, or with an id a request.
pub fn request(id: Option<&str>, call: ToAgent) -> Line {
    Line::new(&Request {
        jsonrpc: VERSION,
        id,
        call,
    })
}

#[cfg(test)]
mod tests {
    use super::id_of_clipped;

    #[test]
    fn the_id_of_a_clipped_line_is_never_one_from_its_arguments() {
        let id = |head: &str, tail: &str| {
            id_of_clipped(head.as_bytes(), tail.as_bytes()).map(|id| id.to_string())
        };
        assert_eq!(
            id(r#"{"id":"a,b","params":{"id":1,"x":"aa"#, r#"aa","id":2}}"#).as_deref(),
            Some(r#""a,b""#)
        );
        assert_eq!(
            id(r#"{"params":{"id":1,"x":"aa"#, "aa\",\"id\":2},\"id\":3}\n").as_deref(),
            Some("3")
        );
        assert_eq!(id(r#"{"params":{"id":1,"x":"aa"#, r#"aa","id":2}}"#), None);
    }
}
