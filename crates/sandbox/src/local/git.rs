//! Lets a sandbox work in the user's repository as they would, and tells the hand what to guard there.

pub(super) mod credentials;
mod secrets;
mod settings;
pub(crate) mod state;

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Component, Path, PathBuf},
    process::{Command, Stdio},
};

use reinsman_git::{Repository, pointee, read_text};
use reinsman_hand::{Checkout, GitGuard, way_to};

use self::settings::Settings;
use super::{
    doctor::find_program,
    view::{Source, View},
};
use crate::{Config, about, entries};

/// Shows the repository around the working directory. `dir` is the session's own.
pub(super) fn share(view: &mut View, home: &Path, dir: &Path) -> io::Result<GitGuard> {
    let repository = Repository::open_to(&view.workdir);
    let settings = introduce(view, repository.as_ref(), home, dir)?;
    let mut guard = GitGuard::default();
    if let Some(Repository { top, gitdir, common }) = &repository {
        guard.checkout = Some(Checkout {
            top: top.clone(),
            writable: view.workdir.clone(),
            git_directory: gitdir.clone(),
        });
        if !common.starts_with(&view.workdir) {
            view.mount(common, Source::Writable(common.clone()));
        }
    }
    freeze(&mut guard, repository.as_ref(), &settings, &view.workdir)?;
    Ok(guard)
}

/// Guards the repository of another directory that the sandbox can write to.
pub(super) fn share_added(guard: &mut GitGuard, directory: &Path, home: &Path) -> io::Result<()> {
    let repository = Repository::open_to(directory);
    let settings = Settings::read(repository.as_ref().map_or(directory, |repository| &repository.top), home);
    freeze(guard, repository.as_ref(), &settings, directory)
}

/// Adds all that names a program for the user's git to run in `writable`.
fn freeze(
    guard: &mut GitGuard,
    repository: Option<&Repository>,
    settings: &Settings,
    writable: &Path,
) -> io::Result<()> {
    let mut frozen = Vec::from_iter(settings.files());
    if let Some(Repository { top, gitdir, common }) = repository {
        frozen.extend(Some(top.join(".git")).filter(|pointer| pointer != gitdir));
        // For a push to it, git takes a relative path from the repository's own directory.
        for hooks in [common.join("hooks")]
            .into_iter()
            .chain([top, common].into_iter().flat_map(|it| settings.hooks(it)))
        {
            if hooks.canonicalize().is_ok_and(|real| writable.starts_with(real)) {
                return Err(io::Error::other(format!(
                    "git runs hooks from {} itself; change `core.hooksPath`",
                    writable.display()
                )));
            }
            frozen.extend(entries(&hooks).filter(|hook| hook.is_symlink()));
            frozen.push(hooks);
        }
        guard.kept.push(common.join("config"));
        // Git would prune those whose files the sandbox does not see.
        let is_visible = |dir: &PathBuf| pointee(&dir.join("gitdir")).is_some_and(|it| it.starts_with(top));
        guard.kept.extend(entries(&common.join("worktrees")).filter(|dir| !is_visible(dir)));
        // What is written to these is judged instead.
        frozen.retain(|file| ![common.join("config"), gitdir.join("config.worktree")].contains(file));
    }
    guard.read_by_git.extend(frozen.iter().flat_map(|path| way_to(path)));
    guard.tree_hooks = guard.tree_hooks.max(settings.tree_hooks(repository));
    Ok(())
}

/// Guards whatever of the user's the finished view lets the sandbox write to.
pub(super) fn guard(view: &mut View, config: &Config, mut guard: GitGuard) {
    let is_the_users =
        |(inside, source): (&Path, &Source)| matches!(source, Source::Writable(host) if host == inside);
    let trees = view.layout.iter().filter(|(inside, source)| is_the_users((inside, source)));
    guard.trees = trees.map(|(inside, _)| inside.clone()).collect();
    if guard.trees.is_empty() {
        return;
    }
    let settings = config.settings.iter().flat_map(|path| way_to(path));
    let frozen = BTreeSet::from_iter(settings.chain(guard.read_by_git.iter().cloned()));
    guard.frozen = frozen.into_iter().filter(|path| view.mount_of(path).is_some_and(is_the_users)).collect();
    // Elsewhere no checkout can fail half-way.
    guard.checkout = guard.checkout.filter(|Checkout { top, writable, .. }| {
        top != writable
            || guard.frozen.iter().any(|path| path.starts_with(top) && !path.starts_with(top.join(".git")))
    });
    if config.guards_git {
        // The hand does not see a change of mode, which would switch a hook off.
        for folder in guard.frozen.iter().filter(|path| !path.is_symlink() && path.is_dir()) {
            let is_hook = |file: &PathBuf| file.extension().is_none() && !file.is_symlink();
            entries(folder).filter(is_hook).for_each(|hook| view.show(&hook));
        }
        view.git_guard = Some(guard);
        return;
    }
    for path in guard.frozen.iter().chain(&guard.kept).filter(|path| !path.is_symlink() && path.exists()) {
        view.pin(path);
        view.show(path);
    }
}

/// For a copy of the user's directory: what its repository has outside that directory can only be read.
pub(super) fn show(view: &mut View, home: &Path, dir: &Path) -> io::Result<()> {
    let repository = Repository::open_to(&view.workdir);
    introduce(view, repository.as_ref(), home, dir)?;
    if let Some(Repository { common, .. }) = repository.filter(|it| !it.common.starts_with(&view.workdir)) {
        view.show(&common);
    }
    Ok(())
}

/// Gives the sandbox the user's harmless settings and all that their git reads, and returns all their settings.
fn introduce(
    view: &mut View,
    repository: Option<&Repository>,
    home: &Path,
    dir: &Path,
) -> io::Result<Settings> {
    let settings = Settings::read(repository.map_or(&view.workdir, |repository| &repository.top), home);
    let gitconfig = dir.join("gitconfig");
    fs::write(&gitconfig, settings.harmless()).map_err(about(&gitconfig))?;
    view.mount("/etc/gitconfig", Source::ReadOnly(gitconfig));
    view.set("GIT_CONFIG_SYSTEM", "/etc/gitconfig");
    view.inherit(&[
        "GIT_AUTHOR_NAME",
        "GIT_AUTHOR_EMAIL",
        "GIT_COMMITTER_NAME",
        "GIT_COMMITTER_EMAIL",
        "EMAIL",
    ]);
    let mut named = settings.named_paths();
    if let Some(Repository { top, common, .. }) = repository {
        named.extend(alternates(&common.join("objects"), 0));
        if *top != view.workdir {
            // Without the rest of the tree, git would take it for deleted.
            view.show(top);
            secrets::hide(view, top, dir)?;
        }
    }
    let ours = Vec::from_iter(
        repository.iter().flat_map(|it| [&it.top, &it.common]).chain([&view.workdir]).cloned(),
    );
    let is_ours = |path: &PathBuf| ours.iter().any(|tree| path.starts_with(tree));
    for path in named.iter().filter(|path| path.is_file() || path.is_dir()) {
        let way = way_to(path);
        // A link in the project may be one that an earlier sandbox aimed at a secret.
        if let Some(real) = way.last().filter(|real| !way.iter().any(is_ours) && !home.starts_with(real)) {
            view.show(real);
            if way.len() > 1 && !path.components().any(|part| part == Component::ParentDir) {
                view.show(path);
            }
        }
    }
    Ok(settings)
}

/// The other repositories' objects that this one borrows.
fn alternates(objects: &Path, depth: u32) -> Vec<PathBuf> {
    // Git goes no deeper either.
    let listed = read_text(&objects.join("info/alternates")).filter(|_| depth < 5).unwrap_or_default();
    let borrowed = listed.lines().map(|line| objects.join(line)).filter(|path| path.join("pack").is_dir());
    borrowed.flat_map(|path| alternates(&path, depth + 1).into_iter().chain([path])).collect()
}

/// What the user's git prints, if it succeeds. The command must be one that runs no program which the settings name.
fn git(dir: &Path, arguments: &[&str]) -> Option<Vec<u8>> {
    let run = |git| Command::new(git).args(arguments).current_dir(dir).stdin(Stdio::null()).output().ok();
    find_program("git", Some(dir)).and_then(run).filter(|it| it.status.success()).map(|it| it.stdout)
}
