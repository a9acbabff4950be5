//! What an agent is told of its tabs and of how to get one: in `client_status`, and when a call fails.

use serde::Serialize;

use super::tabs::Tabs;
use super::{remote, report, tab_view};
use crate::adapters::{Adapters, State};
use crate::json;
use crate::model::{Origin, ProviderId, SessionId, Source};
use crate::policy::NoPrivateTab;
use crate::router::{Cause, Failure, PAGE_OPEN, Provider, is_page_tool};
use crate::sentences;
use crate::session::{Servers, Session};
use crate::status::ProjectView;
use crate::tool::{ToolResult, find};

/// How many tabs in doubt are named.
const MAX_NAMED: usize = 5;

/// The answer of `client_status`.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ClientStatus<'a> {
    session: SessionName<'a>,
    #[serde(skip_serializing_if = "Option::is_none")]
    no_project: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    several_folders: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    dev_servers: Option<Vec<String>>,
    connected: bool,
    client: Option<&'a str>,
    tools: Vec<&'a str>,
    how_to_connect: Option<String>,
    clients: Vec<Client<'a>>,
    waiting_pages: usize,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    in_doubt: Vec<InDoubt<'a>>,
    port: Option<u16>,
    #[serde(skip_serializing_if = "Option::is_none")]
    about_port: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    why_no_port: Option<&'a str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    not_attached: Option<String>,
}

#[derive(Serialize)]
struct SessionName<'a> {
    id: SessionId,
    cwd: &'a str,
    project: Option<ProjectView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    machine: Option<String>,
}

/// A provider, as agents are shown it.
#[derive(Serialize)]
struct Client<'a> {
    id: &'a ProviderId,
    app: String,
    title: &'a Option<String>,
    url: &'a Option<String>,
    connected: bool,
    #[serde(skip_serializing_if = "Option::is_none")]
    project: Option<ProjectView>,
    /// It is the session's own, in the headless browser.
    #[serde(rename = "own", skip_serializing_if = "std::ops::Not::not")]
    is_private: bool,
    /// It is another worktree's, and only a call that names it goes there.
    #[serde(rename = "otherWorktree", skip_serializing_if = "std::ops::Not::not")]
    is_sibling: bool,
    /// Of the open tabs of its app, the person turned to this one last.
    #[serde(rename = "usedLast", skip_serializing_if = "std::ops::Not::not")]
    is_used_last: bool,
}

/// An open tab whose project is not known.
#[derive(PartialEq, Serialize)]
struct InDoubt<'a> {
    origin: &'a Origin,
    why: &'static str,
}

/// The providers that a session lists, and after them those that it may only name.
fn clients(state: &State, id: SessionId) -> impl Iterator<Item = Client<'_>> {
    let mut seen = Vec::from_iter(state.router.views(id).filter(|(tab, _)| tab.is_shown()));
    seen.sort_by_key(|(tab, view)| (!view.is_listed, tab.arrival));
    let used_last = tab_view::used_last(state, &seen);
    seen.into_iter()
        .map(move |(tab @ Provider { offer, .. }, view)| Client {
            id: &offer.id,
            app: view.app.name().to_owned(),
            title: &offer.title,
            url: &offer.url,
            connected: tab.is_connected(),
            project: (offer.served.server())
                .and_then(|server| report::project_for(state, id, server)),
            is_private: offer.is_private,
            is_sibling: !view.is_listed,
            is_used_last: used_last.contains(&&offer.id),
        })
}

/// Those that may be the session's own.
fn tabs_in_doubt(state: &State, id: SessionId) -> Vec<InDoubt<'_>> {
    let (router, mut all) = (&state.router, Vec::new());
    let (policy, scope) = (router.policy(), &router[id].scope);
    for Provider { offer, .. } in router.providers().filter(|tab| tab.is_open()) {
        let (Some(doubt), Some(origin)) = (report::doubt(state, &offer.served), &offer.origin)
        else {
            continue;
        };
        let may_be_its =
            policy.expects_own_tab(scope) || policy.admits(scope, &offer.app, Some(origin));
        let why = doubt.sentence();
        all.extend(Some(InDoubt { origin, why }).filter(|it| may_be_its && !all.contains(it)));
    }
    all.truncate(MAX_NAMED);
    all
}

/// That a session has no project, and the remedy, unless its flags ask for something else.
fn no_project(session: &Session) -> Option<&'static str> {
    let Session { scope, .. } = session;
    (session.project().is_none() && scope.only.is_empty()).then_some(match scope.is_command {
        true => sentences::COMMAND_IN_NO_PROJECT,
        false if session.link.conversation.roots().has_other_host => {
            sentences::FOLDER_ON_OTHER_HOST
        }
        false => sentences::NO_PROJECT,
    })
}

fn dev_servers(session: &Session) -> Option<&[Origin]> {
    match &session.link.servers {
        Servers::Found(_, servers) => Some(servers),
        Servers::Unknown | Servers::Sought(_) => None,
    }
}

/// What a session calls to open a tab of its own, if it may.
fn opener(session: &Session) -> Option<&'static str> {
    let may = session.scope.private_tab.is_some() && !session.scope.is_read_only;
    may.then_some(match session.link.hello.flags.fixed_tools {
        true => sentences::UNLISTED_PAGE_OPEN,
        false => PAGE_OPEN,
    })
}

/// How the session gets a tab: first by itself, and then from the person.
fn ways_to_connect(state: &mut State, adapters: &Adapters, id: SessionId) -> Vec<String> {
    let session @ Session { scope, .. } = &state.router[id];
    let has_server = dev_servers(session).is_some_and(|servers| !servers.is_empty());
    let is_site = |only: &Source| matches!(only, Source::Site(_));
    let reaches_sites = scope.only.is_empty() || scope.only.iter().any(is_site);
    let own = opener(session).map(|opener| sentences::open_own_tab(opener, has_server));
    let general = [
        (state.router.policy().expects_own_tab(scope)).then_some(sentences::CONNECT_OWN_TAB),
        reaches_sites.then_some(sentences::CONNECT_PAGE),
    ];
    let hindrances = state.router.hindrances(&state.router[id], None);
    let cause = hindrances.first().map(|it| sentences::hindrance(it) + ".");
    let of_kinds = adapters.all().map(|it| it.advice(&state.lend(), id));
    let general = general.map(|sentence| sentence.map(str::to_owned));
    (own.into_iter().chain(cause))
        .chain(general.into_iter().chain(of_kinds).flatten())
        .collect()
}

pub fn client_status(
    state: &mut State,
    adapters: &Adapters,
    tabs: &Tabs,
    id: SessionId,
) -> ToolResult {
    let list = state.router.list(id);
    let not_attached = remote::not_attached(state);
    let advice = match &not_attached {
        Some(absence) => vec![absence.clone()],
        None => ways_to_connect(state, adapters, id),
    };
    let (session, clients) = (&state.router[id], Vec::from_iter(clients(state, id)));
    let connected = clients.iter().any(|it| it.connected && !it.is_sibling);
    let has_siblings = clients.iter().any(|it| it.connected && it.is_sibling);
    let waiting_pages = tabs.waiting(state).len();
    let port = adapters.rawgrid.loan(id).port;
    let has_other_roots =
        session.root().is_some() && session.link.conversation.roots().folders.len() > 1;
    ToolResult::text(&json::text(&ClientStatus {
        session: SessionName {
            id,
            cwd: &session.link.hello.cwd,
            project: report::project_of(state, session),
            machine: session.machine(),
        },
        no_project: no_project(session),
        several_folders: has_other_roots.then_some(sentences::SEVERAL_FOLDERS),
        dev_servers: dev_servers(session).map(sentences::addresses),
        connected,
        client: state.router.claimant(id).map(|tab| tab.offer.app.name()),
        tools: list.entries.iter().map(|entry| &*entry.name).collect(),
        how_to_connect: (!connected)
            .then(|| sentences::how_to_connect(&advice, has_siblings, waiting_pages)),
        clients,
        waiting_pages,
        in_doubt: tabs_in_doubt(state, id),
        port,
        about_port: port.map(|_| sentences::ABOUT_PORT),
        why_no_port: adapters.rawgrid.why_no_port(id, &session.scope),
        not_attached,
    }))
}

/// Why a call to `tool` failed, and what is open instead.
pub fn explain(state: &mut State, id: SessionId, failure: &Failure, tool: &str) -> String {
    let no_project = no_project(&state.router[id]);
    if let (Cause::NoPrivateTab(NoPrivateTab::NoProject), Some(remedy)) =
        (&failure.cause, no_project)
    {
        return remedy.to_owned();
    }
    let list = state.router.list(id);
    let has_tool = |tab: &Provider| find(tab.tools_for(id), tool).is_some();
    let is_candidate = |client: &Client| match failure.cause {
        Cause::OnlyByName => state.router.provider(client.id).is_some_and(has_tool),
        _ => !client.is_sibling,
    };
    let open = json::text(
        &clients(state, id)
            .filter(|client| client.connected && is_candidate(client))
            .collect::<Vec<_>>(),
    );
    let lacks_tab = matches!(
        failure.cause,
        Cause::NoOwnTab(_)
            | Cause::UnknownTool
            | Cause::OnlyByName
            | Cause::ClientGone
            | Cause::StayedAway
    );
    let hindrances = match lacks_tab {
        true => (state.router).hindrances(&state.router[id], Some(tool)),
        false => Vec::new(),
    };
    let sentence = sentences::failure(
        failure,
        tool,
        state.router.settings(),
        &open,
        list.entries.iter().map(|entry| &*entry.name),
        &hindrances,
        opener(&state.router[id]),
    );
    let sentence = match state.router[id].scope.is_command {
        true => sentences::for_command(&sentence),
        false => sentence,
    };
    let needs_project = is_page_tool(tool) && lacks_tab && !failure.in_doubt;
    let has_no_server = failure.cause == Cause::NoOwnTab(Some(Vec::new()));
    let sentence = match (state.router[id].project(), no_project) {
        (Some(project), _) if has_no_server => {
            format!("{sentence}\n{}", sentences::which_project(project))
        }
        (_, Some(remedy)) if needs_project => format!("{sentence}\n{remedy}"),
        _ => sentence,
    };
    let doubts = tabs_in_doubt(state, id);
    match lacks_tab && !doubts.is_empty() {
        true => format!(
            "{sentence} {} {}",
            sentences::TABS_IN_DOUBT,
            json::text(&doubts)
        ),
        false => sentence,
    }
}
