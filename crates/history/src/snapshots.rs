//! Reading the snapshots that a log names.

use std::{
    path::{Path, PathBuf},
    sync::Arc,
};

use reinsman_protocol::{EventId, Files};
use reinsman_runtime::SessionHandle;
use reinsman_snapshot::{Change, SnapshotId, Snapshots};
use reinsman_store::{Blobs, Store};

use crate::{
    HistoryError, Result,
    files::{files_as_of, files_at, files_at_or_now},
    off_thread,
};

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

/// The snapshots on this machine, and those in the blob store.
#[derive(Clone)]
pub struct SnapshotStore {
    pub local: Snapshots,
    pub store: Arc<dyn Store>,
    pub blobs: Blobs,
    /// Whether other nodes need what is taken here.
    pub is_shared: bool,
}

impl SnapshotStore {
    /// From `from`, or else the start, to `to`, or else the end.
    pub async fn diff(
        &self,
        session: &SessionHandle,
        from: Option<EventId>,
        to: Option<EventId>,
        with_patch: bool,
    ) -> Result<Difference> {
        let from = match from {
            Some(event) => files_at(session, event).await?,
            None => files_as_of(session, &session.fold(1).await?).await?,
        };
        match from.zip(files_at_or_now(session, to).await?) {
            Some((from, to)) => self.difference(from, to, with_patch).await,
            None => Ok(Difference::default()),
        }
    }

    pub async fn difference(&self, from: Files, to: Files, with_patch: bool) -> Result<Difference> {
        if from == to {
            return Ok(Difference::default());
        }
        let snapshots = self.holding(&[from.clone(), to.clone()]).await?;
        off_thread(move || {
            let mut difference = Difference::default();
            for ((root, from), (_, to)) in roots(&from)?.into_iter().zip(roots(&to)?) {
                let changes = snapshots.diff(from, to).map_err(HistoryError::unavailable)?.into_iter();
                difference.changes.extend(changes.map(|it| Change { path: root.join(it.path), ..it }));
                let lost = snapshots.lost(from, to).map_err(HistoryError::unavailable)?;
                difference.lost.extend(lost.into_iter().map(|path| root.join(path)));
                if with_patch && root.is_relative() {
                    difference.patch = snapshots.patch(from, to).map_err(HistoryError::unavailable)?;
                }
            }
            Ok(difference)
        })
        .await
    }

    /// All that the snapshots of `event`, or else of the end, hold.
    pub async fn tree(
        &self,
        session: &SessionHandle,
        event: Option<EventId>,
    ) -> Result<Vec<(PathBuf, reinsman_snapshot::Content)>> {
        let Some(files) = files_at_or_now(session, event).await? else { return Ok(Vec::new()) };
        let snapshots = self.holding(std::slice::from_ref(&files)).await?;
        off_thread(move || {
            let mut tree = Vec::new();
            for (root, id) in roots(&files)? {
                let entries = snapshots.entries(id).map_err(HistoryError::unavailable)?;
                tree.extend(entries.into_iter().map(|entry| (root.join(entry.path()), entry.content)));
            }
            Ok(tree)
        })
        .await
    }

    /// The content of a regular file of that [`tree`](Self::tree).
    pub async fn file(
        &self,
        session: &SessionHandle,
        event: Option<EventId>,
        path: PathBuf,
    ) -> Result<Option<Vec<u8>>> {
        let Some(files) = files_at_or_now(session, event).await? else { return Ok(None) };
        let snapshots = self.holding(std::slice::from_ref(&files)).await?;
        off_thread(move || {
            let mut roots = roots(&files)?.into_iter().rev();
            let Some((id, path)) = roots.find_map(|(root, id)| Some((id, path.strip_prefix(root).ok()?)))
            else {
                return Ok(None);
            };
            match snapshots.read(id, path) {
                Err(reinsman_snapshot::Error::NoSuchFile(_)) => Ok(None),
                content => content.map(Some).map_err(HistoryError::unavailable),
            }
        })
        .await
    }

    /// The local snapshots, with these in it. No collection takes them while they are read.
    pub async fn holding(&self, files: &[Files]) -> Result<Snapshots> {
        for files in files {
            self.fetch(files).await?;
        }
        let snapshots = self.local.clone();
        let wanted = files.iter().map(roots).collect::<Result<Vec<_>>>()?;
        off_thread(move || {
            for (_, id) in wanted.concat() {
                if !snapshots.has(id).map_err(HistoryError::unavailable)? {
                    return Err(HistoryError::unavailable(format_args!(
                        "the snapshot {id} is not in the data directory"
                    )));
                }
            }
            Ok(snapshots)
        })
        .await
    }
}

/// Each snapshot, with the path under which its entries are shown.
pub fn roots(files: &Files) -> Result<Vec<(&'static Path, SnapshotId)>> {
    let named = [("", &files.workspace)].into_iter().chain(files.outputs.iter().map(|id| (OUTPUTS, id)));
    named.map(|(root, id)| Ok((Path::new(root), id.parse().map_err(HistoryError::unavailable)?))).collect()
}
