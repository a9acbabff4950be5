//! The pause is a file, so it holds for every broker, and can be set without one. There is one in the
//! state folder and one beside the config, and either is enough, as either folder may go away.

use std::path::PathBuf;

use anyhow::Result;
use tabmux_proto::home::{Home, PAUSED};

use crate::{config, in_place, store};

fn files(home: &Home) -> [PathBuf; 2] {
    // Computers that share a home share the config's folder, and each has a pause of its own.
    let computer = home.state.file_name().unwrap_or_default().display();
    [
        home.state.join(PAUSED),
        home.config.with_file_name(format!("{PAUSED}-{computer}")),
    ]
}

/// A file that can't be looked for counts as there.
pub fn is_on(home: &Home) -> bool {
    files(home)
        .iter()
        .any(|file| file.try_exists().unwrap_or(true))
}

/// A running broker takes it up when it reloads its policy. This blocks.
pub fn set(home: &Home, is_on: bool) -> Result<()> {
    let _alone = store::lock(home, config::LOCK)?;
    if is_on {
        let [first, second] = write_both(home);
        return first.or(second);
    }
    Ok(files(home)
        .iter()
        .try_for_each(|file| store::remove(file))?)
}

/// Writes the second file of a pause that has only one. This blocks.
pub fn complete(home: &Home) -> Result<()> {
    let has_one = || files(home).iter().filter(|file| file.exists()).count() == 1;
    if !has_one() {
        return Ok(());
    }
    let _alone = store::lock(home, config::LOCK)?;
    // It may have been a `resume` that was half done.
    match has_one() {
        true => write_both(home).into_iter().collect(),
        false => Ok(()),
    }
}

fn write_both(home: &Home) -> [Result<()>; 2] {
    files(home).map(|file| in_place::write(&file, ""))
}
