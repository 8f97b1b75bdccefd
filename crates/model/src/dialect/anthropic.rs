//! Anthropic Messages.

use reinsman_protocol::{Body, Part, Prompt, Speed};
use reqwest::header::{HeaderMap, HeaderValue};
use serde_json::{Value, json};
use url::Url;

use super::{
    Dialect, Encoded, Flow, ROLES, Target, claude,
    content::{self, Item, PDF, call_id},
    system,
};
use crate::{
    Result,
    draft::{Draft, Kind},
    error, http,
    json::Lenient,
};

/// Only some models need it.
const FAST_BETA: &str = "fast-mode-2026-02-01";

pub(super) struct Messages;

impl Dialect for Messages {
    fn url(&self, base: &Url, _: &Target) -> Url {
        let versioned = base.path().trim_end_matches('/').ends_with("/v1");
        http::join(base, ["v1", "messages"].into_iter().skip(versioned.into()))
    }

    fn encode(&self, prompt: &Prompt, target: &Target, headers: &mut HeaderMap) -> Vec<u8> {
        let reasoning = claude::reasoning(prompt, target);
        headers.insert("anthropic-version", HeaderValue::from_static("2023-06-01"));
        let betas =
            Vec::from_iter(reasoning.beta.into_iter().chain(prompt.serving.is_fast().then_some(FAST_BETA)));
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
        if let Some(last) = prompt.tools.len().checked_sub(1) {
            let tools = prompt.tools.iter().map(|tool| {
                let mut spec = json!({"name": tool.name, "description": tool.description});
                spec["input_schema"] = content::schema(tool).into();
                spec
            });
            head["tools"] = tools.collect();
            head["tools"][last]["cache_control"] = json!({"type": "ephemeral"});
        }
        if let Some(text) = system(prompt) {
            head["system"] = json!([{"type": "text", "text": text, "cache_control": {"type": "ephemeral"}}]);
        }
        let messages = Encoded::new(prompt, target, |body| blocks(body, target));
        let mut out = messages.open(&head, "messages");
        messages.close_as_turns(&mut out, &ROLES, mark_last_block);
        out
    }

    fn decode(&self, event: &Value, draft: &mut Draft) -> Result<Flow> {
        let number = event["index"].count();
        match event["type"].text() {
            "message_start" => {
                draft.identify(&event["message"]["id"]);
                count(&event["message"]["usage"], draft);
            }
            "content_block_start" => start_block(number, &event["content_block"], draft),
            "content_block_delta" => extend_block(number, &event["delta"], draft),
            "message_delta" => {
                count(&event["usage"], draft);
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

fn blocks(body: &Body, target: &Target) -> Vec<Value> {
    match body {
        Body::User(blocks) => content::items(blocks).iter().map(item_block).collect(),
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

fn part_block(part: &Part, target: &Target) -> Option<Value> {
    Some(match part {
        Part::Text(text) => text_block(text),
        Part::Thinking(thinking) => match target.own(&thinking.seal)? {
            Value::String(signature) => {
                json!({"type": "thinking", "thinking": thinking.text, "signature": signature})
            }
            redacted => redacted.clone(),
        },
        Part::Call(call) => json!({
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
        "text_delta" => {
            let index = draft.block(number, Kind::Text);
            draft.append(index, delta["text"].text());
        }
        "thinking_delta" | "signature_delta" => {
            let index = draft.block(number, Kind::Thinking);
            draft.append(index, delta["thinking"].text());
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
