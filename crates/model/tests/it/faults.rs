//! Failures, and what the harness is told of them.

use std::time::Duration;

use reinsman_protocol::{Cost, Effort, ModelErrorKind::*};
use serde_json::json;

use crate::{
    mock::{Answer, KEY, Mock, prompt, reply_to},
    vendors::*,
};

#[tokio::test]
async fn a_stream_cut_before_its_finish_is_transient() {
    for (model, optional) in [(CLAUDE, 0), (CHAT, 2), (GPT, 0), (GEMINI, 0), (BEDROCK, 1)] {
        let events = events(model);
        for kept in 0..events.len() - optional {
            let error = reply_to(model, stream(model, &events[..kept])).await.unwrap_err();
            assert_eq!(error.kind, Transient, "{model} {kept}");
        }
    }
    let abandoned = stream(CHAT, &[chat(json!({"content": "half"})), json!("[DONE]")]);
    assert_eq!(reply_to(CHAT, abandoned).await.unwrap_err().kind, Transient);
}

#[tokio::test]
async fn garbled_streams_end_in_a_reply_or_a_retry() {
    let mut random = fastrand::Rng::with_seed(2);
    for model in ALL.repeat(40) {
        let mut answer = whole(model);
        let bytes = &mut answer.chunks[0];
        let (from, to) = (random.usize(..bytes.len()), random.usize(..bytes.len()));
        bytes[to] = bytes[from];
        if let Err(error) = reply_to(model, answer).await {
            assert_eq!(error.kind, Transient, "{error}");
        }
    }
}

#[tokio::test]
async fn a_silent_stream_is_given_up_and_still_billed() {
    let mock = Mock::new([Answer { hang: true, ..stream(CLAUDE, &events(CLAUDE)[..6]) }]).await;
    let mut prompt = prompt([]);
    prompt.stall = Some(Duration::from_millis(500));
    let error = mock.ask(CLAUDE, &prompt).await.unwrap_err();
    assert!(error.kind == Transient && error.message.contains("stalled"), "{error}");
    assert!(error.usage.prompt_tokens() == 1000 && error.cost > Cost::default());
}

#[tokio::test]
async fn errors_inside_a_stream_are_classified() {
    let failed =
        json!({"status": "failed", "error": {"code": "context_length_exceeded", "message": "Too much."}});
    for (model, event, kind) in [
        (
            CLAUDE,
            json!({"type": "error", "error": {"type": "overloaded_error", "message": "Busy"}}),
            Overloaded,
        ),
        (CHAT, json!({"error": "out of memory"}), Transient),
        (GPT, json!({"type": "response.failed", "response": failed}), TooLong { window: None }),
        (
            GEMINI,
            json!({"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "message": "Quota"}}),
            RateLimited,
        ),
        (BEDROCK, json!({"throttlingException": {"message": "Too many tokens, please wait"}}), RateLimited),
    ] {
        let answer = stream(model, &[events(model)[0].clone(), event]);
        assert_eq!(reply_to(model, answer).await.unwrap_err().kind, kind, "{model}");
    }
}

#[tokio::test]
async fn refusals_are_classified_with_the_window_that_they_name() {
    let long = |window| TooLong { window: Some(window) };
    for (status, message, kind) in [
        (400, "prompt is too long: 210000 tokens > 200000 maximum", long(200_000)),
        (
            400,
            "input length and `max_tokens` exceed context limit: 190000 + 32000 > 200000, decrease",
            long(200_000),
        ),
        (400, "This model's maximum context length is 8192 tokens. However, you requested 9000", long(8192)),
        (400, "The prompt (length 9000) is longer than the maximum model length of 4096.", long(4096)),
        (400, "request (5000 tokens) exceeds the available context size (4096 tokens)", long(4096)),
        (
            400,
            "The input token count (9) exceeds the maximum number of tokens allowed (1048576).",
            long(1_048_576),
        ),
        (400, "Input is too long for requested model.", TooLong { window: None }),
        (413, "Payload Too Large", TooLong { window: None }),
        (400, "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum", MediaRejected),
        (500, "image input is not supported", MediaRejected),
        (400, "Your credit balance is too low to access the Anthropic API.", Billing),
        (429, "insufficient_quota", Billing),
        (429, "Slow down", RateLimited),
        (529, "Busy", Overloaded),
        (502, "Bad Gateway", Transient),
        (404, "No such model", Rejected),
    ] {
        let answer = Answer::json(status, &json!({"error": {"message": message}}));
        assert_eq!(reply_to(CHAT, answer).await.unwrap_err().kind, kind, "{message}");
    }
}

#[tokio::test]
async fn the_delay_that_a_provider_asks_for_is_passed_on() {
    for (header, value, millis) in [
        ("retry-after", "3", Some(3000)),
        ("retry-after-ms", "250", Some(250)),
        ("retry-after", "-1e999", None),
    ] {
        let error = reply_to(CLAUDE, Answer::json(429, &json!({})).with(header, value)).await.unwrap_err();
        assert_eq!(error.retry_after, millis.map(Duration::from_millis));
    }
}

#[tokio::test]
async fn a_message_names_the_variable_and_never_the_key() {
    let body = json!({"error": {"message": format!("bad key {KEY}\u{1b}[2J")}});
    let error = reply_to(CLAUDE, Answer::json(401, &body)).await.unwrap_err();
    assert!(error.message.ends_with("HTTP 401: bad key [key] [2J (check ANTHROPIC_API_KEY)"), "{error}");
}

#[tokio::test]
async fn a_redirect_is_not_followed() {
    let mock = Mock::new([Answer::json(307, &json!({})).with("location", "/elsewhere")]).await;
    assert_eq!(mock.ask(CLAUDE, &prompt([])).await.unwrap_err().kind, Rejected);
    assert_eq!(mock.requests().len(), 1);
}

#[tokio::test]
async fn a_reply_has_a_limit() {
    let call = |index| chat(json!({"tool_calls": [{"index": index, "function": {"name": "a"}}]}));
    let many = stream(CHAT, &(0..5000).map(call).collect::<Vec<_>>());
    for (model, answer) in
        [(CHAT, many), (CHAT, Answer::bytes(vec![b'x'; 33 << 20])), (BEDROCK, Answer::bytes([255; 4]))]
    {
        let error = reply_to(model, Answer { hang: true, ..answer }).await.unwrap_err();
        assert!(error.message.contains("is over"), "{error}");
    }
}

#[tokio::test]
async fn a_request_refused_for_its_reasoning_is_sent_without() {
    let refusal = Answer::json(400, &json!({"error": {"message": "\"tiny\" does not support thinking"}}));
    let mock = Mock::new([refusal, whole(CHAT)]).await;
    let mut prompt = prompt([]);
    prompt.effort = Some(Effort::Low);
    mock.ask(CHAT, &prompt).await.unwrap();
    let efforts: Vec<_> =
        mock.requests().iter().map(|request| request.body["reasoning_effort"].clone()).collect();
    assert_eq!(efforts, [json!("low"), json!(null)]);
}
