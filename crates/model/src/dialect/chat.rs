//! Chat Completions, as the many servers that imitate it really speak it.

use std::sync::Arc;

use reinsman_protocol::{Body, Effort, Finish, Part, Prompt};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use url::Url;

use super::{
    Dialect, Encoded, Flow, Side, Target,
    content::{self, Item, PDF, call_id, data_url},
    inclusive_usage, push, push_raw, system,
};
use crate::{
    Result,
    draft::{self, Draft, Kind},
    error::{self, transient},
    http,
    json::Lenient,
    name::Provider,
};

pub(super) struct Chat;

impl Dialect for Chat {
    fn url(&self, base: &Url, target: &Target) -> Url {
        // As in OpenAI's SDK, its base URL includes the version. The others name only a server.
        let versioned = target.name.provider == Provider::OpenAiChat
            || base.path().trim_end_matches('/').ends_with("/v1");
        http::join(base, ["v1", "chat", "completions"].into_iter().skip(versioned.into()))
    }

    fn encode(&self, prompt: &Prompt, target: &Target, _: &mut HeaderMap) -> Vec<u8> {
        let messages = Encoded::new(prompt, target, |body| values(body, target));
        let mut out = messages.open(&head(prompt, target), "messages");
        if let Some(text) = system(prompt) {
            push(&mut out, &json!({"role": "system", "content": text}));
        }
        // Strict templates want roles to alternate, so user messages in a row become one.
        for run in messages.0.chunk_by(|a, b| a.0 == Side::User && b.0 == Side::User) {
            match run {
                [(Side::Assistant | Side::Results, whole)] => push_raw(&mut out, whole),
                _ => push_user(&mut out, run),
            }
        }
        out.extend_from_slice(b"]}");
        out
    }

    fn decode(&self, event: &Value, draft: &mut Draft) -> Result<Flow> {
        if event["object"] == "error" || event["choices"].is_null() && event["message"].is_string() {
            return Err(error::from_event(event));
        }
        draft.identify(&event["id"]);
        if let usage @ Value::Object(_) = &event["usage"] {
            let details = &usage["prompt_tokens_details"];
            draft.usage = inclusive_usage(
                usage["prompt_tokens"].count(),
                usage["completion_tokens"].count(),
                details["cached_tokens"].count().max(usage["prompt_cache_hit_tokens"].count()),
                details["cache_write_tokens"].count().max(usage["cache_creation_input_tokens"].count()),
            );
        }
        let choice = &event["choices"][0];
        let delta = choice.get("delta").unwrap_or(&choice["message"]);
        read_prose(delta, draft);
        for call in delta["tool_calls"].items() {
            read_call(call, draft);
            draft.check_size()?;
        }
        let finish = match choice["finish_reason"].text() {
            "" => return Ok(Flow::More),
            "error" | "abort" | "insufficient_system_resource" => {
                return Err(transient(format!(
                    "the server gave up on the reply: {}",
                    choice["finish_reason"]
                )));
            }
            "length" | "max_tokens" | "model_length" => Finish::MaxTokens,
            "content_filter" => Finish::Refusal,
            _ => Finish::Complete,
        };
        draft.finish = draft.finish.filter(|earlier| *earlier != Finish::Complete).or(Some(finish));
        Ok(Flow::More)
    }

    /// A gateway says `[DONE]` even after its upstream broke, so something else must show that the reply is whole.
    fn done(&self, draft: &Draft) -> Flow {
        let ends_in_a_call = draft.pieces().last().is_some_and(|last| {
            last.kind == Kind::Call && !last.text.is_empty() && draft::arguments(&last.text).is_some()
        });
        if draft.finish.is_some() || draft.usage.output_tokens > 0 || ends_in_a_call {
            Flow::End
        } else {
            Flow::More
        }
    }

    fn may_end_unmarked(&self) -> bool {
        true
    }
}

fn head(prompt: &Prompt, target: &Target) -> Value {
    let mut head =
        json!({"model": target.name.id, "stream": true, "stream_options": {"include_usage": true}});
    if let Some(tokens) = target.max_output(prompt) {
        head[if target.at_openai { "max_completion_tokens" } else { "max_tokens" }] = tokens.into();
    }
    if let Some(effort) = target.effort(prompt) {
        head["reasoning_effort"] = json!(if target.at_openai { effort } else { effort.min(Effort::High) });
    }
    if target.name.provider == Provider::Local {
        head["return_progress"] = true.into();
    }
    if !prompt.tools.is_empty() {
        let tools = prompt.tools.iter().map(|tool| {
            let mut spec =
                json!({"type": "function", "function": {"name": tool.name, "description": tool.description}});
            spec["function"]["parameters"] = content::schema(tool).into();
            spec
        });
        head["tools"] = tools.collect();
    }
    head
}

/// Whole messages with `content` last. Of a user's message only the content: a string, or else its parts.
fn values(body: &Body, target: &Target) -> Vec<Value> {
    match body {
        Body::User(blocks) => {
            let items = content::items(blocks);
            let parts: Vec<_> = items.iter().map(|item| user_part(item, target)).collect();
            if parts.iter().all(|part| part["type"] == "text") {
                vec![content::joined(&items).into()]
            } else {
                parts
            }
        }
        Body::Assistant(parts) => assistant(parts, target).into_iter().collect(),
        Body::Results(results) => {
            let messages = results.iter().map(|result| {
                let text = content::error_prefix(result).to_owned()
                    + &content::joined(&content::result_items(result));
                json!({"role": "tool", "tool_call_id": call_id(&result.call_id), "content": text})
            });
            messages.collect()
        }
    }
}

fn user_part(item: &Item, target: &Target) -> Value {
    match item {
        Item::Image { media_type, data } => {
            json!({"type": "image_url", "image_url": {"url": data_url(media_type, data)}})
        }
        // A server on the user's own network must not be sent to fetch an address that a client chose.
        Item::ImageUrl(url) if target.at_openai => json!({"type": "image_url", "image_url": {"url": url}}),
        Item::Pdf(data) if target.at_openai || target.name.provider == Provider::LiteLlm => {
            json!({"type": "file", "file": {"filename": "document.pdf", "file_data": data_url(PDF, data)}})
        }
        _ => json!({"type": "text", "text": item.text()}),
    }
}

fn assistant(parts: &[Part], target: &Target) -> Option<Value> {
    let mut message = json!({"role": "assistant"});
    let (mut text, mut calls) = (String::new(), Vec::new());
    for part in content::shown(parts) {
        match part {
            Part::Text(more) => text.push_str(more),
            Part::Thinking(thinking) => {
                // The seal names the field that the reasoning came in, which is where the server wants it back.
                if let Some(Value::String(field)) = target.own(&thinking.seal) {
                    message[field] = (message[field.as_str()].text().to_owned() + &thinking.text).into();
                }
            }
            Part::Call(call) => {
                let arguments = Value::from(call.input.clone()).to_string();
                let function = json!({"name": content::legal_name(&call.name), "arguments": arguments});
                let mut entry = json!({"id": call_id(&call.id), "type": "function", "function": function});
                if let Some(extra) = target.own(&call.seal) {
                    entry["extra_content"] = extra.clone();
                }
                calls.push(entry);
            }
            _ => {}
        }
    }
    if text.is_empty() && calls.is_empty() {
        return None;
    }
    if !calls.is_empty() {
        message["tool_calls"] = calls.into();
    }
    message["content"] = text.into();
    Some(message)
}

/// Joins the contents of user messages. Plain text stays a string, which is all that some servers take.
fn push_user(out: &mut Vec<u8>, run: &[(Side, Arc<[u8]>)]) {
    push_raw(out, br#"{"role":"user","content":"#);
    if run.iter().all(|(_, content)| content.starts_with(b"\"")) {
        for (index, (_, string)) in run.iter().enumerate() {
            out.extend_from_slice(if index == 0 { b"\"" } else { br"\n\n" });
            out.extend_from_slice(&string[1..string.len() - 1]);
        }
        return out.extend_from_slice(b"\"}");
    }
    out.push(b'[');
    for (_, content) in run {
        if content.starts_with(b"\"") {
            push_raw(out, &[br#"{"type":"text","text":"#, &content[..], b"}"].concat());
        } else {
            push_raw(out, content);
        }
    }
    out.extend_from_slice(b"]}");
}

fn read_prose(delta: &Value, draft: &mut Draft) {
    if let Some(field) =
        ["reasoning_content", "reasoning"].into_iter().find(|field| !delta[field].text().is_empty())
    {
        let index = draft.tail(Kind::Thinking);
        if draft.pieces()[index].seal.is_none() {
            draft.sign(index, field);
        }
        draft.append(index, delta[field].text());
    }
    let listed = delta["content"].items().iter().map(|part| &part["text"]);
    for text in [&delta["content"], &delta["refusal"]].into_iter().chain(listed).map(Value::text) {
        if !text.is_empty() {
            let index = draft.tail(Kind::Text);
            draft.append(index, text);
        }
    }
    if !delta["refusal"].text().is_empty() {
        draft.finish = Some(Finish::Refusal);
    }
}

/// Servers leave out or repeat ids and indexes, so no one field tells where a new call begins.
fn read_call(delta: &Value, draft: &mut Draft) {
    let (number, id, name) = (delta["index"].count(), delta["id"].text(), delta["function"]["name"].text());
    let arguments = match &delta["function"]["arguments"] {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        parsed => parsed.to_string(),
    };
    let by_id = || draft.pieces().iter().rposition(|piece| !id.is_empty() && piece.id == id);
    let known = delta["index"].is_null().then(by_id).flatten().or(draft.known_block(number, Kind::Call));
    let continued = known.filter(|index| {
        let call = &draft.pieces()[*index];
        // Code in a long argument is full of braces, and parsing it all again at each would be quadratic.
        let opens = arguments.trim_start().starts_with(if call.text.len() < 4096 { "{" } else { "{\"" });
        let was_whole = || call.text.trim_end().ends_with('}') && draft::arguments(&call.text).is_some();
        let other_name = !name.is_empty() && !call.name.is_empty() && call.name != name;
        let other_id = !name.is_empty() && !id.is_empty() && !call.id.is_empty() && call.id != id;
        !(other_name || other_id && arguments.is_empty() || (opens || other_id) && was_whole())
    });
    if continued.is_none() && id.is_empty() && name.is_empty() && arguments.is_empty() {
        return;
    }
    let index = continued.unwrap_or_else(|| draft.open_block(number, Kind::Call));
    // A twin of the last call shows itself only when its arguments start, by which time its name has gone by.
    if let Some(twin) = known.filter(|known| *known != index) {
        let name = draft.pieces()[twin].name.clone();
        draft.label(index, "", &name);
    }
    draft.label(index, id, name);
    draft.append(index, &arguments);
    // Gemini's signature, when it speaks this dialect.
    if delta["extra_content"].is_object() {
        draft.seal(index, delta["extra_content"].clone());
    }
}
