//! Telling an MCP result from other JSON that a tool answered with.

use serde_json::value::RawValue;

use crate::json::{self, RawObject};

/// The members that MCP gives a result.
const MEMBERS: [&str; 5] = [
    "content",
    "structuredContent",
    "isError",
    "_meta",
    "resultType",
];

/// The items of its `content`, which may need mending. `None` if it is no MCP result.
pub fn blocks_of<'a>(result: &RawObject<'a>) -> Option<Vec<&'a RawValue>> {
    let blocks: Vec<&RawValue> = match result.get("content") {
        Some(content) => json::parse(content)?,
        None => result.get("structuredContent").map(|_| Vec::new())?,
    };
    // A document may have a `content` list too. With members of its own, it is a result only if that holds blocks.
    let has_other_members = result.keys().any(|key| !MEMBERS.contains(&&**key));
    let is_block = |block: &&RawValue| is_block(&json::parse(block).unwrap_or_default());
    (!has_other_members || !blocks.is_empty() && blocks.iter().all(is_block)).then_some(blocks)
}

/// Whether it has the members that its `type` requires.
pub fn is_block(block: &RawObject) -> bool {
    let has_string =
        |object: &RawObject, key: &str| object.get(key).is_some_and(|value| json::is_string(value));
    match &*json::field::<String>(block, "type").unwrap_or_default() {
        "text" => has_string(block, "text"),
        "image" | "audio" => has_string(block, "data"),
        "resource_link" => has_string(block, "uri") && has_string(block, "name"),
        "resource" => json::field(block, "resource").is_some_and(|inner| {
            has_string(&inner, "uri") && (has_string(&inner, "text") || has_string(&inner, "blob"))
        }),
        _ => false,
    }
}

/// Whether a result's `isError` says that it failed. Pages also write numbers and strings there.
pub fn is_set(flag: &RawValue) -> bool {
    !matches!(flag.get(), "false" | "null" | "0")
}
