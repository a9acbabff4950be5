//! Which provider gets which call: a state machine that is fed events and the time, and gives back
//! effects and its next deadline.
//!
//! It goes by a provider's [`Traits`], and by how the policy lets a session see it. The only kind that
//! it knows of is the one whose pages scan for sessions.

mod calls;
mod cancels;
mod choices;
mod claims;
mod events;
mod hindrances;
mod listing;
mod names;
mod providers;
mod routing;
mod saved;
mod sessions;
#[cfg(test)]
mod tests;
mod timers;
mod waiting;

use std::collections::{BTreeMap, VecDeque};
use std::fmt::Debug;
use std::rc::Rc;
use std::time::Duration;

use indexmap::IndexMap;

pub use self::calls::MAX_CALLS;
pub use self::events::*;
pub use self::hindrances::{Hindered, Hindrance};
pub use self::listing::List;
pub use self::names::{LONGEST, Listed, PAGE_OPEN, clean, is_page_tool, needs_private_tab};
use self::providers::Presence;
pub use self::providers::{Known, Provider};
pub use self::saved::Saved;
pub use self::sessions::{Session, is_worth_saving};
pub use self::timers::SCANS_WITHIN;
use self::timers::{Timer, Timers};
use crate::model::*;
use crate::offer::{Offer, Traits};
use crate::policy::{Policy, Scope, View};

/// The owner keeps an `L` with each session and a `C` with each call, which it gets back when the call ends.
pub struct Router<L, C> {
    settings: Settings,
    now: Now,
    sessions: BTreeMap<SessionId, Session<L>>,
    providers: BTreeMap<ProviderId, Provider>,
    /// The latest providers to have left, each with the count of arrivals at that time.
    departed: IndexMap<ProviderId, u64>,
    calls: BTreeMap<CallId, calls::Call<C>>,
    /// Each app's last known tools, the latest last.
    known: IndexMap<Rc<App>, Known>,
    /// The latest calls that ended while a tab may still be running them, the latest first.
    cancels: VecDeque<(CallId, ProviderId)>,
    lists: listing::Lists,
    policy: Policy,
    /// Those that `tabmux attach` is running for, by name. Each session has its own copy of its bounds.
    machines: BTreeMap<String, Machine>,
    expected: waiting::Expected,
    traces: hindrances::Traces,
    timers: Timers,
    effects: VecDeque<Effect<C>>,
    /// Counts arrivals, to tell who came first.
    arrivals: u64,
    draining: bool,
}

impl<L, C: Debug> Router<L, C> {
    /// `known` has the tools that earlier brokers saw.
    pub fn new(settings: Settings, known: IndexMap<Rc<App>, Known>) -> Self {
        Self {
            settings,
            now: Now::default(),
            sessions: BTreeMap::new(),
            providers: BTreeMap::new(),
            departed: IndexMap::new(),
            calls: BTreeMap::new(),
            known,
            cancels: VecDeque::new(),
            lists: listing::Lists::default(),
            policy: Policy::default(),
            machines: BTreeMap::new(),
            expected: waiting::Expected::default(),
            traces: hindrances::Traces::default(),
            timers: Timers::default(),
            effects: VecDeque::new(),
            arrivals: 0,
            draining: false,
        }
    }

    /// Acts on an event. Take its effects afterwards.
    pub fn handle(&mut self, now: Now, event: Event<C>) {
        tracing::debug!("router: {event:?}");
        self.now = now;
        match event {
            Event::SessionClosed(id) => self.close_session(id),
            Event::Located(id, location) => self.locate(id, location),
            Event::NamesAtMost(id, longest) => self.shorten_names(id, longest),
            Event::Called(id, began) => self.note_call(id, began),
            Event::Call(id, request, caller) => self.start_call(id, request, caller),
            Event::Hold(id, caller) => self.hold(id, caller),
            Event::Finish(id, outcome) => self.end(id, outcome),
            Event::Fail(id, cause) => self.fail(id, cause),
            Event::Answer(id, answer) => self.take_answer(id, answer),
            Event::Consented(id, consent) => self.remember_consent(id, consent),
            Event::Withdrawn(id, consent) => self.end_consents(id..=id, |it| *it == consent),
            Event::Revoked(id, tab) => self.revoke(id, &tab),
            Event::Offered(offer) => self.admit(offer),
            Event::OfferedTo(provider, session, tools) => {
                self.set_session_tools(&provider, session, tools)
            }
            Event::Left(provider, how) => self.provider_left(&provider, how),
            Event::Refused(origin, project) => {
                self.traces.note_refused(now, origin, project);
                self.retry_waiting();
            }
            Event::Reported(provider, call, report) => self.take_report(&provider, call, report),
            Event::Expect(sign) => self.expect(sign),
            Event::Policy(policy) => self.set_policy(policy),
            Event::Machine(name, machine) => self.set_machine(name, machine),
            Event::Drain => self.draining = true,
            Event::Stop => {
                // No broker will see the settings change meanwhile.
                self.end_consents(.., |_| true);
                for id in self.calls_where(|_| true) {
                    self.fail(id, Cause::Stopped);
                }
            }
            Event::Tick => match self.timers.pop(now.elapsed) {
                Some(Timer::Tab(id)) => self.tab_is_due(&id),
                Some(Timer::Session(id)) => self.session_is_due(id),
                Some(Timer::Call(id)) => self.call_is_due(id),
                Some(Timer::Announce(id)) => self.announce(id),
                None => {}
            },
        }
    }

    /// The next thing that it has decided.
    pub fn next_effect(&mut self) -> Option<Effect<C>> {
        self.effects
            .pop_front()
            .inspect(|effect| tracing::debug!("router: -> {effect:?}"))
    }

    /// When the next [`Event::Tick`] is due. Each ends one timer, as hundreds may be due together.
    pub fn deadline(&self) -> Option<Duration> {
        self.timers.next()
    }

    pub fn policy(&self) -> &Policy {
        &self.policy
    }

    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    fn emit(&mut self, effect: Effect<C>) {
        self.effects.push_back(effect);
    }

    fn after(&self, wait: Duration) -> Duration {
        self.now.elapsed + wait
    }

    fn next_arrival(&mut self) -> u64 {
        self.arrivals += 1;
        self.arrivals
    }
}
