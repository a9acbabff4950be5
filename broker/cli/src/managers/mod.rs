//! The broker as a user service of systemd or launchd.

mod launchd;
mod systemd;

use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::{env, fs};

use anyhow::{Context, Result, bail};
use tabmux_proto::home::{self, Home, START_LOCK};

use tabmux_core::text;
use tabmux_daemon::control::Control;
use tabmux_daemon::store;

use crate::programs::{self, TABMUX};

/// What differs between systemd and launchd.
trait Manager {
    fn name(&self) -> &'static str;
    /// Whether it runs for this user.
    fn is_present(&self) -> bool;
    fn paths(&self, service: &Service) -> Vec<PathBuf>;
    /// The contents for each of `paths`.
    fn render(&self, service: &Service, program: &str) -> Result<Vec<String>>;
    fn enable(&self, service: &Service) -> Result<()>;
    /// Stops the service and keeps it from starting again.
    fn disable(&self, service: &Service) -> Result<()>;
    fn start(&self, service: &Service) -> Result<()>;
    /// Has its broker leave, with none in its place until the next `start`.
    fn stop(&self, _: &Service, broker: Control) -> Result<()> {
        broker.retire(false)
    }
    /// Whether to ask it for a broker now. If not, one is started without it.
    fn can_start(&self, _: &Service) -> bool {
        true
    }
    /// The id of the service's process, while it has one.
    fn process(&self, service: &Service) -> Option<u32>;
    /// Kills that process outright.
    fn kill(&self, service: &Service) -> Result<()>;
    fn state(&self, service: &Service) -> String;
    /// Tells it that files have been removed.
    fn forget(&self) {}
}

pub struct Service {
    home: Home,
    /// Each `TABMUX_HOME` is a broker apart, and so has a name of its own.
    name: String,
    user: PathBuf,
    manager: &'static dyn Manager,
}

impl Service {
    fn new(home: &Home) -> Self {
        let suffix = home
            .custom
            .as_ref()
            .map(|folder| format!("-{}", text::digest(&[&folder.to_string_lossy()])));
        Self {
            home: home.clone(),
            name: format!("tabmux{}", suffix.unwrap_or_default()),
            user: env::home_dir().unwrap_or_default(),
            manager: if cfg!(target_os = "macos") {
                &launchd::Launchd
            } else {
                &systemd::Systemd
            },
        }
    }

    /// `None` if this system has no service manager for us.
    pub fn possible(home: &Home) -> Option<Self> {
        Some(Self::new(home)).filter(|service| service.manager.is_present())
    }

    pub fn installed(home: &Home) -> Option<Self> {
        home.state
            .join(home::SERVICE)
            .exists()
            .then(|| Self::new(home))
    }

    /// The service whose process this is. Its units may have been enabled by hand, with no marker.
    pub fn running(home: &Home, pid: u32) -> Option<Self> {
        Some(Self::new(home)).filter(|service| service.manager.process(service) == Some(pid))
    }

    pub fn can_start(&self) -> bool {
        self.manager.can_start(self)
    }

    pub fn stop(&self, broker: Control) -> Result<()> {
        self.manager.stop(self, broker)
    }

    pub fn kill(&self) -> Result<()> {
        self.manager.kill(self)
    }

    pub fn title(&self) -> String {
        format!("{} user service {}", self.manager.name(), self.name)
    }

    pub fn paths(&self) -> Vec<PathBuf> {
        self.manager.paths(self)
    }

    /// What its manager says of it, in a word or two.
    pub fn state(&self) -> String {
        self.manager.state(self)
    }

    /// Whether the files on disk are those that this program would write.
    pub fn is_current(&self) -> bool {
        self.files().is_ok_and(|files| {
            files
                .iter()
                .all(|(path, text)| fs::read_to_string(path).is_ok_and(|t| t == *text))
        })
    }

    pub fn start(&self) -> Result<()> {
        let remedy = || {
            format!(
                "the {} did not start, and `tabmux service uninstall` would do without it",
                self.title()
            )
        };
        self.manager.start(self).with_context(remedy)
    }

    /// The caller holds the start lock. `meet` waits for the service's broker.
    pub fn install(&self, meet: impl FnOnce() -> Result<()>) -> Result<()> {
        programs::keep(&self.home)?;
        let files = self.files()?;
        if Self::installed(&self.home).is_some() {
            let _ = self.manager.disable(self);
        }
        let install = || {
            for (path, text) in &files {
                store::replace(path, text.as_bytes())?;
            }
            store::replace(&self.home.state.join(home::SERVICE), b"")?;
            // Units that were enabled by hand would start the next broker themselves.
            Control::open(&self.home)?
                .map(|old| old.retire(false))
                .transpose()?;
            self.manager.enable(self)?;
            meet()
        };
        // Without the service, the shims start a broker themselves.
        install().inspect_err(|_| drop(self.remove()))
    }

    pub fn uninstall(&self) -> Result<()> {
        let _turn = store::lock(&self.home, START_LOCK)?;
        self.remove()
    }

    /// A manager that can't be reached must not stand in the way of doing without it.
    fn remove(&self) -> Result<()> {
        let _ = self.manager.disable(self);
        for path in self
            .paths()
            .into_iter()
            .chain([self.home.state.join(home::SERVICE)])
        {
            store::remove(&path)?;
        }
        self.manager.forget();
        Ok(())
    }

    fn files(&self) -> Result<Vec<(PathBuf, String)>> {
        let program = programs::lasting(&self.home, TABMUX)?;
        let texts = self.manager.render(self, plain(&program)?)?;
        Ok(self.paths().into_iter().zip(texts).collect())
    }
}

/// A path that can stand on one line of a unit or a plist.
fn plain(path: &Path) -> Result<&str> {
    let text = path
        .to_str()
        .filter(|text| !text.contains(char::is_control));
    text.with_context(|| {
        format!("a service can't name {path:?}, which has control characters or is not UTF-8")
    })
}

/// Runs a manager's command, and gives what it printed.
fn run(command: &mut Command) -> Result<String> {
    let program = command.get_program().display().to_string();
    let output = command
        .stdin(Stdio::null())
        .output()
        .with_context(|| format!("can't run {program}"))?;
    if !output.status.success() {
        bail!(
            "{program} failed: {}",
            String::from_utf8_lossy(&output.stderr).trim()
        );
    }
    Ok(String::from_utf8_lossy(&output.stdout).trim().to_owned())
}

/// Fills a template's marks in their order, so that nothing in a value is taken for a mark.
fn fill(template: &str, values: &[(&str, &str)]) -> String {
    let (mut filled, mut rest) = (String::new(), template);
    for (mark, value) in values {
        let (before, after) = rest
            .split_once(mark)
            .expect("the templates in packaging/ have these marks");
        filled.extend([before, value]);
        rest = after;
    }
    filled + rest
}
