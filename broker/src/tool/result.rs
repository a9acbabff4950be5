//! What a tool answered, on its way through the router.

use bytes::Bytes;
use serde_json::value::RawValue;

use crate::json;

#[derive(Clone, Debug, PartialEq)]
pub enum ToolResult {
    /// One text block. `quoted` is a JSON string, quotes included.
    Text { quoted: Bytes, is_error: bool },
    /// Valid JSON that is meant to be an MCP tool result.
    Mcp(Bytes),
}

impl ToolResult {
    pub fn text(text: &str) -> Self {
        Self::Text { quoted: json::text(text).into(), is_error: false }
    }

    pub fn error(sentence: &str) -> Self {
        Self::Text { quoted: json::text(sentence).into(), is_error: true }
    }

    /// A string as it is, and any other value as its JSON. `value` was parsed from `message`.
    pub fn from_value(message: &Bytes, value: &RawValue, is_error: bool) -> Self {
        let is_string = value.get().starts_with('"');
        let quoted = if is_string { json::slice(message, value) } else { json::text(value.get()).into() };
        Self::Text { quoted, is_error }
    }
}
