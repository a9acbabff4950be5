//! What finding the projects of pages costs, among many processes and many worktrees.

use std::fs;
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::thread;
use std::time::Duration;

use super::report::{own_row, time};
use crate::harness::*;

const DEV_SERVERS: &str = "allow_dev_servers = true";
/// A new broker holds calls for this long, for tabs that may be about to return.
const BROKER_IS_NEW: Duration = Duration::from_secs(3);

/// A process that only waits.
struct Idle(Child);

impl Idle {
    fn start(folder: &Path, output: Stdio) -> Self {
        let mut sleep = Command::new("sleep");
        sleep.arg("600").current_dir(folder).stdout(output);
        Self(sleep.spawn().unwrap())
    }

    fn crowd(count: usize) -> Vec<Self> {
        Vec::from_iter((0..count).map(|_| Self::start("/".as_ref(), Stdio::null())))
    }
}

impl Drop for Idle {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

/// A worktree with a dev server and a session.
struct Worktree {
    origin: String,
    agent: Agent,
    _server: Idle,
}

impl Worktree {
    fn several(world: &World, count: usize) -> Vec<Self> {
        let main = world.root.join("main");
        fs::create_dir(&main).unwrap();
        let git = |args: &str| {
            let mut git = Command::new("git");
            git.args(["-c", "user.name=t", "-c", "user.email=t@test"]);
            assert!(Ran::from(git.args(args.split(' ')).current_dir(&main)).ok);
        };
        git("init");
        git("commit --allow-empty -m first");
        let add = |number| {
            git(&format!("worktree add ../tree{number}"));
            Self::start(world, world.root.join(format!("tree{number}")))
        };
        (0..count).map(add).collect()
    }

    fn start(world: &World, folder: PathBuf) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let mut agent =
            Agent::spawn(world.shim_command(&[]).current_dir(&folder)).speaking("2025-11-25");
        agent.offered();
        Self {
            origin: format!("http://{}", listener.local_addr().unwrap()),
            agent,
            _server: Idle::start(&folder, OwnedFd::from(listener).into()),
        }
    }

    fn open_tab(&self, world: &World) -> Tab {
        let tab = Tab::connect(Kind::Hub, world.hub_port(), &self.origin, "tab");
        tab.unwrap().with_usual_tools()
    }
}

/// The broker's processor time, on all its threads.
fn cost<T>(world: &World, work: impl FnOnce() -> T) -> (Duration, T) {
    let broker = world.broker_pid();
    let before = usage::total_cpu_time(broker);
    let outcome = work();
    (usage::total_cpu_time(broker) - before, outcome)
}

pub fn run() {
    let pair = |[few, many]: [Duration; 2]| format!("{} and {}", time(few), time(many));
    let loads = [200, 2000].map(page_load);
    own_row(
        "A page load, with 200 and 2,000 other processes",
        pair(loads),
        "about the same",
        loads[1] <= loads[0] * 3 / 2,
    );
    let [few, many] = [30, 300].map(refusals_and_tabs);
    let measures = [
        "\"No tab of its own\" to all of 30 and 300 worktrees",
        "Opening their 30 and 300 tabs",
    ];
    for (at, measure) in measures.into_iter().enumerate() {
        own_row(
            measure,
            pair([few[at], many[at]]),
            "linear, within a factor of 2",
            many[at] <= few[at] * 20,
        );
    }
    let refused = refused_after_restart();
    own_row(
        "Calls to 16 open tabs that are refused after a restart, with 5,000 other processes",
        refused.to_string(),
        "none",
        refused == 0,
    );
}

fn page_load(processes: usize) -> Duration {
    const LOADS: u32 = 500;
    let (world, _crowd) = (World::with(DEV_SERVERS), Idle::crowd(processes));
    let trees = Worktree::several(&world, 1);
    let tab = trees[0].open_tab(&world);
    cost(&world, || (0..LOADS).fold(tab, |tab, _| tab.reload())).0 / LOADS
}

fn refusals_and_tabs(count: usize) -> [Duration; 2] {
    let world = World::with(DEV_SERVERS);
    let mut trees = Worktree::several(&world, count);
    thread::sleep(BROKER_IS_NEW);
    let (refusals, ()) = cost(&world, || {
        let calls = Vec::from_iter(
            trees
                .iter_mut()
                .map(|tree| tree.agent.start("write", json!({}))),
        );
        for (tree, call) in trees.iter_mut().zip(calls) {
            assert_has(
                &tree.agent.error(&call),
                tree.origin.rsplit(':').next().unwrap(),
            );
        }
    });
    let (opening, _tabs) = cost(&world, || {
        Vec::from_iter(trees.iter().map(|tree| tree.open_tab(&world)))
    });
    [refusals, opening]
}

fn refused_after_restart() -> usize {
    let (world, _crowd) = (World::with(DEV_SERVERS), Idle::crowd(5000));
    let mut trees = Worktree::several(&world, 16);
    let mut tabs = Vec::from_iter(trees.iter().map(|tree| tree.open_tab(&world)));
    for (tree, tab) in trees.iter_mut().zip(&mut tabs) {
        tab.assert_gets(&mut tree.agent, "write");
    }
    world.crash_broker();
    let calls = Vec::from_iter(
        trees
            .iter_mut()
            .map(|tree| tree.agent.start("write", json!({}))),
    );
    thread::scope(|scope| {
        for tab in tabs {
            scope.spawn(move || {
                let mut tab = tab.reconnect();
                // It ends without a call if that was refused.
                let _ = std::panic::catch_unwind(std::panic::AssertUnwindSafe(|| tab.serve()));
            });
        }
        let answers = trees
            .iter_mut()
            .zip(calls)
            .map(|(tree, call)| tree.agent.answer(&call));
        answers
            .filter(|answer| answer["result"].is_null() || answer["result"]["isError"] == true)
            .count()
    })
}
