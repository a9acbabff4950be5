//! The parent process and the console on Windows.

use std::os::windows::io::{AsRawHandle, FromRawHandle, OwnedHandle};
use std::{process, thread};

use windows_sys::Win32::Foundation::INVALID_HANDLE_VALUE;
use windows_sys::Win32::System::Console::GetConsoleWindow;
use windows_sys::Win32::System::Diagnostics::ToolHelp::{
    CreateToolhelp32Snapshot, PROCESSENTRY32W, Process32FirstW, Process32NextW, TH32CS_SNAPPROCESS,
};
use windows_sys::Win32::System::Threading::{INFINITE, OpenProcess, PROCESS_SYNCHRONIZE, WaitForSingleObject};

/// The agent's other children may hold our stdin open, so its end may never come.
pub fn end_with_agent() {
    thread::spawn(|| {
        let Some(parent) = parent() else { return };
        // SAFETY: the handle is open for as long as the wait lasts.
        unsafe { WaitForSingleObject(parent.as_raw_handle(), INFINITE) };
        process::exit(0);
    });
}

fn parent() -> Option<OwnedHandle> {
    // SAFETY: each handle is checked and then owned once, and `entry` states its own size.
    unsafe {
        let snapshot = CreateToolhelp32Snapshot(TH32CS_SNAPPROCESS, 0);
        let snapshot = (snapshot != INVALID_HANDLE_VALUE).then(|| OwnedHandle::from_raw_handle(snapshot))?;
        let mut entry = PROCESSENTRY32W { dwSize: size_of::<PROCESSENTRY32W>() as u32, ..Default::default() };
        let mut found = Process32FirstW(snapshot.as_raw_handle(), &mut entry);
        while found != 0 && entry.th32ProcessID != process::id() {
            found = Process32NextW(snapshot.as_raw_handle(), &mut entry);
        }
        let parent = (found != 0).then(|| OpenProcess(PROCESS_SYNCHRONIZE, 0, entry.th32ParentProcessID))?;
        (!parent.is_null()).then(|| OwnedHandle::from_raw_handle(parent))
    }
}

pub fn has_terminal() -> bool {
    // SAFETY: the call takes nothing, and its result is only compared.
    !unsafe { GetConsoleWindow() }.is_null()
}
