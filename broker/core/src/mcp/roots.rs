//! Asking an agent for its roots, which in an editor are the folders of its window.

use std::path::Path;

use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use url::Url;

use super::conversation::{Action, Conversation, Reply};
use super::line::Line;
use super::messages::{Completed, InputRequired, ToAgent};
use super::rpc;
use crate::json::{self, Loose};

/// The `requestState` of a call that was answered with a request for the roots.
pub(super) const STATE: &str = "roots";
const MAX_ROOTS: usize = 32;
const MAX_URI: usize = 4096;

/// What a checkpoint keeps of them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Roots {
    /// The agent said in its handshake that it has some.
    pub(super) are_offered: bool,
    /// They may have changed since the session was placed by them.
    pub are_stale: bool,
    /// Those that it was last placed by.
    pub folders: Vec<String>,
    /// The agent's last answer named a folder on another host.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_other_host: bool,
}

#[derive(Deserialize)]
struct Listed {
    roots: Vec<Loose<Root>>,
}

#[derive(Deserialize)]
struct Root {
    uri: String,
}

impl Roots {
    pub(super) fn is_unused(&self) -> bool {
        *self == Self::default()
    }
}

impl Conversation {
    pub fn roots(&self) -> &Roots {
        &self.memory.roots
    }

    /// The session has been placed by these folders, or with `None` stays where it is.
    pub fn settle_roots(&mut self, folders: Option<Vec<String>>) {
        let roots = &mut self.memory.roots;
        roots.are_stale = false;
        if let Some(folders) = folders {
            roots.folders = folders;
        }
        self.memory_changed = true;
    }

    /// Sends `roots/list`. `nonce` is new, so that only the answer to the latest request counts.
    pub fn ask_roots(&mut self, nonce: &str) {
        let id = format!("tabmux-roots-{nonce}");
        self.send(0, rpc::request(Some(&id), ToAgent::ListRoots {}));
        self.roots_request = Some(id);
        self.mark_roots_stale();
    }

    /// The handshake is over, or the agent says that its roots have changed.
    pub(super) fn note_roots_changed(&mut self) {
        if self.memory.roots.are_offered {
            self.mark_roots_stale();
            self.actions.push(Action::RootsChanged);
        }
    }

    fn mark_roots_stale(&mut self) {
        self.memory.roots.are_stale = true;
        self.memory_changed = true;
    }

    /// `None` unless this is the id of the open request.
    pub(super) fn take_roots(&mut self, id: &str, result: Option<&RawValue>) -> Option<Action> {
        self.roots_request.take_if(|open| open == id)?;
        Some(self.read_roots(result))
    }

    /// Gives the local folders in an answer, or none if it is an error, or no list of roots.
    pub(super) fn read_roots(&mut self, result: Option<&RawValue>) -> Action {
        let Some(Listed { roots }) = result.and_then(json::parse) else {
            return Action::Roots(None);
        };
        let uris = || roots.iter().filter_map(|root| Some(&*root.0.as_ref()?.uri));
        self.memory.roots.has_other_host =
            uris().any(|uri| Url::parse(uri).is_ok_and(|url| url.has_host()));
        self.memory_changed = true;
        Action::Roots(Some(uris().filter_map(folder).take(MAX_ROOTS).collect()))
    }
}

impl Reply {
    /// From 2026-07-28 on, a server can ask only by answering a call with this, and the call then comes again.
    pub fn request_for_roots(&self) -> Option<Line> {
        self.can_ask_roots.then(|| {
            let request = InputRequired {
                input_requests: json!({ "roots": ToAgent::ListRoots {} }),
                request_state: STATE,
            };
            rpc::result(
                &self.id,
                &Completed::unfinished(self.revision, request),
                None,
            )
        })
    }
}

/// A root on another host is left out, as Windows would log in there to look at it.
fn folder(uri: &str) -> Option<String> {
    let uri = Some(uri.trim()).filter(|uri| uri.len() <= MAX_URI)?;
    // Some agents give a path where MCP wants a URI.
    let url = match Path::new(uri).is_absolute() {
        true => Url::from_file_path(uri).ok()?,
        false => Url::parse(uri).ok()?,
    };
    let is_local = url.scheme() == "file" && url.host().is_none();
    let path = url.to_file_path().ok().filter(|_| is_local)?;
    Some(path.components().as_path().to_str()?.to_owned())
}

#[cfg(test)]
mod tests {
    use super::folder;

    #[test]
    fn a_root_is_a_folder_only_if_it_is_on_this_computer() {
        let local: &[_] = match cfg!(windows) {
            true => &[
                ("file:///c%3A/my%20app", r"c:\my app"),
                ("file:///C:/caf%C3%A9/", r"C:\café"),
                (r"C:\100% sure", r"C:\100% sure"),
            ],
            false => &[
                ("file:///work/my%20app", "/work/my app"),
                ("FILE://localhost/caf%C3%A9/", "/café"),
                ("file:///c%3A/app", "/c:/app"),
                ("/work/100% #1", "/work/100% #1"),
            ],
        };
        for (uri, path) in local {
            assert_eq!(folder(uri).as_deref(), Some(*path), "{uri}");
        }
        for uri in [
            "file://server/share/app",
            r"\\server\share\app",
            "vscode-remote://ssh-remote%2Bbox/work/app",
            "untitled:/work/app",
            "work/app",
            "",
        ] {
            assert_eq!(folder(uri), None, "{uri}");
        }
    }
}
