//! Pipes, signals and detaching on Windows.

use std::io;
use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::os::windows::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};

use cap_std::fs::OpenOptions;
use interprocess::local_socket::tokio::{Listener, Stream, prelude::*};
use interprocess::local_socket::{ListenerOptions, Name};
use interprocess::os::windows::local_socket::ListenerOptionsExt;
use interprocess::os::windows::security_descriptor::SecurityDescriptor;
use tabmux_proto::os::{unobtrusive, user_of};
use widestring::U16CString;
use windows_sys::Win32::Foundation::WAIT_OBJECT_0;
use windows_sys::Win32::System::Threading::{
    CREATE_BREAKAWAY_FROM_JOB, CREATE_NEW_PROCESS_GROUP, CREATE_NO_WINDOW, OpenProcess,
    PROCESS_SYNCHRONIZE, WaitForSingleObject,
};

/// All that a detached broker keeps of the environment. Sockets don't work without `SystemRoot`,
/// and those after `USERPROFILE` are for finding and running a browser.
pub const KEPT_VARIABLES: [&str; 8] = [
    "SystemRoot",
    "USERPROFILE",
    "PATH",
    "LOCALAPPDATA",
    "ProgramFiles",
    "ProgramFiles(x86)",
    "SystemDrive",
    "TEMP",
];

/// Windows has no such limit.
pub fn raise_file_limit() {}

/// Starts a program with no window, outside the agent's job if that job allows it.
pub fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    let flags = CREATE_NO_WINDOW | CREATE_NEW_PROCESS_GROUP;
    // A process keeps its folder from being deleted, so it must not stay in a project's.
    unobtrusive(command).current_dir(std::env::var_os("SystemRoot").unwrap_or(r"\".into()));
    command
        .creation_flags(flags | CREATE_BREAKAWAY_FROM_JOB)
        .spawn()
        .or_else(|_| command.creation_flags(flags).spawn())
}

/// Every instance of the pipe admits this user and no one else.
pub fn listen(name: Name<'_>) -> io::Result<Listener> {
    let only_us =
        U16CString::from_str_truncate(format!("D:P(A;;GA;;;{})", user_of(std::process::id())?));
    let options =
        ListenerOptions::new().security_descriptor(SecurityDescriptor::deserialize(&only_us)?);
    options.name(name).create_tokio()
}

pub async fn connect(name: Name<'_>) -> io::Result<Stream> {
    Stream::connect(name).await
}

/// A pipe can't be removed under its server, so nothing ever takes its place.
pub fn identity(_: &Path) -> Option<(u64, u64)> {
    Some((0, 0))
}

pub fn read_without_waiting() -> OpenOptions {
    OpenOptions::new().read(true).clone()
}

/// Each call waits for a signal to leave, and says whether it is Ctrl-C.
pub fn signals() -> io::Result<impl AsyncFnMut() -> bool> {
    let mut interrupt = tokio::signal::windows::ctrl_c()?;
    Ok(async move || interrupt.recv().await.is_some())
}

/// Whether a process exists and has not ended. One that may not be asked counts as running.
pub fn is_running(pid: u32) -> bool {
    match open_process(pid, PROCESS_SYNCHRONIZE) {
        // SAFETY: the handle is open during the call.
        Ok(process) => unsafe { WaitForSingleObject(process.as_raw_handle(), 0) != WAIT_OBJECT_0 },
        Err(error) => error.kind() == io::ErrorKind::PermissionDenied,
    }
}

pub(super) fn open_process(pid: u32, rights: u32) -> io::Result<OwnedHandle> {
    // SAFETY: the handle is checked, and then owned once.
    unsafe {
        match OpenProcess(rights, 0, pid) {
            process if process.is_null() => Err(io::Error::last_os_error()),
            process => Ok(OwnedHandle::from_raw_handle(process)),
        }
    }
}

/// Only service managers need this, and Windows has none of ours.
pub fn user_id() -> u32 {
    0
}

/// Windows has no limit of open files.
pub struct Placeholder;

pub fn placeholder() -> io::Result<Placeholder> {
    Ok(Placeholder)
}

pub fn file_limit() -> u64 {
    u64::MAX
}

pub fn means_out_of_files(_: &io::Error) -> bool {
    false
}

pub fn stdio() -> io::Result<(tokio::io::Stdin, tokio::io::Stdout)> {
    Ok((tokio::io::stdin(), tokio::io::stdout()))
}
