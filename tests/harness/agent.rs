use std::collections::{HashMap, VecDeque};
use std::io::{BufRead, BufReader, Write};
use std::process::{Child, Command, Stdio};
use std::sync::mpsc::{Receiver, sync_channel};

use super::*;

pub const LATEST: &str = "2026-07-28";
pub const REVISIONS: [&str; 5] = [
    "2024-11-05",
    "2025-03-26",
    "2025-06-18",
    "2025-11-25",
    LATEST,
];
const LIST_CHANGED: &str = "notifications/tools/list_changed";

/// An MCP client on a real shim. It reads only while a test waits for something.
pub struct Agent {
    pub shim: Child,
    pub revision: &'static str,
    pub name: &'static str,
    /// What has been read and not yet taken, each with its line as it came.
    pub inbox: VecDeque<(Value, String)>,
    lines: Receiver<String>,
    /// The method and revision of each request, to check its answer by.
    asked: HashMap<String, (String, String)>,
    last_id: u64,
}

impl Agent {
    pub fn spawn(command: &mut Command) -> Self {
        let mut shim = command
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()
            .unwrap();
        let (stdout, (sender, lines)) =
            (BufReader::new(shim.stdout.take().unwrap()), sync_channel(0));
        std::thread::spawn(move || {
            stdout
                .lines()
                .map_while(Result::ok)
                .try_for_each(|line| sender.send(line))
        });
        Self {
            shim,
            revision: "2025-11-25",
            name: "test-agent",
            inbox: VecDeque::new(),
            lines,
            asked: HashMap::new(),
            last_id: 0,
        }
    }

    /// Opens as an agent of that revision does, and listens for list changes.
    pub fn speaking(mut self, revision: &'static str) -> Self {
        self.revision = revision;
        if revision == LATEST {
            self.request("server/discover", json!({}));
            self.send_as(
                "listen".into(),
                "subscriptions/listen",
                json!({ "notifications": { "toolsListChanged": true } }),
            );
            self.notification("notifications/subscriptions/acknowledged");
        } else {
            self.initialize(json!({ "elicitation": {} }));
        }
        self
    }

    pub fn initialize(&mut self, capabilities: Value) -> Value {
        let client = json!({ "name": self.name, "version": "1.0" });
        let params = json!({ "protocolVersion": self.revision, "capabilities": capabilities, "clientInfo": client });
        let answer = self.request("initialize", params);
        self.write(json!({ "jsonrpc": "2.0", "method": "notifications/initialized" }));
        answer["result"].clone()
    }

    pub fn write_bytes(&mut self, bytes: impl AsRef<[u8]>) {
        self.shim
            .stdin
            .as_ref()
            .unwrap()
            .write_all(bytes.as_ref())
            .unwrap();
    }

    pub fn write(&mut self, message: Value) {
        self.write_bytes(format!("{message}\n"));
    }

    /// A request as this agent's revision has it.
    pub fn compose(&mut self, id: Value, method: &str, mut params: Value) -> Value {
        const VERSION: &str = "io.modelcontextprotocol/protocolVersion";
        if self.revision == LATEST && params["_meta"][VERSION].is_null() {
            params["_meta"][VERSION] = LATEST.into();
            params["_meta"]["io.modelcontextprotocol/clientCapabilities"] =
                json!({ "elicitation": {} });
            params["_meta"]["io.modelcontextprotocol/clientInfo"] =
                json!({ "name": self.name, "version": "1.0" });
        }
        let is_latest = method == "server/discover" || params["_meta"][VERSION].is_string();
        self.asked.insert(
            id.to_string(),
            (
                method.to_owned(),
                if is_latest { LATEST } else { self.revision }.to_owned(),
            ),
        );
        json!({ "jsonrpc": "2.0", "id": id, "method": method, "params": params })
    }

    pub fn send_as(&mut self, id: Value, method: &str, params: Value) -> Value {
        let request = self.compose(id.clone(), method, params);
        self.write(request);
        id
    }

    pub fn send(&mut self, method: &str, params: Value) -> Value {
        self.last_id += 1;
        self.send_as(self.last_id.into(), method, params)
    }

    pub fn request(&mut self, method: &str, params: Value) -> Value {
        let id = self.send(method, params);
        self.answer(&id)
    }

    /// The first message that is `wanted`, with its line.
    #[track_caller]
    pub fn take(&mut self, wanted: impl Fn(&Value) -> bool) -> (Value, String) {
        let mut found = self.inbox.iter().position(|(message, _)| wanted(message));
        while found.is_none() {
            let line = self
                .lines
                .recv_timeout(PATIENCE)
                .unwrap_or_else(|why| panic!("{why}; unread: {:?}", self.inbox));
            let message: Value = serde_json::from_str(&line).unwrap();
            for message in message
                .as_array()
                .map_or(std::slice::from_ref(&message), Vec::as_slice)
            {
                let asked = self
                    .asked
                    .get(&message["id"].to_string())
                    .filter(|_| message.get("method").is_none());
                crate::check_message(
                    asked.map_or(self.revision, |(_, revision)| revision),
                    asked.map(|(m, _)| &**m),
                    message,
                );
            }
            found = wanted(&message).then_some(self.inbox.len());
            self.inbox.push_back((message, line));
        }
        self.inbox.remove(found.unwrap()).unwrap()
    }

    #[track_caller]
    pub fn next(&mut self) -> Value {
        self.take(|message| message["method"] != LIST_CHANGED).0
    }

    #[track_caller]
    pub fn answer(&mut self, id: &Value) -> Value {
        self.answer_line(id).0
    }

    #[track_caller]
    pub fn answer_line(&mut self, id: &Value) -> (Value, String) {
        self.take(|message| message["id"] == *id && message.get("method").is_none())
    }

    #[track_caller]
    pub fn notification(&mut self, method: &str) -> Value {
        self.take(|message| message["method"] == method).0
    }

    #[track_caller]
    pub fn list_changed(&mut self) -> Value {
        self.notification(LIST_CHANGED)
    }

    /// Everything that the broker had for this agent before a round trip that is no tool call.
    pub fn unread(&mut self) -> Vec<Value> {
        self.request("server/discover", json!({}));
        self.inbox.drain(..).map(|(message, _)| message).collect()
    }

    #[track_caller]
    pub fn assert_only_list_changes_unread(&mut self) {
        let unread: Vec<_> = self
            .unread()
            .into_iter()
            .filter(|message| message["method"] != LIST_CHANGED)
            .collect();
        assert_eq!(unread, [] as [Value; 0]);
    }

    pub fn tools(&mut self) -> Value {
        self.request("tools/list", json!({}))["result"]["tools"].take()
    }

    /// The listed tools after the four that are always there, and the seven of a session's own tab.
    pub fn offered_tools(&mut self) -> Value {
        let tools = self.tools();
        let names = column(&tools, "name");
        assert_eq!(
            names[..4],
            [
                "client_status",
                "list_client_tools",
                "call_client_tool",
                "read_client_tool"
            ]
        );
        let mut offered = items(&tools).to_vec();
        // Cellucid's built-in tool comes before them, and another machine's sessions have only the last two.
        for listed in [&OWN_TAB_TOOLS[..], &OWN_TAB_TOOLS[7..]] {
            if let Some(first) = names
                .windows(listed.len())
                .take(6)
                .position(|it| it == listed)
            {
                offered.drain(first..first + listed.len());
            }
        }
        offered.split_off(4).into()
    }

    /// Their names.
    pub fn offered(&mut self) -> Vec<String> {
        column(&self.offered_tools(), "name")
    }

    pub fn start(&mut self, tool: &str, args: Value) -> Value {
        self.send("tools/call", json!({ "name": tool, "arguments": args }))
    }

    /// Starts a call whose progress token is "token".
    pub fn start_watched(&mut self, tool: &str, args: Value) -> Value {
        self.send(
            "tools/call",
            json!({ "name": tool, "arguments": args, "_meta": { "progressToken": "token" } }),
        )
    }

    pub fn start_in(&mut self, client: &str, tool: &str) -> Value {
        self.start(
            "call_client_tool",
            json!({ "name": tool, "client": client }),
        )
    }

    pub fn cancel(&mut self, id: &Value) {
        self.write(json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": id } }));
    }

    /// The text of a call that succeeded.
    #[track_caller]
    pub fn text(&mut self, id: &Value) -> String {
        text_of(&self.answer(id))
    }

    /// The text of a call that ended in a tool error.
    #[track_caller]
    pub fn error(&mut self, id: &Value) -> String {
        error_of(&self.answer(id))
    }

    #[track_caller]
    pub fn call(&mut self, tool: &str, args: Value) -> String {
        let id = self.start(tool, args);
        self.text(&id)
    }

    #[track_caller]
    pub fn call_failing(&mut self, tool: &str, args: Value) -> String {
        let id = self.start(tool, args);
        self.error(&id)
    }

    pub fn status(&mut self) -> Value {
        serde_json::from_str(&self.call("client_status", json!({}))).unwrap()
    }

    pub fn id(&mut self) -> String {
        self.status()["session"]["id"].as_str().unwrap().to_owned()
    }

    pub fn port(&mut self) -> u16 {
        self.status()["port"].as_u64().expect("a port") as u16
    }
}

impl Drop for Agent {
    fn drop(&mut self) {
        let _ = self.shim.kill();
        let _ = self.shim.wait();
    }
}

fn first_text(answer: &Value) -> String {
    answer["result"]["content"][0]["text"]
        .as_str()
        .unwrap_or_else(|| panic!("no text in {answer}"))
        .to_owned()
}

/// What a session with a project lists from its start.
pub const OWN_TAB_TOOLS: [&str; 9] = [
    "page_open",
    "page_act",
    "page_screenshot",
    "page_eval",
    "page_console",
    "page_network",
    "page_text",
    "page_comments",
    "page_reply",
];

#[track_caller]
pub fn text_of(answer: &Value) -> String {
    assert_ne!(answer["result"]["isError"], true, "{answer}");
    first_text(answer)
}

#[track_caller]
pub fn error_of(answer: &Value) -> String {
    assert_eq!(answer["result"]["isError"], true, "{answer}");
    first_text(answer)
}
