//! An editor starts its shim in the home folder, and the session gets the project of its window.

use super::*;

const CHANGED: &str = r#"{"jsonrpc":"2.0","method":"notifications/roots/list_changed"}"#;

fn at_home(world: &World, flags: &[&str]) -> Agent {
    Agent::spawn(world.shim_command(flags).current_dir(folder(world, "user")))
}

fn editor(world: &World, flags: &[&str]) -> Agent {
    let mut agent = at_home(world, flags);
    agent.initialize(json!({ "roots": { "listChanged": true } }));
    agent
}

fn listed(folders: &[&Path]) -> Value {
    let root = |path: &&Path| {
        let path = path.to_str().unwrap().replace(' ', "%20");
        json!({ "uri": format!("file://{path}") })
    };
    json!({ "roots": Vec::from_iter(folders.iter().map(root)) })
}

fn give_roots(agent: &mut Agent, folders: &[&Path]) {
    let id = agent.notification("roots/list")["id"].take();
    agent.write(json!({ "jsonrpc": "2.0", "id": id, "result": listed(folders) }));
}

fn change_roots(agent: &mut Agent, folders: &[&Path]) {
    agent.write_bytes(format!("{CHANGED}\n"));
    give_roots(agent, folders);
}

fn project(agent: &mut Agent) -> Value {
    agent.status()["session"]["project"]["path"].take()
}

fn assert_not_asked(agent: &mut Agent) {
    agent.tools();
    agent.assert_only_list_changes_unread();
}

#[test]
fn the_first_list_and_each_call_go_by_the_roots_of_the_moment_under_any_broker() {
    let world = World::with(DEV_SERVERS);
    let ([main, x], [one, two]) = (worktrees(&world), ports(&world));
    let _servers = [DevServer::start(&main, one), DevServer::start(&x, two)];
    let mut agent = editor(&world, &[]);
    let list = agent.send("tools/list", json!({}));
    give_roots(&mut agent, &[&x]);
    let tools = agent.answer(&list)["result"]["tools"].take();
    assert_eq!(column(&tools, "name")[4..], OWN_TAB_TOOLS);

    let (mut of_main, mut of_x) = (tab(&world, one, "main"), tab(&world, two, "x"));
    of_x.assert_gets(&mut agent, "write");
    agent.write_bytes(format!("{CHANGED}\n"));
    let call = agent.start("write", json!({}));
    give_roots(&mut agent, &[&main]);
    of_main.assert_serves(&mut agent, &call);

    world.crash_broker();
    assert_not_asked(&mut agent);
    of_main.reconnect().assert_gets(&mut agent, "write");

    agent.write_bytes(format!("{CHANGED}\n"));
    let old = agent.notification("roots/list")["id"].take();
    world.crash_broker();
    agent.write(json!({ "jsonrpc": "2.0", "id": old, "result": listed(&[&main]) }));
    give_roots(&mut agent, &[&x]);
    assert_eq!(project(&mut agent), json!(x));
}

#[test]
fn of_several_roots_it_takes_the_first_in_a_project_and_keeps_that_while_it_is_open() {
    let world = World::new();
    let (app, other) = (folder(&world, "my app"), folder(&world, "other"));
    let (home, gone) = (folder(&world, "user"), world.root.join("gone"));
    let mut agent = editor(&world, &[]);
    give_roots(&mut agent, &[&home, &gone, &app, &other]);
    assert_eq!(project(&mut agent), json!(app));
    assert_has(
        agent.status()["severalFolders"].as_str().unwrap(),
        "a window of its own",
    );

    for (roots, expected) in [
        (&[&*other, &app][..], json!(app)),
        (&[&other], json!(other)),
        (&[], Value::Null),
        (&[&app], json!(app)),
    ] {
        change_roots(&mut agent, roots);
        assert_eq!(project(&mut agent), expected);
    }
    assert_eq!(agent.status()["severalFolders"], Value::Null);
}

#[test]
fn a_root_in_a_git_working_tree_comes_before_a_plain_folder() {
    let world = World::new();
    let (notes, [app, _]) = (folder(&world, "notes"), worktrees(&world));
    let mut agent = editor(&world, &[]);
    give_roots(&mut agent, &[&notes, &app]);
    assert_eq!(project(&mut agent), json!(app));
}

#[test]
fn a_window_on_another_host_is_told_that_once() {
    let world = World::new();
    let mut agent = editor(&world, &[]);
    let id = agent.notification("roots/list")["id"].take();
    let roots = json!({ "roots": [{ "uri": "vscode-remote://ssh-remote%2Bbox/work/app" }] });
    agent.write(json!({ "jsonrpc": "2.0", "id": id, "result": roots }));
    let said = agent.status()["noProject"].take();
    assert_has(said.as_str().unwrap(), "on another host");
    assert_eq!(
        agent.call_failing("call_client_tool", json!({ "name": "page_open" })),
        said
    );

    change_roots(&mut agent, &[]);
    assert_has(
        agent.status()["noProject"].as_str().unwrap(),
        "no editor has named",
    );
}

#[test]
fn a_session_without_roots_is_told_the_remedy_and_a_late_answer_still_counts() {
    let world = World::new();
    let (mut silent, mut refusing) = (editor(&world, &[]), editor(&world, &[]));
    let id = refusing.notification("roots/list")["id"].take();
    let error = json!({ "code": -32601, "message": "Method not found" });
    refusing.write(json!({ "jsonrpc": "2.0", "id": id, "error": error }));
    for agent in [&mut silent, &mut refusing] {
        assert_eq!(items(&agent.tools()).len(), 4);
        assert_has(
            agent.status()["noProject"].as_str().unwrap(),
            "--project FOLDER",
        );
        for tool in ["page_open", "page_text"] {
            let refusal = agent.call_failing("call_client_tool", json!({ "name": tool }));
            assert_has(&refusal, "open the project's folder");
        }
    }

    give_roots(&mut silent, &[&world.project()]);
    silent.list_changed();
    assert_eq!(column(&silent.tools(), "name")[4..], OWN_TAB_TOOLS);
    assert_eq!(silent.status()["noProject"], Value::Null);
}

#[test]
fn a_call_never_reaches_the_folder_that_a_slow_editor_had_before() {
    let world = World::with(DEV_SERVERS);
    let ([main, x], [port, _]) = (worktrees(&world), ports(&world));
    let _server = DevServer::start(&main, port);
    let mut agent = editor(&world, &[]);
    give_roots(&mut agent, &[&main]);
    assert_eq!(project(&mut agent), json!(main));
    let mut of_main = tab(&world, port, "main");
    of_main.assert_gets(&mut agent, "write");

    agent.write_bytes(format!("{CHANGED}\n"));
    assert_eq!(project(&mut agent), Value::Null);
    agent.call_failing("write", json!({}));
    give_roots(&mut agent, &[&x]);
    assert_eq!(project(&mut agent), json!(x));
}

#[test]
fn an_agent_without_a_handshake_is_asked_for_its_roots_by_each_call() {
    let world = World::new();
    let mut agent = at_home(&world, &[]).speaking(LATEST);
    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": LATEST,
        "io.modelcontextprotocol/clientCapabilities": { "roots": {} },
    });
    for (root, port) in worktrees(&world).into_iter().zip(ports(&world)) {
        let _server = DevServer::start(&root, port);
        let mut call = json!({ "name": "client_status", "_meta": meta });
        let asked = agent.request("tools/call", call.clone())["result"].take();
        assert_eq!(asked["inputRequests"]["roots"]["method"], "roots/list");
        call["requestState"] = asked["requestState"].clone();
        call["inputResponses"] = json!({ "roots": listed(&[&root]) });
        let status = text_of(&agent.request("tools/call", call));
        let status: Value = serde_json::from_str(&status).unwrap();
        assert_eq!(status["session"]["project"]["path"], json!(root));
        assert_has(&status["devServers"].to_string(), &format!(":{port}/"));
    }
}

#[test]
fn a_flag_a_followed_agent_and_a_start_in_another_project_come_before_the_roots() {
    let world = World::new();
    let [main, x] = worktrees(&world);
    let mut flagged = editor(&world, &["--project", x.to_str().unwrap()]);
    assert_not_asked(&mut flagged);

    let mut mover = Mover::start(&world, &main, &main);
    mover.agent.initialize(json!({ "roots": {} }));
    mover.enter(&x);
    mover.agent.write_bytes(format!("{CHANGED}\n"));
    assert_not_asked(&mut mover.agent);
    assert_eq!(project(&mut mover.agent), json!(x));

    let mut started = Agent::spawn(world.shim_command(&[]).current_dir(&x));
    started.initialize(json!({ "roots": {} }));
    give_roots(&mut started, &[&main]);
    assert_eq!(project(&mut started), json!(x));
}

#[test]
fn an_editor_whose_own_process_is_in_the_home_folder_does_not_draw_its_session_back() {
    let world = World::new();
    let home = folder(&world, "user");
    let mut editor = Mover::start(&world, &home, &home);
    editor.agent.initialize(json!({ "roots": {} }));
    give_roots(&mut editor.agent, &[&world.project()]);
    for _ in 0..2 {
        assert_eq!(project(&mut editor.agent), json!(world.project()));
    }
}

#[test]
fn the_workspace_flag_gives_the_project_and_is_ignored_in_a_window_without_a_folder() {
    let world = World::new();
    let (app, other) = (folder(&world, "my app"), folder(&world, "other"));
    let mut agent = editor(&world, &[&format!("--workspace={}", app.display())]);
    assert_eq!(project(&mut agent), json!(app));
    give_roots(&mut agent, &[&app]);
    change_roots(&mut agent, &[&other]);
    assert_eq!(project(&mut agent), json!(other));

    for flags in [
        &["--workspace=${workspaceFolder}", "--fixed-tools"][..],
        &["--workspace=", "--fixed-tools"],
        &["--workspace", "", "--fixed-tools"],
        &["--workspace", "--fixed-tools"],
    ] {
        let mut agent = at_home(&world, flags);
        let introduction = agent.initialize(json!({})).to_string();
        assert_has(&introduction, "only four tools");
        assert_has(
            agent.status()["noProject"].as_str().unwrap(),
            "tabmux setup",
        );
    }
}

#[test]
fn a_remote_sessions_roots_are_never_looked_up_here() {
    let (world, far) = (World::new(), World::new());
    let _link = world.attach(&far, &[]);
    let mut agent = editor(&far, &[]);
    assert_not_asked(&mut agent);
    assert_eq!(project(&mut agent), Value::Null);

    let meta = json!({
        "io.modelcontextprotocol/protocolVersion": LATEST,
        "io.modelcontextprotocol/clientCapabilities": { "roots": {} },
    });
    let roots = json!({ "roots": listed(&[&world.project()]) });
    let unasked = json!({ "name": "client_status", "_meta": meta, "requestState": "roots", "inputResponses": roots });
    assert_has(&text_of(&agent.request("tools/call", unasked)), "noProject");
    assert_eq!(project(&mut agent), Value::Null);
}
