//! The part of the core's state that an adapter is lent.

use anyhow::{Result, ensure};
use bytes::Bytes;
use serde::Serialize;

use super::request::PageRequest;
use super::state::{Peer, Socket, State};
use crate::comments::Comments;
use crate::files::{self, FileRequest};
use crate::json::{self, Private};
use crate::model::{
    ATTACHED, CallId, Now, Origin, ProviderId, Served, Server, SessionId, SocketId, TabSpec,
};
use crate::offer::Offer;
use crate::output::Output;
use crate::router::{Event, Leaving, Report};
use crate::session::{Caller, Ending, Router};
use crate::text::digest;

/// Past this backlog a provider is sent no more calls.
pub const STALLED_PAST: usize = 32 << 20;
/// Past this backlog a tab is dropped.
const DROPPED_PAST: usize = 96 << 20;
const MAX_FILE_REQUESTS: usize = 1024;

/// What an adapter works with for the length of one input. It can read the router and tell it
/// events, and use sockets. It can't change a session, and never calls the engine.
pub struct Context<'a> {
    pub now: Now,
    state: &'a mut State,
}

impl State {
    pub fn lend(&mut self) -> Context<'_> {
        Context {
            now: self.now,
            state: self,
        }
    }
}

impl Context<'_> {
    pub fn router(&self) -> &Router {
        &self.state.router
    }

    pub fn comments(&self) -> &Comments {
        &self.state.comments
    }

    /// The engine acts on what was changed at its next tick.
    pub fn comments_mut(&mut self) -> &mut Comments {
        self.state.comments.touch(self.now.elapsed);
        &mut self.state.comments
    }

    /// A socket that is open.
    pub fn socket(&self, id: SocketId) -> &Socket {
        &self.state.sockets[&id]
    }

    pub fn has_socket_on(&self, port: u16) -> bool {
        self.state
            .sockets
            .values()
            .any(|socket| socket.port == port)
    }

    /// Hangs up on the pages on a port that has changed hands, and listens there if it is still wanted.
    pub fn reopen_port(&mut self, port: u16, is_wanted: bool) {
        self.state
            .outputs
            .push_back(Output::Listen(port, is_wanted));
        let on_it = self.state.sockets.iter().filter(|(_, it)| it.port == port);
        for id in Vec::from_iter(on_it.map(|(&id, _)| id)) {
            self.close_socket(id, Leaving::Dropped);
        }
    }

    /// Replaces a file in the state folder.
    pub fn store(&mut self, name: &'static str, json: String) {
        (self.state.outputs).push_back(Output::Store(name, Private(json)));
    }

    /// Asks which of these sessions' shims, each given by its pid, have ended.
    pub fn find_ended_shims(&mut self, shims: Vec<(SessionId, u32)>) {
        self.state.outputs.push_back(Output::FindEndedShims(shims));
    }

    /// Has the daemon connect a private tab.
    pub fn open_private_tab(&mut self, spec: TabSpec) {
        self.state.outputs.push_back(Output::OpenPrivateTab(spec));
    }

    /// Notes which load of its page a socket belongs to.
    pub fn set_instance(&mut self, id: SocketId, instance: String) {
        (self.state.sockets.entry(id)).and_modify(|socket| socket.instance = Some(instance));
    }

    /// The engine acts on the router's decisions once the adapter has returned.
    pub fn tell(&mut self, event: Event<Caller>) {
        self.state.tell(event);
    }

    /// Has a peer's work go on after others have had their turn. Asking twice meanwhile counts once.
    pub fn put_off(&mut self, peer: Peer) {
        self.state.behind.insert(peer);
    }

    /// Has the engine send a tab its view. Only the extension gets the details.
    pub fn look(&mut self, id: SocketId, wants_details: bool) {
        let has_details = wants_details && self.socket(id).is_extension;
        self.state.activity.looks.push((id, has_details));
    }

    /// Notes when the person last turned to a tab, in Unix milliseconds.
    pub fn note_use(&mut self, id: SocketId, at: u64) {
        if let Some(tab) = self.provider_of(id) {
            self.state.activity.entry(&tab).used_at =
                Some(at.min(self.now.wall.as_millis() as u64));
        }
    }

    /// Unguessable hex digits.
    pub fn random_hex(&mut self, digits: usize) -> String {
        let mut hex = String::new();
        while hex.len() < digits {
            self.state.draws += 1;
            hex += &digest(&[&self.state.seed, &self.state.draws.to_string()]);
        }
        hex.truncate(digits);
        hex
    }

    /// Whether a page is allowed by name, trusted as a dev server's, or connected in the extension and not denied.
    /// With `needs_project`, only a dev server's is.
    fn lets_in(
        &self,
        origin: &Origin,
        served: &Served,
        is_extension: bool,
        needs_project: bool,
    ) -> bool {
        let policy = self.state.router.policy();
        let is_named = self.state.router.approves(origin)
            || is_extension && policy.takes_from_extension(origin);
        is_named && !needs_project || served.may_be_dev_server() && policy.may_trust(origin)
    }

    /// The same for a page that is connected.
    pub fn lets_stay(&self, id: SocketId) -> bool {
        let socket = self.socket(id);
        self.lets_in(
            &socket.origin,
            &socket.served,
            socket.is_extension,
            socket.needs_project,
        )
    }

    /// The same for a page that has yet to say which load it is. Its server may have stopped since that began.
    pub fn lets_connect(&self, request: &PageRequest) -> bool {
        let origin = &request.origin;
        self.lets_in(
            origin,
            &request.served,
            request.is_extension,
            request.needs_project,
        ) || self.state.router.policy().may_trust(origin) && self.state.loads.may_return(origin)
    }

    /// Gives an offer the project that was decided for this load of its page, and the id that goes
    /// with that. `None` if the load is not let in after all.
    pub fn place(&mut self, id: SocketId, offer: Offer, instance: Option<&str>) -> Option<Offer> {
        let socket = self.state.sockets.get_mut(&id)?;
        let load = (self.state.loads).place(&offer.id, instance, &socket.origin, &socket.served);
        socket.served = load.served();
        if !self.lets_stay(id) {
            return None;
        }
        self.state.outputs.extend(self.state.loads.open(&load));
        Some(Offer {
            served: load.served(),
            id: load.id,
            former: load.former,
            ..offer
        })
    }

    /// Adds a socket that serves no provider yet.
    pub fn open_socket(&mut self, id: SocketId, request: PageRequest) {
        let socket = Socket {
            kind: request.kind,
            origin: request.origin,
            port: request.port,
            served: request.served,
            is_extension: request.is_extension,
            needs_project: request.needs_project,
            provider: None,
            is_original: true,
            instance: None,
            backlog: 0,
            file_requests: 0,
            mark: None,
        };
        self.state.sockets.insert(id, socket);
    }

    /// Withdraws its provider, and has the daemon close it.
    pub fn close_socket(&mut self, id: SocketId, how: Leaving) {
        self.withdraw(id, how);
        if self.state.sockets.remove(&id).is_some() {
            self.state.outputs.push_back(Output::CloseSocket(id));
        }
    }

    /// The socket that serves a provider.
    pub fn socket_of(&self, provider: &ProviderId) -> Option<SocketId> {
        self.state.provider_sockets.get(provider).copied()
    }

    /// The socket of the browser tab with this id, whatever id its project has given it.
    pub fn socket_of_tab(&self, tab: &ProviderId) -> Option<SocketId> {
        self.state
            .loads
            .ids_of(tab)
            .chain([tab])
            .find_map(|id| self.socket_of(id))
    }

    /// The provider that a socket serves.
    pub fn provider_of(&self, id: SocketId) -> Option<ProviderId> {
        self.state.sockets.get(&id)?.provider.clone()
    }

    /// Sends a message, unless the socket has closed.
    pub fn send(&mut self, id: SocketId, message: &impl Serialize) {
        self.send_json(id, json::bytes(message).into());
    }

    /// Drops a tab that has left far too much unread.
    pub fn send_json(&mut self, id: SocketId, json: Bytes) {
        match self.state.sockets.get_mut(&id) {
            Some(socket) if socket.backlog > DROPPED_PAST => {
                self.close_socket(id, Leaving::Dropped)
            }
            Some(socket) => {
                socket.backlog += json.len();
                self.state
                    .outputs
                    .push_back(Output::ToTab(id, Private(json)));
            }
            None => {}
        }
    }

    /// Sends the message that hands over a call, unless the tab has stopped reading.
    pub fn send_call(&mut self, id: SocketId, call: CallId, message: &impl Serialize) {
        if self
            .state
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
        // A tab has connected on this machine, so agents are no longer told to wait for another computer's.
        if !offer.is_private && self.state.absent_computer.take().is_some() {
            let forgotten = Private(json::text(&self.state.absent_computer));
            self.state
                .outputs
                .push_back(Output::Store(ATTACHED, forgotten));
        }
        let replaced = self.socket_of(&offer.id).filter(|&other| other != id);
        if let Some(other) = replaced {
            self.withdraw(other, Leaving::Dropped);
        }
        if self.socket_of(&offer.id).is_none() {
            self.withdraw(id, Leaving::ForGood);
            let socket = self.state.sockets.get_mut(&id)?;
            socket.is_original = !self.state.router.has_seen(&offer.id);
            socket.provider = Some(offer.id.clone());
            self.state.provider_sockets.insert(offer.id.clone(), id);
        }
        self.tell(Event::Offered(offer));
        replaced
    }

    /// Ends every yes and every question of a session for a tab whose id passes to another.
    pub fn revoke(&mut self, id: SessionId, tab: ProviderId) {
        if let Some(session) = self.state.router.session_mut(id) {
            session
                .link
                .questions
                .retain(|open| open.consent.tab != tab);
        }
        self.tell(Event::Revoked(id, tab));
    }

    /// Takes back a tab's tools, and leaves its socket open.
    pub fn withdraw(&mut self, id: SocketId, how: Leaving) {
        if let Some(provider) = self.disown(id) {
            if how == Leaving::Unloaded {
                self.state.outputs.extend(self.state.loads.close(&provider));
            }
            self.tell(Event::Left(provider, how));
        }
    }

    /// Detaches a socket from its provider, without telling the router.
    pub fn disown(&mut self, id: SocketId) -> Option<ProviderId> {
        let provider = self.state.sockets.get_mut(&id)?.provider.take()?;
        self.state.provider_sockets.remove(&provider);
        Some(provider)
    }

    /// Passes on what a tab says of a call, unless the id is not one of ours.
    pub fn report(&mut self, id: SocketId, call: Option<CallId>, report: Report) {
        if let (Some(provider), Some(call)) = (self.provider_of(id), call) {
            self.tell(Event::Reported(provider, call, report));
        }
    }

    /// The calls that a socket's tab has now.
    pub fn calls_of(&self, id: SocketId) -> Vec<CallId> {
        let calls = self.router().callers(..).map(|(call, _)| call);
        calls.filter(|&call| self.has_call(id, call)).collect()
    }

    fn has_call(&self, id: SocketId, call: CallId) -> bool {
        let holder = self.router().provider_of(call);
        holder.is_some() && holder == self.provider_of(id).as_ref()
    }

    /// Tells the call log how a call is about to end, if this socket's tab has it.
    pub fn note_ending(&mut self, id: SocketId, call: CallId, ending: Ending) {
        if self.has_call(id, call) {
            self.state.note_ending(call, ending);
        }
    }

    /// A tab that has lost its claim meanwhile gets nothing.
    pub fn answer_file_request(&mut self, id: SocketId, answer: Bytes) {
        self.state
            .sockets
            .entry(id)
            .and_modify(|socket| socket.file_requests -= 1);
        if self.provider_of(id).is_some() {
            self.send_json(id, answer);
        }
    }

    /// Only a tab that claims a session is answered, and never a site of the extension. With
    /// `is_document_app`, the person has named its origin as that of an app which works on their files.
    pub fn read_file(
        &mut self,
        id: SocketId,
        request: FileRequest,
        is_document_app: bool,
    ) -> Result<()> {
        let State {
            router,
            sockets,
            outputs,
            ..
        } = &mut *self.state;
        let Some(socket) = sockets.get_mut(&id).filter(|socket| !socket.is_extension) else {
            return Ok(());
        };
        let offer = (socket.provider.as_ref()).and_then(|tab| Some(&router.provider(tab)?.offer));
        let Some((offer, session)) = offer.and_then(|it| Some((it, router.session(it.claim?)?)))
        else {
            return Ok(());
        };
        ensure!(
            socket.file_requests < MAX_FILE_REQUESTS,
            "it is past the limit of 1,024 waiting file requests"
        );
        socket.file_requests += 1;
        let server = offer.served.server();
        // Any page can state a folder, so only a dev server's project spares it the wait for a call.
        let is_wanted = is_document_app
            || server.is_some_and(Server::is_dev_server)
            || session.has_called(&offer.id);
        let folders = match server {
            _ if !is_wanted => Err(files::NOT_CALLED),
            Some(server) => session
                .readable_folders_in(&server.project)
                .ok_or(files::OTHER_PROJECT),
            None => Ok(session.readable_folders()),
        };
        outputs.push_back(Output::ReadFile(id, folders, Private(request.bounded())));
        Ok(())
    }
}
