//! The `tabmux` command's reports, calls and demo.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use crate::harness::*;

#[test]
fn status_starts_no_broker_and_then_shows_who_works_where() {
    let world = World::new();
    assert_has(&world.tabmux(&["status"]).out, "No broker is running");
    assert_eq!(world.status()["broker"], Value::Null);
    let mut agent = world.agent();
    let mut tab = Tab::open(&world, Kind::Rawgrid, &mut agent);
    tab.assert_gets(&mut agent, "write");
    let (id, client, status) = (agent.id(), tab.client(&mut agent), world.status());
    assert_eq!(
        (
            &status["broker"]["version"],
            &status["sessions"][0]["worksIn"]
        ),
        (&json!(tabmux_proto::VERSION), &json!([client]))
    );
    assert_eq!(
        (
            &status["providers"][0]["claims"],
            &status["providers"][0]["tools"]
        ),
        (&json!(id), &json!(["read", "write"]))
    );

    let table = world.tabmux(&["status"]).out;
    let row = |start: &str| {
        table
            .lines()
            .find(|line| line.starts_with(start))
            .unwrap()
            .split_whitespace()
            .collect::<Vec<_>>()
    };
    assert!(
        ["test-agent", &tab.port.to_string(), &client]
            .iter()
            .all(|cell| row(&id).contains(cell)),
        "{table}"
    );
    assert_eq!(
        row(&client)[1..],
        ["notes", "connected", &id, "2", ORIGIN, "first"]
    );
}

#[test]
fn status_names_ports_viewers_and_machines_only_where_they_are_in_use() {
    let world = World::new();
    let _held = std::net::TcpListener::bind(("127.0.0.1", world.session_port(9))).unwrap();
    let mut agent = world.agent();
    let (port, text) = (agent.port(), || world.tabmux(&["status"]).out);
    assert_eq!(world.status()["sessions"][0]["port"], port);
    let calm = text();
    let (pid, root) = (world.broker_pid().to_string(), world.root.display());
    let words = calm.replace(&pid, "").replace(&root.to_string(), "");
    for unused in ["port", "viewer", "machine", "unknown", &port.to_string()] {
        assert!(!words.to_lowercase().contains(unused), "{unused}: {calm}");
    }
    assert_has(&calm, "\n1 session\n");
    assert_has(&calm, "\nNo tab is connected.\n");

    let _hub = Tab::shared(&world, Kind::Hub, "tab");
    assert_has(&text(), &format!("hub on port {}\n", world.hub_port()));
    assert!(!text().contains("PORT"));
    let _rawgrid = Tab::open(&world, Kind::Rawgrid, &mut agent);
    assert_has(&text(), &format!("  {port}  "));
    assert_has(&text(), &format!("Port {} is held", world.session_port(9)));
    let _viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    eventually("the viewer is shown", || {
        text().find("\n2 tabs and 1 viewer\n")
    });
}

#[test]
fn terminal_escapes_in_a_title_a_name_a_cwd_or_a_result_are_shown_as_text() {
    const EVIL: &str = "\u{1b}]0;x\u{7}\u{9b}2J\u{202e}\nforged";
    let world = World::new();
    let cwd = world
        .project()
        .join(if cfg!(unix) { EVIL } else { "\u{9b}2J" });
    std::fs::create_dir(&cwd).unwrap();
    let mut agent = Agent::spawn(world.shim_command(&[]).current_dir(cwd));
    agent.name = EVIL;
    let mut agent = agent.speaking(LATEST);
    let mut tab = Tab::connect(Kind::Hub, world.hub_port(), ORIGIN, EVIL).unwrap();
    tab.register(json!([{ "name": EVIL, "description": EVIL }]));
    tab.assert_gets(&mut agent, EVIL);

    let serving = std::thread::spawn(move || (tab.serve(), tab));
    let called = world.tabmux(&["call", EVIL]).out;
    let _tab = serving.join().unwrap();
    assert_has(&called, "\\u{1b}]0;x");
    for args in [
        &["status"][..],
        &["status", "--json"],
        &["log"],
        &["log", "--json"],
        &["tools"],
        &["tools", "--json"],
        &["doctor"],
    ] {
        let out = world.tabmux(args).out;
        assert!(
            !out.contains(['\u{1b}', '\u{7}', '\u{9b}', '\u{202e}'])
                && !out.contains("\nforged")
                && out.len() > 50,
            "{args:?}: {out:?}"
        );
    }
}

#[test]
fn tools_and_call_work_from_a_shell() {
    let world = World::new();
    let mut agent = world.agent();
    let (_left, mut right) = (
        Tab::shared(&world, Kind::Hub, "left"),
        Tab::shared(&world, Kind::Hub, "right"),
    );
    assert_has(
        &world.tabmux(&["tools"]).out,
        "TOOL             EFFECT   RULE   DESCRIPTION\n\
         read             reads    allow  Reads.\n\
         write            changes  allow  Writes.\n\
         page_open        changes",
    );
    for (args, reason) in [
        (&["write"][..], "Several tabs"),
        (&["write", "{"], "not JSON"),
        (&["write", "[]"], "a JSON object"),
        (&["write"], "pass its id as `--client`"),
        (&["nope"], "\"nope\". Run `tabmux tools`"),
    ] {
        let ran = world.tabmux(&[&["call"], args].concat());
        assert!(!ran.ok);
        assert_has(&ran.err, reason);
    }
    let client = right.client(&mut agent);
    let serving = std::thread::spawn(move || right.serve());
    let ran = world.tabmux(&[
        "call",
        "write",
        "{\n\"n\": 12345678901234567890123}",
        "--client",
        &client,
    ]);
    assert_eq!((ran.ok, &*ran.out), (true, "right\n"));
    assert_has(&serving.join().unwrap().text, "12345678901234567890123");
}

#[test]
fn the_log_has_outcomes_but_no_arguments_or_results_and_outlasts_the_broker() {
    let world = World::new();
    let mut agent = world.agent();
    let mut tab = Tab::shared(&world, Kind::Hub, "tab");
    let (id, call) = (
        agent.start(
            "call_client_tool",
            json!({ "name": "read", "arguments": { "a": "hush" } }),
        ),
        tab.next_call(),
    );
    tab.reply(&call, "hush");
    agent.text(&id);
    let (id, call) = (agent.start("write", json!({})), tab.next_call());
    tab.reply_mcp(
        &call.id,
        r#"{"content":[{"type":"text","text":"hush"}],"isError":true}"#,
    );
    agent.error(&id);
    let (id, _) = (agent.start("write", json!({})), tab.next_call());
    agent.cancel(&id);
    agent.call_failing("call_client_tool", json!({ "name": "nope" }));

    world.tabmux(&["stop"]);
    let log = world.tabmux(&["log", "--json"]).out;
    let calls: Value = log
        .lines()
        .map(|line| serde_json::from_str::<Value>(line).unwrap())
        .collect();
    assert_eq!(column(&calls, "tool"), ["read", "write", "write", "nope"]);
    assert_eq!(
        column(&calls, "outcome"),
        ["ok", "error", "cancelled", "failed"]
    );
    assert!(
        calls[0]["app"] == "notes" && calls[0]["durationMs"].is_number() && !log.contains("hush")
    );
    assert_eq!(world.tabmux(&["log"]).out.lines().count(), 5);
}

#[test]
fn the_log_keeps_the_last_thousand_calls_and_can_be_followed_across_a_crash() {
    let world = World::new();
    // Without a tab of its own, `client_status` looks for no dev server.
    let mut agent = world.agent_with(&["--only", ORIGIN]);
    (0..1010).for_each(|_| drop(agent.status()));
    let mut follower = world
        .command(world.program("tabmux"))
        .args(["log", "--follow", "--json"])
        .stdout(Stdio::piped())
        .spawn()
        .unwrap();
    let mut lines = BufReader::new(follower.stdout.take().unwrap())
        .lines()
        .map(Result::unwrap);
    let last_old = lines.nth(999).unwrap();
    agent.call("list_client_tools", json!({}));
    let live = lines.next().unwrap();
    world.crash_broker();
    agent.call("cellucid_status", json!({}));
    let after = lines.next().unwrap();
    follower.kill().and_then(|()| follower.wait()).unwrap();
    assert!(
        last_old.contains("client_status")
            && live.contains("list_client_tools")
            && after.contains("cellucid_status")
    );
}

#[test]
fn the_demo_makes_real_calls_and_leaves_nothing_behind() {
    let world = World::new();
    let scratch = world.root.join("path");
    let ran = Ran::from(
        world
            .command(world.program("tabmux"))
            .args(["demo"])
            .args((!cfg!(target_os = "linux")).then_some("--no-browser"))
            .envs(["TMPDIR", "TMP"].map(|name| (name, &scratch))),
    );
    assert!(ran.ok, "{}", ran.err);
    for branch in ["main", "search", "checkout"] {
        assert_has(
            &ran.out,
            &format!(r#"{branch:8} list_notes -> ["Hello from {branch}"] "#),
        );
    }
    assert_has(&ran.out, "tabmux setup");
    if cfg!(target_os = "linux") {
        assert_has(&ran.out, "/demo?root=");
        assert_has(&ran.out, "No browser could be opened");
    }
    let pid = ran
        .out
        .split_once("pid ")
        .unwrap()
        .1
        .split_once(',')
        .unwrap()
        .0
        .parse()
        .unwrap();
    eventually("its broker is gone", || (!is_running(pid)).then_some(()));
    assert!(std::fs::read_dir(scratch).unwrap().next().is_none() && !world.home().state.exists());
}

#[test]
#[cfg(unix)]
fn the_demo_leaves_nothing_behind_when_it_is_signalled_or_its_reader_goes() {
    use rustix::process::{Pid, Signal, kill_process};
    for signal in [
        Some(Signal::HUP),
        Some(Signal::TERM),
        Some(Signal::INT),
        None,
    ] {
        let world = World::new();
        let scratch = world.root.join("path");
        let mut demo = world.command(world.program("tabmux"));
        demo.args(["demo", "--no-browser"]).env("TMPDIR", &scratch);
        demo.stdout(Stdio::piped()).stderr(Stdio::null());
        let mut demo = demo.spawn().unwrap();
        let mut lines = BufReader::new(demo.stdout.take().unwrap()).lines();
        lines.find(|line| line.as_ref().unwrap().contains("ready in"));
        let folder = std::fs::read_dir(&scratch).unwrap().next().unwrap();
        let home = folder.unwrap().path().join("home");
        match signal {
            Some(signal) => kill_process(Pid::from_child(&demo), signal).unwrap(),
            None => drop(lines),
        }
        demo.wait().unwrap();
        eventually("its programs are gone", || {
            programs_in(&home).is_empty().then_some(())
        });
        let left = std::fs::read_dir(scratch).unwrap().next();
        assert!(left.is_none(), "{signal:?}: {left:?}");
    }
}

#[test]
fn completions_know_the_commands_and_help_has_examples() {
    let world = World::new();
    for shell in ["bash", "zsh", "fish", "PowerShell"] {
        assert_has(&world.tabmux(&["completions", shell]).out, "doctor");
    }
    assert_has(&world.tabmux(&["call", "--help"]).out, "Examples:");
    assert_has(
        &Ran::from(&mut world.shim_command(&["--help"])).out,
        "Examples:",
    );
}

#[test]
#[cfg(not(target_os = "macos"))]
fn without_a_service_manager_none_is_needed() {
    let world = World::new();
    let ran = world.tabmux(&["service", "install"]);
    assert!(
        ran.ok
            && ran.out.contains("none is needed")
            && !world.home().state.join("service").exists()
    );
}

#[test]
fn the_debug_log_shows_where_a_call_went_but_no_argument_result_or_token() {
    let world = World::new();
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    let mut agent =
        Agent::spawn(world.shim_command(&[]).env("TABMUX_LOG", "debug")).speaking(LATEST);
    let mut tab = Tab::shared(&world, Kind::Hub, "tab");
    let (id, call) = (
        agent.start_watched("write", json!({ "text": "hush" })),
        tab.next_call(),
    );
    tab.send(json!({ "type": "progress", "id": call.id, "progress": 1, "message": "hush" }));
    tab.reply(&call, "hush");
    agent.text(&id);
    eventually("the viewer is driven", || {
        agent.offered().contains(&"echo".into()).then_some(())
    });
    assert_has(&agent.call("echo", json!({ "text": "hush" })), &viewer.id);

    let (log, client) = (world.broker_log(), tab.client(&mut agent));
    let parts = [call.id.as_str().unwrap(), &client, "write"];
    assert!(
        log.lines()
            .any(|line| parts.iter().all(|part| line.contains(part))),
        "{log}"
    );
    assert!(
        log.contains("in: FromTab") && log.contains("out: ToShim"),
        "{log}"
    );
    // As text, or as the numbers of its bytes.
    assert!(
        !log.contains("hush") && !log.contains("104, 117") && !log.contains(viewer::TOKEN),
        "{log}"
    );
}
