//! Which browser opens the person's links, and how a browser is given its pipes.

use std::io::{self, PipeReader, PipeWriter};
use std::process::{Child, Command};

/// The id of the app that the person has chosen for links.
#[cfg(target_os = "macos")]
pub fn browser_for_links() -> Option<String> {
    let file = "Library/Preferences/com.apple.LaunchServices/com.apple.launchservices.secure.plist";
    let choices = plist::Value::from_file(std::env::home_dir()?.join(file)).ok()?;
    let handlers = choices.as_dictionary()?.get("LSHandlers")?.as_array()?;
    handlers.iter().find_map(|handler| {
        let field = |name| handler.as_dictionary()?.get(name)?.as_string();
        (field("LSHandlerURLScheme")? == "https").then_some(field("LSHandlerRoleAll")?.to_owned())
    })
}

/// Here a link goes to a profile and not to a program, so it does not matter.
#[cfg(not(target_os = "macos"))]
pub fn browser_for_links() -> Option<String> {
    None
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
