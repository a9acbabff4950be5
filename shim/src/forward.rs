//! The two directions: one thread carries stdin to the link, and the main thread the link to stdout.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError};
use std::time::Duration;
use std::{process, thread};

use interprocess::local_socket::{Stream, prelude::*};
use tabmux_proto::frame::{self, CLIPPED_END, Frame, MAX_LINE};
use tabmux_proto::greeting::{Farewell, ViewerNews};

use crate::ledger::{Input, Ledger};
use crate::{give_up, os, stdio};

/// How long requests may take to be answered once stdin has ended. The shim then exits. No frame
/// tells of the end of input, so the link needs no half-close.
const ANSWERS_WITHIN: Duration = Duration::from_millis(700);
/// While the broker takes no input, stdin is not read, so this often we ask whether it has ended.
const STALL: Duration = Duration::from_secs(2);
/// Most lines fit, and each session pays for two of these.
const BUFFER: usize = 2048;
/// Past this many unsettled bytes stdin is left unread. A broker refuses calls well before.
const MAX_UNSETTLED: usize = 128 << 20;

#[derive(Default)]
pub struct Session {
    /// Locked for the length of a write, and always before `state`.
    link: Mutex<Option<Arc<Stream>>>,
    state: Mutex<State>,
    changed: Condvar,
    /// Part of a line may be on stdout.
    is_answering: AtomicBool,
}

#[derive(Default)]
struct State {
    ledger: Ledger,
    checkpoint: Vec<u8>,
    /// A frame that every broker is to get.
    news: Vec<u8>,
    /// Threads that wait on `changed`. Notifying costs a system call even when none does.
    waiting: u8,
}

impl Session {
    /// Starts reading stdin. The process exits when it ends.
    pub fn start() -> &'static Self {
        let session: &Self = Box::leak(Box::default());
        thread::spawn(|| {
            if let Err(error) = session.read_stdin() {
                give_up(format_args!("can't read stdin: {error}"));
            }
            session.wait_until(ANSWERS_WITHIN, Ledger::is_empty);
            let is_answering = || session.is_answering.load(Relaxed);
            if is_answering() && !session.wait_until(STALL, Ledger::is_empty) && is_answering() {
                give_up("stdin has ended, and an answer on stdout is cut off, as it was not read");
            }
            process::exit(0);
        });
        session
    }

    fn read_stdin(&self) -> io::Result<()> {
        let mut stdin = BufReader::with_capacity(BUFFER, stdio::Stream::new(io::stdin())?);
        while let Some(input) = read_input(&mut stdin)? {
            self.update(|ledger| ledger.push(input));
            if stdin.buffer().contains(&b'\n') {
                continue;
            }
            self.send_unsent();
            while !self.wait_until(STALL, |ledger| ledger.bytes() < MAX_UNSETTLED) {
                leave_if_abandoned();
            }
        }
        Ok(())
    }

    /// Serves one link until it drops. Returns the checkpoint when it is time to find the next.
    pub fn serve(&'static self, link: Stream) -> Vec<u8> {
        // Named pipes have no time-outs, and on Windows another thread watches the agent.
        let _ = link.set_send_timeout(Some(STALL));
        let link = Arc::new(link);
        *lock(&self.link) = Some(link.clone());
        let has_backlog = Some(lock(&self.state))
            .is_some_and(|state| !state.ledger.is_empty() || !state.news.is_empty());
        // On a thread of its own, as the broker stops reading while its answers go unread.
        let replay = has_backlog.then(|| {
            thread::spawn(|| {
                self.send_news();
                self.send_unsent();
            })
        });

        let ending = self.receive(&link);
        *lock(&self.link) = None;
        drop(link);
        let _ = replay.map(thread::JoinHandle::join);
        // This spares the call that was written to a broker in the moment between its kill and its end.
        if ending.as_ref().is_err_and(os::means_bytes_went_unread) {
            self.update(Ledger::mark_last_unread);
        }
        let farewell = ending.ok();
        self.update(|ledger| ledger.link_lost(farewell.as_ref()));
        if farewell.is_some_and(|farewell| farewell.stopped) {
            self.wait_until(Duration::MAX, |ledger| !ledger.is_empty());
        }
        lock(&self.state).checkpoint.clone()
    }

    pub fn tell(&self, news: &ViewerNews) {
        lock(&self.state).news =
            Frame::Note(&serde_json::to_vec(news).unwrap_or_default()).encode();
        self.send_news();
    }

    fn send_news(&self) {
        let news = lock(&self.state).news.clone();
        if let Some(link) = lock(&self.link).as_deref().filter(|_| !news.is_empty()) {
            lock(&self.state).ledger.mark_other_bytes();
            write(link, &news);
        }
    }

    fn receive(&self, link: &Stream) -> io::Result<Farewell> {
        let mut link = BufReader::with_capacity(BUFFER, link);
        let cannot_write = |error| -> ! { give_up(format_args!("can't write to stdout: {error}")) };
        let mut stdout =
            stdio::Stream::new(io::stdout()).unwrap_or_else(|error| cannot_write(error));
        loop {
            if link.buffer().is_empty() {
                os::await_input(link.get_ref());
            }
            match Frame::decode(&frame::read_body_into(&mut link, os::buffer)?)? {
                Frame::Output { settles, text } => {
                    self.is_answering.store(true, Relaxed);
                    if let Err(error) = stdout.send(text) {
                        cannot_write(error);
                    }
                    self.is_answering.store(false, Relaxed);
                    self.update(|ledger| ledger.settle(settles));
                }
                Frame::Checkpoint(state) => lock(&self.state).checkpoint = state.to_vec(),
                Frame::Farewell(json) => return Ok(serde_json::from_slice(json)?),
                _ => {}
            }
        }
    }

    fn send_unsent(&self) {
        let mut current = lock(&self.link);
        while let Some(link) = current.as_deref() {
            let (frames, ends) = lock(&self.state).ledger.unsent();
            if frames.is_empty() {
                return;
            }
            let written = write(link, &frames);
            lock(&self.state).ledger.mark_sent(&ends, written);
            if written < frames.len() {
                *current = None;
            }
        }
    }

    fn update(&self, change: impl FnOnce(&mut Ledger)) {
        let mut state = lock(&self.state);
        change(&mut state.ledger);
        if state.waiting > 0 {
            self.changed.notify_all();
        }
    }

    /// Returns whether it was done in time.
    fn wait_until(&self, limit: Duration, done: fn(&Ledger) -> bool) -> bool {
        let mut state = lock(&self.state);
        state.waiting += 1;
        let waited = self
            .changed
            .wait_timeout_while(state, limit, |state| !done(&state.ledger));
        let (mut state, waited) = waited.unwrap_or_else(PoisonError::into_inner);
        state.waiting -= 1;
        !waited.timed_out()
    }
}

/// Returns how many of the bytes the link took before it broke.
fn write(mut link: &Stream, bytes: &[u8]) -> usize {
    let mut written = 0;
    while written < bytes.len() {
        match link.write(&bytes[written..]) {
            Ok(count @ 1..) => written += count,
            Err(error) if stdio::would_block(&error) => leave_if_abandoned(),
            _ => break,
        }
    }
    written
}

fn leave_if_abandoned() {
    if os::agent_has_hung_up() {
        give_up("the agent has hung up, and the broker has not taken all of its input");
    }
}

fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Reads one line, holding no more than the limit of it.
fn read_input(stdin: &mut impl BufRead) -> io::Result<Option<Input>> {
    let mut line = Vec::new();
    let mut read_on =
        |line: &mut Vec<u8>, most: usize| stdin.by_ref().take(most as u64).read_until(b'\n', line);
    if read_on(&mut line, MAX_LINE + "\r\n".len())? == 0 {
        return Ok(None);
    }
    if line.len() <= MAX_LINE || line.ends_with(b"\n") && line.trim_ascii_end().len() <= MAX_LINE {
        return Ok(Some(Input::Line(line)));
    }
    loop {
        line.drain(CLIPPED_END..line.len() - CLIPPED_END);
        if line.ends_with(b"\n") || read_on(&mut line, 1 << 20)? == 0 {
            line.shrink_to_fit();
            return Ok(Some(Input::Clipped(line)));
        }
    }
}
