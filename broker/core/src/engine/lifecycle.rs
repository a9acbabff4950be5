//! Sessions and pages coming and going, and the broker's own departure.

use std::time::Duration;

use tabmux_proto::greeting::SessionHello;

use super::{Admission, Engine, Refusal, sessions};
use crate::adapters::{PageRequest, Purpose, browser};
use crate::model::{Machine, Now, SessionId, SocketId, TabSpec};
use crate::router::{Cause, Event, Leaving, Sign};
use crate::session::Ending;

/// How long running changes are waited for when the broker is stopped, and when it is replaced.
const STOP_WITHIN: Duration = Duration::from_secs(2);
const HAND_OVER_WITHIN: Duration = Duration::from_secs(10);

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
        self.state.now = now;
        let machine = machine.map(Into::into);
        let id = sessions::open(
            &mut self.state,
            &mut self.adapters,
            hello,
            checkpoint,
            machine,
        )?;
        self.touched.push(id);
        self.session_changed(id);
        self.finish_input();
        Ok(id)
    }

    /// Answers a page's HTTP request.
    pub fn admit_page(&mut self, now: Now, request: PageRequest) -> Admission {
        tracing::debug!("in: {request:?}");
        self.state.now = now;
        let admission = self
            .tabs
            .admit(&mut self.state, &mut self.adapters, request);
        if let Admission::Hello(_) | Admission::Socket(_) = admission {
            self.state.tell(Event::Expect(Sign::LetIn));
        }
        self.finish_input();
        admission
    }

    /// Takes a connection to the host as this private tab's socket.
    pub fn admit_private_tab(&mut self, id: SocketId, spec: TabSpec) {
        let request = PageRequest {
            kind: browser::KIND,
            port: 0,
            // Each of its pages has an origin of its own, and this is only logged.
            origin: "http://localhost".parse().expect("it is one"),
            served: spec.served(browser::KIND.to_owned()),
            is_extension: false,
            needs_project: false,
            purpose: Purpose::Other,
        };
        let protocol = self.adapters.browser.protocol(spec);
        self.tabs.open(&mut self.state, id, request, protocol);
    }

    /// How long it has been without any session.
    pub fn idle_for(&self, now: Now) -> Option<Duration> {
        (self.state.router.session_count() == 0).then(|| now.elapsed - self.last_closed)
    }

    /// `None` until it is told to depart, and then whether it may now [leave](super::Input::Leave).
    pub fn is_drained(&self, now: Now) -> Option<bool> {
        self.departure.map(|departure| {
            departure.by <= now.elapsed || !self.state.router.has_running_changes()
        })
    }

    /// Whether it was told to depart, with no successor wanted.
    pub fn is_stopped(&self) -> bool {
        self.departure.is_some_and(|departure| departure.stopped)
    }

    pub(super) fn close_session(&mut self, id: SessionId) {
        if self.state.router.session(id).is_none() {
            return;
        }
        let ending = match id.is_remote() {
            true => Ending::LinkLost,
            false => Ending::SessionEnded,
        };
        let calls = self.state.router.callers(id.calls());
        for call in Vec::from_iter(calls.map(|(call, _)| call)) {
            self.state.note_ending(call, ending);
            self.state.tell(Event::Fail(call, Cause::Cancelled));
        }
        self.take_effects();
        self.state.tell(Event::SessionClosed(id));
        self.last_closed = self.state.now.elapsed;
        for adapter in self.adapters.all_mut() {
            adapter.close_session(&mut self.state.lend(), id);
        }
        self.session_changed(id);
    }

    /// The router is not told that tabs and sessions go, because their calls may go on under the next broker.
    pub(super) fn leave(&mut self) {
        let stopped = self.is_stopped();
        if stopped {
            self.tell(Event::Stop);
        }
        self.cache.save(&mut self.state);
        self.cut_calls.log_until(&mut self.state, Duration::MAX);
        self.state.outputs.extend(self.state.comments.save(true));
        for socket in self.state.sockets.keys().copied().collect::<Vec<_>>() {
            self.state.lend().disown(socket);
            self.state.lend().close_socket(socket, Leaving::Dropped);
        }
        sessions::send_farewells(&mut self.state, &self.adapters, stopped);
    }

    pub(super) fn depart(&mut self, stopped: bool) {
        let by = self.state.now.elapsed
            + if stopped {
                STOP_WITHIN
            } else {
                HAND_OVER_WITHIN
            };
        let earlier = self.departure.unwrap_or(Departure { stopped, by });
        self.departure = Some(Departure {
            stopped: stopped || earlier.stopped,
            by: by.min(earlier.by),
        });
        self.state.tell(Event::Drain);
        self.review_comments();
    }
}
