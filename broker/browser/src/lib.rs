//! The *host*: a process of its own that holds one headless browser, with a tab for each session.
//!
//! It is apart from the broker so that the tabs outlive a broker. To the broker each tab is a
//! provider, on a connection of its own to the host's socket.

mod address;
mod bounds;
mod browser;
mod calls;
mod cdp;
mod gate;
mod host;
pub mod launch;
mod page;
mod requests;
pub mod site_data;
mod tab;
mod task;
mod tools;
mod watch;

#[allow(unsafe_code)]
mod os;

pub use self::host::serve;
