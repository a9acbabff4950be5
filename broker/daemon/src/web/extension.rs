//! The browser extension's folder, and the secret that pairs it with this user's broker.

use std::path::PathBuf;
use std::sync::LazyLock;
use std::{fs, io};

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tabmux_core::{json, text};
use tabmux_proto::home::Home;
use tokio::sync::watch;

use super::{assets, bundle};
use crate::blocking::blocking;
use crate::store;

/// In the state folder.
const FILE: &str = "extension.json";
const ICONS: [(&str, &[u8]); 2] = [
    (
        "icon-32.png",
        include_bytes!("../../../../web/extension/icon-32.png"),
    ),
    (
        "icon-128.png",
        include_bytes!("../../../../web/extension/icon-128.png"),
    ),
];

/// The secret as it was last read. Each of the extension's sockets watches it.
static SECRET: LazyLock<watch::Sender<Option<String>>> = LazyLock::new(Default::default);

/// Later releases must read this, so only add fields.
#[derive(Serialize, Deserialize)]
struct Record {
    /// The browser goes on reading this one, even if the state folder gets a new name.
    folder: PathBuf,
    secret: String,
}

/// What the extension reads each time that it connects. Its earlier builds read it too.
#[derive(Serialize)]
struct Pairing<'a> {
    port: u16,
    secret: &'a str,
    /// Where this differs from the build that is running, the extension reloads itself.
    build: &'a str,
}

impl Record {
    fn is_usable(&self) -> bool {
        self.secret.len() >= 32
    }
}

fn recall(home: &Home) -> Option<Record> {
    store::load::<Option<Record>>(home, FILE).filter(Record::is_usable)
}

/// `None` until the extension has been installed.
pub(super) async fn read_secret(home: &Home) -> Option<String> {
    let path = home.state.join(FILE);
    let secret = match blocking(move || fs::read(path)).await {
        // Being out of files, for one, does not mean that the secret has changed.
        Err(error) if error.kind() != io::ErrorKind::NotFound => return None,
        stored => serde_json::from_slice(&stored.unwrap_or_default())
            .ok()
            .filter(Record::is_usable)
            .map(|record| record.secret),
    };
    SECRET.send_if_modified(|known| std::mem::replace(known, secret.clone()) != secret);
    secret
}

/// Ends the sockets whose secret has been replaced or deleted.
pub(crate) async fn check_secret(home: &Home) {
    if SECRET.receiver_count() > 0 {
        read_secret(home).await;
    }
}

pub(super) async fn await_replaced(secret: &str) {
    let is_replaced = |known: &Option<String>| known.as_deref() != Some(secret);
    let _ = SECRET.subscribe().wait_for(is_replaced).await;
}

/// Writes the extension for the hub on `port`, and gives its folder. This blocks.
pub fn install(home: &Home, port: u16) -> Result<PathBuf> {
    let _lock = store::lock(home, "extension.lock")?;
    let record = recall(home).unwrap_or_else(|| Record {
        folder: home.state.join("extension"),
        secret: tabmux_proto::random_hex(64),
    });
    for (name, contents) in files(&record.secret, port) {
        let path = record.folder.join(name);
        if fs::read(&path).ok().as_ref() != Some(&contents) {
            store::replace(&path, &contents)?;
        }
    }
    if recall(home).is_none() {
        store::replace(&home.state.join(FILE), &json::bytes(&record))?;
    }
    Ok(record.folder)
}

/// Its folder, and whether that holds what [`install`] would write. `None` until it has been installed.
pub fn installed(home: &Home, port: u16) -> Option<(PathBuf, bool)> {
    let Record { folder, secret } = recall(home)?;
    let is_there = |(name, contents)| fs::read(folder.join(name)).ok() == Some(contents);
    let is_current = files(&secret, port).into_iter().all(is_there);
    Some((folder, is_current))
}

/// Brings the folder up to date, unless there is none. This blocks.
pub(crate) fn refresh(home: &Home, port: u16) {
    if recall(home).is_some_and(|record| record.folder.exists())
        && let Err(error) = install(home, port)
    {
        tracing::warn!("the extension is not up to date: {error:#}");
    }
}

/// The pairing is last, so that a reload never finds half a build.
fn files(secret: &str, port: u16) -> Vec<(&'static str, Vec<u8>)> {
    let file = |path: &str| bundle::file(path).unwrap_or_default();
    let script = |name| (name, bundle::isolated(&format!("/extension/{name}")));
    let scripts = ["page.js", "record.js", "relay.js", "worker.js", "popup.js"].map(script);
    // A manifest's version is only numbers.
    let (version, _) = tabmux_proto::VERSION
        .split_once('-')
        .unwrap_or((tabmux_proto::VERSION, ""));
    let others = [
        (
            "manifest.json",
            file("/extension/manifest.json").replace("0.0.0", version),
        ),
        ("box.html", file("/box/box.html").to_owned()),
        ("box.css", assets::box_style()),
        ("box.js", bundle::isolated("/box/in-extension.js")),
        ("popup.html", file("/extension/popup.html").to_owned()),
        (
            "popup.css",
            [file("/pages.css"), file("/extension/popup.css")].concat(),
        ),
    ];
    let texts = || scripts.iter().chain(&others);
    let build = &text::digest(&Vec::from_iter(texts().map(|(_, text)| &**text)));
    let stamped = texts().map(|(name, text)| (*name, text.replace("THIS_BUILD", build).into()));
    let pairing = json::bytes(&Pairing {
        port,
        secret,
        build,
    });
    let icons = ICONS.map(|(name, png)| (name, png.to_vec()));
    stamped
        .chain(icons)
        .chain([("pairing.json", pairing)])
        .collect()
}
