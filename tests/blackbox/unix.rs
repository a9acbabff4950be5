//! Signals, permissions, socket files and limits, which only Unix has.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::os::unix::process::CommandExt;

use rustix::process::{Pid, Signal, kill_process, kill_process_group};

use crate::harness::*;

fn pid(number: u32) -> Pid {
    Pid::from_raw(number as i32).unwrap()
}

#[test]
fn a_dead_socket_file_is_no_obstacle() {
    let world = World::new();
    world.home().prepare().unwrap();
    drop(std::os::unix::net::UnixListener::bind(world.home().socket().unwrap()).unwrap());
    assert_eq!(world.agent().port(), world.session_port(0));
}

#[test]
fn a_folder_that_others_may_write_is_refused() {
    let world = World::new();
    world.home().prepare().unwrap();
    assert_eq!(
        fs::metadata(world.home().state)
            .unwrap()
            .permissions()
            .mode()
            & 0o777,
        0o700
    );
    fs::set_permissions(world.home().state, Permissions::from_mode(0o777)).unwrap();
    let ran = Ran::from(&mut world.shim_command(&[]));
    assert!(!ran.ok);
    assert_has(
        &ran.err,
        "state: other users may write to this folder; run `chmod 700` on it",
    );
}

#[test]
fn a_full_environment_and_a_bare_one_meet_the_same_broker_even_in_a_very_long_home() {
    let world = World::new();
    let long = "a long name/".repeat(12);
    let home = world.write(
        &format!("{long}.config/tabmux/config.toml"),
        fs::read(world.home().config).unwrap(),
    );
    let home = home.ancestors().nth(3).unwrap();
    let bare = |program: &str| {
        let mut command = world.command(world.program(program));
        command
            .env_clear()
            .env("HOME", home)
            .env("PATH", "/usr/bin");
        command
    };
    let extras = [
        ("XDG_RUNTIME_DIR", "/a"),
        ("XDG_STATE_HOME", "/b"),
        ("XDG_CONFIG_HOME", "/c"),
        ("TMPDIR", "/d"),
        ("API_KEY", "hush"),
    ];
    let mut agents = [
        Agent::spawn(bare("tabmux-shim").envs(extras)).speaking(LATEST),
        Agent::spawn(&mut bare("tabmux-shim")),
    ];
    let ports = agents.each_mut().map(Agent::port);
    let status: Value =
        serde_json::from_str(&Ran::from(bare("tabmux").args(["status", "--json"])).out).unwrap();
    let broker = std::path::Path::new("/proc").join(status["broker"]["pid"].to_string());
    let (environ, cwd) = (
        fs::read_to_string(broker.join("environ")),
        fs::read_link(broker.join("cwd")),
    );
    drop(agents);
    assert!(Ran::from(bare("tabmux").arg("stop")).ok);

    assert_eq!(ports, [world.session_port(0), world.session_port(1)]);
    assert_eq!(items(&status["sessions"]).len(), 2);
    if cfg!(target_os = "linux") {
        assert_eq!(
            (environ.unwrap(), cwd.unwrap()),
            (
                format!("HOME={}\0PATH=/usr/bin\0", home.display()),
                "/".into()
            )
        );
    }
}

#[test]
fn killing_the_first_shims_process_group_leaves_the_broker_and_the_others() {
    let world = World::new();
    let first = Agent::spawn(world.shim_command(&[]).process_group(0)).speaking(LATEST);
    let (mut second, broker) = (world.agent(), world.broker_pid());
    kill_process_group(pid(first.shim.id()), Signal::KILL).unwrap();
    assert_eq!(world.await_sessions(1)["broker"]["pid"], broker);
    assert_eq!(second.port(), world.session_port(1));
}

#[test]
fn a_shim_exits_on_sigint_and_sigterm_even_if_its_starter_ignored_them() {
    let world = World::new();
    for signal in [Signal::INT, Signal::TERM] {
        let mut shell = world.command("/bin/sh");
        let mut agent = Agent::spawn(
            shell
                .args(["-c", "trap '' INT TERM; exec \"$0\""])
                .arg(world.program("tabmux-shim")),
        )
        .speaking(LATEST);
        kill_process(pid(agent.shim.id()), signal).unwrap();
        world.await_sessions(0);
        assert!(!agent.shim.wait().unwrap().success());
    }
}

#[test]
fn a_removed_socket_is_put_back_by_the_same_broker() {
    let world = World::new();
    let (_first, broker) = (world.agent(), world.broker_pid());
    fs::remove_file(world.home().socket().unwrap()).unwrap();
    assert_eq!(world.agent().port(), world.session_port(1));
    assert_eq!(world.broker_pid(), broker);
}

#[test]
fn removing_the_whole_state_folder_ends_with_one_broker_that_has_every_session_and_port() {
    let world = World::new();
    let (mut first, old) = (world.agent(), world.broker_pid());
    fs::remove_dir_all(world.home().state).unwrap();
    let _second = world.agent();
    world.status_when("one broker has it all", |status| {
        items(&status["sessions"]).len() == 2 && status["broker"]["hubPort"].is_number()
    });
    eventually("the old broker is gone", || {
        (!is_running(old)).then_some(())
    });
    assert_eq!(first.port(), world.session_port(0));
}

#[test]
fn three_hundred_sessions_work_under_a_soft_limit_of_256_files() {
    let world = World::new();
    let mut shell = world.command("/bin/sh");
    let first = Agent::spawn(
        shell
            .args(["-c", "ulimit -S -n 256; exec \"$0\""])
            .arg(world.program("tabmux-shim")),
    )
    .speaking(LATEST);
    raise_own_file_limit();
    let mut agents: Vec<_> = [first]
        .into_iter()
        .chain((1..300).map(|_| world.agent()))
        .collect();
    let mut tab = Tab::shared(&world, Kind::Hub, "tab");
    agents
        .iter_mut()
        .for_each(|agent| drop(tab.assert_gets(agent, "write")));
}

#[test]
fn time_that_the_computer_slept_counts_against_no_call() {
    let world = World::with("call_timeout_s = 4");
    let mut agent = world.agent();
    let mut tab = Tab::open(&world, Kind::Rawgrid, &mut agent);
    let id = agent.start("write", json!({}));
    let (call, processes) = (
        tab.next_call(),
        [pid(world.broker_pid()), pid(agent.shim.id())],
    );
    processes
        .iter()
        .for_each(|&process| kill_process(process, Signal::STOP).unwrap());
    // This pause is the input, and not a wait for anything.
    std::thread::sleep(std::time::Duration::from_secs(5));
    processes
        .iter()
        .for_each(|&process| kill_process(process, Signal::CONT).unwrap());
    agent.assert_only_list_changes_unread();
    tab.reply(&call, "awake");
    assert_eq!(agent.text(&id), "awake");
}

#[test]
#[cfg(target_os = "linux")]
fn a_write_that_a_dying_broker_never_read_is_simply_sent() {
    let world = World::new();
    let mut agent = world.agent();
    let (tab, broker) = (
        Tab::open(&world, Kind::Rawgrid, &mut agent),
        world.broker_pid(),
    );
    kill_process(pid(broker), Signal::STOP).unwrap();
    let proc = |pid: u32, file: &str| fs::read_to_string(format!("/proc/{pid}/{file}")).unwrap();
    eventually("the broker has stopped", || {
        proc(broker, "status").contains("(stopped)").then_some(())
    });
    let before = usage::wake_ups(agent.shim.id());
    let id = agent.start("write", json!({}));
    eventually("the shim has passed it on", || {
        (usage::wake_ups(agent.shim.id()) > before).then_some(())
    });
    kill(broker);
    tab.reconnect().assert_serves(&mut agent, &id);
}

#[test]
fn a_session_under_one_of_claude_codes_hidden_hosts_is_labelled_background() {
    let world = World::new();
    world.write(
        "project/bg-spare",
        format!("'{}'; exit", world.program("tabmux-shim").display()),
    );
    let mut agent =
        Agent::spawn(world.command("/bin/sh").arg("bg-spare").env_remove("CI")).speaking(LATEST);
    world.status_when("it is labelled", |status| {
        status["sessions"][0]["host"] == json!({ "kind": "background", "app": null })
    });
    drop(agent.shim.stdin.take());
    world.await_sessions(0);
}

#[test]
fn a_session_under_a_desktop_app_is_labelled_terminal_and_takes_a_port_from_a_background_one() {
    let world = World::new();
    world.configure(&format!(
        "session_ports = [{0}, {0}]",
        world.session_port(0)
    ));
    let shim = format!("'{}'; exit", world.program("tabmux-shim").display());
    world.write("project/bg-spare", &shim);
    std::os::unix::fs::symlink("/bin/sh", world.root.join("kitty")).unwrap();
    let _hidden = Agent::spawn(world.command("/bin/sh").arg("bg-spare")).speaking(LATEST);
    let _visible = Agent::spawn(
        world
            .command(world.root.join("kitty"))
            .args(["-c", &shim])
            .env_remove("CI"),
    )
    .speaking(LATEST);
    let status = world.status_when("the port has moved", |status| {
        status["sessions"][1]["port"].is_number()
    });
    assert_eq!(status["sessions"][1]["host"]["kind"], "terminal");
}

#[test]
fn an_agents_folder_that_others_may_write_is_not_read_and_the_agent_is_told_the_cure() {
    let world = World::new();
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    fs::set_permissions(world.agents_folder(), Permissions::from_mode(0o775)).unwrap();
    let mut agent = world.agent_with(&["--only", "cellucid"]);
    let refusal = agent.call_failing("echo", json!({}));
    assert_has(
        &refusal,
        &format!(
            "{}, is not read: other users may write to this folder; run `chmod 700`",
            world.agents_folder().display()
        ),
    );
    assert_eq!(viewer.state().requests, 0);
    assert_has(&world.tabmux(&["doctor"]).out, "FAULT  cellucid");
}

#[test]
#[cfg(target_os = "linux")]
#[ignore = "needs root"]
fn another_user_is_refused_on_every_port_and_on_the_socket() {
    let world = World::new();

    let mut agent = world.agent();
    for port in [agent.port(), world.hub_port(), world.relay_port()] {
        let request = format!(
            "GET /hello HTTP/1.1\\r\\nHost: 127.0.0.1:{port}\\r\\nOrigin: {ORIGIN}\\r\\n\\r\\n"
        );
        let script = format!(
            "exec 3<>/dev/tcp/127.0.0.1/{port}; printf '{request}' >&3; read -r _ status _ <&3; echo $status"
        );
        let status_for = |user| {
            Ran::from(
                std::process::Command::new("bash")
                    .args(["-c", &script])
                    .current_dir("/")
                    .uid(user),
            )
            .out
        };
        assert_eq!(status_for(65534), "403\n");
        assert_ne!(status_for(0), "403\n");
    }

    // Even with the folders opened up, neither end talks to another user.
    let program = world.install("bin", tabmux_proto::VERSION).join("tabmux");
    let state = world.home().state;
    for path in [
        &world.root,
        &world.root.join("bin"),
        &world.root.join("home"),
        &state,
        &state.join("broker.sock"),
    ] {
        fs::set_permissions(path, Permissions::from_mode(0o777)).unwrap();
    }
    assert_has(
        &Ran::from(
            world
                .command(program)
                .arg("status")
                .current_dir("/")
                .uid(65534),
        )
        .err,
        "is another user",
    );
    eventually("the broker has refused too", || {
        world.broker_log().contains("is another user").then_some(())
    });
}
