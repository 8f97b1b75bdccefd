//! Content too large for a record, such as an uploaded file. A record names the blob that it owns.

use std::{
    fmt, fs, io,
    path::{Path, PathBuf},
    str::FromStr,
};

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncRead, AsyncReadExt, AsyncWriteExt, BufReader};
use uuid::Uuid;

use crate::{
    Error, Result,
    disk::{self, failed_at},
};

/// Each write of a Tokio file crosses to another thread, so they should be few.
const CHUNK_BYTES: usize = 256 * 1024;

/// The blobs under a data directory. A blob never changes, and has one owner, who removes it.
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
        let draft = Draft(to.with_extension("part"));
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
