//! Lists a tree with what tells whether each entry has changed.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rustix::{
    fs::{AtFlags, Dir, FileType, Mode, OFlags, Stat, open, openat, readlinkat, stat, statat},
    io::Errno,
};

use super::{
    DRAFT, Usage,
    record::{Entry, MAX_PATH},
};

/// By path from the root, so a directory comes before its content.
pub(super) type Listing = BTreeMap<PathBuf, Found>;

#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) struct Found {
    pub(super) entry: Entry,
    /// A file's inode and when that last changed, which no program can set back.
    change: Option<(u64, Duration)>,
}

/// The longest that the kernel's clock for files stands still, and a little more.
const TICK: Duration = Duration::from_millis(12);

const LISTABLE: OFlags = OFlags::DIRECTORY.union(OFlags::CLOEXEC);

impl Found {
    pub(super) fn new(entry: Entry, stat: &Stat) -> Self {
        let changed = Duration::new(stat.st_ctime as u64, stat.st_ctime_nsec as u32);
        Self { change: matches!(entry, Entry::File { .. }).then_some((stat.st_ino, changed)), entry }
    }

    pub(super) fn rest_of_tick(&self) -> Duration {
        let now = SystemTime::now().duration_since(UNIX_EPOCH).unwrap_or_default();
        self.change.map_or(Duration::ZERO, |(_, changed)| TICK.saturating_sub(now.abs_diff(changed)))
    }
}

/// Leaves out pipes, sockets and devices, what is too deep to name, and the content of closed directories.
pub(super) fn scan(root: &Path, skipped: &[PathBuf], read_only: bool) -> io::Result<Listing> {
    let file = |stat: &Stat| {
        let mode = if read_only { stat.st_mode & !0o222 } else { stat.st_mode };
        Entry::file(mode, stat.st_size as u64, (stat.st_mtime, stat.st_mtime_nsec as u32))
    };
    let top = match open(root, LISTABLE, Mode::empty()) {
        Err(Errno::NOENT) => return Ok(Listing::new()),
        Err(Errno::NOTDIR) => {
            let stat = stat(root)?;
            return Ok([(PathBuf::new(), Found::new(file(&stat), &stat))].into());
        }
        top => top?,
    };
    let mut listing = Listing::new();
    let mut room = Usage::default();
    let mut pending = vec![PathBuf::new()];
    while let Some(parent) = pending.pop() {
        let from_top = if parent.as_os_str().is_empty() { Path::new(".") } else { &parent };
        let dir = match openat(&top, from_top, LISTABLE | OFlags::NOFOLLOW, Mode::empty()) {
            Err(Errno::NOENT | Errno::NOTDIR | Errno::LOOP | Errno::ACCESS) => continue,
            dir => dir?,
        };
        for item in Dir::new(rustix::io::fcntl_dupfd_cloexec(&dir, 0)?)? {
            let item = item?;
            let name = OsStr::from_bytes(item.file_name().to_bytes());
            let path = parent.join(name);
            if [".", "..", DRAFT].iter().any(|odd| name == *odd)
                || path.as_os_str().len() > MAX_PATH
                || skipped.contains(&path)
            {
                continue;
            }
            let stat = match statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW) {
                Err(Errno::NOENT | Errno::ACCESS) => continue,
                stat => stat?,
            };
            let entry = match FileType::from_raw_mode(stat.st_mode) {
                FileType::RegularFile => file(&stat),
                FileType::Directory => {
                    pending.push(path.clone());
                    Entry::directory(stat.st_mode)
                }
                FileType::Symlink => match readlinkat(&dir, name, Vec::new()) {
                    Ok(target) => Entry::Link { target: OsStr::from_bytes(target.as_bytes()).into() },
                    Err(_) => continue,
                },
                _ => continue,
            };
            room.take(&path, Some(&entry))?;
            listing.insert(path, Found::new(entry, &stat));
        }
    }
    Ok(listing)
}
