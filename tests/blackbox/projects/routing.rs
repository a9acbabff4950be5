//! Which project's tab a call reaches.

use super::*;

#[test]
fn each_session_has_its_own_worktrees_tab_and_tools_and_no_other() {
    let world = World::with(DEV_SERVERS);
    let ([main, x], [one, two]) = (worktrees(&world), ports(&world));
    let package = folder(&world, "board/packages/web");
    let _servers = [DevServer::start(&package, one), DevServer::start(&x, two)];
    let [mut first, mut also_first, mut second, mut stranger] =
        [&main, &package, &x, &world.project()].map(|folder| agent_in(&world, folder, &[]));
    let (mut of_main, mut of_x) = (tab(&world, one, "main"), tab(&world, two, "x"));
    of_x.register(json!([write_tool("write"), write_tool("only_on_x")]));

    assert_eq!(first.offered(), ["read", "write"]);
    assert_eq!(second.offered(), ["write", "only_on_x"]);
    assert_eq!(stranger.offered(), [""; 0]);
    of_x.assert_gets(&mut second, "write");
    of_main.assert_gets(&mut first, "write");
    of_main.assert_gets(&mut also_first, "write");
    for agent in [&mut first, &mut stranger] {
        let id = agent.start_in(&id_of(&world, "x"), "write");
        agent.error(&id);
    }
    of_x.assert_no_call();

    let project = json!({ "path": x, "branch": "x" });
    assert_eq!(provider(&world, "x")["project"], project);
    assert_eq!(second.status()["session"]["project"], project);
    let sessions = world.status()["sessions"].take();
    assert!(items(&sessions).iter().any(|it| it["project"] == project));
    git(&world, &x, "switch -c renamed");
    eventually("the status has the new branch", || {
        world.tabmux(&["status"]).out.find("renamed")
    });
}

#[test]
fn a_sibling_that_is_allowed_by_name_is_reached_only_by_naming_it() {
    let world = World::new();
    allow_by_name(&world);
    let ([main, x], [one, two]) = (worktrees(&world), ports(&world));
    let _first = DevServer::start(&main, one);
    let mut agent = agent_in(&world, &x, &[]);
    let mut sibling = tab(&world, one, "main");

    assert_eq!(agent.offered(), [""; 0]);
    let write = json!({ "name": "write" });
    let refusal = agent.call_failing("call_client_tool", write.clone());
    assert_has(&refusal, "No server is running in this project");
    let _second = DevServer::start(&x, two);
    assert_has(&agent.call_failing("call_client_tool", write), &origin(two));
    let stray = json!({ "client": id_of(&world, "main") });
    assert_has(
        &agent.call_failing("write", stray),
        "only call_client_tool and",
    );
    sibling.assert_no_call();

    let id = agent.start_in(&id_of(&world, "main"), "write");
    sibling.assert_serves(&mut agent, &id);
    tab(&world, two, "x").assert_gets(&mut agent, "write");

    let mut flagged = agent_in(&world, &x, &["--only", &origin(one)]);
    sibling.assert_gets(&mut flagged, "write");
    let mut unrelated = world.agent();
    let id = unrelated.start_in(&id_of(&world, "main"), "write");
    sibling.assert_serves(&mut unrelated, &id);
}

#[test]
fn a_session_whose_tab_has_closed_is_refused_until_it_has_another() {
    let world = World::new();
    allow_by_name(&world);
    let ([main, x], [one, two]) = (worktrees(&world), ports(&world));
    let _servers = [DevServer::start(&main, one), DevServer::start(&x, two)];
    let mut agent = agent_in(&world, &x, &[]);
    let (mut sibling, mut own) = (tab(&world, one, "main"), tab(&world, two, "x"));
    own.assert_gets(&mut agent, "write");

    own.unload();
    assert_has(&agent.call_failing("write", json!({})), &origin(two));
    sibling.assert_no_call();
    let (mut new, id) = (tab(&world, two, "new"), agent.start("write", json!({})));
    let call = new.next_call();
    new.reply_mcp(&call.id, r#"{"content":[],"structuredContent":{"n":1}}"#);
    let texts = column(&agent.answer(&id)["result"]["content"], "text");
    assert_eq!(texts[0], r#"{"n":1}"#);
    assert_has(&texts[1], "another tab");
}

#[test]
fn two_tabs_of_one_worktree_are_twins() {
    let world = World::with(DEV_SERVERS);
    let ([main, _], [one, _]) = (worktrees(&world), ports(&world));
    let _server = DevServer::start(&main, one);
    let mut agent = agent_in(&world, &main, &[]);
    let (mut a, mut b) = (tab(&world, one, "a"), tab(&world, one, "b"));
    let id = agent.start_in(&id_of(&world, "b"), "write");
    b.assert_serves(&mut agent, &id);
    b.assert_gets(&mut agent, "write");

    b.unload();
    assert_has(&agent.call_failing("write", json!({})), &id_of(&world, "a"));
    a.assert_no_call();
}

#[test]
fn no_call_follows_a_port_and_no_page_changes_sides_when_servers_swap() {
    for kind in Kind::SHARED {
        let world = World::with("allow_dev_servers = true");
        let ([main, x], [one, two]) = (worktrees(&world), ports(&world));
        let servers = [DevServer::start(&main, one), DevServer::start(&x, two)];
        let [mut first, mut second] = [&main, &x].map(|folder| agent_in(&world, folder, &[]));
        let [mut a, mut b] = [(one, "a"), (two, "b")].map(|(port, key)| {
            Tab::connect(kind, Tab::shared_port(&world, kind), &origin(port), key)
                .unwrap()
                .with_usual_tools()
        });
        a.assert_gets(&mut first, "write");
        b.assert_gets(&mut second, "write");

        drop(servers);
        let _swapped = [DevServer::start(&main, two), DevServer::start(&x, one)];
        let pages = world.home().state.join("pages.json");
        eventually("both pages are stored", || {
            let stored = fs::read_to_string(&pages).ok()?;
            stored.find(&origin(one)).and(stored.find(&origin(two)))
        });
        world.crash_broker();
        let (mut a, mut b) = (a.reconnect(), b.reconnect());
        // A relay's page may have reloaded meanwhile, so it serves nobody.
        if kind == Kind::Hub {
            a.assert_gets(&mut first, "write");
            b.assert_gets(&mut second, "write");
        }

        let (mut a, mut b) = (a.reload(), b.reload());
        b.assert_gets(&mut first, "write");
        a.assert_gets(&mut second, "write");
    }
}

#[test]
fn a_first_call_is_told_the_address_of_a_tab_that_was_never_open() {
    let world = World::with("allow_dev_servers = true");
    let ([main, _], [port, _]) = (worktrees(&world), ports(&world));
    let _server = DevServer::start(&main, port);
    let mut agent = agent_in(&world, &main, &[]);
    assert_has(
        agent.status()["howToConnect"].as_str().unwrap(),
        "its dev server",
    );
    assert_has(
        &agent.call_failing("page_console", json!({})),
        &origin(port),
    );
}

#[test]
fn two_programs_in_one_folder_are_two_apps_and_so_are_namesakes_with_other_tools() {
    let world = World::new();
    allow_by_name(&world);
    let ([main, _], [one, two]) = (worktrees(&world), ports(&world));
    let mut agent = agent_in(&world, &main, &[]);
    let _app = DevServer::start(&main, one);
    let mut app = unnamed_tab(&world, one, "add");
    for (script, folder, tool) in [
        ("read story", main, "show"),
        ("read line", world.project(), "other"),
    ] {
        let _server = DevServer::run(Path::new("/bin/sh"), script, &folder, ("127.0.0.1", two));
        let mut second = unnamed_tab(&world, two, tool);
        app.assert_gets(&mut agent, "add");
        second.assert_gets(&mut agent, tool);
        second.unload();
    }
}

#[test]
fn a_session_above_two_plain_projects_does_not_slip_from_one_into_the_other() {
    let world = World::with(DEV_SERVERS);
    let [one, two] = ports(&world);
    let _servers = [("code/a", one), ("code/b", two)]
        .map(|(path, port)| DevServer::start(&folder(&world, path), port));
    let mut agent = agent_in(&world, &world.root.join("code"), &[]);
    let mut a = tab(&world, one, "a");
    a.assert_gets(&mut agent, "write");
    let mut b = tab(&world, two, "b");
    a.unload();
    agent.call_failing("write", json!({}));
    b.assert_no_call();
}

#[test]
fn a_flag_that_names_the_sessions_own_server_lists_its_tools_once() {
    let world = World::new();
    allow_by_name(&world);
    let ([main, _], [port, _]) = (worktrees(&world), ports(&world));
    let _server = DevServer::start(&main, port);
    let mut agent = agent_in(&world, &main, &["--only", &origin(port)]);
    let mut own = tab(&world, port, "own");
    assert_eq!(agent.offered(), ["read", "write"]);
    own.assert_gets(&mut agent, "write");
}

#[test]
fn a_page_reads_files_only_in_its_own_project() {
    let world = World::new();
    allow_by_name(&world);
    let ([main, _], [port, _]) = (worktrees(&world), ports(&world));
    let pictures = ["code/downloaded/a.png", "code/secret/a.png", "board/a.png"]
        .map(|path| world.write(path, ""));
    let _server = DevServer::start(&world.root.join("code/downloaded"), port);
    for (folder, readable) in [
        (world.root.join("code"), [true, false, false]),
        (main, [false; 3]),
    ] {
        let mut agent = agent_in(&world, &folder, &[]);
        let id = agent.id();
        let mut page = tab(&world, port, &id).claiming(&id);
        page.assert_gets(&mut agent, "read");
        let reads = |path| crate::files::image(&mut page, json!(path))["ok"] == true;
        assert_eq!(pictures.each_ref().map(reads), readable);
    }
}
