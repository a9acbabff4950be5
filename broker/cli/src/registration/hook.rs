//! The hook in Claude Code's settings through which a comment wakes an idle session.

use std::path::Path;

use anyhow::{Context, Result};
use jsonc_parser::cst::{CstArray, CstObject};
use serde_json::json;
use tabmux_daemon::store;
use tabmux_proto::home::{HOME_VARIABLE, Home};

use super::{json_file, undo, with_bom_kept};
use crate::programs::{self, SHIM};

/// A session is idle before its first turn, and after each.
const EVENTS: [&str; 2] = ["SessionStart", "Stop"];
const FLAG: &str = "--wake";
/// 23 days. A JavaScript timer holds little more.
const TIMEOUT_S: u32 = 2_000_000;

/// Adds the hook or takes it out, and tells whether that changes the file.
pub fn change(home: &Home, file: &Path, remove: bool, dry_run: bool) -> Result<bool> {
    let command = (!remove).then(|| command(home)).transpose()?;
    let text = store::read(file)?.unwrap_or_default();
    let edit = |command| {
        with_bom_kept(&text, |text| edited(text, command))
            .with_context(|| format!("{} can't be parsed", file.display()))
    };
    let new = edit(command.as_deref())?;
    if new != text && !dry_run {
        undo::write(home, file, &new, edit(None)? != text, !remove)?;
    }
    Ok(new != text)
}

/// A line for `sh`. It runs nothing if the shim is gone, or is of a release without the flag: that
/// one would exit with 2, and so start turn after turn. `exec` leaves no shell waiting.
fn command(home: &Home) -> Result<String> {
    let quoted = |path: &Path| -> Result<String> {
        let text = path.to_str().context(format!("{path:?} is not UTF-8"))?;
        Ok(shlex::try_quote(text)?.into_owned())
    };
    let shim = quoted(&programs::lasting(home, SHIM)?)?;
    let export = match &home.custom {
        Some(folder) => format!("export {HOME_VARIABLE}={}; ", quoted(folder)?),
        None => String::new(),
    };
    Ok(format!(
        "case $({shim} --help 2>/dev/null) in *{FLAG}*) {export}exec {shim} {FLAG};; esac"
    ))
}

/// The text with our hooks running `command`, or taken out. All else that they have is kept.
fn edited(text: &str, command: Option<&str>) -> Result<String> {
    let (root, events) = json_file::parse(text, "hooks", &EVENTS)?;
    let mut had_ours = false;
    for event in EVENTS {
        let ours = events.array_value(event).map_or(Vec::new(), find_ours);
        had_ours |= !ours.is_empty();
        match command {
            Some(command) if ours.is_empty() => {
                let hook = json!({ "type": "command", "command": command, "asyncRewake": true, "timeout": TIMEOUT_S });
                let groups = events.array_value_or_create(event);
                let groups = groups.with_context(|| format!("hooks.{event} is not a list"))?;
                groups.append(json_file::input(&json!({ "hooks": [hook] })));
            }
            Some(command) => {
                for (_, hook) in ours {
                    json_file::set(&hook, "command", &command.into());
                }
            }
            None => {
                for (group, hook) in ours {
                    hook.remove();
                    if is_empty_list(&group, "hooks") {
                        group.remove();
                    }
                    if let Some(list) = events.get(event).filter(|_| is_empty_list(&events, event))
                    {
                        list.remove();
                    }
                }
            }
        }
    }
    Ok(match had_ours || command.is_some() {
        true => root.to_string(),
        false => text.to_owned(),
    })
}

/// Each of our hooks, with the group that it is in.
fn find_ours(groups: CstArray) -> Vec<(CstObject, CstObject)> {
    let objects = |list: CstArray| {
        list.elements()
            .into_iter()
            .filter_map(|item| item.as_object())
    };
    let is_ours = |hook: &CstObject| {
        let hook = hook.to_serde_value().unwrap_or_default();
        let command = hook["command"].as_str().unwrap_or_default();
        command.contains(SHIM) && command.contains(FLAG)
    };
    objects(groups)
        .flat_map(|group| {
            let hooks = group.array_value("hooks").into_iter().flat_map(objects);
            hooks.filter(is_ours).map(move |hook| (group.clone(), hook))
        })
        .collect()
}

fn is_empty_list(object: &CstObject, key: &str) -> bool {
    object
        .array_value(key)
        .is_some_and(|list| list.elements().is_empty())
}
