//! Asking the core to let a page in, be that directly or through the extension.

use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use hyper::upgrade::OnUpgrade;
use serde_json::json;
use tabmux_core::adapters::{PageRequest, Purpose, comment_box, hub};
use tabmux_core::engine::{Admission, Input};
use tabmux_core::json::Private;
use tabmux_core::model::evidence::Evidence;
use tabmux_core::model::{Origin, Served, SocketId};
use tokio::task::spawn_local;
use url::form_urlencoded;

use super::frames::{Reader, Writer};
use super::proof::Proof;
use super::{extension, proof, tab};
use crate::blocking::blocking;
use crate::broker::Broker;
use crate::config::edit::{self, Edit, Verdict};
use crate::outbox::Outbox;
use crate::servers;

pub const EXTENSION_PATH: &str = "/extension";
pub const BOX_PATH: &str = "/comments";
const FRESH_ENOUGH: Duration = Duration::from_secs(10);

pub fn next_socket() -> SocketId {
    static OPENED: AtomicU64 = AtomicU64::new(0);
    SocketId(OPENED.fetch_add(1, Ordering::Relaxed))
}

/// Starts serving one tab of the extension, or takes its word on dev servers, if it proves the pairing.
pub async fn admit_extension(broker: Rc<Broker>, port: u16, upgrade: OnUpgrade) -> Option<()> {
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
    spawn_local(serve_extension(broker, port, proof, secret, reader, writer));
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
async fn serve_extension(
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

pub fn in_query(query: Option<&str>, name: &str) -> Option<String> {
    let mut query = form_urlencoded::parse(query?.as_bytes());
    Some(query.find(|(key, _)| key == name)?.1.into_owned())
}

/// Finds where a page comes from. The core counts the look-up as under way until the second value
/// is dropped, which must be after the page has been admitted.
pub async fn look_up(
    broker: &Rc<Broker>,
    origin: &Origin,
    query: Option<&str>,
    is_socket: bool,
) -> (Served, Option<LookUp>) {
    let is_named = broker.ask(|engine, _| engine.approves(origin));
    let own_port = broker.ports.borrow().of(hub::KIND);
    let port = origin
        .loopback_port()
        .filter(|&port| Some(port) != own_port);
    let said = |name| in_query(query, name);
    let stated = said("project").filter(|_| is_named || port.is_some());
    let loaded = said("loaded").and_then(|time| time.parse().ok());
    if !is_socket && is_named || port.is_none() && stated.is_none() {
        return (Served::Elsewhere, None);
    }
    // A page that is not let in asks again and again, and its socket is what gets a fresh look.
    let now = Instant::now();
    let since = now
        .checked_sub(FRESH_ENOUGH)
        .filter(|_| !is_socket)
        .unwrap_or(now);
    let (origin, under_way) = (origin.clone(), LookUp::begin(broker));
    let gather = move || Evidence {
        listeners: port.map(|port| servers::on_port(port, since)),
        address: origin.address(),
        stated: stated.as_deref().and_then(servers::stated),
        is_proven: stated.is_some_and(|folder| servers::is_proven(&folder, &origin)),
        is_named,
        loaded,
    };
    (blocking(gather).await.served(), Some(under_way))
}

/// A look-up that is under way. It also ends if its connection is dropped.
pub struct LookUp(Rc<Broker>);

impl LookUp {
    fn begin(broker: &Rc<Broker>) -> Self {
        broker.feed(Input::LookUpBegan);
        Self(broker.clone())
    }
}

impl Drop for LookUp {
    fn drop(&mut self) {
        self.0.feed(Input::LookUpEnded);
    }
}
