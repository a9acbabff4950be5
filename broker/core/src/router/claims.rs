//! A tab's claim on a session, which is how the person chooses a tab for it.

use super::choices::{Choice, Chooser, Claim};
use super::timers::RELOAD;
use super::*;

impl<L, C: Debug> Router<L, C> {
    /// The tab that claims the session, while its socket is open.
    pub fn claimant(&self, id: SessionId) -> Option<&Provider> {
        let tab = self.providers.get(self.claim_of(id)?)?;
        (tab.is_open() && tab.offer.claim == Some(id)).then_some(tab)
    }

    /// The tab that claims the session, whether or not it is there.
    pub fn claim_of(&self, id: SessionId) -> Option<&ProviderId> {
        self.sessions.get(&id)?.choices.claimed_tab()
    }

    /// Whether a claim that this tab remembers still stands. A session of another machine brings no
    /// claim back, so there it is enough that it works in the tab.
    pub fn may_resume(&self, id: SessionId, tab: &ProviderId) -> bool {
        let Some(Session { choices, .. }) = self.sessions.get(&id) else {
            return false;
        };
        match choices.claimed_tab() {
            Some(holder) => holder == tab,
            None if choices.are_incomplete => choices.iter().next().is_none(),
            None => id.is_remote() && choices.iter().any(|choice| choice.tab == *tab),
        }
    }

    /// Whether a tab claims the session or has left it within the grace, or a call waits for such a tab.
    pub fn needs_claimant(&self, id: SessionId) -> bool {
        let Some(session) = self.sessions.get(&id) else {
            return false;
        };
        let is_near = |tab| session.resumed.is_some() || self.providers.contains_key(tab);
        let mut calls = self.calls.range(id.calls());
        session.choices.claimed_tab().is_some_and(is_near)
            // Another machine could keep calls waiting for ever, with no act of the person's.
            || session.calls > 0 && !id.is_remote() && calls.any(|(_, call)| call.awaits_claim())
    }

    /// Whether the app's pages scan for sessions, and claim one that is calling tools.
    pub(super) fn scans(&self, app: &App) -> bool {
        app.kind() == Some(self.settings.scanning_kind)
    }

    pub(super) fn could_be_claimed(&self, session: &Session<L>) -> bool {
        session.scope.is_scannable && self.claimant(session.id).is_none()
    }

    /// Makes a tab that has just been admitted the person's choice. `was_open` means that it only registered again.
    pub(super) fn grant_claim(&mut self, id: SessionId, tab: &ProviderId, was_open: bool) {
        let (session, provider) = (&self.sessions[&id], &self.providers[tab]);
        let (Some(View { app, .. }), offer) = (self.view(session, provider), &provider.offer)
        else {
            return;
        };
        let old = session.choices.claim();
        let is_new = old.is_none_or(|(old, _)| old.tab != *tab || old.app != app);
        let has_same_tools = old.is_some_and(|(_, old)| Rc::ptr_eq(&old.tools, &offer.tools));
        let loser = old.map(|(old, _)| old.tab.clone());
        let former = session.choices.of(&app).map(|choice| choice.tab.clone());
        let before = session.names.clone();
        let is_unused = |holder: &App| {
            let mut tabs = self.tabs_of(id, holder);
            is_new && !tabs.any(|tab| tab.is_open() && tab.offer.claim.is_none())
        };
        let names = before.clone().reassigned(&app, &offer.tools, is_unused);
        let choice = Choice {
            since: session.last_line.saturating_add(1),
            by: Chooser::Person(Claim {
                offered_as: offer.app.clone(),
                origin: offer.origin.clone(),
                traits: offer.traits,
                tools: offer.tools.clone(),
            }),
            is_used: session.has_called(tab),
            app,
            tab: tab.clone(),
            is_unannounced: false,
        };
        self.sessions.entry(id).and_modify(|session| {
            session.names = names;
            session.choices.end_claim();
            session.choices.set(choice);
        });
        if is_new {
            self.review_calls_after_claim(id, &before, former.as_ref(), loser.as_ref());
        }
        if is_new || !has_same_tools {
            self.touch_list(id, true);
        }
        if let Some(loser) = loser.filter(|loser| loser != tab) {
            self.dismiss(&loser, id);
        }
        if is_new || !was_open {
            self.effects.extend([Effect::Save(id), Effect::Changed(id)]);
        }
    }

    /// A call that names another tab does not move a session whose claiming tab is open or reloading.
    /// This is decided as the call comes, since it may be handed over much later.
    pub(super) fn keep_claim_through(&mut self, call: CallId) {
        let session = &self.sessions[&call.session];
        let Some(tab) = session.choices.claimed_tab() else {
            return;
        };
        let reload = RELOAD.min(self.settings.grace);
        let left = self.left_at(session, tab);
        if left.is_none_or(|left| self.now.elapsed < left + reload)
            && let Some(session) = self.sessions.get_mut(&call.session)
            && let Some(choice) = session.choices.claim_mut()
        {
            choice.since = call.line.saturating_add(1);
        }
    }

    /// Takes a session from the tab that claims it, whether or not that tab is there.
    pub(super) fn end_claim(&mut self, id: SessionId) {
        if let Some(tab) = self.claim_of(id).cloned() {
            self.drop_claim(id);
            self.dismiss(&tab, id);
        }
    }

    /// For a tab that gives its claim up. One that is merely gone keeps it.
    pub(super) fn drop_claim(&mut self, id: SessionId) {
        if let Some(session) = self.sessions.get_mut(&id) {
            session.choices.end_claim();
            self.touch_list(id, true);
            self.effects.extend([Effect::Save(id), Effect::Changed(id)]);
        }
    }

    /// Withdraws a tab that served only this session, and tells it so.
    fn dismiss(&mut self, tab: &ProviderId, id: SessionId) {
        if (self.providers.get(tab)).is_some_and(|tab| tab.offer.claim == Some(id)) {
            self.emit(Effect::Order(tab.clone(), Order::Replaced));
            self.provider_left(tab, Leaving::ForGood);
        }
    }

    /// A claim outlasts its tab's socket, so it must be ended for an origin that has been denied, and
    /// for a tab that came back to a new broker with another choice before its session did.
    pub(super) fn end_void_claim(&mut self, id: SessionId) {
        let Session { choices, scope, .. } = &self.sessions[&id];
        let Some((choice, claim)) = choices.claim() else {
            return;
        };
        let origin = claim.origin.as_ref();
        let is_let_in = self.policy.admits(scope, &claim.offered_as, origin)
            || choice.app.is_own() && origin.is_some_and(|origin| self.policy.may_trust(origin));
        let is_void = match self.providers.get(&choice.tab) {
            Some(tab) if tab.offer.claim != Some(id) => true,
            // Its adapter closes an open tab that is no longer let in.
            Some(tab) if tab.is_open() => false,
            _ => !is_let_in,
        };
        if is_void {
            self.end_claim(id);
        }
    }
}
