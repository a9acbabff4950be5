//! Looking up the project of a folder, and the dev server behind a port. All of this blocks.

use std::collections::BTreeSet;
use std::path::{Component, Path, PathBuf, Prefix};
use std::sync::{Mutex, PoisonError};
use std::time::{Duration, Instant};
use std::{fs, io};

use listeners::{Protocol, SocketState};
use tabmux_core::model::host::Process;
use tabmux_core::model::{Listener, Project, Server};
use tabmux_core::text::label;

use crate::files::denial;
use crate::{os, process};

/// How many of a project's ports an agent is told.
const MAX_PORTS: usize = 5;
const MAX_STATED: usize = 1024;
/// The oldest look at the ports that will do for a question that is asked every second.
const KEPT_LOOK: Duration = Duration::from_secs(60);

/// The nearest git working tree, or else the folder itself. The home folder and the root are never one.
pub fn of_folder(folder: &Path) -> Option<Project> {
    let folder = real_path(folder)?;
    let home = std::env::home_dir().and_then(|home| dunce::canonicalize(home).ok());
    let may_be_one = |folder: &&Path| folder.parent().is_some() && Some(*folder) != home.as_deref();
    let text = |path: &Path| path.to_string_lossy().into_owned();
    let mut trees = folder.ancestors().take_while(may_be_one);
    let Some((root, git)) = trees.find_map(|root| Some((root, git_folder(root)?))) else {
        return may_be_one(&&*folder).then(|| Project {
            root: text(&folder),
            ..Project::default()
        });
    };
    let shared = git.join(first_line(&git.join("commondir")).unwrap_or_default());
    Some(Project {
        root: text(root),
        repository: Some(text(&dunce::canonicalize(shared).unwrap_or(git))),
        branch: branch(root),
        ..Project::default()
    })
}

/// A folder that is closed to the broker is still where its sessions and servers work.
fn real_path(folder: &Path) -> Option<PathBuf> {
    match dunce::canonicalize(folder) {
        Err(error) if error.kind() == io::ErrorKind::PermissionDenied && folder.is_absolute() => {
            denial::note(folder, &error);
            Some(folder.to_owned())
        }
        real => real.ok(),
    }
}

/// The branch that a working tree is on, or the start of the commit's id.
pub fn branch(root: &Path) -> Option<String> {
    let head = first_line(&git_folder(root)?.join("HEAD"))?;
    Some(label(
        head.strip_prefix("ref: refs/heads/").or(head.get(..8))?,
        100,
    ))
}

/// Where git keeps a working tree's own state. In a linked worktree, `.git` is a file that names it.
fn git_folder(root: &Path) -> Option<PathBuf> {
    let dot_git = root.join(".git");
    match first_line(&dot_git) {
        Some(link) => Some(root.join(link.strip_prefix("gitdir:")?.trim())),
        // A worktree whose link can't be read must not pass for a part of the tree around it.
        None => (dot_git.is_file() || dot_git.join("HEAD").is_file()).then_some(dot_git),
    }
}

fn first_line(file: &Path) -> Option<String> {
    let text = file.is_file().then(|| fs::read_to_string(file))?;
    let text = text.inspect_err(|error| denial::note(file, error)).ok()?;
    Some(text.lines().next()?.trim().to_owned())
}

/// The other working trees of a project's repository that lie inside it.
pub fn inner_trees(project: &Project) -> Vec<String> {
    let list = |git: &String| fs::read_dir(Path::new(git).join("worktrees")).ok();
    let trees = project
        .repository
        .iter()
        .filter_map(list)
        .flatten()
        .flatten();
    let root = |tree: fs::DirEntry| {
        let dot_git = tree.path().join(first_line(&tree.path().join("gitdir"))?);
        dunce::canonicalize(dot_git.parent()?).ok()
    };
    trees
        .filter_map(root)
        .filter(|root| root.starts_with(&project.root) && *root != Path::new(&project.root))
        .map(|root| root.to_string_lossy().into_owned())
        .collect()
}

/// The server that a page says it comes from. A folder that is not here may be on an attached machine.
pub fn stated(given: &str) -> Option<Server> {
    let folder = Path::new(given.trim());
    // On Windows, merely looking at `\\host\share` would log in to that host.
    let is_share = matches!(folder.components().next(), Some(Component::Prefix(start)) if !matches!(start.kind(), Prefix::Disk(_)));
    let stated = label(given, MAX_STATED);
    let mut server = match folder.is_absolute() && !is_share && real_path(folder).is_some() {
        true => server_in(folder, None)?,
        false if folder.has_root() || stated.get(1..2) == Some(":") => {
            let project = Project {
                root: stated.clone(),
                ..Project::default()
            };
            Server::new(project, folder, None)
        }
        false => return None,
    };
    // A link that is followed here need not be one there.
    server.stated = Some(stated);
    Some(server)
}

fn server_in(folder: &Path, process: Option<&Process>) -> Option<Server> {
    Some(Server::new(
        of_folder(folder)?,
        &real_path(folder)?,
        process,
    ))
}

/// The dev server behind a port, as it stood at `since` or later.
pub fn on_port(port: u16, since: Instant) -> Option<Server> {
    let pids = listening(since)
        .into_iter()
        .filter(|&(own, _)| own == port)
        .map(|(_, pid)| pid);
    let listener = |pid| {
        let (process, is_this_users) = process::describe(pid)?;
        let server = process::working_directory(pid)
            .and_then(|folder| server_in(folder.as_ref(), Some(&process)));
        Some(Listener {
            process,
            is_this_users: is_this_users && pid != std::process::id(),
            server,
        })
    };
    Server::behind(&pids.map(listener).collect::<Option<Vec<_>>>()?)
        .filter(|_| !os::has_foreign_listener(port))
}

/// The ports of the dev servers that run in a project.
pub fn ports_of(project: &Project) -> Vec<u16> {
    let now = Instant::now();
    let ports: BTreeSet<u16> = listening(now).into_iter().map(|(port, _)| port).collect();
    let is_its =
        |&port: &u16| on_port(port, now).is_some_and(|server| project.owns(&server.project));
    ports.into_iter().filter(is_its).take(MAX_PORTS).collect()
}

/// Whether a process of this user listens on a port, as it would have for `age` by now.
pub fn is_listening(pid: u32, port: u16, age: Duration) -> bool {
    let now = Instant::now();
    let since = now.checked_sub(age.min(KEPT_LOOK)).unwrap_or(now);
    process::describe(pid).is_some_and(|(_, is_this_users)| is_this_users)
        && listening(since).contains(&(port, pid))
}

/// Each port and the pid that listens on it, as far as this user may see. That takes a look at
/// every process, so whoever can do with a look from `since` or later shares it.
pub fn listening(since: Instant) -> BTreeSet<(u16, u32)> {
    type Look = (Instant, BTreeSet<(u16, u32)>);
    static LAST: Mutex<Option<Look>> = Mutex::new(None);
    let mut last = LAST.lock().unwrap_or_else(PoisonError::into_inner);
    last.take_if(|(began, _)| *began < since);
    let look = || {
        let began = Instant::now();
        let all = listeners::get_all().unwrap_or_default().into_iter();
        let tcp = all
            .filter(|found| found.protocol == Protocol::TCP && found.state == SocketState::Listen);
        (
            began,
            tcp.map(|found| (found.socket.port(), found.process.pid))
                .collect(),
        )
    };
    last.get_or_insert_with(look).1.clone()
}
