//! `page_open`.

use std::rc::Rc;

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::json;
use url::Url;

use super::{Scene, effect};
use crate::address;
use crate::bounds::origin_of;
use crate::tab::Tab;

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    url: Option<String>,
    width: Option<u32>,
    height: Option<u32>,
    dark: Option<bool>,
}

pub struct Open {
    url: Url,
    args: Args,
}

/// Finds the address, and has the broker apply the rules for its origin.
pub async fn plan(tab: &Tab, args: Args) -> Result<Open> {
    let fits = |side: &u32| (200..=4000).contains(side);
    ensure!(
        args.width.iter().chain(&args.height).all(fits),
        "`width` and `height` go from 200 to 4000."
    );
    let (bounds, current) = (tab.bounds.borrow().clone(), tab.last_url.borrow().clone());
    let given = args.url.as_deref().unwrap_or_default();
    let (url, standing) =
        address::resolve(&tab.spec.project, &bounds, current.as_ref(), given).await?;
    tab.set_origin(
        &origin_of(url.as_str()).context("it has no origin")?,
        standing,
    );
    Ok(Open { url, args })
}

pub async fn run(tab: &Rc<Tab>, Open { url, args }: Open) -> Result<String> {
    tab.begin_step(&format!("open {}", url.path()));
    let (page, (width, height, dark)) = (tab.open_page().await?, tab.window.get());
    tab.window.set((
        args.width.unwrap_or(width),
        args.height.unwrap_or(height),
        args.dark.unwrap_or(dark),
    ));
    let (width, height, dark) = tab.window.get();
    let size = json!({ "width": width, "height": height, "deviceScaleFactor": 1, "mobile": false });
    page.tell("Emulation.setDeviceMetricsOverride", size);
    let scheme =
        json!({ "name": "prefers-color-scheme", "value": if dark { "dark" } else { "light" } });
    page.tell(
        "Emulation.setEmulatedMedia",
        json!({ "features": [scheme] }),
    );

    let origin = origin_of(url.as_str()).context("it has no origin")?;
    page.state_mut().readable = Some(origin.clone());
    page.state_mut().requests.begin_step();
    // Going to the address that it has would only scroll, if that has a fragment.
    let (method, params) = match url.fragment().is_some() && page.state().url == url.as_str() {
        true => ("Page.reload", json!({})),
        false => ("Page.navigate", json!({ "url": url.as_str() })),
    };
    let (scene, before) = (
        Scene {
            tab,
            page: &page,
            origin: Some(origin),
        },
        page.state().loads,
    );
    let arrives = async {
        let answer = page.send(method, params).await?;
        // A download, or a move within the page, brings no document.
        if method == "Page.reload"
            || answer["loaderId"].is_string() && answer["errorText"] != "net::ERR_ABORTED"
        {
            page.until(|state| state.loads > before && state.url != "about:blank")
                .await;
        }
        Ok(())
    };
    effect::while_loading(&page, arrives).await.flatten()?;
    effect::settle(&scene).await?;
    let _ = scene.run::<()>("forgetStart", json!([])).await;
    let report = effect::report(&scene, Vec::new()).await;
    if page.state().load_error.is_some() {
        bail!(report);
    }
    Ok(report)
}
