//! What the `tabmux` command asks of a broker, and the command's end of the socket.

use std::io::{self, Write};
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail};
use interprocess::local_socket::Stream;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use tabmux_core::model::Machine;
use tabmux_proto::frame::{self, Frame};
use tabmux_proto::greeting::{self, Admission, Welcome};
use tabmux_proto::home::Home;

use crate::holder;
use crate::silence::{Patience, wait_for_broker};
use crate::wire::encode_note;

const LOOK_EVERY: Duration = Duration::from_millis(20);

/// A newer command must be able to retire an older broker, so these only ever gain variants.
#[derive(Debug, Serialize, Deserialize)]
#[serde(tag = "command", rename_all = "camelCase")]
pub enum Command {
    Status,
    /// The calls that ended after the one with this number. With `wait`, at least one.
    Log {
        after: u64,
        wait: bool,
    },
    /// Read the origins and the rules from the config again.
    ReloadOrigins,
    /// The status page's address, with its secret.
    StatusPage,
    /// Take up the pause as it now stands. Unlike `ReloadOrigins`, this succeeds while the config is broken.
    ReloadPause,
    /// From `tabmux attach`, for as long as it keeps this connection. It gets no answer.
    Attach(Machine),
    /// From the hook with this pid. It is answered with whether to wake its agent. Running hooks depend on this.
    AwaitComment {
        pid: u32,
    },
    Leave {
        stopped: bool,
    },
}

/// A connection to the running broker. Whatever waits on it may fail with [`Silent`](crate::silence::Silent).
pub struct Control {
    link: Arc<Stream>,
    home: Home,
    patience: Patience,
    pub broker: Welcome,
}

impl Control {
    /// `None` means that no broker is running. This never starts one.
    pub fn open(home: &Home) -> Result<Option<Self>> {
        Self::open_with(home, Patience::COMMAND)
    }

    pub fn open_with(home: &Home, patience: Patience) -> Result<Option<Self>> {
        let wanted = Arc::new(home.clone());
        let while_wanted = Arc::downgrade(&wanted);
        wait_for_broker(home, patience, move || {
            while let Some(home) = while_wanted.upgrade() {
                let control = Self::greet(&home, patience)?;
                // One that has the lock and no socket is starting, leaving, or about to put it back.
                if control.is_some() || !holder::exists(&home) {
                    return Ok(control);
                }
                thread::sleep(LOOK_EVERY);
            }
            Ok(None)
        })
    }

    fn greet(home: &Home, patience: Patience) -> Result<Option<Self>> {
        let Some(link) = home.connect()? else {
            return Ok(None);
        };
        match greeting::greet(&link, None) {
            Ok(Admission::Welcome(broker)) => Ok(Some(Self {
                link: link.into(),
                home: home.clone(),
                patience,
                broker,
            })),
            Ok(Admission::Refused { reason, .. }) => bail!(reason),
            // It was exiting.
            Err(error) if is_hang_up(&error) => Ok(None),
            Err(error) => bail!(
                "the broker at {} does not answer: {error}",
                home.socket()?.display()
            ),
        }
    }

    /// Sends a command, and waits for its answer.
    pub fn ask<T: DeserializeOwned>(&self, command: &Command) -> Result<T> {
        let (link, note) = (self.link.clone(), encode_note(command));
        let exchange = move || {
            let sent = (&*link).write_all(&note);
            sent.and_then(|()| frame::read_body(&mut &*link))
                .context("the broker did not answer")
        };
        let body = match command {
            Command::Log { wait: true, .. } => exchange()?,
            _ => wait_for_broker(&self.home, self.patience, exchange)?,
        };
        let Frame::Note(reply) = Frame::decode(&body)? else {
            bail!("the broker's answer makes no sense")
        };
        serde_json::from_slice::<Result<T, String>>(reply)?.map_err(|reason| anyhow!(reason))
    }

    /// Tells the broker of a machine, and returns when that broker has gone.
    pub fn announce(self, machine: &Machine) -> io::Result<()> {
        let note = encode_note(&Command::Attach(machine.clone()));
        (&*self.link).write_all(&note)?;
        frame::read_body(&mut &*self.link).map(drop)
    }

    /// Tells the broker to leave, and waits until it has.
    pub fn retire(self, stopped: bool) -> Result<()> {
        match self.ask::<()>(&Command::Leave { stopped }) {
            Err(error) if !error.downcast_ref().is_some_and(is_hang_up) => Err(error),
            // The broker keeps this connection until its process ends.
            _ => wait_for_broker(&self.home, Patience::UTMOST, move || {
                while frame::read_body(&mut &*self.link).is_ok() {}
                Ok(())
            }),
        }
    }
}

fn is_hang_up(error: &io::Error) -> bool {
    use io::ErrorKind::{BrokenPipe, ConnectionReset, UnexpectedEof};
    matches!(error.kind(), BrokenPipe | ConnectionReset | UnexpectedEof)
}
