//! Failures, and what the harness is told of them.

use std::time::Duration;

use reinsman_protocol::{Block, Body, Cost, ModelErrorKind::*, Source, ToolOutput};
use serde_json::json;

use crate::{
    mock::{Answer, KEY, Mock, prompt, reply_to},
    requests::{image, result, step},
    vendors::*,
};

#[tokio::test]
async fn a_stream_cut_before_its_finish_is_transient() {
    for (model, optional) in [(CLAUDE, 0), (CHAT, 2), (GPT, 0), (GEMINI, 0), (BEDROCK, 1)] {
        let events = events(model);
        for kept in 0..events.len() - optional {
            let error = reply_to(model, stream(model, &events[..kept])).await.unwrap_err();
            assert_eq!(error.kind, Transient, "{model} {kept}");
            assert_eq!(error.usage.prompt_tokens() > 0, kept > 0, "{model} {kept}");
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
        (GEMINI, json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}), MalformedCall),
        (BEDROCK, json!({"messageStop": {"stopReason": "malformed_tool_use"}}), MalformedCall),
        (
            CHAT,
            json!({"error": {"code": "tool_use_failed", "message": "No.", "status_code": 400}}),
            MalformedCall,
        ),
        (
            CHAT,
            json!({"choices": [{"finish_reason": "error", "native_finish_reason": "MALFORMED_FUNCTION_CALL"}]}),
            MalformedCall,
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
        (400, "The input (9000 tokens) is longer than the model's context length (8192 tokens).", long(8192)),
        (400, "Current length is 9000 while limit is 8192", long(8192)),
        (400, "too many total text bytes: 9500000 > 9000000", TooLong { window: None }),
        (422, "model-2024-08-06 takes at most 8,192 input tokens; got 9,000.", long(8192)),
        (
            429,
            "Request too large for gpt-x on tokens per min: Limit 30000, Requested 40000",
            TooLong { window: None },
        ),
        (400, "max_tokens: 128000 > 64000, which is the maximum allowed number of output tokens", Invalid),
        (400, "Bad request", Invalid),
        (400, "API key not valid.", Rejected),
        (403, "The request signature we calculated does not match", Rejected),
        (400, "Function call is missing a thought_signature", ReasoningRejected),
        (500, "Failed to parse input at pos 3: {\"image\": \"rate_limit\"", MalformedCall),
        (500, "error parsing tool call: raw='{'", MalformedCall),
        (424, "Model produced invalid sequence as part of ToolUse.", MalformedCall),
        (429, "Your project has exceeded its monthly spending cap.", Billing),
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
        ("llm_provider-retry-after", "14400", Some(14_400_000)),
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
async fn a_refusal_from_behind_a_gateway_does_not_blame_the_gateways_key() {
    let theirs = r#"{"type":"error","error":{"type":"authentication_error","message":"invalid x-api-key"}}"#;
    let behind = "check the key that the gateway has for it)";
    for (error, advice) in [
        (json!({"message": format!("litellm.AuthenticationError: AnthropicException - {theirs}")}), behind),
        (json!({"message": "Provider returned error", "code": 401, "metadata": {"raw": theirs}}), behind),
        (
            json!({"message": "Authentication Error, Invalid proxy server token passed."}),
            "(check OPENAI_API_KEY)",
        ),
    ] {
        let error = reply_to(CHAT, Answer::json(401, &json!({"error": error}))).await.unwrap_err();
        assert!(error.kind == Rejected && error.message.ends_with(advice), "{error}");
    }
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
async fn a_cap_or_a_long_wait_is_known_at_once() {
    let refused =
        async |error| reply_to(CHAT, Answer::json(429, &json!({"error": error}))).await.unwrap_err();
    let cap = json!({"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}});
    assert_eq!(refused(cap).await.kind, Billing);
    let daily = json!([{"violations": [{"quotaId": "RequestsPerDayPerProject"}]}, {"retryDelay": "7s"}]);
    for (error, seconds, is_final) in [
        (
            json!({"message": "Limit on tokens per day. Please try again in 2h13m5s. Upgrade"}),
            Some(7985),
            false,
        ),
        (json!({"message": "Please retry after 20 seconds."}), Some(20), false),
        (json!({"message": "Too many tokens per day, please wait before trying again."}), None, true),
        (json!({"message": "Quota exceeded", "details": daily}), Some(7), true),
    ] {
        let error = refused(error).await;
        assert_eq!(
            (error.retry_after, error.is_final),
            (seconds.map(Duration::from_secs), is_final),
            "{error}"
        );
    }
    let answer = Answer::json(500, &json!({})).with("x-should-retry", "false");
    assert!(reply_to(CLAUDE, answer).await.unwrap_err().is_final);
}

#[tokio::test]
async fn the_error_of_the_provider_behind_a_gateway_is_read() {
    let raw = json!({"error": {"message": "prompt is too long: 210000 tokens > 200000 maximum"}}).to_string();
    let body =
        json!({"error": {"message": "Provider returned error", "code": 400, "metadata": {"raw": raw}}});
    let error = reply_to(GATEWAY, Answer::json(400, &body)).await.unwrap_err();
    assert!(error.kind == TooLong { window: Some(200_000) } && error.message.contains("210000"), "{error}");
}

#[tokio::test]
async fn the_image_that_was_refused_is_named() {
    let bad = Block::Image { source: Source::Base64 { media_type: "image/png".into(), data: "BBBB".into() } };
    let [call, _] = step("a");
    let output = ToolOutput::new(vec![Block::text("Two:"), image(), bad], false);
    let prompt = prompt([Body::User(vec![image()]), call, result("a", output)]);
    let path = "messages.2.content.0.content.2";
    for (model, error, expected) in [
        (CLAUDE, json!({"message": "An image is too large.", "details": {"paths": [path]}}), &[2][..]),
        (CLAUDE, json!({"message": format!("{path}.image.source.base64: image exceeds 5 MB")}), &[2]),
        (GPT, json!({"message": "Invalid image.", "param": "input[4].output[2].image_url"}), &[2]),
        (CLAUDE, json!({"message": "Could not process image"}), &[]),
    ] {
        let mock = Mock::new([Answer::json(400, &json!({"error": error}))]).await;
        assert_eq!(*mock.ask(model, &prompt).await.unwrap_err().refused_media, *expected, "{error}");
    }
}
