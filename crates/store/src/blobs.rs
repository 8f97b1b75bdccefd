//! Content too large for a record, such as an uploaded file. A record names the blob that it owns.

#[cfg(feature = "s3")]
mod bucket;

use std::{
    fmt, fs, io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use async_trait::async_trait;
use futures::{StreamExt, TryStreamExt, stream};
use reinsman_protocol::Timestamp;
use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, BufReader};
use uuid::Uuid;

use crate::{
    Error, Kind, Page, Record, RecordQuery, Result, Store, Write,
    disk::{self, failed_at},
};

/// Each write of a Tokio file crosses to another thread, so they should be few.
const CHUNK_BYTES: usize = 256 * 1024;

/// Other sessions' commits wait behind whatever goes to the disk at once.
const SYNCED_BYTES: u64 = 4 << 20;

/// What a store leaves, with a blob's id, in the transaction in which the last record gives that blob up.
pub(crate) const LOOSE: Kind = "loose_blob";

/// Stands for a new blob until the transaction in which a record first has it.
pub(crate) const UNCLAIMED: Kind = "unclaimed_blob";

/// A draft that nothing has written to for this long, or a blob that no record has claimed, was left by a crash.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// The extension of a remote blob's local copy.
const FETCHED: &str = "fetched";

/// A blob never changes. One that was stored in the data directory is found there even once new ones go elsewhere.
#[derive(Clone)]
pub struct Blobs {
    dir: PathBuf,
    remote: Option<Arc<dyn Remote>>,
    /// Where new blobs are noted.
    store: Option<Arc<dyn Store>>,
}

type Content = Box<dyn AsyncRead + Send + Unpin>;

#[async_trait]
trait Remote: Send + Sync {
    async fn put(&self, id: BlobId, file: &Path) -> Result<()>;

    async fn open(&self, id: BlobId) -> Result<Content>;

    async fn copy(&self, from: BlobId, to: BlobId) -> Result<()>;

    async fn remove(&self, id: BlobId) -> Result<()>;
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub id: BlobId,
    pub size: u64,
}

impl Blobs {
    /// The blobs in a data directory. Touches the disk only when it is first used.
    pub fn new(data_dir: &Path) -> Self {
        Self { dir: data_dir.join("blobs"), remote: None, store: None }
    }

    /// Notes each new blob in `store` first, so that [`Self::sweep`] finds one whose record a crash kept from following.
    #[must_use]
    pub fn noted_in(self, store: Arc<dyn Store>) -> Self {
        Self { store: Some(store), ..self }
    }

    /// Whether they are kept where other machines can reach them.
    pub fn are_shared(&self) -> bool {
        self.remote.is_some()
    }

    /// Stores `content`, and returns once it is on disk. If it fails or is dropped, nothing is left.
    pub async fn put(&self, content: impl AsyncRead + Unpin, limit: u64) -> Result<Blob> {
        let (draft, size) = self.write_draft(content, limit).await?;
        let id = self.new_id().await?;
        self.publish(draft, id).await?;
        Ok(Blob { id, size })
    }

    /// A second blob with the same content, which is erased by itself.
    pub async fn copy(&self, blob: Blob) -> Result<Blob> {
        let id = self.new_id().await?;
        let from = self.path(blob.id);
        let draft = self.draft();
        match (tokio::fs::hard_link(&from, &draft.0).await.map_err(missing_or_failed(&from)), &self.remote) {
            (Err(Error::NotFound), Some(remote)) => remote.copy(blob.id, id).await?,
            (linked, _) => linked.map(|()| self.publish(draft, id))?.await?,
        }
        Ok(Blob { id, ..blob })
    }

    pub async fn open(&self, id: BlobId) -> Result<impl AsyncRead + Send + Unpin + use<>> {
        let path = self.path(id);
        match (tokio::fs::File::open(&path).await.map_err(missing_or_failed(&path)), &self.remote) {
            (Err(Error::NotFound), Some(remote)) => remote.open(id).await,
            (file, _) => Ok(Box::new(file?) as Content),
        }
    }

    /// The blob as a local file, to be read or linked to soon. A remote one is fetched.
    pub async fn file(&self, id: BlobId) -> Result<PathBuf> {
        let own = self.path(id);
        let fetched = self.path(id).with_extension(FETCHED);
        if self.remote.is_none() || own.exists() {
            return Ok(own);
        }
        let is_at_hand =
            fs::File::open(&fetched).and_then(|file| file.set_modified(SystemTime::now())).is_ok();
        if !is_at_hand {
            let (draft, _) = self.write_draft(self.open(id).await?, u64::MAX).await?;
            tokio::fs::rename(&draft.0, &fetched).await.map_err(failed_at(&fetched))?;
        }
        Ok(fetched)
    }

    /// Succeeds if the blob is already gone. Readers that have it open can finish.
    pub async fn remove(&self, id: BlobId) -> Result<()> {
        let if_there = |removed| if matches!(removed, Err(Error::NotFound)) { Ok(()) } else { removed };
        let path = self.path(id);
        if let Some(remote) = &self.remote {
            if_there(remote.remove(id).await)?;
            tokio::fs::remove_file(path.with_extension(FETCHED)).await.ok();
        }
        if_there(tokio::fs::remove_file(&path).await.map_err(missing_or_failed(&path)))
    }

    /// Passes on how committing the owners of `blobs` went, and removes them if it failed.
    pub async fn or_discard<T, E>(
        &self,
        blobs: impl IntoIterator<Item = Blob>,
        outcome: Result<T, E>,
    ) -> Result<T, E> {
        if outcome.is_err() {
            for blob in Vec::from_iter(blobs) {
                self.remove(blob.id).await.ok();
            }
        }
        outcome
    }

    /// Removes the blobs that their records have given up, and those that never got one.
    pub async fn sweep(&self, store: &dyn Store) -> Result<()> {
        self.sweep_kind(store, LOOSE, None).await?;
        self.sweep_kind(store, UNCLAIMED, Some(Timestamp::now() - ABANDONED_AFTER)).await
    }

    async fn sweep_kind(&self, store: &dyn Store, kind: Kind, until: Option<Timestamp>) -> Result<()> {
        loop {
            let page = Page { limit: 256, until, ..Page::default() };
            let loose = store.records(RecordQuery { kind, page, ..RecordQuery::default() }).await?;
            if loose.is_empty() {
                return Ok(());
            }
            for id in Vec::from_iter(loose.iter().flat_map(|record| BlobId::try_from(record.id.clone()))) {
                self.remove(id).await?;
            }
            let done = loose.into_iter().map(|record| Write::Remove { kind, id: record.id });
            match store.commit(done.collect()).await {
                // Another sweep was quicker.
                Ok(()) | Err(Error::NotFound) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Removes the uploads that a crash cut short, and the local copies that have not been asked for of late.
    /// It reads the whole directory, and blocks.
    pub fn remove_abandoned(&self) {
        let paths = fs::read_dir(&self.dir).into_iter().flatten().flatten().map(|entry| entry.path());
        for draft in paths.filter(|path| path.extension().is_some_and(|end| end == "part" || end == FETCHED))
        {
            // A link has its original's time of writing, and a time of change of its own.
            let changed =
                fs::metadata(&draft).map(|draft| UNIX_EPOCH + Duration::from_secs(draft.ctime() as u64));
            if changed.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)) {
                drop(Draft(draft));
            }
        }
    }

    /// Gives `other` these blobs, under the same ids. Returns those that were not found.
    pub(crate) async fn copy_all(
        &self,
        ids: impl Iterator<Item = BlobId>,
        other: &Self,
    ) -> Result<Vec<BlobId>> {
        const AT_ONCE: usize = 8;
        let copies = ids.map(async |id| match self.open(id).await {
            Err(Error::NotFound) => Ok(Some(id)),
            content => other.publish(other.write_draft(content?, u64::MAX).await?.0, id).await.map(|()| None),
        });
        stream::iter(copies).buffered(AT_ONCE).try_filter_map(async |missing| Ok(missing)).try_collect().await
    }

    async fn new_id(&self) -> Result<BlobId> {
        let id = BlobId::random();
        if let Some(store) = &self.store {
            store.commit(vec![Write::Insert(Record::new(UNCLAIMED, id, &()))]).await?;
        }
        Ok(id)
    }

    async fn write_draft(&self, content: impl AsyncRead + Unpin, limit: u64) -> Result<(Draft, u64)> {
        let draft = self.draft();
        let failed = failed_at(&self.dir);
        disk::make_dir(&self.dir).map_err(&failed)?;
        let mut file = tokio::fs::File::from_std(disk::make_file(&draft.0).map_err(&failed)?);
        let mut content = BufReader::with_capacity(CHUNK_BYTES, content.take(limit.saturating_add(1)));
        let mut size = 0;
        let mut copied = SYNCED_BYTES;
        while copied == SYNCED_BYTES {
            let mut piece = (&mut content).take(SYNCED_BYTES);
            copied = tokio::io::copy_buf(&mut piece, &mut file).await.map_err(&failed)?;
            size += copied;
            if size > limit {
                return Err(Error::TooLarge { limit });
            }
            file.sync_all().await.map_err(&failed)?;
        }
        Ok((draft, size))
    }

    async fn publish(&self, draft: Draft, id: BlobId) -> Result<()> {
        if let Some(remote) = &self.remote {
            return remote.put(id, &draft.0).await;
        }
        let dir = self.dir.clone();
        let path = self.path(id);
        let published = reinsman_task::spawn_blocking(move || {
            fs::rename(&draft.0, &path)?;
            disk::sync_name(&path)?;
            disk::sync_name(&dir)
        });
        published.await.map_err(io::Error::other).flatten().map_err(failed_at(&self.dir))
    }

    fn draft(&self) -> Draft {
        Draft(self.path(BlobId::random()).with_extension("part"))
    }

    fn path(&self, id: BlobId) -> PathBuf {
        self.dir.join(id.to_string())
    }
}

fn missing_or_failed(path: &Path) -> impl Fn(io::Error) -> Error {
    move |error| match error.kind() {
        io::ErrorKind::NotFound => Error::NotFound,
        _ => failed_at(path)(error),
    }
}

/// A file that is erased unless it was renamed first.
struct Draft(PathBuf);

impl Drop for Draft {
    fn drop(&mut self) {
        fs::remove_file(&self.0).ok();
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(try_from = "String", into = "String")]
pub struct BlobId(Uuid);

impl BlobId {
    fn random() -> Self {
        Self(Uuid::now_v7())
    }
}

impl fmt::Display for BlobId {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.simple().fmt(f)
    }
}

impl From<BlobId> for String {
    fn from(id: BlobId) -> Self {
        id.to_string()
    }
}

impl TryFrom<String> for BlobId {
    type Error = uuid::Error;

    fn try_from(text: String) -> Result<Self, uuid::Error> {
        Uuid::from_str(&text).map(Self)
    }
}
