//! Which tab a call may reach, among twins and claims.

use super::*;

#[test]
fn a_change_that_one_tab_was_offered_goes_to_no_other_under_any_broker() {
    let mut rig = Rig::new();
    let session = rig.session(1);
    let first = rig.tab("first", REMEMBERING, Some(session));
    let (read, write) = (rig.call(session, "read"), rig.call(session, "write"));
    rig.tell(Event::Left(first, Leaving::Dropped));
    assert!(!rig.router.is_untouched(write));
    rig.tab("second", REMEMBERING, Some(session));
    assert_eq!(
        (rig.sent_to(read), rig.sent_to(write)),
        (vec!["first", "second"], vec!["first"])
    );
    assert_eq!(rig.failure(write), Some((Cause::ClientGone, false)));
}

#[test]
fn under_a_new_broker_the_first_twin_back_is_not_taken_for_the_only_tab() {
    let mut old = Rig::new();
    let session = old.session(1);
    let mut new = Rig::new();
    new.resume(session, old.router.save(session));
    new.tab("left", PLAIN, None);
    let call = new.call(session, "write");
    new.tab("right", PLAIN, None);
    assert_eq!(
        (new.failure(call), new.sent_to(call).len()),
        (Some((Cause::Ambiguous, false)), 0)
    );
}

#[test]
fn beside_an_open_twin_a_call_waits_only_4_s_for_its_own_tab() {
    let mut rig = Rig::new();
    let (session, mine) = (rig.session(1), rig.tab("mine", PLAIN, None));
    rig.call(session, "write");
    rig.tab("other", PLAIN, None);
    rig.tell(Event::Left(mine, Leaving::Unloaded));
    let call = rig.call(session, "write");
    assert_eq!(
        rig.fails_after(Duration::from_secs(4), call),
        (Cause::ClientGone, false)
    );
}

#[test]
fn a_twin_that_is_reloading_still_counts() {
    let mut rig = Rig::new();
    let (session, left) = (rig.session(1), rig.tab("left", PLAIN, None));
    rig.tab("right", PLAIN, None);
    rig.tell(Event::Left(left, Leaving::Unloaded));
    let call = rig.call(session, "write");
    rig.tab("left", PLAIN, None);
    assert_eq!(rig.failure(call), Some((Cause::Ambiguous, false)));
}

#[test]
fn after_3000_apps_a_session_remembers_a_bounded_amount_and_guesses_nothing() {
    let mut rig = Rig::new();
    let session = rig.session(1);
    let open = |rig: &mut Rig, tab: &str, number: u32| {
        let (app, name) = (
            App::of_site(&origin(PUBLIC), Some(format!("app{number}"))),
            format!("write{}", number % 200),
        );
        rig.tell(Event::Offered(Offer {
            app: app.into(),
            tools: tools(&[&name]),
            ..offer(tab, PLAIN, None)
        }));
        rig.listed(session).remove(0)
    };
    let mut names = std::collections::HashSet::new();
    for number in 0..3000 {
        let tab = format!("tab{number}");
        let tool = open(&mut rig, &tab, number);
        assert!(
            names.insert(tool.clone()),
            "{tool} has passed to another app"
        );
        let call = CallId {
            session,
            line: rig.router.next_arrival(),
            index: 0,
        };
        let request = Request {
            client: Some((*tab).into()),
            ..Request::new(tool, Args::new(None).unwrap())
        };
        rig.tell(Event::Call(call, request, ()));
        assert_eq!(rig.sent_to(call), [&tab]);
        rig.tell(Event::Left((*tab).into(), Leaving::ForGood));
        rig.effects.clear();
    }
    assert!(crate::json::bytes(&rig.router.save(session)).len() < 32 << 10);

    let tool = open(&mut rig, "another tab of the first app", 0);
    let call = rig.call(session, &tool);
    assert_eq!(rig.failure(call), Some((Cause::Forgotten, false)));
}

#[test]
fn a_read_follows_a_new_claim_only_to_the_claiming_tab() {
    let mut rig = Rig::new();
    let session = rig.session(1);
    let first = rig.tab("first", PLAIN, Some(session));
    let twin = rig.tab("twin", PLAIN, None);
    rig.tell(Event::Left(first, Leaving::Dropped));
    let read = rig.call(session, "read");

    // The agent moves on to the twin, and the person gives the session to another app.
    let write = CallId {
        line: rig.router.next_arrival(),
        ..read
    };
    let request = Request {
        client: Some(twin),
        ..Request::new("write".into(), Args::new(None).unwrap())
    };
    rig.tell(Event::Call(write, request, ()));
    let app = App::of_site(&origin(PUBLIC), Some("other".into())).into();
    rig.tell(Event::Offered(Offer {
        app,
        ..offer("other", PLAIN, Some(session))
    }));

    assert_eq!(rig.sent_to(write), ["twin"]);
    assert_eq!(rig.sent_to(read), [""; 0]);
    assert_eq!(rig.failure(read), Some((Cause::ClientGone, false)));
}

#[test]
fn a_change_that_waits_for_a_scanning_page_goes_to_no_other_app_that_claims() {
    let mut rig = Rig::new();
    let session = rig.session(1);
    rig.tell(Event::Offered(Offer {
        app: scanning_app(),
        ..offer("scanner", PLAIN, Some(session))
    }));
    assert_eq!(rig.listed(session), ["read", "write"]);
    rig.tell(Event::Left("scanner".into(), Leaving::Unloaded));
    let write = rig.call(session, "write");

    rig.tab("other", PLAIN, Some(session));
    assert_eq!(rig.failure(write), Some((Cause::Rebound, false)));
}

#[test]
fn a_tab_that_comes_back_without_its_claim_has_given_it_up() {
    let mut rig = Rig::new();
    let session = rig.session(1);
    let tab = rig.tab("tab", PLAIN, Some(session));
    let saved = rig.router.save(session);
    rig.tell(Event::Left(tab, Leaving::Dropped));
    rig.pass(GRACE);
    rig.tab("tab", PLAIN, None);
    assert_eq!(rig.router.claim_of(session), None, "after the grace");

    let mut rig = Rig::new();
    rig.resume(session, saved.clone());
    rig.tab("tab", PLAIN, None);
    assert_eq!(rig.router.claim_of(session), None, "after its session");

    let mut rig = Rig::new();
    rig.tab("tab", PLAIN, None);
    rig.resume(session, saved);
    assert_eq!(rig.router.claim_of(session), None, "before its session");
}

#[test]
fn a_change_by_a_name_not_yet_known_does_not_follow_a_claim_to_a_twin() {
    let mut rig = Rig::new();
    let session = rig.session(1);
    rig.tab("first", PLAIN, Some(session));
    let saved = rig.router.save(session);

    // The cache is lost, so this broker does not know the tools of the tab that is away.
    let mut rig = Rig::new();
    rig.resume(session, saved);
    let write = rig.call(session, "write");
    rig.tab("twin", PLAIN, Some(session));
    assert_eq!(rig.fails_after(RELOAD, write), (Cause::ClientGone, false));
}

#[test]
fn a_call_to_a_twin_beside_a_claiming_tab_does_not_move_the_session_when_it_is_replayed() {
    let mut rig = Rig::new();
    let session = rig.session(1);
    rig.tab("claiming", PLAIN, Some(session));
    let twin = rig.tab("twin", PLAIN, None);
    let read = CallId {
        session,
        line: 1,
        index: 0,
    };
    let request = Request {
        client: Some(twin),
        ..Request::new("read".into(), Args::new(None).unwrap())
    };
    rig.tell(Event::Call(read, request.clone(), ()));
    let saved = rig.router.save(session);

    let mut rig = Rig::new();
    rig.tab("twin", PLAIN, None);
    rig.resume(session, saved);
    rig.tell(Event::Call(
        read,
        Request {
            seen: true,
            ..request
        },
        (),
    ));
    let write = rig.call(session, "write");
    rig.tab("claiming", PLAIN, Some(session));
    assert_eq!(rig.sent_to(write), ["claiming"]);
}

#[test]
fn naming_a_twin_ends_a_claim_only_once_its_tab_has_had_time_to_reload() {
    let mut rig = Rig::new();
    let session = rig.session(1);
    let claiming = rig.tab("claiming", PLAIN, Some(session));
    rig.tab("twin", PLAIN, None);
    rig.tell(Event::Left(claiming.clone(), Leaving::Unloaded));
    rig.call_in(session, "write", Some("twin"));
    assert!(rig.router.may_resume(session, &claiming));

    rig.pass(RELOAD);
    rig.call_in(session, "write", Some("twin"));
    assert!(!rig.router.may_resume(session, &claiming));
    let next = rig.call(session, "write");
    assert_eq!(rig.sent_to(next), ["twin"]);
}
