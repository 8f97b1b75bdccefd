//! Looking into snapshots, and at how two differ.

use std::path::{Path, PathBuf};

use crate::{
    Entry, Error, Result, SnapshotId, Snapshots,
    objects::Objects,
    repository::is_git_dir,
    tree::{alike, side_by_side},
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: PathBuf,
    pub kind: ChangeKind,
    pub is_folder: bool,
    /// For a dependency tree or a repository, the number of changed files that this stands for.
    pub files: Option<usize>,
    /// Whether the snapshot has what stood here before.
    pub is_kept: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Added,
    Removed,
    Modified,
}

/// What stands at one path in each of two snapshots.
pub(crate) struct Difference {
    pub path: PathBuf,
    pub old: Option<Entry>,
    pub new: Option<Entry>,
    pub files: Option<usize>,
}

impl Snapshots {
    /// The entries of a folder of a snapshot. The empty path is its top.
    pub fn list(&self, id: SnapshotId, path: &Path) -> Result<Vec<Entry>> {
        let mut objects = self.0.objects()?;
        let top = objects.top(id)?;
        if path.as_os_str().is_empty() {
            return Ok(top);
        }
        let folder = objects.find(&top, path)?.and_then(|entry| entry.folder());
        objects.listing(folder.ok_or_else(|| Error::NoSuchFile(path.into()))?)
    }

    /// The directory that a snapshot was taken of, if that is someone's.
    pub fn directory_of(&self, id: SnapshotId) -> Result<Option<PathBuf>> {
        Ok(self.0.objects()?.tree(id)?.directory().map(Path::to_owned))
    }

    /// All of a snapshot's entries that are no folders.
    pub fn leaves(&self, id: SnapshotId) -> Result<Vec<(PathBuf, Entry)>> {
        let mut objects = self.0.objects()?;
        let top = objects.top(id)?;
        let leaves = top.iter().map(|entry| objects.leaves(entry.name().into(), entry));
        Ok(leaves.collect::<Result<Vec<_>>>()?.concat())
    }

    /// The files of a snapshot that had other names, but for git's objects, which nothing edits.
    pub fn hard_links(&self, id: SnapshotId) -> Result<Vec<PathBuf>> {
        let mut objects = self.0.objects()?;
        let mut found = Vec::new();
        let mut pending = vec![(PathBuf::new(), objects.tree(id)?.top)];
        while let Some((path, folder)) = pending.pop() {
            let entries = if folder.has_links { objects.listing(folder)? } else { Vec::new() };
            let is_git = is_git_dir(&entries);
            for entry in entries.iter().filter(|entry| entry.has_links() && !is_git) {
                match entry.folder() {
                    Some(inner) => pending.push((path.join(entry.name()), inner)),
                    None => found.push(path.join(entry.name())),
                }
            }
        }
        Ok(found)
    }

    /// Gives `take` the bytes of a file, a piece at a time, for as long as it says that it wants more.
    pub fn read(&self, id: SnapshotId, path: &Path, mut take: impl FnMut(&[u8]) -> bool) -> Result<()> {
        let mut objects = self.0.objects()?;
        let top = objects.top(id)?;
        let blob = objects.find(&top, path)?.and_then(|entry| entry.blob());
        let unwanted = || Error::Io(path.into(), std::io::ErrorKind::BrokenPipe.into());
        let blob = blob.ok_or_else(|| Error::NoSuchFile(path.into()))?;
        objects.read(blob, |piece| take(piece).then_some(()).ok_or_else(unwanted))
    }

    /// In the order of their paths. Of two different directories, only what they could share is compared.
    pub fn diff(&self, from: SnapshotId, to: SnapshotId) -> Result<Vec<Change>> {
        Ok(self.0.objects()?.differences(from, to)?.into_iter().map(Change::from).collect())
    }
}

impl Objects<'_> {
    pub(crate) fn differences(&mut self, from: SnapshotId, to: SnapshotId) -> Result<Vec<Difference>> {
        let to = self.tree(to)?;
        let from = self.tree(from)?;
        let [old, new] = self.as_seen_from(to.directory(), [&from, &to])?;
        let mut comparison = Comparison { objects: self, sums_up: to.origin.is_some(), found: Vec::new() };
        comparison.listings(Path::new(""), &old, &new)?;
        Ok(comparison.found)
    }

    /// Whether anything is gone or changed that was too large to keep, or a dependency tree is gone.
    pub(crate) fn lacks_unkept(&mut self, old: &[Entry], new: &[Entry]) -> Result<bool> {
        for (_, [old, new]) in side_by_side([old, new]) {
            let lacks = match old.filter(|_| !alike(old, new)) {
                Some(old) if old.is_rebuildable() => !new.is_some_and(Entry::is_rebuildable),
                Some(folder) if folder.is_folder() => {
                    let inside = [self.inside(old)?, self.inside(new)?];
                    self.lacks_unkept(&inside[0], &inside[1])?
                }
                old => old.is_some_and(Entry::is_unkept),
            };
            if lacks {
                return Ok(true);
            }
        }
        Ok(false)
    }
}

struct Comparison<'a, 'b> {
    objects: &'a mut Objects<'b>,
    sums_up: bool,
    found: Vec<Difference>,
}

impl Comparison<'_, '_> {
    fn listings(&mut self, path: &Path, old: &[Entry], new: &[Entry]) -> Result<()> {
        let is_git = self.sums_up && (is_git_dir(old) || is_git_dir(new));
        let start = self.found.len();
        for (name, [old, new]) in side_by_side([old, new]) {
            let is_same = alike(old, new) || (is_git && self.objects.is_mere_churn(name, old, new)?);
            if !is_same {
                self.entries(path.join(name), old, new)?;
            }
        }
        // A repository that came or went is summed up by the caller.
        if is_git && !old.is_empty() && !new.is_empty() {
            let steers_git = |it: &Difference| {
                ["config", "config.worktree", "hooks", "info/attributes", "info/exclude"]
                    .iter()
                    .any(|name| it.path.starts_with(path.join(name)))
            };
            let (listed, routine): (Vec<_>, _) = self.found.drain(start..).partition(steers_git);
            if !routine.is_empty() {
                let stand_in = || new.iter().find(|entry| entry.is_folder()).cloned();
                let files = Some(count_files(&routine));
                self.found.push(Difference { path: path.into(), old: stand_in(), new: stand_in(), files });
            }
            self.found.extend(listed);
        }
        Ok(())
    }

    fn entries(&mut self, path: PathBuf, old: Option<&Entry>, new: Option<&Entry>) -> Result<()> {
        let either = |test: fn(&Entry) -> bool| old.is_some_and(test) || new.is_some_and(test);
        if either(Entry::is_unknown) {
            return Ok(());
        }
        let start = self.found.len();
        let whole = Difference { path: path.clone(), old: old.cloned(), new: new.cloned(), files: None };
        let [old_inside, new_inside] = [self.objects.inside(old)?, self.objects.inside(new)?];
        self.listings(&path, &old_inside, &new_inside)?;
        let is_itself_changed = !old
            .zip(new)
            .is_some_and(|(old, new)| old.is_folder() && new.is_folder() && old.mode == new.mode);
        let is_whole_git = (old_inside.is_empty() && is_git_dir(&new_inside))
            || (new_inside.is_empty() && is_git_dir(&old_inside));
        if self.sums_up && (either(Entry::is_rebuildable) || is_whole_git) {
            let inside = self.found.split_off(start);
            if is_itself_changed || !inside.is_empty() {
                self.found.push(Difference { files: Some(count_files(&inside)), ..whole });
            }
        } else if is_itself_changed {
            self.found.insert(start, whole);
        }
        Ok(())
    }
}

fn count_files(differences: &[Difference]) -> usize {
    differences.iter().map(|it| it.files.unwrap_or(usize::from(!it.is_folder()))).sum()
}

impl Difference {
    /// Whether no file or link is concerned.
    fn is_folder(&self) -> bool {
        self.old.iter().chain(&self.new).all(Entry::is_folder)
    }
}

impl From<Difference> for Change {
    fn from(difference: Difference) -> Self {
        let is_folder = difference.is_folder();
        let Difference { path, old, new, files } = difference;
        let kind = match (&old, new) {
            (None, _) => ChangeKind::Added,
            (_, None) => ChangeKind::Removed,
            _ => ChangeKind::Modified,
        };
        let is_kept = !old.is_some_and(|old| old.is_unkept() || old.is_rebuildable() || old.is_unreadable());
        Self { path, kind, is_folder, files, is_kept }
    }
}
