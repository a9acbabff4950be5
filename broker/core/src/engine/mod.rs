//! The engine, which joins MCP, the router and the adapters.
//!
//! An input is one short step: what a peer asks beyond that is put off, and done in turns with
//! others' work at the next ticks. A call is one entry in the router's table, which
//! also holds the right to answer its agent.

mod answers;
mod builtins;
mod cache;
mod calls;
mod consent;
mod inbox;
mod input;
mod lifecycle;
mod overview;
mod projects;
mod remote;
mod report;
mod sessions;
mod tabs;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use self::cache::Cache;
pub use self::inbox::PAUSE_PAST;
pub use self::input::Input;
pub use self::overview::Overview;
pub use self::sessions::Refusal;
pub use self::tabs::Admission;
use self::tabs::Tabs;
use crate::adapters::{self, Adapters, Context, Job, Peer};
use crate::json::Private;
use crate::mcp::{Renderer, builtin};
use crate::model::{Now, SessionId, Source};
use crate::output::Output;
use crate::router::{Cause, Effect, Event, Failure, Router, Settings};
use crate::session::{Caller, Session};
use crate::tool::Tool;

/// What an engine starts from.
pub struct Setup<'a> {
    pub session_ports: std::ops::RangeInclusive<u16>,
    pub grace: Duration,
    pub call_timeout: Duration,
    pub pid: u32,
    pub user_home: Option<std::path::PathBuf>,
    /// A secret, from which unguessable ids are made. No two brokers may have the same, or an answer
    /// to one's question could pass for a yes to the other's.
    pub seed: String,
    /// Gives the contents of a file in the state folder.
    pub stored: &'a dyn Fn(&str) -> Option<Vec<u8>>,
}

/// The whole core.
pub struct Engine {
    cx: Context,
    adapters: Adapters,
    tabs: Tabs,
    cache: Cache,
    renderer: Renderer,
    /// The built-in tools that every session lists.
    builtins: Vec<Rc<Tool>>,
    /// Sessions that may have something to send.
    touched: Vec<SessionId>,
    /// Sessions whose lines wait for their project, or for an adapter's search.
    searching: BTreeSet<SessionId>,
    /// When a session last ended.
    last_closed: Duration,
    departure: Option<lifecycle::Departure>,
}

impl Engine {
    /// It lets no page in until it is given a [policy](Input::Policy).
    pub fn new(setup: Setup) -> Self {
        let (adapters, builtins) = (
            Adapters::new(setup.stored, setup.pid, setup.user_home),
            builtin::general(),
        );
        let all_builtins = adapters
            .all()
            .into_iter()
            .filter_map(|adapter| adapter.builtin())
            .chain(builtins.clone());
        let settings = Settings {
            ports: setup.session_ports,
            grace: setup.grace,
            call_timeout: setup.call_timeout,
            reserved: all_builtins.map(|tool| tool.name.clone()).collect(),
            summoned: Source::named(adapters::ON_SESSION_PORTS),
        };
        Self {
            cx: Context::new(
                Router::new(settings, cache::load(setup.stored)),
                setup.seed,
                setup.stored,
            ),
            adapters,
            tabs: Tabs::default(),
            cache: Cache::default(),
            renderer: Renderer::default(),
            builtins,
            touched: Vec::new(),
            searching: BTreeSet::new(),
            last_closed: Duration::ZERO,
            departure: None,
        }
    }

    /// Acts on an input. Take its outputs and jobs afterwards, and look at the deadline.
    pub fn handle(&mut self, now: Now, input: Input) {
        tracing::debug!("in: {input:?}");
        let cx = &mut self.cx;
        cx.now = now;
        match input {
            Input::FromShim(id, Private(frames)) => {
                cx.sessions
                    .entry(id)
                    .and_modify(|session| session.enqueue(frames));
                self.read_inbox(id);
                // Frames that must wait flush nothing, and count all the same.
                remote::bound_memory(&mut self.cx, id);
            }
            Input::Arriving(id, bytes) => {
                cx.sessions
                    .entry(id)
                    .and_modify(|session| session.intake.expect(bytes));
                remote::bound_memory(cx, id);
            }
            Input::LinkWritten(id, bytes) => {
                cx.sessions
                    .entry(id)
                    .and_modify(|session| session.backlog -= bytes);
                self.read_inbox(id);
            }
            Input::LinkClosed(id) => self.close_session(id),
            Input::Ancestors(id, Private(ancestors)) => {
                sessions::classify(cx, id, &ancestors);
                self.touched.push(id);
                self.tabs.session_changed(cx, id);
            }
            Input::ProjectFound {
                session,
                folder,
                project,
                parent,
            } => {
                projects::found(cx, session, folder, project, parent);
                self.touched.push(session);
                self.tabs.session_changed(cx, session);
            }
            Input::AgentMoved(id, folder) => projects::agent_is_in(cx, id, folder),
            Input::LookUpBegan | Input::LookUpEnded => {}
            Input::ProjectChanged(folder) => projects::look_again(cx, &folder),
            Input::Branches(Private(branches)) => cx.branches = branches.into_iter().collect(),
            Input::ServersFound(call, ports) => {
                cx.tell(Event::Finish(
                    call,
                    Err(Failure {
                        cause: Cause::NoOwnTab(Some(ports)),
                        in_doubt: false,
                    }),
                ));
            }
            Input::FromTab(socket, Private(message)) => self.tabs.receive(cx, socket, message),
            Input::SocketWritten(id, bytes) => {
                _ = cx
                    .sockets
                    .entry(id)
                    .and_modify(|socket| socket.backlog -= bytes)
            }
            Input::Heartbeat(socket) => self.tabs.heartbeat(cx, socket),
            Input::SocketClosed(socket, how) => self.tabs.closed(cx, socket, how),
            Input::FileRead(socket, Private(answer)) => cx.answer_file_request(socket, answer),
            Input::PortBusy(port) => cx.tell(Event::PortRefused(port)),
            Input::Prepared(call, Private(prepared)) => self.take_prepared(call, prepared),
            Input::Policy(policy) => self.tabs.set_policy(cx, policy),
            Input::Machine(name, machine) => cx.tell(Event::Machine(name, machine)),
            Input::Interrupt(call) => cx.tell(Event::Fail(call, Cause::Interrupted)),
            Input::JobDone(done) => self.adapters.job_done(cx, done),
            Input::Depart { stopped } => self.depart(stopped),
            Input::Leave => self.leave(),
            Input::Tick => {
                cx.tell(Event::Tick);
                for adapter in self.adapters.all_mut() {
                    adapter.tick(cx);
                }
                self.cache.tick(cx);
                match cx.behind.shift_remove_index(0) {
                    Some(Peer::Agent(id)) => self.read_inbox(id),
                    Some(Peer::Tab(socket)) => self.tabs.catch_up(cx, socket),
                    None => {}
                }
            }
        }
        self.finish_input();
    }

    /// The next thing for the daemon to do.
    pub fn next_output(&mut self) -> Option<Output> {
        self.cx
            .outputs
            .pop_front()
            .inspect(|output| tracing::debug!("out: {output:?}"))
    }

    /// The next piece of an adapter's own I/O.
    pub fn next_job(&mut self) -> Option<Job> {
        self.adapters
            .next_job()
            .inspect(|job| tracing::debug!("out: {job:?}"))
    }

    /// When the next [`Input::Tick`] is due, in running time.
    pub fn deadline(&self) -> Option<Duration> {
        let adapters = self
            .adapters
            .all()
            .into_iter()
            .filter_map(|adapter| adapter.deadline());
        adapters
            .chain(self.cx.router.deadline())
            .chain(self.cache.deadline())
            .chain(self.cx.behind.first().map(|_| Duration::ZERO))
            .min()
    }

    fn finish_input(&mut self) {
        self.take_effects();
        for id in std::mem::take(&mut self.searching) {
            self.read_inbox(id);
        }
        self.flush();
    }

    fn flush(&mut self) {
        while let Some(id) = self.touched.pop() {
            sessions::flush(&mut self.cx, id);
            remote::bound_memory(&mut self.cx, id);
        }
    }

    /// The session, whose output is sent at the end of this input.
    fn touch(&mut self, id: SessionId) -> Option<&mut Session> {
        self.touched.push(id);
        self.cx.sessions.get_mut(&id)
    }

    fn tell(&mut self, event: Event<Caller>) {
        self.cx.tell(event);
        self.take_effects();
    }

    /// Does what the router has decided, and what that in turn makes it decide.
    fn take_effects(&mut self) {
        while let Some(effect) = self.cx.router.next_effect() {
            match effect {
                Effect::Order(provider, order) => match self.cx.socket_of(&provider) {
                    Some(socket) => self.tabs.order(&mut self.cx, socket, order),
                    None => {
                        for adapter in self.adapters.all_mut() {
                            adapter.order(&mut self.cx, &provider, &order);
                        }
                    }
                },
                Effect::Noted(call, Private(note)) => self.note(call, note),
                Effect::Ask(call, consent, request) => self.ask(call, consent, request),
                Effect::Ended {
                    call,
                    provider,
                    outcome,
                    mut caller,
                } => {
                    caller.provider = provider.or(caller.provider);
                    self.end_call(call, caller, outcome);
                }
                Effect::Announce(id) => self.announce(id),
                Effect::Changed(id) => self.tabs.session_changed(&mut self.cx, id),
                Effect::Save(id) => {
                    if let Some(session) = self.touch(id) {
                        session.checkpoint_is_stale = true;
                    }
                }
                Effect::Lend(port) => self.tabs.port_moved(&mut self.cx, port),
                Effect::Learned => self.cache.mark_stale(),
            }
        }
    }
}
