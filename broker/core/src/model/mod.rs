//! The things that the rest of the broker talks about.

mod agent;
mod app;
pub mod evidence;
pub mod host;
mod ids;
mod machine;
mod origin;
mod private_tab;
mod project;

use std::time::Duration;

pub use self::agent::AgentProcess;
pub use self::app::{App, Source};
pub use self::ids::{CallId, ProviderId, SessionId, SocketId};
pub use self::machine::{ATTACHED, Machine, Whereabouts};
pub use self::origin::Origin;
pub use self::private_tab::TabSpec;
pub use self::project::{Doubt, Location, Project, Served, Server, WorkingTree};

/// The time, as the core is told it.
#[derive(Clone, Copy, Debug, Default)]
pub struct Now {
    /// Running time, which deadlines are measured in.
    pub elapsed: Duration,
    /// Time since the Unix epoch, which is shown, and compared with what earlier brokers saw.
    pub wall: Duration,
}
