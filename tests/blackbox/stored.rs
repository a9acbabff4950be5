//! What users stored with earlier releases opens whole.
//!
//! Each release's real programs wrote its folder in `tests/fixtures/stored`, so never regenerate or
//! edit one. `/ROOT` stands for the folder that they ran in.

use std::fs;
use std::path::{Path, PathBuf};

use crate::harness::*;

const RELEASES: [&str; 2] = ["0.1.0", "0.2.0"];
const ALLOWED: &str = "https://allowed.test";

fn fixtures(release: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR"))
        .join("tests/fixtures/stored")
        .join(release)
}

fn read(file: impl AsRef<Path>) -> String {
    fs::read_to_string(file).unwrap()
}

fn read_json(file: impl AsRef<Path>) -> Value {
    serde_json::from_str(&read(file)).unwrap()
}

/// A world that has a release's config and state, but ports of its own.
fn stored_by(release: &str) -> World {
    let world = World::new();
    let (own, stored) = (
        read(world.home().config),
        read(fixtures(release).join("config.toml")),
    );
    let is_port = |line: &&str| line.contains("_port");
    let ports = own.lines().filter(is_port);
    let lines: Vec<_> = ports
        .chain(stored.lines().filter(|line| !is_port(line)))
        .collect();
    world.write("home/config.toml", lines.join("\n"));

    let root = json!(world.root).to_string();
    for file in fs::read_dir(fixtures(release).join("state")).unwrap() {
        let file = file.unwrap();
        world.write(
            &format!("home/state/{}", file.file_name().display()),
            read(file.path()).replace("/ROOT", root.trim_matches('"')),
        );
    }
    world
}

#[test]
fn the_config_still_allows_and_denies() {
    for release in RELEASES {
        let world = stored_by(release);
        let mut agent = world.agent();
        let connect = |origin| Tab::connect(Kind::Hub, world.hub_port(), origin, "tab");
        assert!(connect(ALLOWED).is_ok() && connect("https://denied.test").is_err());
        assert!(Tab::connect(Kind::Rawgrid, agent.port(), "https://grid.test", "grid").is_ok());
        // An origin that is merely unknown would be waiting.
        assert_eq!(world.status()["waitingOrigins"], json!([]), "{release}");
    }
}

#[test]
fn the_call_log_keeps_every_call_and_key() {
    for release in RELEASES {
        let world = stored_by(release);
        let stored = read_json(world.home().state.join("calls.json"));
        let _starts_the_broker = world.agent();
        let log = world.tabmux(&["log", "--json"]).out;
        assert_eq!(log.lines().count(), items(&stored).len(), "{release}");
        for (line, before) in log.lines().zip(items(&stored)) {
            let now: Value = serde_json::from_str(line).unwrap();
            for (key, value) in before.as_object().unwrap() {
                assert_eq!(now.get(key), Some(value), "{release}: {key}");
            }
        }
    }
}

#[test]
fn the_last_known_tools_are_listed_before_their_tab_opens() {
    for release in RELEASES {
        let world = stored_by(release);
        for (only, tools) in [
            (ORIGIN, json!([read_tool("read"), write_tool("write")])),
            ("rawgrid", json!([write_tool("append")])),
        ] {
            let listed = world.agent_with(&["--only", only]).tools();
            for tool in items(&tools) {
                assert!(items(&listed).contains(tool), "{release}: {listed}");
            }
        }
    }
}

#[test]
fn a_relay_tab_that_was_duplicated_does_not_get_its_id_back() {
    let id_in = |world: &World| {
        let mut agent = world.agent();
        let tab = Tab::connect(Kind::Relay, world.relay_port(), ALLOWED, "twin").unwrap();
        tab.with_usual_tools().client(&mut agent)
    };
    let usual = id_in(&World::with(&format!("allowed_origins = [{ALLOWED:?}]")));
    for release in RELEASES {
        let world = stored_by(release);
        let twins = read_json(world.home().state.join("twins.json"));
        assert_eq!(twins, json!([usual]));
        assert_ne!(id_in(&world), usual, "{release}");
    }
}

#[test]
fn the_pause_and_the_rules_still_refuse_changes() {
    let world = stored_by("0.2.0");
    let mut agent = world.agent();
    let mut free = Tab::shared(&world, Kind::Hub, "free");
    let ruled = Tab::connect(Kind::Hub, world.hub_port(), ALLOWED, "ruled").unwrap();
    let ruled = ruled.with_usual_tools();
    let (free_id, ruled_id) = (free.client(&mut agent), ruled.client(&mut agent));
    let call = agent.start_in(&free_id, "write");
    assert_has(&agent.error(&call), "paused");

    assert!(world.tabmux(&["resume"]).ok);
    let call = agent.start_in(&free_id, "write");
    free.assert_serves(&mut agent, &call);
    let call = agent.start_in(&ruled_id, "write");
    assert_has(&agent.error(&call), "Nothing was run");
    let dev_servers = world.tabmux(&["allow", "--dev-servers"]);
    assert_has(&dev_servers.out, "already allowed");
}

#[test]
#[cfg(unix)]
fn a_page_that_is_still_open_keeps_its_project() {
    let world = stored_by("0.2.0");
    let _starts_the_broker = world.agent();
    // It states no folder now, so only the record can give it one.
    let mut tab = Tab::connect(Kind::Hub, world.hub_port(), ALLOWED, "board").unwrap();
    tab.instance = 1;
    let _tab = tab.with_usual_tools();
    let tab = &world.status()["providers"][0];
    assert_eq!(tab["project"]["path"], json!(world.project()), "{tab}");
}

#[test]
fn the_extension_keeps_its_folder_and_its_secret() {
    let world = stored_by("0.2.0");
    let stored = read_json(world.home().state.join("extension.json"));
    let printed: Value = serde_json::from_str(&world.tabmux(&["extension", "--json"]).out).unwrap();
    assert_eq!(printed["path"], stored["folder"]);
    let folder = Path::new(printed["path"].as_str().unwrap());
    assert_eq!(
        read_json(folder.join("pairing.json"))["secret"],
        stored["secret"]
    );
}

#[test]
#[cfg(unix)]
fn setup_still_gives_a_settings_file_back_byte_for_byte() {
    let world = World::new();
    let fixture = |name| read(fixtures("0.2.0").join(name));
    let settings = world.write("user/.cursor/mcp.json", fixture("cursor.json"));
    // The record is named after the file's path, which differs in each world.
    let name = tabmux_core::text::digest(&[settings.to_str().unwrap()]);
    world.write(
        &format!("home/state/setup-{name}.json"),
        fixture("setup-record.json"),
    );
    assert!(world.tabmux(&["setup", "cursor", "--remove"]).ok);
    assert_eq!(read(settings), "{ \"theme\":\t\"dark\" }");
}

#[test]
fn a_damaged_file_is_kept_aside_and_the_log_says_where() {
    let names = "tools calls twins leases pages resting attached extension".split(' ');
    for damaged in [r#"{"secret":"hush"#, r#"[["hush"], 1]"#] {
        let world = World::new();
        for name in names.clone() {
            world.write(&format!("home/state/{name}.json"), damaged);
        }
        let mut agent = world.agent();
        Tab::shared(&world, Kind::Hub, "tab").assert_gets(&mut agent, "write");
        for name in names.clone() {
            let aside = format!("{name}.json.damaged");
            eventually(&aside, || world.broker_log().contains(&aside).then_some(()));
            assert_eq!(read(world.home().state.join(aside)), damaged);
        }
        assert!(!world.broker_log().contains("hush"));
    }
}
