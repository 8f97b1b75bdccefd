//! Turns what a provider says went wrong into what the harness can do about it.

use std::time::{Duration, SystemTime};

use reinsman_protocol::{ModelError, ModelErrorKind as Kind};
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::json::{self, Lenient};

const MAX_MESSAGE_CHARS: usize = 2000;

pub(crate) fn rejected(message: impl Into<String>) -> ModelError {
    ModelError::new(Kind::Rejected, message)
}

pub(crate) fn transient(message: impl Into<String>) -> ModelError {
    ModelError::new(Kind::Transient, message)
}

/// The innermost cause, which is the one that says what happened.
pub(crate) fn cause(error: reqwest::Error) -> String {
    let error = error.without_url();
    let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
    causes.last().map(ToString::to_string).unwrap_or_default()
}

/// An answer with a status other than success.
pub(crate) fn from_response(status: u16, headers: &HeaderMap, body: &[u8]) -> ModelError {
    let mut body = json::parse(body).unwrap_or_else(|| String::from_utf8_lossy(body).into());
    if let (Some(fields), Some(kind)) = (body.as_object_mut(), headers.get("x-amzn-errortype")) {
        fields.insert("type".into(), kind.to_str().unwrap_or_default().into());
    }
    let mut error = classify(Some(status), &body);
    error.message = format!("HTTP {status}: {}", error.message);
    error.retry_after = retry_after(headers).or(error.retry_after);
    error
}

/// An error inside a stream that began well.
pub(crate) fn from_event(event: &Value) -> ModelError {
    classify(None, event)
}

fn classify(status: Option<u16>, body: &Value) -> ModelError {
    let body = body.get(0).unwrap_or(body);
    let error = body.get("error").filter(|error| !error.is_null()).unwrap_or(body);
    let message = [error, &error["message"], &error["Message"], &error["detail"]]
        .into_iter()
        .find_map(Value::as_str)
        .map_or_else(|| error.to_string(), str::to_owned);
    let said =
        format!("{} {} {} {message}", error["type"].text(), error["code"].text(), error["status"].text());
    let said = said.to_lowercase();
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    let status =
        status.or(error["code"].as_u64().and_then(|code| code.try_into().ok()).filter(|code| *code >= 400));

    // Order matters: a throttle may speak of too many tokens, and an empty account may answer 429 or 400.
    let kind = if status == Some(402) || says(BILLING) {
        Kind::Billing
    } else if status == Some(429) || says(&["rate_limit", "throttling", "resource_exhausted"]) {
        Kind::RateLimited
    } else if says(TOO_LONG) {
        Kind::TooLong { window: error["n_ctx"].as_u64().or_else(|| window(&said)) }
    } else if matches!(status, Some(503 | 529)) || says(&["overloaded", "serviceunavailable"]) {
        Kind::Overloaded
    } else if says(NO_MEDIA) || status.is_none_or(|status| matches!(status, 400 | 415 | 422)) && says(MEDIA) {
        Kind::MediaRejected
    } else {
        match status {
            Some(413) => Kind::TooLong { window: None },
            Some(408 | 409 | 424 | 499..) => Kind::Transient,
            None if !says(REJECTED) => Kind::Transient,
            _ => Kind::Rejected,
        }
    };
    let mut classified = ModelError::new(kind, message);
    // Gemini names its delay in the body.
    classified.retry_after = error["details"]
        .items()
        .iter()
        .find_map(|detail| seconds(detail["retryDelay"].text().strip_suffix('s')?, 1.0));
    classified
}

const BILLING: &[&str] = &[
    "billing_error",
    "billing_hard_limit",
    "billing_not_active",
    "insufficient_quota",
    "credit balance",
    "credits are depleted",
    "specified api usage limits",
    "budget_exceeded",
];
const TOO_LONG: &[&str] = &[
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "exceed context limit",
    "context_length_exceeded",
    "maximum context length",
    "maximum model length",
    "maximum prompt length",
    "context length is only",
    "exceeds the context",
    "exceed_context_size",
    "exceeds the available context",
    "context size has been exceeded",
    "exceeds the maximum number of tokens",
    "contextwindowexceeded",
    "request_too_large",
];
/// llama.cpp says these with a 500.
const NO_MEDIA: &[&str] = &["image input is not supported", "unsupported content[].type"];
const MEDIA: &[&str] = &[
    "image",
    "pdf",
    ".document",
    "document.",
    "document has",
    "media_type",
    "mime type",
    "multimodal",
    "file_data",
];
const REJECTED: &[&str] = &[
    "invalid_request",
    "invalid_prompt",
    "authentication",
    "permission",
    "not_found",
    "validation",
    "policy",
];

/// The limit that a refusal names, which is the first number after one of these phrases.
fn window(said: &str) -> Option<u64> {
    const LEADS: &[&str] = &[
        " > ",
        "context length is",
        "model length of",
        "prompt length is",
        "configured limit of",
        "tokens allowed",
        "available context size",
    ];
    LEADS.iter().find_map(|lead| {
        let rest = said.split_once(lead)?.1;
        let digits = &rest[rest.find(|c: char| c.is_ascii_digit()).filter(|start| *start < 8)?..];
        let number = digits.split(|c: char| !c.is_ascii_digit() && c != ',').next()?;
        number.replace(',', "").parse().ok().filter(|tokens| *tokens > 0)
    })
}

/// Whether the request was refused for how it asked the model to reason, or for reasoning that it sent back.
pub(crate) fn is_about_reasoning(error: &ModelError) -> bool {
    let said = error.message.to_lowercase();
    error.kind == Kind::Rejected
        && ["HTTP 400", "HTTP 404", "HTTP 422"].iter().any(|status| error.message.contains(status))
        && ["thinking", "thought", "reasoning", "effort", "encrypted"].iter().any(|word| said.contains(word))
}

fn retry_after(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    header("retry-after-ms").and_then(|millis| seconds(millis, 1000.0)).or_else(|| {
        let text = header("retry-after")?;
        seconds(text, 1.0)
            .or_else(|| httpdate::parse_http_date(text).ok()?.duration_since(SystemTime::now()).ok())
    })
}

fn seconds(text: &str, units_a_second: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse::<f64>().ok()? / units_a_second).ok()
}

/// A provider's words made fit for a log and a terminal: short, on one line, and without the keys it may echo.
pub(crate) fn sanitize<'a>(message: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    // A placeholder such as `x` is no secret, and hiding it would garble the message.
    let secrets = secrets.into_iter().filter(|secret| secret.len() >= 6);
    let hidden = secrets.fold(message.to_owned(), |message, secret| message.replace(secret, "[key]"));
    hidden.chars().map(|c| if c.is_control() { ' ' } else { c }).take(MAX_MESSAGE_CHARS).collect()
}
