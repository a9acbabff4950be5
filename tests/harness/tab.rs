use std::collections::VecDeque;
use std::net::TcpStream;

use tungstenite::protocol::frame::coding::CloseCode;
use tungstenite::protocol::{CloseFrame, WebSocketConfig};
use tungstenite::{ClientRequestBuilder, Error, HandshakeError, Message, WebSocket};

use super::*;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Kind {
    Rawgrid,
    Hub,
    Relay,
}

impl Kind {
    pub const ALL: [Self; 3] = [Self::Rawgrid, Self::Hub, Self::Relay];
    pub const SHARED: [Self; 2] = [Self::Hub, Self::Relay];
}

pub fn read_tool(name: &str) -> Value {
    json!({ "name": name, "description": "Reads.", "inputSchema": { "type": "object" }, "annotations": { "readOnlyHint": true } })
}

pub fn write_tool(name: &str) -> Value {
    json!({ "name": name, "description": "Writes.", "inputSchema": { "type": "object" } })
}

#[derive(Debug)]
pub struct Call {
    pub id: Value,
    pub tool: String,
    pub args: Value,
    /// The message as it came.
    pub text: String,
}

/// A page on a real WebSocket, speaking any of the three protocols.
pub struct Tab {
    pub kind: Kind,
    pub port: u16,
    pub query: String,
    pub origin: String,
    /// What it knows itself by, and its title.
    pub key: String,
    pub hello: Value,
    pub socket: WebSocket<TcpStream>,
    pub instance: u64,
    inbox: VecDeque<(Value, String)>,
}

impl Tab {
    /// The error is the HTTP status of the refusal, or 0 if nothing answered.
    pub fn connect(kind: Kind, port: u16, origin: &str, key: &str) -> Result<Self, u16> {
        Self::connect_with(kind, port, "", origin, key)
    }

    pub fn connect_with(
        kind: Kind,
        port: u16,
        query: &str,
        origin: &str,
        key: &str,
    ) -> Result<Self, u16> {
        let stream = TcpStream::connect(("127.0.0.1", port)).map_err(|_| 0u16)?;
        stream
            .set_read_timeout(Some(PATIENCE))
            .and_then(|()| stream.set_nodelay(true))
            .map_err(|_| 0u16)?;
        let mut request =
            ClientRequestBuilder::new(format!("ws://127.0.0.1:{port}/{query}").parse().unwrap())
                .with_header("Origin", origin);
        if kind == Kind::Relay {
            request = request
                .with_sub_protocol("webmcp-discovery.v1")
                .with_sub_protocol("webmcp.v1");
        }
        // tungstenite zeroes its buffer before each read, which the benchmark would charge to its subjects.
        let config = WebSocketConfig::default().read_buffer_size(4096);
        let (socket, _) = tungstenite::client::client_with_config(request, stream, Some(config))
            .map_err(|error| match error {
                HandshakeError::Failure(Error::Http(response)) => response.status().as_u16(),
                _ => 0,
            })?;
        let (origin, key) = (origin.to_owned(), key.to_owned());
        let mut tab = Self {
            kind,
            port,
            query: query.to_owned(),
            origin,
            key,
            hello: Value::Null,
            socket,
            instance: fastrand::u64(..),
            inbox: VecDeque::new(),
        };
        tab.hello = tab.read().ok_or(0u16)?.0;
        if kind == Kind::Relay {
            tab.send(
                json!({ "type": "hello", "tabId": tab.key, "origin": tab.origin, "title": tab.key, "url": tab.origin }),
            );
        }
        Ok(tab)
    }

    /// A tab that `agent` reaches, with the tools `read` and `write`.
    pub fn open(world: &World, kind: Kind, agent: &mut Agent) -> Self {
        let port = if kind == Kind::Rawgrid {
            agent.port()
        } else {
            Self::shared_port(world, kind)
        };
        Self::connect(kind, port, ORIGIN, "first")
            .unwrap()
            .with_usual_tools()
    }

    pub fn shared(world: &World, kind: Kind, key: &str) -> Self {
        Self::connect(kind, Self::shared_port(world, kind), ORIGIN, key)
            .unwrap()
            .with_usual_tools()
    }

    pub fn shared_port(world: &World, kind: Kind) -> u16 {
        if kind == Kind::Hub {
            world.hub_port()
        } else {
            world.relay_port()
        }
    }

    pub fn with_usual_tools(mut self) -> Self {
        self.register(json!([read_tool("read"), write_tool("write")]));
        self
    }

    pub fn claiming(mut self, session: &str) -> Self {
        let mut message = self.registration(json!([read_tool("read"), write_tool("write")]));
        message["claim"] = session.into();
        self.send(message);
        self.sync();
        self
    }

    /// The same page on a new socket, once there is a broker to take it.
    pub fn reconnect(mut self) -> Self {
        let _ = self.socket.close(None);
        self.await_close();
        let connect =
            || Self::connect_with(self.kind, self.port, &self.query, &self.origin, &self.key).ok();
        Self {
            instance: self.instance,
            ..eventually("the port takes the tab", connect)
        }
        .with_usual_tools()
    }

    /// Closes as a browser does when the page goes.
    pub fn unload(&mut self) {
        self.socket
            .close(Some(CloseFrame {
                code: CloseCode::Away,
                reason: "".into(),
            }))
            .unwrap();
        self.await_close();
    }

    pub fn reload(mut self) -> Self {
        self.unload();
        self.instance += 1;
        self.reconnect()
    }

    pub fn registration(&self, tools: Value) -> Value {
        match self.kind {
            Kind::Relay => json!({ "type": "tools/list", "tools": tools }),
            _ => {
                let client = json!({ "name": "notes", "title": self.key });
                json!({ "type": "register", "tab": self.key, "instance": self.instance.to_string(), "client": client, "tools": tools })
            }
        }
    }

    pub fn register(&mut self, tools: Value) {
        self.send(self.registration(tools));
        self.sync();
    }

    pub fn send(&mut self, message: Value) {
        self.send_text(message.to_string());
    }

    /// As for a page, writing to a socket that has closed does nothing.
    pub fn send_text(&mut self, text: String) {
        let _ = self.socket.send(Message::text(text));
    }

    /// Returns once the broker has acted on all that was sent.
    pub fn sync(&mut self) {
        self.socket.send(Message::Ping("sync".into())).unwrap();
        loop {
            match self.socket.read().unwrap() {
                Message::Pong(_) => return,
                Message::Text(text) => self
                    .inbox
                    .push_back((serde_json::from_str(&text).unwrap(), text.to_string())),
                _ => {}
            }
        }
    }

    /// The next message and its text, or `None` once the socket has closed.
    pub fn read(&mut self) -> Option<(Value, String)> {
        while self.inbox.is_empty() {
            match self.socket.read() {
                Ok(Message::Text(text)) => {
                    return Some((serde_json::from_str(&text).unwrap(), text.to_string()));
                }
                Ok(_) => {}
                Err(Error::Io(error))
                    if matches!(
                        error.kind(),
                        std::io::ErrorKind::WouldBlock | std::io::ErrorKind::TimedOut
                    ) =>
                {
                    panic!("the tab waited in vain")
                }
                Err(_) => return None,
            }
        }
        self.inbox.pop_front()
    }

    /// Skips ahead to a message of this type.
    #[track_caller]
    pub fn expect(&mut self, kind: &str) -> Value {
        self.expect_where(|message| message["type"] == kind).0
    }

    #[track_caller]
    pub fn expect_where(&mut self, wanted: impl Fn(&Value) -> bool) -> (Value, String) {
        std::iter::from_fn(|| self.read())
            .find(|(message, _)| wanted(message))
            .expect("the socket closed")
    }

    pub fn await_close(&mut self) {
        while self.read().is_some() {}
    }

    /// The types of all that is waiting for this tab. The second round trip lets the first one's replies out.
    pub fn unread(&mut self) -> Vec<String> {
        self.sync();
        self.sync();
        self.inbox
            .drain(..)
            .map(|(message, _)| message["type"].as_str().unwrap().to_owned())
            .collect()
    }

    #[track_caller]
    pub fn assert_no_call(&mut self) {
        let unread = self.unread();
        assert!(
            !unread
                .iter()
                .any(|kind| ["call", "invoke", "start"].contains(&&**kind)),
            "{:?}: {unread:?}",
            self.kind
        );
    }

    /// The next call, once it may run.
    #[track_caller]
    pub fn next_call(&mut self) -> Call {
        let (id, tool, kind) = if self.kind == Kind::Relay {
            ("callId", "toolName", "invoke")
        } else {
            ("id", "tool", "call")
        };
        let (mut message, text) = self.expect_where(|message| message["type"] == kind);
        if self.kind == Kind::Hub {
            self.send(json!({ "type": "ack", "id": message[id] }));
            let mut passed = VecDeque::new();
            while let Some(other) = self
                .read()
                .filter(|(next, _)| next["type"] != "start" || next["id"] != message[id])
            {
                passed.push_back(other);
            }
            passed.append(&mut self.inbox);
            self.inbox = passed;
        }
        Call {
            id: message[id].take(),
            tool: message[tool].as_str().unwrap().to_owned(),
            args: message["args"].take(),
            text,
        }
    }

    pub fn reply(&mut self, call: &Call, text: &str) {
        self.reply_quoted(&call.id, &json!(text).to_string());
    }

    /// Replies with a JSON string, exactly as given.
    pub fn reply_quoted(&mut self, id: &Value, quoted: &str) {
        match self.kind {
            Kind::Relay => self.reply_mcp(
                id,
                &format!(r#"{{"content":[{{"type":"text","text":{quoted}}}]}}"#),
            ),
            _ => self.send_text(format!(
                r#"{{"type":"result","id":{id},"ok":true,"value":{quoted}}}"#
            )),
        }
    }

    /// Replies with what is meant to be an MCP result, exactly as given. rawgrid's protocol has none.
    pub fn reply_mcp(&mut self, id: &Value, result: &str) {
        let key = if self.kind == Kind::Relay {
            "callId"
        } else {
            "id"
        };
        self.send_text(format!(
            r#"{{"type":"result","{key}":{id},"ok":true,"result":{result}}}"#
        ));
    }

    /// Answers the next call with this tab's key.
    #[track_caller]
    pub fn serve(&mut self) -> Call {
        let call = self.next_call();
        self.reply(&call, &self.key.clone());
        call
    }

    /// Checks that the agent's call `id` comes here and is answered.
    #[track_caller]
    pub fn assert_serves(&mut self, agent: &mut Agent, id: &Value) -> Call {
        let call = self.serve();
        assert_eq!(agent.text(id), self.key);
        call
    }

    #[track_caller]
    pub fn assert_gets(&mut self, agent: &mut Agent, tool: &str) -> Call {
        let id = agent.start(tool, json!({}));
        self.assert_serves(agent, &id)
    }

    /// The id that agents know this tab by.
    pub fn client(&self, agent: &mut Agent) -> String {
        let status = agent.status();
        let own = items(&status["clients"])
            .iter()
            .find(|client| client["title"] == self.key);
        own.expect("the tab is within reach")["id"]
            .as_str()
            .unwrap()
            .to_owned()
    }
}
