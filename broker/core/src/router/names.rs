//! The names that a session knows tools by.
//!
//! Once a session has been shown a name, it stands for that tool of that app for as long as the
//! session lives, so the table only grows. When it is full, further tools get names that are
//! derived from their app and so need no remembering.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::rc::Rc;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};

use crate::json;
use crate::model::App;
use crate::offer::Traits;
use crate::text::digest;
use crate::tool::{Tool, Tools};

const MAX_APPS: usize = 128;
/// The most characters that agents take in a name.
pub const LONGEST: usize = 64;
pub(super) const MAX_BYTES: usize = 256 << 10;

/// The tool that makes a session's private tab.
pub const PAGE_OPEN: &str = "page_open";

/// Whether it is one of the tools that tabmux gives every page. These are listed once, and bound to no app.
pub fn is_page_tool(name: &str) -> bool {
    matches!(name, "page_console" | "page_network" | "page_text") || needs_private_tab(name)
}

/// Whether it is one of those that never run in a tab of the person's.
pub fn needs_private_tab(name: &str) -> bool {
    matches!(
        name,
        PAGE_OPEN | "page_act" | "page_screenshot" | "page_eval"
    )
}

/// Those whose page tools count: the session's own project's, if there are any.
pub(super) fn page_tool_owners(all: &[Contribution]) -> impl Iterator<Item = &Contribution> {
    let has_own = all.iter().any(|it| it.app.is_own());
    all.iter().filter(move |it| it.app.is_own() == has_own)
}

/// What a name stands for: an app, and that app's own name for the tool.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct Meaning {
    pub app: Rc<App>,
    pub tool: Rc<str>,
}

/// Every name that a session has been shown.
#[derive(Clone, Debug, Default, PartialEq)]
pub(super) struct Names {
    meanings: BTreeMap<Rc<str>, Meaning>,
    apps: HashSet<Rc<App>>,
    bytes: usize,
    /// Set if the session's agent takes only shorter names than others do.
    pub longest: Option<usize>,
    /// The same for equal tables, in whatever order they were filled.
    pub fingerprint: u64,
}

/// One tool in a session's list.
#[derive(Clone, Debug)]
pub struct Listed {
    pub name: Rc<str>,
    pub app: Rc<App>,
    pub traits: Traits,
    pub tool: Rc<Tool>,
    /// Another app has, or had, a tool of the same name, so its description must say whose it is.
    pub collides: bool,
}

/// A name that is not the tool's own, as a checkpoint holds it.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub(super) struct Renamed {
    pub app: Rc<App>,
    pub tool: Rc<str>,
    name: Rc<str>,
}

/// For each app, the tools that go by their own names, as a checkpoint holds them.
pub(super) type OwnNames = Vec<(Rc<App>, Vec<Rc<str>>)>;

/// Tools that belong in a list. Two are equal only if they share their tools' allocation.
#[derive(Clone)]
pub(super) struct Contribution {
    pub app: Rc<App>,
    pub traits: Traits,
    pub tools: Tools,
}

impl PartialEq for Contribution {
    fn eq(&self, other: &Self) -> bool {
        Rc::ptr_eq(&self.tools, &other.tools)
            && self.app == other.app
            && self.traits == other.traits
    }
}

impl Names {
    pub fn restore(own: &OwnNames, renamed: &[Renamed]) -> Self {
        let mut names = Self::default();
        for (app, tools) in own {
            for tool in tools {
                names.bind(
                    tool.clone(),
                    Meaning {
                        app: app.clone(),
                        tool: tool.clone(),
                    },
                );
            }
        }
        for Renamed { app, tool, name } in renamed.iter().cloned() {
            names.bind(name, Meaning { app, tool });
        }
        names
    }

    pub fn save(&self) -> (OwnNames, Vec<Renamed>) {
        let mut own: BTreeMap<Rc<App>, Vec<Rc<str>>> = BTreeMap::new();
        let mut renamed = Vec::new();
        for (name, Meaning { app, tool }) in self.meanings.clone() {
            if name == tool {
                own.entry(app).or_default().push(name);
            } else {
                renamed.push(Renamed { app, tool, name });
            }
        }
        (own.into_iter().collect(), renamed)
    }

    pub fn knows(&self, app: &App) -> bool {
        self.apps.contains(app)
    }

    /// Whether the name stands for a tool of the session's own project.
    pub fn is_own(&self, name: &str) -> bool {
        self.meanings.get(name).is_some_and(|it| it.app.is_own())
    }

    /// What an agent means by this name: what it was shown under it, or else the only tool that
    /// its own provider calls so.
    pub fn meaning(&self, list: &[Listed], name: &str) -> Option<Meaning> {
        if let Some(meaning) = self.meanings.get(name) {
            return Some(meaning.clone());
        }
        if let Some(entry) = list.iter().find(|entry| *entry.name == *name) {
            return Some(Meaning {
                app: entry.app.clone(),
                tool: entry.tool.name.clone(),
            });
        }
        let mut owners = self
            .meanings
            .values()
            .filter(|meaning| *meaning.tool == *name);
        let first = owners.next()?;
        owners.all(|other| other == first).then(|| first.clone())
    }

    /// These names, with those of an app's tools given to it wherever their holder `yields`.
    pub fn reassigned(
        mut self: Rc<Self>,
        app: &Rc<App>,
        tools: &[Rc<Tool>],
        yields: impl Fn(&App) -> bool,
    ) -> Rc<Self> {
        for tool in tools {
            let name = self.fit(&tool.name);
            if self
                .meanings
                .get(&*name)
                .is_some_and(|old| old.app != *app && yields(&old.app))
            {
                Rc::make_mut(&mut self).bind(
                    name.into(),
                    Meaning {
                        app: app.clone(),
                        tool: tool.name.clone(),
                    },
                );
            }
        }
        self
    }

    /// Lists each app's tools once, and names those that are new to the session.
    pub fn assign(&mut self, contributions: &[Contribution], reserved: &[Rc<str>]) -> Vec<Listed> {
        let mut tools = IndexMap::new();
        for it in contributions {
            for tool in it.tools.iter().filter(|tool| !is_page_tool(&tool.name)) {
                tools
                    .entry(Meaning {
                        app: it.app.clone(),
                        tool: tool.name.clone(),
                    })
                    .or_insert((tool, it.traits));
            }
        }
        let mut named: HashMap<Meaning, Rc<str>> = HashMap::new();

        // After a claim a tool can have two names, and the shorter is the one without a prefix.
        for (name, meaning) in &self.meanings {
            if name.len() <= self.longest()
                && named
                    .get(meaning)
                    .is_none_or(|other| name.len() < other.len())
            {
                named.insert(meaning.clone(), name.clone());
            }
        }
        // A name that needs no repair goes first, so `a_b` is never displaced by `a.b`.
        let new = tools.keys().filter(|meaning| !named.contains_key(meaning));
        let (sound, unsound): (Vec<_>, Vec<_>) =
            new.partition(|meaning| *self.fit(&meaning.tool) == *meaning.tool);
        for meaning in sound.into_iter().chain(unsound) {
            named.insert(meaning.clone(), self.new_name(meaning, reserved));
        }

        let mut owners: HashMap<String, Option<&App>> = HashMap::new();
        for Meaning { app, tool } in named.keys() {
            let sole_owner = owners.entry(self.fit(tool)).or_insert(Some(app));
            sole_owner.take_if(|owner| **owner != **app);
        }
        let mut list = Vec::new();
        for (meaning, (tool, traits)) in tools {
            let collides = owners[&self.fit(&meaning.tool)].is_none();
            list.push(Listed {
                name: named[&meaning].clone(),
                app: meaning.app,
                traits,
                tool: tool.clone(),
                collides,
            });
        }
        // Apps are sorted, as the order in which they reconnect must not change the list.
        list.sort_by(|a, b| a.app.cmp(&b.app));
        let mut seen = HashSet::new();
        for it in page_tool_owners(contributions) {
            let is_new =
                |tool: &&Rc<Tool>| is_page_tool(&tool.name) && seen.insert(tool.name.clone());
            list.extend(it.tools.iter().filter(is_new).map(|tool| Listed {
                name: tool.name.clone(),
                app: it.app.clone(),
                traits: it.traits,
                tool: tool.clone(),
                collides: false,
            }));
        }
        list
    }

    /// Finds a tool a name that agents accept and that has never stood for another.
    fn new_name(&mut self, meaning: &Meaning, reserved: &[Rc<str>]) -> Rc<str> {
        let Meaning { app, tool } = meaning;
        let prefixed = format!("{}_{tool}", clean(app.name(), 20));
        let derived = (0u32..).map(|attempt| {
            let mark = digest(&[&json::text(app), tool, &attempt.to_string()]);
            format!(
                "{}_{mark}",
                clean(&prefixed, self.longest() - 1 - mark.len())
            )
        });
        let has_room = self.bytes < MAX_BYTES && (self.apps.len() < MAX_APPS || self.knows(app));
        let readable = if has_room {
            vec![self.fit(tool), self.fit(&prefixed)]
        } else {
            Vec::new()
        };
        let is_free = |name: &String| {
            let is_reserved = is_page_tool(name) || reserved.iter().any(|taken| **taken == **name);
            !is_reserved && !self.meanings.contains_key(&**name)
        };
        let name: Rc<str> = readable
            .into_iter()
            .chain(derived)
            .find(is_free)
            .expect("attempts never run out")
            .into();
        if has_room {
            self.bind(name.clone(), meaning.clone());
        }
        name
    }

    fn longest(&self) -> usize {
        self.longest.unwrap_or(LONGEST)
    }

    /// The name as this session's agent accepts it.
    fn fit(&self, name: &str) -> String {
        let name = clean(name, LONGEST);
        match self.longest.filter(|&longest| name.len() > longest) {
            // Long names tend to differ at their ends.
            Some(longest) => [&name[..longest / 2], &name[name.len() - longest / 2..]].concat(),
            None => name,
        }
    }

    fn bind(&mut self, name: Rc<str>, meaning: Meaning) {
        // A checkpoint spells out the app for each name that is not its tool's own.
        let app = &meaning.app;
        let bytes = if name == meaning.tool {
            3
        } else {
            40 + meaning.tool.len() + json::bytes(app).len()
        };
        self.apps.insert(app.clone());
        let hash = |meaning: &Meaning| {
            BuildHasherDefault::<DefaultHasher>::new().hash_one((&name, meaning))
        };
        self.fingerprint ^= hash(&meaning);
        match self.meanings.insert(name.clone(), meaning) {
            Some(old) => self.fingerprint ^= hash(&old),
            None => self.bytes += name.len() + bytes,
        }
    }
}

/// At most `most` characters, all of which agents accept in a name.
pub fn clean(name: &str, most: usize) -> String {
    name.chars()
        .map(|c| {
            if c.is_ascii_alphanumeric() || c == '-' {
                c
            } else {
                '_'
            }
        })
        .take(most)
        .collect()
}
