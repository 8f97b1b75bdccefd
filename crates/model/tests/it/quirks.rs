//! Servers that refuse the form of a request are asked in another, once.

use reinsman_model::Models;
use reinsman_protocol::{Block, Body, Effort, ModelErrorKind, Prompt, ToolOutput};
use serde_json::json;

use crate::{
    mock::{Answer, Mock, ask, prompt, reply_to},
    requests::{result, step},
    vendors::*,
};

fn refusal(message: &str) -> Answer {
    Answer::json(400, &json!({"error": {"message": message}}))
}

/// Asks twice, and tells which of the requests held `text`.
async fn holding(text: &str, model: &str, said: &str, prompt: &Prompt) -> Vec<bool> {
    let mock = Mock::new([refusal(said), whole(model)]).await;
    let models = Models::new(mock.settings());
    for _ in 0..2 {
        ask(&models, model, prompt).await.unwrap();
    }
    mock.requests().iter().map(|request| request.body.to_string().contains(text)).collect()
}

#[tokio::test]
async fn what_a_server_wants_is_remembered() {
    let steered = prompt([&step("a")[..], &[Body::User(vec![Block::text("Stop.")])]].concat());
    for (said, text) in [
        ("Conversation roles must alternate user/assistant/user/assistant/...", "I have the results."),
        ("Unexpected role 'user' after role 'tool'", "I have the results."),
        (
            "thinking is enabled but reasoning_content is missing in assistant tool call message",
            "reasoning_content",
        ),
        ("To use function tools, use /v1/responses or set reasoning_effort to 'none'.", "\"none\""),
    ] {
        assert_eq!(holding(text, CHAT, said, &steered).await, [false, true, true], "{said}");
    }
}

#[tokio::test]
async fn what_a_server_refuses_is_remembered() {
    let parts = reply_to(CHAT, whole(CHAT)).await.unwrap().parts;
    let mut prompt = prompt([Body::Assistant(parts), result("c1", ToolOutput::text("out"))]);
    prompt.effort = Some(Effort::Xhigh);
    for (model, said, text) in [
        (CHAT, "\"tiny\" does not support thinking", "reasoning_effort"),
        (CHAT, "'messages.2' : property 'reasoning_content' is unsupported", "reasoning_content"),
        (NEW_CLAUDE, "This model does not support effort level 'xhigh'.", "xhigh"),
        (NEW_CLAUDE, "tools.0.custom.eager_input_streaming: Extra inputs are not permitted", "eager_input"),
        (BEDROCK, "invalid beta flag", "fine-grained"),
        (
            PROFILE,
            "You invoked an unsupported model or your request did not allow prompt caching.",
            "cachePoint",
        ),
        (PROFILE, "The maximum tokens you requested exceeds the model limit of 8192.", "maxTokens"),
    ] {
        assert_eq!(holding(text, model, said, &prompt).await, [true, false, false], "{said}");
    }
}

#[tokio::test]
async fn one_conversation_s_trouble_costs_no_other_its_thinking() {
    let mut prompt = prompt(step("a"));
    prompt.effort = Some(Effort::High);
    let said = "When `thinking` is enabled, a final `assistant` message must start with a thinking block";
    assert_eq!(holding("budget_tokens", CLAUDE, said, &prompt).await, [true, false, true]);
}

#[tokio::test]
async fn a_stale_seal_or_an_effort_that_needs_another_wire_is_reported_at_once() {
    let mut prompt = prompt([]);
    prompt.effort = Some(Effort::High);
    for (said, kind) in [
        ("messages.1.content.0: Invalid `signature` in `thinking` block", ModelErrorKind::ReasoningRejected),
        ("The encrypted content for item rs_1 could not be verified.", ModelErrorKind::ReasoningRejected),
        (
            "To use function tools, use /v1/responses or set reasoning_effort to 'none'.",
            ModelErrorKind::Invalid,
        ),
    ] {
        let mock = Mock::new([refusal(said), whole(CHAT)]).await;
        assert_eq!(mock.ask(CHAT, &prompt).await.unwrap_err().kind, kind, "{said}");
    }
}
