//! What a session takes from one broker to the next.

use std::collections::BTreeSet;
use std::mem::take;

use serde::{Deserialize, Serialize};

use super::choices::{Choice, Choices, Chooser};
use super::names::{MAX_BYTES, Names, OwnNames, Renamed};
use super::sessions::Resumed;
use super::*;

/// How many of a session's cancels the next broker repeats.
const MAX_CANCELS: usize = 64;
const MAX_LISTED: usize = 128;

/// The router's part of a checkpoint.
#[derive(Clone, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Saved {
    choices: Choices,
    /// The apps whose tabs are expected back.
    listed: BTreeSet<Rc<App>>,
    own_names: OwnNames,
    renamed: Vec<Renamed>,
    has_lost_names: bool,
    /// The tabs that the calls under way are bound to.
    bound: BTreeMap<CallId, ProviderId>,
    /// Cancels that their tabs may not have heard.
    cancels: Vec<(CallId, ProviderId)>,
    consents: Vec<(Consent, String)>,
    /// The broker that wrote this was another computer's.
    was_remote: bool,
}

impl Saved {
    /// Notes that some of it could not be read. The session then refuses where it would have to guess.
    pub fn mark_incomplete(&mut self) {
        self.choices.are_incomplete = true;
        self.has_lost_names = true;
    }

    /// Gives its calls the id that their session has here. A session has another on each machine,
    /// and must never speak of another session's calls.
    pub fn rekey(&mut self, session: SessionId) {
        self.bound = session.rekey(take(&mut self.bound));
        self.cancels = session.rekey(take(&mut self.cancels));
        self.cancels.truncate(MAX_CANCELS);
    }

    /// Without its claim and its consents, which only the person can give.
    pub fn without_grants(mut self) -> Self {
        self.choices.end_claim();
        self.consents.clear();
        self
    }

    /// With no more than a session can have had, for a checkpoint that may be forged.
    pub fn bounded(mut self) -> Self {
        self.choices.trim();
        let mut room = 2 * MAX_BYTES;
        for (app, names) in &mut self.own_names {
            // Each name is hashed with its app.
            let weight = 3 + crate::json::bytes(app).len() / 64;
            names.retain(|name| {
                room = room.saturating_sub(name.len() + weight);
                room > 0
            });
        }
        self
    }
}

impl<L, C: Debug> Router<L, C> {
    /// The session's part of its checkpoint.
    pub fn save(&self, id: SessionId) -> Option<Saved> {
        let session = self.sessions.get(&id)?;
        let (own_names, renamed) = session.names.save();
        let listed = session.list.apps().take(MAX_LISTED);
        let cancels = self.cancels.iter().filter(|(call, _)| call.session == id);
        let mut saved = Saved {
            choices: session.choices.clone(),
            listed: listed.cloned().collect(),
            own_names,
            renamed,
            has_lost_names: session.has_lost_names,
            bound: self.bound_calls(id).collect(),
            cancels: cancels.take(MAX_CANCELS).cloned().collect(),
            consents: session.consents.clone(),
            was_remote: id.is_remote(),
        };
        // This broker may die before the last one's tabs and calls are back, so those are passed on too.
        if let Some(Resumed { listed, bound, .. }) = &session.resumed {
            let is_to_come = |(call, _): &(CallId, _)| call.line > session.last_line;
            saved.listed.extend(listed.iter().cloned());
            saved
                .bound
                .extend(bound.clone().into_iter().filter(is_to_come));
        }
        Some(saved)
    }

    /// Fills in a session from its checkpoint, and repeats the cancels in it.
    pub(super) fn restore(&mut self, session: &mut Session<L>, saved: Saved) {
        session.choices = saved.choices;
        if let Some(Choice {
            by: Chooser::Person(claim),
            ..
        }) = session.choices.claim_mut()
            && let Some(known) = self.known.get(&claim.offered_as)
        {
            claim.tools = known.tools.clone();
        }
        session.has_lost_names = saved.has_lost_names;
        session.consents = saved.consents;
        session.names = Names::restore(&saved.own_names, &saved.renamed).into();
        for (call, provider) in saved.cancels.iter().rev() {
            self.cancel_at(provider, *call);
        }
        session.resumed = Some(Resumed {
            at: self.now.elapsed,
            listed: saved.listed,
            bound: saved.bound,
            awaits_link: saved.was_remote && !session.id.is_remote(),
        });
    }
}
