//! Asking the core to let a page in, be that directly or through the extension.

use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::{Duration, Instant};

use hyper::upgrade::OnUpgrade;
use serde_json::json;
use tabmux_core::adapters::{PageRequest, Purpose, hub};
use tabmux_core::engine::Admission;
use tabmux_core::json::Private;
use tabmux_core::model::{Origin, Server, SocketId};
use tokio::time::timeout;
use url::form_urlencoded;

use super::proof::{self, Hello, PROVE_WITHIN};
use super::{extension, frames, tab};
use crate::blocking::blocking;
use crate::broker::Broker;
use crate::projects;

pub const EXTENSION_PATH: &str = "/extension";
const FRESH_ENOUGH: Duration = Duration::from_secs(10);

pub fn next_socket() -> SocketId {
    static OPENED: AtomicU64 = AtomicU64::new(0);
    SocketId(OPENED.fetch_add(1, Ordering::Relaxed))
}

/// Serves one tab of the extension. Once that has proved the pairing, it speaks the hub's protocol.
pub async fn serve_extension(broker: Rc<Broker>, port: u16, upgrade: OnUpgrade) -> Option<()> {
    let (mut reader, mut writer) = frames::open(upgrade).await?;
    let meeting = async {
        let home = broker.home.clone();
        let secret = blocking(move || extension::secret(&home)).await?;
        let hello: Hello = proof::next(&mut reader).await?;
        hello
            .challenge(&secret, port, &mut reader, &mut writer)
            .await?
            .site
    };
    let origin = timeout(PROVE_WITHIN, meeting).await.ok()??;
    let (id, outbox) = (next_socket(), Rc::default());
    let request = PageRequest {
        kind: hub::KIND,
        port,
        served: find_server(&broker, &origin, None, true)
            .await
            .map(tabmux_core::model::Served::From)
            .unwrap_or_default(),
        origin: origin.clone(),
        is_vouched: true,
        purpose: Purpose::Socket(id, Private(Vec::new())),
    };
    let why = match broker.admit_page(request, &outbox) {
        Admission::Socket(_) => {
            let halves = async { Some((reader, writer)) };
            tab::serve(broker, id, origin, outbox, halves, tab::WORKER_UNLOADING).await;
            return Some(());
        }
        Admission::Full => "full",
        _ => "denied",
    };
    proof::send(&mut writer, &json!({ "obstacle": why }))
        .await
        .ok()
}

/// Where a page comes from: the dev server behind its port, or else the folder that it states.
pub async fn find_server(
    broker: &Broker,
    origin: &Origin,
    query: Option<&str>,
    is_socket: bool,
) -> Option<Server> {
    let is_named = broker.ask(|engine, _| engine.approves(origin));
    let mut query = form_urlencoded::parse(query.unwrap_or_default().as_bytes());
    let stated = query
        .find(|(key, _)| is_named && key == "project")
        .map(|(_, folder)| folder.into_owned());
    let own_port = broker.ports.borrow().of(hub::KIND);
    let port = origin
        .loopback_port()
        .filter(|&port| Some(port) != own_port);
    if !is_socket && is_named || port.is_none() && stated.is_none() {
        return None;
    }
    // A page that is not let in asks again and again, and its socket is what gets a fresh look.
    let now = Instant::now();
    let since = if is_socket {
        now
    } else {
        now.checked_sub(FRESH_ENOUGH).unwrap_or(now)
    };
    blocking(move || {
        port.and_then(|port| projects::on_port(port, since))
            .or_else(|| projects::stated(&stated?))
    })
    .await
}
