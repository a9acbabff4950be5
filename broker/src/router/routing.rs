//! Rules 5 and 6: where a call goes, whether it waits, or why it can't go anywhere.

use std::rc::Rc;

use super::sessions::Session;
use super::*;
use crate::tool::Tool;

pub(super) enum Route {
    To(ProviderId, Rc<Tool>),
    Wait(Awaited),
    Refuse(Cause),
}

#[derive(Clone, Debug, PartialEq)]
pub(super) enum Awaited {
    /// Whichever tab claims the session.
    Claim,
    /// This provider, and no other.
    Provider(ProviderId),
    /// Some shared provider that has the tool.
    App,
}

impl Router {
    /// `listed` is the entry in the session's list that the request names, if there is one.
    pub(super) fn route(&self, id: SessionId, request: &Request, listed: Option<&Listed>) -> Route {
        let Some(session) = self.sessions.get(&id) else { return Route::Refuse(Cause::Cancelled) };
        if let Some(client) = &request.client {
            return self.route_to(id, session, client, &request.tool, listed);
        }
        let Some(listed) = listed else { return self.route_unknown(id, session, &request.tool) };
        let own_name = &listed.tool.name;
        let to = |provider: &ProviderId| self.route_to(id, session, provider, own_name, Some(listed));
        let shared =
            || self.providers.values().filter(|p| p.offer.app == listed.app && session.shares(&self.public, &p.offer));
        let worked = session.worked.get(&listed.app);

        let has_tool =
            |claim: &&sessions::Claim| claim.app == listed.app && find(&claim.known.tools, own_name).is_some();
        if let Some(claim) = session.claim.as_ref().filter(has_tool) {
            let given_up = !self.is_claimant(&claim.provider, id) && session.past.is_none();
            return match worked {
                // The person has closed the claiming tab and opened others of its app.
                Some(provider) if given_up => to(provider),
                None if given_up && shared().next().is_some() => Route::Refuse(Cause::ClientGone),
                _ => to(&claim.provider),
            };
        }
        if listed.traits.followed {
            let chosen = self.followed(id, &listed.app);
            return chosen.map_or_else(|| Route::Refuse(Cause::Absent(listed.app.clone())), |p| to(&p.offer.id));
        }
        if let Some(provider) = worked {
            return to(provider);
        }
        let mut open = shared().filter(|provider| !provider.away);
        match (open.next(), open.next()) {
            (Some(_), Some(_)) => Route::Refuse(Cause::Ambiguous),
            // Under a new broker, the first tab to be back may have a twin that is not.
            (Some(_), None) if self.timers.runs(&Timer::Settling(id)) => Route::Wait(Awaited::App),
            (Some(only), None) => to(&only.offer.id),
            (None, _) if self.could_be_claimed(id, session) && shared().next().is_none() => Route::Wait(Awaited::Claim),
            (None, _) => Route::Wait(Awaited::App),
        }
    }

    fn route_to(
        &self,
        id: SessionId,
        session: &Session,
        target: &ProviderId,
        name: &str,
        listed: Option<&Listed>,
    ) -> Route {
        let claims = session.claim.as_ref().is_some_and(|claim| claim.provider == *target);
        let wait = || Route::Wait(if claims { Awaited::Claim } else { Awaited::Provider(target.clone()) });
        let Some(provider) = self.providers.get(target).filter(|provider| self.reaches(id, provider)) else {
            let expected = session.past.is_some() && listed.is_none_or(|listed| listed.traits.awaited);
            return if claims || expected { wait() } else { Route::Refuse(Cause::ClientGone) };
        };
        let listed = listed.filter(|listed| listed.app == provider.offer.app);
        let name = listed.map_or(name, |listed| &listed.tool.name);
        // A followed provider's list may be stale or missing, so it is left to refuse for itself.
        let assumed = listed.filter(|_| provider.offer.traits.followed).map(|listed| &listed.tool);
        match find(provider.tools_for(id), name).or(assumed) {
            _ if provider.away => wait(),
            Some(tool) => Route::To(target.clone(), tool.clone()),
            None if find(&provider.former_tools, name).is_some() => wait(),
            None => Route::Refuse(Cause::ClientLacksTool),
        }
    }

    fn route_unknown(&self, id: SessionId, session: &Session, name: &str) -> Route {
        // An agent may be going by an old list. If that tool's app is never waited for, say so now.
        let admitted = self.known.iter().filter(|(app, _)| session.admits(&self.public, app));
        let owners = admitted.filter(|(_, known)| find(&known.tools, name).is_some());
        if let Some((app, _)) = owners.max_by_key(|(_, known)| known.traits.awaited).filter(|(_, k)| !k.traits.awaited)
        {
            return Route::Refuse(Cause::Absent(app.clone()));
        }
        let absent = |app: &Rc<App>| self.providers.values().all(|provider| provider.offer.app != *app);
        let expected = |app: &Rc<App>| !self.known.contains_key(app) && absent(app);
        if self.could_be_claimed(id, session) && session.worked.is_empty() {
            // This very call is what makes a rawgrid page connect.
            Route::Wait(Awaited::Claim)
        } else if session.past.as_ref().is_some_and(|past| past.listed.iter().any(expected)) {
            Route::Wait(Awaited::App)
        } else {
            Route::Refuse(Cause::UnknownTool)
        }
    }

    fn could_be_claimed(&self, id: SessionId, session: &Session) -> bool {
        session.profile.takes_port && !self.settings.ports.is_empty() && self.claimant(id).is_none()
    }
}

/// The entry that has this name in the list, or else the only one that its provider calls so.
pub(super) fn look_up<'a>(list: &'a [Listed], name: &str) -> Option<&'a Listed> {
    list.iter().find(|entry| *entry.name == *name).or_else(|| {
        let mut matches = list.iter().filter(|entry| *entry.tool.name == *name);
        matches.next().filter(|_| matches.next().is_none())
    })
}

fn find<'a>(tools: &'a [Rc<Tool>], name: &str) -> Option<&'a Rc<Tool>> {
    tools.iter().find(|tool| *tool.name == *name)
}
