//! A request's body, within limits of size and shape.

use std::{io, mem, time::Duration};

use axum::{
    body::{Body, BodyDataStream, Bytes, HttpBody},
    http::StatusCode,
};
use futures::StreamExt;
use reinsman_protocol::{JsonExcess, json_excess};
use serde_json::Value;
use tokio::io::{AsyncSeekExt, AsyncWrite, AsyncWriteExt};

use super::{Argument, Content, Error, Incoming, Result, binary_schema};

const MAX_BYTES: usize = 32 << 20;
/// Half of what the store can read back, so that whatever wraps a value still fits.
const MAX_DEPTH: usize = 64;
/// A parsed value takes about a hundred bytes, however short its text.
const MAX_VALUES: usize = 1_000_000;
const MAX_SILENCE: Duration = Duration::from_secs(60);

/// A body that is too large to hold, so its handler reads it as it arrives.
pub(crate) struct JsonLines(Body);

impl JsonLines {
    pub(crate) async fn into_temporary_file(self, limit: usize) -> Result<std::fs::File> {
        let mut file = tokio::fs::File::from_std(tempfile::tempfile().map_err(not_kept)?);
        copy_body(self.0, limit, &mut file).await?;
        file.rewind().await.map_err(not_kept)?;
        Ok(file.into_std().await)
    }
}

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
    let mut bytes = Vec::new();
    copy_body(body, MAX_BYTES, &mut bytes).await?;
    Ok(bytes)
}

async fn copy_body(body: Body, limit: usize, to: &mut (impl AsyncWrite + Unpin)) -> Result<()> {
    if body.size_hint().lower() > limit as u64 {
        return Err(too_large(limit));
    }
    let mut chunks = body.into_data_stream();
    let mut room = limit;
    while let Some(chunk) = next_chunk(&mut chunks).await? {
        room = room.checked_sub(chunk.len()).ok_or_else(|| too_large(limit))?;
        to.write_all(&chunk).await.map_err(not_kept)?;
    }
    to.flush().await.map_err(not_kept)
}

fn not_kept(error: io::Error) -> Error {
    Error::new(StatusCode::INTERNAL_SERVER_ERROR, format!("server: {error}"))
}

pub(super) async fn next_chunk(chunks: &mut BodyDataStream) -> Result<Option<Bytes>> {
    let silent = |_| Error::new(StatusCode::REQUEST_TIMEOUT, "body: the client stopped sending it");
    let chunk = tokio::time::timeout(MAX_SILENCE, chunks.next()).await.map_err(silent)?;
    chunk.transpose().map_err(|error| Error::invalid("body", error))
}

pub(super) fn too_large(limit: usize) -> Error {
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
