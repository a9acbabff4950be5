//! One adapter for each kind of provider. An adapter turns its wire into the router's events and the
//! router's orders into its wire, and says how its kind differs in [`Traits`](crate::offer::Traits).
//!
//! This file is where a kind is registered.

mod activity;
mod adapter;
pub mod browser;
pub mod cellucid;
pub mod comment_box;
mod context;
pub mod hub;
mod loads;
mod message;
mod page;
pub mod rawgrid;
pub mod relay;
mod request;
mod state;

use std::ops::RangeInclusive;
use std::path::PathBuf;

pub use self::activity::Mark;
pub use self::adapter::{Adapter, Listener, Protocol, Verdict};
pub use self::context::Context;
pub use self::message::Message;
pub use self::request::{PageRequest, Purpose};
pub use self::state::{Peer, State};

/// The kind whose pages scan the session ports.
pub const ON_SESSION_PORTS: &str = rawgrid::KIND;

/// The kinds that `--only` and the rules have a word for. Others go by their origins.
pub const NAMED_KINDS: [&str; 2] = [rawgrid::KIND, cellucid::KIND];

/// Every adapter.
pub struct Adapters {
    pub rawgrid: rawgrid::Rawgrid,
    hub: hub::Hub,
    pub boxes: comment_box::CommentBoxes,
    relay: relay::Relay,
    pub cellucid: cellucid::Cellucid,
    pub browser: browser::Browser,
}

/// I/O that an adapter needs beside WebSockets.
#[derive(Debug)]
pub enum Job {
    Cellucid(cellucid::Job),
}

/// How a [`Job`] went.
#[derive(Debug)]
pub enum JobDone {
    Cellucid(cellucid::Done),
}

impl Adapters {
    pub fn new(
        stored: crate::json::Files,
        session_ports: RangeInclusive<u16>,
        pid: u32,
        user_home: Option<PathBuf>,
    ) -> Self {
        Self {
            rawgrid: rawgrid::Rawgrid::new(session_ports, stored),
            hub: hub::Hub,
            boxes: comment_box::CommentBoxes {
                tools: crate::comments::definitions(),
            },
            relay: relay::Relay::new(stored, pid),
            cellucid: cellucid::Cellucid::new(user_home),
            browser: browser::Browser::default(),
        }
    }

    /// Those that keep something for each session.
    pub fn all(&self) -> [&dyn Adapter; 2] {
        [&self.rawgrid, &self.cellucid]
    }

    pub fn all_mut(&mut self) -> [&mut dyn Adapter; 2] {
        [&mut self.rawgrid, &mut self.cellucid]
    }

    /// The one that answers on the ports of this kind.
    pub fn listener(&mut self, kind: &str) -> Option<&mut dyn Listener> {
        match kind {
            rawgrid::KIND => Some(&mut self.rawgrid),
            hub::KIND => Some(&mut self.hub),
            comment_box::KIND => Some(&mut self.boxes),
            relay::KIND => Some(&mut self.relay),
            _ => None,
        }
    }

    /// The next job that any adapter has.
    pub fn next_job(&mut self) -> Option<Job> {
        self.cellucid.next_job().map(Job::Cellucid)
    }

    /// Gives an outcome to the adapter that asked for it.
    pub fn job_done(&mut self, cx: &mut Context, done: JobDone) {
        match done {
            JobDone::Cellucid(done) => self.cellucid.job_done(cx, done),
        }
    }
}
