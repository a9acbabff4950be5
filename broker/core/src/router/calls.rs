//! The table of calls. A change is handed over at most once, and every call ends exactly once.

mod consent;
mod dispatch;
mod reports;

use std::ops::RangeBounds;

use super::names::Names;
use super::routing::{Aim, Route};
use super::*;
use crate::json::Args;
use crate::model::App;
use crate::tool::{Tool, ToolResult};

/// How many calls a session may have under way.
pub const MAX_CALLS: usize = 1024;
const MAX_CALL_BYTES: usize = 64 << 20;
const ACKNOWLEDGE_WITHIN: Duration = Duration::from_secs(5);
/// A read that itself makes its page reload must not go round for ever.
const MAX_CUTS: u8 = 5;

/// One entry in the table of calls.
pub(super) struct Call<C> {
    caller: C,
    /// `request.seen` is also set when this broker handed the call over and lost track of it.
    request: Request,
    stage: Stage,
    /// Running it twice does no harm.
    repeatable: bool,
    cuts: u8,
    /// The provider that last had it.
    provider: Option<ProviderId>,
    /// The tab that it was found to be for. The session may move on, and this call must not go along.
    bound: Option<ProviderId>,
    /// That tab's app.
    app: Option<Rc<App>>,
    /// That provider's own name for the tool.
    tool: Option<Rc<str>>,
    /// What the person is being asked. It outlasts a reload of the tab.
    asked: Option<Consent>,
}

#[derive(Clone, Debug, PartialEq)]
enum Stage {
    /// For a tab, until `deadline`, or for the person's answer, without one.
    Waiting {
        deadline: Option<Duration>,
        for_claim: bool,
    },
    /// Sent but not acknowledged, and so not told to start.
    Offered,
    Running,
}

impl Stage {
    const WAITING: Self = Self::Waiting {
        deadline: None,
        for_claim: false,
    };
}

impl<C> Call<C> {
    fn new(caller: C, request: Request, stage: Stage) -> Self {
        Self {
            caller,
            request,
            stage,
            repeatable: false,
            cuts: 0,
            provider: None,
            bound: None,
            app: None,
            tool: None,
            asked: None,
        }
    }

    fn is_with(&self, provider: &ProviderId) -> bool {
        !self.is_waiting() && self.provider.as_ref() == Some(provider)
    }

    fn is_waiting(&self) -> bool {
        matches!(self.stage, Stage::Waiting { .. })
    }

    pub fn awaits_claim(&self) -> bool {
        matches!(
            self.stage,
            Stage::Waiting {
                for_claim: true,
                ..
            }
        )
    }

    /// It waits, and no tab has been found to be the one that it is for.
    pub fn has_no_tab(&self) -> bool {
        self.is_waiting() && self.target().is_none()
    }

    fn target(&self) -> Option<&ProviderId> {
        self.request.client.as_ref().or(self.bound.as_ref())
    }
}

impl<L, C: Debug> Router<L, C> {
    /// Whether a provider is working on a call that could not simply be sent again.
    pub fn has_running_changes(&self) -> bool {
        self.calls
            .values()
            .any(|call| !call.is_waiting() && !call.repeatable)
    }

    /// Whether the call is here and no provider can have got it.
    pub fn is_untouched(&self, id: CallId) -> bool {
        self.calls
            .get(&id)
            .is_some_and(|call| !call.request.seen && call.provider.is_none())
    }

    /// The provider that has the call now.
    pub fn provider_of(&self, id: CallId) -> Option<&ProviderId> {
        self.calls
            .get(&id)
            .filter(|call| !call.is_waiting())?
            .provider
            .as_ref()
    }

    /// The provider that the call is with, or is waiting for.
    pub fn target_of(&self, id: CallId) -> Option<&ProviderId> {
        self.provider_of(id).or(self.calls.get(&id)?.target())
    }

    /// What is kept with each call under way, for a range of ids.
    pub fn callers(&self, range: impl RangeBounds<CallId>) -> impl Iterator<Item = (CallId, &C)> {
        self.calls
            .range(range)
            .map(|(&id, call)| (id, &call.caller))
    }

    /// What the owner keeps with a call and with its session.
    pub fn call_mut(&mut self, id: CallId) -> Option<(&mut L, &mut C)> {
        let (session, call) = (
            self.sessions.get_mut(&id.session)?,
            self.calls.get_mut(&id)?,
        );
        Some((&mut session.link, &mut call.caller))
    }

    /// It counts as a running change, so a broker that is leaving waits for it.
    pub(super) fn hold(&mut self, id: CallId, caller: C) {
        let Some(session) = self.sessions.get_mut(&id.session) else {
            return;
        };
        let request = Request {
            seen: true,
            ..Request::new(
                String::new(),
                Args::new(None).expect("no arguments are valid"),
            )
        };
        session.calls += 1;
        session.call_bytes += request.size();
        self.calls
            .insert(id, Call::new(caller, request, Stage::Running));
    }

    /// Ends a call without a result. A tab that has it, or may have it from an earlier broker, is told to stop.
    pub(super) fn fail(&mut self, id: CallId, cause: Cause) {
        let Some(call) = self.calls.get(&id) else {
            return;
        };
        let in_doubt = (call.stage == Stage::Running || call.request.seen) && !call.repeatable;
        if let Some(holder) = call
            .provider
            .as_ref()
            .or(call.target().filter(|_| call.request.seen))
            .cloned()
        {
            self.cancel_at(&holder, id);
        }
        self.end(id, Err(Failure { cause, in_doubt }));
    }

    /// The only way that a call ends is by its entry being removed, so it can't end twice.
    pub(super) fn end(&mut self, id: CallId, outcome: Result<ToolResult, Failure>) {
        let Some(call) = self.calls.remove(&id) else {
            return;
        };
        let mut is_successor = false;
        if let Some(session) = self.sessions.get_mut(&id.session) {
            session.calls -= 1;
            session.call_bytes -= call.request.size();
            let answered_by = call.provider.as_ref().filter(|_| outcome.is_ok());
            is_successor = answered_by.is_some_and(|tab| session.choices.take_announcement(tab));
        }
        self.effects
            .extend(is_successor.then_some(Effect::Save(id.session)));
        self.effects.extend(
            call.awaits_claim()
                .then_some(Effect::ClaimantNeeded(id.session)),
        );
        self.timers.clear(&Timer::Call(id));
        self.emit(Effect::Ended {
            call: id,
            provider: call.provider.or(call.bound),
            app: call.app,
            outcome,
            caller: call.caller,
            is_successor,
        });
    }

    fn set_stage(&mut self, id: CallId, stage: Stage) {
        let Some(call) = self.calls.get_mut(&id) else {
            return;
        };
        let awaited_claim = call.awaits_claim();
        call.stage = stage;
        if awaited_claim != call.awaits_claim() {
            self.emit(Effect::ClaimantNeeded(id.session));
        }
    }

    pub(super) fn calls_where(&self, wanted: impl Fn(&Call<C>) -> bool) -> Vec<CallId> {
        self.calls
            .iter()
            .filter(|(_, call)| wanted(call))
            .map(|(&id, _)| id)
            .collect()
    }
}
