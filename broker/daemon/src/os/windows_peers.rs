//! Other processes and their sockets, on Windows.

use std::net::SocketAddrV4;
use std::os::windows::io::{AsRawHandle, OwnedHandle};
use std::{io, ptr, slice};

use tabmux_proto::os::user_of;
use widestring::U16CStr;
use windows_sys::Wdk::System::Threading::{
    NtQueryInformationProcess, ProcessBasicInformation, ProcessWow64Information,
};
use windows_sys::Win32::NetworkManagement::IpHelper::{
    GetExtendedTcpTable, TCP_TABLE_OWNER_PID_CONNECTIONS,
};
use windows_sys::Win32::System::Diagnostics::Debug::ReadProcessMemory;
use windows_sys::Win32::System::RemoteDesktop::{
    WTS_CURRENT_SERVER_HANDLE, WTSEnumerateProcessesW, WTSFreeMemory, WTSQuerySessionInformationW,
    WTSUserName,
};
use windows_sys::Win32::System::Threading::{
    PROCESS_QUERY_LIMITED_INFORMATION, PROCESS_TERMINATE, PROCESS_VM_READ, TerminateProcess,
};
use windows_sys::Win32::System::WindowsProgramming::GetUserNameW;

use crate::os::family::open_process;
use crate::ports::owner::Owner;
use crate::process::folder;

/// Every user's sockets are listed.
pub const HIDES_OTHERS_SOCKETS: bool = false;

const AF_INET: u32 = 2;

/// Who made this connection. This blocks.
pub fn owner_of(from: SocketAddrV4, to: SocketAddrV4) -> Owner {
    let owner = process_of(from, to).and_then(owner_of_process);
    owner.unwrap_or(Owner::InDoubt)
}

/// This blocks.
pub fn owners_of_processes() -> Vec<Owner> {
    let own = own_name().unwrap_or_default();
    // Only an administrator may look at another user's process, but a service's is closed too.
    let owner = |(pid, session)| {
        owner_of_process(pid).or_else(|| Some(Owner::of_session(&logged_on_in(session)?, &own)))
    };
    processes().into_iter().filter_map(owner).collect()
}

fn owner_of_process(pid: u32) -> Option<Owner> {
    let (sid, own) = (user_of(pid).ok()?, user_of(std::process::id()).ok()?);
    Some(Owner::of_sid(&sid, &own))
}

/// Every process's parent is listed here.
pub fn parent_of_hidden(_: u32) -> Option<u32> {
    None
}

fn process_of(from: SocketAddrV4, to: SocketAddrV4) -> Option<u32> {
    let read = |buffer: *mut u32, size: &mut u32| {
        let kind = TCP_TABLE_OWNER_PID_CONNECTIONS;
        // SAFETY: `buffer` has room for `size` bytes, which is none where it is null.
        unsafe { GetExtendedTcpTable(buffer.cast(), size, 0, AF_INET, kind, 0) }
    };
    let mut size = 0;
    read(ptr::null_mut(), &mut size);
    // Sockets may be opened between the two calls.
    let mut table = vec![0u32; size as usize / 2];
    let mut size = size_of_val(&table[..]) as u32;
    if read(table.as_mut_ptr(), &mut size) != 0 {
        return None;
    }
    let end =
        |ip: u32, port: u32| SocketAddrV4::new(ip.to_ne_bytes().into(), u16::from_be(port as u16));
    // A count, and then a `MIB_TCPROW_OWNER_PID` for each socket: its state, both ends and the pid.
    let (&count, rows) = table.split_first()?;
    let mut rows = rows.chunks_exact(6).take(count as usize);
    rows.find(|row| end(row[1], row[2]) == from && end(row[3], row[4]) == to)
        .map(|row| row[5])
}

/// Each process's id and desktop session.
fn processes() -> Vec<(u32, u32)> {
    let (mut list, mut count) = (ptr::null_mut(), 0);
    // SAFETY: on success `list` has `count` entries, which are read before it is freed.
    unsafe {
        if WTSEnumerateProcessesW(WTS_CURRENT_SERVER_HANDLE, 0, 1, &mut list, &mut count) == 0
            || list.is_null()
        {
            return Vec::new();
        }
        let all = slice::from_raw_parts(list, count as usize).iter();
        let all = Vec::from_iter(all.map(|process| (process.ProcessId, process.SessionId)));
        WTSFreeMemory(list.cast());
        all
    }
}

fn logged_on_in(session: u32) -> Option<String> {
    let (mut text, mut size) = (ptr::null_mut(), 0);
    let server = WTS_CURRENT_SERVER_HANDLE;
    // SAFETY: on success `text` is a terminated string, which is copied before it is freed.
    unsafe {
        if WTSQuerySessionInformationW(server, session, WTSUserName, &mut text, &mut size) == 0
            || text.is_null()
        {
            return None;
        }
        let name = U16CStr::from_ptr_str(text).to_string_lossy();
        WTSFreeMemory(text.cast());
        Some(name)
    }
}

fn own_name() -> Option<String> {
    let mut name = [0; 257];
    let mut length = name.len() as u32;
    // SAFETY: `name` has room for `length` characters.
    let is_read = unsafe { GetUserNameW(name.as_mut_ptr(), &mut length) } != 0;
    let name = U16CStr::from_slice_truncate(&name).ok()?;
    is_read.then(|| name.to_string_lossy())
}

/// Kills a process if `is_meant`. It is opened first, so that its id can't pass to another in between.
pub fn end_process(pid: u32, is_meant: impl FnOnce() -> bool) -> io::Result<()> {
    let process = open_process(pid, PROCESS_TERMINATE)?;
    // SAFETY: the handle is open during the call.
    if is_meant() && unsafe { TerminateProcess(process.as_raw_handle(), 1) } == 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(())
}

/// The folder that a process is in, unless that can't be read. This blocks.
pub fn working_directory(pid: u32) -> Option<String> {
    let process = open_process(pid, PROCESS_QUERY_LIMITED_INFORMATION | PROCESS_VM_READ).ok()?;
    // A 32-bit process has a second environment block, and keeps only that one up to date.
    let (block, width) = match ask(&process, ProcessWow64Information)? {
        // The block's address is the second of the six words of `PROCESS_BASIC_INFORMATION`.
        [0] => (
            ask::<6>(&process, ProcessBasicInformation)?[1],
            size_of::<usize>(),
        ),
        [block] => (block, 4),
    };
    folder::in_memory(block, width, |address, length| {
        let mut bytes = vec![0u8; length];
        let (from, to) = (ptr::without_provenance(address), bytes.as_mut_ptr().cast());
        // SAFETY: `bytes` has room for `length` bytes, and the system checks the other address.
        let is_read = unsafe {
            ReadProcessMemory(process.as_raw_handle(), from, to, length, ptr::null_mut())
        } != 0;
        is_read.then_some(bytes)
    })
}

fn ask<const N: usize>(process: &OwnedHandle, kind: i32) -> Option<[usize; N]> {
    let mut words = [0; N];
    let (size, buffer) = (size_of_val(&words) as u32, words.as_mut_ptr().cast());
    // SAFETY: `words` has room for `size` bytes.
    let status = unsafe {
        NtQueryInformationProcess(process.as_raw_handle(), kind, buffer, size, ptr::null_mut())
    };
    (status >= 0).then_some(words)
}
