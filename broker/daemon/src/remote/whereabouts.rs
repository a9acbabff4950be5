//! Finding where a bridge's session works, which the broker can't see from its computer.

use std::time::{Duration, Instant};

use tabmux_core::engine::Checkpoint;
use tabmux_core::model::host::{self, Host};
use tabmux_core::model::{Location, SessionId, Whereabouts};
use tabmux_proto::greeting::SessionHello;

use crate::blocking::blocking;
use crate::{os, process, projects, wire};

/// A branch changes, and a worktree appears, without the agent moving.
const LOOK_AGAIN_AFTER: Duration = Duration::from_secs(1);

/// What the broker was last told of a session.
pub struct Follower {
    told: Whereabouts,
    looked_at: Instant,
}

impl Follower {
    /// Goes on from the checkpoint, as only that knows of an agent that has left its first folder. This blocks.
    pub fn new(hello: &SessionHello, checkpoint: &[u8]) -> Self {
        let past = Checkpoint::read(checkpoint, SessionId(0));
        let (folder, agent_pid) = match (past.location, &hello.flags.project) {
            (Some(location), _) => (location.folder, location.agent_pid),
            (None, Some(named)) => (named.clone(), None),
            (None, None) => {
                let agent = process::agent(hello.pid).filter(|(_, its)| *its == hello.cwd);
                (hello.cwd.clone(), agent.map(|(pid, _)| pid))
            }
        };
        let label = || host::of_session(hello, &process::ancestors(hello.pid));
        let known = past.host.filter(|host| *host != Host::default());
        Self {
            told: Whereabouts {
                location: locate(folder, agent_pid),
                host: known.unwrap_or_else(label),
            },
            looked_at: Instant::now(),
        }
    }

    /// The frame that tells the broker.
    pub fn note(&self) -> Vec<u8> {
        wire::encode_note(&self.told)
    }

    /// A note, if there is news. This comes before each line, so that the very next call goes to the new project.
    pub async fn news(&mut self) -> Option<Vec<u8>> {
        let Location {
            folder, agent_pid, ..
        } = &self.told.location;
        let has_stayed = agent_pid.is_none_or(|pid| os::is_still_in(pid, folder));
        if has_stayed && self.looked_at.elapsed() < LOOK_AGAIN_AFTER {
            return None;
        }
        let (folder, agent_pid) = (folder.clone(), *agent_pid);
        let location = blocking(move || locate(folder, agent_pid)).await;
        self.looked_at = Instant::now();
        let before = std::mem::replace(&mut self.told.location, location);
        (before != self.told.location).then(|| self.note())
    }
}

fn locate(last_folder: String, agent_pid: Option<u32>) -> Location {
    let folder = agent_pid
        .and_then(process::working_directory)
        .unwrap_or(last_folder);
    let project = projects::of_folder(folder.as_ref());
    Location {
        inner_trees: project.iter().flat_map(projects::inner_trees).collect(),
        folder,
        agent_pid,
        project,
    }
}
