//! One reply in each vendor's shape: it thinks, says "Héllo 🐎" and calls `bash`.

use aws_smithy_eventstream::frame::write_message_to;
use aws_smithy_types::event_stream::{Header, HeaderValue, Message};
use serde_json::{Value, json};

use crate::mock::Answer;

pub(crate) const CLAUDE: &str = "claude-sonnet-4-5";
pub(crate) const CHAT: &str = "openai-chat/tiny";
pub(crate) const GPT: &str = "openai/gpt-6-sol";
pub(crate) const GEMINI: &str = "gemini/gemini-3.8-flash";
pub(crate) const BEDROCK: &str = "bedrock/global.anthropic.claude-sonnet-5-5";
pub(crate) const ALL: [&str; 5] = [CLAUDE, CHAT, GPT, GEMINI, BEDROCK];

pub(crate) const NEW_CLAUDE: &str = "claude-sonnet-5-5";
pub(crate) const GATEWAY: &str = "openai-chat/anthropic/claude-sonnet-5.5";
pub(crate) const LLAMA: &str = "bedrock/us.meta.llama4-maverick-17b-instruct-v1:0";
pub(crate) const PROFILE: &str =
    "bedrock/arn:aws:bedrock:eu-west-1:123456789012:application-inference-profile/a1";

/// The one of [`ALL`] that speaks as this model does.
fn wire(model: &str) -> &'static str {
    let provider =
        |model: &str| model.replace("litellm/", "openai-chat/").split_once('/').map(|it| it.0.to_owned());
    ALL.into_iter().find(|known| provider(known) == provider(model)).unwrap_or(CLAUDE)
}

pub(crate) fn whole(model: &str) -> Answer {
    stream(model, &events(model))
}

pub(crate) fn stream(model: &str, events: &[Value]) -> Answer {
    let frame = |event: &Value| match event.as_str() {
        Some(raw) => format!("data: {raw}\n\n").into_bytes(),
        None if wire(model) == BEDROCK => aws_frame(event),
        None => format!(": ping\r\n\r\nevent: x\r\ndata: {event}\r\n\r\n").into_bytes(),
    };
    Answer::bytes(events.iter().flat_map(frame).collect::<Vec<_>>())
}

fn aws_frame(event: &Value) -> Vec<u8> {
    let (kind, payload) = event.as_object().unwrap().iter().next().unwrap();
    let name = if kind.ends_with("Exception") { ":exception-type" } else { ":event-type" };
    let message = Message::new(payload.to_string())
        .add_header(Header::new(name, HeaderValue::String(kind.clone().into())));
    let mut frame = Vec::new();
    write_message_to(&message, &mut frame).unwrap();
    frame
}

pub(crate) fn chat(delta: Value) -> Value {
    json!({"id": "r1", "choices": [{"index": 0, "delta": delta, "finish_reason": null}], "usage": null})
}

pub(crate) fn chat_finish(reason: &str) -> Value {
    json!({"choices": [{"index": 0, "delta": {}, "finish_reason": reason}]})
}

pub(crate) fn events(model: &str) -> Vec<Value> {
    match wire(model) {
        CHAT => chat_completions(),
        GPT => responses(),
        GEMINI => gemini(),
        BEDROCK => bedrock(),
        _ => messages(),
    }
}

fn messages() -> Vec<Value> {
    let start =
        |index: u8, block| json!({"type": "content_block_start", "index": index, "content_block": block});
    let delta = |index: u8, delta| json!({"type": "content_block_delta", "index": index, "delta": delta});
    let usage = json!({"input_tokens": 100, "cache_read_input_tokens": 900, "output_tokens": 1});
    vec![
        json!({"type": "message_start", "message": {"id": "r1", "usage": usage}}),
        start(0, json!({"type": "thinking", "thinking": "", "signature": ""})),
        delta(0, json!({"type": "thinking_delta", "thinking": "Hmm."})),
        delta(0, json!({"type": "signature_delta", "signature": "SEALED"})),
        start(1, json!({"type": "text", "text": ""})),
        delta(1, json!({"type": "text_delta", "text": "Héllo 🐎"})),
        start(2, json!({"type": "tool_use", "id": "c1", "name": "bash", "input": {}})),
        delta(2, json!({"type": "input_json_delta", "partial_json": "{\"command\":"})),
        delta(2, json!({"type": "input_json_delta", "partial_json": "\"ls\"}"})),
        json!({"type": "message_delta", "delta": {"stop_reason": "tool_use"}, "usage": {"output_tokens": 20}}),
        json!({"type": "message_stop"}),
    ]
}

fn chat_completions() -> Vec<Value> {
    let usage = json!({"prompt_tokens": 1000, "completion_tokens": 20, "prompt_tokens_details": {"cached_tokens": 900}});
    let function = json!({"name": "bash", "arguments": "{\"command\":"});
    vec![
        chat(json!({"role": "assistant", "content": null, "reasoning_content": "Hmm."})),
        chat(json!({"content": "Héllo 🐎"})),
        chat(
            json!({"tool_calls": [{"index": 0, "id": "c1", "function": function, "extra_content": {"x": "SEALED"}}]}),
        ),
        chat(json!({"tool_calls": [{"index": 0, "function": {"arguments": "\"ls\"}"}}]})),
        chat_finish("stop"),
        json!({"choices": [], "usage": usage}),
        json!("[DONE]"),
    ]
}

fn responses() -> Vec<Value> {
    let item = |stage: &str, index: u8, item| json!({"type": format!("response.output_item.{stage}"), "output_index": index, "item": item});
    let delta = |kind: &str, index: u8, text: &str| json!({"type": format!("response.{kind}.delta"), "output_index": index, "delta": text});
    let call = |arguments: &str| json!({"type": "function_call", "call_id": "c1", "name": "bash", "arguments": arguments});
    let usage =
        json!({"input_tokens": 1000, "output_tokens": 20, "input_tokens_details": {"cached_tokens": 900}});
    vec![
        json!({"type": "response.created", "response": {"id": "r1", "error": null}}),
        item("added", 0, json!({"type": "reasoning", "id": "rs_1", "encrypted_content": "SEA"})),
        delta("reasoning_summary_text", 0, "Hmm."),
        item(
            "done",
            0,
            json!({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": "SEALED"}),
        ),
        delta("output_text", 1, "Héllo 🐎"),
        item("done", 1, json!({"type": "message", "content": [{"type": "output_text", "text": "Héllo 🐎"}]})),
        item("added", 2, call("")),
        delta("function_call_arguments", 2, "{\"command\":"),
        item("done", 2, call("{\"command\":\"ls\"}")),
        json!({"type": "response.completed", "response": {"status": "completed", "usage": usage}}),
    ]
}

fn gemini() -> Vec<Value> {
    let part =
        |part| json!({"responseId": "r1", "candidates": [{"content": {"role": "model", "parts": [part]}}]});
    let usage = json!({
        "promptTokenCount": 1000, "cachedContentTokenCount": 900, "candidatesTokenCount": 15, "thoughtsTokenCount": 5,
    });
    let call = json!({"id": "c1", "name": "bash", "args": {"command": "ls"}});
    vec![
        part(json!({"text": "Hmm.", "thought": true})),
        part(json!({"text": "Héllo 🐎"})),
        part(json!({"functionCall": call, "thoughtSignature": "SEALED"})),
        json!({"candidates": [{"finishReason": "STOP"}], "usageMetadata": usage}),
    ]
}

fn bedrock() -> Vec<Value> {
    let delta = |index: u8, delta| json!({"contentBlockDelta": {"contentBlockIndex": index, "delta": delta}});
    let start = json!({"toolUse": {"toolUseId": "c1", "name": "bash"}});
    vec![
        json!({"messageStart": {"role": "assistant"}}),
        delta(0, json!({"reasoningContent": {"text": "Hmm."}})),
        delta(0, json!({"reasoningContent": {"signature": "SEALED"}})),
        delta(1, json!({"text": "Héllo 🐎"})),
        json!({"contentBlockStart": {"contentBlockIndex": 2, "start": start}}),
        delta(2, json!({"toolUse": {"input": "{\"command\":\"ls\"}"}})),
        json!({"messageStop": {"stopReason": "tool_use"}}),
        json!({"metadata": {"usage": {"inputTokens": 100, "outputTokens": 20, "cacheReadInputTokens": 900}}}),
    ]
}
