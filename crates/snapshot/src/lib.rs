//! Content-addressed, incremental copies of directories, and taking changes back.
//!
//! A snapshot is a root that names a folder's listing, whose entries name further listings and the content of files.
//! Nothing here knows of sessions. Directories may be changing in hostile hands, and snapshots may come from
//! strangers, so no link is ever followed. Every call blocks.

mod adopt;
mod authors;
mod beneath;
mod blob;
mod collect;
mod compare;
mod flat;
mod journal;
mod keep;
mod mark;
mod objects;
mod patch;
mod recorder;
mod repository;
mod restore;
mod revert;
mod scan;
mod share;
mod take;
mod touches;
mod transfer;
mod tree;
mod walk;

use std::{
    io,
    path::{Path, PathBuf},
    sync::Arc,
};

use reinsman_hand::lock;

pub use self::{
    collect::Worth,
    compare::{Change, ChangeKind},
    mark::KilledWork,
    recorder::{Recorded, Recorder},
    restore::{Obstacle, Unrestored},
    revert::{Branch, Manner, Plan, Span},
    share::Omit,
    take::Look,
    touches::{Since, Touches},
    transfer::Stored,
    tree::{Content, Entry, ObjectId, Reason, SnapshotId},
    walk::Seen,
};

/// What the store may hold unless it is told otherwise.
pub const USUAL_BUDGET: u64 = 10 << 30;
/// The most entries that one snapshot can add or change.
pub const MAX_ENTRIES: u64 = 5_000_000;
/// No object is larger.
pub const MAX_OBJECT_BYTES: usize = 8 << 20;

/// A cheap handle to the snapshots in a data directory. Several processes may share one.
#[derive(Clone)]
pub struct Snapshots(Arc<objects::Database>);

/// A directory of which snapshots are taken.
#[derive(Clone, Debug)]
pub struct Directory {
    pub path: PathBuf,
    pub scope: Scope,
    /// Whom the bytes that its snapshots add are counted against.
    pub owner: String,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Scope {
    /// A folder of ours, which is kept whole. One that does not exist yet is empty.
    Own,
    /// Someone's directory. Its dependency trees are seen and not kept, and what git ignores stays private.
    Users,
    /// The same for a copy of this directory of theirs, whose rules apply to it.
    CopyOf(PathBuf),
}

impl Snapshots {
    /// Touches nothing until it is used.
    pub fn new(data_dir: &Path, budget: u64) -> Self {
        Self(Arc::new(objects::Database::new(data_dir, budget)))
    }

    /// A store with the same budget in another data directory.
    pub fn moved_to(&self, data_dir: &Path) -> Self {
        Self::new(data_dir, self.0.budget)
    }
}

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Error {
    #[error("the directory holds more than {MAX_ENTRIES} entries, the most for a snapshot")]
    TooMany,
    #[error("the snapshot {0} is not in the data directory; old ones are erased to keep within the budget")]
    Gone(SnapshotId),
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

impl Error {
    fn is_damage(&self) -> bool {
        matches!(self, Self::Missing(_) | Self::Damaged(_))
    }
}

/// Names the file in an error about it.
fn about<E: Into<io::Error>>(path: &Path) -> impl Fn(E) -> Error {
    move |error| Error::Io(path.to_owned(), error.into())
}
