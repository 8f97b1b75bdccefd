//! A file that holds room on the store's disk, so that sessions can be interrupted and deleted when it is full.

use std::{
    collections::HashSet,
    io,
    path::{Path, PathBuf},
    sync::Mutex,
};

use reinsman_protocol::{Input, SessionId, lock};
use rustix::fs::{FallocateFlags, fallocate, statvfs};

use crate::{Write, disk};

/// On a small disk it has a sixteenth of that.
const BYTES: u64 = 16 << 20;

/// It is given up in pieces, since anyone may take what a write leaves of one.
const PIECE_BYTES: u64 = 128 << 10;

pub(crate) struct Reserve {
    dir: PathBuf,
    /// The sessions that may use it to end their turns.
    interrupted: Mutex<HashSet<SessionId>>,
}

impl Reserve {
    pub(crate) fn at(data_dir: &Path) -> Self {
        Self { dir: data_dir.into(), interrupted: Mutex::default() }
    }

    /// Takes note of the interrupts among `writes`, and says whether they erase something, and so may use it.
    pub(crate) fn admits(&self, writes: &[Write]) -> bool {
        for write in writes {
            let Write::Enqueue { session, inputs } = write else { continue };
            match inputs.iter().all(Input::stops_session) {
                true => lock(&self.interrupted).insert(*session),
                false => lock(&self.interrupted).remove(session),
            };
        }
        writes.iter().any(|write| matches!(write, Write::DeleteSession(_) | Write::Remove { .. }))
    }

    pub(crate) fn is_for(&self, session: Option<SessionId>) -> bool {
        session.is_some_and(|session| lock(&self.interrupted).contains(&session))
    }

    /// Makes it whole, if the disk has ample room. A file system that cannot set room aside has no reserve.
    pub(crate) fn refill(&self) -> io::Result<()> {
        let disk = statvfs(&self.dir)?;
        let bytes = BYTES.min(disk.f_blocks * disk.f_frsize / 16);
        if disk.f_bavail * disk.f_frsize < 2 * bytes {
            return Ok(());
        }
        lock(&self.interrupted).clear();
        let file = disk::make_file(&self.file())?;
        if file.metadata()?.len() < bytes {
            fallocate(file, FallocateFlags::empty(), 0, bytes)?;
        }
        Ok(())
    }

    /// Says whether the disk was full, and has a little room now.
    pub(crate) fn give_up_some(&self) -> bool {
        let shrink = || {
            let disk = statvfs(&self.dir)?;
            let bytes = self.file().metadata()?.len();
            if bytes == 0 || disk.f_bavail * disk.f_frsize >= PIECE_BYTES {
                return Ok(false);
            }
            disk::make_file(&self.file())?.set_len(bytes.saturating_sub(PIECE_BYTES)).map(|()| true)
        };
        shrink().unwrap_or(false)
    }

    fn file(&self) -> PathBuf {
        self.dir.join("reserve")
    }
}
