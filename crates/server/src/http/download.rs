//! A blob as a response.

use axum::{
    body::Body,
    http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE, HeaderName, X_CONTENT_TYPE_OPTIONS},
    response::{IntoResponse, Response},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reinsman_store::{Blob, Blobs};
use tokio_util::io::ReaderStream;

use super::Result;

const CHUNK_BYTES: usize = 256 * 1024;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub(crate) async fn download(blobs: &Blobs, blob: Blob, path: &str, mime_type: &str) -> Result<Response> {
    let content = ReaderStream::with_capacity(blobs.open(blob.id).await?, CHUNK_BYTES);
    let length = [(CONTENT_LENGTH, blob.size.to_string())];
    Ok((attachment(path, mime_type), length, Body::from_stream(content)).into_response())
}

/// An agent chose the name and the content, so a browser must save it and never show it.
pub(crate) fn attachment(path: &str, mime_type: &str) -> [(HeaderName, String); 3] {
    let name = utf8_percent_encode(path.rsplit('/').next().unwrap_or(path), ESCAPED);
    [
        (CONTENT_TYPE, mime_type.to_owned()),
        (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
        (X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
    ]
}
