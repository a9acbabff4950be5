//! Whose connections the ports admit.

use tabmux_daemon::os::FIND_IF_ALONE;
use tabmux_daemon::ports::owner::NOT_ALONE;

use super::{Finding, fine, warning};

pub fn check() -> Finding {
    match FIND_IF_ALONE.map(|is_alone| is_alone()) {
        None => fine("users", "the ports admit only this user and root"),
        Some(true) => fine(
            "users",
            "no other person has a process here, so the ports also admit a connection whose owner is in doubt",
        ),
        Some(false) => warning(
            "users",
            format!("the ports admit only what is shown to be this user's, as {NOT_ALONE}"),
            "If no page connects, have the others log out, or exempt 127.0.0.1 in your web filter or virus scanner.",
        ),
    }
}
