//! The launcher's own files: the hand's executable, and the directories that sandboxes leave behind.

use std::{
    fs::{self, DirBuilder, File, Permissions},
    io::{self, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Path, PathBuf},
    thread,
    time::Duration,
};

use reinsman_protocol::HandId;
use tokio::process::{Child, Command};

use crate::about;

static HAND: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/hand"));

/// Writes the hand out the first time that this version of it is needed.
pub(super) fn install_hand(root: &Path) -> io::Result<PathBuf> {
    let path = root.join(concat!("hand-", env!("HAND_DIGEST")));
    if fs::metadata(&path).is_ok_and(|file| file.len() == HAND.len() as u64) {
        return Ok(path);
    }
    let draft = root.join(HandId::random().to_string());
    let written =
        File::options().write(true).create_new(true).mode(0o500).open(&draft).and_then(|mut file| {
            file.write_all(HAND)?;
            file.sync_data()
        });
    written.and_then(|()| fs::rename(&draft, &path)).map_err(about(&path)).inspect_err(|_| {
        let _ = fs::remove_file(&draft);
    })?;
    Ok(path)
}

/// A program that was just written is busy while a child that another thread forked meanwhile holds it open.
pub(super) fn spawn(command: &mut Command) -> io::Result<Child> {
    for _ in 0..100 {
        match command.spawn() {
            Err(error) if error.kind() == io::ErrorKind::ExecutableFileBusy => {
                thread::sleep(Duration::from_millis(5))
            }
            outcome => return outcome,
        }
    }
    command.spawn()
}

pub(super) fn make_private(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(about(dir))
}

/// Whether any step on the way to a path lies in a tree.
pub(super) fn passes_through(path: &Path, tree: &Path) -> bool {
    path.ancestors().flat_map(fs::canonicalize).any(|real| real.starts_with(tree))
}

/// Removes a tree of any depth and with any modes, following no link.
pub(super) fn erase(root: &Path) -> io::Result<()> {
    if !root.exists() {
        return Ok(());
    }
    let mut pending = vec![root.to_owned()];
    while let Some(dir) = pending.pop() {
        for entry in fs::read_dir(&dir)? {
            let entry = entry?;
            if !entry.file_type()?.is_dir() {
                fs::remove_file(entry.path())?;
                continue;
            }
            fs::set_permissions(entry.path(), Permissions::from_mode(0o700))?;
            if dir == root {
                pending.push(entry.path());
            } else {
                // Each directory moves to the top, so that no path grows too long.
                let hoisted = root.join(HandId::random().to_string());
                fs::rename(entry.path(), &hoisted)?;
                pending.push(hoisted);
            }
        }
        if dir != root {
            fs::remove_dir(dir)?;
        }
    }
    fs::remove_dir(root)
}
