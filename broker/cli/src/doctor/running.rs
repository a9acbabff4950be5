//! The checks of the broker, and of what can be known only by asking it.

use std::io::{Read, Write};
use std::net::{Ipv4Addr, TcpStream};
use std::sync::mpsc;
use std::thread;
use std::time::{Duration, Instant};

use serde_json::json;
use tabmux_core::status::{BrokerStatus, Status};
use tabmux_daemon::config::Config;
use tabmux_daemon::control::{Command, Control};
use tabmux_daemon::log::FILE as LOG_FILE;
use tabmux_daemon::silence::Silent;
use tabmux_daemon::{process, servers};
use tabmux_proto::home::Home;
use tabmux_proto::{VERSION, is_newer};

use super::{Finding, fault, fine};
use crate::backoff::Failures;
use crate::print::count;
use crate::session::Session;

const CALL_WITHIN: Duration = Duration::from_secs(25);

/// There is no status if the broker gives none.
pub fn broker(home: &Home) -> (Option<Status>, Finding) {
    let status = match crate::status::fetch(home).map_err(|error| error.downcast::<Silent>()) {
        Ok(status) => status,
        Err(Ok(silent)) => return (None, fault("broker", &silent, silent.remedy())),
        Err(Err(error)) => {
            let remedy = "End the `tabmux serve` process; sessions start another.";
            return (None, fault("broker", error, remedy));
        }
    };
    let finding = match &status.broker {
        None => match Failures::recall(home) {
            Some(failures) => fault(
                "broker",
                format!("the last one did not start: {}", failures.reason),
                "Mend that; sessions keep trying.",
            ),
            None => fine("broker", "none is running"),
        },
        Some(BrokerStatus {
            out_of_files: Some(shortage),
            ..
        }) => fault("broker", "it refuses new sessions and pages", shortage),
        Some(BrokerStatus {
            attached_to: Some(computer),
            ..
        }) => fine("broker", format!("this machine is attached to {computer}")),
        Some(old) if is_newer(VERSION, &old.version) => fault(
            "broker",
            format!("{} is running, but {VERSION} is installed", old.version),
            "Run `tabmux restart`.",
        ),
        Some(broker) => fine(
            "broker",
            format!(
                "{}, pid {}, with {}",
                broker.version,
                broker.pid,
                count(status.sessions.len(), "session")
            ),
        ),
    };
    (Some(status), finding)
}

pub fn ports(home: &Home, config: &Config, status: &Status) -> Vec<Finding> {
    let all = || {
        [config.hub_port]
            .into_iter()
            .chain(config.session_ports.clone())
            .chain(config.relay_ports.clone().take(1))
    };
    let busy = match &status.broker {
        Some(broker) => broker.busy_ports.clone(),
        None => all()
            .filter(|&port| !tabmux_daemon::ports::is_free(port))
            .collect(),
    };
    let asked = Instant::now();
    let held = |port: u16| {
        let holder = servers::holders(port, asked).find_map(|pid| Some(process::describe(pid)?.0));
        let holder = holder.map_or("another program".to_owned(), |holder| {
            format!("{} (pid {})", holder.name, holder.pid)
        });
        let (key, hint) = match port {
            _ if port == config.hub_port => ("hub_port", ""),
            _ if config.session_ports.contains(&port) => (
                "session_ports",
                " If it is rawgrid's own server, take that out of your agents' settings.",
            ),
            _ => (
                "relay_ports",
                " If it is webmcp-local-relay, take that out of your agents' settings.",
            ),
        };
        fault(
            "ports",
            format!("{port} is held by {holder}"),
            format!("End that program, or set {key} in the config.{hint}"),
        )
    };
    if !busy.is_empty() {
        return busy.into_iter().map(held).collect();
    }
    let lent = status
        .sessions
        .iter()
        .filter(|session| session.port.is_some())
        .count();
    vec![
        match status.broker.as_ref().and_then(|broker| broker.hub_port) {
            Some(hub) if !is_reached(home, hub) => fault(
                "ports",
                format!(
                    "the broker holds port {hub}, but not on this computer's loopback, so no page reaches it. It was started in a container that shares this state folder"
                ),
                "Run `tabmux restart` here. To keep it so, give the container a home of its own, and use `tabmux attach`.",
            ),
            Some(hub) => fine(
                "ports",
                format!(
                    "the broker holds {hub} and {}; the others are free",
                    count(lent, "session port")
                ),
            ),
            None => fine("ports", "all are free"),
        },
    ]
}

/// Whether what answers on the hub's port here is this broker, which alone can redeem its ticket.
fn is_reached(home: &Home, port: u16) -> bool {
    let visit = || -> Option<bool> {
        let address: String = Control::open(home).ok()??.ask(&Command::StatusPage).ok()?;
        let (_, ticket) = address.split('#').next()?.split_once('?')?;
        let mut hub = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).ok()?;
        hub.set_read_timeout(Some(Duration::from_secs(4))).ok()?;
        let request = format!("GET /status?{ticket} HTTP/1.1\r\nHost: 127.0.0.1:{port}\r\n\r\n");
        hub.write_all(request.as_bytes()).ok()?;
        let mut start = [0; 10];
        hub.read_exact(&mut start).ok()?;
        Some(start == *b"HTTP/1.1 3")
    };
    visit().unwrap_or(false)
}

pub fn waiting(status: &Status) -> Finding {
    match &status.waiting_origins[..] {
        [] => fine("origins", "none is waiting for approval"),
        origins => fault(
            "origins",
            format!("waiting for approval: {}", origins.join(", ")),
            "Run `tabmux allow ORIGIN` for one that you know, and `tabmux deny ORIGIN` for any other. `tabmux allow --dev-servers` covers all that you serve from a project.",
        ),
    }
}

/// A fault for each open tab whose project is in doubt.
pub fn doubts(status: &Status) -> impl Iterator<Item = Finding> {
    status
        .providers
        .iter()
        .filter(|tab| tab.connected)
        .filter_map(|tab| {
            let what = format!(
                "{} of {} is in no session's list",
                tab.id,
                tab.origin.as_ref()?
            );
            Some(fault("tabs", what, tab.doubt.as_ref()?))
        })
}

pub fn call(home: &Home, was_running: bool) -> Finding {
    let (sender, outcome) = mpsc::channel();
    let own_home = home.clone();
    thread::spawn(move || {
        sender.send(
            Session::open(&own_home)
                .and_then(|mut session| session.call("client_status", &json!({}))),
        )
    });
    let remedy = format!(
        "Mend any fault above. {} may say more.",
        home.state.join(LOG_FILE).display()
    );
    let finding = match outcome.recv_timeout(CALL_WITHIN) {
        Ok(Ok(answer)) if !answer.is_error => {
            fine("call", "client_status was answered through a shim")
        }
        Ok(Ok(answer)) => fault("call", answer.text, remedy),
        Ok(Err(error)) => fault("call", error, remedy),
        Err(_) => fault("call", "a shim gave no answer in 25 s", remedy),
    };
    // A broker that only this call needed would sit on the ports for ten minutes.
    if finding.ok
        && !was_running
        && let Ok(Some(broker)) = Control::open(home)
    {
        let _ = broker.retire(false);
    }
    finding
}
