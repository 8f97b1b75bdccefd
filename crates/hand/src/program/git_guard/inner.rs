//! The user's repositories inside the working directory can take hooks and settings from their own files too. Each is
//! found when something in it is first changed, so one that the sandbox makes freezes nothing.

use std::{
    cell::RefCell,
    collections::HashMap,
    fs,
    path::{Path, PathBuf},
    sync::Arc,
};

use reinsman_hand::way_to;

use super::{
    content::{self, read_at},
    settings,
};

const MAX_KNOWN: usize = 100_000;

/// What is frozen for each directory that has been looked at.
#[derive(Default)]
pub(super) struct InnerRepositories(RefCell<HashMap<PathBuf, Arc<[PathBuf]>>>);

impl InnerRepositories {
    pub(super) fn frozen(&self, top: &Path) -> Arc<[PathBuf]> {
        let mut known = self.0.borrow_mut();
        if known.len() > MAX_KNOWN {
            known.clear();
        }
        match known.get(top) {
            Some(frozen) => frozen.clone(),
            None => known.entry(top.into()).or_insert(frozen_by(top).into()).clone(),
        }
    }

    /// A directory is about to stand here.
    pub(super) fn forget(&self, path: &Path) {
        self.0.borrow_mut().retain(|top, _| !top.starts_with(path));
    }
}

fn frozen_by(top: &Path) -> Vec<PathBuf> {
    let pointee = |file: &Path| read_at(file).map(|text| content::pointee(file, &text));
    let entry = top.join(".git");
    if !entry.exists() {
        return Vec::new();
    }
    let own = pointee(&entry).unwrap_or(entry);
    let common = pointee(&own.join("commondir")).unwrap_or(own);
    let mut named = settings::named_paths(&read_at(&common.join("config")).unwrap_or_default(), top, &common);
    let folders = named.iter().cloned().chain([common.join("hooks")]);
    let hooks = Vec::from_iter(folders.flat_map(fs::read_dir).flatten().flatten().map(|hook| hook.path()));
    named.extend(hooks.into_iter().chain([common.join("hooks")]).filter(|hook| hook.is_symlink()));
    named.iter().flat_map(|path| way_to(path)).filter(|path| !top.starts_with(path)).collect()
}
