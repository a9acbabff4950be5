//! Storing the comments, and telling nobody of a change until a kill can no longer undo it.

use std::collections::VecDeque;

use bytes::Bytes;

use super::{Comments, FILE};
use crate::json::{self, Private};
use crate::model::{CallId, SocketId};
use crate::output::Output;
use crate::tool::ToolResult;

/// An answer that rests on what the file holds.
pub enum Confirmation {
    Call(CallId, ToolResult),
    /// The JSON for a comment box.
    Box(SocketId, Bytes),
}

#[derive(Default)]
pub(super) struct Saving {
    /// They have changed since the last write began.
    pub is_dirty: bool,
    /// How many writes have begun and ended. They end in the order in which they began.
    begun: u64,
    ended: u64,
    /// Each with how many writes must have ended before it is given.
    held: VecDeque<(u64, Confirmation)>,
}

impl Comments {
    /// Whether no change is still on its way to the file.
    pub fn is_saved(&self) -> bool {
        !self.saving.is_dirty && self.saving.ended == self.saving.begun
    }

    /// Holds an answer until all changes so far have been written.
    pub fn confirm(&mut self, confirmation: Confirmation) {
        let writes = self.saving.begun + u64::from(self.saving.is_dirty);
        self.saving.held.push_back((writes, confirmation));
    }

    pub fn next_confirmed(&mut self) -> Option<Confirmation> {
        let Saving { held, ended, .. } = &mut self.saving;
        let (writes, _) = held.front()?;
        Some((writes <= ended).then(|| held.pop_front())??.1)
    }

    /// The write that stores them, if they have changed. While one is under way the next is put off, unless it `is_last`.
    pub fn save(&mut self, is_last: bool) -> Option<Output> {
        let saving = &mut self.saving;
        if !saving.is_dirty || saving.ended < saving.begun && !is_last {
            return None;
        }
        (saving.is_dirty, saving.begun) = (false, saving.begun + 1);
        Some(Output::StoreComments(
            FILE,
            Private(json::text(&self.stored)),
        ))
    }

    /// Takes the end of a write, and gives the one that was put off. After one that failed, as on a
    /// full disk, the comments still work from memory, and the next look at them tries again.
    pub fn written(&mut self, has_failed: bool) -> Option<Output> {
        self.saving.ended += 1;
        let next = self.save(false);
        self.saving.is_dirty |= has_failed && self.saving.ended == self.saving.begun;
        next
    }
}
