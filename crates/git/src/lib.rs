//! What git knows of a directory: where its repository is, what it tracks and what it ignores.
//!
//! Git itself is not run, since its settings can name programs. A sandbox may have written any of these files.

mod index;
mod rules;

use std::{
    env,
    ffi::OsStr,
    fs::File,
    io::Read,
    os::unix::{ffi::OsStrExt, fs::OpenOptionsExt},
    path::{Path, PathBuf},
};

use rustix::fs::OFlags;

pub use self::{
    index::{Index, Indexes, MAX_INDEX_BYTES},
    rules::{MAX_RULES_BYTES, OuterRules, Rules},
};

pub struct Repository {
    pub top: PathBuf,
    pub gitdir: PathBuf,
    /// Where the objects and the branches are, which worktrees share.
    pub common: PathBuf,
}

impl Repository {
    /// The one that git would use in `folder`.
    pub fn around(folder: &Path) -> Option<Self> {
        let top = folder.ancestors().find(|top| top.join(".git").exists())?.to_owned();
        let Some(gitdir) = pointee(&top.join(".git")) else {
            return Some(Self { gitdir: top.join(".git"), common: top.join(".git"), top });
        };
        let common = pointee(&gitdir.join("commondir")).unwrap_or_else(|| gitdir.clone());
        Some(Self { top, gitdir, common })
    }

    /// The same, if work in `folder` may change it. A repository of the whole home directory does not count.
    pub fn open_to(folder: &Path) -> Option<Self> {
        let home = env::home_dir().and_then(|home| home.canonicalize().ok()).unwrap_or_else(|| "/".into());
        Self::around(folder).filter(|found| !home.starts_with(&found.top) && found.is_genuine())
    }

    /// An earlier sandbox may have written a `.git` file, so what that names must be known to belong here.
    fn is_genuine(&self) -> bool {
        let Self { top, gitdir, common } = self;
        let entry = top.join(".git");
        if entry.is_dir() {
            return !entry.is_symlink() && entry.join("HEAD").exists();
        }
        if pointee(&gitdir.join("gitdir")).is_some_and(|back| back == entry) {
            return gitdir.parent() == Some(&common.join("worktrees"));
        }
        if common != gitdir {
            return false;
        }
        let config = read_text(&gitdir.join("config")).unwrap_or_default();
        if let Some(worktree) = config.lines().find_map(|line| line.trim().strip_prefix("worktree = ")) {
            return gitdir.join(worktree).canonicalize().is_ok_and(|worktree| worktree == *top);
        }
        // What `--separate-git-dir` writes, which no sandbox may.
        let is_separate = read(&entry, 4096).is_some_and(|text| {
            text.trim_ascii_end().strip_prefix(b"gitdir: ") == Some(gitdir.as_os_str().as_bytes())
        });
        let outer = || top.parent().and_then(Self::open_to);
        is_separate && !gitdir.ends_with(".git") && gitdir.join("HEAD").exists()
            || outer().is_some_and(|outer| gitdir.starts_with(outer.gitdir.join("modules")))
    }
}

/// Where a `.git`, `gitdir` or `commondir` file leads.
pub fn pointee(file: &Path) -> Option<PathBuf> {
    let text = read(file, 4096)?;
    let path = text.strip_prefix(b"gitdir: ").unwrap_or(&text).trim_ascii_end();
    file.parent()?.join(OsStr::from_bytes(path)).canonicalize().ok()
}

/// The start of one of git's small files.
pub fn read_text(path: &Path) -> Option<String> {
    String::from_utf8(read(path, 1 << 20)?).ok()
}

fn read(path: &Path, most: u64) -> Option<Vec<u8>> {
    // Opening a named pipe would otherwise wait for ever.
    let file =
        File::options().read(true).custom_flags(OFlags::NONBLOCK.bits().cast_signed()).open(path).ok()?;
    let mut bytes = Vec::new();
    file.metadata().ok()?.is_file().then(|| file.take(most).read_to_end(&mut bytes).ok())??;
    Some(bytes)
}
