//! A file with several names changes under all of them, so its versions are followed by its inode.

use std::{
    collections::{BTreeMap, HashMap},
    path::PathBuf,
};

use reinsman_hand::touches::{Act, State, Touch};

use super::history::History;

/// An inode, and when its file was made.
type FileId = (u64, i64);

/// The files that the worker changed while they had several names.
#[derive(Default)]
pub(super) struct LinkedFiles {
    files: BTreeMap<FileId, LinkedFile>,
    /// How it last found each name that it has not yet left.
    found: HashMap<PathBuf, State>,
}

#[derive(Default)]
pub(super) struct LinkedFile {
    /// Otherwise it was only given a mode or a time.
    pub is_written: bool,
    pub history: History,
}

impl LinkedFiles {
    pub(super) fn insert(&mut self, state: State, is_written: bool) {
        self.files.entry((state.inode, state.born)).or_default().is_written |= is_written;
    }

    pub(super) fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// A snapshot does not know when a file was made, so that is taken to be the last one that there was by then.
    pub(super) fn find(&self, State { inode, born, changed, .. }: State) -> Option<&LinkedFile> {
        let latest = if born == 0 { changed.max(0) } else { born };
        self.files.range((inode, born)..=(inode, latest)).next_back().map(|(_, file)| file)
    }

    /// Takes in each touch, once all the files are known. Those from when a file had one name count too.
    pub(super) fn follow(&mut self, &Touch { act, state, path }: &Touch<'_>) {
        match act {
            Act::Begins | Act::WritesLinked | Act::SetsTime => {
                self.found.insert(path.into(), state);
                self.with(state, |file| file.begin(Some(state)));
            }
            Act::Ends => {
                let is_other = |found: &State| (found.inode, found.born) != (state.inode, state.born);
                if let Some(found) = self.found.remove(path).filter(is_other) {
                    // Neither losing a name nor gaining one changes a file.
                    self.with(found, |file| file.end(file.last.unwrap_or(found)));
                    self.with(state, |file| file.begin(Some(state)));
                }
                self.with(state, |file| file.end(state));
            }
            Act::SetsMode => self.with(state, |file| file.sets_mode = true),
            Act::Shares => self.with(state, |file| file.is_shared = true),
            Act::GoesOn | Act::SetsLinked => {}
        }
    }

    /// Whether someone else changed what stood at a path before a span, or what stands there after it.
    pub(super) fn is_contested(&self, [old, new]: [State; 2]) -> bool {
        let is_changed = |state, ends| {
            let history = self.find(state).map(|file| &file.history);
            history.is_some_and(|it| it.is_shared || it.by_others(ends).count() > 0)
        };
        new.is_there() && (is_changed(old, [Some(old), None]) || is_changed(new, [None, Some(new)]))
    }

    fn with(&mut self, state: State, change: impl FnOnce(&mut History)) {
        if let Some(file) = self.files.get_mut(&(state.inode, state.born)) {
            change(&mut file.history);
        }
    }
}
