//! When the router must look at something again. No route depends on whether a timer runs.

use std::collections::{BTreeSet, HashMap};
use std::time::Duration;

use crate::model::{CallId, ProviderId, SessionId};

/// How long a page takes to do something by itself: to find a new broker, or to register the tools
/// of a view that a change has opened.
pub(super) const SETTLE: Duration = Duration::from_secs(2);
/// How long a page takes to load again, or to find a broker where there was none.
pub(super) const RELOAD: Duration = Duration::from_secs(4);
/// A page that has missed two scans for sessions is no longer looking.
pub const SCANS_WITHIN: Duration = Duration::from_secs(10);

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Timer {
    /// A tab that is away is given up, or one that is back has had time to register its tools.
    Tab(ProviderId),
    /// A resumed session's tabs have had time to come back.
    Session(SessionId),
    /// A call's wait ends, or it times out.
    Call(CallId),
    Announce(SessionId),
}

#[derive(Default)]
pub struct Timers {
    due: HashMap<Timer, Duration>,
    queue: BTreeSet<(Duration, Timer)>,
}

impl Timers {
    pub fn set(&mut self, timer: Timer, due: Duration) {
        self.clear(&timer);
        self.due.insert(timer.clone(), due);
        self.queue.insert((due, timer));
    }

    /// Sets the timer unless it is running.
    pub fn start(&mut self, timer: Timer, due: Duration) {
        if !self.due.contains_key(&timer) {
            self.set(timer, due);
        }
    }

    pub fn clear(&mut self, timer: &Timer) {
        if let Some((timer, due)) = self.due.remove_entry(timer) {
            self.queue.remove(&(due, timer));
        }
    }

    pub fn next(&self) -> Option<Duration> {
        self.queue.first().map(|(due, _)| *due)
    }

    pub fn pop(&mut self, now: Duration) -> Option<Timer> {
        self.next().filter(|&due| due <= now)?;
        let (_, timer) = self.queue.pop_first()?;
        self.due.remove(&timer);
        Some(timer)
    }
}
