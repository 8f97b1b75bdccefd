//! What a piece of work has changed, as whoever judges it is shown that.

use std::path::Path;

use reinsman_history::{self as history, HistoryError, off_thread};
use reinsman_protocol::{EventId, Files, SessionId};
use reinsman_snapshot::{Change, ChangeKind, Omit, SnapshotId, Snapshots};

use crate::{RoleRunner, copy::NOTES};

/// The most bytes of a diff, and again of the project's instructions, that an evaluator is sent.
const MAX_SHOWN: u64 = 64 * 1024;

/// The most paths that are named in one place.
const MAX_NAMED: usize = 100;

pub(crate) const HEADING: &str = "## What was changed";
pub(crate) const NO_SNAPSHOT: &str = "There is no snapshot to compare it with.\n";

#[derive(Default)]
pub(crate) struct Diff {
    /// Ignored files too, with one change for a whole dependency tree.
    pub all: Vec<Change>,
    /// The unified diff of each file that git would track.
    patches: Vec<String>,
}

impl Diff {
    /// It blocks.
    pub(crate) fn between(
        snapshots: &Snapshots,
        start: SnapshotId,
        end: SnapshotId,
    ) -> history::Result<Self> {
        let mut all = snapshots.diff(start, end)?;
        all.retain(|change| !NOTES.iter().any(|notes| change.path.starts_with(notes)));
        let shared = snapshots.shareable(&[start, end], Omit::Private)?;
        let patch = format!("\n{}", snapshots.patch(shared[0], shared[1])?);
        let patches = patch.split("\ndiff --git ").skip(1);
        let patches = patches.filter(|it| !NOTES.iter().any(|notes| it.starts_with(&format!("a/{notes}/"))));
        let patches = patches.map(|it| format!("diff --git {}\n", it.trim_end_matches('\n'))).collect();
        Ok(Self { all, patches })
    }

    pub(crate) fn patch_of(&self, path: &Path) -> Option<&String> {
        self.patches.iter().find(|patch| is_patch_of(patch, path))
    }

    /// The files of `first` come first and then the smallest, so that no large file crowds another out.
    pub(crate) fn describe(&self, first: &[String], mut room: usize) -> String {
        let is_first = |patch| first.iter().take(MAX_NAMED).any(|it| is_patch_of(patch, it.as_ref()));
        let mut patches = Vec::from_iter(self.patches.iter().map(String::as_str));
        patches.sort_by_cached_key(|patch| (!is_first(patch), patch.len()));
        patches.retain(|patch| room.checked_sub(patch.len()).map(|left| room = left).is_some());
        let mut others = self.all.iter().filter(|change| {
            (!change.is_folder || change.files.is_some())
                && !patches.iter().any(|it| is_patch_of(it, &change.path))
        });
        let mut named = String::from_iter(others.by_ref().take(MAX_NAMED).map(line));
        named.extend(others.next().map(|_| "There are more.\n"));
        let mut text = if patches.is_empty() { String::new() } else { fenced("diff", &patches.concat()) };
        text.extend(
            (!named.is_empty()).then(|| format!("These are not shown, so read those that matter:\n{named}")),
        );
        if text.is_empty() { "Nothing.\n".into() } else { text }
    }
}

impl RoleRunner {
    /// A token is about four bytes, so this is at most a quarter of the model's window.
    pub(crate) fn room_for(&self, model: &str) -> usize {
        self.sessions.facts(model).window_tokens.min(MAX_SHOWN) as usize
    }

    /// A section for a grader with `model`, on what a session has changed after one event and up to another. Without
    /// them, that is from its start and to its end.
    pub async fn describe_changes(
        &self,
        session: SessionId,
        span: [Option<EventId>; 2],
        model: &str,
    ) -> String {
        let text = match self.diffs(session, span).await {
            Ok(diffs) if diffs.is_empty() => Diff::default().describe(&[], 0),
            Ok(diffs) => String::from_iter(diffs.iter().map(|(folder, diff)| {
                format!("In {folder}:\n{}", diff.describe(&[], self.room_for(model) / diffs.len()))
            })),
            Err(HistoryError::SnapshotsOff) => NO_SNAPSHOT.into(),
            Err(error) => {
                tracing::warn!("the changes of {session} cannot be shown: {error}");
                NO_SNAPSHOT.into()
            }
        };
        format!("{HEADING}\n{}", text.trim_end())
    }

    /// Of those of its workspace and its outputs that have changed.
    async fn diffs(
        &self,
        session: SessionId,
        [from, to]: [Option<EventId>; 2],
    ) -> history::Result<Vec<(&'static str, Diff)>> {
        let session = self.sessions.get(session).await?;
        let Some([from, to]) = history::files_between(&session, from, to).await? else {
            return Ok(Vec::new());
        };
        let snapshots = self.services().snapshot_store().holding([&from, &to]).await?;
        off_thread(move || {
            let workspace = ("the working directory", Some((from.workspace, to.workspace)));
            let mut diffs = Vec::new();
            for (folder, ids) in [workspace, (Files::OUTPUTS, from.outputs.zip(to.outputs))] {
                let Some((start, end)) = ids else { continue };
                diffs.push((folder, Diff::between(&snapshots, start.parse()?, end.parse()?)?));
            }
            diffs.retain(|(_, diff)| !diff.all.is_empty());
            Ok(diffs)
        })
        .await
    }
}

/// A block of Markdown that no line of `text` can end.
pub(crate) fn fenced(language: &str, text: &str) -> String {
    let fence = "`".repeat(text.split(|letter| letter != '`').map(str::len).fold(2, usize::max) + 1);
    format!("{fence}{language}\n{}\n{fence}\n", text.strip_suffix('\n').unwrap_or(text))
}

fn is_patch_of(patch: &str, path: &Path) -> bool {
    patch.starts_with(&format!("diff --git a/{0} b/{0}\n", path.display()))
}

pub(crate) fn line(Change { path, kind, files, .. }: &Change) -> String {
    let kind = match kind {
        ChangeKind::Added => "added",
        ChangeKind::Removed => "removed",
        ChangeKind::Modified => "changed",
    };
    let files = files.map(|count| format!(" ({count} files)")).unwrap_or_default();
    format!("{path:?} was {kind}{files}\n")
}
