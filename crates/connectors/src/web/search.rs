//! Searches through SearXNG, and what every search has in common.

use std::{collections::HashSet, time::Duration};

use bytes::Bytes;
use http::{Method, Request};
use reinsman_protocol::{Lenient, Object, ToolOutput, WebOptions};
use serde_json::Value;
use url::Url;

use super::{argument, is_allowed, within};
use crate::{Http, HttpError, content::excerpt, net};

const TIME: Duration = Duration::from_secs(30);
const MAX_QUERY_BYTES: usize = 2000;
const MAX_REPLY_BYTES: usize = 4 * 1024 * 1024;
const MAX_HITS: usize = 10;
/// Engines cut a longer query short, so more domains than this are only filtered afterwards.
const MAX_SITE_TERMS: usize = 8;

/// Searches for `input.query` on the SearXNG instance at `base_url`, which must allow the `json` format.
pub async fn web_search(http: &dyn Http, base_url: &str, options: &WebOptions, input: &Object) -> ToolOutput {
    search(http, base_url, options, input).await.unwrap_or_else(ToolOutput::error)
}

async fn search(
    http: &dyn Http,
    base_url: &str,
    options: &WebOptions,
    input: &Object,
) -> Result<ToolOutput, String> {
    let sites = options.allowed_domains.iter().filter(|domains| domains.len() <= MAX_SITE_TERMS).flatten();
    let sites = sites.map(|domain| format!("site:{domain}")).collect::<Vec<_>>().join(" OR ");
    let mut url = Url::parse(&format!("{}/search", base_url.trim_end_matches('/')))
        .map_err(|error| format!("unavailable: SearXNG's URL is not valid: {error}"))?;
    url.query_pairs_mut()
        .extend_pairs([("q", format!("{} {sites}", query(input)?).trim_end()), ("format", "json")]);
    let place = |key| options.user_location.as_ref()?.get(key)?.as_str();
    if let Some(country) = place("country") {
        // SearXNG takes a region only as part of a locale; `und` leaves the language open.
        url.query_pairs_mut().append_pair("language", &format!("und-{country}"));
    }
    let reply = ask(http, TIME, net::request(Method::GET, url.as_str()).body(Bytes::new()), "").await?;
    let results = reply["results"].as_array().ok_or("unavailable: SearXNG sent no list of results")?;
    if let Some(engines) =
        reply["unresponsive_engines"].as_array().filter(|it| results.is_empty() && !it.is_empty())
    {
        let engines = excerpt(&Value::from(engines.as_slice()).to_string(), 500);
        return Err(format!("unavailable: nothing was found, and these engines failed: {engines}"));
    }
    // It has no setting for the rest of a location, so the model is told, and can put it in a query.
    let near: Vec<_> = ["city", "region", "timezone"].into_iter().filter_map(place).collect();
    let note = if near.is_empty() { String::new() } else { format!("The user is near {}.", near.join(", ")) };
    Ok(render(options, &note, results.iter()))
}

pub(super) fn query(input: &Object) -> Result<&str, String> {
    match argument(input, "query") {
        None => Err("invalid_tool_input: \"query\" must be a string with something in it".into()),
        Some(query) if query.len() > MAX_QUERY_BYTES => {
            Err("query_too_long: the limit is 2,000 bytes".into())
        }
        Some(query) => Ok(query),
    }
}

pub(super) async fn ask(
    http: &dyn Http,
    time: Duration,
    request: http::Result<Request<Bytes>>,
    key: &str,
) -> Result<Value, String> {
    let reply = within(time, async {
        let (head, body) = http.send(request?).await?.into_parts();
        let body = without(key, net::read(body, MAX_REPLY_BYTES).await?);
        let json = serde_json::from_slice(&body).ok().filter(|_| head.status.is_success());
        json.ok_or_else(|| {
            HttpError::Failed(format!("the search answered {}", net::refusal(head.status, &body)))
        })
    });
    reply.await.map_err(|error| format!("unavailable: {error}"))
}

/// A refusal may quote the key. One as short as `x` is a placeholder, and hiding it would garble the reply.
fn without(key: &str, body: Bytes) -> Bytes {
    if key.len() < 6 { body } else { String::from_utf8_lossy(&body).replace(key, "[key]").into() }
}

/// Lists the `hits` that pass the filters, after `preface`. Each has a `url`, and perhaps a `title` and `content`.
pub(super) fn render<'a>(
    options: &WebOptions,
    preface: &str,
    hits: impl Iterator<Item = &'a Value>,
) -> ToolOutput {
    let mut seen = HashSet::new();
    let hits = hits
        .filter_map(|hit| Some((Url::parse(hit["url"].as_str().filter(|url| url.len() <= 2048)?).ok()?, hit)))
        .filter(|(url, _)| {
            url.scheme().starts_with("http") && is_allowed(options, url) && seen.insert(url.clone())
        });
    let mut entries: Vec<_> = (hits.take(MAX_HITS).zip(1..))
        .map(|((url, hit), number)| {
            let field = |key: &str, limit| excerpt(hit[key].text(), limit);
            let lines = [field("title", 300), url.into(), field("content", 1000)];
            format!("{number}. {}", lines.join("\n").trim())
        })
        .collect();
    if entries.is_empty() {
        entries.push("No results.".into());
    }
    ToolOutput::text(format!("{preface}\n\n{}", entries.join("\n\n")).trim_start())
}
