//! The `grep` tool.

use std::{fs, io, path::Path};

use grep_matcher::{LineTerminator, Matcher};
use grep_regex::{RegexMatcher, RegexMatcherBuilder};
use grep_searcher::{Searcher, SearcherBuilder, Sink, SinkContext, SinkMatch};
use reinsman_hand::Setup;
use rustix::fs::OFlags;
use serde::Deserialize;

use super::{
    at,
    listing::{Deadline, Listing, checked, invalid},
    open,
    text::{Text, char_start},
    to_text,
};
use crate::calls::Responder;

const MAX_OUTPUT: usize = 100 << 10;
const MAX_SEARCHED_LINE: usize = 32 << 20;

/// A longer line is shown as the pieces around its matches.
const MAX_SHOWN_LINE: usize = 2000;
const MAX_PIECES: usize = 10;
const PIECE_MARGIN: usize = 100;

#[derive(Deserialize)]
pub(super) struct Input {
    pattern: String,
    path: Option<String>,
    glob: Option<String>,
    context: Option<u16>,
    ignored: Option<bool>,
}

pub(super) fn grep(setup: &Setup, input: &Input, responder: &Responder) -> io::Result<String> {
    let matcher =
        RegexMatcherBuilder::new().multi_line(true).crlf(true).build(checked("pattern", &input.pattern)?);
    let matcher = matcher.map_err(|error| invalid("pattern", error))?;
    let context = input.context.unwrap_or(0).into();
    let mut searcher = SearcherBuilder::new()
        .line_terminator(LineTerminator::crlf())
        .bom_sniffing(false)
        .heap_limit(Some(MAX_SEARCHED_LINE))
        .before_context(context)
        .after_context(context)
        .build();
    at(setup, input.path.as_deref().unwrap_or("."), |root| {
        let is_one_file = fs::metadata(root)?.is_file();
        let deadline = Deadline::new(responder);
        let listing = Listing::of(setup, root, usize::MAX, input.ignored == Some(true), &deadline)?;
        let base =
            if root.starts_with(&setup.workdir) { &setup.workdir } else { root.parent().unwrap_or(root) };
        let is_chosen = filter(&listing, base, input.glob.as_deref())?;
        let mut output = String::new();
        let mut chosen =
            listing.entries.iter().filter(|(path, kind)| kind.is_file() && is_chosen(path)).peekable();
        if chosen.peek().is_none() && input.glob.is_some() {
            return Ok(listing.no_matches(&is_chosen)
                + "\n[`glob` chose no file. It is one pattern, such as `*.{py,js}`]");
        }
        let mut unread = Vec::new();
        for (path, _) in chosen {
            deadline.check()?;
            let is_parted = context > 0 && !output.is_empty();
            let mut found =
                Found { matcher: &matcher, path, output: &mut output, is_parted, shown: Vec::new() };
            match found.search(&mut searcher) {
                Ok(false) if is_one_file => return Err(io::Error::other(super::BINARY)),
                Err(error) if is_one_file => return Err(error),
                // One unreadable file does not spoil the search.
                Err(error) if error.kind() != io::ErrorKind::NotFound => unread.push((path, error)),
                _ => {}
            }
            if output.len() > MAX_OUTPUT {
                output.truncate(output[..output.floor_char_boundary(MAX_OUTPUT)].rfind('\n').unwrap_or(0));
                return Ok(format!(
                    "{output}\n[truncated at {} KiB: narrow `pattern` or `path`]",
                    MAX_OUTPUT >> 10
                ));
            }
        }
        let output = if output.pop().is_none() { listing.no_matches(&is_chosen) } else { output };
        let Some((path, error)) = unread.first() else { return Ok(output) };
        let (count, path) = (unread.len(), path.display());
        Ok(format!("{output}\n[files left out in whole or in part: {count}. The first is {path}: {error}]"))
    })
}

/// The pattern may match any tail of a path under `base`, or a folder on it. `!` before it chooses the other files.
fn filter<'a>(
    listing: &Listing,
    base: &'a Path,
    glob: Option<&str>,
) -> io::Result<impl Fn(&Path) -> bool + use<'a>> {
    let glob = glob.filter(|glob| !glob.is_empty());
    let is_negated = glob.is_some_and(|glob| glob.starts_with('!'));
    let matcher = glob.map(|glob| {
        let glob = glob.trim_start_matches('!');
        let tail = Path::new(glob).strip_prefix(base).ok().and_then(Path::to_str).unwrap_or(glob);
        listing.matcher("glob", &format!("**/{}", tail.trim_start_matches("./").trim_matches('/')))
    });
    let matcher = matcher.transpose()?;
    Ok(move |path: &Path| {
        let mut tails =
            path.strip_prefix(base).unwrap_or(path).ancestors().filter(|it| !it.as_os_str().is_empty());
        matcher.as_ref().is_none_or(|matcher| tails.any(|tail| matcher.is_match(tail)) != is_negated)
    })
}

/// Prints one file's matches as grep does.
struct Found<'a> {
    matcher: &'a RegexMatcher,
    path: &'a Path,
    output: &'a mut String,
    /// Whether a separator is due before the next line.
    is_parted: bool,
    shown: Vec<u8>,
}

impl Found<'_> {
    /// Returns whether it is text.
    fn search(&mut self, searcher: &mut Searcher) -> io::Result<bool> {
        let Some(text) = Text::of(open(self.path, OFlags::RDONLY)?, self.path)? else { return Ok(false) };
        let remark = text.remarker();
        let length = self.output.len();
        searcher.search_reader(self.matcher, text.lines, &mut *self)?;
        if let Some(remark) = remark(&self.shown).filter(|_| self.output.len() > length) {
            *self.output += &format!("[{}: {remark}]\n", self.path.display());
        }
        Ok(true)
    }

    /// Returns whether there is room for more.
    fn print(&mut self, number: Option<u64>, mark: char, line: &[u8]) -> bool {
        if std::mem::take(&mut self.is_parted) {
            *self.output += "--\n";
        }
        let line = line.strip_suffix(b"\n").unwrap_or(line);
        let line = line.strip_suffix(b"\r").unwrap_or(line);
        let head = format!("{}{mark}{}{mark}", self.path.display(), number.unwrap_or(0));
        if line.len() <= MAX_SHOWN_LINE {
            self.shown.extend(line);
            *self.output += &format!("{head}{}\n", to_text(line));
        } else {
            self.print_pieces(&head, line);
        }
        self.output.len() <= MAX_OUTPUT
    }

    fn print_pieces(&mut self, head: &str, line: &[u8]) {
        let mut done = 0;
        for count in 0..=MAX_PIECES {
            let found = self.matcher.find_at(line, done).ok().flatten().filter(|_| done < line.len());
            // A line of context has no match, and its start is shown.
            let Some(found) = found.map(|it| it.start()..it.end()).or((count == 0).then_some(0..0)) else {
                return;
            };
            if count == MAX_PIECES {
                *self.output += &format!("[this line has more matches, from column {}]\n", found.start + 1);
                return;
            }
            let start = char_start(line, found.start.saturating_sub(PIECE_MARGIN));
            done = char_start(line, found.end.min(found.start + PIECE_MARGIN) + PIECE_MARGIN);
            self.shown.extend(&line[start..done]);
            let more = if done < line.len() { "…" } else { "" };
            *self.output += &format!("{head}[column {}] {}{more}\n", start + 1, to_text(&line[start..done]));
        }
    }
}

impl Sink for Found<'_> {
    type Error = io::Error;

    fn matched(&mut self, _: &Searcher, found: &SinkMatch<'_>) -> io::Result<bool> {
        Ok(self.print(found.line_number(), ':', found.bytes()))
    }

    fn context(&mut self, _: &Searcher, context: &SinkContext<'_>) -> io::Result<bool> {
        Ok(self.print(context.line_number(), '-', context.bytes()))
    }

    fn context_break(&mut self, _: &Searcher) -> io::Result<bool> {
        self.is_parted = true;
        Ok(true)
    }
}
