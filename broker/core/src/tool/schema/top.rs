//! Making the top of a translated schema a plain object, with its properties in view.

use indexmap::{IndexMap, IndexSet};
use serde_json::{Value, json};

use super::keywords::{self, has_type, list};
use super::{Budget, Changes, Object};

const COMBINERS: [&str; 4] = ["$ref", "allOf", "anyOf", "oneOf"];
/// How many `$ref`s and combinations deep properties are looked for.
const MAX_LEVELS: usize = 16;

pub fn make_plain(
    top: &mut Object,
    changes: &mut Changes,
    budget: &mut Budget,
) -> Result<(), &'static str> {
    inline_ref(top, changes, budget);
    if !top
        .get("type")
        .is_none_or(|types| has_type(types, "object"))
    {
        return Err("its inputSchema has a type other than \"object\"");
    }
    if top.insert("type".into(), "object".into()) != Some("object".into()) {
        changes.repair("type", "was set to \"object\"");
    }
    if COMBINERS.iter().any(|key| top.contains_key(*key)) {
        merge(top, changes, budget);
    }
    for key in ["enum", "not"] {
        drop_rule(top, key, "is refused at the top", changes);
    }
    vet_properties(top, changes);
    Ok(())
}

fn drop_rule(top: &mut Object, key: &str, why: &str, changes: &mut Changes) {
    if let Some(rule) = top.shift_remove(key) {
        changes.lose(key, why, rule);
    }
}

/// The definition that a schema's `$ref` points to.
fn target<'a>(schema: &Object, top: &'a Object) -> Option<&'a Value> {
    let pointer = schema.get("$ref")?.as_str()?.strip_prefix("#/")?;
    let (key, rest) = pointer.split_at(pointer.find('/')?);
    top.get(key)?.pointer(rest)
}

/// A top that is only a `$ref` can be replaced by its target, and nothing is lost.
fn inline_ref(top: &mut Object, changes: &mut Changes, budget: &mut Budget) {
    for _ in 0..MAX_LEVELS {
        let constrains_nothing =
            |key: &String| key == "type" || keywords::constraint(key).is_none();
        if !top
            .keys()
            .all(|key| key == "$ref" || constrains_nothing(key))
        {
            return;
        }
        let target = target(top, top).filter(|target| budget.affords(target));
        let Some(Value::Object(target)) = target.cloned() else {
            return;
        };
        changes.repair("$ref", "was replaced by its target");
        top.shift_remove("$ref");
        for (key, value) in target {
            top.entry(key).or_insert(value);
        }
    }
}

/// What holds for every object that a schema admits.
#[derive(Default)]
struct Outline {
    /// The schemas that each property satisfies, all of them.
    properties: IndexMap<String, IndexSet<Value>>,
    required: IndexSet<String>,
    /// There are no other properties.
    is_closed: bool,
}

impl Outline {
    fn and(&mut self, other: Self) {
        for (name, schemas) in other.properties {
            self.properties.entry(name).or_default().extend(schemas);
        }
        self.required.extend(other.required);
        self.is_closed |= other.is_closed;
    }

    fn any_of(branches: Vec<Self>) -> Self {
        let mut required = (branches.first()).map_or_else(IndexSet::new, |b| b.required.clone());
        let open = branches.iter().filter(|branch| !branch.is_closed).count();
        let is_closed = open == 0 && !branches.is_empty();
        // Each property's schemas, and how many of the open branches gave one.
        let mut choices: IndexMap<String, (IndexSet<Value>, usize)> = IndexMap::new();
        for branch in branches {
            required.retain(|name| branch.required.contains(name));
            for (name, schemas) in branch.properties {
                let (choice, named_by) = choices.entry(name).or_default();
                choice.insert(combine("allOf", schemas));
                *named_by += usize::from(!branch.is_closed);
            }
        }
        let properties = choices.into_iter().map(|(name, (mut choice, named_by))| {
            // An open branch admits anything under a name that it does not mention.
            if named_by < open {
                choice.insert(json!({}));
            }
            let schema = one_enum(&choice).unwrap_or_else(|| combine("anyOf", choice));
            (name, IndexSet::from([schema]))
        });
        Self {
            properties: properties.collect(),
            required,
            is_closed,
        }
    }

    /// Such as `{kind: "url", href, title?}`.
    fn summary(&self) -> String {
        let named = self.properties.iter().map(|(name, schemas)| {
            let mark = if self.required.contains(name) {
                ""
            } else {
                "?"
            };
            match schemas
                .iter()
                .find_map(|s| s.get("const").or(s.get("enum")))
            {
                Some(value) => format!("{name}{mark}: {value}"),
                None => format!("{name}{mark}"),
            }
        });
        let others = (self.required.iter()).filter(|name| !self.properties.contains_key(*name));
        let names: Vec<_> = named.chain(others.cloned()).collect();
        format!("{{{}}}", names.join(", "))
    }
}

fn combine(key: &str, schemas: IndexSet<Value>) -> Value {
    let mut schemas = Vec::from_iter(schemas);
    match schemas.len() {
        1 => schemas.remove(0),
        _ => json!({ key: schemas }),
    }
}

/// A choice among constants, as one `enum`.
fn one_enum(choice: &IndexSet<Value>) -> Option<Value> {
    let mut values = IndexSet::new();
    for schema in choice {
        let is_simple = |key: &String| ["const", "enum", "type", "title"].contains(&key.as_str());
        if choice.len() == 1 || !schema.as_object()?.keys().all(is_simple) {
            return None;
        }
        match schema.get("const") {
            Some(value) => values.extend([value]),
            None => values.extend(schema.get("enum")?.as_array()?),
        }
    }
    let types = choice.first()?.get("type");
    match types.filter(|&types| choice.iter().all(|s| s["type"] == *types)) {
        Some(types) if !has_type(types, "array") => Some(json!({ "type": types, "enum": values })),
        _ => Some(json!({ "enum": values })),
    }
}

struct Merge<'a> {
    top: &'a Object,
    changes: &'a mut Changes,
    budget: &'a mut Budget,
}

impl Merge<'_> {
    fn outline(&mut self, schema: &Object, level: usize) -> Outline {
        let properties = schema.get("properties").and_then(Value::as_object);
        let required = list(schema.get("required")).iter();
        let mut outline = Outline {
            properties: (properties.into_iter().flatten())
                .map(|(name, property)| (name.clone(), IndexSet::from([property.clone()])))
                .collect(),
            required: required.filter_map(Value::as_str).map(Into::into).collect(),
            is_closed: schema.get("additionalProperties") == Some(&Value::Bool(false))
                && !schema.contains_key("patternProperties"),
        };
        if let Some(text) = schema.get("$ref") {
            match target(schema, self.top).filter(|target| self.budget.affords(target)) {
                Some(target) => outline.and(self.part("$ref", target, level)),
                None => self.changes.lose("$ref", "can't be merged", text),
            }
        }
        for (index, part) in list(schema.get("allOf")).iter().enumerate() {
            outline.and(self.part(&format!("allOf/{index}"), part, level));
        }
        for (key, how_many) in [("anyOf", "at least"), ("oneOf", "exactly")] {
            let mut branches = Vec::new();
            for (index, branch) in list(schema.get(key)).iter().enumerate() {
                if branch != false && branch.get("type").is_none_or(|t| has_type(t, "object")) {
                    branches.push(self.part(&format!("{key}/{index}"), branch, level));
                }
            }
            if branches.len() > 1 {
                let forms: Vec<_> = branches.iter().map(Outline::summary).collect();
                let rule = format!("{how_many} one of {}", forms.join(" | "));
                self.changes.lose(key, "can't be merged exactly", rule);
            }
            outline.and(Outline::any_of(branches));
        }
        outline
    }

    /// The outline of something that is merged into the top. Its other rules are lost.
    fn part(&mut self, key: &str, part: &Value, level: usize) -> Outline {
        let Some(schema) = part.as_object().filter(|_| level < MAX_LEVELS) else {
            if part != true {
                self.changes.lose(key, "can't be merged", part);
            }
            return Outline::default();
        };
        self.changes.enter(key);
        let outline = self.outline(schema, level + 1);
        for (key, rule) in schema {
            let is_kept = COMBINERS.contains(&key.as_str())
                || ["type", "properties", "required"].contains(&key.as_str())
                || (key == "additionalProperties" && rule.is_boolean());
            if !is_kept && (keywords::constraint(key).is_some() || key == "description") {
                self.changes.lose(key, "can't be merged", rule);
            }
        }
        self.changes.leave();
        outline
    }
}

/// Replaces the combinations at the top with what they have in common.
fn merge(top: &mut Object, changes: &mut Changes, budget: &mut Budget) {
    for key in COMBINERS.iter().filter(|key| top.contains_key(**key)) {
        changes.repair(key, "is refused at the top, so its properties were merged");
    }
    let outline = Merge {
        top,
        changes,
        budget,
    }
    .outline(top, 0);
    top.retain(|key, _| !COMBINERS.contains(&key.as_str()));
    let why = "depends on what was merged";
    drop_rule(top, "unevaluatedProperties", why, changes);
    let properties = outline.properties.into_iter();
    let properties = properties.map(|(name, schemas)| (name, combine("allOf", schemas)));
    top.insert("properties".into(), properties.collect());
    if !outline.required.is_empty() {
        top.insert("required".into(), Value::from_iter(outline.required));
    }
    if outline.is_closed {
        top.insert("additionalProperties".into(), false.into());
    }
}

fn is_listable(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && (name.bytes()).all(|b| b.is_ascii_alphanumeric() || b"_.-".contains(&b))
}

/// Arguments reach the page as they are written, so a name that agents refuse can't be replaced.
/// It becomes an additional property.
fn vet_properties(top: &mut Object, changes: &mut Changes) {
    let required: IndexSet<Value> = list(top.get("required")).iter().cloned().collect();
    let Some(Value::Object(properties)) = top.get_mut("properties") else {
        return;
    };
    let mut refused = IndexSet::new();
    changes.enter("properties");
    properties.retain(|name, property| {
        // MCP's own schema wants an object here.
        if keywords::spell_out(property) {
            changes.repair(name, "was written as an object");
        }
        if !is_listable(name) {
            let text = Value::from(name.as_str());
            let rule =
                crate::sentences::unlisted_argument(&text, required.contains(&text), property);
            changes.lose(name, "has a name that agents refuse", rule);
            refused.insert(text);
        }
        is_listable(name)
    });
    changes.leave();
    if refused.is_empty() {
        return;
    }
    if let Some(Value::Array(names)) = top.get_mut("required") {
        names.retain(|name| !refused.contains(name));
    }
    // The description would contradict itself if it said that there are no other properties.
    for key in ["additionalProperties", "unevaluatedProperties"] {
        if top.shift_remove(key).is_some() {
            changes.repair(key, "was left out, to admit a name that agents refuse");
        }
    }
    top.insert("additionalProperties".into(), true.into());
}
