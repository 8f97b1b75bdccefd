//! Reading the snapshots that a log names.

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use bytes::Bytes;
use futures::{
    StreamExt,
    stream::{BoxStream, poll_fn},
};
use reinsman_protocol::{EventId, Files, Unrestored};
use reinsman_runtime::SessionHandle;
use reinsman_snapshot::{self as snapshot, Change, Obstacle, SnapshotId, Snapshots};
use reinsman_store::{Blobs, Store};
use tokio::sync::mpsc::channel;

use crate::{HistoryError, Result, files_at, off_thread, timeline::files_as_of, undo::beneath};

/// How the files of two moments differ.
#[derive(Debug, Default)]
pub struct Difference {
    pub changes: Vec<Change>,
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

/// The content of a file, a piece at a time. An error is the last item.
pub type Pieces = BoxStream<'static, io::Result<Bytes>>;

impl SnapshotStore {
    /// From `from`, or else the start, to `to`, or else the end.
    pub async fn diff(
        &self,
        session: &SessionHandle,
        from: Option<EventId>,
        to: Option<EventId>,
        with_patch: bool,
    ) -> Result<Difference> {
        match files_between(session, from, to).await? {
            Some([from, to]) => self.difference(from, to, with_patch).await,
            None => Ok(Difference::default()),
        }
    }

    /// Of the folders that both have.
    pub async fn difference(&self, from: Files, to: Files, with_patch: bool) -> Result<Difference> {
        if from == to {
            return Ok(Difference::default());
        }
        let snapshots = self.holding([&from, &to]).await?;
        off_thread(move || {
            let mut difference = Difference::default();
            let earlier = roots(&from)?;
            for (root, to) in roots(&to)? {
                let Some(&(_, from)) = earlier.iter().find(|(known, _)| *known == root) else { continue };
                let changes = snapshots.diff(from, to)?.into_iter();
                difference.changes.extend(changes.map(|it| Change { path: beneath(root, &it.path), ..it }));
                if with_patch && root.is_empty() {
                    difference.patch = snapshots.patch(from, to)?;
                }
            }
            Ok(difference)
        })
        .await
    }

    /// The entries of a folder as of `event`, or else of the end. `None` if there is no such folder.
    pub async fn list(
        &self,
        session: &SessionHandle,
        event: Option<EventId>,
        folder: &Path,
    ) -> Result<Option<Vec<snapshot::Entry>>> {
        let Some((snapshots, id, path)) = self.locate(session, event, folder).await? else {
            return Ok(["", Files::OUTPUTS].map(Path::new).contains(&folder).then(Vec::new));
        };
        off_thread(move || match snapshots.list(id, &path) {
            Err(snapshot::Error::NoSuchFile(_)) => Ok(None),
            entries => Ok(Some(entries?)),
        })
        .await
    }

    /// The same for a regular file.
    pub async fn file(
        &self,
        session: &SessionHandle,
        event: Option<EventId>,
        path: &Path,
    ) -> Result<Option<Pieces>> {
        match self.locate(session, event, path).await? {
            Some((snapshots, id, path)) => read(snapshots, id, path).await,
            None => Ok(None),
        }
    }

    /// The snapshot that a path is shown from, and the path in that.
    async fn locate(
        &self,
        session: &SessionHandle,
        event: Option<EventId>,
        path: &Path,
    ) -> Result<Option<(Snapshots, SnapshotId, PathBuf)>> {
        let Some(files) = files_at(session, event).await? else { return Ok(None) };
        let within = |(root, id)| Some((id, path.strip_prefix(root).ok().filter(|rest| rest.is_relative())?));
        let Some((id, path)) =
            roots(&files)?.into_iter().filter_map(within).min_by_key(|(_, rest)| rest.as_os_str().len())
        else {
            return Ok(None);
        };
        Ok(Some((self.holding([&files]).await?, id, path.into())))
    }

    /// The local snapshots, with these in it. No collection takes them while they are read.
    pub async fn holding(
        &self,
        files: impl IntoIterator<Item = &Files, IntoIter: Send>,
    ) -> Result<Snapshots> {
        let mut wanted = Vec::new();
        for files in files {
            self.fetch(files).await?;
            wanted.extend(roots(files)?.into_iter().map(|(_, id)| id));
        }
        let snapshots = self.local.clone();
        off_thread(move || {
            for id in wanted {
                snapshots.has(id)?.then_some(()).ok_or(snapshot::Error::Gone(id))?;
            }
            Ok(snapshots)
        })
        .await
    }
}

/// The files at `from`, or else the start, and at `to`, or else the end. `None` unless it has some at both.
pub async fn files_between(
    session: &SessionHandle,
    from: Option<EventId>,
    to: Option<EventId>,
) -> Result<Option<[Files; 2]>> {
    let from = match from {
        Some(_) => files_at(session, from).await?,
        None => files_as_of(session, &session.fold(1).await?).await?.files()?,
    };
    Ok(from.zip(files_at(session, to).await?).map(Into::into))
}

/// `None` if the snapshot has no such regular file.
pub async fn read(snapshots: Snapshots, id: SnapshotId, path: PathBuf) -> Result<Option<Pieces>> {
    let (sender, mut pieces) = channel(16);
    let (began, has_begun) = tokio::sync::oneshot::channel();
    drop(reinsman_task::spawn_blocking(move || {
        let mut began = Some(began);
        let read = snapshots.read(id, &path, |piece| {
            began.take().map(|began| began.send(Ok(())));
            sender.blocking_send(Ok(Bytes::copy_from_slice(piece))).is_ok()
        });
        match (began, read) {
            (Some(began), read) => _ = began.send(read),
            (None, Err(error)) => _ = sender.blocking_send(Err(io::Error::other(error))),
            (None, Ok(())) => {}
        }
    }));
    match has_begun.await.map_err(HistoryError::failed)? {
        Err(snapshot::Error::NoSuchFile(_)) => Ok(None),
        begun => Ok(begun.map(|()| Some(poll_fn(move |context| pieces.poll_recv(context)).boxed()))?),
    }
}

/// Each snapshot, after the path under which its entries are shown.
pub fn roots(files: &Files) -> Result<Vec<(&str, SnapshotId)>> {
    files.folders().map(|(root, id)| Ok((root, id.parse()?))).collect()
}

/// What could not be restored in the folder that is shown at `root`.
pub fn unrestored(root: &str, snapshot::Unrestored { path, obstacle }: snapshot::Unrestored) -> Unrestored {
    Unrestored {
        path: beneath(root, &path),
        why: obstacle.to_string(),
        is_failure: matches!(obstacle, Obstacle::Failed(_)),
    }
}
