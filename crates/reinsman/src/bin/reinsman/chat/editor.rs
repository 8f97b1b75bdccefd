//! The input line: its text, the keys that change it, and its rows on the screen.

use std::{mem, ops::Range};

use reinsman_eval::show::counted;
use termina::event::KeyCode;
use textwrap::core::display_width;
use unicode_segmentation::UnicodeSegmentation;

use super::history::History;
use crate::{keyboard::Key, terminal::harmless};

pub(super) const PROMPT: &str = "> ";

/// What the user has written.
#[derive(Clone, Default)]
pub(super) struct Entry {
    /// With a label in place of each long paste.
    pub typed: String,
    /// Those labels, and what they stand for.
    pastes: Vec<(String, String)>,
}

impl Entry {
    pub(super) fn new(typed: impl Into<String>) -> Self {
        Self { typed: typed.into(), pastes: Vec::new() }
    }

    /// Text from elsewhere, which is never a command for the shell.
    pub(super) fn given(text: &str) -> Self {
        Self::new(format!("{}{text}", if text.starts_with('!') { " " } else { "" }))
    }

    pub(super) fn shell_command(&self) -> Option<String> {
        let command = self.typed.starts_with('!').then(|| self.whole()[1..].trim().to_owned());
        command.filter(|command| !command.is_empty())
    }

    /// The space that keeps a `!` from running anything stays.
    pub(super) fn trim(&mut self) {
        let text = self.typed.trim();
        self.typed = if self.typed.starts_with('!') { text.into() } else { Self::given(text).typed };
    }

    pub(super) fn whole(&self) -> String {
        self.pastes.iter().rev().fold(self.typed.clone(), |text, (label, paste)| text.replace(label, paste))
    }
}

pub(super) struct Editor {
    entry: Entry,
    /// In bytes.
    cursor: usize,
    /// What Ctrl-Y brings back.
    cut: String,
    history: History,
}

impl Editor {
    pub(super) fn new(history: History) -> Self {
        Self { entry: Entry::default(), cursor: 0, cut: String::new(), history }
    }

    pub(super) fn is_empty(&self) -> bool {
        self.entry.typed.is_empty()
    }

    pub(super) fn before_cursor(&self) -> &str {
        &self.entry.typed[..self.cursor]
    }

    /// Empties the line.
    pub(super) fn take(&mut self) -> Entry {
        self.cursor = 0;
        self.history.stop_browsing();
        mem::take(&mut self.entry)
    }

    pub(super) fn set(&mut self, entry: Entry) {
        self.cursor = entry.typed.len();
        self.entry = entry;
    }

    pub(super) fn remember(&mut self, entry: &Entry) {
        self.history.add(entry);
    }

    /// Replaces what lies between `start` and the cursor.
    pub(super) fn replace_from(&mut self, start: usize, text: &str) {
        self.entry.typed.replace_range(start..self.cursor, text);
        self.cursor = start + text.len();
    }

    pub(super) fn press(&mut self, key: Key) {
        use KeyCode::{Backspace, Char, Delete, Down, End, Enter, Home, Left, Right, Up};
        let at = self.cursor;
        let line = self.line_at(at);
        match key {
            Key::Letter(letter) => self.replace_from(at, letter.encode_utf8(&mut [0; 4])),
            Key::Paste(text) => self.paste(text),
            Key::Alt(Enter) | Key::Control('j') => self.replace_from(at, "\n"),
            Key::Plain(Left) | Key::Control('b') => self.cursor = self.letter_before(),
            Key::Plain(Right) | Key::Control('f') => self.cursor = self.letter_after(),
            Key::Alt(Left | Char('b')) => self.cursor = self.word_before(),
            Key::Alt(Right | Char('f')) => self.cursor = self.word_after(),
            Key::Plain(Home) | Key::Control('a') => self.cursor = line.start,
            Key::Plain(End) | Key::Control('e') => self.cursor = line.end,
            Key::Plain(Backspace) | Key::Control('h') => self.replace_from(self.letter_before(), ""),
            Key::Plain(Delete) | Key::Control('d') => {
                self.entry.typed.replace_range(at..self.letter_after(), "")
            }
            Key::Alt(Backspace) | Key::Control('w') => self.cut(self.word_before()..at),
            Key::Alt(Char('d')) => self.cut(at..self.word_after()),
            Key::Control('u') => self.cut(line.start..at),
            Key::Control('k') => self.cut(at..line.end),
            Key::Control('y') => self.replace_from(at, &self.cut.clone()),
            Key::Plain(Up) | Key::Control('p') if line.start > 0 => self.move_to_line(line.start - 1),
            Key::Plain(Down) | Key::Control('n') if line.end < self.entry.typed.len() => {
                self.move_to_line(line.end + 1)
            }
            Key::Plain(Up) | Key::Control('p') => self.recall(|history, now| history.earlier(now, false)),
            Key::Control('r') => self.recall(|history, now| history.earlier(now, true)),
            Key::Plain(Down) | Key::Control('n') => self.recall(|history, _| history.later()),
            _ => {}
        }
    }

    /// At most `most` rows around the cursor, and its row and column among them.
    pub(super) fn rows(&self, width: usize, most: usize) -> (Vec<String>, (usize, usize)) {
        let (mut rows, mut row, mut used, mut cursor) = (Vec::new(), PROMPT.to_owned(), PROMPT.len(), None);
        for (at, letter) in self.entry.typed.grapheme_indices(true) {
            let shown = if letter == "\t" { "    ".into() } else { harmless(letter) };
            let is_break = shown == "\n";
            if !is_break && used + display_width(&shown) >= width {
                rows.push(mem::replace(&mut row, "  ".into()));
                used = 2;
            }
            cursor = cursor.or((at >= self.cursor).then_some((rows.len(), used)));
            if is_break {
                rows.push(mem::replace(&mut row, "  ".into()));
                used = 2;
            } else {
                used += display_width(&shown);
                row += &shown;
            }
        }
        let (cursor_row, column) = cursor.unwrap_or((rows.len(), used));
        rows.push(row);
        let hidden = (cursor_row + 1).saturating_sub(most);
        (rows.into_iter().skip(hidden).take(most).collect(), (cursor_row - hidden, column))
    }

    fn paste(&mut self, text: String) {
        if self.cursor == 0 && text.starts_with('!') {
            self.replace_from(0, " ");
        }
        let lines = text.lines().count();
        if lines <= 6 && text.len() <= 1000 {
            return self.replace_from(self.cursor, &text);
        }
        let size =
            if lines > 1 { counted(lines, "line") } else { counted(text.chars().count(), "character") };
        let label = format!("[paste {}: {size}]", self.entry.pastes.len() + 1);
        self.replace_from(self.cursor, &label);
        self.entry.pastes.push((label, text));
    }

    fn recall(&mut self, find: impl FnOnce(&mut History, &Entry) -> Option<Entry>) {
        if let Some(entry) = find(&mut self.history, &self.entry) {
            self.set(entry);
        }
    }

    fn cut(&mut self, range: Range<usize>) {
        self.cursor = range.start;
        self.cut = self.entry.typed.drain(range).collect();
    }

    fn line_at(&self, at: usize) -> Range<usize> {
        let text = &self.entry.typed;
        text[..at].rfind('\n').map_or(0, |end| end + 1)
            ..text[at..].find('\n').map_or(text.len(), |end| at + end)
    }

    /// Keeps the column as well as it can.
    fn move_to_line(&mut self, within: usize) {
        let column = display_width(&self.entry.typed[self.line_at(self.cursor).start..self.cursor]);
        let line = self.line_at(within);
        let mut used = 0;
        let past = self.entry.typed[line.clone()].grapheme_indices(true).find(|(_, letter)| {
            used += display_width(letter);
            used > column
        });
        self.cursor = past.map_or(line.end, |(at, _)| line.start + at);
    }

    /// A paste's label counts as one letter, so that it is kept whole or removed whole.
    fn letter_before(&self) -> usize {
        let before = self.before_cursor();
        let label = self.labels().find(|label| before.ends_with(label));
        self.cursor - label.or_else(|| before.graphemes(true).next_back()).map_or(0, str::len)
    }

    fn letter_after(&self) -> usize {
        let after = &self.entry.typed[self.cursor..];
        let label = self.labels().find(|label| after.starts_with(label));
        self.cursor + label.or_else(|| after.graphemes(true).next()).map_or(0, str::len)
    }

    fn word_before(&self) -> usize {
        let before = self.before_cursor().trim_end();
        let rest = self.labels().find_map(|label| before.strip_suffix(label));
        rest.unwrap_or_else(|| before.trim_end_matches(|it: char| !it.is_whitespace())).len()
    }

    fn word_after(&self) -> usize {
        let after = self.entry.typed[self.cursor..].trim_start();
        let rest = self.labels().find_map(|label| after.strip_prefix(label));
        self.entry.typed.len()
            - rest.unwrap_or_else(|| after.trim_start_matches(|it: char| !it.is_whitespace())).len()
    }

    fn labels(&self) -> impl Iterator<Item = &str> {
        self.entry.pastes.iter().map(|(label, _)| label.as_str())
    }
}
