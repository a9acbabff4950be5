//! Finding the browser that is installed, and starting it.

mod places;

use std::fs::{self, File};
use std::io::{self, PipeReader, PipeWriter};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use tabmux_daemon::browser::{LOG, PROFILE};
use tabmux_daemon::config::Config;
use tabmux_proto::home::Home;

use crate::os;

/// How long the helpers of a browser that has just ended may keep its files. Windows removes no open file.
const LETS_GO_WITHIN: Duration = Duration::from_secs(2);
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
    // On Windows the browser would otherwise start itself anew in some cases, without its pipes.
    "--do-not-de-elevate",
    "--edge-skip-compat-layer-relaunch",
    // Whatever the browser still asks its makers fails here. Each tab's context has a proxy of its own.
    "--proxy-server=http://none.invalid",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--enable-features=WebMCP",
    // The first four each keep a process running that no tab needs. `MacAppCodeSignClone` copies the
    // whole app at each start, and leaves the copy if the browser is killed.
    "--disable-features=WebUIOmniboxPopup,WebUIOmniboxAimPopup,PreloadTopChromeWebUI,SpareRendererForSitePerProcess,\
     BackForwardCache,Prerender2,AutofillServerCommunication,OptimizationHints,MediaRouter,Translate,HttpsUpgrades,\
     MacAppCodeSignClone,TcpPortRandomizationWin,msForceBrowserSignIn,msEdgeUpdateLaunchServicesPreferredVersion",
];

/// The config's browser, or else the first that is installed.
pub fn find(config: &Config) -> Result<PathBuf> {
    if let Some(given) = &config.browser {
        let found = which::which(given);
        return found.with_context(|| {
            format!("the config's `browser`, {}, is no program", given.display())
        });
    }
    let installed = places::usual().into_iter().find(|path| path.is_file());
    let on_path = || {
        places::NAMES
            .iter()
            .find_map(|name| which::which(name).ok())
    };
    let found = installed.or_else(on_path);
    found.context("no browser was found; install Chrome, Edge, Brave or Chromium, or give its path as `browser` in tabmux's config")
}

/// Whether macOS may hand the links that the person clicks to this browser while it runs unseen.
pub fn may_take_links(program: &Path) -> bool {
    os::browser_for_links().is_some_and(|id| places::is_app(program, &id))
}

/// Gives the process, and the pipes to and from it. `folder` is the host's.
pub(crate) fn start(folder: &Home, config: &Config) -> Result<(Child, PipeWriter, PipeReader)> {
    let (program, profile) = (find(config)?, folder.state.join(PROFILE));
    remove_profile(&profile)?;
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

fn remove_profile(profile: &Path) -> Result<()> {
    let began = Instant::now();
    while let Err(error) = fs::remove_dir_all(profile)
        && profile.exists()
    {
        ensure!(
            began.elapsed() < LETS_GO_WITHIN,
            "{} can't be removed: {error}",
            profile.display()
        );
        thread::sleep(Duration::from_millis(50));
    }
    Ok(())
}
