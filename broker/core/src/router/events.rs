//! All that goes into the router and all that comes out.

use std::ops::RangeInclusive;
use std::rc::Rc;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::Saved;
use crate::json::{Args, Private};
use crate::model::host::HostKind;
use crate::model::{
    App, CallId, Machine, Origin, ProjectTab, ProviderId, Served, SessionId, Source,
};
use crate::policy::{Place, Policy, Scope};
use crate::rules::{Action, Ban, Subject};
use crate::tool::{Problem, ToolResult, Tools};

/// What stays the same for a broker's life.
#[derive(Clone, Debug)]
pub struct Settings {
    pub ports: RangeInclusive<u16>,
    pub grace: Duration,
    pub call_timeout: Duration,
    /// Names that no provider's tool may be listed under.
    pub reserved: Vec<Rc<str>>,
    /// The family whose pages scan the ports, and claim the session that is calling tools.
    pub summoned: Source,
}

/// How one kind of provider differs from the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traits {
    /// Calls wait for it during the grace.
    pub awaited: bool,
    /// A read that was cut off may be sent again.
    pub repeats_reads: bool,
    /// It can say what became of a call that was cut off.
    pub remembers_calls: bool,
    /// It confirms each call, and then waits to be told to start it.
    pub acknowledges: bool,
    pub times_out: bool,
    /// Sessions move by themselves to its app's newest ready provider, and list only that one's tools.
    pub followed: bool,
    /// The person has let it in elsewhere than in the config, which can only deny it.
    pub vouched: bool,
}

impl Traits {
    pub const NONE: Self = Self {
        awaited: false,
        repeats_reads: false,
        remembers_calls: false,
        acknowledges: false,
        times_out: false,
        followed: false,
        vouched: false,
    };

    /// What every tab has.
    pub const TAB: Self = Self {
        awaited: true,
        repeats_reads: true,
        times_out: true,
        ..Self::NONE
    };
}

/// A provider's account of itself. Each one replaces the last.
#[derive(Clone)]
pub struct Offer {
    pub id: ProviderId,
    pub app: Rc<App>,
    pub traits: Traits,
    pub claim: Option<SessionId>,
    pub tools: Tools,
    pub aliases: Vec<String>,
    /// False while it takes calls but has no page to run them in.
    pub ready: bool,
    /// Higher is newer.
    pub started: i64,
    pub origin: Option<Origin>,
    pub project: Option<Rc<ProjectTab>>,
    pub served: Served,
    /// The id that the same browser tab had while it showed another project's page.
    pub former: Option<ProviderId>,
    /// What the person has chosen for its changes. A rule can only be stricter.
    pub changes: Action,
    // The rest is only ever shown.
    pub kind: &'static str,
    pub title: Option<String>,
    pub url: Option<String>,
    pub problems: Vec<Problem>,
}

/// The log gets what routing goes by, and no title or address.
impl std::fmt::Debug for Offer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            id,
            app,
            project,
            claim,
            ready,
            tools,
            ..
        } = self;
        write!(
            f,
            "{id:?} of {app:?} in {project:?}, claim: {claim:?}, ready: {ready}, tools: {}",
            tools.len()
        )
    }
}

impl Offer {
    /// A shared provider that is ready, and has no tools yet.
    pub fn new(kind: &'static str, id: ProviderId, app: App, traits: Traits) -> Self {
        Self {
            id,
            app: app.into(),
            traits,
            claim: None,
            tools: Tools::default(),
            aliases: Vec::new(),
            ready: true,
            started: 0,
            kind,
            origin: None,
            project: None,
            served: Served::Elsewhere,
            former: None,
            changes: Action::Allow,
            title: None,
            url: None,
            problems: Vec::new(),
        }
    }

    /// A call of one of its tools, as the rules see it.
    pub fn subject<'a>(&'a self, tool: &'a str, is_change: bool) -> Subject<'a> {
        Subject {
            family: &self.app.family,
            origin: self.origin.as_ref(),
            tool,
            is_change,
            changes: self.changes,
        }
    }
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
    /// A call that names no tab, and that no one has seen yet.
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
pub enum Event<C> {
    SessionOpened(SessionId, Scope, Private<Option<Box<Saved>>>),
    SessionClosed(SessionId),
    /// The session is in this project, or in none.
    Located(SessionId, Place),
    /// The session's agent takes no longer names than this.
    NamesAtMost(SessionId, usize),
    HostFound(SessionId, HostKind),
    /// A tool that the broker answers itself was called. `wants_tab` earns the session a port.
    BuiltinCalled {
        session: SessionId,
        wants_tab: bool,
    },
    Call(CallId, Request, C),
    /// Keep a call that has its outcome, but can't be answered yet, until it is finished or cancelled.
    Hold(CallId, C),
    Finish(CallId, Result<ToolResult, Failure>),
    /// End a call without a result, and stop it in its tab.
    Fail(CallId, Cause),
    /// The person's answer to an [`Effect::Ask`] or a [`Note::Asking`].
    Answer(CallId, Answer),
    /// The person lets this session run this from now on.
    Consented(SessionId, Consent),
    /// Another tab is taking this id, so what the person let the session run there ends.
    Revoked(SessionId, ProviderId),
    Offered(Offer),
    /// The tools that a provider has for one session.
    OfferedTo(ProviderId, SessionId, Tools),
    Left(ProviderId, Leaving),
    Reported(ProviderId, CallId, Report),
    Policy(Policy),
    /// `tabmux attach` has begun to run for the machine of this name, or has ended.
    Machine(String, Option<Machine>),
    /// A page was told which session has this port.
    PortSeen(u16),
    /// Another program holds this port.
    PortRefused(u16),
    /// Hand nothing more over, as the broker is about to leave.
    Drain,
    /// End every call, as no broker will follow.
    Stop,
    Tick,
}

/// How a provider went.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Leaving {
    /// The connection is gone, and the page may still be there.
    Dropped,
    /// The page reloaded or navigated, and so has forgotten its calls.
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
    /// It has the call, and does not say which of those holds, as 0.1.0's pages don't.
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
    /// Comes exactly once for each call.
    Ended {
        call: CallId,
        provider: Option<ProviderId>,
        outcome: Result<ToolResult, Failure>,
        caller: C,
    },
    /// The session's list may have changed, and its agent is to hear if it did.
    Announce(SessionId),
    /// What pages are told about the session has changed.
    Changed(SessionId),
    /// The session's [`Saved`] state may have changed.
    Save(SessionId),
    /// Close the port's sockets, and listen on it if a session has it now.
    Lend(u16),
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
    /// The provider's adapter has said it all.
    Said(String),
    Cancelled,
    /// The person has cancelled it on the status page.
    Interrupted,
    Forbidden(Ban),
    /// Its answer is a question for the person, after which the agent calls again.
    Asked,
    UnknownTool,
    /// The tab that the call names, or that the session worked in, is not open.
    ClientGone,
    ClientLacksTool,
    /// Several tabs could take it.
    Ambiguous,
    /// The session has worked in so many apps that it can't tell whether it has in this one.
    Forgotten,
    /// No tab of the session's project is open. These are the ports of its servers, once they are known.
    NoOwnTab(Option<Vec<u16>>),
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
