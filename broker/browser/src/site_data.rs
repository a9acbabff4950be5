//! Each project's cookies and storage: a context in the browser while it has a tab, and a file in between.

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};
use std::fs;
use std::path::{Path, PathBuf};
use std::rc::Rc;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use tabmux_core::json;
use tabmux_core::model::{Origin, Project};
use tabmux_core::text::digest;
use tabmux_daemon::{projects, store};
use tabmux_proto::home::Home;

use crate::cdp::{Cdp, ROOT, text};
use crate::gate::Gate;
use crate::page::{Page, only_at};

/// In the host's folder, with a file for each project.
const FOLDER: &str = "sites";

/// Later releases must read this, so only add fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    project: Project,
    /// As the browser gives them.
    cookies: Vec<Value>,
    /// For each origin, what `web/agent/storage.js` makes of its storage.
    storage: BTreeMap<Origin, Value>,
}

/// It is disposed of with its last page.
pub(crate) struct Context {
    cdp: Rc<Cdp>,
    pub id: String,
    pub project: Project,
    pub gate: Gate,
    file: PathBuf,
    stored: RefCell<Stored>,
    /// The origins whose storage is in the browser, and so is newer than the file's.
    restored: RefCell<BTreeSet<Origin>>,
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
    Ok(store::remove(&file_of(folder, project))?)
}

/// Removes what is kept for worktrees that are gone. This blocks.
pub(crate) fn prune(folder: &Home) {
    for file in fs::read_dir(folder.state.join(FOLDER))
        .into_iter()
        .flatten()
        .flatten()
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
        Ok(Rc::new(Self {
            id: text(&id).to_owned(),
            cdp,
            gate,
            project: project.clone(),
            file,
            stored: stored.into(),
            restored: RefCell::default(),
        }))
    }

    /// Has the page put an origin's storage back as it next loads. Gives the script's id, to be removed after that.
    pub async fn restore(&self, page: &Page, origin: &Origin) -> Result<Option<Value>> {
        let is_first = self.restored.borrow_mut().insert(origin.clone());
        let kept = self
            .stored
            .borrow()
            .storage
            .get(origin)
            .filter(|_| is_first)
            .cloned();
        let Some(kept) = kept else { return Ok(None) };
        let source = format!(
            "{}{}.restoreStorage({kept})",
            only_at(origin),
            crate::page::AGENT
        );
        let source = format!("try {{ if (window === top) {{ {source} }} }} catch {{}}");
        Ok(Some(
            page.send(
                "Page.addScriptToEvaluateOnNewDocument",
                json!({ "source": source }),
            )
            .await?,
        ))
    }

    /// Writes the cookies, and the storage of the page's origin, if they have changed.
    pub async fn save(&self, page: &Page, origin: Option<Origin>) -> Result<()> {
        let asked = json!({ "browserContextId": self.id });
        let cookies = self.cdp.send(ROOT, "Storage.getCookies", asked).await?["cookies"].take();
        let mut storage = None;
        if let Some(origin) = origin.filter(|origin| self.restored.borrow().contains(origin)) {
            storage = page
                .run(&origin, "readStorage", json!([]))
                .await
                .ok()
                .map(|it| (origin, it));
        }
        let stored = &mut *self.stored.borrow_mut();
        let before = json::bytes(stored);
        stored.cookies = serde_json::from_value(cookies)?;
        stored.storage.extend(storage);
        match json::bytes(stored) {
            now if now == before || page.state().has_ended => Ok(()),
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
