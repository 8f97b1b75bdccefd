//! Snapshots in the blob store, where every node can reach them.
//!
//! The packs of a snapshot hold the objects that the session's snapshot before it lacked, each after its length. A
//! pack's record lists them, and stands under the session. So a session's packs hold all its snapshots and are erased
//! with it, and a node fetches only those that one moment needs.

use std::{collections::HashSet, io};

use base64::{Engine, prelude::BASE64_STANDARD};
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use reinsman_protocol::{Files, SessionId};
use reinsman_snapshot::{MAX_OBJECT_BYTES, ObjectId, Seen, SnapshotId, Snapshots, Stored};
use reinsman_store::{Blob, Blobs, Error, Kind, Page, Record, RecordQuery, Result, Store, Write};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};

use crate::{SnapshotStore, Timeline};

/// Its key is the id of its snapshot, and a number after that if the snapshot has several.
const PACK: Kind = "snapshot_pack";

const PACKS_AT_ONCE: usize = 4;
const PACK_BYTES: usize = 8 << 20;
const PACK_OBJECTS: usize = 4096;
/// The bit of a length that says that the object is compressed.
const IS_PACKED: u32 = 1 << 31;
/// So much of an object's id is enough to tell which pack to try.
const PREFIX_BYTES: usize = 12;

#[derive(Serialize, Deserialize)]
struct Pack {
    blob: Blob,
    /// The start of each object's id, in base64. Release 0.1 did not list them.
    objects: Option<String>,
}

pub struct Packs<'a> {
    pub store: &'a dyn Store,
    pub blobs: &'a Blobs,
    pub snapshots: &'a Snapshots,
}

impl SnapshotStore {
    /// `None` unless there are other nodes to share with.
    pub fn shared_packs(&self) -> Option<Packs<'_>> {
        self.is_shared.then(|| self.packs())
    }

    /// Gets those of the snapshots that are not on this machine. One that is nowhere is passed over.
    pub async fn fetch(&self, files: &Files) -> Result<()> {
        for (_, id) in ids(files) {
            self.packs().fetch(id).await?;
        }
        Ok(())
    }

    pub async fn forget_unused_copies(&self) {
        if self.is_shared
            && let Err(error) = self.erase_and_thin().await
        {
            tracing::warn!("unused snapshots were not erased: {error}");
        }
    }

    fn packs(&self) -> Packs<'_> {
        Packs { store: &*self.store, blobs: &self.blobs, snapshots: &self.local }
    }
}

impl Packs<'_> {
    /// Stores what `files` have and the session's `earlier` ones lack.
    pub async fn share(&self, session: SessionId, files: &Files, earlier: Option<&Files>) -> Result<()> {
        for (root, id) in ids(files) {
            let base = earlier.and_then(|earlier| ids(earlier).into_iter().find(|(known, _)| *known == root));
            let base = base.map(|(_, base)| base);
            if !self.is_packed(session, id).await? {
                let has_base =
                    if let Some(base) = base { self.is_packed(session, base).await? } else { false };
                self.pack(session, id, base.filter(|_| has_base)).await?;
            }
        }
        Ok(())
    }

    /// Shares every snapshot that a session's log names and this machine has.
    pub async fn share_all(&self, session: SessionId) -> Result<()> {
        let timeline = Timeline::of(self.store, session).await?;
        let latest = crate::latest_files(self.store, session).await?.map(|(files, _)| files);
        let mut earlier = None;
        for files in Vec::from_iter(timeline.named().chain(&latest)) {
            let named = Vec::from_iter(ids(files).into_iter().map(|(_, id)| id));
            let are_here =
                self.local(|local| named.into_iter().map(|id| local.has(id)).collect::<Result<Vec<_>, _>>());
            if earlier != Some(files) && !are_here.await?.contains(&false) {
                self.share(session, files, earlier).await?;
                earlier = Some(files);
            }
        }
        Ok(())
    }

    /// What lets a fork outlive its parent. No content is copied.
    pub async fn copies_for(&self, parent: SessionId, fork: SessionId) -> Result<Vec<Write>> {
        let copy = |record: Record| {
            let id = format!("{fork}/{}", record.key.as_deref().unwrap_or_default());
            Write::Insert(Record { id, ..record }.under(fork))
        };
        Ok(self.of(parent.to_string()).await?.into_iter().map(copy).collect())
    }

    async fn pack(&self, session: SessionId, id: SnapshotId, base: Option<SnapshotId>) -> Result<()> {
        let objects = self.local(move |snapshots| {
            let base = base.filter(|&base| snapshots.has(base).unwrap_or(false));
            snapshots.objects(id, base, &mut Seen::default())
        });
        let mut objects = objects.await?;
        let mut blobs = Vec::new();
        let mut writes = Vec::new();
        let stored = async {
            while !objects.is_empty() {
                let mut rest = std::mem::take(&mut objects);
                let filled = self.local(move |snapshots| Ok((fill(snapshots, &mut rest)?, rest)));
                let ((content, prefixes), rest) = filled.await?;
                objects = rest;
                let blob = self.blobs.put(&*content, u64::MAX).await?;
                let key = if blobs.is_empty() { id.to_string() } else { format!("{id}/{}", blobs.len()) };
                blobs.push(blob);
                let pack = Pack { blob, objects: Some(BASE64_STANDARD.encode(prefixes)) };
                writes.push(Write::Insert(
                    Record::new(PACK, format!("{session}/{key}"), &pack).under(session).keyed(key),
                ));
            }
            self.store.commit(writes).await
        };
        let stored = stored.await;
        match self.blobs.or_discard(blobs, stored).await {
            Err(Error::Duplicate(_)) => Ok(()),
            committed => committed,
        }
    }

    async fn fetch(&self, id: SnapshotId) -> Result<()> {
        if self.local(move |snapshots| snapshots.has(id)).await? {
            return Ok(());
        }
        let page = Page { limit: 1, ..Page::default() };
        let query = RecordQuery { kind: PACK, key: Some(id.to_string()), page, ..RecordQuery::default() };
        let Some(session) = self.store.records(query).await?.pop().and_then(|record| record.parent) else {
            return Ok(());
        };
        let mut packs =
            Vec::from_iter(self.of(session).await?.iter().rev().filter_map(Record::parse_or_skip::<Pack>));
        // Each round learns what the objects of the last one name.
        loop {
            let missing = self.local(move |snapshots| snapshots.missing(id)).await?;
            let mut missing =
                HashSet::from_iter(missing.iter().map(|id| id.as_bytes()[..PREFIX_BYTES].to_vec()));
            let mut wanted = Vec::from_iter(packs.extract_if(.., |pack| pack.takes_from(&mut missing)));
            wanted.extend(packs.extract_if(.., |pack| !missing.is_empty() && pack.objects.is_none()));
            if wanted.is_empty() {
                break;
            }
            let unpacked = stream::iter(wanted).map(|pack| self.unpack(pack.blob).boxed());
            unpacked.buffer_unordered(PACKS_AT_ONCE).try_collect::<()>().await?;
        }
        // Whoever uses a snapshot that is not whole is told so.
        self.local(move |snapshots| snapshots.adopt(id)).await.ok();
        Ok(())
    }

    async fn unpack(&self, blob: Blob) -> Result<()> {
        let mut content = match self.blobs.open(blob.id).await {
            Err(Error::NotFound) => return Ok(()),
            content => BufReader::with_capacity(1 << 18, content?),
        };
        let failed = |error: io::Error| Error::Unavailable(format!("{PACK} {}: {error}", blob.id));
        let mut objects = Vec::new();
        let mut size = 0;
        while !content.fill_buf().await.map_err(failed)?.is_empty() {
            let length = content.read_u32().await.map_err(failed)?;
            let mut bytes = Vec::new();
            let mut object = (&mut content).take(u64::from(length & !IS_PACKED).min(MAX_OBJECT_BYTES as u64));
            size += object.read_to_end(&mut bytes).await.map_err(failed)?;
            objects.push(Stored { bytes, is_packed: length & IS_PACKED != 0 });
            if size >= PACK_BYTES {
                let batch = std::mem::take(&mut objects);
                self.local(|snapshots| snapshots.add_objects(batch)).await?;
                size = 0;
            }
        }
        self.local(|snapshots| snapshots.add_objects(objects)).await
    }

    pub async fn is_packed(&self, session: SessionId, id: SnapshotId) -> Result<bool> {
        Ok(self.store.record(PACK, &format!("{session}/{id}")).await?.is_some())
    }

    async fn of(&self, session: String) -> Result<Vec<Record>> {
        self.store.records(RecordQuery { kind: PACK, parent: Some(session), ..RecordQuery::default() }).await
    }

    async fn local<T: Send + 'static>(
        &self,
        work: impl FnOnce(&Snapshots) -> reinsman_snapshot::Result<T> + Send + 'static,
    ) -> Result<T> {
        let snapshots = self.snapshots.clone();
        let done =
            reinsman_task::spawn_blocking(move || work(&snapshots).map_err(|error| error.to_string())).await;
        done.map_err(|error| error.to_string()).flatten().map_err(Error::Unavailable)
    }
}

impl Pack {
    /// Whether it has any of these objects, which are then no longer missing.
    fn takes_from(&self, missing: &mut HashSet<Vec<u8>>) -> bool {
        let prefixes = self
            .objects
            .as_ref()
            .filter(|_| !missing.is_empty())
            .and_then(|it| BASE64_STANDARD.decode(it).ok());
        prefixes.unwrap_or_default().chunks(PREFIX_BYTES).filter(|prefix| missing.remove(*prefix)).count() > 0
    }
}

/// The content of one pack, made of the last of `objects`, and the starts of their ids.
fn fill(snapshots: &Snapshots, objects: &mut Vec<ObjectId>) -> reinsman_snapshot::Result<(Vec<u8>, Vec<u8>)> {
    let mut content = Vec::new();
    let mut prefixes = Vec::new();
    while content.len() < PACK_BYTES
        && prefixes.len() < PACK_OBJECTS * PREFIX_BYTES
        && let Some(id) = objects.pop()
    {
        let Stored { bytes, is_packed } = snapshots.stored(id)?;
        content.extend((bytes.len() as u32 | if is_packed { IS_PACKED } else { 0 }).to_be_bytes());
        content.extend(bytes);
        prefixes.extend(&id.as_bytes()[..PREFIX_BYTES]);
    }
    Ok((content, prefixes))
}

fn ids(files: &Files) -> Vec<(&str, SnapshotId)> {
    files.folders().filter_map(|(root, id)| Some((root, id.parse().ok()?))).collect()
}
