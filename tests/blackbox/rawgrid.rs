//! rawgrid's protocol, as its page depends on it.

use crate::harness::*;

#[test]
fn hello_describes_the_session_over_http_and_on_the_socket() {
    let world = World::new();
    let agent = world.agent();
    let port = world.session_port(0);
    let reply = get(port, "/hello", RAWGRID).unwrap();
    let preflight = http(
        port,
        "OPTIONS /hello",
        &[("Origin", RAWGRID), ("Host", &format!("localhost:{port}"))],
        "",
    )
    .unwrap();
    assert_eq!(
        (
            reply.status,
            preflight.status,
            &*reply.headers["cache-control"]
        ),
        (200, 204, "no-store")
    );
    for reply in [&reply, &preflight] {
        let names = [
            "access-control-allow-origin",
            "access-control-allow-private-network",
            "access-control-allow-methods",
            "vary",
        ];
        assert_eq!(
            names.map(|name| &*reply.headers[name]),
            [RAWGRID, "true", "GET", "Origin"]
        );
    }
    for mut hello in [
        reply.json(),
        Tab::connect(Kind::Rawgrid, port, RAWGRID, "tab")
            .unwrap()
            .hello,
    ] {
        let session = hello["session"].as_object_mut().unwrap();
        let [id, started, host] =
            ["id", "startedAt", "host"].map(|key| session.remove(key).unwrap());
        assert!(
            id.as_str().unwrap().len() == 8
                && started.as_str().unwrap().ends_with('Z')
                && host["kind"].is_string()
        );
        let agent_name = json!({ "name": "test-agent", "version": "1.0" });
        let session = json!({ "cwd": world.project(), "pid": agent.shim.id(), "agent": agent_name, "lastAgentCallAt": null });
        assert_eq!(
            hello,
            json!({ "type": "hello", "protocol": "rawgrid-client-mcp", "version": 2, "session": session, "isTaken": false })
        );
    }
}

#[test]
fn every_socket_hears_when_the_agent_names_itself_first_calls_and_is_taken_or_freed() {
    let world = World::new();
    let mut agent = world.shim(&[]);
    agent.request("ping", json!({}));
    let mut watcher =
        Tab::connect(Kind::Rawgrid, world.session_port(0), RAWGRID, "watcher").unwrap();
    assert_eq!(watcher.hello["session"]["agent"], Value::Null);
    agent.initialize(json!({}));
    watcher.expect_where(|message| {
        message["type"] == "session" && message["session"]["agent"]["name"] == "test-agent"
    });
    let mut tab = Tab::open(&world, Kind::Rawgrid, &mut agent);
    watcher.expect_where(|message| {
        message["session"]["lastAgentCallAt"].is_string() && message["isTaken"] == false
    });
    watcher.expect_where(|message| message["isTaken"] == true);
    tab.unload();
    watcher.expect_where(|message| message["isTaken"] == false);
    assert_eq!(
        get(tab.port, "/hello", RAWGRID).unwrap().json()["isTaken"],
        false
    );
}

#[test]
fn a_call_to_a_shared_tab_does_not_count_as_using_rawgrid() {
    let world = World::new();
    let mut agent = world.agent();
    Tab::shared(&world, Kind::Hub, "tab").assert_gets(&mut agent, "write");
    assert_eq!(
        get(world.session_port(0), "/hello", RAWGRID)
            .unwrap()
            .json()["session"]["lastAgentCallAt"],
        Value::Null
    );
}

#[test]
fn a_call_made_before_any_tab_waits_for_the_one_that_it_attracts() {
    let world = World::new();
    let mut agent = world.agent();
    let id = agent.start("write", json!({}));
    agent.assert_only_list_changes_unread();
    let port = world.session_port(0);
    assert!(get(port, "/hello", RAWGRID).unwrap().json()["session"]["lastAgentCallAt"].is_string());
    Tab::connect(Kind::Rawgrid, port, RAWGRID, "tab")
        .unwrap()
        .with_usual_tools()
        .assert_serves(&mut agent, &id);
}

#[test]
fn a_value_becomes_one_text_block_and_an_error_a_tool_error() {
    let world = World::new();
    let mut agent = world.agent();
    let mut tab = Tab::open(&world, Kind::Rawgrid, &mut agent);
    for (rest, text, is_error) in [
        (r#""ok":true,"value":"a \"b\"""#, r#"a "b""#, false),
        (
            r#""ok":true,"value":{"z":12345678901234567890123,"a":[1.10]}"#,
            r#"{"z":12345678901234567890123,"a":[1.10]}"#,
            false,
        ),
        (r#""ok":true,"value":null"#, "null", false),
        (r#""ok":true"#, "Done. The tool gave no value.", false),
        (r#""ok":false,"error":"no such line""#, "no such line", true),
    ] {
        let id = agent.start("write", json!({}));
        let call = tab.next_call();
        tab.send_text(format!(r#"{{"type":"result","id":{},{rest}}}"#, call.id));
        let result = agent.answer(&id)["result"].take();
        assert_eq!(
            (&result["content"], result["isError"] == true),
            (&json!([{ "type": "text", "text": text }]), is_error)
        );
    }
}

#[test]
fn a_second_tab_takes_over_and_the_first_no_longer_counts() {
    for origin in [ORIGIN, RAWGRID] {
        let world = World::new();
        let mut agent = world.agent();
        let mut first = Tab::open(&world, Kind::Rawgrid, &mut agent);
        let (write, read) = (
            agent.start("write", json!({})),
            agent.start("read", json!({})),
        );
        let (_, stale) = (first.next_call(), first.next_call());

        let mut second = Tab::connect(Kind::Rawgrid, first.port, origin, "second")
            .unwrap()
            .with_usual_tools();
        first.expect("replaced");
        first.reply(&stale, "from the replaced tab");
        first.sync();
        assert!(agent.error(&write).starts_with("Outcome unknown"));
        assert_eq!(second.assert_serves(&mut agent, &read).tool, "read");
        drop(first);
        second.assert_gets(&mut agent, "write");
    }
}

#[test]
fn a_long_read_holds_up_no_other_call() {
    let world = World::new();
    let mut agent = world.agent();
    let mut tab = Tab::open(&world, Kind::Rawgrid, &mut agent);
    let waiting = agent.start("read", json!({}));
    let held = tab.next_call();
    tab.assert_gets(&mut agent, "write");
    tab.reply(&held, "activity");
    assert_eq!(agent.text(&waiting), "activity");
}

#[test]
fn a_tab_that_stays_away_fails_calls_after_the_grace_and_keeps_its_tools_listed() {
    let world = World::with("reconnect_grace_s = 0.2");
    let mut agent = world.agent();
    Tab::open(&world, Kind::Rawgrid, &mut agent).unload();
    assert_has(
        &agent.call_failing("write", json!({})),
        "did not come within 0.2 s",
    );
    assert_eq!(agent.offered(), ["read", "write"]);
}

#[test]
fn only_lists_the_last_known_tools_from_the_start_and_ignores_a_damaged_cache() {
    let world = World::new();
    let mut first = world.agent();
    let _tab = Tab::connect(Kind::Rawgrid, first.port(), RAWGRID, "tab")
        .unwrap()
        .with_usual_tools();
    drop(first);
    world.tabmux(&["stop"]);
    assert_eq!(
        world.agent_with(&["--only", " RawGrid "]).offered(),
        ["read", "write"]
    );
    assert_eq!(world.agent().offered(), [] as [&str; 0]);

    world.tabmux(&["stop"]);
    world.write("home/state/tools.json", r#"{"format":1,"apps":[{"ap"#);
    assert_eq!(
        world.agent_with(&["--only rawgrid"]).offered(),
        [] as [&str; 0]
    );
}

#[test]
fn a_page_waits_on_its_port_for_a_session_that_rests_and_is_let_go_when_that_ends() {
    let world = World::new();
    let (mut resting, mut ending, mut busy) = (world.agent(), world.agent(), world.agent());
    let _tabs = [&mut resting, &mut ending].map(|agent| Tab::open(&world, Kind::Rawgrid, agent));
    let (id, port, ending_port) = (resting.id(), resting.port(), ending.port());
    world.tabmux(&["stop"]);
    busy.status();

    let mut tab = Tab::connect(Kind::Rawgrid, port, ORIGIN, "tab").unwrap();
    assert_eq!(tab.hello["session"]["id"], id);
    assert_eq!(tab.hello["session"]["lastAgentCallAt"], Value::Null);
    assert!(Tab::connect(Kind::Rawgrid, port, RAWGRID, "stranger").is_err());
    tab.register(json!([write_tool("append")]));
    tab.assert_gets(&mut resting, "append");

    let mut waiting = Tab::connect(Kind::Rawgrid, ending_port, ORIGIN, "tab").unwrap();
    drop(ending);
    waiting.await_close();
}
