//! The paths that git tracks, to which no ignore rule applies.

use std::{
    collections::HashMap,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    sync::{Mutex, PoisonError},
    time::UNIX_EPOCH,
};

use gix_hash::Kind;
use gix_index::{State, decode::Options};

use crate::{Repository, read};

pub const MAX_INDEX_BYTES: u64 = 256 << 20;

pub struct Index(State);

/// The indexes of repositories on disk, each read once.
#[derive(Default)]
pub struct Indexes(Mutex<HashMap<PathBuf, Option<Index>>>);

impl Index {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let alloc_limit_bytes = Some(4 * MAX_INDEX_BYTES as usize);
        let options = Options { thread_limit: Some(1), alloc_limit_bytes, ..Options::default() };
        // Only the repository's settings say which hash it uses. With the wrong one, the paths make no sense.
        let parse = |hash| {
            let (state, _) = State::from_bytes(bytes, UNIX_EPOCH.into(), hash, options).ok()?;
            state.verify_entries().is_ok().then_some(Self(state))
        };
        [Kind::Sha1, Kind::Sha256].into_iter().find_map(parse)
    }

    /// Whether it has this path, or any beneath it.
    pub fn tracks(&self, path: &Path) -> bool {
        let path = path.as_os_str().as_bytes();
        self.0.entry_index_by_path(path.into()).is_ok()
            || self.0.prefixed_entries([path, b"/"].concat().as_slice().into()).is_some()
    }

    /// Even `git status` rewrites the rest of an index.
    pub fn stages_the_same(&self, other: &Self) -> bool {
        fn staged(Index(state): &Index) -> impl Iterator<Item = impl PartialEq> {
            state.entries().iter().map(|entry| (entry.path(state), entry.id, entry.mode, entry.stage_raw()))
        }
        staged(self).eq(staged(other))
    }
}

impl Indexes {
    /// Whether the repository around this path tracks it, or any path beneath it.
    pub fn tracks(&self, path: &Path) -> bool {
        let Some(Repository { top, gitdir, .. }) = path.parent().and_then(Repository::around) else {
            return false;
        };
        let mut indexes = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        let load = |gitdir: &PathBuf| Index::parse(&read(&gitdir.join("index"), MAX_INDEX_BYTES)?);
        let index = indexes.entry(gitdir).or_insert_with_key(load).as_ref();
        index.zip(path.strip_prefix(top).ok()).is_some_and(|(index, path)| index.tracks(path))
    }
}
