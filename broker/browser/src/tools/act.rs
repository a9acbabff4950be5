//! `page_act`.

use std::path::Path;
use std::time::Duration;

use anyhow::{Context, Result, anyhow, bail, ensure};
use serde::{Deserialize, Serialize};
use serde_json::json;
use tabmux_core::json;
use tabmux_core::text::label;
use tabmux_daemon::projects;
use tokio::time::{Instant, timeout};

use super::input::{self, Point};
use super::{Scene, effect, keys};
use crate::cdp;
use crate::page::{AGENT, only_at};

const MAX_STEPS: usize = 50;
const MAX_TYPED: usize = 2000;
const APPEARS_WITHIN: Duration = Duration::from_secs(10);
const CHOOSER_OPENS_WITHIN: Duration = Duration::from_secs(2);
/// No step starts after this, so that the answer comes before the broker gives the call up.
const ALL_START_WITHIN: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Args {
    steps: Vec<Step>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Step {
    action: Action,
    target: Option<String>,
    text: Option<String>,
    to: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
enum Action {
    Click,
    DoubleClick,
    RightClick,
    Hover,
    Fill,
    Type,
    Press,
    Select,
    Scroll,
    Drag,
    Upload,
    Back,
    Wait,
}

impl Args {
    /// A slip in a later step must not leave the earlier ones done.
    pub fn checked(self) -> Result<Self> {
        ensure!(
            (1..=MAX_STEPS).contains(&self.steps.len()),
            "Give 1 to {MAX_STEPS} steps."
        );
        for (number, step) in (1..).zip(&self.steps) {
            step.check()
                .with_context(|| format!("Nothing was run, because of step {number}"))?;
        }
        Ok(self)
    }
}

impl Step {
    fn check(&self) -> Result<()> {
        use Action::*;
        let (target, text) = (self.target.is_some(), self.text.is_some());
        match self.action {
            Click | DoubleClick | RightClick | Hover => ensure!(target, "it needs `target`."),
            Fill | Select | Upload => ensure!(target && text, "it needs `target` and `text`."),
            Type => ensure!(
                text && self.text().chars().count() <= MAX_TYPED,
                "it needs `text`, of at most {MAX_TYPED} characters. `fill` takes more."
            ),
            Press => drop(keys::press(
                self.text
                    .as_deref()
                    .context("it needs the key as `text`.")?,
            )?),
            Drag => ensure!(target && self.to.is_some(), "it needs `target` and `to`."),
            Scroll | Wait => ensure!(target || text, "it needs `target` or `text`."),
            Back => {}
        }
        ensure!(
            self.to.is_none() || self.action == Drag,
            "only `drag` takes `to`."
        );
        Ok(())
    }

    /// For the person. `name` is that of the element that its target refers to. What is typed is left out.
    fn describe(&self, name: Option<&str>) -> String {
        let action = json!(self.action);
        let is_typed = matches!(self.action, Action::Fill | Action::Type);
        let object = (name.or(self.target.as_deref()))
            .or(self.text.as_deref().filter(|_| !is_typed))
            .unwrap_or_default();
        format!("{} {object}", cdp::text(&action).replace('_', " "))
    }

    fn text(&self) -> &str {
        self.text.as_deref().unwrap_or_default()
    }
}

pub async fn run(scene: &Scene<'_>, Args { steps }: Args) -> Result<String> {
    let (page, began) = (scene.page, Instant::now());
    // Where the agent may not read, `back` still works.
    let targets = Vec::from_iter(steps.iter().map(|step| &step.target));
    let names: Vec<Option<String>> =
        (scene.run("begin", json!([targets])).await).unwrap_or_default();
    for (done, step) in steps.iter().enumerate() {
        let name = names.get(done).and_then(Option::as_deref);
        scene.tab.begin_step(&step.describe(name));
        page.state_mut().requests.begin_step();
        let number = done + 1;
        let attempt = async {
            ensure!(
                began.elapsed() < ALL_START_WITHIN,
                "The call had taken a minute. Send the rest in another."
            );
            perform(scene, step).await
        };
        let (what, why) = match attempt.await {
            Err(why) => ("failed", why),
            Ok(()) => match effect::settle(scene).await {
                Err(why) => ("ran, but its effect is not known", why),
                Ok(()) => continue,
            },
        };
        let before = match done {
            0 => String::new(),
            1 => "Step 1 ran. ".to_owned(),
            _ => format!("Steps 1 to {done} ran. "),
        };
        let after = if number < steps.len() {
            ", and no later one ran"
        } else {
            ""
        };
        let failure = format!("{before}Step {number} {what}{after}: {why:#}");
        // Without a page to read, the report would only repeat why.
        let is_readable = scene.origin().await.is_ok() && !page.state().has_ended;
        bail!(if is_readable {
            effect::report(scene, vec![failure]).await
        } else {
            failure
        });
    }
    let done = match steps.len() {
        1 => "The step ran.".to_owned(),
        all => format!("All {all} steps ran."),
    };
    Ok(effect::report(scene, vec![done]).await)
}

async fn perform(scene: &Scene<'_>, step: &Step) -> Result<()> {
    let (page, target, text) = (scene.page, &step.target, step.text());
    let point = async |needs_enabled: bool| {
        scene
            .run::<Point>("pointAt", json!([target, needs_enabled]))
            .await
    };
    page.state_mut().reply = step.text.clone().filter(|_| step.action == Action::Click);
    match step.action {
        Action::Click => click(scene, "pointAt", target, "left", 1).await,
        Action::DoubleClick => click(scene, "pointAt", target, "left", 2).await,
        Action::RightClick => click(scene, "pointAt", target, "right", 1).await,
        Action::Hover => input::click(page, point(false).await?, "none", 0).await,
        Action::Fill => match scene.run("prepareToFill", json!([target, text])).await? {
            false => Ok(()),
            true if text.is_empty() => input::keys(page, keys::press("Delete")?).await,
            true => page
                .send("Input.insertText", json!({ "text": text }))
                .await
                .map(drop),
        },
        Action::Type => {
            scene.run::<()>("focusOn", json!([target])).await?;
            let typed = text.chars().filter(|&typed| typed != '\r');
            input::keys(page, typed.flat_map(|typed| keys::character(typed, 0))).await
        }
        Action::Press => {
            scene.run::<()>("focusOn", json!([target])).await?;
            input::keys(page, keys::press(text)?).await
        }
        Action::Select => {
            // The list of a `<select>` is the desktop's, and takes no input from here.
            if !scene
                .run::<bool>("selectNatively", json!([target, text]))
                .await?
            {
                click(scene, "pointAt", target, "left", 1).await?;
                effect::settle(scene).await?;
                click(scene, "pointAtOption", &step.text, "left", 1).await?;
            }
            Ok(())
        }
        Action::Scroll => match scene
            .run::<Option<[Point; 2]>>("prepareToScroll", json!([target, step.text]))
            .await?
        {
            Some([at, by]) => input::scroll(page, at, by).await,
            None => Ok(()),
        },
        Action::Drag => {
            scene.run::<()>("check", json!([step.to])).await?;
            // Leaving what it hovered over may move the target.
            input::click(page, point(true).await?, "none", 0).await?;
            input::drag(
                page,
                point(true).await?,
                scene.run("dropPoint", json!([step.to])),
            )
            .await
        }
        Action::Upload => upload(scene, step).await,
        Action::Back => back(scene).await,
        Action::Wait => wait(scene, step).await,
    }
}

/// `finder` is the script's function that finds the point. A click that would land elsewhere is kept from the page.
async fn click(
    scene: &Scene<'_>,
    finder: &str,
    target: &Option<String>,
    button: &str,
    times: u8,
) -> Result<()> {
    for _ in 0..3 {
        let at = scene.run(finder, json!([target, true, true])).await?;
        input::click(scene.page, at, button, times).await?;
        // Asking a page that is being left would wait for the next one.
        if scene.page.state().is_loading || !scene.run("endClick", json!([])).await.unwrap_or(false)
        {
            return Ok(());
        }
    }
    bail!("The target moves away whenever the mouse comes. Nothing was clicked.")
}

async fn upload(scene: &Scene<'_>, step: &Step) -> Result<()> {
    let (page, project) = (scene.page, &scene.tab.spec.project);
    let file = dunce::canonicalize(Path::new(&project.root).join(step.text().trim())).ok();
    let is_its = |file: &&Path| {
        let its = file.parent().and_then(projects::of_folder);
        file.is_file()
            && file.starts_with(&project.root)
            && its.is_some_and(|its| project.owns(&its))
    };
    let file = file.as_deref().filter(is_its).with_context(|| {
        format!(
            "This project has no such file, counted from its root: {}",
            json::text(&label(step.text(), 200))
        )
    })?;
    let mut command = json!({ "files": [file] });
    if scene.run("isFileInput", json!([step.target])).await? {
        let expression = format!(
            "{}{AGENT}.fieldOf({})",
            only_at(&scene.origin().await?),
            json!(step.target)
        );
        command["objectId"] = page
            .send("Runtime.evaluate", json!({ "expression": expression }))
            .await?["result"]["objectId"]
            .take();
    } else {
        page.state_mut().chooser = None;
        click(scene, "pointAt", &step.target, "left", 1).await?;
        let _ = timeout(
            CHOOSER_OPENS_WITHIN,
            page.until(|state| state.chooser.is_some()),
        )
        .await;
        let chooser = page.state_mut().chooser.take();
        command["backendNodeId"] =
            chooser.context("The target was clicked, and opened no file chooser.")?;
    }
    page.send("DOM.setFileInputFiles", command).await.map(drop)
}

async fn back(scene: &Scene<'_>) -> Result<()> {
    let history = scene
        .page
        .send("Page.getNavigationHistory", json!({}))
        .await?;
    let at = history["currentIndex"]
        .as_u64()
        .and_then(|at| at.checked_sub(1));
    let entry = at
        .map(|at| &history["entries"][at as usize])
        .filter(|entry| entry["url"] != "about:blank");
    let entry = json!({ "entryId": entry.context("There is no earlier page.")?["id"] });
    scene.page.state_mut().is_loading = true;
    scene
        .page
        .send("Page.navigateToHistoryEntry", entry)
        .await
        .map(drop)
}

/// Goes on through the page's reloads and redirects.
async fn wait(scene: &Scene<'_>, step: &Step) -> Result<()> {
    let (page, end) = (scene.page, Instant::now() + APPEARS_WITHIN);
    loop {
        effect::await_document(page).await?;
        let (load, left) = (
            page.state().loads,
            end.saturating_duration_since(Instant::now()),
        );
        let found = scene
            .run::<()>(
                "waitFor",
                json!([step.target, step.text, left.as_millis() as u64]),
            )
            .await;
        let has_moved = page.state().is_loading || page.state().loads != load;
        match found {
            Err(_) if has_moved && !left.is_zero() => {}
            found => {
                return found
                    .map_err(|why| anyhow!("After {} s: {why:#}", APPEARS_WITHIN.as_secs()));
            }
        }
    }
}
