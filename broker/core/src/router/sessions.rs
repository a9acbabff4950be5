//! Sessions coming, moving and going.

use std::collections::BTreeSet;
use std::ops::RangeBounds;

use tabmux_proto::frame::Seq;

use super::choices::Choices;
use super::names::Names;
use super::timers::SETTLE;
use super::*;
use crate::model::host::Host;

/// One shim, and the agent that started it.
pub struct Session<L> {
    pub id: SessionId,
    /// The connection to its shim, which the router never looks into.
    pub link: L,
    pub scope: Scope,
    pub host: Option<Host>,
    /// When it last called any tool, since the Unix epoch.
    pub last_call: Option<Duration>,
    pub(super) choices: Choices,
    /// What the person has allowed it from now on, the latest first, each with its tab's settings at the time.
    pub(super) consents: Vec<(Consent, String)>,
    pub(super) names: Rc<Names>,
    /// Its agent may be going by names that an earlier broker showed it, and that this one does not know.
    pub(super) has_lost_names: bool,
    /// It has gone from one project to another.
    pub(super) has_moved: bool,
    /// The line of its latest call.
    pub(super) last_line: Seq,
    /// When a tab last finished a change of its.
    pub(super) last_change: Option<Duration>,
    pub(super) list: Rc<List>,
    pub(super) list_is_current: bool,
    pub(super) list_is_unsaved: bool,
    pub(super) resumed: Option<Resumed>,
    pub(super) calls: usize,
    pub(super) call_bytes: usize,
}

/// What a session had under the last broker. It is kept for the grace, in which that may come back.
pub(super) struct Resumed {
    pub at: Duration,
    pub listed: BTreeSet<Rc<App>>,
    /// The tabs that the calls under way were bound to.
    pub bound: BTreeMap<CallId, ProviderId>,
    /// That broker was another computer's, and this one is the session's own machine's.
    pub awaits_link: bool,
}

/// Whether a checkpoint should hold the new time of the last call. One for each call would double the frames.
pub fn is_worth_saving(old: Option<Duration>, new: Duration) -> bool {
    old.is_none_or(|old| old.as_secs() / 5 != new.as_secs() / 5)
}

impl<L> Session<L> {
    pub fn new(id: SessionId, link: L, mut scope: Scope) -> Self {
        scope.name_private_tab(id);
        Self {
            id,
            link,
            scope,
            host: None,
            last_call: None,
            choices: Choices::default(),
            consents: Vec::new(),
            names: Rc::default(),
            has_lost_names: false,
            has_moved: false,
            last_line: 0,
            last_change: None,
            list: Rc::default(),
            list_is_current: false,
            list_is_unsaved: false,
            resumed: None,
            calls: 0,
            call_bytes: 0,
        }
    }

    /// Whether it works in this tab, and has called one of its tools.
    pub fn has_called(&self, tab: &ProviderId) -> bool {
        self.choices.iter().any(|it| it.tab == *tab && it.is_used)
    }

    /// What the person has allowed it without being asked again.
    pub fn consents(&self) -> impl Iterator<Item = &Consent> {
        self.consents.iter().map(|(consent, _)| consent)
    }

    /// The providers that it works in.
    pub fn works_in(&self) -> impl Iterator<Item = &ProviderId> {
        self.choices.iter().map(|choice| &choice.tab)
    }
}

/// For a session that is known to be there.
impl<L, C> std::ops::Index<SessionId> for Router<L, C> {
    type Output = Session<L>;

    fn index(&self, id: SessionId) -> &Session<L> {
        &self.sessions[&id]
    }
}

impl<L, C: Debug> Router<L, C> {
    pub fn session(&self, id: SessionId) -> Option<&Session<L>> {
        self.sessions.get(&id)
    }

    pub fn session_mut(&mut self, id: SessionId) -> Option<&mut Session<L>> {
        self.sessions.get_mut(&id)
    }

    /// The sessions in a range of ids.
    pub fn sessions(&self, ids: impl RangeBounds<SessionId>) -> impl Iterator<Item = &Session<L>> {
        self.sessions.range(ids).map(|(_, session)| session)
    }

    pub fn session_count(&self) -> usize {
        self.sessions.len()
    }

    /// The machines that `tabmux attach` is running for.
    pub fn machines(&self) -> impl Iterator<Item = &Machine> {
        self.machines.values()
    }

    /// The origins that the flags of any session or machine name.
    pub fn granted_sites(&self) -> impl Iterator<Item = &Origin> {
        let scopes = self.sessions.values().map(|session| &session.scope);
        let of_machines = self.machines().flat_map(|machine| &machine.grants);
        of_machines.chain(scopes.flat_map(Scope::granted_sites))
    }

    /// Whether the config, or any such flag, lets this origin in.
    pub fn approves(&self, origin: &Origin) -> bool {
        self.policy.approves(origin, self.granted_sites())
    }

    /// `saved` is what an earlier broker left with it.
    pub fn open_session(&mut self, now: Now, mut session: Session<L>, saved: Option<Saved>) {
        let id = session.id;
        tracing::debug!("router: session {id} opens, with {:?}", session.scope);
        self.now = now;
        if let Some(saved) = saved {
            self.restore(&mut session, saved);
            // Another machine could otherwise keep every session waiting for twins.
            if !id.is_remote() || self.expected.returning.is_zero() {
                self.expected.returning = self.after(SETTLE.min(self.settings.grace));
            }
            self.timers.set(Timer::Session(id), self.expected.returning);
        }
        self.sessions.insert(id, session);
        self.end_void_claim(id);
        self.end_stale_consents(id..=id);
    }

    /// Lets go of every session. Their calls don't end, as they may go on under the next broker.
    pub fn abandon_sessions(&mut self) {
        self.calls.clear();
        self.sessions.clear();
    }

    /// Its calls must have ended.
    pub(super) fn close_session(&mut self, id: SessionId) {
        let claim = self.claim_of(id).cloned();
        self.sessions.remove(&id);
        if let Some(tab) = claim {
            self.provider_left(&tab, Leaving::ForGood);
        }
        for provider in self.providers.values_mut() {
            provider.session_tools.remove(&id);
        }
        self.timers.clear(&Timer::Session(id));
        self.timers.clear(&Timer::Announce(id));
    }

    /// Takes where a session works. What it chose in a project that it has left no longer holds.
    pub(super) fn locate(&mut self, id: SessionId, location: Location) {
        let Some(session) = self.sessions.get_mut(&id) else {
            return;
        };
        let project = location.project.clone();
        let before = session.scope.location.replace(location);
        session.scope.name_private_tab(id);
        let Some(before) = before else {
            session.list_is_current = false;
            return self.retry_waiting();
        };
        let is_same = match (before.project, project) {
            (Some(old), Some(new)) => old.is_same(&new),
            (old, new) => old == new,
        };
        if is_same {
            // It may have become a repository, and so have siblings.
            return self.touch_list(id, false);
        }
        session.has_moved = true;
        for call in self.calls_where(|call| call.has_no_tab()) {
            if call.session == id {
                self.fail(call, Cause::Rebound);
            }
        }
        let session = &self.sessions[&id];
        if let Some((choice, _)) = session.choices.claim() {
            let view = (self.providers.get(&choice.tab)).and_then(|tab| self.view(session, tab));
            if choice.app.is_own() || view.is_some_and(|view| view.app.is_own()) {
                self.end_claim(id);
            }
        }
        (self.sessions.entry(id)).and_modify(|session| session.choices.forget_own());
        self.touch_list(id, true);
        self.emit(Effect::Save(id));
        self.retry_waiting();
    }

    pub(super) fn set_policy(&mut self, policy: Policy) {
        self.policy = policy;
        self.end_stale_consents(..);
        self.review_reach();
    }

    pub(super) fn set_machine(&mut self, name: String, machine: Option<Machine>) {
        match machine {
            Some(machine) => self.machines.insert(name, machine),
            None => self.machines.remove(&name),
        };
        self.review_reach();
    }

    fn review_reach(&mut self) {
        for id in Vec::from_iter(self.sessions.keys().copied()) {
            self.end_void_claim(id);
            self.touch_list(id, false);
        }
        self.retry_waiting();
    }

    pub(super) fn note_call(&mut self, id: SessionId, began: Duration) {
        let Some(session) = self.sessions.get_mut(&id) else {
            return;
        };
        let old = session.last_call;
        let latest = *session.last_call.insert(began.max(old.unwrap_or_default()));
        if is_worth_saving(old, latest) {
            self.emit(Effect::Save(id));
        }
        if old.is_none() {
            // An idle session was told of no changes to its list.
            self.effects
                .extend([Effect::Announce(id), Effect::Changed(id)]);
        }
    }

    /// This comes twice: once most tabs are back, to tell the agent of a list that differs, and after the grace.
    pub(super) fn session_is_due(&mut self, id: SessionId) {
        let Some(session) = self.sessions.get_mut(&id) else {
            return;
        };
        let end = session
            .resumed
            .as_ref()
            .map(|it| it.at + self.settings.grace);
        match end.filter(|&end| self.now.elapsed < end) {
            Some(end) => self.timers.set(Timer::Session(id), end),
            None => session.resumed = None,
        }
        self.end_stale_consents(id..=id);
        self.emit(Effect::ClaimantNeeded(id));
        self.touch_list(id, false);
        self.retry_waiting();
    }
}
