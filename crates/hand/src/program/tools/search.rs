//! The `glob` and `grep` tools. Neither follows links or enters `.git`.

use std::{
    collections::BinaryHeap,
    fs, io,
    path::{Path, PathBuf},
    time::{Duration, Instant, SystemTime},
};

use globset::GlobBuilder;
use grep_regex::RegexMatcherBuilder;
use grep_searcher::{BinaryDetection, SearcherBuilder, sinks};
use ignore::{DirEntry, WalkBuilder};
use reinsman_hand::Setup;
use rustix::fs::OFlags;
use serde::Deserialize;

use super::{at, open, shorten, to_text};
use crate::calls::Ticket;

const MAX_PATHS: usize = 200;
const MAX_MATCHES: usize = 100 << 10;
const MAX_SHOWN_LINE: usize = 2000;
const MAX_SEARCHED_LINE: usize = 32 << 20;
const MAX_PATTERN: usize = 10_000;
const TIME_LIMIT: Duration = Duration::from_secs(60);

#[derive(Deserialize)]
pub(super) struct Input {
    pattern: String,
    path: Option<String>,
}

pub(super) fn glob(setup: &Setup, input: &Input, ticket: &Ticket) -> io::Result<String> {
    // The walk starts below the directories that the pattern spells out.
    let pattern = input.pattern()?;
    let literal = &pattern[..pattern.find(['*', '?', '[', '{', '\\']).unwrap_or(pattern.len())];
    let (base, pattern) = pattern.split_at(literal.rfind('/').map_or(0, |slash| slash + 1));
    let glob = GlobBuilder::new(pattern).literal_separator(true).build().map_err(bad_pattern)?;
    // A set reports a pattern that is too complex, where a single matcher would panic.
    let matcher = globset::GlobSet::builder().add(glob).build().map_err(bad_pattern)?;
    let depth = (!pattern.contains("**")).then(|| pattern.split('/').count());
    at(setup, input.root(), |root| fs::metadata(root))?;
    at(setup, &Path::new(input.root()).join(base).to_string_lossy(), |root| {
        let mut newest = BinaryHeap::<(std::cmp::Reverse<SystemTime>, PathBuf)>::new();
        let mut count = 0;
        walk(WalkBuilder::new(root).standard_filters(false).max_depth(depth), ticket, |entry| {
            if entry.depth() > 0 && entry.path().strip_prefix(root).is_ok_and(|path| matcher.is_match(path)) {
                let modified = entry.metadata().ok().and_then(|metadata| metadata.modified().ok());
                newest
                    .push((std::cmp::Reverse(modified.unwrap_or(SystemTime::UNIX_EPOCH)), entry.into_path()));
                count += 1;
                if count > MAX_PATHS {
                    newest.pop();
                }
            }
            true
        })?;
        let mut lines: Vec<_> =
            newest.into_sorted_vec().iter().map(|(_, path)| path.display().to_string()).collect();
        if count > MAX_PATHS {
            lines.push(format!("[truncated: these are the newest {MAX_PATHS} of {count} matches]"));
        }
        Ok(listing(&lines))
    })
}

pub(super) fn grep(setup: &Setup, input: &Input, ticket: &Ticket) -> io::Result<String> {
    let matcher = RegexMatcherBuilder::new()
        .multi_line(true)
        .crlf(true)
        .build(input.pattern()?)
        .map_err(bad_pattern)?;
    let mut searcher = SearcherBuilder::new()
        .line_terminator(grep_matcher::LineTerminator::crlf())
        .binary_detection(BinaryDetection::quit(0))
        .heap_limit(Some(MAX_SEARCHED_LINE))
        .build();
    at(setup, input.root(), |root| {
        fs::metadata(root)?;
        let (mut lines, mut size) = (Vec::new(), 0);
        let mut files = WalkBuilder::new(root);
        walk(files.hidden(false).git_global(false).sort_by_file_name(Ord::cmp), ticket, |entry| {
            let sink = sinks::Bytes(|number, line| {
                let line = shorten(to_text(line).trim_end_matches(['\r', '\n']), MAX_SHOWN_LINE);
                let line =
                    format!("{}:{number}:{}", entry.path().display(), line.trim_start_matches('\u{feff}'));
                size += line.len() + 1;
                lines.extend((size <= MAX_MATCHES).then_some(line));
                Ok(size <= MAX_MATCHES)
            });
            if entry.file_type().is_some_and(|kind| kind.is_file()) {
                // One unreadable file does not spoil the search.
                let _ = open(entry.path(), OFlags::RDONLY)
                    .and_then(|file| searcher.search_file(&matcher, &file, sink));
            }
            size <= MAX_MATCHES
        })?;
        if size > MAX_MATCHES {
            lines.push(format!("[truncated at {} KiB: narrow `pattern` or `path`]", MAX_MATCHES >> 10));
        }
        Ok(listing(&lines))
    })
}

impl Input {
    fn root(&self) -> &str {
        self.path.as_deref().unwrap_or(".")
    }

    fn pattern(&self) -> io::Result<&str> {
        let too_long = || bad_pattern(format!("it is over {MAX_PATTERN} bytes"));
        Some(&*self.pattern).filter(|pattern| pattern.len() <= MAX_PATTERN).ok_or_else(too_long)
    }
}

/// Visits entries for as long as `visit` returns true.
fn walk(
    builder: &mut WalkBuilder,
    ticket: &Ticket,
    mut visit: impl FnMut(DirEntry) -> bool,
) -> io::Result<()> {
    let began = Instant::now();
    for entry in builder.filter_entry(|entry| entry.file_name() != ".git").build().flatten() {
        if ticket.is_cancelled() || began.elapsed() > TIME_LIMIT {
            return Err(io::Error::other("the search was stopped before its end; narrow `path`"));
        }
        if !visit(entry) {
            break;
        }
    }
    Ok(())
}

fn listing(lines: &[String]) -> String {
    if lines.is_empty() { "no matches".into() } else { lines.join("\n") }
}

fn bad_pattern(error: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("invalid `pattern`: {error}"))
}
