//! Sessions of other machines: what is not believed of them, and how much they may hold. And on
//! such a machine, saying that its link is down.

use std::cmp::Reverse;
use std::time::Duration;

use tabmux_proto::greeting::SessionHello;

use super::checkpoint::Checkpoint;
use crate::adapters::State;
use crate::model::host::Host;
use crate::model::{Location, Machine, Project, SessionId, Whereabouts};
use crate::output::Output;
use crate::router::{Event, Saved};
use crate::sentences;
use crate::text::label;

const MAX_NOTE: usize = 64 << 10;
const MAX_PATH: usize = 1024;
const MAX_INNER_TREES: usize = 128;
/// While a session holds no more than this, its machine's total is not worked out, which spares ordinary calls that work.
const UNCOUNTED_BYTES: usize = 256 << 10;

/// Leaves of a greeting only what narrows the session's reach, or is merely shown.
pub fn confine_hello(hello: &mut SessionHello, machine: &Machine, now: Duration) {
    hello.cwd = label(&hello.cwd, MAX_PATH);
    hello.started_at = hello.started_at.min(now.as_millis() as u64);
    hello.env = machine.env.clone();
    hello.flags.allow_origins.clear();
    hello.flags.read_only |= machine.is_read_only;
}

/// Leaves of a checkpoint only what the session could have said or chosen anyway.
pub fn confine_checkpoint(past: Checkpoint, now: Duration) -> Checkpoint {
    Checkpoint {
        agent: None,
        mcp: past.mcp.bounded(),
        routing: past.routing.map(Saved::without_grants).map(Saved::bounded),
        loan: Default::default(),
        // Without one, its ancestors would be looked for here.
        host: Some(past.host.map(confine_host).unwrap_or_default()),
        last_call: past.last_call.min(Some(now)),
        location: past.location.map(confine_location),
        began: Default::default(),
        made_in: Default::default(),
    }
}

fn confine_host(host: Host) -> Host {
    let app = host.app.map(|app| label(&app, 40));
    Host { app, ..host }
}

fn confine_location(mut location: Location) -> Location {
    location.inner_trees.truncate(MAX_INNER_TREES);
    let project = location.project.iter_mut().flat_map(|project| {
        let Project {
            root,
            repository,
            branch,
            remotes,
            created: _,
        } = project;
        remotes.clear();
        [Some(root), repository.as_mut(), branch.as_mut()]
            .into_iter()
            .flatten()
    });
    for text in project
        .chain(&mut location.inner_trees)
        .chain([&mut location.folder])
    {
        *text = label(text, MAX_PATH);
    }
    location
}

/// If this session's machine is over its limit, hangs up on those that hold most until half of that
/// is free. Their shims then have room to send their lines again, and are not hung up on in a loop.
///
/// Reading no more from them would not do, as it takes a cancel to release a waiting call.
pub fn bound_memory(state: &mut State, id: SessionId) {
    if !id.is_remote()
        || state
            .router
            .session(id)
            .map_or(0, |it| it.link.held_bytes())
            <= UNCOUNTED_BYTES
    {
        return;
    }
    let its = state.router.sessions(id.of_its_machine());
    let mut holders: Vec<_> = its.map(|it| (it.id, it.link.held_bytes())).collect();
    let mut total: usize = holders.iter().map(|(_, bytes)| bytes).sum();
    if total <= Machine::MAX_BYTES {
        return;
    }
    holders.sort_by_key(|&(_, bytes)| Reverse(bytes));
    for (id, bytes) in holders {
        state.outputs.push_back(Output::HangUp(id));
        total -= bytes;
        if total <= Machine::MAX_BYTES / 2 {
            return;
        }
    }
}

/// Takes a bridge's note on where its session is, and gives the label in it. `None` if it is no such note.
pub fn take_note(state: &mut State, id: SessionId, note: &[u8]) -> Option<Host> {
    let note = Some(note).filter(|note| note.len() <= MAX_NOTE)?;
    let Whereabouts { location, host } = serde_json::from_slice(note).ok()?;
    state.tell(Event::Located(id, confine_location(location)));
    Some(confine_host(host))
}

/// What an agent is told of the computer that had this machine attached, unless there are providers here.
pub fn not_attached(state: &State) -> Option<String> {
    let computer = state
        .absent_computer
        .as_ref()
        .filter(|_| state.router.providers().next().is_none())?;
    Some(sentences::not_attached(computer))
}
