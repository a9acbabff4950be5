//! The status page's sockets: one for snapshots and the person's decisions, and one that leads to the browser's host.

mod access;

use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result};
use hyper::Uri;
use hyper::upgrade::OnUpgrade;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;
use tabmux_core::adapters::hub;
use tabmux_core::engine::{Input, Overview};
use tabmux_core::json;
use tabmux_core::model::{CallId, SessionId};
use tabmux_core::status::{Approval, CallRecord, Status};
use tokio::sync::{MappedMutexGuard, Mutex, MutexGuard, Notify};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use self::access::{Access, Key, TICKET_LASTS, read_secret};
use super::frames::{Reader, Writer};
use super::proof::{self, next, send};
use super::response::{Response, redirect};
use crate::blocking::blocking;
use crate::broker::Broker;
use crate::config::edit::{self, Edit};
use crate::{browser, pause, turns, wire};

const PATH: &str = "/status";
/// The page takes a few of these without a word for a broker that hangs.
const REFRESH: Duration = Duration::from_millis(400);

/// Read when it is first needed, as most brokers never show the page.
static ACCESS: Mutex<Option<Access>> = Mutex::const_new(None);
/// A ticket has been traded.
static REDEEMED: Notify = Notify::const_new();

#[derive(Clone, Copy)]
pub enum Socket {
    Live,
    Tabs,
}

impl Socket {
    pub fn at(path: &str) -> Option<Self> {
        match path {
            "/status/live" => Some(Self::Live),
            "/status/tabs" => Some(Self::Tabs),
            _ => None,
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
enum FromPage {
    Edit(Edit),
    Pause(bool),
    Cancel(CallId),
    Withdraw(SessionId, Approval),
    Dismiss(u32),
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
enum ToPage<'a> {
    /// For the page's next load.
    Ticket(String),
    Snapshot {
        status: Box<Status>,
        overview: Overview,
        /// The user's home folder, which the page shortens.
        home: Option<String>,
    },
    /// The calls that have ended since the page was last told.
    Ended(Vec<&'a CallRecord>),
    Unchanged(()),
    /// One for each request, in their order, with its error.
    Done(Option<String>),
}

/// Reads the secret each time, so that deleting it ends all keys and tickets.
async fn access(broker: &Broker) -> Result<MappedMutexGuard<'static, Access>> {
    let (mut access, home) = (ACCESS.lock().await, broker.home.clone());
    let secret = blocking(move || read_secret(&home)).await?;
    access.take_if(|known| !known.has_secret(&secret));
    Ok(MutexGuard::map(access, |access| {
        access.get_or_insert_with(|| Access::new(secret))
    }))
}

fn now(broker: &Broker) -> Duration {
    broker.ask(|_, now| now.wall)
}

/// The page's address with both ways in, of which either will do: a ticket as the query, and the
/// key as the fragment, which a browser sends to no server.
pub async fn address(broker: &Broker) -> Result<String> {
    let port = broker.ports.borrow().of(hub::KIND).with_context(|| {
        format!(
            "another program holds the hub's port, {}; end it, or set hub_port in the config",
            broker.config.hub_port
        )
    })?;
    let (key, ticket) = access(broker).await?.grant(now(broker));
    Ok(format!(
        "http://127.0.0.1:{port}{PATH}?{ticket}#{}",
        key.as_str()
    ))
}

/// Sends a visitor with a good ticket on to the page with its key.
pub async fn redeem(broker: &Broker, uri: &Uri) -> Option<Response> {
    let ticket = uri.query().filter(|_| uri.path() == PATH)?;
    let key = access(broker).await.ok()?.redeem(ticket, now(broker))?;
    REDEEMED.notify_waiters();
    redirect(&format!("{PATH}#{}", key.as_str()))
}

/// Starts serving the page, if it proves that it has a key.
pub async fn admit(
    broker: Rc<Broker>,
    port: u16,
    socket: Socket,
    upgrade: OnUpgrade,
) -> Option<()> {
    let (key, reader, writer) = proof::meet(upgrade, async |hello, reader, writer| {
        let key = access(&broker)
            .await
            .ok()?
            .key(hello.expires?, now(&broker))?;
        hello.challenge(key.as_str(), port, reader, writer).await?;
        Some(key)
    })
    .await?;
    spawn_local(async move {
        let serve = async {
            match socket {
                Socket::Live => serve(&broker, &key, reader, writer).await,
                Socket::Tabs => _ = turns::metered(relay(&broker, reader, writer)).await,
            }
        };
        tokio::select! {
            () = serve => {}
            () = await_end(&broker, &key) => {}
        }
    });
    Some(())
}

/// Returns when the page goes.
async fn serve(broker: &Rc<Broker>, key: &Key, mut reader: Reader, writer: Writer) {
    let (writer, decided) = (Mutex::new(writer), Notify::new());
    let obey = async {
        while let Some(message) = next(&mut reader).await {
            let error = decide(broker, message).await.err();
            let done = ToPage::Done(error.map(|error| format!("{error:#}")));
            let _ = send(&mut *writer.lock().await, &done).await;
            decided.notify_one();
        }
    };
    tokio::select! {
        _ = turns::metered(show(broker, &writer, &decided)) => {}
        _ = keep_ticket(broker, key, &writer) => {}
        () = obey => {}
    }
}

/// Passes messages between the page and the host without reading them, until either goes.
async fn relay(broker: &Broker, mut reader: Reader, mut writer: Writer) -> Result<()> {
    let (mut from_host, mut to_host) = browser::watch(&broker.home).await?;
    send(&mut writer, &json!({ "ready": true })).await?;
    let up = async {
        while let Some(message) = next::<Box<RawValue>>(&mut reader).await {
            wire::write_note(&mut to_host, &message).await?;
        }
        Ok(())
    };
    let down = async {
        loop {
            writer.text(&wire::read_note(&mut from_host).await?).await?;
            writer.flush().await?;
        }
    };
    tokio::select! {
        ended = up => ended,
        ended = down => ended,
    }
}

/// The page may be reloaded at any time. So it gets a new ticket before its last one expires, and
/// when a duplicate of its tab has used that up.
async fn keep_ticket(broker: &Broker, key: &Key, writer: &Mutex<Writer>) -> Result<()> {
    loop {
        let ticket =
            (access(broker).await?.renew(key, now(broker))).context("the key has ended")?;
        send(&mut *writer.lock().await, &ToPage::Ticket(ticket.clone())).await?;
        // By the clock on the wall, as a ticket also expires while the computer sleeps.
        let due = now(broker) + TICKET_LASTS / 2;
        while now(broker) < due
            && ACCESS
                .lock()
                .await
                .as_ref()
                .is_some_and(|it| it.has(&ticket))
        {
            let _ = timeout(REFRESH, REDEEMED.notified()).await;
        }
    }
}

/// Returns once the key has expired, or its secret has been replaced.
async fn await_end(broker: &Broker, key: &Key) {
    let has_ended = |access: &Access| !access.holds(key, now(broker));
    while !access(broker).await.is_ok_and(|access| has_ended(&access)) {
        sleep(REFRESH).await;
    }
}

/// Tracking changes would cost something while the page is closed. Comparing snapshots does not.
async fn show(broker: &Broker, writer: &Mutex<Writer>, decided: &Notify) -> Result<()> {
    let (mut shown, mut last_call) = (Vec::new(), 0);
    loop {
        turns::take().await;
        let status = broker.status().into();
        let overview = broker.ask(|engine, _| engine.overview());
        let home = std::env::home_dir().map(|it| it.to_string_lossy().into_owned());
        let snapshot = json::bytes(&ToPage::Snapshot {
            status,
            overview,
            home,
        });
        let news = {
            let log = broker.call_log.borrow();
            let ended: Vec<_> = log.since(last_call).collect();
            last_call = ended.last().map_or(last_call, |call| call.number);
            json::bytes(&if ended.is_empty() {
                ToPage::Unchanged(())
            } else {
                ToPage::Ended(ended)
            })
        };
        let mut writer = writer.lock().await;
        if std::mem::replace(&mut shown, snapshot) != shown {
            writer.text(&shown).await?;
        }
        writer.text(&news).await?;
        writer.flush().await?;
        drop(writer);
        let _ = timeout(REFRESH, decided.notified()).await;
    }
}

async fn decide(broker: &Rc<Broker>, message: FromPage) -> Result<()> {
    let home = broker.home.clone();
    match message {
        FromPage::Edit(edit) => _ = blocking(move || edit::record(&home, &[edit])).await?,
        FromPage::Pause(is_on) => blocking(move || pause::set(&home, is_on)).await?,
        FromPage::Withdraw(id, approval) => broker.feed(Input::Withdraw(id, approval)),
        FromPage::Dismiss(comment) => broker.feed(Input::Dismiss(comment)),
        FromPage::Cancel(call) => broker.feed(Input::Interrupt(call)),
    }
    // The page shows a broken config by itself.
    let _ = broker.reload_policy().await;
    Ok(())
}
