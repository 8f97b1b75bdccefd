//! Turns what a provider says went wrong into what the harness can do about it.

mod kind;
pub(crate) mod wait;

use reinsman_protocol::{HttpAnswer, Lenient, ModelError, ModelErrorKind as Kind};
use reqwest::header::HeaderMap;
use serde_json::Value;

use crate::json;

const MAX_MESSAGE_CHARS: usize = 2000;

pub(crate) fn rejected(message: impl Into<String>) -> ModelError {
    ModelError::new(Kind::Rejected, message)
}

pub(crate) fn transient(message: impl Into<String>) -> ModelError {
    ModelError::new(Kind::Transient, message)
}

pub(crate) fn no_api(message: impl Into<String>) -> ModelError {
    let mut error = transient(message);
    error.answer = HttpAnswer::NoApi;
    error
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
    error.retry_after = wait::in_headers(headers).or(error.retry_after);
    error.is_final |= headers.get("x-should-retry").is_some_and(|advice| advice == "false");
    error
}

/// An error inside a stream that began well.
pub(crate) fn from_event(event: &Value) -> ModelError {
    classify(None, event)
}

fn classify(status: Option<u16>, body: &Value) -> ModelError {
    let outer = error_in(body);
    let upstream = upstream(outer);
    let (error, message) = match &upstream {
        Some(inner) => (error_in(inner), format!("{}: {}", message(outer), message(error_in(inner)))),
        None => (outer, message(outer)),
    };
    let codes = [&error["type"], &error["code"], &error["status"], &error["details"]["error_code"]];
    let said = format!("{} {message}", codes.map(Value::text).join(" ")).to_lowercase();
    let own_status = [&outer["code"], &outer["status_code"]].into_iter().find_map(|code| {
        code.as_u64()
            .or_else(|| code.text().parse().ok())?
            .try_into()
            .ok()
            .filter(|code| (400..600).contains(code))
    });
    // LiteLLM names its exception only when the failure came after it had checked its own keys.
    let is_passed_on = upstream.is_some() || message.starts_with("litellm.");
    // Gemini's status for it is 400.
    let is_bad_key = status == Some(401) || said.contains("api key not valid");
    let mut classified = ModelError::new(kind::of(status.or(own_status), error, &said), message);
    classified.answer = match status {
        _ if is_passed_on && (is_bad_key || status == Some(403)) => HttpAnswer::GatewayRefused,
        _ if is_bad_key => HttpAnswer::KeyRefused,
        Some(status) => HttpAnswer::Status(status),
        None => HttpAnswer::Other,
    };
    if matches!(classified.kind, Kind::RateLimited | Kind::Overloaded) {
        classified.retry_after = wait::in_body(error, &said);
        classified.is_final = wait::is_for_the_day(error, &said);
    }
    classified
}

fn error_in(body: &Value) -> &Value {
    let body = body.get(0).unwrap_or(body);
    body.get("error").filter(|error| !error.is_null()).unwrap_or(body)
}

/// What the provider behind OpenRouter said.
fn upstream(error: &Value) -> Option<Value> {
    match &error["metadata"]["raw"] {
        Value::Null => None,
        Value::String(text) => Some(json::parse(text.as_bytes()).unwrap_or_else(|| text.as_str().into())),
        parsed => Some(parsed.clone()),
    }
}

fn message(error: &Value) -> String {
    let places = [error, &error["message"], &error["Message"], &error["detail"]];
    places.into_iter().find_map(Value::as_str).map_or_else(|| error.to_string(), str::to_owned)
}

/// The places in its request that a refusal names, such as `messages.0.content.1`.
pub(crate) fn paths(body: &[u8]) -> Vec<String> {
    let body = json::parse(body).unwrap_or_default();
    let error = error_in(&body);
    let message = message(error_in(&body));
    let listed = error["details"]["paths"].items().iter().chain([&error["param"]]).map(Value::text);
    let is_path =
        |word: &&str| ["messages.", "messages[", "input["].iter().any(|start| word.starts_with(start));
    listed.chain(message.split([' ', ':', '\''])).filter(is_path).map(str::to_owned).collect()
}

/// A provider's words made fit for a log and a terminal: short, on one line, and without the keys it may echo.
pub(crate) fn sanitize<'a>(message: &str, secrets: impl IntoIterator<Item = &'a str>) -> String {
    // A placeholder such as `x` is no secret, and hiding it would garble the message.
    let secrets = secrets.into_iter().filter(|secret| secret.len() >= 6);
    let hidden = secrets.fold(message.to_owned(), |message, secret| message.replace(secret, "[key]"));
    hidden.chars().map(|c| if c.is_control() { ' ' } else { c }).take(MAX_MESSAGE_CHARS).collect()
}
