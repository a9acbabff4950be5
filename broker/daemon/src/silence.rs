//! Telling a broker that has hung from one that is busy, or whose computer slept.

use std::sync::mpsc::{self, RecvTimeoutError};
use std::time::{Duration, Instant};
use std::{fmt, thread};

use anyhow::{Result, bail};
use tabmux_proto::home::{BROKER_LOCK, Home};

use crate::clock::{self, TICK};
use crate::holder;

const LOOK_EVERY: Duration = Duration::from_millis(250);

/// How long a broker may be silent while it does nothing, and how long while it computes.
#[derive(Clone, Copy)]
pub struct Patience {
    idle: Duration,
    busy: Duration,
}

impl Patience {
    /// Before a broker is only reported.
    pub const REPORT: Self = Self::seconds(4, 4);
    /// Before a command fails, or ends the broker if that is what the person asked for.
    pub const COMMAND: Self = Self::seconds(4, 20);
    /// Before a broker is ended unasked. It is also more than a broker needs to leave in order.
    pub const UTMOST: Self = Self::seconds(15, 60);

    pub const fn seconds(idle: u64, busy: u64) -> Self {
        Self {
            idle: Duration::from_secs(idle),
            busy: Duration::from_secs(busy),
        }
    }
}

/// One unbroken silence, as far as it has been observed.
#[derive(Debug, Default)]
struct Tally {
    idle: Duration,
    total: Duration,
    cpu_time: Option<u64>,
}

impl Tally {
    /// Adds a wait that was meant to last `step`. If it took much longer, this process was
    /// asleep or stopped, and so perhaps was the broker.
    fn add(&mut self, step: Duration, took: Duration, cpu_time: Option<u64>) {
        let observed = took.min(step + step / 4);
        self.total += observed;
        let before = std::mem::replace(&mut self.cpu_time, cpu_time);
        if before.is_none() || before == cpu_time {
            self.idle += observed;
        }
    }

    fn exceeds(&self, patience: Patience) -> bool {
        self.idle >= patience.idle || self.total >= patience.busy
    }
}

/// The error of a wait that a broker never ended.
#[derive(Debug)]
pub struct Silent {
    /// The process that held the broker's lock throughout, if that is known.
    pub holder: Option<u32>,
    cause: String,
}

impl fmt::Display for Silent {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        f.write_str(&self.cause)
    }
}

impl std::error::Error for Silent {}

impl Silent {
    fn new(home: &Home, holder: Option<u32>, tally: &Tally) -> Self {
        let seconds = tally.total.as_secs();
        let cause = match holder {
            Some(pid) => {
                let state = match holder::vitals(pid) {
                    Some(vitals) if vitals.is_stopped => "is stopped",
                    _ if tally.idle < tally.total / 2 => "is busy",
                    _ => "is stuck",
                };
                format!(
                    "the broker does not answer: process {pid} {state}, and was silent for {seconds} s"
                )
            }
            None => format!(
                "the broker does not answer: it was silent for {seconds} s, and no process is known to hold {}",
                home.state.join(BROKER_LOCK).display()
            ),
        };
        Self { holder, cause }
    }

    /// What the person can do.
    pub fn remedy(&self) -> &'static str {
        match self.holder {
            Some(_) => "Run `tabmux restart`, which ends it; no session is lost.",
            None => "End the `tabmux serve` process; sessions start another.",
        }
    }
}

/// Does work that waits for the broker, and fails with [`Silent`] when patience runs out.
/// The work then stays behind on its thread.
pub fn wait_for_broker<T: Send + 'static>(
    home: &Home,
    patience: Patience,
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    let (sender, outcome) = mpsc::channel();
    thread::Builder::new().spawn(move || sender.send(work()))?;
    let (mut holder, mut tally, mut last) = (None, Tally::default(), Instant::now());
    loop {
        match outcome.recv_timeout(LOOK_EVERY) {
            Ok(outcome) => return outcome,
            Err(RecvTimeoutError::Disconnected) => bail!("the wait for the broker broke off"),
            Err(RecvTimeoutError::Timeout) => {}
        }
        // A successor does not inherit the silence.
        let before = std::mem::replace(&mut holder, holder::find(home));
        if holder.is_some() && holder != before {
            tally = Tally::default();
        }
        let cpu_time = holder.and_then(holder::vitals).map(|now| now.cpu_time);
        let took = std::mem::replace(&mut last, Instant::now()).elapsed();
        tally.add(LOOK_EVERY, took, cpu_time);
        if tally.exceeds(patience) {
            let silent = Silent::new(home, holder, &tally);
            return outcome.try_recv().unwrap_or_else(|_| Err(silent.into()));
        }
    }
}

/// Ends this process if its thread stops taking inputs. Shims then start another, as after any crash.
pub(crate) fn start_watchdog() -> Result<()> {
    let watch = || {
        let (mut readings, mut tally) = (clock::readings(), Tally::default());
        while !tally.exceeds(Patience::UTMOST) {
            // Longer than a tick, so that a working broker has always read its clock.
            let (step, began) = (TICK + TICK / 2, Instant::now());
            thread::sleep(step);
            if std::mem::replace(&mut readings, clock::readings()) == readings {
                let cpu_time = holder::vitals(std::process::id()).map(|now| now.cpu_time);
                // In tenths of a second, or these very looks would pass for work.
                tally.add(step, began.elapsed(), cpu_time.map(|time| time / 100));
            } else {
                tally = Tally::default();
            }
        }
        // The log may be what it is stuck on.
        let _ = thread::Builder::new().spawn(move || {
            let seconds = tally.total.as_secs();
            tracing::error!("this broker has been stuck for {seconds} s, and ends itself");
        });
        thread::sleep(LOOK_EVERY);
        std::process::exit(1)
    };
    thread::Builder::new().spawn::<_, ()>(watch)?;
    Ok(())
}

#[cfg(test)]
mod tests {
    use super::*;

    const SECOND: Duration = Duration::from_secs(1);

    /// How many looks, a second apart, it takes to give a broker up.
    fn looks(took: impl Fn(u64) -> Duration, cpu_time: impl Fn(u64) -> Option<u64>) -> u64 {
        let mut tally = Tally::default();
        let ends = |&look: &u64| {
            tally.add(SECOND, took(look), cpu_time(look));
            tally.exceeds(Patience::UTMOST)
        };
        (1..1000).find(ends).unwrap()
    }

    #[test]
    fn a_broker_that_computes_gets_a_minute_and_any_other_fifteen_seconds() {
        assert_eq!(looks(|_| SECOND, |_| Some(7)), 15);
        assert_eq!(looks(|_| SECOND, |_| None), 15);
        assert_eq!(looks(|_| SECOND, Some), 60);
    }

    #[test]
    fn a_night_asleep_counts_as_one_look() {
        let took = |look| SECOND * if look == 2 { 30_000 } else { 1 };
        assert_eq!(looks(took, |_| Some(7)), 15);
    }
}
