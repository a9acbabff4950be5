//! Sharing the one thread between peers.
//!
//! Each peer's task is [metered](metered). One that has had its slice waits in line for the next,
//! and between any two turns everyone who is not in that line is served. So a quiet peer waits for
//! one step of one busy peer, however many there are, and a busy one is read more slowly.

use std::cell::Cell;
use std::future::poll_fn;
use std::pin::pin;
use std::time::{Duration, Instant};

use tokio::sync::{Mutex, Notify, Semaphore};

use crate::blocking::blocking;

const SLICE: Duration = Duration::from_millis(1);
/// A task that rests this many times as long as it works never uses its slice up.
const REST_FOR_WORK: u32 = 16;

static LINE: Mutex<()> = Mutex::const_new(());
/// The rest of the pool stays free for the look-ups that calls wait for.
static LONG_STEPS: Semaphore = Semaphore::const_new(2);

static SHARED_SLICE_RENEWED: Notify = Notify::const_new();

tokio::task_local!(static METER: Meter);
thread_local!(static SHARED_SLICE_USED: Cell<Duration> = Cell::default());

struct Meter {
    used: Cell<Duration>,
    read_at: Cell<Instant>,
}

impl Meter {
    fn lap(&self) -> Duration {
        let now = Instant::now();
        now - self.read_at.replace(now)
    }

    fn count_rest(&self) {
        let forgiven = self.lap() / REST_FOR_WORK;
        self.used.update(|used| used.saturating_sub(forgiven));
    }

    fn count_work(&self) -> Duration {
        self.used.set(self.used.get() + self.lap());
        self.used.get()
    }
}

/// Runs a peer's task, and counts the time for which it has the thread.
pub async fn metered<T>(task: impl Future<Output = T>) -> T {
    let mut task = pin!(task);
    let meter = Meter {
        used: Cell::default(),
        read_at: Instant::now().into(),
    };
    let counted = poll_fn(|cx| {
        METER.with(Meter::count_rest);
        let poll = task.as_mut().poll(cx);
        METER.with(Meter::count_work);
        poll
    });
    METER.scope(meter, counted).await
}

/// Comes before each step of a task. It returns at once unless the task has had its slice.
pub async fn take() {
    if METER
        .try_with(Meter::count_work)
        .is_ok_and(|used| used > SLICE)
    {
        let _first = LINE.lock().await;
        // A yield ends at the task's next wake-up, which can come before any socket has been looked at.
        // Nothing else wakes a task of its own.
        let _ = tokio::spawn(tokio::task::yield_now()).await;
        METER.with(|meter| meter.used.take());
    }
}

/// Runs a step that one peer can have hundreds of new tasks take at once. They share one slice, as a
/// slice each would stall the others, and a turn each would keep the last waiting for a second.
pub async fn in_shared_slice<T>(step: impl FnOnce() -> T) -> T {
    while SHARED_SLICE_USED.get() > SLICE {
        SHARED_SLICE_RENEWED.notified().await;
    }
    let began = Instant::now();
    let outcome = step();
    SHARED_SLICE_USED.set(SHARED_SLICE_USED.get() + began.elapsed());
    if SHARED_SLICE_USED.get() > SLICE {
        tokio::spawn(async {
            tokio::task::yield_now().await;
            SHARED_SLICE_USED.take();
            SHARED_SLICE_RENEWED.notify_waiters();
        });
    }
    outcome
}

/// Runs a step that is too long for any turn on another thread.
pub async fn aside<T: Send + 'static>(step: impl FnOnce() -> T + Send + 'static) -> T {
    let _place = LONG_STEPS.acquire().await;
    blocking(step).await
}

/// Reads a tab's message, on another thread if it is large.
pub async fn read_message(json: bytes::Bytes) -> anyhow::Result<tabmux_core::adapters::Message> {
    use tabmux_core::adapters::Message;
    match json.len() <= tabmux_core::json::QUICK {
        true => Message::read(json),
        false => aside(|| Message::read(json)).await,
    }
}

#[cfg(test)]
mod tests {
    use std::net::UdpSocket;
    use std::task::Poll;

    use futures_util::FutureExt;

    use super::*;

    #[test]
    fn a_shared_slice_needs_no_turn_until_it_is_used_up_and_is_then_renewed() {
        let runtime = tokio::runtime::Builder::new_current_thread().build();
        runtime.unwrap().block_on(async {
            let long_step = || SHARED_SLICE_USED.set(SLICE * 2);
            assert!(in_shared_slice(long_step).now_or_never().is_some());
            let mut next = pin!(in_shared_slice(|| SHARED_SLICE_USED.get()));
            assert!(next.as_mut().now_or_never().is_none());
            assert_eq!(next.await, Duration::ZERO);
        });
    }

    /// A tab's task wakes itself whenever it is answered, as it also writes.
    #[test]
    fn a_quiet_peer_is_heard_beside_a_busy_one_that_wakes_itself() {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let turns = runtime.enable_io().build().unwrap().block_on(async {
            let socket = tokio::net::UdpSocket::bind("127.0.0.1:0").await.unwrap();
            let address = socket.local_addr().unwrap();
            let quiet = tokio::spawn(async move { socket.recv(&mut [0]).await.unwrap() });
            let busy = metered(async move {
                let sender = UdpSocket::bind("127.0.0.1:0").unwrap();
                sender.send_to(&[0], address).unwrap();
                let mut turns = 0;
                while !quiet.is_finished() {
                    METER.with(|meter| meter.used.set(SLICE * 2));
                    poll_fn(|cx| Poll::Ready(cx.waker().clone())).await.wake();
                    take().await;
                    turns += 1;
                }
                turns
            });
            tokio::spawn(busy).await.unwrap()
        });
        assert!(turns <= 3, "it waited for {turns} turns");
    }
}
