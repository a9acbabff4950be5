//! `tabmux extension`, and the broker's end of the pairing.

use std::fs;
use std::io::{ErrorKind, Read, Write};
use std::net::TcpStream;
use std::path::{Path, PathBuf};
use std::time::Duration;

use tungstenite::WebSocket;

use crate::harness::*;

const EXTENSION: &str = "chrome-extension://abc";
const SITE: &str = "https://shop.example";

fn install(world: &World) -> PathBuf {
    let printed: Value = serde_json::from_str(&world.tabmux(&["extension", "--json"]).out).unwrap();
    printed["path"].as_str().unwrap().into()
}

fn pairing(folder: &Path) -> Value {
    serde_json::from_slice(&fs::read(folder.join("pairing.json")).unwrap()).unwrap()
}

fn open(port: u16, origin: &str) -> Option<WebSocket<TcpStream>> {
    open_at(port, "/extension", origin)
}

fn open_at(port: u16, path: &str, origin: &str) -> Option<WebSocket<TcpStream>> {
    let url = format!("ws://127.0.0.1:{port}{path}").parse().unwrap();
    let request = tungstenite::ClientRequestBuilder::new(url).with_header("Origin", origin);
    let stream = TcpStream::connect(("127.0.0.1", port)).unwrap();
    Some(tungstenite::client(request, stream).ok()?.0)
}

fn answer_to(world: &World, secret: &Value, port: u16) -> Option<Value> {
    prove(
        &mut open(world.hub_port(), EXTENSION).unwrap(),
        secret,
        port,
    )
}

/// What the broker says to a proof that is made from this secret, for this port.
fn prove(socket: &mut WebSocket<TcpStream>, secret: &Value, port: u16) -> Option<Value> {
    let mut exchange = |message: Value| {
        socket.send(message.to_string().into()).ok()?;
        serde_json::from_str::<Value>(socket.read().ok()?.to_text().ok()?).ok()
    };
    let challenge = exchange(json!({ "hello": "ours" }))?;
    let text = format!("page {port} ours {}", challenge["nonce"].as_str()?);
    let mac = hmac_sha256::HMAC::mac(text, secret.as_str()?);
    exchange(json!({ "proof": mac.map(|byte| format!("{byte:02x}")).concat(), "site": SITE }))
}

#[test]
fn only_the_paired_extension_is_let_in() {
    let world = World::new();
    let (_agent, port) = (world.agent(), world.hub_port());
    assert_eq!(answer_to(&world, &json!(""), port), None);

    let secret = &pairing(&install(&world))["secret"];
    assert_eq!(answer_to(&world, secret, port).unwrap()["type"], "hello");
    assert_eq!(answer_to(&world, secret, port + 1), None);
    assert_eq!(answer_to(&world, &json!("a guess"), port), None);
    assert!(open(port, ORIGIN).is_none());
    assert_eq!(world.status()["waitingOrigins"], json!([]));

    world.tabmux(&["deny", SITE]);
    assert_eq!(
        answer_to(&world, secret, port).unwrap()["obstacle"],
        "denied"
    );
    assert!(!world.broker_log().contains(secret.as_str().unwrap()));
}

#[test]
fn the_pairing_lasts_until_its_record_is_deleted_and_a_new_broker_mends_the_files() {
    let world = World::new();
    let folder = install(&world);
    assert_has(&world.tabmux(&["extension"]).out, folder.to_str().unwrap());
    let (first, worker) = (pairing(&folder), folder.join("worker.js"));
    assert_eq!(first["port"], world.hub_port());

    let whole = fs::read(&worker).unwrap();
    fs::write(&worker, "an older build").unwrap();
    let _agent = world.agent();
    eventually("it is written again", || {
        (fs::read(&worker).ok()? == whole).then_some(())
    });
    assert_eq!(pairing(&install(&world)), first);

    fs::remove_file(folder.with_extension("json")).unwrap();
    let second = pairing(&install(&world));
    assert_eq!(answer_to(&world, &first["secret"], world.hub_port()), None);
    assert!(answer_to(&world, &second["secret"], world.hub_port()).is_some());
}

#[test]
fn a_site_that_has_been_given_a_session_reads_none_of_its_files() {
    let world = World::new();
    let (mut agent, port) = (world.agent(), world.hub_port());
    let mut tab = Tab::connect(Kind::Hub, port, ORIGIN, "shop").unwrap();
    let secret = &pairing(&install(&world))["secret"];
    tab.socket = open(port, EXTENSION).unwrap();
    prove(&mut tab.socket, secret, port).unwrap();
    let claim = &agent.status()["session"]["id"];
    tab.send(
        json!({ "type": "register", "tab": "t", "instance": "i", "tools": [], "claim": claim }),
    );
    assert_eq!(&tab.expect("registered")["claim"], claim);

    // Were these taken, one would be answered first, or the last would be over the limit.
    for id in 0..1025 {
        tab.send(json!({ "type": "locate", "id": id, "name": "notes.md", "firstLine": "# Notes" }));
    }
    tab.send(json!({ "type": "watch" }));
    assert_eq!(tab.read().unwrap().0["type"], "sessions");
    assert!(!world.broker_log().contains("file requests"));
}

#[test]
fn a_site_reaches_another_machine_only_if_attach_names_it() {
    let (world, far) = (World::new(), World::new());
    let (_local, port) = (world.agent(), world.hub_port());
    let mut tab = Tab::connect(Kind::Hub, port, ORIGIN, "shop").unwrap();
    let secret = &pairing(&install(&world))["secret"];
    tab.socket = open(port, EXTENSION).unwrap();
    prove(&mut tab.socket, secret, port).unwrap();
    let _tab = tab.with_usual_tools();

    for (flags, offered) in [
        (&[][..], 0),
        (&["--allow-origin", SITE], 2),
        (&["--only", SITE], 2),
    ] {
        let link = world.attach(&far, flags);
        let mut agent = far.agent_with(&["--allow-origin", SITE, "--only", SITE]);
        assert_eq!(agent.offered().len(), offered, "{flags:?}");
        drop((agent, link));
        far.status_when("the bridge has left", |status| status["broker"].is_null());
    }
}

/// The path and origin of each socket that wants a proof.
fn doors(port: u16) -> [(&'static str, String); 2] {
    [
        ("/extension", EXTENSION.into()),
        ("/status/live", format!("http://127.0.0.1:{port}")),
    ]
}

/// It gives up before the 10 s after which any socket without a proof is closed.
#[track_caller]
fn assert_is_closed(socket: &mut WebSocket<TcpStream>) {
    let stream = socket.get_mut();
    stream
        .set_read_timeout(Some(Duration::from_secs(7)))
        .unwrap();
    let end = stream.read_to_end(&mut Vec::new()).map_err(|e| e.kind());
    let is_open = matches!(end, Err(ErrorKind::WouldBlock | ErrorKind::TimedOut));
    assert!(!is_open, "the socket is still open");
}

#[test]
fn before_its_proof_a_socket_may_send_only_a_few_kilobytes() {
    let world = World::new();
    let (_agent, port) = (world.agent(), world.hub_port());
    install(&world);
    // The head of a text frame of 8 KiB, and two fragments of 3 KiB.
    let whole = vec![0x81, 0xfe, 0x20, 0, 0, 0, 0, 0];
    let fragment = |opcode| [&[opcode, 0xfe, 0x0c, 0, 0, 0, 0, 0], &[b' '; 0xc00][..]].concat();
    for (path, origin) in doors(port) {
        for bytes in [&whole, &[fragment(1), fragment(0)].concat()] {
            let mut socket = open_at(port, path, &origin).unwrap();
            socket.get_mut().write_all(bytes).unwrap();
            assert_is_closed(&mut socket);
        }
    }
}

#[test]
#[cfg_attr(
    windows,
    ignore = "under Wine, the first socket times out before the last is open"
)]
fn sockets_without_a_proof_displace_each_other_and_none_that_has_given_one() {
    let world = World::new();
    let (_agent, port) = (world.agent(), world.hub_port());
    let secret = &pairing(&install(&world))["secret"];
    let mut tab = Tab::connect(Kind::Hub, port, ORIGIN, "shop").unwrap();
    tab.socket = open(port, EXTENSION).unwrap();
    prove(&mut tab.socket, secret, port).unwrap();
    for (path, origin) in doors(port) {
        let mut sockets = Vec::from_iter((0..129).map(|_| open_at(port, path, &origin).unwrap()));
        assert_is_closed(&mut sockets[0]);
        assert_eq!(answer_to(&world, secret, port).unwrap()["type"], "hello");
    }
    let title = "long ".repeat(4000);
    tab.send(
        json!({ "type": "register", "tab": "t", "instance": "i", "tools": [], "title": title }),
    );
    tab.expect("registered");
}

#[test]
fn a_socket_ends_when_the_secret_that_it_proved_is_replaced_or_deleted() {
    let world = World::new();
    let (_agent, port) = (world.agent(), world.hub_port());
    let folder = install(&world);
    let paired = || {
        let mut socket = open(port, EXTENSION).unwrap();
        prove(&mut socket, &pairing(&folder)["secret"], port).unwrap();
        socket
    };
    let mut old = paired();
    fs::remove_file(folder.with_extension("json")).unwrap();
    install(&world);
    assert_is_closed(&mut old);

    let mut new = paired();
    fs::remove_file(folder.with_extension("json")).unwrap();
    assert_is_closed(&mut new);
}
