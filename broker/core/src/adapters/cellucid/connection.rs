//! One session's connection to one viewer: its commands in order, and the poll for its events.

use std::collections::{BTreeSet, VecDeque};
use std::time::Duration;

use bytes::Bytes;

use super::jobs::{self, Agenda, Fault, Job, Owner, Purpose, ViewerKey};
use super::record::Endpoint;
use super::wire::{Identity, ToViewer, shown_name};
use crate::adapters::context::{Context, STALLED_PAST};
use crate::json::{self, Args};
use crate::model::{CallId, ProviderId};
use crate::router::{Event, Report};
use crate::sentences;

const MAX_COMMAND: usize = 4 << 20;
const LIST_WITHIN: Duration = Duration::from_secs(30);
const POLL_WAIT: Duration = Duration::from_secs(25);

/// What one owner has asked of one viewer.
pub struct Connection {
    viewer: ViewerKey,
    provider: ProviderId,
    owner: Owner,
    identity: Identity,
    /// Ends each call's request id. Session ids are short, and a viewer may outlive very many sessions.
    suffix: String,
    /// Posted one at a time, so that a cancel can't overtake its call.
    queue: VecDeque<(Command, Bytes)>,
    /// It is among the agenda's senders, or a post is under way.
    is_sending: bool,
    /// What was posted last.
    pub posted: Command,
    /// When the latest poll began, for as long as it keeps polling.
    pub polled_at: Option<Duration>,
    /// The calls that are queued or running.
    pub calls: BTreeSet<CallId>,
    /// The request id of the latest list, and when it is given up, until it is answered.
    listing: Option<(String, Duration)>,
    pub has_listed: bool,
}

/// What a command is, as far as its answer matters.
#[derive(Clone, Copy, PartialEq)]
pub enum Command {
    Call(CallId),
    List,
    Other,
}

/// A connection id that no viewer has seen.
pub fn new_id(cx: &mut Context) -> String {
    format!("local-{}", cx.random_hex(12))
}

impl Connection {
    /// The viewer hears of it with its first command.
    pub fn new(
        cx: &Context,
        viewer: ViewerKey,
        provider: ProviderId,
        owner: Owner,
        id: String,
    ) -> Self {
        let session = owner.and_then(|id| cx.router().session(id));
        let client =
            session.and_then(|session| Some(session.link.conversation.agent()?.name.clone()));
        let client = client.filter(|name| !name.is_empty());
        Self {
            viewer,
            provider,
            owner,
            identity: Identity { id, client },
            suffix: format!(
                ".{}",
                session.map_or(0, |session| session.link.hello.started_at)
            ),
            queue: VecDeque::new(),
            is_sending: false,
            posted: Command::Other,
            polled_at: None,
            calls: BTreeSet::new(),
            listing: None,
            has_listed: false,
        }
    }

    /// Queues a call, and behind the first a request for this connection's tools.
    pub fn call(
        &mut self,
        cx: &mut Context,
        agenda: &mut Agenda,
        call: CallId,
        tool: &str,
        args: Args,
    ) {
        if self.queue.iter().map(|(_, body)| body.len()).sum::<usize>() > STALLED_PAST {
            return self.end(cx, call, Report::Stalled);
        }
        let (request_id, agent) = (
            &self.request_id(call),
            shown_name(cx.router().session(call.session)),
        );
        let body = json::bytes(&ToViewer::Call {
            request_id,
            tool,
            agent,
            connection: &self.identity,
            args,
        });
        if body.len() > MAX_COMMAND {
            self.end(
                cx,
                call,
                Report::NotRun(sentences::COMMAND_TOO_LARGE.into()),
            );
        } else {
            self.calls.insert(call);
            self.send(agenda, Command::Call(call), body);
        }
        if !self.has_listed {
            self.list(cx, agenda);
        }
    }

    /// Withdraws a call that is still queued, and tells the viewer of any other.
    pub fn cancel(&mut self, agenda: &mut Agenda, call: CallId) {
        self.calls.remove(&call);
        if let Some(at) = self.position(Command::Call(call)) {
            self.queue.remove(at);
        } else {
            self.send(
                agenda,
                Command::Other,
                json::bytes(&ToViewer::Cancel {
                    request_id: &self.request_id(call),
                }),
            );
        }
    }

    /// Passes on what the person told the agent.
    pub fn answer(&mut self, agenda: &mut Agenda, call: CallId, allowed: bool) {
        let body = json::bytes(&ToViewer::Answer {
            request_id: &self.request_id(call),
            allowed,
        });
        self.send(agenda, Command::Other, body);
    }

    /// Asks for the tools, unless a request is still queued, which will see every change made until now.
    pub fn list(&mut self, cx: &mut Context, agenda: &mut Agenda) {
        if self.position(Command::List).is_none() {
            let id = format!("list-{}", cx.random_hex(16));
            let body = json::bytes(&ToViewer::List {
                request_id: &id,
                connection: &self.identity,
            });
            self.listing = Some((id, cx.now.elapsed + LIST_WITHIN));
            self.has_listed = true;
            self.send(agenda, Command::List, body);
        }
    }

    /// How long the latest list has gone unanswered, if it has.
    pub fn listing_age(&self, cx: &Context) -> Option<Duration> {
        let left = self.listing.as_ref()?.1.checked_sub(cx.now.elapsed)?;
        Some(LIST_WITHIN - left)
    }

    /// Whether a list has been asked for, and has not come.
    pub fn is_listing(&self) -> bool {
        self.listing.is_some()
    }

    /// Stops waiting for the latest list if this is its id, and returns whether it is.
    pub fn take_listing(&mut self, request_id: &str) -> bool {
        self.listing.take_if(|(id, _)| id == request_id).is_some()
    }

    /// The viewer did not take a list, so the next call asks again.
    pub fn list_refused(&mut self) {
        if self.listing.take().is_some() {
            self.has_listed = false;
        }
    }

    /// The job that posts the next command, once it is this connection's turn.
    pub fn next_post(&mut self, endpoint: &Endpoint) -> Option<Job> {
        self.is_sending = !self.queue.is_empty();
        let (command, body) = self.queue.pop_front()?;
        self.posted = command;
        Some(jobs::http(
            Purpose::Command(self.viewer, self.owner),
            endpoint,
            "/command",
            Some(body),
            Duration::ZERO,
        ))
    }

    /// The job that waits for events. It is never abandoned, as it would live on in the viewer and swallow the next.
    pub fn next_poll(&mut self, cx: &Context, endpoint: &Endpoint) -> Job {
        self.polled_at = Some(cx.now.elapsed);
        let path = format!(
            "/events?consumer={}&wait={}",
            self.identity.id,
            POLL_WAIT.as_secs()
        );
        jobs::http(
            Purpose::Events(self.viewer, self.owner),
            endpoint,
            &path,
            None,
            POLL_WAIT,
        )
    }

    /// Whether the viewer owes it an event.
    pub fn awaits_events(&self, cx: &Context) -> bool {
        !self.calls.is_empty() || self.listing_age(cx).is_some()
    }

    /// Whether no job or timer will come back to it.
    pub fn is_idle(&self) -> bool {
        !self.is_sending && self.polled_at.is_none()
    }

    /// The open call that has this request id.
    pub fn call_of(&self, request_id: &str) -> Option<CallId> {
        CallId::parse(request_id.strip_suffix(&self.suffix)?)
            .filter(|call| self.calls.contains(call))
    }

    /// The calls that have been posted, or are being.
    pub fn calls_sent(&self) -> Vec<CallId> {
        self.calls
            .iter()
            .copied()
            .filter(|&call| self.position(Command::Call(call)).is_none())
            .collect()
    }

    /// Tells the router how a call ended.
    pub fn end(&mut self, cx: &mut Context, call: CallId, report: Report) {
        self.calls.remove(&call);
        cx.tell(Event::Reported(self.provider.clone(), call, report));
    }

    /// Ends a call that may be running. No question of its may be left for the person to approve.
    pub fn give_up(&mut self, cx: &mut Context, agenda: &mut Agenda, call: CallId, fault: Fault) {
        let how = match fault {
            Fault::Gone => "stopped during the call",
            Fault::Silent => "did not answer in time",
            Fault::Broken => "broke off, or gave an answer that could not be read",
            Fault::TooLarge => "gave an answer over the limit of 64 MiB",
            Fault::OutOfFiles(why) => {
                let why = format!("The call was not run, as {why}.");
                return self.end(cx, call, Report::NotRun(why));
            }
        };
        self.cancel(agenda, call);
        self.end(cx, call, Report::BrokeOff(sentences::viewer_failed(how)));
    }

    /// Each event is delivered once, so whatever a failed poll's answer held is lost.
    pub fn poll_failed(&mut self, cx: &mut Context, agenda: &mut Agenda, fault: Fault) {
        // That poll was never sent, so the events wait for the next.
        if let Fault::OutOfFiles(_) = fault {
            return;
        }
        let mut lost = self.calls_sent();
        // That poll may still be open in the viewer. Queued calls name the old id, so they go too.
        if let Fault::Silent = fault {
            self.identity.id = new_id(cx);
            lost = self.calls.iter().copied().collect();
        }
        for call in lost {
            self.give_up(cx, agenda, call, fault);
        }
    }

    /// For a viewer that is gone. The router ends the calls that it got, and these are the others.
    pub fn forget_calls(&mut self, cx: &mut Context) {
        while let Some((command, _)) = self.queue.pop_front() {
            if let Command::Call(call) = command {
                self.end(cx, call, Report::NotRun(sentences::VIEWER_GONE.into()));
            }
        }
        self.calls.clear();
        self.listing = None;
    }

    fn request_id(&self, call: CallId) -> String {
        format!("{call}{}", self.suffix)
    }

    fn position(&self, command: Command) -> Option<usize> {
        self.queue.iter().position(|(queued, _)| *queued == command)
    }

    fn send(&mut self, agenda: &mut Agenda, command: Command, body: Vec<u8>) {
        self.queue.push_back((command, body.into()));
        if !self.is_sending {
            self.is_sending = true;
            agenda.senders.push_back((self.viewer, self.owner));
        }
    }
}
