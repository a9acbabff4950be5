//! The process of a session's agent.

use serde::{Deserialize, Serialize};

use super::host::{self, Process};

/// The agent that started a shim or a hook.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct AgentProcess {
    pub pid: u32,
    /// It takes a person's messages while it runs, which `codex exec` does not.
    pub takes_messages: bool,
    /// Its hook has waited before, and so will when its turn ends.
    pub has_hook: bool,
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
