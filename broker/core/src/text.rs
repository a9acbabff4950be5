//! Keeping what a page, a dataset or an agent named as plain text.

/// Control characters, line separators, and the marks that reverse the direction of text.
fn is_unprintable(c: char) -> bool {
    c.is_control() || matches!(c, '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line of at most `most` characters.
pub fn label(text: &str, most: usize) -> String {
    let mut chars = text
        .trim()
        .chars()
        .map(|c| if is_unprintable(c) { ' ' } else { c });
    let mut label: String = chars.by_ref().take(most).collect();
    if chars.next().is_some() {
        label.pop();
        label.push('…');
    }
    label
}

/// Shows control characters as escapes, so that a terminal or a log can't obey them.
pub fn printable(text: &str) -> String {
    text.chars()
        .map(|c| {
            if is_unprintable(c) {
                c.escape_default().to_string()
            } else {
                c.to_string()
            }
        })
        .collect()
}

/// Escapes the characters that JSON allows in a string but a terminal would obey.
pub fn printable_json(json: &str) -> String {
    let escape = |c: char| {
        if is_unprintable(c) && c > '~' {
            format!("\\u{:04x}", c as u32)
        } else {
            c.to_string()
        }
    };
    json.chars().map(escape).collect()
}

/// A short hash that is the same in every release.
pub fn digest(parts: &[&str]) -> String {
    let mut hash = sha1_smol::Sha1::new();
    for part in parts {
        hash.update(&(part.len() as u64).to_be_bytes());
        hash.update(part.as_bytes());
    }
    hash.digest().to_string()[..10].to_owned()
}

/// ISO 8601 in UTC, from the time since the Unix epoch.
pub fn timestamp(time: std::time::Duration) -> String {
    format!(
        "{:.3}",
        jiff::Timestamp::from_millisecond(time.as_millis() as i64).unwrap_or_default()
    )
}
