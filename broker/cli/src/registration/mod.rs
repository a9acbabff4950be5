//! The shim's entry in each agent's settings: finding it, making it and removing it.

mod agents;
pub mod hook;
mod json_file;
mod packaged;
mod toml_file;
mod undo;

use std::path::Path;
use std::process::{Command, Stdio};

use anyhow::{Context, Result, ensure};
use serde_json::{Map, Value, json};
use tabmux_daemon::store;
use tabmux_proto::home::{HOME_VARIABLE, Home};

use self::agents::Format;
pub use self::agents::{AGENTS, Agent, USUAL};
use crate::programs::{self, SHIM};

/// The server's name, which an agent's permission rules go by.
pub const NAME: &str = "tabmux";
const BOM: &str = "\u{feff}";

/// The program that an entry starts, if that is a shim.
pub fn shim_of(entry: &Value) -> Option<&str> {
    let command = &entry["command"];
    let program = command.get(0).unwrap_or(command).as_str()?.trim();
    Path::new(program)
        .file_stem()?
        .eq_ignore_ascii_case(SHIM)
        .then_some(program)
}

/// Leaves an entry alone that names its folder already.
fn add_workspace(args: &mut Value, variable: &str) -> Result<()> {
    if args.is_null() {
        *args = json!([]);
    }
    let args = args.as_array_mut().context("its args is not a list")?;
    let names_folder = |arg: &str| {
        ["--workspace", "--project"]
            .iter()
            .any(|flag| arg.trim().starts_with(flag))
    };
    if !args.iter().filter_map(Value::as_str).any(names_folder) {
        args.push(format!("--workspace={variable}").into());
    }
    Ok(())
}

fn with_bom_kept(text: &str, edit: impl FnOnce(&str) -> Result<String>) -> Result<String> {
    let (mark, text) = text.split_at(text.len() - text.trim_start_matches(BOM).len());
    Ok(mark.to_owned() + &edit(text)?)
}

impl Agent {
    pub fn is_installed(&self) -> bool {
        match self.program {
            Some(program) => which::which(program).is_ok(),
            None => (self.file)().parent().is_some_and(Path::is_dir),
        }
    }

    /// Whether it may have an entry, as it also may once it has been uninstalled.
    pub fn has_settings(&self) -> bool {
        self.is_installed() || (self.file)().exists()
    }

    /// The entry for our shim. All else that `old` has is kept.
    pub fn entry(&self, home: &Home, old: Option<&Value>) -> Result<Value> {
        let text = |path: &Path| {
            let text = path
                .to_str()
                .with_context(|| format!("{path:?} is not UTF-8"));
            text.map(Value::from)
        };
        let mut entry = old
            .cloned()
            .map_or_else(|| serde_json::from_str(self.blank), Ok)?;
        let command = &mut entry["command"];
        *(if command.is_array() {
            &mut command[0]
        } else {
            command
        }) = text(&programs::lasting(home, SHIM)?)?;
        if let Some(variable) = self.workspace {
            add_workspace(&mut entry["args"], variable)?;
        }
        if let Some(folder) = &home.custom {
            let env = &mut entry[self.env_key];
            ensure!(
                env.is_object() || env.is_null(),
                "its {} is not an object",
                self.env_key
            );
            env[HOME_VARIABLE] = text(folder)?;
        }
        Ok(entry)
    }

    /// Every server in its settings, by name.
    pub fn servers(&self) -> Result<Map<String, Value>> {
        let text = store::read(&(self.file)())?.unwrap_or_default();
        let servers = match self.format {
            Format::Toml => toml_file::servers(text.trim_start_matches(BOM), self.key),
            _ => json_file::servers(text.trim_start_matches(BOM), self.key),
        };
        let servers =
            servers.with_context(|| format!("{} can't be parsed", (self.file)().display()))?;
        Ok(servers.as_object().cloned().unwrap_or_default())
    }

    /// Changes our entry from `old` to `new`, where `None` is no entry.
    pub fn change(&self, home: &Home, old: Option<&Value>, new: Option<&Value>) -> Result<()> {
        if self.format == Format::JsonByCommand {
            return self.change_by_command(old, new);
        }
        let file = (self.file)();
        let edited = self.edited(&store::read(&file)?.unwrap_or_default(), new)?;
        undo::write(home, &file, &edited, old.is_some(), new.is_some())
    }

    fn edited(&self, text: &str, entry: Option<&Value>) -> Result<String> {
        with_bom_kept(text, |text| match self.format {
            Format::Toml => toml_file::edited(text, self.key, entry),
            _ => json_file::edited(text, self.key, entry),
        })
    }

    /// The command won't add over an entry. If adding then fails, the old one is put back.
    fn change_by_command(&self, old: Option<&Value>, new: Option<&Value>) -> Result<()> {
        let program = self.program.unwrap_or(self.name);
        let path = which::which(program)
            .ok()
            .with_context(|| format!("{program} is not on PATH"))?;
        let mcp = |verb: &str, entry: Option<&Value>| {
            let output = Command::new(&path)
                .args(["mcp", verb, "--scope", "user", NAME])
                .args(entry.map(Value::to_string))
                .stdin(Stdio::null())
                .output()
                .with_context(|| format!("can't run {program}"))?;
            let said = String::from_utf8_lossy(&output.stderr);
            ensure!(
                output.status.success(),
                "`{program} mcp {verb}` failed: {}",
                said.trim()
            );
            Ok(())
        };
        if old.is_some() {
            mcp("remove", None)?;
        }
        let added = new.map_or(Ok(()), |new| mcp("add-json", Some(new)));
        if added.is_err() && old.is_some() {
            mcp("add-json", old).context("the old entry was removed, and can't be put back")?;
        }
        added
    }

    /// What to paste into its settings.
    pub fn snippet(&self, home: &Home, old: Option<&Value>) -> Result<String> {
        let kept = old.filter(|old| self.format != Format::Toml && shim_of(old).is_some());
        let entry = self.entry(home, kept).or_else(|_| self.entry(home, None))?;
        Ok(match self.format {
            Format::Toml => self.edited("", Some(&entry))?.trim().to_owned(),
            _ => format!("{:#}", json!({ self.key: { NAME: entry } })),
        })
    }
}
