//! The record files that viewers publish, and the folder that they are in.

use std::collections::BTreeMap;
use std::net::{Ipv4Addr, Ipv6Addr, SocketAddr};
use std::path::{Path, PathBuf};

use bytes::Bytes;
use serde::Deserialize;
use url::{Host, Url};

use super::wire::Description;
use crate::model::evidence::LOOPBACK;
use crate::text::label;
use crate::{json, sentences};

const SCHEMA: u32 = 2;

/// A published viewer. It has no `Debug` or `Serialize`, so that the token can't be written anywhere by mistake.
pub struct Record {
    pub endpoint: Endpoint,
    /// The name that its computer had when it was published.
    pub host: String,
    pub pid: u32,
    pub(super) description: Description,
    /// Microseconds since the Unix epoch.
    pub(super) started: i64,
}

/// Where a viewer listens, which is always on loopback.
#[derive(Clone, PartialEq)]
pub struct Endpoint {
    pub url: Url,
    pub addresses: Vec<SocketAddr>,
    pub token: String,
}

#[derive(Deserialize)]
struct File {
    schema: u32,
    host: String,
    pid: u32,
    started: String,
    endpoint: String,
    token: String,
    #[serde(flatten)]
    description: Description,
}

impl Record {
    /// Reads a record file, unless it is malformed, has another schema or leads off this computer.
    pub fn parse(bytes: Bytes) -> Option<Self> {
        let bytes = json::mend_surrogates(bytes);
        let file: File =
            serde_json::from_slice(bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&bytes))
                .ok()?;
        let record = Self {
            endpoint: Endpoint::new(&file.endpoint, file.token)?,
            host: file.host,
            pid: file.pid,
            description: Description {
                connected: false,
                ..file.description.tidy()
            },
            started: file
                .started
                .parse::<jiff::Timestamp>()
                .ok()?
                .as_microsecond(),
        };
        (file.schema == SCHEMA && !record.description.viewer.is_empty()).then_some(record)
    }

    /// Whether it was published on this computer. A name changes, on a Mac with each network, so
    /// under another name it is enough that its process listens on its port here.
    pub fn is_from_here(&self, host: &str, is_listening: impl FnOnce(u32, u16) -> bool) -> bool {
        let port = self.endpoint.url.port();
        host.eq_ignore_ascii_case(&self.host)
            || port.is_some_and(|port| is_listening(self.pid, port))
    }
}

impl Endpoint {
    fn new(address: &str, token: String) -> Option<Self> {
        let url = Url::parse(address)
            .ok()
            .filter(|url| url.scheme() == "http" && url.username().is_empty())?;
        let [v4, v6] = LOOPBACK;
        let ips = match url.host()? {
            Host::Ipv4(Ipv4Addr::LOCALHOST) => vec![v4],
            Host::Ipv6(Ipv6Addr::LOCALHOST) => vec![v6],
            Host::Domain("localhost") => vec![v4, v6],
            _ => return None,
        };
        let port = url.port()?;
        let addresses = ips
            .into_iter()
            .map(|ip| SocketAddr::new(ip, port))
            .collect();
        (!token.is_empty() && token.bytes().all(|b| b.is_ascii_graphic())).then_some(Self {
            url,
            addresses,
            token,
        })
    }

    /// A viewer's sentence, without any secret that it may have quoted.
    pub(super) fn redact(&self, sentence: &str) -> String {
        let mut text = sentence
            .replace(&self.token, "…")
            .replace(self.url.as_str(), "…");
        if self.url.path().len() > 1 {
            text = text.replace(self.url.path(), "…");
        }
        label(&text, 2000)
    }
}

/// The agents folder that follows from an environment, or the sentence that says why none does.
pub fn agents_folder(
    env: &BTreeMap<String, String>,
    user_home: Option<&Path>,
) -> Result<PathBuf, &'static str> {
    let path = |name: &str| {
        env.get(name)
            .map(|value| Path::new(value.trim()))
            .filter(|path| *path != "")
    };
    if let Some(folder) = path("CELLUCID_AGENTS_DIR") {
        return if folder.is_absolute() {
            Ok(folder.components().collect())
        } else {
            Err(sentences::RELATIVE_FOLDER)
        };
    }
    let absolute = |name| path(name).filter(|path| path.is_absolute());
    let (cache, home, in_home) = match std::env::consts::OS {
        "windows" => (absolute("LOCALAPPDATA"), user_home, r"AppData\Local"),
        "macos" => (None, absolute("HOME").or(user_home), "Library/Caches"),
        _ => (
            absolute("XDG_CACHE_HOME"),
            absolute("HOME").or(user_home),
            ".cache",
        ),
    };
    let cache = cache
        .map(PathBuf::from)
        .or(home.map(|home| home.join(in_home)));
    Ok(cache
        .ok_or(sentences::NO_FOLDER)?
        .join("cellucid")
        .join("agents"))
}
