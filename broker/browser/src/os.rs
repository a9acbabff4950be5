//! Where each system keeps its browsers, and how a browser is given its pipes there.

use std::io::{self, PipeReader, PipeWriter};
use std::path::PathBuf;
use std::process::{Child, Command};

#[cfg(target_os = "linux")]
pub fn usual_places() -> Vec<PathBuf> {
    let places = [
        "/opt/google/chrome/chrome",
        "/opt/microsoft/msedge/msedge",
        "/opt/brave.com/brave/brave",
        "/usr/bin/chromium",
    ];
    places.map(PathBuf::from).into()
}

#[cfg(target_os = "macos")]
pub fn usual_places() -> Vec<PathBuf> {
    let roots = [Some(PathBuf::from("/")), std::env::home_dir()];
    let apps = [
        "Google Chrome",
        "Microsoft Edge",
        "Brave Browser",
        "Chromium",
    ];
    let places = |app| {
        let inside = format!("Applications/{app}.app/Contents/MacOS/{app}");
        roots.iter().flatten().map(move |root| root.join(&inside))
    };
    apps.into_iter().flat_map(places).collect()
}

#[cfg(windows)]
pub fn usual_places() -> Vec<PathBuf> {
    let roots = ["ProgramFiles", "ProgramFiles(x86)", "LOCALAPPDATA"].map(std::env::var_os);
    let programs = [
        r"Google\Chrome\Application\chrome.exe",
        r"Microsoft\Edge\Application\msedge.exe",
        r"BraveSoftware\Brave-Browser\Application\brave.exe",
        r"Chromium\Application\chrome.exe",
    ];
    let places =
        |inside| (roots.iter().flatten()).map(move |root| PathBuf::from(root).join(inside));
    programs.into_iter().flat_map(places).collect()
}

/// Starts a browser that reads commands from `input` and writes to `output`.
#[cfg(unix)]
pub fn spawn(mut command: Command, input: PipeReader, output: PipeWriter) -> io::Result<Child> {
    use command_fds::{CommandFdExt, FdMapping};

    // As root, a browser refuses to start with its sandbox.
    if tabmux_daemon::os::user_id() == 0 {
        command.arg("--no-sandbox");
    }
    let pipes = [(input.into(), 3), (output.into(), 4)];
    let pipes = pipes.map(|(parent_fd, child_fd)| FdMapping {
        parent_fd,
        child_fd,
    });
    let command = command
        .fd_mappings(pipes.into())
        .map_err(io::Error::other)?;
    command.spawn()
}

/// Starts a browser that reads commands from `input` and writes to `output`.
#[cfg(windows)]
pub fn spawn(mut command: Command, input: PipeReader, output: PipeWriter) -> io::Result<Child> {
    use std::os::windows::io::AsRawHandle;
    use windows_sys::Win32::Foundation::{HANDLE_FLAG_INHERIT, SetHandleInformation};

    let handles = [input.as_raw_handle(), output.as_raw_handle()];
    for handle in handles {
        // SAFETY: both handles are open until this function returns.
        if unsafe { SetHandleInformation(handle, HANDLE_FLAG_INHERIT, HANDLE_FLAG_INHERIT) } == 0 {
            return Err(io::Error::last_os_error());
        }
    }
    let [input, output] = handles.map(|handle| handle as usize);
    (command.arg(format!("--remote-debugging-io-pipes={input},{output}"))).spawn()
}
