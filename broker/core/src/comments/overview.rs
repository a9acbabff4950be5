//! The comments of every project, as the status page has them.

use serde::Serialize;

use super::{Comments, Progress};
use crate::model::SessionId;
use crate::text::label;

/// One that has no reply yet.
#[derive(Serialize)]
pub struct OpenComment {
    id: u32,
    /// Its project's root.
    project: String,
    session: Option<SessionId>,
    progress: Progress,
    /// The start of the person's last words.
    text: String,
}

impl Comments {
    pub fn open(&self) -> Vec<OpenComment> {
        let open = (self.stored.comments.iter()).filter(|it| it.progress != Progress::Answered);
        Vec::from_iter(open.map(|comment| OpenComment {
            id: comment.id,
            project: comment.site.server.project.root.clone(),
            session: comment.session,
            progress: comment.progress,
            text: label(comment.messages.last().map_or("", |it| &it.text), 200),
        }))
    }

    pub fn dismiss_anywhere(&mut self, id: u32) {
        if let Some(comment) = self.stored.comments.iter().find(|it| it.id == id) {
            self.dismiss(&comment.site.clone(), id);
        }
    }
}
