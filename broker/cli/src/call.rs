//! `tabmux tools` and `tabmux call`.

use anyhow::{Context, Result, ensure};
use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::value::RawValue;
use serde_json::{Value, json};
use tabmux_daemon::results;
use tabmux_proto::home::Home;

use super::print::{self, say, table};
use super::session::Session;
use tabmux_core::json::{self, RawObject};
use tabmux_core::text::label;

pub fn list(home: &Home, client: Option<String>, json: bool) -> Result<()> {
    let answer = Session::open(home)?.call("list_client_tools", &json!({ "client": client }))?;
    ensure!(
        !answer.is_error,
        "no tab or viewer in reach has that id; `tabmux status` lists them, and a dev server's is reached from inside its project"
    );
    let tools: Vec<Value> = serde_json::from_str(&answer.text)
        .ok()
        .context(answer.text)?;
    let row = |tool: &Value| {
        let effect = if tool["annotations"]["readOnlyHint"] == true {
            "reads"
        } else {
            "changes"
        };
        let text = |key: &str| tool[key].as_str().unwrap_or_default().to_owned();
        [
            text("name"),
            effect.to_owned(),
            text("rule"),
            label(&text("description"), 80),
        ]
    };
    if json {
        print::json(&tools);
    } else if tools.is_empty() {
        say(
            "No shared tab or viewer offers a tool. A tab that claims a session serves only that one, and a dev server's is reached from inside its project.",
        );
    } else {
        table(
            ["TOOL", "EFFECT", "RULE", "DESCRIPTION"],
            tools.iter().map(row),
        );
        let status = crate::status::fetch(home)?;
        if status.paused {
            say(format!("\n{}", crate::status::PAUSED));
        }
        if status.config_error.is_some() {
            say("\nThe config is broken; `tabmux status` says what holds meanwhile.");
        }
    }
    Ok(())
}

pub fn run(
    home: &Home,
    tool: &str,
    arguments: Option<String>,
    client: Option<String>,
    json: bool,
) -> Result<bool> {
    let arguments: &RawValue = serde_json::from_str(arguments.as_deref().unwrap_or("{}"))
        .context("the arguments are not JSON")?;
    ensure!(
        json::is_object(arguments),
        r#"the arguments must be a JSON object, such as '{{"text": "Hello"}}'"#
    );
    let (name, client) = (json::raw(tool.trim()), json::raw(&client));
    let call = RawObject::from([
        ("name".into(), &*name),
        ("arguments".into(), arguments),
        ("client".into(), &*client),
    ]);
    let answer = Session::open(home)?.call("call_client_tool", &call)?;
    match (json, answer.is_error) {
        (true, _) => print::json_line(&answer.raw),
        (false, true) => anyhow::bail!(answer.text),
        (false, false) => {
            say(&answer.text);
            save_pictures(home, &answer.raw)?;
        }
    }
    Ok(!answer.is_error)
}

/// An agent with only a shell can look at a file.
fn save_pictures(home: &Home, result: &RawValue) -> Result<()> {
    let result: Value = serde_json::from_str(result.get())?;
    for block in result["content"].as_array().into_iter().flatten() {
        let kind = block["mimeType"]
            .as_str()
            .and_then(|it| it.strip_prefix("image/"));
        if let (Some(kind @ ("png" | "jpeg" | "gif" | "webp")), Some(data)) =
            (kind, block["data"].as_str())
        {
            let file = results::save(home, kind, &BASE64_STANDARD.decode(data)?)?;
            eprintln!("The picture is in {}", file.display());
        }
    }
    Ok(())
}
