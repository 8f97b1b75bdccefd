//! Puts secrets into a sandbox's request. The URL is never touched, since hosts log it.

use std::io::{self, Seek};

use base64::prelude::*;
use bytes::Bytes;
use futures::{StreamExt, TryStreamExt, stream};
use http::{HeaderMap, HeaderValue, Request, Response, StatusCode, header, request::Parts};
use http_body_util::BodyExt;
use hyper::body::Body as _;
use tokio::io::AsyncWriteExt;
use tokio_util::io::StreamReader;

use super::{
    Rewriter, Scrubber, ask_for_whole_text,
    body::{self, Chunks},
    range::Range,
    scrub_reply,
    scrubber::{json_escaped, percent_encoded},
};
use crate::{
    Body, Error, Result,
    audit::Used,
    hosts::Target,
    secrets::{Bound, Variable, is_common_text},
};

/// Many servers insist on a `Content-Length`, and the new one is known only once the whole body has been seen.
/// So a body that came with one waits: in memory up to the first size, in a file up to the second.
const MAX_IN_MEMORY: u64 = 1 << 20;
const MAX_IN_FILE: u64 = 1 << 30;

/// What was done to a request, and so what must be done to its reply.
pub(crate) struct Swapped {
    /// Whether the request has a secret in it, or may come to have one as its body streams.
    pub has_secret: bool,
    pub scrubber: Rewriter,
    range: Option<Range>,
}

impl Swapped {
    pub(crate) fn scrub(&self, response: Response<Body>) -> Result<Response<Body>> {
        match self.range.filter(|_| response.status() == StatusCode::PARTIAL_CONTENT) {
            Some(range) => range.cut(&self.scrubber, response),
            None => scrub_reply(&self.scrubber, response),
        }
    }
}

/// The request as its host should get it.
pub(crate) async fn add_secrets(
    bound: &Bound,
    target: &Target,
    request: Request<Body>,
    used: &Used,
) -> Result<(Request<Body>, Swapped)> {
    let (mut head, mut content) = request.into_parts();
    let mut scrubber = bound.scrubber();
    let (range, condition) = (Range::of(&head), head.headers.get(header::IF_RANGE).cloned());
    ask_for_whole_text(&mut head.headers);
    let mut has_secret = swap_headers(&mut head.headers, &bound.variables, &mut scrubber, used)?;
    has_secret |= add_git_token(&mut head, bound, target, &mut scrubber, used);
    let variables: Vec<_> = bound.variables.iter().filter(|variable| variable.location.body).collect();
    if !variables.is_empty() && !content.is_end_stream() {
        let swapped = swap_body(&mut head.headers, content, &variables, used).await;
        let swapped = swapped.map_err(|error| Error::failed("cannot read the request's body", &error))?;
        content = swapped.0;
        has_secret |= swapped.1;
    }
    for variable in bound.variables.iter().filter(|variable| has_secret && is_common_text(&variable.value)) {
        scrubber.replace(&variable.value, &variable.placeholder);
    }
    let scrubber = scrubber.build();
    if let Some(range) = range {
        head.headers.insert(header::RANGE, range.widened(&scrubber));
        head.headers.extend(condition.map(|condition| (header::IF_RANGE, condition)));
    }
    Ok((Request::from_parts(head, content), Swapped { has_secret, scrubber, range }))
}

/// This and the next two say whether they put a secret in.
fn swap_headers(
    headers: &mut HeaderMap,
    variables: &[Variable],
    scrubber: &mut Scrubber,
    used: &Used,
) -> Result<bool> {
    let variables: Vec<_> = variables.iter().filter(|variable| variable.location.header).collect();
    let (mut swapper, note) = swapper(&variables, str::to_owned, used);
    for (name, value) in headers.iter_mut().filter(|(name, _)| *name != header::HOST) {
        let mut swapped = swapper.push(Bytes::copy_from_slice(value.as_bytes()), true);
        if let Some((scheme, encoded)) = value.to_str().ok().and_then(|text| text.split_once(' '))
            && scheme.eq_ignore_ascii_case("basic")
            && let Ok(pair) = BASE64_STANDARD.decode(encoded.trim())
            && let real = swapper.push(pair.clone().into(), true)
            && real != pair
        {
            let real = BASE64_STANDARD.encode(real);
            scrubber.exactly(real.as_bytes(), encoded.trim().as_bytes());
            swapped = format!("{scheme} {real}").into();
        }
        *value = HeaderValue::from_maybe_shared(swapped).map_err(|_| {
            Error::Refused(format!(
                "the secret for the {name} header has a line break or control character in it"
            ))
        })?;
    }
    note(&swapper);
    Ok(swapper.matched().next().is_some())
}

fn add_git_token(
    head: &mut Parts,
    bound: &Bound,
    target: &Target,
    scrubber: &mut Scrubber,
    used: &Used,
) -> bool {
    // An LFS server may hand out a header of its own for each transfer. Gitea hands ours back, which we mask.
    let is_the_servers = |value: &HeaderValue| !value.as_bytes().windows(4).any(|part| part == b"****");
    if head.uri.path().contains("/info/lfs/")
        && head.headers.get(header::AUTHORIZATION).is_some_and(is_the_servers)
    {
        return false;
    }
    let owner =
        bound.repositories.iter().find(|(repository, _)| repository.owns(target, &head.method, &head.uri));
    let Some((repository, token)) = owner else { return false };
    let pair = BASE64_STANDARD.encode(format!("{}:{token}", repository.user));
    scrubber.exactly(pair.as_bytes(), &vec![b'*'; pair.len()]);
    let value = HeaderValue::try_from(format!("Basic {pair}")).expect("base64 is fit for a header");
    head.headers.insert(header::AUTHORIZATION, value);
    used.insert(repository.id.to_string());
    true
}

async fn swap_body(
    headers: &mut HeaderMap,
    content: Body,
    variables: &[&Variable],
    used: &Used,
) -> io::Result<(Body, bool)> {
    // A body that we cannot read keeps its placeholders, which is harmless.
    let Some(codings) = body::codings(headers) else { return Ok((content, false)) };
    let content_type = headers.get(header::CONTENT_TYPE).map(|value| value.as_bytes().to_ascii_lowercase());
    let content_type = String::from_utf8_lossy(&content_type.unwrap_or_default()).into_owned();
    let swapped = async |raw: Chunks| {
        let mut text = body::decoded(raw, &codings);
        let first = text.try_next().await?.unwrap_or_default();
        let (swapper, note) = swapper(variables, escape_for(&content_type, &first), used);
        io::Result::Ok(body::rewritten(stream::iter([Ok(first)]).chain(text).boxed(), swapper, note))
    };
    let Some(length) = content.size_hint().exact().filter(|&length| length <= MAX_IN_FILE) else {
        body::forget_framing(headers);
        headers.insert(header::TRANSFER_ENCODING, HeaderValue::from_static("chunked"));
        return Ok((body::body(swapped(body::chunks(content)).await?), true));
    };
    let held = Held::new(content, length).await?;
    // With no placeholder in it the body goes as it came, so that its checksums and signatures hold.
    if !has_placeholder(body::decoded(held.chunks()?, &codings), variables).await.unwrap_or(false) {
        return Ok((body::body(held.chunks()?), false));
    }
    let lengths = swapped(held.chunks()?).await?.map_ok(|chunk| chunk.len() as u64);
    let length = lengths.try_fold(0, async |sum, length| Ok(sum + length)).await?;
    body::forget_framing(headers);
    headers.insert(header::CONTENT_LENGTH, length.into());
    Ok((body::body(swapped(held.chunks()?).await?), true))
}

async fn has_placeholder(mut text: Chunks, variables: &[&Variable]) -> io::Result<bool> {
    let (mut finder, _) = swapper(variables, |_| String::new(), &Used::default());
    while let Some(chunk) = text.try_next().await? {
        finder.push(chunk, false);
    }
    Ok(finder.matched().next().is_some())
}

/// How a secret must be written in a body that starts with `first`.
fn escape_for(content_type: &str, first: &[u8]) -> fn(&str) -> String {
    let is_form = content_type.contains("x-www-form-urlencoded");
    // `curl -d` calls everything a form, and `fetch` calls every string plain text.
    let may_be_mislabelled = is_form || content_type.is_empty() || content_type.starts_with("text/plain");
    let looks_like_json = matches!(first.trim_ascii_start().first(), Some(b'{' | b'['));
    if content_type.contains("json") || may_be_mislabelled && looks_like_json {
        json_escaped
    } else if is_form {
        percent_encoded
    } else {
        str::to_owned
    }
}

/// A rewriter from placeholders to secrets, and a function that notes which of them it has found.
fn swapper(
    variables: &[&Variable],
    escape: fn(&str) -> String,
    used: &Used,
) -> (Rewriter, impl Fn(&Rewriter) + Send + use<>) {
    let pairs = variables
        .iter()
        .map(|variable| (variable.placeholder.clone().into(), escape(&variable.value).into()));
    let names = Vec::from_iter(variables.iter().map(|variable| variable.name.clone()));
    let used = used.clone();
    let note =
        move |swapper: &Rewriter| swapper.matched().for_each(|index| used.insert(names[index].clone()));
    (Rewriter::new(pairs.collect()), note)
}

/// A body as the sandbox sent it, so no secret reaches the disk.
enum Held {
    Memory(Bytes),
    File(std::fs::File),
}

impl Held {
    async fn new(content: Body, length: u64) -> io::Result<Self> {
        if length <= MAX_IN_MEMORY {
            return Ok(Self::Memory(content.collect().await?.to_bytes()));
        }
        let mut file = tokio::fs::File::from_std(tempfile::tempfile()?);
        tokio::io::copy_buf(&mut StreamReader::new(body::chunks(content)), &mut file).await?;
        file.flush().await?;
        Ok(Self::File(file.into_std().await))
    }

    /// Reads it from the start. Readers share a position, so each must be finished before the next is made.
    fn chunks(&self) -> io::Result<Chunks> {
        match self {
            Self::Memory(bytes) => Ok(stream::iter([Ok(bytes.clone())]).boxed()),
            Self::File(file) => {
                let mut file = file.try_clone()?;
                file.rewind()?;
                Ok(body::read(tokio::fs::File::from_std(file)))
            }
        }
    }
}
