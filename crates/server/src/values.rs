//! Values that the requests of several resources have.

use reinsman_request::{Text, checked_texts};
use url::Url;

checked_texts! {
    pub(crate) HttpUrl(|url| url.len() <= 2048 && is_http_url(url), "an http or https URL of at most 2048 bytes");
}

pub(crate) fn is_http_url(text: &str) -> bool {
    Url::parse(text).is_ok_and(|url| matches!(url.scheme(), "http" | "https"))
}

/// Whether `name` has 1 to `longest` letters, digits, `_` or `-`.
pub(crate) fn is_identifier(name: &str, longest: usize) -> bool {
    (1..=longest).contains(&name.len()) && name.chars().all(|c| c.is_ascii_alphanumeric() || "_-".contains(c))
}

pub(crate) fn optional_text<const MIN: usize, const MAX: usize>(
    text: Option<Text<MIN, MAX>>,
) -> Option<String> {
    text.map(|text| text.0)
}

/// For text that an empty string clears, as null does.
pub(crate) fn non_empty_text<const MAX: usize>(text: Option<Text<0, MAX>>) -> Option<String> {
    optional_text(text).filter(|text| !text.is_empty())
}
