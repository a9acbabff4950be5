//! A call that has ended is stopped in its tab too, whenever the tab can hear it.

use super::*;

const MAX_REMEMBERED: usize = 1024;
/// An agent can name any `client`, and no provider has so long an id.
const MAX_ID: usize = 256;

impl<L, C: Debug> Router<L, C> {
    /// Tells a provider to stop a call. A socket may be down without our knowing yet, so a tab that
    /// keeps its calls across sockets is told again when it next connects.
    pub(super) fn cancel_at(&mut self, id: &ProviderId, call: CallId) {
        let provider = self.providers.get(id);
        let keeps_calls = match provider {
            Some(provider) => provider.offer.traits.remembers_calls,
            None => id.0.len() <= MAX_ID,
        };
        if provider.is_some_and(Provider::is_open) {
            self.emit(Effect::Order(id.clone(), Order::Cancel(call)));
        }
        if keeps_calls {
            if self.cancels.len() == MAX_REMEMBERED {
                // Another machine's go first, so that it can't push out those of this computer.
                let remote = self
                    .cancels
                    .iter()
                    .rposition(|(old, _)| old.session.is_remote());
                match remote {
                    None if call.session.is_remote() => return,
                    oldest => self.cancels.remove(oldest.unwrap_or(MAX_REMEMBERED - 1)),
                };
            }
            self.cancels.push_front((call, id.clone()));
            self.emit(Effect::Save(call.session));
        }
    }

    /// Takes out the cancels that are remembered for a provider, the oldest first.
    pub(super) fn take_cancels(&mut self, id: &ProviderId) -> Vec<CallId> {
        let calls: Vec<_> = self
            .cancels
            .iter()
            .rev()
            .filter(|(_, at)| at == id)
            .map(|(call, _)| *call)
            .collect();
        self.cancels.retain(|(_, at)| at != id);
        self.effects
            .extend(calls.iter().map(|call| Effect::Save(call.session)));
        calls
    }
}
