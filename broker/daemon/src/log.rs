//! The broker's own log: on a terminal, in the journal, or in a file of bounded size.

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::path::PathBuf;
use std::time::SystemTime;

use tabmux_core::text::{printable, timestamp};

use tracing::Level;

/// Set to `debug`, it adds each input and output of the core to the log.
pub const VARIABLE: &str = "TABMUX_LOG";
/// In the state folder.
pub const FILE: &str = "broker.log";
/// The log is this large at most, and so is the one before it.
const MAX_BYTES: u64 = 1 << 20;

/// Takes one event in each write.
#[derive(Clone)]
pub(crate) enum Sink {
    Terminal,
    /// The journal notes the time itself.
    Journal,
    File(PathBuf),
}

/// A line is written in place and without a sync, so that the last lines before a crash are there.
pub(crate) fn start(sink: Sink) {
    let level = std::env::var(VARIABLE)
        .ok()
        .and_then(|level| level.trim().parse().ok())
        .unwrap_or(Level::INFO);
    let format = tracing_subscriber::fmt()
        .without_time()
        .with_target(false)
        .log_internal_errors(false);
    format
        .with_max_level(level)
        .with_writer(move || sink.clone())
        .init();
    std::panic::set_hook(Box::new(|panic| tracing::error!("{panic}")));
}

impl Write for Sink {
    fn write(&mut self, event: &[u8]) -> io::Result<usize> {
        let text = printable(String::from_utf8_lossy(event).trim());
        let line = format!(
            "{} {text}\n",
            timestamp(SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default())
        );
        match self {
            Self::Terminal => io::stderr().write_all(line.as_bytes())?,
            Self::Journal => writeln!(io::stderr(), "{text}")?,
            Self::File(path) => {
                if fs::metadata(&path).is_ok_and(|file| file.len() + line.len() as u64 > MAX_BYTES)
                {
                    fs::rename(&path, path.with_extension("log.1"))?;
                }
                OpenOptions::new()
                    .create(true)
                    .append(true)
                    .open(path)?
                    .write_all(line.as_bytes())?;
            }
        }
        Ok(event.len())
    }

    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}
