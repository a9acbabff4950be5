//! The core's state, apart from what each adapter keeps for itself.

use std::collections::{BTreeMap, HashMap, VecDeque};

use indexmap::IndexSet;

use super::activity::{Activity, Mark};
use super::loads::Loads;
use crate::comments::Comments;
use crate::json;
use crate::model::{
    ATTACHED, CallId, Now, Origin, ProviderId, Served, SessionId, SocketId, WorkingTree,
};
use crate::output::Output;
use crate::router::Event;
use crate::session::{Caller, Ending, Link, Router};

/// What the engine holds beside its adapters.
pub struct State {
    pub now: Now,
    /// The computer whose broker this one stands in for, while their link is down.
    pub absent_computer: Option<String>,
    pub router: Router,
    pub comments: Comments,
    pub sockets: BTreeMap<SocketId, Socket>,
    pub outputs: VecDeque<Output>,
    /// By their roots.
    pub trees: HashMap<String, WorkingTree>,
    /// Who has work left for a later input, the next first.
    pub behind: IndexSet<Peer>,
    pub activity: Activity,
    pub(super) loads: Loads,
    /// The socket of each provider that has one.
    pub(super) provider_sockets: HashMap<ProviderId, SocketId>,
    /// The secret that unguessable ids are made from, and how often it has been drawn on.
    pub(super) seed: String,
    pub(super) draws: u64,
}

/// The other end of a connection.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Peer {
    Agent(SessionId),
    Tab(SocketId),
}

/// A tab's WebSocket, whatever protocol it speaks.
pub struct Socket {
    /// The kind of its port.
    pub kind: &'static str,
    pub origin: Origin,
    pub port: u16,
    /// Where its page comes from: what had the port when it connected, until its load is known.
    pub served: Served,
    /// The extension speaks on it, for a site that the person has connected there.
    pub is_extension: bool,
    /// The extension has connected it only as a dev server's page, and not by its origin.
    pub needs_project: bool,
    /// The provider that it serves. What a socket without one reports does not count.
    pub provider: Option<ProviderId>,
    /// No earlier connection had its provider's id, so it can't be a duplicate of that tab.
    pub is_original: bool,
    /// Which load of its page it belongs to, if its protocol says.
    pub instance: Option<String>,
    /// How many bytes are on their way to it.
    pub backlog: usize,
    pub file_requests: usize,
    /// Once it has asked for its view, the mark that it was last told.
    pub mark: Option<Option<Mark>>,
}

impl State {
    /// `seed` is the secret that unguessable ids are made from.
    pub fn new(router: Router, seed: String, stored: json::Files) -> Self {
        Self {
            now: Now::default(),
            absent_computer: json::stored(stored, ATTACHED),
            router,
            comments: Comments::new(stored),
            sockets: BTreeMap::new(),
            outputs: VecDeque::new(),
            trees: HashMap::new(),
            behind: IndexSet::new(),
            activity: Activity::default(),
            loads: Loads::new(stored),
            provider_sockets: HashMap::new(),
            seed,
            draws: 0,
        }
    }

    pub fn tell(&mut self, event: Event<Caller>) {
        self.router.handle(self.now, event);
    }

    /// Tells the call log how a call is about to end.
    pub fn note_ending(&mut self, call: CallId, ending: Ending) {
        if let Some((_, caller)) = self.router.call_mut(call) {
            caller.ending = Some(ending);
        }
    }

    /// Changes a session's link, if the session is there.
    pub fn with_link(&mut self, id: SessionId, change: impl FnOnce(&mut Link)) {
        if let Some(session) = self.router.session_mut(id) {
            change(&mut session.link);
        }
    }
}
