//! Care with files that other threads have just written, or that sandboxes left behind.

use std::{
    fs::{self, DirBuilder, Permissions},
    io,
    os::unix::fs::{DirBuilderExt, PermissionsExt},
    path::Path,
    thread,
    time::Duration,
};

use reinsman_protocol::HandId;
use tokio::process::{Child, Command};

use crate::about;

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

pub(crate) fn make_private(dir: &Path) -> io::Result<()> {
    DirBuilder::new().recursive(true).mode(0o700).create(dir).map_err(about(dir))
}

/// Lets the owner into a directory again, whatever mode a sandbox gave it.
pub(super) fn open_up(dir: &Path) -> io::Result<()> {
    match fs::metadata(dir).map_err(about(dir))?.permissions().mode() {
        mode if mode & 0o700 == 0o700 => Ok(()),
        mode => fs::set_permissions(dir, Permissions::from_mode(mode | 0o700)).map_err(about(dir)),
    }
}

/// Whether any step on the way to a path lies in a tree.
pub(crate) fn passes_through(path: &Path, tree: &Path) -> bool {
    path.ancestors().flat_map(fs::canonicalize).any(|real| real.starts_with(tree))
}

/// Removes a tree of any depth and with any modes, following no link.
pub(crate) fn erase(root: &Path) -> io::Result<()> {
    while root.exists() {
        match erase_present(root) {
            // A sandbox that has just ended is cleared up meanwhile.
            Err(error) if error.kind() == io::ErrorKind::NotFound => {}
            erased => return erased,
        }
    }
    Ok(())
}

fn erase_present(root: &Path) -> io::Result<()> {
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
