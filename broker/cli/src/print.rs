//! All output goes through here, so that nothing a page or an agent named can drive the terminal.

use std::io::{self, Write};
use std::sync::OnceLock;

use serde::Serialize;
use unicode_width::UnicodeWidthStr;

use tabmux_core::text::{printable, printable_json};

static WHEN_UNREAD: OnceLock<fn()> = OnceLock::new();

/// Keeps line breaks and tabs, and shows every other control character.
pub fn lines(text: &str) -> String {
    let line = |line: &str| {
        line.split('\t')
            .map(printable)
            .collect::<Vec<_>>()
            .join("\t")
    };
    text.replace("\r\n", "\n")
        .split('\n')
        .map(line)
        .collect::<Vec<_>>()
        .join("\n")
}

pub fn say(text: impl AsRef<str>) {
    emit(&lines(text.as_ref()));
}

pub fn json(value: &impl Serialize) {
    emit(&printable_json(
        &serde_json::to_string_pretty(value).expect("our types always serialize"),
    ));
}

pub fn json_line(value: &impl Serialize) {
    emit(&printable_json(&tabmux_core::json::text(value)));
}

/// For a command that must tidy up: this is called when nobody reads any more, in place of exiting.
pub fn when_unread(act: fn()) {
    WHEN_UNREAD.get_or_init(|| act);
}

fn emit(text: &str) {
    // A reader such as `head` has had all that it wanted.
    if writeln!(io::stdout(), "{text}")
        .is_err_and(|error| error.kind() == io::ErrorKind::BrokenPipe)
    {
        match WHEN_UNREAD.get() {
            Some(act) => act(),
            None => std::process::exit(0),
        }
    }
}

/// Leaves out a column that no row fills, and shows a dash in any other empty cell.
pub fn table<const N: usize>(head: [&str; N], rows: impl Iterator<Item = [String; N]>) {
    let rows: Vec<_> = [head.map(String::from)]
        .into_iter()
        .chain(rows.map(|row| row.map(|cell| printable(&cell))))
        .collect();
    let is_filled = |&column: &usize| rows[1..].iter().any(|row| !row[column].is_empty());
    let width = |column: usize| rows.iter().map(|row| row[column].width()).max();
    let columns = Vec::from_iter(
        (0..N)
            .filter(is_filled)
            .map(|it| (it, width(it).unwrap_or(0))),
    );
    for row in &rows {
        let cells = columns.iter().map(|&(column, width)| {
            let cell = if row[column].is_empty() {
                "-"
            } else {
                &row[column]
            };
            format!("{cell}{:1$}", "", width.saturating_sub(cell.width()))
        });
        emit(cells.collect::<Vec<_>>().join("  ").trim_end());
    }
}

/// "1 tab", "2 tabs".
pub fn count(n: usize, noun: &str) -> String {
    format!("{n} {noun}{}", if n == 1 { "" } else { "s" })
}

/// A path with the home folder as `~`.
pub fn short_path(path: &str) -> String {
    let inside = std::env::home_dir().and_then(|home| {
        Some(
            std::path::Path::new(path)
                .strip_prefix(home)
                .ok()?
                .to_owned(),
        )
    });
    inside.map_or_else(
        || path.to_owned(),
        |inside| std::path::Path::new("~").join(inside).display().to_string(),
    )
}
