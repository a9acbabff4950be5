//! What the broker and the browser's host both know of a private tab.

use serde::{Deserialize, Serialize};

use super::{Project, ProviderId, Served, Server, SessionId};

/// Whose a private tab is.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct TabSpec {
    pub id: String,
    pub project: Project,
    /// Its session, with the shim's pid. The `tabmux` command's tab has none.
    pub owner: Option<(SessionId, u32)>,
}

impl TabSpec {
    /// Its project's server of this name.
    pub fn served(&self, name: String) -> Served {
        Served::From(Server {
            project: self.project.clone(),
            name,
            stated: None,
            is_confirmed: false,
        })
    }

    pub fn provider(&self) -> ProviderId {
        self.id.as_str().into()
    }
}
