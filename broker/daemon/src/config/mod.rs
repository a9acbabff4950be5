//! `config.toml`: its keys, their defaults, and errors that name the file, the line and the key.

pub mod edit;
mod in_force;
mod last_good;
pub mod rules;

use std::collections::{BTreeSet, HashSet};
use std::ops::{Range, RangeInclusive};
use std::path::{Path, PathBuf};
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use tabmux_core::adapters::rawgrid;
use tabmux_core::model::Origin;
use tabmux_core::policy::Policy;
use tabmux_core::text::label;
use tabmux_proto::home::Home;
use toml_edit::{Document, Item, Table, TomlError};

pub use self::in_force::InForce;

/// In the state folder. Held while the config or the pause is changed.
pub(crate) const LOCK: &str = "config.lock";
/// For the person alone. An agent is told the error, but not how to lift the rules.
pub const FOR_DEFAULTS: &str =
    "For the defaults, save it with only a comment, such as `# defaults`.";
const KEYS: &str = "allowed_origins, allow_dev_servers, denied_origins, rawgrid_origins, session_ports, hub_port, relay_ports, \
                    call_timeout_s, reconnect_grace_s, idle_exit_s, heartbeat_s, browser, browser_idle_s, comments and rules";
const RAWGRID_SITE: &str = "https://fanoflix.github.io";
/// md builder's own dev server has these, and so has every other Vite project.
const RAWGRID_DEV_SERVER: [&str; 2] = ["http://localhost:5173", "http://127.0.0.1:5173"];
const BOM: &str = "\u{feff}";
const A_YEAR: f64 = 365.0 * 86_400.0;

/// The config, with a default for each key that the file leaves out.
#[derive(Clone, Debug, PartialEq)]
pub struct Config {
    /// The part that a running broker reloads.
    pub policy: Policy,
    pub session_ports: RangeInclusive<u16>,
    pub hub_port: u16,
    pub relay_ports: RangeInclusive<u16>,
    pub call_timeout: Duration,
    pub reconnect_grace: Duration,
    pub idle_exit: Duration,
    pub heartbeat: Duration,
    /// The program for private tabs, by its path or its name.
    pub browser: Option<PathBuf>,
    pub browser_idle: Duration,
}

/// What is wrong with a value, and where, if that is narrower than the whole value.
type Fault = (String, Option<Range<usize>>);

impl Default for Config {
    fn default() -> Self {
        let dev_server = RAWGRID_DEV_SERVER.iter().flat_map(|origin| origin.parse());
        Self {
            policy: Policy {
                groups: [(
                    rawgrid::KIND.to_owned(),
                    dev_server.clone().chain(RAWGRID_SITE.parse()).collect(),
                )]
                .into(),
                only_on_request: dev_server.collect(),
                ..Policy::default()
            },
            session_ports: 47821..=47830,
            hub_port: 47820,
            relay_ports: 9333..=9348,
            call_timeout: Duration::from_secs(120),
            reconnect_grace: Duration::from_secs(30),
            idle_exit: Duration::from_secs(600),
            heartbeat: Duration::from_secs(15),
            browser: None,
            browser_idle: Duration::from_secs(1800),
        }
    }
}

impl Config {
    /// Reads the file, which need not exist until it has had a setting.
    pub fn load(home: &Home) -> Result<Self> {
        Self::parse(&home.config, &read(home)?)
    }

    /// `path` is only named in errors.
    pub fn parse(path: &Path, text: &str) -> Result<Self> {
        let place = |span| format!("{}, line {}", path.display(), line_of(text, span));
        let document = Document::parse(text)
            .map_err(|error| anyhow!("{}: {}", place(error.span()), explain(text, &error)))?;
        let (mut config, mut seen) = (Self::default(), HashSet::new());
        for (key, item) in document.iter() {
            let name = normal(key);
            let outcome = if seen.insert(name.clone()) {
                config.set(&name, item)
            } else {
                fault("it is set twice")
            };
            if let Err((reason, span)) = outcome {
                let span = span.or_else(|| document.key(key)?.span());
                bail!("{}: {}: {reason}", place(span), label(key, 80));
            }
        }
        if config.session_ports.contains(&config.hub_port) {
            let key = document
                .iter()
                .find(|(key, _)| matches!(&*normal(key), "hub_port" | "session_ports"));
            let span = key.and_then(|(_, item)| item.span());
            bail!(
                "{}: hub_port, {}, is one of session_ports",
                place(span),
                config.hub_port
            );
        }
        Ok(config)
    }

    fn set(&mut self, key: &str, item: &Item) -> Result<(), Fault> {
        match key {
            "allowed_origins" => self.policy.allowed = origins(item)?,
            "denied_origins" => self.policy.denied = origins(item)?,
            "rawgrid_origins" => {
                self.policy
                    .groups
                    .insert(rawgrid::KIND.to_owned(), origins(item)?);
                self.policy.only_on_request.clear();
            }
            "allow_dev_servers" => match item.as_bool() {
                Some(allows) => self.policy.allows_dev_servers = allows,
                None => return fault("expected true or false, without quotes"),
            },
            "comments" => match item.as_bool() {
                Some(is_on) => self.policy.hides_comments = !is_on,
                None => return fault("expected true or false, without quotes"),
            },
            "rules" => self.policy.rules = rules::read(item)?,
            "session_ports" => self.session_ports = ports(item)?,
            "relay_ports" => self.relay_ports = ports(item)?,
            "hub_port" => self.hub_port = port(item.as_integer())?,
            "call_timeout_s" => self.call_timeout = seconds(item, 0.01)?,
            "reconnect_grace_s" => self.reconnect_grace = seconds(item, 0.0)?,
            "idle_exit_s" => self.idle_exit = seconds(item, 0.01)?,
            "heartbeat_s" => self.heartbeat = seconds(item, 0.01)?,
            "browser" => match item.as_str().map(str::trim) {
                Some(program) if !program.is_empty() => self.browser = Some(program.into()),
                _ => return fault("expected a program's path or name, in quotes"),
            },
            "browser_idle_s" => self.browser_idle = seconds(item, 0.01)?,
            _ => return fault(&format!("there is no such key; the keys are {KEYS}")),
        }
        Ok(())
    }
}

/// The file's text. A save, a checkout or a full disk can leave it missing or empty for any length of
/// time, so that means the defaults only where no setting would be lost.
fn read(home: &Home) -> Result<String> {
    let text = crate::store::read(&home.config)?;
    let is_blank = |text: &str| text.trim_start_matches(BOM).trim().is_empty();
    let is_broken_link = |path: &&Path| path.is_symlink() && !path.exists();
    if text.is_none()
        && let Some(link) = home.config.ancestors().find(is_broken_link)
    {
        let target = crate::store::target(link);
        bail!(
            "{} is a link to {}, which is missing",
            link.display(),
            target.display()
        );
    }
    if text.as_deref().is_none_or(is_blank) && last_good::had_settings(home) {
        let state = text.map_or("missing", |_| "empty");
        bail!("{} is {state}", home.config.display());
    }
    Ok(text.unwrap_or_default())
}

/// The text of an edited document, with the byte order mark and the line ends of the `original`.
pub fn render(document: &toml_edit::DocumentMut, original: &str) -> String {
    let mark = if original.starts_with(BOM) { BOM } else { "" };
    let text = format!("{mark}{document}");
    match original.contains("\r\n") {
        true => text.replace("\r\n", "\n").replace('\n', "\r\n"),
        false => text,
    }
}

/// The number of the line on which a span starts.
pub fn line_of(text: &str, span: Option<Range<usize>>) -> usize {
    1 + text[..span.map_or(0, |span| span.start)]
        .matches('\n')
        .count()
}

/// Pasting brings in characters that can't be told from the real thing on a screen.
/// One is named as the cause if its line would parse without them.
fn explain(text: &str, error: &TomlError) -> String {
    let line = line_of(text, error.span());
    let source = text.lines().nth(line - 1).unwrap_or_default();
    let plain = text
        .replace('\u{a0}', " ")
        .replace(['“', '”'], "\"")
        .replace(['‘', '’'], "'");
    let parses_without = Document::parse(&*plain)
        .err()
        .is_none_or(|error| line_of(&plain, error.span()) != line);
    let cause = match source
        .chars()
        .find(|c| parses_without && "\u{a0}“”‘’".contains(*c))
    {
        Some('\u{a0}') => "a no-break space is not a space to TOML",
        Some(_) => "a curly quote is not a quote to TOML",
        None => error.message().trim(),
    };
    format!("{cause}, in `{}`", label(source, 80))
}

fn normal(key: &str) -> String {
    key.trim().to_ascii_lowercase()
}

/// A key as the person wrote it, or `name` if the table lacks it.
fn written(table: &Table, name: &str) -> String {
    let mut keys = table.iter().map(|(key, _)| key);
    keys.find(|key| normal(key) == name)
        .unwrap_or(name)
        .to_owned()
}

fn fault<T>(reason: &str) -> Result<T, Fault> {
    Err((reason.to_owned(), None))
}

fn origins(item: &Item) -> Result<BTreeSet<Origin>, Fault> {
    let expected = r#"expected a list of origins, such as ["http://localhost:3000"]"#;
    let Some(list) = item.as_array() else {
        return fault(expected);
    };
    let one = |value: &toml_edit::Value| {
        value
            .as_str()
            .map_or_else(|| Err(expected.to_owned()), str::parse)
    };
    list.iter()
        .map(|value| one(value).map_err(|reason| (reason, value.span())))
        .collect()
}

fn port(number: Option<i64>) -> Result<u16, Fault> {
    match number.map(u16::try_from) {
        Some(Ok(port @ 1..)) => Ok(port),
        _ => fault("a port is a whole number from 1 to 65535, without quotes"),
    }
}

fn ports(item: &Item) -> Result<RangeInclusive<u16>, Fault> {
    match item
        .as_array()
        .map(|list| list.iter().map(|n| port(n.as_integer())).collect())
        .transpose()?
    {
        Some::<Vec<_>>(none) if none.is_empty() => Ok(RangeInclusive::new(1, 0)),
        Some(both) if both.len() == 2 && both[0] <= both[1] => Ok(both[0]..=both[1]),
        _ => fault("expected the first and the last port, such as [47821, 47830], or [] for none"),
    }
}

fn seconds(item: &Item, least: f64) -> Result<Duration, Fault> {
    match item
        .as_float()
        .or(item.as_integer().map(|whole| whole as f64))
    {
        Some(seconds) if (least..=A_YEAR).contains(&seconds) => {
            Ok(Duration::from_secs_f64(seconds))
        }
        _ => fault(&format!(
            "expected a number of seconds from {least} to {A_YEAR}, without quotes"
        )),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn parse(text: &str) -> Result<Config, String> {
        Config::parse(Path::new("c.toml"), text).map_err(|error| error.to_string())
    }

    #[test]
    fn a_file_as_people_save_it_reads_like_a_clean_one() {
        let clean = parse("hub_port = 4000\nallowed_origins = [\"https://a.example\"]\n").unwrap();
        assert_eq!(
            (clean.hub_port, &clean.policy.allowed),
            (4000, &["https://a.example".parse().unwrap()].into())
        );
        let saved =
            "\u{feff}  Hub_Port=4000 \r\n\r\nallowed_origins = [ ' HTTPS://A.example:443/ ', ]";
        assert_eq!(parse(saved).unwrap(), clean);
    }

    #[test]
    fn a_fault_names_the_file_the_line_and_the_key() {
        for (text, start) in [
            (
                "\n\nhub_prot = 1",
                "c.toml, line 3: hub_prot: there is no such key",
            ),
            (
                "# é\n[extra]\na = 1",
                "c.toml, line 2: extra: there is no such key",
            ),
            ("hub_port = \"80\"", "c.toml, line 1: hub_port: a port is"),
            (
                "hub_port = 1\nHUB_PORT = 2",
                "c.toml, line 2: HUB_PORT: it is set twice",
            ),
            (
                "\nhub_port = 47825",
                "c.toml, line 2: hub_port, 47825, is one of session_ports",
            ),
            (
                "session_ports = [9, 2]",
                "c.toml, line 1: session_ports: expected the first",
            ),
            (
                "\nhub_port = “1”",
                "c.toml, line 2: a curly quote is not a quote to TOML, in `hub_port",
            ),
            ("\nhub_port = 1 2", "c.toml, line 2: "),
            (
                "idle_exit_s = nan",
                "c.toml, line 1: idle_exit_s: expected a number",
            ),
            (
                "allowed_origins = [\n'https://a.example',\n'*']",
                "c.toml, line 3: allowed_origins: \"*\" is not",
            ),
        ] {
            let error = parse(text).unwrap_err();
            assert!(error.starts_with(start), "{error}");
        }
    }

    #[test]
    fn a_pasted_character_is_named_only_where_it_is_the_cause() {
        for (text, cause) in [
            ("hub_port =\u{a0}1", Some("a no-break space")),
            (
                "\u{a0}hub_port\u{a0}= 1\u{a0}\nidle_exit_s = 1 2",
                Some("a no-break space"),
            ),
            (
                "allowed_origins = [\n‘http://a.example’,\n]",
                Some("a curly quote"),
            ),
            (
                "allowed_origins = [\"http://a.example”]",
                Some("a curly quote"),
            ),
            ("hub_port = 1 2 # don’t", None),
            ("allowed_origins = [\"a\u{a0}b\"] 2", None),
        ] {
            let error = parse(text).unwrap_err();
            assert_eq!(
                ["a no-break space", "a curly quote"]
                    .into_iter()
                    .find(|c| error.contains(c)),
                cause,
                "{error}"
            );
        }
    }
}
