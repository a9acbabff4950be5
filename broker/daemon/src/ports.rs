//! The loopback ports that are open, and which kind of provider each is for.

pub mod owner;

use std::collections::{BTreeMap, VecDeque};
use std::future::poll_fn;
use std::io;
use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};
use std::ops::RangeInclusive;
use std::rc::{Rc, Weak};
use std::task::Poll;
use std::time::Duration;

use tabmux_core::adapters::{ON_SESSION_PORTS, hub, relay};
use tokio::net::{TcpListener, TcpSocket, TcpStream};
use tokio::task::{JoinHandle, spawn_local};

use crate::config::Config;
use crate::os;

/// Connections to one port that have not been admitted as WebSockets. A new one displaces
/// the oldest, so idle ones can't keep a page out.
const MAX_PENDING: usize = 128;
/// How many ports of a range are tried for a report. A config may name thousands.
const MAX_PROBED: usize = 64;

/// Starts the task that serves a connection to a port of this kind.
pub(crate) type Serve = Rc<dyn Fn(TcpStream, u16, &'static str) -> JoinHandle<()>>;

pub(crate) struct Ports {
    serve: Serve,
    /// Each of these kinds gets the first port of its range that is free.
    fixed: [(&'static str, RangeInclusive<u16>); 2],
    lent: RangeInclusive<u16>,
    open: BTreeMap<u16, Listener>,
}

/// Dropping this closes the port at once.
struct Listener {
    kind: &'static str,
    _socket: Rc<TcpListener>,
    task: JoinHandle<()>,
}

/// Whether no program listens on a port.
pub fn is_free(port: u16) -> bool {
    bind(port).is_ok()
}

fn bind(port: u16) -> io::Result<std::net::TcpListener> {
    if os::BINDS_OVER_WILDCARD && is_held_on_all_addresses(port) {
        return Err(io::ErrorKind::AddrInUse.into());
    }
    std::net::TcpListener::bind((Ipv4Addr::LOCALHOST, port))
}

/// Only a bind to the very same address is sure to fail. These sockets never listen, so nothing can reach them.
fn is_held_on_all_addresses(port: u16) -> bool {
    let is_held = |socket: io::Result<TcpSocket>, all: IpAddr| {
        let bound = socket.and_then(|socket| {
            // On Unix this overlooks closed connections. On Windows it would share the port.
            socket.set_reuseaddr(cfg!(unix))?;
            socket.bind((all, port).into())
        });
        bound.is_err_and(|error| error.kind() == io::ErrorKind::AddrInUse)
    };
    is_held(TcpSocket::new_v4(), Ipv4Addr::UNSPECIFIED.into())
        || is_held(TcpSocket::new_v6(), Ipv6Addr::UNSPECIFIED.into())
}

impl Ports {
    pub fn new(config: &Config, serve: Serve) -> Self {
        let fixed = [
            (hub::KIND, config.hub_port..=config.hub_port),
            (relay::KIND, config.relay_ports.clone()),
        ];
        Self {
            serve,
            fixed,
            lent: config.session_ports.clone(),
            open: BTreeMap::new(),
        }
    }

    /// The port that a kind has now.
    pub fn of(&self, kind: &str) -> Option<u16> {
        self.open
            .iter()
            .find(|(_, listener)| listener.kind == kind)
            .map(|(&port, _)| port)
    }

    /// Opens the fixed ports, unless they are open or another program has them.
    pub fn open_fixed(&mut self) {
        for (kind, mut range) in self.fixed.clone() {
            if self.of(kind).is_none() {
                range.any(|port| self.listen(port, kind).is_ok());
            }
        }
    }

    /// Opens or closes a session port.
    pub fn lend(&mut self, port: u16, is_wanted: bool) -> io::Result<()> {
        match (
            is_wanted,
            self.open
                .get(&port)
                .is_some_and(|listener| listener.kind == ON_SESSION_PORTS),
        ) {
            (true, false) => self.listen(port, ON_SESSION_PORTS)?,
            (false, true) => _ = self.open.remove(&port),
            _ => {}
        }
        Ok(())
    }

    /// The ports that we want and another program holds now.
    pub fn busy(&self) -> Vec<u16> {
        let [first, second] = self.fixed.clone().map(|(kind, range)| {
            let own = self.of(kind);
            range
                .take_while(move |&port| Some(port) != own)
                .take(MAX_PROBED)
        });
        let wanted = first
            .chain(self.lent.clone().take(MAX_PROBED))
            .chain(second);
        wanted
            .filter(|port| !self.open.contains_key(port) && !is_free(*port))
            .collect()
    }

    pub fn close_all(&mut self) {
        self.open.clear();
    }

    fn listen(&mut self, port: u16, kind: &'static str) -> io::Result<()> {
        let socket = bind(port)?;
        socket.set_nonblocking(true)?;
        let socket = Rc::new(TcpListener::from_std(socket)?);
        let task = spawn_local(accept(
            Rc::downgrade(&socket),
            port,
            kind,
            self.serve.clone(),
        ));
        self.open.insert(
            port,
            Listener {
                kind,
                _socket: socket,
                task,
            },
        );
        Ok(())
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn accept(socket: Weak<TcpListener>, port: u16, kind: &'static str, serve: Serve) {
    let mut pending: VecDeque<JoinHandle<()>> = VecDeque::new();
    loop {
        let accepted = poll_fn(|cx| {
            socket
                .upgrade()
                .map_or(Poll::Pending, |socket| socket.poll_accept(cx))
        })
        .await;
        let Ok((stream, _)) = accepted else {
            // Most likely out of files, which trying again at once would not mend.
            tokio::time::sleep(Duration::from_millis(100)).await;
            continue;
        };
        pending.retain(|connection| !connection.is_finished());
        if pending.len() == MAX_PENDING
            && let Some(oldest) = pending.pop_front()
        {
            oldest.abort();
        }
        pending.push_back(serve(stream, port, kind));
        // Lets this one be read before a flood behind it can displace it.
        tokio::task::yield_now().await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_listener_on_all_addresses_is_noticed_until_it_closes() {
        // A computer may have no IPv6.
        let listeners = ["0.0.0.0:0", "[::]:0"].map(std::net::TcpListener::bind);
        assert!(listeners[0].is_ok());
        for listener in listeners.into_iter().flatten() {
            let port = listener.local_addr().unwrap().port();
            assert!(is_held_on_all_addresses(port) && !is_free(port));
            drop(listener);
            assert!(!is_held_on_all_addresses(port));
        }
    }
}
