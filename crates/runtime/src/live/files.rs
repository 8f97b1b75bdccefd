//! Snapshots of a session's files, and putting them back.

use std::path::PathBuf;

use reinsman_protocol::{Files, Place, Session};
use reinsman_snapshot::{Scope, SnapshotId};

use super::Live;

impl Live {
    pub(super) async fn take_snapshot(&self, session: &Session) -> Result<Files, String> {
        let (snapshots, (workspace, outputs, scope)) =
            (self.services.snapshots.clone(), self.folders(session));
        off_thread(move || {
            let take = |folder: PathBuf| snapshots.take(&folder, scope).map(|taken| taken.id.to_string());
            let files = take(workspace)
                .and_then(|workspace| Ok(Files { workspace, outputs: outputs.map(take).transpose()? }));
            files.map_err(|error| error.to_string())
        })
        .await
    }

    /// Makes the session's files equal to `files`. What snapshots leave out is not touched.
    pub async fn restore_files(&self, session: &Session, files: &Files) -> Result<(), String> {
        self.services.fetch_snapshots(files).await.map_err(|error| error.to_string())?;
        let (snapshots, (workspace, outputs, scope)) =
            (self.services.snapshots.clone(), self.folders(session));
        let pairs =
            [(workspace, files.workspace.clone())].into_iter().chain(outputs.zip(files.outputs.clone()));
        let restore = off_thread(move || {
            for (folder, id) in pairs {
                let id: SnapshotId = id.parse().map_err(|_| format!("{id:?} is not the id of a snapshot"))?;
                snapshots.restore(id, &folder, scope).map_err(|error| error.to_string())?;
            }
            Ok(())
        });
        self.services.sandboxes.change_files(session.id, restore).await.map_err(|error| error.to_string())?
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
    work: impl FnOnce() -> Result<T, String> + Send + 'static,
) -> Result<T, String> {
    tokio::task::spawn_blocking(work).await.map_err(|error| error.to_string())?
}
