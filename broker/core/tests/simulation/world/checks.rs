//! The checks that need more than one session's view.

use tabmux_core::model::{CallId, SessionId};
use tabmux_core::rules::Action;

use super::{DOUBTFUL, PRIVATE, World};
use crate::oracle::{Landing, Tab};
use crate::page::{Choice, Deed, Kind, Page, TOOLS};
use crate::projects;
use crate::shim::{Call, News};

impl World {
    pub(super) fn hear(&mut self, id: SessionId, news: News) {
        match news {
            News::List => {
                for (name, app) in &self.shims[&id].list {
                    assert!(
                        !(self.is_denied && app.ends_with(DOUBTFUL)),
                        "{name} is listed, though its origin is denied"
                    );
                }
            }
            News::Client(client, tab) => self.learn_client(client, tab),
            News::Question(line, tab) => self.check_question(self.shims[&id].call_id(line), tab),
            News::Result => self.tally.results += 1,
        }
    }

    fn check_question(&mut self, call: CallId, tab: Tab) {
        let holder = self.open_call(call).holder;
        // A rawgrid page has the title of the one that it displaced.
        let is_it = |page: &&Page| page.tab() == tab && page.is_serving;
        let page = self.pages.values().find(is_it).unwrap();
        if page.is_dev_servers() {
            return;
        }
        // A rule may come between the offer of a call, which was checked, and its start.
        if holder == Some(page.number) && !self.reaches(call.session, page) {
            return;
        }
        let landing = self.landing(page, call);
        self.shim(call.session).intent.asked(call.line, &landing);
    }

    fn learn_client(&mut self, client: String, tab: Tab) {
        let first = self.clients.entry(client).or_insert(tab.clone());
        assert_eq!(*first, tab, "an id has passed to another tab");
    }

    pub(super) fn note(&mut self, number: usize, deed: Deed) {
        let (tab, app) = (self.pages[&number].tab(), self.pages[&number].app());
        self.check_rules(number, &deed);
        match deed {
            Deed::Handed { call, .. } if self.pages[&number].is_dev_servers() => {
                self.check_project(number, call)
            }
            Deed::Recalled(call) if self.pages[&number].is_dev_servers() => {
                self.open_call(call).holder = Some(number)
            }
            Deed::Handed { call, tool } => {
                let open = self.open_call(call);
                assert!(!open.is_cancelled, "{call} outran its cancel");
                assert!(
                    open.name.contains(&tool),
                    "{call} was for {}, and crossed to {tool}",
                    open.name
                );
                let landing = self.land(number, call);
                let intent = &mut self.shim(call.session).intent;
                intent.check(call.line, &landing);
                intent.landed(call.line, &landing);
            }
            Deed::Recalled(call) => {
                let landing = self.land(number, call);
                self.shim(call.session).intent.landed(call.line, &landing);
            }
            Deed::Started { call, is_write } => {
                let open = self.open_call(call);
                assert!(!open.has_written, "{call} is a write, and ran twice");
                open.has_written = is_write;
                self.tally.writes += u64::from(is_write);
            }
            Deed::Claimed(session) => {
                let shim = self.shim(session);
                shim.intent.claimed(&tab, &app, &TOOLS, shim.next_line());
            }
            Deed::Resumed(session) => {
                let shim = self.shim(session);
                shim.intent.still_claimed(&tab, &app, shim.next_line());
            }
            Deed::Named(client) => self.learn_client(client, tab),
        }
    }

    /// Nothing forbidden is handed over or started.
    fn check_rules(&mut self, number: usize, deed: &Deed) {
        let (call, tool) = match deed {
            Deed::Handed { call, tool } => (*call, &**tool),
            Deed::Started { call, is_write } => (*call, TOOLS[usize::from(*is_write)]),
            _ => return,
        };
        let (page, shim) = (&self.pages[&number], &self.shims[&call.session]);
        let is_read_only = shim.hello.flags.read_only;
        match self.rules.action(page.origin, tool, is_read_only) {
            Action::Deny => panic!("{call} is forbidden, and reached {}", page.tab()),
            Action::Ask => {
                let has_yes = shim.has_agreed(call.line, &page.tab(), tool);
                assert!(has_yes, "{call} reached {} without a yes", page.tab());
                self.tally.agreed += 1;
            }
            Action::Allow => {}
        }
    }

    /// Checks a call that a dev server's page is about to run.
    fn check_project(&mut self, number: usize, call: CallId) {
        let page = &self.pages[&number];
        let (tab, origin, source) = (page.tab(), page.origin, page.source.unwrap());
        let is_command = self.shim(call.session).hello.flags.cli;
        let open = self.open_call(call);
        open.holder = Some(number);
        assert!(!open.is_cancelled, "{call} outran its cancel");
        assert!(
            open.client.as_ref().is_none_or(|client| *client == tab),
            "{call} crossed to a tab that it did not name"
        );
        let Call {
            folders, client, ..
        } = &*open;
        assert!(
            projects::may_reach(origin, source, folders, is_command || client.is_some()),
            "{call} was made in {folders:?}, and crossed to {tab} of {source:?}"
        );
        let is_own = folders.iter().eq([&source.folder]);
        let is_named = client.is_some();
        self.tally.in_projects += u64::from(is_own);
        // A page that is allowed by name may be reached without being known as the project's.
        if is_own && origin != projects::DEV_SERVERS[0] {
            (self.shim(call.session).own_tab).landed(call.line, &tab, is_named);
        }
    }

    fn open_call(&mut self, call: CallId) -> &mut Call {
        let open = self.shim(call.session).calls.get_mut(&call.line);
        open.unwrap_or_else(|| panic!("{call} reached a tab after its end"))
    }

    /// Whether the person has this page serve this session.
    fn reaches(&self, session: SessionId, page: &Page) -> bool {
        let is_allowed = match page.origin {
            PRIVATE => !self.shims[&session].hello.flags.allow_origins.is_empty(),
            DOUBTFUL => !self.is_denied,
            _ => true,
        };
        is_allowed && page.is_serving && [Choice::All, Choice::One(session)].contains(&page.choice)
    }

    pub(super) fn open_tabs(&self, session: SessionId, app: &str) -> Vec<&Page> {
        let reached = self
            .pages
            .values()
            .filter(|page| self.reaches(session, page));
        reached.filter(|page| page.app() == app).collect()
    }

    /// Notes that a page has a call, and describes that for the oracle.
    fn land(&mut self, number: usize, call: CallId) -> Landing {
        self.open_call(call).holder = Some(number);
        self.landing(&self.pages[&number], call)
    }

    fn landing(&self, page: &Page, call: CallId) -> Landing {
        let (tab, app) = (page.tab(), page.app());
        assert!(
            self.reaches(call.session, page),
            "{call} crossed to {tab}, which its session does not reach"
        );
        let open = self.open_tabs(call.session, &app);
        let claimant = open
            .iter()
            .find(|other| other.choice != Choice::All)
            .map(|other| other.tab());
        Landing {
            tab,
            app,
            claimant,
            open_tabs: open.len(),
        }
    }

    /// A tab that can hear runs no write that has ended. Only a session that is gone can't see to
    /// that. A read may be sent to another tab and end there, and does no harm by running on.
    pub fn assert_nothing_runs_on(&self) {
        for page in self
            .pages
            .values()
            .filter(|page| page.kind == Kind::Hub && page.is_serving)
        {
            for (call, is_write) in page.running() {
                let Some(shim) = self.shims.get(&call.session) else {
                    continue;
                };
                let runs_on =
                    is_write && shim.linked_at.is_some() && !shim.calls.contains_key(&call.line);
                assert!(
                    !runs_on,
                    "{call} has ended, and {} was never told to stop it",
                    page.tab()
                );
            }
        }
    }

    pub fn assert_each_port_has_one_session(&mut self) {
        let sessions = self.engine.status(self.now()).sessions;
        let mut held: Vec<_> = sessions.iter().filter_map(|session| session.port).collect();
        held.sort();
        let is_kept = |port: &u16| {
            let leases = self.files.get("leases.json");
            leases.is_some_and(|leases| leases.contains(&format!(r#""port":{port}"#)))
        };
        let is_for_someone = |port| held.contains(port) || is_kept(port);
        assert!(
            held.is_sorted_by(|a, b| a < b)
                && held.iter().all(|port| self.ports.contains(port))
                && self.ports.iter().all(is_for_someone),
            "sessions hold {held:?}, and {:?} are open",
            self.ports
        );
    }

    pub fn assert_empty(&mut self) {
        let status = self.engine.status(self.now());
        let calls = self.engine.running_calls();
        let left = (
            status.sessions.len(),
            status.providers.len(),
            calls,
            self.ports.len(),
            self.engine.deadline(),
        );
        assert_eq!(
            left,
            (0, 0, 0, 0, None),
            "something is left after everyone has gone"
        );
    }
}
