//! Takes secrets out of a reply. One that cannot be searched is withheld.

use http::{HeaderMap, HeaderValue, Response, StatusCode, header};
use hyper::{body::Body as _, ext::ReasonPhrase};

use super::{Rewriter, body};
use crate::{Body, Error, Result};

/// Asks for a reply that can be searched: not compressed, and not a range, which could hold half of a secret.
pub(crate) fn ask_for_whole_text(headers: &mut HeaderMap) {
    headers.insert(header::ACCEPT_ENCODING, HeaderValue::from_static("identity"));
    headers.remove(header::SEC_WEBSOCKET_EXTENSIONS);
    // Ranges in other units are how some APIs page their lists.
    if mentions_bytes(headers, header::RANGE) {
        headers.remove(header::RANGE);
        headers.remove(header::IF_RANGE);
    }
}

/// The reply, decompressed, with what `scrubber` finds replaced in its status line, headers and body.
pub(crate) fn scrub_reply(scrubber: &Rewriter, response: Response<Body>) -> Result<Response<Body>> {
    let (mut head, mut content) = response.into_parts();
    let is_range = mentions_bytes(&head.headers, header::CONTENT_RANGE)
        || !head.headers.contains_key(header::CONTENT_RANGE);
    if head.status == StatusCode::PARTIAL_CONTENT && is_range && !scrubber.is_empty() {
        return Err(withheld("it is a range of bytes"));
    }
    if !content.is_end_stream() {
        let codings = body::codings(&head.headers).ok_or_else(|| withheld("its encoding is unknown"))?;
        if !(codings.is_empty() && scrubber.is_empty()) {
            body::forget_framing(&mut head.headers);
            let text = body::decoded(body::chunks(content), &codings);
            content = body::body(body::rewritten(text, scrubber.clone(), |_| ()));
        }
    }
    if let Some(reason) = head.extensions.remove::<ReasonPhrase>()
        && let Ok(reason) = ReasonPhrase::try_from(scrubber.rewrite(reason.as_bytes()))
    {
        head.extensions.insert(reason);
    }
    let named = head.headers.keys().filter(|name| scrubber.finds_ignoring_case(name.as_ref()));
    for name in named.cloned().collect::<Vec<_>>() {
        head.headers.remove(name);
    }
    for (_, value) in head.headers.iter_mut().filter(|(name, _)| *name != header::CONTENT_LENGTH) {
        let scrubbed = HeaderValue::from_maybe_shared(scrubber.rewrite(value.as_bytes()));
        *value = scrubbed.map_err(|_| withheld("a header is malformed"))?;
    }
    Ok(Response::from_parts(head, content))
}

fn mentions_bytes(headers: &HeaderMap, name: header::HeaderName) -> bool {
    let mentions =
        |value: &HeaderValue| value.as_bytes().windows(5).any(|word| word.eq_ignore_ascii_case(b"bytes"));
    headers.get_all(name).iter().any(mentions)
}

pub(super) fn withheld(why: &str) -> Error {
    Error::Failed(format!("the reply cannot be checked for secrets, since {why}"))
}
