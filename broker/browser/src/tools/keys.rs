//! The events of a key, by its name.

use anyhow::{Result, bail};
use serde_json::{Value, json};
use tabmux_core::json;
use tabmux_core::text::label;

const ALT: u8 = 1;
const CONTROL: u8 = 2;
const META: u8 = 4;
const SHIFT: u8 = 8;
/// Each key's name and the code that Windows gives it, by which the browser knows what the key does.
const NAMED: [(&str, u32); 15] = [
    ("Backspace", 8),
    ("Tab", 9),
    ("Enter", 13),
    ("Escape", 27),
    ("Space", 32),
    ("PageUp", 33),
    ("PageDown", 34),
    ("End", 35),
    ("Home", 36),
    ("ArrowLeft", 37),
    ("ArrowUp", 38),
    ("ArrowRight", 39),
    ("ArrowDown", 40),
    ("Insert", 45),
    ("Delete", 46),
];

/// The parameters of `Input.dispatchKeyEvent` for a key such as `Enter` or `Control+a`, going down and coming up.
pub fn press(combination: &str) -> Result<[Value; 2]> {
    let combination = combination.trim();
    let (held, name) = match combination.strip_suffix('+') {
        Some(held) => (held, "+"),
        None => combination.rsplit_once('+').unwrap_or(("", combination)),
    };
    let mut modifiers = 0;
    for modifier in held.split('+').map(str::trim).filter(|it| !it.is_empty()) {
        modifiers |= match &*modifier.to_lowercase() {
            "alt" | "option" => ALT,
            "control" | "ctrl" => CONTROL,
            "meta" | "cmd" | "command" => META,
            "shift" => SHIFT,
            _ => bail!(
                "{} is not Alt, Control, Meta or Shift.",
                json::text(&label(modifier, 40))
            ),
        };
    }
    let name = name.trim();
    let is_it = |known: &str| {
        [known, known.trim_start_matches("Arrow")]
            .iter()
            .any(|it| it.eq_ignore_ascii_case(name))
    };
    let function = name
        .strip_prefix(['F', 'f'])
        .and_then(|number| number.parse::<u32>().ok());
    match (
        NAMED.iter().find(|(known, _)| is_it(known)),
        function,
        &*Vec::from_iter(name.chars()),
    ) {
        (Some(("Enter", _)), ..) => Ok(character('\n', modifiers)),
        (Some(("Space", _)), ..) => Ok(character(' ', modifiers)),
        (Some(&(key, code)), ..) => Ok(events(key, key, code, "", modifiers)),
        (_, Some(number @ 1..=12), _) => Ok(events(
            &format!("F{number}"),
            &format!("F{number}"),
            111 + number,
            "",
            modifiers,
        )),
        (.., &[only]) if modifiers & SHIFT != 0 => {
            Ok(character(only.to_ascii_uppercase(), modifiers))
        }
        (.., &[only]) => Ok(character(only, modifiers)),
        _ => bail!(
            "{} is no key. Give one character, F1 to F12 or one of {}.",
            json::text(&label(name, 40)),
            NAMED.map(|(key, _)| key).join(", ")
        ),
    }
}

/// The same for the key that types a character.
pub fn character(typed: char, modifiers: u8) -> [Value; 2] {
    let (text, upper) = (typed.to_string(), typed.to_ascii_uppercase());
    match typed {
        '\n' => events("Enter", "Enter", 13, "\r", modifiers),
        ' ' => events(" ", "Space", 32, " ", modifiers),
        'a'..='z' | 'A'..='Z' => events(
            &text,
            &format!("Key{upper}"),
            upper.into(),
            &text,
            modifiers,
        ),
        '0'..='9' => events(
            &text,
            &format!("Digit{typed}"),
            typed.into(),
            &text,
            modifiers,
        ),
        _ => events(&text, "", 0, &text, modifiers),
    }
}

fn events(key: &str, code: &str, number: u32, text: &str, modifiers: u8) -> [Value; 2] {
    // A shortcut types nothing.
    let text = if modifiers & !SHIFT == 0 { text } else { "" };
    let [mut down, up] = ["keyDown", "keyUp"].map(|kind| json!({ "type": kind, "key": key, "code": code, "windowsVirtualKeyCode": number, "text": text, "modifiers": modifiers }));
    if let Some(command) = editing_command(code, modifiers) {
        down["commands"] = json!([command]);
    }
    [down, up]
}

/// What a shortcut does to text, unless the page handles it. On macOS the system's menus do that, so
/// the browser must be told. An agent seldom knows which system the tab is on, so a Mac's shortcuts
/// and a PC's both work on each.
pub fn editing_command(code: &str, modifiers: u8) -> Option<String> {
    let has_shift = modifiers & SHIFT != 0;
    let command = match (modifiers & !SHIFT, code, has_shift) {
        (CONTROL | META, "KeyA", false) => "selectAll",
        (CONTROL | META, "KeyC", false) => "copy",
        (CONTROL | META, "KeyX", false) => "cut",
        (CONTROL | META, "KeyV", false) => "paste",
        (CONTROL | META, "KeyV", true) => "pasteAndMatchStyle",
        (CONTROL | META, "KeyZ", false) => "undo",
        (CONTROL | META, "KeyZ", true) | (CONTROL, "KeyY", false) => "redo",
        (CONTROL | ALT, "Backspace", false) => "deleteWordBackward",
        (CONTROL | ALT, "Delete", false) => "deleteWordForward",
        (META, "Backspace", false) => "deleteToBeginningOfLine",
        (CONTROL | ALT, "ArrowLeft", _) => "moveWordLeft",
        (CONTROL | ALT, "ArrowRight", _) => "moveWordRight",
        (META, "ArrowLeft", _) => "moveToLeftEndOfLine",
        (META, "ArrowRight", _) => "moveToRightEndOfLine",
        (META, "ArrowUp", _) | (CONTROL, "Home", _) => "moveToBeginningOfDocument",
        (META, "ArrowDown", _) | (CONTROL, "End", _) => "moveToEndOfDocument",
        _ => return None,
    };
    Some(match has_shift && command.starts_with("move") {
        true => format!("{command}AndModifySelection"),
        false => command.to_owned(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_key_is_taken_as_people_write_it() {
        let down = |given| {
            press(given).map(|[down, _]| {
                (
                    down["key"].clone(),
                    down["text"].clone(),
                    down["modifiers"].clone(),
                )
            })
        };
        for (given, key, text, modifiers) in [
            (" enter ", "Enter", "\r", 0),
            ("ctrl + a", "a", "", 2),
            ("Shift+Tab", "Tab", "", 8),
            ("shift+a", "A", "A", 8),
            ("Control++", "+", "", 2),
            ("down", "ArrowDown", "", 0),
            ("f", "f", "f", 0),
        ] {
            assert_eq!(
                down(given).unwrap(),
                (key.into(), text.into(), modifiers.into())
            );
        }
        assert!(down("Hyper+a").is_err() && down("hello").is_err() && down("").is_err());
    }
}
