//! A tab's connection from a broker, and its calls. Each runs at most once, under any broker.

use std::collections::VecDeque;
use std::rc::Rc;

use anyhow::{Result, bail};
use interprocess::local_socket::tokio::Stream;
use serde::Deserialize;
use serde_json::{Value, json};
use tabmux_core::adapters::browser::Bounds;
use tabmux_core::json;
use tabmux_daemon::wire::{self, Reader};
use tabmux_proto::frame::Frame;
use tokio::io::{AsyncWriteExt, WriteHalf};
use tokio::sync::mpsc;

use crate::tab::Tab;
use crate::task::Task;
use crate::tools::{self, Plan};

/// How many results are kept, in case a broker asks again, and in how many bytes.
const MAX_ENDED: (usize, usize) = (256, 8 << 20);

/// The hub's messages for a tab, and two more.
#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "lowercase")]
enum FromBroker {
    Bounds(Bounds),
    Call {
        id: String,
        tool: String,
        args: Value,
    },
    Start {
        id: String,
    },
    Recall {
        id: String,
    },
    Cancel {
        id: String,
    },
    Close,
    #[serde(other)]
    Unknown,
}

#[derive(Default)]
pub struct Calls {
    /// Acknowledged, and waiting to be told to start.
    offered: Vec<(String, Plan)>,
    running: Vec<(String, Task)>,
    /// The latest last.
    ended: VecDeque<(String, Vec<u8>)>,
}

impl Calls {
    pub fn is_any_running(&self) -> bool {
        !self.running.is_empty()
    }

    /// What has become of a call, if it is known.
    fn report(&self, id: &str) -> Option<Vec<u8>> {
        let started = self.running.iter().any(|(known, _)| known == id);
        if started || self.offered.iter().any(|(known, _)| known == id) {
            return Some(json::bytes(
                &json!({ "type": "ack", "id": id, "started": started }),
            ));
        }
        let (_, result) = self.ended.iter().find(|(known, _)| known == id)?;
        Some(result.clone())
    }

    fn end(&mut self, id: String, result: Vec<u8>) {
        self.running.retain(|(known, _)| *known != id);
        self.ended.push_back((id, result));
        let bytes = |ended: &VecDeque<(String, Vec<u8>)>| {
            ended.iter().map(|(_, it)| it.len()).sum::<usize>()
        };
        while self.ended.len() > MAX_ENDED.0
            || self.ended.len() > 1 && bytes(&self.ended) > MAX_ENDED.1
        {
            self.ended.pop_front();
        }
    }
}

/// Returns when the broker closes the tab, and fails if the connection ends.
pub async fn serve(tab: &Rc<Tab>, mut reader: Reader, mut writer: WriteHalf<Stream>) -> Result<()> {
    let (to_broker, mut outgoing) = mpsc::unbounded_channel();
    tab.connect(to_broker);
    let write = async {
        while let Some(message) = outgoing.recv().await {
            // What a broker sent before it left is still to be read.
            let _ = writer.write_all(&Frame::Note(&message).encode()).await;
        }
        bail!("the tab was closed, or has another broker")
    };
    let read = async {
        loop {
            match serde_json::from_slice(&wire::read_note(&mut reader).await?)? {
                FromBroker::Close => return Ok(()),
                message => take(tab, message).await,
            }
        }
    };
    tokio::select! {
        ended = write => ended,
        ended = read => ended,
    }
}

async fn take(tab: &Rc<Tab>, message: FromBroker) {
    match message {
        FromBroker::Bounds(bounds) => _ = tab.bounds.replace(bounds),
        FromBroker::Call { id, tool, args } => {
            tab.used_at.set(std::time::Instant::now());
            if tab.calls.borrow().report(&id).is_none() {
                // Reads wait for their start too, so that all calls run in the order in which they came.
                match tools::plan(tab, tool, args).await {
                    Ok(plan) => tab.calls.borrow_mut().offered.push((id.clone(), plan)),
                    Err(error) => return tab.send(tools::refusal(&id, &error)),
                }
            }
            tab.send(tab.calls.borrow().report(&id).unwrap_or_default());
        }
        FromBroker::Recall { id } => {
            let lost = || json::bytes(&json!({ "type": "lost", "id": id }));
            tab.send(tab.calls.borrow().report(&id).unwrap_or_else(lost));
        }
        FromBroker::Start { id } => {
            let calls = &mut *tab.calls.borrow_mut();
            if let Some(at) = calls.offered.iter().position(|(known, _)| *known == id) {
                let (_, plan) = calls.offered.remove(at);
                let task = Task::spawn(run(tab.clone(), id.clone(), plan));
                calls.running.push((id, task));
            }
        }
        FromBroker::Cancel { id } => {
            let calls = &mut *tab.calls.borrow_mut();
            calls.offered.retain(|(known, _)| *known != id);
            calls.running.retain(|(known, _)| *known != id);
            tab.cancel(id);
        }
        FromBroker::Close | FromBroker::Unknown => {}
    }
}

async fn run(tab: Rc<Tab>, id: String, plan: Plan) {
    let result = tools::run(&tab, &id, plan).await;
    let result = result.unwrap_or_else(|error| tools::failure(&id, &error));
    tab.used_at.set(std::time::Instant::now());
    tab.save_soon();
    tab.send(result.clone());
    tab.calls.borrow_mut().end(id, result);
}
