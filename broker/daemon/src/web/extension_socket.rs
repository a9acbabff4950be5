//! The extension's sockets. Each serves one tab, or brings the person's decision on dev servers.

use std::rc::Rc;

use hyper::upgrade::OnUpgrade;
use serde_json::json;
use tabmux_core::adapters::{PageRequest, Purpose, comment_box, hub};
use tabmux_core::engine::Admission;
use tabmux_core::json::Private;
use tokio::task::spawn_local;

use super::frames::{Reader, Writer};
use super::proof::{self, Proof};
use super::source::look_up;
use super::{extension, tab};
use crate::blocking::blocking;
use crate::broker::{Broker, next_socket};
use crate::config::edit::{self, Edit, Verdict};
use crate::outbox::Outbox;

/// Starts serving a socket, if it proves the pairing.
pub async fn admit(broker: Rc<Broker>, port: u16, upgrade: OnUpgrade) -> Option<()> {
    let ((proof, secret), reader, mut writer) =
        proof::meet(upgrade, async |hello, reader, writer| {
            let secret = extension::read_secret(&broker.home).await?;
            let proof = hello.challenge(&secret, port, reader, writer).await?;
            Some((proof, secret))
        })
        .await?;
    if let Some(verdict) = proof.dev_servers {
        let answer = match decide_dev_servers(&broker, verdict).await {
            Ok(is_changed) => json!({ "isChanged": is_changed }),
            Err(error) => json!({ "error": format!("{error:#}") }),
        };
        return proof::send(&mut writer, &answer).await.ok();
    }
    spawn_local(serve(broker, port, proof, secret, reader, writer));
    Some(())
}

/// Does what `tabmux allow --dev-servers` or `deny` does. Returns whether that changed the config.
async fn decide_dev_servers(broker: &Rc<Broker>, verdict: Verdict) -> anyhow::Result<bool> {
    let home = broker.home.clone();
    let is_changed = blocking(move || edit::record(&home, &[Edit::DevServers(verdict)])).await?;
    broker.reload_policy().await?;
    Ok(is_changed)
}

/// Speaks the hub's protocol, for as long as `secret` is the pairing's.
async fn serve(
    broker: Rc<Broker>,
    port: u16,
    proof: Proof,
    secret: String,
    reader: Reader,
    mut writer: Writer,
) -> Option<()> {
    let (id, outbox) = (next_socket(), Rc::<Outbox>::default());
    let origin = proof.site?;
    let query = proof.loaded.map(|time| format!("loaded={time}"));
    let (served, under_way) = look_up(&broker, &origin, query.as_deref(), true).await;
    let has_no_project = proof.needs_project && !served.may_be_dev_server();
    let request = PageRequest {
        kind: if proof.is_box {
            comment_box::KIND
        } else {
            hub::KIND
        },
        port,
        served,
        origin: origin.clone(),
        is_extension: true,
        needs_project: proof.needs_project,
        purpose: Purpose::Socket(id, Private(Vec::new())),
    };
    let admission = broker.admit_page(request, &outbox);
    drop(under_way);
    let why = match admission {
        Admission::Socket(_) => {
            let halves = async { Some((reader, writer)) };
            let close_when_replaced = async {
                extension::await_replaced(&secret).await;
                outbox.close();
                // The tab's own task tells the core, and then ends.
                std::future::pending().await
            };
            tokio::select! {
                () = tab::serve(broker, id, origin, outbox.clone(), halves, tab::WORKER_UNLOADING) => {}
                () = close_when_replaced => {}
            }
            return Some(());
        }
        Admission::Full => "full",
        _ if has_no_project => "no-project",
        _ if broker.ask(|engine, _| engine.policy().denied.contains(&origin)) => "denied",
        _ => "dev-servers-off",
    };
    proof::send(&mut writer, &json!({ "obstacle": why }))
        .await
        .ok()
}
