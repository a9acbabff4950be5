//! Lending a few ports among any number of sessions, to those that a page is likeliest to look for.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::RangeInclusive;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::host::HostKind;
use crate::model::{Now, SessionId};

/// A page connects to the port of its last scan without checking the session. It scans every 4 s.
pub const ONE_SCAN: Duration = Duration::from_secs(5);
/// How long sessions take to come to a new broker.
const RESUMING: Duration = Duration::from_secs(2);
const RETRY_REFUSED: Duration = Duration::from_secs(2);

pub struct Ports {
    table: BTreeMap<u16, Port>,
    borrowers: BTreeMap<SessionId, Borrower>,
    arrivals: u64,
    latest_call: Duration,
    /// When to look again at who should have a port.
    pub review_at: Option<Duration>,
    /// The ports that have changed hands, and the sessions whose [`Loan`] has changed.
    pub moved: Vec<u16>,
    pub unsaved: Vec<SessionId>,
}

#[derive(Default)]
struct Port {
    holder: Option<SessionId>,
    /// When another program was last found on it.
    refused: Option<Duration>,
    /// The session that a page was last told of here, and when.
    seen: Option<(SessionId, Duration)>,
    /// No WebSocket is taken before this time, as a page may be expecting an earlier holder.
    opens: Duration,
}

/// A session's part in the lending, which its checkpoint holds.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Loan {
    pub port: Option<u16>,
    /// When it last called in a way that asks for a page, since the Unix epoch.
    pub last_call: Option<Duration>,
}

struct Borrower {
    loan: Loan,
    arrival: u64,
    /// What it had under the last broker.
    old_port: Option<u16>,
    /// Until then it leaves the ports to sessions that are on their way back.
    not_before: Duration,
}

/// What the lending needs to know of a session.
pub struct Standing {
    pub host: Option<HostKind>,
    /// A page depends on its port, which then never moves.
    pub is_pinned: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Rank {
    Idle(HostKind),
    Called(Duration),
    Pinned,
}

impl Ports {
    pub fn new(numbers: RangeInclusive<u16>) -> Self {
        Self {
            table: numbers.map(|number| (number, Port::default())).collect(),
            borrowers: BTreeMap::new(),
            arrivals: 0,
            latest_call: Duration::ZERO,
            review_at: None,
            moved: Vec::new(),
            unsaved: Vec::new(),
        }
    }

    pub fn loan(&self, id: SessionId) -> Loan {
        (self.borrowers.get(&id)).map_or_else(Loan::default, |borrower| borrower.loan)
    }

    pub fn holder_of(&self, port: u16) -> Option<SessionId> {
        self.table.get(&port)?.holder
    }

    /// False while a page may still be expecting an earlier holder.
    pub fn takes_sockets(&self, now: Now, port: u16) -> bool {
        (self.table.get(&port)).is_some_and(|port| port.opens <= now.elapsed)
    }

    /// Something has happened that may change who should have a port.
    pub fn review(&mut self) {
        self.review_at = Some(Duration::ZERO);
    }

    /// Adds a session. One that had a port gets it back, unless a page depends on the one that has it now.
    pub fn open(
        &mut self,
        now: Now,
        id: SessionId,
        old: Option<Loan>,
        standing: impl Fn(SessionId) -> Standing,
    ) {
        let Loan { port, last_call } = old.unwrap_or_default();
        // It may have been kept for the session while that was absent.
        let kept = self.loan(id).port;
        let port = kept.or(port);
        self.arrivals += 1;
        self.latest_call = self.latest_call.max(last_call.unwrap_or_default());
        let had_none = old.is_some() && port.is_none();
        let borrower = Borrower {
            loan: Loan {
                port: kept,
                last_call,
            },
            arrival: self.arrivals,
            old_port: port,
            not_before: if had_none {
                now.elapsed + RESUMING
            } else {
                Duration::ZERO
            },
        };
        self.borrowers.insert(id, borrower);
        let yields = |holder: SessionId| {
            self.borrowers[&holder].old_port != port && !standing(holder).is_pinned
        };
        if let Some(number) =
            port.filter(|&number| kept.is_none() && self.holder_of(number).is_none_or(yields))
        {
            self.assign(number, Some(id));
        }
        self.review();
    }

    pub fn close(&mut self, id: SessionId) {
        if let Some(number) = self.loan(id).port {
            self.assign(number, None);
        }
        self.borrowers.remove(&id);
    }

    /// Notes a call that asks for a page, and gives the time of the one before.
    pub fn note_call(&mut self, now: Now, id: SessionId) -> Option<Duration> {
        let borrower = self.borrowers.get_mut(&id)?;
        // No two calls share a time, so the latest caller always outranks the others.
        self.latest_call = now.wall.max(self.latest_call + Duration::from_nanos(1));
        borrower.not_before = Duration::ZERO;
        let before = borrower.loan.last_call.replace(self.latest_call);
        if borrower.loan.port.is_none() {
            self.review();
        }
        before
    }

    /// A page has been told which session has this port.
    pub fn note_seen(&mut self, now: Now, number: u16) {
        if let Some(port) = self.table.get_mut(&number) {
            port.seen = port.holder.map(|id| (id, now.elapsed)).or(port.seen);
        }
    }

    /// Another program holds this port.
    pub fn note_refused(&mut self, now: Now, number: u16) {
        self.assign(number, None);
        (self.table.entry(number)).and_modify(|port| port.refused = Some(now.elapsed));
    }

    /// Gives ports to those that want one, if a review is due.
    pub fn lend(&mut self, now: Now, standing: impl Fn(SessionId) -> Standing) {
        let now = now.elapsed;
        while self.review_at.take_if(|at| *at <= now).is_some() {
            // Until its host is known, an idle session neither displaces another nor is displaced by one.
            let rank = |id, host_if_unknown| match (standing(id), self.loan(id).last_call) {
                (
                    Standing {
                        is_pinned: true, ..
                    },
                    _,
                ) => Rank::Pinned,
                (_, Some(time)) => Rank::Called(time),
                (Standing { host, .. }, None) => Rank::Idle(host.unwrap_or(host_if_unknown)),
            };
            let portless = || {
                self.borrowers
                    .iter()
                    .filter(|(_, it)| it.loan.port.is_none())
            };
            let wanting = portless().filter(|(_, it)| it.not_before <= now);
            let best = wanting
                .map(|(&id, it)| (rank(id, HostKind::Background), Reverse(it.arrival), id))
                .max();
            let usable_at =
                |port: &Port| port.refused.map_or(Duration::ZERO, |at| at + RETRY_REFUSED);
            let mut free = self.table.iter().filter(|(_, port)| port.holder.is_none());
            let held = self.table.iter().filter_map(|(&number, port)| {
                Some((rank(port.holder?, HostKind::Terminal), Reverse(number)))
            });
            let found = best.and_then(|(rank, _, id)| {
                let free = free
                    .find(|(_, port)| usable_at(port) <= now)
                    .map(|(&number, _)| number);
                let weakest = held.min().filter(|&(weakest, _)| weakest < rank);
                Some((free.or(weakest.map(|(_, Reverse(number))| number))?, id))
            });
            match found {
                Some((number, id)) => self.assign(number, Some(id)),
                None => {
                    let retries = self
                        .table
                        .values()
                        .map(usable_at)
                        .filter(|_| best.is_some());
                    let times = portless().map(|(_, it)| it.not_before).chain(retries);
                    self.review_at = times.filter(|&at| at > now).min();
                }
            }
        }
    }

    fn assign(&mut self, number: u16, to: Option<SessionId>) {
        let Some(port) = self.table.get_mut(&number) else {
            return;
        };
        if let Some((_, at)) = (port.seen).filter(|&(named, _)| to.is_some_and(|to| to != named)) {
            port.opens = at + ONE_SCAN;
        }
        port.refused = None;
        let from = std::mem::replace(&mut port.holder, to);
        for (id, port) in [(from, None), (to, Some(number))] {
            if let Some(borrower) = id.and_then(|id| self.borrowers.get_mut(&id)) {
                borrower.loan.port = port;
                self.unsaved.extend(id);
            }
        }
        self.moved.push(number);
        self.review();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Ports 1 to 3. Sessions have the hosts in `hosts`, by their numbers from 1.
    struct Rig {
        ports: Ports,
        now: Now,
        hosts: Vec<HostKind>,
        pinned: Option<u64>,
    }

    impl Rig {
        fn new(hosts: &[HostKind]) -> Self {
            Self {
                ports: Ports::new(1..=3),
                now: Now::default(),
                hosts: hosts.to_vec(),
                pinned: None,
            }
        }

        fn standing(&self) -> impl Fn(SessionId) -> Standing + use<> {
            let (hosts, pinned) = (self.hosts.clone(), self.pinned);
            move |SessionId(number)| Standing {
                host: hosts.get(number as usize - 1).copied(),
                is_pinned: pinned == Some(number),
            }
        }

        fn open(&mut self, number: u64, old: Option<Loan>) {
            self.ports
                .open(self.now, SessionId(number), old, self.standing());
            self.holders();
        }

        fn call(&mut self, numbers: &[u64]) {
            for &number in numbers {
                self.ports.note_call(self.now, SessionId(number));
                self.holders();
            }
        }

        fn holders(&mut self) -> [u64; 3] {
            self.ports.lend(self.now, self.standing());
            [1, 2, 3].map(|port| self.ports.holder_of(port).map_or(0, |id| id.0))
        }
    }

    #[test]
    fn ports_go_to_claims_then_to_the_latest_callers_then_to_idle_sessions_by_host() {
        use HostKind::*;
        let mut rig = Rig::new(&[Background, Unknown, Terminal, Background, Terminal]);
        (1..=5).for_each(|number| rig.open(number, None));
        assert_eq!(rig.holders(), [5, 2, 3]);
        rig.call(&[4, 1, 2]);
        assert_eq!(rig.holders(), [2, 4, 1]);
        rig.pinned = Some(4);
        rig.call(&[3, 5]);
        assert_eq!(rig.holders(), [5, 4, 3]);
        rig.pinned = None;
        rig.ports.review();
        assert_eq!(rig.holders(), [5, 2, 3]);
    }

    #[test]
    fn a_moved_port_takes_no_socket_until_5_s_after_the_last_hello_that_named_its_old_session() {
        let mut rig = Rig::new(&[]);
        rig.open(1, None);
        rig.ports.note_seen(rig.now, 1);
        rig.now.elapsed = Duration::from_secs(2);
        rig.ports.close(SessionId(1));
        rig.open(2, None);
        rig.ports.note_seen(rig.now, 1);
        rig.now.elapsed = Duration::from_millis(4999);
        assert!(!rig.ports.takes_sockets(rig.now, 1));
        rig.now.elapsed = ONE_SCAN;
        assert!(rig.ports.takes_sockets(rig.now, 1));
    }

    #[test]
    fn sessions_get_their_ports_back_in_whatever_order_they_resume() {
        let (mut old, mut new) = (Rig::new(&[]), Rig::new(&[]));
        (1..=4).for_each(|number| old.open(number, None));
        new.open(9, None);
        for number in (1..=4).rev() {
            new.open(number, Some(old.ports.loan(SessionId(number))));
        }
        new.now.elapsed = RESUMING;
        assert_eq!(new.holders(), [1, 2, 3]);
    }
}
