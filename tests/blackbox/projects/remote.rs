//! The projects of sessions on an attached machine.

use super::*;

#[test]
fn a_remote_session_has_the_tab_that_states_its_worktree_and_follows_its_agent_across_links() {
    let (world, far) = (World::with(DEV_SERVERS), World::new());
    let ([main, x], [port, _]) = (worktrees(&far), ports(&world));
    let origins = ["http://main.test", "http://x.test"];
    let link = world.attach(
        &far,
        &["--allow-origin", origins[0], "--allow-origin", origins[1]],
    );
    let mut mover = Mover::start(&far, &main, &main);
    // The same path on this computer is another project.
    let _server = DevServer::start(&main, port);
    let mut local = tab(&world, port, "local");
    let stating = |origin, folder: &Path| {
        let query = format!("?project={}/not/here", folder.display());
        let tab = Tab::connect_with(Kind::Hub, world.hub_port(), &query, origin, origin);
        tab.unwrap().with_usual_tools()
    };

    let mut of_x = stating(origins[1], &x);
    assert_eq!(mover.agent.offered(), [""; 0]);
    let mut of_main = stating(origins[0], &main);
    of_main.assert_gets(&mut mover.agent, "write");
    mover.enter(&x);
    of_x.assert_gets(&mut mover.agent, "write");
    assert_eq!(
        world.status()["sessions"][0]["project"],
        json!({ "path": x, "branch": "x" })
    );

    far.cut_link();
    far.await_sessions(1);
    far.mend_link();
    link.await_line("Attached ");
    world.await_sessions(1);
    of_x.assert_gets(&mut mover.agent, "write");
    mover.enter(&main);
    of_main.assert_gets(&mut mover.agent, "write");

    let id = mover.agent.start_in(&id_of(&world, "local"), "write");
    assert_has(&mover.agent.error(&id), "is not open to this session");
    local.assert_no_call();
}

#[test]
fn a_remote_session_learns_of_a_tabs_project_only_what_its_page_states() {
    let (world, far) = (World::new(), World::new());
    let ([main, x], [port, _]) = (worktrees(&world), ports(&world));
    let _link = world.attach(&far, &["--allow-origin", &origin(port)]);
    let (mut agent, _server) = (far.agent(), DevServer::start(&x, port));
    let _served = tab(&world, port, "served");
    let inside = folder(&world, "board/src");
    let query = format!("?project={}", inside.display());
    let stating = Tab::connect_with(Kind::Hub, world.hub_port(), &query, ORIGIN, "stating");
    let _stating = stating.unwrap().with_usual_tools();
    assert_eq!(provider(&world, "stating")["project"]["path"], json!(main));

    let clients = agent.status()["clients"].take();
    let projects: Vec<_> = items(&clients).iter().map(|it| &it["project"]).collect();
    let stated = json!({ "path": inside, "branch": null });
    assert_eq!(projects, [&Value::Null, &stated]);
}

#[test]
fn a_stated_folder_is_only_that_of_the_machine_which_was_attached_with_its_origin() {
    let (world, one, two) = (World::new(), World::new(), World::new());
    // All three computers have this path.
    let ([main, x], [port, _]) = (worktrees(&world), ports(&world));
    let (first_site, local_site) = ("http://one.test", origin(port));
    world.configure(&format!(
        "allowed_origins = [{first_site:?}, {local_site:?}]\nreconnect_grace_s = 0.2"
    ));
    let _links = [
        world.attach(&one, &["--name", "one", "--allow-origin", first_site]),
        world.attach(&two, &["--name", "two"]),
    ];
    let [mut first, mut second, mut local] =
        [&one, &two, &world].map(|it| agent_in(it, &main, &[]));
    let query = format!("?project={}", main.display());
    let of_first = Tab::connect_with(Kind::Hub, world.hub_port(), &query, first_site, "first");
    let mut of_first = of_first.unwrap().with_usual_tools();
    let _server = DevServer::start(&x, port);
    let mut of_local_worktree = tab(&world, port, "x");

    of_first.assert_gets(&mut first, "write");
    for agent in [&mut second, &mut local] {
        assert_eq!(agent.offered(), [""; 0]);
        agent.call_failing("call_client_tool", json!({ "name": "write" }));
    }
    of_first.assert_no_call();
    of_local_worktree.assert_no_call();
}

#[test]
fn a_remote_session_gets_no_tab_in_this_computers_browser_and_is_told_why() {
    let (world, far) = (World::new(), World::new());
    let [main, _] = worktrees(&far);
    let _link = world.attach(&far, &[]);
    let mut agent = agent_in(&far, &main, &[]);
    assert!(!column(&agent.tools(), "name").contains(&"page_open".to_owned()));
    for tool in ["page_open", "page_eval"] {
        let refusal = agent.call_failing("call_client_tool", json!({ "name": tool }));
        assert_has(&refusal, "It is on another machine");
    }
    assert!(
        [&world, &far]
            .iter()
            .all(|it| !it.home().state.join("browser").exists())
    );
}
