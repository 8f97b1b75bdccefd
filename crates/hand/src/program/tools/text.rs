//! A file as the model is shown it. `read` and `grep` share this, so their lines and columns agree.

use std::{
    fs::File,
    io::{self, BufRead, BufReader, Cursor, Read},
    path::Path,
};

use encoding_rs::UTF_8;
use encoding_rs_io::DecodeReaderBytesBuilder;

use super::{
    encoding::{BINARY_PROBE, Form, is_binary},
    notebook::{self, Notebook},
    size_limit,
};

pub(super) struct Text {
    /// UTF-8, but for any damage in a file that is UTF-8 itself.
    pub(super) lines: Box<dyn BufRead>,
    pub(super) form: Form,
    /// Whether decoding has replaced some bytes.
    is_damaged: bool,
    pub(super) is_notebook: bool,
}

impl Text {
    /// `None` for a binary file.
    pub(super) fn of(file: File, path: &Path) -> io::Result<Option<Self>> {
        let mut start = Vec::with_capacity(BINARY_PROBE);
        (&file).take(BINARY_PROBE as u64).read_to_end(&mut start)?;
        if is_binary(&start) {
            return Ok(None);
        }
        // As much as `edit` judges by, so that the two agree on the encoding.
        (&file).take(size_limit(path)).read_to_end(&mut start)?;
        let is_whole = start.len() as u64 <= size_limit(path);
        let judged =
            if is_whole { start.len() } else { memchr::memrchr(b'\n', &start).unwrap_or(start.len()) };
        let Some(form) = Form::of(&start[..judged]) else { return Ok(None) };
        let mut text = Self { lines: Box::new(io::empty()), form, is_damaged: false, is_notebook: false };
        text.lines = if !is_whole {
            let mut decoder = DecodeReaderBytesBuilder::new();
            decoder
                .encoding(Some(form.encoding).filter(|it| *it != UTF_8))
                .utf8_passthru(true)
                .strip_bom(true);
            Box::new(BufReader::new(decoder.build(Cursor::new(start).chain(file))))
        } else if notebook::is_named_as_one(path)
            && let Ok(notebook) = Notebook::parse(&form.decode(&start))
        {
            text.is_notebook = true;
            Box::new(Cursor::new(notebook.render()))
        } else if form.is_plain() {
            Box::new(Cursor::new(start))
        } else {
            let (decoded, is_damaged) = form.encoding.decode_with_bom_removal(&start);
            text.is_damaged = is_damaged;
            Box::new(Cursor::new(decoded.into_owned()))
        };
        Ok(Some(text))
    }

    /// What the model must know of these bytes of it.
    pub(super) fn remarker(&self) -> impl Fn(&[u8]) -> Option<String> + use<> {
        let form = self.form;
        let is_damaged = self.is_damaged;
        move |shown| match str::from_utf8(shown) {
            Ok(shown) => form.remark(shown.contains('\0') || is_damaged && shown.contains('\u{fffd}')),
            Err(_) => form.remark(true),
        }
    }
}

/// The nearest place at or before `at` that is not inside a character.
pub(super) fn char_start(bytes: &[u8], at: usize) -> usize {
    let is_inside = |at: usize| bytes.get(at).is_some_and(|byte| byte & 0xc0 == 0x80);
    let at = at.min(bytes.len());
    (at.saturating_sub(3)..=at).rev().find(|&at| !is_inside(at)).unwrap_or(at)
}
