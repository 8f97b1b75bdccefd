//! What was entered before, in this chat and in earlier ones. The file has one entry a line, with `\n` and `\\` escaped.

use std::{
    fs::{self, File},
    io::{self, Write},
    os::unix::fs::OpenOptionsExt,
    path::PathBuf,
};

use super::editor::Entry;

const KEPT: usize = 500;
/// A longer entry is remembered for this chat alone.
const MOST_BYTES: usize = 16_000;

pub(super) struct History {
    path: PathBuf,
    entries: Vec<Entry>,
    /// The entry in view, and what was on the line before.
    browsing: Option<(usize, Entry)>,
}

impl History {
    /// A file that cannot be read or written is no reason not to chat.
    pub(super) fn load(path: PathBuf) -> Self {
        let text = String::from_utf8_lossy(&fs::read(&path).unwrap_or_default()).into_owned();
        let lines = Vec::from_iter(text.lines().filter(|line| !["", "#V2"].contains(line)));
        let kept = &lines[lines.len().saturating_sub(KEPT)..];
        if lines.len() > 2 * KEPT {
            fs::write(&path, kept.join("\n") + "\n").ok();
        }
        let unescaped =
            |line: &str| Vec::from_iter(line.split(r"\\").map(|it| it.replace(r"\n", "\n"))).join(r"\");
        Self { path, entries: kept.iter().map(|line| Entry::new(unescaped(line))).collect(), browsing: None }
    }

    pub(super) fn add(&mut self, entry: &Entry) {
        let text = entry.whole();
        let text = if entry.shell_command().is_some() { text } else { Entry::given(&text).typed };
        if self.entries.last().is_some_and(|last| last.whole() == text) {
            return;
        }
        self.entries.push(entry.clone());
        if text.len() <= MOST_BYTES {
            self.append(&text).ok();
        }
    }

    /// With `searches`, only an entry that holds what was on the line.
    pub(super) fn earlier(&mut self, now: &Entry, searches: bool) -> Option<Entry> {
        let (end, draft) = self.browsing.clone().unwrap_or_else(|| (self.entries.len(), now.clone()));
        let found =
            self.entries[..end].iter().rposition(|it| !searches || it.typed.contains(&draft.typed))?;
        self.browsing = Some((found, draft));
        Some(self.entries[found].clone())
    }

    pub(super) fn later(&mut self) -> Option<Entry> {
        let (at, draft) = self.browsing.take()?;
        let Some(next) = self.entries.get(at + 1) else { return Some(draft) };
        self.browsing = Some((at + 1, draft));
        Some(next.clone())
    }

    pub(super) fn stop_browsing(&mut self) {
        self.browsing = None;
    }

    fn append(&self, text: &str) -> io::Result<()> {
        let line = text.replace('\\', r"\\").replace('\n', r"\n") + "\n";
        File::options().create(true).append(true).mode(0o600).open(&self.path)?.write_all(line.as_bytes())
    }
}
