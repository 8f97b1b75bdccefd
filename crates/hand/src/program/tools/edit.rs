//! The `edit` tool. It works on bytes, so whatever it does not replace stays exactly as it was.

use std::{io, iter};

use memchr::{memchr, memmem, memrchr};
use reinsman_hand::Setup;
use rustix::fs::OFlags;
use serde::Deserialize;

use super::{at, open, overwrite, read::whole};

const MAX_FILE: usize = 16 << 20;

#[derive(Deserialize)]
pub(super) struct Input {
    file_path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

pub(super) fn edit(setup: &Setup, input: &Input) -> io::Result<String> {
    at(setup, &input.file_path, |path| {
        super::check_writable(setup, path)?;
        let file = open(path, OFlags::RDWR)?;
        let bytes = whole(&file, MAX_FILE as u64, "file")?;
        let (edited, count) = match bytes.get(..2) {
            Some(b"\xff\xfe") => replace_utf16(&bytes, input, u16::from_le_bytes, u16::to_le_bytes)?,
            Some(b"\xfe\xff") => replace_utf16(&bytes, input, u16::from_be_bytes, u16::to_be_bytes)?,
            _ => replace(&bytes, input)?,
        };
        overwrite(&file, &edited)?;
        Ok(format!("edited {} ({count} replacement(s))", input.file_path))
    })
}

fn replace_utf16(
    bytes: &[u8],
    input: &Input,
    decode: fn([u8; 2]) -> u16,
    encode: fn(u16) -> [u8; 2],
) -> io::Result<(Vec<u8>, usize)> {
    let (units, odd_byte) = bytes.as_chunks();
    let text =
        String::from_utf16(&Vec::from_iter(units.iter().copied().map(decode))).map_err(io::Error::other)?;
    let (edited, count) = replace(text.as_bytes(), input)?;
    let edited = String::from_utf8(edited).map_err(io::Error::other)?;
    Ok((edited.encode_utf16().flat_map(encode).chain(odd_byte.iter().copied()).collect(), count))
}

fn replace(bytes: &[u8], input: &Input) -> io::Result<(Vec<u8>, usize)> {
    if input.old_string.is_empty() {
        return Err(io::Error::other("`old_string` is empty"));
    }
    // Text that spells out a carriage return means exactly that. Otherwise LF stands for either line end.
    let literal = input.old_string.contains('\r');
    let view = View::new(bytes, literal);
    let (old, new) = (input.old_string.as_bytes(), input.new_string.as_bytes());
    let matches: Vec<_> = memmem::find_iter(&view.text, old).collect();
    match matches.len() {
        0 => return Err(io::Error::other("`old_string` was not found")),
        count if count > 1 && input.replace_all != Some(true) => {
            let advice = "add the text around it, or set `replace_all`";
            return Err(io::Error::other(format!("`old_string` appears {count} times; {advice}")));
        }
        count if count.saturating_mul(new.len()) > 2 * MAX_FILE => {
            return Err(io::Error::other("the edited file would be too large for this tool"));
        }
        _ => {}
    }
    // What both strings begin and end with is not touched, so its line ends stay even if they are mixed.
    let prefix = iter::zip(old, new).take_while(|(a, b)| a == b).count();
    let suffix =
        iter::zip(old[prefix..].iter().rev(), new[prefix..].iter().rev()).take_while(|(a, b)| a == b).count();
    let inserted = &new[prefix..new.len() - suffix];
    let inserted_crlf = inserted.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
    let converts = inserted.contains(&b'\n') && !new.contains(&b'\r');
    let (mut edited, mut done) = (Vec::with_capacity(bytes.len()), 0);
    let mut line_end = None;
    for start in &matches {
        let (from, to) = (start + prefix, start + old.len() - suffix);
        if converts && line_end.is_none_or(|end| end < from) {
            line_end =
                Some(memchr(b'\n', &view.text[from..]).map_or(view.text.len(), |offset| from + offset));
        }
        edited.extend(&bytes[done..view.original(from)]);
        edited.extend(if line_end.is_some_and(|end| view.is_crlf(end)) { &inserted_crlf } else { inserted });
        done = view.original(to);
    }
    edited.extend(&bytes[done..]);
    Ok((edited, matches.len()))
}

/// A file with each CRLF shown as LF.
struct View {
    text: Vec<u8>,
    /// The places in `text` of the line feeds that lost a carriage return.
    folded: Vec<usize>,
    /// Whether the last line end is CRLF, which a last line without one follows.
    ends_in_crlf: bool,
}

impl View {
    fn new(bytes: &[u8], literal: bool) -> Self {
        let (mut text, mut folded, mut done) = (Vec::with_capacity(bytes.len()), Vec::new(), 0);
        for at in memmem::find_iter(bytes, b"\r\n").filter(|_| !literal) {
            text.extend(&bytes[done..at]);
            folded.push(text.len());
            done = at + 1;
        }
        text.extend(&bytes[done..]);
        let ends_in_crlf = !folded.is_empty() && folded.last().copied() == memrchr(b'\n', &text);
        Self { text, folded, ends_in_crlf }
    }

    fn original(&self, at: usize) -> usize {
        at + self.folded.partition_point(|&folded| folded < at)
    }

    fn is_crlf(&self, line_end: usize) -> bool {
        if line_end == self.text.len() {
            self.ends_in_crlf
        } else {
            self.folded.binary_search(&line_end).is_ok()
        }
    }
}
