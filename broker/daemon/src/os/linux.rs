//! systemd's sockets, and what the kernel tells of other processes' folders and locks.

#[path = "linux_sockets.rs"]
mod sockets;

use std::cell::RefCell;
use std::collections::VecDeque;
use std::mem::MaybeUninit;
use std::os::fd::OwnedFd;
use std::path::Path;
use std::{fs, io};

use interprocess::local_socket::tokio::Listener;
use interprocess::os::unix::uds_local_socket;
use rustix::fs::{Mode, OFlags};
use rustix::process::{Pid, PidfdFlags, Signal, kill_process, pidfd_open, pidfd_send_signal};

pub use self::sockets::{is_own_connection, listening};

const KEPT_LINKS: usize = 8;

/// Linux itself refuses 127.0.0.1 while a program listens on that port of all addresses.
pub const BINDS_OVER_WILDCARD: bool = false;

/// Reading a process's working directory touches no disk, and so may be done on the broker's thread.
pub const FOLDER_MAY_BLOCK: bool = false;

/// Every user's sockets are listed.
pub const HIDES_OTHERS_SOCKETS: bool = false;

/// The kernel names each connection's owner, so it does not matter who else has a process.
pub const FIND_IF_ALONE: Option<fn() -> bool> = None;

/// The socket that systemd opened for us, if it did.
pub fn inherited_listener() -> io::Result<Option<Listener>> {
    let Some(socket) = listenfd::ListenFd::from_env().take_unix_listener(0)? else {
        return Ok(None);
    };
    socket.set_nonblocking(true)?;
    Ok(Some(
        uds_local_socket::tokio::Listener::try_from(OwnedFd::from(socket))?.into(),
    ))
}

/// Tells systemd that the service has started, if it is one.
pub fn notify_ready() {
    let _ = sd_notify::notify(&[sd_notify::NotifyState::Ready]);
}

/// glibc keeps what large messages have freed. That is quick within a burst, and a waste after it.
pub fn release_memory() {
    // SAFETY: the call touches only memory that is free.
    #[cfg(target_env = "gnu")]
    unsafe {
        libc::malloc_trim(0);
    }
}

/// Whether two processes read the same pipe or socket as their standard input.
pub fn has_same_input(one: u32, other: u32) -> bool {
    let input = |pid| fs::read_link(format!("/proc/{pid}/fd/0")).ok();
    input(one).is_some_and(|own| own.is_relative() && Some(own) == input(other))
}

/// A process that `/proc` hides tells nothing of its parent either.
pub fn parent_of_hidden(_: u32) -> Option<u32> {
    None
}

/// The folder that a process is in, unless that can't be read or has been deleted.
pub fn working_directory(pid: u32) -> Option<String> {
    let folder = fs::read_link(format!("/proc/{pid}/cwd")).ok()?;
    Some(folder.to_string_lossy().into_owned()).filter(|folder| !folder.ends_with(" (deleted)"))
}

/// Whether a process has ended, and its parent has not waited for it yet.
pub(super) fn is_zombie(pid: u32) -> bool {
    let details = fs::read(format!("/proc/{pid}/stat")).unwrap_or_default();
    // The state follows the name, which may hold anything.
    let mut parts = details.rsplit(|&byte| byte == b')');
    parts.next().is_some_and(|rest| rest.starts_with(b" Z"))
}

/// Whether a process is surely still in this folder. This is asked before each call, and walking `/proc`
/// would be much of its cost, so the links of the agents that called last are kept open.
pub fn is_still_in(pid: u32, folder: &str) -> bool {
    thread_local!(static LINKS: RefCell<VecDeque<(u32, OwnedFd)>> = RefCell::default());
    LINKS.with_borrow_mut(|links| {
        if links.iter().all(|(known, _)| *known != pid) {
            let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
            let link = rustix::fs::open(format!("/proc/{pid}/cwd"), flags, Mode::empty());
            links.truncate(KEPT_LINKS - 1);
            link.into_iter()
                .for_each(|link| links.push_front((pid, link)));
        }
        let mut buffer = [MaybeUninit::uninit(); 512];
        let link = links.iter().find(|(known, _)| *known == pid);
        link.and_then(|(_, link)| rustix::fs::readlinkat_raw(link, c"", &mut buffer).ok())
            .is_some_and(|(now, room)| now == folder.as_bytes() && !room.is_empty())
    })
}

/// Finds the process that has an exclusive lock on a file, where the system can tell.
pub const FIND_LOCK_HOLDER: Option<fn(&Path) -> Option<u32>> = Some(lock_holder);

/// `/proc/locks` names the process that took a lock, whose id may be another's by now.
/// Each process's own list of files says who has it.
fn lock_holder(lock: &Path) -> Option<u32> {
    let (lock, identity) = (fs::canonicalize(lock).ok()?, crate::os::identity(lock));
    let is_exclusive = |line: &str| line.starts_with("lock:") && line.contains(" WRITE ");
    let holds = |pid: &u32| {
        let files = fs::read_dir(format!("/proc/{pid}/fd"));
        files.into_iter().flatten().flatten().any(|file| {
            let info = || format!("/proc/{pid}/fdinfo/{}", file.file_name().display());
            // The name first, as a look at any other file could hang on its disk.
            fs::read_link(file.path()).is_ok_and(|to| to.file_name() == lock.file_name())
                && crate::os::identity(&file.path()) == identity
                && fs::read_to_string(info()).is_ok_and(|info| info.lines().any(is_exclusive))
        })
    };
    let processes = fs::read_dir("/proc").ok()?.flatten();
    processes
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .find(holds)
}

/// Kills a process if `is_meant`. It is pinned first, so that its id can't pass to another in between.
pub fn end_process(pid: u32, is_meant: impl FnOnce() -> bool) -> io::Result<()> {
    let pid = Pid::from_raw(pid as i32).ok_or(io::ErrorKind::InvalidInput)?;
    let pinned: Option<OwnedFd> = pidfd_open(pid, PidfdFlags::empty()).ok();
    match (is_meant(), pinned) {
        (false, _) => Ok(()),
        (true, Some(pinned)) => Ok(pidfd_send_signal(pinned, Signal::KILL)?),
        // Kernels before 5.3 can't pin.
        (true, None) => Ok(kill_process(pid, Signal::KILL)?),
    }
}
