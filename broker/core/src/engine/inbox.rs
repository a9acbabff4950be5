//! Reading an agent's lines, and starting what they ask for.

use std::time::Duration;

use tabmux_proto::frame::{Frame, Seq};

use super::{Engine, projects, remote, roots, sessions};
use crate::adapters::{Peer, cellucid};
use crate::mcp::builtin::{CLIENT_STATUS, LIST_CLIENT_TOOLS};
use crate::mcp::{Action, Reply, Wanted, same_id};
use crate::model::{CallId, SessionId};
use crate::router::{Cause, Event, Request};
use crate::session::Router;

/// An agent that leaves this much unread is not read from either, until it catches up.
pub const PAUSE_PAST: usize = 16 << 20;

impl Engine {
    /// Whether an agent has asked for more than has been done, and that could go on at once.
    pub fn is_behind(&self, id: SessionId) -> bool {
        self.state.behind.contains(&Peer::Agent(id))
    }

    /// Does the next thing that an agent has asked, if it is reading its answers, and puts off the rest.
    pub(super) fn read_inbox(&mut self, id: SessionId) {
        self.state.behind.shift_remove(&Peer::Agent(id));
        let Some(session) = self
            .state
            .router
            .session(id)
            .filter(|session| session.link.backlog <= PAUSE_PAST)
        else {
            return;
        };
        if session.link.actions.is_empty() && !self.read_frame(id) {
            return;
        }
        if self.must_wait_to_act(id) {
            self.touched.push(id);
            self.searching.insert(id);
            return;
        }
        let Some(link) = self.touch(id) else {
            return;
        };
        let action = link.actions.pop_front();
        if !link.actions.is_empty() || !link.inbox.is_empty() {
            self.state.lend().put_off(Peer::Agent(id));
        }
        if let Some(action) = action {
            self.act(id, action);
            self.take_effects();
        }
        self.flush();
    }

    /// Reads the next frame, unless there is none or it must wait. Returns whether it did.
    fn read_frame(&mut self, id: SessionId) -> bool {
        let Some(body) = self.state.router[id].link.inbox.front().cloned() else {
            return false;
        };
        let frame = Frame::decode(&body);
        if let Ok(Frame::Line {
            seq,
            times_seen,
            text,
        }) = frame
            && self.must_wait(id, seq, times_seen > 0, text)
        {
            self.searching.insert(id);
            return false;
        }
        let Some(session) = self.state.router.session_mut(id) else {
            return false;
        };
        session.link.inbox.pop_front();
        match frame {
            Ok(Frame::Line { seq, .. }) => session.link.intake.keep_until_settled(seq, &body),
            _ => session.link.intake.release(&body),
        }
        match frame {
            Ok(Frame::Line {
                seq,
                times_seen,
                text,
            }) => {
                session.link.actions = session
                    .link
                    .conversation
                    .receive(seq, times_seen, text)
                    .into()
            }
            Ok(Frame::Clipped { seq, ends }) => {
                session.link.conversation.receive_clipped(seq, ends)
            }
            Ok(Frame::Note(json)) if id.is_remote() => {
                if let Some(host) = remote::take_note(&mut self.state, id, json) {
                    sessions::set_host(&mut self.state, id, host);
                    self.session_changed(id);
                }
            }
            Ok(Frame::Note(json)) => self.adapters.cellucid.take_note(id, json),
            _ => {}
        }
        true
    }

    /// A list or a call needs the session's project, the providers that are there already, and their
    /// current tools. The handshake needs none of that.
    fn must_wait(&mut self, id: SessionId, seq: Seq, is_replay: bool, line: &[u8]) -> bool {
        if memchr::memmem::find(line, b"\"tools").is_none() {
            return false;
        }
        roots::leave_if_unanswered(&mut self.state, id);
        if self.is_searching(id, is_replay) {
            return true;
        }
        self.look_for_viewers(id, seq, line);
        if self.is_searching(id, is_replay) {
            return true;
        }
        let state = &mut self.state;
        let may_be_stale = self.adapters.cellucid.may_be_stale(&state.lend(), id);
        if !may_be_stale || state.router[id].link.refreshed_for == seq {
            return false;
        }
        let needs_current_tools = match Wanted::by(line) {
            Some(Wanted::List) => true,
            Some(Wanted::Tool(name)) if name == LIST_CLIENT_TOOLS => true,
            Some(Wanted::Tool(name)) => {
                let list = state.router.list(id);
                let listed = list.entries.iter().map(|entry| &entry.name);
                listed
                    .chain(&state.router.settings().reserved)
                    .all(|known| **known != *name)
            }
            None => false,
        };
        if needs_current_tools {
            state.with_link(id, |link| link.refreshed_for = seq);
            self.adapters.cellucid.refresh(&mut state.lend(), id);
        }
        self.is_searching(id, is_replay)
    }

    /// The line that brings a call may also have brought roots that move the session.
    fn must_wait_to_act(&mut self, session: SessionId) -> bool {
        let link = &self.state.router[session].link;
        match link.actions.front() {
            Some(action) if action.needs_project() && link.locating.is_some() => true,
            Some(Action::Call {
                reply, name, args, ..
            }) if name == CLIENT_STATUS || mentions(args.get().as_bytes(), CLIENT_STATUS) => {
                let call = reply.call_id(session);
                projects::awaits_servers(&mut self.state, call)
            }
            _ => false,
        }
    }

    /// A viewer that has only just opened must be in the answer to a line that asks what there is.
    fn look_for_viewers(&mut self, id: SessionId, seq: Seq, line: &[u8]) {
        let (state, viewers) = (&mut self.state, &mut self.adapters.cellucid);
        if state.router[id].link.looked_for == seq {
            return;
        }
        state.with_link(id, |link| link.looked_for = seq);
        let asking = [CLIENT_STATUS, LIST_CLIENT_TOOLS, cellucid::STATUS];
        if asking.iter().any(|tool| mentions(line, tool)) || viewers.lacks_viewer(&state.lend(), id)
        {
            viewers.look_again(&state.lend(), id);
        }
    }

    /// When the next line that waits for its agent's roots stops waiting.
    pub(super) fn roots_deadline(&self) -> Option<Duration> {
        let waiting = self.searching.iter();
        waiting.filter_map(|&id| self.awaits_roots_until(id)).min()
    }

    fn awaits_roots_until(&self, id: SessionId) -> Option<Duration> {
        let link = &self.state.router.session(id)?.link;
        let is_open = |due: &Duration| self.state.now.elapsed < *due;
        link.roots_due
            .filter(|due| is_open(due) && link.conversation.roots().are_stale)
    }

    fn is_searching(&self, id: SessionId, is_replay: bool) -> bool {
        let link = &self.state.router[id].link;
        link.locating.is_some()
            || self.awaits_roots_until(id).is_some()
            || self.adapters.cellucid.is_searching(id, is_replay)
    }

    fn act(&mut self, id: SessionId, action: Action) {
        match action {
            Action::Call {
                reply,
                name,
                args,
                seen,
                retry,
            } => {
                let cancels_it =
                    |later: &Action| matches!(later, Action::Cancel(id) if same_id(id, &reply.id));
                let session = &self.state.router[id];
                let withdrawn = session.link.actions.iter().any(cancels_it)
                    || session.link.conversation.is_withdrawn(&reply);
                if !withdrawn && let Some(ask) = roots::ask_before_call(&mut self.state, id, &reply)
                {
                    return (self.state)
                        .with_link(id, |link| link.conversation.finish(reply, Some(ask)));
                }
                let request = Request {
                    seen,
                    withdrawn,
                    ..Request::new(name, args)
                };
                self.start_call(id, reply, request, retry);
            }
            Action::List(reply) => {
                let listing = self.listing(id, Router::list_for_agent);
                if let Some(session) = self.state.router.session_mut(id) {
                    session
                        .link
                        .conversation
                        .list(reply, &listing, &mut self.renderer);
                }
            }
            Action::Cancel(request) => {
                if let Some(call) = self.find_call(id, |reply| same_id(&reply.id, &request)) {
                    self.state.tell(Event::Fail(call, Cause::Cancelled));
                }
            }
            Action::Answer(question, answer) => {
                if let Some(call) = self.find_call(id, |reply| reply.asks(&question)) {
                    self.state.tell(Event::Answer(call, answer));
                }
            }
            Action::Introduced => {
                sessions::fit_names(&mut self.state, id);
                self.session_changed(id);
            }
            Action::Announce => self.announce(id),
            Action::RootsChanged => roots::ask(&mut self.state, id),
            Action::Roots(folders) => roots::take(&mut self.state, id, folders),
        }
    }

    fn find_call(&self, id: SessionId, is_it: impl Fn(&Reply) -> bool) -> Option<CallId> {
        self.state
            .router
            .callers(id.calls())
            .find(|(_, caller)| is_it(&caller.reply))
            .map(|(call, _)| call)
    }
}

/// A call that only mentions a tool costs a needless look, which is less than parsing every call would.
fn mentions(json: &[u8], tool: &str) -> bool {
    memchr::memmem::find(json, tool.as_bytes()).is_some()
}
