//! One viewer: whether it is there, whether its page is open, and what its answers mean.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::time::Duration;

use bytes::Bytes;

use super::connection::{self, Command, Connection};
use super::jobs::{self, Agenda, Checks, Fault, Owner, Purpose, Response, Timer, ViewerKey};
use super::record::Record;
use super::wire::{Dataset, Described, Description, Events, FromViewer, Refusal};
use crate::adapters::context::Context;
use crate::json::{self, Loose, Private};
use crate::model::{App, ProviderId, SessionId, Source};
use crate::offer::{Offer, Traits};
use crate::router::{Event, Leaving, Note, Report};
use crate::sentences::{self, Quote};
use crate::tool::{self, Problem, ToolResult, Tools};

/// What `--only` and `status` call viewers.
pub const KIND: &str = "cellucid";
const TRAITS: Traits = Traits {
    followed: true,
    ..Traits::NONE
};
/// A new viewer is offered when its tools are known, or after this long without them.
const INTRODUCE_WITHIN: Duration = Duration::from_millis(400);
/// A viewer that answers at once with nothing must not be asked in a tight loop.
const EMPTY_POLLS_APART: Duration = Duration::from_millis(250);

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
    /// Its asking whether its page is open.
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

    /// Takes the answer to `GET <endpoint>`.
    pub fn described(
        &mut self,
        cx: &mut Context,
        agenda: &mut Agenda,
        answer: Result<Response, Fault>,
    ) {
        match answer.map(|response| serde_json::from_slice(&response.body.0)) {
            Ok(Ok(Described { viewer })) => {
                self.update(
                    cx,
                    agenda,
                    Description {
                        viewer: self.description.viewer.clone(),
                        ..viewer.tidy()
                    },
                );
            }
            Err(Fault::Gone) => self.leave(cx, State::Unreachable),
            // Being slow or garbled once says nothing about its page.
            _ => {}
        }
        // With no page there are no tools to wait for.
        if !self.description.connected {
            self.introduce(cx);
        }
        let is_open = |owner: &Owner| owner.is_none_or(|id| cx.router().session(id).is_some());
        self.connections
            .retain(|owner, connection| is_open(owner) || !connection.is_idle());
        let next = self.checks.end(cx.now.elapsed);
        agenda.timers.insert((next, Timer::Describe(self.key)));
    }

    /// Takes the answer to a command.
    pub fn posted(
        &mut self,
        cx: &mut Context,
        agenda: &mut Agenda,
        owner: Owner,
        answer: Result<Response, Fault>,
    ) {
        agenda.senders.push_back((self.key, owner));
        let Some(connection) = self.connections.get_mut(&owner) else {
            return;
        };
        match (connection.posted, answer) {
            (Command::Other, _) => {}
            (_, Ok(Response { status: 202, .. })) if connection.polled_at.is_some() => {}
            (_, Ok(Response { status: 202, .. })) => self.poll(cx, agenda, owner),
            (Command::List, _) => connection.list_refused(),
            (
                Command::Call(call),
                answer @ (Ok(Response { status: 409, .. }) | Err(Fault::Gone)),
            ) => {
                connection.calls.remove(&call);
                // First, so that the router can take the call to another viewer.
                self.update(
                    cx,
                    agenda,
                    Description {
                        connected: false,
                        ..self.description.clone()
                    },
                );
                let why = if answer.is_ok() {
                    &self.no_page(sentences::marked)
                } else {
                    sentences::VIEWER_GONE
                };
                cx.tell(Event::Reported(
                    self.id.clone(),
                    call,
                    Report::NotRun(why.into()),
                ));
                if answer.is_err() {
                    self.leave(cx, State::Unreachable);
                }
            }
            (
                Command::Call(call),
                Ok(Response {
                    status: status @ 400..500,
                    phrase,
                    body,
                }),
            ) => {
                let reason = match serde_json::from_slice(&body.0) {
                    Ok(Refusal { error }) => self.record.endpoint.redact(&error),
                    Err(_) => format!("{status} {phrase}"),
                };
                connection.end(cx, call, Report::NotRun(sentences::viewer_refused(&reason)));
            }
            (Command::Call(call), answer) => {
                connection.give_up(cx, agenda, call, answer.err().unwrap_or(Fault::Broken));
            }
        }
    }

    /// Takes the answer to a poll, and arranges the next.
    pub fn polled(
        &mut self,
        cx: &mut Context,
        agenda: &mut Agenda,
        owner: Owner,
        answer: Result<Response, Fault>,
    ) {
        let Some(connection) = self.connections.get_mut(&owner) else {
            return;
        };
        let next = connection.polled_at.unwrap_or_default() + EMPTY_POLLS_APART;
        match answer
            .as_ref()
            .map(|Response { body, .. }| (&body.0, serde_json::from_slice(&body.0)))
        {
            Ok((_, Ok(Events { events }))) if events.is_empty() => {}
            Ok((body, Ok(Events { events })))
                if events.iter().all(|event| json::is_object(event)) =>
            {
                for event in events {
                    if let Ok(event) = json::tagged(event.get().as_bytes()) {
                        self.take_event(cx, agenda, owner, body, event);
                    }
                }
                return self.poll(cx, agenda, owner);
            }
            Ok(_) => connection.poll_failed(cx, agenda, Fault::Broken),
            Err(&fault) => connection.poll_failed(cx, agenda, fault),
        }
        if let Err(Fault::Gone) = answer {
            self.leave(cx, State::Unreachable);
        }
        agenda.timers.insert((next, Timer::Poll(self.key, owner)));
    }

    fn take_event(
        &mut self,
        cx: &mut Context,
        agenda: &mut Agenda,
        owner: Owner,
        body: &Bytes,
        event: FromViewer,
    ) {
        let Some(connection) = self.connections.get_mut(&owner) else {
            return;
        };
        let redact = |text: Loose<String>| self.record.endpoint.redact(&text.0.unwrap_or_default());
        let mut note = |request_id: &str, note| {
            if let Some(call) = connection.call_of(request_id) {
                cx.tell(Event::Reported(
                    self.id.clone(),
                    call,
                    Report::Note(Private(note)),
                ));
            }
        };
        match event {
            FromViewer::AgentAsking {
                request_id,
                message,
            } => note(&request_id, Note::Asking(redact(message))),
            FromViewer::AgentAnswered { request_id } => note(&request_id, Note::Answered),
            FromViewer::AgentResult { request_id, result } => {
                if let Some(call) = connection.call_of(&request_id) {
                    let result = result.map_or("null".into(), |result| json::slice(body, result));
                    connection.end(cx, call, Report::Done(ToolResult::Mcp(result)));
                }
            }
            FromViewer::AgentFailed { request_id, reason } => {
                if let Some(call) = connection.call_of(&request_id) {
                    connection.end(cx, call, Report::BrokeOff(redact(reason)));
                } else if connection.take_listing(&request_id) {
                    connection.has_listed = false;
                }
            }
            FromViewer::AgentTools { request_id, tools } => {
                let (true, Some(tools)) = (connection.take_listing(&request_id), tools.0) else {
                    return;
                };
                if let Some(session) = owner {
                    return cx.tell(Event::OfferedTo(
                        self.id.clone(),
                        session,
                        tool::vet(&tools).0,
                    ));
                }
                self.tools = tool::vet(&tools);
                self.offer(cx);
                self.introduce(cx);
            }
            FromViewer::AgentToolsChanged => {
                self.list(cx, agenda, owner);
                self.list(cx, agenda, None);
            }
            FromViewer::ViewerStopped { reason } => {
                let stopped = sentences::viewer_stopped(&redact(reason));
                for call in connection.calls_sent() {
                    connection.end(cx, call, Report::BrokeOff(stopped.clone()));
                }
                self.leave(cx, State::Stopped);
            }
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
