//! Waking an idle agent: Claude Code by ending its hook's wait, and Codex with its own command.

use std::cell::RefCell;
use std::collections::HashMap;
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use tabmux_core::engine::Input;
use tabmux_core::model::AgentProcess;
use tabmux_core::output::Wake;
use tokio::sync::oneshot;
use tokio::task::spawn_local;
use tokio::time::{Instant, sleep};

use crate::blocking::blocking;
use crate::broker::Broker;
use crate::{os, process};

const LOOK_EVERY: Duration = Duration::from_secs(5);
const QUEUE_PATIENCE: Duration = Duration::from_secs(30);
const QUEUE_LOOK_EVERY: Duration = Duration::from_millis(100);
/// All that Codex needs of its own environment to find its threads.
const CODEX_VARIABLES: [&str; 5] = ["CODEX_HOME", "HOME", "PATH", "SystemRoot", "USERPROFILE"];

/// What ends the wait of each agent's hook, by the agent's pid. Dropping one ends it without waking.
#[derive(Default)]
pub struct Hooks(RefCell<HashMap<u32, oneshot::Sender<()>>>);

/// Waits on behalf of the hook with this pid, and returns whether its agent is to be woken.
/// It takes the place of that agent's earlier hook.
pub async fn await_comment(broker: &Rc<Broker>, hook: u32, hang_up: impl Future) -> bool {
    let Some(AgentProcess { pid, .. }) =
        AgentProcess::among(&blocking(move || process::ancestors(hook)).await)
    else {
        return false;
    };
    let (sender, woken) = oneshot::channel();
    broker.hooks.0.borrow_mut().insert(pid, sender);
    broker.feed(Input::Hook(pid, true));
    let agent_ends = async {
        while process::is_running(pid) {
            sleep(LOOK_EVERY).await;
        }
    };
    tokio::select! {
        woken = woken => return woken.is_ok(),
        _ = hang_up => {}
        () = agent_ends => {}
    }
    let is_latest = broker
        .hooks
        .0
        .borrow()
        .get(&pid)
        .is_some_and(oneshot::Sender::is_closed);
    if is_latest {
        broker.hooks.0.borrow_mut().remove(&pid);
        broker.feed(Input::Hook(pid, false));
    }
    false
}

pub fn carry_out(broker: &Rc<Broker>, wake: Wake) {
    match wake {
        Wake::Hook(pid) => drop(
            broker
                .hooks
                .0
                .borrow_mut()
                .remove(&pid)
                .map(|hook| hook.send(())),
        ),
        Wake::Queue {
            session,
            pid,
            thread,
        } => {
            let broker = broker.clone();
            spawn_local(async move {
                if let Err(error) = queue(pid, thread).await {
                    tracing::warn!("could not wake session {session}: {error:#}");
                    broker.feed(Input::WakeFailed(session));
                }
            });
        }
    }
}

/// No thread waits for the command, as a few that hang would take up the whole pool.
async fn queue(pid: u32, thread: String) -> Result<()> {
    let mut command = blocking(move || start_queue(pid, &thread)).await?;
    let deadline = Instant::now() + QUEUE_PATIENCE;
    while Instant::now() < deadline {
        if let Some(status) = command.try_wait()? {
            ensure!(status.success(), "`codex queue` failed ({status})");
            return Ok(());
        }
        sleep(QUEUE_LOOK_EVERY).await;
    }
    blocking(move || command.kill().and_then(|()| command.wait())).await?;
    bail!("`codex queue` did not end")
}

/// Runs the program of the Codex with this pid. This blocks.
fn start_queue(pid: u32, thread: &str) -> Result<Child> {
    let (program, variables) = process::program_and_variables(pid, &CODEX_VARIABLES)
        .context("its program is not known")?;
    // Any MCP client can call itself Codex.
    let name = program.file_name().unwrap_or_default().to_string_lossy();
    ensure!(name.starts_with("codex"), "its program is not Codex");
    let mut command = Command::new(&program);
    command.args(["queue", "--thread", thread, "--message", tabmux_proto::WAKE]);
    command.env_clear().envs(variables);
    command
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    Ok(os::spawn_detached(&mut command)?)
}
