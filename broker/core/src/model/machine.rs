//! Another machine whose sessions use this computer's tabs.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use super::host::Host;
use super::{Location, Origin, SessionId, Source};

/// In the state folder of a machine that has been attached: the name of the computer that did so.
pub const ATTACHED: &str = "attached.json";

/// What `tabmux attach` was told here. Nothing that the machine itself says can widen it.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
// A bound that this broker does not know would not hold.
#[serde(deny_unknown_fields, rename_all = "camelCase")]
pub struct Machine {
    /// Only ever shown.
    pub name: String,
    /// What its sessions' ids are keyed by.
    pub key: String,
    /// What it reaches besides what the config allows.
    pub grants: Vec<Origin>,
    /// What its `--only` names. It reaches every app if this is empty.
    pub only: Vec<Source>,
    pub is_read_only: bool,
    /// A yes from one of its agents counts as the person's.
    pub trusts_answers: bool,
    /// This stands in for the environment of its sessions, whose paths mean nothing here.
    pub env: BTreeMap<String, String>,
}

/// A bridge's note on one of its sessions. It only labels the session, and picks among the tabs
/// that the session may reach anyway.
#[derive(Serialize, Deserialize)]
pub struct Whereabouts {
    pub location: Location,
    pub host: Host,
}

impl Machine {
    pub const MAX_SESSIONS: usize = 512;
    pub const FULL: &str = "an attached machine is at its limit of 512 sessions";
    /// For all its sessions' lines that are not settled, and answers that are not written.
    pub const MAX_BYTES: usize = 256 << 20;
    pub const HOLDS_TOO_MUCH: &str = "its machine is over its limit of 256 MiB";

    /// The id here of the session that calls itself `own`. It is no local session's, and no other machine's.
    pub fn session(&self, own: u32) -> SessionId {
        let [a, b, c, d, ..] = sha1_smol::Sha1::from(&self.key).digest().bytes();
        let tag = u32::from_be_bytes([a | 0x80, b, c, d]);
        SessionId(u64::from(tag) << 32 | u64::from(own))
    }

    /// Whether `--allow-origin` or `--only` names this site.
    pub fn names(&self, site: &Origin) -> bool {
        self.grants.contains(site) || self.only.contains(&Source::Site(site.clone()))
    }
}
