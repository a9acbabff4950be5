//! `tabmux status`.

use anyhow::Result;
use jiff::Timestamp;
use tabmux_proto::home::Home;
use tabmux_proto::{VERSION, is_newer};

use super::print::{self, count, say, short_path, table};
use crate::backoff::Failures;
use tabmux_core::status::{Approval, ProjectView, ProviderStatus, SessionStatus, Status};
use tabmux_core::text::{label, printable};
use tabmux_daemon::config::{Config, FOR_DEFAULTS, InForce};
use tabmux_daemon::control::{Command, Control};
use tabmux_daemon::pause;
use tabmux_daemon::silence::Patience;

pub const PAUSED: &str = "Paused: no session makes a change until `tabmux resume`.";

pub fn run(home: &Home, json: bool) -> Result<()> {
    let mut status = fetch(home)?;
    // From the file, as there may be no broker, or one that has not yet seen the last edit.
    status.config_error = Config::load(home).err().map(|error| format!("{error:#}"));
    status.paused |= status.broker.is_none() && pause::is_on(home);
    if json {
        print::json(&status);
        return Ok(());
    }
    if status.paused {
        say(PAUSED);
    }
    let has_none = status.broker.is_none();
    match (&status.config_error, Failures::recall(home)) {
        (Some(error), _) if has_none && InForce::last_good(home).is_none() => say(format!(
            "No broker is running, and none can start until the config is mended:\n  {error}\n{FOR_DEFAULTS}"
        )),
        (None, Some(failures)) if has_none => say(format!(
            "No broker is running, and the last one did not start:\n  {}",
            failures.reason
        )),
        (Some(error), _) => {
            let has_rules =
                InForce::load(home).is_ok_and(|now| now.config.policy.unread_rules.is_some());
            let refusal = if has_rules {
                ", and as it may have rules no change is made,"
            } else {
                ""
            };
            say(format!(
                "The config can't be used, so the last good one holds{refusal} until it is mended:\n  {error}\n{FOR_DEFAULTS}\n"
            ));
            show(&status);
        }
        (None, _) => show(&status),
    }
    Ok(())
}

pub fn fetch(home: &Home) -> Result<Status> {
    Control::open_with(home, Patience::REPORT)?.map_or_else(
        || Ok(Status::default()),
        |broker| broker.ask(&Command::Status),
    )
}

pub fn show(status: &Status) {
    let Some(broker) = &status.broker else {
        return say("No broker is running. The next agent session starts one.");
    };
    if let Some(computer) = &broker.attached_to {
        return say(printable(&format!(
            "Attached to {computer}, by bridge {}, pid {}, with {}. The tabs and the rules are that computer's, so run `tabmux status` there for more.",
            broker.version,
            broker.pid,
            count(status.sessions.len(), "session")
        )));
    }
    let hub = broker
        .hub_port
        .map(|port| format!(", hub on port {port}"))
        .unwrap_or_default();
    say(format!(
        "Broker {}, pid {}{}{hub}",
        broker.version,
        broker.pid,
        if broker.managed { ", as a service" } else { "" }
    ));
    if is_newer(VERSION, &broker.version) {
        say(format!(
            "Version {VERSION} is installed. Run `tabmux restart` to use it; no session is lost."
        ));
    }
    if !status.machines.is_empty() {
        say(printable(&format!(
            "`tabmux attach` is running for {}.",
            status.machines.join(", ")
        )));
    }
    if let Some(computer) = &status.not_attached_to {
        say(printable(&format!(
            "Not attached to {computer} now. `tabmux attach` there gives these sessions its tabs."
        )));
    }
    if let Some(shortage) = &broker.out_of_files {
        say(format!(
            "New sessions and pages are refused, as {shortage}."
        ));
    }
    for port in &broker.busy_ports {
        say(format!(
            "Port {port} is held by another program, and is left alone."
        ));
    }
    say(format!("\n{}", count(status.sessions.len(), "session")));
    if !status.sessions.is_empty() {
        let head = [
            "ID",
            "AGENT",
            "MACHINE",
            "HOST",
            "PORT",
            "LAST CALL",
            "WORKS IN",
            "PROJECT",
        ];
        table(head, status.sessions.iter().map(session_row));
    }
    for session in &status.sessions {
        for Approval { tab, tool } in &session.approvals {
            let (id, tool) = (&session.session.id, label(tool, 80));
            say(printable(&format!(
                "{id} runs {tool:?} in {tab} without asking again. You can withdraw that in `tabmux open`."
            )));
        }
    }
    if !status.resting_sessions.is_empty() {
        say(format!(
            "{} more, resting since `tabmux stop` until the agent next asks for something",
            status.resting_sessions.len()
        ));
    }
    say(format!(
        "\n{} or {}",
        count(status.providers.len(), "tab"),
        if status.providers.len() == 1 {
            "viewer"
        } else {
            "viewers"
        }
    ));
    if !status.providers.is_empty() {
        table(
            [
                "ID", "APP", "STATE", "SERVES", "TOOLS", "ORIGIN", "PROJECT", "TITLE",
            ],
            status.providers.iter().map(provider_row),
        );
    }
    for tab in status.providers.iter().filter(|tab| tab.connected) {
        if let Some(doubt) = &tab.doubt {
            say(printable(&format!(
                "{} is in no session's list. {doubt}",
                tab.id
            )));
        }
    }
    for (provider, problem) in status
        .providers
        .iter()
        .flat_map(|p| p.problems.iter().map(move |problem| (p, problem)))
    {
        let fate = if problem.withheld {
            "withheld"
        } else {
            "repaired"
        };
        say(printable(&format!(
            "{}: tool {:?} is {fate}: {}",
            provider.id, problem.tool, problem.reason
        )));
    }
    if !status.waiting_dev_servers.is_empty() {
        say(format!(
            "\nYou serve {} from a project. This lets in every such page, each for its own project's sessions:\n  tabmux allow --dev-servers",
            status.waiting_dev_servers.join(", ")
        ));
    }
    if !status.waiting_origins.is_empty() {
        say("\nWaiting for approval. Any site can ask, so allow only one that you know:");
        for origin in &status.waiting_origins {
            say(format!("  tabmux allow {origin}"));
        }
    }
}

/// A project with its branch, or else `cwd`.
pub fn place(project: Option<&ProjectView>, cwd: &str, is_remote: bool) -> String {
    let path = project.map_or(cwd, |project| &project.path);
    // Another machine's home folder is not this one.
    let path = match is_remote {
        true => path.to_owned(),
        false => short_path(path),
    };
    match project.and_then(|project| project.branch.as_ref()) {
        Some(branch) => format!("{path} ({branch})"),
        None => path,
    }
}

fn or_dash(text: Option<String>) -> String {
    text.filter(|text| !text.is_empty())
        .unwrap_or_else(|| "-".to_owned())
}

fn session_row(status: &SessionStatus) -> [String; 8] {
    let session = &status.session;
    let kind = format!("{:?}", session.host.kind).to_lowercase();
    [
        session.id.clone(),
        or_dash(session.agent.as_ref().map(|agent| label(&agent.name, 24)))
            + if status.read_only { " (read-only)" } else { "" },
        session.machine.clone().unwrap_or_else(|| "here".to_owned()),
        session
            .host
            .app
            .as_ref()
            .map_or(kind.clone(), |app| format!("{kind} ({app})")),
        or_dash(status.port.map(|port| port.to_string())),
        or_dash(session.last_agent_call_at.as_deref().and_then(ago)),
        or_dash(Some(status.works_in.join(" "))),
        place(
            status.project.as_ref(),
            &session.cwd,
            session.machine.is_some(),
        ),
    ]
}

fn provider_row(provider: &ProviderStatus) -> [String; 8] {
    let absent = if provider.origin.is_some() {
        "away"
    } else {
        "no page"
    };
    [
        provider.id.clone(),
        label(&provider.app, 24),
        if provider.connected {
            "connected"
        } else {
            absent
        }
        .to_owned(),
        provider
            .claims
            .clone()
            .unwrap_or_else(|| "shared".to_owned()),
        provider.tools.len().to_string(),
        or_dash(provider.origin.clone().or(provider.url.clone())),
        provider
            .project
            .as_ref()
            .map(|own| place(Some(own), "", false))
            .unwrap_or_default(),
        or_dash(provider.title.as_deref().map(|title| label(title, 50))),
    ]
}

fn ago(time: &str) -> Option<String> {
    Some(
        match Timestamp::now().as_second() - time.parse::<Timestamp>().ok()?.as_second() {
            ..=1 => "now".to_owned(),
            seconds @ ..120 => format!("{seconds} s ago"),
            seconds @ ..7200 => format!("{} min ago", seconds / 60),
            seconds => format!("{} h ago", seconds / 3600),
        },
    )
}
