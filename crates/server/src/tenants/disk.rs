//! How much disk a tenant uses: its logs, records and blobs, and the files of its sandboxes and their snapshots.

use std::{
    collections::HashMap,
    fs,
    os::unix::fs::MetadataExt,
    path::PathBuf,
    time::{Duration, Instant},
};

use reinsman_live::Services;
use reinsman_protocol::SessionId;
use reinsman_store::{Page, Result, SessionQuery};

/// A reading is good for a second, or for this many times as long as it took.
const REST: u32 = 20;

#[derive(Default)]
pub(super) struct Meter {
    bytes: u64,
    good_until: Option<Instant>,
    /// Whether something was erased since the reading.
    may_be_less: bool,
    /// A session's files are measured again only when its log has grown.
    folders: HashMap<SessionId, Folder>,
}

#[derive(Clone, Copy)]
struct Folder {
    log_length: u64,
    bytes: u64,
}

impl Meter {
    /// What was erased is looked for only if the last reading reaches `too_much`, since that takes a look at all.
    pub(super) async fn read(&mut self, services: &Services, too_much: u64) -> Result<u64> {
        let began = Instant::now();
        if self.good_until.is_none_or(|until| until <= began) || self.may_be_less && self.bytes >= too_much {
            // In a cluster they are on other machines, and their snapshots are among the blobs.
            if services.snapshot_store().shared_packs().is_none() {
                self.measure_folders(services).await?;
            }
            self.bytes =
                services.store.bytes_used().await? + self.folders.values().map(|it| it.bytes).sum::<u64>();
            self.may_be_less = false;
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

    async fn measure_folders(&mut self, services: &Services) -> Result<()> {
        let mut folders = HashMap::new();
        let mut after = None;
        loop {
            let page = Page { after, limit: 256, ..Page::default() };
            let query = SessionQuery { include_archived: true, page, ..SessionQuery::default() };
            let sessions = services.store.sessions(query).await?;
            let Some(last) = sessions.last() else { break };
            after = Some((last.session.created_at, last.session.id));
            for stored in sessions {
                let id = stored.session.id;
                let log_length = stored.length;
                let bytes = match self.folders.get(&id) {
                    Some(known) if known.log_length == log_length => known.bytes,
                    _ => {
                        let sandboxes = stored.session.extras().map(|(_, extra)| extra).chain([id]);
                        let dirs = Vec::from_iter(sandboxes.map(|id| services.sandboxes.session_dir(id)));
                        let snapshots = services.snapshots.clone();
                        let of_snapshots = move || snapshots.bytes_of(&id.to_string()).unwrap_or_default();
                        let measure = move || dirs.into_iter().map(size_of).sum::<u64>() + of_snapshots();
                        tokio::task::spawn_blocking(measure).await.unwrap_or_default()
                    }
                };
                folders.insert(id, Folder { log_length, bytes });
            }
        }
        self.folders = folders;
        Ok(())
    }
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
