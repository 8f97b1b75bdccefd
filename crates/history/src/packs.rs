//! Snapshots in the blob store, where every node can reach them.
//!
//! A pack holds the parts of one snapshot that the session's snapshot before it lacked, each after its length. Its
//! record stands under the session, so a session's packs hold all its snapshots and are erased with it.

use std::{collections::HashSet, io, time::Duration};

use bytes::Bytes;
use futures::{FutureExt, StreamExt, TryStreamExt, stream};
use reinsman_protocol::{Files, SessionId};
use reinsman_snapshot::{MAX_OBJECT_BYTES, SnapshotId, Snapshots};
use reinsman_store::{Blob, Blobs, Error, Kind, Page, Record, RecordQuery, Result, Store, Write};
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio_util::io::StreamReader;

use crate::{SnapshotStore, named_files};

/// Its key is the id of its snapshot.
const PACK: Kind = "snapshot_pack";

const PACKS_AT_ONCE: usize = 8;
const PARTS_AT_ONCE: usize = 16;

/// How long a node keeps its own copy of a snapshot that it has not used.
const KEPT_FOR: Duration = Duration::from_secs(24 * 3600);

#[derive(Serialize, Deserialize)]
struct Pack {
    blob: Blob,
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
        for id in ids(files).into_iter().flatten() {
            self.packs().fetch(id).await?;
        }
        Ok(())
    }

    pub async fn forget_unused_copies(&self) {
        if let Some(packs) = self.shared_packs()
            && let Err(error) = packs.local(|snapshots| snapshots.collect([], KEPT_FOR)).await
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
        for (id, base) in ids(files).into_iter().zip(earlier.map(ids).unwrap_or_default()) {
            if let Some(id) = id
                && !self.is_packed(session, id).await?
            {
                let has_base =
                    if let Some(base) = base { self.is_packed(session, base).await? } else { false };
                self.pack(session, id, base.filter(|_| has_base)).await?;
            }
        }
        Ok(())
    }

    /// Shares every snapshot that a session's log names and this machine has.
    pub async fn share_all(&self, session: SessionId) -> Result<()> {
        let mut snapshots = Vec::new();
        let mut earlier = None;
        self.store.scan(session, 0..u64::MAX, |entry| snapshots.extend(named_files(&entry).cloned())).await?;
        for files in snapshots {
            let named = ids(&files).into_iter().flatten();
            let are_here = self.local(|local| named.map(|id| local.has(id)).collect::<Result<Vec<_>, _>>());
            if !are_here.await?.contains(&false) {
                self.share(session, &files, earlier.as_ref()).await?;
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
        let parts = self.local(move |snapshots| {
            let mut seen = HashSet::new();
            if let Some(base) = base
                && snapshots.has(base)?
            {
                snapshots.objects(base, &mut seen)?;
            }
            snapshots.objects(id, &mut seen)
        });
        let content = stream::iter(parts.await?).chunks(PARTS_AT_ONCE).then(|parts| {
            self.local(move |snapshots| {
                let mut framed = Vec::new();
                for part in parts {
                    let bytes = snapshots.object(part)?;
                    framed.extend((bytes.len() as u32).to_be_bytes());
                    framed.extend(bytes);
                }
                Ok(Bytes::from(framed))
            })
        });
        let blob = self.blobs.put(StreamReader::new(content.boxed()), u64::MAX).await?;
        let record = Record::new(PACK, format!("{session}/{id}"), &Pack { blob }).under(session).keyed(id);
        match self.blobs.or_discard([blob], self.store.commit(vec![Write::Insert(record)]).await).await {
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
        let unpacked = stream::iter(self.of(session).await?).map(|record| self.unpack(record).boxed());
        unpacked.buffer_unordered(PACKS_AT_ONCE).try_collect::<()>().await?;
        // Whoever uses a snapshot that is not whole is told what it lacks.
        self.local(move |snapshots| snapshots.adopt(id)).await.ok();
        Ok(())
    }

    async fn unpack(&self, record: Record) -> Result<()> {
        let id = record.key.as_ref().and_then(|id| id.parse().ok());
        if self.local(move |snapshots| id.map_or(Ok(false), |id| snapshots.has(id))).await? {
            return Ok(());
        }
        let mut content = match self.blobs.open(record.parse::<Pack>()?.blob.id).await {
            Err(Error::NotFound) => return Ok(()),
            content => BufReader::with_capacity(1 << 18, content?),
        };
        let failed = |error: io::Error| Error::Unavailable(format!("{PACK} {}: {error}", record.id));
        let mut parts = Vec::new();
        let mut size = 0;
        while !content.fill_buf().await.map_err(failed)?.is_empty() {
            let length = content.read_u32().await.map_err(failed)? as usize;
            let mut part = Vec::new();
            size += (&mut content)
                .take(length.min(MAX_OBJECT_BYTES) as u64)
                .read_to_end(&mut part)
                .await
                .map_err(failed)?;
            parts.push(part);
            if size >= MAX_OBJECT_BYTES {
                let batch = std::mem::take(&mut parts);
                self.local(|snapshots| snapshots.add_objects(batch)).await?;
                size = 0;
            }
        }
        self.local(|snapshots| snapshots.add_objects(parts)).await
    }

    async fn is_packed(&self, session: SessionId, id: SnapshotId) -> Result<bool> {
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
            tokio::task::spawn_blocking(move || work(&snapshots).map_err(|error| error.to_string())).await;
        done.map_err(|error| error.to_string()).flatten().map_err(Error::Unavailable)
    }
}

/// The workspace's and the outputs'.
fn ids(files: &Files) -> [Option<SnapshotId>; 2] {
    [Some(&files.workspace), files.outputs.as_ref()].map(|id| id?.parse().ok())
}
