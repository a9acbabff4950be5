//! Putting the router's questions to the person, and taking a yes for one call only.

use super::Engine;
use crate::mcp::Asking;
use crate::model::{CallId, SessionId};
use crate::router::{Answer, Cause, Consent, Event, Request};
use crate::rules::Ban;
use crate::sentences;
use crate::session::{Caller, Question};

/// An agent may never come back with an answer.
const MAX_OPEN: usize = 1024;

impl Engine {
    pub(super) fn ask(&mut self, id: CallId, consent: Consent, request: Request) {
        let state = self.state.lend().random_hex(32);
        let Some(tab) = self.state.router.provider(&consent.tab) else {
            return;
        };
        let message = sentences::question(&consent.tool, &tab.offer, &request.args);
        let Some((link, caller)) = self.state.router.call_mut(id) else {
            return;
        };
        self.touched.push(id.session);
        match link
            .conversation
            .ask_consent(&mut caller.reply, message, &state)
        {
            Asking::Sent => {}
            Asking::Impossible => self
                .state
                .tell(Event::Fail(id, Cause::Forbidden(Ban::CannotAsk))),
            Asking::ByAnswer(answer) => {
                let call = fingerprint(&request);
                link.questions.truncate(MAX_OPEN - 1);
                link.questions.push_front(Question {
                    state,
                    call,
                    consent,
                });
                caller.answer = Some(answer);
                self.state.tell(Event::Fail(id, Cause::Asked));
            }
        }
    }

    /// Uses up the question that a repeated call answers, and gives the call its consent. Questions
    /// are in no checkpoint, so no broker can take a yes that another has taken.
    pub(super) fn take_retry(
        &mut self,
        id: SessionId,
        request: &mut Request,
        caller: &mut Caller,
        (state, answer): (String, Answer),
    ) -> Result<(), Ban> {
        let question = self.state.router.session_mut(id).and_then(|session| {
            let at = session
                .link
                .questions
                .iter()
                .position(|open| open.state == state)?;
            session.link.questions.remove(at)
        });
        let question = question.filter(|question| question.call == fingerprint(request));
        caller.provider = question.as_ref().map(|it| it.consent.tab.clone());
        match (question, answer) {
            (_, Answer::No | Answer::Dismissed) => Err(Ban::Declined),
            // An earlier broker may have taken this yes. The router then only asks what became of the call.
            (None, _) if request.seen => Ok(()),
            (None, _) => Err(Ban::StaleConsent),
            (Some(Question { consent, .. }), _) => {
                if answer == Answer::Always {
                    self.state.tell(Event::Consented(id, consent.clone()));
                }
                request.consent = Some(consent);
                Ok(())
            }
        }
    }
}

fn fingerprint(request: &Request) -> [u8; 20] {
    let call = crate::json::bytes(&(&request.tool, &request.client, &request.args));
    sha1_smol::Sha1::from(call).digest().bytes()
}
