//! OpenAI Responses. Nothing is stored with the provider: reasoning travels encrypted in the history.

use reinsman_protocol::{Body, Finish, Lenient, Message, Prompt, ReplyPart};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use url::Url;

use super::{
    Dialect, Flow, Target,
    content::{self, Item, PDF, call_id, data_url},
    inclusive_usage, push, push_raw, system,
    turns::{Encoded, Side, extend_last_object},
};
use crate::{
    Result,
    draft::{Draft, Kind},
    error, http,
};

pub(super) struct Responses;

impl Dialect for Responses {
    fn url(&self, base: &Url, _: &Target) -> Url {
        http::join(base, ["responses"])
    }

    fn encode(&self, prompt: &Prompt, target: &Target, _: &mut HeaderMap) -> Vec<u8> {
        let messages = Encoded::new(prompt, target, |message| items(message, target));
        let mut out = messages.open(&head(prompt, target), "input");
        // The server matches on the latest 80 cache points, so every turn keeps its own and never changes.
        let mark = |out: &mut Vec<u8>| {
            if marks_cache(target) && target.may_cache(prompt) {
                extend_last_object(out, r#""prompt_cache_breakpoint":{"mode":"explicit"}"#);
            }
        };
        // `instructions` cannot have a cache point, which a new conversation of the same agent would hit.
        if let Some(text) = system(prompt).filter(|_| marks_cache(target)) {
            push(&mut out, &json!({"role": "developer", "content": [input(&Item::Text(text.into()))]}));
            mark(&mut out);
        }
        for turn in messages.turns() {
            let mut is_users_turn = turn.messages[0].side != Side::Results;
            for message in turn.messages {
                is_users_turn |= message.side == Side::User;
                let start = match message.side {
                    Side::Assistant | Side::Results => {
                        push_raw(&mut out, &message.bytes);
                        continue;
                    }
                    // A user's message after results starts a new turn, and the model would lose its reasoning.
                    Side::User | Side::Reminder if is_users_turn => r#"{"role":"user","content":["#,
                    _ => r#"{"role":"developer","content":["#,
                };
                push_raw(&mut out, start.as_bytes());
                push_raw(&mut out, &message.bytes);
                out.extend_from_slice(b"]}");
            }
            if !turn.is_reply() {
                mark(&mut out);
            }
        }
        out.extend_from_slice(b"]}");
        out
    }

    fn decode(&self, event: &Value, draft: &mut Draft) -> Result<Flow> {
        let number = event["output_index"].count();
        let response = &event["response"];
        let mut extend = |kind, text: &str| _ = draft.extend(number, kind, text);
        match event["type"].text() {
            "response.output_text.delta" | "response.refusal.delta" => {
                extend(Kind::Text, event["delta"].text())
            }
            "response.function_call_arguments.delta" => extend(Kind::Call, event["delta"].text()),
            "response.reasoning_summary_text.delta" | "response.reasoning_text.delta" => {
                extend(Kind::Thinking, event["delta"].text());
            }
            "response.reasoning_summary_part.added" if event["summary_index"].count() > 0 => {
                extend(Kind::Thinking, "\n\n");
            }
            "response.created" => draft.identify(&response["id"]),
            "response.output_item.added" => _ = open_item(number, &event["item"], draft),
            "response.output_item.done" => close_item(number, &event["item"], draft),
            "response.completed" | "response.incomplete" | "response.failed" => {
                return close(response, draft);
            }
            "error" => return Err(error::from_event(event)),
            _ => {}
        }
        Ok(Flow::More)
    }
}

fn gpt_since(target: &Target, version: (u8, u8)) -> bool {
    target.name.version("gpt-").is_some_and(|own| own >= version) && !target.name.id.contains("oss")
}

/// Later models charge for writing to their cache, and can be told where to.
fn marks_cache(target: &Target) -> bool {
    gpt_since(target, (5, 6)) && !target.quirks.refuses_cache_points
}

fn head(prompt: &Prompt, target: &Target) -> Value {
    let mut head = json!({"model": target.name.id, "stream": true, "store": false});
    if let Some(text) = system(prompt).filter(|_| !marks_cache(target)) {
        head["instructions"] = text.into();
    }
    if let Some(tokens) = target.max_output(prompt) {
        head["max_output_tokens"] = tokens.max(16).into();
    }
    if let Some(effort) = target.effort(prompt) {
        head["reasoning"] = json!({"effort": effort});
    }
    if target.entry.top_effort.is_some() {
        head["include"] = json!(["reasoning.encrypted_content"]);
    }
    if marks_cache(target) {
        head["prompt_cache_options"] = json!({"mode": "explicit"});
    } else if let Some(thread) = prompt.thread
        && target.may_cache(prompt)
        && (target.at_openai || gpt_since(target, (4, 0)))
    {
        // Requests with one key go to the machine that has their cache.
        head["prompt_cache_key"] = thread.to_string().into();
    }
    if !prompt.tools.is_empty() {
        let tools = prompt.tools.iter().map(|tool| {
            // Strict mode would make every optional input a required one.
            let mut spec = json!({"type": "function", "name": tool.name, "description": tool.description});
            (spec["parameters"], spec["strict"]) = (content::schema(tool).into(), false.into());
            spec
        });
        head["tools"] = tools.collect();
    }
    head
}

/// Whole items, but of a user's message or a notice only the content.
fn items(message: &Message, target: &Target) -> Vec<Value> {
    match &message.body {
        Body::User(blocks) => content::items(blocks).iter().map(input).collect(),
        Body::Assistant(parts) => {
            // A text that another model wrote has no phase, so that is guessed.
            let calls = parts.iter().any(|part| matches!(part, ReplyPart::Call(_)));
            let guess =
                gpt_since(target, (5, 3)).then_some(if calls { "commentary" } else { "final_answer" });
            let parts = content::shown_with_seals(parts, target.own(&message.seal));
            parts.filter_map(|(part, phase)| output(part, phase.or(guess), target)).collect()
        }
        Body::Results(results) => {
            let outputs = results.iter().map(|result| {
                let items = content::result_items(result);
                let text = || content::error_prefix(result).to_owned() + &content::joined(&items);
                let output: Value = match items.iter().all(|item| matches!(item, Item::Text(_))) {
                    true if marks_cache(target) => json!([input(&Item::Text(text().into()))]),
                    true => text().into(),
                    false => items.iter().map(input).collect(),
                };
                json!({"type": "function_call_output", "call_id": call_id(&result.call_id), "output": output})
            });
            outputs.collect()
        }
    }
}

fn input(item: &Item) -> Value {
    let image = |url: &str| json!({"type": "input_image", "detail": "auto", "image_url": url});
    match item {
        Item::Text(text) => json!({"type": "input_text", "text": text}),
        Item::Image { media_type, data } => image(&data_url(media_type, data)),
        Item::ImageUrl(url) => image(url),
        Item::Pdf(data) => {
            json!({"type": "input_file", "filename": "document.pdf", "file_data": data_url(PDF, data)})
        }
        Item::PdfUrl(url) => json!({"type": "input_file", "file_url": url}),
    }
}

fn output(part: &ReplyPart, phase: Option<&str>, target: &Target) -> Option<Value> {
    match part {
        ReplyPart::Text(text) if phase.is_some() => {
            Some(json!({"role": "assistant", "content": text, "phase": phase}))
        }
        ReplyPart::Text(text) => Some(json!({"role": "assistant", "content": text})),
        ReplyPart::Thinking(thinking) => target.own(&thinking.seal).cloned(),
        ReplyPart::Call(call) => Some(json!({
            "type": "function_call",
            "call_id": call_id(&call.id),
            "name": content::legal_name(&call.name),
            "arguments": Value::from(call.input.clone()).to_string(),
        })),
        _ => None,
    }
}

fn open_item(number: u64, item: &Value, draft: &mut Draft) -> Option<usize> {
    let kind = match item["type"].text() {
        "message" => Kind::Text,
        "reasoning" => Kind::Thinking,
        "function_call" => Kind::Call,
        _ => return None,
    };
    let index = draft.block(number, kind);
    draft.label(index, item["call_id"].text(), item["name"].text());
    Some(index)
}

/// A finished item is whole, so it supplies whatever did not come as deltas.
fn close_item(number: u64, item: &Value, draft: &mut Draft) {
    let Some(index) = open_item(number, item, draft) else { return };
    let texts = item["content"].items().iter().flat_map(|part| [&part["text"], &part["refusal"]]);
    let whole: String = texts.chain([&item["arguments"]]).map(Value::text).collect();
    if let Some(rest) = whole.strip_prefix(&draft.pieces()[index].text) {
        draft.append(index, rest);
    }
    if item["type"] == "message" && item["phase"].is_string() {
        draft.seal(index, item["phase"].clone());
    } else if item["encrypted_content"].is_string() && draft.pieces()[index].seal.is_none() {
        let sealed = json!({
            "type": "reasoning",
            "id": item["id"],
            "summary": item["summary"].items(),
            "encrypted_content": item["encrypted_content"],
        });
        draft.seal(index, sealed);
    }
}

fn close(response: &Value, draft: &mut Draft) -> Result<Flow> {
    let (usage, details) = (&response["usage"], &response["usage"]["input_tokens_details"]);
    draft.usage = inclusive_usage(
        usage["input_tokens"].count(),
        usage["output_tokens"].count(),
        details["cached_tokens"].count(),
        details["cache_write_tokens"].count(),
    );
    if response["status"] == "failed" || !response["error"].is_null() {
        return Err(error::from_event(&response["error"]));
    }
    let output = response["output"].items();
    if draft.pieces().is_empty() {
        (0..).zip(output).for_each(|(number, item)| close_item(number, item, draft));
    }
    let refused =
        output.iter().flat_map(|item| item["content"].items()).any(|part| part["type"] == "refusal");
    draft.finish = Some(match response["incomplete_details"]["reason"].as_str() {
        None if refused => Finish::Refusal,
        None if response["status"] != "incomplete" => Finish::Complete,
        Some("content_filter") => Finish::Refusal,
        Some("max_output_tokens" | "max_tokens") => Finish::MaxTokens,
        _ => Finish::Unfinished,
    });
    Ok(Flow::End)
}
