//! A file with several names changes under all of them, so its versions are followed by its inode.

use std::{collections::HashMap, path::PathBuf};

use reinsman_hand::touches::{Act, State, Touch};

use super::history::History;

/// The files that the worker wrote to while they had several names.
#[derive(Default)]
pub(super) struct LinkedFiles {
    by_inode: HashMap<u64, History>,
    /// How it last found each name that it has not yet left.
    found: HashMap<PathBuf, State>,
}

impl LinkedFiles {
    pub(super) fn insert(&mut self, inode: u64) {
        self.by_inode.entry(inode).or_default();
    }

    pub(super) fn is_empty(&self) -> bool {
        self.by_inode.is_empty()
    }

    pub(super) fn contains(&self, inode: u64) -> bool {
        self.by_inode.contains_key(&inode)
    }

    /// Takes in each touch, once all the files are known. Those from when a file had one name count too.
    pub(super) fn follow(&mut self, &Touch { act, state, path }: &Touch<'_>) {
        match act {
            Act::Begins | Act::WritesLinked => {
                self.found.insert(path.into(), state);
                self.with(state, |file| file.begin(Some(state)));
            }
            Act::Ends => {
                if let Some(found) = self.found.remove(path).filter(|found| found.inode != state.inode) {
                    // Neither losing a name nor gaining one changes a file.
                    self.with(found, |file| file.end(file.last.unwrap_or(found)));
                    self.with(state, |file| file.begin(Some(state)));
                }
                self.with(state, |file| file.end(state));
            }
            Act::SetsMode | Act::SetsTime => self.with(state, |file| {
                file.sets_mode |= act == Act::SetsMode;
                file.sets_time |= act == Act::SetsTime;
            }),
            Act::Shares => self.with(state, |file| file.is_shared = true),
            Act::GoesOn => {}
        }
    }

    /// Whether someone else changed what stood at a path before a span, or what stands there after it.
    pub(super) fn is_contested(&self, [old, new]: [State; 2]) -> bool {
        let is_changed = |state: State, ends| {
            self.by_inode.get(&state.inode).is_some_and(|it| it.is_shared || it.by_others(ends).count() > 0)
        };
        new.is_there() && (is_changed(old, [Some(old), None]) || is_changed(new, [None, Some(new)]))
    }

    fn with(&mut self, state: State, change: impl FnOnce(&mut History)) {
        self.by_inode.get_mut(&state.inode).map(change);
    }
}
