//! Which paths are guarded: those that the user's git takes programs from, in any directory that it would take for a
//! repository's. That includes the sandbox's own, since a `.git` file can point there.

use std::{
    ffi::OsStr,
    fs, io,
    path::{Path, PathBuf},
};

use reinsman_hand::GitGuard;
use rustix::io::{Errno, Result};

use super::{errno, inner::InnerRepositories, refuse, staging::StagedBefore};

/// What a hook that must not run is called instead.
pub(super) const DISABLED: &str = "disabled";

const FILES: [(&str, Kind); 7] = [
    ("config", Kind::Config),
    ("config.worktree", Kind::Config),
    ("commondir", Kind::CommonDirectory),
    ("objects/info/alternates", Kind::Alternates),
    ("rebase-merge/git-rebase-todo", Kind::Todo),
    ("rebase-merge/strategy", Kind::Strategy),
    ("sequencer/opts", Kind::Strategy),
];

/// The names whose coming can make a directory a repository's.
const MARKS: [&str; 5] = ["HEAD", "objects", "refs", "commondir", "worktrees"];

#[derive(Default)]
pub(super) struct Rules {
    pub(super) guard: GitGuard,
    pub(super) inner: InnerRepositories,
    pub(super) staged: StagedBefore,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    Config,
    Hook,
    Index,
    /// It says whose config and hooks apply.
    CommonDirectory,
    /// The steps of an unfinished rebase.
    Todo,
    /// It names the program that merges.
    Strategy,
    /// A `.git` file. With the next, it decides what a later sandbox is shown.
    Pointer,
    Alternates,
    /// Git writes this, and then renames it to one of the others.
    Lock,
}

impl Rules {
    /// What a file at this path would be to git.
    pub(super) fn kind(&self, path: &Path) -> Option<Kind> {
        let folded = fold_case(path.as_os_str());
        let starts = folded.rmatch_indices('/').map(|(slash, _)| &folded[slash + 1..]);
        let kind = starts.zip(path.ancestors()).find_map(|(below, top)| {
            let kind = kind_within(below)?;
            is_git_directory(top.parent()?, top.file_name()?).then_some(kind)
        });
        let kind = kind.or_else(|| folded.ends_with("/.git").then_some(Kind::Pointer));
        kind.filter(|kind| !matches!(kind, Kind::Pointer | Kind::Alternates) || self.is_the_users(path))
    }

    /// Whether no rule has a say in making this path, with the directories on its way.
    pub(super) fn leave_alone(&self, path: &Path) -> bool {
        let is_ordinary = |part: &Path| completed_by(part).is_none() && (part == path || !part.is_symlink());
        path.ancestors().all(is_ordinary)
            && !(is_inside_git_directory(path) || self.is_frozen(path) || self.kind(path).is_some())
    }

    /// So is what lies above, where a link or a rename could redirect the rest.
    pub(super) fn is_frozen(&self, path: &Path) -> bool {
        let overlaps = |frozen: &PathBuf| path.starts_with(frozen) || frozen.starts_with(path);
        let mut inner = path.ancestors().take_while(|top| self.is_the_users(top));
        self.guard.frozen.iter().any(overlaps) || inner.any(|top| self.inner.frozen(top).iter().any(overlaps))
    }

    /// Husky writes these anew at each `npm install`, which fails if it cannot. So that only seems to succeed.
    pub(super) fn is_regenerated(&self, path: &Path) -> bool {
        path.parent().is_some_and(|folder| folder.ends_with(".husky/_")) && self.is_frozen(path)
    }

    pub(super) fn is_the_users(&self, path: &Path) -> bool {
        self.guard.trees.iter().any(|tree| path.starts_with(tree))
    }

    /// For making or replacing anything but an empty directory.
    pub(super) fn check_change(&self, path: &Path) -> Result<()> {
        if path.as_os_str().is_empty() {
            return Err(Errno::NAMETOOLONG);
        }
        match self.is_frozen(path) {
            true => refuse(
                path,
                "hooks or settings are read from there outside the sandbox, so only the user may change it",
            ),
            false => Ok(()),
        }
    }

    pub(super) fn check_removal(&self, path: &Path) -> Result<()> {
        if path.as_os_str().is_empty() {
            return Ok(());
        }
        let is_temporary = path.extension().is_some_and(|end| end == "lock" || end == "new");
        if !is_temporary
            && self.guard.kept.iter().any(|kept| path.starts_with(kept) || kept.starts_with(path))
        {
            return refuse(path, "it holds the user's settings, or belongs to another of their worktrees");
        }
        self.check_change(path)
    }

    /// A directory that moves must bring nothing unchecked into a repository's own.
    pub(super) fn check_move(&self, from: &Path, to: &Path) -> Result<()> {
        let is_worktree = |dir: &Path| exists(&dir.join("commondir")) && is_git_directory(dir, "".as_ref());
        let holds_worktrees = is_named(from, "worktrees")
            && fs::read_dir(from).map_err(errno)?.flatten().any(|entry| is_worktree(&entry.path()));
        if is_worktree(from) || holds_worktrees {
            return refuse(from, "it would then take its settings from elsewhere; use `git worktree move`");
        }
        self.inner.forget(to);
        if !is_inside_git_directory(to) {
            return Ok(());
        }
        for below in files_in(from)? {
            if self.kind(&to.join(&below)).is_some() {
                return refuse(
                    &to.join(below),
                    "git would act on it outside the sandbox; write it in its place",
                );
            }
        }
        Ok(())
    }
}

/// What the file at this relative path, in lower case, is to a repository.
pub(super) fn kind_within(below: &str) -> Option<Kind> {
    if let Some(hook) = below.strip_prefix("hooks").filter(|rest| rest.is_empty() || rest.starts_with('/')) {
        let is_inert = hook
            .rsplit_once('.')
            .is_some_and(|(name, end)| name.rfind('/') == Some(0) && ["sample", DISABLED].contains(&end));
        return (!is_inert).then_some(Kind::Hook);
    }
    if below == "index" || below.starts_with("sharedindex.") {
        return Some(Kind::Index);
    }
    let locked = below.strip_suffix(".lock");
    let (_, kind) = FILES.iter().find(|(file, _)| *file == locked.unwrap_or(below))?;
    Some(if locked.is_some() { Kind::Lock } else { *kind })
}

/// The directory that becomes a repository's once this path exists.
pub(super) fn completed_by(path: &Path) -> Option<&Path> {
    let (directory, name) = path.parent().zip(path.file_name())?;
    let completes = MARKS.iter().any(|mark| is_named(path, mark))
        && is_git_directory(directory, name)
        && !is_git_directory(directory, "".as_ref());
    completes.then_some(directory)
}

/// Whether git would use it, once it has an entry `coming`. One named `.git` counts, for `git init` would complete it.
pub(super) fn is_git_directory(directory: &Path, coming: &OsStr) -> bool {
    let has = |name: &str| is_named(coming.as_ref(), name) || exists(&directory.join(name));
    let has_history = || has("objects") && has("refs");
    // A worktree needs no `HEAD` in the directory that it shares.
    is_named(directory, ".git")
        || has("commondir") && has("HEAD")
        || has_history() && (has("HEAD") || has("worktrees"))
}

pub(super) fn is_inside_git_directory(path: &Path) -> bool {
    path.ancestors()
        .filter_map(|part| part.parent().zip(part.file_name()))
        .any(|(up, name)| is_git_directory(up, name))
}

pub(super) fn refuse_link<T>(path: &Path) -> Result<T> {
    refuse(path, "the user's git would write through a link in its own directory")
}

/// The relative paths of all but directories, in one that is to be git's own. A link among them is refused.
pub(super) fn files_in(directory: &Path) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    let mut pending = vec![PathBuf::new()];
    while let Some(below) = pending.pop() {
        for entry in fs::read_dir(directory.join(&below)).map_err(errno)? {
            let entry = entry.map_err(errno)?;
            match entry.file_type().map_err(errno)? {
                kind if kind.is_symlink() => return refuse_link(&entry.path()),
                kind if kind.is_dir() => pending.push(below.join(entry.file_name())),
                _ => files.push(below.join(entry.file_name())),
            }
        }
    }
    Ok(files)
}

pub(super) fn is_named(path: &Path, name: &str) -> bool {
    path.file_name().is_some_and(|own| own.eq_ignore_ascii_case(name))
}

/// Some file systems ignore case.
pub(super) fn fold_case(path: &OsStr) -> String {
    path.to_string_lossy().to_lowercase()
}

/// What cannot be looked at may be there.
fn exists(path: &Path) -> bool {
    use io::ErrorKind::{NotADirectory, NotFound};
    !fs::symlink_metadata(path).is_err_and(|error| matches!(error.kind(), NotFound | NotADirectory))
}
