//! What comes back from tools, sound or not.

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::harness::*;

const PNG: &str = "iVBORw0KGgoAAAANSUhEUg==";

/// What an agent of this revision gets when a tab answers with `result`.
fn passed(world: &World, tab: &mut Tab, revision: &'static str, result: &str) -> (Value, String) {
    let mut agent = world.shim(&[]).speaking(revision);
    let id = agent.start("write", json!({}));
    let call = tab.next_call();
    tab.reply_mcp(&call.id, result);
    let (mut answer, line) = agent.answer_line(&id);
    (answer["result"].take(), line)
}

#[test]
fn unknown_fields_key_order_and_big_integers_survive_both_ways() {
    for kind in Kind::SHARED {
        let world = World::new();
        let mut agent = world.agent();
        let mut tab = Tab::open(&world, kind, &mut agent);
        let awkward = r#"{"z":123456789012345678901234567890,"a":1.10,"é":"\u00e9"}"#;
        agent.write_bytes(format!(
            r#"{{"jsonrpc":"2.0","id":"x","method":"tools/call","params":{{"name":"write","arguments":{awkward}}}}}{}"#,
            '\n'
        ));
        let call = tab.next_call();
        assert_has(&call.text, awkward);
        let result = format!(
            r#"{{"structuredContent":{awkward},"content":[{{"text":"","type":"text","x":1}}],"future":true}}"#
        );
        tab.reply_mcp(&call.id, &result);
        assert_has(&agent.answer_line(&"x".into()).1, &result);
    }
}

#[test]
fn nothing_reaches_the_agent_after_a_result_a_cancel_or_a_time_out() {
    for kind in Kind::ALL {
        let world = World::with("call_timeout_s = 2");
        let mut agent = world.agent();
        let mut tab = Tab::open(&world, kind, &mut agent);
        let (timed_out, late) = (agent.start_watched("write", json!({})), tab.next_call());
        let (cancelled, unwanted) = (agent.start_watched("write", json!({})), tab.next_call());
        agent.cancel(&cancelled);
        let answered = agent.start_watched("write", json!({}));
        let repeated = tab.assert_serves(&mut agent, &answered);
        assert!(
            agent
                .error(&timed_out)
                .starts_with("Outcome unknown: the call timed out after 2 s")
        );

        for call in [late, unwanted, repeated] {
            tab.send(json!({ "type": "progress", "id": call.id, "progress": 1 }));
            tab.reply(&call, "too late");
        }
        tab.sync();
        agent.assert_only_list_changes_unread();
    }
}

#[test]
fn a_lone_surrogate_becomes_a_replacement_character_and_raw_newlines_one_line() {
    for kind in Kind::ALL {
        let world = World::new();
        let mut agent = world.agent();
        let mut tab = Tab::open(&world, kind, &mut agent);
        let tool = json!({ "name": "write", "title": "LONE", "description": "LONE", "inputSchema": { "type": "object" } });
        tab.send_text(
            format!("{:#}", tab.registration(json!([tool])))
                .replace("LONE", r"a\ud83d")
                .replace('\n', "\r\n"),
        );
        tab.sync();
        assert_eq!(
            agent.offered_tools()[0],
            json!({ "name": "write", "title": "a\u{fffd}", "description": "a\u{fffd}", "inputSchema": { "type": "object" } })
        );

        let id = agent.start("write", json!({}));
        let call = tab.next_call();
        tab.reply_quoted(&call.id, "\n\"cut \\ud83d\"\n");
        assert_eq!(agent.text(&id), "cut \u{fffd}");
        if kind != Kind::Relay {
            let id = agent.start("write", json!({}));
            let call = tab.next_call();
            tab.send_text(format!(
                r#"{{"type":"result","id":{},"ok":false,"error":"\udc00"}}"#,
                call.id
            ));
            assert_eq!(agent.error(&id), "\u{fffd}");
        }
    }
}

#[test]
fn large_arguments_and_results_arrive_whole_and_on_one_line_in_both_eras() {
    for (kind, revision) in Kind::ALL.into_iter().zip(["2025-11-25", LATEST, LATEST]) {
        let world = World::new();
        let mut agent = world.shim(&[]).speaking(revision);
        let mut tab = Tab::open(&world, kind, &mut agent);
        let large = "é€😀".repeat(50_000);
        for padding in ["", "\r\n"] {
            let (id, call) = (
                agent.start("write", json!({ "text": large })),
                tab.next_call(),
            );
            tab.reply_quoted(&call.id, &format!("{padding}{}", call.args["text"]));
            assert!(agent.text(&id) == large);
        }
    }
}

#[test]
fn a_result_of_twelve_megabytes_becomes_a_private_file() {
    for kind in Kind::ALL {
        let world = World::new();
        let mut agent = world.agent();
        let mut tab = Tab::open(&world, kind, &mut agent);
        let (id, call) = (agent.start("write", json!({})), tab.next_call());
        let large = "x".repeat(12_000_000);
        tab.reply(&call, &large);
        let note = agent.text(&id);
        let path = std::path::Path::new(note.rsplit_once("parts: ").unwrap().1);
        let saved = std::fs::read_to_string(path).unwrap();
        assert!(path.starts_with(world.home().state) && saved.matches('x').count() >= large.len());
        assert_has(&note, &format!("({} bytes)", saved.len()));
        #[cfg(unix)]
        assert_eq!(
            std::os::unix::fs::MetadataExt::mode(&path.metadata().unwrap()) & 0o777,
            0o600
        );
        tab.assert_gets(&mut agent, "write");
    }
}

#[test]
fn a_wrong_image_type_is_corrected_and_what_is_broken_becomes_text_that_says_so() {
    for kind in Kind::SHARED {
        let world = World::new();
        let _agent = world.agent();
        let mut tab = Tab::shared(&world, kind, "tab");
        let image =
            |data: &str, mime: &str| json!({ "type": "image", "data": data, "mimeType": mime });
        let blocks = json!([image(PNG, "image/jpeg"), image(&format!("data:image/png;base64,{PNG}"), "image/png"), image("%%%", "image/png"), { "type": "text" }, 5]);
        let content = passed(
            &world,
            &mut tab,
            LATEST,
            &json!({ "content": blocks }).to_string(),
        )
        .0["content"]
            .take();
        assert_eq!(
            items(&content)[..2],
            [image(PNG, "image/png"), image(PNG, "image/png")]
        );
        assert_has(content[2]["text"].as_str().unwrap(), "not valid base64");
        assert_has(
            content[3]["text"].as_str().unwrap(),
            "not valid MCP content",
        );
        assert_has(content[4]["text"].as_str().unwrap(), "It was: 5");
        for shapeless in ["null", "\"text\"", r#"{"content":"text"}"#, r#"{"a":1}"#] {
            let text = passed(&world, &mut tab, LATEST, shapeless).0["content"][0]["text"].take();
            assert!(
                text.as_str().unwrap().contains("not an MCP tool result")
                    && text.as_str().unwrap().ends_with(shapeless)
            );
        }
    }
}

#[test]
fn content_that_a_revision_lacks_becomes_text_that_says_what_it_was() {
    let world = World::new();
    let _agent = world.agent();
    let mut tab = Tab::shared(&world, Kind::Hub, "tab");
    let blocks = json!([{ "type": "audio", "data": "AAAA", "mimeType": "audio/wav" }, { "type": "resource_link", "uri": "file:///a", "name": "a" }]);
    for (revision, kinds, keeps_object, keeps_list) in [
        ("2024-11-05", &["text", "text", "text"][..], false, false),
        ("2025-03-26", &["audio", "text", "text"], false, false),
        ("2025-06-18", &["audio", "resource_link"], true, false),
        ("2025-11-25", &["audio", "resource_link"], true, false),
        (LATEST, &["audio", "resource_link"], true, true),
    ] {
        let given =
            json!({ "content": blocks, "structuredContent": { "n": 4711 }, "_meta": { "own": 1 } });
        let (result, line) = passed(&world, &mut tab, revision, &given.to_string());
        assert_eq!(column(&result["content"], "type"), kinds);
        assert_eq!(
            (
                result.get("structuredContent").is_some(),
                &result["_meta"]["own"]
            ),
            (keeps_object, &json!(1))
        );
        ["audio/wav", "file:///a", "4711"]
            .iter()
            .for_each(|part| assert_has(&line, part));
        let (result, line) = passed(
            &world,
            &mut tab,
            revision,
            r#"{"structuredContent":[4711]}"#,
        );
        assert!(result.get("structuredContent").is_some() == keeps_list && line.contains("4711"));
    }
}

#[test]
fn a_document_with_a_content_list_arrives_as_its_whole_json() {
    let world = World::new();
    let _agent = world.agent();
    let mut tab = Tab::shared(&world, Kind::Relay, "tab");
    for document in [
        r#"{"id":7,"title":"Empty","content":[]}"#,
        r#"{"type":"doc","content":[{"type":"paragraph"}]}"#,
        r#"{"id":7,"content":[{"type":"text","text":"a"},{"type":"image","src":"a.png"}]}"#,
    ] {
        let result = passed(&world, &mut tab, LATEST, document).0;
        assert_eq!(items(&result["content"]).len(), 1);
        assert_has(result["content"][0]["text"].as_str().unwrap(), document);
        assert_eq!(result["isError"], Value::Null);
    }
}

#[test]
fn a_picture_that_a_model_would_refuse_is_saved_and_the_rest_of_the_result_arrives() {
    let world = World::new();
    let _agent = world.agent();
    let mut tab = Tab::shared(&world, Kind::Hub, "tab");
    let png = |width: u32, height: u32| {
        [
            &b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR"[..],
            &width.to_be_bytes(),
            &height.to_be_bytes(),
            &[8, 6, 0, 0, 0],
        ]
        .concat()
    };
    let image = |bytes: &[u8], mime| json!({ "type": "image", "data": BASE64_STANDARD.encode(bytes), "mimeType": mime });
    let gif = b"GIF89a\x41\x1f\x01\0\0\0\0".to_vec();
    let largest = image(&png(8000, 8000), "image/png");
    for (bytes, mime, reason, extension) in [
        (png(1280, 9000), "image/png", "1280 by 9000", "png"),
        (gif, "image/png", "8001 by 1", "gif"),
        (b"<svg/>".to_vec(), "image/svg+xml", "no PNG", "svg"),
    ] {
        let blob =
            json!({ "uri": "a:b", "mimeType": mime, "blob": BASE64_STANDARD.encode(&bytes) });
        for block in [
            image(&bytes, mime),
            json!({ "type": "resource", "resource": blob }),
        ] {
            let given = json!({ "content": [largest, block], "structuredContent": { "n": 1 } });
            let result = passed(&world, &mut tab, LATEST, &given.to_string()).0;
            assert_eq!(result["content"][0], largest);
            assert_eq!(result["structuredContent"], given["structuredContent"]);
            let note = result["content"][1]["text"].as_str().unwrap();
            assert_has(note, reason);
            let path = note.rsplit_once("file: ").unwrap().1;
            assert!(path.ends_with(extension), "{path}");
            assert_eq!(std::fs::read(path).unwrap(), bytes);
        }
    }
}
