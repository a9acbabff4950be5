//! What the call log says of each call: where it was made, whom it was for, and how it ended.

use crate::asking::Asked;
use crate::harness::*;
use crate::rules::set_rules;

/// The rows of `tabmux log --json`, once there are this many.
#[track_caller]
fn rows(world: &World, count: usize) -> Value {
    let rows = eventually("the calls are logged", || {
        let log = world.tabmux(&["log", "--json"]).out;
        let rows = log.lines().map(|line| serde_json::from_str(line).unwrap());
        Some(Vec::<Value>::from_iter(rows)).filter(|rows| rows.len() >= count)
    });
    assert_eq!(rows.len(), count, "{rows:?}");
    rows.into()
}

/// The fields with these keys of each row.
fn fields(rows: &Value, keys: &[&str]) -> Value {
    let of_row = |row: &Value| Value::from_iter(keys.iter().map(|&key| row[key].clone()));
    items(rows).iter().map(of_row).collect()
}

#[test]
#[cfg(unix)]
fn each_call_keeps_the_project_and_branch_that_it_was_made_in() {
    use crate::projects::{Mover, worktrees};
    let world = World::new();
    let [main, x] = worktrees(&world);
    let mut mover = Mover::start(&world, &main, &main);
    let mut tab = Tab::shared(&world, Kind::Hub, "tab");
    let (slow, call) = (mover.agent.start("write", json!({})), tab.next_call());
    mover.enter(&x);
    tab.assert_gets(&mut mover.agent, "read");
    tab.reply(&call, "done");
    mover.agent.text(&slow);
    drop(mover);

    assert_eq!(
        fields(&rows(&world, 2), &["tool", "project"]),
        json!([
            ["read", { "path": x, "branch": "x" }],
            ["write", { "path": main, "branch": "main" }],
        ])
    );
    let text = world.tabmux(&["log"]).out;
    let lines = Vec::from_iter(text.lines());
    assert!(
        lines[1].ends_with("/x (x)") && lines[2].ends_with("/board (main)"),
        "{text}"
    );
}

#[test]
#[cfg(unix)]
fn a_call_that_outlives_its_broker_keeps_its_project_whether_or_not_the_move_was_noticed() {
    use crate::projects::{Mover, worktrees};
    for is_noticed in [true, false] {
        let world = World::new();
        let [main, x] = worktrees(&world);
        let mut mover = Mover::start(&world, &main, &main);
        let mut tab = Tab::shared(&world, Kind::Hub, "tab");
        let (slow, _) = (mover.agent.start("read", json!({})), tab.next_call());
        mover.enter(&x);
        if is_noticed {
            mover.agent.tools();
        }
        world.crash_broker();
        tab.reconnect().assert_serves(&mut mover.agent, &slow);
        assert_eq!(rows(&world, 1)[0]["project"]["path"], json!(main));
    }
}

#[test]
fn a_row_from_before_projects_were_logged_shows_its_folder() {
    let world = World::new();
    let row = json!({ "number": 1, "cwd": "/old/shop", "tool": "read", "outcome": "ok" });
    world.home().prepare().unwrap();
    let file = world.home().state.join("calls.json");
    std::fs::write(file, json!([row]).to_string()).unwrap();
    assert_eq!(
        fields(&rows(&world, 1), &["cwd", "project"]),
        json!([["/old/shop", null]])
    );
    assert_has(&world.tabmux(&["log"]).out, "  /old/shop\n");
}

#[test]
fn a_refusal_is_a_failure_and_only_a_tool_that_ran_gives_an_error() {
    let world = World::new();
    let mut agent = world.agent();
    let mut tab = Tab::shared(&world, Kind::Hub, "tab");
    let client = world.status()["providers"][0]["id"].clone();
    let refused = [
        ("call_client_tool", json!({})),
        ("call_client_tool", json!({ "name": "read", "args": {} })),
        ("call_client_tool", json!({ "name": "call_client_tool" })),
        ("write", json!({ "client": client })),
        ("list_client_tools", json!({ "client": "gone" })),
        ("page_comments", json!({ "wait": 1 })),
        ("page_reply", json!({ "id": 1, "text": "Done." })),
    ];
    for (tool, args) in refused {
        agent.call_failing(tool, args);
    }
    for ran in [json!(false), Value::Null] {
        let (id, call) = (agent.start("write", json!({})), tab.next_call());
        tab.send(
            json!({ "type": "result", "id": call.id, "ok": false, "ran": ran, "error": "No." }),
        );
        assert_eq!(agent.error(&id), "No.");
    }
    let outcomes = column(&rows(&world, 9), "outcome");
    assert_eq!(outcomes[..8], ["failed"; 8]);
    assert_eq!(outcomes[8], "error");
}

#[test]
fn a_call_that_ends_at_its_question_keeps_its_tab_and_app() {
    let world = World::new();
    set_rules(&world, "[[rules]]\ntool = 'write'\naction = 'ask'\n");
    let (mut agent, mut latest) = (world.agent(), world.shim(&[]).speaking(LATEST));
    let _tab = Tab::shared(&world, Kind::Hub, "tab");
    let client = world.status()["providers"][0]["id"].clone();
    let asked = Asked::new(&mut agent, "write", json!({}));
    agent.cancel(&asked.call);
    rows(&world, 1);
    let asked = Asked::new(&mut latest, "write", json!({}));
    let id = asked.answer(&mut latest, json!({ "action": "decline" }));
    latest.error(&id);
    assert_eq!(
        fields(&rows(&world, 2), &["outcome", "provider", "app"]),
        json!([["cancelled", client, "notes"], ["failed", client, "notes"]])
    );
}

#[test]
fn a_change_that_its_agent_leaves_behind_may_have_changed_something_and_a_read_has_not() {
    let world = World::new();
    let (_other, mut agent) = (world.agent(), world.agent());
    let mut tab = Tab::shared(&world, Kind::Hub, "tab");
    let (id, _) = (agent.start("write", json!({})), tab.next_call());
    agent.cancel(&id);
    agent.start("page_comments", json!({ "wait_s": 600 }));
    for tool in ["read", "write"] {
        agent.start(tool, json!({}));
        tab.next_call();
    }
    tab.sync();
    drop(agent);
    let cancelled = "the agent cancelled it while it ran, and it may have changed something";
    assert_eq!(
        fields(&rows(&world, 4), &["tool", "outcome", "reason"]),
        json!([
            ["write", "cancelled", cancelled],
            ["page_comments", "cancelled", "its session ended"],
            ["read", "cancelled", "its session ended"],
            ["write", "unknown", "its session ended"],
        ])
    );
}

#[test]
fn a_tab_that_goes_during_a_change_keeps_its_app_and_is_not_said_to_have_reloaded() {
    let either = "the page reloaded or navigated, or its tab was closed";
    for (last_word, reason) in [
        ("closing", "its tab was closed"),
        ("watch", either),
        ("unregister", "the connection to the tab was lost"),
    ] {
        let world = World::new();
        let mut agent = world.agent();
        let mut tab = Tab::shared(&world, Kind::Hub, "tab");
        let (id, _) = (agent.start("write", json!({})), tab.next_call());
        tab.send(json!({ "type": last_word }));
        tab.unload();
        agent.error(&id);
        assert_eq!(
            fields(&rows(&world, 1), &["outcome", "app", "reason"]),
            json!([["unknown", "notes", reason]])
        );
    }
}

#[test]
#[cfg(unix)]
fn a_call_whose_link_was_lost_is_logged_once_whenever_it_comes_again() {
    use std::io::Write;
    use tabmux_proto::frame::Frame;
    for (config, is_late) in [("", false), ("reconnect_grace_s = 0.2", true)] {
        let world = World::with(config);
        let _local = world.agent();
        let mut tab = Tab::shared(&world, Kind::Relay, "tab");
        let call_from_afar = |times_seen| {
            let mut link = world.link_from("far", 1).unwrap();
            for (seq, tool) in [(1, "write"), (2, "read")] {
                let line = call_line(seq, tool).to_string();
                let frame = Frame::Line {
                    seq,
                    times_seen,
                    text: line.as_bytes(),
                };
                link.write_all(&frame.encode()).unwrap();
            }
            link
        };
        let link = call_from_afar(0);
        let _running = (tab.next_call(), tab.next_call());
        drop(link);
        world.await_sessions(1);
        if is_late {
            rows(&world, 2);
        }
        let mut link = call_from_afar(1);
        assert_eq!(tab.serve().tool, "read");
        answer_to(&mut link, 2);
        // A broker that leaves logs whatever it has held back.
        world.tabmux(&["stop"]);
        let read = if is_late { "cancelled" } else { "ok" };
        assert_eq!(
            fields(
                &rows(&world, 2),
                &["tool", "outcome", "app", "beganEarlier"]
            ),
            json!([
                ["write", "unknown", "app.test", null],
                ["read", read, "app.test", null]
            ])
        );
    }
}
