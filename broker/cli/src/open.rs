//! `tabmux open`, and showing a page to the person.

use std::env;

use anyhow::{Context, Result};
use tabmux_proto::home::Home;

use super::print::say;
use crate::launch;
use tabmux_daemon::control::Command;

pub fn run(home: &Home, no_browser: bool) -> Result<()> {
    let address: String = launch::ensure(home)?.ask(&Command::StatusPage)?;
    let (lasting, once) =
        split_address(&address).context("the status page's address has no ticket")?;
    say(lasting);
    if no_browser {
        return Ok(());
    }
    if show(once) {
        eprintln!("If no page opens, paste that address into a browser on this computer.");
    } else {
        say(
            "No browser could be opened. Paste that address into one on this computer, and share it with no one.",
        );
    }
    Ok(())
}

/// Splits `PAGE?TICKET#SECRET` into the address with the secret, for the person, and the one with the
/// ticket, for the browser's command line.
fn split_address(address: &str) -> Option<(String, &str)> {
    let (once, secret) = address.split_once('#')?;
    let (page, _) = once.split_once('?')?;
    Some((format!("{page}#{secret}"), once))
}

/// Returns whether a browser was asked to show the page.
pub fn show(address: &str) -> bool {
    // With no desktop, a text browser would take over the terminal, and our pages need scripts.
    let is_set = |name| env::var_os(name).is_some_and(|value| !value.is_empty());
    let has_desktop = !cfg!(target_os = "linux")
        || ["BROWSER", "DISPLAY", "WAYLAND_DISPLAY"]
            .into_iter()
            .any(is_set);
    has_desktop && webbrowser::open(address).is_ok()
}
