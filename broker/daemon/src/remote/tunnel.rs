//! Many links on one stream, each with its own flow control, and noticing that the stream is dead.

use std::cell::Cell;
use std::future::poll_fn;
use std::task::{Poll, ready};
use std::time::Duration;

use anyhow::{Error, anyhow};
use tabmux_core::model::Machine;
use tokio::io::{AsyncRead, AsyncWrite, BufWriter, join};
use tokio::sync::{mpsc, oneshot};
use tokio_util::compat::{Compat, FuturesAsyncReadCompatExt, TokioAsyncReadCompatExt};
use tokio_util::io::InspectReader;
pub use yamux::Mode;

/// The most bytes that are read or written at once.
pub const CHUNK: usize = 64 << 10;
const BEAT: Duration = Duration::from_secs(2);
/// Beats are counted, and not timed, so that a computer's sleep is no silence.
const SILENT_BEATS: u32 = 5;

/// One session's link.
pub type Stream = Compat<yamux::Stream>;

/// Opens streams to the other end.
pub struct Opener(mpsc::UnboundedSender<oneshot::Sender<Stream>>);

impl Opener {
    /// `None` once the tunnel has ended.
    pub async fn open(&self) -> Option<Stream> {
        let (sender, stream) = oneshot::channel();
        self.0.send(sender).ok()?;
        stream.await.ok()
    }
}

/// Gives a tunnel's opener, and the future that carries its bytes and ends with why it ended.
/// `accept` gets each stream that the other end opens.
pub fn new(
    reader: impl AsyncRead + Unpin,
    writer: impl AsyncWrite + Unpin,
    mode: Mode,
    mut accept: impl FnMut(Stream),
) -> (Opener, impl Future<Output = Error>) {
    let (sender, mut wanted) = mpsc::unbounded_channel();
    let (opener, beats) = (Opener(sender.clone()), sender);
    let carry = async move {
        let silent_beats = Cell::new(0);
        let reader = InspectReader::new(reader, |_| silent_beats.set(0));
        // A frame's header and body then go in one write, and so in one packet of ssh's.
        let writer = BufWriter::with_capacity(2 * CHUNK, writer);
        let mut config = yamux::Config::default();
        // Streams that have just ended count too, and going over ends the tunnel.
        config.set_max_num_streams(2 * Machine::MAX_SESSIONS);
        config.set_split_send_size(CHUNK);
        let mut connection = yamux::Connection::new(join(reader, writer).compat(), config, mode);
        let mut next: Option<oneshot::Sender<Stream>> = None;
        let drive = poll_fn(|cx| {
            loop {
                if next.is_none()
                    && let Poll::Ready(asker) = wanted.poll_recv(cx)
                {
                    next = asker;
                }
                if next.is_some()
                    && let Poll::Ready(stream) = connection.poll_new_outbound(cx)
                {
                    let stream = stream?.compat();
                    let _ = next.take().map(|asker| asker.send(stream));
                    continue;
                }
                match ready!(connection.poll_next_inbound(cx)) {
                    Some(stream) => accept(stream?.compat()),
                    None => return Poll::Ready(Ok(())),
                }
            }
        });
        let watch = async {
            while silent_beats.replace(silent_beats.get() + 1) < SILENT_BEATS {
                // A stream that no one takes is reset: one frame, which the other end hears and ignores.
                let _ = beats.send(oneshot::channel().0);
                tokio::time::sleep(BEAT).await;
            }
        };
        tokio::select! {
            biased;
            ended = drive => ended.map_or_else(|error: yamux::ConnectionError| error.into(), |()| anyhow!("it was closed")),
            () = watch => anyhow!("it was silent for {} s", (BEAT * SILENT_BEATS).as_secs()),
        }
    };
    (opener, carry)
}

#[cfg(test)]
mod tests {
    use tokio::io::{duplex, split};
    use tokio::time::{Instant, timeout};

    use super::*;

    fn end(stream: tokio::io::DuplexStream, mode: Mode) -> impl Future<Output = Error> {
        let (reader, writer) = split(stream);
        new(reader, writer, mode, |_| panic!("a beat is no stream")).1
    }

    #[tokio::test(start_paused = true)]
    async fn an_idle_tunnel_lasts_and_one_whose_other_end_has_frozen_ends_in_seconds() {
        let (near, far) = duplex(4096);
        let mut near = std::pin::pin!(end(near, Mode::Server));
        let mut far = std::pin::pin!(end(far, Mode::Client));
        let either = futures_util::future::select(&mut near, &mut far);
        assert!(timeout(Duration::from_secs(3600), either).await.is_err());

        let frozen_at = Instant::now();
        assert_eq!(near.await.to_string(), "it was silent for 10 s");
        assert!(frozen_at.elapsed() <= Duration::from_secs(12));
    }
}
