//! A status page's connection, on which the person watches tabs and takes one over.
//!
//! The broker passes its messages on unread, so nothing that is typed can reach a log. No call
//! waits for anything here.

mod camera;
mod takeover;

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use interprocess::local_socket::tokio::Stream;
use serde::{Deserialize, Serialize};
use tabmux_daemon::wire::{self, Reader};
use tokio::io::WriteHalf;
use tokio::sync::{Notify, mpsc};
use tokio::time::{sleep, timeout};

use self::camera::Size;
use self::takeover::{Input, Takeover};
use crate::host::Host;
use crate::page::{Dialog, Page, Picture};
use crate::tab::{Step, Tab, User};
use crate::task::Task;

/// Tracking each change would cost something while nobody watches. Comparing does not.
const COMPARE_EVERY: Duration = Duration::from_millis(100);

/// A host may outlast an upgrade of the page, so only add to these messages.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum FromPage {
    /// All the tabs that are in sight.
    Watch(BTreeMap<String, Size>),
    /// This tab's last picture has been drawn.
    Drawn(String),
    /// `None` hands the tab back.
    TakeOver(Option<String>),
    Input(Input),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum ToPage {
    About(String, About),
    Picture(String, Picture),
}

/// What is shown beside a tab's picture.
#[derive(Clone, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
struct About {
    step: Step,
    /// `None` while it has no page.
    url: Option<String>,
    /// The picture is of a window that the page has opened.
    is_window: bool,
    /// Why its page did not load.
    load_error: Option<String>,
    dialog: Option<Dialog>,
    would_reload: bool,
    holder: Holder,
}

#[derive(Clone, Copy, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
enum Holder {
    #[default]
    Agent,
    ThisPage,
    OtherPage,
    Changing,
}

/// A tab that is in sight.
struct Watched {
    size: Size,
    told: Option<About>,
    /// The target of the page that is being pictured, and the task that does it.
    filming: Option<(String, Task)>,
    drawn: Rc<Notify>,
}

struct Watcher<'a> {
    host: &'a Host,
    tabs: RefCell<BTreeMap<String, Watched>>,
    takeover: RefCell<Option<Takeover>>,
    to_page: mpsc::Sender<ToPage>,
}

/// Fails when the connection ends, which hands back the tab that it has taken over.
pub async fn serve(host: &Host, mut reader: Reader, mut writer: WriteHalf<Stream>) -> Result<()> {
    let (to_page, mut outgoing) = mpsc::channel(1);
    let (watcher, asked) = (
        Watcher {
            host,
            tabs: RefCell::default(),
            takeover: RefCell::default(),
            to_page,
        },
        Notify::new(),
    );
    wire::write_note(&mut writer, &()).await?;
    let read = async {
        loop {
            // A newer page may say more, which must not end a login.
            if let Ok(message) = serde_json::from_slice(&wire::read_note(&mut reader).await?) {
                watcher.take(message);
            }
            asked.notify_one();
        }
    };
    let compare = async {
        loop {
            for news in watcher.news() {
                let _ = watcher.to_page.send(news).await;
            }
            let _ = timeout(COMPARE_EVERY, asked.notified()).await;
        }
    };
    let write = async {
        while let Some(message) = outgoing.recv().await {
            wire::write_note(&mut writer, &message).await?;
        }
        Ok(())
    };
    tokio::select! {
        ended = read => ended,
        ended = write => ended,
        ended = compare => ended,
    }
}

impl Watcher<'_> {
    fn take(&self, message: FromPage) {
        let tabs = &mut *self.tabs.borrow_mut();
        match message {
            FromPage::Watch(wanted) => {
                tabs.retain(|id, watched| wanted.get(id) == Some(&watched.size));
                for (id, size) in wanted {
                    tabs.entry(id).or_insert_with(|| Watched {
                        size,
                        told: None,
                        filming: None,
                        drawn: Rc::default(),
                    });
                }
            }
            FromPage::Drawn(id) => _ = tabs.get(&id).inspect(|it| it.drawn.notify_waiters()),
            FromPage::TakeOver(id) => {
                let takeover = &mut *self.takeover.borrow_mut();
                if takeover.as_ref().map(|it| &it.tab.spec.id) != id.as_ref() {
                    *takeover = id.and_then(|id| Takeover::begin(self.host.tab(&id)?));
                }
            }
            FromPage::Input(input) => {
                if let Some(takeover) = &mut *self.takeover.borrow_mut() {
                    takeover.pass_on(input);
                }
            }
        }
    }

    /// What has changed about the tabs. It also has each one's front page pictured.
    fn news(&self) -> Vec<ToPage> {
        self.takeover.borrow_mut().take_if(|it| it.has_lost_page());
        let mut news = Vec::new();
        for (id, watched) in &mut *self.tabs.borrow_mut() {
            let tab = self.host.tab(id);
            let front = tab
                .as_ref()
                .and_then(|tab| tab.page().ok())
                .map(Page::front);
            if watched.filming.as_ref().map(|it| &it.0) != front.as_ref().map(|it| &it.target) {
                watched.filming = front.clone().map(|page| {
                    let (drawn, to_page) = (watched.drawn.clone(), self.to_page.clone());
                    let target = page.target.clone();
                    let filming = film(id.clone(), page, watched.size, drawn, to_page);
                    (target, Task::spawn(filming))
                });
            }
            let about = tab.map(|tab| self.about(&tab, front)).unwrap_or_default();
            if watched.told.replace(about.clone()).as_ref() != Some(&about) {
                news.push(ToPage::About(id.clone(), about));
            }
        }
        news
    }

    fn about(&self, tab: &Rc<Tab>, front: Option<Rc<Page>>) -> About {
        let takeover = self.takeover.borrow();
        let takeover = takeover.as_ref().filter(|it| Rc::ptr_eq(&it.tab, tab));
        let own = tab.page().ok();
        About {
            step: tab.step.borrow().clone(),
            url: front.as_ref().map(|it| it.state().url.clone()),
            is_window: own.map(|it| Rc::as_ptr(&it)) != front.as_ref().map(Rc::as_ptr),
            load_error: front.as_ref().and_then(|it| it.state().load_error.clone()),
            would_reload: takeover.is_some_and(Takeover::would_reload),
            dialog: front.and_then(|it| it.state().dialog.clone()),
            holder: match *tab.user.borrow() {
                User::Agent => Holder::Agent,
                User::Changing => Holder::Changing,
                User::Person if takeover.is_some() => Holder::ThisPage,
                User::Person => Holder::OtherPage,
            },
        }
    }
}

/// The next picture is made only once the last has been drawn, so a slow page gets fewer and none piles up.
async fn film(
    tab: String,
    page: Rc<Page>,
    size: Size,
    drawn: Rc<Notify>,
    to_page: mpsc::Sender<ToPage>,
) {
    let mut last = None;
    while let Some(picture) = camera::next(&page, size, last.as_ref()).await {
        last = Some(picture.clone());
        let is_drawn = drawn.notified();
        let _ = to_page.send(ToPage::Picture(tab.clone(), picture)).await;
        tokio::join!(is_drawn, sleep(size.pause()));
    }
}
