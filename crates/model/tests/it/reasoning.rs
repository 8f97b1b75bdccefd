//! Reasoning that goes back to its model, and what is said of reasoning that does not.

use reinsman_protocol::{Body, Message, ToolOutput};
use serde_json::{Value, json};

use crate::{
    mock::{Mock, prompt, reply_to},
    requests::{result, sent},
    vendors::*,
};

/// The request that follows a reply of these events.
async fn after(model: &str, events: &[Value]) -> Value {
    let reply = reply_to(model, stream(model, events)).await.unwrap();
    let mut prompt = prompt([]);
    prompt.messages.push(Message::with(Body::Assistant(reply.parts), None, reply.seal));
    prompt.messages.push(Message::new(result("c1", ToolOutput::text("out"))));
    sent(model, &prompt).await
}

fn chat_reply(deltas: impl IntoIterator<Item = Value>) -> Vec<Value> {
    let call = json!({"tool_calls": [{"id": "c1", "function": {"name": "bash", "arguments": "{}"}}]});
    deltas.into_iter().chain([call]).map(chat).chain([chat_finish("tool_calls")]).collect()
}

#[tokio::test]
async fn openrouter_gets_its_reasoning_details_back_whole() {
    let text = |text: &str, signature: &str| json!({"type": "reasoning.text", "text": text, "signature": signature, "index": 0});
    let hidden = |data: &str| json!({"type": "reasoning.encrypted", "data": data, "index": 0});
    let fragments = [text("Hm", ""), text("m.", ""), text("", "SIG"), hidden("ONE"), hidden("TWO")];
    let deltas = fragments.map(|it| json!({"reasoning": it["text"], "reasoning_details": [it]}));
    let message = &after(GATEWAY, &chat_reply(deltas)).await["messages"][2];
    assert_eq!(message["reasoning_details"], json!([text("Hmm.", "SIG"), hidden("ONE"), hidden("TWO")]));
    assert!(message["reasoning"].is_null());
}

#[tokio::test]
async fn litellm_gets_its_signed_thinking_blocks_back() {
    let blocks = [
        json!({"type": "thinking", "thinking": "Hmm.", "index": 0}),
        json!({"type": "thinking", "thinking": "", "signature": "SIG", "index": 0}),
        json!({"type": "thinking", "thinking": "Unsigned.", "index": 1}),
        json!({"type": "redacted_thinking", "data": "DATA", "index": 2}),
    ];
    let events = chat_reply(blocks.map(|block| json!({"thinking_blocks": [block]})));
    assert_eq!(
        after("litellm/claude-sonnet-5-5", &events).await["messages"][2]["thinking_blocks"],
        json!([
            {"type": "thinking", "thinking": "Hmm.", "signature": "SIG"},
            {"type": "redacted_thinking", "data": "DATA"},
        ])
    );
}

#[tokio::test]
async fn litellm_is_sent_no_empty_text_to_fill_with_words_of_its_own() {
    let call = json!({"index": 0, "id": "call_1", "function": {"name": "bash", "arguments": "{}"}});
    let events = [json!({"choices": [{"delta": {"tool_calls": [call]}, "finish_reason": "tool_calls"}]})];
    for (model, content) in [("litellm/claude-sonnet-5-5", Value::Null), (CHAT, json!(""))] {
        assert_eq!(after(model, &events).await["messages"][2].get("content"), Some(&content));
    }
}

#[tokio::test]
async fn deepseek_gets_the_field_back_even_without_reasoning() {
    for (model, expected) in [("openai-chat/deepseek-v4-pro", json!(" ")), (CHAT, Value::Null)] {
        assert_eq!(after(model, &chat_reply([])).await["messages"][2]["reasoning_content"], expected);
    }
}

#[tokio::test]
async fn gemini_gets_the_signature_of_a_text_back() {
    let parts = json!([{"text": "Hello"}, {"text": "", "thoughtSignature": "SIG"}]);
    let event = json!({"candidates": [{"content": {"parts": parts}, "finishReason": "STOP"}]});
    let body = after(GEMINI, &[event]).await;
    assert_eq!(body["contents"][1]["parts"], json!([{"text": "Hello", "thoughtSignature": "SIG"}]));
}

#[tokio::test]
async fn openai_gets_each_text_s_own_phase_back() {
    let item =
        |text: &str, phase: &str| json!({"type": "message", "phase": phase, "content": [{"text": text}]});
    let output =
        [item(" ", "final_answer"), item("I will look.", "commentary"), item("Done.", "final_answer")];
    let event = json!({"type": "response.completed", "response": {"output": output}});
    let input = &after(GPT, &[event]).await["input"];
    assert_eq!([&input[2]["phase"], &input[3]["phase"]], ["commentary", "final_answer"]);
}

#[tokio::test]
async fn thinking_that_was_dropped_is_reported() {
    let changes = json!({"input_transformations": [
        {"type": "thinking_dropped", "path": "messages.1.content.0", "reason": "prefix_binding_mismatch"},
        {"type": "thinking_mismatch_allowed", "path": "messages.3.content.0"},
    ]});
    for (model, event) in [
        (NEW_CLAUDE, json!({"type": "message_start", "message": changes})),
        (
            BEDROCK,
            json!({"messageStop": {"stopReason": "end_turn", "additionalModelResponseFields": changes}}),
        ),
        (GATEWAY, chat(json!({"provider_specific_fields": changes}))),
    ] {
        let mock = Mock::new([stream(model, &[vec![event], events(model)].concat())]).await;
        let reply = mock.ask(model, &prompt([])).await.unwrap();
        assert_eq!(reply.dropped_reasoning, ["messages.1.content.0: prefix_binding_mismatch"], "{model}");
    }
    let asked = &after(BEDROCK, &events(BEDROCK)).await["additionalModelResponseFieldPaths"];
    assert_eq!(*asked, json!(["/input_transformations"]));
}
