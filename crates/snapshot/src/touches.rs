//! Reads the [list of the paths](reinsman_hand::touches) that a worker's sandboxes have written to.

use std::{
    collections::BTreeSet,
    fs::File,
    io::{self, BufRead, BufReader, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use reinsman_hand::touches::{Act, State, Touch, has_writer};
use rustix::fs::{FallocateFlags, fallocate};

pub struct Touches {
    file: PathBuf,
    /// Of the touches before this, those that still hold have been added again.
    read: Option<u64>,
}

/// A place in the list.
#[derive(Clone)]
pub struct Since {
    pub(crate) file: PathBuf,
    pub(crate) offset: u64,
}

impl Touches {
    pub fn new(file: PathBuf) -> Self {
        Self { file, read: None }
    }

    /// From where on the list will name every path that the worker writes to after now.
    pub fn since_now(&mut self) -> Option<Since> {
        let file = open(&self.file)?;
        let first = || rustix::fs::seek(&file, rustix::fs::SeekFrom::Data(0)).unwrap_or(0);
        let [mut open, mut shared, mut linked] = [(); 3].map(|()| BTreeSet::<PathBuf>::new());
        let offset = read(&file, self.read.unwrap_or_else(first), |touch| match touch {
            Some(Touch { act: Act::Begins | Act::GoesOn, path, .. }) => _ = open.insert(path.into()),
            Some(Touch { act: Act::Ends, path, .. }) => _ = open.remove(path),
            // Its staying open says nothing of the sandbox.
            Some(Touch { act: Act::Shares, path, .. }) => _ = shared.insert(path.into()),
            Some(Touch { act: Act::WritesLinked, path, .. }) => _ = linked.insert(path.into()),
            _ => {}
        });
        let mut again = Vec::new();
        for path in open.difference(&shared).filter(|path| is_open(path)) {
            if let Some(found) = linked.get(path).and_then(|path| path.symlink_metadata().ok()) {
                Touch { act: Act::WritesLinked, state: State::of(&found), path }.append_to(&mut again);
            }
            Touch::new(Act::GoesOn, path).append_to(&mut again);
        }
        let offset = offset.and_then(|offset| (&file).write_all(&again).map(|()| offset)).ok()?;
        self.read = Some(offset);
        Some(Since { file: self.file.clone(), offset })
    }

    /// For a file that is written for the worker from outside its sandboxes.
    pub fn add(&self, path: &Path) -> io::Result<()> {
        let mut touches = Vec::new();
        path.ancestors().for_each(|path| Touch::new(Act::GoesOn, path).append_to(&mut touches));
        open(&self.file).map_or(Ok(()), |mut file| file.write_all(&touches))
    }

    /// Frees the disk of what has been read.
    pub fn trim(&self) {
        if let Some((read, file)) = self.read.filter(|read| *read > 0).zip(open(&self.file)) {
            fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, read).ok();
        }
    }
}

impl Since {
    /// Whether the worker may have changed anything from here on.
    pub fn has_changes(&self) -> bool {
        self.has_any(|act| !matches!(act, Act::Ends | Act::Shares))
    }

    /// Whether it has changed a file with other names, of which no journal hears.
    pub(crate) fn has_linked(&self) -> bool {
        self.has_any(|act| matches!(act, Act::WritesLinked | Act::SetsLinked))
    }

    fn has_any(&self, test: impl Fn(Act) -> bool) -> bool {
        let mut has_any = false;
        self.read(|touch| has_any |= test(touch.act));
        has_any
    }

    /// Says whether the list is whole from here on.
    pub(crate) fn read(&self, mut take: impl FnMut(Touch<'_>)) -> bool {
        let mut is_whole = true;
        let each = |touch: Option<Touch<'_>>| is_whole &= touch.map(&mut take).is_some();
        open(&self.file).is_some_and(|file| read(&file, self.offset, each).is_ok()) && is_whole
    }
}

/// `None` unless there is a whole list.
fn open(file: &Path) -> Option<File> {
    let file = File::options().read(true).append(true).open(file).ok()?;
    (!file.metadata().ok()?.permissions().readonly()).then_some(file)
}

/// Gives where the last touch ends. Those that were trimmed come as `None`.
fn read(file: &File, mut offset: u64, mut take: impl FnMut(Option<Touch<'_>>)) -> io::Result<u64> {
    let mut reader = BufReader::new(file);
    reader.seek(SeekFrom::Start(offset))?;
    let mut bytes = Vec::new();
    while reader.read_until(0, &mut bytes)? > 0 && bytes.pop() == Some(0) {
        offset += bytes.len() as u64 + 1;
        take(Touch::parse(&bytes));
        bytes.clear();
    }
    Ok(offset)
}

/// Whether it can still be written without being opened again.
fn is_open(path: &Path) -> bool {
    path.symlink_metadata().is_ok_and(|found| found.is_file()) && has_writer(path).unwrap_or(true)
}
