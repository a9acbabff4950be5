//! A viewer asks the person, and calls are cancelled.

use crate::harness::*;
use crate::viewers::{await_driving, driver, echo};

const QUESTION: &str = "Recolour the cells?\n\nYou can answer here or in the viewer.";

fn reply(agent: &mut Agent, question: &Value, action: &str) {
    agent.write(json!({ "jsonrpc": "2.0", "id": question["id"], "result": { "action": action } }));
}

fn request_id(viewer: &Viewer, nth: usize) -> String {
    viewer.command("agent_call", nth)["requestId"]
        .as_str()
        .unwrap()
        .to_owned()
}

#[test]
fn accepting_or_declining_in_the_agent_answers_the_viewer() {
    let world = World::new();
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    let mut agent = driver(&world, &viewer);
    for (action, outcome) in [("accept", "allowed"), ("decline", "refused")] {
        let id = agent.start_watched("ask", json!({}));
        assert_eq!(
            agent.next()["params"],
            json!({ "progressToken": "token", "progress": 1, "message": QUESTION })
        );
        let question = agent.notification("elicitation/create");
        assert_eq!(
            question["params"],
            json!({ "message": QUESTION, "requestedSchema": { "type": "object", "properties": {} } })
        );
        reply(&mut agent, &question, action);
        assert_eq!(agent.text(&id), outcome);
        agent.assert_only_list_changes_unread();
    }
}

#[test]
fn a_dismissed_or_failed_question_is_left_to_the_viewer_and_a_repeat_only_counts_up() {
    let world = World::with("call_timeout_s = 0.01");
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    let mut agent = driver(&world, &viewer);
    for (nth, (key, value)) in [
        ("result", json!({ "action": "cancel" })),
        ("error", json!({ "code": -1, "message": "no" })),
    ]
    .into_iter()
    .enumerate()
    {
        let id = agent.start_watched("ask", json!({}));
        let question = agent.notification("elicitation/create");
        agent.write(json!({ "jsonrpc": "2.0", "id": question["id"], key: value }));
        agent.unread();
        let request = request_id(&viewer, nth);
        viewer.change(|state| {
            state.tell(
                &request,
                json!({ "type": "agent_asking", "message": "Recolour the cells?", "detail": "" }),
            )
        });
        assert_eq!(agent.next()["params"]["progress"], 2);
        viewer.change(|state| state.answer(&request, true));
        assert_eq!(agent.text(&id), "allowed");
        agent.assert_only_list_changes_unread();
    }
    assert_eq!(viewer.count("agent_answer"), 0);
}

#[test]
fn when_the_viewer_answers_first_the_question_is_withdrawn_and_a_late_reply_approves_nothing() {
    let world = World::new();
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    let mut agent = driver(&world, &viewer);
    let first = agent.start("ask", json!({}));
    let question = agent.notification("elicitation/create");
    let request = request_id(&viewer, 0);
    viewer.change(|state| state.answer(&request, false));
    assert_eq!(agent.next()["params"]["requestId"], question["id"]);
    assert_eq!(agent.text(&first), "refused");

    agent.start("ask", json!({}));
    agent.notification("elicitation/create");
    reply(&mut agent, &question, "accept");
    echo(&mut agent, json!({}));
    assert_eq!(viewer.count("agent_answer"), 0);
}

#[test]
fn an_agent_that_cannot_be_asked_gets_only_progress() {
    let world = World::new();
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    let lacking = [json!({}), json!({ "elicitation": { "url": {} } })].map(|capabilities| {
        let mut agent = world.shim(&[]);
        agent.initialize(capabilities);
        agent
    });
    let of_other_eras = ["2025-03-26", LATEST].map(|revision| world.shim(&[]).speaking(revision));
    for (nth, mut agent) in lacking.into_iter().chain(of_other_eras).enumerate() {
        await_driving(&mut agent, &viewer);
        let id = agent.start_watched("ask", json!({}));
        assert_eq!(
            agent.next()["params"]["message"],
            "Recolour the cells?\n\nThe viewer is asking this, and waits for the answer there."
        );
        let request = request_id(&viewer, nth);
        viewer.change(|state| state.answer(&request, true));
        assert_eq!(agent.next()["id"], id);
    }
}

#[test]
fn a_cancel_or_the_sessions_end_stops_the_call_in_the_viewer_and_never_overtakes_it() {
    let world = World::new();
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    let mut agent = driver(&world, &viewer);
    let asking = agent.start("ask", json!({}));
    let question = agent.notification("elicitation/create");
    agent.cancel(&asking);
    assert_eq!(agent.next()["params"]["requestId"], question["id"]);
    for _ in 0..30 {
        let id = agent.start("hold", json!({}));
        agent.cancel(&id);
    }
    echo(&mut agent, json!({}));
    assert!(viewer.state().running.is_empty());

    let before = viewer.count("agent_call");
    agent.start("hold", json!({}));
    request_id(&viewer, before);
    drop(agent);
    eventually("the call is stopped", || {
        viewer.state().running.is_empty().then_some(())
    });
}

#[test]
fn a_broker_killed_mid_question_leaves_nothing_to_approve() {
    let world = World::new();
    let viewer = Viewer::start(&world.agents_folder(), "pbmc", true);
    let mut agent = driver(&world, &viewer);
    let id = agent.start("ask", json!({}));
    let old = agent.notification("elicitation/create");
    eventually("the tools are on disk", || {
        world.home().state.join("tools.json").exists().then_some(())
    });
    world.crash_broker();

    assert_eq!(
        agent.notification("notifications/cancelled")["params"]["requestId"],
        old["id"]
    );
    assert!(agent.error(&id).starts_with("Outcome unknown"));
    assert_eq!(
        viewer.command("agent_cancel", 0)["requestId"],
        request_id(&viewer, 0)
    );

    // The dead broker's poll is still open, and would swallow this question on the old connection.
    let id = agent.start("ask", json!({}));
    let new = agent.notification("elicitation/create");
    reply(&mut agent, &old, "accept");
    reply(&mut agent, &new, "decline");
    assert_eq!(agent.text(&id), "refused");
    assert_ne!(
        viewer.command("agent_call", 0)["connection"],
        viewer.command("agent_call", 1)["connection"]
    );
}
