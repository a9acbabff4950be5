//! Pictures of a page as it changes.
//!
//! The browser's screencast sends nothing while a page is still, and every frame while it moves. So
//! it runs only while someone waits for a picture, and the next is taken when that is wanted.

use std::time::Duration;

use serde::Deserialize;
use serde_json::json;

use crate::page::{Page, Picture};

#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Size {
    Small,
    Large,
}

impl Size {
    /// The most pixels on a side.
    fn side(self) -> u32 {
        match self {
            Self::Small => 720,
            Self::Large => 2000,
        }
    }

    /// The least time between two pictures.
    pub fn pause(self) -> Duration {
        Duration::from_millis(match self {
            Self::Small => 500,
            Self::Large => 30,
        })
    }
}

/// Waits until the page looks unlike `last`. `None` once it has ended.
pub async fn next(page: &Page, size: Size, last: Option<&Picture>) -> Option<Picture> {
    let _waiting = Waiting::begin(page, size.side());
    let largest = page.state().awaited_sides.iter().copied().max();
    let start = async {
        // A start always brings a picture, also of a page that is still.
        page.tell("Page.stopScreencast", json!({}));
        let how =
            json!({ "format": "jpeg", "quality": 80, "maxWidth": largest, "maxHeight": largest });
        page.insist("Page.startScreencast", how).await;
        std::future::pending().await
    };
    tokio::select! {
        () = start => {}
        () = page.until(|state| state.picture.as_ref().is_some_and(|it| Some(it) != last)) => {}
    }
    let state = page.state();
    state.picture.clone().filter(|_| !state.has_ended)
}

struct Waiting<'a>(&'a Page, u32);

impl<'a> Waiting<'a> {
    fn begin(page: &'a Page, side: u32) -> Self {
        let mut state = page.state_mut();
        state.awaited_sides.push(side);
        state.picture = None;
        Self(page, side)
    }
}

impl Drop for Waiting<'_> {
    fn drop(&mut self) {
        let sides = &mut self.0.state_mut().awaited_sides;
        if let Some(at) = sides.iter().position(|&side| side == self.1) {
            sides.swap_remove(at);
        }
        if sides.is_empty() {
            self.0.tell("Page.stopScreencast", json!({}));
        }
    }
}
