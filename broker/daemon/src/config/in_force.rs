//! The config that a broker goes by. A typo must not cost every session its broker, so a copy of
//! the last file that was good stands in for one that is broken, missing or empty.

use std::time::Duration;

use anyhow::Result;
use tabmux_proto::home::Home;

use super::{Config, last_good, read, rules};
use crate::pause;

const SAVED_WITHIN: Duration = Duration::from_millis(200);
const MAX_WAITS: usize = 5;

/// A config, and whether it is what the file says.
pub struct InForce {
    pub config: Config,
    /// Why the file can't be used. While this is set, `config` may lack what the person last wrote.
    pub error: Option<String>,
}

impl InForce {
    /// Fails, with the file's error, only if no config was ever good. This blocks.
    pub fn load(home: &Home) -> Result<Self> {
        Self::load_or(home, || Self::last_good(home))
    }

    /// The same, where `last_good` gives the config that stands in.
    pub fn load_or(home: &Home, last_good: impl FnOnce() -> Option<Config>) -> Result<Self> {
        let (mut config, error) = match Self::of_file(home) {
            Ok(config) => (config, None),
            Err(error) => match last_good() {
                Some(config) => (config, Some(format!("{error:#}"))),
                None => return Err(error),
            },
        };
        let has_rules = || {
            !config.policy.rules.is_empty()
                || read(home).map_or(true, |text| rules::may_be_in(&text))
        };
        config.policy.unread_rules = error.clone().filter(|_| has_rules());
        if let Err(error) = pause::complete(home) {
            tracing::debug!("{error:#}");
        }
        config.policy.is_paused = pause::is_on(home);
        Ok(Self { config, error })
    }

    /// Reads the file, and keeps it if it is good. This blocks.
    fn of_file(home: &Home) -> Result<Config> {
        let mut text = read(home).ok();
        let kept = last_good::text(home);
        // The first half of a file that is being saved may be a good config that lacks the rules.
        for _ in 0..MAX_WAITS {
            if kept.is_none() || text == kept {
                break;
            }
            std::thread::sleep(SAVED_WITHIN);
            if std::mem::replace(&mut text, read(home).ok()) == text {
                break;
            }
        }
        let text = text.map_or_else(|| read(home), Ok)?;
        let config = Config::parse(&home.config, &text)?;
        if let Err(error) = last_good::keep(home, &text) {
            tracing::warn!("{error:#}");
        }
        Ok(config)
    }

    pub fn last_good(home: &Home) -> Option<Config> {
        last_good::config(home)
    }
}
