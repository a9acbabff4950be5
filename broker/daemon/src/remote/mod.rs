//! Serving another machine's sessions from this computer's broker.
//!
//! ```text
//! shim ─socket─ bridge ═══ ssh's stdin and stdout ═══ attach ─socket─ broker
//! ```
//!
//! The bridge is as little trusted as the agents beside it. `attach` says which machine each link
//! comes from and then only copies bytes, so all that is decided is decided in the core.

pub mod attach;
pub mod bridge;
#[doc(hidden)]
pub mod fuzz;
mod handshake;
mod ssh;
mod tunnel;
mod whereabouts;

use tabmux_core::text::label;

/// The longest name of a machine.
pub const MAX_NAME: usize = 64;

fn host_name() -> String {
    label(&sysinfo::System::host_name().unwrap_or_default(), MAX_NAME)
}
