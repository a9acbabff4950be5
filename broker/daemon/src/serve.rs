//! Running a broker, from taking the lock to exiting.

use std::io::{self, Write};
use std::rc::Rc;
use std::time::Duration;

use anyhow::{Result, bail};
use tabmux_proto::home::Home;
use tokio::runtime::{Builder, LocalOptions, LocalRuntime};
use tokio::sync::mpsc;
use tokio::task::spawn_local;
use tokio::time::{sleep, timeout};

use crate::blocking::blocking;
use crate::broker::Broker;
use crate::clock::TICK;
use crate::config::{Config, InForce};
use crate::instance::{Files, Instance};
use crate::log::{self, Sink};
use crate::web::{accept, extension};
use crate::{browser, follow, holder, link, open_files, os, resting, results, silence};

/// What a detached broker prints once there is a broker, be that itself or another.
pub const READY: &str = "ready";
const PRUNE_EVERY: Duration = Duration::from_secs(3600);
/// How long a leaving broker waits for its last writes to shims, tabs and files.
const WRITES_END_WITHIN: Duration = Duration::from_secs(1);
const POLL_EVERY: Duration = Duration::from_millis(2);

/// Who started the broker.
#[derive(Clone, Copy, PartialEq)]
pub enum Mode {
    Foreground,
    /// Started on demand. It tells its launcher when it is ready, and exits when it is idle.
    Detached,
    /// Started by systemd or launchd.
    Managed,
}

/// Runs a broker. Once it is running, this ends the process when it leaves.
pub fn serve(home: Home, mode: Mode) -> Result<()> {
    os::raise_file_limit();
    runtime()?.block_on(async {
        let mut signal = os::signals()?;
        // Outside a service, a bad config is an error before anything else has happened.
        let config = match mode {
            Mode::Managed => None,
            Mode::Detached => Some(InForce::load(&home)?),
            // The person is there to mend it, so no earlier one stands in.
            Mode::Foreground => Config::load(&home)
                .and_then(|_| InForce::load(&home))
                .map(Some)?,
        };
        let Some(mut instance) = Instance::acquire(&home, mode == Mode::Managed)? else {
            return if mode == Mode::Detached {
                ready(mode)
            } else {
                bail!("a broker is running already; `tabmux stop` ends it")
            };
        };
        log::start(match mode {
            Mode::Foreground => Sink::Terminal,
            Mode::Managed if std::env::var_os("JOURNAL_STREAM").is_some() => Sink::Journal,
            _ => Sink::File(home.state.join(log::FILE)),
        });
        let config = match config {
            Some(config) => config,
            None => tokio::select! {
                config = await_valid_config(&home, &instance) => config,
                _ = signal() => return Ok(()),
            },
        };
        silence::start_watchdog()?;
        holder::log_predecessor(&home);
        let _ = open_files::check();
        let broker = Broker::start(home, config, mode == Mode::Managed, accept::serve);
        browser::resume(&broker).await;
        tracing::info!(
            "broker {} is ready, as process {}",
            tabmux_proto::VERSION,
            std::process::id()
        );
        ready(mode)?;
        let (home, port) = (broker.home.clone(), broker.config.hub_port);
        spawn_local(blocking(move || extension::refresh(&home, port)));

        run(&broker, &mut instance, mode, &mut signal).await;
        let _lock = instance.release();
        broker.leave();
        let finished = async {
            while Rc::strong_count(&broker.unfinished) > 1 {
                sleep(POLL_EVERY).await;
            }
        };
        let _ = timeout(WRITES_END_WITHIN, finished).await;
        tracing::info!("the broker has left");
        // Unwinding would wait for blocking work, such as a search on a disk that has hung.
        std::process::exit(0)
    })
}

/// One thread, and a small pool for what blocks.
pub fn runtime() -> io::Result<LocalRuntime> {
    Builder::new_current_thread()
        .enable_all()
        .max_blocking_threads(8)
        .build_local(LocalOptions::default())
}

fn ready(mode: Mode) -> Result<()> {
    os::notify_ready();
    if mode == Mode::Detached {
        // Its launcher may have been killed, and the other shims still want it.
        let _ = writeln!(io::stdout(), "{READY}");
    }
    Ok(())
}

/// A service that failed would be started again and again, and no shim would hear why.
async fn await_valid_config(home: &Home, instance: &Instance) -> InForce {
    let mut client = None;
    loop {
        match (InForce::load(home), client) {
            (Ok(config), _) => return config,
            (Err(error), Some(stream)) => {
                drop(spawn_local(link::refuse(stream, format!("{error:#}"))))
            }
            (Err(error), None) => tracing::error!("{error:#}"),
        }
        os::notify_ready();
        client = Some(instance.accept().await);
    }
}

/// Returns when the broker may exit. New sessions are still taken while running changes finish.
async fn run(
    broker: &Rc<Broker>,
    instance: &mut Instance,
    mode: Mode,
    signal: &mut impl AsyncFnMut() -> bool,
) {
    let (sender, mut checks) = mpsc::channel(1);
    spawn_local(run_chores(broker.clone(), mode, sender));
    loop {
        let is_drained = broker.ask(|engine, now| engine.is_drained(now));
        tokio::select! {
            biased;
            () = std::future::ready(()), if is_drained == Some(true) => return,
            stream = instance.accept() => drop(spawn_local(link::serve(broker.clone(), stream))),
            is_interrupt = signal() => broker.depart(is_interrupt),
            () = broker.departing.notified() => {}
            () = sleep(POLL_EVERY), if is_drained.is_some() => {}
            Some(files) = checks.recv() => {
                broker.ports.borrow_mut().open_fixed();
                if let Err(reason) = instance.inspect(&files) {
                    tracing::warn!("this broker must make way, as {reason:#}");
                    broker.depart(false);
                }
            }
        }
    }
}

/// Does the chores that recur, and passes on how the broker's files stand.
async fn run_chores(broker: Rc<Broker>, mode: Mode, checks: mpsc::Sender<Files>) {
    let (mut decided, mut prune_at) = ((None, false), Duration::ZERO);
    loop {
        let (home, now) = (broker.home.clone(), broker.ask(|_, now| now.elapsed));
        let prunes = prune_at <= now;
        if prunes {
            prune_at = now + PRUNE_EVERY;
        }
        let files = blocking(move || {
            os::release_memory();
            if prunes {
                results::prune(&home);
            }
            Files::read(&home)
        });
        let files = files.await;
        let was_edited = std::mem::replace(&mut decided, files.decided) != decided;
        let _ = checks.send(files).await;
        // A file that can't be read may be mended without an edit.
        let is_broken = broker.config_error.borrow().is_some();
        if (was_edited || is_broken)
            && let Err(error) = broker.reload_policy().await
            && was_edited
        {
            tracing::warn!("the last good config stays in force: {error:#}");
        }
        extension::check_secret(&broker.home).await;
        follow::all(&broker).await;
        let resting = broker.resting.borrow().clone();
        if !resting.is_empty() {
            let left = blocking(move || resting::still_running(resting)).await;
            let is_left = |pid| left.iter().any(|other| other.session.pid == pid);
            broker
                .resting
                .borrow_mut()
                .retain(|resting| is_left(resting.session.pid));
        }
        let idle_for = broker.ask(|engine, now| engine.idle_for(now));
        if mode == Mode::Detached && idle_for.is_some_and(|idle| idle >= broker.config.idle_exit) {
            broker.depart(false);
        }
        sleep(TICK).await;
    }
}
