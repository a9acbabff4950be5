//! The JSON that opens and closes a link.

use std::collections::BTreeMap;
use std::io::{self, Write};

use interprocess::local_socket::Stream;
use serde::{Deserialize, Serialize};

use crate::frame::{self, Frame, Seq};
use crate::{VERSION, is_newer};

/// The oldest and the newest link version that this release speaks.
pub const LINK_VERSIONS: [u32; 2] = [1, 1];

/// All that the broker learns of the environment, which holds the agent's API keys.
pub const SHARED_VARIABLES: [&str; 6] = [
    "CELLUCID_AGENTS_DIR",
    "CI",
    "CLAUDE_PROJECT_DIR",
    "HOME",
    "LOCALAPPDATA",
    "XDG_CACHE_HOME",
];

#[derive(Debug, Serialize, Deserialize)]
pub struct Greeting {
    pub link: [u32; 2],
    pub version: String,
    /// Absent when the `tabmux` command connects.
    pub session: Option<SessionHello>,
}

/// What only the shim knows about its session.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct SessionHello {
    pub id: String,
    pub pid: u32,
    pub cwd: String,
    /// Milliseconds since the Unix epoch.
    pub started_at: u64,
    /// Whether the shim has a controlling terminal.
    pub terminal: bool,
    pub env: BTreeMap<String, String>,
    pub flags: Flags,
}

/// The shim's flags as they were typed. The broker checks their values.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Flags {
    pub allow_origins: Vec<String>,
    pub only: Vec<String>,
    pub fixed_tools: bool,
    pub read_only: bool,
    pub viewer: Option<String>,
    pub open: Option<String>,
    /// An absolute path.
    pub project: Option<String>,
    /// The session belongs to the `tabmux` command, and so takes no session port.
    pub cli: bool,
}

#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Admission {
    Welcome(Welcome),
    /// With `retry`, the same shim may be welcome a moment later.
    Refused {
        reason: String,
        retry: bool,
    },
}

#[derive(Debug, Serialize, Deserialize)]
pub struct Welcome {
    pub link: u32,
    pub version: String,
    pub pid: u32,
    /// A service manager runs this broker, so no shim may replace it.
    pub managed: bool,
    /// Repeats [`Flags::read_only`]. A running 0.2.0 shim with that flag gives up without it.
    #[serde(
        default,
        rename = "readOnly",
        skip_serializing_if = "std::ops::Not::not"
    )]
    pub read_only: bool,
    /// Set by a bridge, which stands in for the broker of the computer with this name.
    #[serde(
        default,
        rename = "attachedTo",
        skip_serializing_if = "Option::is_none"
    )]
    pub attached_to: Option<String>,
}

impl Welcome {
    /// Fails if the broker is of an earlier release than this program, which must then not use it.
    pub fn check_version(&self) -> io::Result<()> {
        if !is_newer(VERSION, &self.version) {
            return Ok(());
        }
        Err(io::Error::other(format!(
            "broker {} is running, but this is {VERSION}; run `tabmux restart`",
            self.version
        )))
    }
}

/// A shim's note on the viewer that it opened.
#[derive(Debug, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum ViewerNews {
    /// It did not start, or has ended, for this reason. Any further lines are the end of its output.
    Exited(String),
}

/// How a broker leaves when it has the time.
#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Farewell {
    /// It was told to stop: start no other until the agent asks for something.
    pub stopped: bool,
    /// The unsettled lines that it acted on. It never touched the others.
    pub seen: Vec<Seq>,
}

/// Opens a link. A session also presents its checkpoint, which is empty at first.
///
/// This waits for as long as the broker takes. Named pipes have no time-outs, so a caller that
/// must not hang watches from another thread.
pub fn greet(mut link: &Stream, session: Option<(&SessionHello, &[u8])>) -> io::Result<Admission> {
    let greeting = Greeting {
        link: LINK_VERSIONS,
        version: VERSION.to_owned(),
        session: session.map(|(hello, _)| hello.clone()),
    };
    let mut opening = Frame::Greeting(&serde_json::to_vec(&greeting)?).encode();
    if let Some((_, checkpoint)) = session {
        opening.extend(Frame::Checkpoint(checkpoint).encode());
    }
    link.write_all(&opening)?;
    let body = frame::read_body(&mut link)?;
    match Frame::decode(&body)? {
        Frame::Admission(json) => Ok(serde_json::from_slice(json)?),
        _ => Err(io::Error::new(
            io::ErrorKind::InvalidData,
            "the broker did not answer the greeting",
        )),
    }
}
