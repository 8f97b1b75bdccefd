//! The content blocks of messages and tool results.

use base64::{Engine, prelude::BASE64_STANDARD};
use reinsman_protocol::{Block, Source};
use url::Url;

use crate::http::{Field, Fields, Result};

/// The kinds of block that each place takes.
pub(super) const TEXT: &[&str] = &["text"];
pub(super) const MESSAGE: &[&str] = &["text", "image", "document"];
pub(super) const RESULT: &[&str] = &["text", "image", "document", "search_result"];

const MAX_BLOCKS: usize = 10_000;

pub(super) fn blocks(field: Field, fewest: usize, kinds: &[&'static str]) -> Result<Vec<Block>> {
    field.list(fewest..=MAX_BLOCKS, |it| it.object(|fields| block(fields, kinds)))
}

fn block(fields: &mut Fields, kinds: &[&'static str]) -> Result<Block> {
    Ok(match fields.kind(kinds)? {
        "text" => Block::Text { text: fields.take("text").parse()? },
        "image" => Block::Image {
            source: fields.take("source").object(|it| source(it, &["base64", "url", "file"]))?,
        },
        "document" => Block::Document {
            source: fields.take("source").object(|it| source(it, &["base64", "text", "url", "file"]))?,
            title: fields.take("title").parse()?,
            context: fields.take("context").parse()?,
        },
        _ => Block::SearchResult {
            source: fields.take("source").parse()?,
            title: fields.take("title").parse()?,
            content: blocks(fields.take("content"), 0, TEXT)?,
            citations: fields.take("citations").parse()?,
        },
    })
}

fn source(fields: &mut Fields, kinds: &[&'static str]) -> Result<Source> {
    let is_base64 = |data: &String| BASE64_STANDARD.decode(data).is_ok_and(|bytes| !bytes.is_empty());
    let is_http = |url: &String| Url::parse(url).is_ok_and(|url| matches!(url.scheme(), "http" | "https"));
    Ok(match fields.kind(kinds)? {
        "base64" => Source::Base64 {
            media_type: fields.take("media_type").text(1..=255)?,
            data: fields.take("data").checked(is_base64, "must be base64, with no line breaks")?,
        },
        "text" => Source::Text {
            media_type: fields.take("media_type").one_of(&["text/plain"])?.to_owned(),
            data: fields.take("data").parse()?,
        },
        "url" => Source::Url { url: fields.take("url").checked(is_http, "must be an http or https URL")? },
        _ => Source::File { file_id: fields.take("file_id").parse()? },
    })
}
