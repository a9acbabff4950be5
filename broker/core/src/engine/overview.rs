//! What the status page shows beyond `tabmux status`. Only that page reads this, so it may change.

use std::collections::{BTreeMap, BTreeSet};

use serde::Serialize;

use super::{Engine, report};
use crate::adapters::{NAMED_KINDS, ON_SESSION_PORTS};
use crate::comments::OpenComment;
use crate::model::{App, CallId, Origin, ProviderId, SessionId, Source};
use crate::policy::Policy;
use crate::router::{LONGEST, Provider, clean};
use crate::rules::{Action, Rule};
use crate::status::CallRecord;
use crate::text::timestamp;

/// More than anyone reads.
const MAX_RUNNING: usize = 1000;

/// The part of the page's snapshot that the core knows.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Overview {
    tools: BTreeMap<ProviderId, Vec<ToolView>>,
    apps: Vec<AppView>,
    rules: Vec<Rule>,
    allows_dev_servers: bool,
    /// The broken config has rules, so no change is made.
    refuses_changes: bool,
    running: Vec<(CallId, CallRecord)>,
    running_count: usize,
    comments: Vec<OpenComment>,
    /// When each session ended the turn of its last call, where that is known.
    turns_ended: BTreeMap<SessionId, String>,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct ToolView {
    name: String,
    /// What agents call it, which may differ between sessions.
    listed_as: Vec<String>,
    is_change: bool,
    action: Action,
}

/// An origin, or one of the apps that have a name.
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct AppView {
    app: Source,
    is_origin: bool,
    is_allowed: bool,
    is_denied: bool,
    is_rawgrids: bool,
    /// Some session's `--allow-origin` names it.
    is_flagged: bool,
    /// What the extension's popup says of its changes, while a tab of it is connected there.
    in_extension: Option<Action>,
    /// Its own rule for changes.
    rule: Option<Action>,
    /// What holds for a change that no rule names by its tool.
    changes: Action,
    /// An earlier rule says otherwise of some tool.
    has_exceptions: bool,
}

impl Engine {
    /// As of the last input or status.
    pub fn overview(&self) -> Overview {
        let (router, policy) = (&self.state.router, self.state.router.policy());
        let flagged: BTreeSet<_> = router.granted_sites().cloned().map(Source::Site).collect();
        let connected = router
            .providers()
            .filter_map(|tab| tab.offer.origin.as_ref());
        let listed = [&policy.allowed, &policy.denied]
            .into_iter()
            .chain(policy.groups.values());
        let sites = listed.flatten().chain(connected).cloned().map(Source::Site);
        let apps: BTreeSet<_> = sites
            .chain(flagged.iter().cloned())
            .chain(policy.rules.iter().filter_map(|rule| rule.app.clone()))
            .chain(NAMED_KINDS.map(Source::named))
            .collect();
        let in_extension = |app: &Source| {
            let offers = router.providers().map(|tab| &tab.offer);
            let its = offers.filter(|offer| {
                matches!(*offer.app, App::Extension(_)) && offer.app.is_called(app)
            });
            its.map(|offer| offer.changes).min()
        };
        let record = |(id, caller)| (id, report::call_record(&self.state, id, caller, None));
        Overview {
            tools: self.tools(),
            apps: apps
                .into_iter()
                .map(|app| describe(policy, flagged.contains(&app), in_extension(&app), app))
                .collect(),
            rules: policy.rules.clone(),
            allows_dev_servers: policy.allows_dev_servers,
            refuses_changes: policy.unread_rules.is_some(),
            running: router.callers(..).take(MAX_RUNNING).map(record).collect(),
            running_count: self.running_calls(),
            comments: self.state.comments.open(),
            turns_ended: BTreeMap::from_iter(router.sessions(..).filter_map(|session| {
                let ended = self.state.comments.end_of_turn(session, self.state.now)?;
                Some((session.id, timestamp(ended)))
            })),
        }
    }

    fn tools(&self) -> BTreeMap<ProviderId, Vec<ToolView>> {
        let (router, renamings) = (&self.state.router, self.state.router.renamings());
        let of_tab = |Provider { offer, .. }: &Provider| {
            let own = offer
                .name_in_project()
                .map(|name| App::Own(name.to_owned()));
            let apps = own.iter().chain([&*offer.app]);
            let tools = offer.tools.iter().map(|tool| {
                let names_in = |app| {
                    let from = renamings.range((app, &*tool.name, "")..);
                    from.take_while(move |(its, own, _)| *its == app && **own == *tool.name)
                };
                let names = apps.clone().flat_map(names_in);
                let mut listed_as: Vec<_> = names.map(|(.., name)| (*name).to_owned()).collect();
                if listed_as.is_empty() {
                    listed_as.push(clean(&tool.name, LONGEST));
                }
                ToolView {
                    name: tool.name.to_string(),
                    listed_as,
                    is_change: !tool.read_only,
                    action: router.policy().action_for(offer, tool),
                }
            });
            (offer.id.clone(), tools.collect())
        };
        router.providers().map(of_tab).collect()
    }
}

fn describe(
    policy: &Policy,
    is_flagged: bool,
    in_extension: Option<Action>,
    app: Source,
) -> AppView {
    let origin = match &app {
        Source::Site(origin) => Some(origin),
        Source::Named(_) => None,
    };
    let is_in = |list: &BTreeSet<Origin>| origin.is_some_and(|origin| list.contains(origin));
    let is_rawgrids = policy.groups.get(ON_SESSION_PORTS).is_some_and(is_in);
    // md builder's rule is this origin's only while no other page of it can get in.
    let is_dev_server =
        policy.allows_dev_servers && origin.and_then(Origin::loopback_port).is_some();
    let is_only_rawgrids = is_rawgrids && !is_in(&policy.allowed) && !is_flagged && !is_dev_server;
    let kind = match &app {
        Source::Named(kind) => Some(&**kind),
        Source::Site(_) => is_only_rawgrids.then_some(ON_SESSION_PORTS),
    };
    let for_changes = || policy.rules.iter().filter(|rule| rule.tool.is_none());
    let is_general = |rule: &&Rule| rule.tool.as_deref().is_none_or(|tool| tool == "*");
    let its_rules = || policy.rules.iter().filter(|rule| rule.is_for(kind, origin));
    let changes = its_rules()
        .find(is_general)
        .map_or(Action::Allow, |rule| rule.action);
    AppView {
        is_origin: origin.is_some(),
        is_allowed: is_in(&policy.allowed),
        is_denied: is_in(&policy.denied),
        is_rawgrids,
        is_flagged,
        in_extension,
        rule: for_changes()
            .find(|rule| rule.app.as_ref() == Some(&app))
            .map(|rule| rule.action),
        changes,
        has_exceptions: its_rules()
            .take_while(|rule| !is_general(rule))
            .any(|rule| rule.action != changes),
        app,
    }
}
