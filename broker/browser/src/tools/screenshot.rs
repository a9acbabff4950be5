//! `page_screenshot`.

use anyhow::Result;
use serde::Deserialize;
use serde_json::{Value, json};

use super::Scene;

/// Models take no longer side than this in a conversation with many pictures.
const MAX_SIDE: f64 = 2000.0;
/// Text that is made smaller than this can't be read.
const MIN_SCALE: f64 = 0.5;
/// In base64. A larger PNG is a photograph, for which JPEG does as well.
const MAX_PNG: usize = 1 << 20;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    target: Option<String>,
    full_page: Option<bool>,
}

/// In CSS pixels, from the top left of the document.
#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Area {
    x: f64,
    y: f64,
    width: f64,
    height: f64,
    is_in_window: bool,
}

/// Gives the result's blocks.
pub async fn run(scene: &Scene<'_>, Args { target, full_page }: Args) -> Result<Vec<Value>> {
    let area: Area = scene.run("areaOf", json!([target, full_page])).await?;
    let [width, height] =
        [area.width, area.height].map(|side| side.clamp(1.0, MAX_SIDE / MIN_SCALE));
    let scale = (MAX_SIDE / width.max(height)).min(1.0);
    let clip =
        json!({ "x": area.x, "y": area.y, "width": width, "height": height, "scale": scale });
    let capture = async |format| {
        let command = json!({ "format": format, "quality": 80, "clip": clip, "captureBeyondViewport": !area.is_in_window, "optimizeForSpeed": true });
        let data = scene.page.send("Page.captureScreenshot", command).await?["data"].take();
        Ok::<_, anyhow::Error>(
            json!({ "type": "image", "mimeType": format!("image/{format}"), "data": data }),
        )
    };
    let load = scene.page.state().loads;
    let mut picture = capture("png").await?;
    if picture["data"]
        .as_str()
        .is_some_and(|data| data.len() > MAX_PNG)
    {
        picture = capture("jpeg").await?;
    }
    // The new page may be one that the agent must not see.
    anyhow::ensure!(
        scene.page.state().loads == load,
        "The page navigated meanwhile. Try again."
    );
    let mut blocks = vec![picture];
    if width < area.width || height < area.height {
        let text = format!(
            "This is the first {width} by {height} px of {} by {}. Pass a `target` to see another part.",
            area.width, area.height
        );
        blocks.push(json!({ "type": "text", "text": text }));
    }
    Ok(blocks)
}
