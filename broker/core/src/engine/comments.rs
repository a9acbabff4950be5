//! Running the comments' tools, and acting on whatever has changed about a comment or its session.

use super::Engine;
use crate::adapters::comment_box;
use crate::comments::{self, Confirmation};
use crate::model::{CallId, SessionId};
use crate::output::Output;
use crate::router::{Event, Request};
use crate::session::Caller;

impl Engine {
    pub(super) fn run_comment_tool(&mut self, id: CallId, request: &Request, mut caller: Caller) {
        let (all, router, now) = (
            &mut self.state.comments,
            &self.state.router,
            self.state.now.elapsed,
        );
        let result = match &*request.tool {
            comments::READ => all.read(router, id, request, now),
            _ => Some(all.reply(router, id, &request.args)),
        };
        all.touch(now);
        match result {
            Some(result) if result.is_error() || all.is_saved() => {
                return self.end_own_call(id, caller, result);
            }
            Some(result) => all.confirm(Confirmation::Call(id, result)),
            None => {}
        }
        self.state.outputs.extend(all.save(false));
        caller.is_harmless = request.tool == comments::READ;
        self.tell(Event::Hold(id, caller));
    }

    /// Something that comments or their boxes go by has changed.
    pub(super) fn touch_comments(&mut self) {
        let mut sockets = self.state.sockets.values();
        if !self.state.comments.is_empty() || sockets.any(|it| it.kind == comment_box::KIND) {
            self.state.comments.touch(self.state.now.elapsed);
        }
    }

    pub(super) fn set_hook(&mut self, pid: u32, is_waiting: bool) {
        self.state
            .comments
            .set_hook(pid, is_waiting, self.state.now);
        let its = self.state.router.sessions(..).filter(|it| {
            it.link
                .agent
                .as_ref()
                .is_some_and(|it| it.pid == pid && !it.has_hook)
        });
        for id in Vec::<SessionId>::from_iter(its.map(|it| it.id)) {
            self.state.with_link(id, |link| {
                link.agent.iter_mut().for_each(|it| it.has_hook = true)
            });
            self.save(id);
        }
        self.touch_comments();
    }

    pub(super) fn review_comments(&mut self) {
        let (state, is_leaving) = (&mut self.state, self.departure.is_some());
        let now = state.now.elapsed;
        state.comments.assign(&state.router, now);
        // An agent that is waiting for one needs no waking.
        for (call, result) in state.comments.end_waits(&state.router, now, is_leaving) {
            state.comments.confirm(Confirmation::Call(call, result));
        }
        let wakes = state.comments.take_wakes(&state.router);
        state.outputs.extend(state.comments.save(false));
        state.outputs.extend(wakes.into_iter().map(Output::Wake));
        let boxes = state
            .sockets
            .iter()
            .filter(|(_, it)| it.kind == comment_box::KIND);
        for socket in Vec::from_iter(boxes.map(|(&id, _)| id)) {
            self.tabs.catch_up(state, socket);
        }
        self.give_confirmations();
    }

    pub(super) fn comments_written(&mut self, has_failed: bool) {
        let next = self.state.comments.written(has_failed);
        self.state.outputs.extend(next);
        self.give_confirmations();
    }

    fn give_confirmations(&mut self) {
        while let Some(confirmation) = self.state.comments.next_confirmed() {
            match confirmation {
                Confirmation::Call(id, result) => self.state.tell(Event::Finish(id, Ok(result))),
                Confirmation::Box(socket, json) => self.state.lend().send_json(socket, json),
            }
        }
    }
}
