//! Driving Cellucid viewers: their tool lists, calls and faults.

use std::collections::BTreeSet;
use std::fs;

use crate::harness::viewer::{Mood, PICTURE, TOKEN};
use crate::harness::*;

pub fn echo(agent: &mut Agent, args: Value) -> Value {
    serde_json::from_str(&agent.call("echo", args)).unwrap()
}

pub fn viewer_status(agent: &mut Agent) -> Value {
    let text = agent.call("cellucid_status", json!({}));
    let data = text
        .strip_prefix("<cellucid-data>")
        .and_then(|text| text.strip_suffix("</cellucid-data>"))
        .unwrap();
    assert!(
        !data.contains('<') && !data.contains(TOKEN) && !data.contains("_cellucid/agent"),
        "{data}"
    );
    serde_json::from_str(data).unwrap()
}

pub fn await_driving(agent: &mut Agent, viewer: &Viewer) {
    eventually("the session drives that viewer", || {
        let status = viewer_status(agent);
        (status["viewer"]["viewer"] == viewer.id
            && status["connected"] == true
            && agent.offered().len() > 1)
            .then_some(())
    });
}

/// A session that has found this viewer, even on a machine too slow to do so in half a second.
pub fn driver(world: &World, viewer: &Viewer) -> Agent {
    let mut agent = world.agent();
    await_driving(&mut agent, viewer);
    agent
}

#[test]
fn twenty_sessions_drive_one_viewer_each_on_its_own_connection() {
    let world = World::new();
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    let mut agents: Vec<_> = (0..20).map(|_| driver(&world, &viewer)).collect();
    let polls = || {
        viewer
            .state()
            .consumers
            .values()
            .map(|consumer| consumer.open_polls)
            .sum::<usize>()
    };
    assert_eq!(polls(), 0, "no session has used it yet");

    let mut connections = BTreeSet::new();
    for round in 0..3 {
        let ids: Vec<_> = agents
            .iter_mut()
            .enumerate()
            .map(|(n, agent)| agent.start("echo", json!({ "n": n, "round": round })))
            .collect();
        for (n, (agent, id)) in agents.iter_mut().zip(ids).enumerate() {
            let echoed: Value = serde_json::from_str(&agent.text(&id)).unwrap();
            assert_eq!(echoed["args"], json!({ "n": n, "round": round }));
            connections.insert((echoed["connection"].to_string(), n));
        }
    }
    assert_eq!(
        (
            connections.len(),
            connections
                .iter()
                .map(|(id, _)| id)
                .collect::<BTreeSet<_>>()
                .len()
        ),
        (20, 20)
    );
    eventually("each keeps polling", || (polls() == 20).then_some(()));
    world.proxy.set_nonblocking(true).unwrap();
    assert!(
        world.proxy.accept().is_err(),
        "nothing went through HTTP_PROXY"
    );
}

#[test]
fn a_result_passes_untouched_and_a_session_can_use_a_rawgrid_tab_beside_it() {
    let world = World::new();
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    let mut agent = driver(&world, &viewer);
    let mut tab = Tab::open(&world, Kind::Rawgrid, &mut agent);
    assert_eq!(
        agent.offered(),
        [
            "cellucid_status",
            "echo",
            "picture",
            "ask",
            "hold",
            "read",
            "write"
        ]
    );
    let id = agent.start("picture", json!({}));
    assert_has(&agent.answer_line(&id).1, PICTURE);
    tab.assert_gets(&mut agent, "write");
}

#[test]
fn the_person_is_shown_the_agents_title_or_else_its_best_known_name() {
    let world = World::new();
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    let clients = [
        (
            json!({ "name": "claude-code", "title": "My own" }),
            "My own",
        ),
        (json!({ "name": "claude-ai" }), "Claude Desktop"),
        (json!({ "name": "cursor-vscode" }), "Cursor"),
        (json!({ "name": "two\nlines" }), "two lines"),
        (json!({}), "Local agent"),
    ];
    for (n, (client, shown)) in clients.into_iter().enumerate() {
        let mut agent = world.shim(&[]);
        agent.request(
            "initialize",
            json!({ "protocolVersion": agent.revision, "capabilities": {}, "clientInfo": client }),
        );
        await_driving(&mut agent, &viewer);
        echo(&mut agent, json!({}));
        assert_eq!(viewer.command("agent_call", n)["agent"], shown);
    }
}

#[test]
fn each_session_gets_the_list_for_its_own_connection_and_hears_when_it_changes() {
    let world = World::new();
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    let mut agent = driver(&world, &viewer);
    assert_eq!(agent.offered_tools()[1]["description"], "For null.");
    agent.unread();
    echo(&mut agent, json!({}));
    agent.list_changed();
    assert_eq!(
        agent.offered_tools()[1]["description"],
        "For \"test-agent\"."
    );

    viewer.change(|state| {
        state.extra_tools.push(write_tool("told"));
        state.tell_all(json!({ "type": "agent_tools_changed" }));
    });
    agent.list_changed();
    assert_eq!(agent.offered().last().unwrap(), "told");

    viewer.close_page();
    agent.call_failing("echo", json!({}));
    viewer.change(|state| {
        (state.page_is_open, state.extra_tools) = (true, vec![write_tool("untold")])
    });
    eventually("it has listed again", || {
        (agent.offered().last().unwrap() == "untold").then_some(())
    });
}

#[test]
fn only_cellucid_has_the_last_known_tools_with_no_viewer_and_a_call_fails_at_once() {
    let world = World::new();
    drop(driver(
        &world,
        &Viewer::start(&world.agents_folder(), "pbmc", true),
    ));
    world.tabmux(&["stop"]);
    let mut agent = world.agent_with(&["--only", "cellucid"]);
    assert_eq!(
        agent.offered(),
        ["cellucid_status", "echo", "picture", "ask", "hold"]
    );
    assert_has(
        &agent.call_failing("echo", json!({})),
        "No Cellucid viewer is open",
    );
}

#[test]
fn a_viewer_that_misbehaves_fails_only_its_own_calls_and_its_token_shows_nowhere() {
    for (mood, sentence) in [
        (Mood::Garbled, "could not be read"),
        (Mood::Huge, "limit of 64 MiB"),
        (Mood::Moved, "could not be read"),
        (Mood::Hung, "did not answer in time"),
    ] {
        let world = World::new();
        let (well, ill) = (
            Viewer::start(&world.agents_folder(), "well", true),
            Viewer::start(&world.agents_folder(), "ill", true),
        );
        let mut agent = driver(&world, &ill);
        ill.change(|state| state.mood = mood);
        let failing = agent.start("echo", json!({}));
        let mut other = world.agent_with(&["--viewer", "well"]);
        await_driving(&mut other, &well);
        echo(&mut other, json!({}));
        let error = agent.error(&failing);
        assert!(
            error.starts_with("Outcome unknown") && error.contains(sentence),
            "{error}"
        );

        ill.change(|state| state.mood = Mood::Well);
        eventually("it works again", || {
            (agent.request("tools/call", json!({ "name": "echo" }))["result"]["isError"] != true)
                .then_some(())
        });
        let said = [
            error,
            world.status().to_string(),
            world.broker_log(),
            world.tabmux(&["log", "--json"]).out,
        ]
        .concat();
        assert!(
            !said.contains(TOKEN) && !said.contains("_cellucid/agent"),
            "{said}"
        );
    }
}

#[test]
fn a_busy_viewer_holds_up_no_list_and_is_not_said_to_have_no_page() {
    let world = World::new();
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    viewer.change(|state| state.mood = Mood::Hung);
    let mut agent = world.agent_with(&["--only", "cellucid"]);
    assert_eq!(agent.offered(), ["cellucid_status"]);
    eventually("it is found", || {
        viewer_status(&mut agent)["viewer"]
            .is_object()
            .then_some(())
    });
    assert_has(&agent.call_failing("echo", json!({})), "may be busy");

    viewer.change(|state| state.mood = Mood::Well);
    await_driving(&mut agent, &viewer);
    assert_eq!(echo(&mut agent, json!({}))["viewer"], viewer.id);
}

#[test]
fn a_call_whose_viewer_or_page_goes_fails_with_a_sentence_and_is_not_sent_again() {
    type Going = fn(&Viewer);
    let stop: Going = |viewer| {
        viewer.change(|state| {
            state
                .tell_all(json!({ "type": "viewer_stopped", "reason": format!("Closed {TOKEN}.") }))
        })
    };
    let vanish: Going = |viewer| fs::remove_file(&viewer.record).unwrap();
    for (go, sentence) in [
        (Viewer::close_page as Going, "The page went away."),
        (Viewer::die, "Outcome unknown"),
        (vanish, "Outcome unknown"),
        (stop, "Closed …."),
    ] {
        let world = World::new();
        let (spare, viewer) = (
            Viewer::start(&world.agents_folder(), "spare", true),
            Viewer::start(&world.agents_folder(), "pbmc", true),
        );
        let mut agent = driver(&world, &viewer);
        let id = agent.start("hold", json!({}));
        viewer.command("agent_call", 0);
        go(&viewer);
        assert_has(&agent.error(&id), sentence);
        let log = world.tabmux(&["log", "--json"]).out;
        let row: Value = serde_json::from_str(log.lines().last().unwrap()).unwrap();
        assert_eq!([&row["tool"], &row["outcome"]], ["hold", "unknown"]);
        assert_eq!(
            (viewer.count("agent_call"), spare.count("agent_call")),
            (1, 0)
        );
    }
}

#[test]
fn a_call_that_a_viewer_could_not_take_is_refused_before_it_is_sent() {
    let world = World::new();
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    let mut agent = driver(&world, &viewer);
    assert_has(
        &agent.call_failing("echo", json!({ "text": "x".repeat(4 << 20) })),
        "at most 4 MiB",
    );
    assert_eq!(viewer.count("agent_call"), 0);
}

#[test]
fn tools_that_changed_without_a_word_are_found_by_a_list_and_by_a_call() {
    let world = World::new();
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    let mut agent = driver(&world, &viewer);
    let add = |name| viewer.change(|state| state.extra_tools.push(write_tool(name)));
    // On a slow machine the answer may miss the request that asked for it, and serve the next.
    add("listed");
    eventually("it is listed", || {
        agent.offered().contains(&"listed".into()).then_some(())
    });
    add("called");
    eventually("it can be called", || {
        let id = agent.start("called", json!({}));
        let answer = agent.answer(&id);
        (answer["result"].is_object() && answer["result"]["isError"] != true).then_some(())
    });
    viewer.change(|state| state.extra_tools.push(read_tool("looked")));
    eventually("it can be read", || {
        let id = agent.start("read_client_tool", json!({ "name": "looked" }));
        (agent.answer(&id)["result"]["isError"] != true).then_some(())
    });
    add("shown");
    eventually("it is shown", || {
        agent.call("list_client_tools", json!({})).find("shown")
    });

    let lists = viewer.count("agent_list");
    echo(&mut agent, json!({}));
    assert_eq!(
        viewer.count("agent_list"),
        lists,
        "a known tool needs no list"
    );
}

#[test]
fn an_agent_without_a_name_is_sent_as_null() {
    let world = World::new();
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    let mut agent = world.shim(&[]);
    agent.name = "";
    let mut agent = agent.speaking("2025-11-25");
    await_driving(&mut agent, &viewer);
    echo(&mut agent, json!({}));
    assert_eq!(
        viewer.command("agent_call", 0)["connection"]["client"],
        Value::Null
    );
}
