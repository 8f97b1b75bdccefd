//! Amazon Bedrock's ConverseStream. Its binary frames reach this module as `{"<event type>": payload}`.

use reinsman_protocol::{Body, Part, Prompt, Usage};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use url::Url;

use super::{
    Dialect, Encoded, Flow, ROLES, Target, claude,
    content::{self, Item, call_id},
    push, system,
};
use crate::{
    Result,
    draft::{Draft, Kind},
    error::{self, transient},
    http,
    json::Lenient,
};

pub(super) struct Converse;

impl Dialect for Converse {
    fn url(&self, base: &Url, target: &Target) -> Url {
        http::join(base, ["model", &target.name.id, "converse-stream"])
    }

    fn encode(&self, prompt: &Prompt, target: &Target, _: &mut HeaderMap) -> Vec<u8> {
        let messages = Encoded::new(prompt, target, |body| blocks(body, target));
        let mut out = messages.open(&head(prompt, target), "messages");
        let mark: fn(&mut Vec<u8>) = if caches(target) { |out| push(out, &cache_point()) } else { |_| {} };
        messages.close_as_turns(&mut out, &ROLES, mark);
        out
    }

    fn decode(&self, event: &Value, draft: &mut Draft) -> Result<Flow> {
        let Some((kind, event)) = event.as_object().and_then(|fields| fields.iter().next()) else {
            return Ok(Flow::More);
        };
        let number = event["contentBlockIndex"].count();
        match kind.as_str() {
            "contentBlockStart" if event["start"]["toolUse"].is_object() => {
                let (index, call) = (draft.open_block(number, Kind::Call), &event["start"]["toolUse"]);
                draft.label(index, call["toolUseId"].text(), call["name"].text());
            }
            "contentBlockDelta" => extend_block(number, &event["delta"], draft),
            "messageStop" => match event["stopReason"].text() {
                reason @ ("malformed_model_output" | "malformed_tool_use") => {
                    return Err(transient(format!("the server gave up on the reply: {reason}")));
                }
                reason => draft.finish = Some(claude::finish(reason)),
            },
            "metadata" => {
                let usage = &event["usage"];
                draft.usage = Usage::new(usage["inputTokens"].count(), usage["outputTokens"].count())
                    .with_cache(
                        usage["cacheWriteInputTokens"].count(),
                        usage["cacheReadInputTokens"].count(),
                    );
                return Ok(if draft.finish.is_some() { Flow::End } else { Flow::More });
            }
            kind if kind.ends_with("Exception") => {
                return Err(error::from_event(&json!({"type": kind, "message": event["message"]})));
            }
            _ => {}
        }
        Ok(Flow::More)
    }

    fn may_end_unmarked(&self) -> bool {
        true
    }
}

/// Other models refuse cache points.
fn caches(target: &Target) -> bool {
    target.name.version("claude-").is_some_and(|version| version >= (3, 7))
}

fn cache_point() -> Value {
    json!({"cachePoint": {"type": "default"}})
}

fn head(prompt: &Prompt, target: &Target) -> Value {
    let mut head = json!({});
    let point = || caches(target).then(cache_point);
    if let Some(text) = system(prompt) {
        head["system"] = [json!({"text": text})].into_iter().chain(point()).collect();
    }
    if !prompt.tools.is_empty() {
        let tools = prompt.tools.iter().map(|tool| {
            let description = if tool.description.is_empty() { &tool.name } else { &tool.description };
            let mut spec = json!({"toolSpec": {"name": tool.name, "description": description}});
            spec["toolSpec"]["inputSchema"]["json"] = content::schema(tool).into();
            spec
        });
        head["toolConfig"]["tools"] = tools.chain(point()).collect();
    }
    if target.name.id.contains("claude-") {
        let mut reasoning = claude::reasoning(prompt, target);
        reasoning.fields.extend(reasoning.beta.map(|beta| ("anthropic_beta".into(), json!([beta]))));
        head["inferenceConfig"]["maxTokens"] = reasoning.max_tokens.into();
        if !reasoning.fields.is_empty() {
            head["additionalModelRequestFields"] = reasoning.fields.into();
        }
        return head;
    }
    if let Some(tokens) = target.max_output(prompt) {
        head["inferenceConfig"]["maxTokens"] = tokens.into();
    }
    if let Some(effort) = target.effort(prompt) {
        head["outputConfig"] = json!({"effort": effort});
    }
    head
}

fn blocks(body: &Body, target: &Target) -> Vec<Value> {
    match body {
        Body::User(blocks) => {
            let mut items = content::items(blocks);
            // A document is refused in a message that has no text.
            if !items.iter().any(|item| matches!(item, Item::Text(_))) {
                items.push(Item::Text("(attached)".into()));
            }
            items.iter().map(item_block).collect()
        }
        Body::Assistant(parts) => content::shown(parts).filter_map(|part| part_block(part, target)).collect(),
        Body::Results(results) => {
            let blocks = results.iter().map(|result| {
                let items = content::result_items(result);
                // Only some models take the `status` field.
                let content: Value = if result.output.is_error {
                    json!([{"text": content::error_prefix(result).to_owned() + &content::joined(&items)}])
                } else {
                    items.iter().map(item_block).collect()
                };
                json!({"toolResult": {"toolUseId": call_id(&result.call_id), "content": content}})
            });
            blocks.collect()
        }
    }
}

fn item_block(item: &Item) -> Value {
    match item {
        Item::Image { media_type, data } => {
            json!({"image": {"format": media_type.trim_start_matches("image/"), "source": {"bytes": data}}})
        }
        Item::Pdf(data) => {
            // No two documents of a request may share a name, not even two copies of one.
            let name = format!("document-{}", uuid::Uuid::new_v4());
            json!({"document": {"format": "pdf", "name": name, "source": {"bytes": data}}})
        }
        _ => json!({"text": item.text()}),
    }
}

fn part_block(part: &Part, target: &Target) -> Option<Value> {
    Some(match part {
        Part::Text(text) => json!({"text": text}),
        Part::Thinking(thinking) => match target.own(&thinking.seal)? {
            Value::String(signature) => {
                json!({"reasoningContent": {"reasoningText": {"text": thinking.text, "signature": signature}}})
            }
            redacted => json!({"reasoningContent": redacted}),
        },
        Part::Call(call) => json!({
            "toolUse": {"toolUseId": call_id(&call.id), "name": content::legal_name(&call.name), "input": call.input},
        }),
        _ => return None,
    })
}

fn extend_block(number: u64, delta: &Value, draft: &mut Draft) {
    if let Some(text) = delta["text"].as_str() {
        let index = draft.block(number, Kind::Text);
        draft.append(index, text);
    } else if let Some(input) = delta["toolUse"]["input"].as_str() {
        let index = draft.block(number, Kind::Call);
        draft.append(index, input);
    } else if let reasoning @ Value::Object(_) = &delta["reasoningContent"] {
        let index = draft.block(number, Kind::Thinking);
        draft.append(index, reasoning["text"].text());
        draft.sign(index, reasoning["signature"].text());
        if let Some(redacted) = reasoning["redactedContent"].as_str() {
            draft.seal(index, json!({"redactedContent": redacted}));
        }
    }
}
