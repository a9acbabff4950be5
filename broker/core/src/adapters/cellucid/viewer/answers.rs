//! What a viewer's answers mean: to a request for its description, to a command and to a poll.

use std::time::Duration;

use bytes::Bytes;

use super::{State, Viewer};
use crate::adapters::cellucid::connection::Command;
use crate::adapters::cellucid::jobs::{Agenda, Fault, Owner, Response, Timer};
use crate::adapters::cellucid::wire::{Described, Description, Events, FromViewer, Refusal};
use crate::adapters::context::Context;
use crate::json::{self, Loose, Private};
use crate::router::{Event, Note, Report};
use crate::sentences;
use crate::tool::{self, ToolResult};

/// A viewer that answers at once with nothing must not be asked in a tight loop.
const EMPTY_POLLS_APART: Duration = Duration::from_millis(250);

impl Viewer {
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
}
