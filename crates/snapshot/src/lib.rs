//! Content-addressed, incremental copies of directories.
//!
//! A snapshot is a root that lists pages, which list entries in the order of their paths, which list chunks.
//! Nothing here knows of sessions. Directories may be changing in hostile hands, and snapshots may come from
//! strangers, so no link is ever followed. Every call blocks.

mod compare;
mod folder;
mod manifest;
mod objects;
mod restore;
mod scan;
mod take;
mod tracked;
mod transfer;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

pub use self::{
    compare::{Change, ChangeKind},
    manifest::{Content, Entry, ObjectId, Reason, SnapshotId},
};

/// A larger file is left out.
pub const MAX_FILE_BYTES: u64 = 100 << 20;
/// A directory that holds more is refused.
pub const MAX_BYTES: u64 = 2 << 30;
pub const MAX_ENTRIES: usize = 500_000;
/// No object is larger.
pub const MAX_OBJECT_BYTES: usize = 8 << 20;

/// A cheap handle to the snapshots in a data directory. Several processes may share one.
#[derive(Clone)]
pub struct Snapshots(Arc<objects::Database>);

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scope {
    /// A workspace of ours: everything in it.
    Own,
    /// Someone's directory: all but `.git` and what git ignores.
    Users,
}

#[derive(Clone, Debug)]
pub struct Taken {
    pub id: SnapshotId,
    pub left_out: Vec<(PathBuf, Reason)>,
}

impl Snapshots {
    /// Touches nothing until it is used.
    pub fn new(data_dir: &Path) -> Self {
        Self(Arc::new(objects::Database::new(data_dir)))
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the directory holds more than {} GiB or {MAX_ENTRIES} entries, the most for a snapshot", MAX_BYTES >> 30)]
    TooLarge,
    #[error("the snapshot lacks its part {0}")]
    Missing(ObjectId),
    #[error("the snapshot is damaged: {0}")]
    Damaged(String),
    #[error("the snapshot has no file {0:?}")]
    NoSuchFile(PathBuf),
    #[error("{0:?}: {1}")]
    Io(PathBuf, io::Error),
    #[error("the database of snapshots: {0}")]
    Database(#[from] rusqlite::Error),
}

/// Names the file in an error about it.
fn about<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Error {
    move |error| Error::Io(path.to_owned(), error.into())
}
