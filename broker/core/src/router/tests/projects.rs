//! A session and the tabs of its own project.

use super::*;
use crate::tool::ToolResult;

/// A session in `/board`, where dev servers are allowed.
fn rig() -> (Rig, SessionId) {
    let mut rig = Rig::new();
    rig.tell(Event::Policy(Policy {
        allowed: [origin(PUBLIC)].into(),
        allows_dev_servers: true,
        ..Policy::default()
    }));
    let session = rig.session(1);
    let location = Location {
        folder: "/board".into(),
        agent_pid: None,
        project: Some(project("/board")),
        inner_trees: Vec::new(),
    };
    rig.tell(Event::Located(session, location));
    (rig, session)
}

impl Rig {
    fn page(&mut self, id: &str, app: &str, served: Served) {
        let site = origin(served.server().map_or(PUBLIC, |_| "http://localhost:1"));
        self.tell(Event::Offered(Offer {
            app: App::of_site(&site, Some(app.into())).into(),
            origin: Some(site),
            tools: tools(&[&format!("edit_{app}"), "page_text"]),
            served,
            ..offer(id, PLAIN, None)
        }));
    }

    fn own_page(&mut self, id: &str, app: &str) {
        let server = Server {
            stated: None,
            ..Server::new(project("/board"), "/board".as_ref(), None)
        };
        self.page(id, app, Served::From(server));
    }

    fn close(&mut self, id: &str) {
        self.tell(Event::Left(id.into(), Leaving::Unloaded));
        self.pass(GRACE);
    }

    /// Makes a call that a tab answers, and gives that tab and whether the answer says that it is another.
    fn answered(&mut self, session: SessionId, tool: &str, client: Option<&str>) -> (String, bool) {
        let call = self.call_in(session, tool, client);
        let tab = self.sent_to(call).concat();
        let done = Report::Done(ToolResult::text(""));
        self.tell(Event::Reported((*tab).into(), call, done));
        let is_noted = |effect: &Effect<()>| matches!(effect, Effect::Ended { call: it, is_successor: true, .. } if *it == call);
        (tab, self.effects.iter().any(is_noted))
    }
}

#[test]
fn a_project_without_a_tab_is_not_told_so_until_open_pages_have_had_time_to_find_a_new_broker() {
    let (mut rig, session) = rig();
    let (first, no_tab) = (rig.call(session, "read"), (Cause::NoOwnTab(None), false));
    assert_eq!(rig.fails_after(RELOAD, first), no_tab);
    let later = rig.call(session, "read");
    assert_eq!(rig.failure(later), Some(no_tab));
}

#[test]
fn only_a_tab_that_nobody_chose_has_a_successor_and_one_answer_says_so() {
    let (mut rig, session) = rig();
    rig.own_page("first", "board");
    assert_eq!(
        rig.answered(session, "edit_board", None),
        ("first".into(), false)
    );
    rig.close("first");
    rig.own_page("second", "board");
    assert_eq!(
        rig.answered(session, "edit_board", None),
        ("second".into(), true)
    );
    assert_eq!(
        rig.answered(session, "edit_board", None),
        ("second".into(), false)
    );

    rig.answered(session, "edit_board", Some("second"));
    rig.close("second");
    rig.own_page("third", "board");
    let call = rig.call(session, "edit_board");
    assert_eq!(rig.failure(call), Some((Cause::ClientGone, false)));
}

#[test]
fn a_twin_that_comes_back_first_is_no_successor() {
    let (mut rig, session) = rig();
    rig.own_page("mine", "board");
    rig.answered(session, "edit_board", None);
    rig.own_page("twin", "board");
    rig.close("mine");
    rig.close("twin");
    rig.own_page("twin", "board");
    let call = rig.call(session, "edit_board");
    assert_eq!(rig.failure(call), Some((Cause::ClientGone, false)));
}

#[test]
fn a_page_tool_means_the_own_tab_that_the_session_last_worked_in() {
    let (mut rig, session) = rig();
    rig.page("mail", "mail", Served::Elsewhere);
    assert_eq!(rig.answered(session, "page_text", None).0, "mail");
    rig.own_page("board", "board");
    assert_eq!(rig.answered(session, "page_text", None).0, "board");
    assert_eq!(rig.answered(session, "page_text", Some("mail")).0, "mail");
    assert_eq!(rig.answered(session, "page_text", None).0, "board");
    assert_eq!(
        rig.listed(session),
        ["edit_mail", "edit_board", "page_text"]
    );

    rig.own_page("stories", "stories");
    assert_eq!(rig.answered(session, "page_text", None).0, "board");
    rig.answered(session, "edit_stories", None);
    assert_eq!(rig.answered(session, "page_text", None).0, "stories");

    rig.close("board");
    rig.close("stories");
    let call = rig.call(session, "page_text");
    assert_eq!(rig.failure(call), Some((Cause::NoOwnTab(None), false)));
}

#[test]
fn a_page_tool_does_not_slip_from_one_site_to_another() {
    let (mut rig, session) = rig();
    rig.page("mail", "mail", Served::Elsewhere);
    rig.page("bank", "bank", Served::Elsewhere);
    let call = rig.call(session, "page_text");
    assert_eq!(rig.failure(call), Some((Cause::Ambiguous, false)));
    rig.answered(session, "page_text", Some("mail"));
    rig.close("mail");
    let call = rig.call(session, "page_text");
    assert_eq!(rig.failure(call), Some((Cause::ClientGone, false)));
}

#[test]
fn under_a_new_broker_a_page_tool_waits_for_the_own_tab_though_another_is_back_first() {
    let (mut old, session) = rig();
    old.own_page("board", "board");
    old.page("mail", "mail", Served::Elsewhere);
    old.answered(session, "edit_mail", None);
    let location = old.router[session].scope.location.clone().unwrap();

    let (mut new, _) = rig();
    new.tell(Event::SessionClosed(session));
    new.resume(session, old.router.save(session));
    new.tell(Event::Located(session, location));
    new.page("mail", "mail", Served::Elsewhere);
    let call = new.call(session, "page_text");
    new.ask_status(session);
    new.effects.clear();
    new.pass(RELOAD - MOMENT);
    assert!(
        !new.effects
            .iter()
            .any(|it| matches!(it, Effect::Announce(_)))
    );
    new.own_page("board", "board");
    new.pass(RELOAD);
    assert_eq!(new.sent_to(call), ["board"]);
}

#[test]
fn a_reading_that_waits_for_its_tab_goes_to_the_successor_and_a_change_does_not() {
    let (mut rig, session) = rig();
    rig.own_page("first", "board");
    rig.answered(session, "edit_board", None);
    rig.tell(Event::Left("first".into(), Leaving::Unloaded));
    let (reading, change) = (
        rig.call(session, "page_text"),
        rig.call(session, "edit_board"),
    );
    rig.own_page("second", "board");
    assert_eq!(rig.fails_after(RELOAD, change), (Cause::ClientGone, false));
    assert_eq!(rig.sent_to(reading), ["second"]);
}
