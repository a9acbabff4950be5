//! Providers coming, going away and being given up, and how each session sees them.

use super::timers::{RELOAD, SETTLE};
use super::*;
use crate::tool::{Tools, find};

const MAX_KNOWN_APPS: usize = 32;
/// Past this many, tabs that are away make room, or churning ids could fill the router.
const MAX_PROVIDERS: usize = 2048;
const MAX_DEPARTED: usize = 1024;

/// A tab or a viewer.
#[derive(Clone)]
pub struct Provider {
    pub offer: Offer,
    pub presence: Presence,
    /// Lower is earlier.
    pub arrival: u64,
    /// The same, but 0 if it had been here before and was given up.
    pub(super) first_arrival: u64,
    /// The tools of the sessions that have a list of their own.
    pub(super) session_tools: BTreeMap<SessionId, Tools>,
    /// What it offered before a reload. Pages register their tools bit by bit, so these stay a moment.
    pub(super) former_tools: Tools,
}

/// Whether a provider is there. One that has been given up is no longer a [`Provider`].
#[derive(Clone, Copy, PartialEq)]
pub enum Presence {
    /// After a reload, it may still be registering tools until `loaded_by`.
    Open { loaded_by: Duration },
    /// Its connection is gone, and it is expected back for the grace.
    Away { since: Duration },
    /// It hung up by itself, as hot reloading does. It is not shown, and is expected back only briefly.
    Closed { since: Duration },
}

/// What is known of an app without any of its providers.
#[derive(Clone, Debug)]
pub struct Known {
    pub traits: Traits,
    pub tools: Tools,
    /// That of the page which offered them.
    pub origin: Option<Origin>,
    /// That page's project, if this broker saw it.
    pub project: Option<Project>,
}

impl Provider {
    pub fn is_open(&self) -> bool {
        self.left_at().is_none()
    }

    pub fn is_shown(&self) -> bool {
        !matches!(self.presence, Presence::Closed { .. }) && !self.is_blank()
    }

    /// Whether it is a private tab that has had no page yet.
    pub(super) fn is_blank(&self) -> bool {
        self.offer.is_private && !self.offer.ready
    }

    /// Whether it could run a call now.
    pub fn is_connected(&self) -> bool {
        self.is_open() && self.offer.ready
    }

    pub(super) fn left_at(&self) -> Option<Duration> {
        match self.presence {
            Presence::Open { .. } => None,
            Presence::Away { since } | Presence::Closed { since } => Some(since),
        }
    }

    /// The tools that it has for one session.
    pub fn tools_for(&self, session: SessionId) -> &Tools {
        self.session_tools
            .get(&session)
            .unwrap_or(&self.offer.tools)
    }

    /// Whether it has this tool for the session, as a read.
    pub(super) fn reads_with(&self, session: SessionId, name: &str) -> bool {
        find(self.tools_for(session), name).is_some_and(|tool| tool.read_only)
    }
}

impl<L, C: Debug> Router<L, C> {
    /// Every provider, with those that are away.
    pub fn providers(&self) -> impl Iterator<Item = &Provider> {
        self.providers.values()
    }

    pub fn provider(&self, id: &ProviderId) -> Option<&Provider> {
        self.providers.get(id)
    }

    /// How a session sees a provider, if at all.
    pub fn view(&self, session: &Session<L>, provider: &Provider) -> Option<View> {
        (self.policy).view(session.id, &session.scope, &provider.offer, self.machines())
    }

    /// The same for every provider that it sees.
    pub fn views(&self, id: SessionId) -> impl Iterator<Item = (&Provider, View)> {
        let session = self.sessions.get(&id);
        (self.providers()).filter_map(move |tab| Some((tab, self.view(session?, tab)?)))
    }

    /// The providers whose tools a session lists.
    pub(super) fn listed_tabs(&self, id: SessionId) -> Vec<&Provider> {
        let listed = self.views(id).filter(|(_, view)| view.is_listed);
        listed.map(|(tab, _)| tab).collect()
    }

    /// Those of them that are of one app.
    pub fn tabs_of(&self, id: SessionId, app: &App) -> impl Iterator<Item = &Provider> {
        let its = self
            .views(id)
            .filter(move |(tab, view)| view.is_listed && !tab.is_blank() && *view.app == *app);
        its.map(|(tab, _)| tab)
    }

    /// Whether an agent may know this id from an earlier connection.
    pub fn has_seen(&self, id: &ProviderId) -> bool {
        let mut chosen = self.sessions.values().flat_map(Session::works_in);
        self.providers.contains_key(id)
            || self.departed.contains_key(id)
            || chosen.any(|tab| tab == id)
    }

    /// Each app's last known tools, the latest last.
    pub fn known(&self) -> &IndexMap<Rc<App>, Known> {
        &self.known
    }

    pub(super) fn admit(&mut self, mut offer: Offer) {
        let (id, claim) = (offer.id.clone(), offer.claim);
        if claim.is_some_and(|session| !self.sessions.contains_key(&session)) {
            return self.provider_left(&id, Leaving::ForGood);
        }
        if self.providers.len() >= MAX_PROVIDERS && !self.providers.contains_key(&id) {
            let away = self
                .providers()
                .filter_map(|tab| Some((tab.left_at()?, &tab.offer.id)));
            if let Some((_, longest_away)) = away.min() {
                self.give_up(&longest_away.clone());
            }
        }
        // Lists are shared between sessions by the address of their tools.
        if let Some(equal) = self.providers().find(|tab| tab.offer.tools == offer.tools) {
            offer.tools = equal.offer.tools.clone();
        }
        match offer.is_private {
            true => self.note_opened(&offer),
            false => self.learn(&offer),
        }
        self.traces.note_arrival(&offer);
        let was_open = self.providers.get(&id).is_some_and(Provider::is_open);
        let former = offer.former.clone();
        let provider = self.renewed(offer);
        self.set_provider(&id, Some(provider));
        self.end_stale_consents(..);
        if !was_open {
            for call in self.take_cancels(&id) {
                self.emit(Effect::Order(id.clone(), Order::Cancel(call)));
            }
        }
        // The browser tab shows another project now, so its old page won't be back.
        if let Some(former) =
            former.filter(|id| self.providers.get(id).is_some_and(|old| !old.is_open()))
        {
            self.provider_left(&former, Leaving::ForGood);
        }
        // A claim outlasts its tab's absence, in which the person may have chosen otherwise.
        let had_it = |session: &&Session<L>| session.choices.claimed_tab() == Some(&id);
        let holders = self
            .sessions
            .values()
            .filter(had_it)
            .map(|session| session.id);
        for session in Vec::from_iter(holders.filter(|&session| Some(session) != claim)) {
            self.drop_claim(session);
        }
        if let Some(session) = claim {
            self.grant_claim(session, &id, was_open);
        }
        self.retry_waiting();
    }

    /// The provider that an offer makes, with what is kept of the same one from before.
    fn renewed(&mut self, offer: Offer) -> Provider {
        let has_returned = self.departed.shift_remove(&offer.id).is_some();
        let Some(old) = self.providers.get(&offer.id) else {
            let arrival = self.next_arrival();
            return Provider {
                offer,
                presence: Presence::Open {
                    loaded_by: Duration::ZERO,
                },
                arrival,
                first_arrival: if has_returned { 0 } else { arrival },
                session_tools: BTreeMap::new(),
                former_tools: Tools::default(),
            };
        };
        let mut provider = Provider {
            offer,
            ..old.clone()
        };
        if !old.is_open() {
            // Of two quick reloads, the first may not have got to its tools.
            if old.former_tools.len() <= old.offer.tools.len() {
                provider.former_tools = old.offer.tools.clone();
            }
            let loaded_by = self.after(RELOAD);
            provider.presence = Presence::Open { loaded_by };
            self.timers
                .set(Timer::Tab(provider.offer.id.clone()), loaded_by);
        }
        provider
    }

    pub(super) fn set_session_tools(&mut self, id: &ProviderId, session: SessionId, tools: Tools) {
        if let Some(provider) = self.providers.get_mut(id)
            && self.sessions.contains_key(&session)
        {
            provider.session_tools.insert(session, tools);
            self.touch_list(session, false);
        }
    }

    pub(super) fn provider_left(&mut self, id: &ProviderId, how: Leaving) {
        let Some(provider) = self.providers.get_mut(id) else {
            return;
        };
        let (was_open, traits) = (provider.is_open(), provider.offer.traits);
        let since = provider.left_at().unwrap_or(self.now.elapsed);
        let wait;
        (provider.presence, wait) = match how {
            Leaving::Closed => (Presence::Closed { since }, SETTLE),
            Leaving::Unloaded if traits.acknowledges => {
                (Presence::Away { since }, RELOAD.min(self.settings.grace))
            }
            _ => (Presence::Away { since }, self.settings.grace),
        };
        if was_open {
            self.traces.note_left(self.now, &provider.offer, how);
        }
        let claim = provider.offer.claim;
        let held = claim.filter(|&session| self.claim_of(session) == Some(id));
        if was_open {
            if self.departed.len() >= MAX_DEPARTED {
                self.departed.shift_remove_index(0);
            }
            let count = self.next_arrival();
            self.departed.insert(id.clone(), count);
        }
        self.cut_off(id, traits, how);
        if how == Leaving::Unloaded {
            self.take_cancels(id);
        }
        if how == Leaving::ForGood || !traits.awaited {
            if let Some(session) = held {
                self.drop_claim(session);
            }
            self.remove_provider(id);
        } else if was_open {
            self.effects.extend(held.map(Effect::Changed));
            self.timers.set(Timer::Tab(id.clone()), self.after(wait));
            self.retry_waiting();
        }
    }

    pub(super) fn tab_is_due(&mut self, id: &ProviderId) {
        let Some(provider) = self.providers.get(id) else {
            return;
        };
        match provider.presence {
            Presence::Open { .. } => {
                let loaded = Provider {
                    former_tools: Tools::default(),
                    ..provider.clone()
                };
                self.set_provider(id, Some(loaded));
            }
            // The page that followed offers nothing. A slow one may yet, and then is the same tab.
            Presence::Away { since } if self.now.elapsed < since + self.settings.grace => {
                let mut bare = Provider {
                    former_tools: Tools::default(),
                    ..provider.clone()
                };
                bare.offer.tools = Tools::default();
                self.set_provider(id, Some(bare));
                self.timers
                    .set(Timer::Tab(id.clone()), since + self.settings.grace);
            }
            Presence::Away { .. } | Presence::Closed { .. } => self.give_up(id),
        }
    }

    fn give_up(&mut self, id: &ProviderId) {
        match self.providers[id].presence {
            Presence::Closed { .. } => self.provider_left(id, Leaving::ForGood),
            // It keeps its claim, as the person may open it again.
            _ => self.remove_provider(id),
        }
    }

    fn remove_provider(&mut self, id: &ProviderId) {
        let claim = self.providers.get(id).and_then(|tab| tab.offer.claim);
        self.effects.extend(claim.map(Effect::ClaimantNeeded));
        self.set_provider(id, None);
        self.end_consents(.., |consent| consent.tab == *id);
        self.timers.clear(&Timer::Tab(id.clone()));
        self.retry_waiting();
    }

    fn note_opened(&mut self, offer: &Offer) {
        let is_news = |it: &&mut Session<L>| {
            offer.ready
                && !it.choices.has_opened_tab
                && it.scope.private_tab.as_ref() == Some(&offer.id)
        };
        for session in self.sessions.values_mut().filter(is_news) {
            session.choices.has_opened_tab = true;
            self.effects.push_back(Effect::Save(session.id));
        }
    }

    fn learn(&mut self, offer: &Offer) {
        let project = offer.served.project();
        let is_same =
            |old: &Known| Rc::ptr_eq(&old.tools, &offer.tools) && old.project.as_ref() == project;
        if offer.tools.is_empty() || self.known.get(&offer.app).is_some_and(is_same) {
            return;
        }
        let known = Known {
            traits: offer.traits,
            tools: offer.tools.clone(),
            origin: offer.origin.clone(),
            project: project.cloned(),
        };
        self.known.shift_remove(&offer.app);
        self.known.insert(offer.app.clone(), known);
        if self.known.len() > MAX_KNOWN_APPS {
            self.known.shift_remove_index(0);
        }
        self.emit(Effect::Learned);
    }
}
