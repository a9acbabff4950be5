//! The copy of the last config that was good, in the state folder.

use std::fs::{self, File};

use anyhow::Result;
use tabmux_proto::home::Home;

use super::Config;
use crate::{in_place, store};

const COPY: &str = "last-good.toml";
/// Takes the place of a copy that could not be brought up to date.
const OUTDATED: &str = "last-good-outdated.toml";

pub fn text(home: &Home) -> Option<String> {
    String::from_utf8(store::recall(home, COPY)?).ok()
}

pub fn config(home: &Home) -> Option<Config> {
    Config::parse(&home.config, &text(home)?).ok()
}

/// Whether the last config said more than the defaults, or may have.
pub fn had_settings(home: &Home) -> bool {
    match config(home) {
        Some(config) => config != Config::default(),
        None => [COPY, OUTDATED]
            .iter()
            .any(|name| home.state.join(name).exists()),
    }
}

/// Notes the text of a config that is good. An error means that an older one may still stand in for it.
pub fn keep(home: &Home, good: &str) -> Result<()> {
    if text(home).as_deref() == Some(good) {
        return Ok(());
    }
    home.prepare()?;
    let [copy, outdated] = [COPY, OUTDATED].map(|name| home.state.join(name));
    let written = store::lock(home, "last-good.lock").and_then(|_alone| match copy.exists() {
        true => in_place::write(&copy, good),
        // It must never be there and empty, which would pass for the defaults.
        false => store::replace(&copy, good.as_bytes()),
    });
    let Err(error) = written else {
        return Ok(store::remove(&outdated)?);
    };
    tracing::warn!("{error:#}");
    // The old copy may allow what has since been denied. Renaming works on a full disk.
    let set_aside = match copy.exists() {
        true => fs::rename(&copy, &outdated),
        false => File::create(&outdated).map(drop),
    };
    set_aside.map_err(|_| error)
}
