//! Which state folder is this computer's, on Linux.
//!
//! A folder is named after the host, because that is where systemd's `%H` looks.
//! But a name can change, so the folder holds the identity of the computer that uses it, and a new
//! name becomes a link to it. Failing at any of that leaves the name to decide.

use std::os::unix::fs::{DirBuilderExt, MetadataExt, symlink};
use std::path::{Path, PathBuf};
use std::{fs, io};

use rustix::fs::{CWD, RenameFlags, renameat_with};

use super::{check_private, create_private_folder};
use crate::home::{BROKER_LOCK, PAUSED, SERVICE};

/// In a state folder: the identity of the computer that used it last.
const IDENTITY: &str = "computer";
/// In a state folder: the logins of sessions' own tabs.
const SITES: &str = "browser/sites";

pub fn state_folder(root: &Path) -> PathBuf {
    let host = rustix::system::uname();
    let named = root.join(host.nodename().to_string_lossy().replace('/', "_"));
    let Some(computer) = Computer::this(root) else {
        return named;
    };
    if computer.has(&named) {
        named
    } else {
        computer.settle(named)
    }
}

struct Computer<'a> {
    root: &'a Path,
    /// A line with the machine id, which may be empty, and one that tells its sharers apart.
    identity: String,
}

impl<'a> Computer<'a> {
    /// Clones and containers may share a machine id, or have none. No two share the boot, the
    /// namespaces and the start of their first process, and none of those changes under a broker.
    fn this(root: &'a Path) -> Option<Self> {
        let boot = fs::read_to_string("/proc/sys/kernel/random/boot_id").ok()?;
        let (machine, first) = (read("/etc/machine-id"), read("/proc/1/stat"));
        let started = first
            .rsplit(')')
            .next()
            .and_then(|fields| fields.split(' ').nth(20));
        let identity = format!(
            "{}\n{} {} {}\n",
            machine.trim(),
            boot.trim(),
            namespaces(),
            started.unwrap_or_default()
        );
        Some(Self { root, identity })
    }

    fn has(&self, folder: &Path) -> bool {
        read(folder.join(IDENTITY)) == self.identity
    }

    /// Whether a folder was last used under this machine id. `None` if either has none.
    fn has_machine_id_of(&self, folder: &Path) -> Option<bool> {
        let id = |identity: &str| {
            identity
                .lines()
                .next()
                .filter(|id| !id.is_empty())
                .map(str::to_owned)
        };
        Some(id(&read(folder.join(IDENTITY)))? == id(&self.identity)?)
    }

    fn is_anothers(&self, folder: &Path) -> bool {
        self.has_machine_id_of(folder) == Some(false)
    }

    /// Finds the folder and marks it, as is needed once after each boot and each new name.
    fn settle(&self, named: PathBuf) -> PathBuf {
        // Another computer has taken over the name that this one had.
        if self.is_anothers(&named) && fs::read_link(&named).is_ok_and(|to| to.is_relative()) {
            let _ = fs::remove_file(&named);
        }
        let folder = self.earlier_folder(&named).unwrap_or(named.clone());
        if !folder.exists() && create_private_folder(&folder).is_ok() {
            self.inherit(&folder);
        }
        if check_private(&folder).is_ok() && !self.has(&folder) {
            let _ = fs::write(folder.join(IDENTITY), &self.identity);
        }
        let _ = self.redirect(&named, &folder);
        folder
    }

    /// Takes over what was saved under another name before the last boot. That folder may as well be
    /// a clone's, so it is copied from and not shared.
    fn inherit(&self, new: &Path) {
        let own = entries(self.root)
            .into_iter()
            .filter(|old| self.has_machine_id_of(old) == Some(true));
        let marked_at = |old: &PathBuf| {
            fs::metadata(old.join(IDENTITY))
                .ok()
                .map(|file| file.mtime())
        };
        if let Some(old) = own.max_by_key(marked_at) {
            copy_saved(&old, new);
            copy_saved(&old.join(SITES), &new.join(SITES));
        }
    }

    /// The folder that this computer is using under another name.
    fn earlier_folder(&self, named: &Path) -> Option<PathBuf> {
        entries(self.root)
            .into_iter()
            .find(|folder| !is_same(folder, named) && self.has(folder))
    }

    /// Makes `from` a link to the folder beside it. What was there is kept inside that folder.
    fn redirect(&self, from: &Path, to: &Path) -> io::Result<()> {
        if from == to || is_same(from, to) || self.is_anothers(from) || has_broker(from) {
            return Ok(());
        }
        let name = to.file_name().unwrap_or_default();
        let former = to.join(format!("former-{}", crate::random_hex(8)));
        symlink(name, &former)?;
        // In one step where the disk can, so that no shim finds the name missing.
        if renameat_with(CWD, &former, CWD, from, RenameFlags::EXCHANGE).is_err() {
            fs::remove_file(&former)?;
            let _ = fs::rename(from, &former);
            symlink(name, from)?;
        }
        Ok(())
    }
}

/// A clone that has the same machine id may be using the folder of that name.
fn has_broker(folder: &Path) -> bool {
    fs::File::open(folder.join(BROKER_LOCK)).is_ok_and(|lock| lock.try_lock_shared().is_err())
}

/// What decides which ports and which processes this process sees.
fn namespaces() -> String {
    let [net, pid] = ["/proc/self/ns/net", "/proc/self/ns/pid"]
        .map(|link| fs::read_link(link).unwrap_or_default());
    format!("{} {}", net.display(), pid.display())
}

fn read(file: impl AsRef<Path>) -> String {
    fs::read_to_string(file.as_ref()).unwrap_or_default()
}

fn entries(folder: &Path) -> Vec<PathBuf> {
    let found = fs::read_dir(folder).into_iter().flatten().flatten();
    found.map(|entry| entry.path()).collect()
}

fn is_same(a: &Path, b: &Path) -> bool {
    let id = |path| fs::metadata(path).ok().map(|file| (file.dev(), file.ino()));
    id(a).is_some_and(|a| Some(a) == id(b))
}

fn copy_saved(from: &Path, to: &Path) {
    for file in entries(from) {
        let name = file.file_name().unwrap_or_default();
        let is_data = (file.extension()).is_some_and(|kind| kind == "json" || kind == "toml");
        if is_data || name == SERVICE || name == PAUSED {
            let _ = fs::DirBuilder::new().recursive(true).mode(0o700).create(to);
            let _ = fs::copy(&file, to.join(name));
        }
    }
}
