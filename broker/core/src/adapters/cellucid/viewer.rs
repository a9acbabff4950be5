//! One viewer: whether it is there, whether its page is open, and what it offers.

mod answers;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use super::connection::{self, Connection};
use super::jobs::{self, Agenda, Checks, Owner, Purpose, Timer, ViewerKey};
use super::record::Record;
use super::wire::{Dataset, Description};
use crate::adapters::context::Context;
use crate::model::{App, ProviderId, SessionId, Source};
use crate::offer::{Offer, Traits};
use crate::router::{Event, Leaving};
use crate::sentences::{self, Quote};
use crate::tool::{Problem, Tools};

/// What `--only` and `status` call viewers.
pub const KIND: &str = "cellucid";
const TRAITS: Traits = Traits {
    followed: true,
    ..Traits::NONE
};
/// A new viewer is offered when its tools are known, or after this long without them.
const INTRODUCE_WITHIN: Duration = Duration::from_millis(400);

/// Whether a viewer can be driven.
#[derive(Clone, Copy, PartialEq)]
pub enum State {
    /// Found, but not yet offered.
    New,
    Offered,
    /// Its record is there but its endpoint is not. It may yet answer.
    Unreachable,
    Stopped,
}

/// A viewer, for as long as its record is in a folder that is watched.
pub struct Viewer {
    pub key: ViewerKey,
    pub id: ProviderId,
    pub folder: PathBuf,
    pub record: Record,
    pub state: State,
    pub description: Description,
    /// Until it has answered once, the description is the record's, which says nothing of a page.
    has_answered: bool,
    /// The repeated check of whether its page is open.
    pub checks: Checks,
    ancestors: Vec<u32>,
    /// The list for the broker's own connection, which sessions get until they have theirs.
    tools: (Tools, Vec<Problem>),
    connections: BTreeMap<Owner, Connection>,
}

/// What a session is granted to reach a folder's viewers.
pub fn source(folder: &Path) -> Source {
    Source::named(&folder.to_string_lossy())
}

/// The app of a folder's viewers, which only sessions with that folder reach.
pub fn app(folder: &Path) -> App {
    App::Kind {
        kind: KIND.to_owned(),
        source: source(folder),
        name: KIND.to_owned(),
    }
}

/// The alias that `--viewer` asks for.
pub fn name_alias(name: &str) -> String {
    format!("name:{}", name.trim().to_lowercase())
}

/// The alias of the viewers that descend from a process.
pub fn ancestor_alias(pid: u32) -> String {
    format!("pid:{pid}")
}

impl Viewer {
    /// It does nothing until it is [started](Self::start).
    pub fn new(
        cx: &mut Context,
        key: ViewerKey,
        id: ProviderId,
        folder: PathBuf,
        record: Record,
    ) -> Self {
        let own_id = connection::new_id(cx);
        Self {
            connections: [(None, Connection::new(cx, key, id.clone(), None, own_id))].into(),
            description: record.description.clone(),
            key,
            id,
            folder,
            record,
            state: State::New,
            has_answered: false,
            checks: Checks::begun(),
            ancestors: Vec::new(),
            tools: Default::default(),
        }
    }

    /// Begins to watch it, now that its process's ancestors are known.
    pub fn start(&mut self, cx: &Context, agenda: &mut Agenda, ancestors: Vec<u32>) {
        self.ancestors = ancestors;
        agenda.timers.insert((
            cx.now.elapsed + INTRODUCE_WITHIN,
            Timer::Introduce(self.key),
        ));
        self.ask_description(agenda);
    }

    /// Offers it, if it is still new.
    pub fn introduce(&mut self, cx: &mut Context) {
        if self.state == State::New {
            self.state = State::Offered;
            self.offer(cx);
        }
    }

    /// Ends every call, and takes its tools back. `state` says whether it may return.
    pub fn leave(&mut self, cx: &mut Context, state: State) {
        let was_offered = self.state == State::Offered;
        if self.state != State::Stopped {
            self.state = state;
        }
        self.description.connected = false;
        for connection in self.connections.values_mut() {
            connection.forget_calls(cx);
        }
        if was_offered {
            cx.tell(Event::Left(self.id.clone(), Leaving::ForGood));
        }
    }

    /// What the agent is told while no page is known to be open.
    pub fn no_page(&self, quote: Quote) -> String {
        if !self.has_answered {
            return sentences::VIEWER_BUSY.to_owned();
        }
        let Dataset { id, name } = self.description.dataset.clone().unwrap_or_default();
        sentences::no_page(
            name.or(id).as_deref(),
            self.description.url.as_deref(),
            quote,
        )
    }

    /// A session's connection, which gets this id if it is new.
    pub fn connect(&mut self, cx: &Context, session: SessionId, id: &str) -> &mut Connection {
        let new = || Connection::new(cx, self.key, self.id.clone(), Some(session), id.to_owned());
        self.connections.entry(Some(session)).or_insert_with(new)
    }

    /// Asks the page for a session's tools, unless it has left an earlier request unanswered for `patience`.
    pub fn refresh(
        &mut self,
        cx: &mut Context,
        agenda: &mut Agenda,
        session: SessionId,
        patience: Duration,
    ) -> bool {
        let is_slow = |connection: &Connection| {
            connection
                .listing_age(cx)
                .is_some_and(|age| age >= patience)
        };
        if self.connections_for(session).any(is_slow) {
            return false;
        }
        self.list(cx, agenda, Some(session));
        self.list(cx, agenda, None);
        true
    }

    /// Whether the page has yet to give the tools that were asked for this session.
    pub fn is_listing_for(&self, session: SessionId) -> bool {
        self.connections_for(session).any(Connection::is_listing)
    }

    fn connections_for(&self, session: SessionId) -> impl Iterator<Item = &Connection> {
        [None, Some(session)]
            .into_iter()
            .filter_map(|owner| self.connections.get(&owner))
    }

    /// The next command of a connection whose turn it is.
    pub fn next_post(&mut self, owner: Owner) -> Option<jobs::Job> {
        self.connections
            .get_mut(&owner)?
            .next_post(&self.record.endpoint)
    }

    /// Asks whether its page is open.
    pub fn ask_description(&self, agenda: &mut Agenda) {
        if self.state != State::Stopped {
            let job = jobs::http(
                Purpose::Describe(self.key),
                &self.record.endpoint,
                "",
                None,
                Duration::ZERO,
            );
            agenda.jobs.push_back(job);
        }
    }

    /// Polls for a connection's events, if it wants any.
    pub fn poll(&mut self, cx: &Context, agenda: &mut Agenda, owner: Owner) {
        // A session's poll goes on between calls, or the viewer would forget what the person allowed it.
        let is_used = self.is_used_by(cx, owner);
        let is_live = self.state != State::Stopped
            && owner.is_none_or(|id| cx.router().session(id).is_some());
        let Some(connection) = self.connections.get_mut(&owner) else {
            return;
        };
        if is_live && (is_used || connection.awaits_events(cx)) {
            agenda
                .jobs
                .push_back(connection.next_poll(cx, &self.record.endpoint));
        } else {
            connection.polled_at = None;
        }
    }

    fn update(&mut self, cx: &mut Context, agenda: &mut Agenda, description: Description) {
        self.has_answered = true;
        let before = std::mem::replace(&mut self.description, description);
        let is_back = self.state == State::Unreachable;
        if is_back {
            self.state = State::Offered;
        }
        if is_back || before != self.description {
            self.offer(cx);
        }
        // A page that was away may have other tools, and no viewer says so.
        if self.description.connected && !before.connected && self.state != State::Stopped {
            let users: Vec<_> = self
                .connections
                .keys()
                .copied()
                .filter(|&owner| self.is_used_by(cx, owner))
                .collect();
            for owner in users.into_iter().chain([None]) {
                self.list(cx, agenda, owner);
            }
        }
    }

    fn list(&mut self, cx: &mut Context, agenda: &mut Agenda, owner: Owner) {
        if let Some(connection) = self.connections.get_mut(&owner) {
            connection.list(cx, agenda);
        }
    }

    fn is_used_by(&self, cx: &Context, owner: Owner) -> bool {
        let session = owner.and_then(|id| cx.router().session(id));
        session.is_some_and(|session| session.works_in().any(|id| *id == self.id))
    }

    fn offer(&self, cx: &mut Context) {
        if self.state != State::Offered {
            return;
        }
        let Description {
            viewer,
            dataset,
            url,
            connected,
            ..
        } = self.description.clone();
        let Dataset { id, name } = dataset.unwrap_or_default();
        let names = [&viewer]
            .into_iter()
            .chain(&id)
            .chain(&name)
            .map(|name| name_alias(name));
        let aliases = names
            .chain(self.ancestors.iter().copied().map(ancestor_alias))
            .collect();
        let (tools, problems) = self.tools.clone();
        cx.tell(Event::Offered(Offer {
            tools,
            problems,
            aliases,
            ready: connected,
            started: self.record.started,
            title: name.or(id),
            url,
            ..Offer::new(KIND, self.id.clone(), app(&self.folder), TRAITS)
        }));
    }
}
