//! What a claiming tab may ask about its session's folder. rawgrid's protocol and the hub's share these messages.

use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

use crate::json::Loose;

/// Nothing longer can name a file or be its first line, so such a request just finds nothing.
const MAX_TEXT: usize = 4096;

pub const NOT_CALLED: &str =
    "This page may read a session's files once that session has called one of its tools.";
pub const OTHER_PROJECT: &str = "This page may read files only in the project that it is served from, and this session works in another.";

/// A folder in which a session's claiming tab may be allowed to read.
#[derive(Debug)]
pub struct Readable {
    pub path: String,
    /// The person named it, or was in it. Desktop agents start their servers wherever they like.
    pub is_chosen: bool,
}

/// A request, and the id that its answer repeats.
pub enum FileRequest {
    Locate(Locate),
    ReadImage(ReadImage),
}

/// `locate`: a browser knows a document's name and text, but not its path.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Locate {
    pub id: Option<Box<RawValue>>,
    pub name: Text,
    pub first_line: Text,
    pub hint: Text,
}

/// `read-image`.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct ReadImage {
    pub id: Option<Box<RawValue>>,
    pub path: Text,
    pub include_data: Loose<bool>,
}

/// A string, unless it is missing or too long.
#[derive(Deserialize)]
#[serde(from = "Loose<String>")]
pub struct Text(pub Option<String>);

impl From<Loose<String>> for Text {
    fn from(given: Loose<String>) -> Self {
        Self(given.0.filter(|text| text.len() <= MAX_TEXT))
    }
}

/// The answer to a [`FileRequest`].
#[derive(Serialize)]
#[serde(tag = "type")]
pub enum FileAnswer {
    #[serde(rename = "located")]
    Located {
        id: Option<Box<RawValue>>,
        path: Option<String>,
        candidates: Vec<String>,
        /// Set if the session has no folder to look in.
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<&'static str>,
    },
    #[serde(rename = "image")]
    Image {
        id: Option<Box<RawValue>>,
        ok: bool,
        #[serde(flatten)]
        image: Option<Image>,
        #[serde(skip_serializing_if = "Option::is_none")]
        reason: Option<&'static str>,
        #[serde(skip_serializing_if = "Option::is_none")]
        message: Option<&'static str>,
    },
}

/// A picture that was found. `data` is base64.
#[derive(Serialize)]
pub struct Image {
    pub path: String,
    pub mime: &'static str,
    pub size: u64,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub data: Option<String>,
}

impl FileRequest {
    /// Requests wait their turn, so none may hold on to much.
    pub(crate) fn bounded(mut self) -> Self {
        let (Self::Locate(Locate { id, .. }) | Self::ReadImage(ReadImage { id, .. })) = &mut self;
        id.take_if(|id| id.get().len() > MAX_TEXT);
        self
    }
}
