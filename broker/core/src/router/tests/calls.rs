//! How long a call waits, and when it is sent again.

use super::*;
use crate::rules::{Action, Rule};

#[test]
fn a_call_times_out_after_120_s_without_a_result_or_progress() {
    let mut rig = Rig::new();
    let (session, tab) = (rig.session(1), rig.tab("tab", PLAIN, None));
    let call = rig.call(session, "write");
    rig.pass(TIMEOUT - MOMENT);
    let progress = Note::Progress {
        progress: 1.0,
        total: None,
        message: None,
    };
    rig.tell(Event::Reported(
        tab.clone(),
        call,
        Report::Note(Private(progress)),
    ));
    assert_eq!(rig.fails_after(TIMEOUT, call), (Cause::TimedOut, true));
    assert!(rig.effects.iter().any(
        |effect| matches!(effect, Effect::Order(to, Order::Cancel(id)) if *to == tab && *id == call)
    ));
}

#[test]
fn the_time_that_the_person_takes_to_decide_counts_against_no_time_out() {
    let mut rig = Rig::new();
    let ask = Rule {
        app: None,
        tool: None,
        action: Action::Ask,
    };
    rig.tell(Event::Policy(Policy {
        allowed: [origin(PUBLIC)].into(),
        rules: vec![ask],
        ..Policy::default()
    }));
    let (session, _) = (rig.session(1), rig.tab("tab", PLAIN, None));
    let call = rig.call(session, "write");
    rig.pass(TIMEOUT * 100);
    assert_eq!((rig.failure(call), rig.sent_to(call).len()), (None, 0));
    rig.tell(Event::Answer(call, Answer::Yes));
    assert_eq!(rig.sent_to(call), ["tab"]);
    assert_eq!(rig.fails_after(TIMEOUT, call), (Cause::TimedOut, true));
}

#[test]
fn a_call_to_a_followed_provider_has_no_deadline_and_never_waits() {
    let mut rig = Rig::new();
    let (session, viewer) = (rig.session(1), rig.tab("viewer", FOLLOWED, None));
    let call = rig.call(session, "read");
    rig.pass(TIMEOUT * 1000);
    assert_eq!(rig.failure(call), None);
    rig.tell(Event::Left(viewer, Leaving::Dropped));
    assert_eq!(rig.failure(call), Some((Cause::CutOff, true)));
    let next = rig.call(session, "read");
    assert!(matches!(rig.failure(next), Some((Cause::Absent(_), false))));
}

#[test]
fn a_call_waits_30_s_for_a_claiming_tab_whose_tools_stay_listed_for_good() {
    let mut rig = Rig::new();
    let session = rig.session(1);
    let tab = rig.tab("tab", PLAIN, Some(session));
    rig.tell(Event::Left(tab, Leaving::Dropped));
    rig.pass(GRACE * 10);
    let call = rig.call(session, "write");
    assert_eq!(rig.fails_after(GRACE, call), (Cause::StayedAway, false));
    assert_eq!(rig.listed(session), ["read", "write"]);
}

#[test]
fn an_unknown_tool_waits_only_while_a_page_could_come_to_claim_the_session() {
    let mut rig = Rig::new();
    let session = rig.session(1);
    let first = rig.call(session, "nope");
    assert_eq!(rig.fails_after(GRACE, first), (Cause::UnknownTool, false));
    rig.tab("tab", PLAIN, None);
    let call = rig.call(session, "nope");
    assert_eq!(rig.failure(call), Some((Cause::UnknownTool, false)));

    rig.tell(Event::Expect(Sign::Scan));
    let call = rig.call(session, "nope");
    assert_eq!(rig.fails_after(GRACE, call), (Cause::UnknownTool, false));

    let other = rig.session(2);
    rig.tell(Event::Offered(Offer {
        app: scanning_app(),
        tools: tools(&["append"]),
        ..offer("page", PLAIN, Some(other))
    }));
    let call = rig.call(session, "append");
    assert_eq!(rig.fails_after(GRACE, call), (Cause::UnknownTool, false));
}

#[test]
fn an_unknown_tool_fails_at_once_when_there_are_no_ports_for_a_page_to_find() {
    let mut rig = Rig::new();
    let session = rig.session(1);
    rig.router.session_mut(session).unwrap().scope.is_scannable = false;
    let call = rig.call(session, "nope");
    assert_eq!(rig.failure(call), Some((Cause::UnknownTool, false)));
}

#[test]
fn a_write_that_was_never_told_to_start_is_simply_sent_to_the_reloaded_page() {
    let mut rig = Rig::new();
    let (session, tab) = (rig.session(1), rig.tab("tab", REMEMBERING, None));
    let call = rig.call(session, "write");
    rig.tell(Event::Left(tab, Leaving::Unloaded));
    rig.tab("tab", REMEMBERING, None);
    assert_eq!(rig.sent_to(call), ["tab", "tab"]);
    assert_eq!(
        rig.fails_after(Duration::from_secs(5), call),
        (Cause::Asleep, false)
    );
}

#[test]
fn a_read_that_keeps_reloading_its_page_is_given_up() {
    let mut rig = Rig::new();
    let (session, tab) = (rig.session(1), rig.tab("tab", PLAIN, None));
    let call = rig.call(session, "read");
    for _ in 0..10 {
        rig.tell(Event::Left(tab.clone(), Leaving::Unloaded));
        rig.tab("tab", PLAIN, None);
    }
    assert_eq!(
        (rig.sent_to(call).len(), rig.failure(call)),
        (6, Some((Cause::Unloaded, false)))
    );
}

#[test]
fn a_tab_that_closes_its_connection_keeps_its_calls_and_its_claim_for_2_s() {
    let mut rig = Rig::new();
    let session = rig.session(1);
    let tab = rig.tab("tab", REMEMBERING, Some(session));
    rig.tell(Event::Left(tab.clone(), Leaving::Closed));
    let in_the_gap = rig.call(session, "write");
    rig.tab("tab", REMEMBERING, Some(session));
    assert_eq!(rig.sent_to(in_the_gap), ["tab"]);
    rig.tell(Event::Left(tab, Leaving::Closed));
    assert_eq!(
        rig.fails_after(Duration::from_secs(2), in_the_gap),
        (Cause::ClientGone, false)
    );
    assert_eq!(rig.listed(session), [] as [&str; 0]);
}

#[test]
fn a_tools_name_counts_towards_the_bytes_under_way_until_its_call_ends() {
    let mut rig = Rig::new();
    let (session, name) = (rig.session(1), "x".repeat(15 << 20));
    let calls = [(); 5].map(|()| rig.call(session, &name));
    assert_eq!(rig.failure(calls[3]), None);
    assert_eq!(rig.failure(calls[4]), Some((Cause::TooManyBytes, false)));
    rig.tell(Event::Fail(calls[0], Cause::Cancelled));
    let next = rig.call(session, &name);
    assert_eq!(rig.failure(next), None);
}

#[test]
fn the_sessions_of_an_attached_machine_share_the_limit_on_those_bytes() {
    let mut rig = Rig::new();
    let name = "x".repeat(33 << 20);
    let is_refused = [1, 2, 1 << 63 | 1, 3 << 62 | 1, 1 << 63 | 2].map(|number| {
        let session = rig.session(number);
        let call = rig.call(session, &name);
        rig.failure(call) == Some((Cause::TooManyBytes, false))
    });
    assert_eq!(is_refused, [false, false, false, false, true]);
}

#[test]
fn no_cancel_is_remembered_for_a_name_that_no_tab_could_have() {
    let mut rig = Rig::new();
    let session = rig.session(1);
    for (line, client) in [(1, "tab".to_owned()), (2, "x".repeat(1000))] {
        let call = CallId {
            session,
            line,
            index: 0,
        };
        let request = Request {
            client: Some(client.as_str().into()),
            seen: true,
            ..Request::new("write".into(), Args::new(None).unwrap())
        };
        rig.tell(Event::Call(call, request, ()));
        rig.tell(Event::Fail(call, Cause::Cancelled));
    }
    let remembered = rig.router.cancels.iter().map(|(call, _)| call.line);
    assert_eq!(remembered.collect::<Vec<_>>(), [1]);
}

#[test]
fn a_call_waits_for_a_page_that_is_being_looked_up() {
    let mut rig = Rig::new();
    let session = rig.session(1);
    rig.tell(Event::Expect(Sign::LookUpBegan));
    let call = rig.call_in(session, "write", Some("tab"));
    rig.pass(RELOAD * 2);
    rig.tell(Event::Expect(Sign::LetIn));
    rig.tell(Event::Expect(Sign::LookUpEnded));
    rig.tab("tab", PLAIN, None);
    assert_eq!(rig.sent_to(call), ["tab"]);

    rig.pass(RELOAD);
    rig.tell(Event::Expect(Sign::LookUpBegan));
    let call = rig.call_in(session, "write", Some("refused"));
    rig.tell(Event::Expect(Sign::LookUpEnded));
    assert_eq!(rig.failure(call), Some((Cause::ClientGone, false)));
}

#[test]
fn another_machines_waiting_calls_keep_no_port_from_this_computers() {
    let mut rig = Rig::new();
    let needs_port = [1, 1 << 63 | 1].map(|number| {
        let session = rig.session(number);
        rig.call(session, "unknown");
        rig.router.needs_claimant(session)
    });
    assert_eq!(needs_port, [true, false]);
}
