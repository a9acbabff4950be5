//! Taking a call in, and getting it to the provider that the rules name.

use super::*;

impl<L, C: Debug> Router<L, C> {
    pub(in crate::router) fn start_call(&mut self, id: CallId, request: Request, caller: C) {
        let Some(session) = self.sessions.get_mut(&id.session) else {
            return;
        };
        session.calls += 1;
        session.call_bytes += request.size();
        let refusal = (session.calls > MAX_CALLS).then_some(Cause::TooManyCalls);
        session.last_line = id.line;
        let bound = session
            .resumed
            .as_ref()
            .and_then(|resumed| resumed.bound.get(&id))
            .cloned();
        let is_named = request.client.is_some();
        let agreed = request.consent.as_ref().map(|consent| consent.tab.clone());
        let call = Call {
            bound: agreed.or(bound),
            ..Call::new(caller, request, Stage::WAITING)
        };
        self.calls.insert(id, call);
        let is_too_much = self.bytes_under_way(id.session) > MAX_CALL_BYTES;
        if let Some(cause) = refusal.or(is_too_much.then_some(Cause::TooManyBytes)) {
            return self.fail(id, cause);
        }
        if is_named {
            self.keep_claim_through(id);
        }
        let Some(route) = self.plan(id) else { return };
        let is_for_claimant = match &route {
            Route::To(tab, _) => self.claim_of(id.session) == Some(tab),
            Route::Wait { for_claim, .. } => *for_claim,
            Route::Refuse(_) => false,
        };
        self.effects
            .extend(is_for_claimant.then_some(Effect::CalledClaimant(id.session)));
        self.follow(id, route);
        // An earlier call that waits for the tab it names may yet move the session. The next broker
        // must know that this one came first.
        let mut earlier = self
            .calls
            .range(id.session.calls())
            .take_while(|(other, _)| **other < id);
        if earlier.any(|(_, call)| call.is_waiting() && call.request.client.is_some()) {
            self.emit(Effect::Save(id.session));
        }
    }

    /// The sessions of an attached machine count as one, so that their calls are refused well before
    /// the machine holds enough to be hung up on.
    fn bytes_under_way(&self, id: SessionId) -> usize {
        let sharing = match id.is_remote() {
            true => id.of_its_machine(),
            false => id..=id,
        };
        let sessions = self.sessions.range(sharing);
        sessions.map(|(_, session)| session.call_bytes).sum()
    }

    pub(super) fn plan(&mut self, id: CallId) -> Option<Route> {
        let list = self.list(id.session);
        let (session, call) = (self.sessions.get(&id.session)?, self.calls.get(&id)?);
        let meaning = self.meaning(session, &call.request.tool);
        let listed = meaning.as_ref().and_then(|meaning| list.entry(meaning));
        let call = self.calls.get_mut(&id)?;
        // The tab that it names may be of the other app that has this name, whose tool may be a change.
        let is_named = call.request.client.is_some();
        let certain = listed.filter(|listed| !is_named || !listed.collides);
        if let Some(listed) = certain.filter(|_| call.provider.is_none()) {
            call.repeatable = listed.tool.read_only && listed.traits.repeats_reads;
        }
        let call = &self.calls[&id];
        let in_doubt = call.request.seen && !call.repeatable;
        let (name, meaning, target) = (&*call.request.tool, meaning.as_ref(), call.target());
        let route = self.route(&Aim {
            session,
            name,
            meaning,
            listed,
            target,
            is_named,
            in_doubt,
            deadline: self.deadline_of(call),
        });
        // The page that is read is whichever comes next, as a server's error page may in another tab's name.
        let is_unbound = is_page_tool(name) && matches!(route, Route::Wait { .. });
        if let Route::To(tab, _) | Route::Wait { tab: Some(tab), .. } = &route
            && !is_unbound
        {
            let call = self.calls.get_mut(&id)?;
            call.bound = Some(tab.clone());
            if let Some(provider) = self.providers.get(tab) {
                call.app = Some(provider.offer.app.clone());
            }
        }
        // A call from an earlier broker does not wait for a tab that will have nothing to say of it.
        let cannot_be_recalled =
            in_doubt && certain.is_some_and(|listed| !listed.traits.remembers_calls);
        Some(
            if cannot_be_recalled && matches!(route, Route::Wait { .. }) {
                Route::Refuse(Cause::CutOff)
            } else {
                route
            },
        )
    }

    /// A call waits for a tab for one grace at most.
    fn deadline_of(&self, call: &Call<C>) -> Duration {
        match call.stage {
            Stage::Waiting {
                deadline: Some(deadline),
                ..
            } => deadline,
            _ => self.after(self.settings.grace),
        }
    }

    pub(super) fn follow(&mut self, id: CallId, route: Route) {
        let Some(call) = self.calls.get(&id) else {
            return;
        };
        match route {
            _ if call.request.withdrawn => self.fail(id, Cause::Cancelled),
            // The next broker will route it.
            _ if self.draining => self.timers.clear(&Timer::Call(id)),
            Route::To(provider, tool) => self.hand_over(id, provider, &tool),
            Route::Refuse(cause) => self.fail(id, cause),
            Route::Wait {
                until, for_claim, ..
            } => {
                let deadline = Some(self.deadline_of(call));
                self.set_stage(
                    id,
                    Stage::Waiting {
                        deadline,
                        for_claim,
                    },
                );
                self.timers.set(Timer::Call(id), until);
            }
        }
    }

    fn hand_over(&mut self, id: CallId, provider: ProviderId, tool: &Rc<Tool>) {
        let traits = self.providers[&provider].offer.traits;
        let Some(call) = self.calls.get_mut(&id) else {
            return;
        };
        // A tool that was a change when it was first handed over stays one.
        let first = call.provider.is_none();
        call.repeatable = tool.read_only && traits.repeats_reads && (first || call.repeatable);
        let is_sent = !call.request.seen || call.repeatable;
        let wanted = Consent {
            tab: provider.clone(),
            tool: tool.name.clone(),
        };
        if is_sent && !self.awaits_its_origin(id, &wanted) && !self.check_permit(id, wanted) {
            return;
        }
        let Some(call) = self.calls.get_mut(&id) else {
            return;
        };
        (call.provider, call.tool) = (Some(provider.clone()), Some(tool.name.clone()));
        let order = if is_sent {
            Order::Call {
                call: id,
                tool: tool.name.clone(),
                args: call.request.args.clone(),
                is_read: call.repeatable,
            }
        } else if traits.remembers_calls {
            Order::Recall(id)
        } else {
            return self.fail(id, Cause::CutOff);
        };
        call.bound.take_if(|_| traits.followed);
        let is_named = call.request.client.is_some();
        let stage = match traits.acknowledges {
            true => Stage::Offered,
            false => Stage::Running,
        };
        self.set_stage(id, stage);
        self.note_choice(id, &provider, is_named);
        self.emit(Effect::Order(provider, order));
        self.set_deadline(id, traits);
    }

    /// A read follows the claim to the new tab, if its name now stands for that tab's app. A change
    /// stays with the tab or the app that it was written for. `before` has the names as they were,
    /// and `former` is the tab of the claiming app that the session worked in.
    pub(in crate::router) fn review_calls_after_claim(
        &mut self,
        id: SessionId,
        before: &Names,
        former: Option<&ProviderId>,
        loser: Option<&ProviderId>,
    ) {
        let session = &self.sessions[&id];
        let (names, Some((choice, claim))) = (&session.names, session.choices.claim()) else {
            return;
        };
        let follows = |(_, call): &(&CallId, &Call<C>)| {
            let meaning = || self.meaning(session, &call.request.tool);
            call.repeatable && meaning().is_some_and(|meaning| meaning.app == choice.app)
        };
        let reads = Vec::from_iter(
            self.calls
                .range(id.calls())
                .filter(follows)
                .map(|(&id, _)| id),
        );
        let mut rebound = Vec::new();
        for (&call_id, call) in self.calls.range_mut(id.calls()) {
            let name = &call.request.tool;
            if reads.contains(&call_id) {
                call.bound.take_if(|bound| Some(&*bound) == loser);
            } else if !call.repeatable && call.has_no_tab() {
                let meant = before.meaning(&[], name);
                if meant != names.meaning(&[], name) {
                    rebound.push(call_id);
                } else if meant.is_none() && claim.tools.iter().any(|tool| *tool.name == **name) {
                    // Only now is it known to be for this app.
                    call.bound = former.cloned();
                }
            }
        }
        for call in rebound {
            self.fail(call, Cause::Rebound);
        }
    }

    /// The session's calls that are bound to a tab which they do not name.
    pub(in crate::router) fn bound_calls(
        &self,
        id: SessionId,
    ) -> impl Iterator<Item = (CallId, ProviderId)> {
        let unnamed = self
            .calls
            .range(id.calls())
            .filter(|(_, call)| call.request.client.is_none());
        unnamed.filter_map(|(&id, call)| Some((id, call.bound.clone()?)))
    }

    pub(super) fn set_deadline(&mut self, id: CallId, traits: Traits) {
        match self.calls.get(&id).map(|call| &call.stage) {
            Some(Stage::Offered) => self
                .timers
                .set(Timer::Call(id), self.after(ACKNOWLEDGE_WITHIN)),
            _ if traits.times_out => self
                .timers
                .set(Timer::Call(id), self.after(self.settings.call_timeout)),
            _ => self.timers.clear(&Timer::Call(id)),
        }
    }

    /// Routes a call again, if it still waits.
    pub(super) fn retry(&mut self, id: CallId) {
        if self.calls.get(&id).is_some_and(Call::is_waiting)
            && let Some(route) = self.plan(id)
        {
            self.follow(id, route);
        }
    }

    pub(in crate::router) fn retry_waiting(&mut self) {
        for id in self.calls_where(Call::is_waiting) {
            self.retry(id);
        }
    }
}
