//! The latest calls that ended. It only takes note of what the core reports.

use std::collections::VecDeque;
use std::rc::Rc;
use std::time::Duration;

use tabmux_core::json;
use tabmux_core::status::CallRecord;
use tabmux_proto::home::Home;
use tokio::sync::Notify;

use crate::store;

/// In the state folder.
pub const FILE: &str = "calls.json";
/// Calls that end this close together are saved in one write.
pub const SAVE_AFTER: Duration = Duration::from_millis(500);
const KEPT: usize = 1000;

/// The records, oldest first.
pub struct CallLog {
    records: VecDeque<CallRecord>,
    is_unsaved: bool,
    /// Notified when a call ends.
    pub grew: Rc<Notify>,
}

impl CallLog {
    /// The log that the last broker left.
    pub fn load(home: &Home) -> Self {
        Self {
            records: store::load(home, FILE),
            is_unsaved: false,
            grew: Rc::default(),
        }
    }

    /// The calls whose `number` is past `after`.
    pub fn since(&self, after: u64) -> impl DoubleEndedIterator<Item = &CallRecord> {
        self.records
            .iter()
            .filter(move |record| record.number > after)
    }

    /// Numbers follow the clock, so that they go on rising under a broker that lost the log.
    pub(crate) fn add(&mut self, record: CallRecord, wall: Duration) {
        let number = (wall.as_micros() as u64).max(
            self.records
                .back()
                .map_or(0, |last| last.number.saturating_add(1)),
        );
        self.records
            .drain(..self.records.len().saturating_sub(KEPT - 1));
        self.records.push_back(CallRecord { number, ..record });
        self.is_unsaved = true;
        self.grew.notify_waiters();
    }

    /// What the file should hold, if that has changed since this was last asked.
    pub(crate) fn take_unsaved(&mut self) -> Option<String> {
        std::mem::take(&mut self.is_unsaved).then(|| json::text(&self.records))
    }
}
