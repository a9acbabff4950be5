//! The lock and the socket, which make a process this user's one broker.

use std::fs::{self, File, TryLockError};
use std::path::PathBuf;
use std::time::{Duration, SystemTime};

use anyhow::{Context, Result};
use interprocess::local_socket::tokio::{Listener, Stream, prelude::*};
use tabmux_proto::home::{BROKER_LOCK, Home};

use crate::{holder, open_files, os, pause, store};

type Identity = Option<(u64, u64)>;
/// A file's time, length and identity. The time alone is the same for all files in the Nix store.
type Version = (Option<SystemTime>, u64, Identity);

/// What only one broker can hold at a time.
pub struct Instance {
    lock: (File, Identity),
    listener: Listener,
    socket: PathBuf,
    /// `None` if a service manager owns the socket.
    bound: Option<Identity>,
    /// The socket was in its place at the start, as one that a manager owns need not be.
    was_in_place: bool,
}

/// How the files that a broker depends on stand.
pub struct Files {
    lock: Identity,
    socket: Identity,
    /// Which version of the config is there, and whether changes are paused.
    pub decided: (Option<Version>, bool),
}

impl Files {
    /// This blocks.
    pub fn read(home: &Home) -> Self {
        Self {
            lock: os::identity(&home.state.join(BROKER_LOCK)),
            socket: home.socket().ok().and_then(|socket| os::identity(&socket)),
            decided: (
                fs::metadata(&home.config)
                    .map(|file| {
                        (
                            file.modified().ok(),
                            file.len(),
                            os::identity(&store::target(&home.config)),
                        )
                    })
                    .ok(),
                pause::is_on(home),
            ),
        }
    }
}

impl Instance {
    /// `None` means that another broker has them. A service waits for that one to make way.
    pub fn acquire(home: &Home, waits: bool) -> Result<Option<Self>> {
        home.prepare()?;
        let lock = home.lock_file(BROKER_LOCK)?;
        match if waits {
            lock.lock().map_err(TryLockError::Error)
        } else {
            try_lock(&lock)
        } {
            Err(TryLockError::WouldBlock) => return Ok(None),
            locked => locked.with_context(|| {
                format!("can't lock {}", home.state.join(BROKER_LOCK).display())
            })?,
        }
        holder::announce(home);
        store::remove_unfinished(home);
        let socket = home.socket()?;
        let (listener, bound) = match os::inherited_listener()? {
            Some(listener) => (listener, None),
            None => (bind(&socket)?, Some(os::identity(&socket))),
        };
        let lock = (lock, os::identity(&home.state.join(BROKER_LOCK)));
        Ok(Some(Self {
            lock,
            listener,
            was_in_place: os::identity(&socket).is_some(),
            socket,
            bound,
        }))
    }

    pub async fn accept(&self) -> Stream {
        loop {
            match self.listener.accept().await {
                Ok(stream) => return stream,
                Err(_) => {
                    let _ = open_files::check();
                    tokio::time::sleep(Duration::from_millis(100)).await;
                }
            }
        }
    }

    /// Puts back a socket that was removed. An error means that another broker may be taking over,
    /// and that this one must go so that the two don't fight over the ports.
    pub fn inspect(&mut self, files: &Files) -> Result<()> {
        anyhow::ensure!(files.lock == self.lock.1, "its lock file was removed");
        match (self.bound, files.socket) {
            (Some(_), None) => {
                (self.listener, self.bound) =
                    (bind(&self.socket)?, Some(os::identity(&self.socket)))
            }
            (None, None) if self.was_in_place => anyhow::bail!("its manager's socket was removed"),
            (bound, now) => anyhow::ensure!(
                bound.is_none_or(|bound| bound == now),
                "its socket was replaced"
            ),
        }
        Ok(())
    }

    /// Stops listening. The lock is given back, to be held until the process ends.
    pub fn release(self) -> File {
        if cfg!(unix) && self.bound == Some(os::identity(&self.socket)) {
            let _ = fs::remove_file(&self.socket);
        }
        self.lock.0
    }
}

/// Fails only for another broker, and not for someone who is looking whether there is one.
fn try_lock(lock: &File) -> Result<(), TryLockError> {
    for _ in 0..100 {
        match lock.try_lock() {
            Err(TryLockError::WouldBlock) => lock.try_lock_shared()?,
            outcome => return outcome,
        }
        lock.unlock().map_err(TryLockError::Error)?;
        std::thread::sleep(Duration::from_millis(2));
    }
    Err(TryLockError::WouldBlock)
}

/// Listens on a socket, whose lock the caller holds.
pub fn bind(socket: &std::path::Path) -> Result<Listener> {
    tabmux_proto::os::with_socket_name(socket, os::listen)
        .with_context(|| format!("can't listen on {}", socket.display()))
}
