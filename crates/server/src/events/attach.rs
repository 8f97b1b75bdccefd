//! Replaces each `file` source in a client's events by the file's content, so that the log stands alone.

use base64::{Engine, prelude::BASE64_STANDARD};
use reinsman_protocol::{Block, Event, FileId, Input, OutcomeDefinition, Rubric, Source};
use tokio::io::AsyncReadExt;

use super::inputs::is_outcome_text;
use crate::{
    App, files,
    http::{Error, Result},
};

/// In base64, as much as a body may hold.
const MAX_BYTES: u64 = 24 << 20;
const IMAGES: [&str; 4] = ["image/png", "image/jpeg", "image/gif", "image/webp"];

pub(crate) async fn attach_files(app: &App, inputs: &mut [Input]) -> Result<()> {
    let mut room = MAX_BYTES;
    for input in inputs {
        let content = match &mut input.event {
            Event::UserMessage { content, .. } => content,
            Event::UserCustomToolResult { output, .. } | Event::UserToolResult { output, .. } => {
                &mut output.content
            }
            Event::UserDefineOutcome(OutcomeDefinition { rubric, .. }) => {
                if let Rubric::File { file_id } = *rubric {
                    *rubric = read(app, file_id, &mut room, text_rubric).await?;
                }
                continue;
            }
            _ => continue,
        };
        for block in content {
            match block {
                Block::Image { source } => attach(app, source, &mut room, image).await?,
                Block::Document { source, .. } => attach(app, source, &mut room, document).await?,
                _ => {}
            }
        }
    }
    Ok(())
}

type Convert<T> = fn(String, Vec<u8>) -> Result<T, &'static str>;

async fn attach(app: &App, source: &mut Source, room: &mut u64, convert: Convert<Source>) -> Result<()> {
    if let Source::File { file_id } = *source {
        *source = read(app, file_id, room, convert).await?;
    }
    Ok(())
}

async fn read<T>(app: &App, file_id: FileId, room: &mut u64, convert: Convert<T>) -> Result<T> {
    let id = file_id.to_string();
    let (file, blob) = files::find(app, &id).await?;
    let too_much =
        || format!("the files in one request may hold {} MiB; mount it as a resource", MAX_BYTES >> 20);
    *room = room.checked_sub(blob.size).ok_or_else(|| Error::invalid(&id, too_much()))?;
    let mut bytes = Vec::new();
    let read = app.services.blobs.open(blob.id).await?.read_to_end(&mut bytes).await;
    read.map_err(|error| reinsman_store::Error::Unavailable(error.to_string()))?;
    let converted = if bytes.is_empty() { Err("it is empty") } else { convert(file.mime_type, bytes) };
    converted.map_err(|problem| Error::invalid(&id, problem))
}

fn text_rubric(_: String, bytes: Vec<u8>) -> Result<Rubric, &'static str> {
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err("a rubric must be UTF-8 text");
    }
    let content = text.replace("\r\n", "\n");
    if !is_outcome_text(&content) {
        return Err("a rubric must not be blank, and must have at most 262144 characters");
    }
    Ok(Rubric::Text { content })
}

fn image(media_type: String, bytes: Vec<u8>) -> Result<Source, &'static str> {
    if !IMAGES.contains(&&*media_type) {
        return Err("an image must be a PNG, JPEG, GIF or WebP file");
    }
    Ok(Source::Base64 { media_type, data: BASE64_STANDARD.encode(bytes) })
}

fn document(media_type: String, bytes: Vec<u8>) -> Result<Source, &'static str> {
    if media_type == "application/pdf" {
        return Ok(Source::Base64 { media_type, data: BASE64_STANDARD.encode(bytes) });
    }
    let (text, _, is_malformed) = encoding_rs::UTF_8.decode(&bytes);
    if is_malformed {
        return Err("a document must be a PDF or UTF-8 text; mount other files as resources");
    }
    Ok(Source::Text { media_type: "text/plain".into(), data: text.into_owned() })
}
