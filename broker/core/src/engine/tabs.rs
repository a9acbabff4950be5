//! The open WebSockets with their protocols, and the origins that wait to be let in.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use indexmap::IndexMap;

use crate::adapters::{
    Adapters, Message, ON_SESSION_PORTS, PageRequest, Protocol, Purpose, State, Verdict,
    comment_box,
};
use crate::model::{Origin, Server, SessionId, SocketId};
use crate::policy::Policy;
use crate::router::{Event, Leaving, Order};

const MAX_TABS: usize = 1024;
/// Only this many of a socket's bad messages are logged, so that a page can't fill the log.
const MAX_COMPLAINTS: u32 = 20;
/// Any site can put itself on the waiting list, so it is short and forgets those that stop asking.
const MAX_WAITING: usize = 32;
const FORGET_AFTER: Duration = Duration::from_secs(300);

/// How a page's request is answered.
pub enum Admission {
    Refused,
    /// The broker is at its limit of tabs.
    Full,
    /// The page is let in. This is the JSON for `/hello`.
    Hello(Vec<u8>),
    /// Its socket counts as open from now, with this subprotocol if any.
    Socket(Option<&'static str>),
    /// Only a WebSocket is served here.
    NeedsSocket,
}

#[derive(Clone, Copy)]
struct Asked {
    at: Duration,
    is_dev_server: bool,
}

/// The protocols of the open sockets, and the waiting list.
#[derive(Default)]
pub struct Tabs {
    /// Each socket's protocol, and how many of its messages were ignored.
    open: BTreeMap<SocketId, (Box<dyn Protocol>, u32)>,
    /// When each refused origin last asked, in the order of their first asking.
    waiting: IndexMap<Origin, Asked>,
}

impl Tabs {
    pub fn admit(
        &mut self,
        state: &mut State,
        adapters: &mut Adapters,
        request: PageRequest,
    ) -> Admission {
        let listener = adapters.listener(request.kind);
        let is_full = state.sockets.len() >= MAX_TABS;
        match (
            listener.map_or(Verdict::Refuse, |it| it.answer(&mut state.lend(), &request)),
            &request.purpose,
        ) {
            // The extension tries every page on loopback, and none of those has asked to be let in.
            (Verdict::Refuse, _) if request.is_extension => Admission::Refused,
            (Verdict::Refuse, _) => {
                let server = request.served.server().filter(|it| it.is_dev_server());
                if let Some(Server { project, .. }) = server {
                    state.tell(Event::Refused(request.origin.clone(), project.clone()));
                }
                self.note_refused(state, request.origin, server.is_some());
                Admission::Refused
            }
            (Verdict::NotNow, _) => Admission::Refused,
            (Verdict::Hello(json), _) => Admission::Hello(json),
            (Verdict::Socket(..), _) if is_full => Admission::Full,
            (Verdict::Socket(protocol, subprotocol), &Purpose::Socket(id, _)) => {
                self.open(state, id, request, protocol);
                Admission::Socket(subprotocol)
            }
            (Verdict::Socket(..), _) => Admission::NeedsSocket,
        }
    }

    pub fn open(
        &mut self,
        state: &mut State,
        id: SocketId,
        request: PageRequest,
        mut protocol: Box<dyn Protocol>,
    ) {
        state.lend().open_socket(id, request);
        protocol.greet(&mut state.lend(), id);
        self.open.insert(id, (protocol, 0));
    }

    /// The socket's protocol, unless the core has closed the socket.
    fn protocol(
        &mut self,
        state: &State,
        socket: SocketId,
    ) -> Option<&mut (Box<dyn Protocol>, u32)> {
        self.open
            .get_mut(&socket)
            .filter(|_| state.sockets.contains_key(&socket))
    }

    pub fn receive(&mut self, state: &mut State, socket: SocketId, message: Result<Message>) {
        let Some((protocol, complaints)) = self.protocol(state, socket) else {
            return;
        };
        let origin = state.sockets[&socket].origin.clone();
        if let Err(error) =
            message.and_then(|message| protocol.receive(&mut state.lend(), socket, message))
            && *complaints < MAX_COMPLAINTS
        {
            *complaints += 1;
            tracing::warn!("ignored a message from a tab of {origin}: {error:#}");
        }
    }

    pub fn order(&mut self, state: &mut State, socket: SocketId, order: Order) {
        if let Order::Replaced = order {
            state.lend().disown(socket);
        }
        if let Some((protocol, _)) = self.protocol(state, socket) {
            protocol.order(&mut state.lend(), socket, order);
        }
    }

    pub fn catch_up(&mut self, state: &mut State, socket: SocketId) {
        if let Some((protocol, _)) = self.protocol(state, socket) {
            protocol.catch_up(&mut state.lend(), socket);
        }
    }

    pub fn heartbeat(&mut self, state: &mut State, socket: SocketId) {
        if let Some((protocol, _)) = self.protocol(state, socket) {
            protocol.heartbeat(&mut state.lend(), socket);
        }
    }

    /// The session has begun, changed or ended.
    pub fn session_changed(&mut self, state: &mut State, id: SessionId) {
        for (&socket, (protocol, _)) in &mut self.open {
            if state.sockets.contains_key(&socket) {
                protocol.session_changed(&mut state.lend(), socket, id);
            }
        }
    }

    pub fn closed(&mut self, state: &mut State, socket: SocketId, how: Leaving) {
        self.open.remove(&socket);
        state.lend().close_socket(socket, how);
    }

    /// Closes the sockets that the new policy would not let in.
    pub fn set_policy(&mut self, state: &mut State, policy: Policy) {
        if *state.router.policy() == policy {
            return;
        }
        state.tell(Event::Policy(policy));
        for (&id, (protocol, _)) in &mut self.open {
            if state.sockets.contains_key(&id) && !protocol.is_admitted(&state.lend(), id) {
                protocol.evict(&mut state.lend(), id);
                state.lend().close_socket(id, Leaving::ForGood);
            }
        }
    }

    fn note_refused(&mut self, state: &State, origin: Origin, is_dev_server: bool) {
        if is_undecided(state, &origin) {
            self.waiting.insert(
                origin,
                Asked {
                    at: state.now.elapsed,
                    is_dev_server,
                },
            );
        }
        if self.waiting.len() > MAX_WAITING {
            let stalest = self
                .waiting
                .values()
                .enumerate()
                .min_by_key(|(_, asked)| asked.at)
                .map_or(0, |(at, _)| at);
            self.waiting.shift_remove_index(stalest);
        }
    }

    /// The origins that have asked lately and that the person has not decided on, each with whether
    /// it is a dev server's.
    pub fn waiting<'a>(&'a self, state: &'a State) -> IndexMap<&'a Origin, bool> {
        let is_open = |asked: &Asked| {
            state.now.elapsed < asked.at + FORGET_AFTER
                && !(asked.is_dev_server && state.router.policy().allows_dev_servers)
        };
        let refused = self
            .waiting
            .iter()
            .filter(|(_, asked)| is_open(asked))
            .map(|(origin, asked)| (origin, asked.is_dev_server));
        // These were let in for an earlier load of their origin.
        let unplaced = state.sockets.values().filter(|socket| {
            !socket.served.may_be_dev_server()
                && ![ON_SESSION_PORTS, comment_box::KIND].contains(&socket.kind)
        });
        let unplaced = unplaced
            .filter(|socket| {
                !socket.is_extension && state.router.policy().may_trust(&socket.origin)
            })
            .map(|socket| (&socket.origin, false));
        refused
            .chain(unplaced)
            .filter(|(origin, _)| is_undecided(state, origin))
            .collect()
    }
}

fn is_undecided(state: &State, origin: &Origin) -> bool {
    !state.router.policy().denied.contains(origin) && !state.router.approves(origin)
}
