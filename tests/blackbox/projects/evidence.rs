//! A tab has a project only on evidence, and doubt never widens its reach.

use std::net::{Ipv6Addr, SocketAddr};

use rustix::net::{self, AddressFamily, SocketType, sockopt};

use super::*;

fn stating(world: &World, origin: &str, folder: &Path, key: &str) -> Result<Tab, u16> {
    let query = format!("?project={}", folder.display());
    Tab::connect_with(Kind::Hub, world.hub_port(), &query, origin, key).map(Tab::with_usual_tools)
}

fn assert_of(world: &World, title: &str, project: &Path) {
    assert_eq!(provider(world, title)["project"]["path"], json!(project));
}

/// The tab has no project, no session is offered its tools, and the person is told why.
fn assert_in_doubt(world: &World, title: &str, agent: &mut Agent, why: &str) {
    assert_eq!(provider(world, title)["project"], Value::Null);
    assert_eq!(agent.offered(), [""; 0]);
    assert_has(&world.tabmux(&["status"]).out, why);
    assert_has(&world.tabmux(&["doctor"]).out, why);
    assert_has(&agent.status()["inDoubt"].to_string(), why);
}

fn repository(world: &World, name: &str) -> PathBuf {
    let root = folder(world, name);
    git(world, &root, "init");
    git(world, &root, "commit --allow-empty -m first");
    root
}

/// What the Vite plugin leaves, once its process has served a page of this host.
fn leave_record(root: &Path, host: &str, pid: u32) {
    let records = root.join("node_modules/.tabmux");
    fs::create_dir_all(&records).unwrap();
    let record = json!({ "pid": pid, "root": root }).to_string();
    fs::write(records.join(host.replace(':', "_")), record).unwrap();
}

#[test]
fn behind_a_proxy_a_page_has_the_folder_that_its_server_proves_and_never_the_proxys() {
    let world = World::with(DEV_SERVERS);
    let ([main, _], [port, inner]) = (worktrees(&world), ports(&world));
    let (shop, portless) = (
        repository(&world, "shop"),
        world.write("portless", "read line"),
    );
    let script = format!("exec /bin/sh {}", portless.display());
    let _proxy = DevServer::run(Path::new("/bin/sh"), &script, &main, ("127.0.0.1", port));
    let server = DevServer::start(&shop, inner);
    let [mut first, mut second] = [&main, &shop].map(|folder| agent_in(&world, folder, &[]));
    let host = format!("shop.localhost:{port}");
    let address = format!("http://{host}");
    assert!(!is_let_in(&world, port), "it states nothing");
    assert!(stating(&world, &address, &shop, "early").is_err());

    leave_record(&shop, &host, server.0.id());
    assert!(stating(&world, &origin(port), &shop, "other host").is_err());
    let mut page = stating(&world, &address, &shop, "shop").unwrap();
    page.assert_gets(&mut second, "write");
    assert_eq!(first.offered(), [""; 0]);

    page.unload();
    drop(server);
    assert!(stating(&world, &address, &shop, "late").is_err());
}

#[test]
fn a_stated_folder_decides_among_the_worktrees_of_its_servers_repository() {
    let world = World::with(DEV_SERVERS);
    let ([main, x], [port, _]) = (worktrees(&world), ports(&world));
    let _server = DevServer::start(&main, port);
    let [mut first, mut second] = [&main, &x].map(|folder| agent_in(&world, folder, &[]));
    let mut page = stating(&world, &origin(port), &x, "x").unwrap();
    assert_eq!(first.offered(), [""; 0]);
    page.assert_gets(&mut second, "write");
}

#[test]
fn a_stated_folder_opens_another_repository_only_on_an_origin_allowed_by_name() {
    let world = World::with(DEV_SERVERS);
    let ([main, _], [port, _]) = (worktrees(&world), ports(&world));
    let shop = repository(&world, "shop");
    let _server = DevServer::start(&main, port);
    let [mut first, mut second] = [&main, &shop].map(|folder| agent_in(&world, folder, &[]));
    let mut page = stating(&world, &origin(port), &shop, "shop").unwrap();
    for agent in [&mut first, &mut second] {
        assert_in_doubt(&world, "shop", agent, "outside the repository");
        let call = agent.start_in(&id_of(&world, "shop"), "write");
        assert_has(&agent.error(&call), "outside the repository");
    }
    page.assert_no_call();

    assert!(world.tabmux(&["allow", &origin(port)]).ok);
    let _page = page.reload();
    assert_of(&world, "shop", &shop);
}

#[test]
fn a_page_that_is_older_than_the_server_on_its_port_is_not_that_servers() {
    let world = World::with(DEV_SERVERS);
    let ([main, _], [port, _]) = (worktrees(&world), ports(&world));
    let _server = DevServer::start(&main, port);
    let mut agent = agent_in(&world, &main, &[]);
    let page = Tab::connect_with(
        Kind::Hub,
        world.hub_port(),
        "?loaded=1000",
        &origin(port),
        "old",
    );
    let _page = page.unwrap().with_usual_tools();
    assert_in_doubt(&world, "old", &mut agent, "before the server");
}

#[test]
fn a_worktree_that_is_added_again_is_another_project_to_new_and_running_sessions() {
    let world = World::with(DEV_SERVERS);
    let ([main, x], [one, two]) = (worktrees(&world), ports(&world));
    let _old_server = DevServer::start(&x, one);
    let mut running = agent_in(&world, &x, &[]);
    let mut old = tab(&world, one, "old");
    old.assert_gets(&mut running, "write");

    git(&world, &main, "worktree remove .claude/worktrees/x");
    git(&world, &main, "worktree add -b y .claude/worktrees/x");
    let mut new = agent_in(&world, &x, &[]);
    assert_eq!(new.offered(), [""; 0]);
    eventually("the old tab is in doubt", || {
        provider(&world, "old")["doubt"].is_string().then_some(())
    });
    assert_in_doubt(&world, "old", &mut new, "has been removed");
    let mut stale = tab(&world, one, "stale");
    assert_in_doubt(&world, "stale", &mut new, "has been removed");

    let _server = DevServer::start(&x, two);
    let mut page = tab(&world, two, "new");
    assert_eq!(provider(&world, "new")["doubt"], Value::Null);
    page.assert_gets(&mut new, "write");
    eventually("the running session has the new page", || {
        let status = running.status();
        let is_new = |client: &Value| client["title"] == "new";
        items(&status["clients"]).iter().any(is_new).then_some(())
    });
    page.assert_gets(&mut running, "write");
    old.assert_no_call();
    stale.assert_no_call();
}

#[test]
fn a_submodule_is_part_of_the_working_tree_around_it_and_any_other_repository_is_not() {
    let world = World::with(DEV_SERVERS);
    let ([main, _], [one, two]) = (worktrees(&world), ports(&world));
    let add = format!(
        "submodule add {} apps/web",
        repository(&world, "web").display()
    );
    git(
        &world,
        &main,
        &format!("-c protocol.file.allow=always {add}"),
    );
    let (web, vendored) = (main.join("apps/web"), repository(&world, "board/vendored"));
    let _servers = [
        DevServer::start(&web, one),
        DevServer::start(&vendored, two),
    ];
    let [mut at_root, mut inside] = [&main, &web].map(|folder| agent_in(&world, folder, &[]));
    let (mut page, _other) = (tab(&world, one, "web"), tab(&world, two, "vendored"));
    assert_of(&world, "web", &main);
    assert_of(&world, "vendored", &vendored);
    page.assert_gets(&mut at_root, "write");
    page.assert_gets(&mut inside, "write");
}

#[test]
fn another_clone_of_the_repository_is_a_sibling() {
    let world = World::new();
    allow_by_name(&world);
    let ([main, _], [port, _]) = (worktrees(&world), ports(&world));
    git(&world, &world.root, "clone board copy");
    git(
        &world,
        &main,
        "remote add origin git@host.test:Team/board.git",
    );
    let fetched = repository(&world, "fetched");
    git(
        &world,
        &fetched,
        "remote add origin https://me@host.test/team/board/",
    );
    let _server = DevServer::start(&main, port);
    let mut agents = [
        &world.root.join("copy"),
        &fetched,
        &repository(&world, "shop"),
    ]
    .map(|folder| agent_in(&world, folder, &[]));
    let _page = tab(&world, port, "board");
    assert_eq!(
        agents.each_mut().map(|agent| agent.offered().len()),
        [0, 0, 2]
    );
}

#[test]
fn a_page_whose_server_is_down_is_reached_only_by_a_call_that_names_it() {
    let world = World::new();
    allow_by_name(&world);
    let ([main, _], [port, _]) = (worktrees(&world), ports(&world));
    let mut agent = agent_in(&world, &main, &[]);
    let mut page = tab(&world, port, "down");
    assert_in_doubt(&world, "down", &mut agent, "was not running");
    let call = agent.start_in(&id_of(&world, "down"), "write");
    page.assert_serves(&mut agent, &call);

    let _server = DevServer::start(&main, port);
    let page = page.reconnect();
    assert_in_doubt(&world, "down", &mut agent, "was not running");
    page.reload().assert_gets(&mut agent, "write");
}

#[test]
fn a_relays_page_that_returns_when_another_project_has_its_port_serves_nobody() {
    let world = World::with(DEV_SERVERS);
    let ([main, x], [port, _]) = (worktrees(&world), ports(&world));
    let server = DevServer::start(&main, port);
    let [mut first, mut second] = [&main, &x].map(|folder| agent_in(&world, folder, &[]));
    let mut page = unnamed_tab(&world, port, "write");
    page.assert_gets(&mut first, "write");

    drop(server);
    let _server = DevServer::start(&x, port);
    let mut page = page.reconnect();
    assert_in_doubt(&world, "write", &mut second, "passed to another project");
    first.call_failing("write", json!({}));
    page.assert_no_call();
    page.reload().assert_gets(&mut second, "write");
}

#[test]
fn a_system_service_on_all_addresses_leaves_a_port_to_the_server_on_loopback() {
    let world = World::with(DEV_SERVERS);
    let ([main, x], [port, _]) = (worktrees(&world), ports(&world));
    let _flask = DevServer::start(&main, port);
    let mut agent = agent_in(&world, &main, &[]);
    let on_all_addresses = |folder: &Path| {
        let socket = net::socket(AddressFamily::INET6, SocketType::STREAM, None).ok()?;
        rustix::io::fcntl_setfd(&socket, rustix::io::FdFlags::CLOEXEC).unwrap();
        sockopt::set_ipv6_v6only(&socket, true).unwrap();
        let address = SocketAddr::from((Ipv6Addr::UNSPECIFIED, port));
        eventually("the port is free", || net::bind(&socket, &address).ok());
        net::listen(&socket, 1).unwrap();
        Some(DevServer::holding(socket, Path::new("/bin/sh"), "read line", folder).unwrap())
    };
    let Some(airplay) = on_all_addresses(Path::new("/")) else {
        return eprintln!("skipped, as this computer has no IPv6");
    };
    let mut page = tab(&world, port, "flask");
    page.assert_gets(&mut agent, "write");
    page.unload();

    // `localhost` may lead a browser to either.
    drop(airplay);
    let _other = on_all_addresses(&x);
    let _page = tab(&world, port, "either");
    assert_has(&world.tabmux(&["status"]).out, "different projects");
}

#[test]
fn stored_pages_of_the_last_release_open_and_a_load_adds_one_line() {
    let world = World::with(DEV_SERVERS);
    let ([main, x], [port, _]) = (worktrees(&world), ports(&world));
    let mut agent = agent_in(&world, &x, &[]);
    let _server = DevServer::start(&main, port);
    let page = tab(&world, port, "old");
    let file = world.home().state.join("pages.json");
    let stored = eventually("it is stored", || fs::read_to_string(&file).ok());
    let load = serde_json::from_str::<Value>(&stored).unwrap()["loads"][0].take();
    let project = json!({ "root": x, "repository": main.join(".git"), "branch": "x" });
    let as_released = json!({ "loads": [{
        "tab": load["tab"], "instance": load["instance"], "origin": origin(port),
        "server": { "project": project, "name": "vite", "stated": null },
        "id": load["id"], "former": null, "is_open": true,
    }] });
    // A crash may also have cut a later line.
    fs::write(&file, format!("{as_released}{{\"loads\":[{{")).unwrap();
    world.crash_broker();
    let mut page = page.reconnect();
    page.assert_gets(&mut agent, "write");

    let _more = ["a", "b", "c"].map(|key| tab(&world, port, key));
    let loads = eventually("they are stored", || {
        let text = fs::read_to_string(&file).ok()?;
        let count = |line| {
            Some(
                serde_json::from_str::<Value>(line).ok()?["loads"]
                    .as_array()?
                    .len(),
            )
        };
        text.lines()
            .map(count)
            .collect::<Option<Vec<_>>>()
            .filter(|lines| lines.len() == 3)
    });
    assert_eq!(loads, [2, 1, 1]);
}
