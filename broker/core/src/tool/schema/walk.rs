//! Translating each subschema to 2020-12, so that it admits at least what it did.

use std::collections::{HashMap, HashSet};

use serde_json::{Value, json};

use super::keywords::{self, Draft, Shape, has_type};
use super::refs::{self, Place, Refs};
use super::{Budget, Changes, Object};

#[derive(Clone, Copy, PartialEq)]
pub enum Pass {
    /// Leaves each `$ref` as it is, which is right only if nothing else changes.
    InPlace,
    /// Points each `$ref` at a definition, as those are never moved or dropped.
    Relink,
    /// As `Relink`, for a schema that is loosened somewhere. Any `$ref` may lead there, and
    /// `unevaluated*` may depend on what was dropped.
    Loosened,
}

/// Keywords that apply to whatever the first one leaves, and so get stricter without it.
const COMPLEMENTS: [(&str, &str); 5] = [
    ("properties", "additionalProperties"),
    ("patternProperties", "additionalProperties"),
    ("prefixItems", "items"),
    ("if", "then"),
    ("if", "else"),
];

pub struct Walk<'a> {
    root: &'a Value,
    refs: &'a Refs<'a>,
    draft: Draft,
    pass: Pass,
    budget: &'a mut Budget,
    changes: Changes,
    ids: HashSet<&'a str>,
    /// The name in `$defs` of each target that is copied there, and those that are yet to be.
    copies: HashMap<Place, String>,
    to_copy: Vec<&'a Value>,
    last_copy: usize,
    adds_items: bool,
    has_unevaluated_items: bool,
}

impl<'a> Walk<'a> {
    pub fn run(
        root: &'a Value,
        refs: &'a Refs<'a>,
        pass: Pass,
        budget: &'a mut Budget,
    ) -> (Object, Changes) {
        let mut walk = Self {
            root,
            refs,
            draft: Draft::of(root),
            pass,
            budget,
            changes: Changes::default(),
            ids: HashSet::new(),
            copies: HashMap::new(),
            to_copy: Vec::new(),
            last_copy: 0,
            adds_items: false,
            has_unevaluated_items: false,
        };
        let mut top = (root.as_object()).map_or_else(Object::new, |top| walk.object(top));
        while let Some(target) = walk.to_copy.pop() {
            let name = walk.copies[&(target as Place)].clone();
            let copy = walk.schema(&format!("$defs/{name}"), target);
            top.entry("$defs").or_insert_with(|| json!({}))[name] = copy;
        }
        // An added `items` evaluates items, and so does `contains` from 2020-12 on.
        if walk.has_unevaluated_items && (walk.adds_items || walk.draft == Draft::Of2019) {
            walk.changes.loosened += 1;
        }
        (top, walk.changes)
    }

    /// The subschema that its parent has under `key`.
    fn schema(&mut self, key: &str, given: &'a Value) -> Value {
        if let Some(name) = given.as_str().and_then(keywords::type_name) {
            self.changes
                .repair(key, "names a type, and became a schema");
            self.adds_items |= name == "array";
            return match name {
                "array" => json!({ "type": name, "items": {} }),
                _ => json!({ "type": name }),
            };
        }
        match given {
            Value::Bool(_) => given.clone(),
            Value::Object(members) => {
                self.changes.enter(key);
                let mut schema = self.object(members);
                if given["nullable"] == true {
                    self.changes.repair("nullable", "became the type \"null\"");
                    self.changes.loosened += 1;
                    schema = or_null(schema);
                }
                self.changes.leave();
                schema.into()
            }
            _ => {
                self.changes.lose(key, "is not a schema", given);
                json!({})
            }
        }
    }

    fn object(&mut self, given: &'a Object) -> Object {
        let mut schema = Object::new();
        let (mut lost, mut loosened) = (Vec::new(), Vec::new());
        for (key, value) in given {
            let Some(name) = keywords::modern_name(key, value, given) else {
                self.changes.repair(key, "is not written so in 2020-12");
                continue;
            };
            let before = self.changes.loosened;
            let outcome = match self.objection(key, name, given) {
                Some(why) => Err(why),
                None if key == "dependencies" => self.dependencies(value, &mut schema),
                None => self.member(key, name, value, &mut schema),
            };
            if let Err(why) = outcome {
                self.changes.lose(key, why, value);
                lost.push(name);
            } else if self.changes.loosened > before {
                loosened.push(name);
            }
        }
        for name in loosened {
            self.keep_loose(name, &mut schema, &mut lost);
        }
        for (first, rest) in COMPLEMENTS {
            if lost.contains(&first) {
                self.drop_dependent(rest, &mut schema);
            }
        }
        self.gather_required(given, &mut schema);
        if (schema.get("type")).is_some_and(|types| has_type(types, "array")) {
            let is_missing = !schema.contains_key("items");
            self.adds_items |= is_missing;
            if keywords::spell_out(schema.entry("items").or_insert(true.into())) {
                let what = "was given a schema object, as agents refuse an array without one";
                self.changes.repair("items", what);
            }
        }
        self.has_unevaluated_items |= schema.contains_key("unevaluatedItems");
        schema
    }

    /// Why a keyword can't be listed, whatever its value.
    fn objection(&self, key: &str, name: &str, given: &Object) -> Option<&'static str> {
        let constrains = keywords::constraint(name).is_some() || key == "dependencies";
        let is_beside_ref = key != "$ref" && given.contains_key("$ref");
        let is_property = |name| {
            given
                .get("properties")
                .is_some_and(|all| all.get(name).is_some())
        };
        if !self.draft.knows(key) {
            Some("means nothing in the declared draft")
        } else if constrains && is_beside_ref && self.draft <= Draft::Seven {
            Some("means nothing beside a $ref in the declared draft")
        } else if key == "required" && given[key].as_str().is_some_and(|name| !is_property(name)) {
            Some("is not a list of names")
        } else if self.pass == Pass::Loosened && key.starts_with("unevaluated") && constrains {
            Some("may depend on what was loosened")
        } else {
            None
        }
    }

    /// Puts the value of `key` in `schema`, as `name` wants it.
    fn member(
        &mut self,
        key: &str,
        name: &str,
        value: &'a Value,
        schema: &mut Object,
    ) -> Result<(), &'static str> {
        if schema.contains_key(name) {
            return Err("is given in two spellings");
        }
        if name != key {
            self.changes.repair(key, format_args!("became {name}"));
        }
        let translated = match (keywords::shape(name), value) {
            (Shape::Schema, _) => self.schema(key, value),
            (Shape::Schemas, Value::Array(items)) if !items.is_empty() => {
                let items = items.iter().enumerate();
                items
                    .map(|(index, item)| self.schema(&format!("{key}/{index}"), item))
                    .collect()
            }
            (Shape::SchemasByName, Value::Object(members)) => members
                .iter()
                .map(|(name, member)| (name, self.schema(&format!("{key}/{name}"), member)))
                .collect(),
            (Shape::Ref, _) => self.reference(key, value)?,
            // Later passes may copy the top into `$defs`, where it must have none.
            (Shape::Dialect, _) if value == keywords::DIALECT && self.pass == Pass::InPlace => {
                value.clone()
            }
            (Shape::Id, Value::String(id)) if self.keeps_id(key, id) => value.clone(),
            // Some clients refuse a declared draft-07 (https://github.com/Dokploy/mcp/issues/36), and
            // others 2020-12 (https://github.com/supabase/mcp/pull/204). So another draft's `$schema`
            // is dropped, and none is added.
            (Shape::Dialect | Shape::Id, _) => {
                self.changes.repair(key, "was left out");
                return Ok(());
            }
            (shape, _) => {
                let coerced = keywords::coerce(shape, value).ok_or("is not valid")?;
                if coerced != *value {
                    self.changes.repair(
                        key,
                        format_args!("became {}", crate::text::label(&coerced.to_string(), 60)),
                    );
                }
                coerced
            }
        };
        schema.insert(name.into(), translated);
        Ok(())
    }

    /// Once `$ref`s point from the top, an `$id` would mislead them and a copy would repeat it.
    fn keeps_id(&mut self, key: &str, id: &'a str) -> bool {
        let is_valid = if key == "$id" {
            refs::is_uri_text(id.strip_suffix('#').unwrap_or(id))
        } else {
            id.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_')
                && (id.bytes()).all(|b| b.is_ascii_alphanumeric() || b"-_.".contains(&b))
        };
        self.pass == Pass::InPlace && is_valid && self.ids.insert(id)
    }

    fn reference(&mut self, key: &str, text: &Value) -> Result<Value, &'static str> {
        let target = self.refs.target(text).ok_or("leads nowhere")?;
        if self.pass == Pass::Loosened {
            self.changes.loosened += 1;
        }
        let keys: Vec<_> = text.as_str().unwrap_or_default().split('/').collect();
        let is_definition = matches!(keys[..], ["#", "$defs" | "definitions", name]
            if !name.contains('%') && self.root[keys[1]].is_object());
        if target.is_plain && (is_definition || self.pass == Pass::InPlace) {
            return Ok(text.clone());
        }
        let place: Place = target.schema;
        if !self.copies.contains_key(&place) {
            if !self.budget.affords(target.schema) {
                return Err("leads to more than can be copied");
            }
            let name = loop {
                self.last_copy += 1;
                let name = format!("ref{}", self.last_copy);
                if self.root["$defs"].get(&name).is_none() {
                    break name;
                }
            };
            self.copies.insert(place, name);
            self.to_copy.push(target.schema);
        }
        self.changes.repair(key, "now points to a copy in $defs");
        Ok(format!("#/$defs/{}", self.copies[&place]).into())
    }

    /// `dependencies` held both lists of names and schemas, which now have a keyword each.
    fn dependencies(&mut self, value: &'a Value, schema: &mut Object) -> Result<(), &'static str> {
        let what = "became dependentRequired or dependentSchemas";
        self.changes.repair("dependencies", what);
        for (name, needs) in value.as_object().ok_or("is not valid")? {
            let (key, needs) = match keywords::coerce(Shape::Names, needs) {
                Some(names) => ("dependentRequired", names),
                None => {
                    let place = format!("dependencies/{name}");
                    ("dependentSchemas", self.schema(&place, needs))
                }
            };
            let slot = &mut schema.entry(key).or_insert_with(|| json!({}))[name];
            if !slot.is_null() {
                return Err("is given in two spellings");
            }
            *slot = needs;
        }
        Ok(())
    }

    /// Under these keywords, a subschema that admits more can make the whole admit less.
    fn keep_loose<'k>(&mut self, name: &'k str, schema: &mut Object, lost: &mut Vec<&'k str>) {
        match name {
            "not" | "if" => {
                self.drop_dependent(name, schema);
                lost.push(name);
            }
            "contains" => self.drop_dependent("maxContains", schema),
            "oneOf" if schema.contains_key("anyOf") => self.drop_dependent(name, schema),
            "oneOf" => {
                let branches = schema.shift_remove(name).unwrap_or_default();
                schema.insert("anyOf".into(), branches);
                let rule = "exactly one branch of its anyOf must match";
                self.changes.lose(name, "has a loosened branch", rule);
            }
            _ => {}
        }
    }

    fn drop_dependent(&mut self, key: &str, schema: &mut Object) {
        if let Some(rule) = schema.shift_remove(key) {
            self.changes.lose(key, "depends on what was loosened", rule);
        }
    }

    /// Draft 3, and many people, write `required: true` on the property itself.
    fn gather_required(&mut self, given: &Object, schema: &mut Object) {
        let properties = given.get("properties").and_then(Value::as_object);
        let flagged = (properties.into_iter().flatten())
            .filter(|(_, property)| property["required"] == true)
            .map(|(name, _)| Value::from(name.as_str()));
        let listed = keywords::list(schema.get("required"));
        let names: Vec<_> = listed.iter().cloned().chain(flagged).collect();
        if names.len() > listed.len() && schema.contains_key("properties") {
            let what = "now lists the properties that had required: true";
            self.changes.repair("required", what);
            let names = keywords::coerce(Shape::Names, &names.into());
            schema.extend(names.map(|names| ("required".into(), names)));
        }
    }
}

/// The schema, admitting null too.
fn or_null(mut schema: Object) -> Object {
    let others = [
        "enum", "const", "$ref", "allOf", "anyOf", "oneOf", "not", "if",
    ];
    if others.iter().any(|key| schema.contains_key(*key)) {
        return Object::from_iter([("anyOf".into(), json!([schema, { "type": "null" }]))]);
    }
    match schema.get_mut("type") {
        Some(types) if has_type(types, "null") => {}
        Some(Value::Array(names)) => names.push("null".into()),
        Some(name) => *name = json!([name, "null"]),
        None => {}
    }
    schema
}
