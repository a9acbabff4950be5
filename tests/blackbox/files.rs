//! `locate` and `read-image`.

use crate::harness::*;

fn builder(agent: &mut Agent) -> Tab {
    let tab = Tab::connect(Kind::Rawgrid, agent.port(), RAWGRID, "builder");
    tab.unwrap().with_usual_tools()
}

fn locate(tab: &mut Tab, name: &str, first_line: &str, hint: Value) -> Value {
    tab.send(
        json!({ "type": "locate", "id": "q", "name": name, "firstLine": first_line, "hint": hint }),
    );
    tab.expect("located")
}

pub fn image(tab: &mut Tab, path: impl Into<Value>) -> Value {
    tab.send(json!({ "type": "read-image", "id": 7, "path": path.into(), "includeData": true }));
    tab.expect("image")
}

#[test]
fn locate_finds_the_one_file_with_that_name_and_first_line() {
    let world = World::new();
    let mut agent = world.agent();
    let mut tab = builder(&mut agent);
    let wanted = world.write("project/docs/plan.md", "\u{feff}\r\n  # Plan \r\nmore");
    let other = world.write("project/old/plan.md", "# Old plan");
    for skipped in [".git", "node_modules", "docs/target"] {
        world.write(&format!("project/{skipped}/plan.md"), "# Plan");
    }
    let outside = world.write("plan.md", "# Plan");
    let found = json!({ "type": "located", "id": "q", "path": wanted, "candidates": [wanted] });
    for useless in [
        Value::Null,
        json!(outside),
        json!("../plan.md"),
        json!("docs"),
    ] {
        assert_eq!(locate(&mut tab, "plan.md", " # Plan", useless), found);
    }
    assert_eq!(
        locate(&mut tab, "plan.md", "# Plan", "old/plan.md".into())["path"],
        json!(other)
    );
    assert_eq!(
        locate(&mut tab, "plan.md", "# Nothing", Value::Null)["candidates"],
        json!([])
    );

    (0..6).for_each(|n| drop(world.write(&format!("project/copy{n}/plan.md"), "# Plan")));
    let several = locate(&mut tab, "plan.md", "# Plan", Value::Null);
    assert_eq!(
        (&several["path"], items(&several["candidates"]).len()),
        (&Value::Null, 5)
    );
}

#[test]
fn read_image_gives_pictures_inside_the_project_and_a_reason_for_all_else() {
    let world = World::new();
    let mut agent = world.agent();
    let mut tab = builder(&mut agent);
    let picture = world.write("project/img/Logo.SVG", "<svg/>");
    let expected = json!({ "type": "image", "id": 7, "ok": true, "path": picture, "mime": "image/svg+xml", "size": 6, "data": "PHN2Zy8+" });
    assert_eq!(image(&mut tab, "img/../img/Logo.SVG"), expected);
    tab.send(json!({ "type": "read-image", "id": 8, "path": picture, "includeData": false }));
    assert_eq!(tab.expect("image").get("data"), None);

    world.write("project/notes.txt", "");
    world.write("project/folder.png/inside", "");
    world.write("project/large.png", vec![0; (10 << 20) + 1]);
    let outside = world.write("project-next-door/a.png", "");
    for (path, reason) in [
        (json!("notes.txt"), "not_an_image"),
        (json!("../missing.txt"), "not_an_image"),
        (json!(outside), "outside_project"),
        (json!("../missing/a.png"), "outside_project"),
        (json!("missing.png"), "image_not_found"),
        (json!("folder.png"), "image_not_found"),
        (json!("large.png"), "image_too_large"),
    ] {
        assert_eq!(
            image(&mut tab, path.clone()),
            json!({ "type": "image", "id": 7, "ok": false, "reason": reason }),
            "{path}"
        );
    }
}

#[test]
fn only_a_claiming_tab_is_answered() {
    let world = World::new();
    let mut agent = world.agent();
    world.write("project/a.png", "");
    let watcher = Tab::connect(Kind::Rawgrid, agent.port(), ORIGIN, "watcher").unwrap();
    let mut others = [watcher, Tab::shared(&world, Kind::Hub, "shared")];
    for other in &mut others {
        other.send(json!({ "type": "read-image", "id": 1, "path": "a.png" }));
        other.sync();
    }
    assert_eq!(image(&mut builder(&mut agent), "a.png")["ok"], true);
    assert!(
        others
            .iter_mut()
            .all(|other| !other.unread().contains(&"image".to_owned()))
    );
}

#[test]
#[cfg(unix)]
fn links_are_followed_only_while_they_stay_inside_even_if_they_are_being_swapped() {
    use std::os::unix::fs::symlink;

    let world = World::new();
    let mut agent = world.agent();
    let mut tab = builder(&mut agent);
    let (inside, outside) = (
        world.write("project/img/a.png", "inside"),
        world.write("secret/a.png", "secret"),
    );
    let project = world.project();
    for (name, target) in [
        ("in", inside.clone()),
        ("out", outside),
        ("dangling", world.root.join("none.png")),
        ("env", world.write("project/.env", "")),
    ] {
        symlink(target, project.join(format!("{name}.png"))).unwrap();
    }
    symlink("loop.png", project.join("loop.png")).unwrap();
    assert!(
        std::process::Command::new("mkfifo")
            .arg(project.join("pipe.png"))
            .status()
            .unwrap()
            .success()
    );
    assert_eq!(image(&mut tab, "in.png")["path"], json!(inside));
    let reasons = ["out", "dangling", "env", "loop", "pipe"]
        .map(|name| image(&mut tab, format!("{name}.png"))["reason"].take());
    assert_eq!(
        reasons,
        [
            "outside_project",
            "outside_project",
            "not_an_image",
            "image_not_found",
            "image_not_found"
        ]
    );

    symlink(world.root.join("secret"), project.join("link")).unwrap();
    std::thread::scope(|scope| {
        let reading =
            scope.spawn(|| (0..500).all(|_| image(&mut tab, "img/a.png")["data"] != "c2VjcmV0"));
        while !reading.is_finished() {
            for (from, to) in [("img", "spare"), ("link", "img"), ("spare", "link")] {
                std::fs::rename(project.join(from), project.join(to)).unwrap();
            }
        }
        assert!(reading.join().unwrap());
    });
}

#[test]
#[cfg(unix)]
fn a_page_never_reads_in_the_root_and_in_the_home_folder_only_if_the_person_chose_it() {
    use std::path::Path;

    let world = World::new();
    let (picture, home) = (world.write("user/me.png", ""), world.root.join("user"));
    let (root, named) = (Path::new("/"), home.to_str().unwrap());
    for (folder, flags, variable, may_read) in [
        (root, &[][..], None, false),
        (root, &["--project", "/"], Some("/"), false),
        (&world.root, &[], None, false),
        (&home, &[], None, false),
        (&home, &["--project", "."], None, true),
        (&home, &[], Some(named), true),
        (root, &["--project", named], None, true),
    ] {
        let mut command = without_terminal(world.shim_command(flags));
        command.current_dir(folder).env_remove("CLAUDE_PROJECT_DIR");
        command.envs(variable.map(|value| ("CLAUDE_PROJECT_DIR", value)));
        let mut agent = Agent::spawn(&mut command).speaking(LATEST);
        let mut tab = builder(&mut agent);
        let answer = image(&mut tab, json!(picture));
        assert_eq!(answer["ok"], may_read, "{folder:?} {flags:?} {variable:?}");
        let located = locate(&mut tab, "me.png", "", json!(picture));
        if !may_read {
            assert_eq!(answer["reason"], "outside_project");
            assert_eq!(located["candidates"], json!([]));
            for refusal in [answer, located] {
                assert_has(refusal["message"].as_str().unwrap(), "--project FOLDER");
            }
        }
    }
}

/// The tests may themselves be run in a terminal.
#[cfg(unix)]
#[allow(unsafe_code)]
fn without_terminal(mut command: std::process::Command) -> std::process::Command {
    use std::os::unix::process::CommandExt;
    // SAFETY: `setsid` is one system call, which is safe between fork and exec.
    unsafe { command.pre_exec(|| Ok(rustix::process::setsid().map(drop)?)) };
    command
}

#[test]
fn a_page_without_a_project_reads_only_after_a_call_in_either_protocol_and_under_any_broker() {
    for kind in [Kind::Hub, Kind::Rawgrid] {
        let world = World::new();
        world.write("project/a.png", "");
        let mut agent = world.agent();
        let (id, tab) = (agent.id(), Tab::open(&world, kind, &mut agent));
        let mut tab = tab.claiming(&id);
        assert_has(
            &image(&mut tab, "a.png").to_string(),
            "called one of its tools",
        );
        tab.assert_gets(&mut agent, "read");
        assert_eq!(image(&mut tab, "a.png")["ok"], true);
        world.crash_broker();
        agent.status();
        let mut tab = tab.reconnect().claiming(&id);
        assert_eq!(image(&mut tab, "a.png")["ok"], true);
    }
}

#[test]
fn a_page_on_vites_port_reads_unasked_only_if_it_was_named_as_rawgrid() {
    const VITE: &str = "http://localhost:5173";
    for (key, flags, may_read) in [
        ("allowed_origins", &[][..], false),
        ("allowed_origins", &["--only", "rawgrid"], true),
        ("rawgrid_origins", &[], true),
    ] {
        let world = World::with(&format!("{key} = [{VITE:?}]"));
        world.write("project/a.png", "");
        let mut agent = world.agent_with(flags);
        let tab = Tab::connect(Kind::Rawgrid, agent.port(), VITE, "app");
        let answer = image(&mut tab.unwrap().with_usual_tools(), "a.png");
        assert_eq!(answer["ok"] == true, may_read, "{key} {flags:?}: {answer}");
    }
}
