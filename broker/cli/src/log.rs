//! `tabmux log`.

use std::thread;
use std::time::Duration;

use anyhow::Result;
use tabmux_proto::home::Home;

use super::print::{self, say};
use super::status::place;
use crate::launch;
use tabmux_core::status::CallRecord;
use tabmux_core::text::{label, printable};
use tabmux_daemon::call_log::CallLog;
use tabmux_daemon::control::{Command, Control};

pub fn run(home: &Home, follow: bool, json: bool) -> Result<()> {
    let mut broker = launch::running(home)?;
    let mut calls: Vec<CallRecord> = match &broker {
        Some(broker) => broker.ask(&Command::Log {
            after: 0,
            wait: false,
        })?,
        None => CallLog::load(home).since(0).cloned().collect(),
    };
    match (json, calls.is_empty() && !follow) {
        (true, _) => {}
        (false, true) => say("No calls yet."),
        (false, false) => say(row([
            "WHEN (UTC)",
            "SESSION",
            "PROVIDER",
            "TOOL",
            "TOOK",
            "OUTCOME",
            "PROJECT",
        ])),
    }
    let mut after = 0;
    loop {
        for call in std::mem::take(&mut calls) {
            if json {
                print::json_line(&call)
            } else {
                show(&call)
            }
            after = call.number;
        }
        if !follow {
            return Ok(());
        }
        match broker
            .as_ref()
            .map(|broker| broker.ask(&Command::Log { after, wait: true }))
        {
            Some(Ok(more)) => calls = more,
            // Following outlasts a broker, but starts none.
            _ => {
                thread::sleep(Duration::from_millis(250));
                broker = Control::open(home).ok().flatten();
            }
        }
    }
}

fn show(call: &CallRecord) {
    let when = call.at.get(..19).unwrap_or(&call.at).replace('T', " ");
    let provider = match (&call.app, &call.provider) {
        (Some(app), Some(id)) => format!("{} {id}", label(app, 14)),
        (_, id) => id.clone().unwrap_or_else(|| "-".to_owned()),
    };
    let took = match call.duration_ms {
        _ if call.began_earlier => "?".to_owned(),
        ms @ ..1000.0 => format!("{ms:.1} ms"),
        ms => format!("{:.1} s", ms / 1000.0),
    };
    let outcome = format!("{:?}", call.outcome).to_lowercase();
    let reason = call.reason.as_ref().map(|why| format!("  ({why})"));
    let place = place(call.project.as_ref(), &call.cwd, call.machine.is_some());
    let folder = match &call.machine {
        Some(machine) => format!("{machine}:{place}"),
        None => place,
    };
    say(printable(&row([
        &when,
        &call.session,
        &provider,
        &call.tool,
        &took,
        &outcome,
        &(folder + &reason.unwrap_or_default()),
    ])));
}

/// The widths are fixed, as rows that come later must line up too.
fn row([when, session, provider, tool, took, outcome, project]: [&str; 7]) -> String {
    format!("{when:19}  {session:16}  {provider:25}  {tool:24}  {took:>8}  {outcome:9}  {project}")
}
