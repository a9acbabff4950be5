//! The addresses of a project's servers.

use std::time::{Duration, Instant};

use tabmux_core::model::{Origin, Project};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::TcpStream;
use tokio::time::timeout;

use crate::blocking::blocking;
use crate::servers;

/// A TLS server hangs up on plain text at once, where a dev server may first compile its page.
const REJECTS_WITHIN: Duration = Duration::from_millis(150);

/// Each on `localhost`, with the scheme that it speaks.
pub async fn of(project: &Project) -> Vec<Origin> {
    let (project, now, mut all) = (project.clone(), Instant::now(), Vec::new());
    for port in blocking(move || servers::ports_of(&project, now)).await {
        all.extend(format!("{}://localhost:{port}", scheme_on(port).await).parse());
    }
    all
}

async fn scheme_on(port: u16) -> &'static str {
    let rejects_plain_text = async {
        let mut stream = TcpStream::connect(("localhost", port)).await.ok()?;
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
