//! Starting and replacing brokers. Whoever does either holds the start lock, so that in a hand-over
//! the successor is first in line and the waiting shims can't start the old version again.

use std::fs::{File, TryLockError};
use std::io::{self, BufRead, BufReader, Read};
use std::process::Stdio;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use anyhow::{Context, Result, bail};
use tabmux_proto::FAILED_STARTS;
use tabmux_proto::home::{Home, START_LOCK};

use tabmux_daemon::config::Config;
use tabmux_daemon::control::{Command, Control};
use tabmux_daemon::serve::READY;
use tabmux_daemon::silence::{Patience, Silent, wait_for_broker};
use tabmux_daemon::{holder, log, os, store};

use crate::backoff;
use crate::managers::Service;

const LISTEN_WITHIN: Duration = Duration::from_secs(15);
/// How long a process that was killed may take to let go of its lock.
const GONE_WITHIN: Duration = Duration::from_secs(5);
/// Longer than a start takes, with the longest pause before it.
const STARTED_WITHIN: Duration = Duration::from_secs(5);
/// Longer than a session takes to replace a silent broker.
const LOCK_WITHIN: Duration = Duration::from_secs(30);

/// How a broker was stopped.
pub enum Ending {
    NoneRan,
    Left,
    /// It did not answer, and was killed.
    Killed(Silent),
}

/// `tabmux launch`: sees to it that a shim has a broker that answers. The shim holds the start lock
/// until this returns, so a pause here holds back every shim, of whatever release.
pub fn for_shim(home: &Home) -> Result<()> {
    if holder::exists(home) {
        match Control::open_with(home, Patience::UTMOST).map_err(|error| error.downcast()) {
            Ok(None) => {}
            Err(Ok(silent)) => _ = end(home, &silent)?,
            // If it refuses sessions, the shim is told why when it connects.
            Ok(Some(_)) | Err(Err(_)) => return Ok(()),
        }
    } else if home.connect()?.is_some() {
        // A service manager listens, and is starting its own.
        return Ok(());
    }
    backoff::attempt(home, || start(home))
}

fn lock_start(home: &Home) -> Result<File> {
    lock_start_within(home, LOCK_WITHIN)
}

/// The start lock. Its holder may be stopped itself, as by Ctrl-Z on an agent that hangs.
fn lock_start_within(home: &Home, patience: Duration) -> Result<File> {
    home.prepare()?;
    let (lock, began) = (home.lock_file(START_LOCK)?, Instant::now());
    while let Err(error) = lock.try_lock() {
        if !matches!(error, TryLockError::WouldBlock) || began.elapsed() > patience {
            bail!(
                "can't lock {}, which a session holds while it starts a broker; resume or end any agent that is stopped: {error}",
                home.state.join(START_LOCK).display()
            );
        }
        thread::sleep(Duration::from_millis(10));
    }
    Ok(lock)
}

/// Has a broker started. The caller holds the start lock.
fn start(home: &Home) -> Result<()> {
    spawn(home)?;
    let _ = fs::remove_file(home.state.join(FAILED_STARTS));
    Ok(())
}

fn spawn(home: &Home) -> Result<()> {
    if let Some(service) = Service::installed(home).filter(Service::can_start) {
        return service.start();
    }
    let (reader, writer) = io::pipe()?;
    let mut command = tabmux_daemon::process::own_command(&env::current_exe()?, home);
    command
        .args(["serve", "--detached"])
        .stdin(Stdio::null())
        .stdout(writer.try_clone()?)
        .stderr(writer);
    command.envs(env::var_os(log::VARIABLE).map(|level| (log::VARIABLE, level)));
    let mut broker = os::spawn_detached(&mut command).context("can't start the broker")?;
    drop(command);

    let said = wait_for_broker(home, Patience::UTMOST, || {
        let (mut reader, mut said) = (BufReader::new(reader), String::new());
        reader.read_line(&mut said)?;
        if said.trim() != READY {
            reader.read_to_string(&mut said)?;
        }
        Ok(said)
    });
    // It is our own child, and waiting on would keep the start lock for ever.
    let said = said.inspect_err(|_| drop(broker.kill()))?;
    match said.trim().trim_start_matches("tabmux: ") {
        READY => Ok(()),
        "" => bail!("the broker ended without a word ({})", broker.wait()?),
        reason => bail!("{reason}"),
    }
}

/// The running broker, for a command to use. One of an earlier release is replaced first.
pub fn running(home: &Home) -> Result<Option<Control>> {
    match Control::open(home)? {
        Some(old) if old.broker.check_version().is_err() => upgrade(home),
        found => Ok(found),
    }
}

/// Gives a command that has no answer to the running broker, if there is one.
pub fn tell(home: &Home, command: &Command) -> Result<()> {
    running(home)?.map_or(Ok(()), |broker| broker.ask(command))
}

/// As [`running`], but a broker is started if there is none.
pub fn ensure(home: &Home) -> Result<Control> {
    let _lock = lock_start(home)?;
    replace_if_outdated(home)?.map_or_else(|| start_and_connect(home), Ok)
}

/// Replaces the broker, or starts one. Also gives why the old one had to be killed, if so.
pub fn restart(home: &Home) -> Result<(Control, Option<Silent>)> {
    let _lock = lock_start(home)?;
    match Control::open(home) {
        Ok(old) => Ok((replace(home, old)?, None)),
        Err(error) => {
            let silent = error.downcast()?;
            end(home, &silent)?;
            Ok((start_and_connect(home)?, Some(silent)))
        }
    }
}

/// Has the broker leave, and ends one that does not answer.
pub fn stop(home: &Home) -> Result<Ending> {
    let retire = |patience| -> Result<Ending> {
        let old = Control::open_with(home, patience)?;
        old.map_or(Ok(Ending::NoneRan), |old| {
            old.retire(true).map(|()| Ending::Left)
        })
    };
    // A broker that answers is stopped without the start lock, which someone may hold for long.
    match retire(Patience::seconds(1, 1)) {
        Err(error) if error.is::<Silent>() => {}
        // One may be starting, and would outlast the stop.
        Ok(Ending::NoneRan) if home.state.join(START_LOCK).exists() => {
            let _lock = lock_start_within(home, STARTED_WITHIN);
            return retire(Patience::COMMAND);
        }
        outcome => return outcome,
    }
    let _lock = lock_start(home)?;
    let silent = match retire(Patience::COMMAND) {
        Ok(_) => return Ok(Ending::Left),
        Err(error) => error.downcast()?,
    };
    if end(home, &silent)? {
        start_and_connect(home)?.retire(true)?;
    }
    Ok(Ending::Killed(silent))
}

/// Kills a broker that has been silent, and returns whether its manager did that and has started another.
/// To its sessions this is a crash, so no change runs twice. The caller holds the start lock.
fn end(home: &Home, silent: &Silent) -> Result<bool> {
    let Some(pid) = silent.holder else {
        bail!("{silent}. {}", silent.remedy())
    };
    store::remember(home, holder::KILLED, &silent.to_string());
    let service = Service::running(home, pid).filter(|service| service.kill().is_ok());
    let killed = match service {
        Some(_) => Ok(()),
        None => holder::end(home, pid),
    };
    let began = Instant::now();
    while holder::find(home) == Some(pid) {
        if let Err(error) = &killed {
            bail!("{silent}, and can't be ended: {error}");
        } else if began.elapsed() > GONE_WITHIN {
            bail!("{silent}, and outlasts being killed; it may wait for a disk that has hung");
        }
        thread::sleep(Duration::from_millis(10));
    }
    // It would do so anyway, and a broker of ours must not race it.
    Ok(service.is_some_and(|service| service.start().is_ok()))
}

/// Replaces a broker that is older than this program. Of many that try at once, only the first finds one.
pub fn upgrade(home: &Home) -> Result<Option<Control>> {
    let _lock = lock_start(home)?;
    replace_if_outdated(home)
}

/// Fails if an older broker remains, as a service's does. The caller holds the start lock.
fn replace_if_outdated(home: &Home) -> Result<Option<Control>> {
    let control = match Control::open(home)? {
        None => return Ok(None),
        Some(old) if old.broker.check_version().is_err() && !old.broker.managed => {
            replace(home, Some(old))?
        }
        Some(control) => control,
    };
    control.broker.check_version()?;
    Ok(Some(control))
}

/// Has the broker leave for a bridge, and gives the start lock, for which its sessions then wait.
pub fn make_way(home: &Home) -> Result<File> {
    let lock = lock_start(home)?;
    let retire = |old: Control| {
        if let Some(computer) = &old.broker.attached_to {
            bail!(
                "it is attached already, to {computer}. End that `tabmux attach` first; one whose link has died ends within 10 s"
            );
        }
        // Its manager would start another as soon as a session connects.
        match old
            .broker
            .managed
            .then(|| Service::running(home, old.broker.pid))
            .flatten()
        {
            Some(service) => service.stop(old),
            None => old.retire(false),
        }
    };
    if let Err(error) = Control::open(home).and_then(|old| old.map_or(Ok(()), retire))
        && end(home, &error.downcast()?)?
    {
        retire(start_and_connect(home)?)?;
    }
    let began = Instant::now();
    while holder::exists(home) && began.elapsed() < GONE_WITHIN {
        thread::sleep(Duration::from_millis(2));
    }
    Ok(lock)
}

/// Installs the service. Live sessions wait for the start lock meanwhile, and then find its broker.
pub fn install(home: &Home, service: &Service) -> Result<()> {
    Config::load(home)?;
    let _lock = lock_start(home)?;
    service.install(|| start_and_connect(home).map(drop))
}

fn replace(home: &Home, old: Option<Control>) -> Result<Control> {
    // A broker that works is not given up for one that can't start.
    Config::load(home)?;
    if let Some(Err(error)) = old.map(|old| old.retire(false)) {
        end(home, &error.downcast()?)?;
    }
    start_and_connect(home)
}

/// The caller holds the start lock.
fn start_and_connect(home: &Home) -> Result<Control> {
    let began = Instant::now();
    loop {
        // A broker that is leaving may still hold the lock, and launchd does not wait for its service.
        start(home)?;
        match Control::open(home)? {
            Some(control) => return Ok(control),
            None if began.elapsed() > LISTEN_WITHIN => {
                bail!("no broker listens on {}", home.socket()?.display())
            }
            None => thread::sleep(Duration::from_millis(100)),
        }
    }
}
