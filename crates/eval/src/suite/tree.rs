//! The folders of a task. A link is kept as a link, so it never brings in what it points to.

use std::{
    fs::{self, File, Permissions},
    io,
    os::unix::fs::{PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use walkdir::WalkDir;

enum Node {
    Folder,
    File { mode: u32 },
    Link(PathBuf),
}

/// Copies what is in `from` into `to`, in place of whatever has the same path there.
pub(crate) fn lay_over(from: &Path, to: &Path) -> io::Result<()> {
    walk(from, |path, node| {
        let target = to.join(path);
        match (target.symlink_metadata(), &node) {
            (Ok(found), Node::Folder) if found.is_dir() => return Ok(()),
            (Ok(found), _) if found.is_dir() => fs::remove_dir_all(&target)?,
            (Ok(_), _) => fs::remove_file(&target)?,
            (Err(_), _) => {}
        }
        match node {
            Node::Folder => fs::create_dir(target),
            Node::Link(destination) => symlink(destination, target),
            Node::File { mode } => fs::copy(from.join(path), &target)
                .and_then(|_| fs::set_permissions(target, Permissions::from_mode(mode))),
        }
    })
}

pub(super) fn hash(root: &Path, hasher: &mut blake3::Hasher) -> io::Result<()> {
    walk(root, |path, node| {
        let content = match node {
            Node::Folder => String::new(),
            Node::Link(destination) => format!("{destination:?}"),
            Node::File { mode } => {
                let file = File::open(root.join(path))?;
                format!("{mode} {}", blake3::Hasher::new().update_reader(file)?.finalize())
            }
        };
        hasher.update(format!("{path:?} {content}\n").as_bytes());
        Ok(())
    })
}

fn walk(root: &Path, mut visit: impl FnMut(&Path, Node) -> io::Result<()>) -> io::Result<()> {
    // The final dot makes a file an error.
    let root = root.join(".").canonicalize()?;
    for entry in WalkDir::new(&root).min_depth(1).sort_by_file_name() {
        let entry = entry?;
        let path = entry.path().strip_prefix(&root).map_err(io::Error::other)?;
        let node = match entry.file_type() {
            kind if kind.is_dir() => Node::Folder,
            kind if kind.is_symlink() => Node::Link(fs::read_link(entry.path())?),
            // As in git, only whether it is executable counts. So a read-only suite gives files that can be edited.
            kind if kind.is_file() => match entry.metadata()?.permissions().mode() & 0o100 {
                0 => Node::File { mode: 0o644 },
                _ => Node::File { mode: 0o755 },
            },
            _ => return Err(io::Error::other(format!("{} is not a file, folder or link", path.display()))),
        };
        visit(path, node)?;
    }
    Ok(())
}
