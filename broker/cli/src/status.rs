//! `tabmux status`.

use anyhow::Result;
use jiff::Timestamp;
use tabmux_proto::home::Home;
use tabmux_proto::{VERSION, is_newer};

use super::print::{self, count, say, short_path, table};
use crate::backoff::Failures;
use tabmux_core::adapters::{browser, cellucid, hub, rawgrid, relay};
use tabmux_core::model::host::HostKind;
use tabmux_core::offer::EXTENSION_KIND;
use tabmux_core::status::{
    Approval, BrokerStatus, ProjectView, ProviderStatus, SessionStatus, Status,
};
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
    show_broker(status, broker);
    show_sessions(status);
    show_providers(status);
    show_waiting(status);
}

fn has_any(status: &Status, kinds: &[&str]) -> bool {
    status.providers.iter().any(|it| kinds.contains(&&*it.kind))
}

fn show_broker(status: &Status, broker: &BrokerStatus) {
    let hub = broker
        .hub_port
        .filter(|_| has_any(status, &[hub::KIND, EXTENSION_KIND]))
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
    // Without the hub no page can connect. The other ports matter only to those who use them, and `doctor` lists all.
    if broker.hub_port.is_none() || has_any(status, &[rawgrid::KIND, relay::KIND]) {
        for port in &broker.busy_ports {
            say(format!(
                "Port {port} is held by another program, and is left alone."
            ));
        }
    }
}

fn show_sessions(status: &Status) {
    if status.sessions.is_empty() {
        say("\nNo session is connected.");
    } else {
        say(format!("\n{}", count(status.sessions.len(), "session")));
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
        table(
            head,
            status.sessions.iter().map(|it| session_row(status, it)),
        );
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
            "Resting since `tabmux stop`, until the agent next asks for something: {}.",
            count(status.resting_sessions.len(), "session")
        ));
    }
}

fn show_providers(status: &Status) {
    let is_viewer = |it: &&ProviderStatus| it.kind == cellucid::KIND;
    let viewers = status.providers.iter().filter(is_viewer).count();
    say(match (status.providers.len() - viewers, viewers) {
        (0, 0) => return say("\nNo tab is connected."),
        (tabs, 0) => format!("\n{}", count(tabs, "tab")),
        (0, _) => format!("\n{}", count(viewers, "viewer")),
        (tabs, _) => format!("\n{} and {}", count(tabs, "tab"), count(viewers, "viewer")),
    });
    let head = [
        "ID", "APP", "STATE", "SERVES", "TOOLS", "ORIGIN", "PROJECT", "TITLE",
    ];
    table(
        head,
        status.providers.iter().map(|it| provider_row(status, it)),
    );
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
}

fn show_waiting(status: &Status) {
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

fn session_row(all: &Status, status: &SessionStatus) -> [String; 8] {
    let session = &status.session;
    let has_machines = all.sessions.iter().any(|it| it.session.machine.is_some());
    let agent = session.agent.as_ref().map(|agent| label(&agent.name, 24));
    let kind = match session.host.kind {
        HostKind::Terminal => Some("terminal"),
        HostKind::Background => Some("background"),
        HostKind::Unknown => None,
    };
    let is_own =
        |id: &String| (all.providers.iter()).any(|it| it.id == *id && it.kind == browser::KIND);
    let works_in = status.works_in.iter().map(|id| match is_own(id) {
        true => "its own tab",
        false => id,
    });
    [
        session.id.clone(),
        agent.unwrap_or_else(|| "-".to_owned())
            + if status.read_only { " (read-only)" } else { "" },
        (session.machine.clone())
            .or_else(|| has_machines.then(|| "here".to_owned()))
            .unwrap_or_default(),
        match (kind, &session.host.app) {
            (Some(kind), Some(app)) => format!("{kind} ({app})"),
            (kind, app) => kind.or(app.as_deref()).unwrap_or_default().to_owned(),
        },
        // Only rawgrid's pages use these.
        (status.port.filter(|_| has_any(all, &[rawgrid::KIND])))
            .map(|port| port.to_string())
            .unwrap_or_default(),
        (session.last_agent_call_at.as_deref().and_then(ago)).unwrap_or_default(),
        Vec::from_iter(works_in).join(", "),
        place(
            status.project.as_ref(),
            &session.cwd,
            session.machine.is_some(),
        ),
    ]
}

fn provider_row(all: &Status, provider: &ProviderStatus) -> [String; 8] {
    let state = match (provider.connected, &provider.origin) {
        (true, _) => "connected",
        (false, Some(_)) => "away",
        (false, None) => "no page",
    };
    let serves = match &provider.claims {
        _ if provider.kind == browser::KIND => {
            // The `tabmux` command's outlasts its session.
            let owner = (all.sessions.iter()).find(|it| it.works_in.contains(&provider.id));
            owner.map_or("own tab".to_owned(), |it| {
                format!("own tab of {}", it.session.id)
            })
        }
        Some(session) => session.clone(),
        None if provider.doubt.is_some() => String::new(),
        None if provider.project.is_some() => "its project".to_owned(),
        None => "shared".to_owned(),
    };
    [
        provider.id.clone(),
        label(&provider.app, 24),
        state.to_owned(),
        serves,
        provider.tools.len().to_string(),
        (provider.origin.clone().or(provider.url.clone())).unwrap_or_default(),
        place(provider.project.as_ref(), "", false),
        label(provider.title.as_deref().unwrap_or_default(), 50),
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
