//! Which tab a call reaches: its name gives an app, and the session's choice gives the tab of that app.
//!
//! If no tab is found, `waiting` says whether one is expected.

use super::choices::{Choice, Chooser};
use super::names::{Meaning, is_page_tool, needs_private_tab};
use super::*;
use crate::tool::{Tool, find};

pub(super) enum Route {
    To(ProviderId, Rc<Tool>),
    Wait {
        until: Duration,
        /// The tab that the call is for, if that is known.
        tab: Option<ProviderId>,
        /// It is for the tab that claims the session, or for one that may come to claim it.
        for_claim: bool,
    },
    Refuse(Cause),
}

/// Why no tab can take a call now.
pub(super) enum Miss<'a> {
    /// No app is known to have the tool.
    Tool,
    /// The session has no choice for this app, and no tab of it is open.
    App(&'a Rc<App>),
    /// The app's tabs find a session by scanning for it, and none has.
    Claim,
    /// The call's tab is not open.
    Tab(&'a ProviderId),
    /// The call's tab is open, and lacks the tool.
    ToolIn(&'a Provider),
    /// The app has one open tab, and a twin may be on its way.
    Twin(&'a Rc<App>),
    /// No tab that comes would change this.
    Final(Cause),
}

/// What is known of where a call is meant to go.
pub(super) struct Aim<'a, L> {
    pub session: &'a Session<L>,
    /// The tool's name, as the agent gave it.
    pub name: &'a str,
    pub meaning: Option<&'a Meaning>,
    /// The entry for `meaning`, if the tool is listed now.
    pub listed: Option<&'a Listed>,
    /// The provider that the call names, or is bound to already.
    pub target: Option<&'a ProviderId>,
    /// The call names its target.
    pub is_named: bool,
    /// It may be running in its tab, which is then worth waiting for whatever else is open.
    pub in_doubt: bool,
    /// It waits no longer than this.
    pub deadline: Duration,
}

impl<L, C: Debug> Router<L, C> {
    pub(super) fn route(&self, aim: &Aim<L>) -> Route {
        let tab = aim.target.map_or_else(|| self.pick_tab(aim), Ok);
        match tab.and_then(|tab| self.find_tool(aim, tab)) {
            Ok((tab, tool)) => Route::To(tab.clone(), tool.clone()),
            Err(miss) => self.wait_or_refuse(aim, miss),
        }
    }

    /// What a session means by a name. One of tabmux's own page tools has no fixed app: it means the
    /// one that the session last worked in, among those of its own project if that has a tab.
    pub(super) fn meaning(&self, session: &Session<L>, name: &str) -> Option<Meaning> {
        if !is_page_tool(name) {
            return session.names.meaning(&session.list.entries, name);
        }
        let (list, mut owners) = (&session.list, session.list.owners_of(name));
        let returning = self.returning_own_apps(session);
        if !returning.is_empty() {
            owners = returning;
        }
        let has_own = list.has_own_app() || owners.iter().any(|app| app.is_own());
        let had_it = |app: &Rc<App>| match self.known.get(app) {
            _ if list.has_app(app) => false,
            Some(known) => !has_own && find(&known.tools, name).is_some(),
            None => app.is_own(),
        };
        let mut worked_in = session.choices.iter().rev().map(|choice| &choice.app);
        let app = worked_in.find(|app| owners.contains(app) || had_it(app));
        Some(Meaning {
            app: app
                .or(owners.first().copied().filter(|_| owners.len() == 1))?
                .clone(),
            tool: name.into(),
        })
    }

    /// The tab for a call that names none.
    fn pick_tab<'a>(&'a self, aim: &Aim<'a, L>) -> Result<&'a ProviderId, Miss<'a>> {
        let session = aim.session;
        if let Some(private) = self.private_tab_for(aim) {
            return Ok(private);
        }
        let Some(Meaning { app, .. }) = aim.meaning else {
            return Err(
                match (
                    session.list.owners_of(aim.name).len(),
                    session.scope.private_project(),
                ) {
                    (2.., _) => Miss::Final(Cause::Ambiguous),
                    (_, Err(why)) if needs_private_tab(aim.name) => {
                        Miss::Final(Cause::NoPrivateTab(why))
                    }
                    _ => Miss::Tool,
                },
            );
        };
        let traits = aim.listed.map(|listed| listed.traits);
        let traits = traits.or_else(|| Some(self.known.get(app)?.traits));
        if traits.is_some_and(|traits| traits.followed) {
            let followed = self.followed(session.id, app).map(|tab| &tab.offer.id);
            return followed.ok_or(Miss::Final(Cause::Absent(app.clone())));
        }
        if self.scans(app) && self.could_be_claimed(session) {
            return Err(Miss::Claim);
        }
        // The name may have been shown for the other app.
        if session.has_lost_names && aim.listed.is_some_and(|listed| listed.collides) {
            return Err(Miss::Final(Cause::Forgotten));
        }
        if let Some(Choice { tab, .. }) = self.standing_choice(session, app) {
            let is_of_other_app = |tab| self.view(session, tab).is_none_or(|view| view.app != *app);
            return match self.providers.get(tab).is_some_and(is_of_other_app) {
                true => Err(Miss::Final(Cause::ClientGone)),
                false => Ok(tab),
            };
        }
        let mut open = self.tabs_of(session.id, app).filter(|tab| tab.is_open());
        match (open.next(), open.next()) {
            (None, _) => Err(Miss::App(app)),
            (Some(_), Some(_)) => Err(Miss::Final(Cause::Ambiguous)),
            _ if self.is_expected(aim, &Miss::Twin(app)) => Err(Miss::Twin(app)),
            _ if session.choices.are_incomplete => Err(Miss::Final(Cause::Forgotten)),
            (Some(only), None) => Ok(&only.offer.id),
        }
    }

    /// The session's private tab, if the call is for that. Once it has had a page, it takes every
    /// call for a page or for the project's apps, unless the person has given the session a tab for that.
    fn private_tab_for<'a>(&self, aim: &Aim<'a, L>) -> Option<&'a ProviderId> {
        let (choices, id) = (
            &aim.session.choices,
            aim.session.scope.private_tab.as_ref()?,
        );
        let open = self.providers.get(id).filter(|tab| !tab.is_blank());
        let is_its = match (aim.meaning, choices.claim()) {
            _ if needs_private_tab(aim.name) => true,
            _ if !choices.has_opened_tab && open.is_none() => false,
            (_, claim) if is_page_tool(aim.name) => {
                claim.is_none_or(|(_, it)| find(&it.tools, aim.name).is_none())
            }
            (Some(Meaning { app, .. }), Some((claimed, _))) if claimed.app == *app => false,
            (Some(Meaning { app, .. }), _) => {
                app.is_own() || open.is_some_and(|tab| tab.offer.app == *app)
            }
            (None, _) => false,
        };
        is_its.then_some(id)
    }

    /// The session's choice for an app, unless its tab has a successor. Only a tab of its own project
    /// that nobody chose can have one: a tab that first opened after it had left.
    pub(super) fn standing_choice<'a>(
        &self,
        session: &'a Session<L>,
        app: &App,
    ) -> Option<&'a Choice> {
        let choice = session.choices.of(app)?;
        let is_open = self
            .providers
            .get(&choice.tab)
            .is_some_and(Provider::is_open);
        if is_open || !matches!((&choice.by, app), (Chooser::Nobody, App::Own(_))) {
            return Some(choice);
        }
        let left = self.departed.get(&choice.tab).copied().unwrap_or(u64::MAX);
        // When two servers swap ports, each one's page may load before the other's has left.
        let has_moved = |tab: &Provider| tab.offer.former.as_ref() == Some(&choice.tab);
        let open = self.tabs_of(session.id, app).filter(|tab| tab.is_open());
        let earliest = open.map(|tab| tab.first_arrival).min();
        let has_successor = earliest.is_some_and(|at| left < at || self.providers().any(has_moved));
        (!has_successor).then_some(choice)
    }

    fn find_tool<'a>(
        &'a self,
        aim: &Aim<'a, L>,
        id: &'a ProviderId,
    ) -> Result<(&'a ProviderId, &'a Rc<Tool>), Miss<'a>> {
        let tab = self.providers.get(id).ok_or(Miss::Tab(id))?;
        let view = self.view(aim.session, tab);
        let Some(View { app, .. }) = view.filter(|view| view.is_listed || aim.is_named) else {
            return Err(Miss::Final(Cause::ClientGone));
        };
        if !tab.is_open() {
            return Err(Miss::Tab(id));
        }
        let meaning = aim.meaning.filter(|meaning| meaning.app == app);
        // Another app of the project may have a tool of the same name.
        if tab.offer.is_private && !aim.is_named && meaning.is_none() && !is_page_tool(aim.name) {
            return Err(Miss::ToolIn(tab));
        }
        let name = meaning.map_or(aim.name, |meaning| &meaning.tool);
        // A followed provider's list may be stale or missing, so it is left to refuse for itself.
        let assumed = aim
            .listed
            .filter(|listed| tab.offer.traits.followed && listed.app == app);
        find(tab.tools_for(aim.session.id), name)
            .or(assumed.map(|listed| &listed.tool))
            .map(|tool| (id, tool))
            .ok_or(Miss::ToolIn(tab))
    }

    /// The provider of a followed app that this session's calls go to.
    pub fn followed(&self, id: SessionId, app: &App) -> Option<&Provider> {
        let chosen = self.sessions.get(&id)?.choices.of(app);
        self.tabs_of(id, app).max_by_key(|tab| {
            let is_chosen = chosen.is_some_and(|choice| choice.tab == tab.offer.id);
            let is_ready = tab.is_connected();
            (is_ready, is_ready && is_chosen, tab.offer.started)
        })
    }

    /// Records the tab that a call is handed to as the session's, if the call names it or none was.
    pub(super) fn note_choice(&mut self, id: CallId, tab: &ProviderId, is_named: bool) {
        let (Some(session), provider) = (self.sessions.get(&id.session), &self.providers[tab])
        else {
            return;
        };
        let view = self
            .view(session, provider)
            .filter(|_| !provider.offer.is_private);
        let Some(View { app, .. }) = view else {
            return;
        };
        let (old, is_followed) = (session.choices.of(&app), provider.offer.traits.followed);
        let chooses = (is_named || is_followed) && old.is_none_or(|old| old.since <= id.line);
        let new = |by, since, is_unannounced| Choice {
            app: app.clone(),
            tab: tab.clone(),
            by,
            since,
            is_unannounced,
            is_used: true,
        };
        let choice = match old {
            Some(old) if old.tab == *tab && (old.is_persons() || !chooses) => Choice {
                is_used: true,
                ..old.clone()
            },
            _ if chooses => new(Chooser::Agent, id.line, false),
            _ if self.standing_choice(session, &app).is_some() => return,
            _ => new(
                Chooser::Nobody,
                old.map_or(0, |old| old.since),
                old.is_some(),
            ),
        };
        // The order of the choices is saved too, as it says which app the page tools mean.
        let is_news =
            old.is_none_or(|old| !old.is_like(&choice) || !session.choices.is_latest(old));
        if old.is_some_and(Choice::is_persons) && !choice.is_persons() {
            self.end_claim(id.session);
        }
        (self.sessions.entry(id.session)).and_modify(|session| session.choices.set(choice));
        if is_news {
            self.emit(Effect::Save(id.session));
            if is_followed {
                self.touch_list(id.session, false);
            }
        }
    }
}
