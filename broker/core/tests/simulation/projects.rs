//! Worktrees of one repository, their dev servers, and the oracle for which of them a call may reach.

use std::collections::{BTreeMap, BTreeSet};
use std::net::Ipv4Addr;

use tabmux_core::model::evidence::{Evidence, Holder, Listener};
use tabmux_core::model::{Project, Served, Server};

pub const WORKTREES: [&str; 3] = ["/main", "/main/x", "/y"];
/// The last worktree, once it has been removed and added again at its path.
pub const ADDED_AGAIN: &str = "/y/.";
/// A folder that is in no project.
pub const HOME: &str = "/home";
/// The first is also allowed by name.
pub const DEV_SERVERS: [&str; 3] = [
    "http://localhost:1",
    "http://localhost:2",
    "http://localhost:3",
];

pub type Folder = &'static str;

/// How a server is behind its port.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Way {
    Direct,
    Proxy,
    Down,
}

/// The dev servers. Without any, they are not allowed. Time is counted in changes to them.
#[derive(Default)]
pub struct Servers {
    /// By origin, each with the time of its start.
    running: BTreeMap<&'static str, (Folder, Way, u64)>,
    time: u64,
    added_again_at: Option<u64>,
}

/// Where a page was really loaded from.
#[derive(Clone, Copy, Debug)]
pub struct Source {
    pub folder: Folder,
    loaded: u64,
    is_stated: bool,
    is_proxied: bool,
}

impl Servers {
    pub fn new(has_projects: bool) -> Self {
        let running = DEV_SERVERS
            .into_iter()
            .zip(WORKTREES.map(|folder| (folder, Way::Direct, 0)));
        Self {
            running: running.filter(|_| has_projects).collect(),
            ..Self::default()
        }
    }

    pub fn is_empty(&self) -> bool {
        self.running.is_empty()
    }

    pub fn start(&mut self, origin: &'static str, folder: Folder, way: Way) {
        self.time += 1;
        self.running.insert(origin, (folder, way, self.time));
    }

    pub fn add_worktree_again(&mut self) {
        self.time += 1;
        self.added_again_at.get_or_insert(self.time);
    }

    /// What is at a folder's path now.
    pub fn at(&self, folder: Folder) -> Folder {
        match self.added_again_at {
            Some(_) if folder == WORKTREES[2] => ADDED_AGAIN,
            _ => folder,
        }
    }

    pub fn project(&self, folder: &str) -> Option<Project> {
        let (root, created) = match folder {
            ADDED_AGAIN => (WORKTREES[2], self.added_again_at),
            _ => (folder, Some(0)),
        };
        WORKTREES.contains(&root).then(|| Project {
            root: root.to_owned(),
            repository: Some("/main/.git".to_owned()),
            created,
            ..Project::default()
        })
    }

    /// The source of a page that is loaded now. With the plugin, it `is_stated`.
    pub fn load(&self, origin: &str, is_stated: bool) -> Option<Source> {
        let &(folder, way, _) = self.running.get(origin)?;
        Some(Source {
            folder: self.at(folder),
            loaded: self.time,
            is_stated,
            is_proxied: way == Way::Proxy,
        })
    }

    /// What the daemon finds as a page connects.
    pub fn look_up(&self, origin: &str, source: Source) -> Served {
        let (folder, way, started) = self.running[origin];
        let server = |folder: Folder, is_stated: bool| {
            Some(Server {
                project: self.project(folder)?,
                name: "vite".to_owned(),
                stated: is_stated.then(|| folder.to_owned()),
                is_confirmed: false,
            })
        };
        let holder = match way {
            Way::Down => None,
            Way::Proxy => Some(Holder::Forwarder),
            Way::Direct if self.at(folder) != folder => Some(Holder::FolderGone),
            Way::Direct => Some(server(folder, false).map_or(Holder::Service, Holder::DevServer)),
        };
        let listener = holder.map(|holder| Listener {
            address: Ipv4Addr::LOCALHOST.into(),
            holder,
            started: Some(started),
        });
        let evidence = Evidence {
            listeners: Some(listener.into_iter().collect()),
            address: None,
            stated: server(self.at(source.folder), true).filter(|_| source.is_stated),
            is_proven: way != Way::Down && folder == source.folder && started <= source.loaded,
            is_named: origin == DEV_SERVERS[0],
            loaded: Some(source.loaded),
        };
        evidence.served()
    }
}

/// Whether a call may reach a page that was loaded from `source`. `folders` are those that its agent
/// has been in since it made the call, and `is_deliberate` that it named the tab or is a command.
pub fn may_reach(
    origin: &str,
    source: Source,
    folders: &BTreeSet<Folder>,
    is_deliberate: bool,
) -> bool {
    let is_own = source.folder != HOME && folders.contains(source.folder);
    let is_any_site = source.folder == HOME || source.is_proxied && !source.is_stated;
    is_own || origin == DEV_SERVERS[0] && (is_deliberate || is_any_site || folders.contains(HOME))
}
