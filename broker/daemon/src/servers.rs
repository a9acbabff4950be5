//! Gathering the evidence of where a page comes from, and finding a project's servers. All of this blocks.

use std::collections::BTreeSet;
use std::fs;
use std::net::{SocketAddr, TcpStream};
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::{Duration, Instant};

use serde::Deserialize;
use tabmux_core::model::evidence::{
    Evidence, Holder, LOOPBACK, Listener, is_forwarder, is_service,
};
use tabmux_core::model::host::Process;
use tabmux_core::model::{Origin, Project, Server};
use tabmux_core::text::label;

use crate::projects::{self, is_local, of_folder, real_path};
use crate::{os, process};

/// How many of a project's ports an agent is told.
const MAX_PORTS: usize = 5;
const MAX_STATED: usize = 1024;
/// The oldest look at the ports that will do for a question that is asked every second.
const KEPT_LOOK: Duration = Duration::from_secs(60);
/// Loopback answers or refuses at once, unless a server's queue is full.
const ANSWERS_WITHIN: Duration = Duration::from_millis(200);
/// Where the Vite plugin leaves a [`Record`] for each host that it serves, in its root or above it.
const RECORDS: &str = "node_modules/.tabmux";

/// A listening socket, and one process that has it.
#[derive(Clone)]
pub struct Listening {
    pub address: SocketAddr,
    /// `None` if no process that this user may look at has it.
    pub pid: Option<u32>,
    /// It is known to belong to neither this user nor the system.
    pub is_foreign: bool,
}

/// A costly look, which is shared by all who asked before it began.
pub struct SharedLook<T>(Mutex<Option<(Instant, Arc<T>)>>);

#[derive(Deserialize)]
struct Record {
    pid: u32,
    root: String,
}

impl<T> SharedLook<T> {
    pub const fn none_yet() -> Self {
        Self(Mutex::new(None))
    }

    /// The last look if it began at `since` or later, or else a new one.
    pub fn since(&self, since: Instant, look: impl FnOnce() -> T) -> Arc<T> {
        let mut last = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        last.take_if(|(began, _)| *began < since);
        last.get_or_insert_with(|| (Instant::now(), look().into()))
            .1
            .clone()
    }
}

/// The server that a page says it comes from. A folder that is not here may be on an attached machine.
pub fn stated(given: &str) -> Option<Server> {
    let folder = Path::new(given.trim());
    let stated = label(given, MAX_STATED);
    let mut server = match is_local(folder) && real_path(folder).is_some() {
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

/// Whether a process of this user's that still runs has recorded that it serves this folder on the
/// origin's host. The page holds no secret, so there is none that another origin could read.
pub fn is_proven(given: &str, origin: &Origin) -> bool {
    let (folder, name) = (Path::new(given.trim()), origin.host().replace(':', "_"));
    let proves = |above: &Path| {
        let file = above.join(RECORDS).join(&name);
        let record: Record = serde_json::from_str(&projects::read(&file)?).ok()?;
        let written = projects::unix_millis(fs::metadata(file).ok()?.modified().ok()?);
        // A later process may have been given the same pid.
        let is_writer =
            process::describe(record.pid)?.1 && process::started(record.pid)? <= written;
        Some(is_writer && Path::new(&record.root) == folder)
    };
    is_local(folder) && folder.ancestors().any(|above| proves(above) == Some(true))
}

fn server_in(folder: &Path, process: Option<&Process>) -> Option<Server> {
    Some(Server::new(
        of_folder(folder)?,
        &real_path(folder)?,
        process,
    ))
}

/// What listens on a port, as it stood at `since` or later.
pub fn on_port(port: u16, since: Instant) -> Vec<Listener> {
    let look = |since| os::listening(Some(port), since);
    let mut sockets = look(since);
    if sockets.is_empty() && os::HIDES_OTHERS_SOCKETS {
        let is_alone = || os::FIND_IF_ALONE.is_some_and(|find| find());
        sockets = unlisted(port, || look(Instant::now()), is_alone);
    }
    sockets.iter().filter_map(listener).collect()
}

/// What answers on a port where no socket was listed, such as a proxy that runs as root. It is the
/// system's only while no other person is there to have started it.
fn unlisted(
    port: u16,
    look_again: impl FnOnce() -> Vec<Listening>,
    is_alone: impl FnOnce() -> bool,
) -> Vec<Listening> {
    let answers = |to: &SocketAddr| TcpStream::connect_timeout(to, ANSWERS_WITHIN).is_ok();
    let addresses = LOOPBACK.map(|address| SocketAddr::new(address, port));
    let answering = Vec::from_iter(addresses.into_iter().filter(answers));
    if answering.is_empty() {
        return Vec::new();
    }
    // It may be a server of this user's that has only just started.
    let listed = look_again();
    if !listed.is_empty() {
        return listed;
    }
    let is_foreign = !is_alone();
    let socket = |address| Listening {
        address,
        pid: None,
        is_foreign,
    };
    answering.into_iter().map(socket).collect()
}

/// `None` if its process has ended.
fn listener(socket: &Listening) -> Option<Listener> {
    let holder = match socket.pid {
        None if socket.is_foreign => Holder::OtherUser,
        None => Holder::Forwarder,
        Some(pid) => holder(pid)?,
    };
    let address = socket.address.ip().to_canonical();
    Some(Listener {
        address,
        holder,
        started: socket.pid.and_then(process::started),
    })
}

fn holder(pid: u32) -> Option<Holder> {
    let (process, is_this_users) = process::describe(pid)?;
    if !is_this_users {
        return Some(Holder::OtherUser);
    } else if is_forwarder(&process) || pid == std::process::id() {
        return Some(Holder::Forwarder);
    }
    let Some(folder) = process::working_directory(pid) else {
        return process::is_running(pid).then_some(Holder::FolderGone);
    };
    if is_service(&process, &folder) {
        return Some(Holder::Service);
    }
    let server = server_in(folder.as_ref(), Some(&process));
    Some(server.map_or(Holder::Service, Holder::DevServer))
}

/// The ports of the dev servers that run in a project, each with its listeners, as they stood when
/// this was `asked` or later.
pub fn ports_of(project: &Project, asked: Instant) -> Vec<(u16, Vec<Listener>)> {
    static FOLDERS: SharedLook<Vec<(u16, String)>> = SharedLook::none_yet();
    let folders = FOLDERS.since(asked, || {
        let folder = |socket: Listening| {
            Some((
                socket.address.port(),
                process::working_directory(socket.pid?)?,
            ))
        };
        os::listening(None, asked)
            .into_iter()
            .filter_map(folder)
            .collect()
    });
    let is_near = |(_, folder): &&(u16, String)| {
        Path::new(folder).starts_with(&project.root)
            || project.repository.is_none() && Path::new(&project.root).starts_with(folder)
    };
    let if_its = |port: u16| {
        let evidence = Evidence {
            listeners: Some(on_port(port, asked)),
            ..Evidence::default()
        };
        let is_its = project.owns(&evidence.served().server()?.project);
        is_its.then_some((port, evidence.listeners?))
    };
    let near = BTreeSet::from_iter(folders.iter().filter(is_near).map(|&(port, _)| port));
    near.into_iter()
        .filter_map(if_its)
        .take(MAX_PORTS)
        .collect()
}

/// Whether a process of this user listens on a port, as it would have for `age` by now.
pub fn is_listening(pid: u32, port: u16, age: Duration) -> bool {
    let now = Instant::now();
    let since = now.checked_sub(age.min(KEPT_LOOK)).unwrap_or(now);
    process::describe(pid).is_some_and(|(_, is_this_users)| is_this_users)
        && holders(port, since).any(|holder| holder == pid)
}

/// The processes that listen on a port, as far as this user may see.
pub fn holders(port: u16, since: Instant) -> impl Iterator<Item = u32> {
    os::listening(Some(port), since)
        .into_iter()
        .filter_map(|socket| socket.pid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_port_that_answers_and_is_not_listed_is_the_systems_or_another_persons() {
        let server = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
        let address = server.local_addr().unwrap();
        let found = |listed: Option<u32>, is_alone| {
            let socket = |pid| Listening {
                address,
                pid: Some(pid),
                is_foreign: false,
            };
            let look = || Vec::from_iter(listed.map(socket));
            let sockets = unlisted(address.port(), look, || is_alone).into_iter();
            Vec::from_iter(sockets.map(|it| (it.address, it.pid, it.is_foreign)))
        };
        assert_eq!(found(None, true), [(address, None, false)]);
        assert_eq!(found(None, false), [(address, None, true)]);
        assert_eq!(found(Some(7), false), [(address, Some(7), false)]);
    }
}
