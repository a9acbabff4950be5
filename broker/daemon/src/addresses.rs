//! The addresses of a project's servers.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use tabmux_core::model::evidence::{LOOPBACK, address_past_service};
use tabmux_core::model::{Origin, Project};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::blocking::blocking;
use crate::servers;

/// A TLS server hangs up on plain text at once, where a dev server may first compile its page.
const REJECTS_WITHIN: Duration = Duration::from_millis(150);
/// A look at the ports is costly on macOS, and a page opens many connections at once.
const KEPT_LOOK: Duration = Duration::from_secs(1);

/// Each on `localhost`, with the scheme that it speaks.
pub async fn of(project: &Project) -> Vec<Origin> {
    let (project, now, mut all) = (project.clone(), Instant::now(), Vec::new());
    for port in blocking(move || servers::ports_of(&project, now)).await {
        all.extend(format!("{}://localhost:{port}", scheme_on(port).await).parse());
    }
    all
}

/// Connects to a port of `localhost`, and to its dev server if a service such as AirPlay has the port too.
pub async fn connect(port: u16) -> Option<TcpStream> {
    connect_to(chosen_address(port).await, port).await
}

async fn chosen_address(port: u16) -> Option<IpAddr> {
    let now = Instant::now();
    let since = now.checked_sub(KEPT_LOOK).unwrap_or(now);
    blocking(move || address_past_service(&servers::on_port(port, since))).await
}

async fn connect_to(address: Option<IpAddr>, port: u16) -> Option<TcpStream> {
    if let Some(address) = address {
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

async fn scheme_on(port: u16) -> &'static str {
    let address = chosen_address(port).await;
    let rejects_plain_text = async {
        let mut stream = connect_to(address, port).await?;
        let request = format!(
            "HEAD /favicon.ico HTTP/1.1\r\nHost: localhost:{port}\r\nConnection: close\r\n\r\n"
        );
        stream.write_all(request.as_bytes()).await.ok()?;
        let mut start = [0; 5];
        Some(stream.read_exact(&mut start).await.is_err() || start != *b"HTTP/")
    };
    match timeout(REJECTS_WITHIN, rejects_plain_text).await {
        Ok(Some(true)) => "https",
        _ => "http",
    }
}
