//! Writes into a directory that a sandbox can write too. No link is followed, and no file that is there
//! already is opened.

use std::{
    fs::{File, Metadata},
    io::{self, Write},
    os::{fd::OwnedFd, unix::fs::MetadataExt},
    path::Path,
    time::UNIX_EPOCH,
};

use reinsman_protocol::Timestamp;
use rustix::{
    fs::{AtFlags, Mode, OFlags, fsync, mkdirat, open, openat, renameat, unlinkat},
    io::Errno,
};

use super::Stamp;

const DIRECTORY: OFlags = OFlags::DIRECTORY.union(OFlags::NOFOLLOW).union(OFlags::CLOEXEC);

/// Where a file is written before it gets its name. A crash may leave one behind.
pub(super) const DRAFT: &str = ".reinsman-draft";

/// Replaces a file at once, and returns when it is on disk.
pub(super) fn write(root: &Path, path: &str, text: &str, modified: Timestamp) -> io::Result<Stamp> {
    let (dirs, name) = descend(root, path)?;
    let top = &dirs[0];
    let parent = &dirs[dirs.len() - 1];
    unlinkat(top, DRAFT, AtFlags::empty()).ok();
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(openat(top, DRAFT, flags, Mode::from(0o644))?);
    file.write_all(text.as_bytes())?;
    file.set_modified(UNIX_EPOCH + modified.since(Timestamp::default()))?;
    file.sync_all()?;
    let written = file.metadata()?;
    renameat(top, DRAFT, parent, name)?;
    fsync(parent)?;
    Ok(stamp_of(&written))
}

/// Removes a file, and the directories that this leaves empty.
pub(super) fn remove(root: &Path, path: &str) -> io::Result<()> {
    let (dirs, name) = descend(root, path)?;
    let parent = &dirs[dirs.len() - 1];
    match unlinkat(parent, name, AtFlags::empty()) {
        Ok(()) | Err(Errno::NOENT) => fsync(parent)?,
        Err(error) => return Err(error.into()),
    }
    for (dir, name) in dirs.iter().rev().skip(1).zip(path.rsplit('/').skip(1)) {
        unlinkat(dir, name, AtFlags::REMOVEDIR).ok();
    }
    Ok(())
}

/// `None` unless a regular file is there.
pub(super) fn stamp(root: &Path, path: &str) -> Option<Stamp> {
    let (dirs, name) = descend(root, path).ok()?;
    let flags = OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let found = File::from(openat(dirs.last()?, name, flags, Mode::empty()).ok()?).metadata().ok()?;
    found.is_file().then(|| stamp_of(&found))
}

pub(super) fn stamp_of(file: &Metadata) -> Stamp {
    let mtime = file.mtime().saturating_mul(1_000_000_000).saturating_add(file.mtime_nsec());
    Stamp { size: file.len(), mtime }
}

/// Opens `root` and each directory on the way to `path`, making those that are missing.
fn descend<'a>(root: &Path, path: &'a str) -> io::Result<(Vec<OwnedFd>, &'a str)> {
    let mut names = path.split('/');
    let name = names.next_back().unwrap_or(path);
    let mut dirs = vec![open(root, DIRECTORY, Mode::empty())?];
    for name in names {
        let parent = &dirs[dirs.len() - 1];
        mkdirat(parent, name, Mode::from(0o755)).ok();
        dirs.push(openat(parent, name, DIRECTORY, Mode::empty())?);
    }
    Ok((dirs, name))
}
