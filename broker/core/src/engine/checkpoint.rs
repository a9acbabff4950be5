//! What a shim keeps for the next broker.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::adapters::rawgrid::Loan;
use crate::json;
use crate::mcp::Memory;
use crate::model::host::Host;
use crate::model::{AgentProcess, CallId, Location, SessionId};
use crate::router::Saved;
use crate::status::ProjectView;

/// A shim outlives upgrades, so `mcp` may only gain fields. If the form of another part changes, it
/// gets a new key, and what an earlier release wrote under the old one is dropped.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Checkpoint {
    pub mcp: Memory,
    pub routing: Option<Saved>,
    pub loan: Loan,
    pub host: Option<Host>,
    pub agent: Option<AgentProcess>,
    pub last_call: Option<Duration>,
    pub location: Option<Location>,
    /// When each call under way began, since the Unix epoch.
    pub began: BTreeMap<CallId, Duration>,
    /// The project of each call under way that was made before the session last moved.
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub made_in: BTreeMap<CallId, Option<ProjectView>>,
}

impl Checkpoint {
    /// Reads one for the session with this id. Whatever can't be read is left out.
    pub fn read(bytes: &[u8], session: SessionId) -> Self {
        // Another machine must not be able to keep the thread busy with this.
        let most_losses = if session.is_remote() { 3 } else { 64 };
        let (mut past, lost) = json::salvage::<Self>(bytes, most_losses);
        let has_lost_choices = past.routing.is_none() && past.last_call.is_some()
            || lost.iter().any(|path| path.starts_with("routing.choices"));
        if has_lost_choices {
            past.routing.get_or_insert_default().mark_incomplete();
        }
        if let Some(routing) = &mut past.routing {
            routing.rekey(session);
        }
        past.began = session.rekey(past.began);
        past.made_in = session.rekey(past.made_in);
        past
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn calls_keep_their_time_and_project_when_their_session_returns_to_its_own_machine() {
        let call = |session| CallId {
            session,
            line: 3,
            index: 0,
        };
        let (attached, at_home) = (SessionId(1 << 63 | 7), SessionId(7));
        let written = Checkpoint {
            began: [(call(attached), Duration::ZERO)].into(),
            made_in: [(call(attached), None)].into(),
            ..Checkpoint::default()
        };
        let read = Checkpoint::read(&json::bytes(&written), at_home);
        assert!(read.began.contains_key(&call(at_home)));
        assert!(read.made_in.contains_key(&call(at_home)));
    }
}
