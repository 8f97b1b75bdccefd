//! The Gemini API. It caches a repeated prefix by itself.

use reinsman_protocol::{Body, CallResult, Effort, Finish, Part, Prompt};
use reqwest::header::HeaderMap;
use serde_json::{Value, json};
use url::Url;

use super::{
    Dialect, Encoded, Flow, Roles, Target,
    content::{self, Item, PDF, call_id},
    inclusive_usage, system,
};
use crate::{
    Result,
    draft::{Draft, Kind},
    error::transient,
    http,
    json::Lenient,
};

const ROLES: Roles = Roles { user: r#"{"role":"user","parts":["#, assistant: r#"{"role":"model","parts":["# };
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
        let messages = Encoded::new(prompt, target, |body| parts(body, target));
        let mut out = messages.open(&head(prompt, target), "contents");
        messages.close_as_turns(&mut out, &ROLES, |_| {});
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
        draft.finish = Some(match candidate["finishReason"].text() {
            "" if event["promptFeedback"]["blockReason"].is_string() => Finish::Refusal,
            "" | "FINISH_REASON_UNSPECIFIED" => return Ok(Flow::More),
            "STOP" => Finish::Complete,
            "MAX_TOKENS" | "CONTINUATION" => Finish::MaxTokens,
            reason @ ("MALFORMED_FUNCTION_CALL"
            | "MALFORMED_RESPONSE"
            | "UNEXPECTED_TOOL_CALL"
            | "TOO_MANY_TOOL_CALLS"
            | "MISSING_THOUGHT_SIGNATURE"
            | "OTHER") => {
                return Err(transient(format!("the server gave up on the reply: {reason}")));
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
            let mut spec = json!({"name": tool.name, "description": tool.description});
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
    }
    head
}

fn parts(body: &Body, target: &Target) -> Vec<Value> {
    match body {
        Body::User(blocks) => {
            let part = |item: &Item| inline(item).unwrap_or_else(|| json!({"text": item.text()}));
            content::items(blocks).iter().map(part).collect()
        }
        Body::Assistant(parts) => {
            // Of parallel calls only the first is signed.
            let mut stand_in = (!is_before_3(target)).then(|| json!(NO_SIGNATURE));
            let shown = content::shown(parts).filter_map(|part| match part {
                Part::Text(text) => Some(json!({"text": text})),
                Part::Call(call) => {
                    let function = json!({"id": call_id(&call.id), "name": content::legal_name(&call.name), "args": call.input});
                    let mut part = json!({"functionCall": function});
                    if let Some(signature) = target.own(&call.seal).cloned().or(stand_in.take()) {
                        part["thoughtSignature"] = signature;
                    }
                    Some(part)
                }
                _ => None,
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
        "name": content::legal_name(&result.name),
        "response": {field: content::joined(&items)},
    });
    if !media.is_empty() {
        response["parts"] = media.into();
    }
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
        draft.label(index, call["id"].text(), call["name"].text());
        if !call["args"].is_null() {
            draft.append(index, &call["args"].to_string());
        }
        draft.sign(index, part["thoughtSignature"].text());
    } else if !part["text"].text().is_empty() {
        let index = draft.tail(if part["thought"] == true { Kind::Thinking } else { Kind::Text });
        draft.append(index, part["text"].text());
    }
}
