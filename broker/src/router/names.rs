//! Giving each tool in a session's list a name that agents accept, that is unique, and that stays.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use super::{App, Known, Traits};
use crate::text::digest;
use crate::tool::Tool;

#[derive(Clone, Debug)]
pub struct Listed {
    pub name: Rc<str>,
    pub app: Rc<App>,
    pub traits: Traits,
    pub tool: Rc<Tool>,
}

#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Renamed {
    pub app: Rc<App>,
    tool: Rc<str>,
    name: Rc<str>,
}

pub(super) struct Source {
    pub app: Rc<App>,
    pub known: Known,
    pub arrival: u64,
}

impl Listed {
    pub(super) fn renamed(&self) -> Option<Renamed> {
        let (app, tool, name) = (self.app.clone(), self.tool.name.clone(), self.name.clone());
        (name != tool).then_some(Renamed { app, tool, name })
    }
}

/// Lists each app's tools once. Names in `before` and `past` are kept.
pub(super) fn assign(mut sources: Vec<Source>, before: &[Listed], past: &[Renamed], reserved: &[&str]) -> Rc<[Listed]> {
    sources.sort_by_key(|source| source.arrival);
    let mut tools = IndexMap::new();
    for Source { app, known, .. } in &sources {
        for tool in known.tools.iter() {
            tools.entry((app, &tool.name)).or_insert((tool, known.traits, None));
        }
    }

    let mut kept: HashMap<_, _> = past.iter().map(|old| ((&old.app, &old.tool), &old.name)).collect();
    kept.extend(before.iter().map(|old| ((&old.app, &old.tool.name), &old.name)));
    let mut taken: HashSet<Rc<str>> = reserved.iter().map(|&name| name.into()).collect();
    let mut take = |name: Rc<str>| taken.insert(name.clone()).then_some(name);
    for (key, (_, _, name)) in &mut tools {
        *name = kept.get(key).and_then(|&old| take(old.clone()));
    }
    // A name that needs no repair goes first, so `a_b` is never displaced by `a.b`.
    for ((_, own), (_, _, name)) in tools.iter_mut().filter(|((_, own), _)| Tool::is_listable(own)) {
        *name = name.take().or_else(|| take(Rc::clone(own)));
    }
    let named = tools.into_iter().filter_map(|((app, own), (tool, traits, name))| {
        let name = name.or_else(|| alternatives(app, own).find_map(|name| take(name.into())))?;
        Some(Listed { name, app: app.clone(), traits, tool: tool.clone() })
    });

    // Apps are sorted, as the order in which they reconnect must not change the list.
    let mut list: Vec<_> = named.collect();
    list.sort_by(|a, b| a.app.cmp(&b.app));
    list.into()
}

fn alternatives<'a>(app: &'a App, own: &'a str) -> impl Iterator<Item = String> + 'a {
    let clean = |name: &str, most: usize| -> String {
        name.chars().map(|c| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' }).take(most).collect()
    };
    let prefixed = format!("{}_{own}", clean(&app.name, 20));
    let plain = [clean(own, 64), clean(&prefixed, 64)];
    let hashed = move |n: u32| format!("{}_{}", clean(&prefixed, 53), digest(&[&app.pass, own, &n.to_string()]));
    plain.into_iter().chain((0..).map(hashed))
}
