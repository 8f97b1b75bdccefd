//! A large memory store's directory, written in one go before any sandbox can reach it.
//!
//! Nothing waits for its files to be on disk. Until they are, a mark beside it names the present boot, so that files
//! that a loss of power took or emptied never count as the agent's changes.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use reinsman_protocol::Timestamp;
use tempfile::TempDir;

use super::blocking;
use crate::mounts::{Stamp, tree};

/// How long the sandbox's start and the first call have the disk to themselves. Their commits would wait for the sync.
const HEAD_START: Duration = Duration::from_millis(250);

pub(super) struct Draft(TempDir);

impl Draft {
    pub(super) fn beside(directory: &Path) -> io::Result<Self> {
        let parent = directory.parent().unwrap_or(directory);
        fs::create_dir_all(parent)?;
        fs::write(mark_of(directory), boot())?;
        File::open(parent)?.sync_all()?;
        tempfile::tempdir_in(parent).map(Self)
    }

    pub(super) fn write(&self, memory: &str, text: &str, modified: Timestamp) -> io::Result<Stamp> {
        let path = self.0.path().join(memory.trim_start_matches('/'));
        let mut file = File::create_new(&path).or_else(|_| {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::create_new(&path)
        })?;
        file.write_all(text.as_bytes())?;
        file.set_modified(UNIX_EPOCH + modified.since(Timestamp::default()))?;
        Ok(tree::stamp_of(&file.metadata()?))
    }

    pub(super) fn publish(&self, directory: &Path) -> io::Result<()> {
        fs::rename(&self.0, directory)
    }
}

/// Erases the directory if the machine went down before all of it was on disk.
pub(super) fn erase_if_torn(directory: &Path) -> io::Result<()> {
    if fs::read(mark_of(directory)).is_ok_and(|then| then != boot()) && directory.exists() {
        // A kill must not leave part of it in place.
        let bin = tempfile::tempdir_in(directory.parent().unwrap_or(directory))?;
        fs::rename(directory, bin.path().join("torn"))?;
    }
    Ok(())
}

/// Puts the directory on disk, if it may not be yet.
pub(super) fn sync_in_background(directory: &Path) {
    let mark = mark_of(directory);
    let (Ok(file), Some(parent)) = (File::open(&mark), directory.parent().map(Path::to_owned)) else {
        return;
    };
    tokio::spawn(async move {
        tokio::time::sleep(HEAD_START).await;
        blocking(move || {
            rustix::fs::syncfs(file)?;
            fs::remove_file(mark)?;
            File::open(parent)?.sync_all()
        })
        .await
    });
}

fn mark_of(directory: &Path) -> PathBuf {
    directory.with_extension("unsynced")
}

fn boot() -> Vec<u8> {
    fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_default()
}
