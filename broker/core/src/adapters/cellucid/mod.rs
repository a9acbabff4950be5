//! Cellucid's viewers: found through their record files, and driven over HTTP.
//!
//! A folder is watched while any session names it. It has a viewer for each record, which has a
//! connection for each session that has used it. Folders are polled: one may not exist yet or be on
//! a network disk, and neither a killed process nor a page that closes touches it.

mod connection;
mod jobs;
mod record;
mod viewer;
mod wire;

use std::collections::{BTreeMap, HashMap};
use std::io;
use std::path::{Path, PathBuf};
use std::rc::Rc;
use std::time::Duration;

use tabmux_proto::greeting::{SessionHello, ViewerNews};

use self::jobs::{Agenda, CHECK_EVERY, Purpose, Timer, ViewerKey};
pub use self::jobs::{Done, Fault, Job, Request, Response};
pub use self::record::{Endpoint, Record, agents_folder};
pub use self::viewer::KIND;
use self::viewer::{State, Viewer, ancestor_alias, app, name_alias, source};
use self::wire::{Description, Found, Status, shown_name};
use super::adapter::Adapter;
use super::context::Context;
use crate::mcp::builtin;
use crate::model::{ProviderId, SessionId, Source};
use crate::policy::Scope;
use crate::router::{Cause, Failure, Order};
use crate::sentences;
use crate::tool::{Tool, ToolResult};

/// The most that a `tools/list` waits, with some of the half second to spare.
const SEARCH_WITHIN: Duration = Duration::from_millis(450);
/// The most that a line from before a crash waits for viewers, as one may still be asking about its call.
const RECOVER_WITHIN: Duration = Duration::from_secs(10);
/// How long a viewer that `--open` started may take before something is thought to be wrong.
const OPENS_WITHIN: Duration = Duration::from_secs(60);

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
    exited: Option<String>,
    /// The viewer whose tools its next line waits for, and until when.
    refreshing: Option<(ViewerKey, Duration)>,
}

/// An agents folder that is being watched.
#[derive(Default)]
struct Folder {
    /// Why it is not being read.
    fault: Option<String>,
    is_scanned: bool,
    /// It has been watched for so long that no list waits for it.
    is_settled: bool,
    /// For so long that no line does.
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
                self.folders.insert(path.clone(), Folder::default());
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
            },
        );
    }

    /// Takes a note that a shim sent outside its agent's stream.
    pub fn take_note(&mut self, id: SessionId, json: &[u8]) {
        if let (Some(session), Ok(ViewerNews::Exited(why))) =
            (self.sessions.get_mut(&id), serde_json::from_slice(json))
        {
            session.exited = Some(why);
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
        refreshing.is_some_and(|viewer| viewer.is_listing_for(id))
            || (!folder.is_settled || is_replay && !folder.is_recovered)
                && (!folder.is_scanned || self.found(id, State::New).next().is_some())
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

    /// `cellucid_status`, which every session can call.
    pub fn builtin(&self) -> Rc<Tool> {
        builtin::status("cellucid_status", sentences::CELLUCID_STATUS)
    }

    /// Whether that tool is in this session's list.
    pub fn lists_builtin(&self, cx: &Context, id: SessionId) -> bool {
        let is_fixed = cx
            .router()
            .session(id)
            .is_some_and(|session| session.link.hello.flags.fixed_tools);
        is_asked_for(cx, id) || !is_fixed && self.found(id, State::Offered).next().is_some()
    }

    /// That tool's answer.
    pub fn run_builtin(&self, cx: &Context, id: SessionId) -> ToolResult {
        let driven = self.driven(cx, id);
        let mut found: Vec<_> = self.found(id, State::Offered).collect();
        found.sort_by_key(|viewer| viewer.record.started);
        let viewers = found.into_iter().map(
            |Viewer {
                 key, description, ..
             }| {
                let Description {
                    viewer,
                    runtime,
                    dataset,
                    url,
                    ..
                } = description;
                Found {
                    viewer,
                    runtime,
                    dataset,
                    url,
                    driven: driven.is_some_and(|driven| driven.key == *key),
                }
            },
        );
        ToolResult::text(&sentences::marked(&Status {
            agent: shown_name(cx.router().session(id)),
            connected: driven.is_some_and(|viewer| viewer.description.connected),
            viewer: driven.map(|viewer| &viewer.description),
            viewers: viewers.collect(),
            advice: self.remedy(cx, id),
        }))
    }

    /// A better sentence for a failure than the general one.
    pub fn explain(&self, cx: &Context, id: SessionId, failure: &Failure) -> Option<String> {
        let remedy = match &failure.cause {
            Cause::Absent(app) if app.kind() == Some(KIND) => self.remedy(cx, id)?,
            Cause::UnknownTool if is_asked_for(cx, id) => self.remedy(cx, id)?,
            _ => return None,
        };
        Some(if failure.in_doubt {
            sentences::in_doubt(&remedy)
        } else {
            remedy
        })
    }

    fn scanned(&mut self, cx: &mut Context, path: PathBuf, records: io::Result<Vec<Record>>) {
        let Some(folder) = self.folders.get_mut(&path) else {
            return;
        };
        folder.is_scanned = true;
        folder.fault = records.as_ref().err().map(ToString::to_string);
        self.set_records(cx, &path, records.unwrap_or_default());
        self.agenda
            .timers
            .insert((cx.now.elapsed + CHECK_EVERY, Timer::Scan(path)));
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
            Timer::Introduce(key) => self.viewers.get_mut(&key)?.introduce(cx),
            Timer::Describe(key) => self.viewers.get(&key)?.ask_description(&mut self.agenda),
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

    /// What the person should do, unless the session has a viewer with an open page.
    fn remedy(&self, cx: &Context, id: SessionId) -> Option<String> {
        let (session, hello) = (
            self.sessions.get(&id)?,
            &cx.router().session(id)?.link.hello,
        );
        if let Some(viewer) = self.driven(cx, id) {
            return (!viewer.description.connected).then(|| viewer.no_page());
        }
        let path = match &session.folder {
            Ok(path) => path,
            Err(sentence) => return Some((*sentence).to_owned()),
        };
        let is_overdue = cx.now.wall > Duration::from_millis(hello.started_at) + OPENS_WITHIN;
        Some(
            match (
                &session.exited,
                &self.folders.get(path)?.fault,
                &hello.flags.open,
                &hello.flags.viewer,
            ) {
                (Some(reason), ..) => sentences::viewer_exited(reason),
                (_, Some(reason), ..) => sentences::unsafe_folder(path, reason),
                (.., Some(_), _) if is_overdue => sentences::VIEWER_UNPUBLISHED.to_owned(),
                (.., Some(_), _) => sentences::VIEWER_OPENING.to_owned(),
                (.., Some(name)) => sentences::no_such_viewer(name),
                _ => sentences::NO_VIEWER.to_owned(),
            },
        )
    }
}

impl Adapter for Cellucid {
    fn close_session(&mut self, _: &mut Context, id: SessionId) {
        self.sessions.remove(&id);
    }

    fn advice(&self, cx: &Context, id: SessionId) -> Option<String> {
        if cx.router().session(id)?.scope.includes_kind(KIND) {
            self.remedy(cx, id)
        } else {
            None
        }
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
