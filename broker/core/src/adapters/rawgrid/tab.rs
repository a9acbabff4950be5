//! rawgrid's protocol, on one WebSocket.

use std::cell::RefCell;
use std::rc::Rc;

use anyhow::Result;
use serde::{Deserialize, Serialize};

use super::leases::Lease;
use super::{KIND, Shared};
use crate::adapters::adapter::Protocol;
use crate::adapters::context::Context;
use crate::adapters::message::Message;
use crate::adapters::page::About;
use crate::files::{FileRequest, Locate, ReadImage};
use crate::json::{self, Args, Loose};
use crate::model::{App, CallId, Origin, SessionId, SocketId};
use crate::offer::{Offer, Traits};
use crate::router::{Leaving, Order, Report};
use crate::status::SessionView;
use crate::text::{digest, timestamp};
use crate::tool::{Problem, Vetted};

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum FromPage {
    /// With `tools`.
    Register {
        client: Loose<About>,
    },
    /// With `value` if it is `ok`, and else `error`.
    Result {
        id: Loose<CallId>,
        ok: Loose<bool>,
    },
    Locate(Locate),
    ReadImage(ReadImage),
    #[serde(other)]
    Unknown,
}

#[derive(Serialize)]
#[serde(
    tag = "type",
    rename_all = "lowercase",
    rename_all_fields = "camelCase"
)]
enum ToPage<'a> {
    Hello {
        protocol: &'static str,
        version: u32,
        session: SessionView,
        is_taken: bool,
    },
    Session {
        session: SessionView,
        is_taken: bool,
    },
    /// Our own addition, which rawgrid's page ignores.
    Problems {
        problems: &'a [Problem],
    },
    Replaced,
    Call {
        id: CallId,
        tool: &'a str,
        args: Args,
    },
}

pub struct RawgridTab {
    session: SessionId,
    shared: Rc<RefCell<Shared>>,
    /// What the page registered while its session was absent.
    parked: Option<(About, Vetted)>,
}

impl RawgridTab {
    pub(super) fn new(session: SessionId, shared: Rc<RefCell<Shared>>) -> Self {
        Self {
            session,
            shared,
            parked: None,
        }
    }

    /// While its session is absent, only the page that was with it is let in.
    pub fn admits(&self, cx: &Context, origin: &Origin) -> bool {
        let (router, leases) = (cx.router(), &self.shared.borrow().leases);
        match router.session(self.session) {
            Some(session) => {
                (router.policy()).admits(&session.scope, &app(cx, origin, KIND), Some(origin))
            }
            None => {
                !router.policy().denied.contains(origin)
                    && leases
                        .get(&self.session)
                        .is_some_and(|lease| lease.origin == *origin)
            }
        }
    }

    /// A page that is merely allowed could otherwise get here what the hub would refuse it.
    fn read_file(&self, cx: &mut Context, socket: SocketId, request: FileRequest) -> Result<()> {
        let (router, origin) = (cx.router(), &cx.socket(socket).origin);
        let is_rawgrid = router
            .session(self.session)
            .is_some_and(|it| router.policy().is_named_for(KIND, origin, &it.scope));
        cx.read_file(socket, request, is_rawgrid)
    }

    /// The session, and whether a tab has it.
    fn describe(&self, cx: &Context) -> (SessionView, bool) {
        let shared = self.shared.borrow();
        let Some(mut session) = cx.router().session(self.session).map(|it| it.view()) else {
            let lease = shared.leases.get(&self.session);
            return (
                lease.map(|it| it.session.clone()).unwrap_or_default(),
                false,
            );
        };
        // Its protocol has 8 digits, and the first 8 of a longer id are its whole machine's.
        if session.machine.is_some() {
            session.id = digest(&[&session.id])[..8].to_owned();
        }
        // A page connects by itself to a session that has this, so here it must mean "is using rawgrid".
        let last_call = shared.ports.loan(self.session).last_call;
        session.last_agent_call_at = last_call
            .filter(|_| shared.quiet_until <= cx.now.elapsed)
            .map(timestamp);
        (session, cx.router().claimant(self.session).is_some())
    }

    /// The JSON of the first message.
    pub fn hello(&self, cx: &Context) -> Vec<u8> {
        let (session, is_taken) = self.describe(cx);
        json::bytes(&ToPage::Hello {
            protocol: "rawgrid-client-mcp",
            version: 2,
            session,
            is_taken,
        })
    }

    fn register(&mut self, cx: &mut Context, socket: SocketId, about: About, tools: Vetted) {
        if cx.router().session(self.session).is_none() {
            self.parked = Some((about, tools));
            return;
        }
        let origin = cx.socket(socket).origin.clone();
        let lease = Lease {
            port: cx.socket(socket).port,
            origin: origin.clone(),
            session: SessionView {
                last_agent_call_at: None,
                ..self.describe(cx).0
            },
            used_at: None,
        };
        self.shared
            .borrow_mut()
            .begin_lease(cx, self.session, lease);
        let app = app(cx, &origin, about.name.as_deref().unwrap_or(KIND));
        // A page can't say which tab it is, so one that claims the same session counts as the same.
        let id = digest(&[&self.session.to_string(), origin.as_str(), app.name()]);
        let offer = Offer::new(
            KIND,
            cx.provider_of(socket).unwrap_or(id.as_str().into()),
            app,
            Traits::TAB,
        );
        let offer = about.offer(
            Offer {
                claim: Some(self.session),
                ..offer
            },
            origin,
            tools,
        );
        if !offer.problems.is_empty() {
            cx.send(
                socket,
                &ToPage::Problems {
                    problems: &offer.problems,
                },
            );
        }
        // For the same reason, a yes that was given for the last page must not pass to this one.
        if cx.provider_of(socket).is_none() {
            cx.revoke(self.session, offer.id.clone());
        }
        if let Some(replaced) = cx.offer(socket, offer) {
            cx.send(replaced, &ToPage::Replaced);
        }
    }
}

fn app(cx: &Context, origin: &Origin, name: &str) -> App {
    App::Kind {
        kind: KIND.to_owned(),
        source: cx.router().policy().source(KIND, origin),
        name: name.to_owned(),
    }
}

impl Protocol for RawgridTab {
    fn greet(&mut self, cx: &mut Context, socket: SocketId) {
        cx.send_json(socket, self.hello(cx).into());
    }

    fn receive(&mut self, cx: &mut Context, socket: SocketId, message: Message) -> Result<()> {
        match message.tagged()? {
            FromPage::Register { client } => {
                self.register(cx, socket, client.0.unwrap_or_default(), message.tools()?)
            }
            FromPage::Result { id, ok } => {
                cx.report(socket, id.0, Report::Done(message.text(ok.is_true())))
            }
            FromPage::Locate(request) => {
                self.read_file(cx, socket, FileRequest::Locate(request))?
            }
            FromPage::ReadImage(request) => {
                self.read_file(cx, socket, FileRequest::ReadImage(request))?
            }
            FromPage::Unknown => {}
        }
        Ok(())
    }

    fn order(&mut self, cx: &mut Context, socket: SocketId, order: Order) {
        match order {
            Order::Call {
                call, tool, args, ..
            } => cx.send_call(
                socket,
                call,
                &ToPage::Call {
                    id: call,
                    tool: &tool,
                    args,
                },
            ),
            Order::Replaced => cx.send(socket, &ToPage::Replaced),
            _ => {}
        }
    }

    fn is_admitted(&self, cx: &Context, socket: SocketId) -> bool {
        self.admits(cx, &cx.socket(socket).origin)
    }

    fn session_changed(&mut self, cx: &mut Context, socket: SocketId, id: SessionId) {
        if id != self.session {
            return;
        }
        let is_absent = cx.router().session(id).is_none();
        // The router drops a claiming tab with its session, and the page registers only on a new socket.
        if is_absent && cx.provider_of(socket).is_some() || !self.is_admitted(cx, socket) {
            return cx.close_socket(socket, Leaving::Dropped);
        }
        if let Some((about, tools)) = self.parked.take() {
            self.register(cx, socket, about, tools);
        }
        let (session, is_taken) = self.describe(cx);
        cx.send(socket, &ToPage::Session { session, is_taken });
    }
}
