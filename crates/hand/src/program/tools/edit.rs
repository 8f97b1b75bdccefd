//! The `edit` tool. It works on bytes, so whatever it does not replace stays exactly as it was.

use std::{io, iter, path::Path};

use encoding_rs::UTF_8;
use memchr::{memchr, memchr_iter, memmem, memrchr};
use rustix::fs::OFlags;
use serde::Deserialize;

use super::{
    MAX_FILE, at,
    encoding::Form,
    nearest,
    notebook::{self, Notebook},
    open, overwrite, size_limit, whole,
};
use crate::seen::Seen;

/// How many places an error lists.
const MAX_LISTED: usize = 20;

#[derive(Deserialize)]
pub(super) struct Input {
    file_path: String,
    old_string: String,
    new_string: String,
    replace_all: Option<bool>,
}

/// The edited bytes, and the number of replacements.
type Edited = (Vec<u8>, usize);

pub(super) fn edit(seen: Seen<'_>, input: &Input) -> io::Result<String> {
    at(seen.setup, &input.file_path, |path| {
        super::check_writable(seen.setup, path)?;
        if input.old_string.is_empty() {
            return Err(io::Error::other("`old_string` is empty"));
        }
        if input.old_string == input.new_string {
            return Err(io::Error::other("`old_string` and `new_string` are the same"));
        }
        let file = open(path, OFlags::RDWR)?;
        let is_outdated = seen.is_outdated(path);
        let bytes = whole(&file, size_limit(path), "file")?;
        let (edited, count) = match Form::of(&bytes).filter(|form| form.encoding != UTF_8) {
            Some(form) => replace_encoded(form, &bytes, path, input)?,
            None => replace_in_file(&bytes, path, input)?,
        };
        overwrite(path, &edited)?;
        let done = format!("edited {} ({count} replacement(s))", input.file_path);
        if is_outdated {
            return Ok(done + "\n[it had also changed since you last saw it, and those changes were kept]");
        }
        seen.note_as_it_is(path);
        Ok(done)
    })
}

fn replace_encoded(form: Form, bytes: &[u8], path: &Path, input: &Input) -> io::Result<Edited> {
    let text = form.decode(bytes);
    if !form.encode(&text).is_ok_and(|again| again == bytes) {
        return Err(io::Error::other(format!(
            "it is in {form}, and has bytes that an edit would not keep; change it with bash"
        )));
    }
    let (edited, count) = replace_in_file(text.as_bytes(), path, input)?;
    Ok((form.encode(str::from_utf8(&edited).map_err(io::Error::other)?)?, count))
}

fn replace_in_file(bytes: &[u8], path: &Path, input: &Input) -> io::Result<Edited> {
    if notebook::is_named_as_one(path)
        && let Ok(text) = str::from_utf8(bytes)
        && let json = text.trim_start_matches('\u{feff}')
        && let Ok(notebook) = Notebook::parse(json)
    {
        let (edited, count) = replace_in_notebook(json, &notebook, input)?;
        return Ok(([&bytes[..text.len() - json.len()], &edited].concat(), count));
    }
    if memchr(b'\n', bytes).is_none() && memchr(b'\r', bytes).is_some() {
        // Its lines end in a carriage return alone.
        let [old_string, new_string] =
            [&input.old_string, &input.new_string].map(|it| it.replace('\n', "\r"));
        return replace(bytes, &Input { file_path: String::new(), old_string, new_string, ..*input });
    }
    let [old_string, new_string] = [&input.old_string, &input.new_string].map(|it| it.replace("\r\n", "\n"));
    let is_all_crlf =
        bytes.contains(&b'\n') && memchr_iter(b'\n', bytes).all(|at| bytes[..at].ends_with(b"\r"));
    // Models copy the carriage returns that `read` shows, but not all. They count if nothing else is changed.
    if is_all_crlf && old_string != new_string {
        return replace(bytes, &Input { file_path: String::new(), old_string, new_string, ..*input });
    }
    replace(bytes, input)
}

/// The text is sought in the cells as `read` shows them, and failing that in the JSON.
fn replace_in_notebook(json: &str, notebook: &Notebook, input: &Input) -> io::Result<Edited> {
    let counts = notebook.cells.iter().map(|cell| View::new(cell.source.as_bytes(), input).matches.len());
    let numbers = Vec::from_iter((1..).zip(counts).flat_map(|(number, count)| iter::repeat_n(number, count)));
    if numbers.is_empty() {
        if !json.contains(&input.old_string) {
            return Err(not_found(notebook.render().as_bytes(), input, " within one cell"));
        }
        let (edited, count) = replace(json.as_bytes(), input)?;
        return notebook::check(&String::from_utf8_lossy(&edited)).map(|()| (edited, count));
    }
    check_count(numbers.len(), input, "in cells", numbers.iter().copied())?;
    let mut edited = String::new();
    let mut done = 0;
    for (_, cell) in (1..).zip(&notebook.cells).filter(|(number, _)| numbers.binary_search(number).is_ok()) {
        let (source, _) = replace(cell.source.as_bytes(), input)?;
        edited += &json[done..cell.span.start];
        edited += &notebook::source_json(&String::from_utf8_lossy(&source), &json[cell.span.clone()]);
        done = cell.span.end;
    }
    Ok(((edited + &json[done..]).into_bytes(), numbers.len()))
}

fn not_found(text: &[u8], input: &Input, scope: &str) -> io::Error {
    let advice = nearest::describe(text, input.old_string.as_bytes());
    let advice = advice.unwrap_or_else(|| "Nothing in the file is much like it; `read` the file.".into());
    io::Error::other(format!("`old_string` was not found{scope}. {advice}"))
}

fn check_count(
    count: usize,
    input: &Input,
    unit: &str,
    places: impl Iterator<Item = usize>,
) -> io::Result<()> {
    if count > 1 && input.replace_all != Some(true) {
        let places = Vec::from_iter(places.take(MAX_LISTED).map(|place| place.to_string())).join(", ");
        let more = if count > MAX_LISTED { " and more" } else { "" };
        return Err(io::Error::other(format!(
            "`old_string` appears {count} times, {unit} {places}{more}; add the text around it, or set `replace_all`"
        )));
    }
    if count.saturating_mul(input.new_string.len()) as u64 > 2 * MAX_FILE {
        return Err(io::Error::other("the edited file would be too large for this tool"));
    }
    Ok(())
}

fn replace(bytes: &[u8], input: &Input) -> io::Result<Edited> {
    let view = View::new(bytes, input);
    let old = input.old_string.as_bytes();
    let new = input.new_string.as_bytes();
    let matches = &view.matches;
    if matches.is_empty() {
        return Err(not_found(&view.text, input, ""));
    }
    let lines = matches.iter().map(|&at| 1 + memchr_iter(b'\n', &view.text[..at]).count());
    check_count(matches.len(), input, "at lines", lines)?;
    // What both strings begin and end with is not touched, so its line ends stay even if they are mixed.
    let prefix = iter::zip(old, new).take_while(|(a, b)| a == b).count();
    let suffix =
        iter::zip(old[prefix..].iter().rev(), new[prefix..].iter().rev()).take_while(|(a, b)| a == b).count();
    let inserted = &new[prefix..new.len() - suffix];
    let inserted_crlf = inserted.split(|&byte| byte == b'\n').collect::<Vec<_>>().join(&b"\r\n"[..]);
    let converts = inserted.contains(&b'\n') && !new.contains(&b'\r');
    let mut edited = Vec::with_capacity(bytes.len());
    let mut done = 0;
    let mut line_end = None;
    for start in matches {
        let from = start + prefix;
        let to = start + old.len() - suffix;
        if converts && line_end.is_none_or(|end| end < from) {
            line_end =
                Some(memchr(b'\n', &view.text[from..]).map_or(view.text.len(), |offset| from + offset));
        }
        edited.extend(&bytes[done..view.original(from)]);
        edited.extend(if line_end.is_some_and(|end| view.is_crlf(end)) { &inserted_crlf } else { inserted });
        done = view.original(to);
    }
    edited.extend(&bytes[done..]);
    Ok((edited, matches.len()))
}

/// A file with each CRLF shown as LF.
struct View {
    text: Vec<u8>,
    /// Where `old_string` is in `text`.
    matches: Vec<usize>,
    /// The places in `text` of the line feeds that lost a carriage return.
    folded: Vec<usize>,
    /// Whether the last line end is CRLF, which a last line without one follows.
    ends_in_crlf: bool,
}

impl View {
    fn new(bytes: &[u8], input: &Input) -> Self {
        // Text that spells out a carriage return means exactly that. Otherwise LF stands for either line end.
        let literal = input.old_string.contains('\r');
        let mut text = Vec::with_capacity(bytes.len());
        let mut folded = Vec::new();
        let mut done = 0;
        for at in memmem::find_iter(bytes, b"\r\n").filter(|_| !literal) {
            text.extend(&bytes[done..at]);
            folded.push(text.len());
            done = at + 1;
        }
        text.extend(&bytes[done..]);
        let ends_in_crlf = !folded.is_empty() && folded.last().copied() == memrchr(b'\n', &text);
        let matches = memmem::find_iter(&text, &input.old_string).collect();
        Self { text, matches, folded, ends_in_crlf }
    }

    fn original(&self, at: usize) -> usize {
        at + self.folded.partition_point(|&folded| folded < at)
    }

    fn is_crlf(&self, line_end: usize) -> bool {
        if line_end == self.text.len() {
            self.ends_in_crlf
        } else {
            self.folded.binary_search(&line_end).is_ok()
        }
    }
}
