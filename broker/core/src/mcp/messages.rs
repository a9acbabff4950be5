//! The parameters and results of the MCP messages that we use.

use serde::{Deserialize, Serialize};
use serde_json::Number;
use serde_json::value::RawValue;

use super::revision::Revision;
use crate::json::{self, Loose, RawObject};
use crate::router::Answer;
use crate::sentences::Briefing;
use crate::text::label;

const SERVER_INFO: ServerInfo = ServerInfo {
    name: "tabmux",
    version: tabmux_proto::VERSION,
};
const CAPABILITIES: Capabilities = Capabilities {
    tools: ToolsCapability { list_changed: true },
};

/// The parameters of any request from an agent. Each method reads its own.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase", bound(deserialize = "'de: 'a"))]
pub struct Params<'a> {
    #[serde(rename = "_meta")]
    pub meta: Loose<Meta<'a>>,
    // initialize
    pub protocol_version: Loose<Revision>,
    pub client_info: Loose<Agent>,
    pub capabilities: Loose<ClientCapabilities<'a>>,
    // tools/call
    pub name: Loose<String>,
    pub arguments: Option<&'a RawValue>,
    pub request_state: Loose<String>,
    pub input_responses: Loose<InputResponses<'a>>,
    // subscriptions/listen
    pub notifications: Loose<Subscription>,
}

/// From 2026-07-28 on, each request says here what a handshake used to.
#[derive(Default, Deserialize)]
#[serde(default, bound(deserialize = "'de: 'a"))]
pub struct Meta<'a> {
    #[serde(
        rename = "io.modelcontextprotocol/protocolVersion",
        deserialize_with = "json::present"
    )]
    pub protocol_version: Option<&'a RawValue>,
    #[serde(rename = "io.modelcontextprotocol/clientCapabilities")]
    pub capabilities: Option<&'a RawValue>,
    #[serde(rename = "io.modelcontextprotocol/clientInfo")]
    pub client_info: Option<&'a RawValue>,
    #[serde(rename = "progressToken")]
    pub progress_token: Option<&'a RawValue>,
    /// From Codex.
    #[serde(rename = "threadId")]
    pub thread: Option<&'a RawValue>,
}

/// What an agent says of itself.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Agent {
    pub name: String,
    #[serde(default)]
    pub version: String,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub title: Option<String>,
}

#[derive(Deserialize)]
pub struct ClientCapabilities<'a> {
    /// The modes in which it can ask the person.
    #[serde(borrow)]
    pub elicitation: Option<RawObject<'a>>,
    pub roots: Option<&'a RawValue>,
}

impl ClientCapabilities<'_> {
    /// Whether it can show the person a form.
    pub fn elicits(&self) -> bool {
        let modes = self.elicitation.as_ref();
        modes.is_some_and(|modes| modes.is_empty() || modes.contains_key("form"))
    }
}

/// What a listen asks for, and what it is granted.
#[derive(Clone, Copy, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Subscription {
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub tools_list_changed: bool,
}

/// The parameters of `notifications/cancelled`, which goes both ways.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Cancelled<Id> {
    pub request_id: Id,
}

/// The agent's answer to an elicitation.
#[derive(Deserialize)]
pub struct Elicited {
    action: String,
    content: Loose<Form>,
}

#[derive(Deserialize)]
struct Form {
    remember: bool,
}

impl Elicited {
    /// An answer that can't be read is no yes.
    pub fn answer(given: Option<Self>) -> Answer {
        match given
            .as_ref()
            .map(|given| (&*given.action, &given.content.0))
        {
            Some(("accept", Some(Form { remember: true }))) => Answer::Always,
            Some(("accept", _)) => Answer::Yes,
            Some(("decline", _)) => Answer::No,
            _ => Answer::Dismissed,
        }
    }
}

/// From 2026-07-28 on, a call is answered with questions, and sent again with their answers.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct InputRequired<'a> {
    pub input_requests: serde_json::Value,
    pub request_state: &'a str,
}

/// Those answers, under the names that the questions had.
#[derive(Deserialize)]
pub struct InputResponses<'a> {
    pub consent: Loose<Elicited>,
    #[serde(borrow)]
    pub roots: Option<&'a RawValue>,
}

/// The result of `initialize`, and of `server/discover`.
#[derive(Serialize)]
#[serde(untagged, rename_all_fields = "camelCase")]
pub enum Introduction {
    Handshake {
        protocol_version: Revision,
        capabilities: Capabilities,
        server_info: ServerInfo,
        instructions: String,
    },
    Discovery {
        supported_versions: [Revision; 5],
        capabilities: Capabilities,
        instructions: String,
    },
}

impl Introduction {
    pub fn new(handshake: Option<Revision>, briefing: Briefing) -> Self {
        let (capabilities, instructions) = (CAPABILITIES, briefing.instructions());
        match handshake {
            Some(protocol_version) => Self::Handshake {
                protocol_version,
                capabilities,
                server_info: SERVER_INFO,
                instructions,
            },
            None => Self::Discovery {
                supported_versions: Revision::NEWEST_FIRST,
                capabilities,
                instructions,
            },
        }
    }
}

#[derive(Serialize)]
pub struct ServerInfo {
    name: &'static str,
    version: &'static str,
}

#[derive(Serialize)]
pub struct Capabilities {
    tools: ToolsCapability,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ToolsCapability {
    list_changed: bool,
}

#[derive(Serialize)]
pub struct ToolList<T> {
    pub tools: T,
}

/// A result, with what its revision wants every result to carry.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Completed<'a, T> {
    #[serde(flatten)]
    result: T,
    #[serde(skip_serializing_if = "Option::is_none")]
    ttl_ms: Option<u32>,
    #[serde(skip_serializing_if = "Option::is_none")]
    cache_scope: Option<&'static str>,
    #[serde(skip_serializing_if = "Option::is_none")]
    result_type: Option<&'static str>,
    #[serde(rename = "_meta", skip_serializing_if = "Option::is_none")]
    meta: Option<ResultMeta<'a>>,
}

#[derive(Serialize)]
struct ResultMeta<'a> {
    #[serde(flatten)]
    given: RawObject<'a>,
    #[serde(
        rename = "io.modelcontextprotocol/serverInfo",
        skip_serializing_if = "Option::is_none"
    )]
    server_info: Option<ServerInfo>,
}

impl<'a, T> Completed<'a, T> {
    /// `result` has neither `_meta` nor `resultType`. `given` is the `_meta` that its tool gave.
    pub fn new(revision: Revision, result: T, mut given: RawObject<'a>) -> Self {
        let is_stamped = !revision.has_handshake();
        given.retain(|key, _| !is_stamped || key != "io.modelcontextprotocol/serverInfo");
        let meta = (is_stamped || !given.is_empty()).then(|| ResultMeta {
            given,
            server_info: is_stamped.then_some(SERVER_INFO),
        });
        Self {
            result,
            ttl_ms: None,
            cache_scope: None,
            result_type: is_stamped.then_some("complete"),
            meta,
        }
    }

    /// For a result that is only a question.
    pub fn unfinished(revision: Revision, result: T) -> Self {
        Self {
            result_type: Some("input_required"),
            ..Self::new(revision, result, RawObject::new())
        }
    }

    /// For a result that an agent might think of keeping.
    pub fn uncached(revision: Revision, result: T) -> Self {
        let completed = Self::new(revision, result, RawObject::new());
        if revision.has_handshake() {
            completed
        } else {
            Self {
                ttl_ms: Some(0),
                cache_scope: Some("private"),
                ..completed
            }
        }
    }
}

/// What we send unasked.
#[derive(Serialize)]
#[serde(tag = "method", content = "params", rename_all_fields = "camelCase")]
pub enum ToAgent<'a> {
    #[serde(rename = "notifications/tools/list_changed")]
    ListChanged,
    #[serde(rename = "notifications/tools/list_changed")]
    ListChangedInListen {
        #[serde(rename = "_meta")]
        listen: Listen<'a>,
    },
    #[serde(rename = "notifications/subscriptions/acknowledged")]
    Acknowledged {
        notifications: Subscription,
        #[serde(rename = "_meta")]
        listen: Listen<'a>,
    },
    #[serde(rename = "notifications/progress")]
    Progress {
        progress_token: &'a RawValue,
        progress: Option<Number>,
        #[serde(skip_serializing_if = "Option::is_none")]
        total: Option<Number>,
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<&'a str>,
    },
    #[serde(rename = "elicitation/create")]
    Elicit {
        message: &'a str,
        requested_schema: &'a RawValue,
    },
    #[serde(rename = "roots/list")]
    ListRoots {},
    #[serde(rename = "notifications/cancelled")]
    Cancelled(Cancelled<&'a str>),
}

/// Which listen a notification belongs to.
#[derive(Serialize)]
pub struct Listen<'a> {
    #[serde(rename = "io.modelcontextprotocol/subscriptionId")]
    pub id: &'a RawValue,
}

impl Agent {
    /// With each text made fit to show.
    pub fn labelled(self) -> Self {
        Self {
            name: label(&self.name, 80),
            version: label(&self.version, 40),
            title: self.title.map(|title| label(&title, 80)),
        }
    }

    /// The most characters that it takes in a tool's name, if that is fewer than MCP allows.
    pub fn longest_name(&self) -> Option<usize> {
        // Cursor takes 60 with the server's name, and "cellucid" is the longest that the docs give one.
        self.name.to_lowercase().starts_with("cursor").then_some(52)
    }
}
