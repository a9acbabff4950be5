//! An attached machine gets tabs' tools, under this computer's rules, and nothing else.

use std::io::Write;

use tabmux_proto::frame::Frame;
use tabmux_proto::greeting::{Admission, SessionHello, greet};

use crate::harness::*;
use crate::rules::{reload, set_rules};
use crate::viewers::{await_driving, viewer_status};

const OTHER: &str = "http://other.test";
const ASK: &str = "[[rules]]\naction = 'ask'\n";

fn tab_of(world: &World, origin: &str) -> Result<Tab, u16> {
    Tab::connect(Kind::Hub, world.hub_port(), origin, origin).map(Tab::with_usual_tools)
}

fn clients(agent: &mut Agent) -> Vec<String> {
    column(&agent.status()["clients"], "title")
}

#[test]
fn no_command_there_changes_anything_here_and_a_newer_shim_replaces_nothing() {
    let (world, mut far) = (World::new(), World::new());
    let (_local, link) = (world.agent(), world.attach(&far, &[]));
    assert!(world.tabmux(&["pause"]).ok);
    let brokers = (world.broker_pid(), far.broker_pid());
    for command in [
        &["resume"][..],
        &["open", "--no-browser"],
        &["log"],
        &["allow", OTHER],
    ] {
        let ran = far.tabmux(command);
        assert_has(&(ran.out + &ran.err), "run the command there");
    }
    assert_eq!(far.status()["sessions"], json!([]));
    assert!(
        !std::fs::read_to_string(far.home().config)
            .unwrap()
            .contains(OTHER)
    );
    assert!(tab_of(&world, OTHER).is_err());

    let (mut agent, _tab) = (far.agent(), tab_of(&world, ORIGIN));
    assert_has(&agent.call_failing("write", json!({})), "paused");
    far.bin = far.install("newer", "9.9.9");
    assert_has(&far.tabmux(&["launch", "--upgrade"]).err, "tabmux restart");
    assert_eq!((world.broker_pid(), far.broker_pid()), brokers);
    assert!(far.tabmux(&["stop"]).ok);
    link.await_line("Attached ");
    assert_eq!(world.await_sessions(2)["broker"]["pid"], brokers.0);
}

#[test]
fn a_bridge_that_sends_commands_or_names_its_own_machine_is_hung_up_on() {
    let (world, far) = (World::new(), World::new());
    let (_local, mut bytes) = (world.agent(), Vec::new());
    let broker = world.broker_pid();
    bytes.extend(br#"tabmux-bridge {"bridge":[1,1],"version":"0.2.0","name":"far"}"#);
    bytes.extend(b"\ntabmux-bridge {\"Ok\":null}\n");
    let command = Frame::Greeting(br#"{"link":[1,1],"version":"9.0.0"}"#).encode();
    let leave = Frame::Note(br#"{"command":"leave","stopped":true}"#).encode();
    let session = Frame::Greeting(br#"{"link":[1,1],"version":"9.0.0","session":{"id":"1"}}"#);
    let posing = [Frame::Machine(b"{}"), session, Frame::Checkpoint(b"")].map(Frame::encode);
    for (stream, data) in [(1u32, [command, leave].concat()), (3, posing.concat())] {
        // A yamux data frame that opens a stream.
        bytes.extend(
            [
                [0, 0, 0, 1],
                stream.to_be_bytes(),
                (data.len() as u32).to_be_bytes(),
            ]
            .concat(),
        );
        bytes.extend(data);
    }
    let file = far.write("stream", bytes).display().to_string();
    let way_in = [
        "/bin/sh",
        "-c",
        r#"/bin/cat "$0"; exec /bin/cat 3>&1 >/dev/null"#,
        &file,
    ];
    let _link = Attached::start(&mut world.attach_command(&[], &way_in.map(String::from)));
    for why in ["may give no commands", "did not begin with a greeting"] {
        eventually(why, || world.broker_log().contains(why).then_some(()));
    }
    assert_eq!(world.await_sessions(1)["broker"]["pid"], broker);
}

#[test]
fn attach_sets_the_bounds_and_a_shims_flags_only_narrow_them() {
    const THIRD: &str = "http://third.test";
    let (world, far) = (World::new(), World::new());
    let mut local = world.agent_with(&["--allow-origin", THIRD]);
    let bounds = [
        "--allow-origin",
        OTHER,
        "--only",
        OTHER,
        "--only",
        THIRD,
        "--read-only",
    ];
    let _link = world.attach(&far, &bounds);
    world.status_when("the machine is known", |status| {
        status["machines"].is_array()
    });
    let early = tab_of(&world, OTHER).unwrap();
    let mut plain = far.agent();
    let mut wide = far.agent_with(&["--allow-origin", THIRD, "--allow-origin", "http://new.test"]);
    let mut apart = far.agent_with(&["--only", ORIGIN]);
    let mut tabs = [
        tab_of(&world, ORIGIN).unwrap(),
        early,
        tab_of(&world, THIRD).unwrap(),
    ];

    assert!(tab_of(&world, "http://new.test").is_err());
    assert_eq!(clients(&mut plain), [OTHER]);
    assert_eq!(clients(&mut wide), [OTHER]);
    assert_eq!(clients(&mut apart), [""; 0]);
    assert!(!clients(&mut local).contains(&OTHER.to_owned()));
    let id = wide.start_in(&tabs[0].client(&mut local), "read");
    assert_has(&wide.error(&id), "is not open to this session");
    tabs[1].assert_gets(&mut plain, "read");
    assert_has(&plain.call_failing("write", json!({})), "read only");
}

#[test]
fn a_question_is_a_refusal_there_unless_its_answers_are_trusted() {
    let (world, far, trusted) = (World::new(), World::new(), World::new());
    set_rules(&world, ASK);
    let _links = [
        world.attach(&far, &[]),
        world.attach(&trusted, &["--name", "mine", "--trust-answers"]),
    ];
    let mut tab = tab_of(&world, ORIGIN).unwrap();
    assert_has(
        &far.agent().call_failing("write", json!({})),
        "on another machine",
    );
    assert_has(&world.tabmux(&["log"]).out, "--trust-answers");
    tab.assert_no_call();

    let mut agent = trusted.agent();
    let id = agent.start("write", json!({}));
    let question = agent.notification("elicitation/create");
    agent
        .write(json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "action": "accept" } }));
    tab.assert_serves(&mut agent, &id);
}

#[test]
fn a_broken_config_stops_its_changes_and_is_not_quoted_to_it() {
    let (world, far) = (World::new(), World::new());
    let _link = world.attach(&far, &[]);
    let (mut agent, _tab) = (far.agent(), tab_of(&world, ORIGIN));
    set_rules(&world, "[[rules]]\nacton = 'deny'");
    reload(&world);
    let refusal = agent.call_failing("write", json!({}));
    assert_has(&refusal, "settings have an error");
    assert!(!refusal.contains("config.toml"), "{refusal}");
}

#[test]
fn nor_does_a_service_that_waits_for_a_sound_config_quote_it() {
    let world = World::new();
    set_rules(&world, "[[rules]]\nacton = 'deny'");
    let mut serve = world.command(world.program("tabmux"));
    let mut service = serve.args(["serve", "--managed"]).spawn().unwrap();
    let refusal = world.link_from("far", 1).map(drop);
    service.kill().and_then(|()| service.wait()).unwrap();
    let refusal = refusal.unwrap_err();
    assert_has(&refusal, "run `tabmux doctor` there");
    assert!(!refusal.contains("config.toml"), "{refusal}");
}

#[test]
fn a_forged_checkpoint_and_anothers_id_give_nothing() {
    let (world, far) = (World::new(), World::new());
    set_rules(&world, ASK);
    let mut local = world.agent();
    let mut tab = tab_of(&world, ORIGIN).unwrap();
    let (victim, port, client) = (local.id(), local.port(), tab.client(&mut local));
    let running = local.start("read", json!({}));
    let call = tab.next_call();
    let _link = world.attach(&far, &["--trust-answers"]);

    let forever = json!({ "secs": u64::MAX, "nanos": 999_999_999 });
    let checkpoint = json!({
        "last_call": forever,
        "loan": { "port": port, "last_call": forever },
        "routing": {
            "consents": [{ "tab": client, "tool": "write" }],
            "cancels": [[call.id, client]],
            // Taken as it is, this would keep the broker busy until it is killed for that.
            "own_names": [[{ "Own": "x".repeat(500_000) }, vec!["a"; 100_000]]],
        },
    });
    let hello = SessionHello {
        id: victim.clone(),
        pid: local.shim.id(),
        started_at: u64::MAX,
        ..SessionHello::default()
    };
    let mut link = far.home().connect().unwrap().unwrap();
    let admission = greet(&link, Some((&hello, checkpoint.to_string().as_bytes())));
    assert!(matches!(admission, Ok(Admission::Welcome(_))));
    let params =
        json!({ "name": "call_client_tool", "arguments": { "name": "write", "client": client } });
    let line = json!({ "jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": params });
    link.write_all(&line_frame(u64::MAX, &line)).unwrap();
    let answer = answer_to(&mut link, u64::MAX);
    assert_has(&error_of(&answer), "require their approval");

    let ids = column(&world.status()["sessions"], "id");
    assert!(ids.len() == 2 && ids[0] != ids[1] && ids.iter().all(|id| id.ends_with(&victim)));
    assert_eq!(local.port(), port);
    tab.reply(&call, "not cancelled");
    assert_eq!(local.text(&running), "not cancelled");
    assert_ne!(tab.expect("cancel")["id"], call.id);
}

#[test]
fn viewers_are_its_only_by_name_and_it_is_asked_nothing_and_nothing_is_saved_here() {
    let (world, far, given) = (World::new(), World::new(), World::new());
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    let _links = [
        world.attach(&far, &[]),
        world.attach(&given, &["--name", "lab", "--only", "cellucid"]),
    ];
    let mut driver = given.agent();
    await_driving(&mut driver, &viewer);
    driver.start("ask", json!({}));
    let request = viewer.command("agent_call", 0)["requestId"].take();
    viewer.change(|state| state.answer(request.as_str().unwrap(), false));
    assert_eq!(text_of(&driver.next()), "refused");
    let mut opener = given.agent_with(&["--open", "x", "--open-with", "/bin/sh -c :"]);
    assert_has(
        &viewer_status(&mut opener).to_string(),
        "--open starts here can't be used",
    );

    let mut shim = far.shim_command(&[]);
    shim.env("CELLUCID_AGENTS_DIR", world.agents_folder());
    let mut agent = Agent::spawn(&mut shim).speaking(LATEST);
    assert_eq!(viewer_status(&mut agent)["viewers"], json!([]));
    let (mut tab, id) = (
        tab_of(&world, ORIGIN).unwrap(),
        agent.start("read", json!({})),
    );
    let call = tab.next_call();
    tab.reply(&call, &"x".repeat(9 << 20));
    assert_has(
        &agent.error(&id),
        "on another machine, where it could not read the file",
    );
    assert!(!world.home().state.join("results").exists());
}

#[test]
fn a_line_with_a_repeated_number_is_dropped_whole_and_hides_no_running_change() {
    let world = World::new();
    let _local = world.agent();
    let mut tab = tab_of(&world, ORIGIN).unwrap();
    let mut link = world.link_from("far", 1).unwrap();
    let cancel = json!({ "jsonrpc": "2.0", "method": "notifications/cancelled", "params": { "requestId": 2 } });
    link.write_all(&line_frame(1, &call_line(1, "write")))
        .unwrap();
    let write = tab.next_call();
    let frames = [
        line_frame(1, &call_line(1, "read")),
        line_frame(1, &cancel),
        line_frame(2, &call_line(2, "read")),
    ];
    link.write_all(&frames.concat()).unwrap();
    let read = tab.next_call();
    assert!(write.tool == "write" && write.id != read.id);
    drop(link);
    assert_eq!(tab.expect("cancel")["id"], write.id);
}
