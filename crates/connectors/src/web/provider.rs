//! Searches through a model provider's own tool, in one request beside the conversation.

use std::time::Duration;

use http::{Method, header, request::Builder};
use reinsman_protocol::{Lenient, Object, Region, ToolOutput, Usage, WebOptions, abridged};
use serde_json::{Value, json};

use super::search::{ask, query, render};
use crate::{Http, content::excerpt, net};

const TIME: Duration = Duration::from_secs(120);
const MAX_SEARCHES: u64 = 3;
const MAX_OUTPUT_TOKENS: u64 = 4096;
const MAX_SUMMARY_BYTES: usize = 16 * 1024;
const INSTRUCTIONS: &str = "Search the web for the user's query. Report briefly what the results say, and \
                            which page says it. Report only what you found.";

/// Searches with Anthropic's `web_search` server tool. Returns the tokens and the searches to be paid for too.
///
/// `base_url` is without `/v1`, as in `ANTHROPIC_BASE_URL`.
pub async fn web_search_anthropic(
    http: &dyn Http,
    base_url: &str,
    api_key: &str,
    model: &str,
    region: Option<Region>,
    options: &WebOptions,
    input: &Object,
) -> (ToolOutput, Usage, u64) {
    // It takes one list or the other. With both, its summary could draw on a blocked page.
    let is_exact = options.allowed_domains.is_none() || options.blocked_domains.is_none();
    let tool = without_nulls(json!({
        "type": "web_search_20250305",
        "name": "web_search",
        "max_uses": MAX_SEARCHES,
        "allowed_domains": options.allowed_domains,
        "blocked_domains": options.blocked_domains.as_ref().filter(|_| is_exact),
        "user_location": options.user_location,
    }));
    let request =
        post(base_url, "/v1/messages", "x-api-key", api_key).header("anthropic-version", "2023-06-01");
    let body = |query: &str| {
        without_nulls(json!({
            "model": model,
            "inference_geo": region,
            "max_tokens": MAX_OUTPUT_TOKENS,
            "system": INSTRUCTIONS,
            "messages": [{ "role": "user", "content": query }],
            "tools": [tool],
        }))
    };
    let reply = match send(http, request, api_key, input, body).await {
        Ok(reply) => reply,
        Err(error) => return (ToolOutput::error(error), Usage::default(), 0),
    };
    let count = |pointer| reply["usage"].pointer(pointer).map_or(0, Value::count);
    let usage = Usage::new(count("/input_tokens"), count("/output_tokens"))
        .with_cache(count("/cache_creation_input_tokens"), count("/cache_read_input_tokens"));
    let results = || of_type(&reply["content"], "web_search_tool_result").map(|block| &block["content"]);
    let output = if results().any(Value::is_array) {
        render(
            options,
            &summary(of_type(&reply["content"], "text").filter(|_| is_exact)),
            results().flat_map(Value::items),
        )
    } else {
        failure(results().find_map(|error| error["error_code"].as_str()))
    };
    (output, usage, count("/server_tool_use/web_search_requests"))
}

/// The same with the `web_search` tool of OpenAI's Responses API.
///
/// `base_url` ends in `/v1`, as in `OPENAI_BASE_URL`.
pub async fn web_search_openai(
    http: &dyn Http,
    base_url: &str,
    api_key: &str,
    model: &str,
    options: &WebOptions,
    input: &Object,
) -> (ToolOutput, Usage, u64) {
    // It filters by host alone, and cannot block. Its summary could then draw on an excluded page.
    let hosts = options
        .allowed_domains
        .as_ref()
        .map(|domains| domains.iter().filter_map(|domain| domain.split('/').next()).collect::<Vec<_>>());
    let is_exact = options.blocked_domains.is_none()
        && !options.allowed_domains.iter().flatten().any(|it| it.contains('/'));
    let tool = without_nulls(json!({
        "type": "web_search",
        "filters": hosts.map(|hosts| json!({ "allowed_domains": hosts })),
        // Left out, the location would be the United States.
        "user_location": options.user_location.clone().unwrap_or(json!({ "type": "approximate" })),
    }));
    let request = post(base_url, "/responses", "authorization", &format!("Bearer {api_key}"));
    let body = |query: &str| {
        json!({
            "model": model,
            "max_output_tokens": MAX_OUTPUT_TOKENS,
            "max_tool_calls": MAX_SEARCHES,
            "instructions": INSTRUCTIONS,
            "input": query,
            "tools": [tool],
            "tool_choice": "required",
            "include": ["web_search_call.action.sources"],
            "store": false,
        })
    };
    let reply = match send(http, request, api_key, input, body).await {
        Ok(reply) => reply,
        Err(error) => return (ToolOutput::error(error), Usage::default(), 0),
    };
    let count = |pointer| reply["usage"].pointer(pointer).map_or(0, Value::count);
    let cached = count("/input_tokens_details/cached_tokens");
    let usage = Usage::new(count("/input_tokens").saturating_sub(cached), count("/output_tokens"))
        .with_cache(0, cached);
    let calls = || of_type(&reply["output"], "web_search_call").filter(|call| call["status"] == "completed");
    let texts = || of_type(&reply["output"], "message").flat_map(|it| of_type(&it["content"], "output_text"));
    let cited = texts().flat_map(|text| of_type(&text["annotations"], "url_citation"));
    let hits = cited.chain(calls().flat_map(|call| call["action"]["sources"].items()));
    let output = match calls().next() {
        Some(_) => render(options, &summary(texts().filter(|_| is_exact)), hits),
        None => failure(reply["error"]["code"].as_str()),
    };
    (output, usage, calls().filter(|call| call["action"]["type"] == "search").count() as u64)
}

fn post(base_url: &str, path: &str, key_header: &str, key: &str) -> Builder {
    let request = net::request(Method::POST, &format!("{}{path}", base_url.trim_end_matches('/')));
    request.header(header::CONTENT_TYPE, "application/json").header(key_header, key)
}

async fn send(
    http: &dyn Http,
    request: Builder,
    key: &str,
    input: &Object,
    body: impl FnOnce(&str) -> Value,
) -> Result<Value, String> {
    let body = body(query(input)?).to_string();
    ask(http, TIME, request.body(body.into()), key).await
}

/// Without a search, a model's text would be its own memory passed off as the web.
fn failure(code: Option<&str>) -> ToolOutput {
    ToolOutput::error(format!("{}: the provider made no search", excerpt(code.unwrap_or("unavailable"), 100)))
}

/// Its URLs are broken up: a query could dictate one, which would then pass for a result with `url_sources`.
fn summary<'a>(blocks: impl Iterator<Item = &'a Value>) -> String {
    let text = String::from_iter(blocks.filter_map(|block| block["text"].as_str()));
    abridged(&text.replace("://", ": "), MAX_SUMMARY_BYTES)
}

fn of_type<'a>(list: &'a Value, kind: &'a str) -> impl Iterator<Item = &'a Value> {
    list.items().iter().filter(move |item| item["type"] == kind)
}

fn without_nulls(mut object: Value) -> Value {
    if let Some(fields) = object.as_object_mut() {
        fields.retain(|_, value| !value.is_null());
    }
    object
}
