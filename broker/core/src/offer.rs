//! What a provider says of itself.

use std::rc::Rc;

use serde::{Deserialize, Serialize};

use crate::model::{App, Origin, ProviderId, Served, SessionId};
use crate::rules::{Action, Subject};
use crate::tool::{Problem, Tools};

/// The kind of a tab that comes through the extension.
pub const EXTENSION_KIND: &str = "extension";

/// How one kind of provider differs from the others.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Traits {
    /// Calls wait for it during the grace.
    pub awaited: bool,
    /// A read that was cut off may be sent again.
    pub repeats_reads: bool,
    /// It can say what became of a call that was cut off.
    pub remembers_calls: bool,
    /// It confirms each call, and then waits to be told to start it.
    pub acknowledges: bool,
    pub times_out: bool,
    /// Sessions move by themselves to its app's newest ready provider, and list only that one's tools.
    pub followed: bool,
}

impl Traits {
    pub const NONE: Self = Self {
        awaited: false,
        repeats_reads: false,
        remembers_calls: false,
        acknowledges: false,
        times_out: false,
        followed: false,
    };

    /// What every tab has.
    pub const TAB: Self = Self {
        awaited: true,
        repeats_reads: true,
        times_out: true,
        ..Self::NONE
    };
}

/// A provider's account of itself. Each one replaces the last.
#[derive(Clone)]
pub struct Offer {
    pub id: ProviderId,
    pub app: Rc<App>,
    pub traits: Traits,
    /// The one session that it serves. It is shared without one.
    pub claim: Option<SessionId>,
    /// It serves only the sessions whose [private tab](crate::policy::Scope::private_tab) it is.
    pub is_private: bool,
    pub tools: Tools,
    pub aliases: Vec<String>,
    /// False while it takes calls but has no page to run them in.
    pub ready: bool,
    /// Higher is newer.
    pub started: i64,
    pub origin: Option<Origin>,
    pub served: Served,
    /// The id that the same browser tab had while it showed another project.
    pub former: Option<ProviderId>,
    /// What the person has chosen for its changes. A rule can only be stricter.
    pub changes: Action,
    // The rest is only ever shown.
    pub kind: &'static str,
    pub title: Option<String>,
    pub url: Option<String>,
    pub problems: Vec<Problem>,
}

/// The log gets what routing goes by, and no title or address.
impl std::fmt::Debug for Offer {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        let Self {
            id,
            app,
            served,
            claim,
            ready,
            tools,
            ..
        } = self;
        write!(
            f,
            "{id:?} of {app:?} in {served:?}, claim: {claim:?}, ready: {ready}, tools: {}",
            tools.len()
        )
    }
}

impl Offer {
    /// A shared provider that is ready, and has no tools yet.
    pub fn new(kind: &'static str, id: ProviderId, app: App, traits: Traits) -> Self {
        Self {
            id,
            app: app.into(),
            traits,
            claim: None,
            is_private: false,
            tools: Tools::default(),
            aliases: Vec::new(),
            ready: true,
            started: 0,
            kind,
            origin: None,
            served: Served::Elsewhere,
            former: None,
            changes: Action::Allow,
            title: None,
            url: None,
            problems: Vec::new(),
        }
    }

    /// What the sessions of its own project call its app.
    pub fn name_in_project(&self) -> Option<&str> {
        let (server, name) = (self.served.server()?, self.app.name());
        // A page that gives no name is named after its host, and the port in that must not matter.
        let is_unnamed = self
            .origin
            .as_ref()
            .is_some_and(|origin| origin.host() == name);
        Some(if is_unnamed { &server.name } else { name })
    }

    /// A call of one of its tools, as the rules see it.
    pub fn subject<'a>(&'a self, tool: &'a str, is_change: bool) -> Subject<'a> {
        Subject {
            kind: self.app.kind(),
            origin: self.origin.as_ref(),
            tool,
            is_change,
            changes: self.changes,
        }
    }
}
