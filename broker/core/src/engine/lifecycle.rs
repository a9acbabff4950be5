//! Sessions and pages coming and going, and the broker's own departure.

use std::collections::BTreeSet;
use std::time::Duration;

use tabmux_proto::greeting::SessionHello;

use super::{Admission, Engine, Refusal, report, sessions};
use crate::adapters::PageRequest;
use crate::model::{Machine, Now, Origin, SessionId};
use crate::policy::Policy;
use crate::router::{Event, Leaving};
use crate::status::Status;

/// A broker on its way out.
#[derive(Clone, Copy)]
pub struct Departure {
    /// No successor is wanted until an agent asks for something.
    stopped: bool,
    /// When running changes are no longer waited for.
    by: Duration,
}

impl Engine {
    /// Admits a shim. `checkpoint` is what an earlier broker left with it, and `machine` is set
    /// if it comes from another.
    pub fn open_session(
        &mut self,
        now: Now,
        hello: SessionHello,
        checkpoint: &[u8],
        machine: Option<Machine>,
    ) -> Result<SessionId, Refusal> {
        tracing::debug!(
            "in: session {:?}, in {:?} with {:?}",
            hello.id,
            hello.cwd,
            hello.flags
        );
        self.cx.now = now;
        let machine = machine.map(Into::into);
        let id = sessions::open(&mut self.cx, &mut self.adapters, hello, checkpoint, machine)?;
        self.touched.push(id);
        self.tabs.session_changed(&mut self.cx, id);
        self.finish_input();
        Ok(id)
    }

    /// Answers a page's HTTP request.
    pub fn admit_page(&mut self, now: Now, request: PageRequest) -> Admission {
        tracing::debug!("in: {request:?}");
        self.cx.now = now;
        let admission = self.tabs.admit(&mut self.cx, &mut self.adapters, request);
        self.finish_input();
        admission
    }

    /// The sessions, the providers and the waiting origins.
    pub fn status(&mut self, now: Now) -> Status {
        self.cx.now = now;
        report::status(&self.cx, &self.tabs)
    }

    /// How many calls are under way.
    pub fn running_calls(&self) -> usize {
        self.cx.router.callers(..).count()
    }

    /// What the person has decided.
    pub fn policy(&self) -> &Policy {
        self.cx.router.policy()
    }

    /// The agent that a session follows, and the folder that it was last in.
    pub fn followed(&self, id: SessionId) -> Option<(u32, &str)> {
        let session = self.cx.sessions.get(&id)?;
        Some((session.location.as_ref()?.agent_pid?, session.folder()))
    }

    /// Every session that follows an agent, with that agent's pid.
    pub fn all_followed(&self) -> Vec<(SessionId, u32)> {
        self.cx
            .sessions
            .keys()
            .filter_map(|&id| Some((id, self.followed(id)?.0)))
            .collect()
    }

    /// The folders that sessions are in, each with its project as it was looked up.
    pub fn session_projects(&self) -> Vec<(String, crate::model::Project)> {
        let sessions = self.cx.sessions.values();
        sessions
            .filter_map(|session| Some((session.folder().to_owned(), session.project()?.clone())))
            .collect()
    }

    /// The roots of the git working trees that sessions and tabs are in.
    pub fn working_trees(&self) -> BTreeSet<String> {
        let of_tabs = self
            .cx
            .router
            .providers()
            .filter_map(|tab| Some(&tab.offer.project.as_ref()?.server.project));
        let projects = self
            .cx
            .sessions
            .values()
            .filter_map(|session| session.project())
            .chain(of_tabs);
        projects
            .filter(|project| project.repository.is_some())
            .map(|project| project.root.clone())
            .collect()
    }

    /// Whether the config, or the flags of any session, name this origin.
    pub fn approves(&self, origin: &Origin) -> bool {
        self.cx.router.approves(origin)
    }

    /// How long it has been without any session.
    pub fn idle_for(&self, now: Now) -> Option<Duration> {
        self.cx
            .sessions
            .is_empty()
            .then(|| now.elapsed - self.last_closed)
    }

    /// `None` until it is told to depart, and then whether it may now [leave](super::Input::Leave).
    pub fn is_drained(&self, now: Now) -> Option<bool> {
        self.departure
            .map(|departure| departure.by <= now.elapsed || !self.cx.router.has_running_changes())
    }

    /// Whether it was told to depart, with no successor wanted.
    pub fn is_stopped(&self) -> bool {
        self.departure.is_some_and(|departure| departure.stopped)
    }

    pub(super) fn close_session(&mut self, id: SessionId) {
        if self.cx.sessions.contains_key(&id) {
            self.tell(Event::SessionClosed(id));
            self.cx.sessions.remove(&id);
            self.last_closed = self.cx.now.elapsed;
            for adapter in self.adapters.all_mut() {
                adapter.close_session(&mut self.cx, id);
            }
            self.tabs.session_changed(&mut self.cx, id);
        }
    }

    /// The router is not told that tabs and sessions go, because their calls may go on under the next broker.
    pub(super) fn leave(&mut self) {
        let stopped = self.is_stopped();
        if stopped {
            self.tell(Event::Stop);
        }
        self.cache.save(&mut self.cx);
        for socket in self.cx.sockets.keys().copied().collect::<Vec<_>>() {
            self.cx.disown(socket);
            self.cx.close_socket(socket, Leaving::Dropped);
        }
        sessions::bid_farewell(&mut self.cx, stopped);
    }

    pub(super) fn depart(&mut self, stopped: bool) {
        let by = self.cx.now.elapsed + Duration::from_secs(if stopped { 2 } else { 10 });
        let earlier = self.departure.unwrap_or(Departure { stopped, by });
        self.departure = Some(Departure {
            stopped: stopped || earlier.stopped,
            by: by.min(earlier.by),
        });
        self.cx.tell(Event::Drain);
    }
}
