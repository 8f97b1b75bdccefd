//! Ollama's own chat API, which alone can set the window and forbid cutting the conversation to fit it.

use reinsman_protocol::{Body, Effort, Finish, Lenient, Prompt, ReplyPart, Usage};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use url::Url;

use super::{
    Dialect, Flow, Target,
    content::{self, Item},
    system, to_bytes,
};
use crate::{
    Result,
    draft::{Draft, Kind},
    http,
};

/// The seal of reasoning that came in a message's `thinking`.
const THINKING: &str = "thinking";

struct OllamaChat {
    sees_images: bool,
}

pub(crate) fn ollama(sees_images: bool) -> &'static dyn Dialect {
    if sees_images { &OllamaChat { sees_images: true } } else { &OllamaChat { sees_images: false } }
}

/// A request with no messages only loads the model. Ollama loads it again if a later one has other settings.
pub(crate) fn ollama_load_request(model: &str, window: u64) -> Value {
    json!({"model": model, "options": {"num_ctx": window}, "truncate": false, "shift": false})
}

impl Dialect for OllamaChat {
    fn url(&self, base: &Url, _: &Target) -> Url {
        http::join(base, ["api", "chat"])
    }

    fn encode(&self, prompt: &Prompt, target: &Target, _: &mut HeaderMap) -> Vec<u8> {
        let mut request = ollama_load_request(&target.name.id, target.entry.window);
        if let Some(tokens) = target.max_output(prompt) {
            request["options"]["num_predict"] = tokens.into();
        }
        if let Some(effort) = target.effort(prompt) {
            request["think"] = json!(effort.min(Effort::High));
        }
        if !prompt.tools.is_empty() {
            request["tools"] = prompt.tools.iter().map(content::function).collect();
        }
        // Ollama itself joins messages of one role that follow each other.
        let mut messages =
            Vec::from_iter(system(prompt).map(|text| json!({"role": "system", "content": text})));
        messages.extend(prompt.messages.iter().flat_map(|message| self.messages(&message.body, target)));
        request["messages"] = messages.into();
        to_bytes(&request)
    }

    fn decode(&self, event: &Value, draft: &mut Draft) -> Result<Flow> {
        let message = &event["message"];
        draft.think(THINKING, message["thinking"].text());
        draft.extend_tail(Kind::Text, message["content"].text());
        for call in message["tool_calls"].items() {
            let index = draft.open(Kind::Call);
            draft.label(index, call["id"].text(), call["function"]["name"].text());
            if let arguments @ Value::Object(_) = &call["function"]["arguments"] {
                draft.append(index, &arguments.to_string());
            }
            draft.check_size()?;
        }
        if event["done"] != true {
            return Ok(Flow::More);
        }
        draft.usage = Usage::new(event["prompt_eval_count"].count(), event["eval_count"].count());
        draft.finish = Some(match event["done_reason"].text() {
            "stop" => Finish::Complete,
            "length" => Finish::MaxTokens,
            _ => Finish::Unfinished,
        });
        Ok(Flow::End)
    }
}

impl OllamaChat {
    fn messages(&self, body: &Body, target: &Target) -> Vec<Value> {
        match body {
            Body::User(blocks) => vec![self.message("user", "", content::items(blocks))],
            Body::Assistant(parts) => assistant(parts, target).into_iter().collect(),
            Body::Results(results) => Vec::from_iter(results.iter().map(|result| {
                let mut message =
                    self.message("tool", content::error_prefix(result), content::result_items(result));
                message["tool_name"] = content::legal_name(&result.name).into();
                message["tool_call_id"] = result.call_id.as_str().into();
                message
            })),
        }
    }

    fn message(&self, role: &str, prefix: &str, mut items: Vec<Item>) -> Value {
        let mut images = Vec::new();
        items.retain(|item| match item {
            Item::Image { data, .. } if self.sees_images => {
                images.push(*data);
                false
            }
            _ => true,
        });
        let mut message = json!({"role": role, "content": prefix.to_owned() + &content::joined(&items)});
        if !images.is_empty() {
            message["images"] = images.into();
        }
        message
    }
}

fn assistant(parts: &[ReplyPart], target: &Target) -> Option<Value> {
    let mut text = String::new();
    let mut thoughts = String::new();
    let mut calls = Vec::new();
    for part in content::shown(parts) {
        match part {
            ReplyPart::Text(more) => text.push_str(more),
            ReplyPart::Thinking(thinking) if target.own(&thinking.seal).is_some() => {
                thoughts.push_str(&thinking.text)
            }
            ReplyPart::Call(call) => {
                let function = json!({"name": content::legal_name(&call.name), "arguments": call.input});
                calls.push(json!({"id": call.id, "function": function}));
            }
            _ => {}
        }
    }
    if text.is_empty() && calls.is_empty() {
        return None;
    }
    let mut message = json!({"role": "assistant", "content": text});
    if !thoughts.is_empty() {
        message[THINKING] = thoughts.into();
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    Some(message)
}
