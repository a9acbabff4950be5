//! One tab's WebSocket: its messages in to the core, its outbox out, and the heartbeat.

use std::cell::Cell;
use std::io;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use tabmux_core::engine::Input;
use tabmux_core::json::Private;
use tabmux_core::model::{Origin, SocketId};
use tabmux_core::router::Leaving;
use tokio::sync::Notify;
use tokio::time::{sleep, timeout};
use tungstenite::protocol::frame::coding::Control;

use super::frames::{Message, Reader, Writer};
use crate::broker::Broker;
use crate::outbox::Outbox;
use crate::turns;

/// How long a closing socket may take to send what it has.
const LINGER: Duration = Duration::from_secs(1);
/// Browsers close with the first when a page unloads. A script may not, and uses the second.
pub const PAGE_UNLOADING: &[u16] = &[1001, 4001];
/// The extension's worker can be stopped while its pages, and their calls, go on.
pub const WORKER_UNLOADING: &[u16] = &[4001];
const CLOSED_FOR_NOW: u16 = 4002;
const TOO_LARGE: &[u8] = b"\x03\xf1a message is over the limit of 64 MiB";

struct Tab {
    broker: Rc<Broker>,
    id: SocketId,
    outbox: Rc<Outbox>,
    awaits_pong: Cell<bool>,
    /// The control frames that are due, and what tells the writer of them.
    ping: Cell<bool>,
    pong: Cell<Option<Bytes>>,
    control_is_due: Notify,
}

/// Serves the socket until either end closes it. A close with one of `unloading` ends its page.
pub async fn serve(
    broker: Rc<Broker>,
    id: SocketId,
    origin: Origin,
    outbox: Rc<Outbox>,
    halves: impl Future<Output = Option<(Reader, Writer)>>,
    unloading: &[u16],
) {
    let _unfinished = broker.unfinished.clone();
    let Some((mut reader, mut writer)) = halves.await else {
        return broker.feed(Input::SocketClosed(id, Leaving::Dropped));
    };
    let tab = Tab {
        broker,
        id,
        outbox,
        awaits_pong: false.into(),
        ping: false.into(),
        pong: None.into(),
        control_is_due: Notify::new(),
    };
    let mut writing = Box::pin(async {
        // A page that has gone may have sent results that are still to be read.
        if tab.write(&mut writer).await.is_err() {
            tab.outbox.closed().await;
        }
    });
    let (how, has_written_all) = tokio::select! {
        biased;
        how = turns::metered(tab.read(&mut reader, unloading)) => (how, false),
        _ = &mut writing => (Leaving::Dropped, true),
        () = tab.beat() => (Leaving::Dropped, false),
        // In case the tab is not reading.
        () = async { tab.outbox.closed().await; sleep(LINGER).await } => (Leaving::Dropped, false),
    };
    tab.broker.feed(Input::SocketClosed(id, how));
    if how == Leaving::Overflowed {
        tracing::warn!("dropped a tab of {origin}: a message is over the limit of 64 MiB");
    }
    // A close can't go in the middle of a frame.
    if has_written_all || timeout(LINGER, &mut writing).await.is_ok() {
        drop(writing);
        let _ = timeout(
            LINGER,
            writer.control(
                Control::Close,
                if how == Leaving::Overflowed {
                    TOO_LARGE
                } else {
                    &[]
                },
            ),
        )
        .await;
    }
}

impl Tab {
    async fn read(&self, reader: &mut Reader, unloading: &[u16]) -> Leaving {
        loop {
            match reader.next().await {
                Ok(Message::Data(json)) => {
                    let message = turns::read_message(json).await;
                    self.broker.feed(Input::FromTab(self.id, Private(message)))
                }
                Ok(Message::Ping(payload)) => {
                    self.pong.set(Some(payload));
                    self.control_is_due.notify_one();
                }
                Ok(Message::Pong) => self.awaits_pong.set(false),
                Ok(Message::TooLarge) => return Leaving::Overflowed,
                Ok(Message::Close(code)) if unloading.contains(&code) => return Leaving::Unloaded,
                Ok(Message::Close(CLOSED_FOR_NOW)) => return Leaving::Closed,
                Ok(Message::Close(_)) | Err(_) => return Leaving::Dropped,
            }
        }
    }

    /// Ends when the outbox is closed and empty.
    async fn write(&self, writer: &mut Writer) -> io::Result<()> {
        loop {
            tokio::select! {
                biased;
                first = self.outbox.next() => {
                    let Some(first) = first else { return Ok(()) };
                    writer.text(&first).await?;
                }
                () = self.control_is_due.notified() => {}
            }
            // The calls of many sessions go out in one write.
            while let Some(message) = self.outbox.pop() {
                writer.text(&message).await?;
                self.report_written();
            }
            self.report_written();
            if self.ping.take() {
                writer.control(Control::Ping, &[]).await?;
            }
            if let Some(payload) = self.pong.take() {
                writer.control(Control::Pong, &payload).await?;
            }
            writer.flush().await?;
        }
    }

    fn report_written(&self) {
        if let Some(bytes) = self.outbox.take_written() {
            self.broker.feed(Input::SocketWritten(self.id, bytes));
        }
    }

    /// Ends when the tab has missed a ping.
    async fn beat(&self) {
        sleep(self.broker.config.heartbeat).await;
        while !self.awaits_pong.replace(true) {
            self.ping.set(true);
            self.control_is_due.notify_one();
            self.broker.feed(Input::Heartbeat(self.id));
            sleep(self.broker.config.heartbeat).await;
        }
    }
}
