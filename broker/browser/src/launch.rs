//! Finding the browser that is installed, and starting it.

use std::fs::File;
use std::io::{self, PipeReader, PipeWriter};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use anyhow::{Context, Result, ensure};
use tabmux_daemon::browser::{LOG, PROFILE};
use tabmux_daemon::config::Config;
use tabmux_proto::home::Home;

use crate::os;

const NAMES: [&str; 6] = [
    "google-chrome",
    "google-chrome-stable",
    "microsoft-edge",
    "brave-browser",
    "chromium",
    "chromium-browser",
];
const FLAGS: &[&str] = &[
    "--headless",
    "--remote-debugging-pipe",
    "--no-startup-window",
    "--no-first-run",
    "--no-default-browser-check",
    "--mute-audio",
    "--hide-scrollbars",
    "--disable-smooth-scrolling",
    "--disable-gpu",
    "--disable-extensions",
    "--disable-default-apps",
    "--disable-component-extensions-with-background-pages",
    // A dev server's certificate is seldom one that this profile trusts. It holds for loopback alone.
    "--allow-insecure-localhost",
    // The desktop's keyring would ask the person for a password.
    "--password-store=basic",
    "--use-mock-keychain",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-domain-reliability",
    "--disable-breakpad",
    "--disable-sync",
    "--no-pings",
    // Whatever the browser still asks its makers fails here. Each tab's context has a proxy of its own.
    "--proxy-server=http://none.invalid",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--enable-features=WebMCP",
    // The first four each keep a process running that no tab needs.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,SpareRendererForSitePerProcess,\
     BackForwardCache,Prerender2,AutofillServerCommunication,OptimizationHints,MediaRouter,Translate,HttpsUpgrades",
];

/// The config's browser, or else the first that is installed.
pub fn find(config: &Config) -> Result<PathBuf> {
    if let Some(given) = &config.browser {
        let found = which::which(given);
        return found.with_context(|| {
            format!("the config's `browser`, {}, is no program", given.display())
        });
    }
    let installed = os::usual_places().into_iter().find(|path| path.is_file());
    let found = installed.or_else(|| NAMES.iter().find_map(|name| which::which(name).ok()));
    found.context("no browser was found; install Chrome, Edge, Brave or Chromium, or give its path as `browser` in tabmux's config")
}

/// Gives the process, and the pipes to and from it. `folder` is the host's.
pub(crate) fn start(folder: &Home, config: &Config) -> Result<(Child, PipeWriter, PipeReader)> {
    let (program, profile) = (find(config)?, folder.state.join(PROFILE));
    let _ = std::fs::remove_dir_all(&profile);
    ensure!(!profile.exists(), "{} can't be removed", profile.display());
    let mut command = Command::new(&program);
    command
        .args(FLAGS)
        .arg(format!("--user-data-dir={}", profile.display()))
        // The browser would otherwise write beside the person's own profile.
        .envs(["XDG_CONFIG_HOME", "XDG_CACHE_HOME"].map(|name| (name, &profile)))
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(File::create(folder.state.join(LOG))?);
    let ((input, to), (from, output)) = (io::pipe()?, io::pipe()?);
    let child = os::spawn(command, input, output);
    Ok((
        child.with_context(|| format!("can't start {}", program.display()))?,
        to,
        from,
    ))
}
