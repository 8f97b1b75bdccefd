//! The Gemini API. It caches a repeated prefix by itself.

use reinsman_protocol::{
    Body, CallResult, Effort, Finish, Lenient, Message, ModelError, ModelErrorKind, Prompt, ReplyPart,
};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use url::Url;

use super::{
    Dialect, Flow, Target,
    content::{self, Item, PDF, call_id},
    inclusive_usage, system,
    turns::{Encoded, Form, Notices},
};
use crate::{
    Result,
    draft::{Draft, Kind},
    http,
};

/// Google says that a text after a function's response makes the model leak its thoughts.
const FORM: Form = Form {
    assistant: "model",
    blocks: "parts",
    text: |text| json!({"text": text}),
    notices: Notices::InResults,
    mark: None,
};
const NAME_PREFIX: &str = "_fn_";
/// `skip_thought_signature_validator` in base64: what Gemini accepts on a call that another model made.
const NO_SIGNATURE: &str = "c2tpcF90aG91Z2h0X3NpZ25hdHVyZV92YWxpZGF0b3I=";

pub(super) struct Gemini;

impl Dialect for Gemini {
    fn url(&self, base: &Url, target: &Target) -> Url {
        let method = format!("{}:streamGenerateContent", target.name.id.trim_start_matches("models/"));
        let mut url = http::join(base, ["v1beta", "models", &method]);
        url.query_pairs_mut().append_pair("alt", "sse");
        url
    }

    fn encode(&self, prompt: &Prompt, target: &Target, _: &mut HeaderMap) -> Vec<u8> {
        let messages = Encoded::new(prompt, target, |message| parts(message, target));
        let mut out = messages.open(&head(prompt, target), "contents");
        messages.close_as_blocks(&mut out, &FORM);
        out
    }

    fn decode(&self, event: &Value, draft: &mut Draft) -> Result<Flow> {
        draft.identify(&event["responseId"]);
        if let usage @ Value::Object(_) = &event["usageMetadata"] {
            let output =
                usage["candidatesTokenCount"].count().saturating_add(usage["thoughtsTokenCount"].count());
            let cached = usage["cachedContentTokenCount"].count();
            draft.usage = inclusive_usage(usage["promptTokenCount"].count(), output, cached, 0);
        }
        let candidate = &event["candidates"][0];
        for part in candidate["content"]["parts"].items() {
            read_part(part, draft);
        }
        let reason = candidate["finishReason"].text();
        let failure = |kind| {
            let said =
                format!("the server gave up on the reply: {reason} {}", candidate["finishMessage"].text());
            Err(ModelError::new(kind, said.trim_end()))
        };
        draft.finish = Some(match reason {
            "" if event["promptFeedback"]["blockReason"].is_string() => Finish::Refusal,
            "" | "FINISH_REASON_UNSPECIFIED" => return Ok(Flow::More),
            "STOP" => Finish::Complete,
            "MAX_TOKENS" => Finish::MaxTokens,
            "CONTINUATION" => Finish::Unfinished,
            "MALFORMED_FUNCTION_CALL" | "UNEXPECTED_TOOL_CALL" => {
                return failure(ModelErrorKind::MalformedCall);
            }
            "MISSING_THOUGHT_SIGNATURE" => return failure(ModelErrorKind::ReasoningRejected),
            "MALFORMED_RESPONSE" | "TOO_MANY_TOOL_CALLS" | "OTHER" => {
                return failure(ModelErrorKind::Transient);
            }
            _ => Finish::Refusal,
        });
        Ok(Flow::More)
    }

    fn may_end_unmarked(&self) -> bool {
        true
    }
}

/// A name with no version, such as `gemini-flash-latest`, is a recent model.
fn is_before_3(target: &Target) -> bool {
    target.name.version("gemini-").is_some_and(|version| version < (3, 0))
}

fn head(prompt: &Prompt, target: &Target) -> Value {
    let mut head = json!({});
    if let Some(text) = system(prompt) {
        head["systemInstruction"] = json!({"parts": [{"text": text}]});
    }
    if !prompt.tools.is_empty() {
        let declarations = prompt.tools.iter().map(|tool| {
            let mut spec = json!({"name": wire_name(&tool.name), "description": tool.description});
            spec["parametersJsonSchema"] = content::schema(tool).into();
            spec
        });
        head["tools"] = json!([{}]);
        head["tools"][0]["functionDeclarations"] = declarations.collect();
    }
    if let Some(tokens) = target.max_output(prompt) {
        head["generationConfig"]["maxOutputTokens"] = tokens.into();
    }
    if let Some(effort) = target.effort(prompt) {
        let (level, budget) = match effort {
            Effort::Low => ("LOW", 2048),
            Effort::Medium => ("MEDIUM", 8192),
            Effort::High => ("HIGH", 24_576),
            _ => ("XHIGH", 24_576),
        };
        let mut thinking = json!({"includeThoughts": true});
        if is_before_3(target) {
            thinking["thinkingBudget"] = budget.into();
        } else {
            thinking["thinkingLevel"] = level.into();
        }
        head["generationConfig"]["thinkingConfig"] = thinking;
    } else if target.entry.top_effort.is_some() && target.name.version("gemini-") >= Some((2, 5)) {
        // Only summaries keep a long thought from looking like a stall.
        head["generationConfig"]["thinkingConfig"] = json!({"includeThoughts": true});
    }
    head
}

/// Gemini wants a name to start with a letter or `_`.
fn wire_name(name: &str) -> String {
    let name = content::legal_name(name);
    let fits =
        name.starts_with(|c: char| c.is_ascii_alphabetic() || c == '_') && !name.starts_with(NAME_PREFIX);
    if fits { name } else { format!("{NAME_PREFIX}{name}") }
}

fn parts(message: &Message, target: &Target) -> Vec<Value> {
    match &message.body {
        Body::User(blocks) => {
            let part = |item: &Item| inline(item).unwrap_or_else(|| json!({"text": item.text()}));
            content::items(blocks).iter().map(part).collect()
        }
        Body::Assistant(parts) => {
            // Of parallel calls only the first is signed.
            let mut stand_in = (!is_before_3(target)).then(|| json!(NO_SIGNATURE));
            let shown = content::shown_with_seals(parts, target.own(&message.seal)).filter_map(|(part, seal)| {
                let (mut part, signature) = match part {
                    ReplyPart::Text(text) => (json!({"text": text}), seal.map(Value::from)),
                    ReplyPart::Thinking(thinking) => {
                        (json!({"text": thinking.text, "thought": true}), Some(target.own(&thinking.seal)?.clone()))
                    }
                    ReplyPart::Call(call) => {
                        let function = json!({"id": call_id(&call.id), "name": wire_name(&call.name), "args": call.input});
                        (json!({"functionCall": function}), target.own(&call.seal).cloned().or(stand_in.take()))
                    }
                    _ => return None,
                };
                if let Some(signature) = signature {
                    part["thoughtSignature"] = signature;
                }
                Some(part)
            });
            shown.collect()
        }
        Body::Results(results) => results.iter().map(|result| response(result, target)).collect(),
    }
}

fn response(result: &CallResult, target: &Target) -> Value {
    let mut media = Vec::new();
    let mut items = content::result_items(result);
    items.retain(|item| inline(item).filter(|_| !is_before_3(target)).map(|part| media.push(part)).is_none());
    let field = if result.output.is_error { "error" } else { "output" };
    let mut response = json!({
        "id": call_id(&result.call_id),
        "name": wire_name(&result.name),
    });
    if !media.is_empty() {
        response["parts"] = media.into();
    }
    // Last, so that a notice can be added to its text.
    response["response"] = json!({field: content::joined(&items)});
    json!({"functionResponse": response})
}

fn inline(item: &Item) -> Option<Value> {
    let (media_type, data) = match *item {
        Item::Image { media_type, data } if media_type != "image/gif" => (media_type, data),
        Item::Pdf(data) => (PDF, data),
        _ => return None,
    };
    Some(json!({"inlineData": {"mimeType": media_type, "data": data}}))
}

fn read_part(part: &Value, draft: &mut Draft) {
    if let call @ Value::Object(_) = &part["functionCall"] {
        let index = draft.open(Kind::Call);
        let name = call["name"].text();
        draft.label(index, call["id"].text(), name.strip_prefix(NAME_PREFIX).unwrap_or(name));
        if !call["args"].is_null() {
            draft.append(index, &call["args"].to_string());
        }
        draft.sign(index, part["thoughtSignature"].text());
        return;
    }
    let kind = if part["thought"] == true { Kind::Thinking } else { Kind::Text };
    // A text's signature may come by itself, after the text.
    let index = draft
        .extend_tail(kind, part["text"].text())
        .or_else(|| draft.pieces().iter().rposition(|piece| piece.kind == kind));
    if let (Some(index), signature @ Value::String(_)) = (index, &part["thoughtSignature"]) {
        draft.seal(index, signature.clone());
    }
}
