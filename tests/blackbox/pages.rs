//! Routing among tabs, and their tool lists, for every kind of tab that each rule applies to.

use crate::harness::*;

#[test]
fn twenty_reloads_leave_the_list_as_it_was_and_go_unannounced() {
    for kind in Kind::ALL {
        let world = World::new();
        let mut agent = world.agent();
        agent.status();
        let mut tab = Tab::open(&world, kind, &mut agent);
        agent.list_changed();
        let (tools, client) = (agent.tools().to_string(), tab.client(&mut agent));
        for _ in 0..20 {
            tab.unload();
            assert_eq!(agent.tools().to_string(), tools);
            tab = tab.reconnect();
        }
        assert_eq!(
            (
                agent.tools().to_string(),
                tab.client(&mut agent),
                agent.unread()
            ),
            (tools, client, vec![])
        );
    }
}

#[test]
fn a_reload_repeats_a_read_fails_a_write_at_once_and_the_next_call_waits_for_the_new_page() {
    for kind in Kind::ALL {
        let world = World::new();
        let mut agent = world.agent();
        let mut tab = Tab::open(&world, kind, &mut agent);
        let (read, write) = (
            agent.start("read", json!({})),
            agent.start("write", json!({})),
        );
        let _running = (tab.next_call(), tab.next_call());
        tab.unload();
        assert!(
            agent
                .error(&write)
                .starts_with("Outcome unknown: the page reloaded or navigated away")
        );

        let next = agent.start("write", json!({ "next": true }));
        agent.assert_only_list_changes_unread();
        let mut tab = tab.reconnect();
        assert_eq!(tab.assert_serves(&mut agent, &read).tool, "read");
        assert_eq!(
            tab.assert_serves(&mut agent, &next).args,
            json!({ "next": true })
        );
        tab.assert_no_call();
    }
}

#[test]
fn twins_are_listed_once_never_guessed_between_and_chosen_by_each_session_for_itself() {
    for kind in Kind::SHARED {
        let world = World::new();
        let (mut a, mut b) = (world.agent(), world.agent());
        let (mut left, mut right) = (
            Tab::shared(&world, kind, "left"),
            Tab::shared(&world, kind, "right"),
        );
        assert_eq!(a.offered(), ["read", "write"]);
        let (of_left, of_right) = (left.client(&mut a), right.client(&mut a));
        let refusal = a.call_failing("write", json!({}));
        [&of_left, &of_right, "\"left\"", "\"right\""]
            .iter()
            .for_each(|part| assert_has(&refusal, part));

        let id = a.start_in(&of_left, "write");
        left.assert_serves(&mut a, &id);
        assert_has(&b.call_failing("write", json!({})), "Several tabs");
        let id = b.start_in(&of_right, "write");
        right.assert_serves(&mut b, &id);
        left.assert_gets(&mut a, "write");
        right.assert_gets(&mut b, "write");
    }
}

#[test]
fn when_a_sessions_tab_has_gone_for_good_no_edit_lands_in_another_until_it_is_named() {
    for kind in Kind::SHARED {
        let world = World::with("reconnect_grace_s = 0.1");
        let mut agent = world.agent();
        let mut mine = Tab::shared(&world, kind, "mine");
        mine.assert_gets(&mut agent, "write");
        let mut other = Tab::shared(&world, kind, "other");
        mine.unload();
        world.status_when("the grace is over", |status| {
            items(&status["providers"]).len() == 1
        });

        let client = other.client(&mut agent);
        assert_has(&agent.call_failing("write", json!({})), &client);
        other.assert_no_call();
        let id = agent.start_in(&client, "write");
        other.assert_serves(&mut agent, &id);
        other.assert_gets(&mut agent, "write");
    }
}

#[test]
fn a_duplicated_relay_tab_never_takes_its_originals_place_even_under_a_later_broker() {
    let world = World::with("reconnect_grace_s = 0.5");
    let mut agent = world.agent();
    let mut original = Tab::shared(&world, Kind::Relay, "same");
    original.assert_gets(&mut agent, "write");
    let mut duplicate = Tab::shared(&world, Kind::Relay, "same");
    assert_eq!(items(&agent.status()["clients"]).len(), 2);
    original.assert_gets(&mut agent, "write");
    duplicate.assert_no_call();

    world.crash_broker();
    let mut duplicate = duplicate.reconnect();
    agent.call_failing("write", json!({}));
    duplicate.assert_no_call();
}

#[test]
fn an_idle_session_hears_of_a_shared_tab_only_at_its_first_call() {
    for kind in Kind::SHARED {
        let world = World::new();
        let (mut idle, mut busy, mut flagged) = (
            world.agent(),
            world.agent(),
            world.agent_with(&["--only", ORIGIN]),
        );
        idle.tools();
        busy.status();
        let _tab = Tab::shared(&world, kind, "tab");
        busy.list_changed();
        flagged.list_changed();
        assert_eq!(idle.unread(), [] as [Value; 0]);
        idle.status();
        idle.list_changed();
    }
}

#[test]
fn the_first_app_keeps_a_name_and_the_second_gets_a_prefix_that_stays() {
    let world = World::new();
    let mut agent = world.agent();
    let (mut first, mut second) = (
        Tab::shared(&world, Kind::Relay, "first"),
        Tab::shared(&world, Kind::Hub, "second"),
    );
    assert_eq!(
        agent.offered(),
        ["read", "write", "notes_read", "notes_write"]
    );
    first.assert_gets(&mut agent, "write");
    assert_eq!(second.assert_gets(&mut agent, "notes_write").tool, "write");
    first.register(json!([]));
    assert_eq!(agent.offered(), ["notes_read", "notes_write"]);
}

#[test]
fn awkward_names_become_unique_listable_ones_that_each_reach_their_own_tool() {
    for kind in Kind::ALL {
        let world = World::new();
        let mut agent = world.agent();
        let mut tab = Tab::open(&world, kind, &mut agent);
        let own = [
            "a.b",
            "a_b",
            "a b",
            "client_status",
            "日本語",
            &"x".repeat(128),
            &"x".repeat(129),
        ]
        .map(String::from);
        tab.register(own.iter().map(|name| write_tool(name)).collect());
        let listed = agent.offered();
        assert_eq!(listed[1], "a_b");
        for (name, own) in listed.iter().zip(&own) {
            assert!(
                name.len() <= 64
                    && name
                        .bytes()
                        .all(|b| b.is_ascii_alphanumeric() || b"_-".contains(&b)),
                "{name}"
            );
            assert_eq!(tab.assert_gets(&mut agent, name).tool, *own);
        }
        assert_eq!(listed.len(), own.len());
    }
}

#[test]
fn a_bad_schema_is_repaired_or_withheld_and_both_the_page_and_status_are_told_why() {
    for kind in Kind::ALL {
        let world = World::new();
        let mut agent = world.agent();
        let mut tab = Tab::open(&world, kind, &mut agent);
        let deep = (0..65).fold(
            json!({}),
            |inner, _| json!({ "type": "object", "not": inner }),
        );
        tab.unread();
        tab.register(json!([
            { "name": "missing" },
            { "name": "untyped", "inputSchema": { "properties": { "a": true } }, "description": 5, "annotations": { "readOnlyHint": "yes" } },
            { "name": "choice", "inputSchema": { "anyOf": [{ "properties": { "a": {} } }, { "properties": { "b": {} } }] } },
            { "name": "text", "inputSchema": "object" },
            { "name": "array", "inputSchema": { "type": "array" } },
            { "name": "deep", "inputSchema": deep },
            null,
            write_tool("write"),
            write_tool("write"),
        ]));
        assert_eq!(agent.offered(), ["missing", "untyped", "choice", "write"]);
        let tools = agent.offered_tools();
        assert!(
            items(&tools)
                .iter()
                .all(|tool| tool["inputSchema"]["type"] == "object")
        );
        assert_eq!(
            tools[2]["inputSchema"],
            json!({ "type": "object", "properties": { "a": {}, "b": {} } })
        );

        let problems =
            tab.expect_where(|message| message["problems"].is_array()).0["problems"].take();
        assert_eq!(
            items(&problems)
                .iter()
                .filter(|problem| problem["withheld"] == true)
                .count(),
            5
        );
        assert_eq!(world.status()["providers"][0]["problems"], problems);
        assert_has(
            &world.tabmux(&["status"]).out,
            r#"tool "text" is withheld: its inputSchema is not an object"#,
        );
        tab.assert_gets(&mut agent, "write");
    }
}

#[test]
fn a_loose_schema_is_listed_as_agents_want_it_and_its_arguments_arrive_as_written() {
    for kind in Kind::ALL {
        let world = World::new();
        let mut agent = world.agent();
        let mut tab = Tab::open(&world, kind, &mut agent);
        let properties =
            json!({ "n": { "type": "int", "required": true }, "ids[]": { "type": "array" } });
        tab.unread();
        tab.register(json!([{
            "name": "remove",
            "inputSchema": { "$ref": "#/$defs/Args", "$defs": { "Args": { "properties": properties } } },
            "outputSchema": { "type": "object" },
            "annotations": { "consequentialHint": true },
        }]));
        let tools = agent.offered_tools();
        let tool = items(&tools).last().unwrap();
        assert_eq!(
            tool["inputSchema"]["properties"],
            json!({ "n": { "type": "integer" } })
        );
        assert_eq!(tool["inputSchema"]["required"], json!(["n"]));
        assert_has(tool["description"].as_str().unwrap(), r#""ids[]""#);
        assert_eq!(tool.get("outputSchema"), None);
        assert_eq!(tool["annotations"]["destructiveHint"], true);
        let (_, problems) = tab.expect_where(|message| message["problems"].is_array());
        assert_has(&problems, "$defs/Args/properties/n/type");

        let args = json!({ "n": 1, "ids[]": [2] });
        let id = agent.start("remove", args.clone());
        assert_eq!(tab.assert_serves(&mut agent, &id).args, args);
    }
}

#[test]
fn a_malformed_message_is_logged_without_its_contents_and_harms_no_one() {
    for kind in Kind::ALL {
        let world = World::new();
        let mut agent = world.agent();
        let mut tab = Tab::open(&world, kind, &mut agent);
        let registration = tab.registration("hush".into()).to_string();
        for text in [
            "hush",
            "\"hush\"",
            "[]",
            r#"{"type":5}"#,
            &registration,
            r#"{"type":"result"}"#,
            r#"{"type":"news"}"#,
        ] {
            tab.send_text(text.to_owned());
        }
        tab.assert_gets(&mut agent, "write");
        let log = world.broker_log();
        assert!(
            log.matches("ignored a message").count() == 5 && !log.contains("hush"),
            "{log}"
        );
    }
}

#[test]
fn a_socket_that_misses_a_ping_is_dropped_and_one_that_answers_is_kept() {
    for kind in Kind::ALL {
        let world = World::with("heartbeat_s = 0.5");
        let mut agent = world.agent();
        let mut tab = Tab::open(&world, kind, &mut agent);
        if kind == Kind::Relay {
            tab.expect("ping");
        }
        let mut pings = std::iter::repeat_with(|| tab.socket.read().unwrap())
            .filter(|message| message.is_ping());
        pings.nth(2);
        world.status_when("the silent tab is dropped", |status| {
            status["providers"][0]["connected"] == false
        });
    }
}

#[test]
fn a_bare_map_a_stray_required_and_many_refused_names_still_tell_the_model_its_arguments() {
    let world = World::new();
    let mut agent = world.agent();
    let mut tab = Tab::shared(&world, Kind::Hub, "tab");
    let field = |n| {
        (
            format!("order[field_{n}]"),
            json!({ "type": "string", "description": "x".repeat(100) }),
        )
    };
    tab.register(json!([
        { "name": "bare", "inputSchema": { "query": "string", "title": { "type": "string" } } },
        { "name": "stray", "inputSchema": { "type": "object", "properties": { "z": {} }, "required": "yes" } },
        { "name": "form", "inputSchema": { "type": "object", "properties": Value::from_iter((0..50).map(field)) } },
    ]));
    let tools = agent.offered_tools();
    let text = json!({ "type": "string" });
    assert_eq!(
        tools[0]["inputSchema"]["properties"],
        json!({ "query": text, "title": text })
    );
    assert_eq!(tools[1]["inputSchema"]["required"], Value::Null);
    assert_has(tools[2]["description"].as_str().unwrap(), "order[field_49]");
}
