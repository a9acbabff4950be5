//! One HTTP connection: who is asking, and for what.

use std::cell::Cell;
use std::convert::Infallible;
use std::pin::pin;
use std::rc::Rc;
use std::time::Duration;

use http_body_util::Full;
use hyper::body::Incoming;
use hyper::header::{self, HeaderName, HeaderValue};
use hyper::server::conn::http1;
use hyper::service::service_fn;
use hyper::upgrade::OnUpgrade;
use hyper::{Method, StatusCode};
use hyper_util::rt::TokioIo;
use tabmux_core::adapters::{ON_SESSION_PORTS, PageRequest, Purpose, comment_box, hub};
use tabmux_core::engine::Admission;
use tabmux_core::json::Private;
use tabmux_core::model::{Origin, Served};
use tokio::net::TcpStream;
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::timeout;
use tungstenite::handshake::server::create_response_with_body;

use super::response::{Response, plain, typed};
use super::source::{in_query, look_up};
use super::{assets, extension_socket, frames, status_page, tab};
use crate::broker::{Broker, next_socket};
use crate::os;

const EXTENSION_PATH: &str = "/extension";
const BOX_PATH: &str = "/comments";
const REQUEST_WITHIN: Duration = Duration::from_secs(10);
const MAX_HEAD: usize = 64 << 10;
const CORS: &[(&str, &str)] = &[
    ("access-control-allow-private-network", "true"),
    ("access-control-allow-methods", "GET"),
    ("vary", "Origin"),
];

type Request = hyper::Request<Incoming>;

/// A WebSocket whose other end has yet to prove that it has a key.
enum Unproved {
    StatusPage(status_page::Socket, OnUpgrade),
    Extension(OnUpgrade),
}

/// Serves a connection to a port of this kind, until it ends or is admitted as a WebSocket.
pub fn serve(
    broker: Rc<Broker>,
    stream: TcpStream,
    port: u16,
    kind: &'static str,
) -> JoinHandle<()> {
    spawn_local(async move {
        let _ = stream.set_nodelay(true);
        // Only a browser is bound to tell the truth in `Origin`, and only this user's browser is wanted.
        // Nothing is read before this, as a peer could send its request and then vanish from the look-up.
        let is_ours = os::is_own_connection(&stream)
            .await
            .unwrap_or_else(|error| {
                tracing::warn!(
                    "refused a connection to port {port}, as its owner can't be found: {error}"
                );
                false
            });
        let (is_answering, unproved) = (Cell::new(false), Cell::new(None));
        let service = service_fn(|request: Request| async {
            // The same empty answer whatever the reason, so that a stranger learns nothing.
            let has_origin = request.headers().contains_key(header::ORIGIN);
            let refusal = || {
                plain(
                    if has_origin {
                        StatusCode::FORBIDDEN
                    } else {
                        StatusCode::UPGRADE_REQUIRED
                    },
                    "",
                )
            };
            let response = if let Some(seen_as) = loopback_port(&request).filter(|_| is_ours) {
                is_answering.set(true);
                let response = respond(&broker, request, port, seen_as, kind, &unproved).await;
                is_answering.set(false);
                response
            } else {
                None
            };
            Ok::<_, Infallible>(response.unwrap_or_else(refusal))
        });
        let mut http = http1::Builder::new();
        let connection = http
            .max_buf_size(MAX_HEAD)
            .serve_connection(TokioIo::new(stream), service);
        let mut connection = pin!(connection.with_upgrades());
        // On a busy computer, looking up a page's server can take longer than a page may.
        while timeout(REQUEST_WITHIN, &mut connection).await.is_err() && is_answering.get() {}
        // The proof is awaited in this task, so that the socket still counts as pending on its port.
        match unproved.take() {
            Some(Unproved::StatusPage(socket, upgrade)) => {
                status_page::admit(broker.clone(), port, socket, upgrade).await
            }
            Some(Unproved::Extension(upgrade)) => {
                extension_socket::admit(broker.clone(), port, upgrade).await
            }
            None => None,
        };
    })
}

/// `None` is a refusal. `seen_as` is the port that the browser used, which a forward makes another.
async fn respond(
    broker: &Rc<Broker>,
    request: Request,
    port: u16,
    seen_as: u16,
    kind: &'static str,
    unproved: &Cell<Option<Unproved>>,
) -> Option<Response> {
    let (path, is_get) = (request.uri().path(), request.method() == Method::GET);
    let handshake = create_response_with_body(&request, Full::default).ok();
    if kind == hub::KIND
        && is_get
        && handshake.is_none()
        && let Some(asset) = status_page::redeem(broker, request.uri())
            .await
            .or_else(|| assets::find(path, seen_as))
    {
        return Some(asset);
    }
    // An origin that is not as a browser would write it is no browser's.
    let sent = sole_header(&request, header::ORIGIN)?;
    let origin = sent
        .parse::<Origin>()
        .ok()
        .filter(|origin| origin.as_str() == sent)?;
    if let Some(socket) = status_page::Socket::at(path).filter(|_| kind == hub::KIND) {
        let response =
            handshake.filter(|_| origin.as_str() == format!("http://127.0.0.1:{port}"))?;
        unproved.set(Some(Unproved::StatusPage(
            socket,
            hyper::upgrade::on(request),
        )));
        return Some(response);
    }
    if kind == hub::KIND && path == EXTENSION_PATH {
        let (scheme, _) = origin.as_str().split_once(':')?;
        let response = handshake.filter(|_| scheme.ends_with("-extension"))?;
        unproved.set(Some(Unproved::Extension(hyper::upgrade::on(request))));
        return Some(response);
    }

    // The box is in a frame of ours, and says which site's page is around it.
    let (kind, origin) = match path == BOX_PATH && kind == hub::KIND {
        true if origin.as_str() == format!("http://127.0.0.1:{seen_as}") && seen_as == port => (
            comment_box::KIND,
            in_query(request.uri().query(), "site")?.parse().ok()?,
        ),
        true => return None,
        false => (kind, origin),
    };
    let (id, outbox) = (next_socket(), Rc::default());
    let purpose = match handshake {
        Some(_) => Purpose::Socket(id, Private(subprotocols(&request))),
        None if is_get && path == "/hello" => Purpose::Hello,
        None => Purpose::Other,
    };
    let (served, _under_way) = if kind == ON_SESSION_PORTS {
        (Served::Elsewhere, None)
    } else {
        look_up(broker, &origin, request.uri().query(), handshake.is_some()).await
    };
    let is_hello = purpose == Purpose::Hello;
    Some(
        match broker.admit_page(
            PageRequest {
                kind,
                port,
                origin: origin.clone(),
                served,
                is_extension: false,
                needs_project: false,
                purpose,
            },
            &outbox,
        ) {
            Admission::Refused => return None,
            Admission::Full => {
                tracing::warn!("refused a tab: the broker is at its limit of 1,024 tabs");
                plain(
                    StatusCode::SERVICE_UNAVAILABLE,
                    "The broker is at its limit of 1,024 tabs.",
                )
            }
            Admission::NeedsSocket => plain(StatusCode::UPGRADE_REQUIRED, "This is a WebSocket."),
            Admission::Hello(json) if is_hello || request.method() == Method::OPTIONS => {
                let mut response = typed(
                    "application/json",
                    if is_hello { json } else { Vec::new() }.into(),
                    CORS,
                );
                *response.status_mut() = if is_hello {
                    StatusCode::OK
                } else {
                    StatusCode::NO_CONTENT
                };
                response.headers_mut().insert(
                    header::ACCESS_CONTROL_ALLOW_ORIGIN,
                    request.headers()[header::ORIGIN].clone(),
                );
                response
            }
            Admission::Hello(_) => plain(StatusCode::NOT_FOUND, ""),
            Admission::Socket(subprotocol) => {
                let mut response = handshake?;
                response.headers_mut().extend(subprotocol.map(|name| {
                    (
                        header::SEC_WEBSOCKET_PROTOCOL,
                        HeaderValue::from_static(name),
                    )
                }));
                spawn_local(tab::serve(
                    broker.clone(),
                    id,
                    origin,
                    outbox,
                    frames::open(hyper::upgrade::on(request), frames::MAX_MESSAGE),
                    tab::PAGE_UNLOADING,
                ));
                response
            }
        },
    )
}

/// The header's value, unless it is repeated.
fn sole_header(request: &Request, name: HeaderName) -> Option<&str> {
    let mut values = request.headers().get_all(name).into_iter();
    values
        .next()
        .filter(|_| values.next().is_none())?
        .to_str()
        .ok()
}

/// The port in `Host`, if that names loopback. A site whose name was rebound to 127.0.0.1 still sends its own name.
fn loopback_port(request: &Request) -> Option<u16> {
    let (name, port) = sole_header(request, header::HOST)?.rsplit_once(':')?;
    let is_loopback = ["127.0.0.1", "localhost", "[::1]"].contains(&&*name.to_lowercase());
    port.parse().ok().filter(|_| is_loopback)
}

fn subprotocols(request: &Request) -> Vec<String> {
    let lists = request
        .headers()
        .get_all(header::SEC_WEBSOCKET_PROTOCOL)
        .into_iter()
        .filter_map(|list| list.to_str().ok());
    lists
        .flat_map(|list| list.split(','))
        .map(|name| name.trim().to_owned())
        .collect()
}
