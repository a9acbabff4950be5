//! Taking an edit back byte for byte. An editor can't, as it does not know whether the file or the
//! list of servers was there before, nor how it was laid out.

use std::path::Path;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use tabmux_core::json;
use tabmux_core::text::digest;
use tabmux_daemon::{in_place, store};
use tabmux_proto::home::Home;

/// What stood between the ends that an edit left alone. If the edit laid other servers out anew,
/// that includes them and their secrets, so it is kept privately and only while it is needed.
#[derive(Serialize, Deserialize)]
struct Undo {
    /// A digest of the edited text.
    edited: String,
    head: usize,
    tail: usize,
    /// `None` if there was no file.
    middle: Option<String>,
}

/// Saves `edited`. If that takes out what is ours and nothing else has changed, the file is put back as it was.
pub fn write(home: &Home, file: &Path, edited: &str, had_ours: bool, has_ours: bool) -> Result<()> {
    let before = store::read(file)?;
    let original = match had_ours {
        true => recall(home, file, before.as_deref().unwrap_or_default()),
        false => Some(before),
    };
    match (has_ours, &original) {
        (false, Some(Some(original))) => in_place::write(file, original)?,
        (false, Some(None)) if !file.is_symlink() => store::remove(file)?,
        _ => in_place::write(file, edited)?,
    }
    match original.filter(|_| has_ours) {
        Some(original) => remember(home, file, original.as_deref(), edited),
        None => forget(home, file),
    }
    Ok(())
}

fn name(file: &Path) -> String {
    format!("setup-{}.json", digest(&[&file.to_string_lossy()]))
}

fn remember(home: &Home, file: &Path, before: Option<&str>, edited: &str) {
    fn shared(a: impl Iterator<Item = char>, b: impl Iterator<Item = char>) -> usize {
        a.zip(b)
            .take_while(|(a, b)| a == b)
            .map(|(a, _)| a.len_utf8())
            .sum()
    }
    let old = before.unwrap_or_default();
    let head = shared(old.chars(), edited.chars());
    let tail = shared(old[head..].chars().rev(), edited[head..].chars().rev());
    let undo = Undo {
        edited: digest(&[edited]),
        head,
        tail,
        middle: before.map(|old| old[head..old.len() - tail].to_owned()),
    };
    store::remember(home, &name(file), &json::text(&undo));
}

/// What the file was before our entry was added, if nothing else has changed it since.
fn recall(home: &Home, file: &Path, text: &str) -> Option<Option<String>> {
    let undo = store::load::<Option<Undo>>(home, &name(file))?;
    let (head, tail) = (
        text.get(..undo.head)?,
        text.get(text.len().checked_sub(undo.tail)?..)?,
    );
    (undo.edited == digest(&[text]))
        .then(|| undo.middle.map(|middle| [head, &middle, tail].concat()))
}

fn forget(home: &Home, file: &Path) {
    let _ = store::remove(&home.state.join(name(file)));
}
