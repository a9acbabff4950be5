//! A launchd agent. The broker binds its own socket, as it does when a shim starts it.

use std::path::PathBuf;
use std::process::Command;
use std::thread;
use std::time::Duration;

use anyhow::{Result, bail};

use super::{Manager, Service, fill, plain, run};
use tabmux_daemon::os;

const PLIST: &str = include_str!("../../../../packaging/launchd/tabmux.plist");
const LOOK_EVERY: Duration = Duration::from_millis(100);
/// They last longer than the plist's `ExitTimeOut`.
const MAX_LOOKS: u32 = 200;

pub struct Launchd;

fn launchctl(args: &[&str]) -> Result<String> {
    run(Command::new("/bin/launchctl").args(args))
}

fn domain() -> String {
    format!("gui/{}", os::user_id())
}

fn target(service: &Service) -> String {
    format!("{}/{}", domain(), service.name)
}

/// `bootout` returns while the job is still leaving, and until it has left it can't be loaded again.
fn boot_out(
    target: &str,
    mut launchctl: impl FnMut(&[&str]) -> Result<String>,
    pause: Duration,
) -> Result<()> {
    // It may report a failure for a job that is leaving, or gone, so only the job's absence counts.
    let asked = launchctl(&["bootout", target]);
    for _ in 0..MAX_LOOKS {
        if launchctl(&["print", target]).is_err() {
            return Ok(());
        }
        thread::sleep(pause);
    }
    asked?;
    bail!("launchd still has {target} after booting it out")
}

/// `gui/UID` exists only while the user is logged in at the screen, and so often not over ssh.
fn has_domain(launchctl: impl FnOnce(&[&str]) -> Result<String>) -> bool {
    launchctl(&["print", &domain()]).is_ok()
}

/// A label that is disabled can't be loaded, and stays so even after its plist is removed.
fn enable_and_load(
    target: &str,
    plist: &str,
    mut launchctl: impl FnMut(&[&str]) -> Result<String>,
) -> Result<()> {
    // If this fails and that matters, so does the next.
    let _ = launchctl(&["enable", target]);
    launchctl(&["bootstrap", &domain(), plist]).map(drop)
}

/// Whether the person has switched the job off. Before macOS 13 the list says `true`.
fn is_disabled(label: &str, launchctl: impl FnOnce(&[&str]) -> Result<String>) -> bool {
    let list = launchctl(&["print-disabled", &domain()]).unwrap_or_default();
    let start = format!("\"{label}\" => ");
    let mut states = list
        .lines()
        .filter_map(|line| line.trim().strip_prefix(&start));
    states.any(|state| matches!(state, "disabled" | "true"))
}

fn pid_in(report: &str) -> Option<u32> {
    report
        .lines()
        .find_map(|line| line.trim().strip_prefix("pid = ")?.parse().ok())
}

fn escaped(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

impl Manager for Launchd {
    fn name(&self) -> &'static str {
        "launchd"
    }

    fn is_present(&self) -> bool {
        has_domain(launchctl)
    }

    fn paths(&self, service: &Service) -> Vec<PathBuf> {
        vec![
            service
                .user
                .join("Library/LaunchAgents")
                .join(format!("{}.plist", service.name)),
        ]
    }

    fn render(&self, service: &Service, program: &str) -> Result<Vec<String>> {
        // An empty TABMUX_HOME is the same as none.
        let home = escaped(
            service
                .home
                .custom
                .as_deref()
                .map(plain)
                .transpose()?
                .unwrap_or_default(),
        );
        Ok(vec![fill(
            PLIST,
            &[
                ("@LABEL@", &service.name),
                ("@PROGRAM@", &escaped(program)),
                ("@TABMUX_HOME@", &home),
            ],
        )])
    }

    fn enable(&self, service: &Service) -> Result<()> {
        enable_and_load(&target(service), plain(&self.paths(service)[0])?, launchctl)
    }

    fn disable(&self, service: &Service) -> Result<()> {
        boot_out(&target(service), launchctl, LOOK_EVERY)
    }

    fn start(&self, service: &Service) -> Result<()> {
        // It can't be started if it was booted out by hand, and loading it starts it.
        launchctl(&["kickstart", &target(service)])
            .map(drop)
            .or_else(|_| self.enable(service))
    }

    fn can_start(&self, service: &Service) -> bool {
        self.is_present() && !is_disabled(&service.name, launchctl)
    }

    fn process(&self, service: &Service) -> Option<u32> {
        pid_in(&launchctl(&["print", &target(service)]).ok()?)
    }

    fn kill(&self, service: &Service) -> Result<()> {
        launchctl(&["kill", "SIGKILL", &target(service)]).map(drop)
    }

    fn state(&self, service: &Service) -> String {
        match launchctl(&["print", &target(service)]) {
            Ok(report) if report.contains("state = running") => "active",
            Ok(_) => "loaded",
            Err(_) if !self.is_present() => "waiting for a login at the screen",
            Err(_) if is_disabled(&service.name, launchctl) => "disabled",
            Err(_) => "not loaded",
        }
        .to_owned()
    }
}

#[cfg(test)]
mod tests {
    use tabmux_proto::home::Home;

    use super::*;

    /// How many commands it takes to boot out a job that `print` shows this many times more.
    fn commands_to_boot_out(mut lingers: u32) -> Result<u32> {
        let mut commands = 0;
        let launchctl = |args: &[&str]| {
            commands += 1;
            assert_eq!(
                args,
                [if commands == 1 { "bootout" } else { "print" }, "gui/501/t"]
            );
            anyhow::ensure!(commands > 1, "36: Operation now in progress");
            anyhow::ensure!(lingers > 0, "113: Could not find service");
            lingers -= 1;
            Ok(String::new())
        };
        boot_out("gui/501/t", launchctl, Duration::ZERO).map(|()| commands)
    }

    #[test]
    fn booting_out_lasts_until_the_job_is_gone_but_not_for_ever() {
        assert_eq!(commands_to_boot_out(0).unwrap(), 2);
        assert_eq!(commands_to_boot_out(30).unwrap(), 32);
        assert!(commands_to_boot_out(u32::MAX).is_err());
    }

    #[test]
    fn launchd_is_asked_for_a_broker_only_while_the_gui_domain_exists() {
        assert!(has_domain(|args| {
            anyhow::ensure!(args[1].starts_with("gui/"));
            Ok(String::new())
        }));
        assert!(!has_domain(|_| bail!(
            "125: Domain does not support specified action"
        )));
    }

    #[test]
    fn a_label_that_was_disabled_is_loaded_all_the_same() {
        let mut is_enabled = false;
        let launchctl = |args: &[&str]| {
            is_enabled |= args == ["enable", "gui/501/t"];
            anyhow::ensure!(is_enabled, "Bootstrap failed: 5: Input/output error");
            Ok(String::new())
        };
        enable_and_load("gui/501/t", "t.plist", launchctl).unwrap();
    }

    #[test]
    fn a_job_that_the_person_switched_off_is_known_by_its_whole_label() {
        let list = "disabled services = {\n\t\"t\" => enabled\n\t\"t-1\" => disabled\n\t\"t-2\" => true\n}";
        let found = ["t", "t-1", "t-2", "t-3"].map(|label| is_disabled(label, |_| Ok(list.into())));
        assert_eq!(found, [false, true, true, false]);
    }

    #[test]
    fn a_jobs_process_is_read_from_its_report() {
        assert_eq!(
            pid_in("t = {\n\tstate = running\n\tpid = 412\n}"),
            Some(412)
        );
        assert_eq!(pid_in("t = {\n\tstate = not running\n}"), None);
    }

    #[test]
    fn the_plist_parses_and_keeps_awkward_paths_whole() {
        let (program, folder) = (
            "/Users/A & B/<100%> @TABMUX_HOME@/tabmux",
            "/tmp/a \"b\" </string>",
        );
        let service = Service::new(&Home::at(folder.into()));
        let text = Launchd.render(&service, program).unwrap().remove(0);
        let plist = plist::Value::from_reader_xml(text.as_bytes())
            .unwrap()
            .into_dictionary()
            .unwrap();
        let args: Vec<_> = plist["ProgramArguments"]
            .as_array()
            .unwrap()
            .iter()
            .filter_map(|a| a.as_string())
            .collect();
        assert_eq!(args, [program, "serve", "--managed"]);
        assert_eq!(plist["Label"].as_string(), Some(&*service.name));
        assert_eq!(
            plist["EnvironmentVariables"].as_dictionary().unwrap()["TABMUX_HOME"].as_string(),
            Some(folder)
        );
        assert_eq!(
            plist["KeepAlive"].as_dictionary().unwrap()["SuccessfulExit"].as_boolean(),
            Some(false)
        );
    }
}
