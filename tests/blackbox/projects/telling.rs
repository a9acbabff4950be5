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
    assert_has(
        status["aboutPort"].as_str().unwrap(),
        "No app is served there",
    );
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
