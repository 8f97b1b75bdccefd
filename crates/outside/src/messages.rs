//! Anthropic Messages from the server's side: a request as our prompt, and our reply as its answer.

use std::collections::HashMap;

use reinsman_protocol::{
    Block, Body, Call, CallResult, Effort, EventId, Finish, Lenient, Message, Prompt, Reply, ReplyPart,
    Thinking, ToolOutput, ToolSpec, text_of,
};
use serde::Deserialize;
use serde_json::{Value, json};

/// Takes the place of a call that the harness must not run. No harness has such a tool, so it answers with an
/// error, and the model is shown the real call and the real result.
const STAND_IN: &str = "handled_by_reinsman";

/// Tools that the provider would run are left out, since nothing could judge their calls.
pub(super) fn prompt(request: &Value) -> Result<Prompt, String> {
    let mut prompt = Prompt::default();
    prompt.system = text_of(&blocks(&request["system"])).into();
    prompt.tools = request["tools"].items().iter().filter_map(tool).collect();
    prompt.max_output_tokens = request["max_tokens"].as_u64();
    let thinks = matches!(request["thinking"]["type"].as_str(), Some("enabled" | "adaptive"));
    prompt.effort =
        Effort::deserialize(&request["output_config"]["effort"]).ok().or(thinks.then_some(Effort::High));
    let mut names = HashMap::new();
    for message in request["messages"].items() {
        let content = &message["content"];
        let bodies = if message["role"] == "assistant" {
            let parts = parts(content);
            names.extend(parts.iter().filter_map(|part| match part {
                ReplyPart::Call(call) => Some((call.id.clone(), call.name.clone())),
                _ => None,
            }));
            [(!parts.is_empty()).then_some(Body::Assistant(parts)), None]
        } else {
            let results = Vec::from_iter(content.items().iter().filter_map(|block| result(block, &names)));
            let said = blocks(content);
            [
                (!results.is_empty()).then_some(Body::Results(results)),
                (!said.is_empty()).then_some(Body::User(said)),
            ]
        };
        prompt.messages.extend(bodies.into_iter().flatten().map(Message::new));
    }
    if prompt.messages.is_empty() { Err("messages: there are none".into()) } else { Ok(prompt) }
}

fn tool(tool: &Value) -> Option<ToolSpec> {
    let input_schema = tool["input_schema"].as_object()?.clone();
    Some(ToolSpec::new(tool["name"].text(), tool["description"].text(), input_schema))
}

fn blocks(content: &Value) -> Vec<Block> {
    let block = |block: &Value| match block["type"].as_str()? {
        "text" => Some(Block::text(block["text"].as_str()?)),
        kind @ ("image" | "document") => {
            Block::deserialize(json!({"type": kind, "source": block["source"]})).ok()
        }
        _ => None,
    };
    let all = content.as_str().map(Block::text).into_iter().chain(content.items().iter().filter_map(block));
    all.filter(|block| !block.as_text().is_some_and(|text| text.trim().is_empty())).collect()
}

fn parts(content: &Value) -> Vec<ReplyPart> {
    let part = |block: &Value| match block["type"].as_str()? {
        "text" => Some(ReplyPart::Text(block["text"].text().into())),
        "thinking" => {
            let seal = serde_json::from_str(block["signature"].as_str()?).ok()?;
            Some(ReplyPart::Thinking(Thinking::new(block["thinking"].text(), seal)))
        }
        "tool_use" => Some(ReplyPart::Call(Call::new(
            block["id"].text(),
            block["name"].text(),
            block["input"].as_object().cloned().unwrap_or_default(),
        ))),
        _ => None,
    };
    let plain = content.as_str().map(|text| ReplyPart::Text(text.into()));
    let all = plain.into_iter().chain(content.items().iter().filter_map(part));
    all.filter(|part| !matches!(part, ReplyPart::Text(text) if text.trim().is_empty())).collect()
}

fn result(block: &Value, names: &HashMap<String, String>) -> Option<CallResult> {
    let (call_id, name) = names.get_key_value(block["tool_use_id"].as_str()?)?;
    let output = output(blocks(&block["content"]), block["is_error"] == true);
    Some(CallResult::new(call_id.clone(), name.clone(), output))
}

pub(super) fn output(mut content: Vec<Block>, is_error: bool) -> ToolOutput {
    if content.is_empty() {
        content.push(Block::text("(no output)"));
    }
    ToolOutput::new(content, is_error)
}

/// Whatever any provider wants back with its thinking travels as the signature.
pub(super) fn message(reply: &Reply, closed: &HashMap<String, ToolOutput>, model: &Value) -> Value {
    let content = Vec::from_iter(reply.parts.iter().filter_map(|part| match part {
        ReplyPart::Text(text) => Some(json!({"type": "text", "text": text})),
        ReplyPart::Thinking(Thinking { text, seal, .. }) => {
            Some(json!({"type": "thinking", "thinking": text, "signature": json!(seal).to_string()}))
        }
        ReplyPart::Call(Call { id, .. }) if closed.contains_key(id) => {
            Some(json!({"type": "tool_use", "id": id, "name": STAND_IN, "input": {}}))
        }
        ReplyPart::Call(Call { id, name, input, .. }) => {
            Some(json!({"type": "tool_use", "id": id, "name": name, "input": input}))
        }
        _ => None,
    }));
    let stop_reason = match reply.finish {
        _ if content.iter().any(|block| block["type"] == "tool_use") => "tool_use",
        Finish::WindowFull => "model_context_window_exceeded",
        finish if finish.is_cut_off() => "max_tokens",
        _ => "end_turn",
    };
    json!({
        "id": format!("msg_{:x}", EventId::random().bits()), "type": "message", "role": "assistant", "model": model,
        "content": content, "stop_reason": stop_reason, "stop_sequence": null, "usage": reply.usage,
    })
}

/// A whole message as server-sent events.
pub(super) fn stream(message: &Value) -> String {
    let mut opening = message.clone();
    (opening["content"], opening["stop_reason"]) = (json!([]), Value::Null);
    let mut events = vec![json!({"type": "message_start", "message": opening})];
    for (index, block) in message["content"].items().iter().enumerate() {
        let mut empty = block.clone();
        let mut take = |field: &str, blank: Value| std::mem::replace(&mut empty[field], blank);
        let deltas = match block["type"].as_str() {
            Some("text") => vec![json!({"type": "text_delta", "text": take("text", json!(""))})],
            Some("thinking") => vec![
                json!({"type": "thinking_delta", "thinking": take("thinking", json!(""))}),
                json!({"type": "signature_delta", "signature": take("signature", json!(""))}),
            ],
            _ => vec![
                json!({"type": "input_json_delta", "partial_json": take("input", json!({})).to_string()}),
            ],
        };
        events.push(json!({"type": "content_block_start", "index": index, "content_block": empty}));
        events.extend(
            deltas.iter().map(|delta| json!({"type": "content_block_delta", "index": index, "delta": delta})),
        );
        events.push(json!({"type": "content_block_stop", "index": index}));
    }
    let delta = json!({"stop_reason": message["stop_reason"], "stop_sequence": null});
    events.push(json!({"type": "message_delta", "delta": delta, "usage": message["usage"]}));
    events.push(json!({"type": "message_stop"}));
    events.iter().map(|event| format!("event: {}\ndata: {event}\n\n", event["type"].text())).collect()
}
