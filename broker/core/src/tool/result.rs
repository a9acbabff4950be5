//! What a tool answered, on its way through the router.

use bytes::Bytes;
use serde::Serialize;
use serde_json::value::RawValue;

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
                    && serde_json::from_slice(result)
                        .is_ok_and(|result| json::field(&result, "isError") == Some(true))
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
        let content: Option<Vec<Box<RawValue>>> = json::field(&result, "content");
        let structured = result.get("structuredContent");
        let mut content = match self {
            Self::Text { .. } => vec![block(
                &serde_json::from_slice::<String>(given).unwrap_or_default(),
            )],
            Self::Mcp(_) if content.is_some() || structured.is_some() => {
                content.unwrap_or_default()
            }
            Self::Mcp(_) => vec![block(&String::from_utf8_lossy(given))],
        };
        content.extend(structured.map(|value| block(value.get())));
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
