//! Which project each session is in, and following its agent from one to another.

use crate::adapters::State;
use crate::model::{CallId, Location, Origin, Project, SessionId};
use crate::output::Output;
use crate::router::{Cause, Event, Failure};
use crate::session::{Servers, Session};

/// Looks up where a session that is opening works, unless its checkpoint says or its bridge will.
pub fn open(session: &mut Session, outputs: &mut impl Extend<Output>) {
    if session.id.is_remote() || session.scope.location.is_some() {
        return;
    }
    let named = session.link.hello.flags.project.clone();
    let parent_of = named.is_none().then_some(session.link.hello.pid);
    let folder = named.unwrap_or_else(|| session.link.hello.cwd.clone());
    session.link.locating = Some(folder.clone());
    outputs.extend([Output::FindProject {
        session: session.id,
        folder,
        parent_of,
    }]);
}

/// Takes the folder that a session's agent is in now. If that is new, its calls wait until the project is known.
pub fn agent_is_in(state: &mut State, id: SessionId, folder: String) {
    if state
        .router
        .session(id)
        .is_some_and(|session| session.folder() != folder && session.link.root_search.is_none())
    {
        look_up(state, id, folder);
    }
}

/// Looks up anew the project of each session in this folder.
pub fn look_again(state: &mut State, folder: &str) {
    let is_there =
        |it: &&Session| !it.id.is_remote() && it.link.locating.is_none() && it.folder() == folder;
    for id in Vec::from_iter(state.router.sessions(..).filter(is_there).map(|it| it.id)) {
        look_up(state, id, folder.to_owned());
    }
}

/// Looks up the next folder of the search through a session's roots. Returns whether there was one.
pub fn try_next_root(state: &mut State, id: SessionId) -> bool {
    let search = (state.router.session_mut(id)).and_then(|it| it.link.root_search.as_mut());
    let next = search.and_then(|search| search.untried.pop_front());
    next.map(|folder| look_up(state, id, folder)).is_some()
}

fn look_up(state: &mut State, id: SessionId, folder: String) {
    state.with_link(id, |link| link.locating = Some(folder.clone()));
    state.outputs.push_back(Output::FindProject {
        session: id,
        folder,
        parent_of: None,
    });
}

/// Takes a folder's project. `parent` is the process that started the shim, with its own folder.
pub fn found(
    state: &mut State,
    id: SessionId,
    folder: String,
    project: Option<Project>,
    parent: Option<(u32, String)>,
) {
    let Some(session) = state.router.session_mut(id) else {
        return;
    };
    if session
        .link
        .locating
        .take_if(|wanted| *wanted == folder)
        .is_none()
    {
        return;
    }
    let search = session.link.root_search.as_ref();
    let is_accepted = search
        .zip(project.as_ref())
        .is_some_and(|(search, it)| search.accepts(it));
    if !is_accepted && try_next_root(state, id) {
        return;
    }
    let Some(session) = state.router.session_mut(id) else {
        return;
    };
    // An agent that started its shim somewhere else than where it is itself, as a desktop app does, is not followed.
    let started_here = parent
        .filter(|(_, parents)| *parents == folder)
        .map(|(pid, _)| pid);
    let mut agent_pid = session
        .scope
        .location
        .as_ref()
        .map_or(started_here, |before| before.agent_pid);
    if let Some(search) = session.link.root_search.take() {
        session.link.conversation.settle_roots(Some(search.roots));
        // An editor's own process stays in the home folder, and must not draw the session back there.
        agent_pid.take_if(|_| folder != session.link.hello.cwd);
    }
    session.link.checkpoint_is_stale = true;
    let location = Location {
        folder,
        agent_pid,
        project,
        inner_trees: Vec::new(),
    };
    state.tell(Event::Located(id, location));
}

/// Whether a call to `client_status` must wait for the dev servers that it will name. The first
/// time, this has them looked for, if the session works on a web app.
pub fn awaits_servers(state: &mut State, call: CallId) -> bool {
    let Some(Session { scope, link, .. }) = state.router.session_mut(call.session) else {
        return false;
    };
    let project = scope.project().filter(|_| scope.only.is_empty());
    match (&link.servers, project) {
        (Servers::Sought(its) | Servers::Found(its, _), _) if *its == call => {}
        (_, None) => link.servers = Servers::Unknown,
        (_, Some(project)) => {
            link.servers = Servers::Sought(call);
            (state.outputs).push_back(Output::FindServers(call, project.clone()));
        }
    }
    link.servers == Servers::Sought(call)
}

/// Takes the servers that were found for a call that waits for them, or for one's refusal.
pub fn servers_found(state: &mut State, call: CallId, found: Vec<Origin>) {
    match state.router.session_mut(call.session) {
        Some(Session { link, .. }) if link.servers == Servers::Sought(call) => {
            link.servers = Servers::Found(call, found);
        }
        _ => {
            let addresses = addresses_for(state, call.session, found);
            let (cause, in_doubt) = (Cause::NoOwnTab(Some(addresses)), false);
            state.tell(Event::Finish(call, Err(Failure { cause, in_doubt })));
        }
    }
}

/// Where the person should open a session's servers, which are `found` on `localhost`. Cookies ignore
/// the port, so a linked worktree gets a host of its own, unless only `localhost` is allowed.
fn addresses_for(state: &State, id: SessionId, found: Vec<Origin>) -> Vec<Origin> {
    let project = state.router.session(id).and_then(|it| it.scope.project());
    let host = project.and_then(Project::own_host);
    let address = |origin: Origin| {
        let is_needed = state.router.approves(&origin) && !state.router.policy().allows_dev_servers;
        let own = host.as_ref().filter(|_| !is_needed);
        own.and_then(|host| origin.as_str().replace("localhost", host).parse().ok())
            .unwrap_or(origin)
    };
    found.into_iter().map(address).collect()
}
