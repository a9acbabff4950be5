//! The hook that wakes Claude Code: how `setup` writes it, and what it does when a shell runs it.
//! The test is the broker here. `tests/browser/waking.test.mjs` has the real one, and real agents.

use std::fs;
use std::io::Write;
use std::os::unix::fs::PermissionsExt;
use std::os::unix::net::{UnixListener, UnixStream};
use std::path::PathBuf;
use std::process::{Child, Command, Stdio};

use tabmux_proto::frame::{self, Frame};
use tabmux_proto::{VERSION, WAKE};

use crate::harness::*;

const SETTINGS: &str = "user/.claude/settings.json";

fn write_script(world: &World, path: &str, lines: &str) {
    let file = world.write(path, format!("#!/bin/sh\n{lines}\n"));
    fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
}

fn with_claude() -> (World, PathBuf) {
    let world = World::new();
    write_script(&world, "path/claude", "");
    let file = world.root.join(SETTINGS);
    (world, file)
}

fn settings(world: &World) -> Value {
    let text = fs::read_to_string(world.root.join(SETTINGS)).unwrap();
    serde_json::from_str(text.trim_start_matches('\u{feff}')).unwrap()
}

/// The hook that `setup` wrote, as Claude Code runs it in a terminal.
fn hook(world: &World) -> Command {
    let line = &settings(world)["hooks"]["Stop"][0]["hooks"][0]["command"];
    let mut shell = world.command("/bin/sh");
    shell.args(["-c", line.as_str().unwrap()]);
    shell.env_remove("TABMUX_HOME");
    shell.env("CLAUDE_CODE_ENTRYPOINT", "cli");
    shell.stdout(Stdio::piped()).stderr(Stdio::piped());
    shell
}

/// The exit status, and all that was printed.
fn outcome(hook: Child) -> (i32, String) {
    let output = hook.wait_with_output().unwrap();
    assert!(output.stdout.is_empty());
    let said = String::from_utf8(output.stderr).unwrap();
    (output.status.code().unwrap(), said)
}

fn listen(world: &World) -> UnixListener {
    world.home().prepare().unwrap();
    let listener = UnixListener::bind(world.home().socket().unwrap()).unwrap();
    listener.set_nonblocking(true).unwrap();
    listener
}

fn admit(listener: &UnixListener, hook: &Child) -> UnixStream {
    let (mut link, _) = eventually("the hook connects", || listener.accept().ok());
    link.set_nonblocking(false).unwrap();
    frame::read_body(&mut link).unwrap();
    let welcome =
        json!({ "welcome": { "link": 1, "version": VERSION, "pid": 1, "managed": false } });
    link.write_all(&Frame::Admission(welcome.to_string().as_bytes()).encode())
        .unwrap();
    let body = frame::read_body(&mut link).unwrap();
    let Frame::Note(note) = Frame::decode(&body).unwrap() else {
        panic!("the hook sent no note")
    };
    // It has the shell's pid, so no shell waits beside it.
    assert_eq!(
        serde_json::from_slice::<Value>(note).unwrap(),
        json!({ "command": "awaitComment", "pid": hook.id() })
    );
    link
}

#[test]
fn the_hook_outlasts_a_broker_and_wakes_for_one_answer_only_however_its_path_is_spelled() {
    let (mut world, _) = with_claude();
    world.bin = world.install("it's $HOME; `a` \"b\"", VERSION);
    assert!(world.tabmux(&["setup"]).ok);
    let listener = listen(&world);
    for (answer, expected) in [
        (r#"{"Ok":true}"#, (2, format!("{WAKE}\n"))),
        (r#"{"Ok":false}"#, (0, String::new())),
        (r#"{"Err":"unknown"}"#, (0, String::new())),
        ("no JSON", (0, String::new())),
    ] {
        let hook = hook(&world).spawn().unwrap();
        drop(admit(&listener, &hook));
        let note = Frame::Note(answer.as_bytes()).encode();
        admit(&listener, &hook).write_all(&note).unwrap();
        assert_eq!(outcome(hook), expected);
    }
}

#[test]
fn the_hook_ends_in_silence_where_it_would_be_waited_for_and_when_tabmux_is_old_or_gone() {
    let (mut world, _) = with_claude();
    let built = world.bin.clone();
    world.bin = world.install("bin", VERSION);
    assert!(world.tabmux(&["setup"]).ok);
    let listener = listen(&world);
    let assert_silent = |hook: &mut Command| {
        assert_eq!(outcome(hook.spawn().unwrap()), (0, String::new()));
        assert!(listener.accept().is_err());
    };
    assert_silent(hook(&world).env("CLAUDE_CODE_ENTRYPOINT", "sdk-cli"));
    assert_silent(hook(&world).env_remove("CLAUDE_CODE_ENTRYPOINT"));
    fs::remove_dir_all(&world.bin).unwrap();
    assert_silent(&mut hook(&world));
    let old = r#"[ "$1" = --help ] && echo Usage || { echo "not a flag" >&2; exit 2; }"#;
    write_script(&world, "bin/tabmux-shim", old);
    assert_silent(&mut hook(&world));
    world.bin = built;
}

#[test]
fn the_hook_starts_no_broker_and_gives_up_in_silence() {
    let (world, _) = with_claude();
    assert!(world.tabmux(&["setup"]).ok);
    assert_eq!(outcome(hook(&world).spawn().unwrap()), (0, String::new()));
    assert!(world.home().connect().unwrap().is_none());
}

#[test]
fn setup_adds_the_hook_once_and_remove_gives_back_the_same_bytes() {
    let (world, file) = with_claude();
    let mine = "\u{feff}{\r\n\t\"hooks\": {\r\n\t\t\"Stop\": [{\"hooks\": [{\"command\":  \"say\"}]}]\r\n\t}\r\n}\r\n";
    for before in [None, Some("{}"), Some(r#"{"hooks":null}"#), Some(mine)] {
        before.map(|text| world.write(SETTINGS, text));
        let read = || fs::read_to_string(&file).ok();
        let assert_keeps = |args: &[&str], said| {
            let text = read();
            assert_has(&world.tabmux(args).out, said);
            assert_eq!(read(), text);
        };
        assert_keeps(&["setup", "--remove"], "has no hook");
        assert_keeps(&["setup", "--dry-run"], "would add a hook");
        assert_has(&world.tabmux(&["setup"]).out, "added a hook that wakes");
        for event in ["SessionStart", "Stop"] {
            let groups = &settings(&world)["hooks"][event];
            let ours = &groups.as_array().unwrap().last().unwrap()["hooks"][0];
            assert!(ours["asyncRewake"] == true && ours["timeout"].as_u64() > Some(86_400));
        }
        assert_eq!(
            read().unwrap().contains("  \"say\"}]}"),
            before == Some(mine)
        );
        assert_keeps(&["setup"], "for a comment already");
        assert_keeps(&["setup", "--remove", "--dry-run"], "would remove the hook");
        assert_has(
            &world.tabmux(&["setup", "--remove"]).out,
            "removed the hook",
        );
        assert_eq!(read().as_deref(), before);
    }
}

#[test]
fn a_moved_hook_is_corrected_and_removing_it_keeps_the_persons_hooks() {
    let (world, _) = with_claude();
    let (mine, old) = (
        json!({ "command": "say" }),
        json!({ "command": "/old/tabmux-shim --wake", "timeout": 7 }),
    );
    let before = json!({ "hooks": { "Stop": [{ "hooks": [old, mine] }] } });
    world.write(SETTINGS, before.to_string());
    assert!(world.tabmux(&["setup"]).ok);
    let hooks = &settings(&world)["hooks"];
    let command = &hooks["SessionStart"][0]["hooks"][0]["command"];
    assert_eq!(
        hooks["Stop"],
        json!([{ "hooks": [{ "command": command, "timeout": 7 }, mine] }])
    );
    assert!(world.tabmux(&["setup", "--remove"]).ok);
    assert_eq!(
        settings(&world),
        json!({ "hooks": { "Stop": [{ "hooks": [mine] }] } })
    );
}

#[test]
fn settings_that_cannot_take_the_hook_are_left_untouched_with_the_cause() {
    let (world, file) = with_claude();
    for (text, cause) in [
        ("{\n\"a\" 1}", "line 2"),
        (r#"{"hooks": {"Stop": {}}}"#, "hooks.Stop is not a list"),
        (r#"{"hooks": {"Stop": [], "Stop": []}}"#, "twice"),
    ] {
        world.write(SETTINGS, text);
        let ran = world.tabmux(&["setup"]);
        assert!(!ran.ok);
        assert_has(&ran.out, cause);
        assert_eq!(fs::read_to_string(&file).unwrap(), text);
    }
}
