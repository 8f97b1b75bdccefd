//! What happened to a directory's files, and the command that takes it back.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use reinsman::{Agent, Change, Error, PastTurn, Rewound};
use reinsman_eval::show::counted;

use crate::{
    calls::Line,
    suggest,
    terminal::{Tone, hint, say},
};

/// Lists what the last turn changed. A failure to tell is no failure of that turn.
pub(crate) async fn report(agent: &Agent, data_dir: &Path) {
    match last_turn(agent).await {
        Ok(Some((turn, changes))) if !changes.is_empty() => {
            list("Changed", &changes);
            hint(&format!("To undo: {}", rewind_command(&agent.session_id(), &turn.before, data_dir)));
        }
        Ok(_) => {}
        Err(error) => hint(&format!("What was changed is not known, and cannot be undone ({error}).")),
    }
}

/// The chat's `/undo`. A turn that changed no file does not take the user's own edits with it.
pub(crate) async fn undo_turn(agent: &Agent, data_dir: &Path) -> Result<()> {
    let (turn, changes) = last_turn(agent).await?.context("there is nothing to undo")?;
    let rewound = match changes.is_empty() {
        true => agent.rewind_conversation(&turn.before).await?,
        false => agent.rewind(&turn.before).await?,
    };
    report_rewind(&rewound, &agent.session_id(), data_dir);
    Ok(())
}

/// With snapshots switched off, it has no changes.
async fn last_turn(agent: &Agent) -> reinsman::Result<Option<(PastTurn, Vec<Change>)>> {
    let Some(turn) = agent.turns().await?.pop() else { return Ok(None) };
    match agent.changes(&turn.before, &turn.after).await {
        Err(Error::Invalid(_)) => Ok(Some((turn, Vec::new()))),
        changes => Ok(Some((turn, changes?))),
    }
}

pub(crate) fn report_rewind(rewound: &Rewound, session: &str, data_dir: &Path) {
    match &rewound.changes[..] {
        [] => hint("Rewound. No file changed."),
        changes => list("Rewound, and changed", changes),
    }
    report_not_restored(&rewound.not_restored);
    rewound.outside_effects.iter().for_each(|effect| say(Tone::Wary, &format!("Not undone: {effect}")));
    hint(&format!("To undo the rewind: {}", rewind_command(session, &rewound.undo, data_dir)));
}

pub(crate) fn report_not_restored(paths: &[PathBuf]) {
    for path in paths {
        say(Tone::Wary, &format!("Not restored: {path:?}, which snapshots leave out, then or now"));
    }
    if !paths.is_empty() {
        say(Tone::Wary, "If such a file was only moved, undo this to get it back under its other name.");
    }
}

pub(crate) fn line(change: &Change) -> Line {
    let (tone, mark, path) = match change {
        Change::Added(path) => (Tone::Good, 'A', path),
        Change::Modified(path) => (Tone::Wary, 'M', path),
        Change::Removed(path) | Change::Lost(path) => (Tone::Bad, 'D', path),
        _ => return (Tone::Plain, format!("{change:?}")),
    };
    let name = path.to_string_lossy();
    let name = if name.contains(char::is_control) { format!("{name:?}").into() } else { name };
    let remark = if matches!(change, Change::Lost(_)) { " (in no snapshot: cannot be undone)" } else { "" };
    (tone, format!("{mark} {name}{remark}"))
}

fn rewind_command(session: &str, event: &str, data_dir: &Path) -> String {
    suggest::command(&format!("sessions rewind {session} {event}"), data_dir)
}

pub(crate) fn list(verb: &str, changes: &[Change]) {
    const MOST: usize = 20;
    hint(&format!("{verb} {}:", counted(changes.len(), "file")));
    for (tone, text) in changes.iter().take(MOST).map(line) {
        say(tone, &format!("  {text}"));
    }
    if changes.len() > MOST {
        hint(&format!("  … and {} more", changes.len() - MOST));
    }
}
