//! Tool calls and their results, as lines for a person.

use std::time::Duration;

use reinsman::Call;
use serde_json::Value;
use similar::{ChangeTag, TextDiff};

use crate::terminal::{Tone, clipped};

pub(crate) type Line = (Tone, String);

/// The tool and the gist of its input.
pub(crate) fn headline(call: &Call, width: usize) -> String {
    let telling = ["command", "pattern", "file_path", "url", "query", "task", "question", "script"];
    let gist = match telling.iter().find_map(|key| call.input[key].as_str()) {
        Some(gist) => gist.trim().to_owned(),
        None if call.tool == "todo_write" => String::new(),
        None => call.input.to_string(),
    };
    clipped(&format!("{} {gist}", name(call)), width)
}

pub(crate) fn name(call: &Call) -> String {
    call.server.as_ref().map_or_else(|| call.tool.clone(), |server| format!("{server}:{}", call.tool))
}

/// What a call changes, for the tools whose input says so.
pub(crate) fn change(call: &Call) -> Option<Vec<Line>> {
    let text = |key| call.input[key].as_str();
    match name(call).as_str() {
        "edit" => Some(diff(text("old_string")?, text("new_string")?)),
        "write" => Some(diff("", text("content")?)),
        "todo_write" => Some(call.input["todos"].as_array()?.iter().map(todo).collect()),
        _ => None,
    }
}

/// All of a call's input, since a person who approves it must see everything.
pub(crate) fn in_full(call: &Call) -> Vec<Line> {
    let change = change(call);
    let is_in_change = |key: &str| change.is_some() && ["old_string", "new_string", "content"].contains(&key);
    let mut lines = Vec::new();
    for (key, value) in call.input.as_object().into_iter().flatten().filter(|(key, _)| !is_in_change(key)) {
        let text = value.as_str().map_or_else(|| value.to_string(), str::to_owned);
        lines.push((Tone::Plain, format!("{key}: {text}")));
    }
    lines.extend(change.into_iter().flatten());
    lines
}

/// The first few of `lines`, each cut to `width`.
pub(crate) fn abridged(mut lines: impl Iterator<Item = Line>, most: usize, width: usize) -> Vec<Line> {
    let mut shown =
        Vec::from_iter(lines.by_ref().take(most).map(|(tone, line)| (tone, clipped(&line, width))));
    match lines.count() {
        0 => {}
        1 => shown.push((Tone::Faint, "… 1 more line".into())),
        more => shown.push((Tone::Faint, format!("… {more} more lines"))),
    }
    shown
}

/// The last few lines of a command's output, where its result is, each cut to `width`.
pub(crate) fn ending(text: &str, tone: Tone, most: usize, width: usize) -> Vec<Line> {
    let lines = Vec::from_iter(text.trim_end().lines());
    // One line takes no more room than saying that it is left out.
    let earlier = if lines.len() > most + 1 { lines.len() - most } else { 0 };
    let mark = (earlier > 0).then(|| (Tone::Faint, format!("… {earlier} earlier lines")));
    mark.into_iter().chain(lines[earlier..].iter().map(|line| (tone, clipped(line, width)))).collect()
}

fn diff(old: &str, new: &str) -> Vec<Line> {
    let old = Vec::from_iter(old.lines());
    let new = Vec::from_iter(new.lines());
    let diff = TextDiff::configure().timeout(Duration::from_millis(100)).diff_slices(&old, &new);
    let lines = diff.iter_all_changes().map(|change| match change.tag() {
        ChangeTag::Delete => (Tone::Bad, format!("- {}", change.value())),
        ChangeTag::Insert => (Tone::Good, format!("+ {}", change.value())),
        ChangeTag::Equal => (Tone::Faint, format!("  {}", change.value())),
    });
    lines.collect()
}

fn todo(todo: &Value) -> Line {
    let (tone, mark) = match todo["status"].as_str() {
        Some("completed") => (Tone::Faint, 'x'),
        Some("in_progress") => (Tone::Strong, '>'),
        _ => (Tone::Plain, ' '),
    };
    (tone, format!("[{mark}] {}", todo["content"].as_str().unwrap_or_default()))
}
