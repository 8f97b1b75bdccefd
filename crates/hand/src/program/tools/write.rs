//! The `write` tool. A file that exists keeps its encoding and its line ends.

use std::{
    collections::{HashMap, VecDeque},
    fs,
    io::{self, Read},
    path::Path,
};

use rustix::fs::OFlags;
use serde::Deserialize;

use super::{MAX_FILE, at, check_writable, encoding::Form, notebook, open, overwrite};
use crate::seen::Seen;

#[derive(Deserialize)]
pub(super) struct Input {
    file_path: String,
    content: String,
}

pub(super) fn write(
    seen: Seen<'_>,
    Input { file_path, content }: &Input,
    shared_since: Option<i64>,
) -> io::Result<String> {
    at(seen.setup, file_path, |path| {
        check_writable(seen.setup, path)?;
        if notebook::is_named_as_one(path) && !content.is_empty() {
            notebook::check(content)?;
        }
        let old = present_bytes(path)?;
        let (bytes, kept) = in_form_of(&old, content)?;
        let is_news =
            || !old.is_empty() && shared_since.is_some_and(|since| seen.is_unseen_change(path, since));
        if bytes != old && (seen.is_outdated(path) || is_news()) {
            return Err(io::Error::other(
                "it has changed since you last saw it, perhaps by the user, so nothing was written. `read` all of \
                 it, from its first line on, and keep those changes, or use `edit`",
            ));
        }
        path.parent().map_or(Ok(()), fs::create_dir_all)?;
        overwrite(path, &bytes)?;
        seen.note_as_it_is(path);
        let kept = if kept.is_empty() { String::new() } else { format!(", keeping {}", kept.join(" and ")) };
        Ok(format!("wrote {} bytes to {file_path}{kept}", bytes.len()))
    })
}

fn present_bytes(path: &Path) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    match open(path, OFlags::RDONLY) {
        Ok(file) => file.take(MAX_FILE).read_to_end(&mut bytes).map(|_| bytes),
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(bytes),
        Err(error) => Err(error),
    }
}

/// The content as the `old` file would hold it, and what was kept of that file's form.
fn in_form_of(old: &[u8], content: &str) -> io::Result<(Vec<u8>, Vec<String>)> {
    let form = Form::of(old).ok_or_else(|| {
        io::Error::other("it is binary, or UTF-16 with no byte order mark; to replace it, remove it first")
    })?;
    let (old, is_damaged) = form.encoding.decode_with_bom_removal(old);
    if is_damaged && content.contains('\u{fffd}') {
        return Err(io::Error::other(format!(
            "it has bytes that are not valid in {form}, which `\u{fffd}` would erase; use `edit`"
        )));
    }
    let converted = with_line_ends_of(&old, content);
    let mut kept = Vec::from_iter((!form.is_plain()).then(|| form.to_string()));
    kept.extend(
        converted.as_ref().filter(|(text, _)| text != content).map(|(_, name)| format!("{name} line ends")),
    );
    Ok((form.encode(converted.as_ref().map_or(content, |(text, _)| text))?, kept))
}

/// `None` if the old text has no carriage return at the end of a line, so the content is taken as it is.
fn with_line_ends_of(old: &str, content: &str) -> Option<(String, &'static str)> {
    let crlf = old.matches("\r\n").count();
    let all = old.matches('\n').count();
    if all == 0 && old.contains('\r') {
        return Some((content.replace("\r\n", "\n").replace('\n', "\r"), "CR"));
    } else if crlf == 0 {
        return None;
    } else if crlf == all {
        return Some((content.replace("\r\n", "\n").replace('\n', "\r\n"), "CRLF"));
    }
    // Each line that stays keeps its own end, and a new one gets the commoner.
    let mut ends = HashMap::<_, VecDeque<_>>::new();
    for (line, end) in lines(old).filter(|(_, end)| !end.is_empty()) {
        ends.entry(line).or_default().push_back(end);
    }
    let usual = if 2 * crlf > all { "\r\n" } else { "\n" };
    let ended = lines(content).flat_map(|(line, end)| match end {
        "" => [line, end],
        _ => [line, ends.get_mut(line).and_then(VecDeque::pop_front).unwrap_or(usual)],
    });
    Some((ended.collect(), "mixed"))
}

/// Each line and its end.
fn lines(text: &str) -> impl Iterator<Item = (&str, &str)> {
    text.split_inclusive('\n').map(|line| {
        line.split_at(line.strip_suffix("\r\n").or_else(|| line.strip_suffix('\n')).unwrap_or(line).len())
    })
}
