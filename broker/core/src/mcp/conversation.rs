//! One agent's lines, and the answers that settle them.

use std::collections::{BTreeMap, VecDeque};

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use tabmux_proto::frame::{CLIPPED_END, Seq};

use super::content;
use super::envelope::Envelope;
use super::line::{Hole, Line};
use super::list::{Listing, Renderer};
use super::messages::{Agent, Completed, Elicited, ToolList};
use super::revision::Revision;
use super::roots::Roots;
use super::rpc::{self, Error, Message};
use crate::json::{self, Args};
use crate::model::{CallId, SessionId};
use crate::router::{Answer, MAX_CALLS};
use crate::sentences::{self, Briefing};
use crate::tool::ToolResult;

/// Agents drop the connection from 10 MiB.
const MAX_OUTPUT: usize = 8 << 20;
/// Room for what surrounds one answer, or for an error in its place.
const ENVELOPE: usize = 2 << 10;
/// A line that has outlived this many brokers may be what kills them.
const MAX_BROKERS: u8 = 3;
pub(super) const MAX_LISTENS: usize = 32;

/// A request's place in the agent's input: its line, and its position in a batch.
pub type Ticket = (Seq, u32);

/// What a line needs from the engine.
pub enum Action {
    /// To be answered with [`Conversation::list`].
    List(Reply),
    /// To be answered with [`Conversation::finish`].
    Call {
        reply: Reply,
        name: String,
        args: Args,
        seen: bool,
        /// If this repeats a call that was answered with a question: that question's state, and its answer.
        retry: Option<(String, Answer)>,
    },
    /// The agent cancelled the request with this id.
    Cancel(Box<RawValue>),
    /// The person answered the question with this id in the agent.
    Answer(String, Answer),
    /// The agent has said who it is, or which thread it is in.
    Introduced,
    /// The agent now listens for list changes, and may have missed one.
    Announce,
    /// The agent's roots may be other than is known.
    RootsChanged,
    /// The folders that are its roots, or `None` if it would not say.
    Roots(Option<Vec<String>>),
}

impl Action {
    /// Whether it must wait while the session's project is being looked up.
    pub fn needs_project(&self) -> bool {
        matches!(
            self,
            Self::Call { .. } | Self::RootsChanged | Self::Roots(_)
        )
    }
}

/// A line for the agent, if `text` is not empty, and the line of its own that this settles, or 0.
pub struct Output {
    pub settles: Seq,
    pub text: Line,
}

/// This module's part of a checkpoint. Later releases must read it, so only add fields.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    pub(super) handshake: Option<Revision>,
    pub(super) agent: Option<Agent>,
    pub(super) elicits: bool,
    /// The ids of the listens that want list changes.
    pub(super) listens: Vec<Box<RawValue>>,
    /// A digest of the list that the agent last got or was told to get, and that list's revision.
    pub(super) listed: Option<(Revision, String)>,
    /// The ids of our elicitations that are open.
    pub(super) questions: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(super) thread: Option<String>,
    #[serde(skip_serializing_if = "Roots::is_unused")]
    pub(super) roots: Roots,
}

impl Memory {
    /// Within the limits that an agent is held to, for a checkpoint that may be forged.
    pub fn bounded(mut self) -> Self {
        self.agent = self.agent.map(Agent::labelled);
        self.thread = None;
        self.roots.folders.clear();
        self.listens.truncate(MAX_LISTENS);
        self.questions.truncate(MAX_CALLS);
        self
    }
}

/// The state of MCP in one session.
#[derive(Default)]
pub struct Conversation {
    pub(super) memory: Memory,
    pub(super) memory_changed: bool,
    pub(super) briefing: Briefing,
    /// The id of our `roots/list` that is open.
    pub(super) roots_request: Option<String>,
    /// What the line that is being read has given rise to.
    pub(super) actions: Vec<Action>,
    batches: BTreeMap<Seq, Batch>,
    batched_bytes: usize,
    /// The ids that lines which have arrived, but are not read yet, will cancel.
    coming_cancels: BTreeMap<Seq, Vec<Box<RawValue>>>,
    output: VecDeque<Output>,
}

/// The right to answer one request. Answering uses it up, so no request is answered twice.
pub struct Reply {
    pub ticket: Ticket,
    pub id: Box<RawValue>,
    pub(super) revision: Revision,
    /// Its agent can show the person a form.
    pub(super) elicits: bool,
    /// Its agent has roots, and can be asked for them only in the answer to this.
    pub(super) can_ask_roots: bool,
    pub(super) progress_token: Option<Box<RawValue>>,
    pub(super) progress: Option<f64>,
    /// What the person is being asked, and the id of our elicitation.
    pub(super) question: Option<(String, String)>,
}

impl Reply {
    /// The id of the call that it answers.
    pub fn call_id(&self, session: SessionId) -> CallId {
        let (line, index) = self.ticket;
        CallId {
            session,
            line,
            index,
        }
    }

    /// The answer to a call that failed: a tool error, or else a refusal, as for a tool that does not exist.
    pub fn failure(&self, sentence: &str, is_refusal: bool) -> Line {
        if is_refusal {
            rpc::error(Some(&self.id), Error::new(rpc::BAD_PARAMS, sentence))
        } else {
            content::render(&self.id, &ToolResult::error(sentence), self.revision)
        }
    }

    /// Whether the question with this id is about this request.
    pub fn asks(&self, id: &str) -> bool {
        self.question.as_ref().is_some_and(|(_, own)| own == id)
    }
}

#[derive(Default)]
struct Batch {
    remaining: usize,
    answers: Vec<Line>,
    bytes: usize,
}

impl Conversation {
    pub fn resume(memory: Memory, briefing: Briefing) -> Self {
        let mut conversation = Self {
            memory,
            briefing,
            ..Self::default()
        };
        // The calls behind these died with the last broker.
        for id in conversation.memory.questions.clone() {
            conversation.withdraw(&id);
        }
        conversation
    }

    pub fn agent(&self) -> Option<&Agent> {
        self.memory.agent.as_ref()
    }

    /// The thread that its latest call was made in, if its agent is Codex.
    pub fn codex_thread(&self) -> Option<&str> {
        let is_codex = self
            .agent()
            .is_some_and(|agent| agent.name.starts_with("codex"));
        self.memory.thread.as_deref().filter(|_| is_codex)
    }

    /// Its next call names the thread again.
    pub fn forget_thread(&mut self) {
        self.memory.thread = None;
    }

    pub fn memory(&self) -> &Memory {
        &self.memory
    }

    /// Whether the memory has changed since this was last asked. If so, save it before sending any output.
    pub fn take_memory_changed(&mut self) -> bool {
        std::mem::take(&mut self.memory_changed)
    }

    pub fn next_output(&mut self) -> Option<Output> {
        self.output.pop_front()
    }

    /// The lines that are batches and are answered in part.
    pub fn open_batches(&self) -> impl Iterator<Item = Seq> {
        self.batches.keys().copied()
    }

    /// The size of the answers that wait for the rest of their batches.
    pub fn batched_bytes(&self) -> usize {
        self.batched_bytes
    }

    /// Glances at a line that is waiting behind others, so that a call which it cancels is never
    /// started. If it has the roots, which those others may be waiting for, they are given at once.
    pub fn preview(&mut self, seq: Seq, line: &[u8]) -> Option<Action> {
        let has = |word: &str| memchr::memmem::find(line, word.as_bytes()).is_some();
        if !has("cancelled") && !self.roots_request.as_deref().is_some_and(has) {
            return None;
        }
        let (value, mut roots) = (serde_json::from_slice::<&RawValue>(line).ok()?, None);
        for message in json::parse(value).unwrap_or_else(|| vec![value]) {
            match Message::parse(message.get()) {
                Some(Message::Cancel(id)) => {
                    let ids = self.coming_cancels.entry(seq).or_default();
                    ids.push(id.to_owned());
                }
                Some(Message::Answer { id, result }) => {
                    roots = self.take_roots(&id, result).or(roots);
                }
                _ => {}
            }
        }
        roots
    }

    /// Whether a line that is waiting cancels this request.
    pub fn is_withdrawn(&self, reply: &Reply) -> bool {
        self.coming_cancels
            .values()
            .flatten()
            .any(|id| rpc::same_id(id, &reply.id))
    }

    /// Reads a line, which `brokers` earlier brokers may have acted on.
    pub fn receive(&mut self, seq: Seq, brokers: u8, line: &[u8]) -> Vec<Action> {
        self.coming_cancels.remove(&seq);
        let text = line
            .strip_prefix("\u{feff}".as_bytes())
            .unwrap_or(line)
            .trim_ascii();
        // Past `MAX_BROKERS`, even reading the line to refuse it was followed by a crash.
        let messages = if text.is_empty() || brokers > MAX_BROKERS {
            Ok(vec![Message::Ignored])
        } else {
            self.split(seq, text)
        };
        match messages {
            Ok(messages) => {
                for (index, message) in (0..).zip(messages) {
                    self.take((seq, index), message, brokers);
                }
            }
            Err(error) => self.reject((seq, 0), None, error),
        }
        std::mem::take(&mut self.actions)
    }

    fn take(&mut self, ticket: Ticket, message: Message, brokers: u8) {
        match message {
            Message::Request { id, .. } if brokers == MAX_BROKERS => {
                return self.reject(
                    ticket,
                    Some(id),
                    Error::new(rpc::INTERNAL, sentences::OUTLIVED_BROKERS),
                );
            }
            Message::Request { id, method, params } => {
                return match self.serve(ticket, id, &method, params, brokers > 0) {
                    Ok(action) => self.actions.extend(action),
                    Err(error) => self.reject(ticket, Some(id), error),
                };
            }
            Message::Invalid { id, reason } => {
                return self.reject(ticket, id, Error::new(rpc::NOT_A_REQUEST, reason));
            }
            Message::Cancel(id) => {
                self.memory_changed |= self
                    .memory
                    .listens
                    .extract_if(.., |listen| rpc::same_id(listen, id))
                    .count()
                    > 0;
                self.actions.push(Action::Cancel(id.to_owned()));
            }
            Message::RootsChanged => self.note_roots_changed(),
            Message::Answer { id, result } => {
                if let Some(roots) = self.take_roots(&id, result) {
                    self.actions.push(roots);
                } else if self.forget_question(&id) {
                    let answer = Elicited::answer(result.and_then(json::parse));
                    self.actions.push(Action::Answer(id, answer));
                }
            }
            Message::Ignored => {}
        }
        self.conclude(ticket, None);
    }

    /// Refuses a line that was too long, given its two ends.
    pub fn receive_clipped(&mut self, seq: Seq, ends: &[u8]) {
        let (head, tail) = ends.split_at(CLIPPED_END.min(ends.len()));
        let id = rpc::id_of_clipped(head, tail);
        self.reject(
            (seq, 0),
            id.as_deref(),
            Error::new(rpc::NOT_A_REQUEST, sentences::LINE_TOO_LONG),
        );
    }

    fn split<'a>(&mut self, seq: Seq, text: &'a [u8]) -> Result<Vec<Message<'a>>, Error> {
        let not_json = |why: &dyn std::fmt::Display| {
            Error::new(rpc::NOT_JSON, format!("The line is not JSON: {why}."))
        };
        let text = str::from_utf8(text).map_err(|error| not_json(&error))?;
        if let Some(message) = Message::parse(text) {
            return Ok(vec![message]);
        }
        let value: &RawValue = serde_json::from_str(text).map_err(|error| not_json(&error))?;
        let refuse = |reason| Err(Error::new(rpc::NOT_A_REQUEST, reason));
        match json::parse::<Vec<&RawValue>>(value) {
            None => refuse("A message must be an object."),
            Some(_) if self.memory.handshake != Some(Revision::March2025) => {
                refuse("Only MCP 2025-03-26 has batches.")
            }
            Some(batch) if !(1..=MAX_CALLS).contains(&batch.len()) => {
                refuse("A batch holds 1 to 1,024 messages.")
            }
            Some(batch) => {
                self.batches.insert(
                    seq,
                    Batch {
                        remaining: batch.len(),
                        ..Batch::default()
                    },
                );
                let invalid = || Message::Invalid {
                    id: None,
                    reason: rpc::NOT_A_MESSAGE,
                };
                Ok(batch
                    .into_iter()
                    .map(|message| Message::parse(message.get()).unwrap_or_else(invalid))
                    .collect())
            }
        }
    }

    /// Answers `tools/list`.
    pub fn list(&mut self, reply: Reply, listing: &Listing, renderer: &mut Renderer) {
        let rendered = renderer.render(listing, reply.revision);
        if rendered.tools.len() > self.room(reply.ticket) {
            return self.reject(
                reply.ticket,
                Some(&reply.id),
                Error::new(rpc::INTERNAL, sentences::BATCH_TOO_LARGE),
            );
        }
        self.note_listed(reply.revision, rendered.digest);
        self.memory_changed = true;
        let result = Completed::uncached(reply.revision, ToolList { tools: Hole });
        self.conclude(
            reply.ticket,
            Some(rpc::result(&reply.id, &result, Some(rendered.tools))),
        );
    }

    /// What a call's result must fit in: `most` bytes, or what a line has room for if that is less.
    pub fn envelope(&self, reply: &Reply, most: usize) -> Envelope {
        Envelope {
            id: reply.id.clone(),
            revision: reply.revision,
            room: self.room(reply.ticket).min(most).max(ENVELOPE / 2),
        }
    }

    /// Ends a call with this answer. One that was cancelled gets none.
    pub fn finish(&mut self, mut reply: Reply, answer: Option<Line>) {
        self.drop_question(&mut reply);
        self.conclude(reply.ticket, answer);
    }

    fn room(&self, (seq, _): Ticket) -> usize {
        MAX_OUTPUT.saturating_sub(
            self.batches
                .get(&seq)
                .map_or(ENVELOPE, |batch| batch.bytes + batch.remaining * ENVELOPE),
        )
    }

    fn reject(&mut self, ticket: Ticket, id: Option<&RawValue>, error: Error) {
        // Revisions before 2025-11-25 follow JSON-RPC, where an id that can't be read is null.
        let null = self
            .memory
            .handshake
            .is_some_and(|revision| revision < Revision::November2025);
        self.conclude(
            ticket,
            Some(rpc::error(id.or(null.then_some(RawValue::NULL)), error)),
        );
    }

    /// Ends one message of a line, and with the last one settles the line.
    pub(super) fn conclude(&mut self, (seq, _): Ticket, answer: Option<Line>) {
        let Some(batch) = self.batches.get_mut(&seq) else {
            return self.send(seq, answer.unwrap_or_default());
        };
        let size = answer.as_ref().map_or(0, Line::size);
        batch.bytes += size;
        self.batched_bytes += size;
        batch.answers.extend(answer);
        batch.remaining -= 1;
        if batch.remaining == 0 {
            self.batched_bytes -= batch.bytes;
            let answers = self.batches.remove(&seq).unwrap_or_default().answers;
            self.send(seq, Line::batch(answers));
        }
    }

    pub(super) fn send(&mut self, settles: Seq, text: Line) {
        self.output.push_back(Output { settles, text });
    }
}
