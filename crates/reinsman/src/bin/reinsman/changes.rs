//! What happened to a directory's files, and the command that takes it back.

use std::{borrow::Cow, path::Path};

use reinsman::{Agent, Change, Rewound};
use reinsman_eval::show::counted;
use serde_json::{Value, json};

use crate::{
    calls::Line,
    suggest,
    terminal::{Tone, hint, say},
};

/// Lists and returns what the agent changed in the last turn. A failure to tell is no failure of that turn.
pub(crate) async fn report(agent: &Agent, data_dir: &Path) -> Option<Vec<Change>> {
    let listed = async {
        let Some(turn) = agent.turns().await?.pop() else { return Ok(Vec::new()) };
        let changes = agent.own_changes(&turn.before).await?;
        if !changes.is_empty() {
            list("Changed", &changes);
            let undo = suggest::command(&format!("undo {} {}", agent.session_id(), turn.before), data_dir);
            hint(&format!("To undo: {undo}"));
        }
        Ok::<_, reinsman::Error>(changes)
    };
    listed
        .await
        .inspect_err(|error| hint(&format!("What was changed is not known, and cannot be undone ({error}).")))
        .ok()
}

pub(crate) fn as_json(change: &Change) -> Value {
    let path = change.path().to_string_lossy();
    match change {
        Change::Added(_) => json!({ "path": path, "change": "added" }),
        Change::Removed(_) | Change::Lost(_) => json!({ "path": path, "change": "removed" }),
        Change::Within(_, files) => json!({ "path": path, "change": "within", "files": files }),
        _ => json!({ "path": path, "change": "modified" }),
    }
}

pub(crate) fn report_rewind(words: &str, rewound: &Rewound) {
    match &rewound.changes[..] {
        [] => hint(&format!("{words} no file.")),
        changes => list(words, changes),
    }
    rewound.remarks.iter().for_each(|remark| say(Tone::Wary, remark));
    rewound.outside_effects.iter().for_each(|effect| say(Tone::Wary, &format!("Not undone: {effect}")));
}

pub(crate) fn line(change: &Change) -> Line {
    match change {
        Change::Added(path) => (Tone::Good, format!("A {}", name(path))),
        Change::Modified(path) => (Tone::Wary, format!("M {}", name(path))),
        Change::Removed(path) => (Tone::Bad, format!("D {}", name(path))),
        Change::Lost(path) => (Tone::Bad, format!("D {} (in no snapshot: cannot be undone)", name(path))),
        Change::Within(path, files) => {
            (Tone::Wary, format!("* {}/ ({})", name(path), counted(*files, "file")))
        }
        _ => (Tone::Plain, format!("{change:?}")),
    }
}

pub(crate) fn name(path: &Path) -> Cow<'_, str> {
    let name = path.to_string_lossy();
    if name.contains(char::is_control) { format!("{name:?}").into() } else { name }
}

/// A long list is summed up by the folders at the top, so that nothing goes unnamed.
pub(crate) fn list(words: &str, changes: &[Change]) {
    const MOST: usize = 20;
    let files = |changes: &[Change]| {
        changes.iter().map(|it| if let Change::Within(_, files) = it { *files } else { 1 }).sum()
    };
    hint(&format!("{words} {}:", counted(files(changes), "file")));
    // In an added directory, whose paths are absolute, the top would be the machine's root.
    let top = |change: &Change| match change.path() {
        path if path.is_absolute() => path.parent().map(|folder| folder.as_os_str().to_owned()),
        path => path.iter().next().map(ToOwned::to_owned),
    };
    for group in changes.chunk_by(|one, next| top(one) == top(next)) {
        let summed = [Change::Within(top(&group[0]).unwrap_or_default().into(), files(group))];
        let shown = if changes.len() > MOST && group.len() > MOST / 4 { &summed } else { group };
        shown.iter().map(line).for_each(|(tone, text)| say(tone, &format!("  {text}")));
    }
}
