//! A `multipart/form-data` body, read as it arrives.

use std::sync::{
    Arc,
    atomic::{AtomicUsize, Ordering::Relaxed},
};

use axum::{
    body::{Bytes, HttpBody},
    extract::{FromRequest, Request},
    http::header::CONTENT_TYPE,
};
use futures::{TryStreamExt, stream};
use multer::Multipart;

use super::{
    Error, Result,
    body::{next_chunk, too_large},
};

/// The most that the parser may hold while it looks for the next part.
const MAX_UNPARSED: usize = 4 << 20;
const MAX_TEXT: usize = 4096;

/// A form whose parts hold at most `MAX_BYTES` together.
pub(crate) struct Form<const MAX_BYTES: usize> {
    parts: Multipart<'static>,
    unparsed: Arc<AtomicUsize>,
    read: usize,
}

/// One part. It must be dropped before the next is asked for.
pub(crate) struct Part<'a, const MAX_BYTES: usize> {
    pub(crate) field: multer::Field<'static>,
    form: &'a mut Form<MAX_BYTES>,
}

impl<S: Send + Sync, const MAX_BYTES: usize> FromRequest<S> for Form<MAX_BYTES> {
    type Rejection = Error;

    async fn from_request(request: Request, _: &S) -> Result<Self> {
        let kind = request.headers().get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let boundary = multer::parse_boundary(kind.unwrap_or_default())
            .map_err(|_| Error::invalid("Content-Type", "must be multipart/form-data, with a boundary"))?;
        if request.body().size_hint().lower() > (MAX_BYTES + MAX_UNPARSED) as u64 {
            return Err(too_large(MAX_BYTES));
        }
        let unparsed = Arc::<AtomicUsize>::default();
        let chunks = stream::try_unfold(request.into_body().into_data_stream(), async |mut chunks| {
            // The parser would otherwise take all that a fast client can send before it parses any.
            tokio::task::yield_now().await;
            Ok::<_, Error>(next_chunk(&mut chunks).await?.map(|chunk| (chunk, chunks)))
        });
        let held = unparsed.clone();
        let chunks = chunks.and_then(move |chunk| {
            let is_lost = held.fetch_add(chunk.len(), Relaxed) > MAX_UNPARSED;
            std::future::ready(if is_lost {
                Err(Error::invalid("body", "not a multipart form"))
            } else {
                Ok(chunk)
            })
        });
        Ok(Self { parts: Multipart::new(chunks, boundary), unparsed, read: 0 })
    }
}

impl<const MAX_BYTES: usize> Form<MAX_BYTES> {
    pub(crate) async fn next(&mut self) -> Result<Option<Part<'_, MAX_BYTES>>> {
        let field = self.parts.next_field().await?;
        Ok(field.map(|field| Part { field, form: self }))
    }
}

impl<const MAX_BYTES: usize> Part<'_, MAX_BYTES> {
    /// Without the brackets that mark an array.
    pub(crate) fn name(&self) -> &str {
        self.field.name().unwrap_or_default().trim_end_matches("[]")
    }

    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>> {
        let chunk = self.field.chunk().await?;
        self.form.unparsed.store(0, Relaxed);
        self.form.read += chunk.as_ref().map_or(0, Bytes::len);
        if self.form.read > MAX_BYTES { Err(too_large(MAX_BYTES)) } else { Ok(chunk) }
    }

    pub(crate) async fn bytes(mut self) -> Result<Bytes> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes.into())
    }

    /// A plain field. It does not count toward `MAX_BYTES`.
    pub(crate) async fn text(mut self) -> Result<String> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.field.chunk().await? {
            bytes.extend_from_slice(&chunk);
            if bytes.len() > MAX_TEXT {
                return Err(Error::invalid(self.name(), format_args!("must have at most {MAX_TEXT} bytes")));
            }
        }
        String::from_utf8(bytes).map_err(|_| Error::invalid(self.name(), "must be UTF-8 text"))
    }

    pub(crate) fn unexpected(&self) -> Error {
        Error::invalid(self.name(), "unknown field, or one that is given twice")
    }
}

impl From<multer::Error> for Error {
    fn from(error: multer::Error) -> Self {
        match &error {
            multer::Error::StreamReadFailed(cause) if let Some(ours) = cause.downcast_ref::<Self>() => {
                ours.clone()
            }
            _ => Self::invalid("body", error),
        }
    }
}
