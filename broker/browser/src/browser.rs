//! The running browser: its pages, and what concerns them all.

use std::cell::RefCell;
use std::process::Child;
use std::rc::{Rc, Weak};
use std::time::Duration;

use anyhow::{Context as _, Result};
use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use serde_json::{Value, json};
use tabmux_core::model::Project;
use tabmux_daemon::browser::LOG;
use tabmux_daemon::config::Config;
use tabmux_daemon::web::script;
use tabmux_proto::home::Home;
use tokio::sync::Mutex;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use crate::cdp::{Cdp, Observer, ROOT, text};
use crate::launch;
use crate::page::{Page, quoted};
use crate::site_data::{BLANK, Context};

const STARTS_WITHIN: Duration = Duration::from_secs(30);
const ENDS_WITHIN: Duration = Duration::from_secs(3);

pub struct Browser {
    cdp: Rc<Cdp>,
    process: RefCell<Child>,
    folder: Home,
    own_ports: Vec<u16>,
    pages: RefCell<Vec<Weak<Page>>>,
    /// Locked while one is made, so that a project never gets two.
    contexts: Mutex<Vec<Weak<Context>>>,
}

impl Browser {
    pub async fn start(folder: &Home, config: &Config) -> Result<Rc<Self>> {
        let (process, to, from) = launch::start(folder, config)?;
        let browser = Rc::new(Self {
            cdp: Cdp::over(to, from),
            process: process.into(),
            folder: folder.clone(),
            own_ports: Vec::from_iter(
                (config.session_ports.clone())
                    .chain(config.relay_ports.clone())
                    .chain([config.hub_port]),
            ),
            pages: RefCell::default(),
            contexts: Mutex::default(),
        });
        let cdp = &browser.cdp;
        cdp.observe(ROOT, Rc::<Self>::downgrade(&browser));
        cdp.tell(
            ROOT,
            "Target.setDiscoverTargets",
            json!({ "discover": true, "filter": [{ "type": "page" }] }),
        );
        let script = |host| format!("http://{host}:{}/tabmux.js*", config.hub_port);
        let patterns = [
            script("127.0.0.1"),
            script("localhost"),
            format!("*{BLANK}"),
        ]
        .map(|pattern| json!({ "urlPattern": pattern }));
        let started = timeout(
            STARTS_WITHIN,
            cdp.send(ROOT, "Fetch.enable", json!({ "patterns": patterns })),
        );
        if !matches!(started.await, Ok(Ok(_))) {
            browser.end().await;
            let said = std::fs::read_to_string(folder.state.join(LOG)).unwrap_or_default();
            let last = said
                .lines()
                .rfind(|line| line.contains("FATAL") || line.contains("ERROR"))
                .or(said.lines().last());
            anyhow::bail!(
                "the browser did not start. It said: {}",
                quoted(&last.into())
            );
        }
        Ok(browser)
    }

    pub fn has_ended(&self) -> bool {
        self.cdp.has_ended()
    }

    pub async fn open_page(&self, project: &Project) -> Result<Rc<Page>> {
        let mut contexts = self.contexts.lock().await;
        contexts.retain(|context| context.strong_count() > 0);
        let known =
            (contexts.iter().filter_map(Weak::upgrade)).find(|it| it.project.is_same(project));
        let context = match known {
            Some(context) => context,
            None => {
                let new = Context::open(
                    self.cdp.clone(),
                    &self.folder,
                    project,
                    self.own_ports.clone(),
                )
                .await?;
                contexts.push(Rc::downgrade(&new));
                new
            }
        };
        drop(contexts);
        let page = Page::open(self.cdp.clone(), context)
            .await
            .context("can't open a tab")?;
        let mut pages = self.pages.borrow_mut();
        pages.retain(|page| page.strong_count() > 0);
        pages.push(Rc::downgrade(&page));
        Ok(page)
    }

    /// The project's next page gets a new context, even while a call still holds the old one.
    pub async fn forget_context(&self, project: &Project) {
        let is_other =
            |it: &Weak<Context>| it.upgrade().is_some_and(|it| !it.project.is_same(project));
        self.contexts.lock().await.retain(is_other);
    }

    /// Returns once its process is gone.
    pub async fn end(&self) {
        self.cdp.tell(ROOT, "Browser.close", json!({}));
        let exited = async {
            while matches!(self.process.borrow_mut().try_wait(), Ok(None)) {
                sleep(Duration::from_millis(10)).await;
            }
        };
        if timeout(ENDS_WITHIN, exited).await.is_err() {
            let mut process = self.process.borrow_mut();
            let _ = process.kill().and_then(|()| process.wait());
        }
    }

    /// The tab's page that has this frame, in itself or in a window of its own.
    fn page_with(&self, frame: &str) -> Option<Rc<Page>> {
        let has_it = |page: &Rc<Page>| page.target == frame || page.state().frames.contains(frame);
        let pages = self.pages.borrow();
        (pages.iter().filter_map(Weak::upgrade))
            .find(|page| has_it(page) || page.state().windows.iter().any(has_it))
    }

    /// Answers with the empty page, or with the hub's script: the hub is out of reach, and a tag for that must still load.
    fn answer_request(&self, paused: &Value) {
        let (kind, body) = match text(&paused["request"]["url"]).ends_with(BLANK) {
            true => ("text/html", String::new()),
            false => ("text/javascript", script::text()),
        };
        let headers = [("content-type", kind), ("access-control-allow-origin", "*")];
        let headers = headers.map(|(name, value)| json!({ "name": name, "value": value }));
        let body = BASE64_STANDARD.encode(body);
        let answer = json!({ "requestId": paused["requestId"], "responseCode": 200, "responseHeaders": headers, "body": body });
        self.cdp.tell(ROOT, "Fetch.fulfillRequest", answer);
    }
}

impl Observer for Browser {
    fn observe(self: Rc<Self>, event: &str, params: &Value) {
        match event {
            "Fetch.requestPaused" => self.answer_request(params),
            "Target.targetCreated" if params["targetInfo"]["openerId"].is_string() => {
                let [window, opener] =
                    ["targetId", "openerId"].map(|key| text(&params["targetInfo"][key]));
                match self.page_with(opener).filter(|it| it.state().is_lent) {
                    Some(page) => drop(spawn_local(page.lend_window(window.to_owned()))),
                    None => {
                        (self.cdp).tell(ROOT, "Target.closeTarget", json!({ "targetId": window }))
                    }
                }
            }
            "Browser.downloadWillBegin" => {
                if let Some(page) = self.page_with(text(&params["frameId"])) {
                    page.note(format!(
                        "The page began a download, which was not kept: {}",
                        quoted(&params["suggestedFilename"])
                    ));
                }
            }
            _ => {}
        }
    }
}
