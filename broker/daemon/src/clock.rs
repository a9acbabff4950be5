//! The time as the core is told it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::{Duration, Instant, SystemTime};

use tabmux_core::model::Now;

/// A running broker reads the clock at least this often.
pub const TICK: Duration = Duration::from_secs(2);
/// A longer gap means that the computer slept. Tabs slept too, so that time counts against no one.
const LONGEST_STEP: Duration = TICK.saturating_add(Duration::from_millis(500));

static READINGS: AtomicUsize = AtomicUsize::new(0);

/// How often the clock has been read. That happens for every input, so it stops rising only if the broker hangs.
pub fn readings() -> usize {
    READINGS.load(Relaxed)
}

/// Counts the time in which the broker was running.
pub struct Clock {
    last: Instant,
    elapsed: Duration,
}

impl Clock {
    pub fn start() -> Self {
        Self {
            last: Instant::now(),
            elapsed: Duration::ZERO,
        }
    }

    pub fn read(&mut self) -> Now {
        READINGS.fetch_add(1, Relaxed);
        let last = std::mem::replace(&mut self.last, Instant::now());
        self.elapsed += (self.last - last).min(LONGEST_STEP);
        Now {
            elapsed: self.elapsed,
            wall: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default(),
        }
    }
}
