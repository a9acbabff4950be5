//! Placing a session by its agent's roots. An editor starts its servers in the home folder, and only
//! its roots say which folders its window has open.

use std::path::Path;
use std::time::Duration;

use super::projects;
use crate::adapters::State;
use crate::mcp::{Line, Reply};
use crate::model::SessionId;
use crate::session::{RootSearch, Session};

/// How long lists and calls wait for the agent's answer. A later one still counts.
const ANSWER_WITHIN: Duration = Duration::from_secs(2);

/// `--project` comes first, and so does an agent whose own folder is followed. Another machine's
/// paths mean nothing here.
fn goes_by_roots(session: &Session) -> bool {
    let is_followed = session.scope.location.as_ref().is_some_and(|at| {
        at.agent_pid.is_some() && (at.project.is_some() || at.folder != session.link.hello.cwd)
    });
    !session.id.is_remote() && session.link.hello.flags.project.is_none() && !is_followed
}

/// Whether its roots decide its project. One that was started in a project outside them keeps that.
fn depends_on_roots(session: &Session) -> bool {
    session.project().is_none() || session.root().is_some()
}

/// Sends a request for the roots, if they could move the session.
pub fn ask(state: &mut State, id: SessionId) {
    let (nonce, now) = (state.lend().random_hex(8), state.now.elapsed);
    let Some(session) = state.router.session_mut(id) else {
        return;
    };
    if !goes_by_roots(session) {
        return session.link.conversation.settle_roots(None);
    }
    session.link.conversation.ask_roots(&nonce);
    session.link.roots_due = depends_on_roots(session).then_some(now + ANSWER_WITHIN);
}

/// The answer with which a call asks for the roots first. An agent without a handshake announces no
/// change, so each call asks. One that has no root yet and leaves a request unanswered is not asked again.
pub fn ask_before_call(state: &mut State, id: SessionId, reply: &Reply) -> Option<Line> {
    let (now, session) = (state.now.elapsed, state.router.session_mut(id)?);
    let request = reply.request_for_roots()?;
    if !goes_by_roots(session) || !depends_on_roots(session) {
        return None;
    }
    let due = *session.link.roots_due.get_or_insert(now + ANSWER_WITHIN);
    (now < due || session.root().is_some()).then_some(request)
}

/// Takes a session out of its root if its agent has not said in time what has replaced that, as a
/// call must not reach the folder that the window had before.
pub fn leave_if_unanswered(state: &mut State, id: SessionId) {
    let session = &state.router[id];
    let is_late = (session.link.roots_due).is_some_and(|due| due <= state.now.elapsed);
    if is_late && session.link.conversation.roots().are_stale && session.root().is_some() {
        take(state, id, None);
    }
}

/// Takes the agent's answer. The session stays in its root while that is open, and otherwise moves
/// to the one that a [`RootSearch`] finds, or back to where it was started.
pub fn take(state: &mut State, id: SessionId, roots: Option<Vec<String>>) {
    let Some(session) = state.router.session_mut(id) else {
        return;
    };
    session.link.roots_due = None;
    let is_here = |root: &String| Path::new(root) == Path::new(session.folder());
    let may_move = |roots: &Vec<String>| match session.project() {
        Some(_) => session.root().is_some() && !roots.iter().any(is_here),
        None => *roots != session.link.conversation.roots().folders,
    };
    let roots = roots.or_else(|| session.root().map(|_| Vec::new()));
    match roots.filter(|_| goes_by_roots(session)) {
        Some(roots) if may_move(&roots) => {
            session.link.root_search = Some(RootSearch::new(roots, &session.link.hello.cwd));
            projects::try_next_root(state, id);
        }
        roots => session.link.conversation.settle_roots(roots),
    }
}
