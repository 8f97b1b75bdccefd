//! Markdown for a terminal. Code is never wrapped, so that it can be copied.

use pulldown_cmark::{Event, Options, Parser, Tag, TagEnd};
use textwrap::{
    WordSeparator, WordSplitter,
    core::{Word, display_width},
};

use crate::terminal::{self, harmless};

const BOLD: &str = "\x1b[1m";
const ITALIC: &str = "\x1b[3m";
const STRUCK: &str = "\x1b[9m";
const CODE: &str = "\x1b[36m";
const RESET: &str = "\x1b[0m";

pub(crate) fn render(text: &str) -> String {
    let mut page =
        Page { width: terminal::size().0 - 1, has_colour: terminal::has_colour(), ..Page::default() };
    Parser::new_ext(text, Options::ENABLE_TABLES | Options::ENABLE_STRIKETHROUGH).for_each(|it| page.add(it));
    page.end_line();
    page.done.trim_end().to_owned()
}

/// Chinese and Japanese have no spaces, so a row may also end before a wide letter, though not before punctuation.
fn words(line: &str) -> Box<dyn Iterator<Item = Word<'_>> + '_> {
    let is_wide_letter = |it: char| it.is_alphabetic() && display_width(it.encode_utf8(&mut [0; 4])) == 2;
    let (mut words, mut start, mut last) = (Vec::new(), 0, None);
    for (at, letter) in line.char_indices() {
        if at > start && letter != ' ' && (last == Some(' ') || is_wide_letter(letter)) {
            words.push(Word::from(&line[start..at]));
            start = at;
        }
        last = Some(letter);
    }
    Box::new(words.into_iter().chain([Word::from(&line[start..])]))
}

#[derive(Default)]
struct Page {
    width: usize,
    has_colour: bool,
    done: String,
    /// The paragraph, cell or block of code under way.
    line: String,
    styles: Vec<&'static str>,
    /// For each quote or item that is open, what its next line begins with.
    margins: Vec<String>,
    /// For each list that is open, its next number.
    lists: Vec<Option<u64>>,
    links: Vec<String>,
    table: Vec<Vec<String>>,
}

impl Page {
    fn add(&mut self, event: Event<'_>) {
        match event {
            Event::Start(tag) => self.start(tag),
            Event::End(tag) => self.end(tag),
            // Only now, since a character reference can stand for a control character.
            Event::Text(text) | Event::Html(text) | Event::InlineHtml(text) => self.line += &harmless(&text),
            Event::Code(code) if self.has_colour => {
                self.restyle(Some(CODE));
                self.line += &harmless(&code);
                self.restyle(None);
            }
            Event::Code(code) => self.line += &format!("`{}`", harmless(&code)),
            Event::SoftBreak | Event::HardBreak => self.end_line(),
            Event::Rule => {
                self.end_line();
                self.write("────────");
                self.gap();
            }
            _ => {}
        }
    }

    fn start(&mut self, tag: Tag<'_>) {
        match tag {
            Tag::Heading { .. } | Tag::Strong => self.restyle(Some(BOLD)),
            Tag::Emphasis => self.restyle(Some(ITALIC)),
            Tag::Strikethrough => self.restyle(Some(STRUCK)),
            Tag::Link { dest_url, .. } | Tag::Image { dest_url, .. } => self.links.push(harmless(&dest_url)),
            Tag::TableHead | Tag::TableRow => self.table.push(Vec::new()),
            Tag::BlockQuote(_) => {
                self.end_line();
                self.margins.push("│ ".into());
            }
            Tag::List(first) => {
                self.end_line();
                self.lists.push(first);
            }
            Tag::Item => {
                let number = self.lists.last_mut().and_then(|next| next.replace((*next)? + 1));
                self.margins.push(number.map_or("• ".into(), |number| format!("{number}. ")));
            }
            _ => self.end_line(),
        }
    }

    fn end(&mut self, tag: TagEnd) {
        match tag {
            TagEnd::Strong | TagEnd::Emphasis | TagEnd::Strikethrough => self.restyle(None),
            TagEnd::Link | TagEnd::Image => {
                let url = self.links.pop().filter(|url| !self.line.ends_with(url));
                self.line.extend(url.map(|url| format!(" ({url})")));
            }
            TagEnd::TableHead | TagEnd::TableRow => {}
            TagEnd::TableCell if let Some(row) = self.table.last_mut() => {
                row.push(std::mem::take(&mut self.line))
            }
            TagEnd::Table => self.end_table(),
            TagEnd::CodeBlock => {
                let (on, off) = if self.has_colour { (CODE, RESET) } else { ("", "") };
                std::mem::take(&mut self.line)
                    .lines()
                    .for_each(|line| self.write(&format!("{on}{line}{off}")));
                self.gap();
            }
            TagEnd::Item | TagEnd::BlockQuote(_) => {
                self.end_line();
                self.margins.pop();
            }
            TagEnd::List(_) => {
                if self.lists.pop().is_some() && self.lists.is_empty() {
                    self.gap();
                }
            }
            TagEnd::Heading(_) => {
                self.restyle(None);
                self.gap();
            }
            _ => self.gap(),
        }
    }

    /// Opens a style, or closes the last.
    fn restyle(&mut self, opened: Option<&'static str>) {
        match opened {
            Some(style) => self.styles.push(style),
            None => _ = self.styles.pop(),
        }
        if self.has_colour {
            self.line.extend([RESET].iter().chain(self.styles.iter().rev().take(4)).copied());
        }
    }

    fn end_table(&mut self) {
        let rows = std::mem::take(&mut self.table);
        let width =
            |column| rows.iter().filter_map(|row| row.get(column)).map(|it: &String| display_width(it)).max();
        let widths = Vec::from_iter((0..).map_while(width).map(|width: usize| width.min(self.width)));
        let rule = Vec::from_iter(widths.iter().map(|width| "─".repeat(*width)));
        for row in rows.iter().take(1).chain([&rule]).chain(rows.iter().skip(1)) {
            let pad = |(cell, width): (&String, &usize)| {
                format!("{cell}{}  ", " ".repeat(width.saturating_sub(display_width(cell))))
            };
            self.write(String::from_iter(row.iter().zip(&widths).map(pad)).trim_end());
        }
        self.gap();
    }

    fn end_line(&mut self) {
        let line = std::mem::take(&mut self.line);
        if !line.is_empty() {
            let room = self.width.saturating_sub(display_width(&self.margin())).max(20);
            let options =
                textwrap::Options::new(room).break_words(false).word_splitter(WordSplitter::NoHyphenation);
            let options = options.word_separator(WordSeparator::Custom(words));
            textwrap::wrap(&line, options).iter().for_each(|row| self.write(row));
        }
    }

    fn gap(&mut self) {
        self.end_line();
        if !self.done.ends_with("\n\n") {
            self.done.push('\n');
        }
    }

    /// An item's mark is shown once.
    fn write(&mut self, row: &str) {
        self.done += &format!("{}{row}\n", self.margin());
        if let Some(mark) = self.margins.last_mut().filter(|mark| *mark != "│ ") {
            *mark = " ".repeat(display_width(mark));
        }
    }

    /// Deeper nesting is not indented further.
    fn margin(&self) -> String {
        self.margins[self.margins.len().saturating_sub(8)..].concat()
    }
}
