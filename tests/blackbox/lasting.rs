//! Rules, denials and the pause last until the person ends them, whatever happens to their files.

use std::fs;

use crate::harness::*;
use crate::rules::{reload, set_rules};

const NO_CHANGES: &str = "[[rules]]\naction = 'deny'\n";

#[track_caller]
fn assert_denied(agent: &mut Agent) {
    assert_eq!(get(agent.port(), "/hello", RAWGRID).unwrap().status, 403);
}

#[test]
fn a_config_that_is_gone_or_empty_lifts_nothing_under_any_broker() {
    for (left, cause) in [
        (None, "is missing"),
        (Some(""), "is empty"),
        (Some("\u{feff} \r\n"), "is empty"),
    ] {
        let world = World::new();
        let config = world.home().config;
        set_rules(&world, NO_CHANGES);
        assert!(world.tabmux(&["deny", RAWGRID]).ok);
        let mut agent = world.agent();
        let tab = Tab::open(&world, Kind::Hub, &mut agent);
        let text = fs::read(&config).unwrap();
        left.map_or_else(|| fs::remove_file(&config), |left| fs::write(&config, left))
            .unwrap();
        reload(&world);
        assert_denied(&mut agent);
        // A new file with this one origin would take the place of all the rest.
        assert_has(&world.tabmux(&["allow", "http://b.test"]).err, cause);

        world.crash_broker();
        let mut tab = tab.reconnect();
        assert_denied(&mut agent);
        tab.assert_gets(&mut agent, "read");
        assert_has(&agent.call_failing("write", json!({})), "Nothing was run");
        for command in ["status", "doctor"] {
            let said = world.tabmux(&[command]).out;
            for words in [cause, "last good", "# defaults"] {
                assert_has(&said, words);
            }
        }
        fs::write(&config, text).unwrap();
        reload(&world);
        assert_has(&agent.call_failing("write", json!({})), "do not allow");
    }
}

#[test]
fn a_config_that_was_saved_as_utf_16_is_refused_with_the_remedy() {
    let world = World::new();
    let _agent = world.agent();
    fs::write(world.home().config, b"\xff\xfe#\0").unwrap();
    reload(&world);
    assert_has(&world.tabmux(&["status"]).out, "must be saved as UTF-8");
}

#[test]
fn a_config_of_only_a_comment_gives_the_defaults_and_may_then_be_deleted() {
    let world = World::new();
    set_rules(&world, NO_CHANGES);
    let mut agent = world.agent();
    assert!(world.tabmux(&["deny", RAWGRID]).ok);
    fs::write(world.home().config, "# defaults\n").unwrap();
    reload(&world);
    fs::remove_file(world.home().config).unwrap();
    reload(&world);
    assert_eq!(get(agent.port(), "/hello", RAWGRID).unwrap().status, 200);
    assert_eq!(world.status().get("configError"), None);
    world.configure("");
}

#[test]
#[cfg(unix)]
fn a_linked_config_is_followed_to_a_file_of_the_same_age_and_is_missed_without_a_copy() {
    let world = World::new();
    let config = world.home().config;
    let usual = fs::read_to_string(&config).unwrap();
    // As in the Nix store, where every file has the same time.
    let link_to = |name: &str, text: &str| {
        let target = world.write(name, text);
        let file = fs::File::open(&target).unwrap();
        file.set_modified(std::time::UNIX_EPOCH).unwrap();
        std::os::unix::fs::symlink(&target, world.root.join("link")).unwrap();
        fs::rename(world.root.join("link"), &config).unwrap();
        target
    };
    link_to("first", &usual);
    let mut agent = world.agent();
    let tab = Tab::open(&world, Kind::Hub, &mut agent);
    let target = link_to("second", &(usual + NO_CHANGES));
    eventually("the rule is taken up", || {
        world.tabmux(&["tools"]).out.contains("deny").then_some(())
    });

    drop((tab, agent));
    assert!(world.tabmux(&["stop"]).ok);
    fs::remove_file(&target).unwrap();
    fs::remove_dir_all(world.home().state).unwrap();
    assert_has(&world.tabmux(&["status"]).out, "none can start");
    let cause = format!("is a link to {}, which is missing", target.display());
    assert_has(&world.tabmux(&["status"]).out, &cause);
}

#[test]
#[cfg(unix)]
fn a_pause_outlasts_the_state_folder_and_ends_with_resume() {
    let world = World::new();
    let state = world.home().state;
    // As 0.2.0 left it.
    world.write("home/state/paused", "");
    let mut agent = world.agent();
    let (tab, broker) = (Tab::open(&world, Kind::Hub, &mut agent), world.broker_pid());
    fs::rename(&state, world.root.join("removed")).unwrap();
    world.status_when("the session has a new broker", |now| {
        now["broker"]["pid"] != broker && items(&now["sessions"]).len() == 1
    });
    let mut tab = tab.reconnect();
    assert_eq!(world.status()["paused"], true);
    assert_has(&agent.call_failing("write", json!({})), "paused");
    assert!(world.tabmux(&["resume"]).ok);
    tab.assert_gets(&mut agent, "write");

    drop((tab, agent));
    assert!(world.tabmux(&["stop"]).ok && world.tabmux(&["pause"]).ok);
    fs::remove_dir_all(&state).unwrap();
    assert_eq!(world.status()["paused"], true);
}

#[test]
#[cfg(unix)]
fn a_copy_that_could_not_be_brought_up_to_date_never_stands_in() {
    let world = World::new();
    let (config, copy) = (
        world.home().config,
        world.home().state.join("last-good.toml"),
    );
    assert!(world.tabmux(&["allow", "http://b.test"]).ok);
    // Writing it then fails, as on a full disk.
    let mut permissions = fs::metadata(&copy).unwrap().permissions();
    permissions.set_readonly(true);
    fs::set_permissions(&copy, permissions).unwrap();

    assert!(world.tabmux(&["deny", "http://b.test"]).ok);
    world.configure("hub_prot = 1");
    assert_has(&world.tabmux(&["status"]).out, "none can start");
    fs::remove_file(config).unwrap();
    assert_has(&world.tabmux(&["status"]).out, "none can start");

    world.configure("");
    assert!(world.tabmux(&["deny", "http://b.test"]).ok);
    world.configure("hub_prot = 1");
    assert_has(&world.tabmux(&["status"]).out, "last good");
}

#[test]
fn what_a_killed_write_left_in_the_state_folder_is_removed() {
    let world = World::new();
    let [old, in_use] =
        ["home/state/.tmpAbC123", "home/state/.tmpXyZ789"].map(|name| world.write(name, "half"));
    let file = fs::File::options().write(true).open(&old).unwrap();
    file.set_modified(std::time::UNIX_EPOCH).unwrap();
    drop(file);
    let _starts_the_broker = world.agent();
    assert!(!old.exists() && in_use.exists());
}
