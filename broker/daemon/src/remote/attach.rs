//! `tabmux attach`: runs a bridge on another machine, again and again if need be, and joins each of
//! its links to this computer's broker.

use std::cell::RefCell;
use std::fs::File;
use std::io;
use std::process::Stdio;
use std::rc::Rc;
use std::sync::Arc;
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, anyhow, bail, ensure};
use interprocess::local_socket::tokio::Stream;
use tabmux_core::json;
use tabmux_core::model::Machine;
use tabmux_core::text::{digest, label};
use tabmux_proto::frame::Frame;
use tabmux_proto::home::Home;
use tokio::io::{
    AsyncBufRead, AsyncBufReadExt, AsyncReadExt, AsyncWrite, AsyncWriteExt, BufReader, copy_buf,
    split,
};
use tokio::process::{Child, ChildStderr, ChildStdin, ChildStdout, Command};
use tokio::task::{JoinHandle, spawn_local};
use tokio::time::{sleep, timeout};

use super::handshake::{self, Answer, Hello, VERSIONS, Verdict};
use super::tunnel::{self, CHUNK, Mode};
use super::{MAX_NAME, host_name, ssh};
use crate::blocking::blocking;
use crate::clock::TICK;
use crate::control::Control;
use crate::{os, serve, wire};

const FIRST_PAUSE: Duration = Duration::from_millis(250);
const LONGEST_PAUSE: Duration = Duration::from_secs(15);
/// A link that ends sooner counts as a failed try.
const STABLE_AFTER: Duration = Duration::from_secs(1);
/// The least and the most time that a later try gets. The first has no limit, as the person may be
/// typing a password.
const REATTACH_WITHIN: [Duration; 2] = [Duration::from_secs(15), Duration::from_secs(60)];
/// A master has logged in already, so nothing that goes through it waits for the person.
const MASTER_ANSWERS_WITHIN: Duration = Duration::from_secs(10);
/// How long a command that has closed its stdout gets to say why, and to exit.
const EXITS_WITHIN: Duration = Duration::from_secs(2);

/// What to attach, and how.
pub struct Plan {
    pub home: Home,
    /// The command that reaches the machine. Never empty.
    pub command: Vec<String>,
    /// What `tabmux` is called there.
    pub program: String,
    /// Without a name, it gets the one that it gives itself.
    pub machine: Machine,
    /// Sees to it that a broker runs here. It may block.
    pub start_broker: Arc<dyn Fn() -> Result<()> + Send + Sync>,
    /// Tells the person.
    pub say: fn(&str),
}

/// Attaches until the process is ended. Only the first try can fail.
pub fn run(mut plan: Plan) -> Result<()> {
    os::raise_file_limit();
    serve::runtime()?.block_on(async {
        let (mut name_lock, mut pause, mut reported) = (None, FIRST_PAUSE, String::new());
        let mut patience = None;
        loop {
            let began = Instant::now();
            match attach(&mut plan, &mut name_lock, &mut patience).await {
                Ok(why) => {
                    let name = &plan.machine.name;
                    (plan.say)(&format!("Lost the link to {name}: {why}. Trying again."));
                    reported.clear();
                    if began.elapsed() > STABLE_AFTER {
                        pause = FIRST_PAUSE;
                    }
                }
                Err(error) if patience.is_none() => return Err(error),
                Err(error) => {
                    let why = format!("{error:#}");
                    if std::mem::replace(&mut reported, why.clone()) != why {
                        (plan.say)(&format!("Not attached: {why}. Trying again."));
                    }
                }
            }
            sleep(pause).await;
            pause = (pause * 2).min(LONGEST_PAUSE);
        }
    })
}

/// How long a try gets, after one that attached in this time. A slow way in stays usable.
fn patience_after(took: Duration) -> Duration {
    (2 * took).clamp(REATTACH_WITHIN[0], REATTACH_WITHIN[1])
}

/// The command while it runs. Dropping this kills it.
struct Running {
    child: Child,
    reader: BufReader<ChildStdout>,
    writer: ChildStdin,
    /// It ends when the command's stderr does.
    relay: JoinHandle<()>,
    stderr_text: Rc<RefCell<String>>,
}

impl Running {
    fn start(plan: &Plan, command: &[String]) -> Result<Self> {
        let mut child = Command::new(&command[0])
            .args(&command[1..])
            .args([&plan.program, "bridge"])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .stderr(Stdio::piped())
            .kill_on_drop(true)
            .spawn()
            .with_context(|| format!("can't run {}", command[0]))?;
        let pipes = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let (Some(writer), Some(reader), Some(stderr)) = pipes else {
            unreachable!("all three are piped")
        };
        let stderr_text = Rc::new(RefCell::new(String::new()));
        Ok(Self {
            child,
            reader: BufReader::with_capacity(CHUNK, reader),
            writer,
            relay: spawn_local(relay(stderr, plan.say, stderr_text.clone())),
            stderr_text,
        })
    }

    /// Starts the plan's command, and starts it anew if it joins an ssh master that is silent.
    async fn start_past_dead_master(plan: &Plan) -> Result<Self> {
        let apart = ssh::without_master(&plan.command).await;
        let mut running = Self::start(plan, &plan.command)?;
        if let Some(apart) = apart
            && timeout(MASTER_ANSWERS_WITHIN, running.reader.fill_buf())
                .await
                .is_err()
        {
            (plan.say)("ssh's shared connection does not answer. Trying one of its own.");
            return Self::start(plan, &apart);
        }
        Ok(running)
    }
}

/// One try. If it attached the machine, this gives why the link ended, and has set the next one's `patience`.
async fn attach(
    plan: &mut Plan,
    name_lock: &mut Option<File>,
    patience: &mut Option<Duration>,
) -> Result<String> {
    let Running {
        mut child,
        mut reader,
        mut writer,
        relay,
        stderr_text,
    } = Running::start_past_dead_master(plan).await?;
    let (began, limit) = (Instant::now(), patience.unwrap_or(Duration::MAX));
    let greeted = timeout(limit, greet(plan, name_lock, &mut reader, &mut writer)).await;
    if !greeted.map_err(|_| anyhow!("the command gave no answer in {} s", limit.as_secs()))?? {
        let ended = timeout(EXITS_WITHIN, async { (relay.await, child.wait().await).1 }).await;
        let code = ended.ok().and_then(|status| status.ok()?.code());
        bail!(why_no_bridge(plan, code, &stderr_text.borrow()));
    }
    *patience = Some(patience_after(began.elapsed()));
    (plan.say)(&format!(
        "Attached {}. Its sessions use this computer's tabs for as long as this runs.",
        plan.machine.name
    ));
    let preface: Rc<[u8]> = Frame::Machine(&json::bytes(&plan.machine)).encode().into();
    let accept = |stream| {
        let (home, start, say) = (plan.home.clone(), plan.start_broker.clone(), plan.say);
        let broker = blocking(move || reach_broker(&home, &*start, say));
        spawn_local(join(stream, broker, preface.clone()));
    };
    let (_, carry) = tunnel::new(reader, writer, Mode::Server, accept);
    Ok(carry.await.to_string())
}

/// Returns whether the bridge is ready. If not, the command has ended.
async fn greet(
    plan: &mut Plan,
    name_lock: &mut Option<File>,
    reader: &mut (impl AsyncBufRead + Unpin),
    writer: &mut (impl AsyncWrite + Unpin),
) -> Result<bool> {
    let Some(hello) = handshake::receive::<Hello>(reader).await? else {
        return Ok(false);
    };
    let bridge = hello.bridge[1].min(VERSIONS[1]);
    ensure!(
        bridge >= hello.bridge[0].max(VERSIONS[0]),
        "tabmux {} there can't bridge to {} here; install the same release on both",
        label(&hello.version, 40),
        tabmux_proto::VERSION
    );
    if plan.machine.name.is_empty() {
        plan.machine.name = label(&hello.name, MAX_NAME);
        ensure!(
            !plan.machine.name.is_empty(),
            "it has no host name; give it one with --name"
        );
    }
    if name_lock.is_none() {
        *name_lock = Some(lock_name(&plan.home, &plan.machine.name)?);
        let (home, machine) = (plan.home.clone(), plan.machine.clone());
        thread::spawn(move || keep_announcing(&home, &machine));
    }
    let token = tempfile::NamedTempFile::with_prefix_in("attaching-", &plan.home.state)?;
    let answer = Answer {
        bridge,
        name: host_name(),
        token: token
            .path()
            .file_name()
            .unwrap_or_default()
            .display()
            .to_string(),
    };
    // If it has ended, its stderr says more than this error would.
    let _ = handshake::send(writer, &answer).await;
    match handshake::receive::<Verdict>(reader).await? {
        Some(Err(why)) => bail!("can't attach {}: {}", plan.machine.name, label(&why, 400)),
        verdict => Ok(verdict.is_some()),
    }
}

/// Lets each broker know of the machine even while that has no session, so that its pages can connect first.
fn keep_announcing(home: &Home, machine: &Machine) {
    loop {
        if let Ok(Some(broker)) = Control::open(home) {
            let _ = broker.announce(machine);
        }
        thread::sleep(TICK);
    }
}

/// No two attached machines go by one name.
fn lock_name(home: &Home, name: &str) -> Result<File> {
    let lock = home.lock_file(&format!("machine-{}.lock", digest(&[&name.to_lowercase()])))?;
    lock.try_lock().map_err(|_| {
        anyhow!(
            "a machine named {name} is attached already. End that `tabmux attach`, or if this is another machine, give it its own --name"
        )
    })?;
    Ok(lock)
}

fn why_no_bridge(plan: &Plan, code: Option<i32>, stderr_text: &str) -> String {
    let (command, program) = (&plan.command[0], &plan.program);
    let says = |words: &str| stderr_text.contains(words);
    if matches!(code, Some(126 | 127)) || says("is not recognized as") {
        format!(
            "{program} was not found there. Install tabmux on that machine. If you have, it is not \
             on the PATH of a non-interactive shell, so give its full path with --program PATH"
        )
    } else {
        let status = code
            .map(|code| format!(" with status {code}"))
            .unwrap_or_default();
        format!("{command} ended{status} before a bridge had started")
    }
}

/// Shows the command's stderr as text, and keeps the start of it.
async fn relay(stderr: ChildStderr, say: fn(&str), kept: Rc<RefCell<String>>) {
    let (mut stderr, mut line) = (BufReader::new(stderr), Vec::new());
    while let Ok(1..) = (&mut stderr).take(4096).read_until(b'\n', &mut line).await {
        let text = String::from_utf8_lossy(&line);
        say(&format!("  | {}", text.trim_end()));
        if kept.borrow().len() < CHUNK {
            kept.borrow_mut().push_str(&text);
        }
        line.clear();
    }
}

/// This blocks. As for a shim, a broker is started only when a session wants one.
fn reach_broker(home: &Home, start: &dyn Fn() -> Result<()>, say: fn(&str)) -> io::Result<Stream> {
    wire::connect(home).or_else(|_| {
        if let Err(error) = start() {
            say(&format!("A session there has no broker here: {error:#}"));
        }
        wire::connect(home)
    })
}

/// Copies both ways until either end hangs up.
async fn join(
    stream: tunnel::Stream,
    broker: impl Future<Output = io::Result<Stream>>,
    preface: Rc<[u8]>,
) -> io::Result<()> {
    let (from_broker, mut to_broker) = split(broker.await?);
    let (from_shim, mut to_shim) = split(stream);
    to_broker.write_all(&preface).await?;
    let up = async {
        if copy_buf(&mut BufReader::new(from_shim), &mut to_broker)
            .await
            .is_err()
        {
            // The broker has gone, and its farewell may not have been read yet.
            std::future::pending().await
        }
    };
    let mut from_broker = BufReader::with_capacity(CHUNK, from_broker);
    tokio::select! {
        () = up => Ok(()),
        ended = copy_buf(&mut from_broker, &mut to_shim) => ended.map(drop),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_try_gets_15_s_unless_attaching_has_been_slow() {
        let given =
            [0, 7, 20, 3600].map(|took| patience_after(Duration::from_secs(took)).as_secs());
        assert_eq!(given, [15, 15, 40, 60]);
    }
}
