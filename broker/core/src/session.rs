//! A session's link to its shim, and the agent's side of a call.

use std::collections::{BTreeMap, VecDeque};
use std::path::Path;
use std::rc::Rc;
use std::time::Duration;

use bytes::Bytes;
use tabmux_proto::frame::{Frame, Seq};
use tabmux_proto::greeting::SessionHello;

use crate::files::Readable;
use crate::intake::Intake;
use crate::json;
use crate::mcp::{Action, Conversation, Line, Reply};
use crate::model::{AgentProcess, App, CallId, Origin, Project, ProviderId};
use crate::router::{self, Consent};
use crate::status::{AgentName, ProjectView, SessionView};
use crate::text::timestamp;

/// The router, with what the engine keeps in each of its sessions and calls.
pub type Router = router::Router<Link, Caller>;
pub type Session = router::Session<Link>;

/// What a session's shim has said, and has yet to be sent.
#[derive(Default)]
pub struct Link {
    pub hello: SessionHello,
    /// The folder whose project is being looked up.
    pub locating: Option<String>,
    pub root_search: Option<RootSearch>,
    /// When the agent's answer about its roots is overdue, while one is awaited.
    pub roots_due: Option<Duration>,
    pub servers: Servers,
    pub conversation: Conversation,
    /// Never known of another machine's.
    pub agent: Option<AgentProcess>,
    /// Frames that have arrived and must wait.
    pub inbox: VecDeque<Bytes>,
    /// The number of the line that arrived last.
    pub last_line: Seq,
    pub intake: Intake,
    /// What is left to do of the line that was read last.
    pub actions: VecDeque<Action>,
    /// The questions that its calls were answered with, the latest first.
    pub questions: VecDeque<Question>,
    /// When the calls began that an earlier broker knew of, until they are here again.
    pub began: BTreeMap<CallId, Duration>,
    /// The project that it had under the last broker, in which the calls from then were made.
    pub former_project: Option<ProjectView>,
    /// Those of them that were made in another.
    pub made_in: BTreeMap<CallId, Option<ProjectView>>,
    /// The last line for which providers were asked for their tools again.
    pub refreshed_for: Seq,
    /// The last line that was checked for whether viewers must be looked for.
    pub looked_for: Seq,
    /// How many bytes are on their way to the shim.
    pub backlog: usize,
    /// The last checkpoint sent.
    pub checkpoint: Vec<u8>,
    pub checkpoint_is_stale: bool,
    /// The length of the one that it brought.
    pub restored_bytes: usize,
}

/// The search for the first of an agent's new roots that is in a git working tree, or else in any project.
pub struct RootSearch {
    pub roots: Vec<String>,
    /// The roots twice, once for each of those, and then the folder that the session was started in.
    pub untried: VecDeque<String>,
}

impl RootSearch {
    pub fn new(roots: Vec<String>, start: &String) -> Self {
        let untried = roots.iter().chain(&roots).chain([start]).cloned().collect();
        Self { roots, untried }
    }

    /// Whether the project of the folder that was tried last ends the search.
    pub fn accepts(&self, project: &Project) -> bool {
        project.repository.is_some() || self.untried.len() <= self.roots.len()
    }
}

/// The dev servers of a session's project, as of its latest `client_status`.
#[derive(Default, PartialEq)]
pub enum Servers {
    #[default]
    Unknown,
    /// This call waits for them.
    Sought(CallId),
    Found(CallId, Vec<Origin>),
}

/// A question for the person, which the agent will send back with the call that it is about.
pub struct Question {
    pub state: String,
    /// A hash of that call.
    pub call: [u8; 20],
    pub consent: Consent,
}

/// The agent's side of an entry in the table of calls.
pub struct Caller {
    pub reply: Reply,
    /// The name that the agent gave, made fit to show.
    pub tool: String,
    /// The agent named the tool itself, not through `call_client_tool`.
    pub is_direct: bool,
    /// Since the Unix epoch.
    pub began: Duration,
    /// It came to a broker that has died, so `began` is only when it came here.
    pub began_earlier: bool,
    /// Its answer, once that has been prepared on another thread or is a question.
    pub answer: Option<Line>,
    /// The project that it was made in.
    pub project: Option<ProjectView>,
    /// The provider that it was for, once it has ended.
    pub provider: Option<ProviderId>,
    /// That provider's app, as the provider may have gone.
    pub app: Option<Rc<App>>,
    /// It is held with nothing changed, so no way of ending leaves it in doubt.
    pub is_harmless: bool,
    pub ending: Option<Ending>,
    /// It has come again so long after its link was lost that the log has it already.
    pub is_logged: bool,
}

/// What the call log knows of a call's end, beyond its result or its failure.
#[derive(Clone, Copy, PartialEq)]
pub enum Ending {
    /// Its error is a refusal, and no tool ran.
    Refused,
    SessionEnded,
    /// Its session is on another machine, and may yet come back with it.
    LinkLost,
    TabClosed,
}

impl std::fmt::Debug for Caller {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        json::Private(()).fmt(f)
    }
}

impl Link {
    /// Takes frames that have arrived together.
    pub fn enqueue(&mut self, frames: Vec<Bytes>) {
        self.intake.expect(0);
        for body in frames {
            let frame = Frame::decode(&body);
            if let Ok(Frame::Line { seq, .. } | Frame::Clipped { seq, .. }) = frame {
                // A line's number names its calls, so a repeated one would take the place of a running call.
                if seq <= self.last_line {
                    continue;
                }
                self.last_line = seq;
            }
            if let Ok(Frame::Line { seq, text, .. }) = frame
                && !(self.inbox.is_empty() && self.actions.is_empty())
            {
                self.actions.extend(self.conversation.preview(seq, text));
            }
            self.intake.take(&body);
            self.inbox.push_back(body);
        }
    }

    /// How many bytes of its input, its answers and its saved state the broker holds.
    pub fn held_bytes(&self) -> usize {
        // A table of short names takes this many times the room of its JSON.
        let checkpoints = 20 * self.restored_bytes + self.checkpoint.len();
        self.intake.bytes() + self.conversation.batched_bytes() + self.backlog + checkpoints
    }
}

impl Session {
    /// The folder that it was last heard to work in.
    pub fn folder(&self) -> &str {
        let located = self
            .scope
            .location
            .as_ref()
            .map(|location| &location.folder);
        self.link
            .locating
            .as_ref()
            .or(located)
            .unwrap_or(&self.link.hello.cwd)
    }

    /// Which of its agent's roots it works in, if any.
    pub fn root(&self) -> Option<&String> {
        let mut roots = self.link.conversation.roots().folders.iter();
        roots.find(|root| Path::new(root) == Path::new(self.folder()))
    }

    /// The folders that a claiming tab may read in, the best first.
    pub fn readable_folders(&self) -> Vec<Readable> {
        if self.id.is_remote() {
            return Vec::new();
        }
        let SessionHello {
            cwd,
            flags,
            env,
            terminal,
            ..
        } = &self.link.hello;
        let has_entered = |tree: &&Project| {
            tree.repository.is_some()
                && self.folder() != cwd
                && !Path::new(cwd).starts_with(&tree.root)
        };
        let entered = self.project().filter(has_entered).map(|tree| &tree.root);
        let named = flags.project.as_ref();
        let outside = named.filter(|named| !Path::new(cwd).starts_with(named));
        let elsewhere = self.root().or(entered).or(outside);
        let own = Readable {
            path: elsewhere.unwrap_or(cwd).clone(),
            is_chosen: *terminal,
        };
        let chosen = named.into_iter().chain(env.get("CLAUDE_PROJECT_DIR"));
        let chosen = chosen.map(|path| Readable {
            path: path.clone(),
            is_chosen: true,
        });
        [own].into_iter().chain(chosen).collect()
    }

    /// The same, narrowed to a page's project. `None` if the session works outside that.
    pub fn readable_folders_in(&self, project: &Project) -> Option<Vec<Readable>> {
        let is_its = self.scope.project().is_some_and(|own| own.owns(project));
        let narrowed = |folder: Readable| match Path::new(&project.root).starts_with(&folder.path) {
            true => Some(Readable {
                path: project.root.clone(),
                is_chosen: true,
            }),
            false => {
                (is_its && Path::new(&folder.path).starts_with(&project.root)).then_some(folder)
            }
        };
        let folders = Vec::from_iter(self.readable_folders().into_iter().filter_map(narrowed));
        (!folders.is_empty() || self.id.is_remote()).then_some(folders)
    }

    /// The name of its machine, if that is another.
    pub fn machine(&self) -> Option<String> {
        Some(self.scope.machine.as_ref()?.name.clone())
    }

    /// Its project, on whichever machine.
    pub fn project(&self) -> Option<&Project> {
        self.scope.location.as_ref()?.project.as_ref()
    }

    /// What pages and `tabmux status` are told of it.
    pub fn view(&self) -> SessionView {
        SessionView {
            id: self.link.hello.id.clone(),
            cwd: self.link.hello.cwd.clone(),
            pid: self.link.hello.pid,
            started_at: timestamp(Duration::from_millis(self.link.hello.started_at)),
            agent: self.link.conversation.agent().map(|a| AgentName {
                name: a.name.clone(),
                version: a.version.clone(),
            }),
            last_agent_call_at: self.last_call.map(timestamp),
            host: self.host.clone().unwrap_or_default(),
            machine: self.machine(),
        }
    }
}
