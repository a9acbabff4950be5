//! The tools of a session's own tab.

mod act;
mod effect;
mod eval;
mod input;
pub mod keys;
mod open;
mod screenshot;

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tabmux_core::json;
use tabmux_core::model::Origin;
use tokio::sync::MutexGuard;

use crate::page::Page;
use crate::tab::{Tab, User};

const TAKEN_OVER: &str = "The person has taken over this tab, for instance to log in. Wait until they hand it back: do other work or end your turn, and read the page before you go on.";

/// A call whose arguments are sound, and the origin for which the person's rules are applied to it.
pub struct Plan {
    tool: Tool,
    origin: Option<Origin>,
    /// What the person is shown of it.
    step: String,
}

enum Tool {
    Open(open::Open),
    Act(act::Args),
    Screenshot(screenshot::Args),
    Eval(eval::Args),
    /// A reading tool or one of the app's own, which the page's script runs.
    InPage(String, Value),
}

/// This changes nothing in the page.
pub async fn plan(tab: &Rc<Tab>, tool: String, args: Value) -> Result<Plan> {
    ensure!(tab.is_agents(), "Nothing was run. {TAKEN_OVER}");
    let step = match &*tool {
        "page_open" => "open the page".to_owned(),
        "page_act" => "act".to_owned(),
        "page_screenshot" => "take a screenshot".to_owned(),
        "page_eval" => "run a script".to_owned(),
        "page_text" => "read the page".to_owned(),
        "page_console" => "read the console".to_owned(),
        "page_network" => "read the requests".to_owned(),
        name => format!("call {name}"),
    };
    let tool = read_tool(tab, tool, args).await.inspect_err(|why| {
        tab.begin_step(&step);
        tab.fail_step(why);
    })?;
    let origin = tab.origin();
    Ok(Plan { tool, origin, step })
}

async fn read_tool(tab: &Tab, name: String, args: Value) -> Result<Tool> {
    Ok(match &*name {
        "page_open" => Tool::Open(open::plan(tab, read(args)?).await?),
        "page_act" => Tool::Act(read::<act::Args>(args)?.checked()?),
        "page_screenshot" => Tool::Screenshot(read(args)?),
        "page_eval" => Tool::Eval(read(args)?),
        _ => Tool::InPage(name, args),
    })
}

fn read<T: DeserializeOwned>(args: Value) -> Result<T> {
    serde_json::from_value(args)
        .context("Nothing was run, as the arguments are not as the tool's schema has them")
}

/// Gives the `result` message.
pub async fn run(tab: &Rc<Tab>, id: &str, plan: Plan) -> Result<Vec<u8>> {
    let (turn, mut user) = (tab.turn.lock().await, tab.user.subscribe());
    tab.begin_step(&plan.step);
    if let Err(why) = check(tab, &plan.tool).await {
        tab.fail_step(&why);
        return Ok(refusal(id, &why));
    }
    tokio::select! {
        biased;
        _ = user.wait_for(|&user| user == User::Person) => {
            tab.cancel(id.to_owned());
            bail!("Outcome unknown: this was given up while it ran. {TAKEN_OVER}")
        }
        result = run_in_turn(tab, id, plan, turn) => result.inspect_err(|why| tab.fail_step(why)),
    }
}

/// Fails if the tool can't begin.
async fn check(tab: &Tab, tool: &Tool) -> Result<()> {
    ensure!(tab.is_agents(), "Nothing was run. {TAKEN_OVER}");
    if matches!(tool, Tool::Open(_)) {
        return Ok(());
    }
    let page = tab.page()?;
    // Where the agent may not read, the step `back` still works.
    if !matches!(tool, Tool::Act(_)) && !page.state().is_loading {
        tab.readable(&page).await?;
    }
    Ok(())
}

async fn run_in_turn(
    tab: &Rc<Tab>,
    id: &str,
    Plan { tool, origin, .. }: Plan,
    turn: MutexGuard<'_, ()>,
) -> Result<Vec<u8>> {
    let text = |text: String| {
        json::bytes(&json!({ "type": "result", "id": id, "ok": true, "value": text }))
    };
    if let Tool::Open(open) = tool {
        return open::run(tab, open).await.map(text);
    }
    let page = tab.page()?;
    page.state_mut().readable.clone_from(&origin);
    let scene = Scene {
        tab,
        page: &page,
        origin,
    };
    effect::await_document(&page).await?;
    Ok(match tool {
        Tool::Open(_) => unreachable!("it has returned above"),
        Tool::Act(args) => text(act::run(&scene, args).await?),
        Tool::Eval(args) => eval::run(&scene, id, args).await?.into(),
        Tool::Screenshot(args) => {
            let content = screenshot::run(&scene, args).await?;
            json::bytes(
                &json!({ "type": "result", "id": id, "ok": true, "result": { "content": content } }),
            )
        }
        Tool::InPage(name, args) => {
            // An app's tool may wait for what a later call does.
            drop(turn);
            scene
                .run::<String>("runTool", json!([id, name, args]))
                .await?
                .into()
        }
    })
}

/// Waits for what was last done in a page, as a step does.
pub async fn settle(tab: &Tab, page: &Page) -> Result<()> {
    effect::settle(&Scene {
        tab,
        page,
        origin: None,
    })
    .await
}

pub fn failure(id: &str, error: &anyhow::Error) -> Vec<u8> {
    json::bytes(&json!({ "type": "result", "id": id, "ok": false, "error": format!("{error:#}") }))
}

/// The same for a call of which nothing ran.
pub fn refusal(id: &str, error: &anyhow::Error) -> Vec<u8> {
    let error = format!("{error:#}");
    json::bytes(&json!({ "type": "result", "id": id, "ok": false, "ran": false, "error": error }))
}

/// The page that a call runs in.
struct Scene<'a> {
    tab: &'a Tab,
    page: &'a Page,
    /// The one that the call was allowed for.
    origin: Option<Origin>,
}

impl Scene<'_> {
    /// The page's origin, if the call may go on there.
    async fn origin(&self) -> Result<Origin> {
        let origin = self.tab.readable(self.page).await?;
        ensure!(
            self.origin.as_ref() == Some(&origin),
            "The tab has gone on to {origin}. Make a new call to work there."
        );
        Ok(origin)
    }

    /// Runs a function of the page's script.
    async fn run<T: DeserializeOwned>(&self, function: &str, args: Value) -> Result<T> {
        let load = self.page.state().loads;
        let outcome = self.page.run(&self.origin().await?, function, args).await;
        outcome.map_err(|error| match self.page.state() {
            state if state.is_loading || state.loads != load => {
                anyhow::anyhow!("Outcome unknown: the page reloaded or navigated away meanwhile. Read it before you try again.")
            }
            _ => error,
        })
    }
}
