//! What the daemon asks the core about its sessions, tabs and settings.

use std::collections::BTreeSet;

use super::{Engine, report};
use crate::model::{Now, Origin, Project, SessionId};
use crate::policy::Policy;
use crate::status::Status;

impl Engine {
    /// The sessions, the providers and the waiting origins.
    pub fn status(&mut self, now: Now) -> Status {
        self.state.now = now;
        report::status(&self.state, &self.adapters, &self.tabs)
    }

    /// How many calls are under way.
    pub fn running_calls(&self) -> usize {
        self.state.router.callers(..).count()
    }

    /// What the person has decided.
    pub fn policy(&self) -> &Policy {
        self.state.router.policy()
    }

    /// The agent that a session follows, and the folder that it was last in.
    pub fn followed(&self, id: SessionId) -> Option<(u32, &str)> {
        let session = self.state.router.session(id)?;
        Some((
            session
                .scope
                .location
                .as_ref()?
                .agent_pid
                .filter(|_| !id.is_remote() && session.link.root_search.is_none())?,
            session.folder(),
        ))
    }

    /// Every session that follows an agent, with that agent's pid.
    pub fn all_followed(&self) -> Vec<(SessionId, u32)> {
        self.state
            .router
            .sessions(..)
            .filter_map(|it| Some((it.id, self.followed(it.id)?.0)))
            .collect()
    }

    /// The folders that this computer's sessions are in, each with its project as it was looked up.
    pub fn session_projects(&self) -> Vec<(String, Project)> {
        let sessions = self.state.router.sessions(..);
        sessions
            .filter_map(|it| Some((it.folder().to_owned(), it.scope.project()?.clone())))
            .collect()
    }

    /// The roots of the git working trees that sessions and tabs are in.
    pub fn working_trees(&self) -> BTreeSet<String> {
        let router = &self.state.router;
        let of_tabs = router
            .providers()
            .filter_map(|tab| tab.offer.served.project());
        let of_sessions = router.sessions(..).filter_map(|it| it.scope.project());
        (of_sessions.chain(of_tabs))
            .filter(|project| project.repository.is_some())
            .map(|project| project.root.clone())
            .collect()
    }

    /// Whether the config, or the flags of any session, name this origin.
    pub fn approves(&self, origin: &Origin) -> bool {
        self.state.router.approves(origin)
    }
}
