//! The open WebSockets with their protocols, and the origins that wait to be let in.

use std::collections::BTreeMap;
use std::time::Duration;

use anyhow::Result;
use indexmap::IndexMap;

use crate::adapters::{Adapters, Context, Message, PageRequest, Protocol, Purpose, Verdict};
use crate::model::{Origin, SessionId, SocketId};
use crate::output::Output;
use crate::policy::Policy;
use crate::router::{Event, Leaving, Order};

const MAX_TABS: usize = 1024;
/// A page that has this much wrong has been heard, and must not fill the log.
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
        cx: &mut Context,
        adapters: &mut Adapters,
        request: PageRequest,
    ) -> Admission {
        let adapter = adapters
            .all_mut()
            .into_iter()
            .find(|adapter| adapter.kind() == request.kind);
        let is_full = cx.sockets.len() >= MAX_TABS;
        match (
            adapter.map_or(Verdict::Refuse, |adapter| adapter.answer(cx, &request)),
            &request.purpose,
        ) {
            (Verdict::Refuse, _) => {
                let is_dev_server = request
                    .served
                    .server()
                    .is_some_and(|server| server.is_dev_server());
                self.note_refused(cx, request.origin, is_dev_server);
                Admission::Refused
            }
            (Verdict::NotNow, _) => Admission::Refused,
            (Verdict::Hello(json), _) => Admission::Hello(json),
            (Verdict::Socket(..), _) if is_full => Admission::Full,
            (Verdict::Socket(mut protocol, subprotocol), &Purpose::Socket(id, _)) => {
                cx.open_socket(id, request);
                protocol.greet(cx, id);
                self.open.insert(id, (protocol, 0));
                Admission::Socket(subprotocol)
            }
            (Verdict::Socket(..), _) => Admission::NeedsSocket,
        }
    }

    /// The socket's protocol, unless the core has closed the socket.
    fn protocol(
        &mut self,
        cx: &Context,
        socket: SocketId,
    ) -> Option<&mut (Box<dyn Protocol>, u32)> {
        self.open
            .get_mut(&socket)
            .filter(|_| cx.sockets.contains_key(&socket))
    }

    pub fn receive(&mut self, cx: &mut Context, socket: SocketId, message: Result<Message>) {
        let Some((protocol, complaints)) = self.protocol(cx, socket) else {
            return;
        };
        let origin = cx.sockets[&socket].origin.clone();
        if let Err(error) = message.and_then(|message| protocol.receive(cx, socket, message))
            && *complaints < MAX_COMPLAINTS
        {
            *complaints += 1;
            tracing::warn!("ignored a message from a tab of {origin}: {error:#}");
        }
    }

    pub fn order(&mut self, cx: &mut Context, socket: SocketId, order: Order) {
        if let Order::Replaced = order {
            cx.disown(socket);
        }
        if let Some((protocol, _)) = self.protocol(cx, socket) {
            protocol.order(cx, socket, order);
        }
    }

    pub fn catch_up(&mut self, cx: &mut Context, socket: SocketId) {
        if let Some((protocol, _)) = self.protocol(cx, socket) {
            protocol.catch_up(cx, socket);
        }
    }

    pub fn heartbeat(&mut self, cx: &mut Context, socket: SocketId) {
        if let Some((protocol, _)) = self.protocol(cx, socket) {
            protocol.heartbeat(cx, socket);
        }
    }

    /// The session has begun, changed or ended.
    pub fn session_changed(&mut self, cx: &mut Context, id: SessionId) {
        for (&socket, (protocol, _)) in &mut self.open {
            if cx.sockets.contains_key(&socket) {
                protocol.session_changed(cx, socket, id);
            }
        }
    }

    pub fn closed(&mut self, cx: &mut Context, socket: SocketId, how: Leaving) {
        self.open.remove(&socket);
        cx.close_socket(socket, how);
    }

    /// A session port has changed hands, so the pages on it are looking at the wrong session.
    pub fn port_moved(&mut self, cx: &mut Context, port: u16) {
        cx.outputs
            .push_back(Output::Listen(port, cx.router.holder_of(port).is_some()));
        for &id in self.open.keys() {
            if cx
                .sockets
                .get(&id)
                .is_some_and(|socket| socket.port == port)
            {
                cx.close_socket(id, Leaving::Dropped);
            }
        }
    }

    /// Closes the sockets that the new policy would not let in.
    pub fn set_policy(&mut self, cx: &mut Context, policy: Policy) {
        if *cx.router.policy() == policy {
            return;
        }
        cx.tell(Event::Policy(policy));
        for (&id, (protocol, _)) in &mut self.open {
            if cx
                .sockets
                .get(&id)
                .is_some_and(|socket| !protocol.is_admitted(cx, socket))
            {
                protocol.evict(cx, id);
                cx.close_socket(id, Leaving::ForGood);
            }
        }
    }

    fn note_refused(&mut self, cx: &Context, origin: Origin, is_dev_server: bool) {
        if is_undecided(cx, &origin) {
            self.waiting.insert(
                origin,
                Asked {
                    at: cx.now.elapsed,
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
    pub fn waiting<'a>(&'a self, cx: &'a Context) -> IndexMap<&'a Origin, bool> {
        let is_open = |asked: &Asked| {
            cx.now.elapsed < asked.at + FORGET_AFTER
                && !(asked.is_dev_server && cx.router.policy().allows_dev_servers)
        };
        let refused = self
            .waiting
            .iter()
            .filter(|(_, asked)| is_open(asked))
            .map(|(origin, asked)| (origin, asked.is_dev_server));
        // These were let in for an earlier load of their origin.
        let unplaced = cx.sockets.values().filter(|socket| {
            !socket.served.may_be_dev_server() && cx.router.holder_of(socket.port).is_none()
        });
        let unplaced = unplaced
            .filter(|socket| !socket.is_vouched && cx.router.policy().may_trust(&socket.origin))
            .map(|socket| (&socket.origin, false));
        refused
            .chain(unplaced)
            .filter(|(origin, _)| is_undecided(cx, origin))
            .collect()
    }
}

fn is_undecided(cx: &Context, origin: &Origin) -> bool {
    !cx.router.policy().denied.contains(origin) && !cx.router.approves(origin)
}
