//! The broker's sockets, ports, files, processes and timers. It turns them into the core's inputs,
//! and carries out the core's outputs.

pub mod addresses;
pub mod blocking;
mod broker;
pub mod browser;
pub mod call_log;
pub mod cellucid;
mod clock;
pub mod config;
pub mod control;
mod files;
mod follow;
pub mod holder;
pub mod in_place;
pub mod instance;
mod jobs;
mod link;
pub mod log;
mod open_files;
mod outbox;
pub mod pause;
pub mod ports;
pub mod process;
pub mod projects;
pub mod remote;
mod resting;
pub mod results;
pub mod serve;
pub mod servers;
pub mod silence;
pub mod store;
mod turns;
mod wake;
pub mod web;
pub mod wire;

#[allow(unsafe_code)]
pub mod os;
