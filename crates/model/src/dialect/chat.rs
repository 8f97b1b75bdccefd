//! Chat Completions, as the many servers that imitate it really speak it.

use std::borrow::Cow;

use reinsman_protocol::{
    Body, Effort, Finish, Lenient, Message, ModelError, ModelErrorKind, Prompt, ReplyPart,
};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use url::Url;

use super::{
    Dialect, Flow, Target, claude,
    content::{self, Item, PDF, data_url},
    gateway, inclusive_usage, push, push_raw, system,
    turns::{AFTER_RESULTS, Encoded, NO_MESSAGE, Side, Turn, Written, extend_last_object, extend_last_text},
};
use crate::{
    Result,
    draft::{self, Draft, Kind},
    error::{self, transient},
    http,
    name::Provider,
};

const CACHE_POINT: &str = r#""cache_control":{"type":"ephemeral"}"#;

pub(super) struct Chat;

impl Dialect for Chat {
    fn url(&self, base: &Url, target: &Target) -> Url {
        // As in OpenAI's SDK, its base URL includes the version. The others name only a server.
        let versioned = target.name.provider == Provider::OpenAiChat
            || base.path().trim_end_matches('/').ends_with("/v1");
        http::join(base, ["v1", "chat", "completions"].into_iter().skip(versioned.into()))
    }

    fn encode(&self, prompt: &Prompt, target: &Target, _: &mut HeaderMap) -> Vec<u8> {
        let messages = Encoded::new(prompt, target, |message| values(message, target));
        let mut out = messages.open(&head(prompt, target), "messages");
        let caches = is_claude(target) && target.may_cache(prompt);
        if let Some(text) = system(prompt) {
            push(&mut out, &json!({"role": "system", "content": plain(text, target)}));
            if caches {
                mark(&mut out);
            }
        }
        for turn in messages.turns() {
            if turn.is_reply() {
                push_replies(&mut out, &turn, target);
                continue;
            }
            push_user_side(&mut out, &turn, target);
            if caches && turn.is_recent {
                mark(&mut out);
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
        if let Some(usage) =
            [&event["usage"], &event["x_groq"]["usage"]].into_iter().find(|it| it.is_object())
        {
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
        gateway::read(delta, draft);
        claude::note_dropped(&delta["provider_specific_fields"], draft);
        for call in delta["tool_calls"].items() {
            read_call(call, draft);
            draft.check_size()?;
        }
        // A gateway may pass on its upstream's own reason beside the nearest that this dialect has.
        let reasons = [&choice["native_finish_reason"], &choice["finish_reason"]].map(Value::text);
        if reasons.iter().any(|reason| reason.eq_ignore_ascii_case("malformed_function_call")) {
            draft.failure =
                Some(ModelError::new(ModelErrorKind::MalformedCall, "the model wrote a malformed call"));
            draft.finish = Some(Finish::Unfinished);
            return Ok(Flow::More);
        }
        let finish = match choice["finish_reason"].text() {
            "" => return Ok(Flow::More),
            "error" | "abort" | "insufficient_system_resource" => {
                return Err(transient(format!(
                    "the server gave up on the reply: {}",
                    choice["finish_reason"]
                )));
            }
            "length" if reasons[0] == "model_context_window_exceeded" => Finish::WindowFull,
            "length" => Finish::MaxTokens,
            "model_length" => Finish::WindowFull,
            "content_filter" => Finish::Refusal,
            reason => claude::finish(reason),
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

/// Claude caches only up to a marked part of a message, behind a gateway too.
fn is_claude(target: &Target) -> bool {
    target.is_named(&["claude"]) && !matches!(target.name.provider, Provider::Local | Provider::Ollama)
}

fn is_mistral(target: &Target) -> bool {
    target.is_named(&["stral", "xtral"])
}

fn alternates_roles(target: &Target) -> bool {
    target.quirks.alternates_roles || is_mistral(target) || target.is_named(&["gemma"])
}

/// DeepSeek refuses an earlier reply that lacks the field, even if it had no reasoning. R1 is the reverse.
fn needs_reasoning_back(target: &Target) -> bool {
    let is_deepseek = target.is_named(&["deepseek"]) && !target.is_named(&["-r1"]);
    (target.quirks.needs_reasoning_back || is_deepseek) && !target.quirks.refuses_reasoning_back
}

fn call_id<'a>(id: &'a str, target: &Target) -> Cow<'a, str> {
    if is_mistral(target) { content::short_call_id(id) } else { content::call_id(id) }
}

/// A text as a message's content. For Claude it is always a part, so that a cache point changes nothing else.
fn plain(text: &str, target: &Target) -> Value {
    if is_claude(target) { json!([{"type": "text", "text": text}]) } else { text.into() }
}

fn mark(out: &mut Vec<u8>) {
    // An image ends in an object of its own.
    if out.ends_with(b"\"}}]}") {
        out.truncate(out.len() - 3);
        out.extend_from_slice(format!(",{CACHE_POINT}}}]}}").as_bytes());
    } else {
        extend_last_object(out, CACHE_POINT);
    }
}

fn push_replies(out: &mut Vec<u8>, turn: &Turn, target: &Target) {
    for (index, reply) in turn.messages.iter().enumerate() {
        if index > 0 && alternates_roles(target) {
            push(out, &json!({"role": "user", "content": NO_MESSAGE}));
        }
        push_raw(out, &reply.bytes);
    }
}

fn push_user_side(out: &mut Vec<u8>, turn: &Turn, target: &Target) {
    let [results, notices, rest] = turn.split();
    results.iter().for_each(|results| push_raw(out, &results.bytes));
    if is_claude(target) {
        // Gateways make this a text after the results. They would move a system message to the start.
        return push_joined(out, "user", &turn.messages[results.len()..]);
    }
    if target.at_openai {
        push_joined(out, "developer", notices);
        let is_instruction = |message: &Written| message.side == Side::Instruction;
        for run in rest.chunk_by(|a, b| is_instruction(a) == is_instruction(b)) {
            push_joined(out, if is_instruction(&run[0]) { "developer" } else { "user" }, run);
        }
        return;
    }
    // Chat templates refuse a late system message, and a user's makes them drop the turn's reasoning.
    extend_last_text(out, notices);
    if !results.is_empty() && !rest.is_empty() && alternates_roles(target) {
        push(out, &json!({"role": "assistant", "content": AFTER_RESULTS}));
    }
    push_joined(out, "user", rest);
}

fn head(prompt: &Prompt, target: &Target) -> Value {
    let mut head =
        json!({"model": target.name.id, "stream": true, "stream_options": {"include_usage": true}});
    if let Some(tokens) = target.max_output(prompt) {
        head[if target.at_openai { "max_completion_tokens" } else { "max_tokens" }] = tokens.into();
    }
    if let Some(effort) = target.effort(prompt) {
        head["reasoning_effort"] = json!(if target.at_openai { effort } else { effort.min(Effort::High) });
    } else if target.quirks.needs_no_effort && prompt.effort.is_none() && !prompt.tools.is_empty() {
        head["reasoning_effort"] = "none".into();
    }
    if let Some(thread) = prompt.thread.filter(|_| target.at_openai && target.may_cache(prompt)) {
        head["prompt_cache_key"] = thread.to_string().into();
    }
    if target.name.provider == Provider::Local {
        head["return_progress"] = true.into();
    }
    if !prompt.tools.is_empty() {
        let tools = prompt.tools.iter().map(|tool| {
            let mut spec = content::function(tool);
            if is_claude(target)
                && target.name.provider == Provider::LiteLlm
                && !target.quirks.refuses_eager_calls
            {
                spec["eager_input_streaming"] = true.into();
            }
            spec
        });
        head["tools"] = tools.collect();
    }
    head
}

/// Whole messages with `content` last. Of a user's message only the content: a string, or else its parts.
fn values(message: &Message, target: &Target) -> Vec<Value> {
    match &message.body {
        Body::User(blocks) => {
            let items = content::items(blocks);
            let parts: Vec<_> = items.iter().map(|item| user_part(item, target)).collect();
            if !is_claude(target) && parts.iter().all(|part| part["type"] == "text") {
                vec![content::joined(&items).into()]
            } else {
                parts
            }
        }
        Body::Assistant(parts) => assistant(parts, target.own(&message.seal), target).into_iter().collect(),
        Body::Results(results) => {
            let messages = results.iter().map(|result| {
                let text = content::error_prefix(result).to_owned()
                    + &content::joined(&content::result_items(result));
                json!({"role": "tool", "tool_call_id": call_id(&result.call_id, target), "content": plain(&text, target)})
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

fn assistant(parts: &[ReplyPart], seal: Option<&Value>, target: &Target) -> Option<Value> {
    let signed =
        seal.filter(|_| !target.quirks.refuses_reasoning_back).map(gateway::fields).unwrap_or_default();
    let echoes = signed.is_empty() && !target.quirks.refuses_reasoning_back;
    let mut message = json!({"role": "assistant"});
    signed.into_iter().for_each(|(field, entries)| message[field] = entries);
    let mut text = String::new();
    let mut calls = Vec::new();
    for part in content::shown(parts) {
        match part {
            ReplyPart::Text(more) => text.push_str(more),
            ReplyPart::Thinking(thinking) if echoes => {
                // The seal names the field that the reasoning came in, which is where the server wants it back.
                if let Some(Value::String(field)) = target.own(&thinking.seal) {
                    message[field] = (message[field.as_str()].text().to_owned() + &thinking.text).into();
                }
            }
            ReplyPart::Call(call) => {
                let arguments = Value::from(call.input.clone()).to_string();
                let function = json!({"name": content::legal_name(&call.name), "arguments": arguments});
                let mut entry =
                    json!({"id": call_id(&call.id, target), "type": "function", "function": function});
                if let Some(extra) = target.own(&call.seal) {
                    let is_litellms = extra["thought_signature"].is_string();
                    entry[if is_litellms { "provider_specific_fields" } else { "extra_content" }] =
                        extra.clone();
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
    if needs_reasoning_back(target) && message["reasoning_content"].is_null() {
        message["reasoning_content"] = " ".into();
    }
    // LiteLLM puts words of its own in place of an empty text, and some other servers refuse a null.
    let is_null = text.is_empty() && target.name.provider == Provider::LiteLlm;
    message["content"] = if is_null { Value::Null } else { text.into() };
    Some(message)
}

/// Joins the contents of user messages. Plain text stays a string, which is all that some servers take.
fn push_joined(out: &mut Vec<u8>, role: &str, run: &[Written]) {
    if run.is_empty() {
        return;
    }
    push_raw(out, format!(r#"{{"role":"{role}","content":"#).as_bytes());
    if run.iter().all(|message| message.bytes.starts_with(b"\"")) {
        for (index, Written { bytes: string, .. }) in run.iter().enumerate() {
            out.extend_from_slice(if index == 0 { b"\"" } else { br"\n\n" });
            out.extend_from_slice(&string[1..string.len() - 1]);
        }
        return out.extend_from_slice(b"\"}");
    }
    out.push(b'[');
    for Written { bytes: content, .. } in run {
        if content.starts_with(b"\"") {
            push_raw(out, &[br#"{"type":"text","text":"#, &content[..], b"}"].concat());
        } else {
            push_raw(out, content);
        }
    }
    out.extend_from_slice(b"]}");
}

fn read_prose(delta: &Value, draft: &mut Draft) {
    ["reasoning_content", "reasoning"].into_iter().find_map(|field| draft.think(field, delta[field].text()));
    let listed = delta["content"].items().iter().map(|part| &part["text"]);
    for text in [&delta["content"], &delta["refusal"]].into_iter().chain(listed).map(Value::text) {
        draft.extend_tail(Kind::Text, text);
    }
    if !delta["refusal"].text().is_empty() {
        draft.finish = Some(Finish::Refusal);
    }
}

/// Servers leave out or repeat ids and indexes, so no one field tells where a new call begins.
fn read_call(delta: &Value, draft: &mut Draft) {
    let number = delta["index"].count();
    let id = delta["id"].text();
    let name = delta["function"]["name"].text();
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
    } else if delta["provider_specific_fields"]["thought_signature"].is_string() {
        draft.seal(index, delta["provider_specific_fields"].clone());
    }
}
