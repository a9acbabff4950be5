//! What the daemon is to the core: the wires, the ports, the files and the clock.

mod checks;

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::ops::RangeInclusive;
use std::time::Duration;

use serde_json::Value;
use tabmux_core::adapters::{Message, PageRequest, Purpose, hub, rawgrid, relay};
use tabmux_core::engine::{Admission, Engine, Input, Setup};
use tabmux_core::json::Private;
use tabmux_core::model::{Now, Origin, SessionId, SocketId};
use tabmux_core::output::Output;
use tabmux_core::policy::Policy;
use tabmux_core::router::Leaving;

use crate::oracle::Tab;
use crate::page::{Choice, Deed, Kind, Page};
use crate::projects::{DEV_SERVERS, Servers};
use crate::rules::Rules;
use crate::shim::Shim;

pub const GRACE: Duration = Duration::from_secs(30);
pub const TIMEOUT: Duration = Duration::from_secs(120);
pub const PORTS: RangeInclusive<u16> = 1..=3;
pub const PUBLIC: &str = "http://app.test";
/// Allowed only by the flags of some sessions.
pub const PRIVATE: &str = "http://private.test";
/// Allowed, until the person denies it.
pub const DOUBTFUL: &str = "http://doubtful.test";
/// One of `rawgrid_origins`.
pub const RAWGRID: &str = "http://rawgrid.test";

pub struct World {
    pub shims: BTreeMap<SessionId, Shim>,
    pub pages: BTreeMap<usize, Page>,
    /// Each `client` id that anyone has been shown, and the tab that it was shown for.
    pub clients: BTreeMap<String, Tab>,
    pub files: BTreeMap<&'static str, String>,
    /// The session ports that are listened on.
    pub ports: BTreeSet<u16>,
    pub is_denied: bool,
    pub rules: Rules,
    pub servers: Servers,
    pub tally: Tally,
    pub clock: Duration,
    /// When the present broker started.
    started: Duration,
    engine: Engine,
    restarts: u64,
    inputs: VecDeque<Input>,
    sockets: u64,
}

/// How much has happened, so that a run in which nothing does can't pass.
#[derive(Default)]
pub struct Tally {
    pub results: u64,
    pub writes: u64,
    pub in_projects: u64,
    pub agreed: u64,
}

fn origin(text: &str) -> Origin {
    text.parse().unwrap()
}

fn engine(number: u64, files: &BTreeMap<&str, String>) -> Engine {
    Engine::new(Setup {
        session_ports: PORTS,
        grace: GRACE,
        call_timeout: TIMEOUT,
        pid: 1,
        user_home: None,
        seed: number.to_string(),
        stored: &|name, parse| {
            if let Some(file) = files.get(name) {
                parse(file.as_bytes()).unwrap();
            }
        },
    })
}

impl World {
    pub fn new(has_projects: bool) -> Self {
        let mut world = Self {
            shims: BTreeMap::new(),
            pages: BTreeMap::new(),
            clients: BTreeMap::new(),
            files: BTreeMap::new(),
            ports: BTreeSet::new(),
            is_denied: false,
            rules: Rules::default(),
            servers: Servers::new(has_projects),
            tally: Tally::default(),
            clock: Duration::ZERO,
            started: Duration::ZERO,
            engine: engine(0, &BTreeMap::new()),
            restarts: 0,
            inputs: VecDeque::new(),
            sockets: 0,
        };
        world.apply_policy();
        world
    }

    pub fn shim(&mut self, id: SessionId) -> &mut Shim {
        self.shims.get_mut(&id).unwrap()
    }

    pub fn page(&mut self, number: usize) -> &mut Page {
        self.pages.get_mut(&number).unwrap()
    }

    fn now(&self) -> Now {
        Now {
            elapsed: self.clock - self.started,
            wall: self.clock,
        }
    }

    pub fn apply_policy(&mut self) {
        trace!("{DOUBTFUL} is denied: {}, {:?}", self.is_denied, self.rules);
        self.tell(Input::Policy(Policy {
            allowed: [PUBLIC, DOUBTFUL, DEV_SERVERS[0]].map(origin).into(),
            denied: self
                .is_denied
                .then(|| origin(DOUBTFUL))
                .into_iter()
                .collect(),
            groups: [(rawgrid::KIND.to_owned(), [origin(RAWGRID)].into())].into(),
            only_on_request: BTreeSet::new(),
            allows_dev_servers: !self.servers.is_empty(),
            rules: self.rules.for_core(),
            unread_rules: self.rules.is_broken.then(|| "a typo".to_owned()),
            hides_comments: false,
            is_paused: self.rules.is_paused,
        }));
    }

    /// The broker is gone, and another starts from the files.
    pub fn replace_broker(&mut self) {
        trace!("a new broker, with {:?}", self.files.keys());
        self.restarts += 1;
        (self.engine, self.started) = (engine(self.restarts, &self.files), self.clock);
        self.ports.clear();
        for shim in self.shims.values_mut() {
            shim.lose_link(None);
        }
        for page in self.pages.values_mut() {
            page.lose_socket();
        }
        self.apply_policy();
    }

    pub fn link(&mut self, id: SessionId) {
        let (now, shim) = (self.now(), &self.shims[&id]);
        trace!("{id} links, with {:?}", shim.hello.flags);
        self.engine
            .open_session(now, shim.hello.clone(), &shim.checkpoint, None)
            .unwrap();
        self.shim(id).linked_at = Some(self.clock);
        self.settle();
    }

    /// Has each dev server's page that has no source yet load from its server as it is now.
    pub fn load_pages(&mut self) {
        for page in self.pages.values_mut() {
            page.source = page
                .source
                .or(self.servers.load(page.origin, page.number % 2 == 0));
        }
    }

    /// Makes a page's HTTP request: for a socket, or else for `/hello`.
    pub fn knock(&mut self, number: usize, port: u16, wants_socket: bool) {
        self.load_pages();
        self.sockets += 1;
        let (socket, page) = (SocketId(self.sockets), &self.pages[&number]);
        let kind = match page.kind {
            Kind::Hub => hub::KIND,
            Kind::Rawgrid => rawgrid::KIND,
            Kind::Relay => relay::KIND,
        };
        let purpose = if wants_socket {
            Purpose::Socket(socket, Private(Vec::new()))
        } else {
            Purpose::Hello
        };
        let served = page
            .source
            .map(|source| self.servers.look_up(page.origin, source));
        let request = PageRequest {
            kind,
            port,
            origin: origin(page.origin),
            served: served.unwrap_or_default(),
            is_extension: false,
            needs_project: false,
            purpose,
        };
        trace!(
            "page {number} > {kind} port {port}, from {}: {:?}",
            page.origin, request.purpose
        );
        if let Admission::Socket(_) = self.engine.admit_page(self.now(), request) {
            self.page(number).socket = Some(socket);
        }
        self.settle();
    }

    /// The free sessions that a rawgrid page finds.
    pub fn scan(&mut self, from: &str) -> Vec<SessionId> {
        self.settle();
        let hello = |port| {
            let request = PageRequest {
                kind: rawgrid::KIND,
                port,
                origin: origin(from),
                served: Default::default(),
                is_extension: false,
                needs_project: false,
                purpose: Purpose::Hello,
            };
            let Admission::Hello(json) = self.engine.admit_page(self.now(), request) else {
                return None;
            };
            let hello: Value = serde_json::from_slice(&json).unwrap();
            let id = hello["session"]["id"].as_str().unwrap().parse().ok();
            id.filter(|_| hello["isTaken"] == false)
        };
        PORTS.filter_map(hello).collect()
    }

    /// Has a page with a socket say whom it serves.
    pub fn register(&mut self, number: usize, takeover: Option<SessionId>) {
        let page = self.page(number);
        let messages = page.registration(takeover);
        // Only the hub answers a registration.
        match (page.kind, page.choice) {
            (Kind::Hub, Choice::Nobody) => page.is_serving = false,
            (Kind::Hub, _) => {}
            (_, choice) => {
                page.is_serving = true;
                if let Choice::One(session) = choice {
                    self.note(number, Deed::Claimed(session));
                }
            }
        }
        for message in messages {
            self.say(number, &message);
        }
    }

    pub fn say(&mut self, number: usize, message: &Value) {
        if let Some(socket) = self.pages[&number].socket {
            trace!("page {number} > {message}");
            self.tell(Input::FromTab(
                socket,
                Private(Message::read(message.to_string().into())),
            ));
        }
    }

    pub fn hang_up(&mut self, number: usize, how: Leaving) {
        if let Some(socket) = self.page(number).lose_socket() {
            trace!("page {number} hangs up");
            self.tell(Input::SocketClosed(socket, how));
        }
    }

    /// Moves the clock from one deadline to the next. Returns whether it met any.
    pub fn pass(&mut self, time: Duration) -> bool {
        let (end, mut has_ticked) = (self.clock + time, false);
        while let Some(due) = self
            .engine
            .deadline()
            .filter(|&due| self.started + due <= end)
        {
            self.clock = self.clock.max(self.started + due);
            trace!("at {:?}", self.clock);
            self.tell(Input::Tick);
            has_ticked = true;
        }
        self.clock = end;
        trace!("at {end:?}");
        has_ticked
    }

    pub fn tell(&mut self, input: Input) {
        self.inputs.push_back(input);
        self.settle();
    }

    /// Carries outputs and agents' lines until there are none. The history makes pages speak.
    pub fn settle(&mut self) {
        loop {
            while let Some(output) = self.engine.next_output() {
                self.carry_out(output);
            }
            let is_behind = self.engine.deadline() == Some(Duration::ZERO);
            let input = self.inputs.pop_front().or_else(|| self.unsent_lines());
            let Some(input) = input.or(is_behind.then_some(Input::Tick)) else {
                return;
            };
            match &input {
                Input::FromShim(..) | Input::FromTab(..) | Input::Policy(_) => {}
                Input::LinkWritten(..) | Input::SocketWritten(..) => {}
                other => trace!("{other:?}"),
            }
            self.engine.handle(self.now(), input);
        }
    }

    /// As the daemon does, it looks where an agent is before it passes on its lines.
    fn unsent_lines(&mut self) -> Option<Input> {
        self.shims.values_mut().find_map(|shim| {
            if self
                .engine
                .followed(shim.id)
                .is_some_and(|(_, known)| known != shim.folder)
            {
                return Some(Input::AgentMoved(shim.id, shim.folder.to_owned()));
            }
            let frames = shim.take_unsent();
            (!frames.is_empty()).then_some(Input::FromShim(shim.id, Private(frames)))
        })
    }

    fn carry_out(&mut self, output: Output) {
        match output {
            Output::ToShim(id, Private(bytes)) => {
                self.inputs.push_back(Input::LinkWritten(id, bytes.len()));
                for news in self.shim(id).receive(&bytes) {
                    self.hear(id, news);
                }
            }
            Output::ToTab(socket, Private(bytes)) => {
                let Some(number) = self.page_on(socket) else {
                    return;
                };
                let message = serde_json::from_slice(&bytes).unwrap();
                trace!("page {number} < {message}");
                self.inputs
                    .push_back(Input::SocketWritten(socket, bytes.len()));
                for deed in self.page(number).receive(&message) {
                    self.note(number, deed);
                }
            }
            Output::CloseSocket(socket) => {
                if let Some(number) = self.page_on(socket) {
                    trace!("page {number} is hung up on");
                    self.page(number).lose_socket();
                    self.inputs
                        .push_back(Input::SocketClosed(socket, Leaving::Dropped));
                }
            }
            Output::Listen(port, true) => _ = self.ports.insert(port),
            Output::Listen(port, false) => _ = self.ports.remove(&port),
            Output::FindAncestors(id, _) => self
                .inputs
                .push_back(Input::Ancestors(id, Private(Vec::new()))),
            Output::FindProject {
                session, folder, ..
            } => {
                self.inputs.push_back(Input::ProjectFound {
                    session,
                    project: self.servers.project(&folder),
                    parent: Some((1, folder.clone())),
                    folder,
                });
            }
            Output::FindEndedShims(shims) => {
                let ended = shims.into_iter().map(|(id, _)| id);
                let ended = ended.filter(|id| !self.shims.contains_key(id));
                self.inputs.push_back(Input::ShimsEnded(ended.collect()));
            }
            Output::FindServers(call, _) => {
                self.inputs.push_back(Input::ServersFound(call, Vec::new()))
            }
            Output::Store(name, Private(text)) => _ = self.files.insert(name, text),
            Output::Append(name, Private(text)) => *self.files.entry(name).or_default() += &text,
            Output::CloseLink(_) | Output::CallEnded(_) => {}
            Output::Prepare(..)
            | Output::ReadFile(..)
            | Output::OpenPrivateTab(_)
            | Output::StoreComments(..)
            | Output::Wake(_)
            | Output::HangUp(_) => {
                panic!("nothing asked for {output:?}")
            }
        }
    }

    fn page_on(&self, socket: SocketId) -> Option<usize> {
        Some(
            self.pages
                .values()
                .find(|page| page.socket == Some(socket))?
                .number,
        )
    }

    /// Ends a departure. A call that it held back is for the tab that was then its app's only one,
    /// whatever opens later.
    pub fn let_broker_leave(&mut self) {
        for id in Vec::from_iter(self.shims.keys().copied()) {
            for page in self.pages.values() {
                if let [only] = self.open_tabs(id, &page.app())[..]
                    && self.shims[&id].linked_at.is_some()
                {
                    let (app, tab) = (only.app(), only.tab());
                    self.shims.get_mut(&id).unwrap().intent.allow(&app, &tab);
                }
            }
        }
        self.tell(Input::Leave);
    }
}
