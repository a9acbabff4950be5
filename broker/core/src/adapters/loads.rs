//! The project of each load of a page.
//!
//! It is decided once, when that load first registers, because by the time it connects again another
//! server may have its port. The decisions are stored, so that they hold under the next broker too.

use serde::{Deserialize, Serialize};

use crate::json::{self, Private};
use crate::model::{Doubt, Origin, ProviderId, Served, Server};
use crate::output::Output;
use crate::text::digest;

const FILE: &str = "pages.json";
const MAX_LOADS: usize = 1024;

/// The loads that are remembered.
pub struct Loads {
    /// The oldest first.
    loads: Vec<Load>,
    /// How many lines may be added to the file before it is written anew.
    room: usize,
}

/// One line of the file. A load replaces the same load of an earlier line. Later releases must read this, so only add fields.
#[derive(Serialize, Deserialize)]
struct Line {
    loads: Vec<Load>,
}

/// One load of a page in one browser tab.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Load {
    /// The id that follows from the tab alone.
    tab: ProviderId,
    /// A digest of what tells this load from the tab's others, if its protocol has that.
    instance: Option<String>,
    origin: Origin,
    server: Option<Server>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    doubt: Option<Doubt>,
    /// A tab gets a new id with each project after its first, so that no call follows a port.
    pub id: ProviderId,
    /// The id that the tab had under its last other project.
    pub former: Option<ProviderId>,
    /// It has not been seen to unload.
    is_open: bool,
}

impl Load {
    pub fn served(&self) -> Served {
        match (self.doubt, &self.server) {
            (Some(doubt), _) => Served::Doubt(doubt),
            (None, Some(server)) => Served::From(server.clone()),
            (None, None) => Served::Elsewhere,
        }
    }

    /// Whether a load that is `served` so has the same project, or lacks one in the same way.
    fn is_like(&self, served: &Served) -> bool {
        match (&self.server, served) {
            (Some(own), Served::From(other)) => own.project.is_same(&other.project),
            (None, Served::Elsewhere) => self.doubt.is_none(),
            (None, Served::Doubt(_)) => self.doubt.is_some(),
            _ => false,
        }
    }
}

impl Loads {
    pub fn new(stored: json::Files) -> Self {
        // With no room, the first change replaces a file whose last line a crash has cut.
        let mut all = Self {
            loads: Vec::new(),
            room: 0,
        };
        stored(FILE, &mut |contents| {
            for line in serde_json::Deserializer::from_slice(contents).into_iter() {
                let Line { loads } = line?;
                loads.into_iter().for_each(|load| all.put(load));
            }
            Ok(())
        });
        all
    }

    /// Whether a page of this origin may be reconnecting with a dev server of this user's on record.
    pub fn may_return(&self, origin: &Origin) -> bool {
        let is_dev_server = |load: &Load| load.server.as_ref().is_some_and(Server::is_dev_server);
        self.loads
            .iter()
            .any(|load| load.is_open && load.origin == *origin && is_dev_server(load))
    }

    /// The ids that a tab has had.
    pub fn ids_of(&self, tab: &ProviderId) -> impl Iterator<Item = &ProviderId> {
        self.loads
            .iter()
            .filter(move |load| load.tab == *tab)
            .map(|load| &load.id)
    }

    /// Decides a load's id, former id and project. `found` is what the look-up gave as its socket opened.
    /// Nothing is remembered until [`Self::open`].
    pub fn place(
        &self,
        tab: &ProviderId,
        instance: Option<&str>,
        origin: &Origin,
        found: &Served,
    ) -> Load {
        let instance = instance.map(|instance| digest(&[instance]));
        let of_tab = || self.loads.iter().rev().filter(|load| load.tab == *tab);
        // A page that can't name its load is taken for the same until it is seen to unload.
        let known = match instance {
            Some(_) => of_tab().find(|load| load.instance == instance),
            None => of_tab().next().filter(|load| load.is_open),
        };
        let may_have_reloaded = |known: &Load| {
            let is_other = found.server().is_some() && !known.is_like(found)
                || found.doubt().is_some_and(|doubt| doubt.is_conflict());
            instance.is_none() && known.doubt.is_none() && is_other
        };
        let served = match known {
            Some(known) if may_have_reloaded(known) => &Served::Doubt(Doubt::PortChangedProject),
            Some(known) => return known.clone(),
            None => found,
        };
        let id = match of_tab().find(|load| load.is_like(served)) {
            Some(same) => same.id.clone(),
            None if of_tab().next().is_none() => tab.clone(),
            None => {
                let project = served.server().map(|server| &server.project);
                let key = project.map(|project| (&project.root, project.created));
                let key = json::text(&(key, served.doubt().is_some()));
                digest(&[&tab.0, &key]).as_str().into()
            }
        };
        let former = of_tab()
            .filter(|load| load.doubt.is_none())
            .map(|load| load.id.clone())
            .find(|former| *former != id);
        Load {
            tab: tab.clone(),
            instance,
            origin: origin.clone(),
            server: served.server().cloned(),
            doubt: served.doubt(),
            id,
            former,
            is_open: true,
        }
    }

    /// Notes that a load is open. If that is news, returns the write that stores it.
    pub fn open(&mut self, load: &Load) -> Option<Output> {
        let load = Load {
            is_open: true,
            ..load.clone()
        };
        // A page elsewhere that states no project never has one.
        let is_worth_noting = load.server.is_some() || load.origin.loopback_port().is_some();
        (is_worth_noting && !self.loads.contains(&load)).then(|| self.store(vec![load]))
    }

    /// Notes that the page with this id has unloaded. If that is news, returns the write that stores it.
    pub fn close(&mut self, id: &ProviderId) -> Option<Output> {
        let open = self
            .loads
            .iter()
            .filter(|load| load.id == *id && load.is_open);
        let closed = Vec::from_iter(open.map(|load| Load {
            is_open: false,
            ..load.clone()
        }));
        (!closed.is_empty()).then(|| self.store(closed))
    }

    fn store(&mut self, loads: Vec<Load>) -> Output {
        loads.iter().for_each(|load| self.put(load.clone()));
        let line = |loads| Private(json::text(&Line { loads }) + "\n");
        if self.room == 0 {
            self.room = MAX_LOADS;
            return Output::Store(FILE, line(self.loads.clone()));
        }
        self.room -= 1;
        Output::Append(FILE, line(loads))
    }

    fn put(&mut self, load: Load) {
        let same = self.loads.iter().position(|old| {
            old.tab == load.tab && old.instance == load.instance && old.id == load.id
        });
        let oldest = || self.loads.iter().position(|old| !old.is_open).unwrap_or(0);
        if let Some(at) = same.or_else(|| (self.loads.len() >= MAX_LOADS).then(oldest)) {
            self.loads.remove(at);
        }
        self.loads.push(load);
    }
}
