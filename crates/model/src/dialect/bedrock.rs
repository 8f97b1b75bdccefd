//! Amazon Bedrock's ConverseStream. Its binary frames reach this module as `{"<event type>": payload}`.

use reinsman_protocol::{
    Block, Body, Effort, Finish, Lenient, ModelError, ModelErrorKind, Prompt, ReplyPart, Usage,
};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use url::Url;

use super::{
    Dialect, Flow, Target, claude,
    content::{self, Item, call_id},
    listed, push, system,
    turns::{Encoded, Form, Notices},
};
use crate::{
    Result,
    draft::{Draft, Kind},
    error, http,
};

/// Without it Claude holds back each argument until it is whole, which for a long one looks like a stall.
const EAGER_CALLS_BETA: &str = "fine-grained-tool-streaming-2025-05-14";

pub(super) struct Converse;

impl Dialect for Converse {
    fn url(&self, base: &Url, target: &Target) -> Url {
        http::join(base, ["model", &target.name.id, "converse-stream"])
    }

    fn encode(&self, prompt: &Prompt, target: &Target, _: &mut HeaderMap) -> Vec<u8> {
        // Documents are numbered through the request, so a message that has one cannot be encoded once for all.
        let mut documents = 0;
        let messages = Encoded::with(prompt, |message| match has_document(&message.body) {
            true => listed(&blocks(&message.body, target, &mut documents)).into(),
            false => target.encoded(message, || blocks(&message.body, target, &mut 0)),
        });
        let form = Form {
            assistant: "assistant",
            blocks: "content",
            text: |text| json!({"text": text}),
            notices: notices(target),
            mark: caches(prompt, target).then_some(|out| push(out, &cache_point())),
        };
        let mut out = messages.open(&head(prompt, target), "messages");
        messages.close_as_blocks(&mut out, &form);
        out
    }

    fn decode(&self, event: &Value, draft: &mut Draft) -> Result<Flow> {
        let Some((kind, event)) = event.as_object().and_then(|fields| fields.iter().next()) else {
            return Ok(Flow::More);
        };
        let number = event["contentBlockIndex"].count();
        match kind.as_str() {
            "contentBlockStart" if event["start"]["toolUse"].is_object() => {
                let index = draft.open_block(number, Kind::Call);
                let call = &event["start"]["toolUse"];
                draft.label(index, call["toolUseId"].text(), call["name"].text());
            }
            "contentBlockDelta" => extend_block(number, &event["delta"], draft),
            "messageStop" => {
                claude::note_dropped(&event["additionalModelResponseFields"], draft);
                draft.finish = Some(stop(event["stopReason"].text(), draft));
            }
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

/// The counts come after the reason, so a failure waits for them.
fn stop(reason: &str, draft: &mut Draft) -> Finish {
    let kind = match reason {
        "malformed_tool_use" => ModelErrorKind::MalformedCall,
        "malformed_model_output" => ModelErrorKind::Transient,
        _ => return claude::finish(reason),
    };
    draft.failure = Some(ModelError::new(kind, format!("the server gave up on the reply: {reason}")));
    Finish::Unfinished
}

fn is_claude(target: &Target) -> bool {
    target.is_named(&["claude-"])
}

/// An application's profile does not name its model, which is taken for Claude until the server objects.
fn may_be_claude(target: &Target) -> bool {
    target.is_named(&[":application-inference-profile/"])
}

/// Llama and Mistral refuse a text beside a result.
fn notices(target: &Target) -> Notices {
    match is_claude(target) {
        true if target.name.takes_system_turns() => Notices::AsSystemTurn,
        true => Notices::AsText,
        false => Notices::InResults,
    }
}

/// Other models refuse cache points.
fn caches(prompt: &Prompt, target: &Target) -> bool {
    target.may_cache(prompt) && (target.name.version("claude-") >= Some((3, 7)) || may_be_claude(target))
}

fn cache_point() -> Value {
    json!({"cachePoint": {"type": "default"}})
}

fn head(prompt: &Prompt, target: &Target) -> Value {
    let mut head = json!({});
    let point = || caches(prompt, target).then(cache_point);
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
    if is_claude(target) {
        ask_claude(&mut head, prompt, target);
        return head;
    }
    // Bedrock's own limit for Claude is far below what it can write.
    let guess =
        (may_be_claude(target) && !target.quirks.refuses_guessed_limit).then_some(claude::USUAL_MAX_TOKENS);
    if let Some(tokens) = target.max_output(prompt).or(guess) {
        head["inferenceConfig"]["maxTokens"] = tokens.into();
    }
    if let Some(effort) = target.effort(prompt) {
        let (field, value) = effort_field(effort, target);
        head[field] = value;
    }
    head
}

fn ask_claude(head: &mut Value, prompt: &Prompt, target: &Target) {
    let claude::Reasoning { max_tokens, mut fields, mut betas } = claude::reasoning(prompt, target);
    head["inferenceConfig"]["maxTokens"] = max_tokens.into();
    if betas.contains(&claude::BINDING_BETA) {
        head["additionalModelResponseFieldPaths"] = json!(["/input_transformations"]);
    }
    let has_eager_calls =
        target.name.version("claude-") >= Some((4, 0)) && !target.quirks.refuses_eager_calls;
    if has_eager_calls && !prompt.tools.is_empty() {
        betas.push(EAGER_CALLS_BETA);
    }
    if !betas.is_empty() {
        fields.insert("anthropic_beta".into(), json!(betas));
    }
    if !fields.is_empty() {
        head["additionalModelRequestFields"] = fields.into();
    }
}

/// Some families take their effort in a field of their own.
fn effort_field(effort: Effort, target: &Target) -> (&'static str, Value) {
    let modest = effort.min(Effort::High);
    let own = if target.is_named(&["gpt-oss", "deepseek"]) {
        json!({"reasoning_effort": modest})
    } else if target.is_named(&["openai.gpt-"]) {
        json!({"reasoning": {"effort": effort}})
    } else if target.is_named(&["amazon.nova-2"]) {
        json!({"reasoningConfig": {"type": "enabled", "maxReasoningEffort": modest}})
    } else {
        return ("outputConfig", json!({"effort": effort}));
    };
    ("additionalModelRequestFields", own)
}

fn has_document(body: &Body) -> bool {
    let any = |blocks: &[Block]| blocks.iter().any(|block| matches!(block, Block::Document { .. }));
    match body {
        Body::User(blocks) => any(blocks),
        Body::Results(results) => results.iter().any(|result| any(&result.output.content)),
        Body::Assistant(_) => false,
    }
}

/// `documents` counts those of the request so far.
fn blocks(body: &Body, target: &Target, documents: &mut usize) -> Vec<Value> {
    let is_text = |item: &Item| matches!(item, Item::Text(_));
    match body {
        Body::User(blocks) => {
            let mut items = content::items(blocks);
            // A document is refused in a message that has no text.
            if !items.iter().any(is_text) {
                items.push(Item::Text("(attached)".into()));
            }
            items.iter().map(|item| item_block(item, documents)).collect()
        }
        Body::Assistant(parts) => content::shown(parts).filter_map(|part| part_block(part, target)).collect(),
        Body::Results(results) => {
            let blocks = results.iter().map(|result| {
                let mut items = content::result_items(result);
                if notices(target) == Notices::InResults && !items.last().is_some_and(is_text) {
                    items.push(Item::Text("(attached)".into()));
                }
                // Only some models take the `status` field.
                let content: Value = if result.output.is_error {
                    json!([{"text": content::error_prefix(result).to_owned() + &content::joined(&items)}])
                } else {
                    items.iter().map(|item| item_block(item, documents)).collect()
                };
                json!({"toolResult": {"toolUseId": call_id(&result.call_id), "content": content}})
            });
            blocks.collect()
        }
    }
}

fn item_block(item: &Item, documents: &mut usize) -> Value {
    match item {
        Item::Image { media_type, data } => {
            json!({"image": {"format": media_type.trim_start_matches("image/"), "source": {"bytes": data}}})
        }
        Item::Pdf(data) => {
            // No two documents of a request may share a name, not even two copies of one.
            *documents += 1;
            let name = format!("document-{documents}");
            json!({"document": {"format": "pdf", "name": name, "source": {"bytes": data}}})
        }
        _ => json!({"text": item.text()}),
    }
}

fn part_block(part: &ReplyPart, target: &Target) -> Option<Value> {
    Some(match part {
        ReplyPart::Text(text) => json!({"text": text}),
        ReplyPart::Thinking(thinking) => match target.own(&thinking.seal)? {
            Value::String(signature) => {
                json!({"reasoningContent": {"reasoningText": {"text": thinking.text, "signature": signature}}})
            }
            redacted => json!({"reasoningContent": redacted}),
        },
        ReplyPart::Call(call) => json!({
            "toolUse": {"toolUseId": call_id(&call.id), "name": content::legal_name(&call.name), "input": call.input},
        }),
        _ => return None,
    })
}

fn extend_block(number: u64, delta: &Value, draft: &mut Draft) {
    if let Some(text) = delta["text"].as_str() {
        draft.extend(number, Kind::Text, text);
    } else if let Some(input) = delta["toolUse"]["input"].as_str() {
        draft.extend(number, Kind::Call, input);
    } else if let reasoning @ Value::Object(_) = &delta["reasoningContent"] {
        let index = draft.extend(number, Kind::Thinking, reasoning["text"].text());
        draft.sign(index, reasoning["signature"].text());
        if let Some(redacted) = reasoning["redactedContent"].as_str() {
            draft.seal(index, json!({"redactedContent": redacted}));
        }
    }
}
