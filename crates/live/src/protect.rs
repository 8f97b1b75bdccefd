//! What no undo could bring back in someone's directory is kept from the agent instead: what is too large for a
//! snapshot, and what other projects share through a hard link.

use std::{io, path::PathBuf};

use reinsman_protocol::{Fault, HandId, Place, Session, SessionId};
use reinsman_sandbox::Backend;
use reinsman_snapshot::{Directory, Error, Look, Snapshots};

use crate::{
    Live, Services,
    files::{folders, off_thread},
    lock, unshare_files,
    work::{Work, unsaved},
};

/// Each is a mount of its own.
const MOST: usize = 500;

#[derive(Default)]
pub(crate) struct Protection {
    pub paths: Vec<PathBuf>,
    /// For the user.
    pub notice: Option<Fault>,
}

impl Live {
    /// Notes what a sandbox is to protect, and says whether that is more than it was started with.
    pub(crate) fn note_protected(&self, session: SessionId, paths: &[PathBuf], hand: HandId) -> bool {
        if paths.is_empty() {
            return false;
        }
        let known = lock(&self.protected).insert(session, (hand, paths.to_vec()));
        known.is_none_or(|(by, known)| by != hand || paths.iter().any(|path| !known.contains(path)))
    }
}

impl Services {
    /// It looks at the whole directory, which the user may have changed in any way since the last turn.
    pub(crate) async fn protection(&self, session: &Session) -> io::Result<Protection> {
        let (Place::Directory(directory), true) = (&session.place, Work::is_recorded(session)) else {
            return Ok(Protection::default());
        };
        let snapshots = self.snapshots.clone();
        let folders = folders(&self.sandboxes, session);
        let lifted = Vec::from_iter(self.unprotected.iter().map(|path| directory.join(path)));
        let found = off_thread(move || {
            let each = folders.iter().map(|folder| beyond_undo(&snapshots, &folder.directory, &lifted));
            Ok(each.collect::<Result<Vec<_>, _>>()?.concat())
        });
        let found = found.await.map_err(unsaved)?;
        let name = |(path, why): &(PathBuf, String)| {
            format!("{:?} ({why})", path.strip_prefix(directory).unwrap_or(path))
        };
        let named = Vec::from_iter(found.iter().take(5).map(name));
        let named = named.join(", ") + if found.len() > named.len() { " and more" } else { "" };
        let remedy = "Free disk and --snapshot-budget make more room, and --unprotected PATH lets the agent change it all the same";
        if found.len() > MOST || (!found.is_empty() && self.sandboxes.backend() == Backend::None) {
            return Err(io::Error::other(format!(
                "no undo could bring back {named}, and it cannot be made read-only. {remedy}"
            )));
        }
        let notice = (!found.is_empty()).then(|| {
            Fault::sandbox(format_args!("no undo could bring back {named}, so it is read-only. {remedy}"))
        });
        Ok(Protection { paths: found.into_iter().map(|(path, _)| path).collect(), notice })
    }
}

/// Each path with the reason. A file that other projects share gets a copy of its own first, if it can.
fn beyond_undo(
    snapshots: &Snapshots,
    directory: &Directory,
    lifted: &[PathBuf],
) -> Result<Vec<(PathBuf, String)>, Error> {
    let root = &directory.path;
    let is_protected = |path: &PathBuf| !lifted.iter().any(|lifted| root.join(path).starts_with(lifted));
    let id = snapshots.take(directory, Look::Thorough)?;
    let mut large = snapshots.too_large(id)?;
    large.retain(|(path, _)| is_protected(path));
    let mut linked = snapshots.hard_links(id)?;
    linked.retain(|path| is_protected(path) && !large.iter().any(|(large, _)| path.starts_with(large)));
    let shared = unshare_files(root, &linked).map_err(|error| Error::Io(root.clone(), error))?;
    let large = large.into_iter().map(|(path, bytes)| (path, format!("{} MiB", bytes.div_ceil(1 << 20))));
    let shared =
        shared.into_iter().map(|(path, why)| (path, format!("a hard link that cannot be copied: {why}")));
    Ok(large.chain(shared).map(|(path, why)| (root.join(path), why)).collect())
}
