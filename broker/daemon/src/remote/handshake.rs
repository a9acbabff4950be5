//! The three lines that open a tunnel: the bridge's hello, the answer, and the bridge's verdict.
//! Each line is `tabmux-bridge `, then JSON. yamux follows, with the bridge as its client.
//!
//! The two ends are upgraded apart, so these only ever gain fields.

use anyhow::{Result, bail};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tabmux_core::json;
use tabmux_core::text::label;
use tokio::io::{AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt};

/// The oldest and the newest version that this release speaks.
pub const VERSIONS: [u32; 2] = [1, 1];
/// Tells our lines from what a login script prints.
const MARK: &str = "tabmux-bridge ";
const MAX_LINE: u64 = 4096;

#[derive(Serialize, Deserialize)]
pub struct Hello {
    pub bridge: [u32; 2],
    pub version: String,
    pub name: String,
}

#[derive(Serialize, Deserialize)]
pub struct Answer {
    pub bridge: u32,
    pub name: String,
    /// A file that is in the attaching computer's state folder meanwhile.
    pub token: String,
}

/// The bridge has the socket, or says why not.
pub type Verdict = Result<(), String>;

pub async fn send(writer: &mut (impl AsyncWrite + Unpin), message: &impl Serialize) -> Result<()> {
    let line = format!("{MARK}{}\n", json::text(message));
    writer.write_all(line.as_bytes()).await?;
    Ok(writer.flush().await?)
}

/// `None` if the other end has ended.
pub async fn receive<T: DeserializeOwned>(
    reader: &mut (impl AsyncBufRead + Unpin),
) -> Result<Option<T>> {
    let mut line = Vec::new();
    if reader.take(MAX_LINE).read_until(b'\n', &mut line).await? == 0 {
        return Ok(None);
    }
    let Some(message) = line.strip_prefix(MARK.as_bytes()) else {
        let line = String::from_utf8_lossy(&line);
        // In a terminal, the bridge's own complaint comes this way.
        if let Some(complaint) = line.strip_prefix("tabmux: ") {
            bail!("{}", label(complaint, 400));
        }
        bail!(
            "something there printed {:?} into the stream, most likely a login script. \
             Have it print only in interactive shells, or to stderr",
            label(line.split(MARK).next().unwrap_or_default(), 80)
        );
    };
    Ok(Some(serde_json::from_slice(message)?))
}
