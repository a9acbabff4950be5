//! The time in which the person has a tab, and what is cleared away before its agent has it again.

use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout};

use crate::bounds::origin_of;
use crate::cdp::text;
use crate::page::{AGENT, Page};
use crate::tab::{Tab, User};
use crate::task::Task;
use crate::tools::keys::editing_command;
use crate::tools::settle;

/// How long a call that is running may take to end by itself.
const CALL_ENDS_WITHIN: Duration = Duration::from_secs(2);
const LOOK_EVERY: Duration = Duration::from_millis(20);
/// For each part of handing back but a load, which has its usual time.
const PATIENCE: Duration = Duration::from_secs(10);
const HANDED_BACK: &str = "The person took this tab over, and has handed it back.";

/// Resolves once the page has handled an input.
type Handled = Pin<Box<dyn Future<Output = Result<Value>>>>;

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
    last_input: Option<Handled>,
    _beginning: Task,
}

impl Takeover {
    /// `None` if the tab has no page, or someone has it already.
    pub fn begin(tab: Rc<Tab>) -> Option<Self> {
        let page = tab.page().ok().filter(|_| tab.is_agents())?;
        tab.user.send_replace(User::Changing);
        let (its_tab, its_page) = (tab.clone(), page.clone());
        let beginning = async move {
            let end = Instant::now() + CALL_ENDS_WITHIN;
            while its_tab.calls.borrow().is_any_running() && Instant::now() < end {
                sleep(LOOK_EVERY).await;
            }
            its_tab.user.send_replace(User::Person);
            its_page.lend();
            its_page.state_mut().requests.begin_step();
        };
        Some(Self {
            tab,
            page,
            has_typed: false,
            last_input: None,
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
        let mut dispatch =
            |method, event| self.last_input = Some(Box::pin(front.ask(method, event)));
        match input {
            Input::Mouse(event) => dispatch("Input.dispatchMouseEvent", event),
            Input::Key(mut event) => {
                let modifiers = event["modifiers"].as_u64().unwrap_or_default() as u8;
                let command = editing_command(text(&event["code"]), modifiers);
                if let Some(command) = command.filter(|_| event["type"] == "keyDown") {
                    event["commands"] = json!([command]);
                }
                dispatch("Input.dispatchKeyEvent", event);
            }
            Input::Text(text) => dispatch("Input.insertText", json!({ "text": text })),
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
        let last_input = self.last_input.take();
        tab.user.send_replace(User::Changing);
        spawn_local(async move {
            let finish = async {
                // A login that was only just sent must go through, and then be cleared away too.
                if let Some(handled) = last_input {
                    let _ = timeout(PATIENCE, handled).await;
                }
                let _ = settle(&tab, &page).await;
                page.close_windows();
                // What can't be cleared must not be shown.
                if timeout(PATIENCE, clear(&page, has_typed)).await.is_err() && has_typed {
                    page.close();
                }
                let _ = settle(&tab, &page).await;
            };
            tokio::select! {
                () = finish => {}
                () = turn_down_dialogs(&page) => {}
            }
            page.close_windows();
            page.state_mut().is_lent = false;
            page.state_mut().notes = vec![HANDED_BACK.to_owned()];
            page.evaluate(&format!("{AGENT}?.endTakeover()"));
            tab.give_to_agent(&page).await;
        });
    }
}

/// Confirms nothing on the person's behalf but leaving the page. Returns once the page has ended.
async fn turn_down_dialogs(page: &Page) {
    while !page.state().has_ended {
        let dialog = page.state_mut().dialog.take();
        if let Some(dialog) = dialog {
            page.end_dialog((dialog.kind == "beforeunload").then(String::new));
        }
        page.until(|state| state.dialog.is_some()).await;
    }
}

/// Leaves nothing of what was typed in a field, a recording or the tab's history.
///
/// Emptying a field could have an app save it so. Loading the page anew changes nothing there, but
/// ends a login that is only in memory, so it is done only if a field may still hold something.
async fn clear(page: &Page, has_typed: bool) {
    if !has_typed {
        return;
    }
    let command =
        json!({ "expression": format!("{AGENT}?.forgetTyping()"), "returnByValue": true });
    let answer = page.send("Runtime.evaluate", command).await;
    let forget_history = || page.insist("Page.resetNavigationHistory", json!({}));
    if answer.is_ok_and(|it| it["result"]["value"] == true) && page.state().frames.is_empty() {
        return forget_history().await;
    }
    let (url, loads) = (page.state().url.clone(), page.state().loads);
    // A reload could send a form again, and going to the same fragment would only scroll.
    page.tell("Page.navigate", json!({ "url": "about:blank" }));
    page.until(|state| state.loads > loads && state.url == "about:blank" && !state.is_loading)
        .await;
    forget_history().await;
    page.state_mut().is_loading = true;
    page.tell("Page.navigate", json!({ "url": url }));
}
