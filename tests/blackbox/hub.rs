//! What only the hub's protocol has. `tests/browser` tries it through `tabmux.js`.

use crate::harness::*;

fn claim(tab: &mut Tab, session: &str, takeover: bool) -> Value {
    let mut message = tab.registration(json!([write_tool("write")]));
    (message["claim"], message["takeover"], message["id"]) =
        (session.into(), takeover.into(), "claim".into());
    tab.send(message);
    tab.expect_where(|answer| answer["id"] == "claim").0
}

#[test]
fn a_tab_watches_and_claims_only_the_sessions_that_its_origin_may_reach() {
    const LOCAL: &str = "http://localhost:3000";
    let world = World::new();
    let (mut mine, mut other) = (world.agent_with(&["--allow-origin", LOCAL]), world.agent());
    let mut tab = Tab::connect(Kind::Hub, world.hub_port(), LOCAL, "tab").unwrap();
    assert_eq!(
        tab.hello,
        json!({ "type": "hello", "protocol": "tabmux", "version": 1 })
    );
    tab.send(json!({ "type": "watch" }));
    let sessions = tab.expect("sessions")["sessions"].take();
    assert_eq!(
        (items(&sessions).len(), &sessions[0]["session"]["pid"]),
        (1, &json!(mine.shim.id()))
    );

    let hidden = other.id();
    assert_eq!(claim(&mut tab, &hidden, true)["reason"], "no_session");
    drop(other);
    let id = mine.id();
    assert_eq!(claim(&mut tab, &id, true)["claim"], id);
    world.write("project/a.png", "");
    let tool = mine.offered().remove(0);
    tab.assert_gets(&mut mine, &tool);
    tab.send(json!({ "type": "read-image", "id": 1, "path": "a.png" }));
    assert_eq!(tab.expect("image")["ok"], true);

    drop(mine);
    assert_eq!(tab.expect("refused")["reason"], "no_session");
    assert_eq!(tab.expect("session-ended")["id"], id);
    assert_eq!(world.await_sessions(0)["providers"], json!([]));
    assert_eq!(tab.unread(), [] as [&str; 0]);
}

#[test]
fn a_claiming_tab_serves_one_session_and_is_replaced_only_by_a_takeover() {
    let world = World::new();
    let (mut mine, mut other) = (world.agent(), world.agent());
    let id = mine.id();
    let [mut first, mut second] = ["first", "second"]
        .map(|key| Tab::connect(Kind::Hub, world.hub_port(), ORIGIN, key).unwrap());
    claim(&mut first, &id, false);
    assert_eq!(other.offered(), [] as [&str; 0]);
    assert_eq!(claim(&mut second, &id, false)["reason"], "taken");
    first.assert_gets(&mut mine, "write");

    claim(&mut second, &id, true);
    first.expect("replaced");
    second.assert_gets(&mut mine, "write");
    let mut rawgrid = Tab::open(&world, Kind::Rawgrid, &mut mine);
    second.expect("replaced");
    rawgrid.assert_gets(&mut mine, "write");
}

#[test]
fn a_second_page_with_a_live_tabs_identity_is_refused_but_the_same_page_may_reconnect() {
    let world = World::new();
    let mut agent = world.agent();
    let mut original = Tab::shared(&world, Kind::Hub, "same");
    assert_eq!(
        Tab::shared(&world, Kind::Hub, "same").expect("refused")["reason"],
        "twin"
    );
    let (id, call) = (agent.start("write", json!({})), original.next_call());

    let mut again = Tab::connect(Kind::Hub, world.hub_port(), ORIGIN, "same").unwrap();
    again.instance = original.instance;
    let mut again = again.with_usual_tools();
    assert_eq!(again.expect("recall")["id"], call.id);
    again.reply(&call, "remembered");
    assert_eq!(agent.text(&id), "remembered");
}

#[test]
fn a_call_that_is_not_acknowledged_fails_as_not_run_and_is_never_started() {
    let world = World::new();
    let mut agent = world.agent();
    let mut tab = Tab::open(&world, Kind::Hub, &mut agent);
    assert!(
        agent
            .call_failing("write", json!({}))
            .starts_with("The tab is asleep or busy")
    );
    let call = tab.expect("call");
    tab.send(json!({ "type": "ack", "id": call["id"] }));
    assert_eq!(tab.unread(), ["cancel"]);
}

#[test]
fn progress_passes_only_while_it_rises_and_only_to_a_call_with_a_token() {
    let world = World::new();
    let _agent = world.agent();
    let mut tab = Tab::shared(&world, Kind::Hub, "tab");
    for revision in REVISIONS {
        let mut agent = world.shim(&[]).speaking(revision);
        for id in [
            agent.start_watched("write", json!({})),
            agent.start("write", json!({})),
        ] {
            let call = tab.next_call();
            for progress in [0.5, 0.5, 0.25, 2.0] {
                tab.send(
                    json!({ "type": "progress", "id": call.id, "progress": progress, "total": 2, "message": "m" }),
                );
            }
            tab.reply(&call, "done");
            agent.text(&id);
        }
        let progress: Vec<_> = agent
            .unread()
            .into_iter()
            .filter(|note| note["method"] == "notifications/progress")
            .collect();
        assert_eq!(
            progress
                .iter()
                .map(|note| &note["params"]["progress"])
                .collect::<Vec<_>>(),
            [&json!(0.5), &json!(2)]
        );
        assert_eq!(
            progress[0]["params"].get("message").is_some(),
            revision != "2024-11-05"
        );
    }
}

#[test]
fn a_tab_can_neither_see_nor_answer_another_tabs_calls() {
    for kind in Kind::SHARED {
        let world = World::new();
        let mut agent = world.agent();
        let mut mine = Tab::shared(&world, kind, "mine");
        let (id, call) = (agent.start("write", json!({})), mine.next_call());
        let mut other = Tab::shared(&world, kind, "other");
        other.reply(&call, "forged");
        other.assert_no_call();
        mine.reply(&call, "real");
        assert_eq!(agent.text(&id), "real");
    }
}

#[test]
fn only_a_read_may_start_untold_and_a_value_may_follow_its_message_as_plain_text() {
    let world = World::new();
    let mut agent = world.agent();
    let mut tab = Tab::open(&world, Kind::Hub, &mut agent);
    agent.start("write", json!({}));
    assert_eq!(tab.expect("call").get("mayStart"), None);

    let id = agent.start("read", json!({}));
    let call = tab.expect("call");
    assert_eq!(call["mayStart"], true);
    tab.send(json!({ "type": "ack", "id": call["id"], "started": true }));
    tab.assert_no_call();
    let text = "\"quoted\"\n\0\\ud83d 😀\u{1b}".repeat(10_000);
    let head = json!({ "type": "result", "id": call["id"], "ok": true });
    tab.send_text(format!("{head}\0{text}"));
    assert!(agent.text(&id) == text);
}
