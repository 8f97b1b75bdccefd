//! Awkward MCP servers.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use reinsman_connectors::{HttpError, McpClient, McpError};
use reinsman_protocol::{Block, Object, Source, ToolOutput, ToolSpec, text_of};
use serde_json::{Value, json};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};

use crate::{Mock, PNG, Reply, assert_fails, body_of, endless, json_reply, object, reply};

const EVENTS: &str = "text/event-stream";

fn greeting() -> Value {
    json!({"protocolVersion": "2025-06-18", "capabilities": {"tools": {}}, "serverInfo": {"name": "x", "version": "1"}})
}

fn result(message: &Value, result: Value) -> Value {
    json!({"jsonrpc": "2.0", "id": message["id"], "result": result})
}

/// A server that shakes hands properly, and leaves every other request to `answer`.
fn server(answer: impl Fn(&Value) -> Reply + Send + Sync + 'static) -> (McpClient, Arc<Mock>) {
    let mock = Mock::new(move |request| match body_of(request) {
        message if message["method"] == "initialize" => {
            reply(200, &[("mcp-session-id", "s")], result(&message, greeting()).to_string())
        }
        message if message["id"].is_null() && request.method() != "GET" => reply(202, &[], ""),
        message => answer(&message),
    });
    (McpClient::remote("http://a.test/mcp", [], mock.clone()), mock)
}

fn count(mock: &Mock, method: &str) -> usize {
    mock.sent().iter().filter(|request| body_of(request)["method"] == method).count()
}

async fn listed(tools: Value) -> Vec<ToolSpec> {
    server(move |message| json_reply(&result(message, json!({"tools": tools})))).0.tools().await.unwrap()
}

async fn repaired(schema: Value) -> Value {
    listed(json!([{"name": "t", "inputSchema": schema}])).await.remove(0).input_schema.into()
}

async fn output_of(answer: Value) -> ToolOutput {
    server(move |message| json_reply(&result(message, answer.clone()))).0.call("t", &Object::new()).await
}

#[tokio::test]
async fn a_list_that_never_ends_is_cut_off() {
    for (cursor_of, expected) in [((|page| page % 3) as fn(usize) -> usize, 3), (|page| page, 1000)] {
        let pages = AtomicUsize::new(0);
        let (client, _) = server(move |message| {
            let page = pages.fetch_add(1, Relaxed);
            let tools = json!([{"name": format!("t{}", cursor_of(page)), "inputSchema": {}}]);
            json_reply(&result(message, json!({"tools": tools, "nextCursor": cursor_of(page).to_string()})))
        });
        assert_eq!(client.tools().await.unwrap().len(), expected);
    }
}

#[tokio::test]
async fn any_cursor_is_handed_back_as_it_came() {
    for cursor in [json!(""), json!(0), json!({"after": 1})] {
        let (client, _) = server(move |message| {
            let page = match message["params"]["cursor"] == cursor {
                true => json!({"tools": [{"name": "second", "inputSchema": {}}]}),
                false => json!({"tools": [{"name": "first", "inputSchema": {}}], "nextCursor": cursor}),
            };
            json_reply(&result(message, page))
        });
        assert_eq!(client.tools().await.unwrap().len(), 2);
    }
}

#[tokio::test]
async fn an_empty_cursor_that_means_the_end_loses_no_tool() {
    for is_refused in [true, false] {
        let (client, _) =
            server(move |message| match message["params"]["cursor"].is_string() && is_refused {
                true => json_reply(
                    &json!({"jsonrpc": "2.0", "id": message["id"], "error": {"code": -32602, "message": ""}}),
                ),
                false => json_reply(&result(
                    message,
                    json!({"tools": [{"name": "t", "inputSchema": {}}], "nextCursor": ""}),
                )),
            });
        assert_eq!(client.tools().await.unwrap().len(), 1);
    }
}

#[tokio::test]
async fn structured_content_is_shown_unless_the_text_repeats_it() {
    for (text, structured, is_added) in [
        ("Found 1 order.", json!({"orders": [{"id": "A-1"}]}), true),
        ("1", json!({"count": 1, "paid": true}), true),
        ("{\n \"a\": 1, \"b\": 2}", json!({"b": 2, "a": 1}), false),
        ("plain", json!({"result": "plain"}), false),
        ("[1]", json!({"entities": [1]}), false),
    ] {
        let output =
            output_of(json!({"content": [{"type": "text", "text": text}], "structuredContent": structured}));
        let expected =
            [Block::text(text)].into_iter().chain(is_added.then(|| Block::text(structured.to_string())));
        assert_eq!(output.await.content, Vec::from_iter(expected));
    }
}

#[tokio::test]
async fn a_server_that_is_not_done_is_asked_again_with_its_state() {
    let (client, mock) = server(|message| {
        let answer = match message["params"]["requestState"].as_str() {
            None => json!({"resultType": "input_required", "requestState": "one"}),
            Some("one") => {
                json!({"resultType": "input_required", "requestState": "two", "inputRequests": {}})
            }
            Some(state) => json!({"content": [{"type": "text", "text": state}]}),
        };
        json_reply(&result(message, answer))
    });
    assert_eq!(client.call("t", &Object::new()).await, ToolOutput::text("two"));
    assert_eq!(count(&mock, "tools/call"), 3);

    let asking = json!({"resultType": "input_required", "requestState": "s", "inputRequests": {"a": {"method": "roots/list"}}});
    assert_fails(&output_of(asking).await, "roots/list");
}

#[tokio::test]
async fn broken_unicode_and_numbers_that_json_lacks_are_mended() {
    for (media, before, after) in [("application/json", "", ""), (EVENTS, "data: ", "\n\n")] {
        let (client, _) = server(move |message| {
            let start = format!(
                r#"{before}{{"jsonrpc": "2.0", "id": {}, "result": {{"structuredContent": [NaN, ""#,
                message["id"]
            );
            let end = format!(r#" \ud83d \ude00 \ud83d\ude00 \\ud83d \" NaN"]}}}}{after}"#);
            reply(200, &[("content-type", media)], [start.as_bytes(), b"\xff", end.as_bytes()].concat())
        });
        let expected = json!(["NaN", "\u{fffd} \u{fffd} \u{fffd} 😀 \\ud83d \" NaN"]);
        assert_eq!(text_of(&client.call("t", &Object::new()).await.content), expected.to_string());
    }
}

#[tokio::test]
async fn a_bad_tool_is_skipped() {
    let tools = listed(json!([
        7, {"name": 1}, {"name": "list", "inputSchema": []}, {"name": "text", "inputSchema": {"type": "string"}},
        {"name": "huge", "inputSchema": {"description": "x".repeat(70_000)}},
        {"name": "文档/search it", "description": 5, "annotations": 1}, {"name": "文档/search it"},
    ]));
    let input_schema = object(json!({"type": "object", "properties": {}}));
    assert_eq!(tools.await, [ToolSpec::new("文档/search it", "", input_schema)]);
}

#[tokio::test]
async fn top_level_branches_become_one_object() {
    let schema = json!({
        "$schema": "http://json-schema.org/draft-07/schema#",
        "allOf": [{"$ref": "#/$defs/base"}, {"$ref": "#"}],
        "oneOf": [
            {"properties": {"kind": {"const": "a"}, "a": true}, "required": ["kind", "a"]},
            {"properties": {"kind": {"const": "b"}}, "required": ["kind"]},
        ],
        "$defs": {"base": {"properties": {"id": {"type": "string"}}, "required": ["id", "ghost"]}},
    });
    let properties =
        json!({"id": {"type": "string"}, "kind": {"anyOf": [{"const": "a"}, {"const": "b"}]}, "a": {}});
    let expected = json!({"type": "object", "properties": properties, "required": ["id", "kind"], "$defs": schema["$defs"]});
    assert_eq!(repaired(schema).await, expected);
}

#[tokio::test]
async fn malformed_keywords_go_and_sound_ones_stay() {
    let sound =
        json!({"type": ["string", "null"], "enum": ["a", null], "default": {"$ref": 1}, "maxLength": 3});
    let schema = json!({"properties": {
        "type": sound, "a": {"type": "array", "required": true}, "b": {"type": "int", "$ref": "https://a.test/s"},
    }});
    let expected = json!({"type": sound, "a": {"type": "array", "items": {}}, "b": {}});
    assert_eq!(repaired(schema).await["properties"], expected);
}

#[tokio::test]
async fn any_schema_comes_out_shallow_and_is_then_left_alone() {
    fn depth(value: &Value) -> usize {
        let children = value
            .as_array()
            .into_iter()
            .flatten()
            .chain(value.as_object().into_iter().flat_map(Object::values));
        usize::from(value.is_array() || value.is_object()) + children.map(depth).max().unwrap_or(0)
    }
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..50 {
        let inner = (0..random.usize(..50)).fold(json!({}), |inner, _| match random.u8(..20) {
            0 => json!({"default": inner}),
            1..7 => json!({"type": "array", "items": inner}),
            7..12 => json!({"anyOf": [inner, {"$ref": "#/properties/p/items"}]}),
            _ => json!({"properties": {"a b": inner}}),
        });
        let once = repaired(json!({"properties": {"p": inner}})).await;
        assert!(depth(&once) <= 32, "{once}");
        assert_eq!(repaired(once.clone()).await, once);
    }
}

#[tokio::test]
async fn a_renamed_property_gets_its_name_back_even_from_a_new_client() {
    let connect = || {
        server(|message| {
            let schema = json!({"properties": {"$filter[名]": {}}, "required": ["$filter[名]"]});
            json_reply(&result(
                message,
                match message["method"].as_str() {
                    Some("tools/list") => json!({"tools": [{"name": "t", "inputSchema": schema}]}),
                    _ => json!({"structuredContent": message["params"]["arguments"]}),
                },
            ))
        })
    };
    let tools = connect().0.tools().await.unwrap();
    let alias = tools[0].input_schema["required"][0].as_str().unwrap();
    assert!(alias.starts_with("filter__") && tools[0].input_schema["properties"].get(alias).is_some());
    assert_eq!(
        connect().0.call("t", &object(json!({alias: 1}))).await,
        ToolOutput::text(r#"{"$filter[名]":1}"#)
    );
}

#[tokio::test]
async fn only_real_images_become_image_blocks() {
    let output = output_of(json!({"isError": true, "content": [
        {"type": "image", "mimeType": "image/jpeg", "data": PNG},
        {"type": "image", "mimeType": "image/png", "data": "aGVsbG8gdGhlcmUsIG5vdCBhbiBpbWFnZQ=="},
        {"type": "audio", "mimeType": "audio/wav", "data": ""},
        {"type": "text", "text": " "},
        {"type": "resource", "resource": {"uri": "file:///a", "blob": "aGk="}},
        {"type": "hologram"},
    ]}));
    let content = vec![
        Block::Image { source: Source::Base64 { media_type: "image/png".into(), data: PNG.into() } },
        Block::text("[image left out: it is not a PNG, JPEG, GIF or WebP image]"),
        Block::text("[audio left out: a model cannot be given sound]"),
        Block::text("Resource file:///a:\nhi"),
        Block::text("[content of type \"hologram\" left out: the type is unknown]"),
    ];
    assert_eq!(output.await, ToolOutput::new(content, true));
}

#[tokio::test]
async fn long_output_keeps_its_head_and_tail() {
    let output =
        output_of(json!({"content": [{"type": "text", "text": format!("a{}z", "語".repeat(300_000))}]}))
            .await;
    let text = text_of(&output.content);
    assert!(
        text.starts_with('a')
            && text.ends_with('z')
            && text.contains("bytes left out")
            && text.len() < 263_000
    );
}

#[tokio::test]
async fn a_refused_token_is_told_from_a_broken_server() {
    let tools = async |answer: fn() -> Reply| {
        McpClient::remote("http://a.test", [], Mock::new(move |_| answer())).tools().await
    };
    assert!(matches!(tools(|| reply(401, &[], "")).await, Err(McpError::Authentication(_))));
    assert!(matches!(tools(|| reply(200, &[], "<html>")).await, Err(McpError::Connection(_))));
    let barred = tools(|| Err(HttpError::NotAllowed("barred".into()))).await;
    assert_eq!(barred, Err(McpError::Connection("barred".into())));
    assert!(matches!(server(|_| reply(403, &[], "")).0.tools().await, Err(McpError::Authentication(_))));
}

#[tokio::test]
async fn headers_follow_a_redirect_only_within_the_origin() {
    let mock = Mock::new(|request| match request.uri().path() {
        "/mcp" => reply(307, &[("location", "/mcp/")], ""),
        _ => reply(307, &[("location", "http://b.test/")], ""),
    });
    let client = McpClient::remote("http://a.test/mcp", [("X-Key".into(), "k".into())], mock.clone());
    assert_fails(&client.call("t", &Object::new()).await, "not sent");
    let sent: Vec<_> = mock
        .sent()
        .iter()
        .map(|it| format!("{} {:?}", it.uri(), it.headers()["x-key"].to_str().unwrap()))
        .collect();
    assert_eq!(sent, ["http://a.test/mcp \"k\"", "http://a.test/mcp/ \"k\""]);
}

#[tokio::test]
async fn a_call_turned_away_by_an_expired_session_is_repeated_in_a_new_one() {
    for (status, body) in [(404, ""), (400, "Bad Request: No valid session ID provided")] {
        let calls = AtomicUsize::new(0);
        let (client, mock) = server(move |message| match calls.fetch_add(1, Relaxed) {
            0 => reply(status, &[], body),
            _ => json_reply(&result(message, json!({"structuredContent": 1}))),
        });
        assert_eq!(client.call("t", &Object::new()).await, ToolOutput::text("1"));
        assert_eq!((count(&mock, "initialize"), count(&mock, "tools/call")), (2, 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_call_that_may_have_run_is_never_sent_again() {
    type Failure = fn() -> Reply;
    let failures: [(Failure, &str); 7] = [
        (|| reply(502, &[], "bad gateway"), "502"),
        (|| reply(202, &[], ""), "202"),
        (|| Err(HttpError::Failed("reset".into())), "reset"),
        (|| reply(200, &[("content-type", EVENTS)], ": bye\n\n"), "may or may not have run"),
        (|| endless(EVENTS, "", ""), "within 600 seconds"),
        (|| endless(EVENTS, "id: 1\n\ndata: ", &"x".repeat(65_536)), "larger than 8 MiB"),
        (|| endless("application/json", "", &" ".repeat(65_536)), "larger than 8 MiB"),
    ];
    for (failure, words) in failures {
        let (client, mock) = server(move |_| failure());
        assert_fails(&client.call("t", &Object::new()).await, words);
        assert_eq!(count(&mock, "tools/call"), 1);
    }
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_broke_off_is_resumed() {
    let call = std::sync::OnceLock::new();
    let (client, mock) = server(move |message| {
        let answer = result(call.get_or_init(|| message.clone()), json!({"structuredContent": 1}));
        let events =
            if message.is_null() { format!("data: {answer}\n\n") } else { "id: 7\ndata:\n\n".into() };
        reply(200, &[("content-type", EVENTS)], events)
    });
    assert_eq!(client.call("t", &Object::new()).await, ToolOutput::text("1"));
    assert_eq!(mock.sent().last().unwrap().headers()["last-event-id"], "7");
    assert_eq!(count(&mock, "tools/call"), 1);
}

#[tokio::test]
async fn a_stdio_server_that_babbles_and_floods_without_reading_is_still_heard() {
    let client = McpClient::stdio(async || {
        let (ours, theirs) = tokio::io::duplex(256);
        let (input, mut output) = tokio::io::split(theirs);
        tokio::spawn(async move {
            let mut lines = BufReader::new(input).lines();
            let mut next =
                async || serde_json::from_str::<Value>(&lines.next_line().await.unwrap().unwrap()).unwrap();
            output
                .write_all(format!("Starting…\n{}\r\n", result(&next().await, greeting())).as_bytes())
                .await
                .unwrap();
            let (_initialized, call) = (next().await, next().await);
            for id in 0..2000 {
                let ping = json!({"jsonrpc": "2.0", "id": id, "method": "ping"});
                output.write_all(format!("{ping}\n").as_bytes()).await.unwrap();
            }
            let answer = result(&call, json!({"structuredContent": 1}));
            output.write_all(format!("{answer}\n").as_bytes()).await.unwrap();
            std::future::pending::<()>().await;
        });
        Ok(tokio::io::split(ours))
    });
    assert_eq!(client.call("t", &Object::new()).await, ToolOutput::text("1"));
    assert!(tokio::runtime::Handle::current().metrics().num_alive_tasks() < 50);
}
