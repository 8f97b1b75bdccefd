//! How much disk a tenant uses: its logs, records and blobs, and the files of its sandboxes and their snapshots.

use std::{
    collections::HashMap,
    fs,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    sync::Arc,
    time::{Duration, Instant},
};

use futures::{TryStreamExt, stream::TryChunksError};
use reinsman_live::Services;
use reinsman_protocol::SessionId;
use reinsman_store::{Error, Result, SessionQuery, StoredSession};
use tokio::{
    sync::watch,
    task::{JoinError, spawn_blocking},
    time::timeout,
};
use tokio_util::task::AbortOnDropHandle;

/// A reading is good for a second, or for this many times as long as it took.
const REST: u32 = 20;

/// How long a request waits for the sessions' files to be measured again. Then the last measure counts.
const PATIENCE: Duration = Duration::from_millis(250);

const SESSIONS_AT_ONCE: usize = 256;

#[derive(Default)]
pub(super) struct DiskUsage {
    bytes: u64,
    good_until: Option<Instant>,
    /// Whether something was erased since the reading.
    may_be_less: bool,
    folders: watch::Sender<Arc<Folders>>,
    /// It replaces `folders` when it ends.
    measuring: Option<AbortOnDropHandle<Result<()>>>,
}

#[derive(Default)]
struct Folders {
    /// A session's files are measured again only when its log has grown.
    by_session: HashMap<SessionId, Folder>,
    good_until: Option<Instant>,
}

#[derive(Clone, Copy)]
struct Folder {
    log_length: u64,
    bytes: u64,
}

impl DiskUsage {
    /// What was erased is looked for only if the last reading reaches `too_much`, since that takes a look at all.
    pub(super) async fn read(&mut self, services: &Arc<Services>, too_much: u64) -> Result<u64> {
        let began = Instant::now();
        let must_be_fresh = self.good_until.is_none() || self.may_be_less && self.bytes >= too_much;
        if must_be_fresh || self.good_until <= Some(began) {
            // In a cluster they are on other machines, and their snapshots are among the blobs.
            if services.snapshot_store().shared_packs().is_none() {
                self.update_folders(services, must_be_fresh).await?;
            }
            let in_folders: u64 = self.folders.borrow().by_session.values().map(|it| it.bytes).sum();
            self.bytes = services.store.bytes_used().await? + in_folders;
            self.may_be_less &= !must_be_fresh;
            self.good_until = Some(Instant::now() + (began.elapsed() * REST).max(Duration::from_secs(1)));
        }
        Ok(self.bytes)
    }

    pub(super) fn add(&mut self, bytes: u64) {
        self.bytes += bytes;
    }

    pub(super) fn note_erasure(&mut self) {
        self.may_be_less = true;
    }

    async fn update_folders(&mut self, services: &Arc<Services>, must_be_fresh: bool) -> Result<()> {
        let is_measuring = self.measuring.as_ref().is_some_and(|task| !task.is_finished());
        if !must_be_fresh && (is_measuring || self.folders.borrow().good_until > Some(Instant::now())) {
            return Ok(());
        }
        let task = reinsman_task::spawn(measure_folders(services.clone(), self.folders.clone()));
        let task = self.measuring.insert(AbortOnDropHandle::new(task));
        if let Ok(ended) = timeout(if must_be_fresh { Duration::MAX } else { PATIENCE }, task).await {
            ended.map_err(cut_short)??;
        }
        Ok(())
    }
}

async fn measure_folders(services: Arc<Services>, folders: watch::Sender<Arc<Folders>>) -> Result<()> {
    let began = Instant::now();
    let known = folders.borrow().clone();
    let mut by_session = HashMap::new();
    let query = SessionQuery { include_archived: true, ..SessionQuery::default() };
    let mut pages = services.store.walk_sessions(query).try_chunks(SESSIONS_AT_ONCE);
    while let Some(sessions) = pages.try_next().await.map_err(|TryChunksError(_, error)| error)? {
        let (services, known) = (services.clone(), known.clone());
        let measure = move |stored: StoredSession| {
            let same = known.by_session.get(&stored.session.id).filter(|it| it.log_length == stored.length);
            (stored.session.id, same.copied().unwrap_or_else(|| folder_of(&services, &stored)))
        };
        let measured = spawn_blocking(|| Vec::from_iter(sessions.into_iter().map(measure))).await;
        by_session.extend(measured.map_err(cut_short)?);
    }
    let good_until = Some(Instant::now() + began.elapsed() * REST);
    folders.send_replace(Arc::new(Folders { by_session, good_until }));
    Ok(())
}

fn folder_of(services: &Services, stored: &StoredSession) -> Folder {
    let id = stored.session.id;
    let sandboxes = stored.session.extras().map(|(_, extra)| extra).chain([id]);
    let in_sandboxes: u64 = sandboxes.map(|id| size_of(services.sandboxes.session_dir(id))).sum();
    let in_snapshots = services.snapshots.bytes_of(&id.to_string()).unwrap_or_default();
    Folder { log_length: stored.length, bytes: in_sandboxes + in_snapshots }
}

fn cut_short(error: JoinError) -> Error {
    Error::Unavailable(format!("the workspace's files were not measured: {error}"))
}

/// Follows no link. Uploads are passed over, since they are blobs.
fn size_of(root: PathBuf) -> u64 {
    const BLOCK_BYTES: u64 = 512;
    let uploads = root.join("uploads");
    let mut pending = vec![root];
    let mut bytes = 0;
    while let Some(dir) = pending.pop() {
        for entry in fs::read_dir(dir).into_iter().flatten().flatten() {
            let Ok(found) = entry.metadata() else { continue };
            bytes += found.blocks() * BLOCK_BYTES;
            pending.extend(found.is_dir().then(|| entry.path()).filter(|path| *path != uploads));
        }
    }
    bytes
}
