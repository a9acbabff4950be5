//! Sessions from admission to farewell, and the checkpoints that carry them to the next broker.

use std::rc::Rc;

use tabmux_proto::frame::Frame;
use tabmux_proto::greeting::{Farewell, Flags, SessionHello};

use super::checkpoint::Checkpoint;
use super::{projects, remote, report};
use crate::adapters::rawgrid::Loan;
use crate::adapters::{Adapters, NAMED_KINDS, Peer, State, cellucid, rawgrid};
use crate::json::{self, Private};
use crate::mcp::{Action, Agent, Conversation};
use crate::model::host::{self, Host, Process};
use crate::model::{AgentProcess, Machine, SessionId, Source};
use crate::output::Output;
use crate::policy::Scope;
use crate::router::{Event, Saved};
use crate::sentences::Briefing;
use crate::session::{Link, Session};

const MAX_SESSIONS: usize = 4096;

/// Why a shim is not let in. With `retry`, it may be a moment later.
#[derive(Debug)]
pub struct Refusal {
    pub reason: String,
    pub retry: bool,
}

pub fn open(
    state: &mut State,
    adapters: &mut Adapters,
    mut hello: SessionHello,
    checkpoint: &[u8],
    machine: Option<Rc<Machine>>,
) -> Result<SessionId, Refusal> {
    let refuse = |reason: String| Refusal {
        reason,
        retry: false,
    };
    let own = u32::from_str_radix(&hello.id, 16)
        .map_err(|_| refuse("a session's id is 8 hex digits".into()))?;
    let id = machine
        .as_ref()
        .map_or(SessionId(own.into()), |machine| machine.session(own));
    hello.id = id.to_string();
    if let Some(machine) = &machine {
        remote::confine_hello(&mut hello, machine, state.now.wall);
    }
    if state.router.session(id).is_some() {
        return Err(Refusal {
            reason: format!("session {id} is connected already"),
            retry: true,
        });
    }
    if state.router.session_count() >= MAX_SESSIONS {
        return Err(refuse(
            "the broker is at its limit of 4,096 sessions".into(),
        ));
    }
    if id.is_remote() && state.router.sessions(id.of_its_machine()).count() >= Machine::MAX_SESSIONS
    {
        return Err(refuse(Machine::FULL.into()));
    }
    let mut past = Checkpoint::read(checkpoint, id);
    if machine.is_some() {
        past = remote::confine_checkpoint(past, state.now.wall);
    }
    let mut scope = Scope {
        machine,
        location: past.location,
        ..scope(&hello.flags).map_err(refuse)?
    };
    adapters
        .cellucid
        .open_session(&mut state.lend(), id, &hello, &mut scope);
    scope.is_scannable = adapters.rawgrid.is_scannable(&scope);
    let pid = hello.pid;
    let conversation = Conversation::resume(past.mcp, briefing(state, &scope, &hello.flags));
    // The last broker's request for them died with it.
    let lacks_roots = conversation.roots().are_stale;
    let link = Link {
        hello,
        conversation,
        actions: lacks_roots
            .then_some(Action::RootsChanged)
            .into_iter()
            .collect(),
        began: past.began,
        made_in: past.made_in,
        agent: past.agent.filter(|_| !id.is_remote()),
        checkpoint_is_stale: true,
        restored_bytes: checkpoint.len(),
        ..Link::default()
    };
    let mut session = Session::new(id, link, scope);
    session.last_call = past.last_call;
    session.link.former_project = report::project_of(state, &session);
    projects::open(&mut session, &mut state.outputs);
    let loan = past.routing.is_some().then_some(past.loan);
    state.router.open_session(state.now, session, past.routing);
    adapters.rawgrid.lend_to(&mut state.lend(), id, loan);
    fit_names(state, id);
    if lacks_roots {
        state.lend().put_off(Peer::Agent(id));
    }
    match past.host {
        Some(host) => set_host(state, id, host),
        None => state.outputs.push_back(Output::FindAncestors(id, pid)),
    }
    Ok(id)
}

/// Keeps a session's names as short as its agent needs them.
pub fn fit_names(state: &mut State, id: SessionId) {
    let agent = state
        .router
        .session(id)
        .and_then(|session| session.link.conversation.agent());
    if let Some(longest) = agent.and_then(Agent::longest_name) {
        state.tell(Event::NamesAtMost(id, longest));
    }
}

fn briefing(state: &State, scope: &Scope, flags: &Flags) -> Briefing {
    let is_limited_to = |kind| scope.asks_for(&Source::named(kind)) && scope.includes_kind(kind);
    Briefing {
        is_remote: scope.machine.is_some(),
        only_sites: scope.only.iter().any(|it| matches!(it, Source::Site(_))),
        only_rawgrid: is_limited_to(rawgrid::KIND),
        only_cellucid: is_limited_to(cellucid::KIND),
        hides_comments: state.router.policy().hides_comments,
        has_fixed_tools: flags.fixed_tools,
        is_read_only: scope.is_read_only,
    }
}

fn scope(flags: &Flags) -> Result<Scope, String> {
    let mut scope = Scope {
        is_command: flags.cli,
        is_read_only: flags.read_only,
        ..Scope::default()
    };
    for app in &flags.only {
        let name = app.trim().to_lowercase();
        let refuse = |why| {
            format!(
                "--only takes {} or an origin, and {why}",
                NAMED_KINDS.join(", ")
            )
        };
        let is_named = NAMED_KINDS.contains(&&*name);
        scope.only.push(if is_named {
            Source::Named(name)
        } else {
            Source::Site(app.parse().map_err(refuse)?)
        });
    }
    for origin in &flags.allow_origins {
        scope.grants.push(Source::Site(
            origin
                .parse()
                .map_err(|why| format!("--allow-origin: {why}"))?,
        ));
    }
    Ok(scope)
}

/// Labels a session as terminal or background.
pub fn classify(state: &mut State, id: SessionId, ancestors: &[Process]) {
    let Some(Session { link, .. }) = state.router.session(id) else {
        return;
    };
    set_host(state, id, host::of_session(&link.hello, ancestors));
    state.with_link(id, |link| link.agent = AgentProcess::among(ancestors));
}

pub fn set_host(state: &mut State, id: SessionId, host: Host) {
    if let Some(session) = state.router.session_mut(id) {
        session.host = Some(host);
        session.link.checkpoint_is_stale = true;
    }
}

/// Sends what a session has to say. The checkpoint goes first, so that no line is settled before what it changed is safe.
pub fn flush(state: &mut State, adapters: &Adapters, id: SessionId) {
    let Some(Session { link, .. }) = state.router.session_mut(id) else {
        return;
    };
    let is_stale =
        link.conversation.take_memory_changed() | std::mem::take(&mut link.checkpoint_is_stale);
    let checkpoint =
        is_stale.then(|| json::bytes(&checkpoint(state, adapters.rawgrid.loan(id), id)));
    let Some(Session { link, .. }) = state.router.session_mut(id) else {
        return;
    };
    let mut writes = Vec::new();
    if let Some(checkpoint) = checkpoint.filter(|new| *new != link.checkpoint) {
        writes.push(Frame::Checkpoint(&checkpoint).encode().into());
        link.checkpoint = checkpoint;
    }
    while let Some(output) = link.conversation.next_output() {
        link.intake.settle(output.settles);
        let frame = Frame::Output {
            settles: output.settles,
            text: &[],
        };
        writes.extend(output.text.into_writes(|length| frame.encode_start(length)));
    }
    for write in writes {
        link.backlog += write.len();
        state.outputs.push_back(Output::ToShim(id, Private(write)));
    }
}

fn checkpoint(state: &State, loan: Loan, id: SessionId) -> Checkpoint {
    let (session, callers) = (&state.router[id], state.router.callers(id.calls()));
    let (routing, loan) = match id.is_remote() {
        // They would not be taken back, and mean nothing to that machine's own broker.
        true => (
            state.router.save(id).map(Saved::without_grants),
            Loan::default(),
        ),
        false => (state.router.save(id), loan),
    };
    let here = session.project().map(|project| &project.root);
    Checkpoint {
        made_in: (state.router.callers(id.calls()))
            .filter(|(_, caller)| caller.project.as_ref().map(|it| &it.path) != here)
            .map(|(call, caller)| (call, caller.project.clone()))
            .collect(),
        mcp: session.link.conversation.memory().clone(),
        routing,
        loan,
        host: session.host.clone(),
        agent: session.link.agent.clone(),
        last_call: session.last_call,
        location: session.scope.location.clone(),
        began: callers
            .filter(|(_, caller)| !caller.began_earlier)
            .map(|(call, caller)| (call, caller.began))
            .collect(),
    }
}

/// Tells each shim which of its lines were acted on, and forgets its session.
pub fn send_farewells(state: &mut State, adapters: &Adapters, stopped: bool) {
    for id in Vec::from_iter(state.router.sessions(..).map(|session| session.id)) {
        state.with_link(id, |link| link.checkpoint_is_stale = true);
        flush(state, adapters, id);
        let router = &state.router;
        let acted_on = (router.callers(id.calls())).filter(|&(call, _)| !router.is_untouched(call));
        let seen = acted_on
            .map(|(call, _)| call.line)
            .chain(router[id].link.conversation.open_batches())
            .collect();
        let farewell = Frame::Farewell(&json::bytes(&Farewell { stopped, seen })).encode();
        state.outputs.extend([
            Output::ToShim(id, Private(farewell.into())),
            Output::CloseLink(id),
        ]);
    }
    state.router.abandon_sessions();
}
