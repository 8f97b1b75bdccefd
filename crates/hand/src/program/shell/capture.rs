//! A command's output in bounded memory: its head and its tail, with the whole in a file.

use std::{
    collections::VecDeque,
    fs::File,
    io::{self, Write},
    path::{Path, PathBuf},
};

use crate::tools::to_text;

/// The most characters of output in a result.
const SHOWN: usize = 30_000;

/// Bytes kept at each end: enough for half of what is shown, in any script.
const KEPT: usize = SHOWN / 2 * char::MAX_LEN_UTF8;

/// The most bytes of a stream that are saved.
const SAVED: u64 = 64 << 20;

pub(super) struct Captured {
    /// Standard output and standard error.
    pub(super) streams: [Capture; 2],
}

pub(super) struct Capture {
    head: Vec<u8>,
    tail: VecDeque<u8>,
    total: u64,
    path: PathBuf,
    file: Option<io::Result<File>>,
}

impl Captured {
    pub(super) fn new(scratch: &Path, call: u128) -> Self {
        let capture = |name| Capture {
            head: Vec::new(),
            tail: VecDeque::new(),
            total: 0,
            path: scratch.join(format!("{name}-{:012x}.txt", call & 0xffff_ffff_ffff)),
            file: None,
        };
        Self { streams: ["stdout", "stderr"].map(capture) }
    }

    /// A failure leads with standard error, where its cause usually is.
    pub(super) fn render(mut self, failed: bool, notes: &[String]) -> String {
        if failed {
            self.streams.reverse();
        }
        let [first, second] = self.streams.each_mut().map(Capture::text);
        let room = |other: &str| SHOWN - other.chars().take(SHOWN / 2).count();
        let rooms = [room(&second), room(&first)];
        let mut parts = vec![self.streams[0].fit(first, rooms[0]), self.streams[1].fit(second, rooms[1])];
        parts.extend(notes.iter().map(|note| format!("[{note}]")));
        let mut text = String::new();
        for part in parts.iter().filter(|part| !part.is_empty()) {
            if !text.is_empty() && !text.ends_with('\n') {
                text.push('\n');
            }
            text += part;
        }
        text
    }
}

impl Capture {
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

    fn text(&mut self) -> String {
        to_text(&self.kept())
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
        let (head, tail, total) = (&text[..head_end], &text[tail_start..], self.total);
        format!("{head}\n[output truncated: it has {total} bytes; {saved}]\n{tail}")
    }
}
