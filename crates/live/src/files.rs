//! Snapshots of a session's files, and putting them back.

use std::{io, path::PathBuf};

use reinsman_protocol::{Files, Place, Session};
use reinsman_snapshot::Scope;

use super::Live;
use reinsman_history::roots;

impl Live {
    pub(super) async fn take_snapshot(&self, session: &Session) -> io::Result<Files> {
        let (snapshots, (workspace, outputs, scope)) =
            (self.services.snapshots.clone(), self.folders(session));
        off_thread(move || {
            let take = |folder: PathBuf| snapshots.take(&folder, scope).map(|taken| taken.id.to_string());
            let files = take(workspace)
                .and_then(|workspace| Ok(Files { workspace, outputs: outputs.map(take).transpose()? }));
            files.map_err(io::Error::other)
        })
        .await
    }

    /// Makes the session's files equal to `files`. What snapshots leave out is not touched, and the paths where
    /// such a thing stood in the way are given.
    pub(super) async fn restore_files(&self, session: &Session, files: &Files) -> io::Result<Vec<PathBuf>> {
        self.services.snapshot_store().fetch(files).await.map_err(io::Error::other)?;
        let (snapshots, (workspace, outputs, scope)) =
            (self.services.snapshots.clone(), self.folders(session));
        let roots = roots(files).map_err(io::Error::other)?;
        let restore = off_thread(move || {
            let mut blocked = Vec::new();
            for (folder, (root, id)) in [workspace].into_iter().chain(outputs).zip(roots) {
                let paths = snapshots.restore(id, &folder, scope).map_err(io::Error::other)?;
                blocked.extend(paths.into_iter().map(|path| root.join(path)));
            }
            Ok(blocked)
        });
        self.services.sandboxes.change_files(session.id, restore).await.map_err(io::Error::other)?
    }

    fn folders(&self, session: &Session) -> (PathBuf, Option<PathBuf>, Scope) {
        let workspace = self.workspace(session);
        match session.place {
            Place::Directory(_) | Place::DirectoryCopy(_) => (workspace, None, Scope::Users),
            _ => {
                (workspace, Some(self.services.sandboxes.session_dir(session.id).join("outputs")), Scope::Own)
            }
        }
    }
}

async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> io::Result<T> + Send + 'static,
) -> io::Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(io::Error::other)?
}
