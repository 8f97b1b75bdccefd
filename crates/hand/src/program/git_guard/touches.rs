//! Writes the [list of touches](reinsman_hand::touches), by which the sandbox's changes are told from the user's.

use std::{
    fs::{File, Permissions},
    io::{self, Write},
    os::{
        fd::AsFd,
        unix::{
            ffi::OsStrExt,
            fs::{MetadataExt, PermissionsExt},
        },
    },
    path::{Path, PathBuf},
    sync::Mutex,
};

use reinsman_hand::{
    lock,
    touches::{SHARED, WHOLE, has_writer},
};

static LIST: Mutex<Option<List>> = Mutex::new(None);

struct List {
    file: File,
    trees: Vec<PathBuf>,
    /// What was listed for the call under way.
    latest: Vec<u8>,
}

/// Takes the standard output, which no command must inherit.
pub(super) fn start(trees: &[PathBuf]) -> io::Result<()> {
    let file = io::stdout().as_fd().try_clone_to_owned()?.into();
    rustix::stdio::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
    *lock(&LIST) = Some(List { file, trees: trees.into(), latest: Vec::new() });
    Ok(())
}

/// Call it before the change.
pub(super) fn add(path: &Path) {
    with_list(path, |list| list.add(b"", path, b""));
}

/// The same for a path with all that lies beneath it.
pub(super) fn add_whole(path: &Path) {
    with_list(path, |list| list.add(b"", path, WHOLE));
}

/// The same for opening a file that is there.
pub(super) fn add_reopened(file: &Path) {
    with_list(file, |list| {
        if file.symlink_metadata().is_ok_and(|found| found.nlink() > 1) {
            list.give_up();
        }
        list.add(if has_writer(file).unwrap_or(false) { SHARED } else { b"" }, file, b"");
    });
}

fn with_list(path: &Path, work: impl FnOnce(&mut List)) {
    if let Some(list) = &mut *lock(&LIST)
        && list.trees.iter().any(|tree| path.starts_with(tree))
    {
        work(list);
    }
}

/// Call it after the changes. The brain may have read the list in between, and found nothing open yet.
pub(super) fn repeat() {
    if let Some(list) = &mut *lock(&LIST) {
        let latest = std::mem::take(&mut list.latest);
        list.write(&latest);
    }
}

/// A change cannot be listed, as when a file has other names. So the brain must take any for the sandbox's.
pub(super) fn give_up() {
    lock(&LIST).iter().for_each(List::give_up);
}

impl List {
    fn add(&mut self, before: &[u8], path: &Path, after: &[u8]) {
        let entry = [before, path.as_os_str().as_bytes(), after, &[0]].concat();
        self.write(&entry);
        self.latest.extend(entry);
    }

    fn write(&self, entries: &[u8]) {
        if (&self.file).write_all(entries).is_err() {
            self.give_up();
        }
    }

    fn give_up(&self) {
        let _ = self.file.set_permissions(Permissions::from_mode(0o400));
    }
}
