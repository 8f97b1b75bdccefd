//! Snapshots of a session's folders, and putting them back.

use std::{io, path::Path};

use reinsman_git::Repository;
use reinsman_history::{roots, unrestored};
use reinsman_protocol::{Files, Place, Session, SessionId, Unrestored};
use reinsman_sandbox::Sandboxes;
use reinsman_snapshot::{self as snapshot, Directory, Look, Scope, Snapshots};

use super::Live;

/// A folder on this machine that snapshots hold.
#[derive(Clone)]
pub(crate) struct Folder {
    /// The path under which it is shown.
    pub root: String,
    pub sandbox: SessionId,
    pub directory: Directory,
}

pub(crate) fn folders(sandboxes: &Sandboxes, session: &Session) -> Vec<Folder> {
    const OF_A_SANDBOX: [(&str, &str); 4] = [
        ("workspace", "/workspace"),
        ("outputs", Files::OUTPUTS),
        ("home", "/home/agent"),
        ("computer/root", "/"),
    ];
    let folder = |root: &str, sandbox, path, scope| Folder {
        root: root.into(),
        sandbox,
        directory: Directory { path, scope, owner: session.id.to_string() },
    };
    match &session.place {
        Place::Directory(path) => {
            let outside = Repository::open_to(path).map(|it| it.common).filter(|it| !it.starts_with(path));
            let roots = [("", path.clone())].into_iter().chain(outside.map(|common| (Files::GIT, common)));
            // One that has been moved or removed since is left out.
            let added = session.agent.writable_directories.iter();
            let added =
                added.filter(|dir| Path::new(dir).canonicalize().is_ok_and(|real| real == Path::new(dir)));
            let roots = roots.chain(added.map(|dir| (dir.as_str(), dir.into())));
            roots.map(|(root, path)| folder(root, session.id, path, Scope::Users)).collect()
        }
        Place::DirectoryCopy(original) => {
            let path = sandboxes.session_dir(session.id).join("workspace");
            vec![folder("", session.id, path, Scope::CopyOf(original.clone()))]
        }
        Place::Environment(_) | Place::Copy { .. } => {
            let extras = session.extras().map(|(extra, id)| (format!("/environments/{}", extra.name), id));
            let all =
                [(String::new(), session.id)].into_iter().chain(extras).flat_map(|(prefix, sandbox)| {
                    OF_A_SANDBOX.map(|(name, inside)| {
                        let root = if prefix.is_empty() && name == "workspace" {
                            ""
                        } else {
                            &format!("{prefix}{inside}")
                        };
                        folder(root, sandbox, sandboxes.session_dir(sandbox).join(name), Scope::Own)
                    })
                });
            all.collect()
        }
    }
}

/// The session's files as they are on this machine.
pub(crate) async fn snapshot_of(
    snapshots: &Snapshots,
    sandboxes: &Sandboxes,
    session: &Session,
    look: Look,
) -> io::Result<Files> {
    let snapshots = snapshots.clone();
    let folders = folders(sandboxes, session);
    off_thread(move || {
        folders.into_iter().map(|it| Ok((it.root, snapshots.take(&it.directory, look)?))).collect()
    })
    .await
}

impl Live {
    pub(super) async fn take_snapshot(&self, session: &Session, look: Look) -> io::Result<Files> {
        snapshot_of(&self.services.snapshots, &self.services.sandboxes, session, look).await
    }

    /// A folder of which `files` has no snapshot is left as it is.
    pub(super) async fn restore_files(
        &self,
        session: &Session,
        files: &Files,
        found: Option<&Files>,
    ) -> io::Result<Vec<Unrestored>> {
        self.services.snapshot_store().fetch(files).await.map_err(io::Error::other)?;
        let id_of = |files: &Files, root: &str| {
            let all = roots(files).map_err(io::Error::other)?;
            io::Result::Ok(all.into_iter().find(|(known, _)| *known == root).map(|(_, id)| id))
        };
        let mut all = Vec::new();
        for Folder { root, sandbox, directory } in folders(&self.services.sandboxes, session) {
            let Some(id) = id_of(files, &root)? else { continue };
            let found = found.map(|found| id_of(found, &root)).transpose()?.flatten();
            let snapshots = self.services.snapshots.clone();
            let is_main = root.is_empty();
            let restore = off_thread(move || {
                // A sandbox that was never used gets no folders.
                if !is_main && !directory.path.exists() && snapshots.list(id, Path::new(""))?.is_empty() {
                    return Ok(Vec::new());
                }
                snapshots.restore(&directory, id, found)
            });
            let left = self.services.sandboxes.change_files(sandbox, restore).await??;
            all.extend(left.into_iter().map(|it| unrestored(&root, it)));
        }
        Ok(all)
    }
}

pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> snapshot::Result<T> + Send + 'static,
) -> io::Result<T> {
    reinsman_task::spawn_blocking(work).await?.map_err(io::Error::other)
}
