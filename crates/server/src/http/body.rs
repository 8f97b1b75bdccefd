//! A request's body, within limits of size and shape.

use std::{mem, time::Duration};

use axum::{
    body::{Body, BodyDataStream, Bytes, HttpBody},
    http::StatusCode,
};
use futures::StreamExt;
use reinsman_protocol::{JsonExcess, json_excess};
use serde_json::Value;

use super::{Argument, Content, Error, Incoming, Result, binary_schema};

const MAX_BYTES: usize = 32 << 20;
/// Half of what the store can read back, so that whatever wraps a value still fits.
const MAX_DEPTH: usize = 64;
/// A parsed value takes about a hundred bytes, however short its text.
const MAX_VALUES: usize = 1_000_000;
const MAX_SILENCE: Duration = Duration::from_secs(60);

/// A body that is too large to hold, so its handler reads it as it arrives.
pub(crate) struct JsonLines(pub(crate) Body);

impl Argument for JsonLines {
    const BODY: Option<Content> = Some(Content { media_type: "application/jsonl", schema: binary_schema });

    fn take(request: &mut Incoming) -> Result<Self> {
        Ok(Self(mem::take(&mut request.body)))
    }
}

pub(super) fn parse_json(bytes: &[u8]) -> Result<Value> {
    let json = bytes.strip_prefix("\u{feff}".as_bytes()).unwrap_or(bytes);
    check_shape(json)?;
    serde_json::from_slice(json)
        .map_err(|error| Error::invalid("body", format_args!("not valid JSON: {error}")))
}

pub(super) async fn read_body(body: Body) -> Result<Vec<u8>> {
    let declared = body.size_hint().lower();
    let mut chunks = body.into_data_stream();
    if declared > MAX_BYTES as u64 {
        return Err(too_large(MAX_BYTES));
    }
    let mut bytes = Vec::new();
    while let Some(chunk) = next_chunk(&mut chunks).await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_BYTES {
            return Err(too_large(MAX_BYTES));
        }
    }
    Ok(bytes)
}

pub(crate) async fn next_chunk(chunks: &mut BodyDataStream) -> Result<Option<Bytes>> {
    let silent = |_| Error::new(StatusCode::REQUEST_TIMEOUT, "body: the client stopped sending it");
    let chunk = tokio::time::timeout(MAX_SILENCE, chunks.next()).await.map_err(silent)?;
    chunk.transpose().map_err(|error| Error::invalid("body", error))
}

pub(crate) fn too_large(limit: usize) -> Error {
    Error::new(StatusCode::PAYLOAD_TOO_LARGE, format_args!("body: larger than {} MiB", limit >> 20))
}

/// Measures the text before anything is built from it.
fn check_shape(json: &[u8]) -> Result<()> {
    match json_excess(json, MAX_DEPTH, MAX_VALUES) {
        Some(JsonExcess::Depth) => {
            Err(Error::invalid("body", format_args!("nested more than {MAX_DEPTH} levels deep")))
        }
        Some(JsonExcess::Values) => {
            Err(Error::invalid("body", format_args!("holds more than {MAX_VALUES} values")))
        }
        None => Ok(()),
    }
}
