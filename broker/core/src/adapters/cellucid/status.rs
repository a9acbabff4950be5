//! What an agent is told of the viewers: `cellucid_status`, and why it has none to use.

use std::rc::Rc;
use std::time::Duration;

use super::viewer::{KIND, State, Viewer};
use super::wire::{Description, Found, Status, shown_name};
use super::{Cellucid, is_asked_for};
use crate::adapters::context::Context;
use crate::json;
use crate::mcp::builtin;
use crate::model::SessionId;
use crate::router::{Cause, Failure};
use crate::sentences::{self, Quote};
use crate::text::label;
use crate::tool::{Tool, ToolResult};

pub const STATUS: &str = "cellucid_status";
/// How long a viewer that `--open` started may take before something is thought to be wrong.
const OPENS_WITHIN: Duration = Duration::from_secs(60);
const LAST_LINES: usize = 20;

/// How the viewer that a shim opened has ended.
pub struct Exit {
    reason: String,
    last_lines: String,
}

impl Exit {
    /// Reads a shim's note: the reason, and on further lines the end of the viewer's output.
    pub fn read(note: &str) -> Self {
        let (reason, output) = note.split_once('\n').unwrap_or((note, ""));
        // A viewer may log its requests, and neither its endpoint nor its token may reach an agent.
        let is_shown = |line: &&str| {
            !line.trim().is_empty()
                && !line.contains("/_cellucid/agent")
                && !line.contains("Bearer ")
        };
        let lines = output
            .rsplit(['\n', '\r'])
            .filter(is_shown)
            .take(LAST_LINES);
        let mut lines = Vec::from_iter(lines.map(|line| label(line, 300)));
        lines.reverse();
        Self {
            reason: label(reason, 300),
            last_lines: lines.join("\n"),
        }
    }
}

impl Cellucid {
    /// `cellucid_status`, which every session can call.
    pub fn builtin(&self) -> Rc<Tool> {
        builtin::status(STATUS, sentences::CELLUCID_STATUS)
    }

    /// Whether that tool is in this session's list.
    pub fn lists_builtin(&self, cx: &Context, id: SessionId) -> bool {
        let is_fixed = cx
            .router()
            .session(id)
            .is_some_and(|session| session.link.hello.flags.fixed_tools);
        is_asked_for(cx, id) || !is_fixed && self.found(id, State::Offered).next().is_some()
    }

    /// That tool's answer.
    pub fn run_builtin(&self, cx: &Context, id: SessionId) -> ToolResult {
        let driven = self.driven(cx, id);
        let mut found: Vec<_> = self.found(id, State::Offered).collect();
        found.sort_by_key(|viewer| viewer.record.started);
        let viewers = found.into_iter().map(
            |Viewer {
                 key, description, ..
             }| {
                let Description {
                    viewer,
                    runtime,
                    dataset,
                    url,
                    ..
                } = description;
                Found {
                    viewer,
                    runtime,
                    dataset,
                    url,
                    driven: driven.is_some_and(|driven| driven.key == *key),
                }
            },
        );
        ToolResult::text(&sentences::marked(&Status {
            agent: shown_name(cx.router().session(id)),
            connected: driven.is_some_and(|viewer| viewer.description.connected),
            viewer: driven.map(|viewer| &viewer.description),
            viewers: viewers.collect(),
            advice: self.remedy(cx, id, json::text),
        }))
    }

    /// A better sentence for a failure than the general one.
    pub fn explain(&self, cx: &Context, id: SessionId, failure: &Failure) -> Option<String> {
        let remedy = match &failure.cause {
            Cause::Absent(app) if app.kind() == Some(KIND) => {
                self.remedy(cx, id, sentences::marked)?
            }
            Cause::UnknownTool if is_asked_for(cx, id) => self.remedy(cx, id, sentences::marked)?,
            _ => return None,
        };
        Some(if failure.in_doubt {
            sentences::in_doubt(&remedy)
        } else {
            remedy
        })
    }

    /// What the person should do, unless the session has a viewer with an open page.
    pub(super) fn remedy(&self, cx: &Context, id: SessionId, quote: Quote) -> Option<String> {
        let (session, hello) = (
            self.sessions.get(&id)?,
            &cx.router().session(id)?.link.hello,
        );
        if let Some(viewer) = self.driven(cx, id) {
            return (!viewer.description.connected).then(|| viewer.no_page(quote));
        }
        let path = match &session.folder {
            Ok(path) => path,
            Err(sentence) => return Some((*sentence).to_owned()),
        };
        let is_overdue = cx.now.wall > Duration::from_millis(hello.started_at) + OPENS_WITHIN;
        Some(
            match (
                &session.exited,
                &self.folders.get(path)?.fault,
                &hello.flags.open,
                &hello.flags.viewer,
            ) {
                (Some(exit), ..) => sentences::viewer_exited(&exit.reason, &exit.last_lines, quote),
                (_, Some(reason), ..) => sentences::unsafe_folder(path, reason),
                (.., Some(_), _) if is_overdue => sentences::VIEWER_UNPUBLISHED.to_owned(),
                (.., Some(_), _) => sentences::VIEWER_OPENING.to_owned(),
                (.., Some(name)) => sentences::no_such_viewer(name, quote),
                _ => sentences::NO_VIEWER.to_owned(),
            },
        )
    }
}
