//! `tabmux setup`.

use std::path::Path;

use anyhow::{Result, bail, ensure};
use clap::builder::{PossibleValuesParser, TypedValueParser};
use serde_json::Value;
use tabmux_proto::home::Home;

use super::print::say;
use crate::programs;
use crate::registration::{AGENTS, Agent, NAME, USUAL, hook, shim_of};

const HOOK: &str = "hook that wakes an idle session for a comment";
const NEXT: &str = "
Start a new agent session, as those that are open don't get it. It has a browser tab of
its own, so ask it: \"Start the dev server, and check the app at phone width.\"

To point at something in your app and tell its agent what is wrong, press Alt+Shift+C in
your dev server's tab. Connect that, or any other page, first:

  Your dev servers   Run `tabmux extension`, and press \"Connect my dev servers\" there.
                     Or add `tabmux()` from \"tabmux/vite\" to the app's Vite plugins,
                     and run `tabmux allow --dev-servers`.
  A site             Run `tabmux extension`, and press \"Connect this site\" there.
  rawgrid            Open md builder, click live, and the first time press connect.
  Cellucid           Open a dataset with `cellucid serve PATH`.

`tabmux status` shows what is connected, and `tabmux doctor` why something is not.";

/// Reads an agent's name on the command line.
pub fn agent() -> impl TypedValueParser<Value = &'static Agent> {
    PossibleValuesParser::new(AGENTS.iter().map(|agent| agent.name)).try_map(|name| {
        let is_it = |agent: &&Agent| agent.name.eq_ignore_ascii_case(&name);
        AGENTS.iter().find(is_it).ok_or("no such agent")
    })
}

/// One agent's failure does not keep the others from being set up.
pub fn run(home: &Home, mut agents: Vec<&Agent>, remove: bool, dry_run: bool) -> Result<bool> {
    let is_adding = !remove && !dry_run;
    if is_adding {
        programs::keep(home)?;
    }
    if agents.is_empty() {
        let is_found = if remove {
            Agent::has_settings
        } else {
            Agent::is_installed
        };
        agents.extend(AGENTS.iter().filter(|agent| is_found(agent)));
    }
    if agents.is_empty() && !remove {
        let names: Vec<_> = AGENTS.iter().map(|agent| agent.name).collect();
        bail!(
            "found none of the agents that it knows: {}. Name one, or give your agent this:\n{}",
            names.join(", "),
            USUAL.snippet(home, None)?
        );
    }
    let (mut failures, mut are_hooks_done) = (0, true);
    for agent in &agents {
        let file = (agent.file)().display().to_string();
        let mut old = None;
        let outcome = agent.servers().and_then(|mut servers| {
            old = servers.remove(NAME);
            set_up(home, agent, old.as_ref(), remove, dry_run)
        });
        let hooks = agent.hooks.filter(|_| remove || outcome.is_ok());
        let said = match outcome {
            Ok(said) => said,
            Err(error) => {
                failures += 1;
                let remedy = match remove {
                    true => format!("Take \"{NAME}\" out of {file} by hand."),
                    false => format!(
                        "Add this to {file} by hand:\n{}",
                        agent.snippet(home, old.as_ref())?
                    ),
                };
                format!("not done, because {error:#}\n{remedy}")
            }
        };
        say(format!("{}: {said}", agent.title));
        if let Some(file) = hooks {
            let said = set_up_hook(home, &file(), remove, dry_run).unwrap_or_else(|error| {
                are_hooks_done = false;
                format!("the {HOOK} was left as it is, because {error:#}\nMend that, and run this again.")
            });
            say(format!("{}: {said}", agent.title));
        }
    }
    if agents.is_empty() {
        say("Found no agent to take tabmux out of.");
    } else if is_adding && failures < agents.len() {
        say(NEXT);
    }
    Ok(failures == 0 && are_hooks_done)
}

fn set_up_hook(home: &Home, file: &Path, remove: bool, dry_run: bool) -> Result<String> {
    let is_changed = hook::change(home, file, remove, dry_run)?;
    let file = file.display();
    Ok(match (is_changed, remove, dry_run) {
        (false, true, _) => format!("has no {HOOK}."),
        (false, false, _) => format!("has the {HOOK} already."),
        (true, true, true) => format!("would remove the {HOOK} from {file}."),
        (true, true, false) => format!("removed the {HOOK} from {file}."),
        (true, false, true) => format!("would add a {HOOK} to {file}."),
        (true, false, false) => format!("added a {HOOK} to {file}."),
    })
}

fn set_up(
    home: &Home,
    agent: &Agent,
    old: Option<&Value>,
    remove: bool,
    dry_run: bool,
) -> Result<String> {
    ensure!(
        old.is_none_or(|old| shim_of(old).is_some()),
        "it has a server named \"{NAME}\" that is not tabmux-shim"
    );
    let new = (!remove).then(|| agent.entry(home, old)).transpose()?;
    if old == new.as_ref() {
        return Ok(if remove {
            "not registered."
        } else {
            "registered already."
        }
        .to_owned());
    }
    if !dry_run {
        agent.change(home, old, new.as_ref())?;
    }
    let file = (agent.file)().display().to_string();
    Ok(match (new.as_ref().and_then(shim_of), dry_run) {
        (None, true) => format!("would remove \"{NAME}\" from {file}."),
        (None, false) => format!("removed \"{NAME}\" from {file}."),
        (Some(shim), true) => format!("would register {shim} in {file}."),
        (Some(shim), false) => format!("registered {shim} in {file}."),
    })
}
