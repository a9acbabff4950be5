//! `tabmux demo`: real shims, a real broker and a real WebSocket, all in a folder of their own.

mod own_tab;
mod tab;

use std::io::{self, IsTerminal};
use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};
use std::{fs, thread};

use anyhow::{Result, bail, ensure};
use serde_json::{Value, json};
use tabmux_proto::home::Home;

use super::print::say;
use super::session::Session;
use super::{browser, status};
use crate::launch;
use tabmux_core::adapters::browser::Request;
use tabmux_core::status::ProviderStatus;

/// The worktrees of the demo's repository, each on the branch of its name. The page has the same.
const BRANCHES: [&str; 3] = ["main", "search", "checkout"];
const PAGE_WITHIN: Duration = Duration::from_secs(20);
/// Slow enough for a person to follow on the page.
const BEAT: Duration = Duration::from_millis(900);

pub fn run(with_browser: bool) -> Result<()> {
    let folder = tempfile::Builder::new().prefix("tabmux-demo-").tempdir()?;
    let home = Home::at(folder.path().join("home"));
    let (own_home, root) = (home.clone(), folder.path().to_owned());
    // The show runs on a thread of its own, so that Ctrl-C still gets to clean up.
    let runtime = tokio::runtime::Builder::new_current_thread()
        .enable_all()
        .build()?;
    let outcome = runtime.block_on(async {
        tokio::select! {
            biased;
            _ = tokio::signal::ctrl_c() => bail!("interrupted"),
            shown = tokio::task::spawn_blocking(move || show(&own_home, &root, with_browser)) => shown?,
        }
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
    launch::restart(home)?;
    for (session, branch) in sessions.iter_mut().zip(BRANCHES) {
        call(session, branch, "list_notes", &json!({}))?;
    }

    say("\n4. This is what `tabmux status` shows.\n");
    status::show(&status::fetch(home)?);
    drop(tabs);
    if with_browser {
        say("\n5. A session opens a tab of its own in a headless browser, and clicks in it.");
        if let Err(why) = own_tab::show(Session::for_demo(home, &trees[0])?, &shop) {
            say(format!("   This is left out. {why}"));
        }
        let address = format!("{origin}/demo?{}", query("root", root));
        if let Err(why) = play(home, &address, &mut sessions) {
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

/// The part in a browser. The person may do anything to the page, so an error is no failure.
fn play(home: &Home, address: &str, sessions: &mut [Session]) -> Result<()> {
    say(format!(
        "\n6. The three worktrees in your own browser, at {address}"
    ));
    if !browser::show(address) {
        ensure!(io::stdout().is_terminal(), "No browser could be opened");
        say("   No browser could be opened. Open that address within 20 s to see it.");
    }
    let began = Instant::now();
    let is_board = |tab: &&ProviderStatus| tab.app.starts_with("board") && tab.connected;
    while status::fetch(home)?
        .providers
        .iter()
        .filter(is_board)
        .count()
        < BRANCHES.len()
    {
        ensure!(
            began.elapsed() < PAGE_WITHIN,
            "The page did not connect within 20 s"
        );
        thread::sleep(Duration::from_millis(100));
    }
    let steps = [
        (0, "Shorten the landing page", "to do"),
        (1, "Paginate the results", "to do"),
        (2, "Round the tax", "to do"),
        (1, "Highlight the matches", "to do"),
        (2, "Round the tax", "done"),
        (1, "Paginate the results", "done"),
        (0, "Shorten the landing page", "done"),
    ];
    let cards =
        steps.map(|(who, text, state)| (who, "set_card", json!({ "text": text, "state": state })));
    for (who, tool, args) in cards.into_iter().chain([(0, "show_next_step", json!({}))]) {
        thread::sleep(BEAT);
        // These tools can safely be called again, as after a reload.
        let mut step = || call(&mut sessions[who], BRANCHES[who], tool, &args);
        if step().or_else(|_| step()).is_err() {
            bail!("The page was closed, or is open twice and tabmux does not guess between tabs");
        }
    }
    Ok(())
}

fn call(session: &mut Session, branch: &str, tool: &str, args: &Value) -> Result<()> {
    let began = Instant::now();
    let answer = session.call(tool, args)?;
    ensure!(!answer.is_error, "{tool} failed: {}", answer.text);
    say(format!(
        "   {branch:8} {tool} -> {} ({})",
        tabmux_core::text::label(&answer.text, 70),
        took(began)
    ));
    Ok(())
}

fn took(began: Instant) -> String {
    format!("{:.1} ms", began.elapsed().as_secs_f64() * 1000.0)
}
