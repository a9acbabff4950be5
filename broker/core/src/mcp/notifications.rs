//! What an agent is sent unasked: list changes, and news of its calls.

use serde_json::Number;

use super::conversation::{Conversation, Reply};
use super::list::{Listing, Renderer};
use super::messages::{Listen, ToAgent};
use super::revision::Revision;
use super::rpc;
use crate::router::Note;
use crate::sentences;

/// Agents that type progress as an integer refuse `1.0`.
fn number(value: f64) -> Option<Number> {
    if value == value as i64 as f64 {
        Some((value as i64).into())
    } else {
        Number::from_f64(value)
    }
}

impl Conversation {
    /// Whether the agent can be told that its list has changed.
    pub fn hears_of_changes(&self) -> bool {
        self.memory.handshake.is_some() || !self.memory.listens.is_empty()
    }

    /// Tells the agent to list again, if the bytes that it would get have changed.
    pub fn announce(&mut self, listing: &Listing, renderer: &mut Renderer) {
        if self.memory.listed.is_none() {
            let revision = self.memory.handshake.unwrap_or(Revision::July2026);
            let bare = Listing {
                builtins: listing.builtins.clone(),
                offered: renderer.nothing.clone(),
            };
            self.note_listed(revision, renderer.render(&bare, revision).digest);
        }
        let Some((revision, _)) = self.memory.listed else {
            return;
        };
        if !self.note_listed(revision, renderer.render(listing, revision).digest) {
            return;
        }
        if self.memory.handshake.is_some() {
            self.notify(ToAgent::ListChanged);
        }
        for id in &self.memory.listens.clone() {
            self.notify(ToAgent::ListChangedInListen {
                listen: Listen { id },
            });
        }
    }

    /// Returns whether this list differs from the last. Saving that can wait until the agent lists,
    /// as a broker that does not know of it only tells the agent again.
    pub(super) fn note_listed(&mut self, revision: Revision, digest: String) -> bool {
        let listed = Some((revision, digest));
        let differs = listed != self.memory.listed;
        self.memory.listed = listed;
        differs
    }

    /// Passes on news of a call. `nonce` is for a question, and unguessable.
    pub fn note(&mut self, reply: &mut Reply, note: Note, nonce: &str) {
        match note {
            Note::Progress {
                progress,
                total,
                message,
            } => self.progress(reply, progress, total, message.as_deref()),
            Note::Asking(question) => {
                let message = sentences::viewer_asks(&question, reply.is_askable_meanwhile());
                self.progress(
                    reply,
                    reply.progress.unwrap_or(0.0) + 1.0,
                    None,
                    Some(&message),
                );
                self.ask_too(reply, message, nonce);
            }
            Note::Answered => self.drop_question(reply),
        }
    }

    fn progress(
        &mut self,
        reply: &mut Reply,
        progress: f64,
        total: Option<f64>,
        message: Option<&str>,
    ) {
        let rises = reply.progress.is_none_or(|last| progress > last);
        if let Some(progress_token) = reply.progress_token.as_deref().filter(|_| rises) {
            reply.progress = Some(progress);
            let message = message.filter(|_| reply.revision >= Revision::March2025);
            self.notify(ToAgent::Progress {
                progress_token,
                progress: number(progress),
                total: total.and_then(number),
                message,
            });
        }
    }

    pub(super) fn notify(&mut self, notification: ToAgent) {
        self.send(0, rpc::request(None, notification));
    }
}
