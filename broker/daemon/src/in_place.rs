//! Writing a TOML or JSON file, such as one that is the person's. It stays the same file, and so keeps its owner,
//! its hard links and its attributes, and nothing is put beside it.

use std::fs::{self, File};
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use anyhow::{Context, Result, ensure};
use tabmux_proto::os::create_private_folder;

use crate::store;

/// Writes through a symbolic link. A new file is private.
pub fn write(path: &Path, text: &str) -> Result<()> {
    let written = match fs::metadata(path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => create(&store::target(path), text),
        _ => overwrite(path, text),
    };
    written.with_context(|| format!("can't write {}", path.display()))
}

/// Spaces at the end mean nothing in either format. They let the file grow before the one write that
/// changes it, and shrink after it, so that it is whole if the disk is full or the process is killed.
fn overwrite(path: &Path, text: &str) -> Result<()> {
    // Root could write to it all the same.
    ensure!(
        !fs::metadata(path)?.permissions().readonly(),
        "it is read-only"
    );
    let mut file = File::options().read(true).write(true).open(path)?;
    let mut old = Vec::new();
    file.read_to_end(&mut old)?;
    let mut padded = text.as_bytes().to_vec();
    padded.resize(text.len().max(old.len()), b' ');
    let written = file
        .write_all(&vec![b' '; padded.len() - old.len()])
        // A network disk says only now that it is full.
        .and_then(|()| file.sync_data())
        .and_then(|()| fill(&mut file, &padded, text.len()));
    if written.is_err() {
        let _ = fill(&mut file, &old, old.len());
    }
    Ok(written?)
}

fn fill(file: &mut File, bytes: &[u8], length: usize) -> io::Result<()> {
    file.rewind()?;
    file.write_all(bytes)?;
    file.set_len(length as u64)?;
    file.sync_all()
}

fn create(path: &Path, text: &str) -> Result<()> {
    let new: Vec<_> = path.ancestors().take_while(|path| !path.exists()).collect();
    create_private_folder(path.parent().context("it has no folder")?)?;
    let mut options = File::options();
    #[cfg(unix)]
    std::os::unix::fs::OpenOptionsExt::mode(&mut options, 0o600);
    let mut file = options.write(true).create_new(true).open(path)?;
    new.into_iter().rev().for_each(give_to_folders_owner);
    fill(&mut file, text.as_bytes(), text.len()).inspect_err(|_| _ = fs::remove_file(path))?;
    Ok(())
}

/// What is private to root, as under `sudo`, would lock the person out. For anyone else this does nothing.
#[cfg(unix)]
fn give_to_folders_owner(path: &Path) {
    use std::os::unix::fs::{MetadataExt, lchown};

    if let Some(Ok(folder)) = path.parent().map(fs::metadata) {
        let _ = lchown(path, Some(folder.uid()), Some(folder.gid()));
    }
}

/// A new file inherits its folder's access list.
#[cfg(windows)]
fn give_to_folders_owner(_: &Path) {}
