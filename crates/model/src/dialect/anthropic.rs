//! Anthropic Messages.

use reinsman_protocol::{Body, Lenient, Message, Notice, Prompt, ReplyPart, Speed, ToolSpec};
use reqwest::header::{HeaderMap, HeaderValue};
use serde_json::{Value, json};
use url::Url;

use super::{
    Dialect, Flow, Target, claude,
    content::{self, Item, PDF, call_id},
    system,
    turns::{Encoded, Form, Notices},
};
use crate::{
    Result,
    draft::{Draft, Kind},
    error, http,
};

/// Only some models need it.
const FAST_BETA: &str = "fast-mode-2026-02-01";
const ADDED_TOOLS_BETA: &str = "inline-tools-2026-09-15";

pub(super) struct Messages;

impl Dialect for Messages {
    fn url(&self, base: &Url, _: &Target) -> Url {
        let versioned = base.path().trim_end_matches('/').ends_with("/v1");
        http::join(base, ["v1", "messages"].into_iter().skip(versioned.into()))
    }

    fn encode(&self, prompt: &Prompt, target: &Target, headers: &mut HeaderMap) -> Vec<u8> {
        let reasoning = claude::reasoning(prompt, target);
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        let mut betas = reasoning.betas;
        betas.extend(prompt.serving.is_fast().then_some(FAST_BETA));
        if prompt.messages.iter().any(|message| !added_tools(message, target).is_empty()) {
            betas.push(ADDED_TOOLS_BETA);
        }
        if !betas.is_empty() {
            headers.insert("anthropic-beta", betas.join(",").parse().expect("the names of betas are ASCII"));
        }
        let mut head = json!({"model": target.name.id, "max_tokens": reasoning.max_tokens, "stream": true});
        for (field, value) in reasoning.fields {
            head[field] = value;
        }
        if prompt.serving.is_fast() {
            head["speed"] = json!(Speed::Fast);
        }
        if let Some(region) = prompt.serving.inference_geo {
            head["inference_geo"] = json!(region);
        }
        if !prompt.tools.is_empty() {
            head["tools"] = prompt.tools.iter().map(|spec| tool(spec, target)).collect();
        }
        if let Some(text) = system(prompt) {
            head["system"] = json!([text_block(text)]);
        }
        let caches = target.may_cache(prompt);
        for field in ["tools", "system"] {
            let last = head.get_mut(field).and_then(|list| list.as_array_mut()?.last_mut());
            if let Some(last) = last.filter(|_| caches) {
                last["cache_control"] = json!({"type": "ephemeral"});
            }
        }
        let form = Form {
            assistant: "assistant",
            blocks: "content",
            text: text_block,
            notices: if target.name.takes_system_turns() { Notices::AsSystemTurn } else { Notices::AsText },
            mark: caches.then_some(mark_last_block),
        };
        let messages = Encoded::new(prompt, target, |message| blocks(message, target));
        let mut out = messages.open(&head, "messages");
        messages.close_as_blocks(&mut out, &form);
        out
    }

    fn decode(&self, event: &Value, draft: &mut Draft) -> Result<Flow> {
        let number = event["index"].count();
        match event["type"].text() {
            "message_start" => {
                draft.identify(&event["message"]["id"]);
                count(&event["message"]["usage"], draft);
                claude::note_dropped(&event["message"], draft);
            }
            "content_block_start" => start_block(number, &event["content_block"], draft),
            "content_block_delta" => extend_block(number, &event["delta"], draft),
            "message_delta" => {
                count(&event["usage"], draft);
                claude::note_dropped(event, draft);
                draft.finish = event["delta"]["stop_reason"].as_str().map(claude::finish).or(draft.finish);
            }
            "message_stop" if draft.finish.is_some() => return Ok(Flow::End),
            "error" => return Err(error::from_event(event)),
            _ => {}
        }
        Ok(Flow::More)
    }
}

fn mark_last_block(out: &mut Vec<u8>) {
    out.pop();
    out.extend_from_slice(br#","cache_control":{"type":"ephemeral"}}"#);
}

fn tool(tool: &ToolSpec, target: &Target) -> Value {
    let mut spec = json!({"name": tool.name, "description": tool.description});
    spec["input_schema"] = content::schema(tool).into();
    // Otherwise Claude holds back each argument until it is whole, which for a long one looks like a stall.
    if target.is_named(&["claude"]) && !target.quirks.refuses_eager_calls {
        spec["eager_input_streaming"] = true.into();
    }
    spec
}

fn added_tools<'a>(message: &'a Message, target: &Target) -> &'a [ToolSpec] {
    match &message.notice {
        Some(Notice::Tools(tools)) if target.name.adds_tools() => tools,
        _ => &[],
    }
}

fn blocks(message: &Message, target: &Target) -> Vec<Value> {
    match &message.body {
        Body::User(blocks) => {
            let additions = added_tools(message, target).iter().map(|spec| {
                let definition = json!({"type": "tool_definition", "definition": tool(spec, target)});
                json!({"type": "tool_addition", "tool": definition})
            });
            content::items(blocks).iter().map(item_block).chain(additions).collect()
        }
        Body::Assistant(parts) => content::shown(parts).filter_map(|part| part_block(part, target)).collect(),
        Body::Results(results) => {
            let blocks = results.iter().map(|result| {
                let mut block = json!({"type": "tool_result", "tool_use_id": call_id(&result.call_id)});
                let items = content::result_items(result);
                if result.output.is_error {
                    // A failure may hold nothing but text.
                    block["content"] = json!([text_block(&content::joined(&items))]);
                    block["is_error"] = true.into();
                } else {
                    block["content"] = items.iter().map(item_block).collect();
                }
                block
            });
            blocks.collect()
        }
    }
}

fn text_block(text: &str) -> Value {
    json!({"type": "text", "text": text})
}

fn item_block(item: &Item) -> Value {
    let inline = |media_type, data| json!({"type": "base64", "media_type": media_type, "data": data});
    match item {
        Item::Text(text) => text_block(text),
        Item::Image { media_type, data } => json!({"type": "image", "source": inline(*media_type, *data)}),
        Item::ImageUrl(url) => json!({"type": "image", "source": {"type": "url", "url": url}}),
        Item::Pdf(data) => json!({"type": "document", "source": inline(PDF, *data)}),
        Item::PdfUrl(url) => json!({"type": "document", "source": {"type": "url", "url": url}}),
    }
}

fn part_block(part: &ReplyPart, target: &Target) -> Option<Value> {
    Some(match part {
        ReplyPart::Text(text) => text_block(text),
        ReplyPart::Thinking(thinking) => match target.own(&thinking.seal)? {
            Value::String(signature) => {
                json!({"type": "thinking", "thinking": thinking.text, "signature": signature})
            }
            redacted => redacted.clone(),
        },
        ReplyPart::Call(call) => json!({
            "type": "tool_use", "id": call_id(&call.id), "name": content::legal_name(&call.name), "input": call.input,
        }),
        _ => return None,
    })
}

fn start_block(number: u64, block: &Value, draft: &mut Draft) {
    match block["type"].text() {
        "text" => {
            let index = draft.open_block(number, Kind::Text);
            draft.append(index, block["text"].text());
        }
        "thinking" => {
            let index = draft.open_block(number, Kind::Thinking);
            draft.append(index, block["thinking"].text());
            draft.sign(index, block["signature"].text());
        }
        "redacted_thinking" => {
            let index = draft.open_block(number, Kind::Thinking);
            draft.seal(index, json!({"type": "redacted_thinking", "data": block["data"].text()}));
        }
        "tool_use" => {
            let index = draft.open_block(number, Kind::Call);
            draft.label(index, block["id"].text(), block["name"].text());
            // Some gateways send the input here and no deltas.
            if block["input"].as_object().is_some_and(|input| !input.is_empty()) {
                draft.append(index, &block["input"].to_string());
            }
        }
        _ => {}
    }
}

fn extend_block(number: u64, delta: &Value, draft: &mut Draft) {
    match delta["type"].text() {
        "text_delta" => _ = draft.extend(number, Kind::Text, delta["text"].text()),
        "thinking_delta" | "signature_delta" => {
            let index = draft.extend(number, Kind::Thinking, delta["thinking"].text());
            draft.sign(index, delta["signature"].text());
        }
        "input_json_delta" => {
            // The provider's own tools stream their input too, and are not ours to run.
            if let Some(index) = draft.known_block(number, Kind::Call) {
                draft.append(index, delta["partial_json"].text());
            }
        }
        _ => {}
    }
}

/// The counts are running totals, and each event may leave some out.
fn count(given: &Value, Draft { usage, served, .. }: &mut Draft) {
    served.speed = serde_json::from_value(given["speed"].clone()).ok().or(served.speed);
    served.inference_geo =
        serde_json::from_value(given["inference_geo"].clone()).ok().or(served.inference_geo);
    for (field, total) in [
        ("input_tokens", &mut usage.input_tokens),
        ("output_tokens", &mut usage.output_tokens),
        ("cache_creation_input_tokens", &mut usage.cache_creation_input_tokens),
        ("cache_read_input_tokens", &mut usage.cache_read_input_tokens),
    ] {
        *total = given[field].as_u64().filter(|tokens| *tokens > 0).unwrap_or(*total);
    }
}
