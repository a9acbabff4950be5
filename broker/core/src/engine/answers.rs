//! What goes back to an agent: answers, news of its calls, and its list.

use std::rc::Rc;

use super::{Engine, advice, builtins, remote, report, tab_view};
use crate::adapters::State;
use crate::delivery::{Delivery, Prepared};
use crate::json::Private;
use crate::mcp::{Listing, Reply};
use crate::model::{CallId, ProviderId, SessionId};
use crate::output::Output;
use crate::router::{Cause, Event, Failure, List, Note};
use crate::session::{Caller, Ending, Router, Session};
use crate::status::CallRecord;
use crate::tool::ToolResult;

/// Past this backlog an agent is sent no progress, which the next would replace anyway.
const NO_PROGRESS_PAST: usize = 1 << 20;
/// Past this backlog an agent has stopped reading, and its results wait on disk.
const TO_DISK_PAST: usize = 64 << 20;

impl Engine {
    pub(super) fn note(&mut self, id: CallId, note: Note) {
        let nonce = if let Note::Asking(_) = note {
            // The person can still answer in the provider.
            if !(self.state.router.session(id.session)).is_some_and(|it| it.scope.trusts_answers())
            {
                return;
            }
            self.state.lend().random_hex(16)
        } else {
            String::new()
        };
        if let Some((link, caller)) = self.state.router.call_mut(id)
            && (link.backlog <= NO_PROGRESS_PAST || note == Note::Answered)
        {
            link.conversation.note(&mut caller.reply, note, &nonce);
            self.touched.push(id.session);
        }
    }

    /// Answers the agent, unless the answer must first be prepared, or the refusal needs an address.
    pub(super) fn end_call(
        &mut self,
        id: CallId,
        mut caller: Caller,
        mut outcome: Result<ToolResult, Failure>,
    ) {
        if let Err(failure) = &mut outcome {
            failure.in_doubt &= !caller.is_harmless;
        }
        if let Err(Failure {
            cause: Cause::NoOwnTab(None),
            in_doubt: false,
        }) = outcome
            && let Some(project) = self
                .state
                .router
                .session(id.session)
                .and_then(|it| it.scope.project())
        {
            let find = Output::FindServers(id, project.clone());
            self.state.outputs.push_back(find);
            caller.is_harmless = true;
            return self.state.tell(Event::Hold(id, caller));
        }
        let answer = match &outcome {
            Err(Failure {
                cause: Cause::Cancelled,
                ..
            }) => None,
            Err(Failure {
                cause: Cause::Asked,
                ..
            }) => caller.answer.take(),
            Err(failure) => {
                let own = (self.adapters.cellucid).explain(&self.state.lend(), id.session, failure);
                let is_refusal = own.is_none()
                    && caller.is_direct
                    && failure.cause == Cause::UnknownTool
                    && !failure.in_doubt;
                let mut sentence = own.unwrap_or_else(|| {
                    advice::explain(&mut self.state, id.session, failure, &caller.tool)
                });
                if let Some(absence) = remote::not_attached(&self.state)
                    && !matches!(failure.cause, Cause::Forbidden(_) | Cause::Said(_))
                {
                    // Other advice would be about tabs that this broker can't see.
                    sentence = match failure.in_doubt {
                        true => format!("{sentence} {absence}"),
                        false => format!("Nothing was run. {absence}"),
                    };
                }
                Some(caller.reply.failure(&sentence, is_refusal))
            }
            Ok(_) if caller.answer.is_some() => caller.answer.take(),
            Ok(result) => {
                let Some(session) = self.state.router.session(id.session) else {
                    return;
                };
                let result = match self.state.comments.take_mention(id.session) {
                    true => result.with_note(tabmux_proto::WAKE),
                    false => result.clone(),
                };
                let delivery = delivery(session, &caller.reply, result);
                let Some(answer) = delivery.quick_answer() else {
                    self.state
                        .outputs
                        .push_back(Output::Prepare(id, Private(delivery)));
                    return self.state.tell(Event::Hold(id, caller));
                };
                Some(answer)
            }
        };
        // The call that brings the answer is the one to log.
        let is_asked = (outcome.as_ref()).is_err_and(|failure| failure.cause == Cause::Asked);
        if !is_asked && !caller.is_logged {
            let record = report::call_record(&self.state, id, &caller, Some(&outcome));
            match caller.ending {
                Some(Ending::LinkLost) => {
                    (self.cut_calls).add(&mut self.state, id, caller.began, record)
                }
                _ => log(&mut self.state, record),
            }
        }
        if let Some(link) = self.touch(id.session) {
            link.conversation.finish(caller.reply, answer);
        }
    }

    /// Ends a call that the broker has answered itself. It gives an error only where it has done nothing.
    pub(super) fn end_own_call(&mut self, id: CallId, mut caller: Caller, result: ToolResult) {
        caller.ending = result.is_error().then_some(Ending::Refused);
        caller.is_harmless = true;
        self.end_call(id, caller, Ok(result));
    }

    /// Ends a call with the answer that was prepared for it, if there is still room for that.
    pub(super) fn take_prepared(&mut self, id: CallId, prepared: Prepared) {
        let Prepared {
            answer,
            is_error,
            result,
        } = prepared;
        let router = &mut self.state.router;
        let (Some(session), Some((_, caller))) =
            (router.session(id.session), router.callers(id..=id).next())
        else {
            return;
        };
        let anew = result.map(|result| delivery(session, &caller.reply, result));
        if let Some(anew) = anew.filter(|anew| !anew.envelope.holds(&answer)) {
            return self
                .state
                .outputs
                .push_back(Output::Prepare(id, Private(anew)));
        }
        if let Some((_, caller)) = router.call_mut(id) {
            caller.answer = Some(answer);
        }
        // Only the call log looks at this.
        let outcome = if is_error {
            ToolResult::error("")
        } else {
            ToolResult::text("")
        };
        self.state.tell(Event::Finish(id, Ok(outcome)));
    }

    /// `list` is how the router is asked for its part.
    pub(super) fn listing(
        &mut self,
        id: SessionId,
        list: fn(&mut Router, SessionId) -> Rc<List>,
    ) -> Listing {
        let cellucid = &self.adapters.cellucid;
        let own = cellucid
            .lists_builtin(&self.state.lend(), id)
            .then(|| cellucid.builtin());
        let is_fixed = self.state.router[id].link.hello.flags.fixed_tools;
        let private = builtins::project_tools(&self.state, &self.adapters, id)
            .filter(|_| !is_fixed)
            .cloned();
        let builtins = self
            .builtins
            .iter()
            .cloned()
            .chain(own)
            .chain(private)
            .collect();
        Listing {
            builtins,
            offered: if is_fixed {
                self.renderer.nothing.clone()
            } else {
                list(&mut self.state.router, id)
            },
        }
    }

    pub(super) fn announce(&mut self, id: SessionId) {
        if self
            .touch(id)
            .is_some_and(|link| link.conversation.hears_of_changes())
        {
            let listing = self.listing(id, Router::coming_list);
            self.state.with_link(id, |link| {
                link.conversation.announce(&listing, &mut self.renderer)
            });
        }
    }
}

/// Adds a row to the call log, and to its tab's own.
pub(super) fn log(state: &mut State, record: CallRecord) {
    let tab = record.provider.as_deref().map(ProviderId::from);
    tab_view::note_end(state, tab.as_ref(), &record);
    state.outputs.push_back(Output::CallEnded(record));
}

fn delivery(session: &Session, reply: &Reply, result: ToolResult) -> Delivery {
    let most = if session.link.backlog > TO_DISK_PAST {
        0
    } else {
        usize::MAX
    };
    Delivery {
        result,
        envelope: session.link.conversation.envelope(reply, most),
        takes_any_picture: session.link.hello.flags.cli,
        is_remote: session.id.is_remote(),
    }
}
