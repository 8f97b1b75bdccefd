//! A session's files leaving this machine: with a node that stops, or into a backup. Nothing is given up here
//! before it is safe elsewhere.

use std::{fs, io, path::PathBuf};

use reinsman_history::{LateFiles, latest_files, roots};
use reinsman_protocol::{Files, SessionId, Timestamp};
use reinsman_sandbox::Sandboxes;
use reinsman_snapshot::{Look, Snapshots};
use reinsman_store::{Store, StoredSession};

use crate::{
    Live, Services,
    arrival::{can_move, has_files},
    files::snapshot_of,
    node::node_id,
};

/// The session's files as they are here, if they are here and differ from the last that `store` knows of. Those
/// come with them.
async fn unsaved_files(
    store: &dyn Store,
    snapshots: &Snapshots,
    sandboxes: &Sandboxes,
    StoredSession { session, .. }: &StoredSession,
) -> io::Result<Option<(Files, Option<Files>)>> {
    if !has_files(sandboxes, session.id) || !can_move(session) || session.self_hosted.is_some() {
        return Ok(None);
    }
    let files = snapshot_of(snapshots, sandboxes, session, Look::Thorough).await?;
    let known = latest_files(store, session.id).await.map_err(io::Error::other)?.map(|(known, _)| known);
    Ok((known.as_ref() != Some(&files)).then_some((files, known)))
}

/// Gives a backup, which has `store` and `snapshots`, what the session has written here since its last snapshot.
pub async fn back_up_files(
    store: &dyn Store,
    snapshots: &Snapshots,
    sandboxes: &Sandboxes,
    stored: &StoredSession,
) -> io::Result<()> {
    // A node may still have an old copy of a session that has moved on.
    let is_elsewhere =
        stored.summary.home.as_ref().is_some_and(|home| node_id(sandboxes.data_dir()).as_ref() != Some(home));
    if !is_elsewhere && let Some((files, _)) = unsaved_files(store, snapshots, sandboxes, stored).await? {
        LateFiles { length: stored.length, files }
            .save(store, stored.session.id)
            .await
            .map_err(io::Error::other)?;
    }
    Ok(())
}

impl Live {
    pub(crate) async fn save_for_the_next_node(&self, session: SessionId) -> io::Result<()> {
        let Services { store, snapshots, sandboxes, node, .. } = &self.services;
        let shared = self.services.snapshot_store();
        let stored = store.session(session).await.map_err(io::Error::other)?;
        let is_ours =
            |stored: &StoredSession| stored.summary.home.as_deref() == node.as_ref().map(|node| node.id());
        let (Some(stored), Some(packs)) = (stored.filter(is_ours), shared.shared_packs()) else {
            return Ok(());
        };
        // The next node can reach any other sandbox, and takes it over as it is.
        if sandboxes.backend().is_local() {
            self.end_sandboxes(session).await;
        }
        if let Some((files, known)) = unsaved_files(&**store, snapshots, sandboxes, &stored).await? {
            packs.share(session, &files, known.as_ref()).await.map_err(io::Error::other)?;
            LateFiles { length: stored.length, files }
                .save(&**store, session)
                .await
                .map_err(io::Error::other)?;
        }
        Ok(())
    }

    /// Erases this node's copy of a session that went on elsewhere. What no other node can have had is set aside.
    pub(crate) async fn give_up_copy(&self, session: SessionId) -> io::Result<()> {
        let sandboxes = &self.services.sandboxes;
        if sandboxes.backend().is_local() {
            self.end_sandboxes(session).await;
        }
        if !self.is_safe_elsewhere(session).await? {
            let aside = self
                .services
                .left_behind()
                .join(session.to_string())
                .join(Timestamp::now().micros().to_string());
            fs::create_dir_all(&aside)?;
            for sandbox in sandboxes.all_of(session).filter(|&id| sandboxes.session_dir(id).exists()) {
                fs::rename(sandboxes.session_dir(sandbox), aside.join(sandbox.to_string()))?;
            }
            tracing::warn!(
                "{session} went on without some of its files, which are kept in {}",
                aside.display()
            );
        }
        for sandbox in sandboxes.all_of(session) {
            self.services.snapshots.stop_watching(&sandboxes.session_dir(sandbox));
            sandboxes.forget(sandbox).await.map_err(io::Error::other)?;
        }
        Ok(())
    }

    async fn is_safe_elsewhere(&self, session: SessionId) -> io::Result<bool> {
        let Services { store, snapshots, sandboxes, .. } = &self.services;
        let shared = self.services.snapshot_store();
        let Some(stored) = store.session(session).await.map_err(io::Error::other)? else { return Ok(true) };
        let Some((files, _)) = unsaved_files(&**store, snapshots, sandboxes, &stored).await? else {
            return Ok(true);
        };
        for (_, id) in roots(&files).map_err(io::Error::other)? {
            let is_packed = match shared.shared_packs() {
                Some(packs) => packs.is_packed(session, id).await.map_err(io::Error::other)?,
                None => false,
            };
            let is_safe = match is_packed {
                true => snapshots.too_large(id).is_ok_and(|large| large.is_empty()),
                false => snapshots.leaves(id).is_ok_and(|leaves| leaves.is_empty()),
            };
            if !is_safe {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

impl Services {
    pub(crate) fn left_behind(&self) -> PathBuf {
        self.sandboxes.data_dir().join("left-behind")
    }
}
