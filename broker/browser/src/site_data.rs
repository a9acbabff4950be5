//! Each project's cookies and storage: a context in the browser while it has a tab, and a file in between.

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tabmux_core::json;
use tabmux_core::model::{Origin, Project};
use tabmux_core::text::digest;
use tabmux_daemon::{projects, store};
use tabmux_proto::home::Home;
use tokio::time::timeout;

use crate::cdp::{Cdp, ROOT, text};
use crate::gate::Gate;
use crate::page::Page;

/// In the host's folder, with a file for each project.
const FOLDER: &str = "sites";
/// The path of an empty page on every origin, which is answered without its server.
pub(crate) const BLANK: &str = "/.tabmux-blank";
/// A server may get a new port at each start, and each origin takes a load to restore.
const MAX_ORIGINS: usize = 16;
const READS_WITHIN: Duration = Duration::from_secs(1);
const RESTORES_WITHIN: Duration = Duration::from_secs(10);

/// Later releases must read this, so only add fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    project: Project,
    /// As the browser gives them.
    cookies: Vec<Value>,
    /// For each origin, what `web/agent/storage.js` makes of its storage. The last used comes last.
    storage: IndexMap<Origin, Value>,
}

/// It is disposed of with its last page.
pub(crate) struct Context {
    cdp: Rc<Cdp>,
    pub id: String,
    pub project: Project,
    pub gate: Gate,
    file: PathBuf,
    stored: RefCell<Stored>,
}

fn file_of(folder: &Home, project: &Project) -> PathBuf {
    let name = digest(&[&json::text(&(&project.root, project.created))]);
    folder.state.join(FOLDER).join(name).with_extension("json")
}

fn load(folder: &Home, file: &Path) -> Stored {
    let name = file.strip_prefix(&folder.state).unwrap_or(file);
    store::load(folder, &name.to_string_lossy())
}

/// Removes what is kept for a project. `folder` is the host's.
pub fn forget(folder: &Home, project: &Project) -> Result<()> {
    let file = file_of(folder, project);
    store::remove(&file.with_extension("json.damaged"))?;
    Ok(store::remove(&file)?)
}

/// Removes what is kept for worktrees that are gone. This blocks.
pub(crate) fn prune(folder: &Home) {
    for file in fs::read_dir(folder.state.join(FOLDER))
        .into_iter()
        .flatten()
        .flatten()
        .filter(|file| file.path().extension().is_some_and(|it| it == "json"))
    {
        let Stored { project, .. } = load(folder, &file.path());
        if projects::of_folder(project.root.as_ref()).is_none_or(|now| !now.is_same(&project)) {
            let _ = fs::remove_file(file.path());
        }
    }
}

impl Context {
    pub async fn open(
        cdp: Rc<Cdp>,
        folder: &Home,
        project: &Project,
        own_ports: Vec<u16>,
    ) -> Result<Rc<Self>> {
        let file = file_of(folder, project);
        let stored = Stored {
            project: project.clone(),
            ..load(folder, &file)
        };
        let gate = Gate::open(project, own_ports).await?;
        let proxy = json!({ "proxyServer": format!("socks5://127.0.0.1:{}", gate.port), "proxyBypassList": "<-loopback>" });
        let id =
            cdp.send(ROOT, "Target.createBrowserContext", proxy).await?["browserContextId"].take();
        let deny = json!({ "behavior": "deny", "eventsEnabled": true, "browserContextId": id });
        cdp.tell(ROOT, "Browser.setDownloadBehavior", deny);
        // One by one, as a single cookie that the browser no longer takes would fail them all.
        let set = |cookie| {
            cdp.send(
                ROOT,
                "Storage.setCookies",
                json!({ "cookies": [cookie], "browserContextId": id }),
            )
        };
        for setting in Vec::from_iter(stored.cookies.iter().map(set)) {
            let _ = setting.await;
        }
        let context = Rc::new(Self {
            id: text(&id).to_owned(),
            cdp,
            gate,
            project: project.clone(),
            file,
            stored: stored.into(),
        });
        context.restore_storage().await?;
        Ok(context)
    }

    /// It is done before any tab loads, as a redirect or a link may lead to any of the origins.
    async fn restore_storage(self: &Rc<Self>) -> Result<()> {
        let storage = self.stored.borrow().storage.clone();
        if storage.is_empty() {
            return Ok(());
        }
        let page = Page::open(self.cdp.clone(), self.clone()).await?;
        for (origin, kept) in storage {
            let restore = async {
                let url = format!("{origin}{BLANK}");
                page.send("Page.navigate", json!({ "url": url })).await?;
                page.until(|state| state.url == url && !state.is_loading)
                    .await;
                page.run::<()>(&origin, "restoreStorage", json!([kept]))
                    .await
            };
            // A tab without its old storage is better than none.
            let _ = timeout(RESTORES_WITHIN, restore).await;
        }
        page.close();
        Ok(())
    }

    /// Writes the cookies, and the page's storage if it is at this origin, if they have changed.
    pub async fn save(&self, page: &Page, origin: Option<Origin>) -> Result<()> {
        let asked = json!({ "browserContextId": self.id });
        let cookies = self.cdp.send(ROOT, "Storage.getCookies", asked);
        // A busy page must not keep the cookies from being written.
        let storage = async {
            let read = page.run::<Value>(origin.as_ref()?, "readStorage", json!([]));
            timeout(READS_WITHIN, read).await.ok()?.ok()
        };
        let (cookies, storage) = tokio::join!(timeout(READS_WITHIN, cookies), storage);
        // It may have been closed to be cleared.
        if page.state().has_ended {
            return Ok(());
        }
        let stored = &mut *self.stored.borrow_mut();
        let before = json::bytes(stored);
        stored.cookies = serde_json::from_value(cookies??["cookies"].take())?;
        if let Some((origin, storage)) = origin.zip(storage) {
            stored.storage.shift_remove(&origin);
            if storage != json!({ "local": [], "databases": [] }) {
                stored.storage.insert(origin, storage);
            }
            let excess = stored.storage.len().saturating_sub(MAX_ORIGINS);
            stored.storage.drain(..excess);
        }
        match json::bytes(stored) {
            now if now == before => Ok(()),
            now => store::replace(&self.file, &now),
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        let id = json!({ "browserContextId": self.id });
        self.cdp.tell(ROOT, "Target.disposeBrowserContext", id);
    }
}
