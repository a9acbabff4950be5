//! Apps, and what flags and rules call them.

use std::fmt;

use serde::{Deserialize, Serialize};

use super::Origin;

/// What a flag or a rule names. It is saved as its text.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
#[serde(untagged)]
pub enum Source {
    /// The pages of one origin.
    Site(Origin),
    /// What an adapter names: its whole kind, or a part of that, such as one folder.
    Named(String),
}

/// Providers whose tools are listed once, as a session works in only one of them at a time.
#[derive(Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
pub enum App {
    /// The pages of one origin that go by one name.
    Site { origin: Origin, name: String },
    /// The pages of a site that the person has connected in the extension.
    Extension(Origin),
    /// Providers of a kind that `--only` has a word for. A session must have been granted `source`.
    Kind {
        kind: String,
        source: Source,
        name: String,
    },
    /// Pages of the session's own project. It has no origin, so it is the same app on any port and
    /// in any worktree. No provider offers this; it is how a session sees one.
    Own(String),
}

impl App {
    /// Pages that give no name are named after their host.
    pub fn of_site(origin: &Origin, name: Option<String>) -> Self {
        Self::Site {
            name: name.unwrap_or_else(|| origin.host().to_owned()),
            origin: origin.clone(),
        }
    }

    pub fn name(&self) -> &str {
        match self {
            Self::Site { name, .. } | Self::Kind { name, .. } | Self::Own(name) => name,
            Self::Extension(origin) => origin.host(),
        }
    }

    pub fn is_own(&self) -> bool {
        matches!(self, Self::Own(_))
    }

    /// The word that `--only` has for it, unless it goes by its origin.
    pub fn kind(&self) -> Option<&str> {
        match self {
            Self::Kind { kind, .. } => Some(kind),
            Self::Site { .. } | Self::Extension(_) | Self::Own(_) => None,
        }
    }

    /// Whether `--only` with this value means this app.
    pub fn is_called(&self, only: &Source) -> bool {
        match (self, only) {
            (Self::Site { origin, .. } | Self::Extension(origin), Source::Site(site)) => {
                origin == site
            }
            (Self::Kind { kind, .. }, Source::Named(name)) => kind == name,
            _ => false,
        }
    }

    /// Where it is from, in words for a model or a person.
    pub fn provenance(&self) -> &str {
        match self {
            Self::Site { origin, .. } | Self::Extension(origin) => origin.as_str(),
            Self::Kind { kind, .. } => kind,
            Self::Own(_) => "this project",
        }
    }
}

impl Source {
    pub fn named(name: &str) -> Self {
        Self::Named(name.to_owned())
    }

    pub fn as_str(&self) -> &str {
        match self {
            Self::Site(origin) => origin.as_str(),
            Self::Named(name) => name,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.as_str().fmt(f)
    }
}
