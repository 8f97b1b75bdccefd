//! How much of a disk one session may take, so that it never fills the disk for all.

use std::path::Path;

use rustix::fs::statvfs;

/// A disk is low with less than this free, or less than half of itself.
const LOW_BYTES: u64 = 2 << 30;

/// What may always be written, since clearing up needs some.
pub const GRACE_BYTES: u64 = 1 << 20;

/// In bytes.
#[derive(Clone, Copy, Debug)]
pub struct Room {
    /// A disk that is running out of inodes has as little room as it has of those.
    pub free: u64,
    /// With less than this free, the disk is low.
    pub low: u64,
}

impl Room {
    /// On the disk of a path that exists. `None` if the disk does not say.
    pub fn at(path: &Path) -> Option<Self> {
        let disk = statvfs(path).ok().filter(|disk| disk.f_blocks > 0)?;
        let size = disk.f_blocks.saturating_mul(disk.f_frsize);
        let per_inode = size.checked_div(disk.f_files).map(|bytes| bytes.max(disk.f_frsize));
        let by_inodes = per_inode.map_or(u64::MAX, |bytes| bytes.saturating_mul(disk.f_favail));
        Some(Self {
            free: disk.f_bavail.saturating_mul(disk.f_frsize).min(by_inodes),
            low: LOW_BYTES.min(size / 2),
        })
    }

    /// What is free above the last quarter of the low mark, which is left to the store.
    pub fn usable(self) -> u64 {
        self.free.saturating_sub(self.low / 4)
    }
}

/// How much may be copied to the disk of `path` now on one session's behalf. It is what a sandbox could take: all until
/// the disk is low, and half of what is usable below that.
pub fn spare_bytes(path: &Path) -> u64 {
    let Some(room) = Room::at(path) else { return u64::MAX };
    let below = Room { free: room.free.min(room.low), ..room };
    (room.free - below.free + below.usable() / 2).max(GRACE_BYTES)
}
