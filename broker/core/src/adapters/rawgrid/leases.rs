//! Keeping a page with its session while that session is on its way to a new broker.
//!
//! A page that has lost its socket scans at once. If it does not find the session that it remembers,
//! it joins the only free one that has called a tool, and that is another agent. So the ports that
//! pages are on are stored, and a new broker answers on each in its session's name until that is back.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::{Deserialize, Serialize};

use crate::model::{Origin, SessionId};
use crate::status::SessionView;

pub const FILE: &str = "leases.json";
/// A hidden page may scan only once a minute.
pub const UNUSED_FOR: Duration = Duration::from_secs(90);
pub const CHECK_EVERY: Duration = Duration::from_secs(2);

/// A port on which a page has claimed a session.
#[derive(Clone, Serialize, Deserialize)]
pub struct Lease {
    pub port: u16,
    /// The page's.
    pub origin: Origin,
    pub session: SessionView,
    /// Set while the session is absent: when it left, or a page was last on the port.
    #[serde(skip, default = "at_start")]
    pub used_at: Option<Duration>,
}

fn at_start() -> Option<Duration> {
    Some(Duration::ZERO)
}

pub type Leases = BTreeMap<SessionId, Lease>;
