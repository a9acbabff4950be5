//! `tabmux allow` and `tabmux deny`.

use anyhow::{Context, Result, anyhow};
use tabmux_core::model::Source;
use tabmux_core::rules::Action;
use tabmux_daemon::config::edit::{self, Edit, Verdict};
use tabmux_daemon::config::{Config, rules};
use tabmux_daemon::control::Command;
use tabmux_proto::home::Home;

use super::print::say;
use crate::launch;

/// Without an origin, the verdict is on dev servers. With `changes`, it may be an app's name instead.
pub fn run(
    home: &Home,
    given: Option<String>,
    verdict: Verdict,
    changes: Option<Action>,
) -> Result<()> {
    crate::attach::ensure_not_attached(home)?;
    let read = |given: String| match changes {
        Some(_) => rules::app(&given),
        None => given.parse().map(Source::Site),
    };
    let app = given
        .map(read)
        .transpose()
        .map_err(|reason| anyhow!(reason))?;
    let mut edits = match &app {
        Some(Source::Site(origin)) => vec![Edit::Origin(origin.clone(), Some(verdict))],
        Some(Source::Named(_)) => Vec::new(),
        None => vec![Edit::DevServers(verdict)],
    };
    let rule = app.as_ref().zip(changes);
    edits.extend(rule.map(|(app, action)| Edit::Changes(app.clone(), Some(action))));
    let now = if edit::record(home, &edits)? {
        "now"
    } else {
        "already"
    };
    launch::tell(home, &Command::ReloadOrigins)
        .context("the config is saved, but the broker has not taken it up; run `tabmux restart`")?;

    let file = home.config.display();
    match (&app, verdict) {
        (Some(Source::Named(_)), _) => {}
        (Some(origin), Verdict::Allow) => say(format!(
            "{origin} is {now} allowed, in {file}. Its pages reach every session, except those in another worktree of their repository."
        )),
        (Some(Source::Site(origin)), Verdict::Deny) => {
            let groups = Config::load(home)?.policy.groups;
            let too = match groups.values().any(|group| group.contains(origin)) {
                true => {
                    " It is one of rawgrid's origins, so md builder can't connect from there either."
                }
                false => "",
            };
            say(format!(
                "{origin} is {now} denied, in {file}. That overrides --allow-origin and --dev-servers too.{too}"
            ));
        }
        (None, Verdict::Allow) => say(format!(
            "Dev servers are {now} allowed, in {file}. A page that you serve from a project reaches that project's sessions."
        )),
        (None, Verdict::Deny) => say(format!(
            "Dev servers are {now} kept out, in {file}, unless their origin is allowed by name."
        )),
    }
    if let Some((app, action)) = rule {
        let what = match action {
            Action::Allow => "run without a question",
            Action::Ask => "run only once you have said yes in the agent",
            Action::Deny => "are refused",
        };
        say(format!(
            "Changes in {app} {what}, unless an earlier rule names their tool."
        ));
    }
    Ok(())
}
