//! MCP, in all five revisions.

use rmcp::ServiceExt;

use crate::harness::*;

#[test]
fn every_revision_lists_calls_and_hears_of_changes() {
    let world = World::new();
    for revision in REVISIONS {
        let mut agent = world.shim(&[]).speaking(revision);
        assert_eq!(agent.offered(), [] as [&str; 0]);
        let mut tab = Tab::open(&world, Kind::Rawgrid, &mut agent);
        let change = agent.list_changed();
        let listen = &change["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"];
        assert_eq!(listen == "listen", revision == LATEST);

        let list = agent.request("tools/list", json!({}))["result"].take();
        assert_eq!(
            list["tools"][4].get("annotations").is_some(),
            revision != "2024-11-05"
        );
        assert_eq!(
            list["resultType"] == "complete"
                && list["ttlMs"] == 0
                && list["cacheScope"] == "private",
            revision == LATEST
        );
        tab.assert_gets(&mut agent, "write");
    }
}

#[test]
fn initialize_echoes_a_known_version_and_otherwise_offers_the_last_with_a_handshake() {
    let world = World::new();
    for (asked, offered) in [
        ("2025-03-26", "2025-03-26"),
        ("1999-01-01", "2025-11-25"),
        (LATEST, "2025-11-25"),
    ] {
        let result = world
            .shim(&[])
            .request("initialize", json!({ "protocolVersion": asked }))["result"]
            .take();
        assert_eq!(result["protocolVersion"], offered);
        assert_eq!(result["capabilities"]["tools"]["listChanged"], true);
        assert_has(result["instructions"].as_str().unwrap(), "call_client_tool");
    }
}

#[test]
fn discover_ping_and_an_unknown_method_may_come_before_initialize() {
    let world = World::new();
    let mut agent = world.shim(&[]);
    let discovered = agent.request("server/discover", json!({}))["result"].take();
    assert_eq!(items(&discovered["supportedVersions"]).len(), 5);
    assert_eq!(
        discovered["_meta"]["io.modelcontextprotocol/serverInfo"]["name"],
        "tabmux"
    );
    assert_eq!(agent.request("ping", json!({}))["result"], json!({}));
    assert_eq!(
        agent.request("resources/list", json!({}))["error"]["code"],
        -32601
    );
    agent.revision = "2024-11-05";
    assert_eq!(agent.initialize(json!({}))["protocolVersion"], "2024-11-05");
}

#[test]
fn a_request_with_metadata_is_served_by_it_even_in_a_handshake_session() {
    let world = World::new();
    let mut agent = world.agent();
    let meta = |version| json!({ "_meta": { "io.modelcontextprotocol/protocolVersion": version, "io.modelcontextprotocol/clientCapabilities": {} } });
    assert_eq!(
        agent.request("tools/list", meta(LATEST))["result"]["resultType"],
        "complete"
    );
    assert_eq!(
        agent.request("tools/list", json!({}))["result"].get("resultType"),
        None
    );
    assert_eq!(agent.request("ping", meta(LATEST))["error"]["code"], -32601);
    let error = agent.request("tools/list", meta("2031-01-01"))["error"].take();
    assert_eq!(
        (&error["code"], &error["data"]["requested"]),
        (&json!(-32022), &json!("2031-01-01"))
    );
    assert_eq!(error["data"]["supported"][0], LATEST);
    let without_capabilities =
        json!({ "_meta": { "io.modelcontextprotocol/protocolVersion": LATEST } });
    assert_eq!(
        agent.request("tools/list", without_capabilities)["error"]["code"],
        -32602
    );
}

#[test]
fn a_cancelled_listen_hears_nothing_more() {
    let world = World::new();
    let mut agent = world.shim(&[]).speaking(LATEST);
    agent.send_as(
        "second".into(),
        "subscriptions/listen",
        json!({ "notifications": { "toolsListChanged": true } }),
    );
    agent.notification("notifications/subscriptions/acknowledged");
    agent.cancel(&"listen".into());
    let _tab = Tab::open(&world, Kind::Rawgrid, &mut agent);
    assert_eq!(
        agent.list_changed()["params"]["_meta"]["io.modelcontextprotocol/subscriptionId"],
        "second"
    );
    assert_eq!(agent.unread(), [] as [Value; 0]);
}

#[test]
fn ids_come_back_exactly_as_they_came() {
    let world = World::new();
    let mut agent = world.agent();
    for id in [
        "0",
        "-7",
        "123456789012345678901234567890",
        r#""1""#,
        r#""\u0041 é""#,
    ] {
        agent.write_bytes(format!(
            "{{\"jsonrpc\":\"2.0\",\"id\":{id},\"method\":\"ping\"}}\n"
        ));
        assert_eq!(
            agent.take(|_| true).1,
            format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{{}}}}"#)
        );
    }
}

#[test]
fn blank_lines_crlf_and_any_splitting_into_writes_are_the_same_as_clean_input() {
    let world = World::new();
    let mut agent = world.agent();
    let ping = |id: u32| format!(r#"{{"jsonrpc":"2.0","id":{id},"method":"ping"}}"#);
    agent.write_bytes(format!("\n  \r\n{}\r\n{}\n\n", ping(11), ping(12)));
    format!("{}\n", ping(13))
        .bytes()
        .for_each(|byte| agent.write_bytes([byte]));
    assert_eq!(
        [
            agent.next()["id"].take(),
            agent.next()["id"].take(),
            agent.next()["id"].take()
        ],
        [11, 12, 13]
    );
    assert_eq!(agent.unread(), [] as [Value; 0]);
}

#[test]
fn a_bad_line_gets_one_error_and_the_session_goes_on() {
    let world = World::new();
    for revision in REVISIONS {
        let mut agent = world.shim(&[]).speaking(revision);
        for (line, code, id) in [
            (&b"{not json"[..], -32700, Value::Null),
            (b"\"\xff\xfe\"", -32700, Value::Null),
            (b"42", -32600, Value::Null),
            (b"[]", -32600, Value::Null),
            (br#"{"jsonrpc":"2.0","id":1.5,"method":"ping"}"#, -32600, Value::Null),
            (br#"{"jsonrpc":"2.0","id":"a"}"#, -32600, "a".into()),
            (br#"{"id":"b","method":"ping"}"#, -32600, "b".into()),
            (br#"{"jsonrpc":"2.0","id":"c","method":"tools/call","params":[]}"#, -32602, "c".into()),
            (
                br#"{"jsonrpc":"2.0","id":"d","method":"tools/call","params":{"name":"x","arguments":3}}"#,
                -32602,
                "d".into(),
            ),
        ] {
            agent.write_bytes([line, b"\n"].concat());
            let answer = agent.next();
            assert_eq!((&answer["error"]["code"], &answer["id"]), (&json!(code), &id), "{answer}");
        }
        assert_eq!(agent.unread(), [] as [Value; 0]);
    }
}

#[test]
fn only_2025_03_26_takes_batches() {
    let world = World::new();
    let mut agent = world.shim(&[]).speaking("2025-03-26");
    let mut tab = Tab::open(&world, Kind::Hub, &mut agent);
    let write = |agent: &mut Agent, id: &str| {
        agent.compose(id.into(), "tools/call", json!({ "name": "write" }))
    };
    let batch = json!([write(&mut agent, "a"), write(&mut agent, "b"), { "jsonrpc": "2.0", "method": "notifications/x" }, { "jsonrpc": "2.0", "id": "c", "method": "ping" }]);
    agent.write(batch.clone());
    tab.serve();
    agent.cancel(&"b".into());
    let mut answered = column(&agent.next(), "id");
    answered.sort();
    assert_eq!(answered, ["a", "c"]);

    let mut later = world.shim(&[]).speaking("2025-06-18");
    later.write(batch);
    assert_eq!(later.next()["error"]["code"], -32600);
}

#[test]
fn missing_or_null_arguments_are_an_empty_object() {
    let world = World::new();
    let mut agent = world.agent();
    let mut tab = Tab::open(&world, Kind::Rawgrid, &mut agent);
    for params in [
        json!({ "name": "write" }),
        json!({ "name": "write", "arguments": null }),
        json!({ "name": "call_client_tool", "arguments": { "name": "write", "arguments": null, "client": null } }),
        json!({ "name": "call_client_tool", "arguments": { "name": "write", "arguments": "{}", "client": "" } }),
    ] {
        let id = agent.send("tools/call", params);
        assert_eq!(tab.assert_serves(&mut agent, &id).args, json!({}));
    }
}

#[test]
fn an_agent_that_listed_once_reaches_everything_through_the_built_in_tools() {
    let world = World::new();
    let mut agent = world.agent_with(&["--fixed-tools"]);
    let before = agent.tools();
    let status = agent.status();
    assert_eq!(
        (
            &status["connected"],
            &status["client"],
            &status["waitingPages"]
        ),
        (&json!(false), &Value::Null, &json!(0))
    );
    assert_has(status["howToConnect"].as_str().unwrap(), "page_open");

    let mut tab = Tab::open(&world, Kind::Rawgrid, &mut agent);
    let status = agent.status();
    assert_eq!(
        (&status["client"], &status["tools"], &status["howToConnect"]),
        (&json!("notes"), &json!(["read", "write"]), &Value::Null)
    );
    let listed: Value = serde_json::from_str(&agent.call("list_client_tools", json!({}))).unwrap();
    assert_eq!(
        items(&listed)[..2],
        [read_tool("read"), write_tool("write")]
    );
    assert_eq!(column(&listed, "name")[2..], OWN_TAB_TOOLS);
    let id = agent.start(
        "call_client_tool",
        json!({ "name": "write", "arguments": { "a": 1 } }),
    );
    assert_eq!(tab.assert_serves(&mut agent, &id).args, json!({ "a": 1 }));
    assert_eq!((agent.tools(), agent.unread()), (before, vec![]));
}

#[test]
fn an_unknown_tool_is_a_protocol_error_by_name_and_a_tool_error_through_call_client_tool() {
    let world = World::new();
    let mut agent = world.agent();
    let _tab = Tab::open(&world, Kind::Rawgrid, &mut agent);
    assert_eq!(
        agent.request("tools/call", json!({ "name": "nope" }))["error"]["code"],
        -32602
    );
    assert_has(
        &agent.call_failing("call_client_tool", json!({ "name": "nope" })),
        "list_client_tools",
    );
    assert_has(
        &agent.call_failing("call_client_tool", json!({})),
        "needs `name`",
    );
    assert_has(
        &agent.call_failing("list_client_tools", json!({ "client": "nope" })),
        "is not open",
    );
}

#[test]
fn two_sessions_with_the_same_id_and_token_stay_apart_when_one_cancels() {
    let world = World::new();
    let (mut a, mut b) = (world.agent(), world.agent());
    let mut tab = Tab::shared(&world, Kind::Hub, "tab");
    let id = a.start_watched("write", json!({}));
    let of_a = tab.next_call();
    assert_eq!(b.start_watched("write", json!({})), id);
    let of_b = tab.next_call();

    a.cancel(&id);
    assert_eq!(tab.expect("cancel")["id"], of_a.id);
    for (call, text) in [(&of_a, "a"), (&of_b, "b")] {
        tab.send(json!({ "type": "progress", "id": call.id, "progress": 1, "message": text }));
        tab.reply(call, text);
    }
    assert_eq!(
        b.next()["params"],
        json!({ "progressToken": "token", "progress": 1, "message": "b" })
    );
    assert_eq!(b.text(&id), "b");
    a.assert_only_list_changes_unread();
}

#[tokio::test]
async fn the_official_client_works_in_both_eras() {
    use rmcp::model::{CallToolRequestParams, ProtocolVersion};
    use rmcp::service::{ClientLifecycleMode, ClientServiceExt};

    let world = World::new();
    let _keeps_the_broker = world.agent();
    let mut tab = Tab::shared(&world, Kind::Hub, "tab");
    let serving = std::thread::spawn(move || [tab.serve().args, tab.serve().args]);
    for per_request in [false, true] {
        let shim = rmcp::transport::TokioChildProcess::new(tokio::process::Command::from(
            world.shim_command(&[]),
        ))
        .unwrap();
        let client = if per_request {
            ().serve_with_lifecycle(
                shim,
                ClientLifecycleMode::Discover {
                    preferred_versions: vec![ProtocolVersion::V_2026_07_28],
                },
            )
            .await
        } else {
            ().serve(shim).await
        };
        let client = client.unwrap();
        assert_eq!(
            client.peer_info().unwrap().protocol_version == ProtocolVersion::V_2026_07_28,
            per_request
        );
        let tools = client.list_all_tools().await.unwrap();
        assert_eq!(tools.last().unwrap().name, "write");
        let args = json!({ "perRequest": per_request })
            .as_object()
            .unwrap()
            .clone();
        let result = client
            .call_tool(CallToolRequestParams::new("write").with_arguments(args))
            .await
            .unwrap();
        assert_eq!(result.content[0].as_text().unwrap().text, "tab");
        client.cancel().await.unwrap();
    }
    assert_eq!(
        serving.join().unwrap(),
        [
            json!({ "perRequest": false }),
            json!({ "perRequest": true })
        ]
    );
}

#[test]
fn cursor_alone_gets_shorter_names_and_the_long_ones_stay_callable() {
    let world = World::new();
    let (mut other, mut cursor) = (world.agent(), world.shim(&[]));
    cursor.name = "cursor-vscode";
    let mut cursor = cursor.speaking("2025-11-25");
    let names = ["a".repeat(63) + "1", "a".repeat(63) + "2", "a".repeat(52)];
    let mut tab = Tab::shared(&world, Kind::Hub, "tab");
    let register =
        |tab: &mut Tab| tab.register(names.iter().map(|name| write_tool(name)).collect());
    register(&mut tab);
    assert_eq!(other.offered(), names);

    let short = cursor.offered();
    assert!(
        short.iter().all(|name| "cellucid".len() + name.len() <= 60),
        "{short:?}"
    );
    assert_eq!(short[2], names[2]);
    world.crash_broker();
    let mut tab = tab.reconnect();
    register(&mut tab);
    assert_eq!(cursor.offered(), short);
    for (short, name) in short.iter().zip(&names) {
        assert_eq!(tab.assert_gets(&mut cursor, short).tool, *name);
        assert_eq!(tab.assert_gets(&mut cursor, name).tool, *name);
    }
}
