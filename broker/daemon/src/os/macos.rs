//! Other processes and their sockets, on macOS.

use std::ffi::CStr;
use std::net::SocketAddrV4;
use std::os::unix::fs::MetadataExt;
use std::{fs, io, mem, ptr};

use rustix::process::{Pid, Signal, kill_process};

use crate::os::user_id;
use crate::ports::owner::{Owner, id_in_table, is_connecting_end};
use crate::process::folder;

/// Only this user's processes can be asked for their sockets.
pub const HIDES_OTHERS_SOCKETS: bool = true;

/// From `sys/proc_info.h`, as libc lacks them.
const PROC_PIDFDSOCKETINFO: i32 = 3;
const SOCKET_FDINFO_SIZE: usize = 792;

/// Who made this connection. This blocks.
pub fn owner_of(from: SocketAddrV4, to: SocketAddrV4) -> Owner {
    let holds_it = |(pid, owner)| {
        owner == Owner::ThisUser && sockets_of(pid).any(|info| is_connecting_end(&info, from, to))
    };
    match socket_table().and_then(|table| id_in_table(&table, from, to)) {
        Some(id) => Owner::of_id(id, user_id()),
        // From macOS 27 the table has only the caller's sockets.
        None if processes().any(holds_it) => Owner::ThisUser,
        None => Owner::InDoubt,
    }
}

/// This blocks.
pub fn owners_of_processes() -> Vec<Owner> {
    processes().map(|(_, owner)| owner).collect()
}

fn processes() -> impl Iterator<Item = (i32, Owner)> {
    // SAFETY: a null buffer asks for the count.
    let count = unsafe { libc::proc_listallpids(ptr::null_mut(), 0) };
    // Processes may start between the two calls.
    let mut pids = vec![0i32; 2 * count.max(0) as usize];
    // SAFETY: `pids` has room for as many bytes as the call is told.
    let count =
        unsafe { libc::proc_listallpids(pids.as_mut_ptr().cast(), size_of_val(&pids[..]) as i32) };
    pids.truncate(count.max(0) as usize);
    let with_owner = |pid| {
        let details = details_of(pid).filter(|details| details.pbsi_status != libc::SZOMB)?;
        Some((pid, Owner::of_id(details.pbsi_ruid, user_id())))
    };
    pids.into_iter().filter_map(with_owner)
}

/// The `socket_fdinfo` of each socket that a process of this user's has open.
fn sockets_of(pid: i32) -> impl Iterator<Item = [u8; SOCKET_FDINFO_SIZE]> {
    let list = |buffer: *mut libc::proc_fdinfo, size: usize| {
        // SAFETY: `buffer` is null, which asks for the size, or has room for `size` bytes.
        let size = unsafe {
            libc::proc_pidinfo(pid, libc::PROC_PIDLISTFDS, 0, buffer.cast(), size as i32)
        };
        size.max(0) as usize / size_of::<libc::proc_fdinfo>()
    };
    let blank = libc::proc_fdinfo {
        proc_fd: 0,
        proc_fdtype: 0,
    };
    let mut files = vec![blank; list(ptr::null_mut(), 0)];
    let count = list(files.as_mut_ptr(), size_of_val(&files[..]));
    let sockets = files.into_iter().take(count);
    sockets
        .filter(|file| file.proc_fdtype == libc::PROX_FDTYPE_SOCKET as u32)
        .map(move |file| {
            let mut info = [0; SOCKET_FDINFO_SIZE];
            let (buffer, size) = (info.as_mut_ptr().cast(), info.len() as i32);
            // SAFETY: `info` has room for `size` bytes. A failure leaves zeros, which match no connection.
            unsafe { libc::proc_pidfdinfo(pid, file.proc_fd, PROC_PIDFDSOCKETINFO, buffer, size) };
            info
        })
}

/// What `netstat` reads. Other users' processes can't be asked for their sockets.
fn socket_table() -> Option<Vec<u8>> {
    let read = |buffer: *mut u8, mut length: usize| {
        let name = c"net.inet.tcp.pcblist_n".as_ptr();
        // SAFETY: `buffer` is null, which asks for the size, or has room for `length` bytes.
        let failed =
            unsafe { libc::sysctlbyname(name, buffer.cast(), &mut length, ptr::null_mut(), 0) };
        (failed == 0).then_some(length)
    };
    // Sockets may be opened between the two calls.
    let mut table = vec![0; 2 * read(ptr::null_mut(), 0)?];
    let length = read(table.as_mut_ptr(), table.len())?;
    table.truncate(length);
    Some(table)
}

pub fn parent_of_hidden(pid: u32) -> Option<u32> {
    Some(details_of(pid as i32)?.pbsi_ppid).filter(|&parent| parent != 0)
}

/// Whether a process has ended, and its parent has not waited for it yet.
pub fn is_zombie(pid: u32) -> bool {
    details_of(pid as i32).is_some_and(|details| details.pbsi_status == libc::SZOMB)
}

/// The folder that a process is in, unless that can't be read or has been deleted. This blocks.
pub fn working_directory(pid: u32) -> Option<String> {
    // SAFETY: the struct is plain numbers.
    let info: libc::proc_vnodepathinfo = unsafe { ask(pid as i32, libc::PROC_PIDVNODEPATHINFO) }?;
    let path = info.pvi_cdir.vip_path.as_flattened().iter();
    let path = Vec::from_iter(path.map(|&byte| byte as u8));
    let path = CStr::from_bytes_until_nul(&path).ok()?.to_string_lossy();
    let inode = info.pvi_cdir.vip_vi.vi_stat.vst_ino;
    folder::unless_deleted(path.into(), inode, |path| Ok(fs::metadata(path)?.ino()))
}

/// The short form of a process's details is open to every user, unlike the one that sysinfo asks for.
fn details_of(pid: i32) -> Option<libc::proc_bsdshortinfo> {
    // SAFETY: the struct is plain numbers.
    unsafe { ask(pid, libc::PROC_PIDT_SHORTBSDINFO) }
}

/// # Safety
///
/// Any bytes must make a valid `T`.
unsafe fn ask<T>(pid: i32, kind: i32) -> Option<T> {
    const ZOMBIES_TOO: u64 = 1;
    let size = size_of::<T>() as i32;
    // SAFETY: the call writes at most `size` bytes to `info`.
    let (written, info) = unsafe {
        let mut info: T = mem::zeroed();
        let written = libc::proc_pidinfo(pid, kind, ZOMBIES_TOO, (&raw mut info).cast(), size);
        (written, info)
    };
    (written == size).then_some(info)
}

/// Kills a process if `is_meant`.
pub fn end_process(pid: u32, is_meant: impl FnOnce() -> bool) -> io::Result<()> {
    let pid = Pid::from_raw(pid as i32).ok_or(io::ErrorKind::InvalidInput)?;
    if is_meant() {
        kill_process(pid, Signal::KILL)?;
    }
    Ok(())
}
