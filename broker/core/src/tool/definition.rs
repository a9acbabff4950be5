//! A provider's tool list. A bad tool is repaired or withheld, since agents would drop the whole list.

use std::collections::HashSet;
use std::rc::Rc;

use indexmap::IndexMap;
use serde::de::{IgnoredAny, SeqAccess, Visitor};
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

use super::schema;
use crate::json::{self, RawObject};
use crate::sentences;
use crate::text::label;

const MAX_TOOLS: usize = 2000;
const MAX_NAME: usize = 1024;
/// One provider's definitions must leave room for others in a line to an agent.
const MAX_BYTES: usize = 4 << 20;
const MAX_PROBLEMS: usize = 100;
const PAST_LIMIT: &str =
    "it and all after it are past the limit of 2,000 tools and 4 MiB of definitions";

/// One provider's tools. Equal lists are made to share one allocation, so comparing them is cheap.
pub type Tools = Rc<[Rc<Tool>]>;

/// A definition that every agent accepts.
#[derive(Serialize)]
pub struct Tool<Name = Rc<str>> {
    /// The provider's own name for it, which may not be a name that agents accept.
    pub name: Name,
    #[serde(skip)]
    pub read_only: bool,
    /// The rest of the MCP definition.
    #[serde(flatten)]
    pub fields: IndexMap<&'static str, Box<RawValue>>,
}

impl PartialEq for Tool {
    fn eq(&self, other: &Self) -> bool {
        let theirs = other.fields.iter().map(|(key, value)| (key, value.get()));
        self.name == other.name
            && self
                .fields
                .iter()
                .map(|(key, value)| (key, value.get()))
                .eq(theirs)
    }
}

impl std::fmt::Debug for Tool {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        self.name.fmt(f)
    }
}

/// What was wrong with a tool, for its page's console and for `tabmux status`.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Problem {
    pub tool: String,
    pub withheld: bool,
    pub reason: String,
}

/// The tools that can be listed, and what was wrong with any.
pub fn vet(definitions: &[&RawValue]) -> (Tools, Vec<Problem>) {
    Vetted::new(definitions).shared()
}

/// The same in a form that can leave the thread. It is read from an array of definitions.
#[derive(Default)]
pub struct Vetted {
    tools: Vec<Tool<String>>,
    problems: Vec<Problem>,
}

#[derive(Default, Deserialize)]
struct Named {
    name: String,
}

impl Vetted {
    /// A definition that is withheld counts toward the limits too, as it took as long to read.
    fn new(definitions: &[&RawValue]) -> Self {
        let (mut vetted, mut names, mut bytes) = (Self::default(), HashSet::new(), 0);
        for (index, definition) in definitions.iter().enumerate() {
            let given = definition.get().len();
            if index == MAX_TOOLS || bytes + given > MAX_BYTES {
                let Named { name } = json::parse(definition).unwrap_or_default();
                vetted.note(&name, true, PAST_LIMIT);
                break;
            }
            let object: RawObject = json::parse(definition).unwrap_or_default();
            let name: String = json::field(&object, "name").unwrap_or_default();
            let mut repairs = Vec::new();
            let tool = vet_one(&name, &object, &mut repairs);
            // A repair can make it longer, and the cache must pass the same limit later.
            bytes += given.max(tool.as_ref().map_or(0, |tool| json::text(tool).len()));
            match tool {
                _ if bytes > MAX_BYTES => {
                    vetted.note(&name, true, PAST_LIMIT);
                    break;
                }
                Ok(tool) if names.insert(name.clone()) => {
                    for repair in repairs {
                        vetted.note(&name, false, &repair);
                    }
                    vetted.tools.push(tool);
                }
                Ok(_) => vetted.note(&name, true, "an earlier tool has the same name"),
                Err(reason) => vetted.note(&name, true, reason),
            }
        }
        vetted
    }

    pub fn shared(self) -> (Tools, Vec<Problem>) {
        let share = |tool: Tool<String>| {
            Rc::new(Tool {
                name: tool.name.into(),
                read_only: tool.read_only,
                fields: tool.fields,
            })
        };
        (self.tools.into_iter().map(share).collect(), self.problems)
    }

    fn note(&mut self, name: &str, withheld: bool, reason: &str) {
        // That a tool is missing matters more than how another was repaired, and that the rest are
        // missing matters most.
        if withheld && self.problems.len() == MAX_PROBLEMS {
            let repair = self.problems.iter().rposition(|problem| !problem.withheld);
            if let Some(lesser) = repair.or((reason == PAST_LIMIT).then_some(MAX_PROBLEMS - 1)) {
                self.problems.remove(lesser);
            }
        }
        if self.problems.len() < MAX_PROBLEMS {
            self.problems.push(Problem {
                tool: label(name, 80),
                withheld,
                reason: reason.to_owned(),
            });
        }
    }
}

impl<'a> Deserialize<'a> for Vetted {
    fn deserialize<D: Deserializer<'a>>(array: D) -> Result<Self, D::Error> {
        array.deserialize_seq(Definitions)
    }
}

/// Holds on to no more of an array than can count.
struct Definitions;

impl<'a> Visitor<'a> for Definitions {
    type Value = Vetted;

    fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str("an array")
    }

    fn visit_seq<A: SeqAccess<'a>>(self, mut array: A) -> Result<Vetted, A::Error> {
        let mut first = Vec::new();
        while first.len() <= MAX_TOOLS
            && let Some(definition) = array.next_element()?
        {
            first.push(definition);
        }
        while array.next_element::<IgnoredAny>()?.is_some() {}
        Ok(Vetted::new(&first))
    }
}

fn vet_one(
    name: &str,
    object: &RawObject,
    repairs: &mut Vec<String>,
) -> Result<Tool<String>, &'static str> {
    if name.trim().is_empty() || name.len() > MAX_NAME {
        return Err("it needs a name, of at most 1,024 bytes");
    }
    if !is_listable(name) {
        repairs.push(
            "agents take names of at most 64 of A-Z a-z 0-9 _ -, so it is listed under such a name"
                .into(),
        );
    }
    let given = |key: &str| json::given(object, key);
    let mut fields = IndexMap::new();
    for key in ["title", "description"] {
        match given(key) {
            Some(text) if json::is_string(text) => drop(fields.insert(key, text.to_owned())),
            Some(_) => {
                repairs.push("a title or description that is not a string was left out".into())
            }
            None => {}
        }
    }
    let (input, changes) = schema::vet(given("inputSchema"))?;
    repairs.extend(changes.repairs);
    if !changes.lost.is_empty() {
        let own: String = json::field(object, "description").unwrap_or_default();
        let description = sentences::with_unlisted_rules(&own, &changes.lost);
        fields.insert("description", json::raw(&description));
    }
    // An `outputSchema` is never listed: agents report a result that misses it as an error, though
    // the tool has run.
    fields.insert("inputSchema", input);
    let mut hints: RawObject = json::field(object, "annotations").unwrap_or_default();
    hints.retain(|key, value| match key.as_str() {
        "title" => json::is_string(value),
        hint if hint.ends_with("Hint") => json::parse::<bool>(value).is_some(),
        _ => true,
    });
    // WebMCP's word for what agents know by MCP's.
    if let Some(&consequential) = hints.get("consequentialHint") {
        hints
            .entry("destructiveHint".into())
            .or_insert(consequential);
    }
    if !hints.is_empty() {
        fields.insert("annotations", json::raw(&hints));
    }
    fields.extend(
        given("_meta")
            .filter(|meta| json::is_object(meta))
            .map(|meta| ("_meta", meta.to_owned())),
    );
    if fields.values().any(|value| schema::too_deep(value)) {
        return Err("it nests more than 64 deep, or holds a number that is out of range");
    }
    Ok(Tool {
        name: name.into(),
        read_only: json::field(&hints, "readOnlyHint") == Some(true),
        fields,
    })
}

/// Whether every agent takes this name as it is.
fn is_listable(name: &str) -> bool {
    (1..=64).contains(&name.len())
        && (name.bytes()).all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b))
}

/// The tool that its provider calls by this name.
pub fn find<'a>(tools: &'a [Rc<Tool>], name: &str) -> Option<&'a Rc<Tool>> {
    tools.iter().find(|tool| *tool.name == *name)
}
