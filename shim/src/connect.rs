//! Getting a link: connecting, and having a broker started or replaced when that is called for.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::{Duration, Instant};
use std::{env, io, thread};

use interprocess::local_socket::Stream;
use tabmux_proto::greeting::{self, Admission, SessionHello};
use tabmux_proto::home::{Home, START_LOCK, at};
use tabmux_proto::{FAILED_STARTS, os, random_hex};

/// Longer than it takes to hand over or to replace a silent broker, and shorter than the 30 s
/// that Claude Code waits.
const PATIENCE: Duration = Duration::from_secs(25);
/// After this long without an answer, `tabmux launch` is asked to look at the broker.
const SUSPECT_AFTER: Duration = Duration::from_secs(1);
/// All shims lose a broker at once, and quicker tries would starve the one that starts the next.
const CROWD_PAUSE: Duration = Duration::from_millis(60);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

pub struct Connector {
    home: Home,
    hello: SessionHello,
}

enum Attempt {
    Linked(Stream),
    /// Expected to pass, as while another shim starts the broker.
    NotYet(String),
}

impl Connector {
    pub fn new(home: Home, hello: SessionHello) -> Self {
        Self { home, hello }
    }

    /// The session's first link. Failing here is useful, because the agent shows why.
    pub fn first(&mut self) -> io::Result<Stream> {
        let started = Instant::now();
        let failed_starts = self.home.state.join(FAILED_STARTS);
        let failures = || fs::read_to_string(&failed_starts).unwrap_or_default();
        let earlier_failures = failures();
        loop {
            // A new id each time gets past the rare one that another session has.
            self.hello.id = random_hex(8);
            match self.attempt(&[], Some(started))? {
                Attempt::Linked(link) => return Ok(link),
                Attempt::NotYet(why) if started.elapsed() > PATIENCE => {
                    return Err(io::Error::other(why));
                }
                Attempt::NotYet(_) => pause(started, Duration::from_millis(2)),
            }
            // While starts fail, other shims take turns at the lock, and ours may never come.
            let failures = failures();
            if let Some((_, why)) = failures.split_once('\n')
                && failures != earlier_failures
            {
                return Err(did_not_start(why));
            }
        }
    }

    /// A later link. This never gives up, because the agent would not start the shim again.
    pub fn again(&self, checkpoint: &[u8]) -> Stream {
        let started = Instant::now();
        let mut reported = String::new();
        loop {
            match self
                .attempt(checkpoint, None)
                .map_err(|error| error.to_string())
            {
                Ok(Attempt::Linked(link)) => return link,
                Err(why) if why != reported => {
                    crate::warn(format_args!("{why}; trying again"));
                    reported = why;
                }
                _ => {}
            }
            pause(started, CROWD_PAUSE);
        }
    }

    /// Both connecting and greeting can wait for ever, so a second thread watches them.
    /// `first_since` is when the search for the session's first link began, if this is part of it.
    fn attempt(&self, checkpoint: &[u8], first_since: Option<Instant>) -> io::Result<Attempt> {
        self.home.prepare()?;
        let is_over = AtomicBool::new(false);
        thread::scope(|scope| {
            let watch = || self.watch_broker(&is_over, first_since);
            let watcher = thread::Builder::new().spawn_scoped(scope, watch)?;
            let outcome = self.meet(checkpoint);
            is_over.store(true, Relaxed);
            watcher.thread().unpark();
            // Once it is joined, the next thread gets its stack.
            let _ = watcher.join();
            outcome
        })
    }

    /// Has a silent broker replaced, which breaks the link that waits for it.
    fn watch_broker(&self, is_over: &AtomicBool, first_since: Option<Instant>) {
        let mut has_warned = false;
        loop {
            thread::park_timeout(SUSPECT_AFTER);
            if is_over.load(Relaxed) {
                return;
            }
            let launched = self.try_lock_start().and_then(|start_lock| {
                start_lock.map_or(Ok(()), |start_lock| launch(Some(&start_lock)))
            });
            match (launched, first_since) {
                _ if is_over.load(Relaxed) => return,
                (Err(why), Some(_)) => crate::give_up(why),
                (Err(why), None) if !has_warned => {
                    crate::warn(format_args!("{why}; trying again"));
                    has_warned = true;
                }
                (_, Some(since)) if since.elapsed() > PATIENCE => {
                    crate::give_up("the broker does not answer; run `tabmux doctor`")
                }
                _ => {}
            }
        }
    }

    fn meet(&self, checkpoint: &[u8]) -> io::Result<Attempt> {
        let socket = self.home.socket()?;
        let not_yet = |why: &str| Ok(Attempt::NotYet(format!("{}: {why}", socket.display())));
        let link = match self.home.connect()? {
            Some(link) => Some(link),
            None => self.start_broker()?,
        };
        let Some(link) = link else {
            return not_yet("a broker is starting or running, but does not listen here");
        };
        match greeting::greet(&link, Some((&self.hello, checkpoint))) {
            Ok(Admission::Welcome(broker)) => match broker.check_version() {
                Ok(()) => Ok(Attempt::Linked(link)),
                Err(outdated) if broker.managed => Err(outdated),
                Err(outdated) => {
                    drop(link);
                    launch(None).map(|()| Attempt::NotYet(outdated.to_string()))
                }
            },
            Ok(Admission::Refused {
                reason,
                retry: true,
            }) => not_yet(&reason),
            Ok(Admission::Refused {
                reason,
                retry: false,
            }) => Err(io::Error::other(reason)),
            Err(error) => not_yet(&format!("the broker does not answer ({error})")),
        }
    }

    /// Starts a broker and connects to it, unless another process is starting one.
    fn start_broker(&self) -> io::Result<Option<Stream>> {
        let Some(start_lock) = self.try_lock_start()? else {
            return Ok(None);
        };
        // The lock's last holder may have just finished.
        if let Some(link) = self.home.connect()? {
            return Ok(Some(link));
        }
        launch(Some(&start_lock))?;
        drop(start_lock);
        self.home.connect()
    }

    /// The start lock, unless someone else holds it.
    fn try_lock_start(&self) -> io::Result<Option<File>> {
        let lock = self.home.lock_file(START_LOCK)?;
        match lock.try_lock() {
            Ok(()) => Ok(Some(lock)),
            Err(TryLockError::WouldBlock) => Ok(None),
            Err(TryLockError::Error(error)) => Err(at(&self.home.state)(error)),
        }
    }
}

/// Runs `tabmux launch`. How a broker is detached, or asked of a service manager, is left to that
/// program, so that it can change under a running shim.
///
/// The start lock is its stdin, and so stays held if this shim is killed meanwhile. Without the
/// lock, it asks for an upgrade, which takes the lock itself.
fn launch(start_lock: Option<&File>) -> io::Result<()> {
    let name = format!("tabmux{}", env::consts::EXE_SUFFIX);
    // An upgrade may have deleted this program's folder, and left the link that it was started by.
    let invoked = env::args_os()
        .next()
        .map(PathBuf::from)
        .filter(|path| path.is_absolute());
    let beside = env::current_exe()
        .into_iter()
        .chain(invoked)
        .map(|shim| shim.with_file_name(&name))
        .find(|path| path.is_file());
    let program = beside.unwrap_or_else(|| name.into());
    let mut command = Command::new(&program);
    match start_lock {
        Some(lock) => command.arg("launch").stdin(lock.try_clone()?),
        None => command.args(["launch", "--upgrade"]).stdin(Stdio::null()),
    };
    let output = os::unobtrusive(&mut command).output();
    let output = output.map_err(|error| {
        io::Error::other(format!(
            "can't run {}, which belongs beside tabmux-shim or on PATH: {error}",
            program.display()
        ))
    })?;
    if output.status.success() {
        return Ok(());
    }
    Err(did_not_start(&String::from_utf8_lossy(&output.stderr)))
}

fn did_not_start(why: &str) -> io::Error {
    io::Error::other(format!(
        "the broker did not start: {}",
        why.trim().trim_start_matches("tabmux: ")
    ))
}

/// Pauses in proportion to the wait so far: a quick start is noticed quickly, and a long outage is cheap.
fn pause(since: Instant, least: Duration) {
    thread::sleep((since.elapsed() / 2).clamp(least, LONGEST_PAUSE));
}
