//! Finding which server a page comes from, before the core is asked to let it in.

use std::rc::Rc;
use std::time::{Duration, Instant};

use tabmux_core::adapters::hub;
use tabmux_core::engine::Input;
use tabmux_core::model::evidence::Evidence;
use tabmux_core::model::{Origin, Served};
use url::form_urlencoded;

use crate::blocking::blocking;
use crate::broker::Broker;
use crate::servers;

const FRESH_ENOUGH: Duration = Duration::from_secs(10);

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
