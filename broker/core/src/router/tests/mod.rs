//! The router on a fake clock, which jumps from one deadline to the next. These are the rules
//! that turn on time or on the order of events. The black-box tests have the others.

mod calls;
mod lists;
mod private;
mod projects;
mod targets;

use std::rc::Rc;
use std::time::Duration;

use serde_json::json;

use super::timers::RELOAD;
use super::*;
use crate::json::{Args, Private};
use crate::tool::{self, Tools};

const MOMENT: Duration = Duration::from_millis(1);
const GRACE: Duration = Duration::from_secs(30);
const TIMEOUT: Duration = Duration::from_secs(120);
const PUBLIC: &str = "http://app.test";
const PLAIN: Traits = Traits::TAB;
const REMEMBERING: Traits = Traits {
    remembers_calls: true,
    acknowledges: true,
    ..PLAIN
};
const FOLLOWED: Traits = Traits {
    followed: true,
    ..Traits::NONE
};

struct Rig {
    router: Router<(), ()>,
    now: Now,
    effects: Vec<Effect<()>>,
}

fn origin(text: &str) -> Origin {
    text.parse().unwrap()
}

fn project(root: &str) -> Project {
    Project {
        root: root.into(),
        ..Project::default()
    }
}

/// Names that begin with "read" only read.
fn tools(names: &[&str]) -> Tools {
    let tool = |name: &&str| {
        crate::json::raw(
            &json!({ "name": name, "annotations": { "readOnlyHint": name.starts_with("read") } }),
        )
    };
    let raw: Vec<_> = names.iter().map(tool).collect();
    tool::vet(&raw.iter().map(AsRef::as_ref).collect::<Vec<_>>()).0
}

fn offer(id: &str, traits: Traits, claim: Option<SessionId>) -> Offer {
    Offer {
        claim,
        tools: tools(&["read", "write"]),
        ..Offer::new(
            "test",
            id.into(),
            App::of_site(&origin(PUBLIC), None),
            traits,
        )
    }
}

/// An app whose pages scan for sessions.
fn scanning_app() -> Rc<App> {
    Rc::new(App::Kind {
        kind: "rawgrid".into(),
        source: Source::Site(origin(PUBLIC)),
        name: "builder".into(),
    })
}

impl Rig {
    fn new() -> Self {
        let settings = Settings {
            grace: GRACE,
            call_timeout: TIMEOUT,
            reserved: vec!["client_status".into()],
            scanning_kind: "rawgrid",
        };

        let mut rig = Self {
            router: Router::new(settings, IndexMap::new()),
            now: Now::default(),
            effects: Vec::new(),
        };
        rig.tell(Event::Policy(Policy {
            allowed: [origin(PUBLIC)].into(),
            ..Policy::default()
        }));
        rig
    }

    fn tell(&mut self, event: Event<()>) {
        self.router.handle(self.now, event);
        self.effects
            .extend(std::iter::from_fn(|| self.router.next_effect()));
    }

    fn pass(&mut self, time: Duration) {
        let end = self.now.elapsed + time;
        loop {
            let step = self
                .router
                .deadline()
                .map_or(end, |due| due.min(end))
                .saturating_sub(self.now.elapsed);
            self.now = Now {
                elapsed: self.now.elapsed + step,
                wall: self.now.wall + step,
            };
            self.tell(Event::Tick);
            if self.now.elapsed == end && self.router.deadline().is_none_or(|due| due > end) {
                return;
            }
        }
    }

    fn session(&mut self, number: u64) -> SessionId {
        self.resume(SessionId(number), None)
    }

    fn resume(&mut self, id: SessionId, saved: Option<Saved>) -> SessionId {
        let scope = Scope {
            is_scannable: true,
            ..Scope::default()
        };
        (self.router).open_session(self.now, Session::new(id, (), scope), saved);
        id
    }

    fn tab(&mut self, id: &str, traits: Traits, claim: Option<SessionId>) -> ProviderId {
        self.tell(Event::Offered(offer(id, traits, claim)));
        id.into()
    }

    fn call(&mut self, session: SessionId, tool: &str) -> CallId {
        self.call_in(session, tool, None)
    }

    fn call_in(&mut self, session: SessionId, tool: &str, client: Option<&str>) -> CallId {
        let id = CallId {
            session,
            line: self.router.next_arrival(),
            index: 0,
        };
        let request = Request {
            client: client.map(Into::into),
            ..Request::new(tool.into(), Args::new(None).unwrap())
        };
        self.tell(Event::Call(id, request, ()));
        id
    }

    fn ask_status(&mut self, session: SessionId) {
        self.tell(Event::Called(session, self.now.wall));
    }

    /// Why the call failed and whether it may have changed something, once it has.
    fn failure(&self, id: CallId) -> Option<(Cause, bool)> {
        self.effects.iter().find_map(|effect| match effect {
            Effect::Ended {
                call,
                outcome: Err(failure),
                ..
            } if *call == id => Some((failure.cause.clone(), failure.in_doubt)),
            _ => None,
        })
    }

    fn sent_to(&self, id: CallId) -> Vec<&str> {
        let to = self.effects.iter().filter_map(|effect| match effect {
            Effect::Order(to, Order::Call { call, .. }) if *call == id => Some(&*to.0),
            _ => None,
        });
        to.collect()
    }

    fn fails_after(&mut self, wait: Duration, call: CallId) -> (Cause, bool) {
        self.pass(wait - MOMENT);
        assert_eq!(self.failure(call), None, "too soon");
        self.pass(MOMENT);
        self.failure(call).expect("a failure")
    }

    fn listed(&mut self, session: SessionId) -> Vec<String> {
        self.router
            .list(session)
            .entries
            .iter()
            .map(|entry| entry.name.to_string())
            .collect()
    }
}
