//! Signals and the terminal on Linux and macOS.

use std::fs::File;

/// A killed agent shows as the end of stdin, so only signals need care here.
pub fn end_with_agent() {
    for signal in [libc::SIGINT, libc::SIGTERM] {
        // SAFETY: this installs no handler. It undoes an "ignore" that a shell may have passed on.
        unsafe { libc::signal(signal, libc::SIG_DFL) };
    }
}

pub fn has_terminal() -> bool {
    File::open("/dev/tty").is_ok()
}
