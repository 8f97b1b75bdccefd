//! The `read` tool. A file's kind is judged by its content, never by its name.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Read, Seek},
};

use base64::{Engine, prelude::BASE64_STANDARD};
use encoding_rs_io::DecodeReaderBytesBuilder;
use imagesize::ImageType;
use memchr::memmem;
use reinsman_hand::{Output, Setup};
use rustix::fs::OFlags;
use serde::Deserialize;

use super::{at, open, to_text};

const MAX_TEXT: usize = 110_000;
/// 5 MiB once encoded.
const MAX_IMAGE: u64 = (5 << 20) / 4 * 3;
const MAX_IMAGE_SIDE: usize = 8000;
const MAX_PDF: u64 = 20 << 20;

#[derive(Deserialize)]
pub(super) struct Input {
    file_path: String,
    view_range: Option<[i64; 2]>,
}

pub(super) fn read(setup: &Setup, input: &Input) -> io::Result<Output> {
    at(setup, &input.file_path, |path| {
        let mut file = open(path, OFlags::RDONLY)?;
        let mut start = Vec::new();
        (&file).take(1024).read_to_end(&mut start)?;
        file.rewind()?;
        // Text can begin like an image, but has no NUL.
        match imagesize::image_type(&start).ok().filter(|_| start.contains(&0)) {
            Some(kind) => image(file, kind),
            None if start.starts_with(b"%PDF-") => pdf(file),
            None => text(file, input.view_range.unwrap_or([1, 0])).map(Output::Text),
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

pub(super) fn whole(file: impl Read, limit: u64, kind: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("the {kind} is over this tool's limit of {limit} bytes")));
    }
    Ok(bytes)
}

fn text(file: File, [first, last]: [i64; 2]) -> io::Result<String> {
    let (first, last) = (first.max(1), if last > 0 { last } else { i64::MAX });
    if first > last {
        return Err(io::Error::other("`view_range` ends before it starts"));
    }
    let mut decoded = DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(file);
    let mut start = Vec::new();
    (&mut decoded).take(8192).read_to_end(&mut start)?;
    if start.contains(&0) {
        return Err(io::Error::other("it is a binary file; inspect it with bash"));
    }
    let mut reader = BufReader::new(start.chain(decoded));
    for skipped in 1..first {
        if reader.skip_until(b'\n')? == 0 || reader.fill_buf()?.is_empty() {
            return Err(io::Error::other(format!(
                "`view_range` starts past the end, at or before line {skipped}"
            )));
        }
    }
    let mut reader = reader.take(MAX_TEXT as u64 + 1);
    let mut bytes = Vec::new();
    for line in first..=last {
        let before = bytes.len();
        if reader.read_until(b'\n', &mut bytes)? == 0 {
            break;
        }
        if bytes.len() > MAX_TEXT {
            let (end, advice) = match before {
                0 => (MAX_TEXT, format!("line {line} is longer; use bash for the rest of it")),
                _ => (before, format!("use `view_range` to go on from line {line}")),
            };
            return Ok(format!("{}\n[truncated at {MAX_TEXT} bytes: {advice}]", to_text(&bytes[..end])));
        }
    }
    Ok(to_text(&bytes))
}
