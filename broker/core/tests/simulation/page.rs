//! A page in a tab, which speaks the hub's protocol, rawgrid's or the relay's.

use std::collections::{BTreeMap, VecDeque};

use serde_json::{Value, json};
use tabmux_core::model::{CallId, SessionId, SocketId};

use crate::oracle::{App, Tab};
use crate::projects::{DEV_SERVERS, Source};

/// Every app has the same tools, so that names collide.
pub const TOOLS: [&str; 2] = ["read", "write"];
/// In a tool's description, this comes before its app.
pub const OWNER: &str = "Belongs to ";

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Hub,
    Rawgrid,
    Relay,
}

/// Whom the person has a tab serve.
#[derive(Clone, Copy, PartialEq)]
pub enum Choice {
    All,
    One(SessionId),
    Nobody,
}

pub struct Page {
    pub number: usize,
    pub kind: Kind,
    pub origin: &'static str,
    /// Set for a dev server's page, at the latest when it connects or the servers change.
    pub source: Option<Source>,
    pub choice: Choice,
    pub socket: Option<SocketId>,
    /// The broker has taken its tools, on its present socket.
    pub is_serving: bool,
    /// What it has yet to say about its calls.
    pub outbox: VecDeque<Value>,
    /// The calls that it has been sent since it loaded.
    calls: BTreeMap<CallId, Job>,
    loads: u32,
}

struct Job {
    is_write: bool,
    echo: Value,
    stage: Stage,
}

#[derive(PartialEq)]
enum Stage {
    Offered,
    Running,
    Done,
}

/// What a message from the broker has brought about.
pub enum Deed {
    Handed {
        call: CallId,
        tool: String,
    },
    Recalled(CallId),
    Started {
        call: CallId,
        is_write: bool,
    },
    Claimed(SessionId),
    Resumed(SessionId),
    /// The page shows its id, which the person can give to any agent.
    Named(String),
}

impl Page {
    pub fn new(number: usize, kind: Kind, origin: &'static str, choice: Choice) -> Self {
        Self {
            number,
            kind,
            origin,
            source: None,
            choice,
            socket: None,
            is_serving: false,
            outbox: VecDeque::new(),
            calls: BTreeMap::new(),
            loads: 0,
        }
    }

    pub fn is_dev_servers(&self) -> bool {
        DEV_SERVERS.contains(&self.origin)
    }

    /// The hub's pages and the relay's are one app if they have one origin.
    pub fn app(&self) -> App {
        match self.kind {
            _ if self.is_dev_servers() => "the repository's".to_owned(),
            Kind::Rawgrid => format!("rawgrid at {}", self.origin),
            Kind::Hub | Kind::Relay => self.origin.to_owned(),
        }
    }

    /// rawgrid's pages can't say which tab they are, so those that claim one session count as one.
    pub fn tab(&self) -> Tab {
        match (self.kind, self.choice) {
            (Kind::Rawgrid, Choice::One(session)) => format!("{} for {session}", self.app()),
            _ => format!("page {}", self.number),
        }
    }

    /// The messages that offer its tools. `takeover` is a session that the person has just chosen.
    pub fn registration(&self, takeover: Option<SessionId>) -> Vec<Value> {
        let description = format!("{OWNER}{}", self.app());
        let tools = TOOLS.map(|name| {
            json!({
                "name": name,
                "description": description,
                "inputSchema": { "type": "object" },
                "annotations": { "readOnlyHint": name == "read" },
            })
        });
        let tab = self.tab();
        let mut register =
            json!({ "type": "register", "client": { "title": tab }, "tools": tools });
        match self.kind {
            Kind::Rawgrid => return vec![register],
            Kind::Relay => {
                let hello =
                    json!({ "type": "hello", "tabId": tab, "origin": self.origin, "title": tab });
                return vec![hello, json!({ "type": "tools/list", "tools": tools })];
            }
            Kind::Hub => {}
        }
        register["tab"] = json!(tab);
        register["instance"] = json!(self.loads.to_string());
        match (takeover, self.choice) {
            (Some(session), held) => {
                register["id"] = json!("takeover");
                register["claim"] = json!(session);
                register["takeover"] = json!(true);
                register["keep"] = json!(matches!(held, Choice::One(_)));
            }
            (None, Choice::One(session)) => {
                register["claim"] = json!(session);
                register["resume"] = json!(true);
            }
            (None, Choice::All) => {}
            (None, Choice::Nobody) => register = json!({ "type": "unregister" }),
        }
        vec![register]
    }

    pub fn receive(&mut self, message: &Value) -> Vec<Deed> {
        let id = message["id"].as_str().or(message["callId"].as_str());
        let is_takeover = id == Some("takeover");
        let session = |id: &Value| id.as_str().map(|id| id.parse::<SessionId>().unwrap());
        let mut deeds = Vec::new();
        match (
            message["type"].as_str().unwrap(),
            id.and_then(CallId::parse),
        ) {
            ("hello", _) if self.kind == Kind::Rawgrid => {
                self.choice = Choice::One(session(&message["session"]["id"]).unwrap());
            }
            ("registered", _) => {
                self.is_serving = true;
                deeds.push(Deed::Named(message["client"].as_str().unwrap().to_owned()));
                match session(&message["claim"]) {
                    Some(session) if is_takeover => {
                        self.choice = Choice::One(session);
                        deeds.push(Deed::Claimed(session));
                    }
                    claim => deeds.extend(claim.map(Deed::Resumed)),
                }
            }
            ("refused", _) if is_takeover && matches!(self.choice, Choice::One(_)) => {}
            ("refused", _) => {
                self.is_serving = false;
                if is_takeover || message["reason"] == "taken" {
                    self.choice = Choice::Nobody;
                }
            }
            ("replaced", _) => {
                (self.is_serving, self.choice) = (false, Choice::Nobody);
                self.calls.retain(|_, job| job.stage == Stage::Done);
            }
            ("call" | "invoke", Some(call)) => {
                let tool = message["tool"]
                    .as_str()
                    .or(message["toolName"].as_str())
                    .unwrap();
                let job = Job {
                    is_write: tool == "write",
                    echo: message["args"]["echo"].clone(),
                    stage: Stage::Offered,
                };
                deeds.push(Deed::Handed {
                    call,
                    tool: tool.to_owned(),
                });
                if self.kind == Kind::Hub {
                    self.calls.entry(call).or_insert(job);
                    self.report(call);
                } else {
                    self.calls.insert(call, job);
                    deeds.extend(self.start(call));
                }
            }
            ("recall", Some(call)) => {
                deeds.push(Deed::Recalled(call));
                self.report(call);
            }
            ("start", Some(call)) => deeds.extend(self.start(call)),
            ("cancel", Some(call)) => self
                .calls
                .retain(|&id, job| id != call || job.stage == Stage::Done),
            _ => {}
        }
        deeds
    }

    fn start(&mut self, call: CallId) -> Option<Deed> {
        let job = self
            .calls
            .get_mut(&call)
            .filter(|job| job.stage == Stage::Offered)?;
        job.stage = Stage::Running;
        Some(Deed::Started {
            call,
            is_write: job.is_write,
        })
    }

    /// Its running calls, and whether each is a write.
    pub fn running(&self) -> impl Iterator<Item = (CallId, bool)> {
        let running = self
            .calls
            .iter()
            .filter(|(_, job)| job.stage == Stage::Running);
        running.map(|(&call, job)| (call, job.is_write))
    }

    pub fn finish(&mut self, call: CallId) {
        self.calls.get_mut(&call).unwrap().stage = Stage::Done;
        if self.socket.is_some() {
            self.report(call);
        }
    }

    /// Says what has become of a call.
    fn report(&mut self, call: CallId) {
        self.outbox.push_back(match self.calls.get(&call) {
            Some(job) if job.stage == Stage::Done => self.result(call, &job.echo),
            // The protocol lets these not say whether they have started.
            Some(_) if self.number.is_multiple_of(2) => json!({ "type": "ack", "id": call }),
            Some(job) => {
                json!({ "type": "ack", "id": call, "started": job.stage == Stage::Running })
            }
            None => json!({ "type": "lost", "id": call }),
        });
    }

    pub fn result(&self, call: CallId, text: &Value) -> Value {
        match self.kind {
            Kind::Relay => {
                let result = json!({ "content": [{ "type": "text", "text": text }] });
                json!({ "type": "result", "callId": call, "result": result })
            }
            Kind::Hub | Kind::Rawgrid => {
                json!({ "type": "result", "id": call, "ok": true, "value": text })
            }
        }
    }

    pub fn lose_socket(&mut self) -> Option<SocketId> {
        self.is_serving = false;
        self.outbox.clear();
        self.socket.take()
    }

    pub fn reload(&mut self) {
        self.loads += 1;
        self.source = None;
        self.calls.clear();
    }
}
