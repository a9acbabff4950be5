//! All that goes into the router and all that comes out.

use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::json::{Args, Private};
use crate::model::{App, CallId, Location, Machine, Origin, Project, ProviderId, SessionId};
use crate::offer::Offer;
use crate::policy::{NoPrivateTab, Policy};
use crate::rules::Ban;
use crate::tool::{ToolResult, Tools};

/// What stays the same for a broker's life.
#[derive(Clone, Debug)]
pub struct Settings {
    pub grace: Duration,
    pub call_timeout: Duration,
    /// Names that no provider's tool may be listed under.
    pub reserved: Vec<Rc<str>>,
    /// The kind of app whose pages scan for sessions, and claim the one that is calling tools.
    pub scanning_kind: &'static str,
}

/// An agent's call, as far as routing goes.
#[derive(Clone, Debug)]
pub struct Request {
    pub tool: String,
    pub client: Option<ProviderId>,
    pub args: Args,
    /// An earlier broker may have handed it over.
    pub seen: bool,
    /// Its cancel has come already.
    pub withdrawn: bool,
    /// The agent means it to be a read, and it is refused if it is none.
    pub only_reads: bool,
    /// What the person has said yes to, for this call.
    pub consent: Option<Consent>,
}

impl Request {
    /// A call that names no tab, and that no earlier broker has had.
    pub fn new(tool: String, args: Args) -> Self {
        Self {
            tool,
            client: None,
            args,
            seen: false,
            withdrawn: false,
            only_reads: false,
            consent: None,
        }
    }

    /// The bytes of it that the agent chose.
    pub(super) fn size(&self) -> usize {
        let client = self.client.as_ref().map_or(0, |client| client.0.len());
        self.tool.len() + client + self.args.get().len()
    }
}

/// What the person is asked to let run.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Consent {
    pub tab: ProviderId,
    /// The tab's own name for it.
    pub tool: Rc<str>,
}

/// What came of asking the person.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Answer {
    Yes,
    /// Yes, and to the same for the rest of the session.
    Always,
    No,
    Dismissed,
}

/// Something that has happened.
#[derive(Debug)]
#[expect(
    clippy::large_enum_variant,
    reason = "an event is handled at once, and never stored"
)]
pub enum Event<C> {
    /// Its calls must have ended.
    SessionClosed(SessionId),
    /// The session works here.
    Located(SessionId, Location),
    /// The session's agent takes no longer names than this.
    NamesAtMost(SessionId, usize),
    /// The agent called some tool at this time since the Unix epoch.
    Called(SessionId, Duration),
    Call(CallId, Request, C),
    /// Keep a call that has ended, but can't be answered yet, until it is finished or cancelled.
    Hold(CallId, C),
    Finish(CallId, Result<ToolResult, Failure>),
    /// End a call without a result, and stop it in its tab.
    Fail(CallId, Cause),
    /// The person's answer to an [`Effect::Ask`] or a [`Note::Asking`].
    Answer(CallId, Answer),
    /// The person lets this session run this from now on.
    Consented(SessionId, Consent),
    /// The person takes that back.
    Withdrawn(SessionId, Consent),
    /// Another tab is taking this id, so what the person let the session run there ends.
    Revoked(SessionId, ProviderId),
    Offered(Offer),
    /// The tools that a provider has for one session.
    OfferedTo(ProviderId, SessionId, Tools),
    Left(ProviderId, Leaving),
    /// A dev server's page of this project was not let in.
    Refused(Origin, Project),
    Reported(ProviderId, CallId, Report),
    Policy(Policy),
    /// `tabmux attach` has begun to run for the machine of this name, or has ended.
    Machine(String, Option<Machine>),
    Expect(Sign),
    /// Hand nothing more over, as the broker is about to leave.
    Drain,
    /// End every call, as no broker will follow.
    Stop,
    Tick,
}

/// A sign that a tab may be about to register.
#[derive(Clone, Copy, Debug)]
pub enum Sign {
    /// A page has asked which session is on a port.
    Scan,
    /// A page's project is being looked up.
    LookUpBegan,
    /// A page has been let in.
    LetIn,
    LookUpEnded,
}

/// How a provider went.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Leaving {
    /// The connection is gone, and the page may still be there.
    Dropped,
    /// The page reloaded, navigated or was closed, and so has forgotten its calls.
    Unloaded,
    /// The page closed its connection, and may be about to open another, as hot reloading does.
    Closed,
    /// It was dropped for a message that was too large, which asking again would only repeat.
    Overflowed,
    ForGood,
}

/// What a provider says of a call.
#[derive(Debug)]
pub enum Report {
    /// It has the call, and waits to be told to start it.
    Acknowledged,
    /// It has the call, and is running it already.
    Started,
    /// It has the call, and does not say which of those holds.
    Held,
    Note(Private<Note>),
    Done(ToolResult),
    /// It did not start the call, and won't. The sentence says why.
    NotRun(String),
    /// It had the call, and will give no answer. The sentence says why.
    BrokeOff(String),
    /// It has left so much unread that it was not sent the call.
    Stalled,
    /// It can't tell what became of the call.
    Lost,
}

/// News of a running call.
#[derive(Clone, Debug, PartialEq)]
pub enum Note {
    Progress {
        progress: f64,
        total: Option<f64>,
        message: Option<String>,
    },
    /// The person is being asked this.
    Asking(String),
    Answered,
}

/// What the router has decided.
#[derive(Debug)]
pub enum Effect<C> {
    Order(ProviderId, Order),
    Noted(CallId, Private<Note>),
    /// The call waits, with no time limit, until the person has answered.
    Ask(CallId, Consent, Request),
    /// Comes once for each [`Event::Call`], and once for each [`Event::Hold`].
    Ended {
        call: CallId,
        /// The provider that had it last, or else the one that it waited for.
        provider: Option<ProviderId>,
        app: Option<Rc<App>>,
        outcome: Result<ToolResult, Failure>,
        caller: C,
        /// The tab that answered has taken the place of the one that the session worked in.
        is_successor: bool,
    },
    /// The session's list may have changed, and its agent is to hear if it did.
    Announce(SessionId),
    /// What pages are told about the session has changed.
    Changed(SessionId),
    /// The session's [`Saved`](super::Saved) state may have changed.
    Save(SessionId),
    /// The session has made a call for the tab that claims it, or for one that may come to.
    CalledClaimant(SessionId),
    /// What `needs_claimant` says of the session may have changed.
    ClaimantNeeded(SessionId),
    /// An app's last known tools may have changed.
    Learned,
}

/// What a provider is to be told.
#[derive(Clone, Debug)]
pub enum Order {
    Call {
        call: CallId,
        tool: Rc<str>,
        args: Args,
        /// Running it late, or twice, does no harm.
        is_read: bool,
    },
    /// Run the call that it has acknowledged, unless it is running.
    Start(CallId),
    /// Report on this call, if it has ever had it.
    Recall(CallId),
    Cancel(CallId),
    Answer(CallId, bool),
    /// Another tab has claimed its session.
    Replaced,
}

/// A call that ended without a result.
#[derive(Clone, Debug, PartialEq)]
pub struct Failure {
    pub cause: Cause,
    /// It may have changed something.
    pub in_doubt: bool,
}

/// Why a call failed. `sentences` has the words for each.
#[derive(Clone, Debug, PartialEq)]
pub enum Cause {
    /// The provider's adapter has given this sentence, and nothing is added.
    Said(String),
    Cancelled,
    /// The person has cancelled it on the status page.
    Interrupted,
    Forbidden(Ban),
    /// Its answer is a question for the person, after which the agent calls again.
    Asked,
    UnknownTool,
    /// Only tabs that a call must name have the tool.
    OnlyByName,
    /// The tab that the call names, or that the session worked in, is not open.
    ClientGone,
    ClientLacksTool,
    /// Several tabs could take it.
    Ambiguous,
    /// The session has worked in so many apps that it can't tell whether it has in this one.
    Forgotten,
    /// No tab of the session's project is open. These are the addresses of its servers, once they are known.
    NoOwnTab(Option<Vec<Origin>>),
    /// The call is for the session's private tab, which is not open.
    NotOpened,
    NoPrivateTab(NoPrivateTab),
    /// While it waited, a claim or a move to another project changed what its name stands for.
    Rebound,
    /// The tool is known, but nothing of its app is there.
    Absent(Rc<App>),
    /// Its tab did not come within the grace.
    StayedAway,
    /// Too much was waiting for its provider already.
    Stalled,
    CutOff,
    Unloaded,
    Overflowed,
    Asleep,
    TimedOut,
    TooManyCalls,
    TooManyBytes,
    Stopped,
}
