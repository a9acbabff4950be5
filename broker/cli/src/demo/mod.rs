//! `tabmux demo`: real shims, a real broker and a real WebSocket, all in a folder of their own.

mod boards;
mod interruption;
mod own_tab;
mod tab;

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, io};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tabmux_proto::home::Home;

use super::print::{self, say};
use super::session::Session;
use super::status;
use crate::launch;
use tabmux_core::adapters::browser::Request;

/// The worktrees of the demo's repository, each on the branch of its name. The page has the same.
const BRANCHES: [&str; 3] = ["main", "search", "checkout"];
/// How long an interrupted show gets to finish its step. Windows gives a closed console's programs 5 s.
const STEP_ENDS_WITHIN: Duration = Duration::from_secs(3);

pub fn run(with_browser: bool) -> Result<()> {
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    // Before there is anything to leave behind.
    let signalled = runtime.block_on(async { interruption::signals() })?;
    print::when_unread(interruption::interrupt);
    let folder = tempfile::Builder::new().prefix("tabmux-demo-").tempdir()?;
    let home = Home::at(folder.path().join("home"));
    let (own_home, root) = (home.clone(), folder.path().to_owned());
    let mut shown = runtime.spawn_blocking(move || show(&own_home, &root, with_browser));
    let outcome = runtime.block_on(async {
        tokio::select! {
            biased;
            () = signalled => interruption::interrupt(),
            shown = &mut shown => return shown?,
        }
        let _ = tokio::time::timeout(STEP_ENDS_WITHIN, shown).await;
        interruption::check()
    });
    runtime.shutdown_background();
    launch::stop(&home)?;
    tabmux_daemon::browser::ask(&home, &Request::Quit)?;
    outcome?;
    say(
        "\nThe demo's broker and sessions are gone. To give your own agents tabmux, run:\n\n  tabmux setup",
    );
    Ok(())
}

/// Lays a repository out as git does, so that the demo needs no git.
fn make_worktrees(root: &Path) -> io::Result<[PathBuf; 3]> {
    let git = root.join(BRANCHES[0]).join(".git");
    for branch in BRANCHES {
        let (tree, is_linked) = (root.join(branch), branch != BRANCHES[0]);
        let state = if is_linked {
            git.join("worktrees").join(branch)
        } else {
            git.clone()
        };
        fs::create_dir_all(&state)?;
        fs::write(state.join("HEAD"), format!("ref: refs/heads/{branch}\n"))?;
        if is_linked {
            fs::create_dir(&tree)?;
            fs::write(state.join("commondir"), "../..\n")?;
            fs::write(tree.join(".git"), format!("gitdir: {}\n", state.display()))?;
        }
    }
    Ok(BRANCHES.map(|branch| root.join(branch)))
}

fn show(home: &Home, root: &Path, with_browser: bool) -> Result<()> {
    let port = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?
        .local_addr()?
        .port();
    let origin = format!("http://127.0.0.1:{port}");
    let shop = own_tab::serve()?;
    home.prepare()?;
    let config = format!(
        "hub_port = {port}\nsession_ports = []\nrelay_ports = []\nidle_exit_s = 5\nreconnect_grace_s = 4\nallowed_origins = [{origin:?}, {shop:?}]\n"
    );
    fs::write(&home.config, config)?;
    let trees = make_worktrees(root)?;

    say(
        "1. Three agent sessions start, each in a worktree of one repository. The first one starts the broker.",
    );
    let mut sessions = Vec::new();
    for (tree, branch) in trees.iter().zip(BRANCHES) {
        interruption::check()?;
        let began = Instant::now();
        sessions.push(Session::for_demo(home, tree)?);
        say(format!("   {branch:8} ready in {}", took(began)));
    }
    let broker = status::fetch(home)?.broker;
    ensure!(
        broker.and_then(|broker| broker.hub_port) == Some(port),
        "another program took port {port}"
    );

    say(
        "\n2. Each worktree's app opens in a tab. The sessions all call add_note, and none says which tab it means.",
    );
    let open = |(tree, branch): (&PathBuf, _)| tab::Notes::open(port, tree, branch);
    let tabs = trees
        .iter()
        .zip(BRANCHES)
        .map(open)
        .collect::<Result<Vec<_>>>()?;
    for (session, branch) in sessions.iter_mut().zip(BRANCHES) {
        call(
            session,
            branch,
            "add_note",
            &json!({ "text": format!("Hello from {branch}") }),
        )?;
    }

    say(
        "\n3. The broker is replaced under them. Each session still has its own tab, with only its own note.",
    );
    interruption::check()?;
    launch::restart(home)?;
    for (session, branch) in sessions.iter_mut().zip(BRANCHES) {
        call(session, branch, "list_notes", &json!({}))?;
    }

    say("\n4. This is what `tabmux status` shows.\n");
    status::show(&status::fetch(home)?);
    drop(tabs);
    if with_browser {
        interruption::check()?;
        say("\n5. A session opens a tab of its own in a headless browser, and clicks in it.");
        if let Err(why) = own_tab::show(Session::for_demo(home, &trees[0])?, &shop) {
            say(format!("   This is left out. {why}"));
        }
        let address = format!("{origin}/demo?{}", query("root", root));
        interruption::check()?;
        if let Err(why) = boards::play(home, &address, &mut sessions) {
            interruption::check()?;
            say(format!("   {why}, so the show ends here."));
        }
    }
    Ok(())
}

fn query(key: &str, folder: &Path) -> String {
    form_urlencoded::Serializer::new(String::new())
        .append_pair(key, &folder.to_string_lossy())
        .finish()
}

fn call(session: &mut Session, branch: &str, tool: &str, args: &Value) -> Result<()> {
    interruption::check()?;
    let began = Instant::now();
    let answer = session.call(tool, args)?;
    ensure!(!answer.is_error, "{tool} failed: {}", answer.text);
    show_answer(branch, tool, &answer.text, began);
    Ok(())
}

fn show_answer(branch: &str, tool: &str, text: &str, began: Instant) {
    let text = tabmux_core::text::label(text, 70);
    say(format!("   {branch:8} {tool} -> {text} ({})", took(began)));
}

fn took(began: Instant) -> String {
    format!("{:.1} ms", began.elapsed().as_secs_f64() * 1000.0)
}
