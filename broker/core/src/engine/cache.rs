//! Each app's last known tools, kept on disk for agents that list only once.

use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::adapters::State;
use crate::json::{self, Private};
use crate::model::{App, Origin, Source};
use crate::offer::Traits;
use crate::output::Output;
use crate::router::Known;
use crate::{text, tool};

const FILE: &str = "tools.json";
/// Writing more would hold up other peers, so the tools of earlier apps are left out.
const MAX_BYTES: usize = 8 << 20;
/// Pages register their tools one at a time, and each time sends them all.
const PAUSE: Duration = Duration::from_millis(200);

/// When the file is written.
#[derive(Default)]
pub struct Cache {
    is_stale: bool,
    not_before: Duration,
    /// A digest of what was last written.
    saved: String,
}

/// Later releases must read this, so only add fields.
#[derive(Default, Serialize, Deserialize)]
struct File {
    format: u32,
    apps: Vec<Entry>,
}

#[derive(Serialize, Deserialize)]
struct Entry {
    app: StoredApp,
    traits: Traits,
    origin: Option<Origin>,
    tools: Vec<Box<RawValue>>,
}

/// An app as format 1 spells it: what `--only` calls it, what a session must have been granted, and its name.
#[derive(Serialize, Deserialize)]
struct StoredApp {
    family: Source,
    pass: Source,
    name: String,
}

impl From<StoredApp> for App {
    fn from(StoredApp { family, pass, name }: StoredApp) -> Self {
        match (family, pass) {
            (Source::Site(origin), Source::Site(_)) => Self::Site { origin, name },
            (Source::Site(origin), Source::Named(_)) => Self::Extension(origin),
            (Source::Named(kind), source) => Self::Kind { kind, source, name },
        }
    }
}

impl StoredApp {
    fn of(app: &App) -> Option<Self> {
        let site = |origin: &Origin| Source::Site(origin.clone());
        let (family, pass) = match app {
            App::Site { origin, .. } => (site(origin), site(origin)),
            App::Extension(origin) => (site(origin), Source::named("extension")),
            App::Kind { kind, source, .. } => (Source::named(kind), source.clone()),
            App::Own(_) => return None,
        };
        let name = app.name().to_owned();
        Some(Self { family, pass, name })
    }
}

pub fn load(stored: json::Files) -> IndexMap<Rc<App>, Known> {
    let known = |Entry {
                     app,
                     traits,
                     origin,
                     tools,
                 }| {
        let (tools, _) = tool::vet(&tools.iter().map(AsRef::as_ref).collect::<Vec<_>>());
        (
            Rc::new(App::from(app)),
            Known {
                traits,
                tools,
                origin,
                project: None,
            },
        )
    };
    json::stored::<File>(stored, FILE)
        .apps
        .into_iter()
        .map(known)
        .collect()
}

impl Cache {
    pub fn mark_stale(&mut self) {
        self.is_stale = true;
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.is_stale.then_some(self.not_before)
    }

    pub fn tick(&mut self, state: &mut State) {
        if self.not_before <= state.now.elapsed {
            self.save(state);
        }
    }

    /// Writes the file, if it has changed.
    pub fn save(&mut self, state: &mut State) {
        if !std::mem::take(&mut self.is_stale) {
            return;
        }
        self.not_before = state.now.elapsed + PAUSE;
        let entry = |(app, known): (&Rc<App>, &Known)| {
            Some(Entry {
                app: StoredApp::of(app)?,
                traits: known.traits,
                origin: known.origin.clone(),
                tools: known.tools.iter().map(json::raw).collect(),
            })
        };
        let mut bytes = 0;
        let fits = |entry: &Entry| {
            bytes += entry
                .tools
                .iter()
                .map(|tool| tool.get().len())
                .sum::<usize>();
            bytes <= MAX_BYTES
        };
        let latest_first = state.router.known().iter().rev().filter_map(entry);
        let mut apps: Vec<_> = latest_first.take_while(fits).collect();
        apps.reverse();
        let file = json::text(&File { format: 1, apps });
        let digest = text::digest(&[&file]);
        if std::mem::replace(&mut self.saved, digest) != self.saved {
            state.outputs.push_back(Output::Store(FILE, Private(file)));
        }
    }
}
