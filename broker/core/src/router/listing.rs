//! What a session's list holds, and who hears when it changes.
//!
//! A list is worked out only when it is needed, so a tab's arrival costs an idle session one flag.

use std::collections::{BTreeSet, HashMap, HashSet};
use std::rc::{Rc, Weak};
use std::time::Duration;

use super::names::{Contribution, Listed, Meaning, Names, is_page_tool, page_tool_owners};
use super::*;
use crate::tool::{Tools, find};

/// Changes this close together make one announcement.
const BURST: Duration = Duration::from_millis(50);

/// The providers' tools under a session's names. Sessions that see the same share one.
#[derive(Default)]
pub struct List {
    pub entries: Vec<Listed>,
    contributions: Vec<Contribution>,
    /// The names that it was made from, and those with its own added.
    before: Rc<Names>,
    after: Rc<Names>,
}

impl List {
    pub(super) fn entry(&self, Meaning { app, tool }: &Meaning) -> Option<&Listed> {
        let is_it =
            |entry: &&Listed| entry.tool.name == *tool && (entry.app == *app || is_page_tool(tool));
        self.entries.iter().find(is_it)
    }

    pub(super) fn apps(&self) -> impl Iterator<Item = &Rc<App>> {
        self.contributions.iter().map(|it| &it.app)
    }

    pub(super) fn has_app(&self, app: &App) -> bool {
        self.apps().any(|listed| **listed == *app)
    }

    pub(super) fn has_own_app(&self) -> bool {
        self.apps().any(|app| app.is_own())
    }

    /// The apps that a page tool's name may mean.
    pub(super) fn owners_of(&self, tool: &str) -> BTreeSet<&Rc<App>> {
        let owners =
            page_tool_owners(&self.contributions).filter(|it| find(&it.tools, tool).is_some());
        owners.map(|it| &it.app).collect()
    }
}

/// The lists that are in use, by the fingerprint of the names that each was made from.
pub(super) type Lists = HashMap<u64, Vec<Weak<List>>>;

impl<L, C: Debug> Router<L, C> {
    /// The session's list. From now on it counts as having been shown these names.
    pub fn list(&mut self, id: SessionId) -> Rc<List> {
        let list = self.coming_list(id);
        if let Some(session) = self.sessions.get_mut(&id)
            && std::mem::take(&mut session.list_is_unsaved)
        {
            self.emit(Effect::Save(id));
        }
        list
    }

    /// The same, for the agent's own request. It knows today's names from then on.
    pub fn list_for_agent(&mut self, id: SessionId) -> Rc<List> {
        if let Some(session) = self.sessions.get_mut(&id) {
            session.list_is_unsaved |= std::mem::take(&mut session.has_lost_names);
        }
        self.list(id)
    }

    /// The list that the session gets when it next asks. Until then there is nothing to save.
    pub fn coming_list(&mut self, id: SessionId) -> Rc<List> {
        let Some(session) = self.sessions.get(&id) else {
            return Rc::default();
        };
        if session.list_is_current {
            return session.list.clone();
        }
        let counts = |(tab, view): &(&Provider, View)| view.is_listed && !tab.is_blank();
        let mut tabs = Vec::from_iter(self.views(id).filter(counts));
        // Of tools that are new to a session, its own project's are named first.
        tabs.sort_by_key(|(tab, view)| (!view.app.is_own(), tab.arrival));
        let (contributions, names) = (
            self.contributions(session, &tabs),
            self.names_for(session, &tabs),
        );
        let list = self.find_or_make_list(contributions, names);
        if let Some(session) = self.sessions.get_mut(&id) {
            session.list_is_current = true;
            session.names = list.after.clone();
            session.list_is_unsaved |= !Rc::ptr_eq(&session.list, &list);
            session.list = list.clone();
        }
        list
    }

    fn find_or_make_list(
        &mut self,
        contributions: Vec<Contribution>,
        before: Rc<Names>,
    ) -> Rc<List> {
        for list in self
            .lists
            .get(&before.fingerprint)
            .into_iter()
            .flatten()
            .filter_map(Weak::upgrade)
        {
            let has_names = [&list.before, &list.after]
                .into_iter()
                .any(|names| Rc::ptr_eq(names, &before) || *names == before);
            if list.contributions == contributions && has_names {
                return list;
            }
        }
        let mut after = Names::clone(&before);
        let entries = after.assign(&contributions, &self.settings.reserved);
        let after = if after.fingerprint == before.fingerprint {
            before.clone()
        } else {
            after.into()
        };
        let list = Rc::new(List {
            entries,
            contributions,
            before,
            after,
        });
        self.lists.retain(|_, lists| {
            lists.retain(|list| list.strong_count() > 0);
            !lists.is_empty()
        });
        for names in [&list.before, &list.after] {
            self.lists
                .entry(names.fingerprint)
                .or_default()
                .push(Rc::downgrade(&list));
        }
        list
    }

    /// Names that the session was shown before stay callable.
    pub(super) fn shorten_names(&mut self, id: SessionId, longest: usize) {
        if let Some(session) = self.sessions.get_mut(&id) {
            Rc::make_mut(&mut session.names).longest = Some(longest);
            session.list_is_current = false;
        }
    }

    /// The names that sessions know tools by, wherever those are not the tools' own.
    pub fn renamings(&self) -> BTreeSet<(&App, &str, &str)> {
        let mut seen = HashSet::new();
        let lists = self.sessions.values().map(|session| &session.list);
        let entries = lists
            .filter(|list| seen.insert(Rc::as_ptr(list)))
            .flat_map(|list| &list.entries);
        entries
            .filter(|entry| entry.name != entry.tool.name)
            .map(|entry| (&*entry.app, &*entry.tool.name, &*entry.name))
            .collect()
    }

    /// A tab of the session's own project takes its tools' names from the same app in another
    /// checkout, and from the apps of a project that the session has left.
    fn names_for(&self, session: &Session<L>, tabs: &[(&Provider, View)]) -> Rc<Names> {
        let mut names = session.names.clone();
        let claimed = session.choices.claim().map(|(choice, _)| &*choice.app);
        for (tab, View { app, .. }) in tabs.iter().filter(|(_, view)| view.app.is_own()) {
            let is_namesake = |offer: &Offer| offer.name_in_project() == Some(app.name());
            let yields = |holder: &App| match holder {
                App::Own(_) => {
                    session.has_moved && tabs.iter().all(|(_, view)| *view.app != *holder)
                }
                // The person has given the session that app.
                _ if session.scope.names(holder) || claimed == Some(holder) => false,
                _ => self
                    .providers()
                    .any(|other| *other.offer.app == *holder && is_namesake(&other.offer)),
            };
            names = names.reassigned(app, &tab.offer.tools, yields);
        }
        names
    }

    /// What belongs in a session's list, in the order in which it gets its names.
    fn contributions(&self, session: &Session<L>, tabs: &[(&Provider, View)]) -> Vec<Contribution> {
        let (id, mut all) = (session.id, Vec::new());
        if let Some((choice, claim)) = session.choices.claim() {
            all.push((&choice.app, claim.traits, &claim.tools));
        }
        for (tab, View { app, .. }) in tabs.iter().filter(|(tab, _)| tab.offer.claim.is_none()) {
            let (traits, mut tools) = (tab.offer.traits, tab.tools_for(id));
            if traits.followed {
                if self
                    .followed(id, app)
                    .is_some_and(|chosen| chosen.offer.id != tab.offer.id)
                {
                    continue;
                }
                if let Some(known) = self.known.get(app).filter(|_| tools.is_empty()) {
                    tools = &known.tools;
                }
            }
            all.extend([(app, traits, &tab.former_tools), (app, traits, tools)]);
        }
        // The last known tools stand in for an app that is on its way back, or that `--only` asks for.
        let mut live = Vec::from_iter(tabs.iter().map(|(tab, _)| &tab.offer.app));
        live.extend(session.choices.claim().map(|(_, claim)| &claim.offered_as));
        for (app, known) in self.known.iter().rev() {
            let was_listed = (session.resumed.as_ref()).is_some_and(|it| it.listed.contains(app));
            let is_expected = known.traits.awaited && was_listed && !live.contains(&app);
            let is_missing =
                |family| app.is_called(family) && live.iter().all(|live| !live.is_called(family));
            let is_asked_for = session.scope.only.iter().any(is_missing)
                && !known
                    .tools
                    .iter()
                    .any(|tool| session.names.is_own(&tool.name));
            if (is_expected || is_asked_for)
                && (self.policy).admits(&session.scope, app, known.origin.as_ref())
            {
                all.push((app, known.traits, &known.tools));
            }
        }
        distinct(all)
    }

    /// Adds, changes or removes a provider. Sessions hear of it only if their lists may change, which
    /// a new title or a twin never makes them.
    pub(super) fn set_provider(&mut self, id: &ProviderId, provider: Option<Provider>) {
        let offers = self
            .providers
            .get(id)
            .into_iter()
            .chain(&provider)
            .map(|provider| provider.offer.clone());
        let offers: Vec<_> = offers.filter(|offer| offer.claim.is_none()).collect();
        let before: Vec<_> = offers
            .iter()
            .map(|offer| self.shared_tools(offer))
            .collect();
        match provider {
            Some(provider) => self.providers.insert(id.clone(), provider),
            None => self.providers.remove(id),
        };
        for (offer, before) in offers.iter().zip(before) {
            if offer.traits.followed || offer.is_private || self.shared_tools(offer) != before {
                self.touch_lists_with(offer);
            }
        }
    }

    /// What the shared tabs of an offer's app and project put in a list, if there are any.
    fn shared_tools(&self, like: &Offer) -> Option<Vec<Contribution>> {
        let is_alike = |Provider { offer, .. }: &&Provider| {
            offer.app == like.app
                && offer.claim.is_none()
                && offer.served == like.served
                && !offer.is_private
        };
        let mut tabs = Vec::from_iter(self.providers().filter(is_alike));
        tabs.sort_by_key(|tab| tab.arrival);
        let all = tabs.iter().flat_map(
            |Provider {
                 offer,
                 former_tools,
                 ..
             }| {
                [former_tools, &offer.tools].map(|tools| (&offer.app, offer.traits, tools))
            },
        );
        (!tabs.is_empty()).then(|| distinct(all))
    }

    /// Marks the list as out of date. An idle session hears of it only if it is `urgent`.
    pub(super) fn touch_list(&mut self, id: SessionId, urgent: bool) {
        let due = self.after(BURST);
        let Some(session) = self.sessions.get_mut(&id) else {
            return;
        };
        session.list_is_current = false;
        if urgent || session.last_call.is_some() || !session.scope.only.is_empty() {
            self.timers.start(Timer::Announce(id), due);
        }
    }

    /// An agent that is told of a list without its own tab's tools drops them, so that waits while the tab finds a new broker.
    pub(super) fn announce(&mut self, id: SessionId) {
        if self
            .sessions
            .get(&id)
            .is_some_and(|it| it.resumed.is_some())
        {
            self.coming_list(id);
            if !self.returning_own_apps(&self.sessions[&id]).is_empty() {
                return self.touch_list(id, true);
            }
        }
        self.emit(Effect::Announce(id));
    }

    /// Touches the list of each session that shares this provider. One that is its own, or that a flag names, is told.
    fn touch_lists_with(&mut self, offer: &Offer) {
        let urgency = |Session { id, scope, .. }: &Session<L>| {
            let view = self.policy.view(*id, scope, offer, self.machines())?;
            view.is_listed
                .then(|| (*id, view.app.is_own() || scope.names(&view.app)))
        };
        let sharing = Vec::from_iter(self.sessions.values().filter_map(urgency));
        for (id, is_urgent) in sharing {
            self.touch_list(id, is_urgent);
        }
    }
}

/// Leaves out what adds nothing.
fn distinct<'a>(
    all: impl IntoIterator<Item = (&'a Rc<App>, Traits, &'a Tools)>,
) -> Vec<Contribution> {
    let mut distinct = Vec::new();
    for (app, traits, tools) in all {
        let contribution = Contribution {
            app: app.clone(),
            traits,
            tools: tools.clone(),
        };
        if !tools.is_empty() && !distinct.contains(&contribution) {
            distinct.push(contribution);
        }
    }
    distinct
}
