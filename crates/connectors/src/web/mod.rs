//! `web_fetch` and `web_search`.

mod fetch;
mod markdown;
mod provider;
mod search;

use std::time::Duration;

use reinsman_protocol::{Object, WebOptions};
use url::Url;

pub use fetch::{Fetched, web_fetch};
pub use provider::{web_search_anthropic, web_search_openai};
pub use search::web_search;

use crate::HttpError;

/// Narrows `allowed_domains` to what `domains` cover too. False if that leaves none.
pub fn narrow_domains(options: &mut WebOptions, domains: Vec<String>) -> bool {
    let within = |entries: &[String], others: &[String]| {
        let is_covered = |url: Url| others.iter().any(|other| covers(other, &url));
        Vec::from_iter(entries.iter().filter(|entry| url_of(entry).is_some_and(is_covered)).cloned())
    };
    let mut both = match &options.allowed_domains {
        Some(allowed) => [within(allowed, &domains), within(&domains, allowed)].concat(),
        None => domains,
    };
    both.sort();
    both.dedup();
    !options.allowed_domains.insert(both).is_empty()
}

/// Whether the domain filters let `url` through.
fn is_allowed(options: &WebOptions, url: &Url) -> bool {
    let is_in = |domains: &Vec<String>| domains.iter().any(|domain| covers(domain, url));
    options.allowed_domains.as_ref().is_none_or(is_in) && !options.blocked_domains.as_ref().is_some_and(is_in)
}

/// An entry covers its subdomains, and may narrow them to a path. It is read as a URL is, so that case,
/// other scripts and the spellings of an address all compare equal.
fn covers(entry: &str, url: &Url) -> bool {
    let Some(entry) = url_of(entry) else { return false };
    let [domain, host] = [&entry, url].map(|url| url.host_str().unwrap_or_default().trim_end_matches('.'));
    let beneath = url.path().strip_prefix(entry.path().trim_end_matches('/'));
    host.strip_suffix(domain).is_some_and(|sub| sub.is_empty() || sub.ends_with('.'))
        && beneath.is_some_and(|rest| rest.is_empty() || rest.starts_with('/'))
}

fn url_of(entry: &str) -> Option<Url> {
    Url::parse(&format!("http://{entry}")).ok()
}

fn argument<'a>(input: &'a Object, key: &str) -> Option<&'a str> {
    Some(input.get(key)?.as_str()?.trim()).filter(|text| !text.is_empty())
}

async fn within<T>(time: Duration, work: impl Future<Output = Result<T, HttpError>>) -> Result<T, HttpError> {
    let late =
        |_| HttpError::Failed(format!("there was no complete reply within {} seconds", time.as_secs()));
    tokio::time::timeout(time, work).await.map_err(late)?
}
