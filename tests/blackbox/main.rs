//! Scenarios on the real binaries, over real pipes and sockets.

#[path = "../harness/mod.rs"]
mod harness;

mod admission;
mod agents;
mod asking;
mod call_log;
mod commands;
mod crashes;
mod doctor;
mod extension;
mod files;
mod floods;
#[cfg(unix)]
mod hangs;
mod hub;
mod lasting;
mod limits;
mod opening;
mod pages;
mod ports;
mod processes;
#[cfg(unix)]
mod projects;
mod rawgrid;
mod remote;
#[cfg(unix)]
mod remote_memory;
#[cfg(unix)]
mod remote_trust;
mod results;
mod rules;
mod schema;
mod setup;
#[cfg(target_os = "linux")]
mod soak;
mod stored;
#[cfg(unix)]
mod unix;
mod upgrades;
mod viewers;
mod viewers_asking;
mod viewers_finding;
#[cfg(unix)]
mod wake_hook;
mod wrong_tab;

use schema::check as check_message;
