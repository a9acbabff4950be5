//! A tab's WebSocket, whatever it speaks: reading, the outbox, and the heartbeat.

use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::time::Duration;

use anyhow::Result;
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt};
use hyper::upgrade::OnUpgrade;
use hyper_util::rt::TokioIo;
use serde::Serialize;
use tokio::net::TcpStream;
use tokio::time::sleep;
use tokio_tungstenite::WebSocketStream;
use tokio_tungstenite::tungstenite::protocol::frame::coding::CloseCode;
use tokio_tungstenite::tungstenite::protocol::{CloseFrame, Role, WebSocketConfig};
use tokio_tungstenite::tungstenite::{Error, Message};

use crate::broker::{Broker, Handle, Peer, Stalled};
use crate::json;
use crate::outbox::Outbox;
use crate::providers::TabMessage;
use crate::router::{CallId, Event, Leaving, Offer, ProviderId, Report, SessionId};

const MAX_MESSAGE: usize = 64 << 20;
/// Past this backlog a tab is sent no more calls.
const STALLED_PAST: usize = 32 << 20;
/// Past this backlog it is dropped.
const DROPPED_PAST: usize = 96 << 20;
/// How long a closing socket may take to send what it has.
const LINGER: Duration = Duration::from_secs(1);
/// A page that has this much wrong has been heard, and must not fill the log.
const MAX_COMPLAINTS: u32 = 20;
/// Browsers close with "going away" when a page unloads. A script may not, and uses this.
const UNLOADING: CloseCode = CloseCode::Library(4001);

/// One protocol's side of a WebSocket.
pub trait Tab: Peer + std::any::Any {
    fn socket(&self) -> &Socket;
    /// Sends the first message.
    fn greet(self: Rc<Self>, broker: &Broker);
    /// An error is logged, and the socket goes on.
    fn receive(self: Rc<Self>, broker: &mut Broker, message: &TabMessage) -> Result<()>;
    /// Whether its origin would still be let in.
    fn is_admitted(&self, broker: &Broker) -> bool;
    /// The session has begun, changed or ended.
    fn session_changed(&self, _broker: &mut Broker, _id: SessionId) {}
    fn heartbeat(&self) {}
}

pub struct Socket {
    pub origin: String,
    pub port: u16,
    /// The provider that it serves. What a socket without one reports does not count.
    provider: RefCell<Option<ProviderId>>,
    outbox: Outbox<Message>,
}

impl Socket {
    pub(super) fn new(origin: &str, port: u16) -> Self {
        Self { origin: origin.to_owned(), port, provider: RefCell::default(), outbox: Outbox::default() }
    }

    pub fn send(&self, message: &impl Serialize) {
        self.send_json(json::bytes(message));
    }

    pub fn send_json(&self, json: Vec<u8>) {
        let bytes = json.len();
        if self.outbox.backlog() > DROPPED_PAST {
            self.close();
        } else if let Ok(text) = String::from_utf8(json) {
            self.outbox.push(Message::text(text), bytes);
        }
    }

    /// Sends `head` with `args` added to it.
    pub fn send_call(&self, head: &impl Serialize, args: &[u8]) -> Result<(), Stalled> {
        if self.outbox.backlog() > STALLED_PAST {
            return Err(Stalled);
        }
        let mut message = json::bytes(head);
        json::append(&mut message, "args", args);
        self.send_json(message);
        Ok(())
    }

    /// Waits until the tab has read nearly all that it was sent.
    pub async fn caught_up(&self) {
        self.outbox.drained_to(1 << 20).await;
    }

    pub fn close(&self) {
        self.outbox.close();
    }

    pub fn is_closed(&self) -> bool {
        self.outbox.is_closed()
    }

    pub fn provider(&self) -> Option<ProviderId> {
        self.provider.borrow().clone()
    }

    pub fn offer(tab: Rc<dyn Tab>, broker: &mut Broker, offer: Offer) {
        if tab.socket().provider().is_some_and(|id| id != offer.id) {
            tab.socket().withdraw(broker, Leaving::ForGood);
        }
        tab.socket().provider.replace(Some(offer.id.clone()));
        broker.attach(tab, offer);
    }

    pub fn withdraw(&self, broker: &mut Broker, how: Leaving) {
        if let Some(id) = self.provider.take() {
            broker.detach(&id, how);
        }
    }

    /// For a socket whose provider the broker has given to another.
    pub fn disown(&self) {
        self.provider.take();
    }

    pub fn report(&self, broker: &mut Broker, call: Option<CallId>, report: Report) {
        if let (Some(id), Some(call)) = (self.provider(), call) {
            broker.dispatch(Event::Reported(id, call, report));
        }
    }
}

pub(super) async fn serve(handle: Handle, tab: Rc<dyn Tab>, upgrade: OnUpgrade) {
    let (heartbeat, _unfinished) = handle.with(|broker| (broker.config.heartbeat, broker.unfinished.clone()));
    let Ok(Ok(upgraded)) = upgrade.await.map(|upgraded| upgraded.downcast::<TokioIo<TcpStream>>()) else {
        return handle.with(|broker| broker.close_tab(&*tab, Leaving::Dropped));
    };
    let config = WebSocketConfig::default()
        .read_buffer_size(16 << 10)
        .max_frame_size(Some(MAX_MESSAGE))
        .max_message_size(Some(MAX_MESSAGE));
    let (stream, early) = (upgraded.io.into_inner(), upgraded.read_buf.into());
    let (mut sink, mut source) =
        WebSocketStream::from_partially_read(stream, early, Role::Server, Some(config)).await.split();
    let (socket, awaits_pong) = (tab.socket(), Cell::new(false));

    let read = async {
        let mut complaints = 0;
        loop {
            let bytes: Bytes = match source.next().await {
                Some(Ok(Message::Close(Some(close)))) if [CloseCode::Away, UNLOADING].contains(&close.code) => {
                    return (Leaving::Unloaded, None);
                }
                Some(Err(Error::Capacity(_))) => {
                    let reason = "a message is over the limit of 64 MiB";
                    tracing::warn!("dropped a tab of {}: {reason}", socket.origin);
                    return (Leaving::Overflowed, Some(CloseFrame { code: CloseCode::Size, reason: reason.into() }));
                }
                None | Some(Err(_) | Ok(Message::Close(_))) => return (Leaving::Dropped, None),
                Some(Ok(Message::Pong(_))) => {
                    awaits_pong.set(false);
                    continue;
                }
                Some(Ok(Message::Ping(_))) => continue,
                Some(Ok(_)) if socket.is_closed() => continue,
                Some(Ok(message)) => json::mend_surrogates(message.into_data()),
            };
            let received =
                TabMessage::parse(&bytes).and_then(|m| handle.with(|broker| tab.clone().receive(broker, &m)));
            if let (Err(error), ..MAX_COMPLAINTS) = (received, complaints) {
                complaints += 1;
                tracing::warn!("ignored a message from a tab of {}: {error:#}", socket.origin);
            }
        }
    };
    let write = async {
        while let Some(message) = socket.outbox.next().await {
            sink.send(message).await.ok()?;
        }
        Some(())
    };
    let beat = async {
        sleep(heartbeat).await;
        while !awaits_pong.replace(true) {
            socket.outbox.push(Message::Ping(Bytes::new()), 0);
            tab.heartbeat();
            sleep(heartbeat).await;
        }
    };
    let linger = async {
        socket.outbox.closed().await;
        sleep(LINGER).await;
    };
    let (how, close) = tokio::select! {
        biased;
        ended = read => ended,
        _ = write => (Leaving::Dropped, None),
        () = beat => (Leaving::Dropped, None),
        () = linger => (Leaving::Dropped, None),
    };
    handle.with(|broker| broker.close_tab(&*tab, how));
    let goodbye = async {
        let _ = sink.send(Message::Close(close)).await;
        sink.close().await
    };
    let _ = tokio::time::timeout(LINGER, goodbye).await;
}
