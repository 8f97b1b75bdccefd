//! Throw-away copies of a directory. Unlike a snapshot, one has the dependency trees that a build needs.

use std::{
    fs::{self, DirBuilder, File, Metadata},
    io,
    os::unix::fs::{DirBuilderExt, symlink},
    path::{Path, PathBuf},
};

use reinsman_protocol::{Session, SessionId};

use crate::{Error, Result, RoleRunner};

/// The agent's notes to itself, which are no more for its judges than its conversation is.
pub(crate) const NOTES: &[&str] = &[".agent/memory"];

impl RoleRunner {
    /// Fills the workspace of `session` from `source`, except those of the paths `without` that git does not track.
    /// One that is there stays.
    pub(crate) async fn copy(&self, source: &Path, session: &Session, without: &[&str]) -> Result<()> {
        let from = source.to_owned();
        let to = self.live.workspace(session);
        let mut left_out = Vec::from_iter(without.iter().map(|path| source.join(path)));
        if to.exists() {
            return Ok(());
        }
        self.discard(session.id).await;
        let data_dir = self.live.services().sandboxes.data_dir().to_owned();
        let copied = reinsman_task::spawn_blocking(move || {
            // A crash must not leave half a copy under the name of a whole one.
            let partial = to.with_extension("partial");
            DirBuilder::new().recursive(true).mode(0o700).create(&partial)?;
            left_out.retain(|path| !reinsman_git::Indexes::default().tracks(path));
            left_out.push(data_dir.canonicalize()?);
            copy_tree(from, partial.clone(), &left_out)?;
            fs::rename(partial, to)
        });
        let copied = copied.await.unwrap_or_else(|error| Err(error.into()));
        copied.map_err(|error| Error::Failed(format!("sandbox: cannot copy {}: {error}", source.display())))
    }

    /// Ends the sandbox of a session and erases its own files. Someone's directory is never touched.
    pub async fn discard(&self, session: SessionId) {
        self.live.discard(session).await;
    }
}

/// Follows no link. What its owner could not read, and sockets and the like, are passed over.
fn copy_tree(from: PathBuf, to: PathBuf, left_out: &[PathBuf]) -> io::Result<()> {
    let mut pending = vec![(from, to)];
    let mut modes = Vec::new();
    while let Some((from, to)) = pending.pop() {
        for entry in readable(fs::read_dir(&from))?.into_iter().flatten() {
            let entry = entry?;
            let from = entry.path();
            let to = to.join(entry.file_name());
            let Some(found) = readable(entry.metadata())?.filter(|_| !left_out.contains(&from)) else {
                continue;
            };
            if found.is_dir() {
                DirBuilder::new().mode(0o700).create(&to)?;
                modes.push((to.clone(), found.permissions()));
                pending.push((from, to));
            } else if found.is_symlink() {
                symlink(fs::read_link(from)?, to)?;
            } else if found.is_file() {
                readable(copy_file(&from, &to, &found))?;
            }
        }
    }
    // Last, since a folder may be one that cannot be written to.
    modes.into_iter().rev().try_for_each(|(folder, mode)| fs::set_permissions(folder, mode))
}

/// Build tools judge by the time what is up to date.
fn copy_file(from: &Path, to: &Path, found: &Metadata) -> io::Result<()> {
    fs::copy(from, to)?;
    File::open(to)?.set_modified(found.modified()?)
}

fn readable<T>(read: io::Result<T>) -> io::Result<Option<T>> {
    match read {
        Err(error) if matches!(error.kind(), io::ErrorKind::PermissionDenied | io::ErrorKind::NotFound) => {
            Ok(None)
        }
        read => read.map(Some),
    }
}
