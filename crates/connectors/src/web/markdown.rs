//! Writes Markdown straight from HTML's tokens.
//!
//! No tree is built. Building one is quadratic on deep or misnested pages, and walking it needs a deep stack.

use html5gum::{DefaultEmitter, StartTag, State, Token, Tokenizer};
use url::Url;

/// Lists and quotes nested deeper than this are indented no further.
const MAX_NESTING: usize = 8;
const MAX_LINK_BYTES: usize = 2048;
const UNSEEN: &[&str] = &["script", "style", "noscript", "iframe", "noembed", "template", "svg", "select"];
const PARAGRAPHS: &[&str] =
    &["p", "dl", "figure", "section", "article", "header", "footer", "nav", "main", "aside"];
const LINES: &[&str] = &["div", "br", "dt", "dd", "caption", "figcaption", "summary", "details", "form"];

/// It stops soon after `limit` bytes are written.
pub(super) fn of(html: &str, url: &Url, limit: usize) -> String {
    let mut emitter = DefaultEmitter::default();
    emitter.naively_switch_states(true);
    let mut writer = Writer { base: Some(url.clone()), ..Writer::default() };
    let mut tokens = Tokenizer::new_with_emitter(html, emitter);
    while let Some(Ok(token)) = tokens.next() {
        match token {
            // In SVG and XHTML, `<title/>` and `<script/>` are complete, and no raw text follows.
            Token::StartTag(tag) if tag.self_closing && html5gum::naive_next_state(&tag.name).is_some() => {
                tokens.set_state(State::Data)
            }
            Token::StartTag(tag) => writer.start(&String::from_utf8_lossy(&tag.name), &tag),
            Token::EndTag(tag) => writer.end(&String::from_utf8_lossy(&tag.name)),
            Token::String(text) => writer.text(&String::from_utf8_lossy(&text), limit),
            _ => {}
        }
        if writer.out.len() > limit {
            break;
        }
    }
    writer.out
}

/// Breaks, spaces and opening marks wait for text, so that empty elements leave nothing behind.
#[derive(Default)]
struct Writer {
    out: String,
    base: Option<Url>,
    breaks: usize,
    space: bool,
    /// A list item's bullet.
    bullet: String,
    /// A heading's hashes.
    heading: String,
    containers: Vec<Container>,
    spans: Vec<Span>,
    /// The element being skipped, and how many of its kind are open.
    unseen: Option<(&'static str, usize)>,
    preformatted: bool,
    row: Option<Row>,
    needs_rule: bool,
}

enum Container {
    Quote,
    /// With the number of the last item, if it is ordered.
    List(Option<u64>),
}

struct Span {
    mark: &'static str,
    href: Option<String>,
    is_written: bool,
}

#[derive(Default)]
struct Row {
    cells: usize,
    written: usize,
}

impl Writer {
    fn start(&mut self, name: &str, tag: &StartTag<()>) {
        let attribute = |key: &str| tag.attributes.get(key.as_bytes()).map(|it| String::from_utf8_lossy(it));
        if let Some((unseen, open)) = &mut self.unseen {
            *open += usize::from(*unseen == name && !tag.self_closing);
            return;
        }
        match name {
            "br" if self.preformatted => self.breaks += 1,
            _ if self.preformatted => {}
            "base" => self.base = attribute("href").and_then(|href| self.link(&href)).or(self.base.take()),
            "title" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => {
                self.gap(2);
                self.heading = "#".repeat(name[1..].parse().unwrap_or(1)) + " ";
            }
            "blockquote" | "ul" | "ol" => {
                self.gap(if self.containers.is_empty() { 2 } else { 1 });
                let first = attribute("start").and_then(|start| start.parse().ok()).unwrap_or(1_u64);
                let list = Container::List((name == "ol").then(|| first.saturating_sub(1)));
                self.containers.push(if name == "blockquote" { Container::Quote } else { list });
            }
            "li" => {
                self.gap(1);
                self.bullet = match self.containers.last_mut() {
                    Some(Container::List(Some(number))) => {
                        *number = number.saturating_add(1);
                        format!("{number}. ")
                    }
                    _ => "- ".into(),
                };
            }
            "pre" => {
                self.end_row();
                self.alone(2, "```");
                self.breaks = 1;
                self.preformatted = true;
            }
            "hr" if self.row.is_none() => self.alone(2, "---"),
            "table" => {
                self.end_row();
                self.gap(2);
                self.needs_rule = true;
            }
            "tr" => self.end_row(),
            "td" | "th" => self.row.get_or_insert_default().cells += 1,
            "img" => {
                if let Some(alt) = attribute("alt").filter(|alt| !alt.trim().is_empty()) {
                    let source = attribute("src").and_then(|src| self.link(&src)).map(String::from);
                    self.text(&format!("![{}]({})", alt.trim(), source.unwrap_or_default()), usize::MAX);
                }
            }
            _ => match (mark_of(name), UNSEEN.iter().find(|unseen| **unseen == name)) {
                (_, Some(unseen)) if !(tag.self_closing && name == "svg") => self.unseen = Some((unseen, 1)),
                (Some(mark), _) => {
                    self.close(mark);
                    let href = attribute("href").filter(|href| !href.starts_with('#')).map(Into::into);
                    if name != "a" || href.is_some() {
                        self.spans.push(Span { mark, href, is_written: false });
                    }
                }
                _ => self.separate(name),
            },
        }
    }

    fn end(&mut self, name: &str) {
        if let Some((unseen, open)) = self.unseen {
            self.unseen = Some((unseen, open - usize::from(unseen == name))).filter(|(_, open)| *open > 0);
            return;
        }
        match name {
            "pre" if self.preformatted => {
                self.breaks = 1;
                self.write("```");
                self.breaks = 2;
                self.preformatted = false;
            }
            _ if self.preformatted => {}
            "title" | "h1" | "h2" | "h3" | "h4" | "h5" | "h6" => {
                self.heading.clear();
                self.gap(2);
            }
            "blockquote" | "ul" | "ol" => {
                self.containers.pop();
                self.bullet.clear();
                self.gap(if self.containers.is_empty() { 2 } else { 1 });
            }
            "tr" => self.end_row(),
            "table" => {
                self.end_row();
                self.gap(2);
            }
            _ => match mark_of(name) {
                Some(mark) => self.close(mark),
                None => self.separate(name),
            },
        }
    }

    fn text(&mut self, text: &str, limit: usize) {
        if self.unseen.is_some() {
            return;
        }
        let preformatted = self.preformatted;
        let is_separator = |c: char| if preformatted { c == '\n' } else { c.is_ascii_whitespace() };
        for (index, piece) in text.split(is_separator).enumerate() {
            match (index, preformatted) {
                (0, _) => {}
                (_, false) => self.space = true,
                // HTML drops a newline at the very start of a block.
                (_, true) => self.breaks += usize::from(!self.out.ends_with("```")),
            }
            if !piece.is_empty() && self.out.len() <= limit {
                let piece = if self.row.is_some() { piece.replace('|', "\\|") } else { piece.to_owned() };
                self.write(&piece.replace('\0', ""));
            }
        }
    }

    fn write(&mut self, text: &str) {
        if self.breaks > 0 || self.out.is_empty() {
            self.new_line();
        } else if self.space && self.row.as_ref().is_none_or(|row| row.written == row.cells) {
            self.out.push(' ');
        }
        self.space = false;
        if let Some(row) = &mut self.row {
            for cell in row.written..row.cells {
                self.out.push_str(if cell == 0 { "| " } else { " | " });
            }
            row.written = row.cells;
        }
        let heading = std::mem::take(&mut self.heading);
        self.out.push_str(if self.row.is_some() { "" } else { &heading });
        for span in self.spans.iter_mut().filter(|span| !span.is_written && !self.preformatted) {
            self.out.push_str(span.mark);
            span.is_written = true;
        }
        self.out.push_str(text);
    }

    fn new_line(&mut self) {
        let breaks = std::mem::take(&mut self.breaks);
        if !self.out.is_empty() {
            self.out.extend(std::iter::repeat_n('\n', breaks));
        }
        let bullet = std::mem::take(&mut self.bullet);
        let indented = self.containers.len().min(MAX_NESTING).saturating_sub(usize::from(!bullet.is_empty()));
        self.out.extend(self.containers[..indented].iter().map(|container| match container {
            Container::Quote => "> ",
            Container::List(None) => "  ",
            Container::List(Some(_)) => "   ",
        }));
        self.out.push_str(&bullet);
    }

    fn separate(&mut self, name: &str) {
        if PARAGRAPHS.contains(&name) || LINES.contains(&name) {
            self.gap(if LINES.contains(&name) || !self.containers.is_empty() { 1 } else { 2 });
        }
    }

    /// A table's row must stay on one line.
    fn gap(&mut self, breaks: usize) {
        match self.row {
            Some(_) => self.space = true,
            None => self.breaks = self.breaks.max(breaks),
        }
    }

    fn alone(&mut self, breaks: usize, line: &str) {
        self.gap(breaks);
        self.write(line);
        self.gap(breaks);
    }

    /// Closes the span that began with `mark`. There is never more than one of each.
    fn close(&mut self, mark: &str) {
        let Some(index) = self.spans.iter().position(|span| span.mark == mark) else { return };
        let span = self.spans.remove(index);
        if span.is_written {
            let link =
                |href: &String| format!("]({})", self.link(href).map(String::from).unwrap_or_default());
            let closing = span.href.as_ref().filter(|_| mark == "[").map_or_else(|| mark.to_owned(), link);
            self.out.push_str(&closing);
        }
    }

    fn end_row(&mut self) {
        let Some(row) = self.row.take().filter(|row| row.written > 0) else { return };
        self.out.push_str(&" |".repeat(1 + row.cells - row.written));
        self.gap(1);
        if std::mem::take(&mut self.needs_rule) {
            self.alone(1, &format!("|{}", " --- |".repeat(row.cells)));
        }
    }

    /// Scripts and inline data are no use to a reader.
    fn link(&self, href: &str) -> Option<Url> {
        let url = self.base.as_ref()?.join(href).ok()?;
        (matches!(url.scheme(), "http" | "https" | "mailto") && url.as_str().len() <= MAX_LINK_BYTES)
            .then_some(url)
    }
}

fn mark_of(name: &str) -> Option<&'static str> {
    match name {
        "a" => Some("["),
        "b" | "strong" => Some("**"),
        "i" | "em" => Some("*"),
        "code" | "kbd" => Some("`"),
        "del" | "s" => Some("~~"),
        _ => None,
    }
}
