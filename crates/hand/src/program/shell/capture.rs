//! A command's output in bounded memory: its head and its tail, with the whole in a file.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use reinsman_hand::MAX_LATEST_OUTPUT;

use crate::tools::to_text;

/// The most characters of output in a result.
pub(super) const SHOWN: usize = 30_000;

/// Bytes kept at each end: enough for half of what is shown, in any script.
const KEPT: usize = SHOWN / 2 * char::MAX_LEN_UTF8;

/// The most bytes that are saved.
const SAVED: u64 = 64 << 20;

pub(super) struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
    path: PathBuf,
    file: Option<io::Result<File>>,
}

impl Capture {
    /// `kind` and `call` name the file.
    pub(super) fn new(scratch: &Path, kind: &str, call: u128) -> Self {
        let path = scratch.join(format!("{kind}-{:012x}.txt", call & 0xffff_ffff_ffff));
        Self { head: Vec::new(), tail: VecDeque::new(), total: 0, path, file: None }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.total == 0
    }

    pub(super) fn latest(&self) -> String {
        let skipped = (self.head.len() + self.tail.len()).saturating_sub(MAX_LATEST_OUTPUT);
        let text = to_text(&Vec::from_iter(self.head.iter().chain(&self.tail).skip(skipped).copied()));
        text[text.ceil_char_boundary(text.len().saturating_sub(MAX_LATEST_OUTPUT))..].to_owned()
    }

    /// At most `room` characters of the output, and then the notes.
    pub(super) fn render(mut self, room: usize, notes: &[String]) -> String {
        let kept = self.kept();
        let mut text = self.fit(to_text(&kept), room);
        let is_damaged = text.contains('\u{fffd}') && (kept.contains(&0) || str::from_utf8(&kept).is_err());
        let damage =
            is_damaged.then_some("the output is not valid UTF-8 text: such bytes are shown as \u{fffd}");
        for note in damage.into_iter().chain(notes.iter().map(String::as_str)) {
            if !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            text += &format!("[{note}]");
        }
        text
    }

    pub(super) fn push(&mut self, bytes: &[u8]) {
        if self.total + bytes.len() as u64 > 2 * KEPT as u64 {
            self.start_saving();
            let room = SAVED.saturating_sub(self.total).min(bytes.len() as u64) as usize;
            if let Some(Ok(file)) = &mut self.file
                && let Err(error) = file.write_all(&bytes[..room])
            {
                self.file = Some(Err(error));
            }
        }
        self.total += bytes.len() as u64;
        let (head, tail) = bytes.split_at(bytes.len().min(KEPT - self.head.len()));
        self.head.extend(head);
        self.tail.extend(tail);
        self.tail.drain(..self.tail.len().saturating_sub(KEPT));
    }

    fn kept(&mut self) -> Vec<u8> {
        [&self.head, &*self.tail.make_contiguous()].concat()
    }

    /// Must first be called while nothing has been dropped.
    fn start_saving(&mut self) {
        if self.file.is_none() {
            let kept = self.kept();
            self.file =
                Some(File::create_new(&self.path).and_then(|mut file| file.write_all(&kept).map(|()| file)));
        }
    }

    fn fit(&mut self, text: String, room: usize) -> String {
        if self.file.is_none() && text.chars().count() <= room {
            return text;
        }
        self.start_saving();
        let head_end = text.char_indices().nth(room / 2).map_or(text.len(), |(at, _)| at);
        let tail_start = text.char_indices().nth_back(room / 2 - 1).map_or(0, |(at, _)| at);
        let path = self.path.display();
        let saved = match &self.file {
            Some(Err(error)) => format!("it could not be saved: {error}"),
            _ if self.total > SAVED => format!("the first {} MiB are in {path}", SAVED >> 20),
            _ => format!("all of it is in {path}"),
        };
        let head = &text[..head_end];
        let tail = &text[tail_start..];
        let total = self.total;
        format!("{head}\n[output truncated: it has {total} bytes; {saved}]\n{tail}")
    }
}
