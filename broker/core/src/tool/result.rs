//! What a tool answered, on its way through the router.

use bytes::Bytes;
use serde::Serialize;
use serde_json::value::RawValue;

use super::shape::{blocks_of, is_set};
use crate::json::{self, RawObject};

/// A result, still in the buffer that it arrived in.
#[derive(Clone, PartialEq)]
pub enum ToolResult {
    /// One text block. `quoted` is a JSON string, quotes included.
    Text { quoted: Bytes, is_error: bool },
    /// Valid JSON that is meant to be an MCP tool result.
    Mcp(Bytes),
}

/// A block of text in an MCP result.
#[derive(Serialize)]
#[serde(tag = "type", rename = "text")]
pub struct TextBlock<T> {
    pub text: T,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Noted {
    content: Vec<Box<RawValue>>,
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    is_error: bool,
}

impl std::fmt::Debug for ToolResult {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "<{} bytes>", self.size())
    }
}

impl ToolResult {
    /// A success that says this.
    pub fn text(text: &str) -> Self {
        Self::Text {
            // A page sends a large string unescaped, as escaping it here with SIMD is faster than in the page.
            quoted: json_escape_simd::escape(text).into(),
            is_error: false,
        }
    }

    /// A tool error that says this.
    pub fn error(sentence: &str) -> Self {
        Self::Text {
            quoted: json::text(sentence).into(),
            is_error: true,
        }
    }

    /// Its length in bytes.
    pub fn size(&self) -> usize {
        let (Self::Text { quoted: bytes, .. } | Self::Mcp(bytes)) = self;
        bytes.len()
    }

    /// Whether the tool says that it failed.
    pub fn is_error(&self) -> bool {
        match self {
            Self::Text { is_error, .. } => *is_error,
            // Most results never mention the key, and looking for it is far cheaper than parsing.
            Self::Mcp(result) => {
                memchr::memmem::find(result, b"\"isError\"").is_some()
                    && serde_json::from_slice(result).is_ok_and(|result| says_error(&result))
            }
        }
    }

    /// Whether it begins as every error does after which something may have changed.
    pub fn is_unknown_outcome(&self) -> bool {
        matches!(self, Self::Text { quoted, .. } if quoted.starts_with(b"\"Outcome unknown"))
    }

    /// The same with a sentence of ours after it. Agents show no text beside `structuredContent`, so that becomes text too.
    pub fn with_note(&self, note: &str) -> Self {
        let (Self::Text { quoted: given, .. } | Self::Mcp(given)) = self;
        let block = |text: &str| json::raw(&TextBlock { text });
        let result: RawObject = serde_json::from_slice(given).unwrap_or_default();
        let mut content = match (self, blocks_of(&result)) {
            (Self::Text { .. }, _) => vec![block(
                &serde_json::from_slice::<String>(given).unwrap_or_default(),
            )],
            (Self::Mcp(_), Some(blocks)) => {
                let structured = result.get("structuredContent").map(|it| block(it.get()));
                Vec::from_iter(blocks.into_iter().map(RawValue::to_owned).chain(structured))
            }
            (Self::Mcp(_), None) => vec![block(&String::from_utf8_lossy(given))],
        };
        content.push(block(note));
        let is_error = self.is_error();
        Self::Mcp(json::bytes(&Noted { content, is_error }).into())
    }

    /// A string as it is, and any other value as its JSON. `value` was parsed from `message`.
    pub fn from_value(message: &Bytes, value: &RawValue, is_error: bool) -> Self {
        let quoted = if json::is_string(value) {
            json::slice(message, value)
        } else {
            json::text(value.get()).into()
        };
        Self::Text { quoted, is_error }
    }
}

/// In JSON that is no MCP result, the key may mean anything, so only `true` counts.
fn says_error(result: &RawObject) -> bool {
    let flag = result.get("isError");
    flag.is_some_and(|flag| flag.get() == "true" || is_set(flag) && blocks_of(result).is_some())
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    fn noted(given: &Value) -> Value {
        let ToolResult::Mcp(noted) = ToolResult::Mcp(json::bytes(given).into()).with_note("note")
        else {
            panic!("a result with a note has several blocks");
        };
        serde_json::from_slice(&noted).unwrap()
    }

    fn text(text: &str) -> Value {
        json!({ "type": "text", "text": text })
    }

    #[test]
    fn a_note_leaves_a_document_with_a_content_list_whole() {
        for document in [
            json!({ "id": 7, "title": "Empty", "content": [] }),
            json!({ "type": "doc", "content": [{ "type": "paragraph" }] }),
            json!({ "content": "words", "structuredContent": {} }),
        ] {
            let blocks = [text(&document.to_string()), text("note")];
            assert_eq!(noted(&document), json!({ "content": blocks }));
        }
    }

    #[test]
    fn a_note_keeps_an_error_whose_flag_is_no_boolean() {
        let given = json!({ "content": [text("no")], "isError": 1 });
        let wanted = json!({ "content": [text("no"), text("note")], "isError": true });
        assert_eq!(noted(&given), wanted);
    }
}
