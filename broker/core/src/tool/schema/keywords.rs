//! What 2020-12 wants of each keyword's value, and how older drafts and hand-written schemas spell it.

use indexmap::IndexSet;
use serde_json::{Number, Value, json};

use super::Object;

pub const DIALECT: &str = "https://json-schema.org/draft/2020-12/schema";

#[derive(Clone, Copy, PartialEq, PartialOrd)]
pub enum Draft {
    Four,
    Six,
    Seven,
    Of2019,
    Of2020,
}

impl Draft {
    /// The draft that a schema declares. MCP's default is 2020-12.
    pub fn of(root: &Value) -> Self {
        let declared = root["$schema"].as_str().unwrap_or_default();
        let drafts = [
            ("draft-03", Self::Four),
            ("draft-04", Self::Four),
            ("draft-06", Self::Six),
            ("draft-07", Self::Seven),
            ("2019-09", Self::Of2019),
        ];
        let found = drafts.iter().find(|(name, _)| declared.contains(name));
        found.map_or(Self::Of2020, |&(_, draft)| draft)
    }

    /// Whether the keyword means anything in this draft.
    pub fn knows(self, key: &str) -> bool {
        self >= match key {
            "const" | "contains" | "propertyNames" => Self::Six,
            "if" | "then" | "else" => Self::Seven,
            "dependentRequired"
            | "dependentSchemas"
            | "minContains"
            | "maxContains"
            | "unevaluatedItems"
            | "unevaluatedProperties" => Self::Of2019,
            "prefixItems" => Self::Of2020,
            _ => Self::Four,
        }
    }
}

#[derive(Clone, Copy, PartialEq)]
pub enum Shape {
    Schema,
    Schemas,
    SchemasByName,
    Ref,
    /// A name by which a `$ref` may find the subschema.
    Id,
    Dialect,
    Types,
    Names,
    NamesByName,
    Count,
    Number,
    Positive,
    Flag,
    Text,
    List,
    Any,
}

/// The shape of a keyword that decides what a schema admits.
pub fn constraint(key: &str) -> Option<Shape> {
    Some(match key {
        "items"
        | "contains"
        | "additionalProperties"
        | "propertyNames"
        | "not"
        | "if"
        | "then"
        | "else"
        | "unevaluatedItems"
        | "unevaluatedProperties" => Shape::Schema,
        "allOf" | "anyOf" | "oneOf" | "prefixItems" => Shape::Schemas,
        "properties" | "patternProperties" | "dependentSchemas" => Shape::SchemasByName,
        "$ref" => Shape::Ref,
        "type" => Shape::Types,
        "required" => Shape::Names,
        "dependentRequired" => Shape::NamesByName,
        "minLength" | "maxLength" | "minItems" | "maxItems" | "minContains" | "maxContains"
        | "minProperties" | "maxProperties" => Shape::Count,
        "minimum" | "maximum" | "exclusiveMinimum" | "exclusiveMaximum" => Shape::Number,
        "multipleOf" => Shape::Positive,
        "uniqueItems" => Shape::Flag,
        "pattern" => Shape::Text,
        "enum" => Shape::List,
        "const" => Shape::Any,
        _ => return None,
    })
}

pub fn shape(key: &str) -> Shape {
    constraint(key).unwrap_or(match key {
        "contentSchema" => Shape::Schema,
        "$defs" | "definitions" => Shape::SchemasByName,
        "$id" | "$anchor" | "$dynamicAnchor" => Shape::Id,
        "$schema" => Shape::Dialect,
        "deprecated" | "readOnly" | "writeOnly" => Shape::Flag,
        "title" | "description" | "$comment" | "format" | "contentEncoding"
        | "contentMediaType" => Shape::Text,
        "examples" => Shape::List,
        _ => Shape::Any,
    })
}

/// What 2020-12 calls this member of `schema`, or nothing if it has no use for it.
pub fn modern_name<'k>(key: &'k str, value: &Value, schema: &Object) -> Option<&'k str> {
    let is_set = |flag: &str| schema.get(flag).is_some_and(|flag| flag == true);
    Some(match (key, value) {
        ("items", Value::Array(items)) if items.is_empty() => return None,
        ("items", Value::Array(_)) => "prefixItems",
        ("additionalItems", _) if schema.get("items").is_some_and(Value::is_array) => "items",
        ("minimum", _) if is_set("exclusiveMinimum") => "exclusiveMinimum",
        ("maximum", _) if is_set("exclusiveMaximum") => "exclusiveMaximum",
        ("$recursiveRef" | "$dynamicRef", _) => "$ref",
        ("exclusiveMinimum" | "exclusiveMaximum" | "required", Value::Bool(_))
        | ("nullable", Value::Bool(true))
        | ("id" | "additionalItems" | "$recursiveAnchor" | "$vocabulary", _) => return None,
        (_, Value::Null) if shape(key) != Shape::Any => return None,
        _ => key,
    })
}

/// A value that holds no subschema, as its shape wants it, if its meaning is clear.
pub fn coerce(shape: Shape, value: &Value) -> Option<Value> {
    let number = |is_allowed: fn(f64) -> bool| {
        let number: Number = match value {
            Value::String(text) => text.trim().parse().ok()?,
            _ => value.as_number()?.clone(),
        };
        is_allowed(number.as_f64()?).then(|| number.into())
    };
    match (shape, value) {
        (Shape::Any, _)
        | (Shape::Flag, Value::Bool(_))
        | (Shape::Text, Value::String(_))
        | (Shape::List, Value::Array(_)) => Some(value.clone()),
        (Shape::Flag, Value::String(text)) => text.parse().ok().map(Value::Bool),
        (Shape::Number, _) => number(|_| true),
        (Shape::Positive, _) => number(|n| n > 0.0),
        (Shape::Count, _) => number(|n| n >= 0.0 && n.fract() == 0.0),
        (Shape::Types, Value::String(name)) => type_name(name).map(Value::from),
        (Shape::Types, Value::Array(names)) if !names.is_empty() => {
            distinct(names.iter().map(|name| match name {
                Value::Null => Some("null"),
                _ => type_name(name.as_str()?),
            }))
        }
        (Shape::Names, Value::String(name)) => Some(json!([name])),
        (Shape::Names, Value::Array(names)) => distinct(names.iter().map(Value::as_str)),
        (Shape::NamesByName, Value::Object(lists)) => lists
            .iter()
            .map(|(name, list)| Some((name.clone(), coerce(Shape::Names, list)?)))
            .collect(),
        _ => None,
    }
}

fn distinct<'a>(names: impl Iterator<Item = Option<&'a str>>) -> Option<Value> {
    Some(Value::from_iter(names.collect::<Option<IndexSet<_>>>()?))
}

pub fn type_name(spelling: &str) -> Option<&'static str> {
    Some(match spelling.trim().to_ascii_lowercase().as_str() {
        "string" | "str" | "text" => "string",
        "integer" | "int" | "int32" | "int64" | "long" => "integer",
        "number" | "float" | "double" | "decimal" => "number",
        "boolean" | "bool" => "boolean",
        "array" | "list" | "tuple" => "array",
        "object" | "dict" | "map" => "object",
        "null" | "none" => "null",
        _ => return None,
    })
}

/// Whether the value of a `type` is, or lists, this name.
pub fn has_type(types: &Value, name: &str) -> bool {
    types == name || list(Some(types)).iter().any(|listed| listed == name)
}

/// The items of a member that is a list.
pub fn list(member: Option<&Value>) -> &[Value] {
    member.and_then(Value::as_array).map_or(&[], Vec::as_slice)
}

/// Writes `true` and `false` as the objects that mean the same. Says whether it did.
pub fn spell_out(schema: &mut Value) -> bool {
    *schema = match schema {
        Value::Bool(true) => json!({}),
        Value::Bool(false) => json!({ "not": {} }),
        _ => return false,
    };
    true
}
