//! Which of a page's requests a step waits for: those that it started, but no stream and no poll.

use std::collections::{HashMap, HashSet};

use serde_json::Value;

use crate::cdp::text;

#[derive(Default)]
pub struct Requests {
    /// Those under way, by id.
    open: HashMap<String, Request>,
    /// The reads of this step that have been answered. Another of the same is a poll.
    /// One that is sent sooner is not: React's StrictMode sends each twice, and uses the second.
    answered: HashSet<String>,
    /// Those that have outlasted a step, as a long poll does.
    lasting: HashSet<String>,
    /// How many that were waited for have ended.
    pub ended: u64,
}

struct Request {
    /// Its method, and its address without the query.
    key: String,
    is_awaited: bool,
    is_data: bool,
}

impl Requests {
    pub fn begin_step(&mut self) {
        self.answered.clear();
        self.stop_waiting();
    }

    pub fn are_awaited(&self) -> bool {
        self.open.values().any(|request| request.is_awaited)
    }

    /// Gives those that were still awaited. Neither they nor their like are waited for again.
    pub fn stop_waiting(&mut self) -> Vec<String> {
        let awaited = self.open.values_mut().filter(|request| request.is_awaited);
        let keys = Vec::from_iter(awaited.map(|request| {
            request.is_awaited = false;
            request.key.clone()
        }));
        let data = self.open.values().filter(|request| request.is_data);
        self.lasting.extend(
            data.map(|request| request.key.clone())
                .filter(|key| key.starts_with("GET ")),
        );
        keys
    }

    /// A page that is left reports no end of its requests.
    pub fn forget_page(&mut self) {
        self.open.clear();
        self.answered.clear();
    }

    pub fn observe(&mut self, event: &str, params: &Value) {
        let id = text(&params["requestId"]);
        match event {
            "Network.requestWillBeSent" => {
                let (request, kind) = (&params["request"], text(&params["type"]));
                let (method, url) = (text(&request["method"]), text(&request["url"]));
                let key = format!(
                    "{method} {}",
                    url.split(['?', '#']).next().unwrap_or_default()
                );
                let is_data = matches!(kind, "Fetch" | "XHR");
                // A worker's own script is reported to have ended only in that worker.
                let is_code = matches!(kind, "Script" | "Stylesheet")
                    && !text(&params["loaderId"]).is_empty();
                let is_repeat = method == "GET" && self.answered.contains(&key);
                let is_awaited = is_code || is_data && !is_repeat && !self.lasting.contains(&key);
                if is_data || is_code {
                    self.open.insert(
                        id.to_owned(),
                        Request {
                            key,
                            is_awaited,
                            is_data,
                        },
                    );
                }
            }
            "Network.responseReceived" => {
                let kind = text(&params["response"]["mimeType"]);
                if ["event-stream", "ndjson", "jsonl", "json-seq"]
                    .iter()
                    .any(|it| kind.contains(it))
                {
                    self.end(id, true);
                }
            }
            "Network.loadingFinished" | "Network.loadingFailed" => {
                self.end(id, params["canceled"] != true)
            }
            _ => {}
        }
    }

    fn end(&mut self, id: &str, is_answered: bool) {
        if let Some(request) = self.open.remove(id).filter(|request| request.is_awaited) {
            self.ended += 1;
            self.answered.extend(is_answered.then_some(request.key));
        }
    }
}
