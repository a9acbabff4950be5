//! `tabmux doctor`: each check gives findings, and each fault carries its remedy.

mod extension;
mod installed;
mod rules;
mod running;
mod users;

use serde::Serialize;
use serde_json::json;
use tabmux_core::text::printable;
use tabmux_proto::home::Home;

use crate::print::{self, count, say};

#[derive(Serialize)]
struct Finding {
    check: &'static str,
    ok: bool,
    detail: String,
    remedy: Option<String>,
}

fn fine(check: &'static str, detail: impl ToString) -> Finding {
    Finding {
        check,
        ok: true,
        detail: detail.to_string(),
        remedy: None,
    }
}

fn fault(check: &'static str, detail: impl std::fmt::Display, remedy: impl ToString) -> Finding {
    Finding {
        check,
        ok: false,
        detail: format!("{detail:#}"),
        remedy: Some(remedy.to_string()),
    }
}

/// It is no fault, as the person may have meant it.
fn warning(check: &'static str, detail: String, remedy: &str) -> Finding {
    Finding {
        ok: true,
        ..fault(check, detail, remedy)
    }
}

/// Returns whether all is well.
pub fn run(home: &Home, json: bool) -> bool {
    let (config, of_config) = installed::config(home);
    // The broker is looked at first, as the call would replace one that is out of date.
    let (status, of_broker) = running::broker(home);
    let mut findings = vec![
        installed::binaries(),
        installed::folder(home),
        of_config,
        of_broker,
    ];
    // A silent broker would fail these checks too, which would hide the one cause.
    // An attached machine's own ports and rules are not in use.
    let broker = status.as_ref().and_then(|status| status.broker.as_ref());
    let is_attached = broker.is_some_and(|broker| broker.attached_to.is_some());
    let config = config.filter(|_| !is_attached);
    if let (Some(config), Some(status)) = (&config, &status) {
        findings.extend(running::ports(home, config, status));
    }
    if let Some(config) = &config {
        findings.extend(rules::check(&config.policy, status.as_ref()));
        findings.push(installed::browser(config));
        findings.push(extension::check(home, config.hub_port, status.as_ref()));
    }
    findings.extend(installed::agents(home));
    if !is_attached {
        findings.extend([
            installed::service(home),
            installed::viewers(),
            users::check(),
        ]);
    }
    if let Some(status) = &status {
        findings.push(running::waiting(status));
        findings.extend(running::doubts(status));
        findings.push(running::call(home, status.broker.is_some()));
    }

    let faults = findings.iter().filter(|finding| !finding.ok).count();
    if json {
        print::json(&json!({ "ok": faults == 0, "findings": findings }));
        return faults == 0;
    }
    for Finding {
        check,
        ok,
        detail,
        remedy,
    } in &findings
    {
        say(format!(
            "{:5}  {check:9} {}",
            match (ok, remedy) {
                (false, _) => "FAULT",
                (true, Some(_)) => "warn",
                (true, None) => "ok",
            },
            printable(detail)
        ));
        if let Some(remedy) = remedy {
            say(format!("{:17}{}", "", printable(remedy)));
        }
    }
    say(if faults == 0 {
        "\nNo faults.".to_owned()
    } else {
        format!("\n{}.", count(faults, "fault"))
    });
    faults == 0
}
