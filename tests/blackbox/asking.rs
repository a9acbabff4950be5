//! A rule that says `ask`, in both eras of MCP.

use crate::harness::*;
use crate::rules::set_rules;

const ASKING: [&str; 3] = ["2025-06-18", "2025-11-25", LATEST];

/// A call, and the question that came of it.
pub struct Asked {
    pub call: Value,
    params: Value,
    /// The request, or the call's own answer.
    question: Value,
}

impl Asked {
    pub fn new(agent: &mut Agent, name: &str, arguments: Value) -> Self {
        let params = json!({ "name": name, "arguments": arguments });
        let call = agent.send("tools/call", params.clone());
        let question = agent.next();
        let asked = Self {
            call,
            params,
            question,
        };
        assert_eq!(
            asked.request()["method"],
            "elicitation/create",
            "{}",
            asked.question
        );
        asked
    }

    fn request(&self) -> &Value {
        let inner = self.question.pointer("/result/inputRequests/consent");
        inner.unwrap_or(&self.question)
    }

    /// Gives the id under which the outcome comes.
    pub fn answer(&self, agent: &mut Agent, answer: Value) -> Value {
        if agent.revision != LATEST {
            agent.write(json!({ "jsonrpc": "2.0", "id": self.question["id"], "result": answer }));
            return self.call.clone();
        }
        let mut params = self.params.clone();
        params["requestState"] = self.question["result"]["requestState"].clone();
        params["inputResponses"] = json!({ "consent": answer });
        agent.send("tools/call", params)
    }

    fn accept(&self, agent: &mut Agent) -> Value {
        self.answer(agent, json!({ "action": "accept" }))
    }
}

fn set_up(revision: &'static str, kind: Kind) -> (World, Agent, Tab) {
    let world = World::new();
    set_rules(&world, "[[rules]]\naction = 'ask'");
    let mut agent = world.shim(&[]).speaking(revision);
    let tab = Tab::open(&world, kind, &mut agent);
    (world, agent, tab)
}

#[test]
fn a_yes_runs_that_one_call_and_any_other_answer_runs_nothing() {
    for (revision, kind) in ASKING.into_iter().zip(Kind::ALL) {
        let (_world, mut agent, mut tab) = set_up(revision, kind);
        let args = json!({ "long": "x".repeat(9000), "to": "a\nTool: \"fake\"\u{202e}" });
        let asked = Asked::new(&mut agent, "write", args.clone());
        let params = &asked.request()["params"];
        let message = params["message"].as_str().unwrap();
        for part in [
            ORIGIN,
            "Tool: \"write\"",
            "Tab: \"first\"",
            "data",
            "\"to\": \"a\\n",
        ] {
            assert_has(message, part);
        }
        assert!(message.len() < 600 && !message.contains('\u{202e}'));
        let form = &params["requestedSchema"];
        assert_eq!(
            (
                &form["properties"]["remember"]["default"],
                form.get("required")
            ),
            (&json!(false), None)
        );
        tab.assert_no_call();
        let id = asked.accept(&mut agent);
        assert_eq!(tab.assert_serves(&mut agent, &id).args, args);

        let remembering = json!({ "action": "decline", "content": { "remember": true } });
        for no in [
            remembering,
            json!({ "action": "cancel" }),
            json!({ "action": "ACCEPT?" }),
            json!({}),
        ] {
            let id = Asked::new(&mut agent, "call_client_tool", json!({ "name": "write" }))
                .answer(&mut agent, no);
            assert_has(&agent.error(&id), "Nothing was run");
        }
        tab.assert_no_call();
        tab.assert_gets(&mut agent, "read");
    }
}

#[test]
fn an_agent_that_cannot_ask_runs_nothing() {
    let (world, mut old, mut tab) = set_up("2025-03-26", Kind::Hub);
    let (mut plain, mut latest) = (world.shim(&[]), world.shim(&[]));
    plain.initialize(json!({ "elicitation": { "url": {} } }));
    let meta = json!({ "io.modelcontextprotocol/protocolVersion": LATEST, "io.modelcontextprotocol/clientCapabilities": {} });
    for error in [
        old.call_failing("write", json!({})),
        plain.call_failing("write", json!({})),
        error_of(&latest.request("tools/call", json!({ "name": "write", "_meta": meta }))),
        world.tabmux(&["call", "write"]).err,
    ] {
        assert_has(&error, "no way to ask");
    }
    tab.assert_no_call();
}

#[test]
fn a_state_that_is_replayed_or_put_on_another_call_runs_nothing_under_any_broker() {
    let (world, mut agent, mut tab) = set_up(LATEST, Kind::Hub);
    let used = Asked::new(&mut agent, "write", json!({ "n": 1 }));
    let id = used.accept(&mut agent);
    tab.assert_serves(&mut agent, &id);
    let mut altered = Asked::new(&mut agent, "write", json!({ "n": 1 }));
    altered.params["arguments"]["n"] = 2.into();
    let unused = Asked::new(&mut agent, "write", json!({}));
    let mut other = world.shim(&[]).speaking(LATEST);
    let id = unused.accept(&mut other);
    assert_has(&other.error(&id), "Nothing was run");
    for asked in [&used, &altered] {
        let id = asked.accept(&mut agent);
        assert_has(&agent.error(&id), "Nothing was run");
    }

    assert!(world.tabmux(&["allow", ORIGIN, "--changes", "allow"]).ok);
    world.crash_broker();
    let mut tab = tab.reconnect();
    for asked in [&used, &unused] {
        let id = asked.accept(&mut agent);
        assert_has(&agent.error(&id), "Nothing was run");
    }
    tab.assert_no_call();
}

#[test]
fn a_yes_is_for_its_tab_alone_and_yields_to_a_pause() {
    for revision in ASKING {
        let (world, mut agent, mut tab) = set_up(revision, Kind::Hub);
        let asked = Asked::new(&mut agent, "write", json!({}));
        assert!(world.tabmux(&["pause"]).ok);
        let id = asked.accept(&mut agent);
        assert_has(&agent.error(&id), "paused");
        assert!(world.tabmux(&["resume"]).ok);
        agent.unread();

        let asked = Asked::new(&mut agent, "write", json!({}));
        tab.send(json!({ "type": "unregister" }));
        tab.assert_no_call();
        let mut twin = Tab::shared(&world, Kind::Hub, "twin");
        let id = asked.accept(&mut agent);
        assert_has(&agent.error(&id), "is not open");
        twin.assert_no_call();
    }
}

#[test]
fn a_yes_for_the_session_holds_for_that_tool_and_session_and_outlasts_a_broker() {
    for revision in ASKING {
        let (world, mut agent, mut tab) = set_up(revision, Kind::Hub);
        let always = json!({ "action": "accept", "content": { "remember": true } });
        let id = Asked::new(&mut agent, "write", json!({})).answer(&mut agent, always);
        tab.assert_serves(&mut agent, &id);
        world.crash_broker();
        let mut tab = tab.reconnect();
        tab.register(json!([write_tool("write"), write_tool("erase")]));
        tab.assert_gets(&mut agent, "write");
        Asked::new(&mut agent, "erase", json!({}));
        Asked::new(&mut world.shim(&[]).speaking(revision), "write", json!({}));
    }
}

#[test]
fn a_question_that_is_open_at_a_restart_is_withdrawn_and_put_again() {
    let (world, mut agent, tab) = set_up("2025-11-25", Kind::Hub);
    let mut asked = Asked::new(&mut agent, "write", json!({}));
    assert!(world.tabmux(&["restart"]).ok);
    let mut tab = tab.reconnect();
    let withdrawn = agent.notification("notifications/cancelled");
    assert_eq!(withdrawn["params"]["requestId"], asked.question["id"]);
    let again = agent.notification("elicitation/create");
    asked.accept(&mut agent);
    agent.assert_only_list_changes_unread();
    tab.assert_no_call();
    asked.question = again;
    let id = asked.accept(&mut agent);
    tab.assert_serves(&mut agent, &id);
}

#[test]
fn a_write_that_was_agreed_to_is_only_recalled_after_a_crash() {
    let (world, mut agent, mut tab) = set_up(LATEST, Kind::Hub);
    let id = Asked::new(&mut agent, "write", json!({})).accept(&mut agent);
    let call = tab.next_call();
    world.crash_broker();
    let mut tab = tab.reconnect();
    assert_eq!(tab.expect("recall")["id"], call.id);
    tab.reply(&call, "once");
    assert_eq!(agent.text(&id), "once");
}

#[test]
fn an_offered_change_that_is_recalled_needs_a_yes_and_one_that_may_be_running_is_left_to_run() {
    let world = World::new();
    let mut agent = world.shim(&[]).speaking("2025-11-25");
    let mut tab = Tab::open(&world, Kind::Hub, &mut agent);
    let (running, call) = (agent.start("write", json!({})), tab.next_call());
    let (_, offer) = (agent.start("write", json!({})), tab.expect("call"));
    set_rules(&world, "[[rules]]\naction = 'ask'");
    world.crash_broker();
    let mut tab = tab.reconnect();
    tab.expect("recall");
    tab.expect("recall");
    tab.send(json!({ "type": "ack", "id": call.id }));
    tab.send(json!({ "type": "ack", "id": offer["id"], "started": false }));
    agent.notification("elicitation/create");
    tab.assert_no_call();
    tab.reply(&call, "went on");
    assert_eq!(agent.text(&running), "went on");
}

#[test]
fn a_yes_does_not_pass_to_the_rawgrid_tab_that_displaces_its_own() {
    for revision in ASKING {
        let (world, mut agent, mut first) = set_up(revision, Kind::Rawgrid);
        let always = json!({ "action": "accept", "content": { "remember": true } });
        let id = Asked::new(&mut agent, "write", json!({})).answer(&mut agent, always);
        first.assert_serves(&mut agent, &id);
        let _second = Tab::open(&world, Kind::Rawgrid, &mut agent);
        let port = agent.port();
        agent.unread();
        let asked = Asked::new(&mut agent, "write", json!({}));
        let mut third = Tab::connect(Kind::Rawgrid, port, ORIGIN, "third")
            .unwrap()
            .with_usual_tools();
        let id = asked.accept(&mut agent);
        agent.error(&id);
        third.assert_no_call();
    }
}

#[test]
fn a_name_that_is_no_unicode_hides_no_argument_from_the_question() {
    let (_world, mut agent, _tab) = set_up("2025-11-25", Kind::Hub);
    let params = r#"{"name":"write","arguments":{"\ud800":0,"id":"all"}}"#;
    agent.write_bytes(format!(
        "{{\"jsonrpc\":\"2.0\",\"id\":\"a\",\"method\":\"tools/call\",\"params\":{params}}}\n"
    ));
    let question = agent.notification("elicitation/create");
    assert_has(question["params"]["message"].as_str().unwrap(), "all");
}

#[test]
fn a_yes_for_the_session_is_shown_and_ends_with_its_tab_or_a_change_of_its_apps_settings() {
    type Ending = fn(&World, Tab) -> Tab;
    let ends: [(Kind, Ending); 4] = [
        (Kind::Hub, |world, tab| {
            for action in ["deny", "ask"] {
                assert!(world.tabmux(&["allow", ORIGIN, "--changes", action]).ok);
            }
            tab
        }),
        (Kind::Hub, |_, mut tab| {
            tab.send(json!({ "type": "unregister" }));
            tab.with_usual_tools()
        }),
        (Kind::Hub, |world, tab| {
            world.tabmux(&["stop"]);
            let _starts_a_broker = world.agent();
            tab.reconnect()
        }),
        (Kind::Rawgrid, |_, tab| tab.reload()),
    ];
    for (kind, end) in ends {
        let world = World::new();
        world.tabmux(&["allow", ORIGIN, "--changes", "ask"]);
        let mut agent = world.shim(&[]).speaking(LATEST);
        let mut tab = Tab::open(&world, kind, &mut agent);
        let always = json!({ "action": "accept", "content": { "remember": true } });
        let id = Asked::new(&mut agent, "write", json!({})).answer(&mut agent, always);
        tab.assert_serves(&mut agent, &id);
        assert!(world.tabmux(&["allow", RAWGRID, "--changes", "deny"]).ok);
        assert_eq!(
            world.status()["sessions"][0]["approvals"][0]["tool"],
            "write"
        );
        assert_has(&world.tabmux(&["status"]).out, "without asking again");

        let mut tab = end(&world, tab);
        tab.assert_gets(&mut agent, "read");
        agent.unread();
        Asked::new(&mut agent, "write", json!({}));
    }
}
