//! Where a user's broker keeps its files.
//!
//! Agents pass on different parts of the environment, so this depends only on the user's home and
//! on `TABMUX_HOME`, never on `XDG_*` or `TMPDIR`.

use std::fs::{File, OpenOptions};
use std::path::{Path, PathBuf};
use std::{env, io};

use interprocess::local_socket::{Stream, prelude::*};

use crate::os;

pub const HOME_VARIABLE: &str = "TABMUX_HOME";
/// Locked by a broker for its whole life.
pub const BROKER_LOCK: &str = "broker.lock";
/// Locked by whoever is starting or replacing the broker.
pub const START_LOCK: &str = "start.lock";
/// Present while changes are paused.
pub const PAUSED: &str = "paused";
/// Present while the service is installed.
pub const SERVICE: &str = "service";

#[derive(Clone, Debug)]
pub struct Home {
    /// `TABMUX_HOME`, if it is set.
    pub custom: Option<PathBuf>,
    pub config: PathBuf,
    /// The private folder of the socket, the locks, the log and the caches.
    pub state: PathBuf,
}

impl Home {
    pub fn find() -> io::Result<Self> {
        if let Some(custom) = env::var_os(HOME_VARIABLE).filter(|value| !value.is_empty()) {
            return Ok(Self::at(std::path::absolute(custom)?));
        }
        let user = env::home_dir()
            .ok_or_else(|| io::Error::other("this user has no home folder; set TABMUX_HOME"))?;
        let (config, state) = os::default_folders(&user);
        Ok(Self {
            custom: None,
            config: config.join("config.toml"),
            state,
        })
    }

    pub fn at(folder: PathBuf) -> Self {
        Self {
            config: folder.join("config.toml"),
            state: folder.join("state"),
            custom: Some(folder),
        }
    }

    /// Makes the state folder, and refuses one that someone else could tamper with.
    pub fn prepare(&self) -> io::Result<()> {
        for folder in self.custom.iter().chain([&self.state]) {
            os::create_private_folder(folder)
                .and_then(|()| os::check_private(folder))
                .map_err(at(folder))?;
        }
        Ok(())
    }

    /// Opens a file in the state folder, for the caller to lock.
    pub fn lock_file(&self, name: &str) -> io::Result<File> {
        let path = self.state.join(name);
        OpenOptions::new()
            .create(true)
            .truncate(false)
            // A shared lock on a network disk needs this.
            .read(true)
            .write(true)
            .open(&path)
            .map_err(at(&path))
    }

    /// The socket's path, or the pipe's name.
    pub fn socket(&self) -> io::Result<PathBuf> {
        os::socket_path(&self.state)
    }

    /// Connects to the broker and checks that it is this user's. `None` means that none listens.
    pub fn connect(&self) -> io::Result<Option<Stream>> {
        let socket = self.socket()?;
        let link = match os::with_socket_name(&socket, os::connect) {
            Err(error)
                if matches!(
                    error.kind(),
                    io::ErrorKind::NotFound | io::ErrorKind::ConnectionRefused
                ) =>
            {
                return Ok(None);
            }
            link => link.map_err(at(&socket))?,
        };
        link.peer_creds()
            .and_then(|peer| os::check_same_user(&peer))
            .map_err(at(&socket))?;
        Ok(Some(link))
    }
}

/// Adds the path to an error.
pub fn at(path: &Path) -> impl FnOnce(io::Error) -> io::Error {
    move |error| io::Error::new(error.kind(), format!("{}: {error}", path.display()))
}
