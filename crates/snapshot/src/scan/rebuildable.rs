//! Which folders of someone's directory are dependency or build trees.

use std::path::Path;

use super::{Region, Scan, Visit};
use crate::Scope;

/// All that venv, virtualenv and uv put at the top of an environment.
const OF_PYTHON: [&str; 11] = [
    ".gitignore",
    ".lock",
    "CACHEDIR.TAG",
    "bin",
    "etc",
    "include",
    "lib",
    "lib64",
    "man",
    "pyvenv.cfg",
    "share",
];

impl Scan<'_> {
    /// Whether a folder with these names is the top of one. A folder whose files were kept never becomes one, so
    /// that no marker put in it can cost them.
    pub(super) fn is_rebuildable(&self, path: &Path, names: &[Vec<u8>], visit: &Visit<'_>) -> bool {
        if self.directory.scope == Scope::Own || visit.depth == 0 || visit.region != Region::Plain {
            return false;
        }
        let has = |name: &str| names.binary_search_by(|it| it.as_slice().cmp(name.as_bytes())).is_ok();
        let is_marked = if has("pyvenv.cfg") {
            // Some people keep their work in a virtual environment.
            names.iter().all(|name| OF_PYTHON.iter().any(|known| name == known.as_bytes()))
        } else {
            path.ends_with("node_modules") || has("CACHEDIR.TAG") || has(".rustc_info.json")
        };
        is_marked
            && !has(".git")
            && match visit.old {
                Some(old) if old.is_rebuildable || old.kept > 0 => old.is_rebuildable,
                _ => !self.tally.indexes.tracks(&self.directory.original().join(path)),
            }
    }
}
