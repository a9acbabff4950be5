//! `tabmux browser`: the headless browser that holds each session's own tab.

use std::path::PathBuf;

use anyhow::{Context, Result};
use tabmux_browser::site_data;
use tabmux_core::adapters::browser::Request;
use tabmux_core::text::printable;
use tabmux_daemon::{browser, projects};
use tabmux_proto::home::Home;

use crate::print::say;

#[derive(clap::Subcommand)]
pub enum Action {
    /// Close a project's tabs, and forget their cookies and storage
    Clear {
        /// A folder of the project; by default, this one
        folder: Option<PathBuf>,
    },
    /// What a broker runs to get the browser's host.
    #[command(hide = true)]
    Serve,
}

pub fn run(home: Home, action: Action) -> Result<()> {
    let Action::Clear { folder } = action else {
        return tabmux_browser::serve(home);
    };
    let folder = std::path::absolute(folder.unwrap_or(".".into()))?;
    let project = projects::of_folder(&folder)
        .with_context(|| format!("{} is in no project", folder.display()))?;
    browser::ask(&home, &Request::Clear(project.clone()))?;
    site_data::forget(&browser::folder(&home), &project)?;
    say(format!(
        "Cleared the cookies and storage of {}.",
        printable(&project.root)
    ));
    Ok(())
}
