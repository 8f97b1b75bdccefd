//! How long a provider asks to be left alone.

use std::time::Duration;

use reinsman_protocol::{Lenient, Timestamp, retry_after};
use reqwest::header::HeaderMap;
use serde_json::Value;

pub(crate) fn in_headers(headers: &HeaderMap) -> Option<Duration> {
    let header = |name| headers.get(name)?.to_str().ok();
    header("retry-after-ms").and_then(|millis| seconds(millis, 1000.0)).or_else(|| {
        retry_after(header("retry-after").or_else(|| header("llm_provider-retry-after"))?, Timestamp::now())
    })
}

/// When the spent allowances of a `RateLimit` header, such as `"api";r=0;t=55`, are all renewed.
pub(crate) fn until_renewal(headers: &HeaderMap) -> Option<Duration> {
    let allowances =
        headers.get_all("ratelimit").iter().flat_map(|value| value.to_str()).flat_map(|it| it.split(','));
    let wait = |allowance: &str| {
        let field = |name| allowance.split(';').find_map(|field| field.trim().strip_prefix(name));
        seconds(field("t=").filter(|_| field("r=") == Some("0"))?, 1.0)
    };
    allowances.filter_map(wait).max()
}

/// Gemini has a field for it. Others write "try again in 2h13m5.5s" or "in 20 seconds".
pub(super) fn in_body(error: &Value, said: &str) -> Option<Duration> {
    let mut details = error["details"].items().iter();
    details.find_map(|detail| seconds(detail["retryDelay"].text().strip_suffix('s')?, 1.0)).or_else(|| {
        let (_, rest) =
            ["try again in ", "retry in ", "retry after "].iter().find_map(|lead| said.split_once(lead))?;
        let words = Vec::from_iter(rest.split_whitespace().take(2));
        (1..=words.len()).find_map(|count| {
            let wait: jiff::SignedDuration =
                words[..count].concat().trim_end_matches(['.', ',']).parse().ok()?;
            wait.try_into().ok()
        })
    })
}

/// Whether a day's allowance is spent. Gemini names a delay of seconds even then.
pub(super) fn is_for_the_day(error: &Value, said: &str) -> bool {
    let mut violations = error["details"].items().iter().flat_map(|detail| detail["violations"].items());
    violations.any(|violation| violation["quotaId"].text().contains("PerDay"))
        || ["per day", "per-day"].iter().any(|words| said.contains(words)) && in_body(error, said).is_none()
}

fn seconds(text: &str, units_a_second: f64) -> Option<Duration> {
    Duration::try_from_secs_f64(text.trim().parse::<f64>().ok()? / units_a_second).ok()
}
