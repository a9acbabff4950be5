//! The built-in tools: reading their arguments, and answering them.

use std::rc::Rc;

use serde::Deserialize;
use serde_json::value::RawValue;

use super::advice::{client_status, explain};
use super::tabs::Tabs;
use crate::adapters::{Adapters, State, cellucid};
use crate::json::{self, Args, Loose};
use crate::mcp::builtin::{CLIENT_STATUS, LIST_CLIENT_TOOLS, READ_CLIENT_TOOL};
use crate::mcp::definitions;
use crate::model::{ProviderId, SessionId};
use crate::policy::View;
use crate::router::{Cause, Failure, Provider, Request};
use crate::sentences;
use crate::tool::{Tool, ToolResult};

/// The arguments of `call_client_tool` and `list_client_tools`. A misspelt key is refused, as
/// going on without it would reach another tab, or drop the tool's arguments.
#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Arguments<'a> {
    name: Loose<String>,
    #[serde(borrow)]
    arguments: Option<&'a RawValue>,
    client: Option<&'a RawValue>,
}

impl<'a> Arguments<'a> {
    fn read(args: &'a Args) -> Result<(Self, Option<ProviderId>), &'static str> {
        let read: Self = serde_json::from_str(args.get()).map_err(|_| sentences::BAD_KEY)?;
        let client = read
            .client
            .map(|id| json::parse::<String>(id).ok_or(sentences::BAD_CLIENT))
            .transpose()?;
        Ok((
            read,
            client
                .as_deref()
                .map(str::trim)
                .filter(|id| !id.is_empty())
                .map(ProviderId::from),
        ))
    }
}

/// Whether a tool's own arguments name a tab, as if they could choose where it runs.
pub fn has_stray_client(state: &State, request: &Request) -> bool {
    #[derive(Deserialize)]
    struct Stray {
        client: String,
    }
    let args = request.args.get();
    memchr::memmem::find(args.as_bytes(), b"\"client\"").is_some()
        && serde_json::from_str(args)
            .is_ok_and(|Stray { client }| state.router.provider(&client.trim().into()).is_some())
}

/// The call inside a call to `call_client_tool` or `read_client_tool`.
pub fn unwrap(outer: Request) -> Result<Request, &'static str> {
    let (
        Arguments {
            name, arguments, ..
        },
        client,
    ) = Arguments::read(&outer.args)?;
    // Models sometimes write the object as a string.
    let written = || {
        Args::new(Some(
            serde_json::from_str(&json::parse::<String>(arguments?)?).ok()?,
        ))
    };
    let tool = name.0.ok_or(sentences::BAD_NAME)?;
    Ok(Request {
        tool,
        client,
        args: Args::new(arguments)
            .or_else(written)
            .ok_or(sentences::BAD_ARGUMENTS)?,
        only_reads: outer.tool == READ_CLIENT_TOOL,
        ..outer
    })
}

/// Answers a call to a built-in tool.
pub fn run(
    state: &mut State,
    adapters: &Adapters,
    tabs: &Tabs,
    id: SessionId,
    request: &Request,
) -> ToolResult {
    match &*request.tool {
        CLIENT_STATUS => client_status(state, adapters, tabs, id),
        LIST_CLIENT_TOOLS => match Arguments::read(&request.args) {
            Ok((_, client)) => list_client_tools(state, adapters, id, client),
            Err(sentence) => ToolResult::error(sentence),
        },
        cellucid::STATUS => adapters.cellucid.run_builtin(&state.lend(), id),
        // `call_client_tool` was asked to call itself.
        _ => ToolResult::error(sentences::BAD_NAME),
    }
}

/// What a session has for being in a project, with no tab open: its private tab's tools, and those for comments.
pub fn project_tools<'a>(
    state: &'a State,
    adapters: &'a Adapters,
    id: SessionId,
) -> impl Iterator<Item = &'a Rc<Tool>> {
    let (session, is_off) = (&state.router[id], state.router.policy().hides_comments);
    let has_comments = session.project().is_some() && session.scope.only.is_empty() && !is_off;
    let of_tab = (adapters.browser.tools.iter()).filter(|_| session.scope.private_tab.is_some());
    of_tab.chain(adapters.boxes.tools.iter().filter(move |_| has_comments))
}

fn list_client_tools(
    state: &mut State,
    adapters: &Adapters,
    id: SessionId,
    client: Option<ProviderId>,
) -> ToolResult {
    let list = state.router.list(id);
    // The `tabmux` command also shows what the rules say of each tool.
    let is_command = state.router[id].link.hello.flags.cli;
    let rule = |tab: &Provider, tool: &Tool| {
        is_command.then(|| state.router.policy().action_for(&tab.offer, tool))
    };
    let Some(client) = client else {
        let tools = list.entries.iter().map(|entry| {
            let tab = is_command
                .then(|| state.router.tabs_of(id, &entry.app).next())
                .flatten();
            (
                Some(entry),
                &*entry.tool,
                tab.and_then(|tab| rule(tab, &entry.tool)),
            )
        });
        let is_unlisted =
            |tool: &&Rc<Tool>| list.entries.iter().all(|entry| entry.name != tool.name);
        let private = project_tools(state, adapters, id).filter(is_unlisted);
        return ToolResult::text(&definitions(
            tools.chain(private.map(|tool| (None, &**tool, None))),
        ));
    };
    let tab = state.router.provider(&client);
    let Some((provider, View { app, .. })) =
        tab.and_then(|tab| Some((tab, state.router.view(&state.router[id], tab)?)))
    else {
        return ToolResult::error(&explain(
            state,
            id,
            &Failure {
                cause: Cause::ClientGone,
                in_doubt: false,
            },
            "",
        ));
    };
    let of_app: Vec<_> = list
        .entries
        .iter()
        .filter(|entry| entry.app == app)
        .collect();
    let tools = provider.tools_for(id).iter();
    ToolResult::text(&definitions(tools.map(|tool| {
        (
            of_app
                .iter()
                .copied()
                .find(|entry| entry.tool.name == tool.name),
            &**tool,
            rule(provider, tool),
        )
    })))
}
