//! A large memory store's directory, written in one go before its sandbox runs anything.
//!
//! Nothing waits for its files to be on disk. Until they are, a mark stands beside it: empty while they are written,
//! and then naming the present boot. So files that a kill or a loss of power took never count as the agent's changes.

use std::{
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use reinsman_protocol::Timestamp;

use super::blocking;
use crate::mounts::{Stamp, tree};

/// How long the sandbox's start and the first call have the disk to themselves. Their commits would wait for the sync.
const HEAD_START: Duration = Duration::from_millis(250);

pub(super) struct FirstLoad(PathBuf);

impl FirstLoad {
    pub(super) fn begin(directory: PathBuf) -> io::Result<Self> {
        fs::write(mark_of(&directory), "")?;
        File::open(directory.parent().unwrap_or(&directory))?.sync_all()?;
        Ok(Self(directory))
    }

    pub(super) fn write(&self, memory: &str, text: &str, modified: Timestamp) -> io::Result<Stamp> {
        let path = self.0.join(memory.trim_start_matches('/'));
        let mut file = File::create_new(&path).or_else(|_| {
            path.parent().map_or(Ok(()), fs::create_dir_all)?;
            File::create_new(&path)
        })?;
        file.write_all(text.as_bytes())?;
        file.set_modified(UNIX_EPOCH + modified.since(Timestamp::default()))?;
        Ok(tree::stamp_of(&file.metadata()?))
    }

    pub(super) fn finish(&self) -> io::Result<()> {
        fs::write(mark_of(&self.0), boot())?;
        sync_in_background(&self.0);
        Ok(())
    }
}

/// Whether its load was cut off, or the machine went down before all of it was on disk.
pub(super) fn is_torn(directory: &Path) -> bool {
    fs::read(mark_of(directory)).is_ok_and(|then| then != boot())
}

/// The directory itself stays, since a sandbox may have it mounted.
pub(super) fn make_empty(directory: &Path) -> io::Result<()> {
    fs::create_dir_all(directory)?;
    let mark = mark_of(directory);
    if !mark.exists() {
        return Ok(());
    }
    for entry in fs::read_dir(directory)? {
        let entry = entry?;
        if entry.file_type()?.is_dir() {
            fs::remove_dir_all(entry.path())
        } else {
            fs::remove_file(entry.path())
        }?;
    }
    File::open(directory)?.sync_all()?;
    fs::remove_file(mark)?;
    File::open(directory.parent().unwrap_or(directory))?.sync_all()
}

/// Puts the directory on disk, if it may not be yet.
pub(super) fn sync_in_background(directory: &Path) {
    let mark = mark_of(directory);
    let (Ok(file), Some(parent)) = (File::open(&mark), directory.parent().map(Path::to_owned)) else {
        return;
    };
    reinsman_task::spawn(async move {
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
    fs::read("/proc/sys/kernel/random/boot_id").unwrap_or_else(|_| b"unknown".into())
}
