//! `tabmux pause` and `tabmux resume`.

use anyhow::{Context, Result};
use tabmux_daemon::control::Command;
use tabmux_daemon::pause;
use tabmux_proto::home::Home;

use super::print::say;
use crate::launch;

pub fn run(home: &Home, is_on: bool) -> Result<()> {
    crate::attach::ensure_not_attached(home)?;
    // The file comes first, so that a broker which starts meanwhile can't miss it.
    pause::set(home, is_on)?;
    launch::tell(home, &Command::ReloadPause).context(match is_on {
        true => "changes are NOT paused, though they will be under the next broker",
        false => "the broker has not taken that up",
    })?;
    say(match is_on {
        true => {
            "Paused. No session starts a change until `tabmux resume`. Reads, and changes that are running, go on."
        }
        false => "Resumed. Changes follow the rules again.",
    });
    if let Err(error) = pause::complete(home) {
        say(format!(
            "It is saved in one folder only, and ends if that is removed: {error:#}"
        ));
    }
    Ok(())
}
