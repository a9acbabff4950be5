//! Worktrees of one repository, their dev servers, and the oracle for which of them a call may reach.

use std::collections::BTreeSet;

use tabmux_core::model::{Project, Server};

pub const WORKTREES: [&str; 3] = ["/main", "/main/x", "/y"];
/// A folder that is in no project.
pub const HOME: &str = "/home";
/// The first is also allowed by name.
pub const DEV_SERVERS: [&str; 3] = [
    "http://localhost:1",
    "http://localhost:2",
    "http://localhost:3",
];

pub type Folder = &'static str;

pub fn project(folder: &str) -> Option<Project> {
    WORKTREES.contains(&folder).then(|| Project {
        root: folder.to_owned(),
        repository: Some("/main/.git".to_owned()),
        ..Project::default()
    })
}

pub fn server(folder: Folder) -> Option<Server> {
    Some(Server {
        project: project(folder)?,
        name: "vite".to_owned(),
        stated: None,
        is_confirmed: false,
    })
}

/// Whether a call may reach a page that was loaded from the folder `source`. `folders` are those that
/// its agent has been in since it made the call, and `is_deliberate` that it named the tab or is a command.
pub fn may_reach(
    origin: &str,
    source: Folder,
    folders: &BTreeSet<Folder>,
    is_deliberate: bool,
) -> bool {
    let is_own = source != HOME && folders.contains(source);
    let is_no_sibling = source == HOME || folders.contains(HOME);
    is_own || origin == DEV_SERVERS[0] && (is_deliberate || is_no_sibling)
}
