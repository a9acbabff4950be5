//! Nothing is handed over that the person forbids, or wants to be asked about and has not allowed.

use super::*;
use crate::rules::{Ban, Permit};

const MAX_CONSENTS: usize = 256;

impl<L, C: Debug> Router<L, C> {
    /// The one check, made as a call is handed over and again as it is told to start. A tool that
    /// the tab has just withdrawn counts as a change, as it may come back as one.
    pub(super) fn permit(&self, id: CallId, wanted: &Consent) -> Option<Permit> {
        let (session, call) = (self.sessions.get(&id.session)?, self.calls.get(&id)?);
        let tab = self.providers.get(&wanted.tab)?;
        let is_change = !tab.reads_with(id.session, &wanted.tool);
        if call.request.only_reads && is_change {
            return Some(Permit::No(Ban::NotARead));
        }
        let subject = tab.offer.subject(&wanted.tool, is_change);
        let has_consent = call.request.consent.as_ref() == Some(wanted)
            || session.consents().any(|it| it == wanted);
        Some(match self.policy.permit(&session.scope, subject) {
            Permit::IfAsked if has_consent => Permit::Yes,
            permit => permit,
        })
    }

    /// Whether only the rules for a private tab's present origin stand in the way of `page_open`. They
    /// don't count: the tab takes the origin that the call leads to before it asks to start.
    pub(super) fn awaits_its_origin(&self, id: CallId, wanted: &Consent) -> bool {
        &*wanted.tool == PAGE_OPEN
            && self.providers[&wanted.tab].offer.is_private
            && !self.is_asking(id)
            && matches!(
                self.permit(id, wanted),
                Some(Permit::No(Ban::Rule) | Permit::IfAsked)
            )
    }

    /// Acts on that check. If it does not pass, the call has ended or waits for the person.
    pub(super) fn check_permit(&mut self, id: CallId, wanted: Consent) -> bool {
        let (Some(permit), Some(call)) = (self.permit(id, &wanted), self.calls.get_mut(&id)) else {
            return false;
        };
        let is_asked = call.asked.take().is_some_and(|asked| asked == wanted);
        match permit {
            Permit::No(ban) => self.fail(id, Cause::Forbidden(ban)),
            // A question that is open stays so, as the person may be about to say no.
            Permit::Yes if !is_asked => return true,
            Permit::Yes | Permit::IfAsked => {
                call.asked = Some(wanted.clone());
                let question = (!is_asked).then(|| Effect::Ask(id, wanted, call.request.clone()));
                self.effects.extend(question);
                self.timers.clear(&Timer::Call(id));
                self.set_stage(id, Stage::WAITING);
            }
        }
        false
    }

    /// Whether the call waits for the person's answer to a question of ours.
    pub fn is_asking(&self, id: CallId) -> bool {
        self.calls.get(&id).is_some_and(|call| call.asked.is_some())
    }

    /// The question may also have been a provider's, which can still be answered there if it was dismissed.
    pub(in crate::router) fn take_answer(&mut self, id: CallId, answer: Answer) {
        let Some(call) = self.calls.get_mut(&id) else {
            return;
        };
        match (call.asked.take(), answer) {
            (Some(_), Answer::No | Answer::Dismissed) => {
                self.fail(id, Cause::Forbidden(Ban::Declined))
            }
            (Some(consent), _) => {
                call.request.consent = Some(consent.clone());
                if answer == Answer::Always {
                    self.remember_consent(id.session, consent);
                }
                self.retry(id);
            }
            (None, Answer::Dismissed) => {}
            (None, _) => {
                if let Some(provider) = self.provider_of(id).cloned() {
                    self.emit(Effect::Order(
                        provider,
                        Order::Answer(id, answer != Answer::No),
                    ));
                }
            }
        }
    }

    pub(in crate::router) fn revoke(&mut self, id: SessionId, tab: &ProviderId) {
        self.end_consents(id..=id, |consent| consent.tab == *tab);
        let is_for_it = |call: &Call<C>| {
            let mut consents = call.asked.iter().chain(&call.request.consent);
            call.is_waiting() && consents.any(|consent| consent.tab == *tab)
        };
        for call in self.calls_where(is_for_it) {
            self.fail(call, Cause::ClientGone);
        }
    }

    pub(in crate::router) fn remember_consent(&mut self, id: SessionId, consent: Consent) {
        if let (Some(session), Some(tab)) =
            (self.sessions.get_mut(&id), self.providers.get(&consent.tab))
        {
            session.consents.retain(|(old, _)| *old != consent);
            session.consents.truncate(MAX_CONSENTS - 1);
            let settings = self.policy.settings_of(&tab.offer);
            session.consents.insert(0, (consent, settings));
            self.emit(Effect::Save(id));
        }
    }

    pub(in crate::router) fn end_consents(
        &mut self,
        ids: impl RangeBounds<SessionId>,
        ends: impl Fn(&Consent) -> bool,
    ) {
        for (&id, session) in self.sessions.range_mut(ids) {
            if session.consents.extract_if(.., |(it, _)| ends(it)).count() > 0 {
                self.effects.push_back(Effect::Save(id));
            }
        }
    }

    /// Ends those whose tab's settings have changed, or whose tab has not come back to this broker.
    pub(in crate::router) fn end_stale_consents(&mut self, ids: impl RangeBounds<SessionId>) {
        for (&id, session) in self.sessions.range_mut(ids) {
            let is_stale = |(consent, settings): &mut (Consent, String)| match self
                .providers
                .get(&consent.tab)
            {
                Some(tab) => self.policy.settings_of(&tab.offer) != *settings,
                None => session.resumed.is_none(),
            };
            if session.consents.extract_if(.., is_stale).count() > 0 {
                self.effects.push_back(Effect::Save(id));
            }
        }
    }
}
