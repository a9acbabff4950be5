//! The oracle for intent. From what a session was shown and what its person chose, and from nothing
//! inside the core, it says which tab each call may reach.

use std::collections::{BTreeMap, BTreeSet};

use tabmux_proto::frame::Seq;

/// An app, as the descriptions of its tools give it.
pub type App = String;
/// A tab, as its title gives it.
pub type Tab = String;

/// What one session's agent and person have seen and done.
#[derive(Default)]
pub struct Intent {
    /// The apps that each name may stand for: the one that it was shown for, and any that has
    /// claimed since.
    names: BTreeMap<String, BTreeSet<App>>,
    /// The tab of each app that was chosen last, and the first line that this holds for.
    places: BTreeMap<App, (Tab, Seq)>,
    /// The tab that the person last gave the session to.
    claim: Option<Tab>,
    /// The calls under way.
    calls: BTreeMap<Seq, Wish>,
}

/// What an agent had in mind when it made a call.
struct Wish {
    client: Option<Tab>,
    apps: Option<BTreeSet<App>>,
    places: BTreeMap<App, (Tab, Seq)>,
    /// Tabs that were being chosen as it was made: by a call under way, or as the app's first.
    also: BTreeSet<Tab>,
    is_read: bool,
    /// The tab that it stays with: one that a claim took the read to, or that the person was asked about.
    kept: Option<Tab>,
}

/// A call reaching a tab.
pub struct Landing {
    pub tab: Tab,
    pub app: App,
    /// The connected tab of that app that claims the session.
    pub claimant: Option<Tab>,
    /// How many connected tabs of that app the session reaches.
    pub open_tabs: usize,
}

impl Wish {
    /// The person's claim takes the reads along, as they change nothing.
    fn follows(&self, at: &Landing) -> bool {
        self.is_read && at.claimant.as_ref() == Some(&at.tab)
    }
}

impl Intent {
    pub fn shown(&mut self, name: &str, app: &str) {
        let before = self.names.insert(name.to_owned(), [app.to_owned()].into());
        assert!(
            before.is_none_or(|apps| apps.contains(app)),
            "the name {name} has passed to {app}"
        );
    }

    /// The person gives the session to a tab, before the agent writes the line `next`.
    pub fn claimed(&mut self, tab: &str, app: &str, tools: &[&str], next: Seq) {
        self.claim = Some(tab.to_owned());
        self.choose(app, tab, next);
        for tool in tools {
            if let Some(apps) = self.names.get_mut(*tool) {
                apps.insert(app.to_owned());
            }
        }
    }

    /// A tab is connected with a claim from before, so no earlier line can move the session.
    pub fn still_claimed(&mut self, tab: &str, app: &str, next: Seq) {
        assert_eq!(
            self.claim.as_deref(),
            Some(tab),
            "an older claim has displaced the person's latest"
        );
        self.choose(app, tab, next);
    }

    pub fn called(&mut self, line: Seq, name: &str, client: Option<&Tab>, is_read: bool) {
        let wish = Wish {
            client: client.cloned(),
            apps: self.names.get(name).cloned(),
            places: self.places.clone(),
            also: self
                .calls
                .values()
                .filter_map(|wish| wish.client.clone())
                .collect(),
            is_read,
            kept: None,
        };
        self.calls.insert(line, wish);
    }

    /// Checks the tab that a question names. What is open may change while the person decides.
    pub fn asked(&mut self, line: Seq, at: &Landing) {
        self.check(line, at);
        self.calls.get_mut(&line).unwrap().kept = Some(at.tab.clone());
    }

    pub fn ended(&mut self, line: Seq) {
        self.calls.remove(&line);
    }

    /// Checks a call that a tab is about to run.
    pub fn check(&self, line: Seq, at: &Landing) {
        let (wish, tab) = (&self.calls[&line], &at.tab);
        if let Some(client) = &wish.client {
            return assert_eq!(
                client, tab,
                "call {line} crossed to a tab that it did not name"
            );
        }

        if wish.follows(at) || wish.kept.as_ref() == Some(tab) {
            return;
        }
        if let Some(apps) = &wish.apps {
            assert!(
                apps.contains(&at.app),
                "call {line} was for {apps:?}, and crossed to {}",
                at.app
            );
        }
        if wish.also.contains(tab) {
            return;
        }
        match wish.places.get(&at.app).or(self.places.get(&at.app)) {
            Some((place, _)) => {
                assert_eq!(place, tab, "call {line} crossed to another tab of its app")
            }
            None => assert_eq!(at.open_tabs, 1, "call {line} was a guess among twins"),
        }
    }

    /// Notes that a tab was handed a call, or asked about it.
    pub fn landed(&mut self, line: Seq, at: &Landing) {
        let wish = self.calls.get_mut(&line).unwrap();
        if wish.follows(at) {
            wish.kept = Some(at.tab.clone());
        }
        let is_named = wish.client.is_some();
        let moves = self
            .places
            .get(&at.app)
            .is_none_or(|(_, since)| is_named && *since <= line);
        if moves && at.claimant.is_none() {
            self.choose(&at.app, &at.tab, if is_named { line } else { 0 });
        }
    }

    fn choose(&mut self, app: &str, tab: &str, since: Seq) {
        self.places.insert(app.to_owned(), (tab.to_owned(), since));
        self.allow(app, tab);
    }

    /// The calls under way that had no tab of this app in mind may be for this one.
    pub fn allow(&mut self, app: &str, tab: &str) {
        for wish in self.calls.values_mut() {
            if !wish.places.contains_key(app) {
                wish.also.insert(tab.to_owned());
            }
        }
    }
}

/// Which tabs of its own project an agent has named, since it entered that project.
#[derive(Default)]
pub struct OwnTab {
    named: BTreeMap<Seq, Tab>,
    /// For each call, the latest one that had reached the tab which it named when this one was made.
    after: BTreeMap<Seq, Seq>,
    latest: Option<Seq>,
}

impl OwnTab {
    pub fn called(&mut self, line: Seq, client: Option<&Tab>) {
        self.named.extend(client.map(|tab| (line, tab.clone())));
        self.after.extend(self.latest.map(|latest| (line, latest)));
    }

    /// A tab that the agent chose has no successor.
    pub fn landed(&mut self, line: Seq, tab: &str, is_named: bool) {
        if is_named && self.named.contains_key(&line) {
            self.latest = self.latest.max(Some(line));
        } else if let Some(since) = self.after.get(&line) {
            let is_chosen = self.named.range(since..).any(|(_, named)| named == tab);
            assert!(
                is_chosen,
                "call {line} went to {tab}, which its agent did not choose"
            );
        }
    }
}
