//! The spellings in which a secret may come back.

use std::fmt::Write;

use base64::prelude::*;
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};

use super::Rewriter;

const NOT_UNRESERVED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');

/// A shorter secret is in most replies by chance, and can be guessed anyway.
pub(crate) const MIN_SECRET: usize = 4;
/// Shorter pieces of base64 or hex would turn up by chance.
const MIN_ENCODED: usize = 10;

/// Collects what must not be in a reply.
#[derive(Default)]
pub(crate) struct Scrubber(Vec<(Vec<u8>, Vec<u8>)>);

impl Scrubber {
    pub(crate) fn replace(&mut self, secret: &str, placeholder: &str) {
        for spelling in spellings(secret) {
            self.exactly(spelling.as_bytes(), placeholder.as_bytes());
        }
    }

    /// For a secret with no placeholder. The length stays, because git's packets state theirs.
    pub(crate) fn mask(&mut self, secret: &str) {
        for spelling in spellings(secret) {
            self.exactly(spelling.as_bytes(), &vec![b'*'; spelling.len()]);
        }
    }

    pub(crate) fn exactly(&mut self, text: &[u8], replacement: &[u8]) {
        if !text.is_empty() && self.0.iter().all(|(known, _)| known != text) {
            self.0.push((text.to_vec(), replacement.to_vec()));
        }
    }

    pub(crate) fn build(self) -> Rewriter {
        Rewriter::new(self.0)
    }
}

fn spellings(secret: &str) -> Vec<String> {
    let json = json_escaped(secret);
    let percent = percent_encoded(secret);
    let html = secret.replace('&', "&amp;").replace('<', "&lt;").replace('>', "&gt;").replace('"', "&quot;");
    let mut all = vec![
        secret.to_owned(),
        // HTTP parsers trim header values.
        secret.trim().to_owned(),
        // JSON as Python, Go and PHP write it, and inside other JSON.
        unicode_escaped(&json, |c| !c.is_ascii()),
        unicode_escaped(&json, |c| "<>&".contains(c)),
        unicode_escaped(&json, |c| !c.is_ascii()).replace('/', "\\/"),
        json_escaped(&json),
        json,
        percent.replace("%2F", "/"),
        percent.replace("%20", "+"),
        url::form_urlencoded::byte_serialize(secret.as_bytes()).collect(),
        percent,
        html.replace('\'', "&#x27;"),
        html.replace('\'', "&#39;"),
    ];
    let mut encoded = vec![secret.bytes().map(|byte| format!("{byte:02x}")).collect()];
    // Within longer base64, such as a Basic header with any user name, the secret starts at one of three offsets.
    for offset in 0..3 {
        let shifted = [&[0; 2][..offset], secret.as_bytes()].concat();
        let start = (offset * 8).div_ceil(6);
        let end = shifted.len() * 8 / 6;
        for alphabet in [BASE64_STANDARD, BASE64_URL_SAFE] {
            encoded.extend(alphabet.encode(&shifted).get(start..end).map(str::to_owned));
        }
    }
    all.extend(encoded.into_iter().filter(|text: &String| text.len() >= MIN_ENCODED));
    all.retain(|text| text.len() >= MIN_SECRET);
    all
}

pub(super) fn json_escaped(text: &str) -> String {
    let quoted = serde_json::Value::from(text).to_string();
    quoted[1..quoted.len() - 1].to_owned()
}

pub(super) fn percent_encoded(text: &str) -> String {
    utf8_percent_encode(text, NOT_UNRESERVED).to_string()
}

fn unicode_escaped(json: &str, is_escaped: fn(char) -> bool) -> String {
    let mut escaped = String::new();
    for c in json.chars() {
        if !is_escaped(c) {
            escaped.push(c);
            continue;
        }
        for unit in c.encode_utf16(&mut [0; 2]) {
            write!(escaped, "\\u{unit:04x}").expect("a string takes any text");
        }
    }
    escaped
}
