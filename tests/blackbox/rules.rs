//! Rules, the pause and read-only sessions, on every route and for every kind of provider.

use crate::harness::*;

/// `rules` goes last, as TOML's tables must.
pub fn set_rules(world: &World, rules: &str) {
    world.configure("");
    let config = std::fs::read_to_string(world.home().config).unwrap();
    std::fs::write(world.home().config, config + rules).unwrap();
}

/// Has the running broker read the config now.
pub fn reload(world: &World) {
    assert!(world.tabmux(&["resume"]).ok);
}

#[track_caller]
fn assert_refused(error: &str, why: &str) {
    assert!(error.starts_with("Nothing was run: the person"), "{error}");
    assert_has(error, why);
    for hint in ["tabmux ", "--", "resume", "config", "rule"] {
        assert!(!error.contains(hint), "{error}");
    }
}

#[test]
fn a_denied_change_reaches_no_tab_by_any_route_or_revision_and_reads_go_on() {
    for kind in Kind::ALL {
        let world = World::new();
        assert!(world.tabmux(&["allow", ORIGIN, "--changes", " Deny"]).ok);
        for revision in REVISIONS {
            let mut agent = world.shim(&[]).speaking(revision);
            let mut tab = Tab::open(&world, kind, &mut agent);
            let client = tab.client(&mut agent);
            for id in [
                agent.start("write", json!({})),
                agent.start("call_client_tool", json!({ "name": "write" })),
                agent.start_in(&client, "write"),
            ] {
                assert_refused(&agent.error(&id), "do not allow this tool");
            }
            if kind != Kind::Rawgrid {
                assert_has(&world.tabmux(&["call", "write"]).err, "Nothing was run");
            }
            assert_eq!(tab.assert_gets(&mut agent, "read").tool, "read");
            tab.unload();
        }
        assert_has(&world.tabmux(&["log"]).out, "(a rule denies it)");
    }
}

#[test]
fn the_first_rule_that_matches_decides_by_the_pages_own_name_and_an_edit_takes_effect() {
    let world = World::new();
    let rules = format!(
        "[[rules]]\ntool = 'Delete.draft'\naction = 'allow'\n\
         [[rules]]\napp = '{ORIGIN}/inbox'\ntool = 'delete*'\naction = 'deny'\n\
         [[rules]]\ntool = 'secret'\naction = 'ask'\n\
         [[rules]]\napp = 'http://other.test'\naction = 'deny'\n"
    );
    set_rules(&world, &rules);
    let mut agent = world.agent();
    let mut tab = Tab::open(&world, Kind::Hub, &mut agent);
    let changes = ["delete.draft", "delete.all", "send"].map(write_tool);
    tab.register(changes.into_iter().chain([read_tool("secret")]).collect());
    tab.assert_gets(&mut agent, "delete_draft");
    tab.assert_gets(&mut agent, "send");
    assert_refused(&agent.call_failing("delete_all", json!({})), "do not allow");
    let listed: Value = serde_json::from_str(&world.tabmux(&["tools", "--json"]).out).unwrap();
    assert_eq!(
        column(&items(&listed)[..4].into(), "rule"),
        ["allow", "deny", "allow", "ask"]
    );
    assert_has(&world.tabmux(&["tools"]).out, "changes  deny");
    assert!(!agent.call("list_client_tools", json!({})).contains("rule"));

    set_rules(&world, "");
    eventually("the edit is taken up", || {
        (!world.tabmux(&["tools"]).out.contains("deny")).then_some(())
    });
    tab.assert_gets(&mut agent, "delete_all");
}

#[test]
fn rules_name_rawgrid_and_cellucid() {
    let world = World::new();
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    let mut agent = world.agent();
    let mut builder = Tab::open(&world, Kind::Rawgrid, &mut agent);
    assert!(world.tabmux(&["allow", "RawGrid", "--changes", "deny"]).ok);
    assert_refused(&agent.call_failing("write", json!({})), "do not allow");
    assert_has(&agent.call("echo", json!({})), &viewer.id);

    set_rules(
        &world,
        "[[rules]]\napp = 'cellucid'\ntool = '*'\naction = 'deny'",
    );
    reload(&world);
    assert_refused(&agent.call_failing("echo", json!({})), "do not allow");
    builder.assert_gets(&mut agent, "write");
}

#[test]
fn while_a_config_with_rules_is_broken_no_change_is_made_under_any_broker() {
    for (good, broken) in [
        ("", "[[rules]]\nacton = 'deny'"),
        ("[[rules]]\ntool = 'other'\naction = 'deny'", "hub_prot = 1"),
    ] {
        let world = World::new();
        set_rules(&world, good);
        let mut agent = world.agent();
        let tab = Tab::open(&world, Kind::Hub, &mut agent);
        set_rules(&world, broken);
        reload(&world);
        assert_has(&agent.call_failing("write", json!({})), "config.toml, line");
        world.crash_broker();
        let mut tab = tab.reconnect();
        tab.assert_gets(&mut agent, "read");
        assert_has(&agent.call_failing("write", json!({})), "Nothing was run");
        assert_has(&world.tabmux(&["status"]).out, "no change is made");
        set_rules(&world, good);
        reload(&world);
        tab.assert_gets(&mut agent, "write");
    }
}

#[test]
fn a_pause_stops_calls_that_wait_or_are_offered_and_outlasts_a_broker() {
    let world = World::new();
    let mut agent = world.agent();
    let mut tab = Tab::open(&world, Kind::Hub, &mut agent);
    let (running, call) = (agent.start("write", json!({})), tab.next_call());
    let (offered, offer) = (agent.start("write", json!({})), tab.expect("call"));
    assert!(world.tabmux(&["pause"]).ok);
    tab.send(json!({ "type": "ack", "id": offer["id"] }));
    assert_refused(&agent.error(&offered), "paused");
    tab.assert_no_call();
    tab.reply(&call, "went on");
    assert_eq!(agent.text(&running), "went on");

    assert!(world.tabmux(&["resume"]).ok);
    tab.unload();
    let waiting = agent.start("write", json!({}));
    agent.assert_only_list_changes_unread();
    assert!(world.tabmux(&["pause"]).ok);
    let tab = tab.reconnect();
    assert_refused(&agent.error(&waiting), "paused");

    assert!(world.tabmux(&["stop"]).ok);
    assert_has(&world.tabmux(&["status"]).out, "Paused");
    agent.status();
    let mut tab = tab.reconnect();
    assert_eq!(world.status()["paused"], true);
    tab.assert_gets(&mut agent, "read");
    assert_refused(&agent.call_failing("write", json!({})), "paused");
    assert!(world.tabmux(&["resume"]).ok);
    tab.assert_gets(&mut agent, "write");
}

#[test]
fn a_read_that_has_become_a_change_by_its_start_is_checked_as_one() {
    let world = World::new();
    let mut agent = world.agent_with(&["--read-only"]);
    let mut tab = Tab::open(&world, Kind::Hub, &mut agent);
    let (id, offer) = (agent.start("read", json!({})), tab.expect("call"));
    tab.register(json!([write_tool("read")]));
    tab.send(json!({ "type": "ack", "id": offer["id"] }));
    assert_refused(&agent.error(&id), "read only");
    tab.assert_no_call();
}

#[test]
fn a_read_only_session_makes_no_change_whatever_the_rules() {
    let world = World::new();
    set_rules(&world, "[[rules]]\ntool = '*'\naction = 'allow'");
    let (mut reader, mut other) = (world.agent_with(&["--read-only"]), world.agent());
    let mut tab = Tab::shared(&world, Kind::Relay, "tab");
    assert_refused(&reader.call_failing("write", json!({})), "read only");
    tab.assert_gets(&mut reader, "read");
    tab.assert_gets(&mut other, "write");
    assert_has(&world.tabmux(&["status"]).out, "(read-only)");
}

#[test]
fn read_client_tool_is_marked_read_only_and_runs_nothing_else() {
    let world = World::new();
    let mut agent = world.agent();
    let mut tab = Tab::open(&world, Kind::Relay, &mut agent);
    assert_eq!(agent.tools()[3]["annotations"]["readOnlyHint"], true);
    let client = tab.client(&mut agent);
    let inner = json!({ "name": "call_client_tool", "arguments": { "name": "write" } });
    for change in [
        json!({ "name": "write" }),
        json!({ "name": "write", "client": client }),
        inner,
    ] {
        agent.call_failing("read_client_tool", change);
    }
    tab.assert_no_call();
    let id = agent.start(
        "read_client_tool",
        json!({ "name": "read", "arguments": { "n": 1 } }),
    );
    assert_eq!(tab.assert_serves(&mut agent, &id).args, json!({ "n": 1 }));
}

#[test]
fn doctor_warns_of_each_rule_that_can_never_match() {
    let world = World::new();
    let rule = |keys: &str| format!("[[rules]]\n{keys}\naction = 'deny'\n");
    let rules = [
        "tool = 'r*d'",
        "app = 'rawgrid'\ntool = 'read'",
        "app = 'http://ap.test'",
        &format!("app = '{ORIGIN}'\ntool = 'notes_write'"),
        &format!("app = '{ORIGIN}'\ntool = 'write'"),
    ];
    let hidden = format!(
        "{}[[rules]]\naction = 'allow'\n{}",
        rule("tool = 'wirte'"),
        rule("tool = 'w*'")
    );
    set_rules(&world, &(rules.map(rule).concat() + &hidden));
    let mut agent = world.agent();
    let _tab = Tab::open(&world, Kind::Hub, &mut agent);
    let doctor = world.tabmux(&["doctor"]);
    let warnings: Vec<_> = doctor
        .out
        .lines()
        .filter(|line| line.starts_with("warn   rules"))
        .collect();
    assert!(doctor.ok && warnings.len() == 5, "{}", doctor.out);
    assert_has(warnings[0], "rule 2 can never match, as rule 1");
    assert_has(
        warnings[1],
        "rule 3 can never match, as http://ap.test is not allowed",
    );
    assert_has(warnings[2], "rule 4 matches no tool");
    assert_has(warnings[3], "rule 6 matches no tool that any app");
    assert_has(warnings[4], "rule 8 can never match a change, as rule 7");
}
