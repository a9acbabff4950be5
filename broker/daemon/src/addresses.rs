//! The addresses of a project's web servers.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use tabmux_core::model::evidence::{LOOPBACK, Listener, address_past_service};
use tabmux_core::model::{Origin, Project};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::blocking::blocking;
use crate::servers;

/// A server that speaks no HTTP refuses it at once, where a dev server may first compile its page.
const REJECTS_WITHIN: Duration = Duration::from_millis(150);
/// A process in a folder on a dead network disk can hold up a look at the ports for ever.
const FINDS_WITHIN: Duration = Duration::from_secs(10);
/// A TLS record with an empty ClientHello, which a TLS server answers with an alert.
const EMPTY_HELLO: [u8; 9] = [22, 3, 1, 0, 4, 1, 0, 0, 0];
const ALERT: u8 = 21;

#[derive(Clone, Copy)]
enum Speaks {
    Http,
    Https,
    /// Such as a database that was started in the project.
    Other,
}

thread_local! {
    /// By port, with when its process started. A server may log each probe, so it gets only one.
    static KNOWN: RefCell<BTreeMap<u16, (u64, Speaks)>> = RefCell::default();
}

/// Each on `localhost`, with the scheme that it speaks.
pub async fn of(project: &Project) -> Vec<Origin> {
    let (project, now, mut all) = (project.clone(), Instant::now(), Vec::new());
    let ports = timeout(
        FINDS_WITHIN,
        blocking(move || servers::ports_of(&project, now)),
    );
    for (port, listeners) in ports.await.unwrap_or_default() {
        let scheme = match speaks(port, &listeners).await {
            Speaks::Http => "http",
            Speaks::Https => "https",
            Speaks::Other => continue,
        };
        all.extend(format!("{scheme}://localhost:{port}").parse());
    }
    all
}

/// Connects to a port of `localhost`, and to its dev server if a service such as AirPlay has the port too.
pub async fn connect(port: u16, listeners: &[Listener]) -> Option<TcpStream> {
    if let Some(address) = address_past_service(listeners) {
        return TcpStream::connect((address, port)).await.ok();
    }
    // Both at once, as Windows takes seconds to refuse one.
    let [one, other] = LOOPBACK.map(|address| TcpStream::connect((address, port)));
    tokio::select! {
        Ok(server) = one => Some(server),
        Ok(server) = other => Some(server),
        else => None,
    }
}

async fn speaks(port: u16, listeners: &[Listener]) -> Speaks {
    let started = listeners.iter().filter_map(|it| it.started).max();
    let known = KNOWN.with_borrow(|known| known.get(&port).copied());
    if let Some((_, speaks)) = known.filter(|&(its, _)| Some(its) == started) {
        return speaks;
    }
    let Some(speaks) = probe(port, listeners).await else {
        return Speaks::Http;
    };
    KNOWN.with_borrow_mut(|known| known.extend(started.map(|started| (port, (started, speaks)))));
    speaks
}

/// `None` if the server is too slow to tell.
async fn probe(port: u16, listeners: &[Listener]) -> Option<Speaks> {
    // The start of the answer, which is empty if the server hangs up.
    let answer_to = async |question: &[u8]| {
        let ask = async {
            let (mut stream, mut start) = (connect(port, listeners).await?, Vec::new());
            stream.write_all(question).await.ok()?;
            let _ = stream.take(5).read_to_end(&mut start).await;
            Some(start)
        };
        timeout(REJECTS_WITHIN, ask).await.ok()?
    };
    let request = format!(
        "HEAD /favicon.ico HTTP/1.1\r\nHost: localhost:{port}\r\nConnection: close\r\n\r\n"
    );
    if answer_to(request.as_bytes()).await? == b"HTTP/" {
        return Some(Speaks::Http);
    }
    Some(match answer_to(&EMPTY_HELLO).await.as_deref() {
        Some([ALERT, ..]) => Speaks::Https,
        // An HTTP server may be unable to answer for a moment, as while it restarts.
        Some(b"HTTP/") => Speaks::Http,
        Some(_) => Speaks::Other,
        None => return None,
    })
}
