//! Going back in stored sessions, for an [`Agent`](crate::Agent) and for the `sessions` command.

use std::{
    fs,
    path::{Path, PathBuf},
};

pub use reinsman_history::OnClash;
use reinsman_history::{Extent, Fork, HistoryError, Recording, SnapshotStore, TakenBack, Wish};
use reinsman_protocol::{EventId, Place, Session, Unrestored};
use reinsman_runtime::{SessionHandle, Sessions};
use reinsman_snapshot::{Branch, ChangeKind};

use crate::{Error, Result};

/// The name of the agent of a session that came from elsewhere, until someone takes it up with their own.
pub(crate) const IMPORTED: &str = "imported";

/// A message of the user's and all that followed, with the events to go back to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PastTurn {
    /// The text of the message.
    pub prompt: String,
    /// The event just before it.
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
    /// Something that snapshots do not keep, such as a dependency tree, was removed. No rewind brings it back.
    Lost(PathBuf),
    /// This many files changed in a dependency tree, a build tree or a repository.
    Within(PathBuf, usize),
}

impl Change {
    /// Where it happened.
    pub fn path(&self) -> &Path {
        let (Self::Added(path)
        | Self::Modified(path)
        | Self::Removed(path)
        | Self::Lost(path)
        | Self::Within(path, _)) = self;
        path
    }
}

/// How to take changes back.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Undo {
    /// Only say what would be done.
    pub dry_run: bool,
    /// What to do about later changes that cannot be merged.
    pub on_clash: OnClash,
}

/// What an undo, a redo or a rewind did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rewound {
    /// Rewinding to this event brings back the conversation and the files as they were found. A dry run has none.
    pub undo: String,
    /// What it did to the directory.
    pub changes: Vec<Change>,
    /// Paths that were left as they are.
    pub not_restored: Vec<PathBuf>,
    /// Why each of those was, and which branches keep new commits, in sentences.
    pub remarks: Vec<String>,
    /// What the undone work did outside the sandbox, which nothing can undo.
    pub outside_effects: Vec<String>,
}

pub(crate) async fn take_back(
    session: &SessionHandle,
    snapshots: &SnapshotStore,
    wish: Wish,
    how: Undo,
) -> Result<Rewound> {
    let TakenBack { undo, changes, not_restored, branches, outside_effects } =
        snapshots.take_back(session, wish, how.on_clash, how.dry_run).await?;
    Ok(Rewound {
        undo: undo.map(|event| event.to_string()).unwrap_or_default(),
        changes: file_changes(changes),
        remarks: not_restored
            .iter()
            .map(remark_on_path)
            .chain(branches.iter().map(remark_on_branch))
            .collect(),
        not_restored: not_restored.into_iter().map(|it| it.path).collect(),
        outside_effects,
    })
}

/// A sentence that says why a path was left as it is.
pub fn remark_on_path(Unrestored { path, why, .. }: &Unrestored) -> String {
    format!("Not restored: {path:?}: {why}")
}

fn remark_on_branch(branch: &Branch) -> String {
    const MOST: usize = 5;
    let (Branch::Stays { gitdir, name, .. } | Branch::Recovered { gitdir, name, .. }) = branch;
    let inner = gitdir.parent().filter(|folder| !folder.as_os_str().is_empty());
    let name = inner.map_or_else(|| format!("{name:?}"), |folder| format!("{name:?} of {folder:?}"));
    match branch {
        Branch::Recovered { as_name, .. } => {
            format!("The branch {name} has moved on since. What it had before is now the branch {as_name}")
        }
        Branch::Stays { was, commits, .. } => {
            let mut named =
                Vec::from_iter(commits.iter().take(MOST).map(|(id, subject)| format!("{id:.9} {subject:?}")));
            named.extend((commits.len() > MOST).then(|| format!("{} more", commits.len() - MOST)));
            match was {
                Some(was) => format!(
                    "The branch {name} keeps its new commits: {}. It was at {was:.9}",
                    named.join(", ")
                ),
                None if named.is_empty() => format!("The new branch {name} stays"),
                None => format!("The new branch {name} stays, with its commits: {}", named.join(", ")),
            }
        }
    }
}

pub(crate) async fn fork(
    parent: &SessionHandle,
    snapshots: &SnapshotStore,
    event: EventId,
    extent: Extent,
    directory: &Path,
) -> Result<Session> {
    let mut recording = Recording::of(parent, event, extent).await?;
    recording.leave_private_files(parent, snapshots).await?;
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
    let files = changes.into_iter().filter(|change| !change.is_folder || change.files.is_some());
    Vec::from_iter(files.map(|change| match change.kind {
        ChangeKind::Removed if !change.is_kept => Change::Lost(change.path),
        _ if let Some(files) = change.files => Change::Within(change.path, files),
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
            HistoryError::Clash(paths) => Self::Clash(paths),
            error => Self::Session(error.to_string()),
        }
    }
}
