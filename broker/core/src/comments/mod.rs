//! What the person has said about elements of their pages, and which session each comment is for.

mod overview;
mod recipients;
mod saving;
mod tools;
mod waking;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use serde::{Deserialize, Serialize};

pub use self::overview::OpenComment;
pub use self::recipients::Site;
pub use self::saving::Confirmation;
use self::saving::Saving;
pub use self::tools::{READ, REPLY, definitions};
use crate::json;
use crate::model::{CallId, SessionId};
use crate::text::label;

/// In the state folder.
const FILE: &str = "comments.json";
const MAX_TEXT: usize = 2000;
const MAX_MESSAGES: usize = 40;
const MAX_IN_PROJECT: usize = 50;
const MAX_COMMENTS: usize = 500;
/// Changes this close together, as when all sessions find a new broker, are looked at once.
const BURST: Duration = Duration::from_millis(30);

/// Every comment that has not been dismissed.
#[derive(Default)]
pub struct Comments {
    stored: Stored,
    saving: Saving,
    /// When they are next looked at, in running time.
    due: Option<Duration>,
    /// The calls of `page_comments` that wait for one, each with until when.
    waits: Vec<(CallId, Duration)>,
    /// The agents whose hook is waiting, by pid, each with when that began, since the Unix epoch.
    hooks: BTreeMap<u32, Duration>,
    /// The sessions that this broker has had, and that have a comment. Any other may yet come back.
    present: BTreeSet<SessionId>,
    /// The comments that the last broker left for the person to give to a session.
    left_to_choose: BTreeSet<u32>,
}

/// Later releases must read this and what it holds, so only add fields.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
struct Stored {
    last_id: u32,
    /// The oldest first.
    comments: Vec<Comment>,
}

#[derive(Serialize, Deserialize)]
pub struct Comment {
    pub id: u32,
    site: Site,
    pub place: Place,
    pub messages: Vec<Message>,
    pub progress: Progress,
    pub session: Option<SessionId>,
    /// Its session's agent has been woken for its last message.
    #[serde(default)]
    has_woken: bool,
    /// It has no session because several could take it.
    #[serde(default)]
    needs_choice: bool,
    /// A result has told that agent of it.
    #[serde(skip)]
    is_mentioned: bool,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Progress {
    Waiting,
    Seen,
    Answered,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Message {
    /// Its sender may send it again under a new broker, with the same key.
    pub key: String,
    pub is_reply: bool,
    pub text: String,
}

/// What was pointed at, as the page describes it.
#[derive(Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Place {
    url: String,
    window: String,
    element: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    text: String,
    target: String,
    #[serde(skip_serializing_if = "String::is_empty")]
    source: String,
}

impl Place {
    fn bounded(self) -> Self {
        Self {
            url: label(&self.url, 300),
            window: label(&self.window, 20),
            element: label(&self.element, 150),
            text: label(&self.text, 300),
            target: label(&self.target, 500),
            source: label(&self.source, 200),
        }
    }
}

impl Comment {
    fn add(&mut self, message: Message) -> Result<(), String> {
        // The last place is kept for the reply.
        if self.messages.len() + usize::from(!message.is_reply) >= MAX_MESSAGES {
            return Err(format!("A comment holds at most {MAX_MESSAGES} messages."));
        }
        match message.is_reply {
            true => self.progress = Progress::Answered,
            false => self.wait_for(self.session),
        }
        self.messages.push(message);
        Ok(())
    }

    fn wait_for(&mut self, session: Option<SessionId>) {
        (self.session, self.progress) = (session, Progress::Waiting);
        (self.has_woken, self.is_mentioned) = (false, false);
    }

    /// All that is stored of it and changes with its session.
    fn standing(&self) -> (Option<SessionId>, Progress, bool, bool) {
        (
            self.session,
            self.progress,
            self.has_woken,
            self.needs_choice,
        )
    }

    fn is_waiting_for(&self, session: SessionId) -> bool {
        self.session == Some(session) && self.progress == Progress::Waiting
    }
}

impl Message {
    pub fn new(key: &str, is_reply: bool, text: &str) -> Result<Self, String> {
        let (key, text) = (label(key, 64), text.trim().replace("\r\n", "\n"));
        match text.chars().count() {
            1..=MAX_TEXT => Ok(Self {
                key,
                is_reply,
                text,
            }),
            count => Err(format!(
                "The text must have 1 to {MAX_TEXT} characters, and has {count}."
            )),
        }
    }
}

impl Comments {
    pub fn new(files: json::Files) -> Self {
        let stored: Stored = json::stored(files, FILE);
        let to_choose = stored.comments.iter().filter(|it| it.needs_choice);
        Self {
            left_to_choose: to_choose.map(|it| it.id).collect(),
            due: stored.comments.first().map(|_| Duration::ZERO),
            stored,
            ..Self::default()
        }
    }

    /// Those on the pages of a site's project, on whichever port.
    pub fn of<'a>(&'a self, site: &'a Site) -> impl Iterator<Item = &'a Comment> {
        (self.stored.comments.iter()).filter(|comment| comment.site.is_in_project_of(site))
    }

    fn find(&mut self, site: &Site, id: u32) -> Result<&mut Comment, String> {
        let mut all = self.stored.comments.iter_mut();
        let found = all.find(|it| it.id == id && it.site.is_in_project_of(site));
        found.ok_or_else(|| "That comment has been dismissed.".to_owned())
    }

    fn has(&self, key: &str) -> bool {
        let mut messages = self.stored.comments.iter().flat_map(|it| &it.messages);
        messages.any(|message| message.key == key)
    }

    /// Adds a comment for `session`, or else for the one that the rules name.
    pub fn post(
        &mut self,
        site: &Site,
        place: Place,
        message: Message,
        session: Option<SessionId>,
    ) -> Result<(), String> {
        if self.has(&message.key) {
            return Ok(());
        }
        if self.of(site).count() >= MAX_IN_PROJECT {
            return Err(format!(
                "This project is at its limit of {MAX_IN_PROJECT} comments. Dismiss one first."
            ));
        }
        let all = &mut self.stored.comments;
        if all.len() >= MAX_COMMENTS {
            let answered = all.iter().position(|it| it.progress == Progress::Answered);
            all.remove(answered.ok_or(format!(
                "tabmux is at its limit of {MAX_COMMENTS} open comments."
            ))?);
        }
        self.stored.last_id += 1;
        all.push(Comment {
            id: self.stored.last_id,
            site: site.clone(),
            place: place.bounded(),
            messages: vec![message],
            progress: Progress::Waiting,
            session,
            has_woken: false,
            needs_choice: false,
            is_mentioned: false,
        });
        self.saving.is_dirty = true;
        Ok(())
    }

    pub fn follow_up(&mut self, site: &Site, id: u32, message: Message) -> Result<(), String> {
        if !self.has(&message.key) {
            self.find(site, id)?.add(message)?;
            self.saving.is_dirty = true;
        }
        Ok(())
    }

    /// Gives an open comment to the session that the person has picked.
    pub fn give(&mut self, site: &Site, id: u32, session: SessionId) -> Result<(), String> {
        match self.find(site, id)? {
            answered if answered.progress == Progress::Answered => answered.session = Some(session),
            open if open.session != Some(session) => open.wait_for(Some(session)),
            _ => return Ok(()),
        }
        self.saving.is_dirty = true;
        Ok(())
    }

    pub fn dismiss(&mut self, site: &Site, id: u32) {
        (self.stored.comments).retain(|it| it.id != id || !it.site.is_in_project_of(site));
        self.saving.is_dirty = true;
    }

    /// Has them looked at in a moment.
    pub fn touch(&mut self, now: Duration) {
        self.look_by(now + BURST);
    }

    fn look_by(&mut self, time: Duration) {
        self.due = Some(self.due.map_or(time, |due| due.min(time)));
    }

    pub fn is_empty(&self) -> bool {
        self.stored.comments.is_empty()
    }

    pub fn deadline(&self) -> Option<Duration> {
        let waits = self.waits.iter().map(|&(_, until)| until);
        waits.chain(self.due).min()
    }
}
