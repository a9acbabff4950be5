//! Rule 9: a session works in its own project's tabs.
//!
//! To a session, a tab of its own project is of an app that has no origin and no path, only a name.
//! So its names hold whatever the port, and in whichever worktree it is.

use std::rc::Rc;

use super::*;
use crate::policy::{Place, Reach};
use crate::tool::Tools;

impl<C: Debug> Router<C> {
    /// How a provider reaches a session, if at all.
    pub fn reach_of(&self, id: SessionId, provider: &Provider) -> Reach {
        let (Some(session), offer) = (self.sessions.get(&id), &provider.offer) else {
            return Reach::No;
        };
        match (
            offer.claim,
            self.reach_by_policy(&session.scope, offer),
            &offer.project,
        ) {
            (Some(claimed), ..) if claimed != id => Reach::No,
            (_, Reach::Own, _) => Reach::Own,
            (Some(_), ..) => Reach::Shared,
            // The same app from another checkout is a sibling, once the session has had its own.
            (None, Reach::Shared, Some(tab))
                if !session.scope.names(&offer.app)
                    && !session.scope.is_command
                    && self.has_own(id, &tab.app, &offer.tools) =>
            {
                Reach::ByClient
            }
            (None, reach, _) => reach,
        }
    }

    /// The same for any offer, as if it claimed nothing and no other tab were open.
    pub fn reach_by_policy(&self, scope: &Scope, offer: &Offer) -> Reach {
        let server = offer.project.as_ref().map(|tab| &tab.server);
        if let Some(doubt) = offer.served.doubt() {
            return self
                .policy
                .reach_in_doubt(scope, &offer.app, offer.origin.as_ref(), doubt);
        }
        match scope.accepts(&offer.aliases) || offer.claim.is_some() {
            true => self
                .policy
                .reach(scope, &offer.app, offer.origin.as_ref(), server),
            false => Reach::No,
        }
    }

    /// Whether the session is in a project, whose dev server's page would be let in.
    pub fn expects_own_tab(&self, id: SessionId) -> bool {
        let is_open_to_it =
            |scope: &Scope| scope.place.project().is_some() && scope.only.is_empty();
        self.policy.allows_dev_servers && self.scope(id).is_some_and(is_open_to_it)
    }

    /// The provider's app, as this session knows it.
    pub fn app_for<'a>(&self, id: SessionId, offer: &'a Offer) -> &'a Rc<App> {
        match &offer.project {
            Some(tab)
                if self
                    .scope(id)
                    .is_some_and(|scope| self.reach_by_policy(scope, offer) == Reach::Own) =>
            {
                &tab.app
            }
            _ => &offer.app,
        }
    }

    /// Whether the session has, or had, this app from its own project. Many an app is called
    /// "frontend", so it takes a tool in common too.
    fn has_own(&self, id: SessionId, app: &Rc<App>, tools: &Tools) -> bool {
        let names = &self.sessions[&id].names;
        let is_it = |Provider { offer, .. }: &Provider| {
            offer.project.is_some()
                && self.app_for(id, offer) == app
                && offer
                    .tools
                    .iter()
                    .any(|own| tools.iter().any(|tool| tool.name == own.name))
        };
        names.knows(app) && names.knows_any(tools, |known| *known == **app)
            || self.providers.values().any(is_it)
    }

    /// Whether the session has, or had, the pages of an origin as its own project's.
    pub(super) fn has_as_own(&self, id: SessionId, app: &App, tools: &Tools) -> bool {
        let is_it = |tab: &Provider| {
            tab.offer.app.family == app.family && self.app_for(id, &tab.offer).is_own()
        };
        self.providers.values().any(is_it) || self.sessions[&id].names.knows_any(tools, App::is_own)
    }

    /// Whether the tab that a session worked in is over, and its project has gone on without it: its
    /// port went to another project, or it was closed and one tab opened in its place.
    pub(super) fn is_succeeded(&self, id: SessionId, app: &App, tab: &ProviderId) -> bool {
        let old = self.providers.get(tab);
        // When a link drops, a claiming tab leaves with its session, and comes back a moment after it.
        let may_return = id.is_remote() && self.timers.runs(&Timer::Rejoining(id));
        if !app.is_own() || may_return || old.is_some_and(|old| !old.away) {
            return false;
        }
        let succeeds = |other: &Provider| {
            other
                .offer
                .project
                .as_ref()
                .is_some_and(|other| other.former.as_ref() == Some(tab))
        };
        let mut open = self.tabs_of(id, app).filter(|other| !other.away);
        let is_alone = open.next().is_some_and(|new| !new.had_twin) && open.next().is_none();
        self.providers.values().any(succeeds)
            || is_alone && (old.is_some() || self.departed.contains(tab))
    }

    /// Notes on each open tab of this one's app and project that it has not been the only one.
    pub(super) fn mark_twins(&mut self, tab: &ProjectTab) {
        let is_twin = |other: &&mut Provider| {
            let other = other.offer.project.as_ref().filter(|_| !other.away);
            other.is_some_and(|other| {
                other.app == tab.app && other.server.project.may_share_owner(&tab.server.project)
            })
        };
        let twins: Vec<_> = self.providers.values_mut().filter(is_twin).collect();
        if twins.len() > 1 {
            for twin in twins {
                twin.had_twin = true;
            }
        }
    }

    /// Gives the session's own tabs their plain names, where those stood for the same app elsewhere,
    /// or for an app of a project that the session has left.
    pub(super) fn pass_names_to_own_tabs(&mut self, id: SessionId) {
        let Some(session) = self.sessions.get(&id) else {
            return;
        };
        let mut names = session.names.clone();
        for own in self
            .providers
            .values()
            .filter(|tab| self.reach_of(id, tab) == Reach::Own)
        {
            let app = self.app_for(id, &own.offer);
            let is_same_app = |other: &&Provider| {
                other
                    .offer
                    .project
                    .as_ref()
                    .is_some_and(|tab| tab.app == *app)
            };
            let yields = |holder: &App| match holder.is_own() {
                true => session.has_moved && self.tabs_of(id, holder).next().is_none(),
                false => {
                    let mut same = self.providers.values().filter(is_same_app);
                    same.any(|other| *other.offer.app == *holder)
                        && self.tabs_of(id, holder).next().is_none()
                }
            };
            names = names.ceded(app, &own.offer.tools, yields);
        }
        self.sessions
            .entry(id)
            .and_modify(|session| session.names = names);
    }

    /// Takes a session's project. What it chose in the one that it has left no longer holds.
    pub(super) fn locate(&mut self, id: SessionId, place: Place) {
        let Some(session) = self.sessions.get_mut(&id) else {
            return;
        };
        let before = std::mem::replace(&mut session.scope.place, place);
        if before == Place::Unknown {
            session.list_is_current = false;
            return self.retry_waiting();
        }
        let both = before.project().zip(session.scope.place.project());
        if before.root() == session.scope.place.root()
            && both.is_none_or(|(old, new)| old.is_same(new))
        {
            // It may have become a repository, and so have siblings.
            return self.touch_list(id, false);
        }
        session.has_moved = true;
        session.work.choices.retain(|app, _| !app.is_own());
        let claim = session
            .claim
            .as_ref()
            .map(|claim| (claim.provider.clone(), claim.app.is_own()));
        for call in self
            .calls_where(|call| call.is_aimless())
            .into_iter()
            .filter(|call| call.session == id)
        {
            self.fail(call, Cause::Rebound);
        }
        if let Some((tab, was_own)) = claim
            && (was_own
                || self
                    .providers
                    .get(&tab)
                    .is_some_and(|tab| self.app_for(id, &tab.offer).is_own()))
        {
            if self.is_claimant(&tab, id) {
                self.emit(Effect::Order(tab.clone(), Order::Replaced));
            }
            self.end_claim(id, &tab);
        }
        self.touch_list(id, true);
        self.emit(Effect::Save(id));
        self.retry_waiting();
    }
}
