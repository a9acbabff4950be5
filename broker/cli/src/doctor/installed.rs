//! The checks of what is on disk, which need no broker.

use std::env;
use std::process::Command;

use tabmux_core::adapters::cellucid;
use tabmux_daemon::config::{Config, FOR_DEFAULTS, InForce};
use tabmux_proto::home::Home;
use tabmux_proto::{VERSION, is_newer};

use super::{Finding, fault, fine};
use crate::managers::Service;
use crate::print::count;
use crate::programs::{self, SHIM};
use crate::registration::{AGENTS, NAME, shim_of};

const REINSTALL: &str = "Install tabmux and tabmux-shim again, into one folder.";

/// Also gives the config that a new broker would go by.
pub fn config(home: &Home) -> (Option<Config>, Finding) {
    let path = home.config.display();
    match Config::load(home) {
        Ok(config) if home.config.exists() => (Some(config), fine("config", path)),
        Ok(config) => (
            Some(config),
            fine(
                "config",
                format!("there is no {path}, so the defaults hold"),
            ),
        ),
        Err(error) => {
            let last_good = InForce::last_good(home);
            let remedy = match last_good {
                Some(_) => "Correct the file. The last good config holds until then.",
                None => "Correct the file. No new broker starts until then.",
            };
            (
                last_good,
                fault("config", error, format!("{remedy} {FOR_DEFAULTS}")),
            )
        }
    }
}

fn version_of(shim: impl AsRef<std::ffi::OsStr>) -> Option<String> {
    let output = Command::new(shim).arg("--version").output().ok()?;
    Some(
        String::from_utf8_lossy(&output.stdout)
            .trim()
            .strip_prefix("tabmux-shim ")?
            .to_owned(),
    )
}

pub fn binaries() -> Finding {
    match programs::find(SHIM).map(|shim| (version_of(&shim), shim.display().to_string())) {
        Ok((Some(version), shim)) if version == VERSION => {
            fine("binaries", format!("tabmux and {shim} are both {VERSION}"))
        }
        Ok((Some(version), shim)) => fault(
            "binaries",
            format!("tabmux is {VERSION}, but {shim} is {version}"),
            REINSTALL,
        ),
        Ok((None, shim)) => fault("binaries", format!("{shim} does not run"), REINSTALL),
        Err(error) => fault("binaries", error, REINSTALL),
    }
}

pub fn folder(home: &Home) -> Finding {
    let usable = home.prepare().and_then(|()| {
        tempfile::tempfile_in(&home.state).map_err(tabmux_proto::home::at(&home.state))
    });
    match usable {
        Ok(_) => fine(
            "folder",
            format!("{} is private and can be written", home.state.display()),
        ),
        Err(error) => fault(
            "folder",
            error,
            "Make it a folder that you own and only you can write, or set TABMUX_HOME to one.",
        ),
    }
}

pub fn agents(home: &Home) -> Vec<Finding> {
    let mut findings = Vec::new();
    let mut unregistered = Vec::new();
    for agent in AGENTS.iter().filter(|agent| agent.has_settings()) {
        let title = agent.title;
        let servers = match agent.servers() {
            Ok(servers) => servers,
            Err(error) => {
                let remedy = "Correct that file, then run `tabmux setup`.";
                findings.push(fault("agents", format!("{title}: {error:#}"), remedy));
                continue;
            }
        };
        let ours: Vec<_> = servers
            .iter()
            .filter_map(|(name, entry)| Some((name, shim_of(entry)?)))
            .collect();
        unregistered.extend(ours.is_empty().then_some(title));
        for (name, shim) in ours {
            let remedy = match programs::lasting(home, SHIM) {
                Ok(ours) if name != NAME => format!(
                    "Make {} the command of \"{name}\" in {}.",
                    ours.display(),
                    (agent.file)().display()
                ),
                _ => "Run `tabmux setup`.".to_owned(),
            };
            findings.push(match version_of(shim) {
                Some(version) if is_newer(VERSION, &version) => fault(
                    "agents",
                    format!("{title} runs {shim}, which is only {version}"),
                    remedy,
                ),
                Some(_) => fine("agents", format!("{title} runs {shim} as \"{name}\"")),
                None => fault(
                    "agents",
                    format!("{title} names {shim}, which does not run"),
                    remedy,
                ),
            });
        }
    }
    // One agent that has it is enough: the person may not want it in the others.
    let names = unregistered.join(", ");
    match (findings.is_empty(), names.is_empty()) {
        (true, true) => findings.push(fine(
            "agents",
            "none that `tabmux setup` knows is installed",
        )),
        (true, false) => findings.push(fault(
            "agents",
            format!("tabmux is not registered with {names}"),
            "Run `tabmux setup`.",
        )),
        (false, false) => findings.push(fine("agents", format!("not registered with {names}"))),
        (false, true) => {}
    }
    findings
}

pub fn service(home: &Home) -> Finding {
    let Some(service) = Service::installed(home) else {
        return fine("service", "not installed, and not needed");
    };
    let remedy = "Run `tabmux service install` again, or `tabmux service uninstall`.";
    match &*service.state() {
        _ if !service.is_current() => fault(
            "service",
            format!("the {} is missing or names another tabmux", service.title()),
            remedy,
        ),
        state if ["active", "listening", "loaded"].contains(&state) || !service.can_start() => {
            fine("service", format!("the {} is {state}", service.title()))
        }
        state => fault(
            "service",
            format!("the {} is {state}", service.title()),
            remedy,
        ),
    }
}

/// Pages and viewers work without one, so only a wrong setting is a fault.
pub fn browser(config: &Config) -> Finding {
    match tabmux_browser::launch::find(config) {
        Ok(program) if tabmux_browser::launch::may_take_links(&program) => super::warning(
            "browser",
            program.display().to_string(),
            "It is also your default browser, and while it runs unseen macOS may hand it the links that you click. \
             Run `npx playwright install --only-shell chromium`, and tabmux uses that unless the config names a `browser`.",
        ),
        Ok(program) => fine("browser", program.display()),
        Err(error) if config.browser.is_some() => fault(
            "browser",
            error,
            "Correct it, or remove the key to have a browser found.",
        ),
        Err(error) => super::warning(
            "browser",
            error.to_string(),
            "Until then, sessions can open no tab of their own.",
        ),
    }
}

pub fn viewers() -> Finding {
    let env = env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)));
    let Ok(folder) = cellucid::agents_folder(&env.collect(), env::home_dir().as_deref()) else {
        return fault(
            "cellucid",
            "its agents folder has no absolute path",
            "Set CELLUCID_AGENTS_DIR to one, or unset it.",
        );
    };
    match tabmux_daemon::cellucid::scan(&folder) {
        Ok(records) => fine(
            "cellucid",
            format!("{} in {}", count(records.len(), "viewer"), folder.display()),
        ),
        Err(error) => fault(
            "cellucid",
            format!("{}: {error}", folder.display()),
            "Make it a folder that you own and only you can write.",
        ),
    }
}
