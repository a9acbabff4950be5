//! What waits to be written to one connection. Pushing never waits, so no peer can hold up another.

use std::cell::{Cell, RefCell};
use std::collections::VecDeque;

use bytes::Bytes;
use tokio::sync::Notify;

/// The core is told of written bytes once there are this many, which is small beside its limits.
const REPORT_FROM: usize = 64 << 10;

/// A queue of writes, counted in bytes.
#[derive(Default)]
pub struct Outbox {
    queue: RefCell<VecDeque<Bytes>>,
    backlog: Cell<usize>,
    /// Bytes that were handed out, and that the core has not been told of.
    unreported: Cell<usize>,
    closed: Cell<bool>,
    filled: Notify,
    emptied: Notify,
    abandoned: Notify,
}

impl Outbox {
    pub fn push(&self, bytes: Bytes) {
        self.backlog.update(|backlog| backlog + bytes.len());
        self.queue.borrow_mut().push_back(bytes);
        self.filled.notify_one();
    }

    /// What is queued is still handed out.
    pub fn close(&self) {
        self.closed.set(true);
        self.filled.notify_one();
        self.emptied.notify_waiters();
    }

    /// Has the connection's task end without writing what is queued.
    pub fn abandon(&self) {
        self.abandoned.notify_one();
    }

    pub async fn abandoned(&self) {
        self.abandoned.notified().await;
    }

    pub fn is_closed(&self) -> bool {
        self.closed.get()
    }

    /// The next write, if one is waiting.
    pub fn pop(&self) -> Option<Bytes> {
        let bytes = self.queue.borrow_mut().pop_front()?;
        self.backlog.update(|backlog| backlog - bytes.len());
        self.unreported
            .update(|unreported| unreported + bytes.len());
        self.emptied.notify_waiters();
        Some(bytes)
    }

    /// The next write, or `None` once the outbox is closed and empty.
    pub async fn next(&self) -> Option<Bytes> {
        while self.queue.borrow().is_empty() && !self.is_closed() {
            self.filled.notified().await;
        }
        self.pop()
    }

    /// How many bytes have been handed out since this last gave a number, if that is enough to report.
    pub fn take_written(&self) -> Option<usize> {
        (self.unreported.get() >= REPORT_FROM).then(|| self.unreported.take())
    }

    /// Waits until the backlog is at most `bytes`, or the outbox is closed.
    pub async fn drained_to(&self, bytes: usize) {
        while self.backlog.get() > bytes && !self.is_closed() {
            self.emptied.notified().await;
        }
    }

    pub async fn closed(&self) {
        while !self.is_closed() {
            self.emptied.notified().await;
        }
    }
}
