//! The browser extension's folder, and its tabs.

use tabmux_core::offer::EXTENSION_KIND;
use tabmux_core::status::Status;
use tabmux_daemon::web::extension;
use tabmux_proto::home::Home;

use super::{Finding, fine, warning};
use crate::print::count;

const CHECK: &str = "extension";

/// An extension with no connected tab opens no socket, so whether a browser has loaded it is not known.
pub fn check(home: &Home, hub_port: u16, status: Option<&Status>) -> Finding {
    let Some((folder, is_current)) = extension::installed(home, hub_port) else {
        return fine(CHECK, "not set up; `tabmux extension` does that");
    };
    let folder = folder.display();
    if !is_current {
        let detail = format!("{folder} is missing, damaged or out of date");
        return warning(CHECK, detail, "Run `tabmux extension`.");
    }
    let providers = status.iter().flat_map(|status| &status.providers);
    let tabs = providers.filter(|it| it.kind == EXTENSION_KIND && it.connected);
    let tabs = count(tabs.count(), "tab");
    fine(
        CHECK,
        format!("{folder} is up to date, with {tabs} connected"),
    )
}
