//! Who is let in, and approving origins.

use crate::harness::*;

const STRANGER: &str = "https://stranger.test";

#[test]
fn a_stranger_a_null_or_missing_origin_and_a_foreign_host_learn_nothing_on_any_port() {
    let world = World::new();
    let mut agent = world.agent();
    for (kind, port) in [
        (Kind::Rawgrid, agent.port()),
        (Kind::Hub, world.hub_port()),
        (Kind::Relay, world.relay_port()),
    ] {
        let rebound = format!("rebound.test:{port}");
        for (headers, status) in [
            (&[("Origin", STRANGER)][..], 403),
            (&[("Origin", "null")], 403),
            (&[("Origin", "http://app.test.stranger.test")], 403),
            (&[("Origin", "http://stranger.test@app.test")], 403),
            (&[("Origin", ORIGIN), ("Origin", STRANGER)], 403),
            (&[("Origin", ORIGIN), ("Host", &rebound)], 403),
            (
                &[("Origin", ORIGIN), ("Host", "localhost.stranger.test:80")],
                403,
            ),
            (&[], 426),
        ] {
            let reply = http(port, "GET /hello", headers, "").unwrap();
            assert_eq!(
                (reply.status, &*reply.body),
                (status, ""),
                "{kind:?} {headers:?}"
            );
            assert!(!reply.headers.contains_key("access-control-allow-origin"));
        }
        assert_eq!(Tab::connect(kind, port, STRANGER, "tab").err(), Some(403));
    }
    let rebound = format!("rebound.test:{}", world.hub_port());
    assert_eq!(
        http(
            world.hub_port(),
            "GET /tabmux.js",
            &[("Host", &rebound)],
            ""
        )
        .unwrap()
        .body,
        ""
    );
}

#[test]
fn rawgrids_origins_may_use_the_session_ports_only() {
    let world = World::new();
    let mut agent = world.agent_with(&["--only", "rawgrid"]);
    assert!(Tab::connect(Kind::Rawgrid, agent.port(), "http://localhost:5173", "tab").is_ok());
    for kind in Kind::SHARED {
        assert_eq!(
            Tab::connect(
                kind,
                Tab::shared_port(&world, kind),
                "http://localhost:5173",
                "tab"
            )
            .err(),
            Some(403)
        );
    }
}

#[test]
fn allow_origin_lets_a_page_reach_that_session_and_no_other() {
    let world = World::new();
    let (mut mine, mut other) = (
        world.agent_with(&["--allow-origin", " HTTPS://Stranger.test:443/app "]),
        world.agent(),
    );
    assert!(Tab::connect(Kind::Rawgrid, mine.port(), STRANGER, "tab").is_ok());
    assert_eq!(
        Tab::connect(Kind::Rawgrid, other.port(), STRANGER, "tab").err(),
        Some(403)
    );
    for kind in Kind::SHARED {
        let mut tab = Tab::connect(
            kind,
            Tab::shared_port(&world, kind),
            STRANGER,
            &format!("{kind:?}"),
        )
        .unwrap()
        .with_usual_tools();
        let client = tab.client(&mut mine);
        let id = mine.start_in(&client, "write");
        tab.assert_serves(&mut mine, &id);
        assert_eq!(
            (other.offered(), other.status()["clients"].take()),
            (vec![], json!([]))
        );
        let id = other.start_in(&client, "write");
        assert_has(&other.error(&id), "is not open");
    }
    assert_eq!(world.status()["waitingOrigins"], json!([]));
}

#[test]
fn an_origin_waits_until_it_is_allowed_and_deny_closes_its_tabs() {
    for kind in Kind::ALL {
        let world = World::with("# My own words.");
        let mut agent = world.agent();
        let port = if kind == Kind::Rawgrid {
            agent.port()
        } else {
            Tab::shared_port(&world, kind)
        };
        assert!(Tab::connect(kind, port, STRANGER, "tab").is_err());
        assert_has(
            &world.tabmux(&["status"]).out,
            &format!("tabmux allow {STRANGER}"),
        );
        let told = agent.status();
        assert!(
            told["waitingPages"] == 1 && !told.to_string().contains("stranger"),
            "{told}"
        );

        assert!(
            world
                .tabmux(&["allow", "https://STRANGER.test/some/page"])
                .ok
        );
        assert_eq!(world.status()["waitingOrigins"], json!([]));
        let mut tab = Tab::connect(kind, port, STRANGER, "tab")
            .unwrap()
            .with_usual_tools();
        tab.assert_gets(&mut agent, "write");

        assert!(world.tabmux(&["deny", STRANGER]).ok);
        tab.await_close();
        assert_eq!(Tab::connect(kind, port, STRANGER, "tab").err(), Some(403));
        assert_eq!(
            (agent.offered(), world.status()["waitingOrigins"].take()),
            (vec![], json!([]))
        );
        assert!(
            std::fs::read_to_string(world.home().config)
                .unwrap()
                .starts_with("# My own words.\n")
        );
    }
}

#[test]
fn an_origin_taken_out_of_the_config_by_hand_loses_its_tabs() {
    let world = World::new();
    let _agent = world.agent();
    let mut tab = Tab::shared(&world, Kind::Hub, "tab");
    world.configure("allowed_origins = []");
    tab.await_close();
    assert_eq!(world.status()["providers"], json!([]));
}

#[test]
fn allow_refuses_what_is_no_origin_and_leaves_a_broken_config_as_it_is() {
    let world = World::with("hub_port = [");
    let before = std::fs::read(world.home().config).unwrap();
    for (origin, reason) in [
        ("*", "every site"),
        ("null", "sandboxed"),
        ("example.com", "needs a scheme"),
        (STRANGER, "config.toml, line "),
    ] {
        let ran = world.tabmux(&["allow", origin]);
        assert!(!ran.ok);
        assert_has(&ran.err, reason);
    }
    assert_eq!(std::fs::read(world.home().config).unwrap(), before);
}

#[test]
fn the_waiting_list_is_bounded() {
    let world = World::new();
    let _agent = world.agent();
    (0..100).for_each(|n| {
        drop(get(
            world.hub_port(),
            "/hello",
            &format!("https://site{n}.test"),
        ))
    });
    let status = world.status();
    assert_eq!(
        (
            items(&status["waitingOrigins"]).len(),
            &status["waitingOrigins"][31]
        ),
        (32, &json!("https://site99.test"))
    );
}

#[test]
fn a_relay_page_must_say_the_origin_that_its_socket_has() {
    let world = World::new();
    let mut agent = world.agent();
    let mut tab = Tab::connect(Kind::Relay, world.relay_port(), ORIGIN, "tab").unwrap();
    assert_eq!(
        (&tab.hello["service"], &tab.hello["port"]),
        (&json!("webmcp-local-relay"), &json!(tab.port))
    );
    tab.expect("hello/accepted");
    tab.send(json!({ "type": "hello", "tabId": "t", "origin": STRANGER }));
    tab.send(tab.registration(json!([write_tool("write")])));
    tab.await_close();
    assert_eq!(agent.offered(), [] as [&str; 0]);
}

#[test]
fn the_status_pages_socket_needs_proof_of_the_key_and_the_hubs_own_origin() {
    let world = World::new();
    let (address, port) = (
        world.tabmux(&["open", "--no-browser"]).out,
        world.hub_port(),
    );
    let (own, _) = address.split_once("/status").unwrap();
    let (_, key) = address.trim().split_once('#').unwrap();
    let expires: u64 = key.split('.').next().unwrap().parse().unwrap();
    let open = |origin: &str| {
        let url = format!("ws://127.0.0.1:{port}/status/live")
            .parse()
            .unwrap();
        let request = tungstenite::ClientRequestBuilder::new(url).with_header("Origin", origin);
        let stream = std::net::TcpStream::connect(("127.0.0.1", port)).unwrap();
        tungstenite::client(request, stream)
            .ok()
            .map(|(socket, _)| socket)
    };
    // What the broker says after `last`, which is made from the proofs that the key gives.
    let reply_to = |expires: u64, last: &dyn Fn([String; 2]) -> Value| {
        let mut socket = open(own).unwrap();
        let mut exchange = |message: Value| {
            socket.send(message.to_string().into()).ok()?;
            serde_json::from_str::<Value>(socket.read().ok()?.to_text().ok()?).ok()
        };
        let challenge = exchange(json!({ "hello": "ours", "expires": expires }))?;
        let nonce = challenge["nonce"].as_str().unwrap();
        exchange(last(["page", "broker"].map(|role| {
            let mac = hmac_sha256::HMAC::mac(format!("{role} {port} ours {nonce}"), key);
            mac.map(|byte| format!("{byte:02x}")).concat()
        })))
    };
    assert!(open(ORIGIN).is_none());
    assert!(reply_to(expires, &|[page, _]| json!({ "proof": page })).is_some());
    assert_eq!(
        reply_to(expires + 1, &|[page, _]| json!({ "proof": page })),
        None
    );
    assert_eq!(
        reply_to(expires, &|[_, broker]| json!({ "proof": broker })),
        None
    );
    assert_eq!(reply_to(expires, &|_| json!({ "pause": true })), None);
    assert_eq!(world.status()["paused"], false);

    let page = get(port, "/status", ORIGIN).unwrap();
    assert_has(
        &page.headers["content-security-policy"],
        "frame-ancestors 'none'",
    );
    for text in [page.body, world.status().to_string(), world.broker_log()] {
        assert!(!text.contains(key));
    }
}

#[test]
fn a_page_behind_a_forwarded_port_is_let_in_and_its_script_uses_that_port() {
    let world = World::new();
    let _agent = world.agent();
    for host in ["127.0.0.1:47920", "LocalHost:47920", "[::1]:47920"] {
        let get = |path| {
            http(
                world.hub_port(),
                path,
                &[("Origin", ORIGIN), ("Host", host)],
                "",
            )
            .unwrap()
        };
        assert_eq!(get("GET /hello").status, 200);
        assert_has(&get("GET /tabmux.js").body, "const HUB_PORT = 47920;");
    }
}

#[test]
fn a_page_on_vites_port_is_taken_for_rawgrid_only_if_the_person_said_so() {
    const VITE: &str = "http://localhost:5173";
    let world = World::new();
    let mut agent = world.agent();
    let port = agent.port();
    let is_let_in = |origin| Tab::connect(Kind::Rawgrid, port, origin, "tab").is_ok();
    assert!(is_let_in(RAWGRID) && !is_let_in(VITE));
    assert_eq!(world.status()["waitingOrigins"], json!([VITE]));
    for config in ["allowed_origins", "rawgrid_origins"] {
        world.configure(&format!("{config} = [{VITE:?}]"));
        world.tabmux(&["restart"]);
        assert_eq!(agent.port(), port);
        assert!(is_let_in(VITE), "{config}");
    }
}
