//! Feeding the core, and carrying out its outputs.
//!
//! There is one thread. A connection's task borrows the state for one input at a time, and never
//! across an `await`, so no lock is needed. Whatever may block runs on another thread.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;
use std::sync::atomic::{AtomicU64, Ordering};
use std::time::Duration;

use anyhow::{Result, anyhow};
use tabmux_core::adapters::{PageRequest, Purpose, hub, relay};
use tabmux_core::engine::{Admission, Engine, Input, Refusal, Setup};
use tabmux_core::json::{self, Private};
use tabmux_core::model::{Machine, Now, SessionId, SocketId, TabSpec};
use tabmux_core::output::Output;
use tabmux_core::status::{BrokerStatus, SessionStatus, Status};
use tabmux_proto::greeting::SessionHello;
use tabmux_proto::home::Home;
use tokio::net::TcpStream;
use tokio::sync::{Mutex, Notify, Semaphore};
use tokio::task::{JoinHandle, spawn_local};

use crate::blocking::blocking;
use crate::call_log::{self, CallLog};
use crate::clock::{Clock, TICK};
use crate::config::{Config, InForce};
use crate::outbox::Outbox;
use crate::ports::Ports;
use crate::{
    addresses, browser, files, jobs, open_files, process, projects, resting, results, store, turns,
    wake,
};

/// How many of one tab's file requests are worked on at once.
const FILE_REQUESTS_AT_ONCE: usize = 2;

/// A running broker, shared by its tasks.
pub struct Broker {
    pub home: Home,
    pub config: Config,
    /// Why the config file can't be used, while that is so. The last good one is in force meanwhile.
    pub config_error: RefCell<Option<String>>,
    /// A service manager runs it.
    pub managed: bool,
    pub ports: RefCell<Ports>,
    pub call_log: RefCell<CallLog>,
    pub hooks: wake::Hooks,
    /// The sessions that `tabmux stop` left, and that have not connected again.
    pub resting: RefCell<Vec<SessionStatus>>,
    /// Held by each task that should finish before the process exits.
    pub unfinished: Rc<()>,
    /// Notified when it is told to depart.
    pub departing: Notify,
    state: RefCell<State>,
    /// When the core gets its next tick. `alarm_moved` is notified when that changes.
    alarm: Cell<Duration>,
    alarm_moved: Notify,
    /// Held while the state folder is written or the config read, so that those happen in order.
    disk: Mutex<()>,
}

struct State {
    engine: Engine,
    clock: Clock,
    links: HashMap<SessionId, Rc<Outbox>>,
    /// Each WebSocket's outbox, and the permits for its file requests.
    sockets: HashMap<SocketId, (Rc<Outbox>, Rc<Semaphore>)>,
}

/// An id for a new tab's connection.
pub fn next_socket() -> SocketId {
    static OPENED: AtomicU64 = AtomicU64::new(0);
    SocketId(OPENED.fetch_add(1, Ordering::Relaxed))
}

impl Broker {
    /// `serve_page` starts the task for a connection to one of the ports.
    pub fn start(
        home: Home,
        InForce { config, error }: InForce,
        managed: bool,
        serve_page: fn(Rc<Self>, TcpStream, u16, &'static str) -> JoinHandle<()>,
    ) -> Rc<Self> {
        let engine = Engine::new(Setup {
            session_ports: config.session_ports.clone(),
            grace: config.reconnect_grace,
            call_timeout: config.call_timeout,
            pid: std::process::id(),
            user_home: std::env::home_dir(),
            seed: tabmux_proto::random_hex(64),
            stored: &|name, parser| store::parse(&home, name, parser),
        });
        let broker = Rc::<Self>::new_cyclic(|me| {
            let me = me.clone();
            let serve = move |stream, port, kind| {
                serve_page(me.upgrade().expect("it owns its ports"), stream, port, kind)
            };
            Self {
                ports: Ports::new(&config, Rc::new(serve)).into(),
                call_log: CallLog::load(&home).into(),
                resting: resting::load(&home).into(),
                state: State {
                    engine,
                    clock: Clock::start(),
                    links: HashMap::new(),
                    sockets: HashMap::new(),
                }
                .into(),
                hooks: wake::Hooks::default(),
                unfinished: Rc::default(),
                departing: Notify::new(),
                alarm: Duration::MAX.into(),
                alarm_moved: Notify::new(),
                disk: Mutex::default(),
                home,
                config,
                config_error: error.into(),
                managed,
            }
        });
        broker.feed(Input::Policy(broker.config.policy.clone()));
        broker.ports.borrow_mut().open_fixed();
        spawn_local(turns::metered(broker.clone().run_timer()));
        spawn_local(broker.clone().save_call_log_as_it_grows());
        broker
    }

    /// Gives the core an input, and carries out all that it gives rise to.
    pub fn feed(self: &Rc<Self>, input: Input) {
        self.with(|state, now| state.engine.handle(now, input));
    }

    /// Asks the core something, and changes nothing.
    pub fn ask<T>(&self, question: impl FnOnce(&Engine, Now) -> T) -> T {
        let state = &mut *self.state.borrow_mut();
        question(&state.engine, state.clock.read())
    }

    /// Admits a shim, and gives the outbox of its link.
    pub fn open_session(
        self: &Rc<Self>,
        hello: SessionHello,
        checkpoint: &[u8],
        machine: Option<Machine>,
    ) -> Result<(SessionId, Rc<Outbox>), Refusal> {
        self.with(|state, now| {
            let id = state.engine.open_session(now, hello, checkpoint, machine)?;
            let is_it = |resting: &SessionStatus| resting.session.id.parse() == Ok(id);
            self.resting.borrow_mut().retain(|resting| !is_it(resting));
            Ok((
                id,
                state
                    .links
                    .entry(id)
                    .insert_entry(Rc::default())
                    .get()
                    .clone(),
            ))
        })
    }

    pub fn close_session(self: &Rc<Self>, id: SessionId) {
        self.state.borrow_mut().links.remove(&id);
        self.feed(Input::LinkClosed(id));
    }

    /// Answers a page's request. If that opens a WebSocket, its messages go to `outbox`.
    pub fn admit_page(self: &Rc<Self>, request: PageRequest, outbox: &Rc<Outbox>) -> Admission {
        self.with(|state, now| {
            let socket = if let Purpose::Socket(id, _) = request.purpose {
                Some(id)
            } else {
                None
            };
            let admission = state.engine.admit_page(now, request);
            if let (Some(id), Admission::Socket(_)) = (socket, &admission) {
                state.sockets.insert(
                    id,
                    (outbox.clone(), Semaphore::new(FILE_REQUESTS_AT_ONCE).into()),
                );
            }
            admission
        })
    }

    /// Takes a private tab, whose messages go to `outbox`.
    pub fn admit_private_tab(self: &Rc<Self>, id: SocketId, spec: TabSpec, outbox: &Rc<Outbox>) {
        self.with(|state, _| {
            state
                .sockets
                .insert(id, (outbox.clone(), Semaphore::new(0).into()));
            state.engine.admit_private_tab(id, spec);
        });
    }

    /// What `tabmux status` shows.
    pub fn status(&self) -> Status {
        let (state, ports) = (&mut *self.state.borrow_mut(), self.ports.borrow());
        let broker = BrokerStatus {
            pid: std::process::id(),
            version: tabmux_proto::VERSION.to_owned(),
            managed: self.managed,
            hub_port: ports.of(hub::KIND),
            relay_port: ports.of(relay::KIND),
            busy_ports: ports.busy(),
            out_of_files: open_files::check()
                .err()
                .map(|shortage| shortage.to_string()),
            attached_to: None,
        };
        Status {
            broker: Some(broker),
            config_error: self.config_error.borrow().clone(),
            resting_sessions: self.resting.borrow().clone(),
            ..state.engine.status(state.clock.read())
        }
    }

    /// Takes the origins and rules from the config file again, and the pause. Its other keys need a new broker.
    pub async fn reload_policy(self: &Rc<Self>) -> Result<()> {
        let (_turn, home) = (self.disk.lock().await, self.home.clone());
        let present = Config {
            policy: self.ask(|engine, _| engine.policy().clone()),
            ..self.config.clone()
        };
        let InForce { config, error } =
            blocking(move || InForce::load_or(&home, || Some(present))).await?;
        self.config_error.replace(error.clone());
        self.feed(Input::Policy(config.policy));
        error.map_or(Ok(()), |error| Err(anyhow!(error)))
    }

    /// Begins to leave: nothing more is handed over, and running changes get time to finish.
    pub fn depart(self: &Rc<Self>, stopped: bool) {
        self.feed(Input::Depart { stopped });
        tracing::info!("leaving, once running changes have finished");
        self.departing.notify_one();
    }

    /// The ports close before any farewell is written, so that a successor finds them free.
    pub fn leave(self: &Rc<Self>) {
        let status = self.status();
        let resting = match self.ask(|engine, _| engine.is_stopped()) {
            true => [status.resting_sessions, status.sessions].concat(),
            false => status.resting_sessions,
        };
        self.store(resting::FILE, json::text(&resting));
        self.feed(Input::Leave);
        self.ports.borrow_mut().close_all();
        self.store_call_log();
    }

    fn with<T>(self: &Rc<Self>, act: impl FnOnce(&mut State, Now) -> T) -> T {
        let state = &mut *self.state.borrow_mut();
        let now = state.clock.read();
        let outcome = act(state, now);
        while let Some(output) = state.engine.next_output() {
            self.carry_out(state, now, output);
        }
        while let Some((must_finish, work)) = state.engine.next_job().map(jobs::start) {
            self.spawn(must_finish, work);
        }
        // The alarm only ever moves earlier. A needless tick is cheaper than resetting it for each call.
        if let Some(deadline) = state
            .engine
            .deadline()
            .filter(|&deadline| deadline < self.alarm.get())
        {
            self.alarm.set(deadline);
            self.alarm_moved.notify_one();
        }
        outcome
    }

    fn carry_out(self: &Rc<Self>, state: &mut State, now: Now, output: Output) {
        match output {
            Output::ToShim(id, Private(bytes)) => {
                _ = state.links.get(&id).map(|link| link.push(bytes))
            }
            Output::CloseLink(id) => _ = state.links.remove(&id).map(|link| link.close()),
            Output::HangUp(id) => _ = state.links.remove(&id).map(|link| link.abandon()),
            Output::ToTab(id, Private(json)) => {
                _ = state.sockets.get(&id).map(|(outbox, _)| outbox.push(json))
            }
            Output::CloseSocket(id) => {
                _ = state.sockets.remove(&id).map(|(outbox, _)| outbox.close())
            }
            Output::OpenPrivateTab(spec) => self.spawn(false, browser::open(self.clone(), spec)),
            Output::Listen(port, is_wanted) => {
                if self.ports.borrow_mut().lend(port, is_wanted).is_err() {
                    state.engine.handle(now, Input::PortBusy(port));
                }
            }
            Output::FindAncestors(id, pid) => self.spawn(false, async move {
                Input::Ancestors(id, Private(blocking(move || process::ancestors(pid)).await))
            }),
            Output::FindProject {
                session,
                folder,
                parent_of,
            } => {
                let find = move || {
                    let (parent, project) = (
                        parent_of.and_then(process::agent),
                        projects::of_folder(folder.as_ref()),
                    );
                    Input::ProjectFound {
                        session,
                        folder,
                        project,
                        parent,
                    }
                };
                self.spawn(false, blocking(find));
            }
            Output::FindEndedShims(mut shims) => {
                let find = move || {
                    shims.retain(|&(_, pid)| !resting::is_shim(pid));
                    Input::ShimsEnded(shims.into_iter().map(|(id, _)| id).collect())
                };
                self.spawn(false, blocking(find));
            }
            Output::FindServers(call, project) => self.spawn(false, async move {
                Input::ServersFound(call, addresses::of(&project).await)
            }),
            Output::Prepare(call, Private(delivery)) => {
                let home = self.home.clone();
                let save =
                    move |extension: &str, bytes: &[u8]| results::save(&home, extension, bytes);
                let prepare = move || Input::Prepared(call, Private(delivery.prepare(save)));
                self.spawn(false, turns::aside(prepare));
            }
            Output::ReadFile(id, folders, Private(request)) => {
                let Some((outbox, permits)) = state.sockets.get(&id).cloned() else {
                    return;
                };
                self.spawn(false, async move {
                    // No faster than the tab reads the answers.
                    let _permit = permits.acquire().await;
                    outbox.drained_to(1 << 20).await;
                    let answer = if outbox.is_closed() {
                        Vec::new()
                    } else {
                        blocking(move || json::bytes(&files::answer(folders, request))).await
                    };
                    Input::FileRead(id, Private(answer.into()))
                });
            }
            Output::Store(name, Private(json)) => self.store(name, json),
            Output::StoreComments(name, Private(json)) => {
                let broker = self.clone();
                self.spawn(true, async move {
                    let (_turn, path) = (broker.disk.lock().await, broker.home.state.join(name));
                    let written = blocking(move || store::replace(&path, json.as_bytes())).await;
                    let has_failed =
                        (written.inspect_err(|error| tracing::warn!("{error:#}"))).is_err();
                    Input::CommentsWritten { has_failed }
                });
            }
            Output::Append(name, Private(json)) => self.write(name, json, store::append),
            Output::Wake(way) => wake::carry_out(self, way),
            Output::CallEnded(record) => self.call_log.borrow_mut().add(record, now.wall),
        }
    }

    /// Feeds the core the input that `work` ends in.
    fn spawn(self: &Rc<Self>, must_finish: bool, work: impl Future<Output = Input> + 'static) {
        let (broker, unfinished) = (self.clone(), must_finish.then(|| self.unfinished.clone()));
        spawn_local(async move {
            broker.feed(work.await);
            drop(unfinished);
        });
    }

    fn store(self: &Rc<Self>, name: &'static str, json: String) {
        self.write(name, json, store::remember);
    }

    fn write(self: &Rc<Self>, name: &'static str, json: String, how: fn(&Home, &str, &str)) {
        let (broker, unfinished) = (self.clone(), self.unfinished.clone());
        spawn_local(async move {
            let (_turn, _unfinished, home) =
                (broker.disk.lock().await, unfinished, broker.home.clone());
            blocking(move || how(&home, name, &json)).await;
        });
    }

    fn store_call_log(self: &Rc<Self>) {
        if let Some(json) = self.call_log.borrow_mut().take_unsaved() {
            self.store(call_log::FILE, json);
        }
    }

    /// Saves it soon after each call, so that a crash loses little of it.
    async fn save_call_log_as_it_grows(self: Rc<Self>) {
        let grew = self.call_log.borrow().grew.clone();
        loop {
            grew.notified().await;
            tokio::time::sleep(call_log::SAVE_AFTER).await;
            self.store_call_log();
        }
    }

    /// Gives the core its ticks. It also reads the clock every `TICK`, as a longer gap counts as sleep.
    async fn run_timer(self: Rc<Self>) {
        loop {
            turns::take().await;
            let now = self.ask(|_, now| now.elapsed);
            match self.alarm.get().saturating_sub(now) {
                Duration::ZERO => {
                    self.alarm.set(Duration::MAX);
                    self.feed(Input::Tick);
                }
                wait => _ = tokio::time::timeout(wait.min(TICK), self.alarm_moved.notified()).await,
            }
        }
    }
}
