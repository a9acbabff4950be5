//! A session's tab of each app, and who chose it.

use std::mem::discriminant;
use std::rc::Rc;

use serde::{Deserialize, Serialize};
use tabmux_proto::frame::Seq;

use crate::model::{App, Origin, ProviderId};
use crate::offer::Traits;
use crate::tool::Tools;

const MAX_APPS: usize = 128;

/// One for each app that the session has worked in.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Choices {
    /// The one that it worked in last comes last.
    all: Vec<Choice>,
    /// Some were lost, so having none for an app does not show that the session never had one.
    pub are_incomplete: bool,
    /// It has had a page in its private tab, so its calls go there even after that has closed.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub has_opened_tab: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Choice {
    pub app: Rc<App>,
    pub tab: ProviderId,
    pub by: Chooser,
    /// A call from before this line of the agent's can't undo it.
    pub since: Seq,
    /// The tab took another's place, and no answer has said so yet.
    pub is_unannounced: bool,
    /// The tab has been handed a call of the session's.
    pub is_used: bool,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) enum Chooser {
    /// The tab claimed the session. A session has at most one such choice.
    Person(Claim),
    /// A call named the tab. A claim that has ended counts as this too.
    Agent,
    /// It was the app's only tab.
    Nobody,
}

/// What is kept of a claiming tab, whose tools stay listed while it is gone.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Claim {
    /// The app and the origin that it was let in as.
    pub offered_as: Rc<App>,
    pub origin: Option<Origin>,
    pub traits: Traits,
    #[serde(skip)]
    pub tools: Tools,
}

impl Choice {
    /// Whether the two differ in nothing that the next broker must know.
    pub fn is_like(&self, other: &Self) -> bool {
        (&self.tab, self.is_used) == (&other.tab, other.is_used)
            && discriminant(&self.by) == discriminant(&other.by)
    }

    pub fn is_persons(&self) -> bool {
        matches!(self.by, Chooser::Person(_))
    }
}

impl Choices {
    pub fn iter(&self) -> impl DoubleEndedIterator<Item = &Choice> {
        self.all.iter()
    }

    pub fn of(&self, app: &App) -> Option<&Choice> {
        self.iter().rfind(|choice| *choice.app == *app)
    }

    /// The person's choice.
    pub fn claim(&self) -> Option<(&Choice, &Claim)> {
        self.iter().find_map(|choice| match &choice.by {
            Chooser::Person(claim) => Some((choice, claim)),
            Chooser::Agent | Chooser::Nobody => None,
        })
    }

    pub fn claimed_tab(&self) -> Option<&ProviderId> {
        self.claim().map(|(choice, _)| &choice.tab)
    }

    /// Replaces the choice for its app, and makes it the latest.
    pub fn set(&mut self, choice: Choice) {
        self.all.retain(|old| old.app != choice.app);
        self.all.push(choice);
        self.trim();
    }

    pub fn is_latest(&self, choice: &Choice) -> bool {
        self.all.last().is_some_and(|last| last.app == choice.app)
    }

    pub fn claim_mut(&mut self) -> Option<&mut Choice> {
        self.all.iter_mut().find(|choice| choice.is_persons())
    }

    /// The tab stays the session's, so that its calls don't slip to a twin.
    pub fn end_claim(&mut self) {
        for choice in self.all.iter_mut().filter(|choice| choice.is_persons()) {
            choice.by = Chooser::Agent;
        }
    }

    /// For a session that has left its project.
    pub fn forget_own(&mut self) {
        self.all.retain(|choice| !choice.app.is_own());
        self.has_opened_tab = false;
    }

    /// Whether an answer from this tab must say that it has taken another's place.
    pub fn take_announcement(&mut self, tab: &ProviderId) -> bool {
        let mut its = self.all.iter_mut().filter(|choice| choice.tab == *tab);
        its.any(|choice| std::mem::take(&mut choice.is_unannounced))
    }

    /// Drops the oldest past the limit, but never the person's.
    pub fn trim(&mut self) {
        let mut excess = self.all.len().saturating_sub(MAX_APPS);
        self.are_incomplete |= excess > 0;
        self.all.retain(|choice| {
            let is_dropped = excess > 0 && !choice.is_persons();
            excess -= usize::from(is_dropped);
            !is_dropped
        });
    }
}
