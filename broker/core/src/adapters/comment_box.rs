//! The socket of the frame in which the person writes comments. That frame is of the hub's or the
//! extension's origin, so no page can speak here or read what is said.

use std::rc::Rc;

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::adapter::{Listener, Protocol, Verdict};
use super::context::Context;
use super::message::Message;
use super::request::PageRequest;
use crate::comments::{self, Comment, Confirmation, Place, Site};
use crate::json;
use crate::model::{SessionId, SocketId};
use crate::router::Order;
use crate::session::Session;
use crate::tool::Tool;

/// This adapter's name.
pub const KIND: &str = "comments";

#[derive(Deserialize)]
#[serde(rename_all = "kebab-case")]
enum FromBox {
    Post {
        key: String,
        text: String,
        place: Place,
        session: Option<SessionId>,
    },
    FollowUp {
        key: String,
        text: String,
        id: u32,
    },
    Give {
        key: String,
        id: u32,
        session: SessionId,
    },
    Dismiss {
        key: String,
        id: u32,
    },
}

/// The adapter for those frames.
pub struct CommentBoxes {
    /// With which sessions read and answer what is written there.
    pub tools: Vec<Rc<Tool>>,
}

struct CommentBox {
    /// `None` for a page of no project.
    site: Option<Site>,
    /// What it was last sent.
    shown: Vec<u8>,
}

impl Listener for CommentBoxes {
    /// One in a page on loopback is always let in, so that it can be told when it has nothing to
    /// show, and when that changes.
    fn answer(&mut self, cx: &mut Context, request: &PageRequest) -> Verdict {
        // Any website can frame the box, and could take up the sockets of all tabs with it.
        if request.origin.loopback_port().is_none() && !cx.lets_connect(request) {
            return Verdict::NotNow;
        }
        let site = request.served.server().map(|server| Site {
            origin: request.origin.clone(),
            server: server.clone(),
            is_extension: request.is_extension,
        });
        let shown = Vec::new();
        Verdict::Socket(Box::new(CommentBox { site, shown }), None)
    }
}

impl CommentBox {
    fn site(&self, cx: &Context, socket: SocketId) -> Option<&Site> {
        (self.site.as_ref())
            .filter(|_| !cx.router().policy().hides_comments && cx.lets_stay(socket))
    }
}

impl Protocol for CommentBox {
    fn greet(&mut self, cx: &mut Context, socket: SocketId) {
        self.catch_up(cx, socket);
    }

    fn receive(&mut self, cx: &mut Context, socket: SocketId, message: Message) -> Result<()> {
        let Some(site) = self.site(cx, socket) else {
            return Ok(());
        };
        let words = |key: &str, text: &str| comments::Message::new(key, false, text);
        // The parser's own error may quote the comment, and is logged.
        let asked = message
            .tagged()
            .map_err(|_| anyhow::anyhow!("it is no message of a comment box"))?;
        let all = cx.comments_mut();
        let (outcome, key) = match asked {
            FromBox::Post {
                key,
                text,
                place,
                session,
            } => (
                words(&key, &text).and_then(|it| all.post(site, place, it, session)),
                key,
            ),
            FromBox::FollowUp { key, text, id } => (
                words(&key, &text).and_then(|it| all.follow_up(site, id, it)),
                key,
            ),
            FromBox::Give { key, id, session } => (all.give(site, id, session), key),
            FromBox::Dismiss { key, id } => {
                all.dismiss(site, id);
                (Ok(()), key)
            }
        };
        let done = json!({ "type": "done", "key": key, "error": outcome.err() });
        all.confirm(Confirmation::Box(socket, json::bytes(&done).into()));
        Ok(())
    }

    /// Sends how things stand, if that has changed.
    fn catch_up(&mut self, cx: &mut Context, socket: SocketId) {
        let state = match self.site(cx, socket) {
            Some(site) => describe(cx, site),
            None => json!({ "type": "state", "isOn": false, "sessions": [], "comments": [] }),
        };
        let state = json::bytes(&state);
        if state != self.shown {
            self.shown.clone_from(&state);
            cx.send_json(socket, state.into());
        }
    }

    fn order(&mut self, _: &mut Context, _: SocketId, _: Order) {}

    fn is_admitted(&self, _: &Context, _: SocketId) -> bool {
        true
    }
}

fn describe(cx: &Context, site: &Site) -> Value {
    let (router, all) = (cx.router(), cx.comments());
    let sessions = site.sessions(router);
    let session = |it: &&Session| json!({ "session": it.view(), "wakes": all.wakeable(it) });
    let comment = |Comment {
                       id,
                       place,
                       messages,
                       progress,
                       session,
                       ..
                   }: &Comment| {
        json!({ "id": id, "place": place, "messages": messages, "progress": progress, "session": session })
    };
    json!({
        "type": "state",
        "isOn": true,
        "usual": site.usual(router, &sessions).map(|it| it.id),
        "sessions": Vec::from_iter(sessions.iter().map(session)),
        "comments": Vec::from_iter(all.of(site).map(comment)),
    })
}
