//! What a tab is told of itself: the hub's `view` message.
//!
//! A tab that has asked once is told of each change of its mark. The details are built only when the
//! extension asks for them, which it does while its popup is open.

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;

use super::report;
use crate::adapters::{Mark, State, hub};
use crate::model::{CallId, ProviderId, SocketId};
use crate::offer::EXTENSION_KIND;
use crate::policy::View;
use crate::router::Provider;
use crate::rules::Action;
use crate::session::{Caller, Session};
use crate::status::{CallRecord, ProjectView, ProviderStatus, SessionView};

/// An agent thinks between its calls, and the mark should not flicker with each.
const BUSY_FOR: Duration = Duration::from_secs(10);
const CALLS_SHOWN: usize = 8;

#[derive(Serialize)]
#[serde(tag = "type", rename = "view")]
struct TabView<'a> {
    mark: &'a Option<Mark>,
    #[serde(skip_serializing_if = "Option::is_none")]
    details: Option<Details>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Details {
    /// Absent while it serves no session.
    tab: Option<ProviderStatus>,
    paused: bool,
    /// The config has rules and can't be read, so no change is made.
    refuses_changes: bool,
    tools: Vec<ToolRule>,
    sessions: Vec<SessionRow>,
    /// Those under way, and then the latest that have ended.
    calls: Vec<CallRecord>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ToolRule {
    name: String,
    is_change: bool,
    action: Action,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct SessionRow {
    #[serde(flatten)]
    session: SessionView,
    project: Option<ProjectView>,
    is_taken: bool,
    works_here: bool,
}

/// Answers the tabs that have asked.
pub fn answer_looks(state: &mut State) {
    while let Some((socket, has_details)) = state.activity.looks.pop() {
        if state.sockets.contains_key(&socket) {
            let details = has_details.then(|| details(state, socket));
            send(state, socket, mark(state, socket), details);
        }
    }
}

/// Notices a new branch, and an agent that has stopped.
pub fn refresh_all(state: &mut State) {
    for socket in Vec::from_iter(state.sockets.keys().copied()) {
        refresh(state, socket);
    }
}

/// A call is being handed to this tab.
pub fn note_start(state: &mut State, socket: SocketId, tab: &ProviderId) {
    let Some(Some(told)) = &state.sockets[&socket].mark else {
        return;
    };
    let was_busy = told.is_busy;
    state.activity.entry(tab).called_at = Some(state.now.elapsed);
    if !was_busy {
        refresh(state, socket);
    }
}

/// A call has ended, with an answer or without.
pub fn note_end(state: &mut State, tab: Option<&ProviderId>, record: &CallRecord) {
    let Some((tab, socket)) = tab.map(|tab| (tab, state.lend().socket_of(tab))) else {
        return;
    };
    let socket = socket.and_then(|id| state.sockets.get(&id));
    // A call that its page's navigation cut off ends after the socket.
    let is_extension =
        (state.router.provider(tab)).is_some_and(|it| it.offer.kind == EXTENSION_KIND);
    if socket.is_some_and(|it| matches!(it.mark, Some(Some(Mark { is_busy: true, .. })))) {
        state.activity.entry(tab).called_at = Some(state.now.elapsed);
    }
    if is_extension {
        let calls = &mut state.activity.entry(tab).calls;
        calls.truncate(CALLS_SHOWN - 1);
        calls.push_front(record.clone());
    }
}

/// For each app of which a session lists several open tabs, the one that the person turned to last.
pub fn used_last<'a>(state: &State, seen: &[(&'a Provider, View)]) -> Vec<&'a ProviderId> {
    let mut apps = HashMap::<_, Vec<_>>::new();
    for (tab, view) in seen
        .iter()
        .filter(|(tab, view)| view.is_listed && tab.is_connected())
    {
        apps.entry(&view.app).or_default().push(&tab.offer.id);
    }
    let used = |id: &'a ProviderId| Some((state.activity.of(id)?.used_at?, id));
    let twins = apps.into_values().filter(|tabs| tabs.len() > 1);
    twins
        .filter_map(|tabs| Some(tabs.into_iter().filter_map(used).max()?.1))
        .collect()
}

/// Tells a tab that has asked for its view, if its mark has changed.
pub fn refresh(state: &mut State, socket: SocketId) {
    let Some(told) = state.sockets.get(&socket).and_then(|it| it.mark.as_ref()) else {
        return;
    };
    let mark = mark(state, socket);
    if *told != mark {
        send(state, socket, mark, None);
    }
}

fn send(state: &mut State, id: SocketId, mark: Option<Mark>, details: Option<Details>) {
    let view = TabView {
        mark: &mark,
        details,
    };
    state.lend().send(id, &view);
    (state.sockets.entry(id)).and_modify(|socket| socket.mark = Some(mark));
}

fn tab_of(state: &State, socket: SocketId) -> Option<&Provider> {
    (state.router).provider(state.sockets[&socket].provider.as_ref()?)
}

fn calls_for<'a>(
    state: &'a State,
    tab: &'a ProviderId,
) -> impl Iterator<Item = (CallId, &'a Caller)> {
    (state.router.callers(..)).filter(move |(id, _)| state.router.target_of(*id) == Some(tab))
}

/// Any page can state a folder, so only one that is known to come from there learns its branch.
fn mark(state: &State, socket: SocketId) -> Option<Mark> {
    let offer = &tab_of(state, socket)?.offer;
    let server = (offer.served.server())
        .filter(|it| it.is_dev_server() && report::doubt(state, &offer.served).is_none())?;
    let ProjectView { path, branch } = report::project(state, &server.project);
    let called_at = state.activity.of(&offer.id).and_then(|it| it.called_at);
    Some(Mark {
        name: branch.or_else(|| Some(path.rsplit(['/', '\\']).next()?.to_owned()))?,
        is_busy: called_at.is_some_and(|at| {
            state.now.elapsed < at + BUSY_FOR || calls_for(state, &offer.id).next().is_some()
        }),
    })
}

fn details(state: &mut State, socket: SocketId) -> Details {
    let shown = hub::shown_sessions(&state.lend(), socket);
    let state = &*state;
    let (tab, policy) = (tab_of(state, socket), state.router.policy());
    let offer = tab.map(|tab| &tab.offer);
    let tools = offer.iter().flat_map(|offer| {
        offer.tools.iter().map(|tool| ToolRule {
            name: tool.name.to_string(),
            is_change: !tool.read_only,
            action: policy.action_for(offer, tool),
        })
    });
    let row = |session: &Session| SessionRow {
        session: session.view(),
        project: report::project_of(state, session),
        is_taken: state.router.claimant(session.id).is_some(),
        works_here: offer.is_some_and(|offer| session.has_called(&offer.id)),
    };
    let calls = offer.iter().flat_map(|offer| {
        let running = calls_for(state, &offer.id)
            .map(|(id, caller)| report::call_record(state, id, caller, None));
        let ended = state.activity.of(&offer.id).into_iter();
        running.chain(ended.flat_map(|it| it.calls.iter().cloned()))
    });
    Details {
        tab: tab.map(|tab| report::provider(state, tab)),
        paused: policy.is_paused,
        refuses_changes: policy.unread_rules.is_some(),
        tools: tools.collect(),
        sessions: shown.into_iter().map(|id| row(&state.router[id])).collect(),
        calls: calls.take(CALLS_SHOWN).collect(),
    }
}
