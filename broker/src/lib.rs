//! The tabmux broker and its command line. `docs/architecture.md` is the map.

pub mod cli;
#[cfg(any(test, fuzzing))]
pub mod fuzz;

mod broker;
mod config;
mod daemon;
mod host;
mod json;
mod link;
mod mcp;
mod origin;
mod outbox;
mod process;
mod project;
mod providers;
mod registration;
mod router;
mod service;
mod status;
mod store;
mod text;
mod tool;
mod web;

#[allow(unsafe_code)]
mod os;
