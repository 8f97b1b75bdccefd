//! A `multipart/form-data` body, read as it arrives.

use std::{
    mem,
    sync::{
        Arc,
        atomic::{AtomicUsize, Ordering::Relaxed},
    },
};

use axum::{
    body::{Bytes, HttpBody},
    http::header::CONTENT_TYPE,
};
use futures::{TryStreamExt, stream};
use multer::Multipart;
use reinsman_request::{Request, read_form};
use schemars::{Schema, SchemaGenerator};
use serde_json::json;

use super::{
    Argument, Content, Error, Incoming, Result, binary_schema,
    body::{next_chunk, too_large},
    require_field,
};

/// The most that the parser may hold while it looks for the next part.
const MAX_UNPARSED: usize = 4 << 20;
const MAX_TEXT: usize = 4096;

/// The text fields of a form, which are all optional, and what it takes as files.
pub(crate) trait FormFields: Request {
    const FILE_FIELD: &str;
    const MAX_FILES: usize;
    /// Of all the files together.
    const MAX_BYTES: usize;
    /// Fields that it does not take, each with a better reason than that it is unknown.
    const REFUSED: &[(&str, &str)] = &[];
}

pub(crate) struct Form<T> {
    /// Complete once [`Form::next_file`] has given `None`.
    pub(crate) fields: T,
    texts: Vec<(String, String)>,
    files: usize,
    reader: FormReader,
}

struct FormReader {
    parts: Multipart<'static>,
    unparsed: Arc<AtomicUsize>,
    bytes: usize,
    max_bytes: usize,
}

/// One file of a form. It must be dropped before the next is asked for.
pub(crate) struct FormFile<'a> {
    pub(crate) field: multer::Field<'static>,
    reader: &'a mut FormReader,
}

impl<T: FormFields> Argument for Form<T> {
    const BODY: Option<Content> =
        Some(Content { media_type: "multipart/form-data", schema: form_schema::<T> });

    fn take(request: &mut Incoming) -> Result<Self> {
        let reader = FormReader::new(request, T::MAX_BYTES)?;
        Ok(Self { fields: read_form(Vec::new())?, texts: Vec::new(), files: 0, reader })
    }
}

fn form_schema<T: FormFields>(types: &mut SchemaGenerator) -> Schema {
    let files = match T::MAX_FILES {
        1 => binary_schema(types).to_value(),
        most => json!({ "type": "array", "items": binary_schema(types), "minItems": 1, "maxItems": most }),
    };
    let mut schema = T::inline_schema(types);
    require_field(&mut schema, T::FILE_FIELD, files);
    schema
}

impl<T: FormFields> Form<T> {
    pub(crate) async fn next_file(&mut self) -> Result<Option<FormFile<'_>>> {
        while let Some(field) = self.reader.parts.next_field().await? {
            let name = field.name().unwrap_or_default().trim_end_matches("[]").to_owned();
            if name == T::FILE_FIELD {
                self.files += 1;
                if self.files > T::MAX_FILES {
                    return Err(Error::invalid(
                        &name,
                        format_args!("too many files: at most {}", T::MAX_FILES),
                    ));
                }
                return Ok(Some(FormFile { field, reader: &mut self.reader }));
            }
            if let Some((_, why)) = T::REFUSED.iter().find(|(refused, _)| *refused == name) {
                return Err(Error::invalid(&name, why));
            }
            let text = read_text(&name, field).await?;
            self.texts.push((name, text));
            // Reading them each time refuses a wrong field before a large file follows it.
            self.fields = read_form(self.texts.clone())?;
        }
        Ok(None)
    }
}

impl FormReader {
    fn new(request: &mut Incoming, max_bytes: usize) -> Result<Self> {
        let kind = request.head.headers.get(CONTENT_TYPE).and_then(|kind| kind.to_str().ok());
        let boundary = multer::parse_boundary(kind.unwrap_or_default())
            .map_err(|_| Error::invalid("Content-Type", "must be multipart/form-data, with a boundary"))?;
        if request.body.size_hint().lower() > (max_bytes + MAX_UNPARSED) as u64 {
            return Err(too_large(max_bytes));
        }
        let unparsed = Arc::<AtomicUsize>::default();
        let chunks =
            stream::try_unfold(mem::take(&mut request.body).into_data_stream(), async |mut chunks| {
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
        Ok(Self { parts: Multipart::new(chunks, boundary), unparsed, bytes: 0, max_bytes })
    }
}

impl FormFile<'_> {
    pub(crate) async fn chunk(&mut self) -> Result<Option<Bytes>> {
        let chunk = self.field.chunk().await?;
        let FormReader { unparsed, bytes, max_bytes, .. } = self.reader;
        unparsed.store(0, Relaxed);
        *bytes += chunk.as_ref().map_or(0, Bytes::len);
        if bytes > max_bytes { Err(too_large(*max_bytes)) } else { Ok(chunk) }
    }

    pub(crate) async fn bytes(mut self) -> Result<Bytes> {
        let mut bytes = Vec::new();
        while let Some(chunk) = self.chunk().await? {
            bytes.extend_from_slice(&chunk);
        }
        Ok(bytes.into())
    }
}

async fn read_text(name: &str, mut field: multer::Field<'static>) -> Result<String> {
    let mut bytes = Vec::new();
    while let Some(chunk) = field.chunk().await? {
        bytes.extend_from_slice(&chunk);
        if bytes.len() > MAX_TEXT {
            return Err(Error::invalid(name, format_args!("must have at most {MAX_TEXT} bytes")));
        }
    }
    String::from_utf8(bytes).map_err(|_| Error::invalid(name, "must be UTF-8 text"))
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
