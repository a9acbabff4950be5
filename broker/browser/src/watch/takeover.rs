//! The time in which the person has a tab, and what is cleared away before its agent has it again.

use std::rc::Rc;
use std::time::Duration;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::spawn_local;
use tokio::time::{Instant, timeout};

use crate::bounds::origin_of;
use crate::cdp::text;
use crate::page::{AGENT, Page};
use crate::tab::{Tab, User};
use crate::task::Task;
use crate::tools::keys::editing_command;

/// How long a call that is running may take to end by itself.
const CALL_ENDS_WITHIN: Duration = Duration::from_secs(2);
const CLEARS_WITHIN: Duration = Duration::from_secs(10);
const HANDED_BACK: &str = "The person has used this tab since your last call, and handed it back.";

/// What the person does.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Input {
    /// These two hold the parameters of the browser's own command.
    Mouse(Value),
    Key(Value),
    /// Pasted or composed.
    Text(String),
    Go(String),
    Back,
    CloseWindow,
    /// To the open dialog. `None` dismisses it.
    Answer(Option<String>),
}

/// The tab is handed back when this is dropped.
pub struct Takeover {
    pub tab: Rc<Tab>,
    page: Rc<Page>,
    has_typed: bool,
    _beginning: Task,
}

impl Takeover {
    /// `None` if the tab has no page, or someone has it already.
    pub fn begin(tab: Rc<Tab>) -> Option<Self> {
        let page = tab.page().ok().filter(|_| tab.is_agents())?;
        tab.user.send_replace(User::Changing);
        let (its_tab, its_page) = (tab.clone(), page.clone());
        let beginning = async move {
            drop(timeout(CALL_ENDS_WITHIN, its_tab.turn.lock()).await);
            its_tab.user.send_replace(User::Person);
            its_page.lend();
        };
        Some(Self {
            tab,
            page,
            has_typed: false,
            _beginning: Task::spawn(beginning),
        })
    }

    pub fn has_lost_page(&self) -> bool {
        self.page.state().has_ended
    }

    pub fn pass_on(&mut self, input: Input) {
        if !self.page.state().is_lent {
            return;
        }
        self.has_typed |= match &input {
            Input::Key(event) => event["text"].as_str().is_some_and(|it| !it.is_empty()),
            Input::Answer(text) => text.as_ref().is_some_and(|it| !it.is_empty()),
            Input::Text(_) | Input::Go(_) => true,
            Input::Mouse(_) | Input::Back | Input::CloseWindow => false,
        };
        let front = self.page.clone().front();
        match input {
            Input::Mouse(event) => front.tell("Input.dispatchMouseEvent", event),
            Input::Key(mut event) => {
                let modifiers = event["modifiers"].as_u64().unwrap_or_default() as u8;
                let command = editing_command(text(&event["code"]), modifiers);
                if let Some(command) = command.filter(|_| event["type"] == "keyDown") {
                    event["commands"] = json!([command]);
                }
                front.tell("Input.dispatchKeyEvent", event);
            }
            Input::Text(text) => front.tell("Input.insertText", json!({ "text": text })),
            Input::Go(url) if origin_of(&url).is_some() => {
                front.tell("Page.navigate", json!({ "url": url }));
            }
            Input::Back => front.evaluate("history.back()"),
            Input::CloseWindow if !Rc::ptr_eq(&front, &self.page) => front.close(),
            Input::Answer(text) => front.end_dialog(text),
            Input::Go(_) | Input::CloseWindow => {}
        }
    }
}

impl Drop for Takeover {
    fn drop(&mut self) {
        let (tab, page, has_typed) = (self.tab.clone(), self.page.clone(), self.has_typed);
        tab.user.send_replace(User::Changing);
        spawn_local(async move {
            // What can't be cleared must not be shown.
            if timeout(CLEARS_WITHIN, clear(&page, has_typed))
                .await
                .is_err()
            {
                page.close();
            }
            page.state_mut().is_lent = false;
            page.state_mut().notes = vec![HANDED_BACK.to_owned()];
            tab.used_at.set(Instant::now().into());
            tab.user.send_replace(User::Agent);
            tab.review_origin().await;
            tab.save_soon();
        });
    }
}

/// Leaves nothing of what was typed in a field, a recording or the tab's history.
///
/// Emptying a field could have an app save it so. Loading the page anew changes nothing there, but
/// ends a login that is only in memory, so it is done only if a field may still hold something.
async fn clear(page: &Page, has_typed: bool) {
    let windows = std::mem::take(&mut page.state_mut().windows);
    windows.iter().for_each(|window| window.close());
    page.end_dialog(None);
    let command = json!({ "expression": format!("{AGENT}?.endTakeover({has_typed})"), "returnByValue": true });
    let is_clear = page.send("Runtime.evaluate", command).await;
    let is_clear = is_clear.is_ok_and(|answer| answer["result"]["value"] == true);
    if !has_typed {
        return;
    }
    let forget_history = || page.insist("Page.resetNavigationHistory", json!({}));
    if is_clear && page.state().frames.is_empty() {
        return forget_history().await;
    }
    // A question about leaving is now answered for the person.
    page.state_mut().is_lent = false;
    let (url, loads) = (page.state().url.clone(), page.state().loads);
    // A reload could send a form again, and going to the same fragment would only scroll.
    page.tell("Page.navigate", json!({ "url": "about:blank" }));
    page.until(|state| state.loads > loads && state.url == "about:blank" && !state.is_loading)
        .await;
    forget_history().await;
    page.state_mut().is_loading = true;
    page.tell("Page.navigate", json!({ "url": url }));
}
