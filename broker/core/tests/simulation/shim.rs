//! A shim and its agent: the lines that they send, and the checks on each answer.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use bytes::Bytes;
use serde_json::{Value, json};
use tabmux_core::model::{CallId, SessionId};
use tabmux_proto::frame::{self, Frame, Seq};
use tabmux_proto::greeting::{Farewell, SessionHello};

use crate::oracle::{App, Intent, OwnTab, Tab};
use crate::projects::Folder;

pub struct Shim {
    pub id: SessionId,
    pub hello: SessionHello,
    /// Where its agent is.
    pub folder: Folder,
    pub checkpoint: Vec<u8>,
    /// When it reached the present broker, if it has.
    pub linked_at: Option<Duration>,
    pub intent: Intent,
    pub own_tab: OwnTab,
    /// The pages' tools in the agent's latest list. It lists again whenever it is told to.
    pub list: Vec<(String, App)>,
    /// It has called a tool, and so is told of every change.
    pub is_active: bool,
    /// The calls that have not ended.
    pub calls: BTreeMap<Seq, Call>,
    /// The questions that it was put and has not answered, the latest last.
    pub questions: Vec<Question>,
    /// Those that the person said yes to, and whether for the rest of the session.
    agreed: Vec<(Question, bool)>,
    /// The unsettled lines, each with how many brokers may have seen it.
    lines: BTreeMap<Seq, (String, u8)>,
    last: Seq,
    /// The present link has carried every line up to this one.
    sent: Seq,
    /// Bytes from the broker that are not yet a whole frame.
    unread: Vec<u8>,
}

/// A call of a page's tool.
#[derive(Default)]
pub struct Call {
    pub name: String,
    /// The tab that it names.
    pub client: Option<Tab>,
    /// Where its agent has been since.
    pub folders: BTreeSet<Folder>,
    pub is_cancelled: bool,
    /// It is a write, and has started somewhere.
    pub has_written: bool,
    /// The page that was last sent it, or asked about it.
    pub holder: Option<usize>,
}

/// May this call run this tool in this tab?
pub struct Question {
    id: Value,
    line: Seq,
    tab: Tab,
    tool: String,
}

/// What an agent learns that matters beyond its own session.
pub enum News {
    List,
    Client(String, Tab),
    Question(Seq, Tab),
    Result,
}

impl Shim {
    pub fn new(id: SessionId, folder: Folder, hello: SessionHello) -> Self {
        let mut shim = Self {
            id,
            hello: SessionHello {
                id: id.to_string(),
                cwd: folder.to_owned(),
                ..hello
            },
            folder,
            checkpoint: Vec::new(),
            linked_at: None,
            intent: Intent::default(),
            own_tab: OwnTab::default(),
            list: Vec::new(),
            is_active: false,
            calls: BTreeMap::new(),
            questions: Vec::new(),
            agreed: Vec::new(),
            lines: BTreeMap::new(),
            last: 0,
            sent: 0,
            unread: Vec::new(),
        };
        let capabilities = json!({ "elicitation": {} });
        let params = json!({ "protocolVersion": "2025-11-25", "capabilities": capabilities });
        shim.request("initialize", params);
        shim
    }

    pub fn enter(&mut self, folder: Folder) {
        trace!("{} enters {folder}", self.id);
        self.folder = folder;
        self.own_tab = OwnTab::default();
        for call in self.calls.values_mut() {
            call.folders.insert(folder);
        }
    }

    pub fn next_line(&self) -> Seq {
        self.last + 1
    }

    pub fn is_settled(&self) -> bool {
        self.lines.is_empty()
    }

    pub fn ask_for_list(&mut self) {
        self.request("tools/list", json!({}));
    }

    pub fn ask_for_status(&mut self) {
        self.is_active = true;
        self.request("tools/call", json!({ "name": "client_status" }));
    }

    /// Each call carries its own id as an argument, which a page gives back as the result.
    pub fn call(&mut self, name: &str, client: Option<(&String, &Tab)>) -> Seq {
        let line = self.next_line();
        let mut params = json!({ "name": name, "arguments": { "echo": self.call_id(line) } });
        if let Some((id, _)) = client {
            params["client"] = json!(id);
            params = json!({ "name": "call_client_tool", "arguments": params });
        }
        self.request("tools/call", params);
        self.is_active = true;
        self.own_tab.called(line, client.map(|(_, tab)| tab));
        self.intent.called(
            line,
            name,
            client.map(|(_, tab)| tab),
            name.contains("read"),
        );
        self.calls.insert(
            line,
            Call {
                name: name.to_owned(),
                client: client.map(|(_, tab)| tab.clone()),
                folders: [self.folder].into(),
                ..Call::default()
            },
        );
        line
    }

    pub fn cancel(&mut self, line: Seq) {
        self.calls.get_mut(&line).unwrap().is_cancelled = true;
        let params = json!({ "requestId": line });
        self.write(
            json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": params }),
        );
    }

    /// Answers the latest question.
    pub fn answer(&mut self, is_yes: bool, remember: bool) {
        let question = self.questions.pop().unwrap();
        let action = if is_yes { "accept" } else { "decline" };
        let result = json!({ "action": action, "content": { "remember": remember } });
        self.write(json!({ "jsonrpc": "2.0", "id": question.id, "result": result }));
        if is_yes {
            self.agreed.push((question, remember));
        }
    }

    pub fn has_agreed(&self, line: Seq, tab: &str, tool: &str) -> bool {
        self.agreed.iter().any(|(question, is_for_good)| {
            (question.line == line || *is_for_good) && question.tab == tab && question.tool == tool
        })
    }

    pub fn call_id(&self, line: Seq) -> CallId {
        CallId {
            session: self.id,
            line,
            index: 0,
        }
    }

    /// A request's id is the number of its line.
    fn request(&mut self, method: &str, params: Value) {
        self.write(
            json!({ "jsonrpc": "2.0", "id": self.next_line(), "method": method, "params": params }),
        );
    }

    fn write(&mut self, message: Value) {
        self.last += 1;
        self.lines.insert(self.last, (message.to_string(), 0));
    }

    /// The bodies of the frames that the present link has yet to carry.
    pub fn take_unsent(&mut self) -> Vec<Bytes> {
        let mut bodies = Vec::new();
        if self.linked_at.is_some() {
            for (&seq, &(ref text, times_seen)) in self.lines.range(self.sent + 1..) {
                trace!("{} > {text}, seen {times_seen} times", self.id);
                let frame = Frame::Line {
                    seq,
                    times_seen,
                    text: text.as_bytes(),
                };
                bodies.push(Bytes::from(frame.encode()).slice(4..));
            }
            self.sent = self.last;
        }
        bodies
    }

    /// Without a farewell, the broker may have acted on any line that was sent to it.
    pub fn lose_link(&mut self, farewell: Option<Farewell>) {
        for (seq, (_, times_seen)) in self.lines.range_mut(..=self.sent) {
            *times_seen = match &farewell {
                Some(farewell) => (*times_seen).max(farewell.seen.contains(seq).into()),
                None => *times_seen + 1,
            };
        }
        (self.linked_at, self.sent) = (None, 0);
    }

    pub fn receive(&mut self, bytes: &[u8]) -> Vec<News> {
        self.unread.extend_from_slice(bytes);
        let mut news = Vec::new();
        while let Ok(body) = frame::read_body(&mut &self.unread[..]) {
            self.unread.drain(..4 + body.len());
            let frame = Frame::decode(&body).unwrap();
            if let Frame::Output { text, .. } | Frame::Checkpoint(text) | Frame::Farewell(text) =
                frame
            {
                trace!("{} < {}", self.id, String::from_utf8_lossy(text).trim_end());
            }
            match frame {
                Frame::Checkpoint(state) => self.checkpoint = state.to_vec(),
                Frame::Farewell(json) => {
                    self.lose_link(Some(serde_json::from_slice(json).unwrap()))
                }
                Frame::Output { settles: 0, text } => {
                    self.hear(serde_json::from_slice(text).unwrap(), &mut news)
                }
                Frame::Output { settles, text } => self.settle(settles, text, &mut news),
                other => panic!("a shim was sent {other:?}"),
            }
        }
        news
    }

    fn hear(&mut self, mut message: Value, news: &mut Vec<News>) {
        match message["method"].as_str().unwrap() {
            "notifications/tools/list_changed" => self.ask_for_list(),
            "notifications/cancelled" => {}
            "elicitation/create" => {
                let text = message["params"]["message"].as_str().unwrap();
                let [tool, tab, call] = ["Tool: ", "Tab: ", "\"echo\": "].map(|key| {
                    let (_, rest) = text.split_once(key).unwrap();
                    rest.split('"').nth(1).unwrap().to_owned()
                });
                let line = CallId::parse(&call).unwrap().line;
                news.push(News::Question(line, tab.clone()));
                self.questions.push(Question {
                    id: message["id"].take(),
                    line,
                    tab,
                    tool,
                });
            }
            other => panic!("an agent was sent {other}"),
        }
    }

    fn settle(&mut self, line: Seq, text: &[u8], news: &mut Vec<News>) {
        let id = self.call_id(line);
        assert!(self.lines.remove(&line).is_some(), "{id} ended twice");
        self.intent.ended(line);
        let call = self.calls.remove(&line);
        if text.is_empty() {
            return assert!(
                call.is_none_or(|call| call.is_cancelled),
                "{id} got no answer"
            );
        }
        let answer: Value = serde_json::from_slice(text).unwrap();
        assert_eq!(answer["id"], line, "{id} was settled by another's answer");
        let result = &answer["result"];
        let said = result["content"][0]["text"]
            .as_str()
            .or(answer["error"]["message"].as_str());
        match (call, said) {
            (Some(call), Some(said)) if result.is_null() || result["isError"] == true => {
                let is_honest = said.starts_with("Outcome unknown") || !call.has_written;
                assert!(is_honest, "{id} ran, and is said not to have: {said}");
            }
            (Some(_), _) => {
                assert_eq!(
                    said,
                    Some(&*id.to_string()),
                    "{id} got a result that crossed from elsewhere"
                );
                news.push(News::Result);
            }
            (None, Some(status)) => {
                let status: Value = serde_json::from_str(status).unwrap();
                for client in status["clients"].as_array().unwrap() {
                    let [id, tab] =
                        ["id", "title"].map(|key| client[key].as_str().unwrap().to_owned());
                    news.push(News::Client(id, tab));
                }
            }
            (None, None) => {
                if let Some(tools) = result["tools"].as_array() {
                    self.read_list(tools);
                    news.push(News::List);
                }
            }
        }
    }

    fn read_list(&mut self, tools: &[Value]) {
        self.list.clear();
        for tool in tools {
            let [name, description] =
                ["name", "description"].map(|key| tool[key].as_str().unwrap());
            if let Some((_, app)) = description.split_once(crate::page::OWNER) {
                self.intent.shown(name, app);
                self.list.push((name.to_owned(), app.to_owned()));
            }
        }
    }
}
