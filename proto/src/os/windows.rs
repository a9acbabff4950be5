//! Folders, pipe names and users on Windows.

use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::{fs, io, ptr};

use interprocess::local_socket::{GenericFilePath, Name, PeerCreds, Stream, prelude::*};
use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, LocalFree, SetHandleInformation};
use windows_sys::Win32::Security::Authorization::ConvertSidToStringSidA;
use windows_sys::Win32::Security::{GetTokenInformation, TOKEN_QUERY, TOKEN_USER, TokenUser};
use windows_sys::Win32::System::Threading::{
    CREATE_NO_WINDOW, OpenProcess, OpenProcessToken, PROCESS_QUERY_LIMITED_INFORMATION,
};

mod profile;

/// The config folder and the state folder.
pub(crate) fn default_folders(user: &Path) -> (PathBuf, PathBuf) {
    profile::folders(user, Path::exists)
}

/// A folder inherits its parent's access list, which in a profile admits its user alone.
pub fn create_private_folder(folder: &Path) -> io::Result<()> {
    fs::create_dir_all(folder)
}

pub fn check_private(folder: &Path) -> io::Result<()> {
    fs::metadata(folder).map(drop)
}

/// Pipes share one namespace, so the name holds the user and a hash (FNV-1a) of the state folder.
pub(crate) fn socket_path(state: &Path) -> io::Result<PathBuf> {
    let folder = profile::pipe_folder(state).to_string_lossy().to_lowercase();
    let hash = folder.bytes().fold(0xcbf2_9ce4_8422_2325_u64, |h, b| {
        (h ^ u64::from(b)).wrapping_mul(0x100_0000_01b3)
    });
    Ok(format!(
        r"\\.\pipe\tabmux-{}-{hash:016x}",
        user_of(std::process::id())?
    )
    .into())
}

/// Runs `bind` or `connect` on the pipe.
pub fn with_socket_name<T>(
    pipe: &Path,
    act: impl FnOnce(Name<'_>) -> io::Result<T>,
) -> io::Result<T> {
    act(pipe.to_fs_name::<GenericFilePath>()?)
}

pub(crate) fn connect(name: Name<'_>) -> io::Result<Stream> {
    Stream::connect(name)
}

pub fn check_same_user(peer: &PeerCreds) -> io::Result<()> {
    if peer.pid().map(user_of).transpose()? == Some(user_of(std::process::id())?) {
        return Ok(());
    }
    Err(io::Error::new(
        io::ErrorKind::PermissionDenied,
        "the other end of this pipe is another user",
    ))
}

/// The SID of the user who runs a process.
pub fn user_of(pid: u32) -> io::Result<String> {
    let check = |done: bool| {
        if done {
            Ok(())
        } else {
            Err(io::Error::last_os_error())
        }
    };
    // SAFETY: each handle is checked and then owned once. `user` is aligned for a TOKEN_USER and
    // large enough for any SID, and `text` is copied before it is freed.
    unsafe {
        let process = OpenProcess(PROCESS_QUERY_LIMITED_INFORMATION, 0, pid);
        check(!process.is_null())?;
        let process = OwnedHandle::from_raw_handle(process);
        let mut token = ptr::null_mut();
        check(OpenProcessToken(process.as_raw_handle(), TOKEN_QUERY, &mut token) != 0)?;
        let token = OwnedHandle::from_raw_handle(token);
        let (mut user, mut length) = ([0u64; 32], 0);
        let size = size_of_val(&user) as u32;
        check(
            GetTokenInformation(
                token.as_raw_handle(),
                TokenUser,
                user.as_mut_ptr().cast(),
                size,
                &mut length,
            ) != 0,
        )?;
        let mut text = ptr::null_mut();
        check(
            ConvertSidToStringSidA((*user.as_ptr().cast::<TOKEN_USER>()).User.Sid, &mut text) != 0,
        )?;
        let sid = std::ffi::CStr::from_ptr(text.cast())
            .to_string_lossy()
            .into_owned();
        LocalFree(text.cast());
        Ok(sid)
    }
}

/// Keeps a child from showing a window or holding our stdio. It would inherit those pipes whatever
/// its own stdio is, and the agent would then wait for an end of file that never comes.
pub fn unobtrusive(command: &mut Command) -> &mut Command {
    for handle in [
        io::stdin().as_raw_handle(),
        io::stdout().as_raw_handle(),
        io::stderr().as_raw_handle(),
    ] {
        // SAFETY: this changes only a flag, and fails harmlessly on a handle that is absent.
        unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, 0) };
    }
    command.creation_flags(CREATE_NO_WINDOW)
}
