//! Each session works in its own project's tab. `tests/browser` has this with real dev servers.
//!
//! This file has what the scenarios share.

mod editors;
mod evidence;
mod finding;
mod following;
mod remote;
mod routing;
mod telling;

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::os::fd::OwnedFd;
use std::os::unix::net::UnixStream;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};

use crate::harness::*;

const DEV_SERVERS: &str = "allow_dev_servers = true\nreconnect_grace_s = 0.2";

/// A process that holds a listening socket, and has a working directory.
struct DevServer(Child);

impl DevServer {
    fn start(folder: &Path, port: u16) -> Self {
        Self::run(
            Path::new("/bin/sh"),
            "read line",
            folder,
            ("127.0.0.1", port),
        )
    }

    fn run(shell: &Path, script: &str, folder: &Path, address: (&str, u16)) -> Self {
        eventually("the server runs", || {
            let listener = OwnedFd::from(TcpListener::bind(address).ok()?);
            Self::holding(listener, shell, script, folder)
        })
    }

    fn holding(listener: OwnedFd, shell: &Path, script: &str, folder: &Path) -> Option<Self> {
        let mut command = Command::new(shell);
        command.args(["-c", script]).current_dir(folder);
        command.stdin(Stdio::piped()).stdout(listener);
        command.spawn().ok().map(Self)
    }
}

impl Drop for DevServer {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}

pub fn git(world: &World, folder: &Path, args: &str) {
    let mut git = world.command("git");
    git.env("PATH", std::env::var("PATH").unwrap());
    git.args(["-c", "user.name=t", "-c", "user.email=t@test"]);
    let ran = Ran::from(git.args(args.split(' ')).current_dir(folder));
    assert!(ran.ok, "{}", ran.err);
}

fn folder(world: &World, path: &str) -> PathBuf {
    fs::create_dir_all(world.root.join(path)).unwrap();
    world.root.join(path)
}

/// A repository on the branch `main`, and a worktree inside it on the branch `x`.
pub fn worktrees(world: &World) -> [PathBuf; 2] {
    let main = folder(world, "board");
    git(world, &main, "init -b main");
    git(world, &main, "commit --allow-empty -m first");
    git(world, &main, "worktree add -b x .claude/worktrees/x");
    [main.clone(), main.join(".claude/worktrees/x")]
}

/// Ports that no session of these tests is lent.
fn ports(world: &World) -> [u16; 2] {
    [world.session_port(8), world.session_port(9)]
}

fn origin(port: u16) -> String {
    format!("http://localhost:{port}")
}

fn allow_by_name(world: &World) {
    let origins = ports(world).map(origin);
    world.configure(&format!(
        "allowed_origins = {origins:?}\nreconnect_grace_s = 0.2"
    ));
}

fn agent_in(world: &World, folder: &Path, flags: &[&str]) -> Agent {
    let mut agent =
        Agent::spawn(world.shim_command(flags).current_dir(folder)).speaking("2025-11-25");
    agent.offered();
    agent
}

fn tab(world: &World, port: u16, key: &str) -> Tab {
    Tab::connect(Kind::Hub, world.hub_port(), &origin(port), key)
        .unwrap()
        .with_usual_tools()
}

/// A tab that gives its app no name, and has one tool.
fn unnamed_tab(world: &World, port: u16, tool: &str) -> Tab {
    let mut tab = Tab::connect(Kind::Relay, world.relay_port(), &origin(port), tool).unwrap();
    tab.register(json!([write_tool(tool)]));
    tab
}

fn is_let_in(world: &World, port: u16) -> bool {
    Tab::connect(Kind::Hub, world.hub_port(), &origin(port), "try")
        .is_ok_and(|tab| tab.hello["type"] == "hello")
}

fn provider(world: &World, title: &str) -> Value {
    let status = world.status();
    let is_it = |tab: &&Value| tab["title"] == title && tab["connected"] == true;
    items(&status["providers"])
        .iter()
        .find(is_it)
        .unwrap()
        .clone()
}

fn id_of(world: &World, title: &str) -> String {
    provider(world, title)["id"].as_str().unwrap().to_owned()
}

/// An agent whose own process can change its directory, as Claude Code's does.
pub struct Mover {
    pub agent: Agent,
    orders: BufReader<UnixStream>,
}

impl Mover {
    pub fn start(world: &World, own: &Path, shims: &Path) -> Self {
        let shim = world.program("tabmux-shim");
        Self::through(world, &shim.to_string_lossy(), own, shims)
    }

    /// `shim` is the command that starts the shim.
    fn through(world: &World, shim: &str, own: &Path, shims: &Path) -> Self {
        let (orders, theirs) = UnixStream::pair().unwrap();
        let script = r#"exec 3<&0; (cd "$1" && exec $0 <&3 2>/dev/null) &
            while read -r to <&2; do cd "$to"; echo >&2; done"#;
        let mut command = world.command("/bin/sh");
        command.args(["-c", script]).arg(shim);
        command.arg(shims).current_dir(own);
        let mut agent = Agent::spawn(command.stderr(OwnedFd::from(theirs))).speaking("2025-11-25");
        agent.offered();
        let orders = BufReader::new(orders);
        Self { agent, orders }
    }

    pub fn enter(&mut self, folder: &Path) {
        writeln!(self.orders.get_mut(), "{}", folder.display()).unwrap();
        self.orders.read_line(&mut String::new()).unwrap();
    }
}
