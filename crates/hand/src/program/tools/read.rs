//! The `read` tool. Only a notebook is known by its name: any other file's kind is judged by its content.

use std::{
    fs::File,
    io::{self, BufRead, Read, Seek},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use imagesize::ImageType;
use memchr::memmem;
use reinsman_hand::Output;
use rustix::fs::OFlags;
use serde::Deserialize;

use super::{
    BINARY, at, open,
    text::{Text, char_start},
    to_text, whole,
};
use crate::seen::{Seen, Version};

const MAX_TEXT: usize = 110_000;
const MIN_TEXT: usize = 256;
/// The bytes that are left for the notes after the text.
const NOTES: u64 = 400;
/// How much of one long line is shown at a time, from a `column`.
const MAX_PIECE: usize = 10_000;
/// 5 MiB once encoded.
const MAX_IMAGE: u64 = (5 << 20) / 4 * 3;
const MAX_IMAGE_SIDE: usize = 8000;
const MAX_PDF: u64 = 20 << 20;

#[derive(Deserialize)]
pub(super) struct Input {
    file_path: String,
    view_range: Option<[i64; 2]>,
    column: Option<u64>,
}

pub(super) fn read(seen: Seen<'_>, input: &Input, shown_bytes: Option<u64>) -> io::Result<Output> {
    at(seen.setup, &input.file_path, |path| {
        let mut file = open(path, OFlags::RDONLY)?;
        let mut start = Vec::new();
        (&file).take(1024).read_to_end(&mut start)?;
        file.rewind()?;
        // Text can begin like an image, but has no NUL.
        match imagesize::image_type(&start).ok().filter(|_| start.contains(&0)) {
            Some(kind) => image(file, kind),
            None if start.starts_with(b"%PDF-") => pdf(file),
            None => {
                // Taken first, so that a change during the read counts as unseen.
                let version = Version::of(path)?;
                let text = Text::of(file, path)?.ok_or_else(|| io::Error::other(BINARY))?;
                let limit = shown_bytes.map_or(MAX_TEXT, |bytes| {
                    (bytes.saturating_sub(NOTES) as usize).clamp(MIN_TEXT, MAX_TEXT)
                });
                let (shown, first, next) = show(text, input, limit)?;
                seen.note_read(path, version, first, next);
                Ok(Output::Text(shown))
            }
        }
    })
}

/// A provider refuses a whole request for one bad image, so a doubtful one is an error here.
fn image(file: File, kind: ImageType) -> io::Result<Output> {
    let bytes = whole(file, MAX_IMAGE, "image")?;
    let has = |marker: &[u8]| memmem::rfind(&bytes, marker).is_some();
    let riff_size = bytes.get(4..8).and_then(|size| size.try_into().ok()).map(u32::from_le_bytes);
    let (media_type, complete) = match kind {
        ImageType::Png => ("image/png", has(b"IDAT") && has(b"IEND")),
        ImageType::Jpeg => ("image/jpeg", has(b"\xff\xd9")),
        ImageType::Gif => ("image/gif", has(b"\0;")),
        _ => ("image/webp", riff_size.is_some_and(|size| size as usize + 8 <= bytes.len())),
    };
    match imagesize::blob_size(&bytes).ok().filter(|size| complete && size.width.min(size.height) > 0) {
        None => Err(io::Error::other("the image is damaged or incomplete")),
        Some(size) if size.width.max(size.height) > MAX_IMAGE_SIDE => Err(io::Error::other(format!(
            "the image has a side of over {MAX_IMAGE_SIDE} pixels; scale it down"
        ))),
        Some(_) => Ok(Output::Image { media_type: media_type.into(), base64: BASE64_STANDARD.encode(bytes) }),
    }
}

fn pdf(file: File) -> io::Result<Output> {
    let bytes = whole(file, MAX_PDF, "PDF")?;
    memmem::rfind(&bytes, b"%%EOF").ok_or_else(|| io::Error::other("the PDF is damaged or incomplete"))?;
    Ok(Output::Pdf { base64: BASE64_STANDARD.encode(bytes) })
}

/// The part of the text that was asked for, with any notes; its first line; and the first line after that which
/// was not shown whole, if there is one.
fn show(mut text: Text, input: &Input, limit: usize) -> io::Result<(String, i64, Option<i64>)> {
    let [first, last] = input.view_range.unwrap_or([1, 0]);
    let first = first.max(1);
    let last = if last > 0 { last } else { i64::MAX };
    if first > last {
        return Err(io::Error::other("`view_range` ends before it starts"));
    }
    for skipped in 1..first {
        if text.lines.skip_until(b'\n')? == 0 || text.lines.fill_buf()?.is_empty() {
            return Err(io::Error::other(format!(
                "`view_range` starts past the end, at or before line {skipped}"
            )));
        }
    }
    let skipped = skip_in_line(&mut text.lines, input.column.unwrap_or(1).saturating_sub(1))?;
    let piece = MAX_PIECE.min(limit);
    let limit = if skipped > 0 { piece } else { limit };
    let mut next = first;
    let mut bytes = Vec::new();
    let mut notes = Vec::new();
    let mut lines = text.lines.by_ref().take(limit as u64 + 1);
    for line in first..=last {
        let before = bytes.len();
        if lines.read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        if bytes.len() <= limit {
            next = line + 1;
            continue;
        }
        if before > 0 {
            bytes.truncate(before);
            notes.push(format!("truncated at {limit} bytes: use `view_range` to go on from line {line}"));
        } else {
            bytes.truncate(char_start(&bytes, piece));
            let column = skipped + bytes.len() as u64 + 1;
            notes.push(format!(
                "truncated, since line {line} is longer: go on with `view_range` [{line}, -1] and `column` {column}"
            ));
        }
        break;
    }
    let is_at_end = notes.is_empty() && text.lines.fill_buf()?.is_empty();
    notes.extend(text.remarker()(&bytes));
    if text.is_notebook {
        notes.push("a notebook: `edit` changes the text of a cell; add or remove cells with bash".into());
    }
    let notes = String::from_iter(notes.iter().map(|note| format!("\n[{note}]")));
    Ok((to_text(&bytes) + &notes, first + i64::from(skipped > 0), (!is_at_end).then_some(next)))
}

/// Passes over `count` bytes of a line, and the rest of any character that they cut. Returns how many that made.
fn skip_in_line(lines: &mut impl BufRead, count: u64) -> io::Result<u64> {
    if count == 0 {
        return Ok(0);
    }
    let mut skipped = 0;
    loop {
        let buffer = lines.fill_buf()?;
        let step = match count.saturating_sub(skipped) {
            0 if buffer.first().is_some_and(|byte| byte & 0xc0 == 0x80) => 1,
            0 => return Ok(skipped),
            left => buffer.len().min(left as usize),
        };
        if step == 0 || buffer[..step].contains(&b'\n') {
            return Err(io::Error::other("`column` is past the end of the line"));
        }
        lines.consume(step);
        skipped += step as u64;
    }
}
