//! rawgrid's pages, which scan the session ports. A tab claims the one session whose port it connects to.

mod leases;
mod ports;
mod tab;

use std::cell::RefCell;
use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use self::leases::{Lease, Leases};
pub use self::ports::Loan;
use self::ports::{ONE_SCAN, Ports, Standing};
use self::tab::RawgridTab;
use super::adapter::{Adapter, Listener, Verdict};
use super::context::Context;
use super::request::{PageRequest, Purpose};
use crate::json;
use crate::model::{Now, SessionId, Source};
use crate::policy::Scope;
use crate::router::{Event, SCANS_WITHIN, Sign, is_worth_saving};
use crate::sentences;

/// What `--only` calls these tabs, and the policy's group for `rawgrid_origins`.
pub const KIND: &str = "rawgrid";

/// The adapter for rawgrid's pages.
pub struct Rawgrid {
    numbers: RangeInclusive<u16>,
    shared: Rc<RefCell<Shared>>,
    /// When the leases of sessions that are not back are next checked.
    check_at: Option<Duration>,
    /// When a page last scanned for sessions.
    scanned_at: Option<Duration>,
}

/// What the adapter shares with its tabs.
struct Shared {
    ports: Ports,
    leases: Leases,
    /// Until then no session is shown to have called a tool. A page's scan may have begun before its
    /// own session's port was open, and it must then find no other to join.
    quiet_until: Duration,
}

impl Rawgrid {
    pub fn new(numbers: RangeInclusive<u16>, stored: json::Files) -> Self {
        let mut leases: Leases = json::stored(stored, leases::FILE);
        leases.retain(|_, lease| numbers.contains(&lease.port));
        let mut ports = Ports::new(numbers.clone());
        for (&id, lease) in &leases {
            let loan = Loan {
                port: Some(lease.port),
                last_call: None,
            };
            ports.open(Now::default(), id, Some(loan), |_| Standing::ABSENT);
        }
        Self {
            numbers,
            check_at: (!leases.is_empty()).then_some(Duration::ZERO),
            scanned_at: None,
            shared: Rc::new(RefCell::new(Shared {
                ports,
                quiet_until: if leases.is_empty() {
                    Duration::ZERO
                } else {
                    ONE_SCAN
                },
                leases,
            })),
        }
    }

    pub fn loan(&self, id: SessionId) -> Loan {
        self.shared.borrow().ports.loan(id)
    }

    /// Whether a page could find a session with this scope.
    pub fn is_scannable(&self, scope: &Scope) -> bool {
        wants_port(scope) && !self.numbers.is_empty()
    }

    /// Why a session that could have a port has none.
    pub fn why_no_port(&self, id: SessionId, scope: &Scope) -> Option<&'static str> {
        let lacks_port = wants_port(scope) && self.loan(id).port.is_none();
        lacks_port.then(|| sentences::no_ports(&self.numbers))
    }

    /// Lends to a session that has opened. `old` is its loan under the last broker.
    pub fn lend_to(&mut self, cx: &mut Context, id: SessionId, old: Option<Loan>) {
        let shared = &mut *self.shared.borrow_mut();
        if old.is_some() {
            shared.quiet_until = ONE_SCAN;
        }
        (shared.leases.entry(id)).and_modify(|lease| lease.used_at = None);
        match cx.router()[id].scope.is_scannable {
            true => shared.ports.open(cx.now, id, old, |id| standing(cx, id)),
            false => shared.ports.close(id),
        }
    }

    /// Notes a call that asks for a page. Returns whether pages must be told that the session has begun to call.
    pub fn note_call(&mut self, cx: &mut Context, id: SessionId) -> bool {
        let ports = &mut self.shared.borrow_mut().ports;
        let before = ports.note_call(cx.now, id);
        let Some(latest) = ports.loan(id).last_call else {
            return false;
        };
        ports
            .unsaved
            .extend(is_worth_saving(before, latest).then_some(id));
        before.is_none()
    }

    /// The session's host or its need of a page may have changed.
    pub fn review(&mut self, cx: &mut Context, id: SessionId) {
        let shared = &mut *self.shared.borrow_mut();
        shared.ports.review();
        if cx.router().session(id).is_some() && !cx.router().needs_claimant(id) {
            shared.end_lease(cx, id);
        }
    }

    /// Another program holds this port.
    pub fn port_is_busy(&mut self, cx: &mut Context, port: u16) {
        let holder = self.shared.borrow().ports.holder_of(port);
        self.shared.borrow_mut().ports.note_refused(cx.now, port);
        if let Some(absent) = holder {
            self.forget_if_absent(cx, absent);
        }
    }

    /// Takes its port from a session that has a lease and will not be back.
    pub fn forget_if_absent(&mut self, cx: &mut Context, id: SessionId) {
        if cx.router().session(id).is_none() {
            let shared = &mut *self.shared.borrow_mut();
            shared.ports.close(id);
            shared.end_lease(cx, id);
        }
    }

    /// Moves the ports that should move, and gives the sessions whose loans must be saved.
    pub fn settle(&mut self, cx: &mut Context) -> Vec<SessionId> {
        let shared = &mut *self.shared.borrow_mut();
        shared.ports.lend(cx.now, |id| standing(cx, id));
        for port in std::mem::take(&mut shared.ports.moved) {
            cx.reopen_port(port, shared.ports.holder_of(port).is_some());
        }
        let unsaved = std::mem::take(&mut shared.ports.unsaved);
        for &id in &unsaved {
            let port = shared.ports.loan(id).port;
            if (shared.leases.get(&id)).is_some_and(|lease| Some(lease.port) != port) {
                shared.end_lease(cx, id);
            }
        }
        unsaved
    }
}

fn wants_port(scope: &Scope) -> bool {
    !scope.is_command && scope.includes_kind(KIND)
}

impl Standing {
    /// The standing of a session which has a lease and is not back.
    const ABSENT: Self = Self {
        host: None,
        is_pinned: true,
    };
}

fn standing(cx: &Context, id: SessionId) -> Standing {
    cx.router()
        .session(id)
        .map_or(Standing::ABSENT, |session| Standing {
            host: session.host.as_ref().map(|host| host.kind),
            is_pinned: cx.router().needs_claimant(id),
        })
}

impl Shared {
    fn begin_lease(&mut self, cx: &mut Context, id: SessionId, lease: Lease) {
        let (port, origin) = (lease.port, lease.origin.clone());
        let old = self.leases.insert(id, lease);
        if old.is_none_or(|old| (old.port, old.origin) != (port, origin)) {
            cx.store(leases::FILE, json::text(&self.leases));
        }
    }

    fn end_lease(&mut self, cx: &mut Context, id: SessionId) {
        if self.leases.remove(&id).is_some() {
            cx.store(leases::FILE, json::text(&self.leases));
        }
    }
}

impl Adapter for Rawgrid {
    fn close_session(&mut self, cx: &mut Context, id: SessionId) {
        // The link to another machine may only have dropped.
        if id.is_remote()
            && let Some(lease) = self.shared.borrow_mut().leases.get_mut(&id)
        {
            (lease.used_at, self.check_at) = (Some(cx.now.elapsed), Some(cx.now.elapsed));
            return;
        }
        self.forget_if_absent(cx, id);
    }

    fn advice(&self, cx: &Context, id: SessionId) -> Option<String> {
        let session = cx.router().session(id)?;
        let is_wanted = session.scope.asks_for(&Source::named(KIND))
            || (self.scanned_at).is_some_and(|at| cx.now.elapsed < at + SCANS_WITHIN);
        let advice = match self.loan(id).port {
            Some(_) => is_wanted.then_some(sentences::CONNECT_RAWGRID),
            // While tabs hold every port, a further one has nothing to scan.
            None => (self.why_no_port(id, &session.scope))
                .filter(|_| is_wanted || !self.shared.borrow().leases.is_empty()),
        };
        advice.map(str::to_owned)
    }

    fn deadline(&self) -> Option<Duration> {
        let review_at = self.shared.borrow().ports.review_at;
        review_at.into_iter().chain(self.check_at).min()
    }

    /// Ends the leases that no page wants, and asks whether the other absent sessions' shims still run.
    fn tick(&mut self, cx: &mut Context) {
        let now = cx.now.elapsed;
        if self.check_at.take_if(|at| *at <= now).is_none() {
            return;
        }
        let (mut unused, mut shims) = (Vec::new(), Vec::new());
        for (&id, lease) in &mut self.shared.borrow_mut().leases {
            let Some(used_at) = &mut lease.used_at else {
                continue;
            };
            self.check_at = Some(now + leases::CHECK_EVERY);
            let kept_for = if id.is_remote() {
                cx.router().settings().grace
            } else {
                if cx.has_socket_on(lease.port) {
                    *used_at = now;
                }
                shims.push((id, lease.session.pid));
                leases::UNUSED_FOR
            };
            unused.extend((*used_at + kept_for <= now).then_some(id));
        }
        for id in unused {
            self.forget_if_absent(cx, id);
        }
        if !shims.is_empty() {
            cx.find_ended_shims(shims);
        }
    }
}

impl Listener for Rawgrid {
    fn answer(&mut self, cx: &mut Context, request: &PageRequest) -> Verdict {
        let holder = self.shared.borrow().ports.holder_of(request.port);
        let tab = holder.map(|session| RawgridTab::new(session, self.shared.clone()));
        let Some(tab) = tab.filter(|tab| tab.admits(cx, &request.origin)) else {
            return Verdict::Refuse;
        };
        let takes_sockets = (self.shared.borrow().ports).takes_sockets(cx.now, request.port);
        match request.purpose {
            Purpose::Socket(..) if takes_sockets => return Verdict::Socket(Box::new(tab), None),
            Purpose::Socket(..) => return Verdict::NotNow,
            Purpose::Hello => {
                self.scanned_at = Some(cx.now.elapsed);
                self.shared
                    .borrow_mut()
                    .ports
                    .note_seen(cx.now, request.port);
                cx.tell(Event::Expect(Sign::Scan));
            }
            Purpose::Other => {}
        }
        Verdict::Hello(tab.hello(cx))
    }
}
