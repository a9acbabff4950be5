//! The log's rows for calls whose link from another machine was lost. Such a link's end does not
//! tell whether the session has ended, and a shim that comes back sends its calls again. So each row
//! waits for one grace, and is dropped if its call comes again.

use std::collections::VecDeque;
use std::time::Duration;

use super::answers::log;
use crate::adapters::State;
use crate::model::{CallId, ProviderId};
use crate::session::Caller;
use crate::status::{CallRecord, Outcome};

/// The log keeps no more than this either.
const MAX_KEPT: usize = 1000;

/// Both lists have the oldest first.
#[derive(Default)]
pub struct CutCalls {
    waiting: VecDeque<Cut>,
    /// Those whose rows hold even if they come again, each with its tool.
    logged: VecDeque<(CallId, String)>,
}

struct Cut {
    id: CallId,
    /// Since the Unix epoch.
    began: Duration,
    record: CallRecord,
    due: Duration,
}

impl CutCalls {
    pub fn add(&mut self, state: &mut State, id: CallId, began: Duration, record: CallRecord) {
        if self.waiting.len() == MAX_KEPT {
            self.log_oldest(state);
        }
        let due = state.now.elapsed + state.router.settings().grace;
        self.waiting.push_back(Cut {
            id,
            began,
            record,
            due,
        });
    }

    /// Takes up a call that has come again. The tool must be the same, or a machine could reuse an id to hide a row.
    pub fn resume(&mut self, id: CallId, caller: &mut Caller) {
        let is_it = |its: &CallId, tool: &String| *its == id && *tool == caller.tool;
        let at = (self.waiting.iter()).position(|cut| is_it(&cut.id, &cut.record.tool));
        if let Some(Cut { began, record, .. }) = at.and_then(|at| self.waiting.remove(at)) {
            (caller.began, caller.began_earlier) = (began, record.began_earlier);
            caller.project = record.project;
            caller.provider = record.provider.as_deref().map(ProviderId::from);
        } else if let Some(at) = self.logged.iter().position(|(its, tool)| is_it(its, tool)) {
            self.logged.remove(at);
            caller.is_logged = true;
        }
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.waiting.front().map(|cut| cut.due)
    }

    /// Logs those that are due by this running time.
    pub fn log_until(&mut self, state: &mut State, time: Duration) {
        while self.deadline().is_some_and(|due| due <= time) {
            self.log_oldest(state);
        }
    }

    fn log_oldest(&mut self, state: &mut State) {
        let Some(Cut { id, record, .. }) = self.waiting.pop_front() else {
            return;
        };
        if self.logged.len() == MAX_KEPT {
            self.logged.pop_front();
        }
        let tab = (record.provider.as_deref()).and_then(|id| state.router.provider(&id.into()));
        let mut tools = tab.iter().flat_map(|tab| tab.offer.tools.iter());
        let is_read = tools.any(|tool| tool.read_only && *tool.name == *record.tool);
        // A row that says nothing changed is untrue of a change that comes again and runs, so that gets another.
        if is_read || matches!(record.outcome, Outcome::Unknown) {
            self.logged.push_back((id, record.tool.clone()));
        }
        log(state, record);
    }
}
