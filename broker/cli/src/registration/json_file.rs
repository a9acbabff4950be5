//! The servers in a JSON file, which may have comments and trailing commas. It is edited in place.

use std::collections::HashSet;

use anyhow::{Context, Result, ensure};
use jsonc_parser::ParseOptions;
use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::{Map, Value};

use super::NAME;

/// What no agent reads must not pass for sound.
const JSONC: ParseOptions = ParseOptions {
    allow_comments: true,
    allow_trailing_commas: true,
    allow_loose_object_property_names: false,
    allow_missing_commas: false,
    allow_single_quoted_strings: false,
    allow_hexadecimal_numbers: false,
    allow_unary_plus_numbers: false,
    allow_bare_decimal_point_numbers: false,
    allow_non_finite_numbers: false,
    allow_extended_string_escapes: false,
};

/// The document, and its object `key`, in which `names` are to be edited. What is missing is added.
pub fn parse(text: &str, key: &str, names: &[&str]) -> Result<(CstRootNode, CstObject)> {
    let root = CstRootNode::parse(text, &JSONC)?;
    let file = root
        .object_value_or_create()
        .context("it is not an object")?;
    let servers = match file
        .get(key)
        .and_then(|servers| servers.value()?.as_null_keyword())
    {
        Some(_) => Some(file.object_value_or_set(key)),
        None => file.object_value_or_create(key),
    };
    let servers = servers.with_context(|| format!("{key} is not an object"))?;
    for name in names {
        ensure_unambiguous(&file, &[key, name])?;
    }
    Ok((root, servers))
}

/// Of two members with one name, the first would be edited, and an agent would read the last.
/// This looks along `path`, and at all below it.
fn ensure_unambiguous(object: &CstObject, path: &[&str]) -> Result<()> {
    let mut seen = HashSet::new();
    for member in object.properties() {
        let name = member.name().context("a member has no name")?;
        let name = name.decoded_value()?;
        if path.first().is_none_or(|next| *next == name) {
            ensure!(seen.insert(name.clone()), "it has {name:?} twice");
            if let Some(inner) = member.object_value() {
                ensure_unambiguous(&inner, path.get(1..).unwrap_or_default())?;
            }
        }
    }
    Ok(())
}

pub fn servers(text: &str, key: &str) -> Result<Value> {
    let (_root, servers) = parse(text, key, &[NAME])?;
    servers
        .to_serde_value()
        .context("it has a value that is no JSON")
}

/// The text with our entry set to `entry`, or taken out.
pub fn edited(text: &str, key: &str, entry: Option<&Value>) -> Result<String> {
    let (root, servers) = parse(text, key, &[NAME])?;
    match (entry, servers.get(NAME)) {
        (Some(entry), _) => set(&servers, NAME, entry),
        (None, Some(ours)) => ours.remove(),
        (None, None) => {}
    }
    Ok(root.to_string())
}

/// Changes only what differs, so that the comments in an entry stay too.
pub fn set(object: &CstObject, key: &str, value: &Value) {
    match (object.get(key), object.object_value(key), value) {
        (None, ..) => _ = object.append(key, input(value)),
        (_, Some(inner), Value::Object(members)) => {
            for (key, value) in members {
                set(&inner, key, value);
            }
        }
        (Some(_), _, Value::Array(items)) if append_missing(object, key, items).is_some() => {}
        (Some(old), ..) if old.to_serde_value().as_ref() == Some(value) => {}
        (Some(old), ..) => old.set_value(input(value)),
    }
}

/// `None` unless the list under `key` is the start of `items`.
fn append_missing(object: &CstObject, key: &str, items: &[Value]) -> Option<()> {
    let list = object.array_value(key)?;
    let old = list.to_serde_value()?;
    for item in items.strip_prefix(&old.as_array()?[..])? {
        list.append(input(item));
    }
    Some(())
}

pub fn input(value: &Value) -> CstInputValue {
    let members = |members: &Map<_, _>| {
        members
            .iter()
            .map(|(key, value): (&String, _)| (key.clone(), input(value)))
            .collect()
    };
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(truth) => (*truth).into(),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => text.as_str().into(),
        Value::Array(items) => CstInputValue::Array(items.iter().map(input).collect()),
        Value::Object(object) => CstInputValue::Object(members(object)),
    }
}
