//! Makes what a stranger sent fit for a prompt.

use base64::{Engine, engine::general_purpose::STANDARD};
use imagesize::ImageType;
use reinsman_protocol::{Block, Source};

/// Providers take 5 MiB of base64.
pub const MAX_IMAGE_BYTES: usize = 5 * 1024 * 1024 / 4 * 3;
const MAX_IMAGE_SIDE: usize = 8000;

/// An image block, typed by its bytes and not by its label, or why a model cannot be shown it.
pub fn image(bytes: &[u8]) -> Result<Block, &'static str> {
    let (media_type, size) = match (imagesize::image_type(bytes), imagesize::blob_size(bytes)) {
        (Ok(ImageType::Png), Ok(size)) => ("image/png", size),
        (Ok(ImageType::Jpeg), Ok(size)) => ("image/jpeg", size),
        (Ok(ImageType::Gif), Ok(size)) => ("image/gif", size),
        (Ok(ImageType::Webp), Ok(size)) => ("image/webp", size),
        _ => return Err("it is not a PNG, JPEG, GIF or WebP image"),
    };
    if bytes.len() > MAX_IMAGE_BYTES {
        return Err("it is larger than 3.75 MiB");
    }
    if [size.width, size.height].iter().any(|side| !(1..=MAX_IMAGE_SIDE).contains(side)) {
        return Err("its sides are not between 1 and 8,000 pixels");
    }
    Ok(Block::Image { source: base64(media_type, bytes) })
}

pub(crate) fn pdf(bytes: &[u8]) -> Result<Block, &'static str> {
    if !bytes.starts_with(b"%PDF-") {
        return Err("it is not a PDF");
    }
    Ok(Block::Document { source: base64("application/pdf", bytes), title: None, context: None })
}

fn base64(media_type: &str, bytes: &[u8]) -> Source {
    Source::Base64 { media_type: media_type.into(), data: STANDARD.encode(bytes) }
}

/// The first `limit` bytes of `text`, on one line.
pub(crate) fn excerpt(text: &str, limit: usize) -> String {
    let start = &text[..text.floor_char_boundary(limit)];
    let words = start.split(|c: char| c.is_whitespace() || c.is_control()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join(" ") + if start.len() < text.len() { "…" } else { "" }
}
