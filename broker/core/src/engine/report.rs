//! Describing the core, for `tabmux status`, the status page and the call log. This only reads.

use crate::adapters::{Adapters, State};
use crate::model::{CallId, Doubt, Project, ProviderId, Served, Server, SessionId};
use crate::router::{Cause, Failure, Provider};
use crate::rules::Ban;
use crate::session::{Caller, Ending, Session};
use crate::status::{
    Approval, CallRecord, Outcome, ProjectView, ProviderStatus, SessionStatus, Status,
};
use crate::text::{label, timestamp};
use crate::tool::ToolResult;

use super::tabs::Tabs;

/// All but what only the daemon knows of itself.
pub fn status(state: &State, adapters: &Adapters, tabs: &Tabs) -> Status {
    let mut sessions: Vec<_> = state.router.sessions(..).collect();
    sessions.sort_by_key(|session| session.link.hello.started_at);
    let waiting = tabs.waiting(state);
    Status {
        broker: None,
        sessions: sessions
            .into_iter()
            .map(|own| session(state, adapters.rawgrid.loan(own.id).port, own))
            .collect(),
        providers: state
            .router
            .providers()
            .filter(|provider| provider.is_shown())
            .map(|own| provider(state, own))
            .collect(),
        waiting_origins: waiting.keys().map(ToString::to_string).collect(),
        waiting_dev_servers: waiting
            .iter()
            .filter(|(_, is_dev_server)| **is_dev_server)
            .map(|(origin, _)| origin.to_string())
            .collect(),
        paused: state.router.policy().is_paused,
        machines: state
            .router
            .machines()
            .map(|machine| machine.name.clone())
            .collect(),
        not_attached_to: state.absent_computer.clone(),
        ..Status::default()
    }
}

/// A project, with the branch that it is on now.
pub fn project(state: &State, project: &Project) -> ProjectView {
    ProjectView {
        path: project.root.clone(),
        branch: state
            .trees
            .get(&project.root)
            .map_or(&project.branch, |tree| &tree.branch)
            .clone(),
    }
}

/// Why a tab has no project. That includes one whose worktree has since been made anew.
pub fn doubt(state: &State, served: &Served) -> Option<Doubt> {
    let Some(project) = served.project() else {
        return served.doubt();
    };
    // The last look at the tree may be older than the tab, so only a later tree counts.
    (state.trees.get(&project.root)?.created? > project.created?).then_some(Doubt::FolderGone)
}

/// A tab's project, as a session is told of it. Another machine gets only what the page stated,
/// as it could serve a page that states a folder here to learn its repository and branch.
pub fn project_for(state: &State, session: SessionId, server: &Server) -> Option<ProjectView> {
    if !session.is_remote() {
        return Some(project(state, &server.project));
    }
    let path = server.stated.clone()?;
    Some(ProjectView { path, branch: None })
}

/// A session's project, on whichever machine.
pub fn project_of(state: &State, session: &Session) -> Option<ProjectView> {
    let own = session.project()?;
    Some(match session.id.is_remote() {
        true => ProjectView {
            path: own.root.clone(),
            branch: own.branch.clone(),
        },
        false => project(state, own),
    })
}

fn session(state: &State, port: Option<u16>, session: &Session) -> SessionStatus {
    let claimant = state.router.claimant(session.id).map(|tab| &tab.offer.id);
    let is_shared = |id: &&ProviderId| {
        state
            .router
            .provider(id)
            .is_some_and(|provider| provider.offer.claim.is_none())
    };
    let private = (session.scope.private_tab.iter())
        .filter(|id| state.router.provider(id).is_some_and(Provider::is_shown));
    let works_in = claimant
        .into_iter()
        .chain(private)
        .chain(session.works_in().filter(is_shared))
        .map(ToString::to_string)
        .collect();
    SessionStatus {
        session: session.view(),
        port,
        works_in,
        approvals: Vec::from_iter(session.consents().map(|it| Approval {
            tab: it.tab.to_string(),
            tool: it.tool.to_string(),
        })),
        read_only: session.link.hello.flags.read_only,
        project: project_of(state, session),
    }
}

/// A tab or a viewer, as the person sees it.
pub fn provider(state: &State, provider: &Provider) -> ProviderStatus {
    let offer = &provider.offer;
    let doubt = doubt(state, &offer.served);
    ProviderStatus {
        id: offer.id.to_string(),
        kind: offer.kind.to_owned(),
        app: offer.app.name().to_owned(),
        origin: offer.origin.as_ref().map(ToString::to_string),
        title: offer.title.clone(),
        url: offer.url.clone(),
        connected: provider.is_connected(),
        claims: offer.claim.map(|id| id.to_string()),
        tools: offer
            .tools
            .iter()
            .map(|tool| tool.name.to_string())
            .collect(),
        problems: offer.problems.clone(),
        doubt: doubt.map(|doubt| doubt.sentence().to_owned()),
        project: (offer.served.project())
            .filter(|_| doubt.is_none())
            .map(|its| project(state, its)),
    }
}

/// A call that has this outcome, or is still running. It holds no argument and no result.
pub fn call_record(
    state: &State,
    id: CallId,
    caller: &Caller,
    outcome: Option<&Result<ToolResult, Failure>>,
) -> CallRecord {
    let provider = caller.provider.as_ref().or(state.router.target_of(id));
    let app = provider.and_then(|id| Some(&state.router.provider(id)?.offer.app));
    let (outcome, reason) = match outcome {
        Some(outcome) => verdict(outcome, caller.ending),
        None if state.router.is_asking(id) => {
            (Outcome::Running, Some("waits for your answer in the agent"))
        }
        None if state.router.provider_of(id).is_none() => {
            (Outcome::Running, Some("waits for its tab"))
        }
        None => (Outcome::Running, None),
    };
    CallRecord {
        number: 0,
        at: timestamp(caller.began),
        session: id.session.to_string(),
        cwd: state
            .router
            .session(id.session)
            .map(|session| label(&session.link.hello.cwd, 300))
            .unwrap_or_default(),
        project: caller.project.clone(),
        machine: state.router.session(id.session).and_then(Session::machine),
        provider: provider.map(ToString::to_string),
        app: app.or(caller.app.as_ref()).map(|app| app.name().to_owned()),
        tool: caller.tool.clone(),
        duration_ms: state.now.wall.saturating_sub(caller.began).as_micros() as f64 / 1000.0,
        began_earlier: caller.began_earlier,
        reason: reason.map(str::to_owned),
        outcome,
    }
}

/// How a call ended, and why it has no result.
fn verdict(
    outcome: &Result<ToolResult, Failure>,
    ending: Option<Ending>,
) -> (Outcome, Option<&'static str>) {
    let failure = match outcome {
        Ok(result) if !result.is_error() => return (Outcome::Ok, None),
        Ok(_) if ending == Some(Ending::Refused) => {
            return (Outcome::Failed, Some("it was refused, and nothing ran"));
        }
        Ok(result) if result.is_unknown_outcome() => {
            return (Outcome::Unknown, Some("its tab gave it up while it ran"));
        }
        Ok(_) => return (Outcome::Error, None),
        Err(failure) => failure,
    };
    let outcome = match (&failure.cause, ending) {
        (Cause::Cancelled, None | Some(Ending::TabClosed)) => Outcome::Cancelled,
        _ if failure.in_doubt => Outcome::Unknown,
        (Cause::Cancelled | Cause::Interrupted, _) => Outcome::Cancelled,
        _ => Outcome::Failed,
    };
    let reason = match (&failure.cause, ending) {
        (_, Some(Ending::SessionEnded)) => "its session ended",
        (_, Some(Ending::LinkLost)) => "its session ended, or its machine's link was lost",
        (Cause::Unloaded, Some(Ending::TabClosed)) => "its tab was closed",
        _ => reason(failure),
    };
    (outcome, Some(reason))
}

/// For the person, where `sentences` has the words for a model.
fn reason(Failure { cause, in_doubt }: &Failure) -> &'static str {
    match cause {
        Cause::Said(_) => "its tab or viewer did not take it, or broke off",
        Cause::Cancelled if *in_doubt => {
            "the agent cancelled it while it ran, and it may have changed something"
        }
        Cause::Cancelled => "the agent cancelled it",
        Cause::Interrupted => "you cancelled it",
        Cause::Forbidden(Ban::Rule) => "a rule denies it",
        Cause::Forbidden(Ban::Paused) => "changes were paused",
        Cause::Forbidden(Ban::ReadOnlySession) => "the session is read-only",
        Cause::Forbidden(Ban::NotARead) => "it is a change, and was sent as a read",
        Cause::Forbidden(Ban::BrokenConfig(_)) => "the config has rules, and was broken",
        Cause::Forbidden(Ban::Declined) | Cause::Asked => "you were asked, and did not say yes",
        Cause::Forbidden(Ban::CannotAsk) => "a rule says to ask you, and this agent can't",
        Cause::Forbidden(Ban::RemoteAnswer) => {
            "a rule says to ask you, and its machine was attached without --trust-answers"
        }
        Cause::Forbidden(Ban::StaleConsent) => "its approval was used up, or not for this call",
        Cause::UnknownTool | Cause::ClientLacksTool => "there was no such tool",
        Cause::ClientGone | Cause::Absent(_) | Cause::StayedAway => "its tab was not open",
        Cause::NoOwnTab(_) | Cause::NotOpened | Cause::NoPrivateTab(_) => {
            "no tab of its project was open"
        }
        Cause::Ambiguous | Cause::Forgotten | Cause::OnlyByName => {
            "it did not say which tab it meant"
        }
        Cause::Rebound => "its session moved while it waited",
        Cause::Stalled | Cause::Asleep => "the tab was asleep or busy",
        Cause::CutOff => "the connection to the tab was lost",
        Cause::Unloaded => "the page reloaded or navigated, or its tab was closed",
        Cause::Overflowed => "the tab sent more than 64 MiB",
        Cause::TimedOut => "it timed out",
        Cause::TooManyCalls | Cause::TooManyBytes => "its session had too much under way",
        Cause::Stopped => "tabmux was stopped",
    }
}
