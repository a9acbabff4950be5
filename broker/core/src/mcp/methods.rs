//! The methods that an agent may call, in the revisions with a handshake and those without.

use serde_json::value::RawValue;

use super::conversation::{Action, Conversation, MAX_LISTENS, Reply, Ticket};
use super::messages::{
    Agent, ClientCapabilities, Completed, Elicited, Introduction, Listen, Meta, Params,
    Subscription, ToAgent,
};
use super::revision::Revision;
use super::roots;
use super::rpc::{self, Error};
use crate::json::{self, Args, RawObject};
use crate::text::label;

fn bad_params(reason: &str) -> Error {
    Error::new(rpc::BAD_PARAMS, reason)
}

impl Conversation {
    /// Answers a request, or gives what the engine must do for it. `seen` means that an earlier broker may have acted on it.
    pub(super) fn serve(
        &mut self,
        ticket: Ticket,
        id: &RawValue,
        method: &str,
        params: &str,
        seen: bool,
    ) -> Result<Option<Action>, Error> {
        let params = serde_json::from_str::<Params>(params)
            .ok()
            .filter(|_| params.starts_with('{'));
        let mut params = params.ok_or_else(|| bad_params("params must be an object."))?;
        if method == "initialize" {
            let revision = self.initialize(params);
            self.conclude(
                ticket,
                Some(rpc::result(
                    id,
                    &Introduction::new(Some(revision), self.briefing),
                    None,
                )),
            );
            return Ok(None);
        }
        let meta = params.meta.0.take().unwrap_or_default();
        let revision = stated_revision(&meta)?
            .or(self.memory.handshake)
            .unwrap_or_default();
        self.note_agent(meta.client_info.and_then(json::parse));
        self.note_thread(meta.thread.and_then(json::parse));
        // Progress must rise, and what an earlier broker sent for this request is not known.
        let progress_token = meta
            .progress_token
            .filter(|token| rpc::is_id(token) && !seen)
            .map(RawValue::to_owned);
        let capabilities: Option<ClientCapabilities> = meta.capabilities.and_then(json::parse);
        let elicits = match revision.has_handshake() {
            true => self.memory.elicits && revision >= Revision::June2025,
            false => capabilities.as_ref().is_some_and(|own| own.elicits()),
        };
        // A call that an earlier broker may have run must not be sent again as a new one.
        let is_first_try = !seen && params.request_state.0.is_none();
        let has_roots = capabilities.is_some_and(|own| own.roots.is_some());
        let reply = Reply {
            elicits,
            can_ask_roots: has_roots && is_first_try && !revision.has_handshake(),
            ticket,
            id: id.to_owned(),
            revision,
            progress_token,
            progress: None,
            question: None,
        };
        let answer = match method {
            "ping" if revision.has_handshake() => rpc::result(id, &RawObject::new(), None),
            "server/discover" => rpc::result(
                id,
                &Completed::uncached(Revision::July2026, Introduction::new(None, self.briefing)),
                None,
            ),
            "subscriptions/listen" if !revision.has_handshake() => {
                let notifications = params
                    .notifications
                    .0
                    .ok_or_else(|| bad_params("A listen needs notifications."))?;
                self.listen(ticket, id, notifications)?;
                return Ok(self.memory.listed.is_some().then_some(Action::Announce));
            }
            "tools/list" => return Ok(Some(Action::List(reply))),
            "tools/call" => {
                let name = params
                    .name
                    .0
                    .ok_or_else(|| bad_params("A call needs a tool's name."))?;
                let args = Args::new(params.arguments)
                    .ok_or_else(|| bad_params("arguments must be an object."))?;
                let (mut state, given) = (params.request_state.0, params.input_responses.0);
                if state.take_if(|state| state == roots::STATE).is_some() {
                    let listed = given.as_ref().and_then(|given| given.roots);
                    let roots = self.read_roots(listed);
                    self.actions.push(roots);
                }
                let answer = Elicited::answer(given.and_then(|given| given.consent.0));
                return Ok(Some(Action::Call {
                    retry: state.map(|state| (state, answer)),
                    reply,
                    name,
                    args,
                    seen,
                }));
            }
            _ => {
                return Err(Error::new(
                    rpc::UNKNOWN_METHOD,
                    format!("There is no method {:?}.", label(method, 80)),
                ));
            }
        };
        self.conclude(ticket, Some(answer));
        Ok(None)
    }

    fn note_agent(&mut self, agent: Option<Agent>) {
        let Some(agent) = agent.map(Agent::labelled) else {
            return;
        };
        if self.agent() != Some(&agent) {
            self.memory.agent = Some(agent);
            self.memory_changed = true;
            self.actions.push(Action::Introduced);
        }
    }

    /// It becomes an argument of a program, and so must not read as a flag.
    fn note_thread(&mut self, thread: Option<String>) {
        let is_id = |it: &String| {
            it.len() <= 64
                && !it.starts_with('-')
                && it.chars().all(|c| c == '-' || c.is_ascii_alphanumeric())
        };
        if let Some(thread) = thread.filter(is_id)
            && self.memory.thread.as_ref() != Some(&thread)
        {
            self.memory.thread = Some(thread);
            self.memory_changed = true;
            self.actions.push(Action::Introduced);
        }
    }

    fn initialize(&mut self, params: Params) -> Revision {
        self.note_agent(params.client_info.0);
        let revision = params
            .protocol_version
            .0
            .filter(|revision| revision.has_handshake())
            .unwrap_or_default();
        let capabilities = params.capabilities.0.as_ref();
        self.memory.elicits = capabilities.is_some_and(|own| own.elicits());
        self.memory.roots.are_offered = capabilities.is_some_and(|own| own.roots.is_some());
        self.memory.handshake = Some(revision);
        self.memory_changed = true;
        revision
    }

    /// A listen is never answered. It lives on in the memory, so its line is settled at once.
    fn listen(
        &mut self,
        ticket: Ticket,
        id: &RawValue,
        notifications: Subscription,
    ) -> Result<(), Error> {
        if notifications.tools_list_changed {
            self.memory
                .listens
                .retain(|listen| !rpc::same_id(listen, id));
            if self.memory.listens.len() == MAX_LISTENS {
                return Err(bad_params(
                    "A session may have 32 listens open. Cancel one first.",
                ));
            }
            self.memory.listens.push(id.to_owned());
            self.memory_changed = true;
        }
        self.conclude(
            ticket,
            Some(rpc::request(
                None,
                ToAgent::Acknowledged {
                    notifications,
                    listen: Listen { id },
                },
            )),
        );
        Ok(())
    }
}

fn stated_revision(meta: &Meta) -> Result<Option<Revision>, Error> {
    let Some(stated) = meta.protocol_version else {
        return Ok(None);
    };
    let name: String =
        json::parse(stated).ok_or_else(|| bad_params("The protocol version must be a string."))?;
    let revision: Revision =
        json::parse(stated).ok_or_else(|| Error::unknown_version(label(&name, 80)))?;
    if !revision.has_handshake() && !meta.capabilities.is_some_and(json::is_object) {
        return Err(bad_params(
            "_meta needs io.modelcontextprotocol/clientCapabilities.",
        ));
    }
    Ok(Some(revision))
}
