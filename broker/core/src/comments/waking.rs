//! Starting an idle agent on a comment. No MCP message does that, so each agent has a way of its own.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Comments, Progress};
use crate::model::host::{self, Process};
use crate::model::{Now, SessionId};
use crate::session::{Router, Session};

/// The agent that started a shim or a hook.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentProcess {
    pub pid: u32,
    /// It takes a person's messages while it runs, which `codex exec` does not.
    takes_messages: bool,
    /// Its hook has waited before, and so will when its turn ends.
    pub has_hook: bool,
}

/// How an agent is woken. What it is told is always [the same](tabmux_proto::WAKE).
#[derive(Debug)]
pub enum Wake {
    /// Claude Code's hook ends, which has been waiting for the agent with this pid.
    Hook(u32),
    /// `codex queue` is run, as the program with this pid.
    Queue {
        session: SessionId,
        pid: u32,
        thread: String,
    },
}

/// What the person can be promised.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Wakeable {
    Now,
    AfterTurn,
    No,
}

impl AgentProcess {
    /// `ancestors` starts with the parent of the shim or the hook.
    pub fn among(ancestors: &[Process]) -> Option<Self> {
        let agent = ancestors.iter().find(|it| !host::is_wrapper(it))?;
        Some(Self {
            pid: agent.pid,
            takes_messages: !agent.args.iter().any(|arg| arg == "exec" || arg == "e"),
            has_hook: false,
        })
    }
}

impl Comments {
    /// An agent's hook has begun to wait, or has ended.
    pub fn set_hook(&mut self, pid: u32, is_waiting: bool, now: Now) {
        match is_waiting {
            true => self.hooks.insert(pid, now.wall),
            false => self.hooks.remove(&pid),
        };
    }

    /// When the turn ended in which a session last called, if that is known. A hook begins to wait
    /// at the end of each turn, but also on finding a new broker.
    pub fn end_of_turn(&self, session: &Session, now: Now) -> Option<Duration> {
        let ended = *self.hooks.get(&session.link.agent.as_ref()?.pid)?;
        let broker_began = now.wall.saturating_sub(now.elapsed);
        (broker_began..ended)
            .contains(&session.last_call?)
            .then_some(ended)
    }

    fn way_to(&self, session: &Session) -> Option<Wake> {
        let agent = session.link.agent.as_ref()?;
        if self.hooks.contains_key(&agent.pid) {
            return Some(Wake::Hook(agent.pid));
        }
        let thread = session
            .link
            .conversation
            .codex_thread()
            .filter(|_| agent.takes_messages)?;
        Some(Wake::Queue {
            session: session.id,
            pid: agent.pid,
            thread: thread.to_owned(),
        })
    }

    pub fn wakeable(&self, session: &Session) -> Wakeable {
        let is_reading = self
            .waits
            .iter()
            .any(|(call, _)| call.session == session.id);
        match &session.link.agent {
            _ if is_reading || self.way_to(session).is_some() => Wakeable::Now,
            Some(agent) if agent.has_hook => Wakeable::AfterTurn,
            _ => Wakeable::No,
        }
    }

    /// An agent is woken once for all that waits, and not again for that.
    pub fn take_wakes(&mut self, router: &Router) -> Vec<Wake> {
        let unannounced = self
            .stored
            .comments
            .iter()
            .filter(|it| it.progress == Progress::Waiting && !it.has_woken);
        let sessions =
            std::collections::BTreeSet::from_iter(unannounced.filter_map(|it| it.session));
        let mut wakes = Vec::new();
        for id in sessions {
            let Some(wake) = router.session(id).and_then(|session| self.way_to(session)) else {
                continue;
            };
            for comment in self
                .stored
                .comments
                .iter_mut()
                .filter(|it| it.is_waiting_for(id))
            {
                comment.has_woken = true;
            }
            self.saving.is_dirty = true;
            if let Wake::Hook(pid) = wake {
                self.hooks.remove(&pid);
            }
            wakes.push(wake);
        }
        wakes
    }

    /// The last try has failed, so the next way that opens is taken.
    pub fn wake_again(&mut self, session: SessionId) {
        for comment in &mut self.stored.comments {
            comment.has_woken &= !comment.is_waiting_for(session);
        }
        self.saving.is_dirty = true;
    }

    /// Whether a result must tell this session that a comment waits. It is told once.
    pub fn take_mention(&mut self, session: SessionId) -> bool {
        let waiting = self
            .stored
            .comments
            .iter_mut()
            .filter(|it| it.is_waiting_for(session));
        let mut is_news = false;
        for comment in waiting {
            is_news |= !std::mem::replace(&mut comment.is_mentioned, true);
        }
        is_news
    }
}
