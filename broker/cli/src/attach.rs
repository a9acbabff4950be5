//! `tabmux attach`, and the `tabmux bridge` that it runs on the other machine.

use std::io::{self, IsTerminal};
use std::process::Command;
use std::sync::Arc;
use std::{env, path::Path};

use anyhow::{Result, ensure};
use tabmux_core::model::{Machine, Origin, Source};
use tabmux_core::text::{label, printable};
use tabmux_daemon::config::rules;
use tabmux_daemon::control::Control;
use tabmux_daemon::remote::{MAX_NAME, attach, bridge};
use tabmux_daemon::silence::Patience;
use tabmux_daemon::store;
use tabmux_proto::greeting::SHARED_VARIABLES;
use tabmux_proto::home::{Home, START_LOCK};

use crate::programs::{self, TABMUX};
use crate::{launch, print};

#[derive(clap::Args)]
pub struct Args {
    /// What to call the machine; by default, its host name
    #[arg(long, value_parser = name)]
    name: Option<String>,
    /// Where tabmux is on that machine
    #[arg(long, value_name = "PATH", default_value = "tabmux")]
    program: String,
    /// Let its sessions reach this origin's pages too, or this site of the extension. Repeatable
    #[arg(long, value_name = "ORIGIN")]
    allow_origin: Vec<Origin>,
    /// Let them reach only rawgrid, cellucid or an origin's pages. Repeatable
    #[arg(long, value_name = "APP", value_parser = rules::app)]
    only: Vec<Source>,
    /// Let them make no change, whatever the rules
    #[arg(long)]
    read_only: bool,
    /// Take a yes from an agent there as yours, when a rule says to ask
    #[arg(long)]
    trust_answers: bool,
    /// What runs a program there, with its stdin and stdout
    #[arg(value_name = "COMMAND", required = true, last = true)]
    command: Vec<String>,
}

fn name(given: &str) -> Result<String, String> {
    let name = label(given, MAX_NAME);
    let is_fit = !name.is_empty() && name == given.trim();
    is_fit
        .then_some(name)
        .ok_or(format!("expected one line of 1 to {MAX_NAME} characters"))
}

/// The computer that has attached this machine, if one has.
pub fn computer(home: &Home) -> Option<String> {
    let running = Control::open_with(home, Patience::seconds(1, 1));
    running.ok()??.broker.attached_to
}

/// For a command that would seem to decide what only that computer does.
pub fn ensure_not_attached(home: &Home) -> Result<()> {
    computer(home).map_or(Ok(()), |computer| Err(bridge::not_here(&computer)))
}

pub fn run(home: Home, args: Args) -> Result<()> {
    ensure_not_attached(&home)?;
    launch::ensure(&home)?;
    let variable = |&name: &&str| Some((name.to_owned(), env::var(name).ok()?));
    let machine = Machine {
        // A machine could give itself another's name, so only what the person typed counts.
        key: match &args.name {
            Some(name) => name.to_lowercase(),
            None => format!("\0{}", args.command.join("\0")),
        },
        name: args.name.unwrap_or_default(),
        grants: args.allow_origin,
        only: args.only,
        is_read_only: args.read_only,
        trusts_answers: args.trust_answers,
        env: SHARED_VARIABLES.iter().filter_map(variable).collect(),
    };
    let lasting = Some(programs::lasting(&home, TABMUX)?).filter(|path| path.is_file());
    let (program, own_home) = (lasting.map_or_else(env::current_exe, Ok)?, home.clone());
    attach::run(attach::Plan {
        home,
        command: args.command,
        program: args.program,
        machine,
        start_broker: Arc::new(move || start_broker(&own_home, &program)),
        say: |text| print::say(printable(text)),
    })
}

/// Runs `tabmux launch`, as a shim does. After an upgrade this process would itself start an old broker.
fn start_broker(home: &Home, program: &Path) -> Result<()> {
    let turn = store::lock(home, START_LOCK)?;
    if home.connect()?.is_some() {
        return Ok(());
    }
    let launched = Command::new(program)
        .arg("launch")
        .stdin(turn.try_clone()?)
        .output()?;
    let said = String::from_utf8_lossy(&launched.stderr);
    ensure!(
        launched.status.success(),
        "{}",
        said.trim().trim_start_matches("tabmux: ")
    );
    Ok(())
}

pub fn bridge(home: Home) -> Result<()> {
    ensure!(
        !io::stdin().is_terminal(),
        "a bridge needs pipes, and has a terminal. It is run by `tabmux attach`, whose command must not have -t"
    );
    bridge::run(home, launch::make_way)
}
