//! Reading and writing JSON. Payloads stay text, so that unknown fields, key order and big integers survive.

use std::fmt;
use std::rc::Rc;

use bytes::Bytes;
use indexmap::IndexMap;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Deserializer, Serialize};
use serde_json::value::RawValue;

pub use self::salvage::salvage;
pub use self::tagged::{misfit, tagged};

mod salvage;
mod tagged;

/// Up to this many bytes, even the worst message or result is dealt with in a few milliseconds.
pub const QUICK: usize = 64 << 10;

/// An object whose values are still text.
pub type RawObject<'a> = IndexMap<String, &'a RawValue>;

/// A member that counts as missing when it is of the wrong type, as peers are sloppy with optional ones.
pub struct Loose<T>(pub Option<T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Loose<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Ok(Self(Option::deserialize(deserializer)?.and_then(parse)))
    }
}

impl Loose<bool> {
    pub fn is_true(&self) -> bool {
        self.0 == Some(true)
    }
}

/// For a member whose null must be told from its absence.
pub fn present<'a, D: Deserializer<'a>>(member: D) -> Result<Option<&'a RawValue>, D::Error> {
    Deserialize::deserialize(member).map(Some)
}

/// A call's arguments: a JSON object, as the agent wrote it. The log shows only its size.
#[derive(Clone, Serialize)]
pub struct Args(Rc<RawValue>);

impl Args {
    /// They may be missing, but may not be anything but an object.
    pub fn new(given: Option<&RawValue>) -> Option<Self> {
        let given = given.map_or_else(|| raw(&RawObject::new()), RawValue::to_owned);
        is_object(&given).then(|| Self(given.into()))
    }

    pub fn get(&self) -> &str {
        self.0.get()
    }
}

impl fmt::Debug for Args {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "<{} bytes>", self.get().len())
    }
}

/// Something that must stay out of the log.
#[derive(Clone, PartialEq)]
pub struct Private<T>(pub T);

impl<T> fmt::Debug for Private<T> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("..")
    }
}

/// The value as a `T`, if it is one.
pub fn parse<'a, T: Deserialize<'a>>(value: &'a RawValue) -> Option<T> {
    serde_json::from_str(value.get()).ok()
}

/// The field `key`, if it is there and is a `T`.
pub fn field<'a, T: Deserialize<'a>>(object: &RawObject<'a>, key: &str) -> Option<T> {
    parse(object.get(key)?)
}

/// The field `key`, unless it is missing or null.
pub fn given<'a>(object: &RawObject<'a>, key: &str) -> Option<&'a RawValue> {
    object
        .get(key)
        .copied()
        .filter(|value| value.get() != "null")
}

pub fn is_object(value: &RawValue) -> bool {
    value.get().starts_with('{')
}

pub fn is_string(value: &RawValue) -> bool {
    value.get().starts_with('"')
}

/// One of our own values as JSON. `text` and `bytes` give the same in other types.
pub fn raw(value: &(impl Serialize + ?Sized)) -> Box<RawValue> {
    serde_json::value::to_raw_value(value)
        .expect("our types have string keys and so always serialize")
}

pub fn text(value: &(impl Serialize + ?Sized)) -> String {
    Box::<str>::from(raw(value)).into()
}

pub fn bytes(value: &(impl Serialize + ?Sized)) -> Vec<u8> {
    text(value).into_bytes()
}

/// Parses a file's contents, and fails if they are damaged.
pub type Parser<'a> = &'a mut dyn FnMut(&[u8]) -> serde_json::Result<()>;

/// Gives a parser the file of this name in the state folder, if there is one.
pub type Files<'a> = &'a dyn Fn(&str, Parser);

/// Reads a file in the state folder. One that is missing or damaged gives the default value.
pub fn stored<T: DeserializeOwned + Default>(files: Files, name: &str) -> T {
    let mut value = T::default();
    files(name, &mut |contents| {
        value = serde_json::from_slice(contents)?;
        Ok(())
    });
    value
}

/// The part of `whole` that `part` was parsed from, without a copy.
pub fn slice(whole: &Bytes, part: &RawValue) -> Bytes {
    whole.slice_ref(part.get().as_bytes())
}

/// Replaces each escaped lone surrogate with U+FFFD. JavaScript makes one whenever it cuts a string
/// inside an emoji, and strict parsers, ours among them, would refuse the whole message.
pub fn mend_surrogates(json: Bytes) -> Bytes {
    let unit = |at: usize| {
        let digits = json.get(at..at + 6)?.strip_prefix(b"\\u")?;
        u16::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()
    };
    let mut mended: Option<Vec<u8>> = None;
    let mut next = 0;
    for at in memchr::memmem::find_iter(&json, b"\\u") {
        if at < next
            || json[..at]
                .iter()
                .rev()
                .take_while(|&&byte| byte == b'\\')
                .count()
                % 2
                == 1
        {
            continue;
        }
        match (unit(at), unit(at + 6)) {
            (Some(0xD800..=0xDBFF), Some(0xDC00..=0xDFFF)) => next = at + 12,
            (Some(0xD800..=0xDFFF), _) => {
                mended.get_or_insert_with(|| json.to_vec())[at + 2..at + 6]
                    .copy_from_slice(b"fffd");
            }
            _ => {}
        }
    }
    mended.map_or(json, Bytes::from)
}

/// Makes valid JSON one line. A raw line break can only stand between tokens.
pub fn flatten(json: &mut [u8]) {
    let mut from = 0;
    while let Some(found) = memchr::memchr2(b'\n', b'\r', &json[from..]) {
        from += found;
        json[from] = b' ';
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_lone_surrogates_are_replaced() {
        for (sent, read) in [
            (r#""\ud83d""#, "\u{fffd}"),
            (r#""\uDE00\ud83d\ude00\ud83d\u0041""#, "\u{fffd}😀\u{fffd}A"),
            (r#""\\ud83d""#, r"\ud83d"),
            (r#""\\\ud83d\\ude00""#, "\\\u{fffd}\\ude00"),
        ] {
            let mended = mend_surrogates(Bytes::from(sent));
            assert_eq!(serde_json::from_slice::<String>(&mended).unwrap(), read);
        }
    }
}
