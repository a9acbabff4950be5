//! tabmux's own files. They are replaced whole, so that no reader and no crash ever sees half of one.

use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Context, Result};
use serde::de::DeserializeOwned;
use tabmux_core::json;
use tabmux_proto::home::{Home, at};
use tabmux_proto::os::create_private_folder;
use tempfile::NamedTempFile;

const READER_GONE_WITHIN: Duration = Duration::from_secs(2);
/// How the name of a file begins while it is being written.
const UNFINISHED: &str = ".tmp";
const WRITTEN_WITHIN: Duration = Duration::from_secs(60);

/// Keeps the file's permissions, and writes through a symbolic link. A new file is private.
pub fn replace(path: &Path, contents: &[u8]) -> Result<()> {
    write_whole(path, contents, true)
}

/// Where a path leads, even if nothing is there yet.
pub(crate) fn target(path: &Path) -> PathBuf {
    let dangling = |_| fs::read_link(path).map(|to| path.with_file_name("").join(to));
    fs::canonicalize(path)
        .or_else(dangling)
        .unwrap_or_else(|_| path.to_owned())
}

fn write_whole(path: &Path, contents: &[u8], syncs: bool) -> Result<()> {
    let target = target(path);
    let write = || -> Result<()> {
        let folder = target.parent().context("it has no folder")?;
        create_private_folder(folder)?;
        let mut file = NamedTempFile::with_prefix_in(UNFINISHED, folder)?;
        file.write_all(contents)?;
        if let Ok(old) = fs::metadata(&target) {
            file.as_file().set_permissions(old.permissions())?;
        }
        if syncs {
            file.as_file().sync_all()?;
        }
        Ok(persist(file, &target)?)
    };
    write().with_context(|| format!("can't write {}", path.display()))
}

/// Windows replaces no file that is open, as it is for a moment to any reader or virus scanner.
fn persist(mut file: NamedTempFile, target: &Path) -> io::Result<()> {
    let began = Instant::now();
    while let Err(failed) = file.persist(target) {
        let is_open = cfg!(windows) && failed.error.kind() == io::ErrorKind::PermissionDenied;
        if !is_open || began.elapsed() > READER_GONE_WITHIN {
            return Err(failed.error);
        }
        file = failed.file;
        thread::sleep(Duration::from_millis(5));
    }
    Ok(())
}

/// Removes what killed writers left in the state folder.
pub(crate) fn remove_unfinished(home: &Home) {
    for file in fs::read_dir(&home.state).into_iter().flatten().flatten() {
        let age = || file.metadata().ok()?.modified().ok()?.elapsed().ok();
        if file.file_name().to_string_lossy().starts_with(UNFINISHED)
            && age() > Some(WRITTEN_WITHIN)
        {
            let _ = fs::remove_file(file.path());
        }
    }
}

/// A file's text, unless there is no such file.
pub fn read(path: &Path) -> io::Result<Option<String>> {
    match fs::read_to_string(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        Err(error) if error.kind() == io::ErrorKind::InvalidData => Err(at(path)(io::Error::new(
            error.kind(),
            "it must be saved as UTF-8",
        ))),
        text => text.map(Some).map_err(at(path)),
    }
}

/// Removes a file, if there is one.
pub fn remove(path: &Path) -> io::Result<()> {
    match fs::remove_file(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        removed => removed.map_err(at(path)),
    }
}

/// Waits for a lock in the state folder, which lasts as long as the file is open.
pub fn lock(home: &Home, name: &str) -> Result<File> {
    home.prepare()?;
    let file = home.lock_file(name)?;
    file.lock()
        .with_context(|| format!("can't lock {}", home.state.join(name).display()))?;
    Ok(file)
}

/// The contents of a file in the state folder, if it can be read.
pub fn recall(home: &Home, name: &str) -> Option<Vec<u8>> {
    fs::read(home.state.join(name)).ok()
}

/// The value in a JSON file of the state folder. A missing or damaged one gives the default.
pub fn load<T: DeserializeOwned + Default>(home: &Home, name: &str) -> T {
    json::stored(&|name, parser| parse(home, name, parser), name)
}

/// Gives a parser a file of the state folder. One that it refuses is copied aside, as the next write replaces it.
pub(crate) fn parse(home: &Home, name: &str, parser: json::Parser) {
    let Some(contents) = recall(home, name) else {
        return;
    };
    let Err(error) = parser(&contents) else {
        return;
    };
    let aside = format!("{name}.damaged");
    if recall(home, &aside).as_ref() == Some(&contents) {
        return;
    }
    // The error's own words may quote a secret.
    let (line, column) = (error.line(), error.column());
    let damage = format!("{name} is damaged at line {line}, column {column}");
    match replace(&home.state.join(&aside), &contents) {
        Ok(()) => tracing::warn!("{damage}, and is kept as {aside}"),
        Err(error) => tracing::warn!("{damage}: {error:#}"),
    }
}

/// Writes state that the broker can do without, and so does not wait for the disk.
pub fn remember(home: &Home, name: &str, json: &str) {
    if let Err(error) = write_whole(&home.state.join(name), json.as_bytes(), false) {
        tracing::warn!("{error:#}");
    }
}

/// Adds to the end of such state.
pub fn append(home: &Home, name: &str, json: &str) {
    let path = home.state.join(name);
    match File::options().append(true).open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => remember(home, name, json),
        file => {
            if let Err(error) = file.and_then(|mut file| file.write_all(json.as_bytes())) {
                tracing::warn!("can't write {}: {error}", path.display());
            }
        }
    }
}
