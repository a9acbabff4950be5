//! Why a tab that the person may be looking at does not serve a session.

use std::collections::VecDeque;

use super::*;
use crate::tool::find;

const MAX_KEPT: usize = 64;
/// An older cause is unlikely to be the one that the person is looking at.
const FORGET_AFTER: Duration = Duration::from_secs(600);

/// One such tab.
#[derive(Debug, PartialEq)]
pub struct Hindrance {
    pub why: Hindered,
    /// Its address, or its origin where no more is known or may be told.
    pub at: String,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Hindered {
    AwaitsApproval,
    GivenAway,
    /// Its page unloaded, and no page has connected in its place. `kind` is its offer's.
    Unloaded {
        kind: &'static str,
    },
    /// It took its tools back.
    Withdrawn {
        kind: &'static str,
    },
}

/// What is remembered of tabs that are not providers, the latest first.
#[derive(Default)]
pub(super) struct Traces {
    left: VecDeque<(Duration, Offer, Leaving)>,
    refused: VecDeque<(Duration, Origin, Project)>,
}

impl Traces {
    pub fn note_left(&mut self, now: Now, offer: &Offer, how: Leaving) {
        // Other pages say nothing as they unload, or take long to come back.
        let tells = offer.traits.acknowledges && !offer.is_private;
        if tells && matches!(how, Leaving::Unloaded | Leaving::ForGood) {
            let left = (now.elapsed, offer.clone(), how);
            self.left.push_front(left);
            self.left.truncate(MAX_KEPT);
        }
    }

    pub fn note_arrival(&mut self, offer: &Offer) {
        let is_it = |id: &ProviderId| *id == offer.id || Some(id) == offer.former.as_ref();
        self.left.retain(|(_, left, _)| !is_it(&left.id));
        (self.refused).retain(|(_, origin, _)| Some(origin) != offer.origin.as_ref());
    }

    pub fn note_refused(&mut self, now: Now, origin: Origin, project: Project) {
        self.refused.retain(|(_, known, _)| *known != origin);
        self.refused.push_front((now.elapsed, origin, project));
        self.refused.truncate(MAX_KEPT);
    }

    /// Whether this tab's page unloaded, so that the next one would have connected within a reload's time.
    pub fn has_unloaded(&self, id: &ProviderId) -> bool {
        let mut left = self.left.iter();
        left.any(|(_, offer, how)| offer.id == *id && *how == Leaving::Unloaded)
    }
}

impl<L, C: Debug> Router<L, C> {
    /// Those of the session's own project, and those with the tool of this name. Without a name, also
    /// any that was given away, and those that its flags name. The surest cause comes first.
    pub fn hindrances(&self, session: &Session<L>, name: Option<&str>) -> Vec<Hindrance> {
        let (scope, policy) = (&session.scope, &self.policy);
        let is_recent = |at: &Duration| self.now.elapsed < *at + FORGET_AFTER;
        let meaning = name.and_then(|name| self.meaning(session, name));
        let would_serve = |offer: &Offer, counts_unasked: bool| {
            let shared = Offer {
                claim: None,
                ..offer.clone()
            };
            let view = policy.view(session.id, scope, &shared, self.machines());
            view.is_some_and(|View { app, is_listed }| {
                let is_meant = match &meaning {
                    Some(meaning) => meaning.app == app,
                    None if app.is_own() => true,
                    None => match name {
                        Some(name) => find(&offer.tools, name).is_some(),
                        None => counts_unasked || scope.names(&app),
                    },
                };
                is_listed && is_meant
            })
        };
        let mut all = Vec::new();
        for (at, origin, project) in &self.traces.refused {
            let is_undecided = !policy.allows_dev_servers
                && !policy.denied.contains(origin)
                && !self.approves(origin);
            if is_recent(at) && is_undecided && scope.project().is_some_and(|own| own.owns(project))
            {
                all.push((Hindered::AwaitsApproval, origin.to_string()));
            }
        }
        for tab @ Provider { offer, .. } in self.providers() {
            let is_others = offer.claim.is_some_and(|claimed| claimed != session.id);
            if is_others && tab.is_open() && !self.scans(&offer.app) && would_serve(offer, true) {
                all.extend(
                    (offer.origin.iter()).map(|origin| (Hindered::GivenAway, origin.to_string())),
                );
            }
        }
        for (at, offer @ Offer { kind, .. }, how) in &self.traces.left {
            let why = match how {
                Leaving::Unloaded => Hindered::Unloaded { kind },
                _ => Hindered::Withdrawn { kind },
            };
            if is_recent(at)
                && offer.claim.is_none_or(|it| it == session.id)
                && would_serve(offer, false)
            {
                let origin = || Some(offer.origin.as_ref()?.to_string());
                all.extend(offer.url.clone().or_else(origin).map(|at| (why, at)));
            }
        }
        all.dedup();
        Vec::from_iter(all.into_iter().map(|(why, at)| Hindrance { why, at }))
    }
}
