//! Where a path leads.

use std::{
    fs,
    path::{self, Component, Path, PathBuf},
};

/// Without links, as far as it exists.
pub fn real_path(path: &Path) -> PathBuf {
    way_to(&path::absolute(path).unwrap_or_default()).pop().unwrap_or_default()
}

/// Each link that a path leads through, and where it ends. It need not exist.
pub fn way_to(path: &Path) -> Vec<PathBuf> {
    let mut way = Vec::new();
    let mut rest = path.to_owned();
    let mut real = PathBuf::new();
    loop {
        let mut parts = rest.components();
        let Some(part) = parts.next() else { break };
        let mut after = parts.as_path().to_owned();
        match fs::read_link(real.join(part)) {
            _ if part == Component::ParentDir => drop(real.pop()),
            Ok(target) if way.len() < 40 => {
                way.push(real.join(part));
                after = target.join(after);
            }
            _ => real.push(part),
        }
        rest = after;
    }
    way.push(real);
    way
}
