use reinsman_connectors::{web_search, web_search_anthropic, web_search_openai};
use reinsman_protocol::{Object, ToolOutput, Usage};
use serde_json::json;

use crate::{Mock, assert_fails, body_of, json_reply, object, options, reply};

fn query() -> Object {
    object(json!({"query": "a&b"}))
}

#[tokio::test]
async fn searxng_results_are_filtered_and_listed() {
    let mock = Mock::new(|_| {
        json_reply(&json!({"results": [
            {"url": "https://b.test/docs"}, {"url": "https://a.test/docsify"}, {"title": "no URL"},
            {"url": "https://www.a.test/docs/x", "title": "X\ny", "content": "About x."},
            {"url": "https://www.a.test/docs/x"},
        ]}))
    });
    let place = json!({"type": "approximate", "country": "AT", "city": "Graz"});
    let settings = options(json!({"allowed_domains": ["a.test/docs"], "user_location": place}));
    let output = web_search(&*mock, "http://s.test/", &settings, &query()).await;
    assert_eq!(
        output,
        ToolOutput::text("The user is near Graz.\n\n1. X y\nhttps://www.a.test/docs/x\nAbout x.")
    );
    assert_eq!(
        mock.sent()[0].uri(),
        "http://s.test/search?q=a%26b+site%3Aa.test%2Fdocs&format=json&language=und-AT"
    );
}

#[tokio::test]
async fn a_failed_search_is_not_an_empty_one() {
    let search = async |status, body: &'static str, input| {
        web_search(
            &*Mock::new(move |_| reply(status, &[], body)),
            "http://s.test",
            &options(json!({})),
            &input,
        )
        .await
    };
    assert_eq!(search(200, r#"{"results": []}"#, query()).await, ToolOutput::text("No results."));
    assert_fails(
        &search(200, r#"{"results": [], "unresponsive_engines": [["e", "timeout"]]}"#, query()).await,
        "timeout",
    );
    assert_fails(&search(403, "", query()).await, "HTTP 403");
    assert_fails(&search(200, "", Object::new()).await, "invalid_tool_input");
}

#[tokio::test]
async fn anthropic_searches_in_one_request_that_is_counted() {
    let search = async |content: serde_json::Value| {
        let mock = Mock::new(move |_| {
            json_reply(&json!({
                "content": [
                    {"type": "web_search_tool_result", "tool_use_id": "s", "content": content},
                    {"type": "text", "text": "It is "}, {"type": "text", "text": "so."},
                ],
                "usage": {"input_tokens": 9, "output_tokens": 2, "server_tool_use": {"web_search_requests": 1}},
            }))
        });
        let settings = options(json!({"blocked_domains": ["b.test"]}));
        (
            web_search_anthropic(&*mock, "http://m.test", "key", "small", None, &settings, &query()).await,
            mock.sent().remove(0),
        )
    };
    let hit = json!({"type": "web_search_result", "url": "https://a.test/", "title": "A", "encrypted_content": "x"});
    let (found, request) = search(json!([hit])).await;
    let usage = Usage::new(9, 2);
    assert_eq!(found, (ToolOutput::text("It is so.\n\n1. A\nhttps://a.test/"), usage, 1));
    assert!(request.uri() == "http://m.test/v1/messages" && request.headers()["x-api-key"] == "key");
    let tool = json!({"type": "web_search_20250305", "name": "web_search", "max_uses": 3, "blocked_domains": ["b.test"]});
    assert_eq!(body_of(&request)["tools"], json!([tool]));

    let (failed, _) =
        search(json!({"type": "web_search_tool_result_error", "error_code": "too_many_requests"})).await;
    assert_fails(&failed.0, "too_many_requests");
    assert_eq!(failed.1, usage);
}

#[tokio::test]
async fn openai_s_summary_is_withheld_when_it_could_rest_on_a_blocked_page() {
    let mock = Mock::new(|_| {
        let cited = json!({"type": "url_citation", "url": "https://a.test/", "title": "A"});
        json_reply(&json!({
            "output": [
                {"type": "web_search_call", "status": "completed",
                 "action": {"type": "search", "sources": [{"type": "url", "url": "https://b.test/"}]}},
                {"type": "message", "content": [{"type": "output_text", "text": "So.", "annotations": [cited]}]},
            ],
            "usage": {"input_tokens": 9, "input_tokens_details": {"cached_tokens": 4}, "output_tokens": 2},
        }))
    });
    let search = async |settings| {
        web_search_openai(&*mock, "http://m.test/v1", "key", "small", &options(settings), &query()).await
    };
    let usage = Usage::new(5, 2).with_cache(0, 4);
    let listed = ToolOutput::text("So.\n\n1. A\nhttps://a.test/\n\n2. https://b.test/");
    assert_eq!(search(json!({})).await, (listed, usage, 1));
    assert_eq!(
        search(json!({"blocked_domains": ["b.test"]})).await.0,
        ToolOutput::text("1. A\nhttps://a.test/")
    );
    assert_eq!(mock.sent()[0].uri(), "http://m.test/v1/responses");
}
