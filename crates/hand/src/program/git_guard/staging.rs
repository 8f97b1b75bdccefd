//! The user's git restores files from the index, so other content may not be staged for a hook or a setting.

use std::{
    cell::RefCell,
    collections::{HashMap, HashSet},
    ffi::OsStr,
    fs,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use reinsman_hand::{TreeHooks, way_to};

use super::{
    content::{self, read_at},
    index::{self, Staged},
    rules::{Rules, is_named},
    settings,
};

const LINK: u32 = 0o120_000;
const SUBMODULE: u32 = 0o160_000;

/// What each git directory's index has held for frozen paths, so that staging the user's own edit can be taken back.
#[derive(Default)]
pub(super) struct StagedBefore(RefCell<HashMap<PathBuf, HashSet<Staged>>>);

impl Rules {
    /// Why the index at `path` may not become `new`.
    pub(super) fn objection_to_index(&self, path: &Path, new: &[u8]) -> Option<String> {
        let git_directory = path.parent()?;
        let top = self.tree_of(git_directory);
        if top.is_none() && self.guard.kept.iter().any(|kept| kept == git_directory) {
            return Some("it belongs to another of the user's worktrees".into());
        }
        let top = top.unwrap_or_default();
        let frozen = self.frozen_below(&top);
        let is_frozen = |name: &[u8]| match name {
            [] => self.guard.tree_hooks != TreeHooks::None && !frozen.is_empty(),
            name => frozen.iter().any(|path| overlap(name, path.as_os_str().as_bytes())),
        };
        let Some(staged) = index::entries(new, &is_frozen) else {
            return Some("git would act on it outside the sandbox".into());
        };
        let mut all = self.staged.0.borrow_mut();
        let before = all.entry(git_directory.into()).or_default();
        if !staged.iter().all(|entry| before.contains(entry)) {
            before
                .extend(index::entries(&read_at(path).unwrap_or_default(), &is_frozen).into_iter().flatten());
        }
        let was_submodule =
            |entry: &Staged| before.iter().any(|it| it.mode == SUBMODULE && it.path == entry.path);
        let other = staged.iter().find(|entry| {
            !(before.contains(entry)
                || entry.mode == SUBMODULE && was_submodule(entry)
                || is_as_in(&top, entry))
        })?;
        Some(match String::from_utf8_lossy(&other.path) {
            name if name.is_empty() => {
                "a split index can hide hooks; use `git -c core.splitIndex=false`".into()
            }
            name => format!(
                "only the user may stage that for {name}. Leave that path out, or use `git reset --soft`"
            ),
        })
    }

    /// The top of the user's files that a git directory's index is for.
    fn tree_of(&self, git_directory: &Path) -> Option<PathBuf> {
        let checkout = self.guard.checkout.as_ref().filter(|it| it.git_directory == git_directory);
        let linked = || {
            let file = git_directory.join("gitdir");
            Some(content::pointee(&file, &read_at(&file)?).parent()?.to_owned())
        };
        let named =
            || Some(git_directory.join(settings::worktree(&read_at(&git_directory.join("config"))?)?));
        match checkout {
            Some(checkout) => Some(checkout.top.clone()),
            None if is_named(git_directory, ".git") => git_directory.parent().map(Path::to_owned),
            None => way_to(&linked().or_else(named)?).pop(),
        }
        .filter(|top| checkout.is_some() || self.is_the_users(top))
    }

    /// As paths from `top`, and without those that no index can hold.
    fn frozen_below(&self, top: &Path) -> Vec<PathBuf> {
        if !top.is_absolute() {
            return Vec::new();
        }
        let inner = self.inner.frozen(top);
        let below = self.guard.read_by_git.iter().chain(&*inner).flat_map(|it| it.strip_prefix(top));
        below.filter(|path| !path.starts_with(".git")).map(Path::to_owned).collect()
    }
}

/// Whether one path is the other or lies below it. Some file systems ignore case.
fn overlap(one: &[u8], other: &[u8]) -> bool {
    let shared = one.len().min(other.len());
    one[..shared].eq_ignore_ascii_case(&other[..shared])
        && one.get(shared).or(other.get(shared)).is_none_or(|next| *next == b'/')
}

/// Whether it is what the user has in that file now, or nothing, as after `git add -N`.
fn is_as_in(top: &Path, Staged { path, mode, id }: &Staged) -> bool {
    let is = |content: &[u8]| {
        let mut hasher = sha1_smol::Sha1::from(format!("blob {}\0", content.len()));
        hasher.update(content);
        hasher.digest().bytes() == **id
    };
    let file = top.join(OsStr::from_bytes(path));
    if *mode == LINK {
        return fs::read_link(file).is_ok_and(|target| is(target.as_os_str().as_bytes()) || is(b""));
    }
    read_at(&file).is_some_and(|content| {
        is(&content) || is(b"") || is(String::from_utf8_lossy(&content).replace("\r\n", "\n").as_bytes())
    })
}
