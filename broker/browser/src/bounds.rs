//! Which origins a project's tabs may go to.

use std::net::IpAddr;
use std::time::Instant;

use tabmux_core::adapters::browser::Bounds;
use tabmux_core::model::evidence::{Evidence, Listener};
use tabmux_core::model::{Doubt, Origin, Project, Served, Server};
use tabmux_daemon::blocking::blocking;
use tabmux_daemon::servers;

/// What an origin is to a project.
pub enum Standing {
    Own(Server),
    /// Allowed by name.
    Allowed,
    /// On loopback, where nothing listens.
    Down,
    /// A page may go there by itself, as to a login provider. The agent reads and does nothing there.
    Elsewhere,
    /// Another worktree's or clone's server. No request goes there.
    Sibling,
    Denied,
}

pub async fn standing(project: &Project, bounds: &Bounds, origin: &Origin) -> Standing {
    if bounds.denied.contains(origin) {
        return Standing::Denied;
    }
    let served = match origin.loopback_port() {
        Some(port) => look_up(port, origin.address()).await,
        None => Served::Elsewhere,
    };
    match served {
        Served::From(server) if project.owns(&server.project) => Standing::Own(server),
        Served::From(server) if project.is_sibling(&server.project) => Standing::Sibling,
        Served::Doubt(Doubt::ServerDown) => Standing::Down,
        _ if bounds.allowed.contains(origin) => Standing::Allowed,
        _ => Standing::Elsewhere,
    }
}

/// Who serves a port of this computer, on one address or on any.
pub async fn look_up(port: u16, address: Option<IpAddr>) -> Served {
    served_by(listeners_on(port).await, address)
}

pub async fn listeners_on(port: u16) -> Vec<Listener> {
    let now = Instant::now();
    blocking(move || servers::on_port(port, now)).await
}

pub fn served_by(listeners: Vec<Listener>, address: Option<IpAddr>) -> Served {
    let evidence = Evidence {
        listeners: Some(listeners),
        address,
        ..Evidence::default()
    };
    evidence.served()
}

/// `None` for an address that is not http or https.
pub fn origin_of(url: &str) -> Option<Origin> {
    let is_web = url.starts_with("http://") || url.starts_with("https://");
    url.parse().ok().filter(|_| is_web)
}
