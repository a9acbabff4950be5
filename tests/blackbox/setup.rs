//! `tabmux setup`. `.ci/checks` tries it with the real agents.

use std::fs;

use crate::harness::*;

const WORKSPACE: &str = "--workspace=${workspaceFolder}";

#[test]
fn setup_adds_one_entry_keeps_all_else_and_remove_restores_the_file() {
    let world = World::new();
    let before = "{\r\n\t\"big\": 123456789012345678901234567890,\r\n\t\"mcpServers\": {\r\n\t\t\"other\": {\"command\":  \"x\"}\r\n\t},\r\n\t\"last\": [\r\n\t\t1.10\r\n\t]\r\n}\r\n";
    let file = world.write("user/.cursor/mcp.json", before);
    assert_has(
        &world.tabmux(&["setup", "--dry-run"]).out,
        "Cursor: would register",
    );
    assert_eq!(fs::read_to_string(&file).unwrap(), before);

    let ran = world.tabmux(&["setup"]);
    assert!(
        ran.ok && ran.out.matches(": registered").count() == 1,
        "{}",
        ran.out
    );
    for next in [
        "allow --dev-servers",
        "tabmux extension",
        "md builder",
        "cellucid serve",
    ] {
        assert_has(&ran.out, next);
    }
    let after = fs::read_to_string(&file).unwrap();
    let entry = serde_json::from_str::<Value>(&after).unwrap()["mcpServers"]["tabmux"].take();
    assert_eq!(
        entry,
        json!({ "command": world.program("tabmux-shim"), "args": [WORKSPACE], "env": { "TABMUX_HOME": world.root.join("home") } })
    );
    assert_has(
        &world.tabmux(&["setup", "Cursor"]).out,
        "registered already",
    );
    assert_eq!(fs::read_to_string(&file).unwrap(), after);

    assert!(world.tabmux(&["setup", "--remove"]).ok);
    assert_eq!(fs::read_to_string(&file).unwrap(), before);
}

#[test]
fn a_shim_that_has_moved_is_corrected_and_the_persons_flags_stay() {
    let world = World::new();
    let old = json!({ "mcpServers": { "tabmux": { "command": "/old/tabmux-shim", "args": ["--fixed-tools"], "note": 1 } } });
    let file = world.write("user/.cursor/mcp.json", format!("\u{feff}{old}"));
    assert!(world.tabmux(&["setup"]).ok);
    let entry = serde_json::from_slice::<Value>(&fs::read(file).unwrap()["\u{feff}".len()..])
        .unwrap()["mcpServers"]["tabmux"]
        .take();
    assert_eq!(
        (&entry["command"], &entry["args"], &entry["note"]),
        (
            &json!(world.program("tabmux-shim")),
            &json!(["--fixed-tools", WORKSPACE]),
            &json!(1)
        )
    );
}

#[test]
fn an_earlier_cursor_entry_gains_the_windows_folder_unless_it_names_one() {
    let world = World::new();
    let added = format!("\"{WORKSPACE}\"");
    for (args, after) in [
        (r#", "args": []"#, &*added),
        ("", &added),
        (r#", "args": [/* why */ "--read-only"]"#, "/* why */"),
        (
            r#", "args": ["--project", "/app"]"#,
            r#"["--project", "/app"]"#,
        ),
    ] {
        let entry = format!(
            r#"{{"command": {}{args}}}"#,
            json!(world.program("tabmux-shim"))
        );
        let file = world.write(
            "user/.cursor/mcp.json",
            format!(r#"{{"mcpServers": {{"tabmux": {entry}}}}}"#),
        );
        assert!(world.tabmux(&["setup"]).ok);
        assert_has(&world.tabmux(&["setup"]).out, "registered already");
        let text = fs::read_to_string(&file).unwrap();
        assert_has(&text, after);
        assert_eq!(text.contains(&added), !args.contains("--project"), "{text}");
        assert!(world.tabmux(&["setup", "--remove"]).ok);
        assert!(!fs::read_to_string(&file).unwrap().contains("tabmux"));
    }
}

#[test]
fn a_file_that_cannot_be_parsed_is_left_untouched_with_the_cause_and_the_snippet() {
    let world = World::new();
    for (agent, path, text, cause, snippet) in [
        (
            "cursor",
            ".cursor/mcp.json",
            "{\n\"a\": 1 \"b\": 2\n}",
            "line 2",
            "\"mcpServers\"",
        ),
        (
            "cursor",
            ".cursor/mcp.json",
            r#"{"mcpServers": []}"#,
            "not an object",
            "\"mcpServers\"",
        ),
        (
            "cursor",
            ".cursor/mcp.json",
            r#"{"mcpServers": {"tabmux": {"url": "x"}}}"#,
            "not tabmux-shim",
            "\"mcpServers\"",
        ),
        (
            "cursor",
            ".cursor/mcp.json",
            r#"{"mcpServers": {}, "mcpServers": {"other": {}}}"#,
            r#"it has "mcpServers" twice"#,
            "\"mcpServers\"",
        ),
        (
            "cursor",
            ".cursor/mcp.json",
            r#"{"mcpServers": {"tabmux": {"command": "/a/tabmux-shim"}, "tabmux": {"command": "/b/tabmux-shim"}}}"#,
            r#"it has "tabmux" twice"#,
            "\"mcpServers\"",
        ),
        (
            "cursor",
            ".cursor/mcp.json",
            r#"{"mcpServers": {"tabmux": {"command": "/a/tabmux-shim", "command": "/b/tabmux-shim"}}}"#,
            r#"it has "command" twice"#,
            "\"mcpServers\"",
        ),
        (
            "claude-code",
            ".claude.json",
            "{",
            "line 1",
            "\"mcpServers\"",
        ),
        (
            "codex",
            ".codex/config.toml",
            "\nmodel = ",
            "line 2",
            "[mcp_servers.tabmux]",
        ),
    ] {
        let file = world.write(&format!("user/{path}"), text);
        let ran = world.tabmux(&["setup", agent, "claude-desktop"]);
        assert!(!ran.ok);
        [cause, snippet, "tabmux-shim", "Claude Desktop: registered"]
            .iter()
            .for_each(|part| assert_has(&ran.out, part));
        assert_eq!(fs::read_to_string(file).unwrap(), text);
    }
}

#[test]
fn with_no_agent_found_setup_gives_the_snippet() {
    let world = World::new();
    let ran = world.tabmux(&["setup"]);
    assert!(!ran.ok && ran.err.contains("mcpServers"));
    assert_has(
        &world.tabmux(&["setup", "claude-code"]).out,
        "claude is not on PATH",
    );
}

#[test]
#[cfg(unix)]
fn a_linked_file_is_written_through_and_keeps_its_permissions() {
    use std::os::unix::fs::{PermissionsExt, symlink};

    let world = World::new();
    let real = world.write("dotfiles/mcp.json", "");
    fs::set_permissions(&real, fs::Permissions::from_mode(0o640)).unwrap();
    let link = world
        .write("user/.cursor/other", "")
        .with_file_name("mcp.json");
    symlink(&real, &link).unwrap();
    assert!(world.tabmux(&["setup"]).ok && link.is_symlink());
    assert_has(&fs::read_to_string(&real).unwrap(), "tabmux-shim");
    assert_eq!(real.metadata().unwrap().permissions().mode() & 0o777, 0o640);
}

/// The file that an agent's entry would go in.
fn file_of(world: &World, agent: &str) -> std::path::PathBuf {
    let said = world.tabmux(&["setup", agent, "--dry-run"]).out;
    let file = std::path::PathBuf::from(
        said.rsplit_once(" in ")
            .unwrap()
            .1
            .trim()
            .trim_end_matches('.'),
    );
    assert!(file.starts_with(&world.root), "{said}");
    fs::create_dir_all(file.parent().unwrap()).unwrap();
    file
}

#[test]
fn each_agent_gets_its_own_form_of_entry_and_a_file_that_was_not_there_goes_again() {
    let world = World::new();
    let (shim, env) = (
        world.program("tabmux-shim"),
        json!({ "TABMUX_HOME": world.root.join("home") }),
    );
    let plain = json!({ "command": shim, "args": [], "env": env });
    for (agent, name, key, entry) in [
        ("gemini", "settings.json", "mcpServers", plain.clone()),
        ("zed", "settings.json", "context_servers", plain),
        (
            "opencode",
            "opencode.jsonc",
            "mcp",
            json!({ "type": "local", "command": [shim], "environment": env }),
        ),
        (
            "vscode",
            "mcp.json",
            "servers",
            json!({ "type": "stdio", "command": shim, "args": [], "env": env }),
        ),
        (
            "copilot",
            "mcp-config.json",
            "mcpServers",
            json!({ "type": "local", "command": shim, "args": [], "tools": ["*"], "env": env }),
        ),
    ] {
        let file = file_of(&world, agent);
        assert!(world.tabmux(&["setup", agent]).ok && file.ends_with(name));
        let written: Value = serde_json::from_slice(&fs::read(&file).unwrap()).unwrap();
        assert_eq!(written, json!({ key: { "tabmux": entry } }));
        assert!(world.tabmux(&["setup", agent, "--remove"]).ok && !file.exists());
    }
}

#[test]
fn adding_and_removing_leaves_the_same_bytes_however_the_file_is_written() {
    let world = World::new();
    let commented = "\u{feff}// Zed\r\n{\r\n  \"theme\": \"é\", // mine\r\n  /* more */\r\n  \"ui\": [1,],\r\n}";
    let zed = [
        commented,
        "",
        "// only this\n",
        "{}",
        r#"{"a":1}"#,
        r#"{"context_servers": {}}"#,
        r#"{"context_servers":null}"#,
    ];
    let codex = [
        "# mine\r\nmodel = 'x'",
        "",
        "mcp_servers = { a = { command = 'b' } }\n",
        "[mcp_servers.a]\ncommand = 'b'\n\n[tui] # last\n",
    ];
    for (agent, texts) in [("zed", &zed[..]), ("codex", &codex)] {
        let file = file_of(&world, agent);
        for text in texts {
            fs::write(&file, text).unwrap();
            assert_has(&world.tabmux(&["setup", agent]).out, ": registered ");
            assert_has(&world.tabmux(&["setup", agent]).out, "registered already");
            let after = fs::read_to_string(&file).unwrap();
            assert_eq!(
                after.contains(" mine\r\n"),
                text.contains(" mine"),
                "{after}"
            );
            assert!(world.tabmux(&["setup", agent, "--remove"]).ok);
            assert_eq!(fs::read_to_string(&file).unwrap(), *text);
        }
    }

    let file = file_of(&world, "zed");
    let servers = "{\n  \"context_servers\": {\n    \"other\": {}, // why\n  },\n}\n";
    fs::write(&file, servers).unwrap();
    assert!(world.tabmux(&["setup", "zed"]).ok);
    fs::write(
        &file,
        "// later\n".to_owned() + &fs::read_to_string(&file).unwrap(),
    )
    .unwrap();
    assert!(world.tabmux(&["setup", "zed", "--remove"]).ok);
    assert_eq!(
        fs::read_to_string(&file).unwrap(),
        format!("// later\n{servers}")
    );
}

#[test]
fn running_it_again_changes_only_the_path_in_an_entry() {
    let world = World::new();
    let (shim, home) = (world.program("tabmux-shim"), world.root.join("home"));
    let quoted = |path: &std::path::Path| match cfg!(windows) {
        true => format!("'{}'", path.display()),
        false => json!(path).to_string(),
    };
    let codex = |shim: &str| {
        let env = format!("env = {{ A = 'b', TABMUX_HOME = {} }}", quoted(&home));
        format!(
            "[mcp_servers.tabmux]\n# why\ncommand = {shim} # here\ntool_timeout_sec = 7.0\nenabled_tools = ['a']\n{env}\n"
        )
    };
    let opencode = |shim: &str| {
        let env = json!({ "TABMUX_HOME": home });
        format!(
            r#"{{"mcp": {{"tabmux": {{"command": [{shim}, "--read-only"], /* why */ "timeout": 7, "environment": {env}}}}}}}"#
        )
    };
    let old = r#""/old/tabmux-shim""#;
    for (agent, before, after) in [
        ("codex", codex(old), codex(&quoted(&shim))),
        (
            "opencode",
            opencode(old),
            opencode(&json!(shim).to_string()),
        ),
    ] {
        let file = file_of(&world, agent);
        fs::write(&file, before).unwrap();
        assert!(world.tabmux(&["setup", agent]).ok);
        assert_eq!(fs::read_to_string(file).unwrap(), after);
    }
}

#[test]
#[cfg(unix)]
fn run_through_a_link_it_registers_the_link_and_a_session_outlives_the_version_behind_it() {
    let mut world = World::new();
    let link = |world: &World, version: &str| {
        let cellar = world.install(&format!("cellar/{version}"), version);
        for name in ["tabmux", "tabmux-shim"] {
            let link = world.write(&format!("bin/{name}.new"), "");
            fs::remove_file(&link).unwrap();
            std::os::unix::fs::symlink(cellar.join(name), &link).unwrap();
            fs::rename(&link, link.with_file_name(name)).unwrap();
        }
        cellar
    };
    let old = link(&world, "1.0.0");
    world.bin = world.root.join("bin");
    let registered = format!("registered {} in", world.program("tabmux-shim").display());
    assert_has(&world.tabmux(&["setup", "cursor"]).out, &registered);

    let mut agent = world.agent();
    link(&world, "2.0.0");
    fs::remove_dir_all(old).unwrap();
    world.crash_broker();
    assert_eq!(agent.offered(), [""; 0]);
    assert_eq!(world.status()["broker"]["version"], "2.0.0");
}

#[test]
fn removing_is_exact_after_a_change_of_path_and_never_takes_a_comment_along() {
    let mut world = World::new();
    let (zed, codex) = (file_of(&world, "zed"), file_of(&world, "codex"));
    let text = r#"{"context_servers": {"other": {"env": {"KEY": "secret"}}}}"#;
    fs::write(&zed, text).unwrap();
    let mine = "model = 'x'\n\n# [mcp_servers.old]\n# token = 'y'\n";
    let ours =
        "[mcp_servers.tabmux]\ncommand = 'tabmux-shim'\n\n[mcp_servers.tabmux.env]\nA = 'b'\n";
    fs::write(&codex, [mine, ours, "\n[tui]\n"].concat()).unwrap();
    assert!(world.tabmux(&["setup", "zed"]).ok);
    world.bin = world.install("moved", "9.9.9");
    assert_has(&world.tabmux(&["setup", "zed"]).out, "moved");

    assert!(world.tabmux(&["setup", "--remove"]).ok);
    assert_eq!(fs::read_to_string(zed).unwrap(), text);
    assert_eq!(
        fs::read_to_string(codex).unwrap(),
        [mine, "\n[tui]\n"].concat()
    );
    let kept = fs::read_dir(world.home().state).unwrap().flatten();
    assert_eq!(
        kept.filter(|file| file.file_name().to_string_lossy().starts_with("setup"))
            .count(),
        0
    );
}

#[test]
#[cfg(unix)]
fn a_link_to_a_file_that_is_not_there_yet_stays_a_link() {
    let world = World::new();
    let link = file_of(&world, "cursor");
    std::os::unix::fs::symlink("../dotfiles.json", &link).unwrap();
    for (args, is_registered) in [(&["setup"][..], true), (&["setup", "--remove"], false)] {
        assert!(world.tabmux(args).ok && link.is_symlink());
        assert_eq!(
            fs::read_to_string(&link).unwrap().contains("tabmux"),
            is_registered
        );
    }
}

#[test]
#[cfg(unix)]
fn settings_and_the_config_stay_the_same_file_and_one_that_is_read_only_is_left_alone() {
    use std::os::unix::fs::PermissionsExt;

    let world = World::new();
    let (settings, config) = (
        world.write("user/.cursor/mcp.json", "{}"),
        world.home().config,
    );
    let edits = [
        (&settings, ["setup", "cursor"], ["setup", "--remove"]),
        (&config, ["deny", RAWGRID], ["allow", RAWGRID]),
    ];
    for (file, edit, other_edit) in edits {
        let twin = world.root.join(edit[0]);
        fs::hard_link(file, &twin).unwrap();
        for args in [edit, other_edit] {
            let before = fs::read(file).unwrap();
            assert!(world.tabmux(&args).ok);
            assert_ne!(fs::read(file).unwrap(), before);
            assert_eq!(fs::read(file).unwrap(), fs::read(&twin).unwrap());
        }
        fs::set_permissions(file, fs::Permissions::from_mode(0o444)).unwrap();
        let (before, ran) = (fs::read(file).unwrap(), world.tabmux(&edit));
        assert!(!ran.ok);
        assert_has(&(ran.out + &ran.err), "read-only");
        assert_eq!(fs::read(file).unwrap(), before);
    }
}

#[test]
#[cfg(unix)]
fn run_by_root_it_leaves_a_users_settings_to_that_user() {
    use std::os::unix::fs::{MetadataExt, chown};

    let world = World::new();
    let (old, new) = (
        world.write("user/.cursor/mcp.json", "{}"),
        world.root.join("user/.gemini/settings.json"),
    );
    for path in [&old, &world.root.join("user")] {
        if chown(path, Some(4321), Some(4321)).is_err() {
            return eprintln!("skipped, as this needs root");
        }
    }
    let mut sudo = world.command(world.program("tabmux"));
    sudo.env_remove("TABMUX_HOME").env("SUDO_UID", "4321");
    assert!(Ran::from(sudo.args(["setup", "cursor", "gemini"])).ok);
    let state = world.root.join("user/.local/state/tabmux");
    for path in [&old, &new, new.parent().unwrap(), &state] {
        assert_eq!(path.metadata().unwrap().uid(), 4321, "{path:?}");
    }
}
