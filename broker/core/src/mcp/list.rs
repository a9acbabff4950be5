//! The tool list, as each revision takes it.

use std::rc::{Rc, Weak};

use bytes::Bytes;
use serde_json::value::RawValue;

use super::revision::Revision;
use crate::json::{self, RawObject};
use crate::router::{List, Listed};
use crate::rules::Action;
use crate::tool::Tool;
use crate::{sentences, text};

/// What fits in a line to an agent. Tools past it are still reached through `call_client_tool`.
const MAX_BYTES: usize = 7 << 20;

/// All that one session lists.
pub struct Listing {
    pub builtins: Vec<Rc<Tool>>,
    pub offered: Rc<List>,
}

/// The array of tools, and a digest by which a later list is compared with it.
#[derive(Clone)]
pub(super) struct Rendered {
    pub tools: Bytes,
    pub digest: String,
}

/// Renders each distinct list once for each revision, however many sessions have it.
#[derive(Default)]
pub struct Renderer {
    /// The list without any tool of a provider.
    pub nothing: Rc<List>,
    rendered: Vec<Entry>,
}

/// A rendering, after all that it was made from.
type Entry = (Weak<List>, Vec<Rc<Tool>>, Revision, Rendered);

impl Renderer {
    pub(super) fn render(
        &mut self,
        Listing { builtins, offered }: &Listing,
        revision: Revision,
    ) -> Rendered {
        for (list, its_builtins, its_revision, rendered) in &self.rendered {
            if list.as_ptr() == Rc::as_ptr(offered)
                && *its_revision == revision
                && its_builtins == builtins
            {
                return rendered.clone();
            }
        }
        let mut tools: Vec<_> = builtins
            .iter()
            .map(|tool| definition(None, tool, revision))
            .collect();
        let mut bytes = 0;
        let is_new = |entry: &&Listed| builtins.iter().all(|tool| tool.name != entry.name);
        for entry in offered.entries.iter().filter(is_new) {
            let tool = definition(Some(entry), &entry.tool, revision);
            if bytes + tool.get().len() < MAX_BYTES {
                bytes += tool.get().len() + 1;
                tools.push(tool);
            }
        }
        let tools = json::text(&tools);
        let rendered = Rendered {
            digest: text::digest(&[&tools]),
            tools: tools.into(),
        };
        self.rendered.retain(|(list, ..)| list.strong_count() > 0);
        self.rendered.push((
            Rc::downgrade(offered),
            builtins.clone(),
            revision,
            rendered.clone(),
        ));
        rendered
    }
}

/// A JSON array of whole definitions, each as its entry in the list has it and with its rule, if there are those.
pub fn definitions<'a>(
    tools: impl Iterator<Item = (Option<&'a Listed>, &'a Tool, Option<Action>)>,
) -> String {
    let whole = |(entry, tool, rule): (_, _, Option<Action>)| {
        let definition = definition(entry, tool, Revision::July2026);
        let Some(rule) = rule.map(|rule| json::raw(&rule)) else {
            return definition;
        };
        let mut members: RawObject = json::parse(&definition).unwrap_or_default();
        members.insert("rule".into(), &rule);
        json::raw(&members)
    };
    json::text(&tools.map(whole).collect::<Vec<_>>())
}

fn definition(entry: Option<&Listed>, tool: &Tool, revision: Revision) -> Box<RawValue> {
    let is_known = |key: &str| match key {
        "annotations" => revision >= Revision::March2025,
        "title" | "_meta" => revision >= Revision::June2025,
        _ => true,
    };
    let name = json::raw(entry.map_or(&tool.name, |entry| &entry.name));
    let description = entry.filter(|entry| entry.collides).map(|entry| {
        let own: Option<String> = tool
            .fields
            .get("description")
            .and_then(|text| json::parse(text));
        json::raw(&sentences::tool_of(&entry.app, &own.unwrap_or_default()))
    });
    let mut object = RawObject::from([("name".into(), &*name)]);
    object.extend(
        tool.fields
            .iter()
            .filter(|(key, _)| is_known(key))
            .map(|(&key, value)| (key.into(), &**value)),
    );
    object.extend(
        description
            .as_deref()
            .map(|text| ("description".into(), text)),
    );
    json::raw(&object)
}
