//! Cellucid's viewers: found through their record files, and driven over HTTP.
//!
//! A folder is watched while any session names it. It has a viewer for each record, which has a
//! connection for each session that has used it. Folders are polled: one may not exist yet or be on
//! a network disk, and neither a killed process nor a page that closes touches it.

mod connection;
mod jobs;
mod record;
mod status;
mod viewer;
mod wire;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tabmux_proto::greeting::{SessionHello, ViewerNews};

use self::jobs::{Agenda, Checks, Purpose, Timer, ViewerKey};
pub use self::jobs::{Done, Fault, Job, Request, Response};
pub use self::record::{Endpoint, Record, agents_folder};
use self::status::Exit;
pub use self::status::STATUS;
pub use self::viewer::KIND;
use self::viewer::{State, Viewer, ancestor_alias, app, name_alias, source};
use super::adapter::Adapter;
use super::context::Context;
use crate::model::{ProviderId, SessionId, Source};
use crate::policy::Scope;
use crate::router::Order;
use crate::sentences;

/// The most that a `tools/list` waits, so that it is answered within half a second.
const SEARCH_WITHIN: Duration = Duration::from_millis(450);
/// The most that a line from before a crash waits for viewers, as one may still be asking about its call.
const RECOVER_WITHIN: Duration = Duration::from_secs(10);

/// The adapter for Cellucid's viewers.
#[derive(Default)]
pub struct Cellucid {
    user_home: Option<PathBuf>,
    sessions: HashMap<SessionId, Session>,
    folders: HashMap<PathBuf, Folder>,
    viewers: BTreeMap<ViewerKey, Viewer>,
    last_key: ViewerKey,
    agenda: Agenda,
}

/// What this adapter keeps of a session.
struct Session {
    /// Its agents folder, or the sentence that says why it has none.
    folder: Result<PathBuf, &'static str>,
    /// New under each broker, as a dead broker's poll lives on in the viewer and swallows events.
    connection_id: String,
    /// Why the viewer that its shim opened is not running.
    exited: Option<Exit>,
    /// The viewer whose tools its next line waits for, and until when.
    refreshing: Option<(ViewerKey, Duration)>,
    /// How many scans of its folder its next line waits for, and until when.
    looking: Option<(u64, Duration)>,
}

/// An agents folder that is being watched.
struct Folder {
    /// Why it is not being read.
    fault: Option<String>,
    scans: Checks,
    /// It has been watched for so long that no list waits for it.
    is_settled: bool,
    /// It has been watched for so long that no line from before a crash waits for it.
    is_recovered: bool,
}

impl Cellucid {
    /// `user_home` is for sessions whose environment names no home folder.
    pub fn new(user_home: Option<PathBuf>) -> Self {
        Self {
            user_home,
            ..Self::default()
        }
    }

    /// The next piece of I/O that it needs.
    pub fn next_job(&mut self) -> Option<Job> {
        while let Some((key, owner)) = self.agenda.senders.pop_front() {
            if let Some(job) = self
                .viewers
                .get_mut(&key)
                .and_then(|viewer| viewer.next_post(owner))
            {
                return Some(job);
            }
        }
        self.agenda.jobs.pop_front()
    }

    /// Takes the outcome of a job.
    pub fn job_done(&mut self, cx: &mut Context, done: Done) {
        let agenda = &mut self.agenda;
        match done {
            Done::Scan(path, records) => self.scanned(cx, path, records.map(|records| records.0)),
            Done::Lineage(key, ancestors) => {
                if let Some(viewer) = self.viewers.get_mut(&key) {
                    viewer.start(cx, agenda, ancestors);
                }
            }
            Done::Http(purpose, answer) => {
                let (Purpose::Describe(key) | Purpose::Command(key, _) | Purpose::Events(key, _)) =
                    purpose;
                let Some(viewer) = self.viewers.get_mut(&key) else {
                    return;
                };
                match purpose {
                    Purpose::Describe(_) => viewer.described(cx, agenda, answer),
                    Purpose::Command(_, owner) => viewer.posted(cx, agenda, owner, answer),
                    Purpose::Events(_, owner) => viewer.polled(cx, agenda, owner, answer),
                }
            }
        }
    }

    /// A session is about to open. This may widen or narrow what it reaches.
    pub fn open_session(
        &mut self,
        cx: &mut Context,
        id: SessionId,
        hello: &SessionHello,
        scope: &mut Scope,
    ) {
        // What the shim starts is its descendant, whatever launchers stand between them.
        let opened = hello.flags.open.as_ref().map(|_| ancestor_alias(hello.pid));
        if let Some(alias) = opened.or(hello.flags.viewer.as_deref().map(name_alias)) {
            scope.alias = Some(alias);
            scope.only.push(Source::named(KIND));
        }
        // A viewer reads and writes this computer's files, so another machine must be given it by name.
        let machine = scope.machine.as_ref();
        let is_withheld =
            machine.is_some_and(|machine| !machine.only.contains(&Source::named(KIND)));
        let folder = match scope.includes_kind(KIND) {
            _ if machine.is_some() && hello.flags.open.is_some() => Err(sentences::REMOTE_OPEN),
            _ if is_withheld => Err(sentences::REMOTE_VIEWERS),
            true => agents_folder(&hello.env, self.user_home.as_deref()),
            false => Err(sentences::CELLUCID_LEFT_OUT),
        };
        if let Ok(path) = &folder {
            scope.grants.push(source(path));
            if !self.folders.contains_key(path) {
                let folder = Folder {
                    fault: None,
                    scans: Checks::begun(),
                    is_settled: false,
                    is_recovered: false,
                };
                self.folders.insert(path.clone(), folder);
                self.agenda.jobs.push_back(Job::Scan(path.clone()));
                self.agenda.timers.extend([
                    (
                        cx.now.elapsed + SEARCH_WITHIN,
                        Timer::EndSearch(path.clone()),
                    ),
                    (
                        cx.now.elapsed + RECOVER_WITHIN,
                        Timer::EndRecovery(path.clone()),
                    ),
                ]);
            }
        }
        self.sessions.insert(
            id,
            Session {
                folder,
                connection_id: connection::new_id(cx),
                exited: None,
                refreshing: None,
                looking: None,
            },
        );
    }

    /// Takes a note that a shim sent outside its agent's stream.
    pub fn take_note(&mut self, id: SessionId, json: &[u8]) {
        if let (Some(session), Ok(ViewerNews::Exited(why))) =
            (self.sessions.get_mut(&id), serde_json::from_slice(json))
        {
            session.exited = Some(Exit::read(&why));
        }
    }

    /// Whether it is still finding the viewers or the tools that belong in this session's list.
    /// `is_replay` means that an earlier broker may have acted on the line that asks.
    pub fn is_searching(&self, id: SessionId, is_replay: bool) -> bool {
        let Some(folder) = self.folder_of(id).and_then(|path| self.folders.get(path)) else {
            return false;
        };
        let refreshing = self.sessions[&id]
            .refreshing
            .and_then(|(key, _)| self.viewers.get(&key));
        let has_new_viewer = || self.found(id, State::New).next().is_some();
        let is_looking = |(scans, _)| {
            folder.scans.done() < scans
                || has_new_viewer()
                || (self.found(id, State::Offered)).any(|viewer| viewer.checks.is_wanted())
        };
        refreshing.is_some_and(|viewer| viewer.is_listing_for(id))
            || self.sessions[&id].looking.is_some_and(is_looking)
            || (!folder.is_settled || is_replay && !folder.is_recovered)
                && (folder.scans.done() == 0 || has_new_viewer())
    }

    /// Whether the session's flags ask for a viewer, and it has none with an open page.
    pub fn lacks_viewer(&self, cx: &Context, id: SessionId) -> bool {
        is_asked_for(cx, id) && !self.may_be_stale(cx, id)
    }

    /// Looks at once for viewers and pages that have opened, and [is searching](Self::is_searching) meanwhile.
    pub fn look_again(&mut self, cx: &Context, id: SessionId) -> Option<()> {
        let (now, session) = (cx.now.elapsed, self.sessions.get_mut(&id)?);
        let (path, timers) = (session.folder.as_ref().ok()?, &mut self.agenda.timers);
        let scans = self.folders.get_mut(path)?.scans.make_due(now);
        session.looking = Some((scans, now + SEARCH_WITHIN));
        timers.extend([
            (now, Timer::Scan(path.clone())),
            (now + SEARCH_WITHIN, Timer::EndLook(id)),
        ]);
        for viewer in self.viewers.values_mut() {
            if viewer.folder == *path
                && viewer.state == State::Offered
                && !viewer.description.connected
            {
                viewer.checks.make_due(now);
                timers.insert((now, Timer::Describe(viewer.key)));
            }
        }
        Some(())
    }

    /// Whether the session drives a viewer, whose tools may have changed without its saying so.
    pub fn may_be_stale(&self, cx: &Context, id: SessionId) -> bool {
        !self.viewers.is_empty()
            && self
                .driven(cx, id)
                .is_some_and(|viewer| viewer.description.connected)
    }

    /// Asks that viewer for its tools, and [is searching](Self::is_searching) for a moment.
    pub fn refresh(&mut self, cx: &mut Context, id: SessionId) {
        let key = self.driven(cx, id).map(|viewer| viewer.key);
        if let Some(viewer) = key.and_then(|key| self.viewers.get_mut(&key))
            && let Some(session) = self.sessions.get_mut(&id)
            && viewer.refresh(cx, &mut self.agenda, id, SEARCH_WITHIN)
        {
            let until = cx.now.elapsed + SEARCH_WITHIN;
            session.refreshing = Some((viewer.key, until));
            self.agenda.timers.insert((until, Timer::EndRefresh(id)));
        }
    }

    /// Passes on an order, if the provider is a viewer.
    pub fn order(&mut self, cx: &mut Context, provider: &ProviderId, order: &Order) {
        let (Order::Call { call, .. } | Order::Answer(call, _) | Order::Cancel(call)) = *order
        else {
            return;
        };
        let mut offered = self
            .viewers
            .values_mut()
            .filter(|viewer| viewer.state == State::Offered);
        let Some(viewer) = offered.find(|viewer| viewer.id == *provider) else {
            return;
        };
        let is_its = |session: &&Session| session.folder.as_ref() == Ok(&viewer.folder);
        let Some(Session { connection_id, .. }) = self.sessions.get(&call.session).filter(is_its)
        else {
            return;
        };
        let (connection, agenda) = (
            viewer.connect(cx, call.session, connection_id),
            &mut self.agenda,
        );
        match order {
            Order::Call { tool, args, .. } => connection.call(cx, agenda, call, tool, args.clone()),
            Order::Answer(_, allowed) => connection.answer(agenda, call, *allowed),
            _ if connection.calls.contains(&call) => connection.cancel(agenda, call),
            // A call that it doesn't know is an earlier broker's, and any viewer may have that one.
            _ => {
                let folder = viewer.folder.clone();
                for viewer in self.viewers.values_mut() {
                    if viewer.state == State::Offered && viewer.folder == folder {
                        viewer
                            .connect(cx, call.session, connection_id)
                            .cancel(agenda, call);
                    }
                }
            }
        }
    }

    fn scanned(&mut self, cx: &mut Context, path: PathBuf, records: io::Result<Vec<Record>>) {
        let Some(folder) = self.folders.get_mut(&path) else {
            return;
        };
        let next = folder.scans.end(cx.now.elapsed);
        folder.fault = records.as_ref().err().map(ToString::to_string);
        self.set_records(cx, &path, records.unwrap_or_default());
        self.agenda.timers.insert((next, Timer::Scan(path)));
    }

    /// Gives a folder one viewer for each of these records.
    fn set_records(&mut self, cx: &mut Context, path: &Path, records: Vec<Record>) {
        let is_of = |viewer: &Viewer, record: &Record| viewer.record.endpoint == record.endpoint;
        self.viewers.retain(|_, viewer| {
            let stays = viewer.folder != path || records.iter().any(|record| is_of(viewer, record));
            if !stays {
                viewer.leave(cx, State::Stopped);
            }
            stays
        });
        for record in records {
            if self
                .viewers
                .values()
                .any(|viewer| is_of(viewer, &record) && viewer.folder == path)
            {
                continue;
            }
            let mut id = ProviderId::from(&*record.description.viewer);
            // A link can give one folder two paths.
            if self.viewers.values().any(|viewer| viewer.id == id) || cx.socket_of(&id).is_some() {
                id = ProviderId::from(&*format!("{id}-{}", cx.random_hex(4)));
            }
            self.last_key.0 += 1;
            self.agenda
                .jobs
                .push_back(Job::Lineage(self.last_key, record.pid));
            self.viewers.insert(
                self.last_key,
                Viewer::new(cx, self.last_key, id, path.to_owned(), record),
            );
        }
    }

    fn expire(&mut self, cx: &mut Context, timer: Timer) -> Option<()> {
        let is_named = |path| {
            self.sessions
                .values()
                .any(|session| session.folder.as_ref() == Ok(path))
        };
        match timer {
            Timer::Scan(ref path) if !self.folders.get_mut(path)?.scans.begin(cx.now.elapsed) => {}
            Timer::Scan(ref path) if is_named(path) => {
                self.agenda.jobs.push_back(Job::Scan(path.clone()))
            }
            Timer::Scan(path) => {
                self.folders.remove(&path);
                self.set_records(cx, &path, Vec::new());
            }
            Timer::EndSearch(path) => self.folders.get_mut(&path)?.is_settled = true,
            Timer::EndRecovery(path) => self.folders.get_mut(&path)?.is_recovered = true,
            Timer::EndRefresh(id) => {
                self.sessions
                    .get_mut(&id)?
                    .refreshing
                    .take_if(|(_, until)| *until <= cx.now.elapsed);
            }
            Timer::EndLook(id) => {
                let looking = &mut self.sessions.get_mut(&id)?.looking;
                looking.take_if(|(_, until)| *until <= cx.now.elapsed);
            }
            Timer::Introduce(key) => self.viewers.get_mut(&key)?.introduce(cx),
            Timer::Describe(key) => {
                let viewer = self.viewers.get_mut(&key)?;
                if viewer.checks.begin(cx.now.elapsed) {
                    viewer.ask_description(&mut self.agenda);
                }
            }
            Timer::Poll(key, owner) => {
                self.viewers
                    .get_mut(&key)?
                    .poll(cx, &mut self.agenda, owner)
            }
        }
        Some(())
    }

    fn folder_of(&self, id: SessionId) -> Option<&Path> {
        self.sessions.get(&id)?.folder.as_deref().ok()
    }

    /// The viewers in a session's folder that are in this state.
    fn found(&self, id: SessionId, state: State) -> impl Iterator<Item = &Viewer> {
        let folder = self.folder_of(id);
        self.viewers
            .values()
            .filter(move |viewer| viewer.state == state && Some(&*viewer.folder) == folder)
    }

    fn driven(&self, cx: &Context, id: SessionId) -> Option<&Viewer> {
        let followed = cx.router().followed(id, &app(self.folder_of(id)?))?;
        self.found(id, State::Offered)
            .find(|viewer| viewer.id == followed.offer.id)
    }
}

impl Adapter for Cellucid {
    fn close_session(&mut self, _: &mut Context, id: SessionId) {
        self.sessions.remove(&id);
    }

    fn advice(&self, cx: &Context, id: SessionId) -> Option<String> {
        let is_concerned = cx
            .router()
            .session(id)?
            .scope
            .asks_for(&Source::named(KIND))
            || self.driven(cx, id).is_some();
        self.remedy(cx, id, sentences::marked)
            .filter(|_| is_concerned)
    }

    fn deadline(&self) -> Option<Duration> {
        self.agenda.timers.first().map(|(due, _)| *due)
    }

    fn tick(&mut self, cx: &mut Context) {
        while self.deadline().is_some_and(|due| due <= cx.now.elapsed)
            && let Some((_, timer)) = self.agenda.timers.pop_first()
        {
            self.expire(cx, timer);
        }
    }
}

/// Whether the session's flags name Cellucid.
fn is_asked_for(cx: &Context, id: SessionId) -> bool {
    cx.router()
        .session(id)
        .is_some_and(|session| session.scope.only.contains(&Source::named(KIND)))
}
