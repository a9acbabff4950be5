//! The sessions that `tabmux stop` left. They connect again only when their agent next asks for
//! something, and the person should see meanwhile that they are there.

use tabmux_core::status::SessionStatus;
use tabmux_proto::home::Home;

use crate::{process, store};

/// In the state folder.
pub const FILE: &str = "resting.json";

/// This blocks.
pub fn load(home: &Home) -> Vec<SessionStatus> {
    still_running(store::load(home, FILE))
}

/// Those whose shims have not ended. This blocks.
pub fn still_running(mut sessions: Vec<SessionStatus>) -> Vec<SessionStatus> {
    sessions.retain(|it| it.session.machine.is_none() && is_shim(it.session.pid));
    sessions
}

/// Whether a shim is running with this pid. This blocks.
pub fn is_shim(pid: u32) -> bool {
    process::is_running(pid)
        && process::describe(pid).is_some_and(|(found, _)| found.name.starts_with("tabmux-shim"))
}
