//! The DevTools protocol over a browser's pipes: JSON messages that end in NUL.
//!
//! The crates for it speak only WebSocket, which would need a debugging port.

use std::cell::{Cell, RefCell};
use std::collections::HashMap;
use std::io::{BufRead, BufReader, PipeReader, PipeWriter, Write};
use std::rc::{Rc, Weak};
use std::thread;

use anyhow::{Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};
use tabmux_core::json;
use tokio::sync::{mpsc, oneshot};

/// The session of the browser itself.
pub const ROOT: &str = "";

/// What takes a session's events.
pub trait Observer {
    /// It is called before any later answer is given to whoever waits for that.
    fn observe(self: Rc<Self>, event: &str, params: &Value);
}

/// The session that was asked, and who waits for its answer.
type Waiter = (String, oneshot::Sender<Result<Value>>);

pub struct Cdp {
    outgoing: std::sync::mpsc::Sender<Vec<u8>>,
    last_id: Cell<u64>,
    /// By the id of its command. `None` once the browser has ended.
    waiting: RefCell<Option<HashMap<u64, Waiter>>>,
    observers: RefCell<HashMap<String, Weak<dyn Observer>>>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Message {
    id: Option<u64>,
    session_id: String,
    method: String,
    params: Value,
    result: Value,
    error: Option<Value>,
}

impl Cdp {
    pub fn over(mut to: PipeWriter, from: PipeReader) -> Rc<Self> {
        // Windows has no pipe of this kind that a runtime can poll.
        let (outgoing, to_write) = std::sync::mpsc::channel::<Vec<u8>>();
        thread::spawn(move || to_write.iter().try_for_each(|bytes| to.write_all(&bytes)));
        let (read, mut incoming) = mpsc::unbounded_channel();
        thread::spawn(move || {
            let texts = BufReader::with_capacity(64 << 10, from)
                .split(0)
                .map_while(Result::ok);
            let parse = |text: Vec<u8>| {
                serde_json::from_slice::<Message>(&json::mend_surrogates(text.into())).ok()
            };
            texts
                .filter_map(parse)
                .try_for_each(|message| read.send(message).ok())
        });
        let cdp = Rc::new(Self {
            outgoing,
            last_id: Cell::new(0),
            waiting: Some(HashMap::new()).into(),
            observers: RefCell::default(),
        });
        let own = cdp.clone();
        tokio::task::spawn_local(async move {
            while let Some(message) = incoming.recv().await {
                own.take(message);
            }
            own.waiting.take();
            for session in own
                .observers
                .take()
                .into_values()
                .filter_map(|it| it.upgrade())
            {
                session.observe("Inspector.detached", &Value::Null);
            }
        });
        cdp
    }

    pub fn has_ended(&self) -> bool {
        self.waiting.borrow().is_none()
    }

    /// Sends a command at once, whether or not its answer is awaited.
    pub fn send(
        &self,
        session: &str,
        method: &str,
        params: Value,
    ) -> impl Future<Output = Result<Value>> + use<> {
        let id = self.last_id.get() + 1;
        self.last_id.set(id);
        let mut message = json!({ "id": id, "method": method, "params": params });
        if session != ROOT {
            message["sessionId"] = session.into();
        }
        let (answer, answered) = oneshot::channel();
        if let Some(waiting) = &mut *self.waiting.borrow_mut() {
            waiting.insert(id, (session.to_owned(), answer));
            let _ = self
                .outgoing
                .send([json::bytes(&message), vec![0]].concat());
        }
        async {
            answered.await.map_err(|_| {
                anyhow!("The tab has crashed or was closed. Call page_open to open it again.")
            })?
        }
    }

    /// The same, where the answer does not matter.
    pub fn tell(&self, session: &str, method: &str, params: Value) {
        drop(self.send(session, method, params));
    }

    pub fn observe(&self, session: &str, observer: Weak<dyn Observer>) {
        self.observers
            .borrow_mut()
            .insert(session.to_owned(), observer);
    }

    /// Fails the commands of a session that will answer none.
    pub fn give_up(&self, session: &str) {
        self.observers.borrow_mut().remove(session);
        if let Some(waiting) = &mut *self.waiting.borrow_mut() {
            waiting.retain(|_, (asked, _)| asked != session);
        }
    }

    fn take(&self, message: Message) {
        let Some(id) = message.id else {
            // The browser's session is told that a page has closed itself.
            let session = match &*message.method {
                "Target.detachedFromTarget" => text(&message.params["sessionId"]),
                _ => &message.session_id,
            };
            let observer = self.observers.borrow().get(session).and_then(Weak::upgrade);
            return observer
                .into_iter()
                .for_each(|it| it.observe(&message.method, &message.params));
        };
        let waiter = self
            .waiting
            .borrow_mut()
            .as_mut()
            .and_then(|all| all.remove(&id));
        if let Some((_, answer)) = waiter {
            let _ = answer.send(match message.error {
                Some(error) => Err(anyhow!("{}", text(&error["message"]))),
                None => Ok(message.result),
            });
        }
    }
}

/// A string of a message, or else an empty one.
pub fn text(value: &Value) -> &str {
    value.as_str().unwrap_or_default()
}
