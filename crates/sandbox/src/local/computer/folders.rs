//! An empty copy of the folders of the host's `/usr`, which belongs to this user.
//!
//! In an overlay a folder has the owner of its topmost layer. Without this one, only root could add to `/usr`.

use std::{
    collections::BTreeSet,
    ffi::OsString,
    fs::{self, File},
    io,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
};

use rustix::process::getuid;

use crate::{
    about,
    local::{files::erase, shared_files::SharedFiles},
};

/// The copy, unless this user owns `/usr`. It is brought up to date when the host's packages have changed.
/// Only apt needs the `whole` of it, which takes seconds to make.
pub(super) fn of_usr(shared_files: &SharedFiles, whole: bool) -> io::Result<Option<PathBuf>> {
    if fs::metadata("/usr")?.uid() == getuid().as_raw() {
        return Ok(None);
    }
    let (name, depth) = if whole { ("usr-folders", usize::MAX) } else { ("usr-top-folders", 2) };
    let copy = shared_files.dir.join(name);
    let changed = |path| fs::metadata(path).ok().map(|found| (found.ctime(), found.ctime_nsec()));
    let state = format!("{:?}", ["/var/lib/dpkg/status", "/usr/bin", "/usr/local/bin"].map(changed));
    let note = copy.with_extension("state");
    let is_current = || fs::read_to_string(&note).is_ok_and(|noted| noted == state);
    if !is_current() {
        let turn = File::create(copy.with_extension("lock"))?;
        turn.lock()?;
        if !is_current() {
            let own = fs::metadata(&shared_files.dir)?;
            fs::create_dir_all(&copy)?;
            mirror(Path::new("/usr"), &copy, depth, (own.dev(), own.ino())).map_err(about(&copy))?;
            fs::write(&note, &state)?;
        }
        // A child that another thread is starting may hold the file open a little longer.
        turn.unlock()?;
    }
    Ok(Some(copy))
}

/// `own` is the device and inode of the folder that the copy is in, which may itself lie in `/usr`.
fn mirror(original: &Path, copy: &Path, depth: usize, own: (u64, u64)) -> io::Result<()> {
    let Some(depth) = depth.checked_sub(1) else { return Ok(()) };
    let (wanted, present) = (folders_in(original), folders_in(copy));
    present.difference(&wanted).try_for_each(|gone| erase(&copy.join(gone)))?;
    for name in &wanted {
        let original = original.join(name);
        if fs::metadata(&original).is_ok_and(|found| (found.dev(), found.ino()) != own) {
            if !present.contains(name) {
                fs::create_dir(copy.join(name))?;
            }
            mirror(&original, &copy.join(name), depth, own)?;
        }
    }
    Ok(())
}

fn folders_in(dir: &Path) -> BTreeSet<OsString> {
    let entries = fs::read_dir(dir).into_iter().flatten().flatten();
    let folders = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_dir()));
    folders.map(|entry| entry.file_name()).collect()
}
