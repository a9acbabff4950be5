//! The soak run: many sessions and tabs, while the broker is killed, a machine's link is cut and
//! tabs are dropped at random.

mod own_tabs;

use std::collections::HashMap;
use std::sync::atomic::Ordering::SeqCst;
use std::sync::atomic::{AtomicBool, AtomicU8, AtomicUsize};
use std::sync::{LazyLock, Mutex};
use std::thread;
use std::time::{Duration, Instant};

use self::own_tabs::{Site, Worker};
use crate::harness::*;
use crate::projects::{git, worktrees};
use crate::rules::set_rules;

/// With `SOAK=small` it only tries the run itself, as on a debug build, and holds the broker to no figure.
static IS_SMALL: LazyLock<bool> = LazyLock::new(|| std::env::var("SOAK").as_deref() == Ok("small"));
static SIZE: LazyLock<&Size> = LazyLock::new(|| if *IS_SMALL { &SMALL } else { &FULL });
const FULL: Size = Size {
    sessions: 500,
    remote: 100,
    workers: 20,
    calls: 700_000,
    kills: 100,
    calls_per_blow: 5_000,
    sites: 3,
};
const SMALL: Size = Size {
    sessions: 40,
    remote: 8,
    workers: 4,
    calls: 12_000,
    kills: 20,
    calls_per_blow: 400,
    sites: 2,
};
/// The link is cut after every so many kills.
const CUT_EVERY: usize = 5;
const TABS: [(Kind, usize); 3] = [(Kind::Rawgrid, 4), (Kind::Hub, 10), (Kind::Relay, 6)];
/// The origin of the worktrees' tabs on each machine. A stated folder is another machine's only if it was attached with the origin.
const DEV: [&str; 2] = ["http://dev.test", "http://far.test"];

struct Size {
    sessions: usize,
    /// The last of them are on an attached machine.
    remote: usize,
    workers: usize,
    calls: usize,
    kills: usize,
    /// Each kill and each cut has this many calls to itself. Unpaced, they would be over long before the kills.
    calls_per_blow: usize,
    /// Further worktrees, each with a dev server and two sessions that use their own tabs.
    sites: usize,
}

impl Size {
    fn blows(&self) -> usize {
        self.kills + self.kills / CUT_EVERY
    }

    /// Blows and drops end after this many calls, and the rest show whether usage levels off.
    fn stormy(&self) -> usize {
        self.blows() * self.calls_per_blow
    }
}

/// Where a session's calls go.
enum Aim {
    Claimant(String),
    /// The tab of the worktree with this path, which no call names.
    OwnTab(String),
    Any,
}

#[derive(Default)]
struct Tally {
    /// How often each call ran, by its number.
    runs: Vec<AtomicU8>,
    /// How many calls may be made for now, of which each session has an equal share.
    allowed: AtomicUsize,
    begun: AtomicUsize,
    ended: AtomicUsize,
    drops: AtomicUsize,
    /// The kills and cuts that came while calls were under way.
    blows_amid_calls: AtomicUsize,
    /// How many rounds the sessions with own tabs have begun, and how many clicks are under way.
    rounds: AtomicUsize,
    clicking: AtomicUsize,
    kills_amid_clicks: AtomicUsize,
    /// Held from a kill until all are back.
    recovering: Mutex<()>,
    /// Calls that a tab got, though they were for another or a rule denies them.
    strays: AtomicUsize,
    /// The calls that ended in an error, each with its number.
    errors: Mutex<Vec<(usize, String)>>,
    is_over: AtomicBool,
}

#[test]
#[ignore = "on demand; docs/reliability.md has the command"]
fn soak() {
    raise_own_file_limit();
    let (world, far) = (World::new(), World::with("allowed_origins = []"));
    let browser = own_tabs::browser_setting(&world);
    let rules = "allow_dev_servers = true\n[[rules]]\ntool = 'erase'\naction = 'deny'\n";
    set_rules(&world, &(browser + rules));
    assert!(world.tabmux(&["allow", DEV[0]]).ok);
    let _link = world.attach(&far, &["--allow-origin", DEV[1]]);
    let trees = [worktrees(&world), worktrees(&far)];
    let tally = Tally {
        runs: (0..SIZE.calls).map(|_| AtomicU8::new(0)).collect(),
        ..Tally::default()
    };
    let mut aims = HashMap::new();
    let start = |n: usize| {
        let machine = usize::from(n >= SIZE.sessions - SIZE.remote);
        let mut shim = [&world, &far][machine].shim_command(&[]);
        // A quarter of each machine's sessions work in its two worktrees.
        let tree = trees[machine].get(n % 8).filter(|_| n >= TABS[0].1);
        tree.map(|tree| shim.current_dir(tree));
        let agent = Agent::spawn(&mut shim).speaking(REVISIONS[n % 5]);
        let own = tree.map(|tree| Aim::OwnTab(tree.display().to_string()));
        aims.insert(agent.shim.id(), own.unwrap_or(Aim::Any));
        agent
    };
    let mut agents: Vec<_> = (0..SIZE.sessions).map(start).collect();
    let add_site = |n| {
        git(&world, &trees[0][0], &format!("worktree add ../site{n}"));
        Site::start(world.root.join(format!("site{n}")))
    };
    let sites = Vec::from_iter((0..SIZE.sites).map(add_site));
    let mut clickers = Vec::from_iter(sites.iter().flat_map(|site| site.workers(&world)));
    let all = agents.len() + clickers.len();
    let kinds = TABS
        .iter()
        .flat_map(|&(kind, count)| std::iter::repeat_n(kind, count));
    let open = |(n, kind)| match kind {
        Kind::Rawgrid => Tab::open(&world, kind, &mut agents[n]),
        _ => Tab::shared(&world, kind, &format!("tab{n}")),
    };
    let mut tabs: Vec<_> = kinds.enumerate().map(open).collect();
    let (ids, shared) = (
        column(&world.status()["sessions"], "id"),
        column(&agents[SIZE.sessions - 1].status()["clients"], "id"),
    );
    for (agent, tab) in agents.iter_mut().zip(&tabs).take(TABS[0].1) {
        aims.insert(agent.shim.id(), Aim::Claimant(tab.client(agent)));
    }
    for (trees, origin) in trees.iter().zip(DEV) {
        for tree in trees.iter().map(|tree| tree.display().to_string()) {
            let (port, query) = (world.hub_port(), format!("?project={tree}"));
            tabs.push(Tab::connect_with(Kind::Hub, port, &query, origin, &tree).unwrap());
        }
    }
    for tab in &mut tabs {
        tab.register(tools());
    }
    let began = Instant::now();

    let (mut recoveries, usage) = thread::scope(|scope| {
        let (tally, shared, aims) = (&tally, &shared, &aims);
        tabs.into_iter()
            .zip(0..)
            .for_each(|(tab, seed)| drop(scope.spawn(move || keep_serving(tab, seed, tally))));
        let crew = agents.chunks_mut(SIZE.sessions / SIZE.workers).zip(0..);
        let workers: Vec<_> = crew
            .map(|(agents, seed)| scope.spawn(move || work(agents, seed, shared, aims, tally)))
            .collect();
        let clickers = clickers.iter_mut();
        let clickers = Vec::from_iter(clickers.map(|it| scope.spawn(move || click(it, tally))));
        let outcome = std::panic::catch_unwind(|| harass(&world, &far, all, tally));
        let worked = workers
            .into_iter()
            .map(|worker| worker.join())
            .filter(Result::is_ok)
            .count();
        tally.is_over.store(true, SeqCst);
        let ends = Vec::from_iter(clickers.into_iter().map(|it| it.join()));
        world.tabmux(&["restart"]);
        assert_eq!(
            worked, SIZE.workers,
            "a call went unanswered, or got another's answer"
        );
        assert!(
            ends.iter().all(Result::is_ok),
            "a click or a comment went wrong"
        );
        outcome.unwrap()
    });
    let took = began.elapsed();

    clickers.iter().for_each(Worker::check_comments);
    let clicks = own_tabs::check_clicks(&sites, &clickers);
    (agents.iter_mut())
        .chain(clickers.iter_mut().map(|it| &mut it.agent))
        .for_each(Agent::assert_only_list_changes_unread);
    assert_eq!(
        column(&world.await_sessions(all)["sessions"], "id")
            .iter()
            .filter(|id| ids.contains(id))
            .count(),
        all
    );
    let mut errors = tally.errors.into_inner().unwrap();
    let denied = errors.extract_if(.., |(n, _)| is_denied(*n)).count();
    assert_eq!(
        (denied, tally.strays.into_inner()),
        ((0..SIZE.calls).filter(|&n| is_denied(n)).count(), 0)
    );
    let is_unknown = |error: &str| error.starts_with("Outcome unknown");
    for (n, error) in &errors {
        assert!(
            !is_write(*n) || is_unknown(error) || tally.runs[*n].load(SeqCst) == 0,
            "write {n} ran, and failed with: {error}"
        );
    }
    let twice = (0..SIZE.calls)
        .filter(|&n| is_write(n) && tally.runs[n].load(SeqCst) > 1)
        .count();
    let unknown = errors.iter().filter(|(_, error)| is_unknown(error)).count();
    recoveries.sort();
    println!(
        "{} calls in {took:.0?}, with {denied} denied, {} kills, {} cut links and {} dropped sockets",
        SIZE.calls,
        recoveries.len(),
        SIZE.kills / CUT_EVERY,
        tally.drops.into_inner()
    );
    let blows_amid_calls = tally.blows_amid_calls.into_inner();
    println!(
        "kills and cuts that came amid calls: {blows_amid_calls} of {}",
        SIZE.blows()
    );
    let kills_amid_clicks = tally.kills_amid_clicks.into_inner();
    println!("{clicks}; kills that came amid clicks: {kills_amid_clicks}");
    println!(
        "writes run twice: {twice}; outcome unknown: {unknown}; other errors: {}",
        errors.len() - unknown
    );
    println!(
        "all sessions back after a kill: median {} ms, slowest {} ms",
        recoveries[SIZE.kills / 2].as_millis(),
        recoveries[SIZE.kills - 1].as_millis()
    );
    println!("the broker's PSS in KiB and open files, through the calm: {usage:?}");
    assert_eq!(
        (twice, errors.iter().find(|(_, error)| !is_unknown(error))),
        (0, None)
    );
    assert!(blows_amid_calls >= SIZE.blows() * 9 / 10);
    assert!(kills_amid_clicks > 0);
    if *IS_SMALL {
        return;
    }
    assert!(recoveries[SIZE.kills - 1] < Duration::from_secs(1));
    assert!(usage[4].0 <= usage[1].0 * 11 / 10 && usage[4].1 <= usage[1].1);
}

fn tools() -> Value {
    json!([read_tool("read"), write_tool("write"), write_tool("erase")])
}

fn is_denied(number: usize) -> bool {
    number % 100 == 1
}

fn is_write(number: usize) -> bool {
    number.is_multiple_of(2)
}

/// Returns how long each recovery took, and the broker's usage at five points afterwards.
fn harass(
    world: &World,
    far: &World,
    all: usize,
    tally: &Tally,
) -> (Vec<Duration>, Vec<(u64, usize)>) {
    let reach = |calls: usize| {
        eventually("calls go on", || {
            (tally.ended.load(SeqCst) >= calls).then_some(())
        })
    };
    // Gives when it struck.
    let strike = |pid| {
        reach(tally.allowed.fetch_add(SIZE.calls_per_blow, SeqCst) + SIZE.sessions);
        let is_amid_calls = tally.ended.load(SeqCst) < tally.begun.load(SeqCst);
        tally
            .blows_amid_calls
            .fetch_add(is_amid_calls.into(), SeqCst);
        let is_amid_clicks = tally.clicking.load(SeqCst) > 0;
        let struck = Instant::now();
        kill(pid);
        (struck, is_amid_clicks)
    };
    let recover = |n: usize| {
        let old = world.broker_pid();
        let (killed, is_amid_clicks) = strike(old);
        let recovering = tally.recovering.lock().unwrap();
        (tally.kills_amid_clicks).fetch_add(is_amid_clicks.into(), SeqCst);
        world.status_when("all are back", |s| {
            s["broker"]["pid"] != old && items(&s["sessions"]).len() == all
        });
        let took = killed.elapsed();
        drop(recovering);
        if n % CUT_EVERY == 1 {
            let bridge = far.broker_pid();
            strike(bridge);
            far.status_when("the link is back", |s| {
                s["broker"]["pid"] != bridge && s["broker"]["attachedTo"].is_string()
            });
            world.await_sessions(all);
        }
        took
    };
    let recoveries = (1..=SIZE.kills).map(recover).collect();
    let broker = world.broker_pid();
    tally.allowed.store(SIZE.calls, SeqCst);
    let sample = |n: usize| {
        reach(SIZE.stormy() + n * (SIZE.calls - SIZE.stormy()) / 5);
        (usage::pss_kib(broker), usage::open_files(broker))
    };
    (recoveries, (1..=5).map(sample).collect())
}

/// Each of these sessions has one call under way at a time.
fn work(
    agents: &mut [Agent],
    seed: u64,
    shared: &[String],
    aims: &HashMap<u32, Aim>,
    tally: &Tally,
) {
    let mut rng = fastrand::Rng::with_seed(seed);
    for round in 0..SIZE.calls / SIZE.sessions {
        eventually("more calls are allowed", || {
            (round * SIZE.sessions < tally.allowed.load(SeqCst)).then_some(())
        });
        let start = |agent: &mut Agent| {
            let n = tally.begun.fetch_add(1, SeqCst);
            let (client, own) = match &aims[&agent.shim.id()] {
                Aim::Claimant(tab) => (Some(tab), None),
                Aim::OwnTab(tree) => (None, Some(tree)),
                Aim::Any => (rng.choice(shared), None),
            };
            let name = match n {
                _ if is_denied(n) => "erase",
                _ if is_write(n) => "write",
                _ => "read",
            };
            let call =
                json!({ "name": name, "client": client, "arguments": { "n": n, "for": own } });
            (n, agent.start("call_client_tool", call))
        };
        let started: Vec<_> = agents.iter_mut().map(start).collect();
        for (agent, (n, id)) in agents.iter_mut().zip(started) {
            let answer = agent.answer(&id);
            match error_in(&answer) {
                Some(error) => tally.errors.lock().unwrap().push((n, error)),
                None => assert_eq!(
                    (text_of(&answer), tally.runs[n].load(SeqCst) > 0),
                    (n.to_string(), true)
                ),
            }
            tally.ended.fetch_add(1, SeqCst);
        }
    }
}

/// The words of a refusal or of a tool error.
fn error_in(answer: &Value) -> Option<String> {
    let refusal = answer["error"]["message"].as_str().map(str::to_owned);
    refusal.or_else(|| (answer["result"]["isError"] == true).then(|| error_of(answer)))
}

/// Goes on until the last blow has passed. No round begins while a recovery is being timed, as the
/// browser would take a quarter of the processors.
fn click(worker: &mut Worker, tally: &Tally) {
    while tally.allowed.load(SeqCst) < SIZE.calls && !tally.is_over.load(SeqCst) {
        worker.round(tally.rounds.fetch_add(1, SeqCst), &tally.clicking);
        drop(tally.recovering.lock());
    }
}

/// A hub tab remembers its calls, as `tabmux.js` does.
fn keep_serving(mut tab: Tab, seed: u64, tally: &Tally) {
    let mut rng = fastrand::Rng::with_seed(seed);
    let mut known: HashMap<Value, (usize, bool)> = HashMap::new();
    while !tally.is_over.load(SeqCst) {
        let Some((message, _)) = tab.read() else {
            let connect =
                || Tab::connect_with(tab.kind, tab.port, &tab.query, &tab.origin, &tab.key).ok();
            let instance = tab.instance;
            tab = eventually("the port takes the tab", connect);
            tab.instance = instance;
            tab.send(tab.registration(tools()));
            continue;
        };
        let id = message.get("callId").unwrap_or(&message["id"]);
        let given = message["args"]["n"].as_u64().map(|n| n as usize);
        let is_anothers = message["args"]["for"]
            .as_str()
            .is_some_and(|own| own != tab.key);
        tally
            .strays
            .fetch_add((is_anothers || given.is_some_and(is_denied)).into(), SeqCst);
        let n = match (tab.kind, message["type"].as_str().unwrap()) {
            (Kind::Hub, "call" | "recall") => {
                if let Some(n) = given {
                    known.entry(id.clone()).or_insert((n, false));
                }
                tab.send(json!({ "type": if known.contains_key(id) { "ack" } else { "lost" }, "id": id }));
                continue;
            }
            (Kind::Hub, "start") => {
                let (n, has_run) = known.get_mut(id).unwrap();
                tally.runs[*n].fetch_add((!std::mem::replace(has_run, true)).into(), SeqCst);
                *n
            }
            (_, "call" | "invoke") => {
                let n = given.unwrap();
                tally.runs[n].fetch_add(1, SeqCst);
                n
            }
            _ => continue,
        };
        if n < SIZE.stormy() && rng.u32(..500) == 0 {
            tally.drops.fetch_add(1, SeqCst);
            let _ = tab.socket.close(None);
            tab.await_close();
        }
        tab.reply_quoted(id, &format!("\"{n}\""));
    }
}
