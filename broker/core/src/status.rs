//! What the broker says about itself. Scripts read this JSON, so only add fields.

use serde::{Deserialize, Serialize};

use crate::model::host::Host;
use crate::tool::Problem;

/// The whole of `tabmux status`. Without a broker it is empty.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Status {
    pub broker: Option<BrokerStatus>,
    pub sessions: Vec<SessionStatus>,
    pub providers: Vec<ProviderStatus>,
    pub waiting_origins: Vec<String>,
    /// Those of them that `tabmux allow --dev-servers` would let in.
    pub waiting_dev_servers: Vec<String>,
    /// No session makes a change.
    pub paused: bool,
    /// Those that have asked for nothing since `tabmux stop`, and so have not connected again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub resting_sessions: Vec<SessionStatus>,
    /// The names of those that `tabmux attach` is running for.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub machines: Vec<String>,
    /// On a machine whose link is down: the computer that had it attached.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub not_attached_to: Option<String>,
    /// Why the config file can't be used. It is absent while the file is good.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub config_error: Option<String>,
}

/// A project as it is shown.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct ProjectView {
    pub path: String,
    pub branch: Option<String>,
}

/// The broker's process and ports.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct BrokerStatus {
    pub pid: u32,
    pub version: String,
    pub managed: bool,
    /// Set only while this broker holds the port.
    pub hub_port: Option<u16>,
    pub relay_port: Option<u16>,
    /// Ports of ours that another program holds.
    pub busy_ports: Vec<u16>,
    /// The limit and its remedy, while it can open no more files.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub out_of_files: Option<String>,
    /// Set if it is a bridge: the computer that has attached this machine.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub attached_to: Option<String>,
}

/// A session as pages see it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SessionView {
    pub id: String,
    pub cwd: String,
    pub pid: u32,
    pub started_at: String,
    pub agent: Option<AgentName>,
    pub last_agent_call_at: Option<String>,
    pub host: Host,
    /// The name of its machine, if that is another. `cwd` and `pid` are then that machine's.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
}

/// What an agent calls itself.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct AgentName {
    pub name: String,
    pub version: String,
}

/// A session as the person sees it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SessionStatus {
    #[serde(flatten)]
    pub session: SessionView,
    pub port: Option<u16>,
    /// The ids of the tab that claims it and of the providers that it last called.
    pub works_in: Vec<String>,
    pub read_only: bool,
    /// What it may run without asking again.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub approvals: Vec<Approval>,
    pub project: Option<ProjectView>,
}

/// A yes for the rest of a session.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Approval {
    pub tab: String,
    pub tool: String,
}

/// A tab or a viewer.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct ProviderStatus {
    pub id: String,
    pub kind: String,
    pub app: String,
    pub origin: Option<String>,
    pub title: Option<String>,
    pub url: Option<String>,
    pub connected: bool,
    /// The id of the session that it claims, unless it is shared.
    pub claims: Option<String>,
    pub tools: Vec<String>,
    pub problems: Vec<Problem>,
    pub project: Option<ProjectView>,
    /// Why its project is not known, and the remedy.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub doubt: Option<String>,
}

/// One row of the call log.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct CallRecord {
    /// Rises in the order in which calls end.
    pub number: u64,
    pub at: String,
    pub session: String,
    /// Where its session started.
    pub cwd: String,
    /// The one that its session was in when it was made.
    pub project: Option<ProjectView>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub machine: Option<String>,
    pub provider: Option<String>,
    pub app: Option<String>,
    pub tool: String,
    pub duration_ms: f64,
    /// It came to a broker that died, so `at` and `duration_ms` count only from the next one.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub began_earlier: bool,
    pub outcome: Outcome,
    /// In a few words, why it has no result or what it waits for.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
}

/// How a call ended, if it has.
#[derive(Clone, Copy, Debug, Default, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Outcome {
    #[default]
    Running,
    Ok,
    /// The tool answered with an error.
    Error,
    /// It was refused or got no answer, and changed nothing.
    Failed,
    Cancelled,
    /// It got no answer, and may have changed something.
    #[serde(other)]
    Unknown,
}

/// The broker can open no more files, as it is at this limit.
#[derive(Clone, Copy, Debug)]
pub struct OutOfFiles(pub u64);

impl std::fmt::Display for OutOfFiles {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        write!(
            f,
            "tabmux is at its limit of {} open files; close some sessions or tabs, or raise `ulimit -Hn` and run `tabmux restart`",
            self.0
        )
    }
}
