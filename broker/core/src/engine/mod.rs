//! The engine, which joins MCP, the router and the adapters.
//!
//! An input is one short step: what a peer asks beyond that is put off, and done in turns with
//! others' work at the next ticks. A call is one entry in the router's table, which
//! also holds the right to answer its agent.

mod advice;
mod answers;
mod builtins;
mod cache;
mod calls;
mod checkpoint;
mod comments;
mod consent;
mod cut_calls;
mod inbox;
mod input;
mod lifecycle;
mod overview;
mod projects;
mod queries;
mod remote;
mod report;
mod roots;
mod sessions;
mod tab_view;
mod tabs;

use std::collections::BTreeSet;
use std::rc::Rc;
use std::time::Duration;

use self::cache::Cache;
pub use self::checkpoint::Checkpoint;
use self::cut_calls::CutCalls;
pub use self::inbox::PAUSE_PAST;
pub use self::input::Input;
pub use self::overview::Overview;
pub use self::sessions::Refusal;
pub use self::tabs::Admission;
use self::tabs::Tabs;
use crate::adapters::{self, Adapters, Job, Peer, State};
use crate::json::{Files, Private};
use crate::mcp::{Renderer, builtin};
use crate::model::{Now, SessionId};
use crate::output::Output;
use crate::router::{Cause, Consent, Effect, Event, Order, Settings, Sign};
use crate::sentences;
use crate::session::{Caller, Link, Router};
use crate::status::Approval;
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
    pub stored: Files<'a>,
}

/// The whole core.
pub struct Engine {
    state: State,
    adapters: Adapters,
    tabs: Tabs,
    cache: Cache,
    cut_calls: CutCalls,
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
        let adapters = Adapters::new(
            setup.stored,
            setup.session_ports,
            setup.pid,
            setup.user_home,
        );
        let builtins = builtin::general();
        let all_builtins = builtins
            .iter()
            .chain(&adapters.boxes.tools)
            .cloned()
            .chain([adapters.cellucid.builtin()]);
        let settings = Settings {
            grace: setup.grace,
            call_timeout: setup.call_timeout,
            reserved: all_builtins.map(|tool| tool.name.clone()).collect(),
            scanning_kind: adapters::ON_SESSION_PORTS,
        };
        Self {
            state: State::new(
                Router::new(settings, cache::load(setup.stored)),
                setup.seed,
                setup.stored,
            ),
            adapters,
            tabs: Tabs::default(),
            cache: Cache::default(),
            cut_calls: CutCalls::default(),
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
        let state = &mut self.state;
        state.now = now;
        match input {
            Input::FromShim(id, Private(frames)) => {
                state.with_link(id, |link| link.enqueue(frames));
                self.read_inbox(id);
                // Frames that must wait flush nothing, and count all the same.
                remote::bound_memory(&mut self.state, id);
            }
            Input::Arriving(id, bytes) => {
                state.with_link(id, |link| link.intake.expect(bytes));
                remote::bound_memory(state, id);
            }
            Input::LinkWritten(id, bytes) => {
                state.with_link(id, |link| link.backlog -= bytes);
                self.read_inbox(id);
            }
            Input::LinkClosed(id) => self.close_session(id),
            Input::Ancestors(id, Private(ancestors)) => {
                sessions::classify(state, id, &ancestors);
                self.touched.push(id);
                self.session_changed(id);
            }
            Input::ProjectFound {
                session,
                folder,
                project,
                parent,
            } => {
                projects::found(state, session, folder, project, parent);
                self.touched.push(session);
                self.session_changed(session);
            }
            Input::AgentMoved(id, folder) => projects::agent_is_in(state, id, folder),
            Input::ProjectChanged(folder) => projects::look_again(state, &folder),
            Input::WorkingTrees(Private(trees)) => {
                state.trees = trees.into_iter().collect();
                tab_view::refresh_all(state);
            }
            Input::ServersFound(call, found) => projects::servers_found(state, call, found),
            Input::FromTab(socket, Private(message)) => self.tabs.receive(state, socket, message),
            Input::SocketWritten(id, bytes) => {
                _ = state
                    .sockets
                    .entry(id)
                    .and_modify(|socket| socket.backlog -= bytes)
            }
            Input::Heartbeat(socket) => {
                self.tabs.heartbeat(state, socket);
                // With no session and no repository, no working tree is looked at.
                tab_view::refresh(state, socket);
            }
            Input::SocketClosed(socket, how) => self.tabs.closed(state, socket, how),
            Input::PrivateTabOpened(tab, outcome) => {
                (self.adapters.browser).opened(&mut state.lend(), tab.as_str().into(), outcome)
            }
            Input::FileRead(socket, Private(answer)) => {
                state.lend().answer_file_request(socket, answer)
            }
            Input::ShimsEnded(ended) => {
                for id in ended {
                    (self.adapters.rawgrid).forget_if_absent(&mut state.lend(), id);
                }
            }
            Input::PortBusy(port) => self.adapters.rawgrid.port_is_busy(&mut state.lend(), port),
            Input::LookUpBegan => state.tell(Event::Expect(Sign::LookUpBegan)),
            Input::LookUpEnded => state.tell(Event::Expect(Sign::LookUpEnded)),
            Input::Prepared(call, Private(prepared)) => self.take_prepared(call, prepared),
            Input::CommentsWritten { has_failed } => self.comments_written(has_failed),
            Input::Hook(pid, is_waiting) => self.set_hook(pid, is_waiting),
            Input::WakeFailed(id) => {
                state.with_link(id, |link| link.conversation.forget_thread());
                state.comments.wake_again(id);
                self.touch_comments();
            }
            Input::Policy(policy) => {
                self.tabs.set_policy(state, policy);
                self.touch_comments();
            }
            Input::Machine(name, machine) => state.tell(Event::Machine(name, machine)),
            Input::Interrupt(call) => state.tell(Event::Fail(call, Cause::Interrupted)),
            Input::Withdraw(id, Approval { tab, tool }) => {
                let (tab, tool) = (tab.as_str().into(), tool.into());
                state.tell(Event::Withdrawn(id, Consent { tab, tool }));
            }
            Input::Dismiss(comment) => {
                state.comments.dismiss_anywhere(comment);
                state.comments.touch(state.now.elapsed);
            }
            Input::JobDone(done) => self.adapters.job_done(&mut state.lend(), done),
            Input::Depart { stopped } => self.depart(stopped),
            Input::Leave => self.leave(),
            Input::Tick => {
                state.tell(Event::Tick);
                for adapter in self.adapters.all_mut() {
                    adapter.tick(&mut state.lend());
                }
                self.cache.tick(state);
                self.cut_calls.log_until(state, now.elapsed);
                match state.behind.shift_remove_index(0) {
                    Some(Peer::Agent(id)) => self.read_inbox(id),
                    Some(Peer::Tab(socket)) => self.tabs.catch_up(state, socket),
                    None => {}
                }
            }
        }
        self.finish_input();
    }

    /// The next thing for the daemon to do.
    pub fn next_output(&mut self) -> Option<Output> {
        self.state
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
            .chain(self.state.router.deadline())
            .chain(self.state.comments.deadline())
            .chain(self.cache.deadline())
            .chain(self.roots_deadline())
            .chain(self.cut_calls.deadline())
            .chain(self.state.behind.first().map(|_| Duration::ZERO))
            .min()
    }

    fn finish_input(&mut self) {
        if (self.state.comments.deadline()).is_some_and(|due| due <= self.state.now.elapsed) {
            self.review_comments();
        }
        self.take_effects();
        for id in std::mem::take(&mut self.searching) {
            self.read_inbox(id);
        }
        tab_view::answer_looks(&mut self.state);
        self.flush();
    }

    fn flush(&mut self) {
        while let Some(id) = self.touched.pop() {
            sessions::flush(&mut self.state, &self.adapters, id);
            remote::bound_memory(&mut self.state, id);
        }
    }

    /// The session's link, whose output is sent at the end of this input.
    fn touch(&mut self, id: SessionId) -> Option<&mut Link> {
        self.touched.push(id);
        Some(&mut self.state.router.session_mut(id)?.link)
    }

    fn save(&mut self, id: SessionId) {
        if let Some(link) = self.touch(id) {
            link.checkpoint_is_stale = true;
        }
    }

    /// Tells the pages that may see the session.
    fn session_changed(&mut self, id: SessionId) {
        self.touch_comments();
        self.adapters.rawgrid.review(&mut self.state.lend(), id);
        self.tabs.session_changed(&mut self.state, id);
    }

    /// Such a call earns its session a port, before it is answered.
    fn note_call_for_claimant(&mut self, id: SessionId) {
        if self.adapters.rawgrid.note_call(&mut self.state.lend(), id) {
            self.tabs.session_changed(&mut self.state, id);
        }
    }

    fn tell(&mut self, event: Event<Caller>) {
        self.state.tell(event);
        self.take_effects();
    }

    /// Does what the router has decided, and what that in turn makes it decide.
    fn take_effects(&mut self) {
        loop {
            if let Some(effect) = self.state.router.next_effect() {
                self.carry_out(effect);
                continue;
            }
            let unsaved = self.adapters.rawgrid.settle(&mut self.state.lend());
            unsaved.into_iter().for_each(|id| self.save(id));
            match self.state.router.next_effect() {
                Some(effect) => self.carry_out(effect),
                None => return,
            }
        }
    }

    fn carry_out(&mut self, effect: Effect<Caller>) {
        let cx = &mut self.state.lend();
        match effect {
            Effect::Order(provider, order) => match cx.socket_of(&provider) {
                Some(socket) => {
                    if let Order::Call { .. } = order {
                        tab_view::note_start(&mut self.state, socket, &provider);
                    }
                    self.tabs.order(&mut self.state, socket, order)
                }
                None => self.adapters.cellucid.order(cx, &provider, &order),
            },
            Effect::Noted(call, Private(note)) => self.note(call, note),
            Effect::Ask(call, consent, request) => self.ask(call, consent, request),
            Effect::Ended {
                call,
                provider,
                app,
                mut outcome,
                mut caller,
                is_successor,
            } => {
                if is_successor {
                    outcome = outcome.map(|result| result.with_note(sentences::SUCCESSOR));
                }
                caller.provider = provider.or(caller.provider);
                caller.app = app.or(caller.app);
                self.end_call(call, caller, outcome);
            }
            Effect::Announce(id) => self.announce(id),
            Effect::Changed(id) => self.session_changed(id),
            Effect::Save(id) => {
                // It may work in another tab now.
                self.touch_comments();
                self.save(id)
            }
            Effect::CalledClaimant(id) => self.note_call_for_claimant(id),
            Effect::ClaimantNeeded(id) => self.adapters.rawgrid.review(cx, id),
            Effect::Learned => self.cache.mark_stale(),
        }
    }
}
