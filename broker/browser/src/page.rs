//! One page of the browser: what has happened in it, and running our script's functions there.

mod person;

use std::cell::{Ref, RefCell, RefMut};
use std::collections::HashSet;
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tabmux_core::json;
use tabmux_core::model::Origin;
use tabmux_core::text::label;
use tabmux_daemon::web::script;
use tokio::sync::Notify;
use tokio::time::timeout;

pub use self::person::{Dialog, Picture};
use crate::bounds::origin_of;
use crate::cdp::{Cdp, Observer, ROOT, text};
use crate::requests::Requests;
use crate::site_data::Context;

/// Where `web/agent/main.js` leaves its functions.
pub const AGENT: &str = r#"window[Symbol.for("tabmux.agent")]"#;
/// A page that gives no sign of life for this long is taken to be in an endless loop.
const STUCK_AFTER: Duration = Duration::from_secs(5);
const ASK_AGAIN: Duration = Duration::from_millis(30);
const MAX_NOTES: usize = 10;

pub struct Page {
    cdp: Rc<Cdp>,
    pub context: Rc<Context>,
    session: String,
    /// Its top frame has the same id.
    pub target: String,
    state: RefCell<State>,
    changed: Notify,
}

#[derive(Default)]
pub struct State {
    pub url: String,
    /// Counts the documents that it has shown.
    pub loads: u64,
    pub is_loading: bool,
    /// It has asked for its next document, and that has not come yet.
    awaits_document: bool,
    /// Why its document did not load.
    pub load_error: Option<String>,
    /// Why the last document of any frame did not.
    last_error: String,
    /// Its document's status, if that is an error's.
    pub status: Option<u64>,
    pub has_ended: bool,
    /// The origin that the latest call was allowed for.
    pub readable: Option<Origin>,
    pub frames: HashSet<String>,
    pub requests: Requests,
    /// The file input whose chooser has opened.
    pub chooser: Option<Value>,
    /// What is being dragged.
    pub dragged: Option<Value>,
    /// What this step answers a prompt with.
    pub reply: Option<String>,
    /// What the next answer must tell the agent.
    pub notes: Vec<String>,
    /// The person has it, so its dialogs and windows stay open.
    pub is_lent: bool,
    pub dialog: Option<Dialog>,
    /// Those that it has opened while it was lent. The latest comes last.
    pub windows: Vec<Rc<Page>>,
    /// The latest of the screencast.
    pub picture: Option<Picture>,
    /// The size that each who waits for a picture wants.
    pub awaited_sides: Vec<u32>,
}

impl Page {
    pub async fn open(cdp: Rc<Cdp>, context: Rc<Context>) -> Result<Rc<Self>> {
        // In a window of its own it counts as visible, whatever else is open.
        let blank =
            json!({ "url": "about:blank", "browserContextId": context.id, "newWindow": true });
        let target = cdp.send(ROOT, "Target.createTarget", blank).await?["targetId"].take();
        Self::attach(cdp, context, text(&target)).await
    }

    async fn attach(cdp: Rc<Cdp>, context: Rc<Context>, target: &str) -> Result<Rc<Self>> {
        let attach = json!({ "targetId": target, "flatten": true });
        let session = cdp.send(ROOT, "Target.attachToTarget", attach).await?["sessionId"].take();
        let page = Rc::new(Self {
            cdp,
            context,
            session: text(&session).to_owned(),
            target: target.to_owned(),
            state: RefCell::default(),
            changed: Notify::new(),
        });
        page.cdp
            .observe(&page.session, Rc::<Self>::downgrade(&page));
        page.tell("Inspector.enable", json!({}));
        page.tell("Page.enable", json!({}));
        // The page's own script records bodies, so the browser need keep none.
        page.tell(
            "Network.enable",
            json!({ "maxTotalBufferSize": 0, "maxResourceBufferSize": 0, "maxPostDataSize": 0 }),
        );
        page.tell(
            "Emulation.setFocusEmulationEnabled",
            json!({ "enabled": true }),
        );
        page.tell(
            "Page.setInterceptFileChooserDialog",
            json!({ "enabled": true }),
        );
        // A load that began before all this had reached the page would go unseen.
        let script = json!({ "source": script::for_private_tab() });
        page.ask("Page.addScriptToEvaluateOnNewDocument", script)
            .await?;
        Ok(page)
    }

    pub fn state(&self) -> Ref<'_, State> {
        self.state.borrow()
    }

    pub fn state_mut(&self) -> RefMut<'_, State> {
        self.state.borrow_mut()
    }

    pub fn note(&self, sentence: String) {
        let notes = &mut self.state_mut().notes;
        if notes.len() < MAX_NOTES && !notes.contains(&sentence) {
            notes.push(sentence);
        }
    }

    pub fn tell(&self, method: &str, params: Value) {
        self.cdp.tell(&self.session, method, params);
    }

    /// Sends a command at once, whose answer may be awaited later.
    pub fn ask(&self, method: &str, params: Value) -> impl Future<Output = Result<Value>> + use<> {
        self.cdp.send(&self.session, method, params)
    }

    /// Runs a script whose outcome does not matter.
    pub fn evaluate(&self, script: &str) {
        self.tell("Runtime.evaluate", json!({ "expression": script }));
    }

    /// Sends a command, and waits for as long as the page is alive.
    pub async fn send(&self, method: &str, params: Value) -> Result<Value> {
        let answer = self.ask(method, params);
        tokio::select! {
            answer = answer => answer,
            () = self.until_stuck() => Err(self.end_script().await),
        }
    }

    /// Sends a command again until it is taken, or the page has ended. The browser refuses some
    /// while one document takes another's place.
    pub async fn insist(&self, method: &str, params: Value) {
        while !self.state().has_ended && self.ask(method, params.clone()).await.is_err() {
            tokio::time::sleep(ASK_AGAIN).await;
        }
    }

    async fn is_alive(&self) -> bool {
        let ping = self.ask("Runtime.evaluate", json!({ "expression": "0" }));
        timeout(STUCK_AFTER, ping).await.is_ok()
    }

    async fn until_stuck(&self) {
        loop {
            tokio::time::sleep(STUCK_AFTER / 5).await;
            // The browser holds commands back while it waits for the next document.
            if !self.is_alive().await && !self.state().awaits_document {
                return;
            }
        }
    }

    /// Ends a script that keeps the page from answering, and says so.
    async fn end_script(&self) -> anyhow::Error {
        self.tell("Runtime.terminateExecution", json!({}));
        if !self.is_alive().await {
            self.close();
        }
        anyhow!(
            "A script kept the page busy for over {} s, as an endless loop does, and was stopped. Call page_open to load the page again.",
            STUCK_AFTER.as_secs()
        )
    }

    /// Runs a function of our script, unless the page has left this origin.
    pub async fn run<T: DeserializeOwned>(
        &self,
        origin: &Origin,
        function: &str,
        args: Value,
    ) -> Result<T> {
        let command = Self::invocation(origin, function, args);
        Self::outcome(self.send("Runtime.evaluate", command).await?)
    }

    /// The same for a function that may wait for ever.
    pub async fn watch<T: DeserializeOwned>(
        &self,
        origin: &Origin,
        function: &str,
        args: Value,
    ) -> Result<T> {
        let command = Self::invocation(origin, function, args);
        Self::outcome(self.ask("Runtime.evaluate", command).await?)
    }

    fn invocation(origin: &Origin, function: &str, args: Value) -> Value {
        let expression = format!("{}{AGENT}.{function}(...{args})", only_at(origin));
        json!({ "expression": expression, "awaitPromise": true, "returnByValue": true })
    }

    /// The value of an evaluation, or what it threw.
    pub fn outcome<T: DeserializeOwned>(mut answer: Value) -> Result<T> {
        if let Some(thrown) = thrown(&answer) {
            let message = thrown.split("\n    at ").next().unwrap_or_default();
            bail!("{}", message.strip_prefix("Error: ").unwrap_or(message));
        }
        Ok(serde_json::from_value(answer["result"]["value"].take())?)
    }

    /// Waits until something holds of it, or it has ended.
    pub async fn until(&self, holds: impl Fn(&State) -> bool) {
        while !holds(&self.state()) && !self.state().has_ended {
            self.changed.notified().await;
        }
    }

    pub fn close(&self) {
        self.cdp.tell(
            ROOT,
            "Target.closeTarget",
            json!({ "targetId": self.target }),
        );
        self.cdp.give_up(&self.session);
        self.close_windows();
        self.state_mut().has_ended = true;
        self.changed.notify_waiters();
    }

    /// Accepts the open dialog with this text, or dismisses it.
    pub fn end_dialog(&self, text: Option<String>) {
        let answer = json!({ "accept": text.is_some(), "promptText": text.unwrap_or_default() });
        self.tell("Page.handleJavaScriptDialog", answer);
    }

    /// An open dialog would stop the page, and nobody is there to see it.
    fn answer_dialog(&self, params: &Value) {
        let is_readable =
            origin_of(text(&params["url"])).is_some_and(|it| Some(it) == self.state().readable);
        let (kind, said) = (text(&params["type"]), quoted(&params["message"]));
        let message = if is_readable {
            &said
        } else {
            "what you may not read, as it is of another origin."
        };
        let reply = self.state().reply.clone();
        let reply = reply.unwrap_or_else(|| text(&params["defaultPrompt"]).to_owned());
        self.end_dialog(Some(reply));
        self.note(match kind {
            "beforeunload" => "The page asked whether to leave it, and was left.".to_owned(),
            "prompt" => format!("A prompt was answered with the step's `text`, or else its default. It said: {message}"),
            _ => format!("A dialog ({kind}) was accepted. It said: {message}"),
        });
    }
}

impl Observer for Page {
    fn observe(self: Rc<Self>, event: &str, params: &Value) {
        let is_top = params["frameId"] == *self.target;
        let error = [&params["errorText"], &params["errorMessage"]]
            .map(text)
            .concat();
        let refusal = error
            .contains("ERR_SOCKS_")
            .then(|| self.context.gate.last_failure());
        let mut state = self.state_mut();
        state.requests.observe(event, params);
        match event {
            "Page.frameAttached" => _ = state.frames.insert(text(&params["frameId"]).to_owned()),
            "Page.frameDetached" if params["reason"] == "remove" => {
                state.frames.remove(text(&params["frameId"]));
            }
            "Page.frameRequestedNavigation"
                if is_top
                    && params["disposition"] == "currentTab"
                    && text(&params["url"]).starts_with("http") =>
            {
                state.is_loading = true;
            }
            "Page.frameStartedLoading" if is_top => {
                (state.is_loading, state.awaits_document) = (true, true);
            }
            "Network.responseReceived" if is_top && params["type"] == "Document" => {
                state.status = params["response"]["status"]
                    .as_u64()
                    .filter(|&status| status >= 400);
            }
            "Network.loadingFailed" if params["type"] == "Document" => {
                state.last_error = refusal.clone().unwrap_or(error);
            }
            "Page.frameNavigated" if params["frame"]["id"] == *self.target => {
                let frame = &params["frame"];
                let failed = frame["unreachableUrl"].as_str();
                state.url = failed.map_or_else(
                    || [text(&frame["url"]), text(&frame["urlFragment"])].concat(),
                    str::to_owned,
                );
                state.load_error = failed.map(|_| state.last_error.clone());
                state.loads += 1;
                (state.is_loading, state.awaits_document) = (true, false);
                state.frames.clear();
                state.requests.forget_page();
            }
            "Page.navigatedWithinDocument" if is_top => state.url = text(&params["url"]).to_owned(),
            "Page.domContentEventFired" => state.is_loading = false,
            "Page.frameStoppedLoading" if is_top => {
                (state.is_loading, state.awaits_document) = (false, false)
            }
            "Page.fileChooserOpened" => state.chooser = Some(params["backendNodeId"].clone()),
            "Input.dragIntercepted" => state.dragged = Some(params["data"].clone()),
            _ => {}
        }
        drop(state);
        if let Some(why) = refusal.filter(|_| params["type"] != "Document") {
            self.note(format!("A connection was not made: {why}"));
        }
        self.observe_for_person(event, params);
        match event {
            "Page.javascriptDialogOpening" if !self.state().is_lent => self.answer_dialog(params),
            "Page.windowOpen" => self.note(format!("The page opened a new window, which was closed. page_open can go to its address: {}", bare(text(&params["url"])))),
            "Inspector.targetCrashed" | "Inspector.detached" | "Target.detachedFromTarget" => self.close(),
            _ => {}
        }
        self.changed.notify_waiters();
    }
}

/// A statement that stops a script in a page of any other origin. No page can forge `window.location`.
pub fn only_at(origin: &Origin) -> String {
    let origin = json::text(origin);
    format!(
        "if (window.location.origin !== {origin}) throw new Error('The page has gone to another origin.');\n"
    )
}

/// What an evaluation threw, with its stack.
pub fn thrown(answer: &Value) -> Option<String> {
    let details = answer.get("exceptionDetails")?;
    let exception = &details["exception"];
    let said = [
        &exception["description"],
        &exception["value"],
        &details["text"],
    ];
    Some(text(said.into_iter().find(|it| it.is_string())?).to_owned())
}

/// Text from a page, as it stands in our sentences.
pub fn quoted(value: &Value) -> String {
    json::text(&label(text(value), 300))
}

/// The same for an address, without the query and fragment in which tokens travel.
pub fn bare(url: &str) -> String {
    quoted(&url.split(['?', '#']).next().into())
}
