//! tabmux's own protocol, which `tabmux.js` and the extension speak on the hub port. `docs/protocol.md` describes it.

mod wire;

use std::collections::BTreeSet;

use anyhow::Result;

use self::wire::{FromPage, Refusal, Register, ToPage};
use super::adapter::{Listener, Protocol, Verdict};
use super::context::Context;
use super::message::Message;
use super::page::About;
use super::request::{PageRequest, Purpose};
use super::state::{Peer, Socket};
use crate::files::FileRequest;
use crate::json::{self, Private};
use crate::model::{App, ProviderId, SessionId, SocketId};
use crate::offer::{EXTENSION_KIND, Offer, Traits};
use crate::router::{Leaving, Note, Order, Report};
use crate::rules::Action;
use crate::session::{Ending, Session};
use crate::text::{digest, label};
use crate::tool::{ToolResult, Vetted};

/// This adapter's name.
pub const KIND: &str = "hub";
const HELLO: ToPage = ToPage::Hello {
    protocol: "tabmux",
    version: 1,
};
pub(super) const TRAITS: Traits = Traits {
    remembers_calls: true,
    acknowledges: true,
    ..Traits::TAB
};

/// The adapter for pages with `tabmux.js`.
pub struct Hub;

#[derive(Default)]
pub(super) struct HubTab {
    /// Once it watches, the sessions that it has been told of, and so may be told the end of.
    shown: Option<BTreeSet<SessionId>>,
    /// It was refused for having no project, and must connect again once the person has decided.
    awaits_approval: bool,
}

impl Listener for Hub {
    fn answer(&mut self, cx: &mut Context, request: &PageRequest) -> Verdict {
        match request.purpose {
            _ if !cx.lets_connect(request) => Verdict::Refuse,
            Purpose::Socket(..) => Verdict::Socket(Box::new(HubTab::default()), None),
            _ => Verdict::Hello(json::bytes(&HELLO)),
        }
    }
}

impl Protocol for HubTab {
    fn greet(&mut self, cx: &mut Context, socket: SocketId) {
        cx.send(socket, &HELLO);
    }

    fn receive(&mut self, cx: &mut Context, socket: SocketId, mut message: Message) -> Result<()> {
        match message.tagged()? {
            FromPage::Register(asked) => {
                let (request, keeps) = (asked.id.0.clone(), asked.keep.is_true());
                if let Err(reason) = register(cx, socket, asked, message.tools()?) {
                    self.awaits_approval = matches!(reason, Refusal::NoProject);
                    // A tab that wanted one session must not be left serving others.
                    if !keeps {
                        stop_serving(cx, socket);
                    }
                    cx.send(
                        socket,
                        &ToPage::Refused {
                            id: request,
                            reason,
                        },
                    );
                }
            }
            FromPage::Unregister => stop_serving(cx, socket),
            FromPage::Closing => {
                for call in cx.calls_of(socket) {
                    cx.note_ending(socket, call, Ending::TabClosed);
                }
            }
            FromPage::Ack { id, started } => {
                let report = match started.0 {
                    Some(true) => Report::Started,
                    Some(false) => Report::Acknowledged,
                    None => Report::Held,
                };
                cx.report(socket, id.0, report)
            }
            FromPage::Progress {
                id,
                progress,
                total,
                message,
            } => {
                let note = Note::Progress {
                    progress,
                    total: total.0,
                    message: message.0.map(|text| label(&text, 1000)),
                };
                cx.report(socket, id.0, Report::Note(Private(note)));
            }
            FromPage::Result { id, ok, ran } => {
                if let (Some(call), Some(false)) = (id.0, ran.0) {
                    cx.note_ending(socket, call, Ending::Refused);
                }
                let result = match message.result.take() {
                    Some(result) => ToolResult::Mcp(result),
                    None => message.text(ok.is_true()),
                };
                cx.report(socket, id.0, Report::Done(result));
            }
            FromPage::Lost { id } => cx.report(socket, id.0, Report::Lost),
            // One list answers all that it has asked by then.
            FromPage::Watch => cx.put_off(Peer::Tab(socket)),
            FromPage::Look { details } => cx.look(socket, details.is_true()),
            FromPage::Used { at } => cx.note_use(socket, at),
            FromPage::Locate(request) => {
                cx.read_file(socket, FileRequest::Locate(request), false)?
            }
            FromPage::ReadImage(request) => {
                cx.read_file(socket, FileRequest::ReadImage(request), false)?
            }
            FromPage::Unknown => {}
        }
        Ok(())
    }

    fn catch_up(&mut self, cx: &mut Context, socket: SocketId) {
        let (shown, sessions) = (cx.router().sessions(..))
            .filter_map(|session| Some((session.id, describe(cx, socket, session.id)?)))
            .unzip();
        self.shown = Some(shown);
        cx.send(socket, &ToPage::Sessions { sessions });
    }

    fn order(&mut self, cx: &mut Context, socket: SocketId, order: Order) {
        match order {
            Order::Call {
                call,
                tool,
                args,
                is_read,
            } => {
                let session = cx
                    .router()
                    .session(call.session)
                    .map(|session| session.view());
                cx.send_call(
                    socket,
                    call,
                    &ToPage::Call {
                        id: call,
                        tool: &tool,
                        may_start: is_read,
                        session,
                        args,
                    },
                );
            }
            Order::Start(id) => cx.send(socket, &ToPage::Start { id }),
            Order::Recall(id) => cx.send(socket, &ToPage::Recall { id }),
            Order::Cancel(id) => cx.send(socket, &ToPage::Cancel { id }),
            Order::Replaced => cx.send(socket, &ToPage::Replaced),
            Order::Answer(..) => {}
        }
    }

    fn is_admitted(&self, cx: &Context, socket: SocketId) -> bool {
        !self.awaits_approval && cx.lets_stay(socket)
    }

    fn evict(&mut self, cx: &mut Context, socket: SocketId) {
        stop_serving(cx, socket);
    }

    fn session_changed(&mut self, cx: &mut Context, socket: SocketId, id: SessionId) {
        // The router drops a claiming tab with its session.
        if cx.router().session(id).is_none()
            && cx
                .provider_of(socket)
                .is_some_and(|own| cx.router().provider(&own).is_none())
        {
            cx.disown(socket);
            cx.send(
                socket,
                &ToPage::Refused {
                    id: None,
                    reason: Refusal::NoSession,
                },
            );
        }
        let Some(shown) = &mut self.shown else { return };
        if let Some(session) = describe(cx, socket, id) {
            shown.insert(id);
            cx.send(socket, &session);
        } else if shown.remove(&id) {
            cx.send(socket, &ToPage::SessionEnded { id });
        }
    }
}

fn register(
    cx: &mut Context,
    socket: SocketId,
    message: Register,
    tools: Vetted,
) -> Result<(), Refusal> {
    let about = message.client.0.clone().unwrap_or_default();
    let offer = offer_of(cx.socket(socket), &message, about, tools);
    let mut offer = cx
        .place(socket, offer, Some(&message.instance))
        .ok_or(Refusal::NoProject)?;
    if is_twin(cx, &offer.id, &message) {
        return Err(Refusal::Twin);
    }
    if let Some(claim) = &message.claim {
        let session = json::parse::<String>(claim).and_then(|id| id.parse().ok());
        let session = session
            .filter(|&id| is_visible(cx, socket, id))
            .ok_or(Refusal::NoSession)?;
        let is_taken = match message.resume.is_true() {
            true => !cx.router().may_resume(session, &offer.id),
            false => cx
                .router()
                .claimant(session)
                .is_some_and(|other| other.offer.id != offer.id),
        };
        if is_taken && !message.takeover.is_true() {
            return Err(Refusal::Taken);
        }
        offer.claim = Some(session);
    }
    cx.set_instance(socket, message.instance);
    cx.send(
        socket,
        &ToPage::Registered {
            id: message.id.0,
            client: &offer.id,
            claim: offer.claim,
            problems: &offer.problems,
        },
    );
    if let Some(replaced) = cx.offer(socket, offer) {
        cx.send(replaced, &ToPage::Replaced);
    }
    Ok(())
}

fn offer_of(socket: &Socket, message: &Register, about: About, tools: Vetted) -> Offer {
    let origin = socket.origin.clone();
    let app = app_of(socket, about.name.clone());
    let id = digest(&[origin.as_str(), app.name(), &message.tab]);
    let mut offer = Offer::new(KIND, id.as_str().into(), app, TRAITS);
    if socket.is_extension {
        offer.kind = EXTENSION_KIND;
        offer.changes = message.changes.0.unwrap_or(Action::Ask);
    }
    about.offer(offer, origin, tools)
}

/// A site of the extension has no say in its name, unless it is let in as a page with `tabmux.js` would be.
fn app_of(socket: &Socket, name: Option<String>) -> App {
    match socket.is_extension && !(socket.needs_project && name.is_some()) {
        true => App::Extension(socket.origin.clone()),
        false => App::of_site(&socket.origin, name),
    }
}

/// Withdraws a tab whose socket stays open, so it can be told at once that its calls have ended.
fn stop_serving(cx: &mut Context, socket: SocketId) {
    for id in cx.calls_of(socket) {
        cx.send(socket, &ToPage::Cancel { id });
    }
    cx.withdraw(socket, Leaving::ForGood);
}

/// Whether another load of a page is connected with this id. If either could be the duplicate, that one loses it too.
fn is_twin(cx: &mut Context, id: &ProviderId, message: &Register) -> bool {
    let Some(other) = cx.socket_of(id) else {
        return false;
    };
    let holder = cx.socket(other);
    if holder.instance.as_ref() == Some(&message.instance) {
        return false;
    }
    // The extension has each tab's id from the browser, so no duplicate gets it.
    if holder.is_extension || holder.instance == message.after.0 {
        cx.close_socket(other, Leaving::Unloaded);
        return false;
    }
    if !holder.is_original {
        stop_serving(cx, other);
        cx.send(
            other,
            &ToPage::Refused {
                id: None,
                reason: Refusal::Twin,
            },
        );
    }
    true
}

/// Whether a socket's page may see a session, and claim it.
fn is_visible(cx: &Context, socket: SocketId, id: SessionId) -> bool {
    let (router, socket) = (cx.router(), cx.socket(socket));
    let (app, origin) = (app_of(socket, None), &socket.origin);
    router.session(id).is_some_and(|session| {
        (router.policy()).shows(
            &session.scope,
            &app,
            origin,
            &socket.served,
            router.machines(),
        )
    })
}

fn is_shown(cx: &Context, socket: SocketId, session: &Session) -> bool {
    !session.link.hello.flags.cli && is_visible(cx, socket, session.id)
}

/// The sessions that a socket's page may be told of.
pub fn shown_sessions(cx: &Context, socket: SocketId) -> Vec<SessionId> {
    let shown = (cx.router().sessions(..)).filter(|it| is_shown(cx, socket, it));
    shown.map(|session| session.id).collect()
}

/// `None` if the session has ended, or is not for this socket's page to see.
fn describe(cx: &Context, socket: SocketId, id: SessionId) -> Option<ToPage<'static>> {
    let session = cx
        .router()
        .session(id)
        .filter(|it| is_shown(cx, socket, it))?;
    Some(ToPage::Session {
        session: session.view(),
        is_taken: cx.router().claimant(id).is_some(),
    })
}
