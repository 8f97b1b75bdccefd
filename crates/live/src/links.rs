//! Keeps a command that writes a file in place from reaching other projects through a hard link.

use std::{
    collections::HashMap,
    io,
    os::fd::AsFd,
    path::{Path, PathBuf},
};

use cap_std::fs::MetadataExt;
use reinsman_sandbox::{spare_bytes, unshare};

use super::workspace::Files;

/// Gives a workspace its own copy of each file that has a name outside it. Files that only share their content with
/// one another stay as they are. It blocks.
///
/// `paths` are relative to `root`, and should be all of its files that have more than one link. It returns those that
/// are still shared, each with the reason.
pub fn unshare_files(root: &Path, paths: &[PathBuf]) -> io::Result<Vec<(PathBuf, io::Error)>> {
    let mut spare = spare_bytes(root);
    let Files(root) = Files::at(root)?;
    let mut names = HashMap::<_, u64>::new();
    let mut files =
        Vec::from_iter(paths.iter().filter_map(|path| Some((path, root.symlink_metadata(path).ok()?))));
    files.iter().for_each(|(_, found)| *names.entry((found.dev(), found.ino())).or_default() += 1);
    files.retain(|(_, found)| found.is_file() && found.nlink() > names[&(found.dev(), found.ino())]);
    let mut copy = |path: &Path, bytes: u64| {
        spare =
            spare.checked_sub(bytes).ok_or_else(|| io::Error::other("the disk has no room for a copy"))?;
        let dir = root.open_dir(Path::new(".").join(path.parent().unwrap_or(path)))?;
        unshare(dir.as_fd(), path.file_name().unwrap_or_default())
    };
    Ok(files
        .into_iter()
        .filter_map(|(path, found)| Some((path.clone(), copy(path, found.len()).err()?)))
        .collect())
}
