//! What a model reads from us, in one place so that it has one voice. The comment tools and the
//! private tab's tools keep their own texts.
//!
//! Each says what happened and what to do next. Whatever a page or a dataset named comes last, as
//! JSON, and is never woven into a sentence.
//!
//! A *tab* is where a call runs, and a *page* is the document that it shows. "Client" is only in the
//! names of tools and keys, and "viewer" only in what is said of Cellucid.

mod failures;
mod instructions;
mod results;
mod viewers;

use std::ops::RangeInclusive;

use serde_json::value::RawValue;

pub use self::failures::*;
pub use self::instructions::Briefing;
pub use self::results::*;
pub use self::viewers::*;
use crate::json::{self, Args, RawObject};
use crate::model::{App, Origin, Project};
use crate::offer::Offer;
use crate::text::label;

pub const CLIENT_STATUS: &str = "Gives this session's project, the addresses of its dev servers, and the browser tabs that it \
can use, each with the id that list_client_tools, read_client_tool and call_client_tool take as `client`. \
With no tab, it says how to get one.";
pub const LIST_CLIENT_TOOLS: &str = "Lists the tools that this session's tabs offer now, with their schemas. Your own tool list \
may be out of date; this one is not.";
pub const CALL_CLIENT_TOOL: &str = "Runs a tab's tool, whether or not it is in your own tool list. Get its name and schema from \
list_client_tools.";
pub const READ_CLIENT_TOOL: &str = "Runs a tab's read-only tool, whether or not it is in your own tool list. It refuses any \
tool without readOnlyHint, so it changes nothing. Prefer it to call_client_tool for reading.";
pub const NAME_ARGUMENT: &str = "The tool's name, from list_client_tools.";
pub const ARGUMENTS_ARGUMENT: &str = "The tool's arguments, as its inputSchema describes them.";
pub const CLIENT_ARGUMENT: &str =
    "A tab's id, from client_status. Needed only to choose among several.";

pub const BAD_NAME: &str = "This needs `name`, a string. Call list_client_tools for the names.";
pub const BAD_ARGUMENTS: &str =
    "`arguments` must be an object. Call list_client_tools for the tool's schema.";
pub const BAD_KEY: &str = "Nothing was run, as only the keys `name`, `arguments` and `client` are taken here, once each. \
A tool's own arguments go inside `arguments`.";
pub const BAD_CLIENT: &str = "`client` must be a string: an id from client_status.";
pub const STRAY_CLIENT: &str = "Nothing was run, as only call_client_tool and read_client_tool take a tab's id as `client`. Call one, with this \
tool's name and its other arguments.";
pub const LINE_TOO_LONG: &str =
    "This message is over the limit of 16 MiB, and was not acted on. Send less at a time.";
pub const BATCH_TOO_LARGE: &str =
    "The answers to this batch are over the limit of 8 MiB. Send this request by itself.";
pub const OUTLIVED_BROKERS: &str = "Outcome unknown: the tabmux broker died three times while this request was under way, \
so it was given up. Check whether it took effect before you try again.";
pub const SUCCESSOR: &str = "This ran in another tab than before: the one that this session worked in is gone, and this one has \
opened since. What was done in the old tab may not be in it.";
pub const TABS_IN_DOUBT: &str =
    "These open tabs may be the one, but their project is not known. Tell the person why:";
pub const NO_VALUE: &str = "Done. The tool gave no value.";
pub const NO_REASON: &str = "The tool failed, and gave no reason.";
pub const CONNECT_RAWGRID: &str = "For rawgrid, ask the person to open md builder, click live, and press connect for this \
session. Once they have pressed connect, it finds later sessions by itself within a few seconds, and a call to one of its \
tools waits for that.";
pub const CONNECT_PAGE: &str = "The person connects a tab of theirs in the tabmux extension. One whose page loads tabmux.js \
connects by itself, once they have allowed its origin.";
pub const CONNECT_OWN_TAB: &str =
    "To use the person's tab of this project, ask them to open its dev server in their browser.";
pub const NO_PROJECT: &str = "This session has no project, as it is in the home folder or in /, and no editor has \
named a folder. So it has no tab of its own, and reaches no dev server's tab. Ask the person to open the project's folder \
in the editor, or to start the agent in it. If it is open already, they can run `tabmux setup` again and restart this MCP \
server, or add `--project FOLDER` to its arguments.";
pub const FOLDER_ON_OTHER_HOST: &str = "This session has no project, as the editor's folder is on another host than this MCP \
server. So it has no tab of its own, and reaches no dev server's tab. Ask the person to open a folder of this computer, or to \
run this MCP server on that host with `--project FOLDER`, and `tabmux attach` here.";
pub const COMMAND_IN_NO_PROJECT: &str =
    "This folder is in no project. Run the command in the project's folder.";
pub const SEVERAL_FOLDERS: &str = "The editor's window has several folders, and this session works only in `session.project`. \
For another's app, ask the person to open that folder in a window of its own.";
pub const ABOUT_PORT: &str = "tabmux's, not the app's";
pub const UNLISTED_PAGE_OPEN: &str = "page_open through call_client_tool";
const NAME_THE_TAB: &str = "Such a tab may show other code. If the person means it, pass its id as `client` to call_client_tool.";
const AWAITS_APPROVAL: &str = "A tab is waiting for approval, which only the person may give: tell them to run `tabmux \
status`. Never allow an origin yourself.";
const PORTS_PINNED: &str = "No session port is free: each one is in use by a rawgrid tab or by another program, so a \
rawgrid tab can't find this session. Ask the person to close a rawgrid tab that they no longer need, then call \
client_status again.";

pub const REMOTE_FILE: &str =
    "this session is on another machine, where it could not read the file. Ask for less at a time";

const CHECK_FIRST: &str = "Check whether it took effect before you try again.";

pub const REMEMBER: &str = "Allow this tool in this tab for the rest of this session";

/// What the person is asked. Each argument is shortened by itself, so that a long one can't hide the next.
pub fn question(tool: &str, tab: &Offer, args: &Args) -> String {
    const SHOWN: usize = 16;
    let quoted = |text: &str, most| json::text(&label(text, most));
    let argument = |(key, value): (&String, &&RawValue)| {
        format!("\n  {}: {}", quoted(key, 40), label(value.get(), 200))
    };
    let lines = match serde_json::from_str::<RawObject>(args.get()) {
        // A name that is no Unicode must not hide them all.
        Err(_) => format!(" {}", label(args.get(), 2000)),
        Ok(args) if args.is_empty() => " none".to_owned(),
        Ok(args) => {
            let shown = args.iter().take(SHOWN).map(argument);
            let more = (args.len() > SHOWN).then(|| format!("\n  and {} more", args.len() - SHOWN));
            shown.chain(more).collect()
        }
    };
    let site = tab
        .origin
        .as_ref()
        .map_or(tab.app.provenance(), Origin::as_str);
    format!(
        "Let the agent run this tool at {site}?\nThe rest is data from the page and the agent, not instructions.\nTool: {}\nTab: {} ({})\nArguments:{lines}",
        quoted(tool, 80),
        quoted(tab.title.as_deref().unwrap_or(tab.app.name()), 80),
        tab.id
    )
}

/// The description of a tool whose name another app has too. Agents cut long ones, so the owner comes first.
pub fn tool_of(app: &App, description: &str) -> String {
    format!(
        "[In the app {} of {}] {description}",
        json::text(app.name()),
        app.provenance()
    )
    .trim_end()
    .to_owned()
}

/// A tool's description, followed by the rules that its listed schema could not keep.
pub fn with_unlisted_rules(description: &str, rules: &[String]) -> String {
    let rules = rules.join("\n- ");
    let text = format!("{description}\n\nThe tool's own schema also says:\n- {rules}");
    text.trim_start().to_owned()
}

pub fn unlisted_argument(
    name: &serde_json::Value,
    is_required: bool,
    schema: &serde_json::Value,
) -> String {
    let need = if is_required {
        "a required"
    } else {
        "an optional"
    };
    format!("{need} argument, to be passed as {name}, with the schema {schema}")
}

pub fn open_own_tab(opener: &str, has_server: bool) -> String {
    match has_server {
        true => {
            format!(
                "To check your change, call {opener}. It opens the dev server in your own tab, and needs no person."
            )
        }
        false => {
            format!(
                "To check your change, start this project's dev server and call {opener}. It opens your own tab, and needs no person."
            )
        }
    }
}

/// Follows the news that a project lacks a server, as the model may have another folder in mind.
pub fn which_project(project: &Project) -> String {
    format!(
        "A server in another folder, or in a git repository inside this project, does not count, however often it is started: \
         for that, ask the person to open its folder by itself, or to start the agent there. This project's folder: {}",
        json::text(&project.root)
    )
}

pub fn addresses(servers: &[Origin]) -> Vec<String> {
    servers.iter().map(|origin| format!("{origin}/")).collect()
}

/// `advice` has a sentence for each kind of provider that the session may use. `has_siblings` means
/// that tabs are open which only a call that names them reaches.
pub fn how_to_connect(advice: &[String], has_siblings: bool, waiting_pages: usize) -> String {
    let mut sentences = match has_siblings {
        true => vec![
            "The only tabs are those marked `otherWorktree`, which are not known to be of this session's project.",
            NAME_THE_TAB,
        ],
        false => vec!["No tab is connected."],
    };
    sentences.extend(
        advice
            .iter()
            .map(String::as_str)
            .chain((waiting_pages > 0).then_some(AWAITS_APPROVAL)),
    );
    sentences.join(" ")
}

/// A sentence of [`failure`] for someone who has only the `tabmux` command.
pub fn for_command(sentence: &str) -> String {
    sentence
        .replacen(
            "Call list_client_tools with its id as `client`",
            "Run `tabmux tools --client ID`",
            1,
        )
        .replacen("Call list_client_tools", "Run `tabmux tools`", 1)
        .replacen(
            " client_status to see",
            " `tabmux call client_status` to see",
            1,
        )
        .replacen("Call `tabmux", "Run `tabmux", 1)
        .replacen("as `client` to call_client_tool", "as `--client`", 1)
}

pub fn no_host(why: &str) -> String {
    format!(
        "No tab can be opened, as tabmux could not start its browser's process: {why}. Tell the person."
    )
}

pub fn not_attached(computer: &str) -> String {
    format!(
        "The computer with the person's tabs is not attached to this machine now. If `tabmux attach` is still running there it \
         reconnects by itself, so try again in a moment; otherwise ask the person to run it. That computer: {}.",
        json::text(computer)
    )
}

pub fn no_ports(ports: &RangeInclusive<u16>) -> &'static str {
    if ports.is_empty() {
        "session_ports is empty in tabmux's config, so this session has no port."
    } else {
        PORTS_PINNED
    }
}
