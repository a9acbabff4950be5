//! Asking the person, in the agent's own prompt.

use serde_json::json;
use serde_json::value::RawValue;

use super::conversation::{Conversation, Reply};
use super::line::Line;
use super::messages::{Cancelled, Completed, InputRequired, ToAgent};
use super::rpc;
use crate::{json, sentences};

/// How a question for consent is put.
pub enum Asking {
    /// An [`Action::Answer`](super::Action::Answer) will follow.
    Sent,
    /// This is to be the call's answer, and the agent will call again.
    ByAnswer(Line),
    Impossible,
}

impl Reply {
    /// Whether the person can be asked in the agent while this call goes on.
    pub(super) fn is_askable_meanwhile(&self) -> bool {
        self.elicits && self.revision.has_handshake()
    }
}

impl Conversation {
    /// Asks whether a call may run. `nonce` is unguessable, so that an answer to any other question,
    /// or to an earlier broker's, can approve nothing.
    pub fn ask_consent(&mut self, reply: &mut Reply, message: String, nonce: &str) -> Asking {
        let remember = json!({ "type": "boolean", "title": sentences::REMEMBER, "default": false });
        let form = json::raw(&json!({ "type": "object", "properties": { "remember": remember } }));
        if !reply.elicits {
            return Asking::Impossible;
        }
        if reply.revision.has_handshake() {
            self.elicit(reply, message, &form, nonce);
            return Asking::Sent;
        }
        let consent = ToAgent::Elicit {
            message: &message,
            requested_schema: &form,
        };
        let question = InputRequired {
            input_requests: json!({ "consent": consent }),
            request_state: nonce,
        };
        let result = Completed::unfinished(reply.revision, question);
        Asking::ByAnswer(rpc::result(&reply.id, &result, None))
    }

    /// Repeats a question that a provider is asking itself, while its call runs.
    pub(super) fn ask_too(&mut self, reply: &mut Reply, message: String, nonce: &str) {
        let is_open = reply
            .question
            .as_ref()
            .is_some_and(|(asked, _)| *asked == message);
        if reply.is_askable_meanwhile() && !is_open {
            let form = json::raw(&json!({ "type": "object", "properties": {} }));
            self.elicit(reply, message, &form, nonce);
        }
    }

    fn elicit(&mut self, reply: &mut Reply, message: String, form: &RawValue, nonce: &str) {
        self.drop_question(reply);
        let id = format!("tabmux-{nonce}");
        let question = ToAgent::Elicit {
            message: &message,
            requested_schema: form,
        };
        self.send(0, rpc::request(Some(&id), question));
        self.memory.questions.push(id.clone());
        self.memory_changed = true;
        reply.question = Some((message, id));
    }

    pub(super) fn drop_question(&mut self, reply: &mut Reply) {
        if let Some((_, id)) = reply.question.take() {
            self.withdraw(&id);
        }
    }

    pub(super) fn withdraw(&mut self, id: &str) {
        if self.forget_question(id) {
            self.notify(ToAgent::Cancelled(Cancelled { request_id: id }));
        }
    }

    /// Returns whether the question was open.
    pub(super) fn forget_question(&mut self, id: &str) -> bool {
        let was_open = self
            .memory
            .questions
            .extract_if(.., |question| question == id)
            .count()
            > 0;
        self.memory_changed |= was_open;
        was_open
    }
}
