//! Keeps zeros written ahead of the write-ahead log's end. An fsync of blocks that a file has already takes half the
//! time, since no new length or block must be recorded.

use std::{
    fs::File,
    io::{self, Seek, SeekFrom, Write},
    sync::{
        Arc,
        atomic::{AtomicU64, Ordering::Relaxed},
    },
};

use rustix::fs::fstatvfs;

/// With less room than this, the disk is left to what needs it, such as the reserve.
const AMPLE_BYTES: u64 = 1 << 30;
/// A page with its header.
const FRAME_BYTES: u64 = 4096 + 24;
/// More are written once fewer than these are left, which is enough for a usual commit.
const FEWEST_FRAMES: u64 = 8;
const ADDED_FRAMES: usize = 64;

pub(super) struct Headroom {
    log: File,
    frames: Arc<AtomicU64>,
}

impl Headroom {
    /// SQLite holds no lock on its log, so closing this file releases none.
    pub(super) fn in_log(log: File) -> Self {
        Self { log, frames: Arc::default() }
    }

    /// To be told how many frames the log has after each commit.
    pub(super) fn follower(&self) -> impl Fn(i32) + Send + use<> {
        let frames = self.frames.clone();
        move |count| frames.store(count.unsigned_abs().into(), Relaxed)
    }

    /// Call it only within a transaction that writes, so that no other process extends the log meanwhile.
    pub(super) fn keep(&mut self) -> io::Result<()> {
        let needed = (self.frames.load(Relaxed) + FEWEST_FRAMES) * FRAME_BYTES;
        if self.log.seek(SeekFrom::End(0))? < needed
            && fstatvfs(&self.log).is_ok_and(|disk| disk.f_bavail * disk.f_frsize >= AMPLE_BYTES)
        {
            self.log.write_all(&vec![0; ADDED_FRAMES * FRAME_BYTES as usize])?;
        }
        Ok(())
    }
}
