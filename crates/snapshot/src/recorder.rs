//! Tells one worker's changes to a directory from everyone else's: they are those made while it was at work.

use std::{
    fs::{self, File},
    io::Write,
    os::unix::fs::FileExt,
    path::{Path, PathBuf},
    sync::Arc,
    time::{Duration, SystemTime},
};

use crate::{
    Directory, Entry, Look, ObjectId, Result, SnapshotId, Snapshots, Span, about, lock,
    objects::{Objects, nanoseconds},
    repository::is_git_dir,
    take::open_small,
    tree::{Tree, alike, decode, encode, side_by_side},
};

/// A claim is the hash of a worker's name, and a span.
type Claim = [[u8; 32]; 3];

pub struct Recorder {
    snapshots: Snapshots,
    directory: Directory,
    /// While there are changes of the worker's that no log has, this file says since which snapshot. Its time is that
    /// of the last of them. So they are still known after a kill.
    mark_path: PathBuf,
    is_marked: bool,
    mark: Option<File>,
    /// Where the workers in the directory say what they have changed, and how much of that has been read.
    claims: Option<(File, u64)>,
    last: Option<SnapshotId>,
    by_others: Option<SnapshotId>,
    work: Option<Work>,
}

/// The worker's changes.
pub struct Recorded {
    pub before: SnapshotId,
    pub after: SnapshotId,
    /// Whether `before` has someone else's changes since the last snapshot that was [logged](Recorder::logged).
    pub by_others: bool,
}

struct Work {
    start: SnapshotId,
    clock: Arc<File>,
}

impl Snapshots {
    /// The directory's owner is the worker.
    pub fn recorder(&self, directory: Directory) -> Recorder {
        Recorder {
            snapshots: self.clone(),
            mark_path: self.mark_path(&directory.owner, &directory.path),
            directory,
            is_marked: false,
            mark: None,
            claims: None,
            last: None,
            by_others: None,
            work: None,
        }
    }

    /// The directory that a snapshot was taken of, if that is someone's.
    pub fn directory_of(&self, id: SnapshotId) -> Result<Option<PathBuf>> {
        Ok(self.0.objects()?.tree(id)?.directory().map(Path::to_owned))
    }

    /// `found` without the changes that `worker` was making when its process was killed. `None` if it was not.
    pub fn without_killed_work(&self, worker: &str, found: SnapshotId) -> Result<Option<SnapshotId>> {
        /// The journal is read this long after a change, at most.
        const SLACK: Duration = Duration::from_millis(4);
        let mut objects = self.0.objects()?;
        let tree = objects.tree(found)?;
        let read = |mark: PathBuf| {
            let starts: Option<[SnapshotId; 2]> = decode(&fs::read(&mark).ok()?).ok()?;
            Some((starts?, fs::metadata(&mark).ok()?.modified().ok()?))
        };
        let Some((starts, until)) = tree.directory().and_then(|path| read(self.mark_path(worker, path)))
        else {
            return Ok(None);
        };
        let Some(old) = starts.into_iter().find_map(|start| objects.top(start).ok()) else { return Ok(None) };
        let new = objects.listing(tree.top)?;
        let entries = later_changes(&mut objects, [&old, &new], nanoseconds(until + SLACK), false, false)?;
        let top = objects.add_folder(&entries, false)?;
        objects.save_tree(Tree { top, ..tree }, "").map(Some)
    }

    /// That work is in a log now.
    pub fn forget_killed_work(&self, worker: &str, found: SnapshotId) {
        if let Ok(Some(directory)) = self.directory_of(found) {
            fs::remove_file(self.mark_path(worker, &directory)).ok();
        }
    }

    fn mark_path(&self, worker: &str, directory: &Path) -> PathBuf {
        self.0.file_about("marks", &directory.join(worker))
    }
}

impl Recorder {
    /// The worker is about to make changes. `was_at_work` is asked if there are any since its last snapshot.
    /// Gives the snapshot that it took, unless the worker is at work already.
    pub fn begin(&mut self, was_at_work: impl FnOnce() -> bool) -> Result<Option<SnapshotId>> {
        if self.work.is_some() {
            return Ok(None);
        }
        let found = self.snapshots.take(&self.directory, Look::Quick)?;
        let start = match self.last {
            Some(last) if last == found || was_at_work() => last,
            last => {
                let killed = || self.snapshots.without_killed_work(&self.directory.owner, found);
                let start = if last.is_none() { killed()?.unwrap_or(found) } else { found };
                self.by_others.get_or_insert(start);
                self.unread_claims();
                start
            }
        };
        let clock = Arc::new(self.write_mark(Some(start))?.try_clone().map_err(about(&self.mark_path))?);
        let watch = self.snapshots.0.watches.find(&self.directory.path).unwrap_or_default();
        match &lock(&watch).journal {
            Some(journal) => journal.keep_time_in(&clock),
            // Then all that is found after a kill counts as the worker's.
            None => clock.set_modified(SystemTime::now() + Duration::from_secs(1 << 29)).unwrap_or(()),
        }
        self.work = Some(Work { start, clock });
        Ok(Some(found))
    }

    /// Takes a snapshot. `goes_on` is asked whether the worker is still at work.
    pub fn end(
        &mut self,
        look: Look,
        was_at_work: impl FnOnce() -> bool,
        goes_on: impl FnOnce() -> bool,
    ) -> Result<Recorded> {
        let found = self.begin(was_at_work)?.filter(|_| look == Look::Quick);
        let goes_on = goes_on();
        let after = found.map_or_else(|| self.snapshots.take(&self.directory, look), Ok)?;
        let mut work = self.work.take().expect("it has begun");
        work.clock.set_modified(SystemTime::now()).ok();
        // Where two were at work at once, a change is that of the one who finished first.
        let me = ObjectId::of(self.directory.owner.as_bytes());
        let start = work.start;
        for [worker, before, after] in self.unread_claims().into_iter().map(|claim| claim.map(ObjectId)) {
            if worker != me {
                work.start = self.snapshots.replay(Span { before, after }, work.start).unwrap_or(work.start);
            }
        }
        if work.start != start {
            self.by_others = Some(work.start);
        }
        if let Some((claims, _)) = self.claims.as_mut().filter(|_| work.start != after) {
            claims.write_all([me.0, work.start.0, after.0].as_flattened()).ok();
        }
        self.last = Some(after);
        let before = self.by_others.unwrap_or(work.start);
        self.work = goes_on.then_some(Work { start: after, ..work });
        Ok(Recorded { before, after, by_others: self.by_others.is_some() })
    }

    /// The last snapshot is in a log.
    pub fn logged(&mut self) {
        self.by_others = None;
        self.write_mark(self.work.as_ref().map(|work| work.start)).ok();
    }

    fn write_mark(&mut self, start: Option<SnapshotId>) -> Result<&File> {
        let path = &self.mark_path;
        let mark = self.mark.take().map_or_else(|| open_small(path, false), Ok).map_err(about(path))?;
        // Only the last snapshot is sure to outlast a collection.
        mark.write_all_at(&encode(&start.map(|start| [start, self.last.unwrap_or(start)])), 0)
            .map_err(about(path))?;
        self.is_marked = start.is_some();
        Ok(self.mark.insert(mark))
    }

    fn unread_claims(&mut self) -> Vec<Claim> {
        const MOST_BYTES: u64 = 1 << 20;
        if self.claims.is_none() {
            let file = open_small(&self.snapshots.0.file_about("claims", &self.directory.path), true).ok();
            let oversized = file.iter().filter(|file| file.metadata().is_ok_and(|it| it.len() > MOST_BYTES));
            oversized.for_each(|file| file.set_len(0).unwrap_or(()));
            self.claims = file.map(|file| (file, u64::MAX));
        }
        let Some((file, read)) = &mut self.claims else { return Vec::new() };
        let length = file.metadata().map_or(0, |it| it.len());
        let start = std::mem::replace(read, length).min(length);
        let mut claims = vec![Claim::default(); (length - start) as usize / size_of::<Claim>()];
        let bytes = claims.as_flattened_mut().as_flattened_mut();
        if file.read_exact_at(bytes, start).is_ok() { claims } else { Vec::new() }
    }
}

impl Drop for Recorder {
    fn drop(&mut self) {
        if self.mark.is_some() && !self.is_marked {
            fs::remove_file(&self.mark_path).ok();
        }
    }
}

/// `old` with those changes towards `new` that were made after `time`. A removal has no time, and to take it for
/// the worker's loses nothing. Only in git's own files would that move a branch.
fn later_changes(
    objects: &mut Objects<'_>,
    [old, new]: [&[Entry]; 2],
    time: i64,
    is_in_git: bool,
    is_later: bool,
) -> Result<Vec<Entry>> {
    let is_in_git = is_in_git || is_git_dir(old);
    let mut entries = Vec::new();
    for (_, [old, new]) in side_by_side([old, new]) {
        let was_later = new.map_or(is_in_git && is_later, |new| new.stamp.changed > time);
        entries.extend(match new {
            Some(new) if new.is_folder() && old.is_none_or(Entry::is_folder) && !alike(old, Some(new)) => {
                let inside = [objects.inside(old)?, objects.inside(Some(new))?];
                let inside = later_changes(objects, [&inside[0], &inside[1]], time, is_in_git, was_later)?;
                let model = old.or((was_later || !inside.is_empty()).then_some(new));
                model.map(|model| objects.refill(model, &inside)).transpose()?
            }
            _ => if was_later { new } else { old }.cloned(),
        });
    }
    Ok(entries)
}
