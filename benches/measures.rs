//! Each row of the table.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};
use std::{fs, iter, thread};

use rustix::thread::{CpuSet, sched_getaffinity, sched_setaffinity};

use super::report::{self, memory, own_row, percentile, row, time};
use super::subject::{Session, Subject, find_peer};
use crate::harness::*;

const SMALL: usize = 32;
const MS: Duration = Duration::from_millis(1);
/// Subjects take turns this often, so that a noisy moment falls on all alike.
const ROUNDS: usize = 20;

type Peer<'a> = Option<&'a PathBuf>;

pub fn run(words: &[String]) {
    raise_own_file_limit();
    let peer = find_peer()
        .inspect_err(|why| println!("The peer is skipped: {why}.\n"))
        .ok();
    let parts = [
        ("footprint", footprint as fn(Peer)),
        ("latency", |peer| on_one_core(|| latency(peer))),
        ("following", |_| on_one_core(following)),
        ("remote", |_| on_one_core(super::remote::run)),
        ("throughput", throughput),
        ("crowd", |_| on_one_core(crowd)),
        ("arrivals", |_| super::crowds::arrivals()),
        ("floods", |_| super::crowds::floods()),
        ("projects", |_| super::projects::run()),
        ("burst", |_| burst()),
        ("idle", |_| idle()),
        ("viewer", |_| on_one_core(viewer)),
    ];
    let is_picked = |name: &str| words.is_empty() || words.iter().any(|word| name.contains(word));
    if is_picked("chromium") {
        super::browser::run();
    }
    if parts.iter().any(|(name, _)| is_picked(name)) {
        println!("{}", report::HEAD);
    }
    for (_, part) in parts.iter().filter(|(name, _)| is_picked(name)) {
        part(peer.as_ref());
    }
}

/// Threads and processes that start meanwhile inherit the core.
fn on_one_core(measure: impl FnOnce()) {
    let (all, mut one) = (sched_getaffinity(None).unwrap(), CpuSet::new());
    one.set((0..).find(|&core| all.is_set(core)).unwrap());
    sched_setaffinity(None, &one).unwrap();
    measure();
    sched_setaffinity(None, &all).unwrap();
}

fn footprint(peer: Peer) {
    let grow = |node: Option<PathBuf>| {
        let mut subject = Subject::with_tab(node, 1);
        let (mut starts, mut points) = (Vec::new(), vec![(1, subject.pss_kib())]);
        for sessions in 2..=50 {
            starts.push(subject.add_session());
            if sessions <= 5 || sessions % 5 == 0 {
                points.push((sessions, subject.pss_kib()));
            }
        }
        (
            percentile(&mut starts, 50),
            points.last().unwrap().1,
            points,
        )
    };
    let ((start, total, points), theirs) = (grow(None), peer.map(|node| grow(Some(node.clone()))));
    let peer_total = theirs.as_ref().map(|theirs| theirs.1);
    row(
        "Memory of 50 sessions, with the broker",
        [Some(memory(total)), peer_total.map(memory), None],
        "12 MiB",
        Some(total <= 12 << 10),
    );
    let each = (total - points.iter().find(|point| point.0 == 10).unwrap().1) / 40;
    own_row(
        "Memory of each further session",
        memory(each),
        "350 KiB",
        each <= 350,
    );
    let peer_start = theirs.as_ref().map(|theirs| theirs.0);
    let met = start <= 2 * MS || peer_start.is_some_and(|theirs| start * 300 <= theirs);
    row(
        "Spawn to `tools/list`, broker running",
        [Some(time(start)), peer_start.map(time), None],
        "2 ms, or 1/300 of the peer's",
        Some(met),
    );

    let mut subject = Subject::start(None);
    let start_cold = |_| {
        subject.sessions.clear();
        subject.world.tabmux(&["stop"]);
        subject.add_session()
    };
    let cold = percentile(&mut (0..ROUNDS).map(start_cold).collect::<Vec<_>>(), 50);
    own_row(
        "Spawn to `tools/list`, no broker",
        time(cold),
        "100 ms",
        cold <= 100 * MS,
    );
    let size = subject
        .world
        .program("tabmux-shim")
        .metadata()
        .unwrap()
        .len()
        / 1024;
    row(
        "`tabmux-shim` on disk",
        [Some(memory(size)), None, None],
        "",
        None,
    );
    let series: Vec<_> = [("tabmux", points)]
        .into_iter()
        .chain(theirs.map(|theirs| ("peer", theirs.2)))
        .collect();
    fs::write(
        Path::new(env!("CARGO_TARGET_TMPDIR")).join("memory.svg"),
        report::chart(&series),
    )
    .unwrap();
}

/// Each subject's times. The first round only warms up.
fn in_turns<const N: usize>(
    subjects: &mut [Option<Subject>; N],
    size: usize,
    each_round: usize,
) -> [Vec<Duration>; N] {
    let mut times = [const { Vec::new() }; N];
    for round in 0..=ROUNDS {
        for (subject, times) in subjects.iter_mut().zip(&mut times) {
            let calls = subject
                .iter_mut()
                .flat_map(|s| (0..each_round).map(|_| s.last().call("fill", size)));
            times.extend(calls.filter(|_| round > 0));
        }
    }
    times
}

fn latency(peer: Peer) {
    let mut on_hub = Subject::start(None);
    on_hub.add_session();
    on_hub.add_hub_tab("fill");
    on_hub.await_tool("fill");
    let mut subjects = [
        Some(Subject::with_tab(None, 2)),
        Some(on_hub),
        peer.map(|node| Subject::with_tab(Some(node.clone()), 2)),
        Some(Subject::floor(false)),
        Some(Subject::floor(true)),
    ];
    let (mut small, mut large) = (
        in_turns(&mut subjects, SMALL, 250),
        in_turns(&mut subjects, 900_000, 10),
    );
    let show =
        |measure, times: &mut [Vec<Duration>; 5], percent, share: u32, floors: Option<f64>| {
            let figures = times
                .each_mut()
                .map(|times| (!times.is_empty()).then(|| percentile(times, percent)));
            let [Some(relay), Some(hub), peer, Some(floor), Some(careful)] = figures else {
                unreachable!("only the peer is ever missing")
            };
            let goal = format!(
                "1/{share} of the peer's{}",
                floors
                    .map(|n| format!("; {n} times the floor"))
                    .unwrap_or_default()
            );
            for (protocol, ours) in [("relay", relay), ("hub", hub)] {
                let met = match floors.is_none_or(|floors| ours <= floor.mul_f64(floors)) {
                    true => peer.map(|peer| ours * share <= peer),
                    false => Some(false),
                };
                let floors = format!("{}; careful, {}", time(floor), time(careful));
                let figures = [Some(time(ours)), peer.map(time), Some(floors)];
                row(
                    &format!("{measure}, on the {protocol}'s protocol"),
                    figures,
                    &goal,
                    met,
                );
            }
        };
    show("Small call, median", &mut small, 50, 5, Some(1.25));
    show("Small call, p99", &mut small, 99, 10, None);
    show("900 kB result, median", &mut large, 50, 5, Some(1.5));
}

/// What it costs to look where the agent is before each call. `--project` turns that off.
fn following() {
    let mut subjects = [&[][..], &["--project", "."]].map(|flags| {
        let mut subject = Subject::with_tab(None, 1);
        subject.add_session_with(flags);
        subject.await_tool("fill");
        Some(subject)
    });
    let [followed, fixed] =
        in_turns(&mut subjects, SMALL, 500).map(|mut times| percentile(&mut times, 50));
    own_row(
        "Small call, with and without following the agent's folder",
        format!("{}, {}", time(followed), time(fixed)),
        "10% slower at most",
        followed <= fixed * 11 / 10,
    );
}

/// How many calls all the sessions make together.
fn calls_within(subject: &mut Subject, time: Duration) -> usize {
    let end = Instant::now() + time;
    let keep_calling = |session: &mut Session| {
        iter::repeat_with(|| session.call("fill", SMALL))
            .take_while(|_| Instant::now() < end)
            .count()
    };
    thread::scope(|scope| {
        let calling: Vec<_> = subject
            .sessions
            .iter_mut()
            .map(|s| scope.spawn(move || keep_calling(s)))
            .collect();
        calling.into_iter().map(|calls| calls.join().unwrap()).sum()
    })
}

fn throughput(peer: Peer) {
    const TURN: Duration = Duration::from_millis(500);
    let mut subjects = [
        Some(Subject::with_tab(None, 10)),
        peer.map(|node| Subject::with_tab(Some(node.clone()), 10)),
    ];
    subjects
        .iter_mut()
        .flatten()
        .for_each(|subject| _ = calls_within(subject, TURN * 6));
    let mut calls = [0, 0];
    for _ in 0..ROUNDS {
        for (subject, calls) in subjects.iter_mut().flatten().zip(&mut calls) {
            *calls += calls_within(subject, TURN);
        }
    }
    let [ours, theirs] = calls.map(|calls| calls / (TURN * ROUNDS as u32).as_secs() as usize);
    let theirs = peer.map(|_| theirs);
    let figures = [Some(ours), theirs, None].map(|rate| rate.map(|rate| rate.to_string()));
    row(
        "Calls a second, 10 sessions on one tab",
        figures,
        "10 times the peer's",
        theirs.map(|theirs| ours >= theirs * 10),
    );
}

fn crowd() {
    let counts = [10, 500, 1000];
    let mut subjects = counts.map(|sessions| Some(Subject::with_tab(None, sessions)));
    let [few, _, many] =
        in_turns(&mut subjects, SMALL, 250).map(|mut times| percentile(&mut times, 50));
    own_row(
        "Small call among 10 and 1,000 idle sessions",
        format!("{}, {}", time(few), time(many)),
        "20% slower at most",
        many <= few * 6 / 5,
    );

    let subjects = subjects.map(Option::unwrap);
    let [a, b, c] = subjects.each_ref().map(Subject::pss_kib);
    let figures = format!("{}, {}, {}", memory(a), memory(b), memory(c));
    own_row(
        "Memory of 10, 500 and 1,000 sessions",
        figures,
        "linear",
        (c - b) * 490 <= (b - a) * 500 * 6 / 5,
    );

    let [a, b, c] = subjects.each_ref().map(|subject| {
        let arrive = |n: usize| {
            let mut tab = Tab::connect(
                Kind::Relay,
                subject.world.relay_port(),
                ORIGIN,
                &n.to_string(),
            )
            .unwrap();
            let began = Instant::now();
            tab.register(json!([read_tool("other")]));
            began.elapsed()
        };
        percentile(&mut (0..ROUNDS).map(arrive).collect::<Vec<_>>(), 50)
    });
    own_row(
        "A tab's arrival among as many",
        format!("{}, {}, {}", time(a), time(b), time(c)),
        "linear",
        c <= b * 5 / 2,
    );
}

fn burst() {
    let mut subject = Subject::with_tab(None, 2);
    subject
        .sessions
        .iter_mut()
        .for_each(|session| (0..2000).for_each(|_| _ = session.call("fill", SMALL)));
    let (before, is_over) = (subject.pss_kib(), AtomicBool::new(false));
    let [small, large] = &mut subject.sessions[..] else {
        unreachable!("it has two")
    };
    let mut times = Vec::new();
    thread::scope(|scope| {
        scope.spawn(|| {
            (0..200).for_each(|_| _ = large.call("fill", 5_000_000));
            is_over.store(true, Ordering::Relaxed);
        });
        while !is_over.load(Ordering::Relaxed) {
            times.push(small.call("fill", SMALL));
            // Without a pause, the quick calls between two large ones would crowd the slow ones out of the p99.
            thread::sleep(2 * MS);
        }
    });
    let p99 = percentile(&mut times, 99);
    own_row(
        "Small call beside 5 MB results from the same tab, p99",
        time(p99),
        "under 25 ms",
        p99 < 25 * MS,
    );
    thread::sleep(Duration::from_secs(5));
    let after = subject.pss_kib();
    let figures = format!("{}, {}", memory(before), memory(after));
    own_row(
        "Memory before those results, and 5 s after",
        figures,
        "near where it was",
        after <= before * 5 / 4,
    );
}

fn idle() {
    const WATCHED: Duration = Duration::from_secs(30);
    let subject = Subject::with_tab(None, 50);
    let broker = subject.world.broker_pid();
    // By now the threads that start-up needed have ended, whose time would drop out of the sum.
    thread::sleep(Duration::from_secs(12));
    let read = || {
        (
            subject
                .sessions
                .iter()
                .map(|s| usage::wake_ups(s.process.id()))
                .sum::<u64>(),
            usage::cpu_time(broker),
        )
    };
    let before = read();
    thread::sleep(WATCHED);
    let (wake_ups, cpu) = read();
    own_row(
        "Idle for 30 s with 50 sessions: wake-ups in the shims",
        (wake_ups - before.0).to_string(),
        "none",
        wake_ups == before.0,
    );
    let percent = (cpu - before.1).div_duration_f64(WATCHED) * 100.0;
    own_row(
        "Idle: the broker's share of a core",
        format!("{percent:.3}%"),
        "under 0.1%",
        percent < 0.1,
    );
}

fn viewer() {
    let mut subject = Subject::start(None);
    let viewer = Viewer::start(&subject.world.agents_folder(), "bench", true);
    subject.await_tool("echo");
    let (prefix, token) = (
        format!("/_cellucid/agent/{}", viewer.id),
        format!("Bearer {}", viewer::TOKEN),
    );
    let direct = |start: String, body: &str| {
        http(viewer.port, &start, &[("Authorization", &token)], body).unwrap()
    };
    let (mut through, mut directly) = (Vec::new(), Vec::new());
    for n in 0..1000 {
        let began = Instant::now();
        let answer = subject
            .last()
            .request("tools/call", r#"{"name":"echo","arguments":{}}"#);
        through.push(began.elapsed());
        assert_has(&String::from_utf8_lossy(answer), &viewer.id);

        let connection = json!({ "id": "local-000000000000", "client": null });
        let call = json!({ "type": "agent_call", "requestId": n.to_string(), "tool": "echo", "args": {}, "agent": "bench", "connection": connection });
        // tabmux opens its next poll after it has answered, and that must not count against the direct call.
        thread::sleep(MS);
        let began = Instant::now();
        direct(format!("POST {prefix}/command"), &call.to_string());
        let events = direct(
            format!("GET {prefix}/events?consumer=local-000000000000&wait=25"),
            "",
        );
        directly.push(began.elapsed());
        assert_has(&events.body, "agent_result");
    }
    let (through, directly) = (percentile(&mut through, 50), percentile(&mut directly, 50));
    let figures = [Some(time(through)), None, Some(time(directly))];
    row(
        "Viewer call, median",
        figures,
        "1 ms over calling it directly",
        Some(through <= directly + MS),
    );
}
