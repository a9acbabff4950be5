//! Ending the show early. It stops at its next step, so that the clean-up races with nothing.

use std::io;
use std::sync::atomic::{AtomicBool, Ordering};

use anyhow::{Result, ensure};

static IS_WANTED: AtomicBool = AtomicBool::new(false);

pub fn interrupt() {
    IS_WANTED.store(true, Ordering::Relaxed);
}

/// Fails once the show is to end.
pub fn check() -> Result<()> {
    ensure!(!IS_WANTED.load(Ordering::Relaxed), "interrupted");
    Ok(())
}

/// Takes over Ctrl-C, `kill` and the closing of the terminal at once, and ends at the first of them.
#[cfg(unix)]
pub fn signals() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::unix::{SignalKind, signal};
    let mut interrupt = signal(SignalKind::interrupt())?;
    let mut terminate = signal(SignalKind::terminate())?;
    let mut hang_up = signal(SignalKind::hangup())?;
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = hang_up.recv() => {}
        }
    })
}

/// Takes over Ctrl-C, Ctrl-Break and the closing of the console at once, and ends at the first of them.
#[cfg(windows)]
pub fn signals() -> io::Result<impl Future<Output = ()>> {
    use tokio::signal::windows::{ctrl_break, ctrl_c, ctrl_close};
    let (mut interrupt, mut terminate, mut close) = (ctrl_c()?, ctrl_break()?, ctrl_close()?);
    Ok(async move {
        tokio::select! {
            _ = interrupt.recv() => {}
            _ = terminate.recv() => {}
            _ = close.recv() => {}
        }
    })
}
