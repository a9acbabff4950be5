//! Starting an idle agent on a comment. No MCP message does that, so each agent has a way of its own.

use std::time::Duration;

use serde::Serialize;

use super::{Comments, Progress};
use crate::model::{Now, SessionId};
use crate::output::Wake;
use crate::session::{Router, Session};

/// What the person can be promised.
#[derive(Clone, Copy, Serialize)]
#[serde(rename_all = "camelCase")]
pub enum Wakeable {
    Now,
    AfterTurn,
    No,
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
