//! What becomes of a call when its provider speaks, leaves or stays silent.

use super::*;
use crate::rules::Permit;

impl<L, C: Debug> Router<L, C> {
    pub(in crate::router) fn take_report(
        &mut self,
        provider: &ProviderId,
        id: CallId,
        report: Report,
    ) {
        let is_offered = |call: &Call<C>| call.is_with(provider) && call.stage == Stage::Offered;
        let wants_start = matches!(report, Report::Acknowledged | Report::Held)
            && self.calls.get(&id).is_some_and(is_offered);
        let starts = wants_start && self.may_start(id, provider, &report);
        let Some(call) = self
            .calls
            .get_mut(&id)
            .filter(|call| call.is_with(provider))
        else {
            return;
        };
        let traits = self
            .providers
            .get(provider)
            .map(|provider| provider.offer.traits)
            .unwrap_or_default();
        call.stage = Stage::Running;
        match report {
            Report::Acknowledged | Report::Held | Report::Started => {
                self.set_deadline(id, traits);
                self.effects
                    .extend(starts.then(|| Effect::Order(provider.clone(), Order::Start(id))));
            }
            Report::Note(note) => {
                self.set_deadline(id, traits);
                self.emit(Effect::Noted(id, note));
            }
            Report::Done(result) => {
                if traits.awaited
                    && !call.repeatable
                    && let Some(session) = self.sessions.get_mut(&id.session)
                {
                    session.last_change = Some(self.now.elapsed);
                }
                self.end(id, Ok(result));
            }
            Report::Lost => {
                let in_doubt = !call.repeatable;
                self.end(
                    id,
                    Err(Failure {
                        cause: Cause::CutOff,
                        in_doubt,
                    }),
                );
            }
            Report::BrokeOff(why) => {
                let (cause, in_doubt) = (Cause::Said(why), !call.repeatable);
                self.end(id, Err(Failure { cause, in_doubt }));
            }
            Report::Stalled => self.end(
                id,
                Err(Failure {
                    cause: Cause::Stalled,
                    in_doubt: false,
                }),
            ),
            Report::NotRun(why) => {
                call.stage = Stage::WAITING;
                call.cuts += 1;
                let may_move = traits.followed && call.cuts == 1;
                match self.plan(id) {
                    Some(Route::To(other, tool)) if may_move && other != *provider => {
                        self.follow(id, Route::To(other, tool));
                    }
                    _ => self.end(
                        id,
                        Err(Failure {
                            cause: Cause::Said(why),
                            in_doubt: false,
                        }),
                    ),
                }
            }
        }
    }

    /// A pause may have come since the call was offered, or its tool have become a change.
    fn may_start(&mut self, id: CallId, provider: &ProviderId, report: &Report) -> bool {
        let (Some(call), Some(tab)) = (self.calls.get_mut(&id), self.providers.get(provider))
        else {
            return false;
        };
        let Some(tool) = call.tool.clone() else {
            return false;
        };
        call.repeatable &= tab.reads_with(id.session, &tool);
        let (tab, may_be_running) = (provider.clone(), call.request.seen);
        let wanted = Consent { tab, tool };
        match report {
            // A change that may be half done is not broken off, but neither is it told to start.
            Report::Held if may_be_running => self.permit(id, &wanted) == Some(Permit::Yes),
            _ => self.check_permit(id, wanted),
        }
    }

    /// Takes back a provider's calls. Those that may safely go on are left waiting.
    pub(in crate::router) fn cut_off(
        &mut self,
        provider: &ProviderId,
        traits: Traits,
        how: Leaving,
    ) {
        for id in self.calls_where(|call| call.is_with(provider)) {
            let Some(call) = self.calls.get_mut(&id) else {
                continue;
            };
            call.request.seen |= call.stage == Stage::Running;
            call.stage = Stage::WAITING;
            let recallable =
                traits.remembers_calls && matches!(how, Leaving::Dropped | Leaving::Closed);
            call.cuts = call.cuts.saturating_add((!recallable).into());
            let may_be_sent = (call.repeatable || !call.request.seen) && call.cuts <= MAX_CUTS;
            match how {
                Leaving::Overflowed => self.fail(id, Cause::Overflowed),
                _ if recallable || may_be_sent => self.timers.clear(&Timer::Call(id)),
                Leaving::Unloaded => self.fail(id, Cause::Unloaded),
                _ => self.fail(id, Cause::CutOff),
            }
        }
    }

    pub(in crate::router) fn call_is_due(&mut self, id: CallId) {
        match self.calls.get(&id).map(|call| &call.stage) {
            Some(Stage::Running) => self.fail(id, Cause::TimedOut),
            Some(Stage::Offered) => self.fail(id, Cause::Asleep),
            _ => self.retry(id),
        }
    }
}
