//! Taking an edit back byte for byte. An editor can't, as it does not know whether the file or the
//! list of servers was there before, nor how it was laid out.

use std::path::Path;

use serde::{Deserialize, Serialize};
use tabmux_core::json;
use tabmux_core::text::digest;
use tabmux_daemon::store;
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

fn name(file: &Path) -> String {
    format!("setup-{}.json", digest(&[&file.to_string_lossy()]))
}

pub fn remember(home: &Home, file: &Path, before: Option<&str>, edited: &str) {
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
pub fn recall(home: &Home, file: &Path, text: &str) -> Option<Option<String>> {
    let undo = store::load::<Option<Undo>>(home, &name(file))?;
    let (head, tail) = (
        text.get(..undo.head)?,
        text.get(text.len().checked_sub(undo.tail)?..)?,
    );
    (undo.edited == digest(&[text]))
        .then(|| undo.middle.map(|middle| [head, &middle, tail].concat()))
}

pub fn forget(home: &Home, file: &Path) {
    let _ = store::remove(&home.state.join(name(file)));
}
