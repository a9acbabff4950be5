//! `tabmux extension`.

use anyhow::Result;
use serde_json::json;
use tabmux_core::text::printable;
use tabmux_daemon::config::InForce;
use tabmux_daemon::web::extension;
use tabmux_proto::home::Home;

use super::print::{self, say};

pub fn run(home: &Home, json: bool) -> Result<()> {
    let folder = extension::install(home, InForce::load(home)?.config.hub_port)?;
    let path = folder.to_string_lossy();
    if json {
        print::json(&json!({ "path": path }));
        return Ok(());
    }
    say(format!(
        "The extension is ready, and paired with your broker. In Chrome, Edge or Brave:

  1. Open chrome://extensions, and turn on Developer mode. Leave it on, or the browser
     switches the extension off.
  2. Press \"Load unpacked\", and choose this folder:

       {}

     If it is hidden, press Cmd+Shift+G on a Mac, or Ctrl+L elsewhere, and paste that path.
  3. Open your app, or the site, in a tab. There, click the tabmux icon (behind the puzzle
     piece, until you pin it), and press \"Connect my dev servers\" or, on any other site,
     \"Connect this site\".
  4. The browser's question closes the popup, so click the icon again after it.
     If it then offers \"Reload this tab\", press that.

It updates itself with tabmux. The folder holds a secret, so leave it there and share it with no one.",
        printable(&path)
    ));
    Ok(())
}
