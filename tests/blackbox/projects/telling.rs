//! What a model is told fits its session.

use super::*;

fn instructions(world: &World, flags: &[&str]) -> String {
    let result = world.shim(flags).initialize(json!({}));
    result["instructions"].as_str().unwrap().to_owned()
}

#[track_caller]
fn assert_names_neither_app(text: &str) {
    for word in ["rawgrid", "md builder", "cellucid", "viewer"] {
        assert!(!text.to_lowercase().contains(word), "{word} in {text}");
    }
}

#[test]
fn a_web_project_is_told_its_job_and_its_server_and_nothing_of_other_apps() {
    let world = World::with(DEV_SERVERS);
    let said = instructions(&world, &[]);
    assert!(
        said.starts_with("Check your change in the browser"),
        "{said}"
    );
    let ([main, _], [port, _]) = (worktrees(&world), ports(&world));
    let mut agent = agent_in(&world, &main, &[]);
    let before = agent.status();
    assert_eq!(before["devServers"], json!([]));
    assert_has(
        before["howToConnect"].as_str().unwrap(),
        "start this project's dev server",
    );

    let _server = DevServer::start(&main, port);
    let status = agent.status();
    assert_eq!(status["devServers"], json!([format!("{}/", origin(port))]));
    assert_has(status["aboutPort"].as_str().unwrap(), "not the app's");
    let refusal = agent.call_failing("page_text", json!({}));
    assert!(refusal.find("page_open").unwrap() < refusal.find("the person").unwrap());
    for text in [said, status.to_string(), agent.tools().to_string(), refusal] {
        assert_names_neither_app(&text);
    }
}

#[test]
fn instructions_name_only_what_the_flags_leave_and_are_never_long_enough_to_be_cut() {
    let (world, far) = (World::new(), World::new());
    let _link = world.attach(&far, &[]);
    let all = [
        "page_open",
        "page_comments",
        "md builder",
        "cellucid_status",
    ];
    let three = [
        "--only=rawgrid",
        "--only=cellucid",
        "--only",
        ORIGIN,
        "--read-only",
    ];
    for (world, flags, named) in [
        (&world, &["--fixed-tools"][..], &all[..2]),
        (&world, &["--read-only"], &all[1..2]),
        (&far, &[], &all[1..2]),
        (&world, &["--only", "rawgrid"], &all[2..3]),
        (&world, &["--viewer", "pbmc"], &all[3..]),
        (&world, &["--only", ORIGIN], &[]),
        (&world, &three, &all[2..]),
    ] {
        let said = instructions(world, flags);
        assert_eq!(
            Vec::from_iter(all.into_iter().filter(|it| said.contains(it))),
            named
        );
        assert!(said.len() < 2000, "{said}");
    }
}

#[test]
fn advice_names_rawgrid_or_cellucid_for_a_flag_or_once_one_is_open() {
    let world = World::new();
    let advice = |agent: &mut Agent| agent.status()["howToConnect"].to_string();
    assert_has(
        &advice(&mut world.agent_with(&["--only", "rawgrid"])),
        "press connect",
    );
    assert_has(
        &advice(&mut world.agent_with(&["--only", "cellucid"])),
        "No Cellucid viewer",
    );

    let mut agent = world.agent();
    assert_names_neither_app(&advice(&mut agent));
    get(agent.port(), "/hello", RAWGRID).unwrap();
    assert_has(&advice(&mut agent), "press connect");
    let _viewer = Viewer::start(&world.agents_folder(), "pbmc", false);
    assert_has(&advice(&mut agent), "no page is open for it");
}

fn advice(agent: &mut Agent) -> String {
    agent.status()["howToConnect"].as_str().unwrap().to_owned()
}

fn refusal(agent: &mut Agent, tool: &str) -> String {
    agent.call_failing("call_client_tool", json!({ "name": tool }))
}

#[test]
fn advice_names_page_open_only_in_a_way_that_the_session_can_call_it() {
    let world = World::with(DEV_SERVERS);
    let mut fixed = world.agent_with(&["--fixed-tools"]);
    let mut reader = world.agent_with(&["--read-only"]);
    assert_has(&advice(&mut fixed), "page_open through call_client_tool");
    assert_has(
        &refusal(&mut reader, "page_open"),
        "set this session to read only",
    );
    for tool in ["page_text", "page_screenshot", "page_act"] {
        assert_has(
            &refusal(&mut fixed, tool),
            "page_open through call_client_tool",
        );
        let said = refusal(&mut reader, tool);
        assert!(!said.contains("page_open"), "{said}");
    }
    assert!(!refusal(&mut fixed, "page_act").contains("`client`"));
    assert_has(
        &refusal(&mut fixed, "page_text"),
        &json!(world.project()).to_string(),
    );
}

#[test]
fn of_the_tabs_that_closed_one_of_this_project_is_named() {
    let world = World::new();
    allow_by_name(&world);
    let ([main, _], [one, two]) = (worktrees(&world), ports(&world));
    let other = folder(&world, "other");
    let _servers = [DevServer::start(&main, one), DevServer::start(&other, two)];
    let mut agent = agent_in(&world, &main, &[]);
    for (port, key) in [(one, "a"), (one, "b"), (two, "c")] {
        let mut tab = tab(&world, port, key);
        let mut registration = tab.registration(json!([write_tool("write")]));
        registration["client"]["url"] = json!(format!("{}/{key}", origin(port)));
        tab.send(registration);
        tab.sync();
        tab.unload();
    }
    let said = eventually("all have closed", || {
        Some(agent.status()["howToConnect"].as_str()?.to_owned())
    });
    assert_eq!(
        said.matches("The person's tab was closed").count(),
        1,
        "{said}"
    );
    assert_has(&said, &format!("{}/b", origin(one)));
    assert!(!said.contains(&origin(two)), "{said}");
}

#[test]
fn a_linked_worktree_is_given_the_address_that_page_open_opens_and_the_person_another() {
    let world = World::with(DEV_SERVERS);
    let ([_, x], [port, _]) = (worktrees(&world), ports(&world));
    let (_server, mut agent) = (DevServer::start(&x, port), agent_in(&world, &x, &[]));
    assert_eq!(
        agent.status()["devServers"],
        json!([format!("{}/", origin(port))])
    );
    assert_has(
        &refusal(&mut agent, "page_text"),
        &format!("//x.localhost:{port}/"),
    );
}

#[test]
fn an_attached_session_is_told_at_once_of_a_tab_that_it_must_name() {
    // A call that waited for the grace would outlast the test.
    let (world, far) = (World::with("reconnect_grace_s = 300"), World::new());
    let [port, _] = ports(&world);
    let _link = world.attach(&far, &["--allow-origin", &origin(port)]);
    let (mut agent, _server) = (
        far.agent(),
        DevServer::start(&folder(&world, "plain"), port),
    );
    let mut plain = tab(&world, port, "plain");
    let id = id_of(&world, "plain");
    assert_has(
        &advice(&mut agent),
        "The only tabs are those marked `otherWorktree`",
    );
    assert_has(&refusal(&mut agent, "write"), &id);
    plain.assert_no_call();
    let call = agent.start_in(&id, "write");
    plain.assert_serves(&mut agent, &call);
}
