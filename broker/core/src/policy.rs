//! Who may reach what, and what they may run there. Every such question is answered here.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

use crate::model::{App, Location, Machine, Origin, Project, Server, Source};
use crate::rules::{Action, Ban, Permit, Rule, Subject};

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
    /// The first that matches a call decides it.
    pub rules: Vec<Rule>,
    /// Set while the config has rules and can't be read, so that `rules` may lack what was meant.
    pub unread_rules: Option<String>,
    /// No session makes a change.
    pub is_paused: bool,
}

/// What a session's flags and environment say about its reach.
#[derive(Clone, Debug, Default)]
pub struct Scope {
    /// What it reaches besides what the config allows.
    pub grants: Vec<Source>,
    /// The families that it reaches; all of them if this is empty.
    pub only: Vec<Source>,
    /// If set, it reaches only providers with this alias.
    pub alias: Option<String>,
    /// It is lent a port, on which a page can find it.
    pub takes_port: bool,
    /// It is the `tabmux` command's, and so reaches every origin that is allowed by name.
    pub is_command: bool,
    /// It makes no change, whatever the rules.
    pub is_read_only: bool,
    pub place: Place,
    /// Set if it is on another machine. The rest can then only narrow that machine's bounds.
    pub machine: Option<Rc<Machine>>,
}

/// Where a session works.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Place {
    /// It is being looked up. Until then the session reaches no project's tab.
    Unknown,
    /// In no project, as in the home folder.
    #[default]
    Outside,
    In(Project),
    /// In a project of another machine, which only a page that states its folder can belong to.
    Remote(Location),
}

/// How a provider reaches a session.
#[derive(Clone, Copy, Debug, PartialEq, PartialOrd)]
pub enum Reach {
    No,
    /// Only in a call that names it, as it is another worktree's.
    ByClient,
    /// Its tools are listed.
    Shared,
    /// Its tools are listed, and it is of the session's own project.
    Own,
}

impl Place {
    /// The root of its project, on whichever machine.
    pub fn root(&self) -> Option<&str> {
        match self {
            Self::In(project) => Some(&project.root),
            Self::Remote(location) => Some(&location.project.as_ref()?.root),
            Self::Unknown | Self::Outside => None,
        }
    }

    /// Its project on this computer.
    pub fn project(&self) -> Option<&Project> {
        if let Self::In(project) = self {
            Some(project)
        } else {
            None
        }
    }
}

impl Scope {
    /// Whether `--only` lets this family in.
    pub fn includes(&self, family: &Source) -> bool {
        let lets_in = |only: &[Source]| only.is_empty() || only.contains(family);
        lets_in(&self.only) && self.machine.iter().all(|machine| lets_in(&machine.only))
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

    /// Whether a flag names the app's family.
    pub fn names(&self, app: &App) -> bool {
        self.grants.contains(&app.family) || self.only.contains(&app.family)
    }

    /// Whether a provider with these aliases is one that the session's flags ask for.
    pub fn accepts(&self, aliases: &[String]) -> bool {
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

    /// How a provider reaches a session. A page has an `origin`, and may have a `server`.
    pub fn reach(
        &self,
        scope: &Scope,
        app: &App,
        origin: Option<&Origin>,
        server: Option<&Server>,
    ) -> Reach {
        let is_named = self.admits(scope, app, origin);
        let (Some(origin), Some(server)) = (origin, server) else {
            return if is_named { Reach::Shared } else { Reach::No };
        };
        let is_dev_server = self.trusts(origin, server) && scope.includes(&app.family);
        match &scope.place {
            Place::Unknown => Reach::No,
            Place::In(own) if own.owns(&server.project) && (is_named || is_dev_server) => {
                Reach::Own
            }
            _ if !is_named => Reach::No,
            Place::Remote(own) => {
                match server.stated.as_ref().filter(|_| !server.is_dev_server()) {
                    Some(folder) if own.holds(folder) => Reach::Own,
                    // It may be another worktree's, and from here there is no telling.
                    Some(_) if !scope.names(app) && !scope.is_command => Reach::ByClient,
                    _ => Reach::Shared,
                }
            }
            Place::In(own)
                if own.is_sibling(&server.project) && !scope.names(app) && !scope.is_command =>
            {
                Reach::ByClient
            }
            _ => Reach::Shared,
        }
    }

    /// How a page whose project is in doubt reaches a session.
    pub fn reach_in_doubt(
        &self,
        scope: &Scope,
        app: &App,
        origin: Option<&Origin>,
        doubt: crate::model::Doubt,
    ) -> Reach {
        match !doubt.is_conflict() && self.admits(scope, app, origin) {
            true => Reach::ByClient,
            false => Reach::No,
        }
    }

    /// Whether a page is let in for being served by this user, whatever its origin.
    pub fn trusts(&self, origin: &Origin, server: &Server) -> bool {
        server.is_dev_server() && self.may_trust(origin)
    }

    /// Whether a dev server would be let in on this origin.
    pub fn may_trust(&self, origin: &Origin) -> bool {
        self.allows_dev_servers && !self.denied.contains(origin)
    }

    /// Whether a site that the person has connected in the extension is let in.
    pub fn takes_vouched(&self, site: &Origin) -> bool {
        !self.denied.contains(site)
    }

    /// Whether an app may reach a session by name. `origin` is that of its page, where that is known.
    pub fn admits(&self, scope: &Scope, app: &App, origin: Option<&Origin>) -> bool {
        if app.is_own() {
            return origin.is_some_and(|origin| {
                scope.machine.is_none() && self.may_trust(origin)
                    || self.approves(origin, scope.granted_sites())
            });
        }
        let is_granted = match &app.source {
            _ if app.is_vouched() => {
                let is_named = |site| scope.machine.iter().all(|machine| machine.names(site));
                matches!(&app.family, Source::Site(site) if self.takes_vouched(site) && is_named(site))
            }
            Source::Site(site) => self.approves(site, scope.granted_sites()),
            Source::Named(name) => match self.groups.get(name) {
                Some(group) => group
                    .difference(&self.denied)
                    .any(|member| origin.is_none_or(|own| own == member)),
                None => scope.grants.contains(&app.source),
            },
        };
        is_granted && scope.includes(&app.family)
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

    /// What a page counts as: the group, if its origin is in it, or else its own site.
    pub fn source(&self, group: &str, origin: &Origin) -> Source {
        match self.groups.get(group) {
            Some(members) if members.contains(origin) => Source::named(group),
            _ => Source::Site(origin.clone()),
        }
    }
}
