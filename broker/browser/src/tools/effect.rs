//! Waiting for what a step has started, and telling the agent what came of it.

use std::time::Duration;

use anyhow::{Result, anyhow};
use serde_json::json;
use tabmux_core::json;
use tabmux_core::text::label;
use tokio::time::{Instant, timeout, timeout_at};

use super::Scene;
use crate::page::Page;

/// A dev server may compile a page as it is first asked for.
const LOADS_WITHIN: Duration = Duration::from_secs(45);
/// A request that takes longer may be a long poll, and the agent is told that it is under way.
const ANSWERS_WITHIN: Duration = Duration::from_secs(5);
/// After this many rounds of requests, timers are taken to be a poll's.
const ROUNDS_WITH_TIMERS: u32 = 3;

/// Waits for the document that is loading, if one is.
pub async fn await_document(page: &Page) -> Result<()> {
    while_loading(page, page.until(|state| !state.is_loading)).await
}

/// Gives a load its time, and stops it after that.
pub async fn while_loading<T>(page: &Page, load: impl Future<Output = T>) -> Result<T> {
    timeout(LOADS_WITHIN, load).await.map_err(|_| {
        page.tell("Page.stopLoading", json!({}));
        anyhow!(
            "The page did not load within {} s. Look at its server's output.",
            LOADS_WITHIN.as_secs()
        )
    })
}

/// Returns once the page has rendered all that followed from the step.
pub async fn settle(scene: &Scene<'_>) -> Result<()> {
    let (page, mut deadline) = (scene.page, None);
    let progress = || {
        let state = page.state();
        (
            state.loads,
            state.requests.ended,
            state.is_loading || state.requests.are_awaited(),
        )
    };
    // A page that reloads itself for ever must not hold the call.
    let end = Instant::now() + LOADS_WITHIN;
    for round in 0.. {
        await_document(page).await?;
        let (deadline, before) = (
            *deadline.get_or_insert_with(|| Instant::now() + ANSWERS_WITHIN),
            progress(),
        );
        let answered = page.until(|state| state.is_loading || !state.requests.are_awaited());
        if timeout_at(deadline.min(end), answered).await.is_err() || deadline < Instant::now() {
            break;
        }
        let Ok(origin) = scene.tab.readable(page).await else {
            return Ok(());
        };
        let seen = (before.0, progress().1, false);
        let rendered = page
            .run::<()>(&origin, "settle", json!([round < ROUNDS_WITH_TIMERS]))
            .await;
        if progress() == seen {
            return rendered;
        }
    }
    let left = page.state_mut().requests.stop_waiting();
    if !left.is_empty() {
        let left = json::text(&label(&left.join(", "), 300));
        page.note(format!(
            "These requests were not waited for any longer, and are still under way: {left}"
        ));
    }
    Ok(())
}

/// The notes, and then what is new in the page since its `begin`, or all of it if that was another document's.
pub async fn report(scene: &Scene<'_>, mut lines: Vec<String>) -> String {
    let page = scene.page;
    let notes = std::mem::take(&mut page.state_mut().notes);
    lines.extend(notes);
    let (room, load) = (
        lines.iter().map(String::len).sum::<usize>(),
        page.state().loads,
    );
    let status = page.state().status;
    let read = async {
        let changes = scene.run::<String>("report", json!([room, status])).await?;
        scene.tab.read_app(page).await?;
        Ok::<_, anyhow::Error>(changes)
    };
    match read.await {
        Ok(changes) => lines.push(changes),
        Err(_) if page.state().loads != load => {
            lines.push("The page keeps loading anew. Read it with page_text.".into())
        }
        Err(why) => lines.push(format!("{why:#}")),
    }
    lines.join("\n")
}
