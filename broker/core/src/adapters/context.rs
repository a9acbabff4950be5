//! What an adapter works with. It tells the router and queues outputs, and never calls the engine.

use std::collections::{BTreeMap, HashMap, VecDeque};
use std::rc::Rc;

use anyhow::{Result, ensure};
use bytes::Bytes;
use indexmap::IndexSet;
use serde::Serialize;

use super::loads::{self, Loads};
use super::request::PageRequest;
use crate::files::FileRequest;
use crate::json::{self, Private};
use crate::model::{
    ATTACHED, App, CallId, Now, Origin, ProjectTab, ProviderId, Served, SessionId, SocketId,
};
use crate::output::Output;
use crate::router::{Event, Leaving, Offer, Report, Router};
use crate::session::{Caller, Session};
use crate::text::digest;

/// Past this backlog a provider is sent no more calls.
pub const STALLED_PAST: usize = 32 << 20;
/// Past this backlog a tab is dropped.
const DROPPED_PAST: usize = 96 << 20;
const MAX_FILE_REQUESTS: usize = 1024;

/// The state that the engine lends to an adapter for the length of one input.
pub struct Context {
    pub now: Now,
    /// The computer whose broker this one stands in for, while their link is down.
    pub absent_computer: Option<String>,
    pub router: Router<Caller>,
    pub sessions: BTreeMap<SessionId, Session>,
    pub sockets: BTreeMap<SocketId, Socket>,
    pub outputs: VecDeque<Output>,
    /// The branch that each project is on now, by its root.
    pub branches: HashMap<String, Option<String>>,
    /// Who has work left for a later input, the next first.
    pub behind: IndexSet<Peer>,
    loads: Loads,
    /// The socket of each provider that has one.
    served: HashMap<ProviderId, SocketId>,
    /// The secret that unguessable ids are made from, and how often it has been drawn on.
    seed: String,
    draws: u64,
}

/// The other end of a connection.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub enum Peer {
    Agent(SessionId),
    Tab(SocketId),
}

/// A tab's WebSocket, whatever protocol it speaks.
pub struct Socket {
    pub origin: Origin,
    pub port: u16,
    /// Where its page comes from: what had the port when it connected, until its load is known.
    pub served: Served,
    /// The extension speaks on it, for a site that the person has connected there.
    pub is_vouched: bool,
    /// The provider that it serves. What a socket without one reports does not count.
    pub provider: Option<ProviderId>,
    /// No earlier connection had its provider's id, so it can't be a duplicate of that tab.
    pub is_original: bool,
    /// Which load of its page it belongs to, if its protocol says.
    pub instance: Option<String>,
    /// How many bytes are on their way to it.
    pub backlog: usize,
    pub file_requests: usize,
}

impl Context {
    /// `seed` is the secret that unguessable ids are made from.
    pub fn new(
        router: Router<Caller>,
        seed: String,
        stored: &dyn Fn(&str) -> Option<Vec<u8>>,
    ) -> Self {
        Self {
            now: Now::default(),
            absent_computer: json::stored(ATTACHED, stored(ATTACHED)),
            router,
            sessions: BTreeMap::new(),
            sockets: BTreeMap::new(),
            outputs: VecDeque::new(),
            branches: HashMap::new(),
            behind: IndexSet::new(),
            loads: Loads::new(stored(loads::FILE)),
            served: HashMap::new(),
            seed,
            draws: 0,
        }
    }

    /// The engine acts on the router's decisions once the adapter has returned.
    pub fn tell(&mut self, event: Event<Caller>) {
        self.router.handle(self.now, event);
    }

    /// Has a peer's work go on after others have had their turn. Asking twice meanwhile counts once.
    pub fn put_off(&mut self, peer: Peer) {
        self.behind.insert(peer);
    }

    /// Unguessable hex digits.
    pub fn random_hex(&mut self, digits: usize) -> String {
        let mut hex = String::new();
        while hex.len() < digits {
            self.draws += 1;
            hex += &digest(&[&self.seed, &self.draws.to_string()]);
        }
        hex.truncate(digits);
        hex
    }

    /// Whether a page is allowed by name, trusted as a dev server's, or vouched for and not denied.
    fn lets_in(&self, origin: &Origin, served: &Served, is_vouched: bool) -> bool {
        let policy = self.router.policy();
        self.router.approves(origin)
            || served.may_be_dev_server() && policy.may_trust(origin)
            || is_vouched && policy.takes_vouched(origin)
    }

    /// The same for a page that is connected.
    pub fn lets_stay(&self, socket: &Socket) -> bool {
        self.lets_in(&socket.origin, &socket.served, socket.is_vouched)
    }

    /// The same for a page that has yet to say which load it is. Its server may have stopped since that began.
    pub fn lets_connect(&self, request: &PageRequest) -> bool {
        let origin = &request.origin;
        self.lets_in(origin, &request.served, request.is_vouched)
            || self.router.policy().may_trust(origin) && self.loads.may_return(origin)
    }

    /// Gives an offer the project that was decided for this load of its page, and the id that goes
    /// with that. `None` if the load is not let in after all.
    pub fn place(&mut self, id: SocketId, offer: Offer, instance: Option<&str>) -> Option<Offer> {
        let socket = self.sockets.get_mut(&id)?;
        let (load, origin) = (
            self.loads
                .place(&offer.id, instance, &socket.origin, &socket.served),
            socket.origin.clone(),
        );
        let served = load.served();
        socket.served = served.clone();
        let is_vouched = socket.is_vouched;
        if !self.lets_in(&origin, &served, is_vouched) {
            return None;
        }
        self.outputs.extend(self.loads.open(&load));
        let project = served.server().cloned().map(|server| {
            // The default name holds the port, which must not matter.
            let name = if offer.app.name == origin.host() {
                &server.name
            } else {
                &offer.app.name
            };
            Rc::new(ProjectTab {
                app: App::own(name.clone()).into(),
                server,
                former: load.former.clone(),
            })
        });
        Some(Offer {
            id: load.id,
            served,
            former: load.former,
            project,
            ..offer
        })
    }

    /// Adds a socket that serves no provider yet.
    pub fn open_socket(&mut self, id: SocketId, request: PageRequest) {
        let socket = Socket {
            origin: request.origin,
            port: request.port,
            served: request.served,
            is_vouched: request.is_vouched,
            provider: None,
            is_original: true,
            instance: None,
            backlog: 0,
            file_requests: 0,
        };
        self.sockets.insert(id, socket);
    }

    /// Withdraws its provider, and has the daemon close it.
    pub fn close_socket(&mut self, id: SocketId, how: Leaving) {
        self.withdraw(id, how);
        if self.sockets.remove(&id).is_some() {
            self.outputs.push_back(Output::CloseSocket(id));
        }
    }

    /// The socket that serves a provider.
    pub fn socket_of(&self, provider: &ProviderId) -> Option<SocketId> {
        self.served.get(provider).copied()
    }

    /// The socket of the browser tab with this id, whatever id its project has given it.
    pub fn socket_of_tab(&self, tab: &ProviderId) -> Option<SocketId> {
        self.loads
            .ids_of(tab)
            .chain([tab])
            .find_map(|id| self.socket_of(id))
    }

    /// The provider that a socket serves.
    pub fn provider_of(&self, id: SocketId) -> Option<ProviderId> {
        self.sockets.get(&id)?.provider.clone()
    }

    /// Sends a message, unless the socket has closed.
    pub fn send(&mut self, id: SocketId, message: &impl Serialize) {
        self.send_json(id, json::bytes(message).into());
    }

    /// Drops a tab that has left far too much unread.
    pub fn send_json(&mut self, id: SocketId, json: Bytes) {
        match self.sockets.get_mut(&id) {
            Some(socket) if socket.backlog > DROPPED_PAST => {
                self.close_socket(id, Leaving::Dropped)
            }
            Some(socket) => {
                socket.backlog += json.len();
                self.outputs.push_back(Output::ToTab(id, Private(json)));
            }
            None => {}
        }
    }

    /// Sends the message that hands over a call, unless the tab has stopped reading.
    pub fn send_call(&mut self, id: SocketId, call: CallId, message: &impl Serialize) {
        if self
            .sockets
            .get(&id)
            .is_some_and(|socket| socket.backlog > STALLED_PAST)
        {
            self.report(id, Some(call), Report::Stalled);
        } else {
            self.send(id, message);
        }
    }

    /// Offers a tab's tools. Returns the socket that had its id until now, if another did.
    pub fn offer(&mut self, id: SocketId, offer: Offer) -> Option<SocketId> {
        // A machine with a browser of its own is not waiting for another's.
        if self.absent_computer.take().is_some() {
            let forgotten = Private(json::text(&self.absent_computer));
            self.outputs.push_back(Output::Store(ATTACHED, forgotten));
        }
        let replaced = self.socket_of(&offer.id).filter(|&other| other != id);
        if let Some(other) = replaced {
            self.withdraw(other, Leaving::Dropped);
        }
        if self.socket_of(&offer.id).is_none() {
            self.withdraw(id, Leaving::ForGood);
            let socket = self.sockets.get_mut(&id)?;
            socket.is_original = !self.router.has_seen(&offer.id);
            socket.provider = Some(offer.id.clone());
            self.served.insert(offer.id.clone(), id);
        }
        self.tell(Event::Offered(offer));
        replaced
    }

    /// Ends every yes and every question of a session for a tab whose id passes to another.
    pub fn revoke(&mut self, id: SessionId, tab: ProviderId) {
        if let Some(session) = self.sessions.get_mut(&id) {
            session.questions.retain(|open| open.consent.tab != tab);
        }
        self.tell(Event::Revoked(id, tab));
    }

    /// Takes back a tab's tools, and leaves its socket open.
    pub fn withdraw(&mut self, id: SocketId, how: Leaving) {
        if let Some(provider) = self.disown(id) {
            if how == Leaving::Unloaded {
                self.outputs.extend(self.loads.close(&provider));
            }
            self.tell(Event::Left(provider, how));
        }
    }

    /// Parts a socket from its provider, without telling the router.
    pub fn disown(&mut self, id: SocketId) -> Option<ProviderId> {
        let provider = self.sockets.get_mut(&id)?.provider.take()?;
        self.served.remove(&provider);
        Some(provider)
    }

    /// Passes on what a tab says of a call, unless the id is not one of ours.
    pub fn report(&mut self, id: SocketId, call: Option<CallId>, report: Report) {
        if let (Some(provider), Some(call)) = (self.provider_of(id), call) {
            self.tell(Event::Reported(provider, call, report));
        }
    }

    /// A tab that has lost its claim meanwhile gets nothing.
    pub fn answer_file_request(&mut self, id: SocketId, answer: Bytes) {
        self.sockets
            .entry(id)
            .and_modify(|socket| socket.file_requests -= 1);
        if self.provider_of(id).is_some() {
            self.send_json(id, answer);
        }
    }

    /// Only a tab that claims a session is answered, and never a site of the extension.
    pub fn read_file(&mut self, id: SocketId, request: FileRequest) -> Result<()> {
        let claim = self
            .provider_of(id)
            .and_then(|provider| self.router.provider(&provider)?.offer.claim);
        let (Some(session), Some(socket)) = (
            claim.and_then(|id| self.sessions.get(&id)),
            self.sockets
                .get_mut(&id)
                .filter(|socket| !socket.is_vouched),
        ) else {
            return Ok(());
        };
        ensure!(
            socket.file_requests < MAX_FILE_REQUESTS,
            "it is past the limit of 1,024 waiting file requests"
        );
        socket.file_requests += 1;
        self.outputs.push_back(Output::ReadFile(
            id,
            session.readable_folders(),
            Private(request.bounded()),
        ));
        Ok(())
    }
}
