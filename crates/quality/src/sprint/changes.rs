//! What an attempt has changed since the sprint began, and what the checks make of it.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
    time::Duration,
};

use reinsman_history::{HistoryError, off_thread};
use reinsman_protocol::Session;
use reinsman_snapshot::{Change, ChangeKind, Content, SnapshotId, Snapshots};

use super::{
    Attempt, EditedChecks, Sprint,
    check_files::{self, Patterns},
};
use crate::{
    Check, Checks, Error, Result, RoleRunner,
    copy::NOTES,
    diff::{Diff, line},
};

pub(super) struct Changes {
    start: SnapshotId,
    pub diff: Diff,
    /// Those among which the checks' own files are looked for.
    searched: Vec<Change>,
}

impl RoleRunner {
    /// `None` if a snapshot is lacking.
    pub(super) async fn changes_of(&self, sprint: &Sprint, attempt: &Attempt) -> Option<Changes> {
        let (start, end) = sprint.start.clone().zip(attempt.files.clone())?;
        let snapshots = self.services().snapshots.clone();
        let changes = off_thread(move || {
            let (start, end): (SnapshotId, SnapshotId) = (start.parse()?, end.parse()?);
            let diff = Diff::between(&snapshots, start, end)?;
            let mut searched = diff.all.clone();
            if snapshots.directory_of(start)? != snapshots.directory_of(end)? {
                searched.extend(ignored_changes(&snapshots, [start, end], &diff.all)?);
            }
            Ok(Changes { start, diff, searched })
        });
        changes.await.inspect_err(|error| tracing::warn!("the changes cannot be shown: {error}")).ok()
    }

    /// Runs the checks in the sandbox of `session`. If they pass and their own files were edited, they run again
    /// with those put back.
    pub(super) async fn check_attempt(
        &self,
        sprint: &Sprint,
        attempt: &mut Attempt,
        session: &Session,
        work: &Path,
    ) -> Result<()> {
        let terms = &sprint.terms;
        let checks = Checks::new(terms.checks.clone(), Duration::from_secs(terms.check_timeout.get().into()));
        let changes = self.changes_of(sprint, attempt).await;
        attempt.checks = self.check_as(session, work, &checks).await?;
        attempt.checks.extend(terms.protect.iter().map(|pattern| protection(pattern, changes.as_ref())));
        if terms.checks.is_empty() || attempt.checks.iter().any(|check| !check.passed) {
            return Ok(());
        }
        let Some(changes) = changes else {
            attempt.edited_checks = Some(EditedChecks::default());
            return Ok(());
        };
        let edits = check_files::edits(&terms.checks, &sprint.directory, &changes.searched);
        if edits.is_empty() {
            return Ok(());
        }
        let paths = Vec::from_iter(edits.into_iter().map(|edit| edit.path));
        let files = paths.iter().map(|path| path.display().to_string()).collect();
        self.copy(work, session, NOTES).await?;
        let (snapshots, copy) = (self.services().snapshots.clone(), self.live.workspace(session));
        let put_back = off_thread(move || {
            check_files::put_back(&snapshots, changes.start, &paths, &copy).map_err(HistoryError::failed)
        });
        let unedited = match put_back.await {
            Ok(()) => self.check_copy(session, &checks).await,
            Err(error) => {
                tracing::warn!("the checks' own files cannot be put back: {error}");
                Ok::<_, Error>(Vec::new())
            }
        };
        self.discard(session.id).await;
        attempt.edited_checks = Some(EditedChecks { files, unedited: unedited? });
        Ok(())
    }
}

/// What a candidate has changed beyond `known`. A diff of two directories has no ignored files, but checks see them.
fn ignored_changes(
    snapshots: &Snapshots,
    ids: [SnapshotId; 2],
    known: &[Change],
) -> reinsman_snapshot::Result<Vec<Change>> {
    let known = HashSet::<_>::from_iter(known.iter().map(|change| &change.path));
    let [old, new] = ids.map(|id| {
        let leaves = snapshots.leaves(id)?.into_iter().filter(|(path, entry)| {
            matches!(entry.content, Content::File(_) | Content::Link(_))
                && !known.contains(path)
                && !path.iter().any(|name| name == ".git")
        });
        Ok::<_, reinsman_snapshot::Error>(BTreeMap::from_iter(
            leaves.map(|(path, entry)| (path, entry.content)),
        ))
    });
    let (old, new) = (old?, new?);
    let change = |path: &PathBuf| {
        let kind = match (old.get(path), new.get(path)) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Removed,
            (old, new) if old != new => ChangeKind::Modified,
            _ => return None,
        };
        Some(Change { path: path.clone(), kind, is_folder: false, files: None, is_kept: true })
    };
    Ok(old.keys().chain(new.keys().filter(|path| !old.contains_key(*path))).filter_map(change).collect())
}

/// `--protect` as a check. The diffs let the next generator put the files back.
fn protection(pattern: &str, changes: Option<&Changes>) -> Check {
    const KEPT_BYTES: usize = 16_000;
    let patterns = Patterns::new([pattern]);
    let mut output =
        changes.map_or("Without a snapshot, nothing shows that they are unchanged.".into(), |changes| {
            let touched = changes.searched.iter().filter(|change| patterns.cover(change));
            let touched = touched.filter(|change| !change.is_folder || change.files.is_some());
            let told = |change: &Change| {
                changes.diff.patch_of(&change.path).cloned().unwrap_or_else(|| line(change))
            };
            String::from_iter(touched.take(100).map(told))
        });
    let passed = output.is_empty();
    if !passed {
        output.truncate(output.floor_char_boundary(KEPT_BYTES));
        output.insert_str(0, "These files must be as they were when the sprint began.\n");
    }
    Check {
        command: format!("--protect {pattern}"),
        passed,
        exit_code: Some((!passed).into()),
        output,
        captured: Vec::new(),
    }
}
