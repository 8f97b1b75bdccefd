//! Tells when this sandbox is using up the last room of a disk that others need too.
//!
//! No quota is at hand without privileges. So once a disk is low, each sandbox counts how much of the room that goes is
//! its own doing, and may take less than half of what there was.

use std::{
    fs,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    time::Duration,
};

use reinsman_hand::room::{GRACE_BYTES, Room};
use rustix::fs::statfs;

use crate::tree::Tree;

/// In bytes a second. Looks are timed for a writer this fast.
const FASTEST_WRITER: f64 = 8e9;
const SHORTEST_PAUSE: Duration = Duration::from_millis(1);

pub(crate) struct Disk {
    pub(crate) path: PathBuf,
    /// The field of `/proc/PID/io` that counts writes to it.
    counter: &'static str,
    /// As of the last look.
    pub(crate) room: Room,
    written: u64,
    /// The part of the room that is missing to the low mark which this sandbox took.
    taken: u64,
    taken_since_stop: u64,
    /// How often it has been stopped since it was last well within its share.
    pub(crate) stops: u32,
}

impl Disk {
    /// The disks of these paths, each once.
    pub(crate) fn all_of(paths: [&Path; 2]) -> Vec<Self> {
        let mut paths = Vec::from(paths);
        paths.dedup_by_key(|path| fs::metadata(path).map(|found| found.dev()).ok());
        paths.into_iter().filter_map(Self::of).collect()
    }

    fn of(path: &Path) -> Option<Self> {
        let room = Room::at(path)?;
        // The kernel counts nothing as written to a disk in memory. The other field has pipes and sockets too.
        let is_in_memory = statfs(path).ok()?.f_type as u64 == libc::TMPFS_MAGIC as u64;
        let counter = if is_in_memory { "wchar: " } else { "write_bytes: " };
        Some(Self { path: path.into(), counter, room, written: 0, taken: 0, taken_since_stop: 0, stops: 0 })
    }

    /// How long it may go without a look.
    pub(crate) fn pause(&self) -> Duration {
        let room = self.room.usable().saturating_sub(self.taken) / 2;
        Duration::from_secs_f64(room as f64 / FASTEST_WRITER).max(SHORTEST_PAUSE)
    }

    /// Forgets the writes so far, which have cost none of the last room.
    pub(crate) fn start_counting(&mut self, tree: &Tree) {
        if self.room.free < 2 * self.room.low {
            self.written = self.written_by(tree);
        }
    }

    /// Reads the free room, and returns how much of the last has gone since the look before.
    pub(crate) fn look(&mut self) -> u64 {
        let before = self.room.free.min(self.room.low);
        self.room = Room::at(&self.path).unwrap_or(self.room);
        let now = self.room.free.min(self.room.low);
        self.taken = self.taken.saturating_sub(now.saturating_sub(before));
        if self.taken < self.room.usable() / 2 {
            self.stops = 0;
        }
        before.saturating_sub(now)
    }

    /// Looks, and says whether the sandbox has gone past its share and must be stopped.
    pub(crate) fn is_overused(&mut self) -> bool {
        let gone = self.look();
        if gone == 0 {
            return false;
        }
        let tree = Tree::read();
        let written = self.written_by(&tree);
        let counted = written.saturating_sub(self.written).min(gone);
        self.written = written;
        // Room can also go in ways that the kernel does not count, as for empty files. Then whoever works is blamed.
        let is_suspect =
            self.room.free < self.room.low / 2 && tree.processes().any(|process| process.is_working);
        let ours = if is_suspect { gone } else { counted };
        self.taken += ours;
        self.taken_since_stop += ours;
        let is_overused = self.taken > self.room.usable() && self.taken_since_stop > GRACE_BYTES;
        if is_overused {
            self.taken_since_stop = 0;
            self.stops += 1;
        }
        is_overused
    }

    /// A process's count includes the children that it has waited for.
    fn written_by(&self, tree: &Tree) -> u64 {
        let counts = tree.processes().filter_map(|process| {
            let counts = fs::read_to_string(format!("/proc/{}/io", process.pid)).ok()?;
            counts.lines().find_map(|line| line.strip_prefix(self.counter)?.parse::<u64>().ok())
        });
        counts.sum()
    }
}
