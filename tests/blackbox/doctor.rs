//! `tabmux doctor`, against each fault that it claims to find.

use std::fs;

use crate::harness::*;

#[track_caller]
fn assert_finds(world: &World, check: &str, detail: &str, remedy: &str) {
    let ran = world.tabmux(&["doctor", "--json"]);
    let report: Value = serde_json::from_str(&ran.out).unwrap();
    let found = items(&report["findings"])
        .iter()
        .find(|finding| finding["check"] == check && finding["ok"] == false);
    let found = found.unwrap_or_else(|| panic!("no fault in {check}: {report:#}"));
    assert!(!ran.ok && report["ok"] == false);
    assert_has(found["detail"].as_str().unwrap(), detail);
    assert_has(found["remedy"].as_str().unwrap(), remedy);
}

#[test]
fn a_sound_set_up_passes_with_a_real_call() {
    let world = World::new();
    assert!(world.tabmux(&["setup", "cursor"]).ok);
    let ran = world.tabmux(&["doctor"]);
    assert!(ran.ok && ran.out.ends_with("No faults.\n"), "{}", ran.out);
    assert_has(&ran.out, "  users  ");
    assert_has(&world.tabmux(&["log"]).out, "client_status");
}

#[test]
#[cfg(not(target_os = "macos"))]
fn it_finds_binaries_that_are_missing_mismatched_or_newer_than_the_broker() {
    let mut world = World::new();
    world.bin = world.install("old", "0.0.1");
    let (agent, old_shim) = (world.agent(), world.program("tabmux-shim"));
    world.bin = world.install("new", "9.0.0");
    fs::remove_file(world.program("tabmux-shim")).unwrap();
    assert_finds(&world, "binaries", "no tabmux-shim on PATH", "again");
    assert_finds(&world, "call", "no tabmux-shim on PATH", "broker.log");
    assert_finds(&world, "broker", "0.0.1 is running", "tabmux restart");

    fs::hard_link(&old_shim, world.program("tabmux-shim")).unwrap();
    assert_finds(&world, "binaries", "is 0.0.1", "again");
    world.write(
        "user/.cursor/mcp.json",
        json!({ "mcpServers": { "mine": { "command": old_shim } } }).to_string(),
    );
    assert_finds(&world, "agents", "only 0.0.1", "\"mine\"");
    drop(agent);
}

#[test]
fn it_finds_a_bad_config_and_an_unusable_folder() {
    let world = World::with("hub_prot = 1");
    assert_finds(&world, "config", "line 1: hub_prot", "Correct");
    fs::remove_dir_all(world.home().state).unwrap();
    world.write("home/state", "");
    assert_finds(&world, "folder", "state", "TABMUX_HOME");
}

#[test]
#[cfg(unix)]
fn it_finds_a_broker_that_does_not_answer() {
    let world = World::new();
    world.home().prepare().unwrap();
    let socket = std::os::unix::net::UnixListener::bind(world.home().socket().unwrap()).unwrap();
    std::thread::spawn(move || {
        for mut link in socket.incoming().flatten() {
            let _ = tabmux_proto::frame::read_body(&mut link);
            let _ = std::io::Write::write_all(&mut link, b"not a broker");
            let _ = fs::remove_file(socket.local_addr().unwrap().as_pathname().unwrap());
        }
    });
    assert_finds(&world, "broker", "does not answer", "tabmux serve");
}

#[test]
fn it_finds_who_holds_a_port_with_or_without_a_broker() {
    let world = World::new();
    let _held = std::net::TcpListener::bind(("127.0.0.1", world.session_port(3))).unwrap();
    let holder = if cfg!(target_os = "linux") {
        format!("(pid {})", std::process::id())
    } else {
        "another program".into()
    };
    assert_finds(&world, "ports", &holder, "session_ports");
    let _agent = world.agent();
    assert_finds(
        &world,
        "ports",
        &world.session_port(3).to_string(),
        "rawgrid's own server",
    );
}

#[test]
fn it_finds_a_registration_that_is_missing_unreadable_or_stale() {
    let world = World::new();
    world.write("user/.cursor/mcp.json", "{}");
    assert_finds(
        &world,
        "agents",
        "not registered with Cursor",
        "tabmux setup",
    );
    world.write("user/.cursor/mcp.json", "{");
    assert_finds(&world, "agents", "can't be parsed", "Correct that file");
    world.write("user/.cursor/mcp.json", "{}");
    world.write(
        "user/.codex/config.toml",
        "[mcp_servers.tabmux]\ncommand = '/gone/tabmux-shim'",
    );
    assert_finds(
        &world,
        "agents",
        "Codex names /gone/tabmux-shim, which does not run",
        "tabmux setup",
    );
}

#[test]
fn it_finds_a_waiting_origin_a_bad_agents_folder_and_a_service_whose_files_are_gone() {
    let world = World::new();
    let _agent = world.agent();
    get(world.hub_port(), "/hello", "https://new.test");
    assert_finds(&world, "origins", "https://new.test", "tabmux allow");
    let relative = Ran::from(
        world
            .command(world.program("tabmux"))
            .arg("doctor")
            .env("CELLUCID_AGENTS_DIR", "agents"),
    );
    assert_has(&relative.out, "FAULT  cellucid");
    world.write("home/state/service", "");
    assert_finds(&world, "service", "is missing", "tabmux service install");
}
