//! Tools and their results as providers give them, checked so that no provider can break a session.

mod definition;
pub mod pictures;
mod result;
mod schema;
pub mod shape;
#[cfg(test)]
mod tests;

pub use definition::{Problem, Tool, Tools, Vetted, find, vet};
pub use result::{TextBlock, ToolResult};
