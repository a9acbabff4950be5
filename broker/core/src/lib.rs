//! All that the broker decides. Inputs and the time go in, and outputs and the next deadline come out.
//!
//! Nothing here touches a file, a socket, a process or a clock. `docs/architecture.md` is the map.

pub mod adapters;
pub mod comments;
pub mod delivery;
pub mod engine;
pub mod files;
#[doc(hidden)]
pub mod fuzz;
pub mod intake;
pub mod json;
mod mcp;
pub mod model;
pub mod offer;
pub mod output;
pub mod policy;
pub mod router;
pub mod rules;
pub mod sentences;
pub mod session;
pub mod status;
pub mod text;
pub mod tool;
