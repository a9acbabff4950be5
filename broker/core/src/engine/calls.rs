//! Starting an agent's call: in the router, or here if it is of a built-in tool or can't be made.

use super::{Engine, builtins, report};
use crate::mcp::Reply;
use crate::mcp::builtin::{CALL_CLIENT_TOOL, READ_CLIENT_TOOL};
use crate::model::{CallId, SessionId};
use crate::router::{Answer, Cause, Event, Failure, PAGE_OPEN, Request};
use crate::rules::Ban;
use crate::session::Caller;
use crate::tool::ToolResult;
use crate::{comments, sentences, text};

impl Engine {
    pub(super) fn start_call(
        &mut self,
        session: SessionId,
        reply: Reply,
        request: Request,
        retry: Option<(String, Answer)>,
    ) {
        let id = reply.call_id(session);
        let mut caller = self.caller(id, reply, &request);
        let unwrapped = match caller.is_direct {
            true => Ok(request),
            false => builtins::unwrap(request),
        };
        match unwrapped {
            Ok(request) => {
                caller.tool = text::label(&request.tool, 128);
                if request.seen {
                    self.cut_calls.resume(id, &mut caller);
                }
                self.run(id, request, caller, retry);
            }
            Err(sentence) => self.end_own_call(id, caller, ToolResult::error(sentence)),
        }
    }

    fn run(
        &mut self,
        id: CallId,
        mut request: Request,
        mut caller: Caller,
        retry: Option<(String, Answer)>,
    ) {
        let (session, reserved) = (id.session, &self.state.router.settings().reserved);
        let is_unnamed = request.client.is_none();
        let opens_tab = is_unnamed && request.tool == PAGE_OPEN;
        if is_unnamed && [comments::READ, comments::REPLY].contains(&&*request.tool) {
            self.run_comment_tool(id, &request, caller);
        } else if is_unnamed && reserved.iter().any(|name| **name == *request.tool) {
            if self.builtins.iter().any(|tool| *tool.name == *request.tool) {
                self.note_call_for_claimant(session);
                self.take_effects();
            }
            let result = builtins::run(
                &mut self.state,
                &self.adapters,
                &self.tabs,
                session,
                &request,
            );
            self.end_own_call(id, caller, result);
        } else if is_unnamed && builtins::has_stray_client(&self.state, &request) {
            self.end_own_call(id, caller, ToolResult::error(sentences::STRAY_CLIENT));
        } else if let Some(Err(ban)) =
            retry.map(|retry| self.take_retry(session, &mut request, &mut caller, retry))
        {
            let (cause, in_doubt) = (Cause::Forbidden(ban), false);
            self.end_call(id, caller, Err(Failure { cause, in_doubt }));
        } else if opens_tab && self.state.router[session].scope.is_read_only {
            // Refused here, as the router would first need the tab, which could never get a page.
            let (cause, in_doubt) = (Cause::Forbidden(Ban::ReadOnlySession), false);
            self.end_call(id, caller, Err(Failure { cause, in_doubt }));
        } else {
            if opens_tab {
                self.adapters.browser.open(&mut self.state.lend(), session);
            }
            self.tell(Event::Call(id, request, caller));
        }
    }

    /// Also notes the time of the call with its session.
    fn caller(&mut self, id: CallId, reply: Reply, request: &Request) -> Caller {
        let mut caller = Caller {
            reply,
            tool: text::label(&request.tool, 128),
            is_direct: ![CALL_CLIENT_TOOL, READ_CLIENT_TOOL].contains(&&*request.tool),
            began: self.state.now.wall,
            began_earlier: request.seen,
            answer: None,
            project: report::project_of(&self.state, &self.state.router[id.session]),
            provider: None,
            app: None,
            is_harmless: false,
            ending: None,
            is_logged: false,
        };
        if let Some(link) = self.touch(id.session) {
            if let Some(began) = link.began.remove(&id) {
                (caller.began, caller.began_earlier) = (began, false);
            }
            if let Some(project) = link.made_in.remove(&id) {
                caller.project = project;
            } else if request.seen && link.former_project.is_some() {
                caller.project.clone_from(&link.former_project);
            }
        }
        if !caller.began_earlier || self.state.router[id.session].last_call.is_none() {
            self.tell(Event::Called(id.session, caller.began));
        }
        caller
    }
}
