//! Finding Cellucid viewers by their records, and choosing one.

use std::fs;

use crate::harness::*;
use crate::viewers::{await_driving, driver, echo, viewer_status};

#[test]
fn viewers_that_come_and_go_are_noticed_and_the_status_says_what_to_tell_the_person() {
    let world = World::new();
    let mut agent = world.shim(&[]);
    agent.name = "claude-code";
    let mut agent = agent.speaking(LATEST);
    let none = viewer_status(&mut agent);
    assert_eq!(
        (
            &none["agent"],
            &none["connected"],
            &none["viewer"],
            &none["viewers"]
        ),
        (
            &json!("Claude Code"),
            &json!(false),
            &Value::Null,
            &json!([])
        )
    );
    assert_has(
        none["advice"].as_str().unwrap(),
        "No Cellucid viewer is open",
    );
    assert_eq!(agent.offered(), [] as [&str; 0]);

    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    agent.list_changed();
    await_driving(&mut agent, &viewer);
    let found = json!({ "viewer": viewer.id, "runtime": "python", "dataset": { "id": "pbmc", "name": "The <pbmc>" }, "url": "http://127.0.0.1:8765", "driven": true });
    let status = viewer_status(&mut agent);
    assert_eq!(
        (&status["viewers"], &status["advice"]),
        (&json!([found]), &Value::Null)
    );
    echo(&mut agent, json!({}));
    let call = viewer.command("agent_call", 0);
    assert_eq!(
        (&call["agent"], &call["connection"]["client"]),
        (&json!("Claude Code"), &json!("claude-code"))
    );

    viewer.close_page();
    assert_has(
        &agent.call_failing("echo", json!({})),
        r#"no page is open for it"#,
    );
    assert_has(
        &agent.call_failing("echo", json!({})),
        r#"<cellucid-data>"The \u003cpbmc>"</cellucid-data>"#,
    );
    assert_eq!(agent.offered().len(), 5, "the last list seen stays");
    drop(viewer);
    eventually("the viewer is gone", || {
        agent.offered().is_empty().then_some(())
    });
    assert_has(
        &agent.call_failing("echo", json!({})),
        "No Cellucid viewer is open",
    );
}

#[test]
fn a_session_keeps_its_viewer_while_the_page_is_open_and_then_moves_by_itself() {
    let world = World::new();
    let older = Viewer::start(&world.agents_folder(), "older", true);
    let mut agent = driver(&world, &older);
    assert_eq!(echo(&mut agent, json!({}))["viewer"], older.id);
    let (newer, _pageless) = (
        Viewer::start(&world.agents_folder(), "newer", true),
        Viewer::start(&world.agents_folder(), "newest", false),
    );
    let mut fresh = driver(&world, &newer);
    assert_eq!(
        (
            &echo(&mut fresh, json!({}))["viewer"],
            &echo(&mut agent, json!({}))["viewer"]
        ),
        (&json!(newer.id), &json!(older.id))
    );
    let id = fresh.start_in(&older.id, "echo");
    assert_has(&fresh.text(&id), &older.id);

    older.close_page();
    assert_eq!(echo(&mut agent, json!({}))["viewer"], newer.id);
    older.change(|state| state.page_is_open = true);
    world.status_when("its page is back", |status| {
        items(&status["providers"])
            .iter()
            .filter(|p| p["connected"] == true)
            .count()
            == 2
    });
    assert_eq!(echo(&mut agent, json!({}))["viewer"], newer.id);
    newer.die();
    await_driving(&mut agent, &older);
}

#[test]
fn the_viewer_flag_picks_by_id_or_dataset_and_reaches_nothing_else() {
    let world = World::new();
    let (wanted, other) = (
        Viewer::start(&world.agents_folder(), "pbmc", true),
        Viewer::start(&world.agents_folder(), "brain", true),
    );
    for name in [&wanted.id, "pbmc", " the <PBMC> "] {
        let mut agent = world.agent_with(&["--viewer", name]);
        await_driving(&mut agent, &wanted);
        assert_eq!(echo(&mut agent, json!({}))["viewer"], wanted.id);
        let id = agent.start_in(&other.id, "echo");
        assert_has(&agent.error(&id), "is not open");
        assert_eq!(agent.status()["port"], Value::Null);
    }
    assert_has(
        &world
            .agent_with(&["--viewer", "liver"])
            .call_failing("echo", json!({})),
        "matches this session's --viewer",
    );
}

#[test]
fn bad_and_foreign_records_are_left_alone_and_a_dead_processs_is_removed() {
    let world = World::new();
    let viewer = Viewer::start(&world.root.join("elsewhere"), "pbmc", true);
    let good: Value = serde_json::from_slice(&fs::read(&viewer.record).unwrap()).unwrap();
    let mut ended = world
        .command(world.program("tabmux"))
        .arg("--version")
        .stdout(std::process::Stdio::null())
        .spawn()
        .unwrap();
    let dead = (ended.id(), ended.wait().unwrap()).0;
    drop(ended);
    let with = |name: &str, changes: Value| {
        let mut record = good.clone();
        record
            .as_object_mut()
            .unwrap()
            .extend(changes.as_object().unwrap().clone());
        world.write(&format!("agents/{name}.json"), record.to_string())
    };
    let endpoint = good["endpoint"].as_str().unwrap();
    let kept = [
        world.write("agents/broken.json", "{"),
        with("schema", json!({ "schema": 3 })),
        with("token", json!({ "token": "a\r\nOrigin: b" })),
        with(
            "foreign",
            json!({ "host": "another-computer", "pid": dead }),
        ),
        with(
            "https",
            json!({ "endpoint": endpoint.replace("http:", "https:") }),
        ),
        with(
            "address",
            json!({ "endpoint": endpoint.replace("127.0.0.1", "0.0.0.0") }),
        ),
    ];
    let removed = with("dead", json!({ "pid": dead }));
    let mut agent = world.agent();
    eventually("the dead record is removed", || {
        (!removed.exists()).then_some(())
    });
    assert_eq!(
        (
            viewer_status(&mut agent)["viewers"].take(),
            viewer.state().requests
        ),
        (json!([]), 0)
    );
    assert!(kept.iter().all(|path| path.exists()));

    // The computer has had another name since, but the process still listens here.
    let host = if cfg!(target_os = "linux") {
        json!("former-name")
    } else {
        good["host"].clone()
    };
    with(
        "good",
        json!({ "host": host, "dataset": null, "url": null, "endpoint": endpoint.replace("127.0.0.1", "localhost") }),
    );
    await_driving(&mut agent, &viewer);
}

#[test]
fn each_session_has_the_folder_that_its_own_environment_names() {
    let world = World::new();
    let (variable, cache) = if cfg!(windows) {
        ("LOCALAPPDATA", "")
    } else if cfg!(target_os = "macos") {
        ("HOME", "Library/Caches")
    } else {
        ("XDG_CACHE_HOME", "")
    };
    let viewer = Viewer::start(
        &world
            .root
            .join("other")
            .join(cache)
            .join("cellucid")
            .join("agents"),
        "pbmc",
        true,
    );
    let mut elsewhere = world.agent();
    let mut command = world.shim_command(&[]);
    await_driving(
        &mut Agent::spawn(
            command
                .env_remove("CELLUCID_AGENTS_DIR")
                .env(variable, world.root.join("other")),
        ),
        &viewer,
    );
    assert_eq!(viewer_status(&mut elsewhere)["viewers"], json!([]));

    let mut relative = Agent::spawn(world.shim_command(&[]).env("CELLUCID_AGENTS_DIR", "agents"));
    assert_has(
        viewer_status(&mut relative)["advice"].as_str().unwrap(),
        "not an absolute path",
    );
}

#[test]
fn a_folder_is_let_go_once_no_session_could_use_it() {
    let world = World::new();
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    let mut uninterested = world.agent_with(&["--only", "rawgrid"]);
    assert_eq!(
        (uninterested.offered(), viewer.state().requests),
        (vec![], 0)
    );
    drop(driver(&world, &viewer));
    world.status_when("the viewer is let go", |status| {
        status["providers"] == json!([])
    });
}

#[test]
fn the_status_has_a_viewer_and_its_page_as_soon_as_they_open_and_its_advice_has_no_marks() {
    let world = World::new();
    let mut agent = world.agent();
    assert_eq!(viewer_status(&mut agent)["viewers"], json!([]));

    let viewer = Viewer::start(&world.agents_folder(), "pbmc", false);
    let status = viewer_status(&mut agent);
    assert_eq!(status["viewer"]["viewer"], json!(viewer.id));
    assert_has(
        status["advice"].as_str().unwrap(),
        r#"Its dataset: "The <pbmc>" "#,
    );

    viewer.change(|state| state.page_is_open = true);
    assert_eq!(viewer_status(&mut agent)["connected"], true);
}
