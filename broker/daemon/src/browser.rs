//! The broker's side of the host, the process that holds the headless browser: starting it, and each
//! private tab's connection to it.

use std::path::PathBuf;
use std::process::Stdio;
use std::rc::Rc;
use std::sync::LazyLock;
use std::time::{Duration, Instant};
use std::{env, fs, io, thread};

use anyhow::{Context, Result, ensure};
use bytes::Bytes;
use interprocess::local_socket::tokio::Stream;
use tabmux_core::adapters::Message;
use tabmux_core::adapters::browser::Request;
use tabmux_core::engine::Input;
use tabmux_core::json::Private;
use tabmux_core::model::TabSpec;
use tabmux_core::router::Leaving;
use tabmux_proto::frame::Frame;
use tabmux_proto::home::Home;
use tokio::io::{AsyncWriteExt, BufReader, WriteHalf, split};
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use crate::blocking::blocking;
use crate::broker::{Broker, next_socket};
use crate::outbox::Outbox;
use crate::wire::{self, Reader};
use crate::{os, process, turns};

/// These are in the host's folder. It holds the lock for its whole life.
pub const LOCK: &str = "host.lock";
pub const PROFILE: &str = "profile";
pub const LOG: &str = "browser.log";
const ANSWERS_WITHIN: Duration = Duration::from_secs(15);
/// A host that hangs must not keep a broker from starting.
const RESUMES_WITHIN: Duration = Duration::from_secs(1);
/// How long a browser takes to end once its host has been killed.
const ENDS_WITHIN: Duration = Duration::from_secs(2);

/// It is read at the start, as the path is no longer known once an upgrade has replaced the file.
static PROGRAM: LazyLock<Option<PathBuf>> = LazyLock::new(|| env::current_exe().ok());

type Link = (Reader, WriteHalf<Stream>);

/// The host's folder, which has its socket and its files.
pub fn folder(home: &Home) -> Home {
    Home {
        state: home.state.join("browser"),
        ..home.clone()
    }
}

/// The profile holds nothing that is needed again. `folder` is the host's.
pub fn remove_profile(folder: &Home) {
    let _ = fs::remove_dir_all(folder.state.join(PROFILE));
}

/// Removes what a killed host has left. This blocks.
fn clean_up(home: &Home) {
    let folder = folder(home);
    if folder.state.join(PROFILE).exists()
        && let Ok(lock) = folder.lock_file(LOCK)
        && lock.try_lock().is_ok()
    {
        remove_profile(&folder);
    }
}

/// Makes a request of the host, and waits until it has hung up. Returns whether one was running.
pub fn ask(home: &Home, request: &Request) -> Result<bool> {
    let Some(mut link) = folder(home).connect()? else {
        clean_up(home);
        return Ok(false);
    };
    io::Write::write_all(&mut link, &wire::encode_note(request))?;
    let (done, is_done) = std::sync::mpsc::channel();
    thread::spawn(move || done.send(io::copy(&mut link, &mut io::sink())));
    let _ended = is_done
        .recv_timeout(ANSWERS_WITHIN)
        .context("the browser's host does not answer")?;
    Ok(true)
}

/// Sends a request, and gives the first answer.
async fn request(home: &Home, request: &Request) -> io::Result<(Bytes, Link)> {
    let host = folder(home);
    let (reader, mut writer) = split(blocking(move || wire::connect(&host)).await?);
    let mut reader = BufReader::with_capacity(2048, reader);
    wire::write_note(&mut writer, request).await?;
    Ok((wire::read_note(&mut reader).await?, (reader, writer)))
}

/// A connection to the host on which a status page watches tabs.
pub(crate) async fn watch(home: &Home) -> io::Result<Link> {
    Ok(request(home, &Request::Watch).await?.1)
}

/// Connects a tab, and starts the host if none is running.
pub(crate) async fn open(broker: Rc<Broker>, spec: TabSpec) -> Input {
    let connect = async {
        let mut started: Option<Instant> = None;
        while attach(&broker, &spec).await.is_err() {
            // One that is just ending still has the lock, so that its successor gives up.
            if started.is_none_or(|at| at.elapsed() > Duration::from_millis(500)) {
                start(&broker.home)?;
                started = Some(Instant::now());
            }
            sleep(Duration::from_millis(5)).await;
        }
        Ok(())
    };
    let outcome: Result<()> = (timeout(ANSWERS_WITHIN, connect).await)
        .context("it does not answer")
        .flatten();
    Input::PrivateTabOpened(spec.id, outcome.map_err(|why| format!("{why:#}")))
}

fn start(home: &Home) -> Result<()> {
    let program = PROGRAM
        .as_ref()
        .context("the path of tabmux is not known")?;
    ensure!(
        program.exists(),
        "{} is gone; `tabmux restart` mends that",
        program.display()
    );
    let mut command = process::own_command(program, home);
    command
        .args(["browser", "serve"])
        .stdin(Stdio::null())
        .stdout(Stdio::null())
        .stderr(Stdio::null());
    let mut host = os::spawn_detached(&mut command)?;
    // A child that is not waited for stays in the list of processes.
    thread::Builder::new()
        .stack_size(64 << 10)
        .spawn(move || host.wait())?;
    Ok(())
}

/// Connects the tabs that the host has from an earlier broker.
pub(crate) async fn resume(broker: &Rc<Broker>) {
    LazyLock::force(&PROGRAM);
    if !folder(&broker.home).state.join(PROFILE).exists() {
        return;
    }
    broker.feed(Input::LookUpBegan);
    let broker = broker.clone();
    let resuming = spawn_local(async move {
        let all = async {
            let (list, _) = request(&broker.home, &Request::List).await?;
            for spec in serde_json::from_slice::<Vec<TabSpec>>(&list)? {
                // The host closes the others.
                if spec.owner.is_none_or(|(_, pid)| process::is_running(pid)) {
                    attach(&broker, &spec).await?;
                }
            }
            io::Result::Ok(())
        };
        let _ = timeout(ANSWERS_WITHIN, all).await;
        broker.feed(Input::LookUpEnded);
        let home = broker.home.clone();
        blocking(move || clean_up(&home)).await;
    });
    let _ = timeout(RESUMES_WITHIN, resuming).await;
}

/// Returns once the tab has registered.
async fn attach(broker: &Rc<Broker>, spec: &TabSpec) -> io::Result<()> {
    let (first, (mut reader, mut writer)) =
        request(&broker.home, &Request::Tab(spec.clone())).await?;
    let (broker, id, outbox) = (broker.clone(), next_socket(), Rc::<Outbox>::default());
    broker.admit_private_tab(id, spec.clone(), &outbox);
    broker.feed(Input::FromTab(id, Private(Message::read(first))));
    spawn_local(async move {
        let read = async {
            while let Ok(json) = wire::read_note(&mut reader).await {
                broker.feed(Input::FromTab(id, Private(turns::read_message(json).await)));
            }
        };
        let write = async {
            while let Some(json) = outbox.next().await {
                let _ = writer.write_all(&Frame::Note(&json).encode()).await;
                if let Some(bytes) = outbox.take_written() {
                    broker.feed(Input::SocketWritten(id, bytes));
                }
            }
        };
        tokio::select! {
            () = turns::metered(read) => {}
            () = write => return broker.feed(Input::SocketClosed(id, Leaving::Dropped)),
        }
        broker.feed(Input::SocketClosed(id, Leaving::ForGood));
        sleep(ENDS_WITHIN).await;
        let home = broker.home.clone();
        blocking(move || clean_up(&home)).await;
    });
    Ok(())
}
