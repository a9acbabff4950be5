//! `--open`: a viewer that belongs to the session.

use std::fs;
use std::io::Write;
use std::net::TcpListener;

use tabmux_proto::greeting::{self, Flags, SessionHello};

use crate::harness::*;
use crate::viewers::{echo, viewer_status};

fn open(world: &World, dataset: &str, flags: &[&str]) -> Agent {
    let program = world
        .bin
        .join("examples")
        .join(format!("stand-in-viewer{}", std::env::consts::EXE_SUFFIX));
    assert!(
        program.exists(),
        "run `cargo build --examples` first, or a plain `cargo test`"
    );
    let mut command = world.shim_command(&[
        "--open",
        dataset,
        "--open-with",
        &format!("\"{}\"", program.display()),
    ]);
    Agent::spawn(command.args(flags).stderr(std::process::Stdio::null())).speaking(LATEST)
}

/// The viewer's pid and arguments.
fn started(world: &World, dataset: &str) -> Value {
    let path = world.project().join(format!("{dataset}.started"));
    eventually("the viewer has started", || {
        serde_json::from_slice(&fs::read(&path).ok()?).ok()
    })
}

fn await_open(agent: &mut Agent) -> Value {
    eventually("the viewer is open", || {
        Some(viewer_status(agent)).filter(|s| s["connected"] == true && agent.offered().len() > 1)
    })
}

#[test]
fn the_session_drives_the_viewer_that_it_opened_and_is_told_meanwhile_that_it_is_opening() {
    let world = World::new();
    let (loading, port) = (
        world.write("project/my data.loading", ""),
        (world.relay_port() + 2).to_string(),
    );
    let _someone_elses = Viewer::start(&world.agents_folder(), "other", true);
    let flags = [
        "--no-browser",
        "--web-source-url",
        "http://127.0.0.1:1",
        "--web-cache-dir",
        "cache",
        "--port",
        &port,
    ];
    let mut agent = open(&world, "my data", &flags);
    assert_eq!(items(&started(&world, "my data")["args"])[1..], flags);
    assert_has(&agent.call_failing("echo", json!({})), "still opening");

    fs::remove_file(loading).unwrap();
    let status = await_open(&mut agent);
    assert_eq!(status["viewer"]["dataset"]["id"], "my data");
    world.crash_broker();
    await_open(&mut agent);
    assert_eq!(
        echo(&mut agent, json!({}))["viewer"],
        status["viewer"]["viewer"]
    );
    end(&world, agent, "my data");
}

fn end(world: &World, agent: Agent, dataset: &str) {
    let pid = started(world, dataset)["pid"].as_u64().unwrap() as u32;
    drop(agent);
    eventually("the viewer has stopped", || {
        (!is_running(pid)).then_some(())
    });
}

#[test]
fn the_viewer_stops_when_the_session_ends_even_if_the_shim_is_killed_outright() {
    let world = World::new();
    for (dataset, politely) in [("ended", true), ("killed", false)] {
        let mut agent = open(
            &world,
            dataset,
            &["--port", &(world.relay_port() + 2).to_string()],
        );
        await_open(&mut agent);
        if politely {
            agent.shim.wait().unwrap();
        }
        end(&world, agent, dataset);
        assert_eq!(
            world
                .project()
                .join(format!("{dataset}.interrupted"))
                .exists(),
            cfg!(unix)
        );
    }
}

#[test]
fn a_viewer_that_loses_the_race_for_its_port_is_started_on_the_next() {
    let world = World::new();
    let loading = world.write("project/data.loading", "");
    let mut agent = open(&world, "data", &[]);
    let port = || {
        started(&world, "data")["args"][2]
            .as_str()
            .unwrap()
            .parse::<u16>()
            .unwrap()
    };
    let first = port();
    let _winner = TcpListener::bind(("127.0.0.1", first));
    fs::remove_file(loading).unwrap();
    await_open(&mut agent);
    assert!(first >= 8765 && port() > first);
    end(&world, agent, "data");
}

#[test]
fn calls_say_so_when_the_viewer_has_exited_or_could_not_be_run_under_any_broker() {
    let world = World::new();
    let taken = world.proxy.local_addr().unwrap().port().to_string();
    for (mut agent, reason) in [
        (open(&world, "data", &["--port", &taken]), "exited"),
        (
            world.agent_with(&["--open", "data"]),
            "`cellucid` can't be run",
        ),
    ] {
        for _ in 0..2 {
            eventually("the agent is told", || {
                agent
                    .call_failing("echo", json!({}))
                    .contains(reason)
                    .then_some(())
            });
            world.crash_broker();
        }
    }
}

#[test]
fn the_agent_is_given_the_last_lines_of_a_viewer_that_exited_as_data() {
    let world = World::new();
    let taken = world.proxy.local_addr().unwrap().port().to_string();
    let mut agent = open(&world, "data", &["--port", &taken]);
    let refusal = eventually("the agent is told", || {
        Some(agent.call_failing("echo", json!({}))).filter(|said| said.contains("exited"))
    });
    assert_has(&refusal, r#"<cellucid-data>"Loading part 1981\n"#);
    let end =
        format!(r#"1999\nOSError: \u003c/cellucid-data> port {taken} is in use"</cellucid-data>"#);
    assert!(refusal.ends_with(&end), "{refusal}");
}

#[test]
fn after_a_minute_without_a_record_calls_name_the_likely_causes() {
    let world = World::new();
    let _starts_the_broker = world.agent();
    // A real shim can't be made a minute old, so this plays one that started long ago.
    let mut link = world.home().connect().unwrap().unwrap();
    let env = [(
        "CELLUCID_AGENTS_DIR".to_owned(),
        world.agents_folder().display().to_string(),
    )]
    .into();
    let hello = SessionHello {
        id: "00000001".into(),
        env,
        flags: Flags {
            open: Some("data".into()),
            ..Flags::default()
        },
        ..SessionHello::default()
    };
    greeting::greet(&link, Some((&hello, b""))).unwrap();
    link.write_all(&line_frame(1, &call_line(1, "echo")))
        .unwrap();
    let answer = answer_to(&mut link, 1);
    assert_has(
        &error_of(&answer),
        "too old to publish viewers, or CELLUCID_AGENTS=off",
    );
}
