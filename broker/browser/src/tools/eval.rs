//! `page_eval`.

use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use serde::Deserialize;
use serde_json::{Value, json};
use tabmux_core::text::label;
use tokio::time::timeout;

use super::Scene;
use crate::page::{AGENT, Page, only_at, thrown};

const ENDS_WITHIN: Duration = Duration::from_secs(30);
const GROUP: &str = "page_eval";

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    script: String,
}

/// Gives the `result` message.
pub async fn run(scene: &Scene<'_>, id: &str, Args { script }: Args) -> Result<String> {
    let (page, guard) = (scene.page, only_at(&scene.origin().await?));
    // At the start of a statement, an object would be read as a block.
    let script = match script.trim() {
        object if object.starts_with('{') && object.ends_with('}') && !object.contains(';') => {
            format!("({object})")
        }
        statements => statements.to_owned(),
    };
    let evaluate = async {
        // As in the browser's console, `await` works at the top, and a name may be declared again.
        let command = json!({ "expression": guard + "undefined;" + &script, "replMode": true, "awaitPromise": true, "objectGroup": GROUP });
        let answer = page.send("Runtime.evaluate", command).await?;
        if let Some(thrown) = thrown(&answer) {
            bail!("The script threw: {}", label(&thrown, 2000));
        }
        let value = &answer["result"];
        if let Some(object) = value.get("objectId") {
            let function =
                format!("function (id) {{ 'use strict'; return {AGENT}.describeValue(id, this) }}");
            let command = json!({ "objectId": object, "functionDeclaration": function, "arguments": [{ "value": id }], "awaitPromise": true, "returnByValue": true });
            return Page::outcome(page.send("Runtime.callFunctionOn", command).await?);
        }
        // A primitive needs no page, which the script may have left.
        let mut message = json!({ "type": "result", "id": id, "ok": true });
        let given: Option<&Value> = value.get("value").or(value.get("unserializableValue"));
        given.inspect(|&given| message["value"] = given.clone());
        Ok(message.to_string())
    };
    let outcome = timeout(ENDS_WITHIN, evaluate).await;
    page.tell(
        "Runtime.releaseObjectGroup",
        json!({ "objectGroup": GROUP }),
    );
    outcome.map_err(|_| {
        anyhow!(
            "The script's promise did not settle within {} s.",
            ENDS_WITHIN.as_secs()
        )
    })?
}
