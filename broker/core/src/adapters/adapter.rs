//! What a kind of provider implements.

use std::time::Duration;

use anyhow::Result;

use super::context::Context;
use super::message::Message;
use super::request::PageRequest;
use crate::model::{SessionId, SocketId};
use crate::router::Order;

/// A kind of provider that keeps something for each session.
pub trait Adapter {
    /// The session is gone, and its calls have been cancelled.
    fn close_session(&mut self, cx: &mut Context, id: SessionId);

    /// How the person connects one of its providers to a session that has none.
    fn advice(&self, cx: &Context, id: SessionId) -> Option<String>;

    /// When it next needs a [`tick`](Self::tick), in running time.
    fn deadline(&self) -> Option<Duration>;

    /// Time has passed. This may come before its deadline.
    fn tick(&mut self, cx: &mut Context);
}

/// A kind of provider whose pages connect to a port.
pub trait Listener {
    fn answer(&mut self, cx: &mut Context, request: &PageRequest) -> Verdict;
}

/// The state machine of one WebSocket, which is open whenever a method is called.
#[expect(
    unused_variables,
    reason = "the defaults do nothing, and the names say what is passed"
)]
pub trait Protocol {
    /// Sends the first message.
    fn greet(&mut self, cx: &mut Context, socket: SocketId);

    /// An error is logged, and the socket goes on.
    fn receive(&mut self, cx: &mut Context, socket: SocketId, message: Message) -> Result<()>;

    /// Does what it [put off](Context::put_off).
    fn catch_up(&mut self, cx: &mut Context, socket: SocketId) {}

    /// Sends its provider an order, as the message that this protocol has for it.
    fn order(&mut self, cx: &mut Context, socket: SocketId, order: Order);

    /// Whether it would still be let in.
    fn is_admitted(&self, cx: &Context, socket: SocketId) -> bool {
        cx.lets_stay(socket)
    }

    /// Its origin is no longer let in, and its socket is about to be closed.
    fn evict(&mut self, cx: &mut Context, socket: SocketId) {}

    /// The session has begun, changed or ended.
    fn session_changed(&mut self, cx: &mut Context, socket: SocketId, id: SessionId) {}

    /// The socket is being pinged.
    fn heartbeat(&mut self, cx: &mut Context, socket: SocketId) {}
}

/// What a listener says to a [`PageRequest`].
pub enum Verdict {
    /// Its origin is not let in.
    Refuse,
    /// It is refused, for a reason that approving its origin would not mend.
    NotNow,
    /// The page is let in. This is the JSON for `/hello`.
    Hello(Vec<u8>),
    /// The page is let in, if it wants a WebSocket, with this subprotocol if any.
    Socket(Box<dyn Protocol>, Option<&'static str>),
}
