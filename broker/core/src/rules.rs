//! The person's rules on what agents may run.

use serde::{Deserialize, Serialize};
use wildmatch::WildMatchPattern;

use crate::model::{Origin, Source};

/// What a rule says of a call, the mildest first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Action {
    Allow,
    Ask,
    Deny,
}

/// One of the config's `[[rules]]`.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct Rule {
    /// Any app, if absent.
    pub app: Option<Source>,
    /// The provider's own name for a tool, where `*` is any text. Every change, if absent.
    pub tool: Option<String>,
    pub action: Action,
}

/// A call, as far as rules tell calls apart.
#[derive(Clone, Copy)]
pub struct Subject<'a> {
    /// The word that `--only` has for its provider's app, if any.
    pub kind: Option<&'a str>,
    pub origin: Option<&'a Origin>,
    pub tool: &'a str,
    pub is_change: bool,
    /// What the person has chosen for its provider's changes, apart from the rules.
    pub changes: Action,
}

/// Whether a call may be handed over.
#[derive(Clone, Debug, PartialEq)]
pub enum Permit {
    Yes,
    IfAsked,
    No(Ban),
}

/// Why it may not.
#[derive(Clone, Debug, PartialEq)]
pub enum Ban {
    Rule,
    Paused,
    ReadOnlySession,
    /// It came through `read_client_tool`.
    NotARead,
    /// The rules can't be read, for this reason. Another machine is not told it, as it quotes the file.
    BrokenConfig(Option<String>),
    /// The person was asked, and did not say yes.
    Declined,
    CannotAsk,
    /// The answer would come from another machine, which could give it itself.
    RemoteAnswer,
    /// It brought a yes that was used already, or was for another call or an earlier broker.
    StaleConsent,
}

impl Action {
    pub const ALL: [Self; 3] = [Self::Allow, Self::Ask, Self::Deny];

    /// As the config spells it.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Allow => "allow",
            Self::Ask => "ask",
            Self::Deny => "deny",
        }
    }
}

impl std::str::FromStr for Action {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let is_it = |action: &Self| action.as_str().eq_ignore_ascii_case(text.trim());
        let found = Self::ALL.into_iter().find(is_it);
        found.ok_or(r#"expected "allow", "ask" or "deny""#)
    }
}

impl Rule {
    pub fn matches(&self, call: Subject) -> bool {
        self.is_for(call.kind, call.origin)
            && match &self.tool {
                Some(pattern) => fits(pattern, call.tool),
                None => call.is_change,
            }
    }

    /// Whether it is about the providers of this kind and origin.
    pub fn is_for(&self, kind: Option<&str>, origin: Option<&Origin>) -> bool {
        match &self.app {
            None => true,
            Some(Source::Site(site)) => origin == Some(site),
            Some(Source::Named(name)) => kind == Some(name),
        }
    }

    /// Whether it matches all that `other` does, and so leaves that nothing to decide after it.
    pub fn covers(&self, other: &Self) -> bool {
        (self.app.is_none() || self.app == other.app)
            && match (&self.tool, &other.tool) {
                (None, other) => other.is_none(),
                (Some(pattern), other) => fits(pattern, other.as_deref().unwrap_or("*")),
            }
    }
}

/// Letter case is ignored, so that a slip in it never leaves a tool allowed.
pub fn fits(pattern: &str, tool: &str) -> bool {
    WildMatchPattern::<'*', '\0'>::new_case_insensitive(pattern).matches(tool)
}
