//! What comes of the streams that servers send.

use reinsman_protocol::{Call, Cost, Finish, Reply, ReplyPart, Usage};
use serde_json::{Value, json};

use crate::{
    mock::{Answer, reply_to},
    vendors::*,
};

fn calls(reply: Reply) -> Vec<Call> {
    reply
        .parts
        .into_iter()
        .filter_map(|part| if let ReplyPart::Call(call) = part { Some(call) } else { None })
        .collect()
}

async fn chat_calls(deltas: &Value, finish: &str) -> Vec<Call> {
    let deltas = deltas.as_array().unwrap().iter().map(|call| chat(json!({"tool_calls": [call]})));
    let events: Vec<_> = deltas.chain([chat_finish(finish)]).collect();
    calls(reply_to(CHAT, stream(CHAT, &events)).await.unwrap())
}

#[tokio::test]
async fn every_dialect_gives_the_same_reply_however_its_bytes_are_split() {
    let mut random = fastrand::Rng::with_seed(1);
    for (model, size) in
        ALL.into_iter().flat_map(|model| [1, random.usize(2..60), 9999].map(|size| (model, size)))
    {
        let mut answer = whole(model);
        answer.chunks = answer.chunks[0].chunks(size).map(Vec::from).collect();
        let reply = reply_to(model, answer).await.unwrap();
        let [ReplyPart::Thinking(thinking), ReplyPart::Text(text), ReplyPart::Call(call)] = &reply.parts[..]
        else {
            panic!("{model}: {reply:?}");
        };
        assert_eq!(
            [&thinking.text, text, &call.id, &call.name],
            ["Hmm.", "Héllo 🐎", "c1", "bash"],
            "{model}"
        );
        assert_eq!(json!(call.input), json!({"command": "ls"}), "{model}");
        let usage = Usage::new(100, 20).with_cache(0, 900);
        assert_eq!((reply.usage, reply.finish), (usage, Finish::Complete), "{model}");
    }
}

#[tokio::test]
async fn a_reply_is_priced_with_its_cached_tokens() {
    let reply = reply_to(CLAUDE, whole(CLAUDE)).await.unwrap();
    assert_eq!(reply.cost, Cost::from_dollars((100.0 * 3.0 + 900.0 * 0.3 + 20.0 * 15.0) / 1e6));
}

#[tokio::test]
async fn calls_are_told_apart_whatever_happens_to_ids_and_indexes() {
    let f = |name: &str, arguments: &str| json!({"name": name, "arguments": arguments});
    let (one, two) = (r#"{"n":1}"#, r#"{"n":2}"#);
    for deltas in [
        json!([{"function": f("a", one)}, {"function": f("a", two)}]),
        json!([{"index": 0, "id": "x", "function": f("a", one)}, {"index": 0, "id": "x", "function": f("a", two)}]),
        json!([
            {"id": "x", "function": f("a", "")}, {"function": f("", one)},
            {"id": "x", "function": f("a", "")}, {"function": f("", two)},
        ]),
        json!([
            {"index": 0, "id": "x", "function": f("a", "{\"n\":")}, {"index": 1, "id": "y", "function": f("a", "{")},
            {"index": 0, "id": "x", "function": f("a", "1}")}, {"index": 1, "id": "z", "function": f("", "\"n\":2}")},
        ]),
        json!([
            {"id": "x", "function": f("a", "")}, {"id": "y", "function": f("a", "")},
            {"id": "x", "function": f("", one)}, {"id": "y", "function": f("", two)},
        ]),
        json!([
            {"index": 0, "id": "x", "function": f("a", one)}, {"index": 0, "id": "x", "function": f("a", "")},
            {"index": 1, "id": "y", "function": {"name": "a", "arguments": {"n": 2}}},
        ]),
    ] {
        let inputs: Vec<_> = chat_calls(&deltas, "stop").await.into_iter().map(|call| call.input).collect();
        assert_eq!(json!(inputs), json!([{"n": 1}, {"n": 2}]), "{deltas}");
    }
}

#[tokio::test]
async fn arguments_that_cannot_be_trusted_are_malformed() {
    let nested = |depth: usize| format!("{}1{}", "{\"a\":".repeat(depth), "}".repeat(depth));
    for (arguments, finish, malformed) in [
        ("", "stop", false),
        ("", "length", true),
        ("{\"a\":1}", "length", true),
        ("{\"a\":", "tool_calls", true),
        ("[1]", "stop", true),
        (&nested(64), "stop", false),
        (&nested(65), "stop", true),
        (&nested(50_000), "stop", true),
    ] {
        let calls = chat_calls(&json!([{"function": {"name": "a", "arguments": arguments}}]), finish).await;
        assert_eq!(calls[0].malformed.as_deref(), malformed.then_some(arguments));
    }
    let call = format!(r#"{{"functionCall":{{"name":"a","args":{}}}}}"#, nested(50_000));
    let event = format!(r#"{{"candidates":[{{"content":{{"parts":[{call}]}},"finishReason":"STOP"}}]}}"#);
    assert!(calls(reply_to(GEMINI, stream(GEMINI, &[event.into()])).await.unwrap())[0].malformed.is_some());
}

#[tokio::test]
async fn a_reply_that_is_cut_off_says_why() {
    use Finish::{MaxTokens, Unfinished, WindowFull};
    let claude = |reason: &str| {
        vec![
            json!({"type": "message_delta", "delta": {"stop_reason": reason}}),
            json!({"type": "message_stop"}),
        ]
    };
    let gpt = |reason: &str| {
        vec![json!({"type": "response.incomplete", "response": {"incomplete_details": {"reason": reason}}})]
    };
    let full = json!({"choices": [], "usage": {"prompt_tokens": 127_000, "completion_tokens": 1000}});
    for (model, events, finish) in [
        (CLAUDE, claude("max_tokens"), MaxTokens),
        (CLAUDE, claude("model_context_window_exceeded"), WindowFull),
        (CLAUDE, claude("pause_turn"), Unfinished),
        (CLAUDE, claude("server_timeout"), Unfinished),
        (BEDROCK, vec![json!({"messageStop": {"stopReason": "model_context_window_exceeded"}})], WindowFull),
        (GPT, gpt("max_output_tokens"), MaxTokens),
        (GPT, gpt("another_reason"), Unfinished),
        (GEMINI, vec![json!({"candidates": [{"finishReason": "CONTINUATION"}]})], Unfinished),
        (CHAT, vec![chat_finish("length")], MaxTokens),
        (CHAT, vec![chat_finish("MAX_TOKENS")], MaxTokens),
        (CHAT, vec![chat_finish("token_limit")], MaxTokens),
        (CHAT, vec![chat_finish("length"), full], WindowFull),
    ] {
        assert_eq!(reply_to(model, stream(model, &events)).await.unwrap().finish, finish, "{events:?}");
    }
}

#[tokio::test]
async fn invalid_unicode_is_mended() {
    let text = |text: &[u8]| [br#"data: {"choices":[{"delta":{"content":""#, text, b"\"}}]}\n\n"].concat();
    let call = chat(json!({"tool_calls": [{"function": {"name": "a", "arguments": r#"{"s":"\ud83d"}"#}}]}));
    let end = stream(CHAT, &[call, chat_finish("stop")]).chunks.concat();
    let body = [text(br"a\ud83d"), text(br"\udc0e \udc00 \\ud83d "), text(b"\xff"), end].concat();
    let reply = reply_to(CHAT, Answer::bytes(body)).await.unwrap();
    assert_eq!(reply.text(), "a🐎 \u{fffd} \\ud83d \u{fffd}");
    assert_eq!(calls(reply)[0].input["s"], "\u{fffd}");
}

#[tokio::test]
async fn a_server_that_neither_streams_nor_counts_still_works() {
    let body = json!({"choices": [{"message": {"content": "12345678"}, "finish_reason": "stop"}]});
    let reply = reply_to(CHAT, Answer::json(200, &body)).await.unwrap();
    assert_eq!((reply.text().as_str(), reply.usage.output_tokens), ("12345678", 2));
    assert!(reply.usage.input_tokens > 0);
}
