//! The protocol of webmcp-local-relay's embed script. Its pages are shared tabs.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::{Context as _, Result, bail};
use serde::{Deserialize, Serialize};

use super::adapter::{Listener, Protocol, Verdict};
use super::context::Context;
use super::message::Message;
use super::page::About;
use super::request::{PageRequest, Purpose};
use crate::json::{self, Args, Loose, Private};
use crate::model::{App, CallId, Origin, ProviderId, SocketId};
use crate::offer::{Offer, Traits};
use crate::router::{Leaving, Order, Report};
use crate::text::digest;
use crate::tool::{Problem, ToolResult};

/// This adapter's name.
pub const KIND: &str = "relay";
const PROTOCOLS: [&str; 2] = ["webmcp-discovery.v1", "webmcp.v1"];
const MISMATCH: &str =
    "the page's origin is not the socket's; the site must host the embed script itself";
const TWINS_FILE: &str = "twins.json";
const MAX_TWINS: usize = 256;

#[derive(Deserialize)]
#[serde(rename_all = "lowercase", rename_all_fields = "camelCase")]
enum FromPage {
    /// It also has the members of [`About`].
    Hello {
        tab_id: String,
        origin: Loose<Origin>,
    },
    /// With `tools`.
    #[serde(rename = "tools/list", alias = "tools/changed")]
    Tools,
    /// With an MCP `result`.
    Result { call_id: Loose<CallId> },
    #[serde(other)]
    Unknown,
}

#[derive(Serialize)]
#[serde(
    tag = "type",
    rename_all = "kebab-case",
    rename_all_fields = "camelCase"
)]
enum ToPage<'a> {
    ServerHello {
        service: &'a str,
        version: u32,
        host: &'a str,
        port: u16,
        instance_id: String,
    },
    #[serde(rename = "hello/accepted")]
    Accepted,
    #[serde(rename = "hello/rejected")]
    Rejected {
        reason: &'a str,
        message: &'a str,
    },
    /// Our own addition, which the embed script ignores.
    Problems {
        problems: &'a [Problem],
    },
    Invoke {
        call_id: CallId,
        tool_name: &'a str,
        args: Args,
    },
    Ping,
}

/// The adapter for pages that embed the relay's script.
#[derive(Clone)]
pub struct Relay {
    /// The ids that two tabs have had at once. A duplicated tab has its original's `tabId` for life, so
    /// from then on neither can be recognised when it connects, under this broker or a later one.
    twins: Rc<RefCell<VecDeque<ProviderId>>>,
    pid: u32,
}

struct RelayTab {
    relay: Relay,
    /// From its `hello`: its `tabId`, and what it says of itself.
    page: Option<(String, About)>,
    /// The id that follows from its tab alone, once it has registered.
    id: Option<ProviderId>,
}

impl Relay {
    /// `pid` is the broker's, by which a page tells it from another.
    pub fn new(stored: json::Files, pid: u32) -> Self {
        Self {
            twins: Rc::new(json::stored(stored, TWINS_FILE)),
            pid,
        }
    }

    fn identify(&self, cx: &mut Context, origin: &Origin, key: &str) -> ProviderId {
        let id = ProviderId::from(&*digest(&[origin.as_str(), key]));
        let mut twins = self.twins.borrow_mut();
        if !twins.contains(&id) {
            let Some(holder) = cx.socket_of_tab(&id) else {
                return id;
            };
            twins.truncate(MAX_TWINS - 1);
            twins.push_front(id);
            cx.store(TWINS_FILE, json::text(&*twins));
            if !cx.socket(holder).is_original {
                // It comes back by itself, and then gets an id of its own too.
                cx.close_socket(holder, Leaving::ForGood);
            }
        }
        cx.random_hex(10).as_str().into()
    }
}

impl Listener for Relay {
    fn answer(&mut self, cx: &mut Context, request: &PageRequest) -> Verdict {
        if !cx.lets_connect(request) {
            return Verdict::Refuse;
        }
        let offered = if let Purpose::Socket(_, Private(offered)) = &request.purpose {
            &offered[..]
        } else {
            &[]
        };
        let protocol = offered
            .iter()
            .find_map(|name| PROTOCOLS.into_iter().find(|ours| ours == name));
        Verdict::Socket(
            Box::new(RelayTab {
                relay: self.clone(),
                page: None,
                id: None,
            }),
            protocol,
        )
    }
}

impl Protocol for RelayTab {
    fn greet(&mut self, cx: &mut Context, socket: SocketId) {
        let (port, instance_id) = (cx.socket(socket).port, format!("tabmux-{}", self.relay.pid));
        cx.send(
            socket,
            &ToPage::ServerHello {
                service: "webmcp-local-relay",
                version: 1,
                host: "127.0.0.1",
                port,
                instance_id,
            },
        );
    }

    fn receive(&mut self, cx: &mut Context, socket: SocketId, message: Message) -> Result<()> {
        match message.tagged()? {
            // The header may name only the script's host, and approving that must not approve every site.
            FromPage::Hello { origin, .. }
                if origin.0.as_ref() != Some(&cx.socket(socket).origin) =>
            {
                cx.send(
                    socket,
                    &ToPage::Rejected {
                        reason: "origin-mismatch",
                        message: MISMATCH,
                    },
                );
                cx.close_socket(socket, Leaving::Dropped);
                bail!(MISMATCH);
            }
            FromPage::Hello { tab_id, .. } => {
                self.page = Some((tab_id, message.members()));
                cx.send(socket, &ToPage::Accepted);
            }
            FromPage::Tools => {
                let tools = message.tools()?;
                let (key, about) = self
                    .page
                    .clone()
                    .context("its tools came before its hello")?;
                let origin = cx.socket(socket).origin.clone();
                let id = self
                    .id
                    .get_or_insert_with(|| self.relay.identify(cx, &origin, &key))
                    .clone();
                let offer = about.offer(
                    Offer::new(KIND, id, App::of_site(&origin, None), Traits::TAB),
                    origin,
                    tools,
                );
                let Some(offer) = cx.place(socket, offer, None) else {
                    cx.close_socket(socket, Leaving::ForGood);
                    return Ok(());
                };
                if !offer.problems.is_empty() {
                    cx.send(
                        socket,
                        &ToPage::Problems {
                            problems: &offer.problems,
                        },
                    );
                }
                cx.offer(socket, offer);
            }
            FromPage::Result { call_id } => {
                let result = message.result.unwrap_or("null".into());
                cx.report(socket, call_id.0, Report::Done(ToolResult::Mcp(result)));
            }
            FromPage::Unknown => {}
        }
        Ok(())
    }

    fn order(&mut self, cx: &mut Context, socket: SocketId, order: Order) {
        if let Order::Call {
            call, tool, args, ..
        } = order
        {
            cx.send_call(
                socket,
                call,
                &ToPage::Invoke {
                    call_id: call,
                    tool_name: &tool,
                    args,
                },
            );
        }
    }

    fn heartbeat(&mut self, cx: &mut Context, socket: SocketId) {
        cx.send(socket, &ToPage::Ping);
    }
}
