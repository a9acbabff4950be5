//! Turning what an agent gave `page_open` into an address that it may open.

use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use tabmux_core::adapters::browser::Bounds;
use tabmux_core::json;
use tabmux_core::model::Project;
use tabmux_core::sentences::which_project;
use tabmux_core::text::label;
use tabmux_daemon::addresses;
use tokio::time::sleep;
use url::Url;

use crate::bounds::{Standing, origin_of, standing};

/// The broker gives a call 5 s to be acknowledged, and that comes after this.
const SERVER_STARTS_WITHIN: Duration = Duration::from_millis(3500);
const LOOK_EVERY: Duration = Duration::from_millis(150);

/// `current` is the tab's last page that the agent could read.
pub async fn resolve(
    project: &Project,
    bounds: &Bounds,
    current: Option<&Url>,
    given: &str,
) -> Result<(Url, Standing)> {
    let (given, began) = (given.trim(), Instant::now());
    let shown = || json::text(&label(given, 200));
    let mut current = current;
    loop {
        let is_patient = began.elapsed() < SERVER_STARTS_WITHIN;
        let url = match (absolute(given), current) {
            (Some(url), _) => Some(url),
            (None, Some(page)) if given.is_empty() => Some(page.clone()),
            (None, Some(page)) => Some(
                page.join(given)
                    .with_context(|| format!("This is no address: {}", shown()))?,
            ),
            (None, None) => match own_server(project).await? {
                Some(root) => Some(
                    root.join(given)
                        .with_context(|| format!("This is no address: {}", shown()))?,
                ),
                None if is_patient => None,
                None => bail!(
                    "No server is running in this project. Start its dev server, then call page_open again. {}",
                    which_project(project)
                ),
            },
        };
        if let Some(url) = url {
            let origin = origin_of(url.as_str()).with_context(|| {
                format!(
                    "Only http and https addresses can be opened, and not {}",
                    shown()
                )
            })?;
            match standing(project, bounds, &origin).await {
                standing @ (Standing::Own(_) | Standing::Allowed) => return Ok((url, standing)),
                // The server may have come back on another port.
                Standing::Down | Standing::Sibling
                    if absolute(given).is_none() && current.take().is_some() =>
                {
                    continue;
                }
                Standing::Down if is_patient => {}
                Standing::Down => bail!(
                    "Nothing listens at {origin}. Start the dev server, or leave `url` out to have it found."
                ),
                Standing::Sibling => bail!(
                    "{origin} is served from another worktree, and shows other code. Leave `url` out to open this project's server."
                ),
                Standing::Elsewhere | Standing::Denied => {
                    bail!(
                        "{origin} is not served from this project, and the person has not allowed it. Tell them if you need it; never allow it yourself. {}",
                        which_project(project)
                    )
                }
            }
        }
        sleep(LOOK_EVERY).await;
    }
}

/// The address, if it names a host. People leave the scheme out of one on loopback.
fn absolute(given: &str) -> Option<Url> {
    let plain = Url::parse(&format!("http://{given}"))
        .ok()
        .filter(|_| !given.starts_with('/'));
    let is_local = |url: &Url| {
        url.port().is_some()
            && origin_of(url.as_str()).is_some_and(|it| it.loopback_port().is_some())
    };
    plain.filter(is_local).or_else(|| Url::parse(given).ok())
}

async fn own_server(project: &Project) -> Result<Option<Url>> {
    let found = addresses::of(project).await;
    let roots = Vec::from_iter(found.iter().map(|origin| format!("{origin}/")));
    match &roots[..] {
        [] => Ok(None),
        [only] => Ok(Some(only.parse()?)),
        several => bail!(
            "This project has several servers. Pass the one that serves the app as `url`: {}",
            several.join(", ")
        ),
    }
}
