//! A session and its private tab.

use super::timers::SETTLE;
use super::*;
use crate::policy::NoPrivateTab;
use crate::rules::{Action, Ban, Rule};

const OWN: &str = "http://localhost:1";

/// A session in `/board`, under a broker that has run for a while.
fn rig() -> (Rig, SessionId) {
    let mut rig = Rig::new();
    let session = rig.session(1);
    rig.enter(session, "/board");
    rig.pass(GRACE);
    (rig, session)
}

impl Rig {
    fn enter(&mut self, session: SessionId, root: &str) {
        let location = Location {
            folder: root.into(),
            agent_pid: None,
            project: Some(project(root)),
            inner_trees: Vec::new(),
        };
        self.tell(Event::Located(session, location));
    }

    /// Has the session's tab register, with a page at this origin.
    fn private_tab(&mut self, session: SessionId, at: &str) -> ProviderId {
        let id = self.router[session].scope.private_tab.clone().unwrap();
        self.tell(Event::Offered(Offer {
            is_private: true,
            app: App::Own("board".into()).into(),
            origin: Some(origin(at)),
            tools: tools(&["page_open", "page_act", "page_text", "edit"]),
            ..offer(&id.0, REMEMBERING, None)
        }));
        id
    }

    fn persons_tab(&mut self) {
        self.tell(Event::Offered(Offer {
            tools: tools(&["page_text"]),
            ..offer("persons", PLAIN, None)
        }));
    }

    fn is_started(&self, id: CallId) -> bool {
        let is_it =
            |it: &Effect<()>| matches!(it, Effect::Order(_, Order::Start(call)) if *call == id);
        self.effects.iter().any(is_it)
    }
}

#[test]
fn a_call_waits_for_a_private_tab_only_while_that_is_being_connected() {
    let (mut rig, session) = rig();
    let early = rig.call(session, "page_act");
    assert_eq!(rig.failure(early), Some((Cause::NotOpened, false)));

    rig.tell(Event::Expect(Sign::LookUpBegan));
    let open = rig.call(session, "page_open");
    rig.pass(SETTLE * 5);
    let tab = rig.private_tab(session, OWN);
    assert_eq!(rig.sent_to(open), [&*tab.0]);
}

#[test]
fn once_it_has_opened_its_tab_a_session_reaches_the_persons_only_by_name() {
    let (mut rig, session) = rig();
    rig.persons_tab();
    let before = rig.call(session, "page_text");
    let tab = rig.private_tab(session, OWN);
    let named = rig.call_in(session, "page_text", Some("persons"));
    let after = rig.call(session, "page_text");
    assert_eq!(
        [before, named, after].map(|call| rig.sent_to(call).concat()),
        ["persons", "persons", &*tab.0]
    );

    rig.tell(Event::Left(tab, Leaving::ForGood));
    let closed = rig.call(session, "page_text");
    assert_eq!(rig.failure(closed), Some((Cause::NotOpened, false)));
}

#[test]
fn no_other_session_of_the_project_sees_or_reaches_it() {
    let (mut rig, session) = rig();
    let (tab, mate) = (rig.private_tab(session, OWN), rig.session(2));
    rig.enter(mate, "/board");
    assert!(rig.listed(session).contains(&"edit".to_owned()));
    assert_eq!(rig.listed(mate), [""; 0]);
    let calls = [None, Some(&*tab.0)].map(|client| rig.call_in(mate, "page_act", client));
    rig.pass(GRACE);
    for call in calls {
        assert!(rig.sent_to(call).is_empty() && rig.failure(call).is_some());
    }
}

#[test]
fn a_change_that_waits_for_the_tab_does_not_follow_its_session_to_another_worktree() {
    let (mut rig, session) = rig();
    rig.tell(Event::Expect(Sign::LookUpBegan));
    let call = rig.call(session, "page_act");
    rig.enter(session, "/other");
    rig.private_tab(session, OWN);
    rig.tell(Event::Expect(Sign::LookUpEnded));
    rig.pass(GRACE);
    assert!(rig.sent_to(call).is_empty() && rig.failure(call).is_some());
}

#[test]
fn a_running_change_is_in_doubt_when_its_host_dies_and_is_not_sent_to_the_next() {
    let (mut rig, session) = rig();
    let (tab, call) = (rig.private_tab(session, OWN), rig.call(session, "page_act"));
    rig.tell(Event::Reported(tab.clone(), call, Report::Acknowledged));
    rig.tell(Event::Left(tab, Leaving::ForGood));
    rig.private_tab(session, OWN);
    assert_eq!(rig.failure(call), Some((Cause::CutOff, true)));
    assert_eq!(rig.sent_to(call).len(), 1);
}

#[test]
fn page_open_is_judged_by_the_origin_that_it_leads_to() {
    let (mut rig, session) = rig();
    let deny = Rule {
        app: Some(Source::Site(origin(PUBLIC))),
        tool: None,
        action: Action::Deny,
    };
    rig.tell(Event::Policy(Policy {
        rules: vec![deny],
        ..Policy::default()
    }));
    for (from, to, is_allowed) in [
        (PUBLIC, OWN, true),
        (OWN, PUBLIC, false),
        (PUBLIC, PUBLIC, false),
    ] {
        let (tab, call) = (
            rig.private_tab(session, from),
            rig.call(session, "page_open"),
        );
        rig.private_tab(session, to);
        rig.tell(Event::Reported(tab, call, Report::Acknowledged));
        let refusal = (!is_allowed).then_some((Cause::Forbidden(Ban::Rule), false));
        assert_eq!(
            (rig.is_started(call), rig.failure(call)),
            (is_allowed, refusal)
        );
    }
}

#[test]
fn a_session_without_a_project_is_told_so_at_once() {
    let (mut rig, _) = rig();
    let session = rig.session(2);
    let call = rig.call(session, "page_open");
    let cause = Cause::NoPrivateTab(NoPrivateTab::NoProject);
    assert_eq!(rig.failure(call), Some((cause, false)));
}
