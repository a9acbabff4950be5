//! How the status page and the extension meet a broker. Another program may hold the port, so
//! neither end sends the key that they share: each proves that it has it, the broker first.
//!
//! Messages after the proofs are not signed, which relies on other users' connections being refused.

use std::io;
use std::time::Duration;

use hmac_sha256::HMAC;
use hyper::upgrade::OnUpgrade;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tabmux_core::json;
use tabmux_core::model::Origin;
use tokio::time::timeout;

use super::frames::{self, Message, Reader, Writer};
use crate::config::edit::Verdict;

/// How long the other end has for all of it.
const PROVE_WITHIN: Duration = Duration::from_secs(10);
/// The largest message that is read before the proof.
const MAX_UNPROVED: u64 = 4 << 10;

/// The first message.
#[derive(Deserialize)]
pub struct Hello {
    /// A nonce.
    hello: String,
    /// From the status page: when its key expires.
    pub expires: Option<u64>,
}

#[derive(Serialize)]
struct Challenge<'a> {
    nonce: &'a str,
    proof: String,
}

/// The other end's last message.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Proof {
    proof: String,
    /// From the extension: the site that the socket is for.
    pub site: Option<Origin>,
    /// With `site`: it is to be let in only as a dev server's.
    #[serde(default)]
    pub needs_project: bool,
    /// With `site`: the socket is that page's comment box's.
    #[serde(default)]
    pub is_box: bool,
    /// When the site's page was loaded, in Unix milliseconds.
    pub loaded: Option<u64>,
    /// From the extension, in place of `site`: what the person has decided on dev servers.
    pub dev_servers: Option<Verdict>,
}

/// Opens a socket, and gives it with what `check` has found if that passes within the limits.
pub async fn meet<T>(
    upgrade: OnUpgrade,
    check: impl AsyncFnOnce(Hello, &mut Reader, &mut Writer) -> Option<T>,
) -> Option<(T, Reader, Writer)> {
    let meeting = async {
        let (mut reader, mut writer) = frames::open(upgrade, MAX_UNPROVED).await?;
        let found = check(next(&mut reader).await?, &mut reader, &mut writer).await?;
        reader.limit = frames::MAX_MESSAGE;
        Some((found, reader, writer))
    };
    timeout(PROVE_WITHIN, meeting).await.ok()?
}

impl Hello {
    /// Gives the other end's last message, if that proves the key. With the port in each proof, a
    /// program on another can't pass one on.
    pub async fn challenge(
        &self,
        key: &str,
        port: u16,
        reader: &mut Reader,
        writer: &mut Writer,
    ) -> Option<Proof> {
        let nonce = &*tabmux_proto::random_hex(32);
        let proof_of = |role| {
            mac(
                key.as_bytes(),
                &format!("{role} {port} {} {nonce}", self.hello),
            )
        };
        let proof = proof_of("broker");
        send(writer, &Challenge { nonce, proof }).await.ok()?;
        // The nonce is good for one guess, so the time that this takes tells nothing.
        next(reader)
            .await
            .filter(|last: &Proof| last.proof == proof_of("page"))
    }
}

/// `None` once the other end has gone, or says anything else.
pub async fn next<T: DeserializeOwned>(reader: &mut Reader) -> Option<T> {
    loop {
        match reader.next().await.ok()? {
            Message::Data(message) => return serde_json::from_slice(&message).ok(),
            Message::Ping(_) | Message::Pong => {}
            Message::Close(_) | Message::TooLarge => return None,
        }
    }
}

pub async fn send(writer: &mut Writer, message: &impl Serialize) -> io::Result<()> {
    writer.text(&json::bytes(message)).await?;
    writer.flush().await
}

/// HMAC-SHA-256, in hex digits.
pub fn mac(key: &[u8], text: &str) -> String {
    HMAC::mac(text, key)
        .map(|byte| format!("{byte:02x}"))
        .concat()
}
