//! The files of any moment of a session.

use std::path::{Path, PathBuf};

use reinsman_harness::Harness;
use reinsman_protocol::{Entry, Event, EventId, Files, SessionId};
use reinsman_snapshot::{Change, SnapshotId, Snapshots};

use super::{HistoryError, Result, off_thread};
use crate::Runtime;

/// Where a served session's outputs are, as its sandbox sees them. Paths of the workspace are relative.
const OUTPUTS: &str = "/mnt/session/outputs";

/// How the files of two moments differ.
#[derive(Debug, Default)]
pub struct Difference {
    pub changes: Vec<Change>,
    /// What snapshots leave out, and was removed.
    pub lost: Vec<PathBuf>,
    /// The workspace's changes as a unified diff, if that was asked for.
    pub patch: String,
}

/// The files of a snapshot, or why it could not be taken.
type Taken = Result<Files, String>;

impl Runtime {
    /// The snapshots of a session's files as of `event`; `None` if it has never had a sandbox.
    pub async fn files_at(&self, session: SessionId, event: EventId) -> Result<Option<Files>> {
        let position = self.position(session, event).await?;
        self.files_as_of(&self.0.fold(session, position + 1).await?).await
    }

    /// From `from`, or else the start, to `to`, or else the end.
    pub async fn diff(
        &self,
        session: SessionId,
        from: Option<EventId>,
        to: Option<EventId>,
        with_patch: bool,
    ) -> Result<Difference> {
        let from = match from {
            Some(event) => self.files_at(session, event).await?,
            None => self.files_as_of(&self.0.fold(session, 1).await?).await?,
        };
        match from.zip(self.files_at_or_now(session, to).await?) {
            Some((from, to)) => self.difference(from, to, with_patch).await,
            None => Ok(Difference::default()),
        }
    }

    pub async fn difference(&self, from: Files, to: Files, with_patch: bool) -> Result<Difference> {
        if from == to {
            return Ok(Difference::default());
        }
        let snapshots = self.snapshots_with(&[from.clone(), to.clone()]).await?;
        off_thread(move || {
            let mut difference = Difference::default();
            for ((root, from), (_, to)) in roots(&from)?.into_iter().zip(roots(&to)?) {
                let changes = snapshots.diff(from, to).map_err(unavailable)?.into_iter();
                difference.changes.extend(changes.map(|it| Change { path: root.join(it.path), ..it }));
                let lost = snapshots.lost(from, to).map_err(unavailable)?;
                difference.lost.extend(lost.into_iter().map(|path| root.join(path)));
                if with_patch && root.is_relative() {
                    difference.patch = snapshots.patch(from, to).map_err(unavailable)?;
                }
            }
            Ok(difference)
        })
        .await
    }

    /// All that the snapshots of `event`, or else of the end, hold.
    pub async fn tree(
        &self,
        session: SessionId,
        event: Option<EventId>,
    ) -> Result<Vec<(PathBuf, reinsman_snapshot::Content)>> {
        let Some(files) = self.files_at_or_now(session, event).await? else { return Ok(Vec::new()) };
        let snapshots = self.snapshots_with(std::slice::from_ref(&files)).await?;
        off_thread(move || {
            let mut tree = Vec::new();
            for (root, id) in roots(&files)? {
                let entries = snapshots.entries(id).map_err(unavailable)?;
                tree.extend(entries.into_iter().map(|entry| (root.join(entry.path()), entry.content)));
            }
            Ok(tree)
        })
        .await
    }

    /// The content of a regular file of that [`tree`](Self::tree).
    pub async fn file(
        &self,
        session: SessionId,
        event: Option<EventId>,
        path: PathBuf,
    ) -> Result<Option<Vec<u8>>> {
        let Some(files) = self.files_at_or_now(session, event).await? else { return Ok(None) };
        let snapshots = self.snapshots_with(std::slice::from_ref(&files)).await?;
        off_thread(move || {
            let mut roots = roots(&files)?.into_iter().rev();
            let Some((id, path)) = roots.find_map(|(root, id)| Some((id, path.strip_prefix(root).ok()?)))
            else {
                return Ok(None);
            };
            match snapshots.read(id, path) {
                Err(reinsman_snapshot::Error::NoSuchFile(_)) => Ok(None),
                content => content.map(Some).map_err(unavailable),
            }
        })
        .await
    }

    pub(super) async fn files_as_of(&self, then: &Harness) -> Result<Option<Files>> {
        if !then.session().agent.harness.snapshots {
            return Err(HistoryError::SnapshotsOff);
        }
        if then.session().self_hosted.is_some() {
            return Err(unavailable("a worker has them; leave the files out"));
        }
        let mut taken = self.logged_files(then).await?;
        if taken.is_none() && then.snapshot_due().is_some() {
            // It is still being taken, or its brain died. No call changes files before it is logged, so unless it
            // is logged by the time that we have our own, ours is right.
            let present = self.0.effects.snapshot(then.session()).await;
            taken = self.logged_files(then).await?.or(Some(present));
        }
        taken.transpose().map_err(HistoryError::Files)
    }

    /// A snapshot is logged some time after the position that it covers, so the whole log is read.
    async fn logged_files(&self, then: &Harness) -> Result<Option<Taken>> {
        let (undone, since) = (then.undone(), then.snapshot_due().unwrap_or(0));
        let (mut latest, mut next) = (None::<(u64, Taken)>, None::<Taken>);
        let consider = |entry: Entry| {
            let (covers, files) = match entry.event {
                Event::SnapshotTaken { covers, files } => (covers, files),
                Event::Rewound(rewind) if let Some(files) = rewind.files.clone() => {
                    (entry.position, Ok(files))
                }
                _ => return,
            };
            if covers >= then.length() {
                // The first snapshot of all is taken before any call changes anything.
                next.get_or_insert(files);
            } else if !undone.contains(covers) && covers >= latest.as_ref().map_or(since, |(at, _)| *at) {
                latest = Some((covers, files));
            }
        };
        self.0.store.scan(then.session().id, 0..u64::MAX, consider).await?;
        Ok(latest.map(|(_, files)| files).or(next))
    }

    async fn files_at_or_now(&self, session: SessionId, event: Option<EventId>) -> Result<Option<Files>> {
        match event {
            Some(event) => self.files_at(session, event).await,
            None => self.files_as_of(&self.0.fold(session, u64::MAX).await?).await,
        }
    }

    /// Puts `files` where every node of a cluster can reach them, as a change to the session's `known` ones.
    pub(super) async fn share(
        &self,
        session: SessionId,
        files: Option<&Files>,
        known: Option<&Files>,
    ) -> Result<()> {
        match self.services().and_then(|services| services.shared_packs()).zip(files) {
            Some((packs, files)) => Ok(packs.share(session, files, known).await?),
            None => Ok(()),
        }
    }

    /// The store of snapshots, with these in it. No collection takes them while they are read.
    pub(crate) async fn snapshots_with(&self, files: &[Files]) -> Result<Snapshots> {
        for files in files {
            self.live()?.fetch_snapshots(files).await?;
        }
        let (snapshots, wanted) =
            (self.live()?.snapshots.clone(), files.iter().map(roots).collect::<Result<Vec<_>>>()?);
        off_thread(move || {
            for (_, id) in wanted.concat() {
                if !snapshots.has(id).map_err(unavailable)? {
                    return Err(unavailable(format_args!("the snapshot {id} is not in the data directory")));
                }
            }
            Ok(snapshots)
        })
        .await
    }
}

/// Each snapshot, with the path under which its entries are shown.
pub(crate) fn roots(files: &Files) -> Result<Vec<(&'static Path, SnapshotId)>> {
    let named = [("", &files.workspace)].into_iter().chain(files.outputs.iter().map(|id| (OUTPUTS, id)));
    named.map(|(root, id)| Ok((Path::new(root), id.parse().map_err(unavailable)?))).collect()
}

pub(crate) fn unavailable(why: impl ToString) -> HistoryError {
    HistoryError::Files(why.to_string())
}
