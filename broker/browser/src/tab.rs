//! One session's tab: its page, and what the broker is told of it.

use std::cell::{Cell, RefCell};
use std::rc::{Rc, Weak};
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tabmux_core::adapters::browser::Bounds;
use tabmux_core::json;
use tabmux_core::model::{Origin, TabSpec};
use tabmux_core::text::label;
use tokio::sync::{Mutex, mpsc, watch};
use tokio::task::spawn_local;
use url::Url;

use crate::bounds::{Standing, origin_of, standing};
use crate::calls::Calls;
use crate::host::Host;
use crate::page::{Page, bare};

/// Saving comes a moment after a call, so that it slows neither that call nor a quick next one.
const SAVE_AFTER: Duration = Duration::from_millis(300);

pub struct Tab {
    pub spec: TabSpec,
    host: Weak<Host>,
    pub bounds: RefCell<Bounds>,
    pub calls: RefCell<Calls>,
    /// Held by each of our own tools while it runs, as one must see what the last has done.
    pub turn: Mutex<()>,
    page: RefCell<Option<Rc<Page>>>,
    /// Held while its page is made. It counts against the limit of tabs meanwhile.
    opening: Mutex<()>,
    is_closed: Cell<bool>,
    /// The last page that the agent could read.
    pub last_url: RefCell<Option<Url>>,
    /// The load that was last found to be of its own project. It stays so when its server stops.
    own_load: Cell<Option<u64>>,
    /// The arguments of `page_open` that hold until it is given others.
    pub window: Cell<(u32, u32, bool)>,
    offer: RefCell<Offer>,
    /// The last `register` that the broker was sent.
    registered: RefCell<Value>,
    pub to_broker: RefCell<Option<mpsc::UnboundedSender<Vec<u8>>>>,
    pub used_at: Cell<Instant>,
    is_save_due: Cell<bool>,
    pub user: watch::Sender<User>,
    pub step: RefCell<Step>,
}

/// What a tab's agent last did, for the person. It is shown live, and is in no log.
#[derive(Clone, Default, PartialEq, Serialize)]
pub struct Step {
    words: String,
    failure: Option<String>,
}

/// Who has a tab.
#[derive(Clone, Copy, PartialEq)]
pub enum User {
    Agent,
    /// No call starts, and one that is running may end.
    Changing,
    Person,
}

/// What the tab is to the broker, whose rules go by its origin.
#[derive(Default)]
struct Offer {
    origin: Option<Origin>,
    /// The name of its server, if that is its own project's.
    server: Option<String>,
    app: App,
}

/// What the page itself offers.
#[derive(Default, Deserialize)]
struct App {
    version: u64,
    name: Option<String>,
    title: String,
    tools: Vec<Value>,
}

impl Tab {
    pub fn new(spec: TabSpec, host: Weak<Host>) -> Rc<Self> {
        let tab = Rc::new(Self {
            spec,
            host,
            bounds: RefCell::default(),
            calls: RefCell::default(),
            turn: Mutex::default(),
            page: RefCell::default(),
            opening: Mutex::default(),
            is_closed: Cell::new(false),
            last_url: RefCell::default(),
            own_load: Cell::new(None),
            window: (1280, 800, false).into(),
            offer: RefCell::default(),
            registered: RefCell::default(),
            to_broker: RefCell::default(),
            used_at: Instant::now().into(),
            is_save_due: Cell::new(false),
            user: watch::Sender::new(User::Agent),
            step: RefCell::default(),
        });
        tab.register();
        tab
    }

    pub fn is_connected(&self) -> bool {
        self.to_broker
            .borrow()
            .as_ref()
            .is_some_and(|it| !it.is_closed())
    }

    pub fn is_agents(&self) -> bool {
        *self.user.borrow() == User::Agent
    }

    pub fn begin_step(&self, words: &str) {
        let (words, failure) = (label(words, 100), None);
        self.step.replace(Step { words, failure });
    }

    pub fn fail_step(&self, error: &anyhow::Error) {
        let first_line = format!("{error:#}").lines().next().map(|it| label(it, 200));
        self.step.borrow_mut().failure = first_line;
    }

    pub fn unused_for(&self) -> Duration {
        match self.calls.borrow().is_any_running() || !self.is_agents() {
            true => Duration::ZERO,
            false => self.used_at.get().elapsed(),
        }
    }

    pub fn has_page(&self) -> bool {
        self.opening.try_lock().is_err() || self.page().is_ok()
    }

    pub fn page(&self) -> Result<Rc<Page>> {
        match &*self.page.borrow() {
            Some(page) if !page.state().has_ended => Ok(page.clone()),
            Some(_) => bail!("The tab has crashed or was closed. Call page_open to open it again."),
            None => bail!("This session's tab has no page yet. Call page_open first."),
        }
    }

    /// Its page, which is made if it has none.
    pub async fn open_page(self: &Rc<Self>) -> Result<Rc<Page>> {
        let host = self.host.upgrade().context("The browser is closing.")?;
        // A task of its own, so that a cancelled call leaves no page that nobody holds.
        let tab = self.clone();
        let opening = spawn_local(async move {
            let _only = tab.opening.lock().await;
            if let Ok(page) = tab.page() {
                return Ok(page);
            }
            host.check_room(&tab)?;
            let page = host.browser().await?.open_page(&tab.spec.project).await?;
            tab.own_load.set(None);
            tab.page.replace(Some(page.clone()));
            match tab.is_closed.get() {
                true => page.close(),
                false => drop(spawn_local(tab.clone().follow_app(page.clone()))),
            }
            Ok(page)
        });
        opening.await?
    }

    /// The origin of its page, if the agent may read and act there. Otherwise the sentence that says why not.
    pub async fn readable(&self, page: &Page) -> Result<Origin> {
        let (url, load, error) = {
            let state = page.state();
            (state.url.clone(), state.loads, state.load_error.clone())
        };
        if let Some(error) = error {
            bail!("The page did not load ({error}): {}", bare(&url));
        }
        let elsewhere = || {
            format!(
                "The tab has gone outside this project, where you can read and do nothing. page_open returns, and so may the step `back`. For a login, ask the person to run `tabmux open` and take the tab over. It is at {}",
                bare(&url)
            )
        };
        let origin = origin_of(&url).with_context(elsewhere)?;
        let bounds = self.bounds.borrow().clone();
        if self.own_load.get() != Some(load) || bounds.denied.contains(&origin) {
            let standing = standing(&self.spec.project, &bounds, &origin).await;
            let is_own = matches!(standing, Standing::Own(_));
            match standing {
                Standing::Own(_) | Standing::Allowed => {}
                Standing::Down if bounds.allowed.contains(&origin) => {}
                _ => bail!(elsewhere()),
            }
            self.set_origin(&origin, standing);
            self.own_load.set(is_own.then_some(load));
        }
        self.last_url.replace(url.parse().ok());
        Ok(origin)
    }

    /// The origin that the broker applies the person's rules for.
    pub fn origin(&self) -> Option<Origin> {
        self.offer.borrow().origin.clone()
    }

    pub fn set_origin(&self, origin: &Origin, standing: Standing) {
        if self.origin().as_ref() != Some(origin) {
            // If its page stays, the next look at that must bring the origin back.
            self.own_load.set(None);
            self.offer.replace(Offer {
                origin: Some(origin.clone()),
                server: if let Standing::Own(server) = standing {
                    Some(server.name)
                } else {
                    None
                },
                app: App::default(),
            });
            self.register();
        }
    }

    /// The broker learns first where the person has left it, so that no call runs under the old origin's rules.
    pub async fn give_to_agent(self: &Rc<Self>, page: &Page) {
        let _ = self.readable(page).await;
        self.used_at.set(Instant::now());
        self.user.send_replace(User::Agent);
        self.register();
        self.save_soon();
    }

    /// Tells the page that a call is no longer wanted, and goes back to the page's origin if it was a `page_open` for another.
    pub fn cancel(self: &Rc<Self>, call: String) {
        let tab = self.clone();
        spawn_local(async move {
            let Ok(page) = tab.page() else { return };
            if tab.is_agents() {
                let _ = tab.read_app(&page).await;
            }
            if let Some(origin) = tab.origin() {
                let _ = page.watch::<()>(&origin, "cancelTool", json!([call])).await;
            }
        });
    }

    /// Tells the broker of the page's title and its own tools.
    pub async fn read_app(&self, page: &Page) -> Result<(Origin, u64)> {
        let origin = self.readable(page).await?;
        let app: App = page.watch(&origin, "describeApp", json!([])).await?;
        let (version, mut offer) = (app.version, self.offer.borrow_mut());
        if offer.origin.as_ref() == Some(&origin) {
            // An error page has no name, and is of the same app all the same.
            let name = app.name.clone().or(offer.app.name.take());
            offer.app = App { name, ..app };
        }
        drop(offer);
        self.register();
        Ok((origin, version))
    }

    /// Keeps the broker up to date with the tools that each document offers.
    async fn follow_app(self: Rc<Self>, page: Rc<Page>) {
        while !page.state().has_ended {
            page.until(|state| !state.is_loading).await;
            // Where the person goes is not the agent's to know.
            let mut user = self.user.subscribe();
            drop(user.wait_for(|&user| user == User::Agent).await);
            let load = page.state().loads;
            let is_changed = async {
                let (origin, version) = self.read_app(&page).await?;
                page.watch::<()>(&origin, "awaitAppChange", json!([version]))
                    .await
            };
            if is_changed.await.is_err() {
                page.until(|state| state.loads != load).await;
            }
        }
    }

    pub fn send(&self, message: Vec<u8>) {
        if let Some(to_broker) = &*self.to_broker.borrow() {
            let _ = to_broker.send(message);
        }
    }

    /// Starts over with a new broker.
    pub fn connect(&self, to_broker: mpsc::UnboundedSender<Vec<u8>>) {
        self.to_broker.replace(Some(to_broker));
        self.send(json::bytes(&*self.registered.borrow()));
    }

    fn register(&self) {
        // Handing back may still pass through other pages.
        if !self.is_agents() {
            return;
        }
        let Offer {
            origin,
            server,
            app,
        } = &*self.offer.borrow();
        let url = self.last_url.borrow().as_ref().map(Url::to_string);
        let client = json!({ "name": app.name, "title": app.title, "url": url });
        let message = json!({ "type": "register", "origin": origin, "server": server, "client": client, "tools": app.tools });
        if self.registered.replace(message.clone()) != message {
            self.send(json::bytes(&message));
        }
    }

    pub fn save_soon(self: &Rc<Self>) {
        if !self.is_save_due.replace(true) {
            let tab = self.clone();
            spawn_local(async move {
                tokio::time::sleep(SAVE_AFTER).await;
                tab.is_save_due.set(false);
                tab.save().await;
            });
        }
    }

    async fn save(&self) {
        if let Ok(page) = self.page() {
            let _ = page.context.save(&page, self.origin()).await;
        }
    }

    pub async fn close(&self) {
        self.to_broker.take();
        self.calls.take();
        self.is_closed.set(true);
        self.save().await;
        self.page.take().inspect(|page| page.close());
    }
}
