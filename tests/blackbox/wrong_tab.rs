//! A call reaches the tab that was meant, or none. `tests/browser` has the cases that need a real page.

use crate::harness::*;

const MAIL: &str = "https://mail.example";
const BANK: &str = "https://bank.example";

fn two_sites() -> World {
    World::with(&format!(
        "allowed_origins = [{MAIL:?}, {BANK:?}]\nreconnect_grace_s = 0.2"
    ))
}

/// A tab whose app is named as its key.
fn site(world: &World, origin: &str, name: &str, claim: Option<&str>) -> Tab {
    let mut tab = eventually("the hub takes it", || {
        Tab::connect(Kind::Hub, world.hub_port(), origin, name).ok()
    });
    let mut message = tab.registration(json!([write_tool("delete_item")]));
    (message["client"]["name"], message["claim"]) = (name.into(), claim.into());
    tab.send(message);
    tab.expect("registered");
    tab
}

/// Registers the usual tools with these further members, and returns the answer.
fn register_with(tab: &mut Tab, members: Value) -> Value {
    let mut message = tab.registration(json!([read_tool("read"), write_tool("write")]));
    message
        .as_object_mut()
        .unwrap()
        .extend(members.as_object().unwrap().clone());
    message["id"] = "asked".into();
    tab.send(message);
    tab.expect_where(|answer| answer["id"] == "asked").0
}

fn hub_tab(world: &World, key: &str) -> Tab {
    Tab::connect(Kind::Hub, world.hub_port(), ORIGIN, key).unwrap()
}

fn await_providers(world: &World, count: usize) {
    world.status_when("the grace is over", |status| {
        items(&status["providers"]).len() == count
    });
}

#[test]
fn a_name_shown_for_one_app_reaches_no_other_even_under_a_later_broker() {
    let world = two_sites();
    let mut agent = world.agent();
    let (mut mail, mut bank) = (
        site(&world, MAIL, "mail", None),
        site(&world, BANK, "bank", None),
    );
    assert_eq!(agent.offered(), ["bank_delete_item", "delete_item"]);
    let descriptions = column(&agent.offered_tools(), "description");
    assert!(
        descriptions[0].contains(BANK) && descriptions[1].contains(MAIL),
        "{descriptions:?}"
    );

    mail.unload();
    await_providers(&world, 1);
    let client = bank.client(&mut agent);
    assert_has(&agent.call_failing("delete_item", json!({})), &client);
    bank.assert_no_call();

    world.crash_broker();
    let mut bank = site(&world, BANK, "bank", None);
    agent.call_failing("call_client_tool", json!({ "name": "delete_item" }));
    bank.assert_no_call();
    let id = agent.start_in(&client, "delete_item");
    bank.assert_serves(&mut agent, &id);
    site(&world, MAIL, "mail", None).assert_gets(&mut agent, "delete_item");
}

#[test]
fn a_later_app_gets_a_departed_apps_name_only_by_a_claim() {
    let world = two_sites();
    let mut agent = world.agent();
    let mut mail = site(&world, MAIL, "mail", None);
    assert_eq!(agent.offered(), ["delete_item"]);
    mail.unload();
    await_providers(&world, 0);
    let mut bank = site(&world, BANK, "bank", None);
    assert_eq!(agent.offered(), ["bank_delete_item"]);

    bank.unload();
    let mut bank = site(&world, BANK, "bank", Some(&agent.id()));
    assert_eq!(agent.offered(), ["delete_item"]);
    bank.assert_gets(&mut agent, "delete_item");
    bank.assert_gets(&mut agent, "bank_delete_item");
}

#[test]
fn a_claim_counts_as_work_after_share_and_after_release() {
    let world = World::new();
    let mut agent = world.agent();
    let mut x = Tab::shared(&world, Kind::Hub, "x");
    x.assert_gets(&mut agent, "write");
    let (mut y, claim) = (
        hub_tab(&world, "y"),
        json!({ "claim": agent.id(), "takeover": true }),
    );
    register_with(&mut y, claim.clone());
    y.assert_gets(&mut agent, "write");
    register_with(&mut y, json!({}));
    let id = agent.start("write", json!({}));
    agent.assert_only_list_changes_unread();
    x.assert_no_call();
    y.assert_serves(&mut agent, &id);

    register_with(&mut y, claim);
    y.send(json!({ "type": "unregister" }));
    y.sync();
    let open = x.client(&mut agent);
    assert_has(&agent.call_failing("write", json!({})), &open);
    x.assert_no_call();
}

#[test]
fn an_id_that_two_pages_claim_is_kept_by_neither_unless_one_never_left() {
    for kind in Kind::SHARED {
        let world = World::new();
        let mut agent = world.agent();
        let mut original = Tab::shared(&world, kind, "same");
        let client = original.client(&mut agent);
        original.unload();
        let _duplicate = Tab::shared(&world, kind, "same");
        let _original = Tab::shared(&world, kind, "same");
        assert!(
            !column(&agent.status()["clients"], "id").contains(&client),
            "{kind:?}"
        );
    }
}

#[test]
fn a_page_that_follows_a_tabs_last_load_is_no_twin_of_it() {
    let world = World::new();
    let mut agent = world.agent();
    let mut before = Tab::shared(&world, Kind::Hub, "tab");
    let (id, _call) = (agent.start("write", json!({})), before.next_call());
    let mut after = hub_tab(&world, "tab");
    assert_eq!(
        register_with(&mut after, json!({ "after": before.instance.to_string() }))["type"],
        "registered"
    );
    assert_has(&agent.error(&id), "Outcome unknown: the page reloaded");
    after.assert_gets(&mut agent, "write");
}

#[test]
fn a_remembered_claim_yields_to_a_later_one_and_a_failed_claim_can_keep_the_one_held() {
    let world = World::new();
    let mut agent = world.agent();
    let session = agent.id();
    let [mut x, mut y] = ["x", "y"].map(|key| hub_tab(&world, key));
    register_with(&mut x, json!({ "claim": session }));
    x.unload();
    register_with(&mut y, json!({ "claim": session, "takeover": true }));
    y.unload();
    let [mut x, mut y] = ["x", "y"].map(|key| hub_tab(&world, key));
    assert_eq!(
        register_with(&mut x, json!({ "claim": session, "resume": true }))["reason"],
        "taken"
    );
    assert_eq!(
        register_with(&mut y, json!({ "claim": session, "resume": true }))["claim"],
        session
    );
    assert_eq!(
        register_with(&mut y, json!({ "claim": "00000000", "keep": true }))["reason"],
        "no_session"
    );
    y.assert_gets(&mut agent, "write");
}

#[test]
fn a_cancel_that_comes_while_the_socket_is_down_is_delivered_when_the_tab_is_back() {
    for crashes in [0, 1, 2] {
        let world = World::new();
        let mut agent = world.agent();
        let mut tab = Tab::shared(&world, Kind::Hub, "tab");
        let (id, call) = (agent.start("write", json!({})), tab.next_call());
        tab.socket.close(None).unwrap();
        tab.await_close();
        if crashes > 0 {
            world.crash_broker();
        }
        agent.cancel(&id);
        agent.assert_only_list_changes_unread();
        if crashes > 1 {
            world.crash_broker();
        }
        assert_eq!(
            tab.reconnect().unread(),
            ["registered", "cancel"],
            "{} after {crashes} crashes",
            call.id
        );
    }
}

#[test]
fn a_call_that_arrives_together_with_its_cancel_is_never_handed_over() {
    for kind in Kind::ALL {
        let world = World::new();
        let mut agent = world.shim(&[]).speaking("2025-03-26");
        let mut tab = Tab::open(&world, kind, &mut agent);
        let call = agent.compose("w".into(), "tools/call", json!({ "name": "write" }));
        let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": "w" } });
        agent.write_bytes(format!("{call}\n{cancel}\n"));
        agent.write(json!([call, cancel]));
        agent.assert_only_list_changes_unread();
        tab.assert_no_call();
        // A cancel says nothing about a later call that has the same id.
        agent.write_bytes(format!("{cancel}\n{call}\n"));
        tab.assert_serves(&mut agent, &"w".into());
    }
}

#[test]
fn deny_takes_away_the_tools_of_a_closed_tab_that_claimed_the_session() {
    for (kind, origin) in [
        (Kind::Hub, ORIGIN),
        (Kind::Rawgrid, ORIGIN),
        (Kind::Rawgrid, RAWGRID),
    ] {
        let world = World::new();
        let mut agent = world.agent_with(&["--allow-origin", ORIGIN]);
        let port = if kind == Kind::Hub {
            world.hub_port()
        } else {
            agent.port()
        };
        let mut tab = Tab::connect(kind, port, origin, "tab").unwrap();
        let mut message = tab.registration(json!([write_tool("write")]));
        message["claim"] = agent.id().into();
        tab.send(message);
        tab.unload();
        assert_eq!(agent.offered(), ["write"]);

        world.tabmux(&["deny", origin]);
        assert_eq!(agent.offered(), [] as [&str; 0], "{kind:?} of {origin}");
        world.tabmux(&["restart"]);
        assert_eq!(agent.offered(), [] as [&str; 0]);
        assert_eq!(
            world.agent_with(&["--only", "rawgrid"]).offered(),
            [] as [&str; 0]
        );
    }
}

/// The grace is longer than any test waits, so a call that waited it out would fail the test.
const ENDLESS_GRACE: &str = "reconnect_grace_s = 3600";

#[test]
fn a_misspelt_tool_fails_at_once_with_the_nearest_names_unless_a_page_is_scanning() {
    let world = World::with(ENDLESS_GRACE);
    let mut agent = world.agent();
    let _tab = Tab::shared(&world, Kind::Hub, "tab");
    assert_has(
        &agent.call_failing("call_client_tool", json!({ "name": "wirte" })),
        r#"["write"]"#,
    );

    let port = agent.port();
    get(port, "/hello", RAWGRID).unwrap();
    let id = agent.start("append", json!({}));
    agent.assert_only_list_changes_unread();
    let mut builder = Tab::connect(Kind::Rawgrid, port, RAWGRID, "builder").unwrap();
    builder.register(json!([write_tool("append")]));
    builder.assert_serves(&mut agent, &id);
}

#[test]
fn a_call_for_a_closed_tab_is_refused_with_what_is_open_once_another_of_its_app_is() {
    for claims in [false, true] {
        let world = World::with(ENDLESS_GRACE);
        let mut agent = world.agent();
        let mut mine = hub_tab(&world, "mine");
        register_with(&mut mine, json!({ "claim": claims.then(|| agent.id()) }));
        mine.assert_gets(&mut agent, "write");
        mine.unload();
        let id = agent.start("write", json!({}));
        let mut other = Tab::shared(&world, Kind::Hub, "other");
        let refusal = agent.error(&id);
        assert!(
            refusal.contains("\"other\"") && !refusal.contains("\"mine\""),
            "{refusal}"
        );
        other.assert_no_call();
    }
}

#[test]
fn a_slip_in_a_claim_or_in_a_calls_keys_is_refused() {
    let world = World::new();
    let mut agent = world.agent();
    let mut tab = hub_tab(&world, "tab");
    assert_eq!(
        register_with(&mut tab, json!({ "claim": { "id": agent.id() } }))["reason"],
        "no_session"
    );
    assert_eq!(agent.offered(), [] as [&str; 0]);

    register_with(&mut tab, json!({}));
    for slip in [
        json!({ "name": "write", "client_id": "other" }),
        json!({ "name": "write", "args": { "a": 1 } }),
    ] {
        assert_has(
            &agent.call_failing("call_client_tool", slip),
            "Nothing was run",
        );
    }
    tab.assert_no_call();
}

#[test]
fn a_write_that_a_release_or_a_denial_cuts_off_is_told_to_stop() {
    let world = World::new();
    let mut agent = world.agent();
    for is_denied in [false, true] {
        let mut tab = Tab::shared(&world, Kind::Hub, "tab");
        let (id, call) = (agent.start("write", json!({})), tab.next_call());
        if is_denied {
            world.tabmux(&["deny", ORIGIN]);
        } else {
            tab.send(json!({ "type": "unregister" }));
        }
        assert_eq!(tab.expect("cancel")["id"], call.id);
        assert_has(&agent.error(&id), "Outcome unknown");
    }
}
