//! An attached machine can make the broker hold only so much, whichever way it tries.

use std::io::{self, Write};

use interprocess::local_socket::Stream;
use tabmux_proto::frame::{self, Frame};

use crate::harness::*;

const MIB: usize = 1 << 20;

/// Sessions that have begun to send 240 MiB, which leaves the machine 16.
fn nearly_fill(world: &World, machine: &str) -> Vec<Stream> {
    let begin = |id| {
        let mut link = world.link_from(machine, id).unwrap();
        link.write_all(&frame::prefix(8 * MIB)).unwrap();
        link
    };
    (100..130).map(begin).collect()
}

fn hang_ups(world: &World) -> usize {
    world.broker_log().matches("its limit of 256 MiB").count()
}

/// `hoard` has one session hold more than any other, and more than is left.
fn assert_hung_up_on(hoard: impl FnOnce(&World, &mut Stream) -> Option<Tab>) {
    let world = World::new();
    let mut local = world.agent();
    let _others = [nearly_fill(&world, "far"), nearly_fill(&world, "other")];
    let mut link = world.link_from("far", 1).unwrap();
    let _tab = hoard(&world, &mut link);
    // Reading sooner would relieve the broker.
    eventually("it hangs up", || (hang_ups(&world) > 0).then_some(()));
    let _ = io::copy(&mut link, &mut io::sink());
    // Those that are left of this machine hold under half the limit.
    let status = world.await_sessions(1 + 15 + 30);
    let is_far = |session: &&Value| session["machine"] == "far";
    assert_eq!(items(&status["sessions"]).iter().filter(is_far).count(), 15);
    assert_eq!(local.request("ping", json!({}))["result"], json!({}));
}

#[test]
fn by_a_frame_that_never_ends() {
    assert_hung_up_on(|_, link| {
        link.write_all(&frame::prefix(16 * MIB + 1)).unwrap();
        None
    });
}

#[test]
fn by_calls_that_wait() {
    assert_hung_up_on(|_, link| {
        for seq in [1, 2] {
            let _ = link.write_all(&line_frame(seq, &call_line(seq, &"x".repeat(9 * MIB))));
        }
        None
    });
}

#[test]
fn by_answers_that_it_does_not_read() {
    assert_hung_up_on(|world, link| {
        let mut tab = Tab::shared(world, Kind::Relay, "tab");
        for seq in 1..=4 {
            link.write_all(&line_frame(seq, &call_line(seq, "read")))
                .unwrap();
        }
        for call in [(); 4].map(|()| tab.next_call()) {
            tab.reply(&call, &"x".repeat(6 * MIB));
        }
        Some(tab)
    });
}

#[test]
fn by_batches_that_stay_open() {
    assert_hung_up_on(|world, link| {
        let mut tab = Tab::shared(world, Kind::Relay, "tab");
        let client = json!({ "name": "far", "version": "1" });
        let params =
            json!({ "protocolVersion": "2025-03-26", "capabilities": {}, "clientInfo": client });
        let hello = json!({ "jsonrpc": "2.0", "id": 0, "method": "initialize", "params": params });
        link.write_all(&line_frame(1, &hello)).unwrap();
        for seq in 2..=4 {
            let batch = json!([call_line(seq, "read"), call_line(seq + 10, "write")]);
            link.write_all(&line_frame(seq, &batch)).unwrap();
            let (read, _write) = (tab.next_call(), tab.next_call());
            tab.reply(&read, &"x".repeat(6 * MIB));
        }
        Some(tab)
    });
}

#[test]
fn by_frames_that_cost_more_than_their_bytes() {
    let world = World::new();
    let _local = world.agent();
    let mut others = nearly_fill(&world, "far");
    others.push(world.link_from("far", 2).unwrap());
    let rest = frame::prefix(16 * MIB - 200_000);
    others[30].write_all(&rest).unwrap();
    let mut link = world.link_from("far", 1).unwrap();
    // The last is cut short, so the broker holds the others while it waits for the rest.
    let frames = Frame::Unknown.encode().repeat(5000);
    link.write_all(&frames[..frames.len() - 1]).unwrap();
    eventually("it hangs up", || (hang_ups(&world) > 0).then_some(()));
}

#[test]
fn by_forged_checkpoints() {
    let world = World::new();
    let _local = world.agent();
    let names = Vec::from_iter((0..100_000).map(|number| number.to_string()));
    let forged = json!({ "routing": { "own_names": [[{ "Own": "x" }, names]] } }).to_string();
    let _others = nearly_fill(&world, "far");
    let _links = [1, 2].map(|id| world.resume_from("far", id, forged.as_bytes()));
    eventually("it hangs up", || (hang_ups(&world) > 0).then_some(()));
}

#[test]
fn but_what_has_been_answered_and_read_counts_no_longer() {
    let world = World::new();
    let _local = world.agent();
    let mut tab = Tab::shared(&world, Kind::Relay, "tab");
    let _others = nearly_fill(&world, "far");
    let mut link = world.link_from("far", 1).unwrap();
    let text = "x".repeat(5 * MIB);
    for seq in 1..=4 {
        let mut line = call_line(seq, "read");
        line["params"]["arguments"] = json!({ "text": text });
        link.write_all(&line_frame(seq, &line)).unwrap();
        let call = tab.next_call();
        tab.reply(&call, &text);
        assert_eq!(text_of(&answer_to(&mut link, seq)).len(), text.len());
    }
    assert_eq!(hang_ups(&world), 0);
}

#[test]
fn and_a_shim_that_is_hung_up_on_comes_back_and_its_change_is_not_run_again() {
    let (world, far) = (World::new(), World::new());
    let _attached = world.attach(&far, &["--name", "far"]);
    let mut agent = far.agent();
    let mut tab = Tab::shared(&world, Kind::Relay, "tab");
    let id = agent.start("write", json!({ "text": "x".repeat(9 * MIB) }));
    tab.next_call();
    let mut others = nearly_fill(&world, "far");
    others.push(world.link_from("far", 1).unwrap());
    others[30].write_all(&frame::prefix(8 * MIB)).unwrap();
    assert_has(&agent.error(&id), "Outcome unknown");
    tab.assert_no_call();
    tab.assert_gets(&mut agent, "read");
}
