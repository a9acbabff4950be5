//! Which session a comment goes to.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Comments, Progress};
use crate::model::host::HostKind;
use crate::model::{App, Origin, ProviderId, Served, Server};
use crate::offer::{Offer, Traits};
use crate::session::{Router, Session};

/// The dev server's page that a comment was made on.
#[derive(Clone, Serialize, Deserialize)]
pub struct Site {
    pub origin: Origin,
    pub server: Server,
    pub is_extension: bool,
}

impl Site {
    pub(super) fn is_in_project_of(&self, other: &Self) -> bool {
        // A stated folder that nothing bears out is the page's own word, which must not show it another's comments.
        let is_borne_out = self.server.is_dev_server() && other.server.is_dev_server();
        self.server.project.owns(&other.server.project)
            && (is_borne_out || self.origin == other.origin)
    }

    /// Tells whether a session would have a tab of this site as its own project's.
    pub(super) fn serves<'a>(&self, router: &'a Router) -> impl Fn(&Session) -> bool + use<'a> {
        let app = match self.is_extension {
            true => App::Extension(self.origin.clone()),
            false => App::of_site(&self.origin, None),
        };
        let tab = Offer {
            origin: Some(self.origin.clone()),
            served: Served::From(self.server.clone()),
            ..Offer::new("", "".into(), app, Traits::NONE)
        };
        move |session| {
            let view = (router.policy()).view(session.id, &session.scope, &tab, router.machines());
            view.is_some_and(|view| view.app.is_own())
        }
    }

    /// The agents' sessions that may be given its comments.
    pub fn sessions<'a>(&self, router: &'a Router) -> Vec<&'a Session> {
        let serves = self.serves(router);
        Vec::from_iter(
            router
                .sessions(..)
                .filter(|it| !it.scope.is_command && serves(it)),
        )
    }

    /// The one of them that works in its tab, or else the only one, or else the only one in a terminal.
    pub fn usual<'a>(&self, router: &Router, sessions: &[&'a Session]) -> Option<&'a Session> {
        let is_its = |tab: &ProviderId| {
            router
                .provider(tab)
                .is_some_and(|it| it.offer.origin.as_ref() == Some(&self.origin))
        };
        let is_claimed = |session: &Session| {
            router
                .claimant(session.id)
                .is_some_and(|tab| is_its(&tab.offer.id))
        };
        let kind = |session: &Session| session.host.as_ref().map(|it| it.kind).unwrap_or_default();
        let tests: [&dyn Fn(&'a Session) -> bool; 5] = [
            &is_claimed,
            &|session| session.works_in().any(is_its),
            &|_| true,
            &|session| kind(session) == HostKind::Terminal,
            // Codex starts its shims from a daemon of its own, which hides the terminal.
            &|session| kind(session) != HostKind::Background,
        ];
        tests.iter().find_map(|test| {
            let mut found = sessions.iter().copied().filter(|session| test(session));
            found.next().filter(|_| found.next().is_none())
        })
    }
}

impl Comments {
    /// Takes comments back from sessions that have ended or moved, and gives out those that have none.
    pub fn assign(&mut self, router: &Router, now: Duration) {
        // Until then, a session of the last broker's may be on its way to this one.
        let all_back = router.settings().grace;
        let (had, mut is_any_awaited) = (std::mem::take(&mut self.present), false);
        self.due = None;
        for comment in &mut self.stored.comments {
            let is_kept = match comment.session.map(|id| (id, router.session(id))) {
                // The first session to come back would pass for the only one.
                None if now < all_back && self.left_to_choose.contains(&comment.id) => {
                    is_any_awaited = true;
                    continue;
                }
                None => false,
                Some((_, Some(session))) => {
                    session.scope.location.is_none() || comment.site.serves(router)(session)
                }
                Some((id, None)) if now < all_back && !had.contains(&id) => {
                    is_any_awaited = true;
                    continue;
                }
                Some((_, None)) => false,
            };
            let before = comment.standing();
            comment.needs_choice = false;
            if !is_kept && comment.progress == Progress::Answered {
                comment.session = None;
            } else if !is_kept {
                let sessions = comment.site.sessions(router);
                let usual = comment.site.usual(router, &sessions);
                comment.needs_choice = usual.is_none() && !sessions.is_empty();
                comment.wait_for(usual.map(|session| session.id));
            }
            self.saving.is_dirty |= comment.standing() != before;
            self.present.extend(comment.session);
        }
        if is_any_awaited {
            self.look_by(all_back);
        }
    }
}
