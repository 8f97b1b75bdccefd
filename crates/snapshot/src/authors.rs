//! Sorts the changes of a span by the worker's [touches](crate::Touches). What it did not touch is someone else's
//! doing. What it did touch is contested if a version of that came about while it was not writing.

mod history;
mod links;

use std::{
    collections::{BTreeSet, HashMap, HashSet},
    path::{Path, PathBuf},
};

use reinsman_hand::touches::{Act, State, Touch};

use self::{history::History, links::LinkedFiles};
use crate::{
    Entry, Result, Since, SnapshotId, Snapshots, Span, about,
    objects::Objects,
    tree::{Tree, alike, as_bytes, named, side_by_side},
};

impl Snapshots {
    /// The start of a span in `directory`, with those of its changes that the list does not account for.
    pub(crate) fn with_untouched(&self, directory: &Path, span: Span, since: &Since) -> Result<SnapshotId> {
        let mut authors = Authors::default();
        if span.before == span.after || !since.read(|touch| authors.add(&touch)) {
            return Ok(span.before);
        }
        if !authors.linked.is_empty() {
            since.read(|touch| authors.linked.follow(&touch));
        }
        let mut objects = self.0.objects()?;
        let tree = objects.tree(span.after)?;
        let [old, new] = [objects.top(span.before)?, objects.listing(tree.top)?];
        let directory = directory.canonicalize().map_err(about(directory))?;
        let entries = authors.listing(&mut objects, &directory, &old, &new)?;
        let contested = authors.contested(&directory);
        if entries.is_none() && contested.is_empty() {
            return Ok(span.before);
        }
        let top = objects.add_folder(&entries.unwrap_or(old), false)?;
        objects.save_contested(Tree { top, ..tree }, contested)
    }
}

#[derive(Default)]
struct Authors {
    /// The paths that were written, and those that were given a mode. Some file systems ignore case, so these are in
    /// lower case.
    written: BTreeSet<Vec<u8>>,
    given_mode: BTreeSet<Vec<u8>>,
    linked: LinkedFiles,
    histories: HashMap<PathBuf, History>,
    /// The worker's files, before and after the span. Nothing sure is known of one that is not kept.
    changed: HashMap<PathBuf, Option<[State; 2]>>,
}

impl Authors {
    fn add(&mut self, &Touch { act, state, path }: &Touch<'_>) {
        let history = self.histories.entry(path.into()).or_default();
        match act {
            Act::Begins | Act::GoesOn => {
                self.written.insert(key_of(path));
                history.begin((act == Act::Begins).then_some(state));
            }
            Act::Ends => history.end(state),
            Act::Shares => history.is_shared = true,
            Act::WritesLinked | Act::SetsLinked => self.linked.insert(state, act == Act::WritesLinked),
            Act::SetsMode => {
                history.sets_mode = true;
                self.given_mode.insert(key_of(path));
            }
            Act::SetsTime => history.begin(Some(state)),
        }
    }

    /// `old` with the changes towards `new` that were not the worker's, if there are any.
    fn listing(
        &mut self,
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
        &mut self,
        objects: &mut Objects<'_>,
        path: &Path,
        old: Option<&Entry>,
        new: Option<&Entry>,
    ) -> Result<Option<Entry>> {
        let either = |test: &dyn Fn(&Entry) -> bool| [old, new].into_iter().flatten().any(test);
        // A change of mode further up can make something unreadable.
        if either(&Entry::is_unreadable) {
            self.changed.insert(path.into(), None);
            return Ok(old.cloned());
        }
        let mut key = key_of(path);
        let linked = self.linked.find(state_of(old.filter(|old| !old.is_folder())));
        let is_written = self.written.contains(&key) || linked.is_some_and(|file| file.is_written);
        let has_own_mode =
            is_written || self.given_mode.contains(&key) || linked.is_some_and(|file| file.history.sets_mode);
        key.push(b'/');
        let is_written_within =
            self.written.range(key.clone()..).next().is_some_and(|next| next.starts_with(&key));
        let mode = |old: &Entry, new: &Entry| if has_own_mode { old.mode } else { new.mode };
        let (folder, others) = match [old, new].map(|entry| entry.filter(|entry| entry.is_folder())) {
            [Some(old), Some(new)] => {
                let folder = Entry { mode: mode(old, new), ..old.clone() };
                (folder.clone(), Some(folder))
            }
            [None, Some(new)] if is_written => {
                self.changed.extend(old.map(|_| (path.into(), None)));
                (new.clone(), old.cloned())
            }
            [None, Some(new)] if is_written_within => return self.refilled(objects, path, new).map(Some),
            [Some(old), None] if new.is_none() && (is_written || is_written_within) => {
                (old.clone(), Some(old.clone()))
            }
            _ if is_written => {
                let is_known = !either(&|entry| entry.is_unkept() || entry.is_folder());
                self.changed.insert(path.into(), is_known.then(|| [old, new].map(state_of)));
                return Ok(old.cloned());
            }
            _ => {
                return Ok(old
                    .zip(new)
                    .map(|(old, new)| unwritten(old, new, mode(old, new)))
                    .or(new.cloned()));
            }
        };
        let inside = [objects.inside(old)?, objects.inside(new)?];
        match self.listing(objects, path, &inside[0], &inside[1])? {
            Some(entries) => objects.refill(&folder, &entries).map(Some),
            None => Ok(others),
        }
    }

    /// A folder that someone else made, without what the worker put in it.
    fn refilled(&mut self, objects: &mut Objects<'_>, path: &Path, folder: &Entry) -> Result<Entry> {
        let inside = objects.inside(Some(folder))?;
        let entries = self.listing(objects, path, &[], &inside)?;
        objects.refill(folder, &entries.unwrap_or_default())
    }

    /// The worker's files that hold someone else's changes too.
    fn contested(&self, directory: &Path) -> Vec<Vec<u8>> {
        let mut paths = BTreeSet::new();
        // The worker may have moved such a file.
        let mut inodes = HashSet::new();
        for (path, history) in &self.histories {
            let is_removed = history.last.is_some_and(|last| !last.is_there());
            // No snapshot has what came and went in between.
            let is_passing = is_removed && path.ancestors().all(|path| !self.changed.contains_key(path));
            let ends = self.changed.get(path).copied().flatten().or(is_passing.then(Default::default));
            let Some([old, new]) = ends else { continue };
            let is_judged_by_inode = |[then, now]: &[State; 2]| {
                then.inode == now.inode && [then, now].iter().all(|it| self.linked.find(**it).is_some())
            };
            let theirs = history.by_others([Some(old), Some(new)]).filter(|it| !is_judged_by_inode(it));
            let theirs = Vec::from_iter(theirs);
            inodes
                .extend(theirs.iter().map(|[_, found]| found).filter(|it| it.is_there()).map(|it| it.inode));
            // To bring back what the worker removed takes nothing from anyone.
            if (history.is_shared || !theirs.is_empty()) && (new.is_there() || !is_removed) {
                paths.insert(path);
            }
        }
        for (path, [old, new]) in self.changed.iter().filter_map(|(path, ends)| Some((path, (*ends)?))) {
            // The worker wrote to it under another name, and someone else has replaced or removed this one.
            let is_replaced = old.inode != new.inode && !self.written.contains(&key_of(path));
            let left = self.histories.get(path).and_then(|it| it.last).filter(|it| it.inode == new.inode);
            let new = State { born: left.map_or(0, |it| it.born), ..new };
            if is_replaced || inodes.contains(&new.inode) || self.linked.is_contested([old, new]) {
                paths.insert(path);
            }
        }
        let paths = paths.into_iter().filter_map(|path| path.strip_prefix(directory).ok());
        paths.map(|path| as_bytes(path).to_vec()).collect()
    }
}

fn key_of(path: &Path) -> Vec<u8> {
    as_bytes(path).to_ascii_lowercase()
}

fn state_of(entry: Option<&Entry>) -> State {
    entry.map_or_else(State::default, |entry| State {
        inode: entry.stamp.inode,
        size: entry.size(),
        mode: if entry.blob().is_some() { entry.mode & 0o777 } else { 0 },
        modified: entry.stamp.modified,
        changed: entry.stamp.changed,
        born: 0,
    })
}

/// Something that the worker did not write to, with all but the worker's change of its mode.
fn unwritten(old: &Entry, new: &Entry, mode: u32) -> Entry {
    let is_file = |entry: &Entry| entry.blob().is_some() || entry.is_unkept();
    let is_same = match old.is_unkept() || new.is_unkept() {
        true => (old.size(), old.stamp.modified) == (new.size(), new.stamp.modified),
        false => old.content == new.content,
    };
    match is_file(old) && is_file(new) {
        true if is_same && mode == old.mode => old.clone(),
        true => Entry { mode, ..new.clone() },
        false => new.clone(),
    }
}
