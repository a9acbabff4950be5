//! A session follows its agent from one worktree to another.

use super::*;

#[test]
fn the_very_next_call_follows_an_agent_into_a_worktree_under_any_broker() {
    let world = World::with(DEV_SERVERS);
    let ([main, x], [one, two]) = (worktrees(&world), ports(&world));
    let _servers = [DevServer::start(&main, one), DevServer::start(&x, two)];
    let mut mover = Mover::start(&world, &main, &main);
    let (mut of_main, mut of_x) = (tab(&world, one, "main"), tab(&world, two, "x"));
    for _ in 0..3 {
        mover.enter(&main);
        of_main.assert_gets(&mut mover.agent, "write");
        mover.enter(&x);
        of_x.assert_gets(&mut mover.agent, "write");
    }

    mover.enter(&main);
    let escaped = r#"{"jsonrpc":"2.0","id":"x","method":"tools\/call","params":{"name":"write"}}"#;
    mover.agent.write_bytes(format!("{escaped}\n"));
    of_main.assert_serves(&mut mover.agent, &"x".into());

    world.crash_broker();
    mover.enter(&x);
    let (mut of_main, mut of_x) = (of_main.reconnect(), of_x.reconnect());
    of_x.assert_gets(&mut mover.agent, "write");
    mover.enter(&main);
    of_main.assert_gets(&mut mover.agent, "write");
    mover.enter(&world.root.join("user"));
    mover.agent.call_failing("write", json!({}));
    of_main.assert_no_call();
    of_x.assert_no_call();
}

#[test]
fn an_agent_that_started_its_shim_elsewhere_is_not_followed_and_a_flag_beats_the_folder() {
    let world = World::with(DEV_SERVERS);
    let ([main, x], [one, two]) = (worktrees(&world), ports(&world));
    let _servers = [DevServer::start(&main, one), DevServer::start(&x, two)];
    let mut mover = Mover::start(&world, &world.project(), &x);
    let (_of_main, mut of_x) = (tab(&world, one, "main"), tab(&world, two, "x"));
    mover.enter(&main);
    of_x.assert_gets(&mut mover.agent, "write");

    let mut flagged = agent_in(&world, &main, &["--project", ".claude/worktrees/x"]);
    of_x.assert_gets(&mut flagged, "write");
    let ran = Ran::from(&mut world.shim_command(&["--project", "missing"]));
    assert!(!ran.ok);
    assert_has(&ran.err, "missing");
}

#[test]
fn an_agent_is_followed_past_the_wrappers_that_start_its_shim() {
    let world = World::with(DEV_SERVERS);
    let ([main, x], [one, two]) = (worktrees(&world), ports(&world));
    let _servers = [DevServer::start(&main, one), DevServer::start(&x, two)];
    let shim = world.program("tabmux-shim");
    // The inner one is no shell, as a launcher in Node or Python is not.
    let launcher = world.root.join("launcher");
    std::os::unix::fs::symlink("/bin/sh", &launcher).unwrap();
    let inner = world.write("inner", format!("{}\nexit", shim.display()));
    let outer = format!("{} {}\nexit", launcher.display(), inner.display());
    let command = format!("/bin/sh {}", world.write("outer", outer).display());
    let mut mover = Mover::through(&world, &command, &main, &main);
    let (mut of_main, mut of_x) = (tab(&world, one, "main"), tab(&world, two, "x"));
    of_main.assert_gets(&mut mover.agent, "write");
    mover.enter(&x);
    of_x.assert_gets(&mut mover.agent, "write");
}
