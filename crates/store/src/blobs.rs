//! Content too large for a record, such as an uploaded file. A record names the blob that it owns.

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
    str::FromStr,
    time::Duration,
};

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use uuid::Uuid;

use crate::{
    Error, Kind, Page, RecordQuery, Result, Store, Write,
    disk::{self, failed_at},
};

/// Each write of a Tokio file crosses to another thread, so they should be few.
const CHUNK_BYTES: usize = 256 * 1024;

/// What a store leaves, with a blob's id, in the transaction in which a record gives that blob up.
const LOOSE: Kind = "loose_blob";

/// A draft that nothing has written to for this long was left by a crash.
const ABANDONED_AFTER: Duration = Duration::from_secs(24 * 3600);

/// The blobs under a data directory. A blob never changes, and has one owner.
#[derive(Clone, Debug)]
pub struct Blobs {
    dir: PathBuf,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Blob {
    pub id: BlobId,
    pub size: u64,
}

impl Blobs {
    /// Touches the disk only when it is first used.
    pub fn new(data_dir: &Path) -> Self {
        Self { dir: data_dir.join("blobs") }
    }

    /// Stores `content`, and returns once it is on disk. If it fails or is dropped, nothing is left.
    pub async fn put(&self, content: impl AsyncRead + Unpin, limit: u64) -> Result<Blob> {
        let id = BlobId::random();
        let path = self.path(id);
        let draft = Draft(path.with_extension("part"));
        let failed = failed_at(&self.dir);

        disk::make_dir(&self.dir).map_err(&failed)?;
        let mut file = tokio::fs::File::from_std(disk::make_file(&draft.0).map_err(&failed)?);
        let mut content = BufReader::with_capacity(CHUNK_BYTES, content.take(limit.saturating_add(1)));
        let size = tokio::io::copy_buf(&mut content, &mut file).await.map_err(&failed)?;
        if size > limit {
            return Err(Error::TooLarge { limit });
        }
        file.flush().await.map_err(&failed)?;
        file.sync_all().await.map_err(&failed)?;
        self.publish(draft, path).await?;
        Ok(Blob { id, size })
    }

    /// A second blob with the same content, for a second owner. It takes no more room.
    pub async fn copy(&self, blob: Blob) -> Result<Blob> {
        let id = BlobId::random();
        let (from, to) = (self.path(blob.id), self.path(id));
        let draft = Draft(to.with_extension("link"));
        tokio::fs::hard_link(&from, &draft.0).await.map_err(missing_or_failed(&from))?;
        self.publish(draft, to).await?;
        Ok(Blob { id, ..blob })
    }

    pub async fn open(&self, id: BlobId) -> Result<impl AsyncRead + Send + Unpin + use<>> {
        let path = self.path(id);
        tokio::fs::File::open(&path).await.map_err(missing_or_failed(&path))
    }

    /// Succeeds if the blob is already gone. Readers that have it open can finish.
    pub async fn remove(&self, id: BlobId) -> Result<()> {
        let path = self.path(id);
        match tokio::fs::remove_file(&path).await.map_err(missing_or_failed(&path)) {
            Err(Error::NotFound) => Ok(()),
            other => other,
        }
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

    /// Removes the blobs that their records have given up.
    pub async fn sweep(&self, store: &dyn Store) -> Result<()> {
        loop {
            let page = Page { limit: 256, ..Page::default() };
            let loose = store.records(RecordQuery { kind: LOOSE, page, ..RecordQuery::default() }).await?;
            if loose.is_empty() {
                return Ok(());
            }
            for id in Vec::from_iter(loose.iter().flat_map(|record| BlobId::try_from(record.id.clone()))) {
                self.remove(id).await?;
            }
            let done = loose.into_iter().map(|record| Write::Remove { kind: LOOSE, id: record.id });
            match store.commit(done.collect()).await {
                // Another sweep was quicker.
                Ok(()) | Err(Error::NotFound) => {}
                Err(error) => return Err(error),
            }
        }
    }

    /// Removes what is left of the uploads that a crash cut short. It reads the whole directory, and blocks.
    pub fn remove_abandoned(&self) {
        let paths = fs::read_dir(&self.dir).into_iter().flatten().flatten().map(|entry| entry.path());
        for draft in paths.filter(|path| path.extension().is_some_and(|extension| extension == "part")) {
            let written = fs::metadata(&draft).and_then(|draft| draft.modified());
            if written.is_ok_and(|at| at.elapsed().is_ok_and(|age| age > ABANDONED_AFTER)) {
                drop(Draft(draft));
            }
        }
    }

    /// The blob as a local file, to be mounted read-only.
    pub fn path(&self, id: BlobId) -> PathBuf {
        self.dir.join(id.to_string())
    }

    async fn publish(&self, draft: Draft, path: PathBuf) -> Result<()> {
        let dir = self.dir.clone();
        let published = tokio::task::spawn_blocking(move || {
            fs::rename(&draft.0, &path)?;
            disk::sync_name(&path)?;
            disk::sync_name(&dir)
        });
        published.await.map_err(io::Error::other).flatten().map_err(failed_at(&self.dir))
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
