//! Private tabs: each session's own, in the headless browser that the host process holds.
//!
//! Each has a connection of its own to the host, on which the hub's messages for calls are spoken.

use std::collections::BTreeSet;

use anyhow::Result;
use serde::{Deserialize, Serialize};
use serde_json::json;
use serde_json::value::RawValue;

use super::adapter::Protocol;
use super::context::Context;
use super::hub::{self, HubTab};
use super::message::Message;
use super::page::About;
use crate::model::TabSpec;
use crate::model::{App, Origin, Project, ProviderId, Served, SessionId, SocketId};
use crate::offer::Offer;
use crate::router::{Cause, Event, Leaving, Order, Sign, is_page_tool};
use crate::tool::{self, Tools};

/// This adapter's name.
pub const KIND: &str = "browser";
/// Each takes some 30 MiB.
pub const MAX_TABS: usize = 50;

/// How a connection to the host begins. A host may outlast an upgrade, so only add to this.
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub enum Request {
    /// The rest of the connection is this tab's.
    Tab(TabSpec),
    /// Answered with each tab's [`TabSpec`].
    List,
    /// The rest of the connection is a status page's, after a first answer that is empty.
    Watch,
    /// Close a project's tabs, and forget its cookies and storage.
    Clear(Project),
    Quit,
}

/// What the person has decided by name, as it holds for a tab's next call.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct Bounds {
    pub allowed: BTreeSet<Origin>,
    pub denied: BTreeSet<Origin>,
}

/// The adapter for private tabs.
pub struct Browser {
    /// What every one of them has, and every session that can have one lists.
    pub tools: Tools,
    /// The tabs whose connections are being made.
    opening: BTreeSet<ProviderId>,
}

struct BrowserTab {
    spec: TabSpec,
    tools: Tools,
    calls: HubTab,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Register {
    r#type: String,
    /// Missing until it is about to have a page.
    origin: Option<Origin>,
    /// The name of the page's server, if that is of the tab's own project.
    server: Option<String>,
    client: About,
}

impl Default for Browser {
    fn default() -> Self {
        let definitions: Vec<&RawValue> =
            serde_json::from_str(include_str!("tools.json")).expect("it is our own");
        Self {
            tools: tool::vet(&definitions).0,
            opening: BTreeSet::new(),
        }
    }
}

impl Browser {
    /// Has the session's tab connected, unless it is. Calls wait for it until it has [`opened`](Self::opened).
    pub fn open(&mut self, cx: &mut Context, id: SessionId) {
        let session = &cx.router()[id];
        let (Some(tab), Some(project)) = (&session.scope.private_tab, session.scope.project())
        else {
            return;
        };
        if cx.socket_of(tab).is_none() && self.opening.insert(tab.clone()) {
            let spec = TabSpec {
                id: tab.to_string(),
                project: project.clone(),
                owner: (!session.scope.is_command).then_some((id, session.link.hello.pid)),
            };
            cx.open_private_tab(spec);
            cx.tell(Event::Expect(Sign::LookUpBegan));
        }
    }

    /// The tab has registered, or can't be had for this reason.
    pub fn opened(&mut self, cx: &mut Context, tab: ProviderId, outcome: Result<(), String>) {
        if let Err(why) = outcome {
            let calls = cx.router().callers(..).map(|(call, _)| call);
            for call in
                Vec::from_iter(calls.filter(|&call| cx.router().target_of(call) == Some(&tab)))
            {
                cx.tell(Event::Fail(
                    call,
                    Cause::Said(crate::sentences::no_host(&why)),
                ));
            }
        }
        self.opening.remove(&tab);
        cx.tell(Event::Expect(Sign::LookUpEnded));
    }

    pub fn protocol(&self, spec: TabSpec) -> Box<dyn Protocol> {
        let (tools, calls) = (self.tools.clone(), HubTab::default());
        Box::new(BrowserTab { spec, tools, calls })
    }
}

impl BrowserTab {
    fn offer(
        &self,
        Register {
            origin,
            server,
            client,
            ..
        }: Register,
        message: Message,
    ) -> Result<Offer> {
        let (app, served) = match (&origin, server) {
            (Some(origin), None) => (App::of_site(origin, client.name), Served::Elsewhere),
            (_, server) => {
                let server = server.unwrap_or_else(|| KIND.to_owned());
                (
                    App::Own(client.name.unwrap_or(server.clone())),
                    self.spec.served(server),
                )
            }
        };
        let (of_app, problems) = message.tools()?.shared();
        let of_app = of_app.iter().filter(|tool| !is_page_tool(&tool.name));
        Ok(Offer {
            is_private: true,
            tools: self.tools.iter().chain(of_app).cloned().collect(),
            ready: client.url.is_some(),
            title: client.title,
            url: client.url,
            origin,
            served,
            problems,
            ..Offer::new(KIND, self.spec.provider(), app, hub::TRAITS)
        })
    }
}

impl Protocol for BrowserTab {
    fn greet(&mut self, _: &mut Context, _: SocketId) {}

    fn receive(&mut self, cx: &mut Context, socket: SocketId, message: Message) -> Result<()> {
        match message.members::<Register>() {
            said if said.r#type == "register" => drop(cx.offer(socket, self.offer(said, message)?)),
            _ => self.calls.receive(cx, socket, message)?,
        }
        Ok(())
    }

    fn order(&mut self, cx: &mut Context, socket: SocketId, order: Order) {
        if let Order::Call { call, .. } = &order
            && let Some(session) = cx.router().session(call.session)
        {
            let policy = cx.router().policy();
            let allowed =
                Vec::from_iter(policy.allowed.iter().chain(session.scope.granted_sites()));
            let bounds = json!({ "type": "bounds", "allowed": allowed, "denied": policy.denied });
            cx.send(socket, &bounds);
        }
        self.calls.order(cx, socket, order);
    }

    /// The host keeps it to the bounds.
    fn is_admitted(&self, _: &Context, _: SocketId) -> bool {
        true
    }

    fn session_changed(&mut self, cx: &mut Context, socket: SocketId, id: SessionId) {
        if self.spec.owner.is_none_or(|(owner, _)| owner != id) {
            return;
        }
        let scope = cx.router().session(id).map(|session| &session.scope);
        if scope
            .is_none_or(|it| it.location.is_some() && it.private_tab != Some(self.spec.provider()))
        {
            cx.send(socket, &json!({ "type": "close" }));
            cx.close_socket(socket, Leaving::ForGood);
        }
    }
}
