//! Ranges of bytes. One could hold half of a secret, so a wider one is fetched and scrubbed, and then cut.

use futures::{StreamExt, TryStreamExt};
use http::{HeaderValue, Method, Response, StatusCode, header, request::Parts};

use super::{
    Rewriter, body,
    reply::{scrub_reply, withheld},
};
use crate::{Body, Result, full};

/// The one range that a request asks for.
#[derive(Clone, Copy)]
pub(super) enum Range {
    /// The first and the last byte.
    Between(u64, u64),
    Last(u64),
}

impl Range {
    pub(super) fn of(request: &Parts) -> Option<Self> {
        let asked = request.headers.get(header::RANGE).filter(|_| request.method == Method::GET)?;
        match asked.to_str().ok()?.strip_prefix("bytes=")?.split_once('-')? {
            ("", count) => Some(Self::Last(count.parse().ok()?)),
            (first, "") => Some(Self::Between(first.parse().ok()?, u64::MAX)),
            (first, last) => Some(Self::Between(first.parse().ok()?, last.parse().ok()?)),
        }
    }

    pub(super) fn widened(self, scrubber: &Rewriter) -> HeaderValue {
        let margin = scrubber.longest();
        let text = match self {
            Self::Last(count) => format!("bytes=-{}", count.saturating_add(margin)),
            Self::Between(first, last) => {
                let last =
                    last.checked_add(margin).filter(|last| *last < u64::MAX).map(|last| last.to_string());
                format!("bytes={}-{}", first.saturating_sub(margin), last.unwrap_or_default())
            }
        };
        value(text)
    }

    /// Takes the reply to the [widened](Self::widened) range. A secret is masked, so that no byte moves.
    pub(super) fn cut(self, scrubber: &Rewriter, mut response: Response<Body>) -> Result<Response<Body>> {
        let is_plain = body::codings(response.headers()).is_some_and(|codings| codings.is_empty());
        let other = || withheld("it is another range of bytes than was asked for");
        let [start, end, size] = content_range(&response).filter(|_| is_plain).ok_or_else(other)?;
        let (first, last) = match self {
            Self::Between(first, last) => (first, last),
            Self::Last(count) => (size.saturating_sub(count), u64::MAX),
        };
        if first >= size {
            let mut response = Response::new(full(""));
            *response.status_mut() = StatusCode::RANGE_NOT_SATISFIABLE;
            response.headers_mut().insert(header::CONTENT_RANGE, value(format!("bytes */{size}")));
            return Ok(response);
        }
        // A host may send less than it was asked for.
        let margin = scrubber.longest();
        let safe_end = if end >= size - 1 { Some(size - 1) } else { end.checked_sub(margin) };
        let last = safe_end.map(|safe| safe.min(last)).filter(|last| *last >= first);
        let last = last.filter(|_| start <= first.saturating_sub(margin)).ok_or_else(other)?;

        *response.status_mut() = StatusCode::OK;
        let (mut head, content) = scrub_reply(&scrubber.masking(), response)?.into_parts();
        head.status = StatusCode::PARTIAL_CONTENT;
        body::forget_framing(&mut head.headers);
        head.headers.insert(header::CONTENT_RANGE, value(format!("bytes {first}-{last}/{size}")));
        head.headers.insert(header::CONTENT_LENGTH, (last - first + 1).into());
        let mut position = start;
        let wanted = body::chunks(content).map_ok(move |chunk| {
            let within = |byte: u64| byte.saturating_sub(position).min(chunk.len() as u64) as usize;
            let part = chunk.slice(within(first)..within(last + 1));
            position += chunk.len() as u64;
            part
        });
        Ok(Response::from_parts(head, body::body(wanted.boxed())))
    }
}

/// The first byte, the last, and the size of the whole.
fn content_range(response: &Response<Body>) -> Option<[u64; 3]> {
    let text = response.headers().get(header::CONTENT_RANGE)?.to_str().ok()?.strip_prefix("bytes ")?;
    text.split(['-', '/']).map(|number| number.parse().ok()).collect::<Option<Vec<_>>>()?.try_into().ok()
}

fn value(text: String) -> HeaderValue {
    text.try_into().expect("digits are fit for a header")
}
