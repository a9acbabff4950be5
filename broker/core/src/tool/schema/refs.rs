//! Where each `$ref` of the given schema leads.

use std::collections::HashMap;

use serde_json::Value;

use super::keywords::{self, Draft, Shape};

const KEYS: [&str; 3] = ["$ref", "$recursiveRef", "$dynamicRef"];
/// A longer chain of `$ref`s to `$ref`s is taken for a circle.
const MAX_HOPS: usize = 32;

/// Tells one place in the given schema from another with the same contents.
pub type Place = *const Value;

pub struct Target<'a> {
    pub schema: &'a Value,
    /// The `$ref` is a well-formed pointer from the top to a subschema, which any agent can follow.
    pub is_plain: bool,
}

/// The target of each `$ref`, by the place of its text.
pub struct Refs<'a>(HashMap<Place, Target<'a>>);

/// A *resource* is the top, or a subschema with an `$id`. A `#` in it stands for that subschema.
#[derive(Default)]
struct Scan<'a> {
    resources: HashMap<&'a str, &'a Value>,
    anchors: HashMap<(Place, &'a str), &'a Value>,
    /// Each reference, with its keyword and its resource.
    refs: Vec<(&'a str, &'a Value, &'a Value)>,
}

impl<'a> Refs<'a> {
    pub fn find(root: &'a Value) -> Self {
        let is_draft_4 = Draft::of(root) == Draft::Four;
        let mut scan = Scan::default();
        scan.visit(root, root, if is_draft_4 { "id" } else { "$id" });
        let targets = scan.refs.iter().filter_map(|&(key, text, resource)| {
            // Among several resources, a dynamic reference's target depends on the way to it.
            if key != "$ref" && scan.resources.len() > 1 {
                return None;
            }
            Some((text as Place, scan.resolve(text.as_str()?, resource, root)?))
        });
        Self(targets.collect())
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Nothing, if it leads nowhere or in a circle.
    pub fn target(&self, text: &Value) -> Option<&Target<'a>> {
        let first = self.0.get(&(text as Place))?;
        let next = |target: &&Target<'a>| {
            let text = KEYS.iter().find_map(|key| target.schema.get(key))?;
            self.0.get(&(text as Place))
        };
        let mut chain = std::iter::successors(Some(first), next);
        chain.nth(MAX_HOPS).is_none().then_some(first)
    }
}

impl<'a> Scan<'a> {
    fn visit(&mut self, value: &'a Value, mut resource: &'a Value, id_key: &str) {
        let id = value[id_key].as_str().unwrap_or_default();
        let (name, fragment) = id.split_once('#').unwrap_or((id, ""));
        if !name.is_empty() {
            resource = value;
            self.resources.entry(name).or_insert(value);
        }
        let anchors = ["$anchor", "$dynamicAnchor"].map(|key| value[key].as_str());
        for anchor in anchors.into_iter().flatten().chain([fragment]) {
            if !anchor.is_empty() {
                self.anchors.insert((resource, anchor), value);
            }
        }
        for (key, member) in value.as_object().into_iter().flatten() {
            if KEYS.contains(&key.as_str()) {
                self.refs.push((key, member, resource));
            }
            self.visit(member, resource, id_key);
        }
        for item in keywords::list(Some(value)) {
            self.visit(item, resource, id_key);
        }
    }

    fn resolve(&self, text: &str, mut resource: &'a Value, root: &'a Value) -> Option<Target<'a>> {
        let (name, fragment) = text.split_once('#').unwrap_or((text, ""));
        if !name.is_empty() {
            resource = self.resources.get(name)?;
        }
        let pointer = percent_decode(fragment)?;
        // Generators put an `$id` on a subschema and still point from the top.
        let schema = (resource.pointer(&pointer))
            .or_else(|| self.anchors.get(&(resource as Place, fragment)).copied())
            .or_else(|| root.pointer(&pointer).filter(|_| name.is_empty()))?;
        let is_plain = text.starts_with('#')
            && std::ptr::eq(resource, root)
            && is_uri_text(fragment)
            && passes_only_subschemas(root, &pointer);
        (schema.is_object() || schema.is_boolean()).then_some(Target { schema, is_plain })
    }
}

/// What lies under any other keyword is not vetted, so it can't be a target.
fn passes_only_subschemas(root: &Value, pointer: &str) -> bool {
    let mut keys = pointer.split('/').skip(1);
    while let Some(key) = keys.next() {
        match keywords::shape(key) {
            Shape::Schema => {}
            Shape::Schemas | Shape::SchemasByName if keys.next().is_some() => {}
            _ => return false,
        }
    }
    root.pointer(pointer).is_some()
}

pub fn is_uri_text(text: &str) -> bool {
    let is_allowed = |b: u8| b.is_ascii_alphanumeric() || b"-._~!$&'()*+,;=:@/?%".contains(&b);
    text.bytes().all(is_allowed)
}

fn percent_decode(text: &str) -> Option<String> {
    let mut parts = text.split('%');
    let mut bytes = Vec::from(parts.next()?);
    for part in parts {
        let (digits, rest) = part.split_at_checked(2)?;
        bytes.push(u8::from_str_radix(digits, 16).ok()?);
        bytes.extend(rest.bytes());
    }
    String::from_utf8(bytes).ok()
}
