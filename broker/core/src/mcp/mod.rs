//! MCP, as spoken with one agent: JSON-RPC and the five revisions.
//!
//! Lines go in, and out come lines for the agent and [`Action`]s for the engine.

pub mod builtin;
mod content;
mod conversation;
mod envelope;
mod line;
mod list;
mod messages;
mod methods;
mod notifications;
mod questions;
mod revision;
mod roots;
mod rpc;
mod wanted;

pub use self::conversation::{Action, Conversation, Memory, Reply};
pub use self::envelope::Envelope;
pub use self::line::Line;
pub use self::list::{Listing, Renderer, definitions};
pub use self::messages::Agent;
pub use self::questions::Asking;
pub use self::rpc::same_id;
pub use self::wanted::Wanted;
