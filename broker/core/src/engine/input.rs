//! What the daemon tells the core.

use bytes::Bytes;

use crate::adapters::{JobDone, Message};
use crate::delivery::Prepared;
use crate::json::Private;
use crate::model::host::Process;
use crate::model::{CallId, Machine, Origin, Project, SessionId, SocketId, WorkingTree};
use crate::policy::Policy;
use crate::router::Leaving;
use crate::status::Approval;

/// Something that has happened outside.
#[derive(Debug)]
pub enum Input {
    /// The bodies of the frames that have arrived together on a session's link. With none, it only gets its next step.
    FromShim(SessionId, Private<Vec<Bytes>>),
    /// The frames that are being read from another machine's session will come to this many bytes.
    Arriving(SessionId, usize),
    /// This many more bytes have been written to the link.
    LinkWritten(SessionId, usize),
    LinkClosed(SessionId),
    /// The shim's ancestors, the nearest first.
    Ancestors(SessionId, Private<Vec<Process>>),
    /// A folder's project. `parent` is the pid of the shim's parent and its working directory, if that was asked for.
    ProjectFound {
        session: SessionId,
        folder: String,
        project: Option<Project>,
        parent: Option<(u32, String)>,
    },
    /// The agent that a session follows has this working directory now.
    AgentMoved(SessionId, String),
    /// This folder is in another project now: it has become a repository, or its worktree was added again.
    ProjectChanged(String),
    /// The daemon is looking up where a page comes from, so a tab may be about to connect.
    LookUpBegan,
    /// One for each [`Input::LookUpBegan`], after the page has been admitted or has gone.
    LookUpEnded,
    /// The working tree of each project in use, by its root.
    WorkingTrees(Private<Vec<(String, WorkingTree)>>),
    ServersFound(CallId, Vec<Origin>),
    /// What [`Message::read`] made of a tab's message.
    FromTab(SocketId, Private<anyhow::Result<Message>>),
    /// This many more bytes have been written to the socket.
    SocketWritten(SocketId, usize),
    /// The socket is being pinged.
    Heartbeat(SocketId),
    SocketClosed(SocketId, Leaving),
    /// One for each [`Output::OpenPrivateTab`](crate::output::Output::OpenPrivateTab), after the tab's first message.
    PrivateTabOpened(String, Result<(), String>),
    /// The JSON of a [`FileAnswer`](crate::files::FileAnswer).
    FileRead(SocketId, Private<Bytes>),
    /// The sessions of an [`Output::FindEndedShims`](crate::output::Output::FindEndedShims) whose shims have ended.
    ShimsEnded(Vec<SessionId>),
    /// Another program holds this session port.
    PortBusy(u16),
    /// What became of an [`Output::Prepare`](crate::output::Output::Prepare).
    Prepared(CallId, Private<Prepared>),
    /// One for each [`Output::StoreComments`](crate::output::Output::StoreComments), in their order.
    CommentsWritten {
        has_failed: bool,
    },
    /// The hook of the agent with this pid has begun to wait, or has gone.
    Hook(u32, bool),
    /// `codex queue` did not take a message for this session.
    WakeFailed(SessionId),
    /// The person has decided something.
    Policy(Policy),
    /// `tabmux attach` has begun to run for the machine of this name, or has ended.
    Machine(String, Option<Machine>),
    /// The person has cancelled a call.
    Interrupt(CallId),
    /// The person takes back a yes for the rest of a session.
    Withdraw(SessionId, Approval),
    /// The person has dismissed a comment on the status page.
    Dismiss(u32),
    JobDone(JobDone),
    /// Hand nothing more over, and let running changes finish. If `stopped`, no successor is wanted
    /// until an agent asks for something.
    Depart {
        stopped: bool,
    },
    /// Let go of every tab and session.
    Leave,
    /// The deadline has come. One tick does one short step of what is due, so it may come again at once.
    Tick,
}
