//! The files that sessions have left on one node of a cluster.

use std::{
    fs::{self, DirBuilder},
    io,
    os::unix::fs::DirBuilderExt,
    path::{Path, PathBuf},
    time::Duration,
};

use reinsman_protocol::SessionId;
use reinsman_runtime::{Node, Runtime};
use reinsman_sandbox::Sandboxes;
use tokio::time::sleep;

use crate::Services;

/// The file with the node's id: in the data directory, and in the directory of each session that came through it.
/// No other directory is ever erased as a leftover, since it may belong to another database.
const MARK: &str = "node.id";

#[derive(Clone)]
pub struct NodeFiles {
    pub(crate) node: Node,
    sandboxes: Sandboxes,
}

impl Services {
    pub async fn join_cluster(&mut self, data_dir: &Path) -> io::Result<()> {
        let file = data_dir.join(MARK);
        let earlier = node_id(data_dir);
        let earlier = earlier.as_deref();
        let node = Node::join(self.store.clone(), earlier).await?;
        if earlier != Some(node.id()) {
            fs::write(&file, node.id()).and_then(|()| fs::File::open(&file)?.sync_all())?;
        }
        self.node = Some(NodeFiles { node, sandboxes: self.sandboxes.clone() });
        Ok(())
    }

    /// Erases this node's copies of what was deleted or has moved while it was not listening.
    pub async fn keep_node_tidy(self, runtime: Runtime) {
        const EVERY: Duration = Duration::from_secs(3600);
        const PACE: Duration = Duration::from_millis(5);
        let Some(files) = &self.node else { return };
        loop {
            for session in files.sessions().await {
                runtime.check_files_of(session);
                sleep(PACE).await;
            }
            for folder in fs::read_dir(self.left_behind()).into_iter().flatten().flatten() {
                if let Ok(session) = folder.file_name().to_string_lossy().parse()
                    && matches!(self.store.session(session).await, Ok(None))
                {
                    tokio::fs::remove_dir_all(folder.path()).await.ok();
                }
            }
            self.snapshot_store().forget_unused_copies().await;
            sleep(EVERY).await;
        }
    }
}

pub(crate) fn node_id(data_dir: &Path) -> Option<String> {
    fs::read_to_string(data_dir.join(MARK)).ok().map(|id| id.trim().to_owned())
}

impl NodeFiles {
    pub(crate) fn id(&self) -> &str {
        self.node.id()
    }

    pub(crate) fn has_files(&self, session: SessionId) -> bool {
        fs::read(self.mark_of(session)).is_ok_and(|id| id == self.id().as_bytes())
    }

    pub(crate) fn mark(&self, session: SessionId) {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(self.sandboxes.session_dir(session));
        if let Err(error) = made.and_then(|()| fs::write(self.mark_of(session), self.id())) {
            tracing::warn!("the files of {session} may be left on this node when it moves: {error}");
        }
    }

    /// Those whose files are here.
    pub(crate) async fn sessions(&self) -> Vec<SessionId> {
        let files = self.clone();
        let list = reinsman_task::spawn_blocking(move || {
            let any = files.sandboxes.session_dir(SessionId::random());
            let entries = any.parent().into_iter().flat_map(fs::read_dir).flatten().flatten();
            let sessions = entries.filter_map(|entry| entry.file_name().to_str()?.parse().ok());
            sessions.filter(|&session| files.has_files(session)).collect()
        });
        list.await.unwrap_or_default()
    }

    fn mark_of(&self, session: SessionId) -> PathBuf {
        self.sandboxes.session_dir(session).join(MARK)
    }
}
