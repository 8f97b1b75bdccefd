//! What is known of a worker's changes after its process was killed.
//!
//! While there are changes that no log has, a file says since which snapshot and where in the list of touches, and then
//! lists the paths that the journal has heard of. The journal keeps its time of modification up to date, so that is the time of the kill.

use std::{
    collections::HashSet,
    fs::{self, File},
    io::{self, Write},
    path::{Path, PathBuf},
    time::Duration,
};

use crate::{
    Entry, ObjectId, Result, Since, SnapshotId, Snapshots, Span,
    journal::BEAT,
    objects::{Database, Objects, nanoseconds},
    repository::is_git_dir,
    take::open_small,
    tree::{Tree, alike, as_bytes, as_path, side_by_side},
};

pub(crate) struct Mark {
    pub path: PathBuf,
    file: Option<File>,
    is_set: bool,
}

/// A directory without the changes that a killed worker made.
pub struct KilledWork {
    pub before: SnapshotId,
    /// The files that it changed, and someone else did again after the kill.
    pub contested: Vec<PathBuf>,
    pub(crate) since: Since,
}

impl Mark {
    pub(crate) fn new(database: &Database, worker: &str, directory: &Path) -> Self {
        Self { path: database.file_about("marks", &directory.join(worker)), file: None, is_set: false }
    }

    /// The second snapshot stands in for the first, if a collection takes that.
    pub(crate) fn set(
        &mut self,
        starts: Option<[SnapshotId; 2]>,
        since: Option<&Since>,
    ) -> io::Result<&File> {
        let file = self.file.take().map_or_else(|| open_small(&self.path, true), Ok)?;
        let file = self.file.insert(file);
        file.set_len(0)?;
        self.is_set = starts.is_some();
        if let Some([first, second]) = starts {
            let (offset, list) = since.map_or((0, &[][..]), |since| (since.offset, as_bytes(&since.file)));
            file.write_all(&[&first.0[..], &second.0, &offset.to_le_bytes(), list, &[0]].concat())?;
        }
        Ok(file)
    }

    /// The snapshots, the place among the touches, and the list of paths. A place that is unknown names no file.
    pub(crate) fn read(path: &Path) -> Option<([SnapshotId; 2], Since, Vec<u8>)> {
        let bytes = fs::read(path).ok()?;
        let (first, rest) = bytes.split_first_chunk()?;
        let (second, rest) = rest.split_first_chunk()?;
        let (offset, rest) = rest.split_first_chunk()?;
        let (file, paths) = rest.split_at(rest.iter().position(|&byte| byte == 0)?);
        let since = Since { file: as_path(file).into(), offset: u64::from_le_bytes(*offset) };
        Some(([ObjectId(*first), ObjectId(*second)], since, paths[1..].to_vec()))
    }
}

impl Drop for Mark {
    fn drop(&mut self) {
        if self.file.is_some() && !self.is_set {
            fs::remove_file(&self.path).ok();
        }
    }
}

impl Snapshots {
    /// `None` unless `worker` was killed at work in the directory of `found`. The contested files count as the
    /// worker's only if it `takes_contested`.
    pub fn killed_work(
        &self,
        worker: &str,
        found: SnapshotId,
        takes_contested: bool,
    ) -> Result<Option<KilledWork>> {
        let mut objects = self.0.objects()?;
        let tree = objects.tree(found)?;
        let read = |directory: &Path| {
            let mark = Mark::new(&self.0, worker, directory);
            let times =
                [&mark.path, directory].map(|path| fs::metadata(path).and_then(|it| it.modified()).ok());
            Some((Mark::read(&mark.path)?, nanoseconds(times[0]?), nanoseconds(times[1]?)))
        };
        let Some(directory) = tree.directory() else { return Ok(None) };
        let Some(((starts, since, paths), killed_at, top_changed)) = read(directory) else { return Ok(None) };
        let Some(before) = starts.into_iter().find(|&start| objects.tree(start).is_ok()) else {
            return Ok(None);
        };
        let before = self.with_untouched(directory, Span { before, after: found }, &since)?;
        let [old, new] = [objects.top(before)?, objects.listing(tree.top)?];
        let heard =
            paths.split_inclusive(|&byte| byte == 0).map(|path| as_path(&path[..path.len() - 1])).collect();
        let mut sorting = Sorting { objects, heard, killed_at, takes_contested, contested: Vec::new() };
        let entries = sorting.by_others(Path::new(""), [&old, &new], top_changed, false)?;
        let Sorting { mut objects, contested, .. } = sorting;
        let top = objects.add_folder(&entries, false)?;
        let before_the_kill = objects.contested(before)?;
        let before = objects.save_contested(Tree { top, ..tree }, before_the_kill)?;
        Ok(Some(KilledWork { before, contested, since }))
    }

    /// That work is in a log now.
    pub fn forget_killed_work(&self, worker: &str, found: SnapshotId) {
        if let Ok(Some(directory)) = self.directory_of(found) {
            fs::remove_file(&Mark::new(&self.0, worker, &directory).path).ok();
        }
    }
}

struct Sorting<'a> {
    objects: Objects<'a>,
    /// The empty path stands for any.
    heard: HashSet<&'a Path>,
    killed_at: i64,
    takes_contested: bool,
    contested: Vec<PathBuf>,
}

impl Sorting<'_> {
    /// `old` with those changes towards `new` that were not the worker's. `changed` is when the folder last was.
    fn by_others(
        &mut self,
        folder: &Path,
        [old, new]: [&[Entry]; 2],
        changed: i64,
        is_in_git: bool,
    ) -> Result<Vec<Entry>> {
        let is_in_git = is_in_git || is_git_dir(old);
        let mut entries = Vec::new();
        for (name, [old, new]) in side_by_side([old, new]) {
            if alike(old, new) {
                entries.extend(new.cloned());
                continue;
            }
            let path = folder.join(name);
            let is_heard = self.heard.contains(&*path) || self.heard.contains(Path::new(""));
            let was_busy = path.ancestors().any(|above| self.heard.contains(above));
            // Where the worker was busy, its sandbox may have outlived it by a moment.
            let slack = if was_busy { 2 * BEAT } else { Duration::from_millis(4) };
            let changed = new.map_or(changed, |new| new.stamp.changed);
            let is_later = changed > self.killed_at.saturating_add(slack.as_nanos() as i64);
            entries.extend(match new {
                Some(new) if new.is_folder() && old.is_none_or(Entry::is_folder) => {
                    let inside = [self.objects.inside(old)?, self.objects.inside(Some(new))?];
                    let inside = self.by_others(&path, [&inside[0], &inside[1]], changed, is_in_git)?;
                    let model = old.or(((is_later && !was_busy) || !inside.is_empty()).then_some(new));
                    model.map(|model| self.objects.refill(model, &inside)).transpose()?
                }
                // A removal has no time of its own, and to take it for the worker's loses nothing.
                None => old.filter(|_| !is_later || was_busy).cloned(),
                Some(_) if is_later && is_heard && !is_in_git => {
                    self.contested.push(path);
                    if self.takes_contested { old } else { new }.cloned()
                }
                Some(_) => if is_later { new } else { old }.cloned(),
            });
        }
        Ok(entries)
    }
}
