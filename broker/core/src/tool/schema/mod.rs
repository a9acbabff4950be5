//! Making a tool's schema one that every agent accepts, and that admits every call that the
//! provider's own admits. `walk` translates each subschema, and `top` then makes the top plain.

mod changes;
mod keywords;
mod refs;
mod top;
mod walk;

use serde_json::value::RawValue;
use serde_json::{Map, Value, json};

pub use self::changes::Changes;
use self::refs::Refs;
use self::walk::{Pass, Walk};
use crate::json;

const MAX_DEPTH: usize = 64;

type Object = Map<String, Value>;

/// The schema to list, byte for byte if it is sound, and how it differs from the given one.
pub fn vet(given: Option<&RawValue>) -> Result<(Box<RawValue>, Changes), &'static str> {
    let Some(given) = given.filter(|given| given.get() != "true") else {
        let mut changes = Changes::default();
        changes.repair("type", "is missing, so the tool takes any object");
        return Ok((json::raw(&json!({ "type": "object" })), changes));
    };
    let root: Value = json::parse(given)
        .filter(|root| depth(root) <= MAX_DEPTH)
        .ok_or("its inputSchema nests more than 64 deep, or holds a number that is out of range")?;
    if !root.is_object() {
        return Err("its inputSchema is not an object");
    }
    if is_bare_map(&root) {
        let (schema, mut changes) = vet(Some(&json::raw(
            &json!({ "type": "object", "properties": root }),
        )))?;
        changes.repair(
            "properties",
            "is missing, so the top's members were taken for them",
        );
        return Ok((schema, changes));
    }
    let refs = Refs::find(&root);
    let translate = |pass| -> Result<_, &'static str> {
        let mut budget = Budget(4 * given.get().len() + 1024);
        let (mut schema, mut changes) = Walk::run(&root, &refs, pass, &mut budget);
        let is_exact = changes.loosened == 0;
        top::make_plain(&mut schema, &mut changes, &mut budget)?;
        Ok((Value::Object(schema), changes, is_exact))
    };
    // Each pass changes more than the one before, so it runs only if that one shows the need.
    let (mut schema, mut changes, mut is_exact) = translate(Pass::InPlace)?;
    if changes.repairs.is_empty() {
        return Ok((given.to_owned(), changes));
    }
    if is_exact && !refs.is_empty() {
        (schema, changes, is_exact) = translate(Pass::Relink)?;
    }
    if !is_exact {
        (schema, changes, _) = translate(Pass::Loosened)?;
    }
    if depth(&schema) > MAX_DEPTH {
        changes.lose("properties", "nest too deep", &schema["properties"]);
        let names = schema["properties"].as_object().into_iter().flatten();
        let names: Object = names.map(|(name, _)| (name.clone(), json!({}))).collect();
        schema = json!({ "type": "object", "properties": names });
    }
    Ok((json::raw(&schema), changes))
}

/// Whether it is like `{"query": "string"}`: properties, with no schema around them.
fn is_bare_map(root: &Value) -> bool {
    let members = || root.as_object().into_iter().flatten();
    let is_property = |(key, value): (&String, &Value)| {
        let kind = value.get("type").unwrap_or(value).as_str();
        keywords::constraint(key).is_none() && kind.and_then(keywords::type_name).is_some()
    };
    members().any(|(key, _)| key != "title" && key != "description") && members().all(is_property)
}

/// How many more bytes may be copied by following `$ref`s, which may be circular or exponential.
struct Budget(usize);

impl Budget {
    fn affords(&mut self, copy: &Value) -> bool {
        if self.0 > 0 {
            self.0 = self.0.saturating_sub(json::text(copy).len());
        }
        self.0 > 0
    }
}

fn depth(value: &Value) -> usize {
    match value {
        Value::Array(items) => 1 + items.iter().map(depth).max().unwrap_or(0),
        Value::Object(members) => 1 + members.values().map(depth).max().unwrap_or(0),
        _ => 0,
    }
}

pub fn too_deep(value: &RawValue) -> bool {
    json::parse(value).is_none_or(|value| depth(&value) > MAX_DEPTH)
}
