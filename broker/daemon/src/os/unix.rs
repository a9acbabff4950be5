//! Sockets, signals and detaching on Linux and macOS.

use std::os::fd::{AsFd, BorrowedFd, OwnedFd};
use std::os::unix::fs::MetadataExt;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{Child, Command};
use std::{fs, io};

use cap_std::fs::{OpenOptions, OpenOptionsExt};
use interprocess::local_socket::tokio::{Listener, Stream, prelude::*};
use interprocess::local_socket::{ListenerOptions, Name};
use rustix::io::Errno;
use rustix::process::{Pid, Resource, Rlimit, getrlimit, setrlimit, test_kill_process};
use tabmux_proto::os::widen;
use tokio::io::{AsyncRead, AsyncWrite};
use tokio::net::unix::pipe;
use tokio::signal::unix::{SignalKind, signal};

/// All that a detached broker keeps of the environment. A browser may be found on the path.
pub const KEPT_VARIABLES: [&str; 2] = ["HOME", "PATH"];

/// launchd starts a service with room for 256 files, and each session takes one.
pub fn raise_file_limit() {
    let Rlimit { current, maximum } = getrlimit(Resource::Nofile);
    // macOS reports no maximum, and yet may refuse more than 10,240.
    let wanted = [16_384, 10_240]
        .map(|wanted| maximum.unwrap_or(wanted).min(wanted))
        .into_iter();
    let mut higher = wanted.filter(|&wanted| current.is_some_and(|current| current < wanted));
    higher.find(|&wanted| {
        setrlimit(
            Resource::Nofile,
            Rlimit {
                current: Some(wanted),
                maximum,
            },
        )
        .is_ok()
    });
}

/// Starts a program that outlives its starter's terminal and process group, and holds none of its files.
pub fn spawn_detached(command: &mut Command) -> io::Result<Child> {
    let open = fs::read_dir("/dev/fd").into_iter().flatten().flatten();
    for fd in open
        .filter_map(|entry| entry.file_name().to_str()?.parse().ok())
        .filter(|&fd: &i32| fd > 2)
    {
        // SAFETY: this changes only a flag, and fails harmlessly on a number that is no longer open.
        unsafe { libc::fcntl(fd, libc::F_SETFD, libc::FD_CLOEXEC) };
    }
    // SAFETY: `setsid` is safe to call between fork and exec.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) }
        .current_dir("/")
        .spawn()
}

/// The caller holds the broker's lock, so any socket in the way is a dead one.
pub fn listen(name: Name<'_>) -> io::Result<Listener> {
    let options = ListenerOptions::new()
        .try_overwrite(true)
        .reclaim_name(false);
    let listener = options.name(name).create_tokio();
    listener.inspect(|Listener::UdSocket(socket)| widen(socket))
}

pub async fn connect(name: Name<'_>) -> io::Result<Stream> {
    (Stream::connect(name).await).inspect(|Stream::UdSocket(socket)| widen(socket))
}

/// Tells this file from another that is later put at the same path.
pub fn identity(path: &Path) -> Option<(u64, u64)> {
    fs::metadata(path).ok().map(|file| (file.dev(), file.ino()))
}

/// Opening a named pipe would otherwise wait for a writer.
pub fn read_without_waiting() -> OpenOptions {
    OpenOptions::new()
        .read(true)
        .custom_flags(libc::O_NONBLOCK)
        .clone()
}

/// Each call waits for a signal to leave, and says whether it is Ctrl-C.
pub fn signals() -> io::Result<impl AsyncFnMut() -> bool> {
    let (mut interrupt, mut terminate) = (
        signal(SignalKind::interrupt())?,
        signal(SignalKind::terminate())?,
    );
    Ok(async move || {
        tokio::select! {
            _ = interrupt.recv() => true,
            _ = terminate.recv() => false,
        }
    })
}

/// Whether a process exists and has not ended. Signal 0 tells even where a sandbox hides all else of it.
pub fn is_running(pid: u32) -> bool {
    let exists = |pid| test_kill_process(pid) != Err(Errno::SRCH);
    let id = i32::try_from(pid).ok().and_then(Pid::from_raw);
    // In this order, as one that is waited for in between is then no longer found.
    !super::system::is_zombie(pid) && id.is_some_and(exists)
}

/// The effective user.
pub fn user_id() -> u32 {
    rustix::process::geteuid().as_raw()
}

/// Something that counts against the limit of open files.
pub type Placeholder = OwnedFd;

pub fn placeholder() -> io::Result<Placeholder> {
    io::stderr().as_fd().try_clone_to_owned()
}

pub fn file_limit() -> u64 {
    getrlimit(Resource::Nofile).current.unwrap_or(u64::MAX)
}

pub fn means_out_of_files(error: &io::Error) -> bool {
    error.raw_os_error() == Some(libc::EMFILE)
}

/// Stdin and stdout, without the threads that tokio's own would put in each call's way.
pub fn stdio() -> io::Result<(impl AsyncRead + Unpin, impl AsyncWrite + Unpin)> {
    let unblocked = |stream: BorrowedFd| -> io::Result<OwnedFd> {
        rustix::io::ioctl_fionbio(stream, true)?;
        stream.try_clone_to_owned()
    };
    // Either may be a socket, which reads and writes as a pipe does.
    Ok((
        pipe::Receiver::from_owned_fd_unchecked(unblocked(io::stdin().as_fd())?)?,
        pipe::Sender::from_owned_fd_unchecked(unblocked(io::stdout().as_fd())?)?,
    ))
}
