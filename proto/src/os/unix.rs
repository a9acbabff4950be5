//! Folders, socket names and users on Linux and macOS.

use std::fs::{self, DirBuilder};
use std::os::fd::AsFd;
use std::os::unix::fs::{DirBuilderExt, MetadataExt};
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{Mutex, PoisonError};
use std::{env, io};

use interprocess::local_socket::{GenericFilePath, Name, PeerCreds, Stream, prelude::*};
use rustix::net::sockopt;
use rustix::process::geteuid;

#[cfg(not(target_os = "macos"))]
mod computer;
// Windows' own, which is tested everywhere.
#[cfg(test)]
mod profile;

#[cfg(not(target_os = "macos"))]
use self::computer::state_folder;

/// A little under what Linux gives a socket.
const SEND_BUFFER: usize = 192 << 10;

/// The config folder and the state folder. Homes are shared, so each computer has its own state.
pub(crate) fn default_folders(user: &Path) -> (PathBuf, PathBuf) {
    (
        user.join(".config/tabmux"),
        state_folder(&user.join(".local/state/tabmux")),
    )
}

/// A Mac's host name follows the network that it is on, so its hardware id stands in.
#[cfg(target_os = "macos")]
fn state_folder(root: &Path) -> PathBuf {
    let mut id = [0u8; 16];
    let wait = libc::timespec {
        tv_sec: 1,
        tv_nsec: 0,
    };
    // SAFETY: `id` has the 16 bytes that the call writes.
    unsafe { libc::gethostuuid(id.as_mut_ptr(), &wait) };
    root.join(format!("{:08x}", u128::from_be_bytes(id) >> 96))
}

pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    let new: Vec<_> = folder
        .ancestors()
        .take_while(|path| !path.exists())
        .collect();
    DirBuilder::new()
        .recursive(true)
        .mode(0o700)
        .create(folder)?;
    // Under `sudo`, a folder of root's in the person's home would lock them out of all below it.
    let person = std::env::var("SUDO_UID")
        .ok()
        .and_then(|uid| uid.parse().ok());
    for path in new.into_iter().rev() {
        if let Some(Ok(above)) = path.parent().map(fs::metadata)
            && person == Some(above.uid())
        {
            let _ = std::os::unix::fs::lchown(path, person, Some(above.gid()));
        }
    }
    Ok(())
}

/// Fails, with the cure, unless this user alone can change what is in the folder.
pub fn check_private(folder: &Path) -> io::Result<()> {
    let found = fs::metadata(folder)?;
    let fault = if found.uid() != geteuid().as_raw() {
        "another user owns this folder; use one of your own"
    } else if found.mode() & 0o022 != 0 {
        "other users may write to this folder; run `chmod 700` on it"
    } else {
        return Ok(());
    };
    Err(io::Error::new(io::ErrorKind::PermissionDenied, fault))
}

pub(crate) fn socket_path(state: &Path) -> io::Result<PathBuf> {
    Ok(state.join("broker.sock"))
}

/// Runs `bind` or `connect` on the socket.
///
/// A socket address holds only 104 bytes on macOS, so a longer path is reached from inside its
/// folder. That is safe because no other thread uses a relative path.
pub fn with_socket_name<T>(
    socket: &Path,
    act: impl FnOnce(Name<'_>) -> io::Result<T>,
) -> io::Result<T> {
    static MOVING: Mutex<()> = Mutex::new(());
    let (Some(folder), Some(file), 104..) = (
        socket.parent(),
        socket.file_name(),
        socket.as_os_str().len(),
    ) else {
        return act(socket.to_fs_name::<GenericFilePath>()?);
    };
    let name = file.to_fs_name::<GenericFilePath>()?;
    let _alone = MOVING.lock().unwrap_or_else(PoisonError::into_inner);
    let back = env::current_dir();
    env::set_current_dir(folder)?;
    let outcome = act(name);
    // The old folder may have been deleted, and then nothing needs it.
    let _ = back.and_then(env::set_current_dir);
    outcome
}

pub(crate) fn connect(name: Name<'_>) -> io::Result<Stream> {
    Stream::connect(name).inspect(|Stream::UdSocket(socket)| widen(socket))
}

/// macOS buffers 8 KiB, so that a picture would wake both ends hundreds of times. There a
/// listener passes its size on to the sockets that it accepts.
pub fn widen(socket: impl AsFd) {
    if sockopt::socket_send_buffer_size(&socket).is_ok_and(|size| size < SEND_BUFFER) {
        let _ = sockopt::set_socket_send_buffer_size(socket, SEND_BUFFER);
    }
}

pub fn check_same_user(peer: &PeerCreds) -> io::Result<()> {
    if peer.euid() == Some(geteuid().as_raw()) {
        return Ok(());
    }
    Err(io::Error::new(
        io::ErrorKind::PermissionDenied,
        "the other end of this socket is another user",
    ))
}

/// Keeps a child from showing a window or holding our stdio, neither of which happens on Unix.
pub fn unobtrusive(command: &mut Command) -> &mut Command {
    command
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_send_buffer_as_small_as_a_macs_is_widened() {
        let (socket, _other) = std::os::unix::net::UnixStream::pair().unwrap();
        sockopt::set_socket_send_buffer_size(&socket, 8 << 10).unwrap();
        widen(&socket);
        assert!(sockopt::socket_send_buffer_size(&socket).unwrap() >= SEND_BUFFER);
    }
}
