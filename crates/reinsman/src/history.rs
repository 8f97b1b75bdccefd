//! Going back in stored sessions, for an [`Agent`](crate::Agent) and for the `sessions` command.

use std::{
    fs,
    path::{Path, PathBuf},
};

use reinsman_history::{Extent, Fork, HistoryError, Recording, SnapshotStore};
use reinsman_protocol::{EventId, Place, Session};
use reinsman_runtime::{SessionHandle, Sessions};
use reinsman_snapshot::ChangeKind;

use crate::{Error, Result};

/// The name of the agent of a session that came from elsewhere, until someone takes it up with their own.
pub(crate) const IMPORTED: &str = "imported";

/// A message of the user's and all that followed, with the events to go back to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PastTurn {
    /// The text of the message.
    pub prompt: String,
    /// The event just before it. Rewinding to this undoes the turn.
    pub before: String,
    /// Its last event.
    pub after: String,
}

/// What happened at one path, which is relative to the directory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// Nothing was there before.
    Added(PathBuf),
    /// Its content, mode or kind differs.
    Modified(PathBuf),
    /// Nothing is there any more.
    Removed(PathBuf),
    /// Something that snapshots leave out, such as an ignored file, was removed. No rewind brings it back.
    Lost(PathBuf),
}

/// What a rewind did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rewound {
    /// Rewinding to this event brings back the conversation and the files as the rewind found them.
    pub undo: String,
    /// What it did to the directory.
    pub changes: Vec<Change>,
    /// Paths that were left alone, because something that snapshots leave out stands there now.
    pub not_restored: Vec<PathBuf>,
    /// What the undone work did outside the sandbox, which nothing can undo.
    pub outside_effects: Vec<String>,
}

pub(crate) async fn rewind(
    session: &SessionHandle,
    snapshots: &SnapshotStore,
    event: EventId,
    extent: Extent,
) -> Result<Rewound> {
    let reinsman_history::Rewound { undo, files, not_restored, outside_effects, .. } =
        reinsman_history::rewind(session, event, extent).await?;
    let mut changes = Vec::new();
    if let Some((found, restored)) = files {
        changes = snapshots.difference(found, restored, false).await?.changes;
    }
    changes.retain(|change| !not_restored.contains(&change.path));
    Ok(Rewound { undo: undo.to_string(), changes: file_changes(changes), not_restored, outside_effects })
}

pub(crate) async fn fork(
    parent: &SessionHandle,
    event: EventId,
    extent: Extent,
    directory: &Path,
) -> Result<Session> {
    let recording = Recording::of(parent, event, extent).await?;
    let place = Place::Directory(claim(directory, recording.has_files())?);
    establish(parent.sessions(), recording.fork(parent.sessions(), |session| session.place = place).await?)
        .await
}

/// Makes the directory if need be. Files only ever go into an empty one.
pub(crate) fn claim(directory: &Path, gets_files: bool) -> Result<PathBuf> {
    let failed = |error| Error::invalid(format!("{}: {error}", directory.display()));
    fs::create_dir_all(directory).map_err(failed)?;
    if gets_files && fs::read_dir(directory).map_err(failed)?.next().is_some() {
        let shown = directory.display();
        return Err(Error::invalid(format!(
            "{shown} is not empty, and the session's files need a new or empty directory"
        )));
    }
    directory.canonicalize().map_err(failed)
}

/// If it fails, the directory is left as empty as it was.
pub(crate) async fn establish(sessions: &Sessions, fork: Fork) -> Result<Session> {
    let filled = fork.files.is_some().then(|| fork.stored.session.place.clone());
    let established = fork.establish(sessions).await;
    if let (Err(_), Some(Place::Directory(directory))) = (&established, filled) {
        for path in fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()) {
            fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).ok();
        }
    }
    Ok(established?)
}

/// The changes to files and links. Those to folders mostly follow from them.
pub fn file_changes(changes: Vec<reinsman_snapshot::Change>) -> Vec<Change> {
    let files = changes.into_iter().filter(|change| !change.is_folder);
    Vec::from_iter(files.map(|change| match change.kind {
        ChangeKind::Added => Change::Added(change.path),
        ChangeKind::Modified => Change::Modified(change.path),
        ChangeKind::Removed => Change::Removed(change.path),
    }))
}

#[doc(hidden)]
impl From<HistoryError> for Error {
    fn from(error: HistoryError) -> Self {
        match error {
            HistoryError::Store(error) => error.into(),
            HistoryError::SnapshotsOff => Self::invalid(error),
            error => Self::Session(error.to_string()),
        }
    }
}
