//! What the core has the daemon do.

use bytes::Bytes;

use crate::delivery::Delivery;
use crate::files::{FileRequest, Readable};
use crate::json::Private;
use crate::model::{CallId, Project, SessionId, SocketId, TabSpec};
use crate::status::CallRecord;

/// One thing to do. None may be waited for: where there is an answer, it comes back as an input.
#[derive(Debug)]
pub enum Output {
    /// Write these bytes to a session's link.
    ToShim(SessionId, Private<Bytes>),
    /// The link has had its farewell, and gets nothing more.
    CloseLink(SessionId),
    /// End the link at once, whatever is unread or unwritten, as its machine holds too much.
    HangUp(SessionId),
    /// Send this JSON as a text message.
    ToTab(SocketId, Private<Bytes>),
    CloseSocket(SocketId),
    /// Connect this tab of the host, which is started if need be.
    OpenPrivateTab(TabSpec),
    /// Listen on a session port, or stop.
    Listen(u16, bool),
    /// Read the ancestors of this session's shim, which has this pid.
    FindAncestors(SessionId, u32),
    /// Look up a folder's project, and perhaps the parent of the process with this pid.
    FindProject {
        session: SessionId,
        folder: String,
        parent_of: Option<u32>,
    },
    /// Find which of these sessions' shims, each given by its pid, have ended.
    FindEndedShims(Vec<(SessionId, u32)>),
    /// Find the origins of the servers that run in a project, for a call's refusal or for `client_status`.
    FindServers(CallId, Project),
    /// [Prepare](Delivery::prepare) an answer on another thread.
    Prepare(CallId, Private<Delivery>),
    /// Answer a tab's request from inside the first of these folders that is fit for it, or refuse it with this sentence.
    ReadFile(
        SocketId,
        Result<Vec<Readable>, &'static str>,
        Private<FileRequest>,
    ),
    /// Replace a file in the state folder.
    Store(&'static str, Private<String>),
    /// Replace the comments' file there, and wait for the disk.
    StoreComments(&'static str, Private<String>),
    /// Add to the end of a file that has been stored.
    Append(&'static str, Private<String>),
    /// Start an idle agent on its comments.
    Wake(Wake),
    /// For the call log.
    CallEnded(CallRecord),
}

/// How an agent is woken. What it is told is always [the same](tabmux_proto::WAKE).
#[derive(Debug)]
pub enum Wake {
    /// Claude Code's hook ends, which has been waiting for the agent with this pid.
    Hook(u32),
    /// `codex queue` is run, as the program with this pid.
    Queue {
        session: SessionId,
        pid: u32,
        thread: String,
    },
}
