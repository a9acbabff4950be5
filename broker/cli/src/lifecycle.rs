//! `tabmux stop` and `tabmux restart`.

use anyhow::Result;
use tabmux_core::adapters::browser::Request;
use tabmux_daemon::browser;
use tabmux_proto::home::Home;

use super::print::say;
use crate::attach;
use crate::launch::{self, Ending};

pub fn stop(home: &Home) -> Result<()> {
    let computer = attach::computer(home);
    match launch::stop(home)? {
        Ending::NoneRan => say("No broker is running."),
        Ending::Left => {
            say("Stopped. A session starts a new broker when its agent next asks for something.")
        }
        Ending::Killed(why) => say(format!("Killed, as {why}. Open sessions start a new one.")),
    }
    if browser::ask(home, &Request::Quit)? {
        say("The sessions' own tabs are closed. Their cookies and storage are kept.");
    }
    say_it_reattaches(computer);
    Ok(())
}

fn say_it_reattaches(computer: Option<String>) {
    if let Some(computer) = computer {
        say(format!(
            "{computer} attaches this machine again in a moment, unless `tabmux attach` is ended there."
        ));
    }
}

pub fn restart(home: &Home) -> Result<()> {
    let computer = attach::computer(home);
    let (control, killed) = launch::restart(home)?;
    if let Some(why) = killed {
        say(format!("Killed, as {why}."));
    }
    let broker = control.broker;
    say(format!(
        "Broker {} is running, with pid {}.",
        broker.version, broker.pid
    ));
    say_it_reattaches(computer);
    Ok(())
}
