//! What agents, people, pages and brokers do, drawn from a seed.

use std::time::Duration;

use fastrand::Rng;
use serde_json::json;
use tabmux_core::engine::Input;
use tabmux_core::model::{CallId, SessionId};
use tabmux_core::router::Leaving;
use tabmux_proto::greeting::SessionHello;

use crate::page::{Choice, Kind, Page};
use crate::projects::{DEV_SERVERS, Folder, HOME, WORKTREES, Way};
use crate::rules::Rules;
use crate::shim::Shim;
use crate::world::{DOUBTFUL, GRACE, PORTS, PRIVATE, PUBLIC, RAWGRID, TIMEOUT, Tally, World};

pub const STEPS: usize = 400;
const MAX_SESSIONS: usize = 6;
/// A change to a list is announced within this time.
const ANNOUNCED_WITHIN: Duration = Duration::from_millis(60);

/// A resumed session's tabs have this long to come back before it is told that they are missing.
const RESUMING: Duration = Duration::from_millis(4110);

struct History {
    world: World,
    rng: Rng,
    /// The person sets rules, pauses and answers questions.
    has_rules: bool,
}

/// Plays one history, and panics if it breaks a rule.
pub fn run(seed: u64) -> Tally {
    let mut history = History {
        world: World::new(seed % 2 == 1),
        rng: Rng::with_seed(seed),
        has_rules: seed % 3 == 2,
    };
    for step in 1..=STEPS {
        history.step(step);
        history.world.settle();
        history.world.assert_nothing_runs_on();
        history.world.assert_each_port_has_one_session();
    }
    history.wind_down();
    history.world.tally
}

impl History {
    fn step(&mut self, step: usize) {
        let session = self.pick(self.world.shims.keys().copied().collect());
        let page = self.pick(self.world.pages.keys().copied().collect());
        match (self.rng.u32(0..136), session, page) {
            (0..5, ..) if self.world.shims.len() < MAX_SESSIONS => {
                self.open_session(SessionId(step as u64))
            }
            (5..7, Some(session), _) => self.close_session(session),
            (7..13, ..) => self.open_page(step, session),
            (13..17, _, Some(page)) => self.leave(page),
            (17..29, _, Some(page)) => self.connect(page, None),
            (29..35, _, Some(page)) => self.choose(page, session),
            (35..60, Some(session), _) => self.call(session),
            (60..64, ..) => {
                if let Some(call) = self.pick_call() {
                    self.world.shim(call.session).cancel(call.line);
                }
            }
            (64..67, _, Some(page)) => self.forge(page),
            (67..70, Some(session), _) => self.world.shim(session).ask_for_status(),
            (70..74, Some(session), _) => self.world.shim(session).ask_for_list(),
            (74, ..) => self.assert_lists_are_current(),
            (75, ..) => self.world.tell(Input::PortBusy(self.rng.u16(PORTS))),
            (76..80, ..) => {
                let millis = self.rng.choice([10, 60, 1000, 2500, 6000, 31_000, 130_000]);
                self.world.pass(Duration::from_millis(millis.unwrap()));
            }
            (80, ..) => {
                self.world.is_denied = !self.world.is_denied;
                self.world.apply_policy();
            }
            (81, ..) => self.restart(),
            (82..92, ..) => {
                if let Some(session) = self.pick(self.unlinked()) {
                    self.world.link(session);
                }
            }
            (92..95, ..) => self.cancel_while_away(),
            (95..98, Some(session), _) if self.has_projects() => {
                let folder = self.pick_folder();
                self.world.shim(session).enter(folder);
            }
            (98..101, ..) if self.has_projects() => self.change_servers(),
            (101..104, ..) if self.has_rules => {
                self.world.rules = Rules::random(&mut self.rng);
                self.world.apply_policy();
            }
            (104..116, ..) if self.has_rules => self.answer(),
            _ => self.work(),
        }
    }

    /// The person answers a question, which may have been withdrawn since.
    fn answer(&mut self) {
        let shims = self.world.shims.values_mut();
        let asking = Vec::from_iter(shims.filter(|shim| !shim.questions.is_empty()));
        match self.rng.choice(asking) {
            Some(shim) => shim.answer(self.rng.u8(..4) > 0, self.rng.u8(..4) == 0),
            None => self.work(),
        }
    }

    /// A server starts or stops, or a worktree is added again and its agents enter the new one.
    fn change_servers(&mut self) {
        self.world.load_pages();
        if self.one_in(6) {
            trace!("{} is added again", WORKTREES[2]);
            self.world.servers.add_worktree_again();
            for shim in self.world.shims.values_mut() {
                shim.enter(self.world.servers.at(shim.folder));
            }
            return;
        }
        let (origin, folder) = (self.rng.choice(DEV_SERVERS).unwrap(), self.pick_folder());
        let way = self
            .rng
            .choice([Way::Direct, Way::Direct, Way::Proxy, Way::Down])
            .unwrap();
        trace!("{origin} is served from {folder}: {way:?}");
        self.world.servers.start(origin, folder, way);
    }

    fn has_projects(&self) -> bool {
        !self.world.servers.is_empty()
    }

    fn pick_folder(&mut self) -> Folder {
        let worktree = self.world.servers.at(self.rng.choice(WORKTREES).unwrap());
        if self.has_projects() && !self.one_in(6) {
            worktree
        } else {
            HOME
        }
    }

    /// Every call ends, and then everyone leaves.
    fn wind_down(&mut self) {
        for session in self.unlinked() {
            self.world.link(session);
        }
        // A question has no time-out, and one may be put whenever a wait ends.
        for _ in 0..2 {
            for shim in self.world.shims.values_mut() {
                while !shim.questions.is_empty() {
                    shim.answer(false, false);
                }
            }
            self.world.settle();
            self.world.pass(GRACE + TIMEOUT);
        }
        for shim in self.world.shims.values() {
            assert!(
                shim.is_settled(),
                "lines of {} never ended: {:?}",
                shim.id,
                shim.calls.keys()
            );
        }
        for page in Vec::from_iter(self.world.pages.keys().copied()) {
            self.leave(page);
        }
        for session in Vec::from_iter(self.world.shims.keys().copied()) {
            self.close_session(session);
        }
        self.world.pass(GRACE);
        self.world.assert_empty();
    }

    fn pick<T>(&mut self, items: Vec<T>) -> Option<T> {
        self.rng.choice(items)
    }

    fn one_in(&mut self, times: u8) -> bool {
        self.rng.u8(..times) == 0
    }

    fn pick_call(&mut self) -> Option<CallId> {
        let shims = self.world.shims.values();
        self.pick(
            shims
                .flat_map(|shim| shim.calls.keys().map(|&line| shim.call_id(line)))
                .collect(),
        )
    }

    fn unlinked(&self) -> Vec<SessionId> {
        let unlinked = self
            .world
            .shims
            .values()
            .filter(|shim| shim.linked_at.is_none());
        unlinked.map(|shim| shim.id).collect()
    }

    fn open_session(&mut self, id: SessionId) {
        let mut hello = SessionHello {
            terminal: self.rng.bool(),
            ..SessionHello::default()
        };
        hello.flags.cli = self.one_in(4);
        hello.flags.read_only = self.has_rules && self.one_in(5);
        if self.rng.bool() {
            hello.flags.allow_origins.push(PRIVATE.into());
        }
        if self.one_in(3) {
            hello.env.insert("CI".into(), "true".into());
        }
        let shim = Shim::new(id, self.pick_folder(), hello);
        self.world.shims.insert(id, shim);
        self.world.link(id);
    }

    fn close_session(&mut self, id: SessionId) {
        self.world.tell(Input::LinkClosed(id));
        self.world.shims.remove(&id);
    }

    /// Mostly by a name that the agent was shown, and sometimes with the cancel right behind it.
    fn call(&mut self, session: SessionId) {
        let (names_client, is_withdrawn) = (self.one_in(3), self.one_in(20));
        let World {
            shims,
            clients,
            pages,
            ..
        } = &mut self.world;
        let shim = shims.get_mut(&session).unwrap();
        let shown = shim.list.iter().map(|(name, _)| &**name);
        let names = Vec::from_iter(shown.chain(["read", "write", "write", "nope"]));
        let name = self.rng.choice(names).unwrap().to_owned();
        let tab = self
            .rng
            .choice(pages.values())
            .filter(|_| names_client)
            .map(Page::tab);
        let line = shim.call(
            &name,
            clients.iter().find(|(_, its)| Some(*its) == tab.as_ref()),
        );
        let claims = |page: &&Page| page.is_serving && page.choice == Choice::One(session);
        if let Some(page) = pages.values().find(claims) {
            shim.intent
                .still_claimed(&page.tab(), &page.app(), line + 1);
        }
        if is_withdrawn {
            shim.cancel(line);
        }
    }

    fn open_page(&mut self, number: usize, session: Option<SessionId>) {
        if self.has_projects() && !self.one_in(5) {
            let origin = self.rng.choice(DEV_SERVERS).unwrap();
            self.world
                .pages
                .insert(number, Page::new(number, Kind::Hub, origin, Choice::All));
            return self.connect(number, None);
        }
        let kind = self
            .rng
            .choice([Kind::Hub, Kind::Hub, Kind::Hub, Kind::Rawgrid, Kind::Relay])
            .unwrap();
        let origin = match kind {
            Kind::Rawgrid => self.rng.choice([RAWGRID, RAWGRID, DOUBTFUL]),
            Kind::Hub | Kind::Relay => self.rng.choice([PUBLIC, PUBLIC, DOUBTFUL, PRIVATE]),
        };
        let takeover = session.filter(|_| kind == Kind::Hub && self.rng.bool());
        let choice = if takeover.is_some() {
            Choice::Nobody
        } else {
            Choice::All
        };
        self.world
            .pages
            .insert(number, Page::new(number, kind, origin.unwrap(), choice));
        self.connect(number, takeover);
    }

    /// A page opens a socket unless it has one, and registers. rawgrid's takes any session's port.
    fn connect(&mut self, number: usize, takeover: Option<SessionId>) {
        let Page { kind, choice, .. } = *self.world.page(number);
        if kind == Kind::Rawgrid && choice == Choice::Nobody {
            self.world.hang_up(number, Leaving::Dropped);
        }
        if self.world.page(number).socket.is_none() {
            let port = if kind == Kind::Rawgrid {
                self.rng.u16(PORTS)
            } else {
                0
            };
            if kind != Kind::Relay {
                self.world.knock(number, port, false);
            }
            self.world.knock(number, port, true);
        }
        let is_linked = |id| {
            self.world
                .shims
                .get(&id)
                .is_some_and(|shim| shim.linked_at.is_some())
        };
        if kind == Kind::Rawgrid
            && matches!(self.world.pages[&number].choice, Choice::One(id) if !is_linked(id))
        {
            // It would only wait there for its session.
            self.world.hang_up(number, Leaving::Dropped);
        }
        if self.world.page(number).socket.is_some() {
            self.world.register(number, takeover);
        }
    }

    /// The person has a tab claim a session, serve them all, or serve none.
    fn choose(&mut self, number: usize, session: Option<SessionId>) {
        let page = self.world.page(number);
        if page.kind != Kind::Hub || page.is_dev_servers() {
            return;
        }
        match self.rng.u8(..5) {
            0..2 => return self.connect(number, session),
            2..4 => page.choice = Choice::All,
            _ => page.choice = Choice::Nobody,
        }
        if page.socket.is_some() {
            self.world.register(number, None);
        }
    }

    fn leave(&mut self, number: usize) {
        use Leaving::{Closed, Dropped, Overflowed, Unloaded};
        let how = self
            .rng
            .choice([Dropped, Dropped, Closed, Unloaded, Unloaded, Overflowed])
            .unwrap();
        self.world.hang_up(number, how);
        // A page can also crash, and then the broker sees only a dropped socket.
        if how == Unloaded || self.one_in(4) {
            self.world.page(number).reload();
            if self.one_in(3) {
                self.world.pages.remove(&number);
            }
        }
    }

    /// A tab's socket drops during a call, the agent cancels the call, and the tab may come back.
    fn cancel_while_away(&mut self) {
        let pages = self.world.pages.values();
        let running = pages.flat_map(|page| page.running().map(|(call, _)| (page.number, call)));
        let Some((number, call)) = self.pick(running.collect()) else {
            return;
        };
        self.world.hang_up(number, Leaving::Dropped);
        if let Some(shim) = self.world.shims.get_mut(&call.session)
            && shim.calls.contains_key(&call.line)
        {
            shim.cancel(call.line);
            self.world.settle();
        }
        if self.rng.bool() {
            self.connect(number, None);
        }
    }

    /// Some page finishes a call, or sends what it has to say, now and then twice.
    fn work(&mut self) {
        let is_busy = |page: &&Page| !page.outbox.is_empty() || page.running().next().is_some();
        let busy = self
            .world
            .pages
            .values()
            .filter(is_busy)
            .map(|page| page.number);
        let Some(number) = self.pick(busy.collect()) else {
            return;
        };
        let page = self.world.page(number);
        if page.outbox.is_empty() {
            let (call, _) = self.rng.choice(Vec::from_iter(page.running())).unwrap();
            page.finish(call);
        }
        if let Some(message) = page.outbox.pop_front() {
            self.world.say(number, &message);
            if self.one_in(4) {
                self.world.say(number, &message);
            }
        }
    }

    /// A page answers a call that is not with it.
    fn forge(&mut self, number: usize) {
        let Some(call) = self.pick_call() else { return };
        if self.world.shim(call.session).calls[&call.line].holder != Some(number) {
            let message = self.world.page(number).result(call, &json!("forged"));
            self.world.say(number, &message);
        }
    }

    /// A crash, a hand-over or a stop, after which the stored files may be lost.
    fn restart(&mut self) {
        if self.rng.bool() {
            let stopped = self.one_in(4);
            self.world.tell(Input::Depart { stopped });
            for _ in 0..self.rng.u8(..6) {
                match self.pick(self.world.shims.keys().copied().collect()) {
                    Some(session) if self.one_in(3) => self.call(session),
                    _ => self.work(),
                }
                self.world.settle();
            }
            self.world.let_broker_leave();
        }
        if self.one_in(4) {
            self.world.files.clear();
        }
        let is_with_session = |page: &&Page| page.kind == Kind::Rawgrid && page.is_serving;
        let pages = self.world.pages.values().filter(is_with_session);
        let cut = Vec::from_iter(pages.map(|page| (page.origin, page.choice)));
        self.world.replace_broker();
        if !self.world.files.is_empty() && !cut.is_empty() {
            self.scan_as_sessions_return(&cut);
        }
    }

    /// Whichever sessions are back and busy, md builder's rule leads each page to the one that it had.
    fn scan_as_sessions_return(&mut self, pages: &[(&'static str, Choice)]) {
        for session in self.unlinked() {
            if self.rng.bool() {
                self.world.link(session);
                self.world.shim(session).ask_for_status();
                self.world.settle();
            }
            for &(origin, choice) in pages {
                let found = self.world.scan(origin);
                assert!(
                    found.iter().any(|&id| Choice::One(id) == choice),
                    "a page of {origin} finds only {found:?}"
                );
            }
        }
    }

    /// Once every change has had time to be announced, an active agent has the present list.
    fn assert_lists_are_current(&mut self) {
        while self.world.pass(ANNOUNCED_WITHIN) {}
        for id in Vec::from_iter(self.world.shims.keys().copied()) {
            let now = self.world.clock;
            let shim = self.world.shim(id);
            if shim.is_active && shim.linked_at.is_some_and(|at| at + RESUMING <= now) {
                let told = shim.list.clone();
                shim.ask_for_list();
                self.world.settle();
                assert_eq!(
                    told,
                    self.world.shim(id).list,
                    "{id} was not told that its list has changed"
                );
            }
        }
    }
}
