//! Making a result into an agent's answer, where that takes too long for a turn or needs a file.

use std::io;
use std::path::PathBuf;

use crate::json::QUICK;
use crate::mcp::{Envelope, Line};
use crate::sentences;
use crate::tool::{ToolResult, pictures};

/// A result, and all that is needed to make an answer of it on any thread.
pub struct Delivery {
    pub(crate) result: ToolResult,
    pub(crate) envelope: Envelope,
    /// The `tabmux` command has no model that could refuse a picture.
    pub(crate) takes_any_picture: bool,
    /// Its agent can't read this computer's files.
    pub(crate) is_remote: bool,
}

/// The answer that a [`Delivery`] came to.
pub struct Prepared {
    pub(crate) answer: Line,
    pub(crate) is_error: bool,
    /// The result, unless the answer only says where it is saved.
    pub(crate) result: Option<ToolResult>,
}

impl Delivery {
    /// The answer, if it can be had at once.
    pub(crate) fn quick_answer(&self) -> Option<Line> {
        let needs_no_reading = matches!(self.result, ToolResult::Text { .. });
        let is_quick = needs_no_reading || self.result.size() <= QUICK && !self.has_bad_picture();
        is_quick.then(|| self.envelope.fit(&self.result))?
    }

    /// `save` puts bytes in a file with this extension.
    pub fn prepare(self, save: impl Fn(&str, &[u8]) -> io::Result<PathBuf>) -> Prepared {
        let save = |extension: &str, bytes: &[u8]| match self.is_remote {
            true => Err(io::Error::other(sentences::REMOTE_FILE)),
            false => save(extension, bytes),
        };
        let result = match self.has_bad_picture() {
            true => pictures::set_aside(&self.result, save),
            false => self.result,
        };
        let is_error = result.is_error();
        if let Some(answer) = self.envelope.fit(&result) {
            return Prepared {
                answer,
                is_error,
                result: Some(result),
            };
        }
        let (extension, contents) = match result {
            ToolResult::Text { quoted, .. } => (
                "txt",
                serde_json::from_slice::<String>(&quoted).map_or(quoted, Into::into),
            ),
            ToolResult::Mcp(json) => ("json", json),
        };
        let note = match save(extension, &contents) {
            Ok(path) if is_error => ToolResult::error(&sentences::saved(&path, contents.len())),
            Ok(path) => ToolResult::text(&sentences::saved(&path, contents.len())),
            Err(error) => ToolResult::error(&sentences::not_saved(contents.len(), &error)),
        };
        Prepared {
            answer: self.envelope.fill(&note),
            is_error: note.is_error(),
            result: None,
        }
    }

    fn has_bad_picture(&self) -> bool {
        !self.takes_any_picture && pictures::any_is_refused(&self.result)
    }
}
