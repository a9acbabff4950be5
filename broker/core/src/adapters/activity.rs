//! What has lately happened in each tab. It goes by the tab's id, and so outlasts a load of its page.

use std::collections::VecDeque;
use std::time::Duration;

use indexmap::IndexMap;
use serde::Serialize;

use crate::model::{ProviderId, SocketId};
use crate::status::CallRecord;

const MAX_TABS: usize = 1024;

/// The activity of all tabs.
#[derive(Default)]
pub struct Activity {
    tabs: IndexMap<ProviderId, TabActivity>,
    /// The sockets that have asked for their view in this input, each with whether it gets the details.
    pub looks: Vec<(SocketId, bool)>,
}

/// The activity of one tab.
#[derive(Default)]
pub struct TabActivity {
    /// When the person last turned to it, in Unix milliseconds.
    pub used_at: Option<u64>,
    /// When a call last began or ended in it, in running time.
    pub called_at: Option<Duration>,
    /// The latest first. Only the extension shows these, so only its tabs have any.
    pub calls: VecDeque<CallRecord>,
}

/// What a dev server's tab shows in the tab strip.
#[derive(Clone, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Mark {
    /// Its branch, or else the name of its project's folder.
    pub name: String,
    pub is_busy: bool,
}

impl Activity {
    pub fn of(&self, tab: &ProviderId) -> Option<&TabActivity> {
        self.tabs.get(tab)
    }

    /// Past the limit, the tab that came first is forgotten.
    pub fn entry(&mut self, tab: &ProviderId) -> &mut TabActivity {
        if self.tabs.len() >= MAX_TABS && !self.tabs.contains_key(tab) {
            self.tabs.shift_remove_index(0);
        }
        self.tabs.entry(tab.clone()).or_default()
    }
}
