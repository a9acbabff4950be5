//! Which project a session or a tab is in, and which dev servers are let in.

use super::*;

#[test]
fn one_approval_lets_dev_servers_in_and_a_denied_origin_stays_out() {
    let world = World::new();
    let ([main, x], [one, two]) = (worktrees(&world), ports(&world));
    let _servers = [DevServer::start(&main, one), DevServer::start(&x, two)];
    let mut agent = agent_in(&world, &main, &[]);
    assert!(!is_let_in(&world, one));
    assert_eq!(world.status()["waitingDevServers"], json!([origin(one)]));
    assert_has(&world.tabmux(&["status"]).out, "allow --dev-servers");

    assert!(world.tabmux(&["deny", &origin(two)]).ok);
    assert!(world.tabmux(&["allow", "--dev-servers"]).ok);
    assert_eq!(world.status()["waitingOrigins"], json!([]));
    let mut own = tab(&world, one, "main");
    own.assert_gets(&mut agent, "write");
    assert!(!is_let_in(&world, two));

    assert!(world.tabmux(&["deny", "--dev-servers"]).ok);
    own.await_close();
    assert!(!is_let_in(&world, one));
    assert_has(
        &agent.call_failing("write", json!({})),
        "waiting for approval",
    );
}

#[test]
fn a_port_is_no_dev_server_unless_all_that_listens_there_serves_one_project() {
    let world = World::with(DEV_SERVERS);
    let ([main, x], [port, _]) = (worktrees(&world), ports(&world));
    let mut agent = agent_in(&world, &main, &[]);
    let (sh, ssh, home) = (
        Path::new("/bin/sh"),
        world.root.join("ssh"),
        world.root.join("user"),
    );
    fs::copy(sh, &ssh).unwrap();
    git(&world, &home, "init");
    for (shell, folder) in [(&*ssh, &*main), (sh, &home), (sh, Path::new("/"))] {
        let _server = DevServer::run(shell, "read line", folder, ("127.0.0.1", port));
        assert!(!is_let_in(&world, port), "{shell:?} in {folder:?}");
    }
    let _server = DevServer::start(&main, port);
    if TcpListener::bind("[::1]:0").is_ok() {
        let _other = DevServer::run(sh, "read line", &x, ("::1", port));
        let _page = tab(&world, port, "either");
        assert_eq!(agent.offered(), [""; 0]);
    }
    tab(&world, port, "own").assert_gets(&mut agent, "write");
}

#[test]
fn without_git_a_project_is_a_folder_with_what_lies_below_it() {
    let world = World::with(DEV_SERVERS);
    git(&world, &world.root.join("user"), "init");
    let [site, public, other] =
        ["user/site", "user/site/public", "user/site2"].map(|path| folder(&world, path));
    let port = ports(&world)[0];
    let _server = DevServer::start(&public, port);
    let [mut above, mut beside, mut at_home] =
        [&site, &other, &world.root.join("user")].map(|folder| agent_in(&world, folder, &[]));
    tab(&world, port, "site").assert_gets(&mut above, "write");
    assert_eq!(beside.offered(), [""; 0]);
    assert_eq!(at_home.offered(), [""; 0]);
    assert_eq!(at_home.status()["project"], Value::Null);
}

#[test]
fn a_stated_folder_without_a_dev_server_counts_only_on_an_origin_allowed_by_name() {
    let world = World::with(DEV_SERVERS);
    let ([main, x], [port, _]) = (worktrees(&world), ports(&world));
    let [mut first, mut second] = [&main, &x].map(|folder| agent_in(&world, folder, &[]));
    let stating = |origin: &str, key| {
        let query = format!("?project={}", x.display());
        Tab::connect_with(Kind::Hub, world.hub_port(), &query, origin, key)
    };

    let mut proxied = stating(ORIGIN, "proxied").unwrap().with_usual_tools();
    let mut unserved = stating(&origin(port), "unserved")
        .unwrap()
        .with_usual_tools();
    assert_eq!(first.offered(), [""; 0]);
    proxied.assert_gets(&mut second, "write");
    let call = second.start_in(&id_of(&world, "unserved"), "write");
    second.error(&call);
    unserved.assert_no_call();
    assert!(stating("https://stranger.example", "stranger").is_err());
}

#[test]
fn a_session_in_a_folder_that_becomes_a_repository_gets_siblings() {
    let world = World::new();
    allow_by_name(&world);
    let mut agent = agent_in(&world, &folder(&world, "board"), &[]);
    let ([_, x], [port, _]) = (worktrees(&world), ports(&world));
    let _server = DevServer::start(&x, port);
    let _sibling = tab(&world, port, "x");
    eventually("the tab is a sibling", || {
        (agent.status()["clients"][0]["otherWorktree"] == true).then_some(())
    });
    assert_eq!(agent.offered(), [""; 0]);
}
