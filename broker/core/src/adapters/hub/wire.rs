//! The messages of the hub's protocol.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::adapters::page::About;
use crate::files::{Locate, ReadImage};
use crate::json::{Args, Loose};
use crate::model::{CallId, ProviderId, SessionId};
use crate::rules::Action;
use crate::status::SessionView;
use crate::tool::Problem;

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
pub enum FromPage {
    /// With `tools`.
    Register(Register),
    Unregister,
    /// Its page is about to unload, and no other will follow in the tab.
    Closing,
    Ack {
        id: Loose<CallId>,
        started: Loose<bool>,
    },
    Progress {
        id: Loose<CallId>,
        progress: f64,
        total: Loose<f64>,
        message: Loose<String>,
    },
    /// With an MCP `result`, or else `value` if it is `ok` and `error` if not.
    Result {
        id: Loose<CallId>,
        ok: Loose<bool>,
        /// False if the error is a refusal, and no tool ran.
        ran: Loose<bool>,
    },
    Lost {
        id: Loose<CallId>,
    },
    Watch,
    /// Answered by `view`, which `engine/tab_view.rs` builds.
    Look {
        details: Loose<bool>,
    },
    Used {
        at: u64,
    },
    Locate(Locate),
    ReadImage(ReadImage),
    #[serde(other)]
    Unknown,
}

#[derive(Deserialize)]
pub struct Register {
    pub id: Loose<String>,
    /// Stays the same across reloads.
    pub tab: String,
    /// Differs for each load of a page, and stays the same when that page connects again.
    pub instance: String,
    /// The instance that this one follows in the same tab.
    pub after: Loose<String>,
    pub client: Loose<About>,
    /// Any value but a session's id is refused, so that a slip never shares the tab.
    pub claim: Option<Box<RawValue>>,
    /// The person has just chosen the claim.
    pub takeover: Loose<bool>,
    /// The claim is remembered from before.
    pub resume: Loose<bool>,
    /// A refusal is to change nothing.
    pub keep: Loose<bool>,
    /// From the extension: what the person has chosen in its popup.
    pub changes: Loose<Action>,
}

#[derive(Serialize)]
#[serde(tag = "type", rename_all = "kebab-case")]
pub enum ToPage<'a> {
    Hello {
        protocol: &'static str,
        version: u32,
    },
    Registered {
        id: Option<String>,
        client: &'a ProviderId,
        claim: Option<SessionId>,
        problems: &'a [Problem],
    },
    Refused {
        id: Option<String>,
        reason: Refusal,
    },
    Replaced,
    Call {
        id: CallId,
        tool: &'a str,
        /// The page need not wait for `start`.
        #[serde(rename = "mayStart", skip_serializing_if = "std::ops::Not::not")]
        may_start: bool,
        session: Option<SessionView>,
        args: Args,
    },
    Start {
        id: CallId,
    },
    Recall {
        id: CallId,
    },
    Cancel {
        id: CallId,
    },
    Sessions {
        sessions: Vec<ToPage<'a>>,
    },
    #[serde(rename_all = "camelCase")]
    Session {
        session: SessionView,
        is_taken: bool,
    },
    SessionEnded {
        id: SessionId,
    },
}

#[derive(Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Refusal {
    Twin,
    Taken,
    NoSession,
    /// Its socket was let in for an earlier load, which a dev server served, and this one is not.
    NoProject,
}
