//! The soak run's sessions that click in a tab of their own, and answer the person's comments.

use std::collections::{HashSet, VecDeque};
use std::fs;
use std::io::{BufRead, BufReader};
use std::os::unix::fs::PermissionsExt;
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::SeqCst;

use crate::harness::*;

/// Each click is a request, which the worktree's server writes down.
const PAGE: &str = r#"<!doctype html><title>Counter</title>
<label>Number <input id="number"></label><button onclick="add()">Add</button><p id="last"></p>
<script>
function add() {
  const request = new XMLHttpRequest();
  request.open("POST", `/add/${location.search.slice(1)}/${number.value}`, false);
  request.send();
  last.textContent = `Added ${number.value}`;
}
</script>"#;
const SESSIONS_PER_TREE: usize = 2;
/// A session's comments are dismissed this many rounds later, and looked for until then.
const KEPT: usize = 8;

/// A worktree, with its dev server.
pub struct Site {
    folder: PathBuf,
    origin: String,
    server: Child,
}

/// A session with a tab of its own, and the person who writes to it.
pub struct Worker<'a> {
    world: &'a World,
    site: &'a Site,
    pub agent: Agent,
    id: String,
    /// The numbers of the clicks that were confirmed, and of those whose outcome is unknown.
    clicked: HashSet<usize>,
    in_doubt: HashSet<usize>,
    /// The comments that were confirmed and not dismissed, each with its id and its round.
    comments: VecDeque<(u64, usize)>,
    replies: usize,
}

/// Has the host use the browser of `CHROMIUM` or `PATH`, which the world's programs don't see. Gives the config's line.
pub fn browser_setting(world: &World) -> String {
    let path = std::env::var("PATH").unwrap();
    let browser = std::env::var("CHROMIUM").unwrap_or("chromium".into());
    let script = format!("#!/bin/sh\nexport PATH='{path}'\nexec '{browser}' \"$@\"\n");
    let script = world.write("browser", script);
    fs::set_permissions(&script, fs::Permissions::from_mode(0o755)).unwrap();
    format!("browser = {script:?}\n")
}

impl Site {
    pub fn start(folder: PathBuf) -> Self {
        fs::write(folder.join("index.html"), PAGE).unwrap();
        let script = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/browser/site-server.mjs");
        let mut node = Command::new("node");
        node.arg(script).current_dir(&folder).stdout(Stdio::piped());
        let mut server = node.spawn().expect("the soak run needs Node");
        let mut said = BufReader::new(server.stdout.take().unwrap()).lines();
        let origin = said.next().expect("the soak run needs `npm ci`").unwrap();
        Self {
            folder,
            origin,
            server,
        }
    }

    pub fn workers<'a>(&'a self, world: &'a World) -> [Worker<'a>; SESSIONS_PER_TREE] {
        ["2025-11-25", LATEST].map(|revision| {
            let mut agent =
                Agent::spawn(world.shim_command(&[]).current_dir(&self.folder)).speaking(revision);
            let id = agent.id();
            // A path alone, so that the worktree's server must be found.
            let opened = agent.call("page_open", json!({ "url": format!("/?{id}") }));
            assert_has(&opened, "Number");
            Worker {
                world,
                site: self,
                agent,
                id,
                clicked: HashSet::new(),
                in_doubt: HashSet::new(),
                comments: VecDeque::new(),
                replies: 0,
            }
        })
    }

    /// Each click that its server got: the session whose tab made it, and its number.
    fn clicks(&self) -> Vec<(String, usize)> {
        let log = fs::read_to_string(self.folder.join("requests.log")).unwrap();
        let clicks = log.lines().filter_map(|line| line.strip_prefix("/add/"));
        let parts = clicks.map(|click| click.split_once('/').unwrap());
        Vec::from_iter(parts.map(|(tab, n)| (tab.to_owned(), n.parse().unwrap())))
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        let _ = self.server.kill();
        let _ = self.server.wait();
    }
}

impl Worker<'_> {
    /// The person comments, and the agent reads that, clicks and replies. No other round has this number.
    pub fn round(&mut self, n: usize, clicking: &AtomicUsize) {
        self.check_comments();
        let post =
            json!({ "type": "post", "text": format!("Add {n}"), "place": {}, "session": self.id });
        self.ask_box(&format!("post-{n}"), post);
        let listed = eventually("the comments are read", || {
            self.call("page_comments", json!({ "wait_s": 30 }))
        });
        let wrote = Vec::from_iter(listed.lines().filter(|it| it.starts_with("The person")));
        assert_eq!(
            wrote,
            [format!("The person wrote: \"Add {n}\"")],
            "{listed}"
        );
        let id = listed.lines().find_map(|it| it.strip_prefix("Comment "));
        let id: u64 = id.unwrap().parse().unwrap();

        let fill = json!({ "action": "fill", "target": "Number", "text": n.to_string() });
        let click = json!({ "action": "click", "target": "Add" });
        clicking.fetch_add(1, SeqCst);
        match self.call("page_act", json!({ "steps": [fill, click] })) {
            Some(_) => self.clicked.insert(n),
            None => self.in_doubt.insert(n),
        };
        clicking.fetch_sub(1, SeqCst);

        let reply = json!({ "id": id, "text": format!("Added {n}") });
        if self.call("page_reply", reply).is_none() {
            return self.dismiss(id);
        }
        self.replies += 1;
        self.comments.push_back((id, n));
        if self.comments.len() > KEPT {
            let (oldest, _) = self.comments.pop_front().unwrap();
            self.dismiss(oldest);
        }
    }

    /// `None` if its outcome is unknown. It may fail in no other way.
    fn call(&mut self, tool: &str, args: Value) -> Option<String> {
        let id = self.agent.start(tool, args);
        let answer = self.agent.answer(&id);
        let error = super::error_in(&answer);
        let is_unknown = error.is_some_and(|error| error.starts_with("Outcome unknown"));
        (!is_unknown).then(|| text_of(&answer))
    }

    /// The comment box's socket, whose `hello` is how things stand.
    fn open_box(&self) -> Tab {
        let port = self.world.hub_port();
        let query = format!("comments?site={}", self.site.origin);
        let own = format!("http://127.0.0.1:{port}");
        eventually("the comment box connects", || {
            Tab::connect_with(Kind::Hub, port, &query, &own, "box").ok()
        })
    }

    /// Sends a message again until it is confirmed, as the box does.
    fn ask_box(&self, key: &str, mut message: Value) {
        message["key"] = key.into();
        let done = eventually("the broker confirms it", || {
            let mut socket = self.open_box();
            socket.send(message.clone());
            std::iter::from_fn(|| Some(socket.read()?.0)).find(|it| it["type"] == "done")
        });
        assert_eq!(done["error"], Value::Null);
    }

    fn dismiss(&self, id: u64) {
        self.ask_box(
            &format!("dismiss-{id}"),
            json!({ "type": "dismiss", "id": id }),
        );
    }

    /// This session has exactly its confirmed comments, each with its one reply.
    pub fn check_comments(&self) {
        let state = self.open_box().hello;
        let its = items(&state["comments"]).iter();
        let its = its.filter(|comment| comment["session"] == self.id);
        let found = its.map(|it| (it["id"].as_u64().unwrap(), column(&it["messages"], "text")));
        let wanted = (self.comments.iter())
            .map(|&(id, n)| (id, vec![format!("Add {n}"), format!("Added {n}")]));
        assert_eq!(Vec::from_iter(found), Vec::from_iter(wanted), "{state}");
    }
}

/// Checks that each click was made once, in its own session's tab and at its own worktree's server. Gives a line for the report.
pub fn check_clicks(sites: &[Site], workers: &[Worker]) -> String {
    let mut made = HashSet::new();
    for site in sites {
        for (tab, n) in site.clicks() {
            assert!(made.insert(n), "click {n} was made twice");
            let asker = (workers.iter())
                .find(|it| it.clicked.contains(&n) || it.in_doubt.contains(&n))
                .unwrap_or_else(|| panic!("nobody asked for click {n}"));
            assert_eq!((&tab, &site.folder), (&asker.id, &asker.site.folder), "{n}");
        }
    }
    for worker in workers {
        assert!(!worker.clicked.is_empty() && worker.clicked.is_subset(&made));
    }
    let sum = |count: fn(&Worker) -> usize| workers.iter().map(count).sum::<usize>();
    format!(
        "{} own tabs made {} clicks, none twice or in another's tab; outcome unknown: {}; comments answered, with nothing lost: {}",
        workers.len(),
        made.len(),
        sum(|it| it.in_doubt.len()),
        sum(|it| it.replies)
    )
}
