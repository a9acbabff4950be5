//! What is said to a viewer, what it says, and what an agent is told of it.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::json::{Args, Loose};
use crate::session::Session;
use crate::text::label;

/// The body of `POST <endpoint>/command`. A viewer refuses any other key.
#[derive(Serialize)]
#[serde(tag = "type", rename_all_fields = "camelCase")]
pub enum ToViewer<'a> {
    #[serde(rename = "agent_list")]
    List {
        request_id: &'a str,
        connection: &'a Identity,
    },
    #[serde(rename = "agent_call")]
    Call {
        request_id: &'a str,
        tool: &'a str,
        agent: &'a str,
        connection: &'a Identity,
        args: Args,
    },
    #[serde(rename = "agent_cancel")]
    Cancel { request_id: &'a str },
    #[serde(rename = "agent_answer")]
    Answer { request_id: &'a str, allowed: bool },
}

/// Who sends a command. What the person allows hangs on the id, so sessions never share one.
#[derive(Serialize)]
pub struct Identity {
    pub id: String,
    pub client: Option<String>,
}

/// One of the [`Events`].
#[derive(Deserialize)]
#[serde(
    rename_all = "snake_case",
    rename_all_fields = "camelCase",
    bound(deserialize = "'de: 'a")
)]
pub enum FromViewer<'a> {
    AgentTools {
        request_id: String,
        tools: Loose<Vec<&'a RawValue>>,
    },
    AgentResult {
        request_id: String,
        result: Option<&'a RawValue>,
    },
    AgentFailed {
        request_id: String,
        reason: Loose<String>,
    },
    AgentAsking {
        request_id: String,
        message: Loose<String>,
    },
    AgentAnswered {
        request_id: String,
    },
    AgentToolsChanged,
    ViewerStopped {
        reason: Loose<String>,
    },
}

/// The answer to `GET <endpoint>/events`. Each is read by itself, so that an unknown one spoils no other.
#[derive(Deserialize)]
pub struct Events<'a> {
    #[serde(borrow)]
    pub events: Vec<&'a RawValue>,
}

/// The answer to a request that is refused.
#[derive(Deserialize)]
pub struct Refusal {
    pub error: String,
}

/// The answer to `GET <endpoint>`.
#[derive(Deserialize)]
pub struct Described {
    pub viewer: Description,
}

/// A viewer's account of itself, which its record has too.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Description {
    pub viewer: String,
    pub runtime: String,
    pub dataset: Option<Dataset>,
    pub url: Option<String>,
    /// A page is open.
    #[serde(default)]
    pub connected: bool,
}

/// What a viewer shows.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct Dataset {
    pub id: Option<String>,
    pub name: Option<String>,
}

/// The answer of `cellucid_status`.
#[derive(Serialize)]
pub struct Status<'a> {
    pub agent: &'a str,
    pub connected: bool,
    pub viewer: Option<&'a Description>,
    pub viewers: Vec<Found<'a>>,
    pub advice: Option<String>,
}

/// One viewer in a [`Status`].
#[derive(Serialize)]
pub struct Found<'a> {
    pub viewer: &'a str,
    pub runtime: &'a str,
    pub dataset: &'a Option<Dataset>,
    pub url: &'a Option<String>,
    pub driven: bool,
}

impl Description {
    /// Makes each text short, and one line.
    pub fn tidy(self) -> Self {
        let tidy = |text: Option<String>| text.map(|text| label(&text, 200));
        Self {
            viewer: label(&self.viewer, 64),
            runtime: label(&self.runtime, 20),
            dataset: self.dataset.map(|Dataset { id, name }| Dataset {
                id: tidy(id),
                name: tidy(name),
            }),
            url: tidy(self.url),
            ..self
        }
    }
}

/// The agent's name, as the person sees it in the viewer.
pub fn shown_name(session: Option<&Session>) -> &str {
    let agent = session.and_then(|session| session.link.conversation.agent());
    match agent.map(|agent| (agent.title.as_deref().unwrap_or_default(), &*agent.name)) {
        None | Some(("", "")) => "Local agent",
        Some(("", "claude-code")) => "Claude Code",
        Some(("", "claude-ai")) => "Claude Desktop",
        Some(("", "cursor-vscode")) => "Cursor",
        Some(("", name) | (name, _)) => name,
    }
}
