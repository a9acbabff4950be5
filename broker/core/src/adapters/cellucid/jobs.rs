//! The I/O that the daemon does for this adapter, and all else that the adapter waits for.

use std::collections::{BTreeSet, VecDeque};
use std::io;
use std::path::PathBuf;
use std::time::Duration;

use bytes::Bytes;

use super::record::{Endpoint, Record};
use crate::json::Private;
use crate::model::SessionId;
use crate::status::OutOfFiles;

/// How often a folder is scanned, and a viewer is asked about its page.
const CHECK_EVERY: Duration = Duration::from_secs(1);
/// An R viewer has one thread, and can be this slow.
const ANSWER_WITHIN: Duration = Duration::from_secs(10);

/// Work for the daemon, which answers each with one [`Done`].
#[derive(Debug)]
pub enum Job {
    /// Read the records in an agents folder.
    Scan(PathBuf),
    /// Find the ancestors of a viewer's process.
    Lineage(ViewerKey, u32),
    Http(Purpose, Private<Box<Request>>),
}

/// How a [`Job`] went.
#[derive(Debug)]
pub enum Done {
    Scan(PathBuf, io::Result<Private<Vec<Record>>>),
    /// The ids of the process and its ancestors.
    Lineage(ViewerKey, Vec<u32>),
    Http(Purpose, Result<Response, Fault>),
}

impl Job {
    /// Whether a broker that is leaving waits for it. A command may be a cancel, which must arrive.
    pub fn must_finish(&self) -> bool {
        matches!(self, Self::Http(Purpose::Command(..), _))
    }
}

/// Names a viewer. Unlike a provider's id it is never used again, so a late answer finds nobody.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
pub struct ViewerKey(pub(super) u64);

/// The session that a connection is for. The broker's own, which only ever lists, has none.
pub type Owner = Option<SessionId>;

/// What a [`Request`] is for.
#[derive(Clone, Copy, Debug)]
pub enum Purpose {
    Describe(ViewerKey),
    Command(ViewerKey, Owner),
    Events(ViewerKey, Owner),
}

/// An HTTP request to a viewer.
pub struct Request {
    pub endpoint: Endpoint,
    /// The path and the query.
    pub target: String,
    /// The JSON to post. Without any it is a `GET`.
    pub body: Option<Bytes>,
    pub time_limit: Duration,
}

/// A viewer's answer to a [`Request`].
#[derive(Debug)]
pub struct Response {
    pub status: u16,
    /// The usual words for that status.
    pub phrase: &'static str,
    pub body: Private<Bytes>,
}

/// Why a [`Request`] has no answer.
#[derive(Clone, Copy, Debug)]
pub enum Fault {
    /// Nothing listens, or what does is not this viewer. It has not acted on the request.
    Gone,
    Silent,
    Broken,
    TooLarge,
    /// It was never sent, which says nothing about the viewer.
    OutOfFiles(OutOfFiles),
}

/// Something to do later. One whose subject has gone does nothing, so none is ever cleared.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub enum Timer {
    Scan(PathBuf),
    /// First lists stop waiting for a folder's viewers.
    EndSearch(PathBuf),
    /// So do the lines that an earlier broker may have acted on.
    EndRecovery(PathBuf),
    /// A session's line stops waiting for its viewer's current tools.
    EndRefresh(SessionId),
    /// It stops waiting for viewers that have only just opened.
    EndLook(SessionId),
    /// A new viewer is offered even without its tools.
    Introduce(ViewerKey),
    Describe(ViewerKey),
    Poll(ViewerKey, Owner),
}

/// A check that is repeated, one at a time, and that may be wanted sooner.
pub struct Checks {
    done: u64,
    /// How many must be done before all who wait have an answer from after they asked.
    wanted: u64,
    /// `None` while one is under way.
    next_at: Option<Duration>,
}

impl Checks {
    /// The first is under way.
    pub fn begun() -> Self {
        Self {
            done: 0,
            wanted: 0,
            next_at: None,
        }
    }

    pub fn done(&self) -> u64 {
        self.done
    }

    /// Whether the next is due, which then counts as begun. A timer that a sooner check overtook finds it is not.
    pub fn begin(&mut self, now: Duration) -> bool {
        self.next_at.take_if(|at| *at <= now).is_some()
    }

    /// Gives the time of the next.
    pub fn end(&mut self, now: Duration) -> Duration {
        self.done += 1;
        let pause = if self.is_wanted() {
            Duration::ZERO
        } else {
            CHECK_EVERY
        };
        *self.next_at.insert(now + pause)
    }

    /// Makes the next due at once, and gives what [`done`](Self::done) will be after it.
    pub fn make_due(&mut self, now: Duration) -> u64 {
        self.next_at = self.next_at.map(|_| now);
        self.wanted = self.done + if self.next_at.is_some() { 1 } else { 2 };
        self.wanted
    }

    pub fn is_wanted(&self) -> bool {
        self.done < self.wanted
    }
}

/// What is still to be done.
#[derive(Default)]
pub struct Agenda {
    pub jobs: VecDeque<Job>,
    /// The connections whose turn it is to post. Until its job is taken, a command can be withdrawn.
    pub senders: VecDeque<(ViewerKey, Owner)>,
    pub timers: BTreeSet<(Duration, Timer)>,
}

/// The job of one request. `wait` is how long the viewer may rightly hold it.
pub fn http(
    purpose: Purpose,
    endpoint: &Endpoint,
    path: &str,
    body: Option<Bytes>,
    wait: Duration,
) -> Job {
    let target = format!("{}{path}", endpoint.url.path().trim_end_matches('/'));
    Job::Http(
        purpose,
        Private(Box::new(Request {
            endpoint: endpoint.clone(),
            target,
            body,
            time_limit: ANSWER_WITHIN + wait,
        })),
    )
}
