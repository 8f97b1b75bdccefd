//! With a relative `core.hooksPath`, as Husky sets it, any folder can become a tree whose hooks git runs: a `.git`
//! file is enough. So wherever that path recurs, a hook can only be a copy of the user's.

use std::{
    fs,
    path::{Component, Path, PathBuf},
};

use reinsman_hand::TreeHooks;

use super::{
    rules::{Rules, fold_case, is_git_directory},
    settings,
};

const HOOKS: &str = "applypatch-msg commit-msg fsmonitor-watchman p4-changelist p4-post-changelist \
    p4-pre-submit p4-prepare-changelist post-applypatch post-checkout post-commit post-index-change post-merge \
    post-receive post-rewrite post-update pre-applypatch pre-auto-gc pre-commit pre-merge-commit pre-push pre-rebase \
    pre-receive prepare-commit-msg proc-receive push-to-checkout reference-transaction sendemail-validate update";

impl Rules {
    /// The user's hook that a file at this path would stand in for.
    pub(super) fn hook_copied_to(&self, path: &Path) -> Option<PathBuf> {
        let hooks = self.0.tree_hooks.iter().find(|it| ends_with(path.parent(), &it.below))?;
        let name = fold_case(path.file_name()?);
        let is_hook = HOOKS.split_whitespace().any(|hook| hook == name);
        (is_hook && self.is_the_users(path)).then(|| hooks.top.join(&hooks.below).join(name))
    }

    /// Whether this path would be a folder of hooks, or one on the way from a tree's top to that.
    pub(super) fn leads_to_hooks(&self, path: &Path) -> bool {
        let leads = |it: &TreeHooks| {
            it.below.ancestors().any(|way| way.file_name().is_some() && ends_with(Some(path), way))
        };
        self.0.tree_hooks.iter().any(leads) && self.is_the_users(path)
    }

    /// Whether a tree of this repository would have its hooks at a path that is not guarded.
    pub(super) fn has_other_tree_hooks(&self, git_directory: &Path) -> bool {
        let real = git_directory.canonicalize().unwrap_or_default();
        let repositories = real.ancestors().filter(|it| is_git_directory(it, "".as_ref()));
        let configs = repositories.flat_map(|it| fs::read(it.join("config")));
        let mut paths = configs.flat_map(|config| settings::hooks_path(&config));
        paths.any(|path| path.is_relative() && !self.0.tree_hooks.iter().any(|it| it.below == path))
    }
}

/// Compares only the names after the last `..`, in any case of letters.
fn ends_with(path: Option<&Path>, end: &Path) -> bool {
    let mut names = path.into_iter().flatten().rev();
    let end = end.components().rev().take_while(|part| matches!(part, Component::Normal(_)));
    end.into_iter().all(|part| names.next().is_some_and(|name| name.eq_ignore_ascii_case(part)))
}
