//! The time in which the person has a tab, and what is cleared away before its agent has it again.

use std::pin::Pin;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep, timeout};
use url::Url;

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
    /// The page is to be handed back as it is, though it may remember what was typed.
    KeepPage,
    /// To the open dialog. `None` dismisses it.
    Answer(Option<String>),
}

/// The tab is handed back when this is dropped.
pub struct Takeover {
    pub tab: Rc<Tab>,
    page: Rc<Page>,
    typing: Typing,
    last_input: Option<Handled>,
    _beginning: Task,
}

/// Where the person has typed.
#[derive(Default)]
struct Typing {
    /// Anywhere, also in a window or at a provider.
    has_any: bool,
    /// The last load of the tab's own page that got some. Its script may remember that.
    load: Option<u64>,
    /// The last address, which may be a login link.
    address: Option<String>,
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
            typing: Typing::default(),
            last_input: None,
            _beginning: Task::spawn(beginning),
        })
    }

    pub fn has_lost_page(&self) -> bool {
        self.page.state().has_ended
    }

    /// Whether handing back would load the page anew.
    pub fn would_reload(&self) -> bool {
        self.typing.is_remembered_by(&self.page) || self.typing.is_address_of(&self.page)
    }

    pub fn pass_on(&mut self, input: Input) {
        if !self.page.state().is_lent {
            return;
        }
        let (front, typing) = (self.page.clone().front(), &mut self.typing);
        let is_in_page = Rc::ptr_eq(&front, &self.page);
        let typed = match &input {
            Input::Key(event) => text(&event["text"]),
            Input::Text(text) | Input::Answer(Some(text)) => text,
            _ => "",
        };
        if !typed.is_empty() {
            typing.has_any = true;
            typing.load = is_in_page.then(|| front.state().loads).or(typing.load);
        }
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
                (typing.has_any, typing.address) = (true, Some(url));
            }
            Input::Back => front.evaluate("history.back()"),
            Input::CloseWindow if !is_in_page => front.close(),
            Input::KeepPage => (typing.load, typing.address) = (None, None),
            Input::Answer(text) => front.end_dialog(text),
            Input::Go(_) | Input::CloseWindow => {}
        }
    }
}

impl Drop for Takeover {
    fn drop(&mut self) {
        let (tab, page) = (self.tab.clone(), self.page.clone());
        let (last_input, typing) = (self.last_input.take(), std::mem::take(&mut self.typing));
        let agents_url = tab.last_url.borrow().clone();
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
                if typing.has_any
                    && timeout(PATIENCE, typing.clear(&page, agents_url.as_ref()))
                        .await
                        .is_err()
                {
                    page.close();
                }
                // The address that was just left must not stay on record if the next does not load.
                tab.last_url.replace(agents_url);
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

impl Typing {
    fn is_remembered_by(&self, page: &Page) -> bool {
        self.load == Some(page.state().loads)
    }

    fn is_address_of(&self, page: &Page) -> bool {
        self.address.as_ref() == Some(&page.state().url)
    }

    /// Leaves none of it in the page, its recording, its address or the tab's history.
    ///
    /// Emptying the fields would not do: an app keeps a form's values in memory, and may save them
    /// as empty. A page that got no typing stays, and so does a login that it has only in memory.
    async fn clear(&self, page: &Page, agents_url: Option<&Url>) {
        let forget_history = || page.insist("Page.resetNavigationHistory", json!({}));
        let url = match (self.is_address_of(page), self.is_remembered_by(page)) {
            (true, _) => agents_url.map(Url::to_string),
            (_, true) => Some(page.state().url.clone()),
            _ => {
                let erase = json!({ "expression": format!("{AGENT}?.forgetRecording()") });
                page.insist("Runtime.evaluate", erase).await;
                return forget_history().await;
            }
        };
        // A reload could send a form again, and going to the same fragment would only scroll.
        let loads = page.state().loads;
        page.tell("Page.navigate", json!({ "url": "about:blank" }));
        page.until(|state| state.loads > loads && state.url == "about:blank" && !state.is_loading)
            .await;
        forget_history().await;
        if let Some(url) = url {
            page.state_mut().is_loading = true;
            page.tell("Page.navigate", json!({ "url": url }));
        }
    }
}
