//! What macOS and Windows have in place of what Linux has.

#[cfg_attr(target_os = "macos", path = "macos.rs")]
#[cfg_attr(windows, path = "windows_peers.rs")]
mod peers;

use std::io;
use std::net::SocketAddr;
use std::path::Path;
use std::time::Instant;

use interprocess::local_socket::tokio::Listener;
use listeners::{Protocol, SocketState};
use tokio::net::TcpStream;

#[cfg(target_os = "macos")]
pub(super) use self::peers::is_zombie;
pub use self::peers::{HIDES_OTHERS_SOCKETS, end_process, parent_of_hidden, working_directory};
use crate::blocking::blocking;
use crate::ports::owner::is_alone_among;
use crate::servers::{Listening, SharedLook};

/// Binding 127.0.0.1 succeeds while a program listens on that port of all addresses, and takes its traffic.
pub const BINDS_OVER_WILDCARD: bool = true;

/// To give a process's working directory, macOS asks that folder's disk, and Windows may page memory in.
pub const FOLDER_MAY_BLOCK: bool = true;

pub fn inherited_listener() -> io::Result<Option<Listener>> {
    Ok(None)
}

pub fn notify_ready() {}

pub fn release_memory() {}

/// Finds whether no other person has a process, where a connection's owner can be in doubt. It blocks.
pub const FIND_IF_ALONE: Option<fn() -> bool> = Some(is_alone);

fn is_alone() -> bool {
    is_alone_among(&peers::owners_of_processes())
}

/// Whether the connection is shown to be this user's, or can't be another person's.
pub async fn is_own_connection(stream: &TcpStream) -> io::Result<bool> {
    let (Ok(SocketAddr::V4(from)), Ok(SocketAddr::V4(to))) =
        (stream.peer_addr(), stream.local_addr())
    else {
        // It has been closed already.
        return Ok(false);
    };
    blocking(move || peers::owner_of(from, to).is_admitted(is_alone)).await
}

/// The listening sockets of one port or of all, as they stood at `since` or later. Only those whose
/// processes this user may see are known here, and finding them takes a look at every process.
pub fn listening(port: Option<u16>, since: Instant) -> Vec<Listening> {
    static LAST: SharedLook<Vec<Listening>> = SharedLook::none_yet();
    let all = LAST.since(since, || {
        let all = listeners::get_all().unwrap_or_default().into_iter();
        all.filter(|found| found.protocol == Protocol::TCP && found.state == SocketState::Listen)
            .map(|found| Listening {
                address: found.socket,
                pid: Some(found.process.pid),
                is_foreign: false,
            })
            .collect()
    });
    let is_wanted = |socket: &&Listening| port.is_none_or(|port| socket.address.port() == port);
    all.iter().filter(is_wanted).cloned().collect()
}

/// Another process's files can't be named here.
pub fn has_same_input(_: u32, _: u32) -> bool {
    false
}

/// There is no quick way to be sure.
pub fn is_still_in(_: u32, _: &str) -> bool {
    false
}

/// The system does not say who has a lock.
pub const FIND_LOCK_HOLDER: Option<fn(&Path) -> Option<u32>> = None;
