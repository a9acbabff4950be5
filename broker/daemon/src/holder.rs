//! The process that holds `broker.lock`. It is the only one that is ever ended by force, as the
//! socket's other end may be a service manager.

use std::fs::{File, TryLockError};
use std::io;

use serde::{Deserialize, Serialize};
use sysinfo::{Pid, ProcessRefreshKind, ProcessStatus, System};
use tabmux_core::json;
use tabmux_proto::home::{BROKER_LOCK, Home};

use crate::{os, process, store};

/// In the state folder, where the system does not say who has a lock. A locked file can't be read on Windows.
const FILE: &str = "broker.pid";

/// In the state folder: why the last holder was killed, until its successor has logged that.
pub const KILLED: &str = "broker.killed";

/// A broker keeps its lock for life. So while the same process lives and the lock is the same
/// file, it is the holder.
#[derive(PartialEq, Serialize, Deserialize)]
struct Claim {
    pid: u32,
    started: u64,
    lock: (u64, u64),
}

/// A process at one moment.
pub struct Vitals {
    /// In milliseconds.
    pub cpu_time: u64,
    pub is_stopped: bool,
    started: u64,
}

/// Whether any process holds the lock. The look takes a shared lock, which no one takes for a broker's.
pub fn exists(home: &Home) -> bool {
    File::open(home.state.join(BROKER_LOCK))
        .is_ok_and(|lock| matches!(lock.try_lock_shared(), Err(TryLockError::WouldBlock)))
}

/// The holder's id, if there is one and no doubt about it.
pub fn find(home: &Home) -> Option<u32> {
    if !exists(home) {
        return None;
    }
    match os::FIND_LOCK_HOLDER {
        Some(find) => find(&home.state.join(BROKER_LOCK)),
        None => claimant(home),
    }
}

/// Kills this process if it is still the holder. The caller holds the start lock.
pub fn end(home: &Home, pid: u32) -> io::Result<()> {
    os::end_process(pid, || find(home) == Some(pid))
}

/// Lets others find this process, which has just taken the lock.
pub(crate) fn announce(home: &Home) {
    if os::FIND_LOCK_HOLDER.is_none()
        && let Some(claim) = claim_of(home, std::process::id())
    {
        store::remember(home, FILE, &json::text(&claim));
    }
}

/// Whoever kills a broker leaves the reason to its successor, as only a broker writes the log.
pub(crate) fn log_predecessor(home: &Home) {
    if let Some(why) = store::recall(home, KILLED) {
        let why = String::from_utf8_lossy(&why);
        tracing::warn!("this broker follows one that was killed, as {why}");
        let _ = std::fs::remove_file(home.state.join(KILLED));
    }
}

pub fn vitals(pid: u32) -> Option<Vitals> {
    let (mut system, fields) = (
        System::new().ok()?,
        ProcessRefreshKind::nothing().with_cpu(),
    );
    let process = process::find(&mut system, Pid::from_u32(pid), fields)?;
    (process.status() != ProcessStatus::Zombie).then(|| Vitals {
        cpu_time: process.accumulated_cpu_time(),
        is_stopped: process.status() == ProcessStatus::Stop,
        started: process.start_time(),
    })
}

fn claim_of(home: &Home, pid: u32) -> Option<Claim> {
    Some(Claim {
        pid,
        started: Some(vitals(pid)?.started).filter(|&started| started > 0)?,
        lock: os::identity(&home.state.join(BROKER_LOCK))?,
    })
}

fn claimant(home: &Home) -> Option<u32> {
    let claim: Claim = serde_json::from_slice(&store::recall(home, FILE)?).ok()?;
    (claim_of(home, claim.pid)? == claim).then_some(claim.pid)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_claim_names_no_process_that_only_has_the_same_id_or_another_lock() {
        let folder = tempfile::tempdir().unwrap();
        let (home, me) = (Home::at(folder.path().join("home")), std::process::id());
        let _lock = store::lock(&home, BROKER_LOCK).unwrap();
        assert_eq!(claimant(&home), None);
        let named_after = |change: fn(&mut Claim)| {
            let mut claim = claim_of(&home, me).unwrap();
            change(&mut claim);
            store::remember(&home, FILE, &json::text(&claim));
            claimant(&home)
        };
        assert_eq!(named_after(|_| ()), Some(me));
        assert_eq!(named_after(|claim| claim.started -= 60), None);
        assert_eq!(named_after(|claim| claim.lock.1 += 1), None);
    }
}
