//! The part of the demo in the person's browser, where each worktree has a board.

use std::collections::HashMap;
use std::io::{self, IsTerminal};
use std::thread;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use serde_json::{Value, json};
use tabmux_proto::home::Home;

use super::{BRANCHES, interruption, show_answer};
use crate::print::say;
use crate::session::Session;
use crate::{open, status};

const PAGE_WITHIN: Duration = Duration::from_secs(20);
const RELOADS_WITHIN: Duration = Duration::from_secs(4);
/// Slow enough for a person to follow on the page.
const BEAT: Duration = Duration::from_millis(900);

/// A call by the session with this index. It can safely be made again, as after a reload.
type Step = (usize, &'static str, Value);

struct Stage<'a> {
    home: &'a Home,
    sessions: &'a mut [Session],
    /// How many steps each tab has been brought through, by its id.
    played: HashMap<String, usize>,
    /// A worktree has had two tabs, between which tabmux does not guess.
    names_tabs: bool,
}

/// The person may do anything to the page, so an error is no failure.
pub fn play(home: &Home, address: &str, sessions: &mut [Session]) -> Result<()> {
    say(format!(
        "\n6. The three worktrees in your own browser, at {address}"
    ));
    if !open::show(address) {
        ensure!(io::stdout().is_terminal(), "No browser could be opened");
        say("   No browser could be opened. Open that address within 20 s to see it.");
    }
    let is_open = || Ok(boards(home)?.iter().all(|tabs| !tabs.is_empty()));
    ensure!(
        comes_true(PAGE_WITHIN, is_open)?,
        "The page did not connect within 20 s"
    );
    let mut stage = Stage {
        home,
        sessions,
        played: HashMap::new(),
        names_tabs: false,
    };
    let steps = steps();
    for count in 1..=steps.len() {
        thread::sleep(BEAT);
        let is_shown = comes_true(RELOADS_WITHIN, || stage.play(&steps[..count]))?;
        ensure!(is_shown, "The page was closed");
    }
    Ok(())
}

fn steps() -> Vec<Step> {
    let cards = [
        (0, "Shorten the landing page", "to do"),
        (1, "Paginate the results", "to do"),
        (2, "Round the tax", "to do"),
        (1, "Highlight the matches", "to do"),
        (2, "Round the tax", "done"),
        (1, "Paginate the results", "done"),
        (0, "Shorten the landing page", "done"),
    ];
    let cards =
        cards.map(|(who, text, state)| (who, "set_card", json!({ "text": text, "state": state })));
    Vec::from_iter(cards.into_iter().chain([(0, "show_next_step", json!({}))]))
}

/// The ids of each worktree's open tabs.
fn boards(home: &Home) -> Result<[Vec<String>; 3]> {
    let tabs = status::fetch(home)?.providers;
    Ok(BRANCHES.map(|branch| {
        let app = format!("board-{branch}");
        let its = tabs.iter().filter(|tab| tab.app == app && tab.connected);
        its.map(|tab| tab.id.clone()).collect()
    }))
}

fn comes_true(within: Duration, mut look: impl FnMut() -> Result<bool>) -> Result<bool> {
    let began = Instant::now();
    while began.elapsed() < within {
        interruption::check()?;
        if look()? {
            return Ok(true);
        }
        thread::sleep(Duration::from_millis(100));
    }
    Ok(false)
}

impl Stage<'_> {
    /// Brings every open copy of the page through these steps, and says whether any shows the last.
    fn play(&mut self, steps: &[Step]) -> Result<bool> {
        let (boards, mut is_shown) = (boards(self.home)?, false);
        for (who, tabs) in boards.into_iter().enumerate() {
            for tab in tabs {
                let from = *self.played.entry(tab.clone()).or_default();
                if self.played.len() > BRANCHES.len() && !self.names_tabs {
                    self.names_tabs = true;
                    say("   The page is open more than once, so each call now names its tab.");
                }
                for (at, step) in steps.iter().enumerate().skip(from) {
                    let is_new = at + 1 == steps.len() && !is_shown;
                    if step.0 == who {
                        if self.call(step, &tab, is_new).is_err() {
                            break;
                        }
                        is_shown |= is_new;
                    }
                    self.played.insert(tab.clone(), at + 1);
                }
            }
        }
        Ok(is_shown)
    }

    /// A step is printed only for the first tab that gets it.
    fn call(&mut self, (who, tool, args): &Step, tab: &str, is_new: bool) -> Result<()> {
        let (session, began) = (&mut self.sessions[*who], Instant::now());
        let answer = match self.names_tabs {
            true => session.call(
                "call_client_tool",
                &json!({ "name": tool, "arguments": args, "client": tab }),
            ),
            false => session.call(tool, args),
        }?;
        ensure!(!answer.is_error, "{}", answer.text);
        if is_new {
            show_answer(BRANCHES[*who], tool, &answer.text, began);
        }
        Ok(())
    }
}
