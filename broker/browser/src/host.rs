//! The host's life, and the connections to its socket.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use interprocess::local_socket::tokio::{Stream, prelude::*};
use tabmux_core::adapters::browser::{MAX_TABS, Request};
use tabmux_core::model::{Project, TabSpec};
use tabmux_daemon::blocking::blocking;
use tabmux_daemon::browser::{self as link, LOCK};
use tabmux_daemon::config::{Config, InForce};
use tabmux_daemon::{instance, os, process, wire};
use tabmux_proto::home::Home;
use tokio::io::{BufReader, split};
use tokio::sync::{Mutex, Notify};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use crate::browser::Browser;
use crate::gate::ACCEPT_AGAIN;
use crate::tab::Tab;
use crate::{calls, site_data, watch};

const CHECK_EVERY: Duration = Duration::from_secs(1);
/// How long it stays without a tab, so that one short session after another finds the browser running.
const LINGER: Duration = Duration::from_secs(10);
/// How long a browser that is starting may hold up its end.
const AWAITS_START: Duration = Duration::from_secs(3);

pub struct Host {
    home: Home,
    folder: Home,
    idle: Duration,
    browser: Mutex<Option<Rc<Browser>>>,
    tabs: RefCell<BTreeMap<String, Rc<Tab>>>,
    /// When it last had a tab.
    used_at: Cell<Instant>,
    quit: Notify,
}

/// Runs the host, unless one is running, and ends the process when it has nothing left to do.
pub fn serve(home: Home) -> Result<()> {
    let folder = link::folder(&home);
    folder.prepare()?;
    let lock = folder.lock_file(LOCK)?;
    if lock.try_lock().is_err() {
        return Ok(());
    }
    os::raise_file_limit();
    tabmux_daemon::serve::runtime()?.block_on(async {
        let (listener, mut signal) = (instance::bind(&folder.socket()?)?, os::signals()?);
        let host = Rc::new(Host {
            idle: InForce::load(&home)?.config.browser_idle,
            home,
            folder,
            browser: Mutex::default(),
            tabs: RefCell::default(),
            used_at: Instant::now().into(),
            quit: Notify::new(),
        });
        let folder = host.folder.clone();
        spawn_local(blocking(move || site_data::prune(&folder)));
        let accept = async {
            loop {
                match listener.accept().await {
                    Ok(stream) => drop(spawn_local(host.clone().converse(stream))),
                    Err(_) => sleep(ACCEPT_AGAIN).await,
                }
            }
        };
        tokio::select! {
            () = accept => {}
            () = host.until_idle() => {}
            () = host.quit.notified() => {}
            _ = signal() => {}
        }
        drop(listener);
        host.close_tabs(|_| true).await;
        // One that is still starting after this ends with its pipes.
        if let Ok(mut slot) = timeout(AWAITS_START, host.browser.lock()).await
            && let Some(browser) = slot.take()
        {
            browser.end().await;
        }
        link::remove_profile(&host.folder);
        site_data::prune(&host.folder);
        // Whoever asked it to quit waits for its connection to end with the process.
        std::process::exit(0)
    })
}

impl Host {
    /// The browser, which is started if none runs.
    pub async fn browser(&self) -> Result<Rc<Browser>> {
        let mut slot = self.browser.lock().await;
        if let Some(ended) = slot.take_if(|browser| browser.has_ended()) {
            ended.end().await;
        }
        if let Some(browser) = &*slot {
            return Ok(browser.clone());
        }
        let config: Config = InForce::load(&self.home)?.config;
        let browser = Browser::start(&self.folder, &config).await;
        Ok(slot
            .insert(browser.context("No tab can be opened. Tell the person why")?)
            .clone())
    }

    pub fn tab(&self, id: &str) -> Option<Rc<Tab>> {
        self.tabs.borrow().get(id).cloned()
    }

    /// Fails if the other tabs with a page are at the limit.
    pub fn check_room(&self, tab: &Tab) -> Result<()> {
        let is_in_the_way = |other: &&Rc<Tab>| other.spec.id != tab.spec.id && other.has_page();
        let open = self.tabs.borrow().values().filter(is_in_the_way).count();
        anyhow::ensure!(
            open < MAX_TABS,
            "The browser is at its limit of {MAX_TABS} tabs. One closes when its session ends or leaves it unused."
        );
        Ok(())
    }

    async fn converse(self: Rc<Self>, stream: Stream) -> Result<()> {
        tabmux_proto::os::check_same_user(&stream.peer_creds()?)?;
        let (reader, mut writer) = split(stream);
        let mut reader = BufReader::new(reader);
        match serde_json::from_slice(&wire::read_note(&mut reader).await?)? {
            Request::Tab(spec) => {
                let new = || Tab::new(spec.clone(), Rc::downgrade(&self));
                let tab = self
                    .tabs
                    .borrow_mut()
                    .entry(spec.id.clone())
                    .or_insert_with(new)
                    .clone();
                if calls::serve(&tab, reader, writer).await.is_ok() {
                    self.close_tabs(|other| other.spec.id == spec.id).await;
                }
            }
            Request::List => {
                let specs: Vec<TabSpec> = self
                    .tabs
                    .borrow()
                    .values()
                    .map(|tab| tab.spec.clone())
                    .collect();
                wire::write_note(&mut writer, &specs).await?;
            }
            Request::Watch => watch::serve(&self, reader, writer).await?,
            Request::Clear(project) => self.clear(&project).await?,
            Request::Quit => {
                self.quit.notify_one();
                std::future::pending().await
            }
        }
        Ok(())
    }

    async fn clear(&self, project: &Project) -> Result<()> {
        self.close_tabs(|tab| tab.spec.project.is_same(project))
            .await;
        if let Some(browser) = &*self.browser.lock().await {
            browser.forget_context(project).await;
        }
        site_data::forget(&self.folder, project)
    }

    async fn close_tabs(&self, closes: impl Fn(&Tab) -> bool) {
        let closing = Vec::from_iter(self.tabs.borrow_mut().extract_if(.., |_, tab| closes(tab)));
        for (_, tab) in closing {
            self.used_at.set(Instant::now());
            tab.close().await;
        }
    }

    /// Closes the tabs that are unused or whose session has ended, and returns once there has been none for a while.
    async fn until_idle(&self) {
        // A folder that was removed has another host by now, or no user.
        while self.folder.state.exists() {
            sleep(CHECK_EVERY.min(self.idle)).await;
            // A broker says when a session ends, so only a tab without one must look for itself.
            let is_orphan = |tab: &Tab| {
                !tab.is_connected()
                    && tab
                        .spec
                        .owner
                        .is_some_and(|(_, pid)| !process::is_running(pid))
            };
            self.close_tabs(|tab| tab.unused_for() >= self.idle || is_orphan(tab))
                .await;
            if self.tabs.borrow().is_empty()
                && self.used_at.get().elapsed() >= LINGER.min(self.idle)
            {
                return;
            }
        }
    }
}
