//! Reads the [list of the paths](reinsman_hand::touches) that a worker's sandboxes have written to. What changes
//! anywhere else is someone else's doing.

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io::{self, BufRead, BufReader, Seek, SeekFrom, Write},
    path::{Path, PathBuf},
};

use reinsman_hand::touches::{SHARED, WHOLE, has_writer};
use rustix::fs::{FallocateFlags, fallocate};

use crate::{
    Entry, Result, SnapshotId, Snapshots, Span, about,
    objects::Objects,
    tree::{Tree, alike, as_bytes, as_path, named, side_by_side},
};

pub struct Touches {
    file: PathBuf,
    /// Of the paths before this, those that were still open have been added again.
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
        let (paths, offset) = read(&file, self.read.unwrap_or_else(first)).ok()?;
        let mut still_open = Vec::new();
        let own = paths.iter().filter(|path| !path.is_empty() && !path.starts_with(SHARED));
        own.for_each(|path| find_open(path, &mut still_open));
        (&file).write_all(&still_open).ok()?;
        self.read = Some(offset);
        Some(Since { file: self.file.clone(), offset })
    }

    /// For a file that is written for the worker from outside its sandboxes.
    pub fn add(&self, path: &Path) -> io::Result<()> {
        let paths = path.ancestors().filter(|path| path.parent().is_some());
        let paths = paths.flat_map(|path| [as_bytes(path), &[0]].concat());
        open(&self.file).map_or(Ok(()), |mut file| file.write_all(&Vec::from_iter(paths)))
    }

    /// Frees the disk of what has been read.
    pub fn trim(&self) {
        if let Some((read, file)) = self.read.filter(|read| *read > 0).zip(open(&self.file)) {
            fallocate(file, FallocateFlags::PUNCH_HOLE | FallocateFlags::KEEP_SIZE, 0, read).ok();
        }
    }
}

/// `None` unless there is a whole list.
fn open(file: &Path) -> Option<File> {
    let file = File::options().read(true).append(true).open(file).ok()?;
    (!file.metadata().ok()?.permissions().readonly()).then_some(file)
}

/// The paths from an offset on, and where the last one ends. The empty one stands for those that were trimmed.
fn read(file: &File, mut offset: u64) -> io::Result<(BTreeSet<Vec<u8>>, u64)> {
    let mut reader = BufReader::new(file);
    reader.seek(SeekFrom::Start(offset))?;
    let (mut paths, mut path) = (BTreeSet::new(), Vec::new());
    while reader.read_until(0, &mut path)? > 0 && path.pop() == Some(0) {
        offset += path.len() as u64 + 1;
        paths.insert(std::mem::take(&mut path));
    }
    Ok((paths, offset))
}

/// Lists the files that a path of the list stands for, if they can still be written without being opened again.
fn find_open(listed: &[u8], found: &mut Vec<u8>) {
    let mut pending = vec![as_path(listed.strip_suffix(WHOLE).unwrap_or(listed)).to_owned()];
    while let Some(path) = pending.pop() {
        let Ok(metadata) = path.symlink_metadata() else { continue };
        if metadata.is_dir() && listed.ends_with(WHOLE) {
            pending.extend(fs::read_dir(path).into_iter().flatten().flatten().map(|entry| entry.path()));
        } else if metadata.is_file() && has_writer(&path).unwrap_or(true) {
            found.extend(as_bytes(&path).iter().chain(&[0]));
        }
    }
}

impl Snapshots {
    /// The start of a span in `directory`, with those of its changes that the list does not account for.
    pub(crate) fn with_untouched(&self, directory: &Path, span: Span, since: &Since) -> Result<SnapshotId> {
        let Some(touched) = (span.before != span.after).then(|| Touched::read(since)).flatten() else {
            return Ok(span.before);
        };
        let mut objects = self.0.objects()?;
        let tree = objects.tree(span.after)?;
        let [old, new] = [objects.top(span.before)?, objects.listing(tree.top)?];
        let directory = directory.canonicalize().map_err(about(directory))?;
        let Some(entries) = touched.listing(&mut objects, &directory, &old, &new)? else {
            return Ok(span.before);
        };
        let top = objects.add_folder(&entries, false)?;
        objects.save_tree(Tree { top, ..tree }, "")
    }
}

/// In lower case, since some file systems ignore it.
struct Touched(BTreeSet<Vec<u8>>);

impl Touched {
    fn read(since: &Since) -> Option<Self> {
        let (paths, _) = read(&open(&since.file)?, since.offset).ok()?;
        let is_trimmed = paths.contains(&b""[..]);
        let paths = paths.iter().map(|path| path.strip_prefix(SHARED).unwrap_or(path).to_ascii_lowercase());
        (!is_trimmed).then(|| Self(paths.collect()))
    }

    /// `old` with the changes towards `new` that were not the worker's, if there are any.
    fn listing(
        &self,
        objects: &mut Objects<'_>,
        folder: &Path,
        old: &[Entry],
        new: &[Entry],
    ) -> Result<Option<Vec<Entry>>> {
        let mut entries = Vec::new();
        for (name, [old, new]) in side_by_side([old, new]) {
            entries.extend(match alike(old, new) {
                true => old.cloned(),
                false => self.entry(objects, &folder.join(name), old, new)?,
            });
        }
        if entries == old {
            return Ok(None);
        }
        // Even `git status` writes the index. To take that back after someone's commit would stage its reversal.
        if let (Some(_), Some(index)) = (named(new, "HEAD"), named(new, "index")) {
            entries
                .iter_mut()
                .filter(|entry| entry.name == index.name)
                .for_each(|entry| *entry = index.clone());
        }
        Ok(Some(entries))
    }

    fn entry(
        &self,
        objects: &mut Objects<'_>,
        path: &Path,
        old: Option<&Entry>,
        new: Option<&Entry>,
    ) -> Result<Option<Entry>> {
        let mut key = as_bytes(path).to_ascii_lowercase();
        let is_touched = self.0.contains(&key);
        key.extend(WHOLE);
        // A change of mode can make something unreadable.
        if self.0.contains(&key) || [old, new].iter().flatten().any(|entry| entry.is_unreadable()) {
            return Ok(old.cloned());
        }
        let is_touched_within = self.0.range(key.clone()..).next().is_some_and(|next| next.starts_with(&key));
        let (folder, others) = match [old, new].map(|entry| entry.filter(|entry| entry.is_folder())) {
            [Some(old), Some(_)] => (old, Some(old)),
            [None, Some(new)] if is_touched => (new, old),
            [None, Some(new)] if is_touched_within => return self.refilled(objects, path, new).map(Some),
            _ if is_touched => return Ok(old.cloned()),
            [Some(old), None] if new.is_none() && is_touched_within => (old, Some(old)),
            [Some(old), None] if new.is_none() && objects.leaves(path.into(), old)?.is_empty() => {
                return Ok(Some(old.clone()));
            }
            _ => return Ok(old.zip(new).map(|(old, new)| untouched_file(old, new)).or(new.cloned())),
        };
        let inside = [objects.inside(old)?, objects.inside(new)?];
        match self.listing(objects, path, &inside[0], &inside[1])? {
            Some(entries) => objects.refill(folder, &entries).map(Some),
            None => Ok(others.cloned()),
        }
    }

    /// A folder that someone else made, without what the worker put in it.
    fn refilled(&self, objects: &mut Objects<'_>, path: &Path, folder: &Entry) -> Result<Entry> {
        let inside = objects.inside(Some(folder))?;
        let entries = self.listing(objects, path, &[], &inside)?;
        objects.refill(folder, &entries.unwrap_or_default())
    }
}

/// What the worker cannot have done to something that it did not open: all but its mode.
fn untouched_file(old: &Entry, new: &Entry) -> Entry {
    let is_file = |entry: &Entry| entry.blob().is_some() || entry.is_unkept();
    let is_same = match old.is_unkept() || new.is_unkept() {
        true => (old.size(), old.stamp.modified) == (new.size(), new.stamp.modified),
        false => old.content == new.content,
    };
    match is_file(old) && is_file(new) {
        true if is_same => old.clone(),
        true => Entry { mode: old.mode, ..new.clone() },
        false => new.clone(),
    }
}
