//! The `tabmux` command: its arguments here, and each subcommand in a file of its own.

mod approve;
mod attach;
mod backoff;
mod browser;
mod call;
mod demo;
mod doctor;
mod extension;
mod launch;
mod lifecycle;
mod log;
mod managers;
mod open;
mod pause;
mod print;
mod programs;
mod registration;
mod service;
mod session;
mod setup;
mod status;

use std::io::{self, Write};
use std::process::ExitCode;

use anyhow::Result;
use clap::{CommandFactory, Parser, Subcommand};
use tabmux_proto::home::Home;

use crate::registration::Agent;
use tabmux_core::rules::Action;
use tabmux_daemon::config::edit::Verdict;
use tabmux_daemon::serve::{Mode, serve};
use tabmux_daemon::silence::Silent;

/// Gives each coding agent a browser tab of its own, and the tools of your tabs.
#[derive(Parser)]
#[command(name = "tabmux", version = tabmux_proto::VERSION, after_help = "\
Examples:
  tabmux demo      See three sessions each work in its own tab, with no agent
  tabmux setup     Register tabmux-shim with your agents
  tabmux status    See which sessions and tabs are connected
  tabmux doctor    Find out why something is not")]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

/// What is allowed or denied.
#[derive(clap::Args)]
#[group(required = true, multiple = false)]
struct Subject {
    /// A page's address; only its scheme, host and port count
    origin: Option<String>,
    /// Every page that you serve from a project, for that project's sessions alone
    #[arg(long)]
    dev_servers: bool,
}

#[derive(Subcommand)]
enum Command {
    /// Show the broker, its sessions, its tabs and viewers, and the origins waiting for approval
    #[command(
        after_help = "It starts no broker.\n\nExamples:\n  tabmux status\n  tabmux status --json | jq '.sessions[].cwd'"
    )]
    Status {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Open the live status page in your browser
    #[command(after_help = "Examples:\n  tabmux open\n  tabmux open --no-browser")]
    Open {
        /// Only print the page's address
        #[arg(long)]
        no_browser: bool,
    },
    /// Show recent calls, without their arguments or results
    #[command(after_help = "Examples:\n  tabmux log\n  tabmux log --follow --json")]
    Log {
        /// Go on showing calls as they end
        #[arg(short, long)]
        follow: bool,
        /// Print one JSON object a line
        #[arg(long)]
        json: bool,
    },
    /// List the tools of the shared tabs and viewers
    #[command(after_help = "Examples:\n  tabmux tools\n  tabmux tools --client 3f9a1c07be --json")]
    Tools {
        /// Only this tab's or viewer's, by its id from `tabmux status`
        #[arg(long, value_name = "ID")]
        client: Option<String>,
        /// Print JSON, with the schemas
        #[arg(long)]
        json: bool,
    },
    /// Call a tool of a shared tab or a viewer
    #[command(after_help = "The exit status is 1 if the tool fails.\n\n\
        Examples:\n  tabmux call client_status\n  tabmux call add_note '{\"text\": \"Hello\"}' --client 3f9a1c07be")]
    Call {
        /// The tool's name, from `tabmux tools`
        tool: String,
        /// Its arguments, as a JSON object
        #[arg(value_name = "JSON")]
        arguments: Option<String>,
        /// The tab or viewer to call, by its id from `tabmux status`
        #[arg(long, value_name = "ID")]
        client: Option<String>,
        /// Print the whole MCP result, pictures included
        #[arg(long)]
        json: bool,
    },
    /// Let in an origin's pages, or those of your own dev servers
    #[command(
        after_help = "Examples:\n  tabmux allow --dev-servers\n  tabmux allow https://example.com\n  tabmux allow https://mail.example --changes ask\n  tabmux allow rawgrid --changes deny"
    )]
    Allow {
        #[command(flatten)]
        subject: Subject,
        /// Also write the rule for its changes: allow, ask or deny
        #[arg(long, value_name = "ACTION", conflicts_with = "dev_servers")]
        changes: Option<Action>,
    },
    /// Keep an origin's pages out, and close those that are connected
    #[command(after_help = "Example:\n  tabmux deny https://example.com")]
    Deny(Subject),
    /// Let no session make a change, until `tabmux resume`
    Pause,
    /// Let sessions make changes again
    Resume,
    /// Manage the headless browser that holds each session's own tab
    #[command(after_help = "Example:\n  tabmux browser clear")]
    Browser {
        #[command(subcommand)]
        action: browser::Action,
    },
    /// Write the browser extension, which reaches any site's WebMCP tools
    Extension {
        /// Print its folder as JSON
        #[arg(long)]
        json: bool,
    },
    /// Let the sessions on another machine, in a container or in WSL use this computer's tabs
    #[command(
        after_help = "It runs until you end it, and reconnects by itself.\n\nExamples:\n  tabmux attach -- ssh devbox\n  tabmux attach --allow-origin http://localhost:3000 -- docker exec -i web\n  tabmux attach -- wsl"
    )]
    Attach(attach::Args),
    /// Register tabmux-shim with your agents
    #[command(
        after_help = "Examples:\n  tabmux setup\n  tabmux setup codex cursor --dry-run\n  tabmux setup --remove"
    )]
    Setup {
        /// Which agents; by default, those that are installed
        #[arg(value_name = "AGENT", ignore_case = true, value_parser = setup::agent())]
        agents: Vec<&'static Agent>,
        /// Take the registration out again
        #[arg(long)]
        remove: bool,
        /// Say what would change, and change nothing
        #[arg(long)]
        dry_run: bool,
    },
    /// Run the broker as a systemd or launchd user service
    #[command(
        after_help = "This is optional: without it, the first session starts the broker.\n\nExample:\n  tabmux service install"
    )]
    Service {
        #[command(subcommand)]
        action: service::Action,
    },
    /// Check the set-up, and say how to mend each fault
    #[command(
        after_help = "The exit status is 1 if there is a fault.\n\nExample:\n  tabmux doctor"
    )]
    Doctor {
        /// Print JSON
        #[arg(long)]
        json: bool,
    },
    /// Show three worktrees' sessions each working in its own tab, on a broker of its own
    #[command(after_help = "Examples:\n  tabmux demo\n  tabmux demo --no-browser")]
    Demo {
        /// Leave out the part that opens a page
        #[arg(long)]
        no_browser: bool,
    },
    /// Run the broker in the foreground
    #[command(after_help = "Example:\n  TABMUX_HOME=./scratch tabmux serve")]
    Serve {
        #[arg(long, hide = true)]
        detached: bool,
        #[arg(long, hide = true, conflicts_with = "detached")]
        managed: bool,
    },
    /// Stop the broker; the next request from an agent starts another
    Stop,
    /// Replace the broker without losing a session, as after an upgrade or a change to the config
    Restart,
    /// Print tabmux.js, for a site to host itself
    #[command(after_help = "Example:\n  tabmux script > public/tabmux.js")]
    Script,
    /// Print shell completions
    #[command(
        after_help = "Example:\n  tabmux completions bash > ~/.local/share/bash-completion/completions/tabmux"
    )]
    Completions {
        #[arg(ignore_case = true)]
        shell: clap_complete::Shell,
    },
    /// What `tabmux attach` runs on the other machine, so it must never change.
    #[command(hide = true)]
    Bridge,
    /// What a shim runs to get a broker. Running shims depend on it, so it must never change.
    #[command(hide = true)]
    Launch {
        #[arg(long)]
        upgrade: bool,
    },
}

pub fn main() -> ExitCode {
    match run(Cli::parse().command) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) => ExitCode::FAILURE,
        Err(error) => {
            let remedy = error
                .downcast_ref()
                .map(|silent| format!(". {}", Silent::remedy(silent)));
            let _ = writeln!(
                io::stderr(),
                "tabmux: {}",
                print::lines(&format!("{error:#}{}", remedy.unwrap_or_default()))
            );
            ExitCode::FAILURE
        }
    }
}

/// `false` is a failure that has been reported already.
fn run(command: Command) -> Result<bool> {
    let home = Home::find()?;
    match command {
        Command::Status { json } => status::run(&home, json)?,
        Command::Open { no_browser } => open::run(&home, no_browser)?,
        Command::Log { follow, json } => log::run(&home, follow, json)?,
        Command::Tools { client, json } => call::list(&home, client, json)?,
        Command::Call {
            tool,
            arguments,
            client,
            json,
        } => return call::run(&home, &tool, arguments, client, json),
        Command::Allow { subject, changes } => {
            approve::run(&home, subject.origin, Verdict::Allow, changes)?
        }
        Command::Deny(subject) => approve::run(&home, subject.origin, Verdict::Deny, None)?,
        Command::Browser { action } => browser::run(home, action)?,
        Command::Extension { json } => extension::run(&home, json)?,
        Command::Attach(args) => attach::run(home, args)?,
        Command::Bridge => attach::bridge(home)?,
        Command::Pause => pause::run(&home, true)?,
        Command::Resume => pause::run(&home, false)?,
        Command::Setup {
            agents,
            remove,
            dry_run,
        } => return setup::run(&home, agents, remove, dry_run),
        Command::Service { action } => service::run(&home, action)?,
        Command::Doctor { json } => return Ok(doctor::run(&home, json)),
        Command::Demo { no_browser } => demo::run(!no_browser)?,
        Command::Serve { detached: true, .. } => serve(home, Mode::Detached)?,
        Command::Serve { managed: true, .. } => serve(home, Mode::Managed)?,
        Command::Serve { .. } => serve(home, Mode::Foreground)?,
        Command::Stop => lifecycle::stop(&home)?,
        Command::Restart => lifecycle::restart(&home)?,
        Command::Script => print::say(tabmux_daemon::web::script::text().trim_end()),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(shell, &mut Cli::command(), "tabmux", &mut script);
            print::say(String::from_utf8_lossy(&script).trim_end());
        }
        Command::Launch { upgrade: true } => drop(launch::upgrade(&home)?),
        Command::Launch { upgrade: false } => launch::for_shim(&home)?,
    }
    Ok(true)
}
