//! Lists the paths of the user's that the sandbox writes to, so that its changes can be told from theirs. The crate
//! `snapshot` reads the list, and describes its form.

use std::{
    fs::{File, Permissions},
    io::{self, Write},
    os::{
        fd::AsFd,
        unix::{ffi::OsStrExt, fs::PermissionsExt},
    },
    path::{Path, PathBuf},
    sync::Mutex,
};

use reinsman_hand::lock;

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
    add_ending_in(path, b"\0");
}

/// The same for a path with all that lies beneath it.
pub(super) fn add_whole(path: &Path) {
    add_ending_in(path, b"/\0");
}

fn add_ending_in(path: &Path, end: &[u8]) {
    if let Some(list) = &mut *lock(&LIST)
        && list.trees.iter().any(|tree| path.starts_with(tree))
    {
        let entry = [path.as_os_str().as_bytes(), end].concat();
        list.write(&entry);
        list.latest.extend(entry);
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
    fn write(&self, entries: &[u8]) {
        if (&self.file).write_all(entries).is_err() {
            self.give_up();
        }
    }

    fn give_up(&self) {
        let _ = self.file.set_permissions(Permissions::from_mode(0o400));
    }
}
