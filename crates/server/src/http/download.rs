//! A file as a reply.

use axum::{
    body::Body,
    http::header::{CONTENT_DISPOSITION, CONTENT_LENGTH, CONTENT_TYPE, X_CONTENT_TYPE_OPTIONS},
    response::{IntoResponse, Response},
};
use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use reinsman_store::{Blob, Blobs};
use schemars::{Schema, SchemaGenerator, json_schema};
use tokio_util::io::ReaderStream;

use super::{Content, Result};

const CHUNK_BYTES: usize = 256 * 1024;
const ESCAPED: &AsciiSet = &NON_ALPHANUMERIC.remove(b'.').remove(b'-').remove(b'_');

pub(crate) struct Download(Response);

impl Download {
    /// An agent chose the name and the content, so a browser must save it and never show it.
    pub(crate) fn new(path: &str, mime_type: &str, content: Body) -> Self {
        let name = utf8_percent_encode(path.rsplit('/').next().unwrap_or(path), ESCAPED);
        let headers = [
            (CONTENT_TYPE, mime_type.to_owned()),
            (CONTENT_DISPOSITION, format!("attachment; filename*=UTF-8''{name}")),
            (X_CONTENT_TYPE_OPTIONS, "nosniff".into()),
        ];
        Self((headers, content).into_response())
    }

    pub(crate) async fn of_blob(blobs: &Blobs, blob: Blob, path: &str, mime_type: &str) -> Result<Self> {
        let content = ReaderStream::with_capacity(blobs.open(blob.id).await?, CHUNK_BYTES);
        let mut download = Self::new(path, mime_type, Body::from_stream(content));
        download.0.headers_mut().insert(CONTENT_LENGTH, blob.size.into());
        Ok(download)
    }
}

impl super::Reply for Download {
    const CONTENT: Content = Content { media_type: "*/*", schema: binary_schema };

    fn into_response(self) -> Response {
        self.0
    }
}

pub(super) fn binary_schema(_: &mut SchemaGenerator) -> Schema {
    json_schema!({ "type": "string", "format": "binary" })
}
