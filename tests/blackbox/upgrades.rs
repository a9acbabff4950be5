//! Replacing the broker, and the shims that carry on under the next one.

use std::io::Write;

use tabmux_proto::frame::{self, Frame};

use crate::harness::*;

#[test]
fn restart_lets_a_running_write_finish_and_holds_later_calls_for_the_successor() {
    for kind in Kind::ALL {
        let world = World::new();
        let mut agent = world.agent();
        let mut tab = Tab::open(&world, kind, &mut agent);
        let (old, running) = (world.broker_pid(), agent.start("write", json!({ "n": 1 })));
        let call = tab.next_call();

        let mut restart = world
            .command(world.program("tabmux"))
            .arg("restart")
            .stdout(std::process::Stdio::null())
            .spawn()
            .unwrap();
        eventually("the broker is leaving", || {
            world.broker_log().contains("leaving").then_some(())
        });
        let held = agent.start("write", json!({ "n": 2 }));
        agent.assert_only_list_changes_unread();
        tab.assert_no_call();
        tab.reply(&call, "in time");
        assert_eq!(agent.text(&running), "in time");

        assert!(restart.wait().unwrap().success());
        assert_ne!(world.broker_pid(), old);
        assert_eq!(
            tab.reconnect().assert_serves(&mut agent, &held).args,
            json!({ "n": 2 })
        );
    }
}

#[test]
fn restart_keeps_a_working_broker_when_the_config_is_broken() {
    let world = World::new();
    let (_agent, broker) = (world.agent(), world.broker_pid());
    world.configure("hub_port = 0");
    assert_has(&world.tabmux(&["restart"]).err, "line 1: hub_port");
    assert_eq!(world.broker_pid(), broker);
}

/// A changed binary has to be signed again on macOS.
#[test]
#[cfg(not(target_os = "macos"))]
fn a_newer_shim_replaces_the_broker_once_under_fifty_sessions_and_an_older_one_never_does() {
    let mut world = World::new();
    let old = world.install("old", "0.0.1");
    world.bin = old.clone();
    let mut agents: Vec<_> = (0..50).map(|_| world.agent()).collect();
    // All ask at once, and so share a look at the ports, which is slow under Wine.
    let ids_of = |agents: &mut [Agent]| {
        let ask = |agent: &mut Agent| agent.start("client_status", json!({}));
        let calls = Vec::from_iter(agents.iter_mut().map(ask));
        Vec::from_iter(agents.iter_mut().zip(calls).map(|(agent, call)| {
            let status: Value = serde_json::from_str(&agent.text(&call)).unwrap();
            status["session"]["id"].as_str().unwrap().to_owned()
        }))
    };
    let ids = ids_of(&mut agents);
    let mut tab = Tab::shared(&world, Kind::Relay, "tab");
    let running = agents[0].start("write", json!({}));
    let call = tab.next_call();

    // The old shims would start the old program, so the successor has to be first in line.
    world.bin = world.install("new", "9.0.0");
    assert_has(&world.tabmux(&["status"]).out, "Run `tabmux restart`");
    let _newer = [world.shim(&[]), world.shim(&[]), world.shim(&[])];
    eventually("the broker is leaving", || {
        world.broker_log().contains("leaving").then_some(())
    });
    tab.reply(&call, "in time");
    assert_eq!(agents[0].text(&running), "in time");
    world.status_when("all have the new broker", |s| {
        s["broker"]["version"] == "9.0.0" && items(&s["sessions"]).len() == 53
    });

    world.bin = old;
    let mut older = world.agent();
    assert_eq!(ids_of(&mut agents), ids);
    tab.reconnect().assert_gets(&mut older, "write");
    assert_eq!(world.broker_log().matches("is ready").count(), 2);
}

#[test]
#[cfg(not(target_os = "macos"))]
fn a_shim_whose_files_were_replaced_starts_the_new_broker() {
    let mut world = World::new();
    world.bin = world.install("bin", "0.0.1");
    let mut agent = world.agent();
    let id = agent.id();
    world.install("bin", "9.0.0");
    world.crash_broker();
    assert_eq!(
        (agent.id(), &world.status()["broker"]["version"]),
        (id, &json!("9.0.0"))
    );
}

#[test]
#[cfg(not(target_os = "macos"))]
fn a_newer_shim_or_command_replaces_the_broker_before_it_uses_one() {
    let mut world = World::new();
    world.bin = world.install("old", "0.0.1");
    let mut agent = world.agent();
    let id = agent.id();
    let uses: [&dyn Fn(&World); 5] = [
        &|world| drop(world.agent()),
        &|world| assert!(world.tabmux(&["pause"]).ok),
        &|world| assert!(world.tabmux(&["deny", "https://other.test"]).ok),
        &|world| assert!(world.tabmux(&["open", "--no-browser"]).ok),
        &|world| assert!(world.tabmux(&["log"]).ok),
    ];
    for (number, use_broker) in uses.into_iter().enumerate() {
        let version = format!("9.0.{number}");
        world.bin = world.install("new", &version);
        use_broker(&world);
        assert_eq!(world.status()["broker"]["version"], version);
    }
    assert_eq!(agent.id(), id);
}

#[test]
#[cfg(not(target_os = "macos"))]
fn a_newer_shim_or_command_says_that_a_services_broker_needs_a_restart() {
    let mut world = World::new();
    world.bin = world.install("old", "0.0.1");
    let mut serve = world.command(world.program("tabmux"));
    let mut broker = serve.args(["serve", "--managed"]).spawn().unwrap();
    world.status_when("it listens", |status| status["broker"].is_object());

    world.bin = world.install("new", "9.0.0");
    let shim = Ran::from(&mut world.shim_command(&[]));
    for ran in [shim, world.tabmux(&["pause"])] {
        assert!(!ran.ok);
        assert_has(
            &ran.err,
            "broker 0.0.1 is running, but this is 9.0.0; run `tabmux restart`",
        );
    }
    assert_eq!(world.broker_pid(), broker.id());
    assert!(world.tabmux(&["stop"]).ok);
    broker.wait().unwrap();
}

/// Plays a shim that resumes with these bytes, and gives its welcome and the answer to `tools/list`.
fn resume(world: &World, checkpoint: &[u8]) -> (Value, Value) {
    let mut link = world.home().connect().unwrap().unwrap();
    for frame in [
        Frame::Greeting(include_bytes!("../fixtures/greeting-1.json")),
        Frame::Checkpoint(checkpoint),
        Frame::Unknown,
        Frame::Line {
            seq: 9,
            times_seen: 1,
            text: br#"{"jsonrpc":"2.0","id":1,"method":"tools/list"}"#,
        },
    ] {
        link.write_all(&frame.encode()).unwrap();
    }
    let body = frame::read_body(&mut link).unwrap();
    let Frame::Admission(admission) = Frame::decode(&body).unwrap() else {
        panic!("the broker did not begin with an admission")
    };
    let mut admission: Value = serde_json::from_slice(admission).unwrap();
    let answer = answer_to(&mut link, 9);
    let status = world.status();
    let is_it = |session: &&Value| session["id"] == "0a1b2c3d";
    let session = items(&status["sessions"]).iter().find(is_it).unwrap();
    assert_eq!(session["agent"]["name"], "claude-code");
    (admission["welcome"].take(), answer)
}

/// The fixtures are what running shims send, so they must never be regenerated.
#[test]
fn a_checkpoint_of_another_release_keeps_the_agents_handshake() {
    let earlier: Value =
        serde_json::from_str(include_str!("../fixtures/checkpoint-1.json")).unwrap();
    let mut later = earlier.clone();
    later["host"]["kind"] = "remote".into();
    later["mcp"]["listed"][0] = "2099-01-01".into();
    later["router"] = json!([7]);
    for checkpoint in [earlier, later] {
        let world = World::new();
        let _starts_the_broker = world.agent_with(&["--only", "cellucid"]);
        let mut tab = Tab::connect(Kind::Hub, world.hub_port(), ORIGIN, "tab").unwrap();
        tab.register(
            json!([{ "name": "read", "title": "Read", "inputSchema": { "type": "object" } }]),
        );
        let (welcome, answer) = resume(&world, checkpoint.to_string().as_bytes());
        assert!(
            welcome["link"] == 1
                && welcome["version"].is_string()
                && welcome["pid"].is_u64()
                && welcome["managed"] == false
        );
        let tool = items(&answer["result"]["tools"]).last().unwrap();
        assert_eq!(tool["name"], "read");
        assert_eq!(tool.get("title"), None, "the session speaks 2025-03-26");
    }
}
