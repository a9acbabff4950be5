//! Who may reach what, and what they may run there.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::json;
use crate::model::{
    App, Location, Machine, Origin, Project, ProviderId, Served, Server, SessionId, Source,
};
use crate::offer::Offer;
use crate::rules::{Action, Ban, Permit, Rule, Subject};
use crate::text::digest;
use crate::tool::Tool;

/// What the person has decided.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Policy {
    pub allowed: BTreeSet<Origin>,
    /// These are refused, whatever else allows them.
    pub denied: BTreeSet<Origin>,
    /// A page that this user serves from a project reaches that project's sessions.
    pub allows_dev_servers: bool,
    /// Named sources that every session is granted, each for the pages of some origins.
    pub groups: BTreeMap<String, BTreeSet<Origin>>,
    /// Members of a group that reach only the sessions whose `--only` names it, unless they are allowed too.
    pub only_on_request: BTreeSet<Origin>,
    /// The first that matches a call decides it.
    pub rules: Vec<Rule>,
    /// Set while the config has rules and can't be read, so that `rules` may lack what was meant.
    pub unread_rules: Option<String>,
    /// No page gets a box for comments.
    pub hides_comments: bool,
    /// No session makes a change.
    pub is_paused: bool,
}

/// What a session's flags and environment say about its reach.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// What it reaches besides what the config allows.
    pub grants: Vec<Source>,
    /// What its `--only` names. It reaches every app if this is empty.
    pub only: Vec<Source>,
    /// If set, it reaches only providers with this alias.
    pub alias: Option<String>,
    /// A page that scans for sessions can find it.
    pub is_scannable: bool,
    /// It is the `tabmux` command's, and so reaches every origin that is allowed by name.
    pub is_command: bool,
    /// It makes no change, whatever the rules.
    pub is_read_only: bool,
    /// Where it works, on its own machine. Until that is known it reaches no project's tab.
    pub location: Option<Location>,
    /// Set if it is on another machine. The rest can then only narrow that machine's bounds.
    pub machine: Option<Rc<Machine>>,
    /// The id of its tab in the headless browser, open or not, if it can have one.
    pub private_tab: Option<ProviderId>,
}

/// Why a session can have no private tab.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum NoPrivateTab {
    OtherMachine,
    Only,
    NoProject,
}

/// How a session sees a provider.
pub struct View {
    /// [`App::Own`] if it is of the session's own project, and else the app that it offers.
    pub app: Rc<App>,
    /// Its tools are in the session's list. Otherwise only a call that names it goes there.
    pub is_listed: bool,
}

/// How a page reaches a session, before any claim.
#[derive(Clone, Copy, PartialEq)]
enum Reach {
    No,
    ByClient,
    Shared,
    Own,
}

impl Scope {
    /// Its project, unless that is on another machine.
    pub fn project(&self) -> Option<&Project> {
        let location = self.location.as_ref().filter(|_| self.machine.is_none());
        location?.project.as_ref()
    }

    /// Its project, if it can have a private tab there.
    pub fn private_project(&self) -> Result<&Project, NoPrivateTab> {
        match self.project() {
            _ if self.machine.is_some() => Err(NoPrivateTab::OtherMachine),
            _ if !self.only.is_empty() => Err(NoPrivateTab::Only),
            project => project.ok_or(NoPrivateTab::NoProject),
        }
    }

    /// Works out `private_tab`. Every broker gets the same id, and a project's commands share one.
    pub fn name_private_tab(&mut self, session: SessionId) {
        let owner = (!self.is_command).then_some(session);
        let id = |it: &Project| digest(&[&json::text(&(owner, &it.root, it.created))]);
        self.private_tab = self.private_project().ok().map(|it| id(it).as_str().into());
    }

    /// Whether its `--only` and its machine's are each empty, or have a value that passes this test.
    fn includes(&self, is_its: impl Fn(&Source) -> bool) -> bool {
        let lets_in = |only: &[Source]| only.is_empty() || only.iter().any(&is_its);
        lets_in(&self.only) && self.machine.iter().all(|machine| lets_in(&machine.only))
    }

    /// Whether `--only` lets this kind in.
    pub fn includes_kind(&self, kind: &str) -> bool {
        self.includes(|value| matches!(value, Source::Named(name) if name == kind))
    }

    /// Whether its own `--only` or its machine's names this.
    pub fn asks_for(&self, value: &Source) -> bool {
        let of_machine = self.machine.iter().flat_map(|machine| &machine.only);
        self.only.iter().chain(of_machine).any(|it| it == value)
    }

    /// Whether a yes from its agent counts as the person's.
    pub fn trusts_answers(&self) -> bool {
        self.machine.iter().all(|machine| machine.trusts_answers)
    }

    /// The origins that its flags, or its machine's, let in.
    pub fn granted_sites(&self) -> impl Iterator<Item = &Origin> {
        let own = self.grants.iter().filter_map(|grant| match grant {
            Source::Site(site) => Some(site),
            Source::Named(_) => None,
        });
        own.chain(self.machine.iter().flat_map(|machine| &machine.grants))
    }

    /// Whether a flag names the app's origin or its kind.
    pub fn names(&self, app: &App) -> bool {
        self.grants
            .iter()
            .chain(&self.only)
            .any(|value| app.is_called(value))
    }

    /// Whether a provider with these aliases is one that the session's flags ask for.
    fn accepts(&self, aliases: &[String]) -> bool {
        self.alias
            .as_ref()
            .is_none_or(|alias| aliases.contains(alias))
    }
}

impl Policy {
    /// Whether a session may have a call run.
    pub fn permit(&self, scope: &Scope, call: Subject) -> Permit {
        if call.is_change {
            if scope.is_read_only {
                return Permit::No(Ban::ReadOnlySession);
            } else if self.is_paused {
                return Permit::No(Ban::Paused);
            } else if let Some(error) = &self.unread_rules {
                let told = scope.machine.is_none().then(|| error.clone());
                return Permit::No(Ban::BrokenConfig(told));
            }
        }
        match self.action(call) {
            Action::Allow => Permit::Yes,
            Action::Ask if scope.trusts_answers() => Permit::IfAsked,
            Action::Ask => Permit::No(Ban::RemoteAnswer),
            Action::Deny => Permit::No(Ban::Rule),
        }
    }

    /// A digest of all that the person has set for a provider, to tell when any of it changes.
    pub fn settings_of(&self, offer: &Offer) -> String {
        let origin = offer.origin.as_ref();
        let rules = self
            .rules
            .iter()
            .filter(|rule| rule.is_for(offer.app.kind(), origin));
        let listed =
            [&self.allowed, &self.denied].map(|list| origin.is_some_and(|it| list.contains(it)));
        digest(&[&json::text(&(Vec::from_iter(rules), listed, offer.changes))])
    }

    /// What the rules say of a call, or the extension's popup if that is stricter.
    pub fn action(&self, call: Subject) -> Action {
        let rule = self.rules.iter().find(|rule| rule.matches(call));
        let floor = if call.is_change {
            call.changes
        } else {
            Action::Allow
        };
        rule.map_or(floor, |rule| rule.action.max(floor))
    }

    /// The same for one of a provider's tools.
    pub fn action_for(&self, offer: &Offer, tool: &Tool) -> Action {
        self.action(offer.subject(&tool.name, !tool.read_only))
    }

    /// How a session sees a provider, if at all. `machines` are all that are attached.
    pub fn view<'a>(
        &self,
        id: SessionId,
        scope: &Scope,
        offer: &Offer,
        machines: impl Iterator<Item = &'a Machine>,
    ) -> Option<View> {
        if offer.is_private {
            let (app, is_listed) = (offer.app.clone(), true);
            return (scope.private_tab.as_ref() == Some(&offer.id))
                .then_some(View { app, is_listed });
        }
        if !offer
            .claim
            .map_or_else(|| scope.accepts(&offer.aliases), |claimed| claimed == id)
        {
            return None;
        }
        let reach = self.reach(
            scope,
            &offer.app,
            offer.origin.as_ref(),
            &offer.served,
            machines,
        );
        let app = match (reach, offer.name_in_project()) {
            (Reach::Own, Some(name)) => App::Own(name.to_owned()).into(),
            (Reach::No, _) if offer.claim.is_none() => return None,
            _ => offer.app.clone(),
        };
        let is_listed = reach != Reach::ByClient || offer.claim.is_some();
        Some(View { app, is_listed })
    }

    /// Whether a page may learn of a session, and claim it.
    pub fn shows<'a>(
        &self,
        scope: &Scope,
        app: &App,
        origin: &Origin,
        served: &Served,
        machines: impl Iterator<Item = &'a Machine>,
    ) -> bool {
        self.reach(scope, app, Some(origin), served, machines) != Reach::No
    }

    fn reach<'a>(
        &self,
        scope: &Scope,
        app: &App,
        origin: Option<&Origin>,
        served: &Served,
        machines: impl Iterator<Item = &'a Machine>,
    ) -> Reach {
        let is_admitted = self.admits(scope, app, origin);
        // Connecting a dev server in the extension gives it to its project. Only the config or a flag shares it.
        let is_named = match app {
            App::Extension(site) if served.may_be_dev_server() => {
                is_admitted && self.approves(site, scope.granted_sites())
            }
            _ => is_admitted,
        };
        let if_named = |reach| if is_named { reach } else { Reach::No };
        let (origin, server, location) = match (origin, served, &scope.location) {
            (_, Served::Doubt(doubt), _) if doubt.is_conflict() => return Reach::No,
            (_, Served::Doubt(_), _) => return if_named(Reach::ByClient),
            (None, ..) | (_, Served::Elsewhere, _) => return if_named(Reach::Shared),
            (.., None) => return Reach::No,
            (Some(origin), Served::From(server), Some(location)) => (origin, server, location),
        };
        // A stated folder is only a path, which several machines may have. It is on the one that was
        // attached with this origin, and on this computer if none was.
        let mut given_to = machines.filter(|it| !server.is_dev_server() && it.names(origin));
        let (is_own, may_be_sibling) = match (&location.project, &scope.machine) {
            (None, _) => (false, false),
            (Some(own), None) => {
                let is_same_path = own.owns(&server.project);
                let is_own = is_same_path && given_to.next().is_none();
                (is_own, is_same_path || own.is_sibling(&server.project))
            }
            (Some(_), Some(machine)) => {
                let is_its = machine.names(origin) && !server.is_dev_server();
                let is_held = server.stated.as_ref().is_some_and(|it| location.holds(it));
                // Nothing can be looked up there, so any other project's tab may be a sibling.
                (
                    is_its && is_held && given_to.all(|it| it.name == machine.name),
                    true,
                )
            }
        };
        let is_trusted = self.trusts(origin, server) && scope.includes(|it| app.is_called(it));
        if is_own && (is_admitted || is_trusted) {
            Reach::Own
        } else if may_be_sibling && !scope.names(app) && !scope.is_command {
            if_named(Reach::ByClient)
        } else {
            if_named(Reach::Shared)
        }
    }

    /// Whether the session is in a project, whose dev server's page would be let in.
    pub fn expects_own_tab(&self, scope: &Scope) -> bool {
        self.allows_dev_servers && scope.project().is_some() && scope.only.is_empty()
    }

    /// Whether a page is let in for being served by this user, whatever its origin.
    fn trusts(&self, origin: &Origin, server: &Server) -> bool {
        server.is_dev_server() && self.may_trust(origin)
    }

    /// Whether a dev server would be let in on this origin.
    pub fn may_trust(&self, origin: &Origin) -> bool {
        self.allows_dev_servers && !self.denied.contains(origin)
    }

    /// Whether a site that the person has connected in the extension is let in.
    pub fn takes_from_extension(&self, site: &Origin) -> bool {
        !self.denied.contains(site)
    }

    /// Whether an app may reach a session by name. `origin` is that of its page, where that is known.
    pub fn admits(&self, scope: &Scope, app: &App, origin: Option<&Origin>) -> bool {
        let approves = |site| self.approves(site, scope.granted_sites());
        let is_granted = match app {
            App::Own(_) => false,
            App::Extension(site) => {
                self.takes_from_extension(site) && scope.machine.iter().all(|it| it.names(site))
            }
            App::Site { origin: site, .. } => approves(site),
            App::Kind { source, .. } => match source {
                Source::Site(site) => approves(site),
                Source::Named(name) => match self.groups.get(name) {
                    Some(group) => group
                        .difference(&self.denied)
                        .filter(|member| origin.is_none_or(|own| own == *member))
                        .any(|member| {
                            !self.only_on_request.contains(member)
                                || scope.asks_for(source)
                                || approves(member)
                        }),
                    None => scope.grants.contains(source),
                },
            },
        };
        is_granted && scope.includes(|value| app.is_called(value))
    }

    /// Whether the config, or a flag that has `granted` it, lets an origin's pages in.
    pub fn approves<'a>(
        &self,
        origin: &Origin,
        mut granted: impl Iterator<Item = &'a Origin>,
    ) -> bool {
        !self.denied.contains(origin)
            && (self.allowed.contains(origin) || granted.any(|site| site == origin))
    }

    /// Whether the config or a session's own flags name an origin as one of a group's. Being allowed is not enough.
    pub fn is_named_for(&self, group: &str, origin: &Origin, scope: &Scope) -> bool {
        let source = Source::named(group);
        let is_member = self.source(group, origin) == source
            && (!self.only_on_request.contains(origin) || scope.asks_for(&source));
        is_member || scope.granted_sites().any(|site| site == origin)
    }

    /// What a page counts as: the group, if its origin is in it, or else its own site.
    pub fn source(&self, group: &str, origin: &Origin) -> Source {
        match self.groups.get(group) {
            Some(members) if members.contains(origin) => Source::named(group),
            _ => Source::Site(origin.clone()),
        }
    }
}
