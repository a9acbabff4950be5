//! The browser's own mouse and keyboard.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::page::Page;

/// Libraries begin a drag only once the mouse has moved a little, and follow it from there.
const MOVES_IN_A_DRAG: u8 = 8;

/// In the window.
#[derive(Clone, Copy, Deserialize)]
pub struct Point {
    pub x: f64,
    pub y: f64,
}

/// Sends the events together, as the browser holds a move back until the next frame unless another follows.
async fn dispatch(
    page: &Page,
    method: &str,
    events: impl IntoIterator<Item = Value>,
) -> Result<()> {
    let mut events = Vec::from_iter(events);
    let Some(last) = events.pop() else {
        return Ok(());
    };
    events
        .into_iter()
        .for_each(|event| page.tell(method, event));
    page.send(method, last).await.map(drop)
}

fn mouse(kind: &str, Point { x, y }: Point, button: &str, count: u8) -> Value {
    json!({ "type": kind, "x": x, "y": y, "button": button, "clickCount": count })
}

pub async fn click(page: &Page, at: Point, button: &str, times: u8) -> Result<()> {
    let click =
        |count| ["mousePressed", "mouseReleased"].map(|kind| mouse(kind, at, button, count));
    let events = [mouse("mouseMoved", at, "none", 0)]
        .into_iter()
        .chain((1..=times).flat_map(click));
    dispatch(page, "Input.dispatchMouseEvent", events).await
}

pub async fn scroll(page: &Page, at: Point, by: Point) -> Result<()> {
    let wheel =
        json!({ "type": "mouseWheel", "x": at.x, "y": at.y, "deltaX": by.x, "deltaY": by.y });
    dispatch(page, "Input.dispatchMouseEvent", [wheel]).await
}

pub async fn keys(page: &Page, events: impl IntoIterator<Item = Value>) -> Result<()> {
    dispatch(page, "Input.dispatchKeyEvent", events).await
}

/// `to` is asked once the drag has begun, as that may move the page's parts.
pub async fn drag(page: &Page, from: Point, to: impl Future<Output = Result<Point>>) -> Result<()> {
    let send = |event| dispatch(page, "Input.dispatchMouseEvent", [event]);
    // The browser would hand a drag of HTML's own kind to the desktop.
    page.tell("Input.setInterceptDrags", json!({ "enabled": true }));
    page.state_mut().dragged = None;
    send(mouse("mouseMoved", from, "none", 0)).await?;
    send(mouse("mousePressed", from, "left", 1)).await?;
    let from = Point {
        x: from.x + 6.0,
        y: from.y + 6.0,
    };
    send(mouse("mouseMoved", from, "left", 0)).await?;
    let found = to.await;
    let to = *found.as_ref().unwrap_or(&from);
    for step in 1..=MOVES_IN_A_DRAG {
        let part = f64::from(step) / f64::from(MOVES_IN_A_DRAG);
        let (x, y) = (
            from.x + (to.x - from.x) * part,
            from.y + (to.y - from.y) * part,
        );
        send(mouse("mouseMoved", Point { x, y }, "left", 0)).await?;
    }
    let dragged = page.state_mut().dragged.take();
    if let Some(data) = dragged {
        let last = if found.is_ok() { "drop" } else { "dragCancel" };
        for kind in ["dragEnter", "dragOver", last] {
            page.send(
                "Input.dispatchDragEvent",
                json!({ "type": kind, "x": to.x, "y": to.y, "data": data }),
            )
            .await?;
        }
    }
    send(mouse("mouseReleased", to, "left", 1)).await?;
    found.map(drop)
}
