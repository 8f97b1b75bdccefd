//! With a relative `core.hooksPath`, as Husky sets it, git runs hooks from the files of whichever tree it is used
//! in. A `.git` file makes any folder such a tree, so the sandbox may make none among the user's files.

use std::{
    fs,
    path::{Component, Path},
};

use reinsman_hand::TreeHooks;
use rustix::io::Result;

use super::{
    refuse,
    rules::{Rules, is_git_directory, is_named},
    settings,
};

pub(super) const WHY: &str =
    "`core.hooksPath` would have the user's git run hooks from that tree; make it under /tmp instead";

impl Rules {
    /// Whether a `.git` file that leads here would make such a tree.
    pub(super) fn brings_tree_hooks(&self, git_directory: &Path) -> bool {
        let config = |directory: &Path| fs::read(directory.join("config")).ok();
        let real = git_directory.canonicalize().unwrap_or_default();
        let nearest = real.ancestors().filter(|it| is_git_directory(it, "".as_ref())).find_map(config);
        let hooks = nearest.and_then(|config| settings::hooks_path(&config));
        // A move or a link could turn any other to the user's repository later.
        hooks.is_some_and(|hooks| hooks.is_relative())
            || self.guard.tree_hooks != TreeHooks::None && !is_of_submodule(git_directory)
    }

    /// For anything that is about to get this name.
    pub(super) fn check_new_tree(&self, path: &Path) -> Result<()> {
        let is_refused =
            self.guard.tree_hooks == TreeHooks::All && is_named(path, ".git") && self.is_the_users(path);
        if is_refused { refuse(path, WHY) } else { Ok(()) }
    }
}

fn is_of_submodule(git_directory: &Path) -> bool {
    let below = git_directory.components().rev().take_while(|part| matches!(part, Component::Normal(_)));
    let names = Vec::from_iter(below.map(Component::as_os_str));
    names.windows(3).any(|names| names[1] == "modules" && names[2] == ".git")
}
