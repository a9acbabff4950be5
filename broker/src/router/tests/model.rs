//! The world around a simulated router, and the checks that each of its effects must pass.

use std::collections::{BTreeMap, BTreeSet};

use super::*;

pub const PRIVATE: &str = "http://private.test";

/// What a shim keeps.
pub struct Shim {
    pub profile: Profile,
    pub checkpoint: Option<Saved>,
    /// Whether it has reached the present broker.
    pub is_linked: bool,
}

pub struct Page {
    pub offer: Offer,
    pub is_connected: bool,
    /// The calls that it has been sent since it loaded, and whether each has started.
    pub calls: BTreeMap<CallId, bool>,
    /// What it has yet to say about them.
    pub owed: Vec<(CallId, Say)>,
}

#[derive(Clone, Copy, PartialEq)]
pub enum Say {
    Ack,
    Done,
    Lost,
}

pub struct Model {
    pub rig: Rig,
    pub shims: BTreeMap<SessionId, Shim>,
    pub pages: BTreeMap<ProviderId, Page>,
    /// The calls that have not ended.
    pub open: BTreeMap<CallId, Request>,
    pub ports: BTreeMap<u16, SessionId>,
    /// The writes that have started anywhere.
    pub written: BTreeSet<CallId>,
    pub results: usize,
}

impl Model {
    pub fn new() -> Self {
        let (shims, pages, open, ports, written, results) = Default::default();
        Self { rig: Rig::new(), shims, pages, open, ports, written, results }
    }

    pub fn tell(&mut self, event: Event) {
        self.rig.tell(event);
        self.check();
    }

    pub fn pass(&mut self, time: Duration) {
        self.rig.pass(time);
        self.check();
    }

    fn check(&mut self) {
        for effect in std::mem::take(&mut self.rig.effects) {
            match effect {
                Effect::Order(page, order) => self.obey(&page, order),
                Effect::Ended { call, outcome, .. } => self.end(call, outcome),
                Effect::Noted(call, _) => assert!(self.open.contains_key(&call), "news of {call} came after its end"),
                Effect::Save(id) => {
                    _ = self.shims.entry(id).and_modify(|shim| shim.checkpoint = self.rig.router.save(id))
                }
                Effect::Lend(port, Some(holder)) => drop(self.ports.insert(port, holder)),
                Effect::Lend(port, None) => drop(self.ports.remove(&port)),
                Effect::Announce(_) | Effect::Changed(_) | Effect::Learned => {}
            }
        }
        let held = self.shims.keys().filter_map(|&id| Some((self.rig.router.port_of(id)?, id)));
        let (mut held, lent): (Vec<_>, Vec<_>) = (held.collect(), self.ports.clone().into_iter().collect());
        held.sort();
        assert_eq!(held, lent, "a port has two sessions, or one that it was not lent to");
    }

    fn end(&mut self, call: CallId, outcome: Result<ToolResult, Failure>) {
        assert!(self.open.remove(&call).is_some(), "{call} ended twice");
        match outcome {
            Ok(result) => {
                assert_eq!(
                    result,
                    ToolResult::text(&call.to_string()),
                    "{call} got a result that crossed from elsewhere"
                );
                self.results += 1;
            }
            Err(failure) => {
                assert!(failure.in_doubt || !self.written.contains(&call), "{call} ran, and is said not to have")
            }
        }
    }

    fn obey(&mut self, id: &ProviderId, order: Order) {
        let Some(page) = self.pages.get_mut(id).filter(|page| page.is_connected) else { return };
        match order {
            Order::Call { call, .. } => {
                let (shim, app) = (&self.shims[&call.session], &page.offer.app);
                let reaches = page
                    .offer
                    .claim
                    .map_or(app.pass == PUBLIC || shim.profile.passes.contains(&app.pass), |s| s == call.session);
                assert!(reaches, "{call} crossed to {id}, which its session does not reach");
                assert!(
                    self.open[&call].client.as_ref().is_none_or(|client| client == id),
                    "{call} crossed to a tab that it did not name"
                );
                if page.offer.traits.acknowledges {
                    page.calls.entry(call).or_insert(false);
                    page.owed.push((call, Say::Ack));
                } else {
                    self.start(id, call);
                }
            }
            Order::Recall(call) => {
                page.owed.push((call, if page.calls.contains_key(&call) { Say::Ack } else { Say::Lost }))
            }
            Order::Start(call) if page.calls.get(&call) == Some(&false) => self.start(id, call),
            Order::Start(call) => page.owed.push((call, Say::Done)),
            Order::Replaced => page.is_connected = false,
            Order::Cancel(_) | Order::Answer(..) => {}
        }
    }

    fn start(&mut self, id: &ProviderId, call: CallId) {
        let is_write = self.open[&call].tool.ends_with("write");
        assert!(!is_write || self.written.insert(call), "{call} is a write, and was handed over twice");
        let page = self.pages.get_mut(id).unwrap();
        page.calls.insert(call, true);
        page.owed.push((call, Say::Done));
    }

    pub fn assert_empty(&self) {
        let Router { sessions, providers, calls, timers, .. } = &self.rig.router;
        let left = (sessions.len(), providers.len(), calls.len(), self.ports.len(), timers.next());
        assert_eq!(left, (0, 0, 0, 0, None), "tables are not empty after everyone has left");
    }
}
