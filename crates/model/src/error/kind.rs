//! The cause of a refusal, read from its status, its codes, its numbers and its words.

use reinsman_protocol::ModelErrorKind as Kind;
use serde_json::Value;

/// `said` is the error's codes and message, in lower case. An error inside a stream may have no status.
pub(super) fn of(status: Option<u16>, error: &Value, said: &str) -> Kind {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    let is_about_request = status.is_none_or(|status| matches!(status, 400 | 415 | 422));
    // Order matters: a malformed call is quoted, a throttle may speak of too many tokens, and an empty account
    // may answer 429 or 400.
    if says(MALFORMED_CALL) {
        Kind::MalformedCall
    } else if status == Some(402) || says(BILLING) {
        Kind::Billing
    } else if says(&["request too large for"]) {
        // It alone is over a minute's allowance, so waiting cannot help.
        Kind::TooLong { window: None }
    } else if status == Some(429) || status != Some(413) && says(THROTTLED) {
        Kind::RateLimited
    } else if says(TOO_LONG) || error["n_ctx"].is_u64() || is_about_request && counts_too_many_tokens(said) {
        Kind::TooLong { window: error["n_ctx"].as_u64().or_else(|| window(said)) }
    } else if matches!(status, Some(503 | 529)) || says(&["overloaded", "serviceunavailable"]) {
        Kind::Overloaded
    } else if (is_about_request || status == Some(404)) && says(REASONING) && !says(AWS_SIGNATURE) {
        Kind::ReasoningRejected
    } else if says(NO_MEDIA) || is_about_request && says(MEDIA) {
        Kind::MediaRejected
    } else {
        match status {
            Some(413) => Kind::TooLong { window: None },
            Some(408 | 409 | 424 | 499..) => Kind::Transient,
            _ if !is_about_request || says(REJECTED) || says(AWS_SIGNATURE) => Kind::Rejected,
            None if !says(&["invalid_request", "validation"]) => Kind::Transient,
            _ => Kind::Invalid,
        }
    }
}

const MALFORMED_CALL: &[&str] = &[
    "tool_use_failed",
    "output_parse_failed",
    "malformed_function_call",
    "invalid sequence as part of tooluse",
    "error parsing tool call",
    "failed to parse tool call",
    "failed to parse input at pos",
    "produced output that does not match the expected",
];
const BILLING: &[&str] = &[
    "billing_error",
    "billing_hard_limit",
    "billing_not_active",
    "insufficient_quota",
    "insufficient balance",
    "insufficient credits",
    "credit balance",
    "credits are depleted",
    "api usage limits",
    "budget_exceeded",
    "budget has been exceeded",
    "spend_limit",
    "spend limit",
    "spending limit",
    "spending cap",
    "key limit exceeded",
];
const THROTTLED: &[&str] = &["rate_limit", "throttling", "resource_exhausted"];
const TOO_LONG: &[&str] = &[
    "context_length_exceeded",
    "context_window_exceeded",
    "contextwindowexceeded",
    "exceed_context_size",
    "request_too_large",
    "request_body_too_large",
    "request_json_values_limit_exceeded",
    "prompt is too long",
    "prompt too long",
    "input is too long",
    "input too long",
    "exceed context limit",
    "maximum context length",
    "maximum context limit",
    "maximum model length",
    "maximum prompt length",
    "maximum input length",
    "context length is only",
    "the model's context length",
    "exceeds the context",
    "exceeds the available context",
    "context size has been exceeded",
    "exceeds the maximum number of tokens",
    "too many total text bytes",
    "reduce the length of the messages",
    "while limit is",
];
const REASONING: &[&str] = &[
    "signature",
    "encrypted",
    "thinking block",
    "`thinking` block",
    "redacted_thinking",
    "different conversation",
    "type 'reasoning'",
    "'reasoning' item",
    "item with id 'rs_",
    "reasoning_content",
    "reasoning_details",
    "reasoning details",
];
const AWS_SIGNATURE: &[&str] =
    &["invalidsignatureexception", "incompletesignature", "request signature", "signature expired"];
/// llama.cpp says these with a 500.
const NO_MEDIA: &[&str] = &["image input is not supported", "unsupported content[].type"];
const MEDIA: &[&str] = &[
    "image",
    "pdf",
    ".document",
    "document.",
    "document has",
    "media_type",
    "media_processing_failed",
    "media_download_failed",
    "mime type",
    "multimodal",
    "file_data",
];
/// Causes that a shorter prompt cannot mend.
const REJECTED: &[&str] = &[
    "api key",
    "authentication",
    "permission",
    "not_found",
    "model identifier",
    "invalid model",
    "invalid_prompt",
    "content_policy",
    "content policy",
    "usage polic",
    "management policy",
    "content_filter",
];

/// Whether it sets a count of the prompt's tokens against a limit, in whatever words.
fn counts_too_many_tokens(said: &str) -> bool {
    let says = |phrases: &[&str]| phrases.iter().any(|phrase| said.contains(phrase));
    let is_of_reply = says(&["max_tokens", "max_completion_tokens", "output tokens"]) && !says(&["context"]);
    says(&["token"])
        && says(&["prompt", "input", "context", "conversation", "sequence"])
        && says(&["exceed", "too ", "limit", "maximum", "at most", "more than", "greater", "must be <"])
        && !is_of_reply
        && large_numbers(said).len() >= 2
}

/// Those that stand by themselves, unlike a date in a model's name.
fn large_numbers(said: &str) -> Vec<u64> {
    let words = said.split(|c: char| !c.is_alphanumeric() && !"-_,".contains(c));
    words.filter_map(|word| word.replace(',', "").parse().ok()).filter(|number| *number >= 1000).collect()
}

/// The limit that a refusal names: the first number after a known phrase, or else the smaller of two counts.
fn window(said: &str) -> Option<u64> {
    const LEADS: &[&str] = &[
        " > ",
        "context length is",
        "model's context length",
        "model length of",
        "prompt length is",
        "input length is",
        "configured limit of",
        "tokens allowed",
        "available context size",
        "limit is",
    ];
    if said.contains("bytes") {
        return None;
    }
    let named = LEADS.iter().find_map(|lead| {
        let rest = said.split_once(lead)?.1;
        let digits = &rest[rest.find(|c: char| c.is_ascii_digit()).filter(|start| *start < 8)?..];
        let number = digits.split(|c: char| !c.is_ascii_digit() && c != ',').next()?;
        number.replace(',', "").parse().ok().filter(|tokens| *tokens > 0)
    });
    named.or_else(|| match large_numbers(said)[..] {
        // With the reply's tokens among them, either could be the limit.
        [one, other] if said.contains("token") && !said.contains("_tokens") => Some(one.min(other)),
        _ => None,
    })
}
