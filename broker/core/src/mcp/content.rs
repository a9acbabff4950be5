//! A tool's result as an agent's revision takes it. What is sound passes byte for byte, and what
//! an agent would reject becomes text that says what it was.

use std::borrow::Cow;

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use super::line::{Hole, Line};
use super::messages::Completed;
use super::revision::Revision;
use super::rpc;
use crate::json::{self, RawObject};
use crate::sentences;
use crate::text::label;
use crate::tool::shape::{blocks_of, is_block, is_set};
use crate::tool::{TextBlock, ToolResult, pictures};

/// A string that is copied only if it has escapes.
#[derive(Deserialize)]
struct Text<'a>(#[serde(borrow)] Cow<'a, str>);

/// A result, read in one pass to see whether it can go on as it is.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Shape<'a> {
    #[serde(borrow)]
    content: Vec<RawObject<'a>>,
    #[serde(default)]
    #[expect(dead_code, reason = "reading it is the check")]
    is_error: bool,
    #[serde(default, deserialize_with = "json::present")]
    structured_content: Option<&'a RawValue>,
    #[serde(
        default,
        deserialize_with = "json::present",
        rename = "_meta",
        alias = "resultType"
    )]
    stamps: Option<&'a RawValue>,
}

/// A result around its payload.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
enum Wrapper {
    Text {
        content: [TextBlock<Hole>; 1],
        #[serde(skip_serializing_if = "std::ops::Not::not")]
        is_error: bool,
    },
    Members {
        #[serde(rename = "")]
        members: Hole,
    },
}

/// The answer to the request `id`.
pub fn render(id: &RawValue, result: &ToolResult, revision: Revision) -> Line {
    let (wrapper, payload) = match result {
        ToolResult::Text { quoted, is_error } => (
            Wrapper::Text {
                content: [TextBlock { text: Hole }],
                is_error: *is_error,
            },
            quoted.clone(),
        ),
        ToolResult::Mcp(given) if is_sound(given, revision) => (
            Wrapper::Members { members: Hole },
            given.slice(1..given.len() - 1),
        ),
        ToolResult::Mcp(given) => {
            let not_mcp = || ToolResult::Text {
                quoted: json::text(&sentences::not_mcp(&String::from_utf8_lossy(given))).into(),
                is_error: result.is_error(),
            };
            return adapt(id, given, revision).unwrap_or_else(|| render(id, &not_mcp(), revision));
        }
    };
    rpc::result(
        id,
        &Completed::new(revision, wrapper, RawObject::new()),
        Some(payload),
    )
}

fn is_sound(given: &[u8], revision: Revision) -> bool {
    given.starts_with(b"{")
        && serde_json::from_slice(given).is_ok_and(|result: Shape| {
            result.stamps.is_none()
                && !result.content.is_empty()
                && result
                    .structured_content
                    .is_none_or(|value| carries(revision, value))
                && result
                    .content
                    .into_iter()
                    .all(|block| mend(block, "", revision).is_none())
        })
}

fn carries(revision: Revision, structured: &RawValue) -> bool {
    revision >= Revision::July2026 || revision >= Revision::June2025 && json::is_object(structured)
}

fn adapt(id: &RawValue, given: &[u8], revision: Revision) -> Option<Line> {
    let mut result: RawObject = serde_json::from_slice(given).ok()?;
    let structured = result.get("structuredContent").copied();
    let blocks = blocks_of(&result)?;
    let mended = |block| {
        mend(
            json::parse(block).unwrap_or_default(),
            block.get(),
            revision,
        )
    };
    let mut blocks: Vec<_> = blocks
        .into_iter()
        .map(|block| mended(block).map_or(Cow::Borrowed(block), Cow::Owned))
        .collect();
    if let Some(value) = structured.filter(|value| !carries(revision, value)) {
        result.shift_remove("structuredContent");
        let quoted = json::text(value.get());
        if value.get() != "null" && !blocks.iter().any(|block| block.get().contains(&quoted)) {
            blocks.push(Cow::Owned(text_block(&sentences::structured(value.get()))));
        }
    }
    let changed = !result.contains_key("content")
        || blocks.iter().any(|block| matches!(block, Cow::Owned(_)));
    let content = changed.then(|| json::raw(&blocks));
    result.extend(
        content
            .as_deref()
            .map(|content| ("content".into(), content)),
    );
    if let Some(flag) = result.get_mut("isError") {
        *flag = if is_set(flag) {
            RawValue::TRUE
        } else {
            RawValue::FALSE
        };
    }
    result.shift_remove("resultType");
    let meta = result
        .shift_remove("_meta")
        .and_then(json::parse)
        .unwrap_or_default();
    Some(rpc::result(
        id,
        &Completed::new(revision, result, meta),
        None,
    ))
}

/// A block to stand in for this one, unless it is sound. `text` is for quoting it.
fn mend(mut block: RawObject, text: &str, revision: Revision) -> Option<Box<RawValue>> {
    let kind: String = json::field(&block, "type").unwrap_or_default();
    match &*kind {
        _ if !is_block(&block) => Some(text_block(&sentences::not_a_block(text))),
        "image" | "audio" => mend_media(&kind, &mut block, revision),
        "resource_link" if revision < Revision::June2025 => {
            Some(text_block(&sentences::link(text)))
        }
        _ => drop_bad_extras(&mut block).then(|| json::raw(&block)),
    }
}

fn mend_media(kind: &str, block: &mut RawObject, revision: Revision) -> Option<Box<RawValue>> {
    let stated: Option<String> = json::field(block, "mimeType");
    let Text(data) = json::field(block, "data").unwrap_or(Text("".into()));
    let Some(bytes) = pictures::decode(&data) else {
        return Some(text_block(&sentences::broken_media(kind)));
    };
    // A model's API refuses a picture whose type is wrong, and then the whole conversation with it.
    let found = infer::get(&bytes)
        .map(|found| found.mime_type())
        .filter(|mime| kind == "image" && mime.starts_with("image/"));
    let Some(mime) = found.or(stated.as_deref()) else {
        return Some(text_block(&sentences::broken_media(kind)));
    };
    if kind == "audio" && revision < Revision::March2025 {
        return Some(text_block(&sentences::audio(&label(mime, 80), bytes.len())));
    }
    let is_sound = !drop_bad_extras(block)
        && Some(mime) == stated.as_deref()
        && Some(data.len()) == base64::encoded_len(bytes.len(), true);
    (!is_sound).then(|| {
        let (mime, data, mut block) = (
            json::raw(mime),
            json::raw(&BASE64_STANDARD.encode(&bytes)),
            block.clone(),
        );
        block.extend([("mimeType".into(), &*mime), ("data".into(), &*data)]);
        json::raw(&block)
    })
}

fn drop_bad_extras(block: &mut RawObject) -> bool {
    let before = block.len();
    block.retain(|key, value| !matches!(&**key, "annotations" | "_meta") || json::is_object(value));
    block.len() != before
}

fn text_block(text: &str) -> Box<RawValue> {
    json::raw(&TextBlock { text })
}
