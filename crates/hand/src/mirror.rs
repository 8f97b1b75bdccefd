//! Keeps two copies of a directory in step over a stream, sending only what has changed.
//!
//! Each side has a [`Replica`], which remembers how its own files looked when the two last agreed. Whatever a
//! peer sends, nothing is written outside the root and no link is followed.

mod record;
mod walk;

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, File},
    io::{self, BufReader, BufWriter, Read, Write},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
    thread,
};

use rustix::{
    fs::{
        AtFlags, Mode, OFlags, Timespec, Timestamps, chmodat, futimens, mkdirat, openat, renameat, statat,
        symlinkat, unlinkat,
    },
    io::Errno,
};

use self::{
    record::{Entry, Record},
    walk::{Found, Listing},
};
use crate::{
    frame::{MAX_PIECE, violation},
    room::spare_bytes,
};

/// The most files, directories and links in one replica.
pub const MAX_ENTRIES: usize = 1_000_000;

/// The most bytes in the files of one replica.
pub const MAX_BYTES: u64 = 16 << 30;

/// What a file is called until it is whole.
const DRAFT: &str = ".reinsman-copy";

/// A directory, or a single file. After an error it is out of step, and both sides must start anew.
pub struct Replica {
    root: PathBuf,
    /// Paths from the root that belong to other replicas.
    pub skipped: Vec<PathBuf>,
    /// Sends files without the permission to write.
    pub read_only: bool,
    /// What the peer has. `None` for an entry that is not as ours.
    agreed: BTreeMap<PathBuf, Option<Found>>,
}

impl Replica {
    /// It starts out agreed that there is nothing.
    pub fn new(root: PathBuf) -> Self {
        Self { root, skipped: Vec::new(), read_only: false, agreed: BTreeMap::new() }
    }

    /// Lists what is here, for a peer that will [`learn`](Self::learn) it and then send what differs.
    pub fn tell(&mut self, to: impl Write) -> io::Result<()> {
        let mut to = BufWriter::with_capacity(MAX_PIECE, to);
        self.agreed.clear();
        for (path, found) in self.scan()? {
            record::write(&mut to, &path, Some(&found.entry))?;
            self.agreed.insert(path, Some(found));
        }
        to.flush()
    }

    pub fn learn(&mut self, from: impl Read) -> io::Result<()> {
        let mut from = BufReader::with_capacity(MAX_PIECE, from);
        let mut ours = self.scan()?;
        let mut room = Usage::default();
        self.agreed.clear();
        while let Some(Record { path, entry }) = record::read(&mut from)? {
            room.take(&path, None)?;
            let same = ours.remove(&path).filter(|found| Some(&found.entry) == entry.as_ref());
            self.agreed.insert(path, same);
        }
        Ok(())
    }

    /// Sends what has changed here since the two agreed.
    pub fn send(&mut self, to: impl Write) -> io::Result<()> {
        let mut to = BufWriter::with_capacity(MAX_PIECE, to);
        let now = self.scan()?;
        // A directory's content goes before it does.
        let gone = Vec::from_iter(self.agreed.extract_if(.., |path, _| !now.contains_key(path)));
        gone.iter().rev().try_for_each(|(path, _)| record::write(&mut to, path, None))?;
        let is_new =
            |(path, found): &(PathBuf, Found)| self.agreed.get(path).and_then(Option::as_ref) != Some(found);
        let changed = Vec::from_iter(now.into_iter().filter(is_new));
        // File times move in ticks. Once this one is over, any further write shows.
        thread::sleep(changed.iter().map(|(_, found)| found.rest_of_tick()).max().unwrap_or_default());
        for (path, found) in changed {
            if let Entry::File { size, .. } = found.entry {
                // It has gone or cannot be read, and the next scan looks again.
                let Ok(file) = self.open(&path) else { continue };
                record::write(&mut to, &path, Some(&found.entry))?;
                // One that has shrunk meanwhile is padded, and is sent again next time.
                io::copy(&mut file.chain(io::repeat(0)).take(size), &mut to)?;
            } else {
                record::write(&mut to, &path, Some(&found.entry))?;
            }
            self.agreed.insert(path, Some(found));
        }
        to.flush()
    }

    /// Makes here the changes that the peer sends.
    pub fn receive(&mut self, from: impl Read) -> io::Result<()> {
        let mut from = BufReader::with_capacity(MAX_PIECE, from);
        let mut room = None;
        let mut spare = spare_bytes(&self.root);
        while let Some(Record { path, entry }) = record::read(&mut from)? {
            let room = room.get_or_insert_with(|| self.room());
            if let Some(old) = self.agreed.remove(&path) {
                room.give_back(&path, old.as_ref().map(|old| &old.entry));
            }
            // Otherwise a peer could make directories without end, by naming only what is in them.
            let has_parent = |up: &Path| up.as_os_str().is_empty() || self.agreed.contains_key(up);
            if entry.is_some() && !path.parent().is_none_or(has_parent) {
                return Err(violation("an entry before its directory"));
            }
            let outcome = match &entry {
                Some(entry) => room.take(&path, Some(entry)).and_then(|()| {
                    if let Entry::File { size, .. } = *entry {
                        let full = || io::Error::other("the disk that it is copied to is almost full");
                        spare = spare.checked_sub(size).ok_or_else(full)?;
                    }
                    self.place(&path, entry, &mut from).map(Some)
                }),
                None => self.remove(&path).map(|()| None),
            };
            let named = |error: io::Error| io::Error::new(error.kind(), format!("{path:?}: {error}"));
            if let Some(found) = outcome.map_err(named)? {
                self.agreed.insert(path, Some(found));
            }
        }
        Ok(())
    }

    fn scan(&self) -> io::Result<Listing> {
        walk::scan(&self.root, &self.skipped, self.read_only)
    }

    fn room(&self) -> Usage {
        let mut room = Usage::default();
        for (path, found) in &self.agreed {
            // An excess shows when the next entry is taken.
            let _ = room.take(path, found.as_ref().map(|found| &found.entry));
        }
        room
    }

    fn open(&self, path: &Path) -> io::Result<File> {
        let (dir, name) = self.descend(path)?;
        let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        let open = || openat(&dir, name, flags, Mode::empty());
        let file = File::from(match open() {
            // A file that its owner has locked must be kept too.
            Err(Errno::ACCESS) if !self.read_only => {
                let mode = Mode::from_raw_mode(statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW)?.st_mode);
                chmodat(&dir, name, mode | Mode::RUSR, AtFlags::empty())?;
                let opened = open();
                chmodat(&dir, name, mode, AtFlags::empty()).and(opened)?
            }
            opened => opened?,
        });
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::ErrorKind::NotFound.into()) }
    }

    fn place(&self, path: &Path, entry: &Entry, content: &mut impl Read) -> io::Result<Found> {
        if path.as_os_str().is_empty() && (self.root.is_dir() || !matches!(entry, Entry::File { .. })) {
            return Err(violation("a change to the root"));
        }
        let (dir, name) = self.descend(path)?;
        match *entry {
            Entry::Directory { mode } => {
                // This makes way if a file or a link is there.
                if let Err(error) = unlinkat(&dir, name, AtFlags::empty())
                    && !matches!(error, Errno::ISDIR | Errno::NOENT)
                {
                    return Err(error.into());
                }
                match mkdirat(&dir, name, Mode::from(mode)) {
                    Ok(()) | Err(Errno::EXIST) => chmodat(&dir, name, Mode::from(mode), AtFlags::empty())?,
                    Err(error) => return Err(error.into()),
                }
            }
            Entry::Link { ref target } => replace(&dir, name, || Ok(symlinkat(target, &dir, DRAFT)?))?,
            Entry::File { mode, size, modified } => replace(&dir, name, || {
                let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
                let mut file = File::from(openat(&dir, DRAFT, flags, Mode::RUSR)?);
                if io::copy(&mut content.take(size), &mut file)? < size {
                    return Err(io::ErrorKind::UnexpectedEof.into());
                }
                let time = Timespec { tv_sec: modified.0, tv_nsec: modified.1.into() };
                rustix::fs::fchmod(&file, Mode::from(mode))?;
                Ok(futimens(&file, &Timestamps { last_access: time, last_modification: time })?)
            })?,
        }
        Ok(Found::new(entry.clone(), &statat(&dir, name, AtFlags::SYMLINK_NOFOLLOW)?))
    }

    fn remove(&self, path: &Path) -> io::Result<()> {
        if path.as_os_str().is_empty() {
            return Err(violation("a change to the root"));
        }
        let (dir, name) = match self.descend(path) {
            Err(error) if matches!(error.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory) => {
                return Ok(());
            }
            found => found?,
        };
        let removed = match unlinkat(&dir, name, AtFlags::empty()) {
            Err(Errno::ISDIR) => unlinkat(&dir, name, AtFlags::REMOVEDIR),
            removed => removed,
        };
        match removed {
            // What was put in a directory here is news that the peer has yet to get.
            Ok(()) | Err(Errno::NOENT | Errno::NOTEMPTY) => Ok(()),
            Err(error) => Err(error.into()),
        }
    }

    /// The directory that holds a path, and its name there. The empty path is the root itself.
    fn descend<'a>(&'a self, path: &'a Path) -> io::Result<(OwnedFd, &'a OsStr)> {
        let flags = OFlags::PATH | OFlags::DIRECTORY | OFlags::CLOEXEC;
        let Some(name) = path.file_name() else {
            let (dir, name) =
                self.root.parent().zip(self.root.file_name()).ok_or(io::ErrorKind::InvalidInput)?;
            fs::create_dir_all(dir)?;
            return Ok((rustix::fs::open(dir, flags, Mode::empty())?, name));
        };
        let mut dir = rustix::fs::open(&self.root, flags, Mode::empty())?;
        for step in path.parent().into_iter().flatten() {
            dir = openat(&dir, step, flags | OFlags::NOFOLLOW, Mode::empty())?;
        }
        Ok((dir, name))
    }
}

/// Has `make` write the draft, and puts that in place of whatever has this name.
fn replace(dir: &OwnedFd, name: &OsStr, make: impl FnOnce() -> io::Result<()>) -> io::Result<()> {
    let discard = || unlinkat(dir, DRAFT, AtFlags::empty());
    let _ = discard();
    let placed = make().and_then(|()| {
        let _ = unlinkat(dir, name, AtFlags::REMOVEDIR);
        Ok(renameat(dir, DRAFT, dir, name)?)
    });
    placed.inspect_err(|_| _ = discard())
}

/// How much of the limits is used.
#[derive(Default)]
struct Usage {
    entries: usize,
    bytes: u64,
    /// Of paths and the targets of links, which are held in memory.
    text: usize,
}

impl Usage {
    const MAX_TEXT: usize = 200 * MAX_ENTRIES;

    fn take(&mut self, path: &Path, entry: Option<&Entry>) -> io::Result<()> {
        let (bytes, text) = Self::cost(path, entry);
        *self = Self {
            entries: self.entries + 1,
            bytes: self.bytes.saturating_add(bytes),
            text: self.text + text,
        };
        let excess = match () {
            () if self.entries > MAX_ENTRIES => format!("{MAX_ENTRIES} files"),
            () if self.bytes > MAX_BYTES => format!("{} GiB", MAX_BYTES >> 30),
            () if self.text > Self::MAX_TEXT => format!("{} MB of names", Self::MAX_TEXT / 1_000_000),
            () => return Ok(()),
        };
        Err(io::Error::other(format!("it holds more than {excess}")))
    }

    fn give_back(&mut self, path: &Path, entry: Option<&Entry>) {
        let (bytes, text) = Self::cost(path, entry);
        *self = Self {
            entries: self.entries - 1,
            bytes: self.bytes.saturating_sub(bytes),
            text: self.text - text,
        };
    }

    fn cost(path: &Path, entry: Option<&Entry>) -> (u64, usize) {
        let name = path.as_os_str().as_bytes().len();
        match entry {
            Some(Entry::File { size, .. }) => (*size, name),
            Some(Entry::Link { target }) => (0, name + target.as_os_str().len()),
            Some(Entry::Directory { .. }) | None => (0, name),
        }
    }
}
