//! Lets a sandbox commit to the user's repository, but not change what git runs outside it.

pub(crate) mod state;
mod sweep;

use std::{
    collections::BTreeSet,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    process::{Command, Stdio},
    time::SystemTime,
};

use reinsman_git::{OWN_COMMONDIR, Repository, read_text};

use super::{
    doctor::find_program,
    view::{Source, View},
};
use crate::about;

/// Drop it when the sandbox has ended: it disarms what mounts could not prevent, and removes its placeholders.
pub(crate) struct Guard {
    began: SystemTime,
    /// What the sandbox can write to.
    trees: Vec<PathBuf>,
    /// The paths that are mounted read-only, so that any change to them is the user's.
    frozen: BTreeSet<PathBuf>,
    /// Nothing can be mounted on a link, so these are put back instead.
    links: Vec<(PathBuf, PathBuf)>,
    /// Each with a shared lock, because removing a mount point would unmount it in other sandboxes too.
    locks: Vec<(PathBuf, File, bool)>,
}

/// What stands in for a path that does not exist, so that there is something to mount on.
#[derive(Clone, Copy)]
enum Placeholder {
    None,
    Directory,
    File(&'static str),
}

struct Setting {
    file: PathBuf,
    key: String,
    value: String,
}

pub(super) fn guard(view: &mut View, home: &Path, gitconfig: &Path) -> io::Result<Guard> {
    let workspace = view.workdir.clone();
    let repository = Repository::open_to(&workspace);
    let settings = introduce(view, repository.as_ref(), gitconfig)?;
    let mut guard = Guard {
        began: SystemTime::now(),
        trees: vec![workspace.clone()],
        frozen: BTreeSet::new(),
        links: Vec::new(),
        locks: Vec::new(),
    };
    if let Some(repository) = &repository {
        guard.share(view, repository, &settings)?;
    }
    for Setting { file, key, value } in &settings {
        let path = value.strip_prefix("~/").map_or_else(|| value.into(), |rest| home.join(rest));
        guard.freeze(view, file, Placeholder::None)?;
        if key == "include.path" || key.starts_with("includeif.") {
            guard.freeze(view, &file.with_file_name("").join(path), Placeholder::File(""))?;
        } else if let ("core.hookspath", Some(repository)) = (&**key, &repository) {
            let hooks = repository.top.join(path);
            // Husky's hooks, in `.husky/_`, run their namesakes in `.husky`.
            guard.freeze_hooks(view, hooks.parent().filter(|_| hooks.ends_with("_")).unwrap_or(&hooks))?;
        }
    }
    Ok(guard)
}

/// For a copy of the user's directory: what its repository has outside that directory can only be read.
pub(super) fn show(view: &mut View, gitconfig: &Path) -> io::Result<()> {
    let repository = Repository::open_to(&view.workdir);
    introduce(view, repository.as_ref(), gitconfig)?;
    for dir in repository.iter().flat_map(|repository| [&repository.top, &repository.common]) {
        if !dir.starts_with(&view.workdir) {
            view.show(dir);
        }
    }
    Ok(())
}

/// Gives the sandbox the user's name and address, and returns all their settings.
fn introduce(view: &mut View, repository: Option<&Repository>, gitconfig: &Path) -> io::Result<Vec<Setting>> {
    let settings = settings(repository.map_or(&view.workdir, |repository| &repository.top));
    fs::write(gitconfig, identity(&settings))?;
    view.mount("/etc/gitconfig", Source::ReadOnly(gitconfig.into()));
    view.set("GIT_CONFIG_SYSTEM", "/etc/gitconfig");
    Ok(settings)
}

impl Guard {
    fn share(&mut self, view: &mut View, repository: &Repository, settings: &[Setting]) -> io::Result<()> {
        let Repository { top, gitdir, common } = repository;
        if *top != view.workdir {
            // Without the rest of the tree, git would take it for deleted.
            view.show(top);
        }
        if !common.starts_with(&view.workdir) {
            self.trees.push(common.clone());
        }
        view.mount(common, Source::Writable(common.clone()));
        if top.join(".git") != *gitdir {
            self.freeze(view, &top.join(".git"), Placeholder::None)?;
        }
        self.freeze(view, &common.join("config"), Placeholder::File(""))?;
        self.freeze_hooks(view, &common.join("hooks"))?;
        for others in ["modules", "worktrees"] {
            self.freeze(view, &common.join(others), Placeholder::None)?;
        }
        view.mount(gitdir, Source::Writable(gitdir.clone()));
        let setting = |key| settings.iter().any(|setting| setting.key == key);
        for dir in BTreeSet::from([common, gitdir]) {
            // With a `commondir`, git ignores these two settings. There the sweep must do.
            let bare = settings.iter().any(|setting| setting.key == "core.bare" && setting.value == "true");
            let commondir = if bare || setting("core.worktree") {
                Placeholder::None
            } else {
                Placeholder::File(OWN_COMMONDIR)
            };
            self.freeze(view, &dir.join("commondir"), commondir)?;
            let own_config =
                if setting("extensions.worktreeconfig") { Placeholder::File("") } else { Placeholder::None };
            self.freeze(view, &dir.join("config.worktree"), own_config)?;
        }
        self.freeze(view, &gitdir.join("gitdir"), Placeholder::None)
    }

    fn freeze_hooks(&mut self, view: &mut View, hooks: &Path) -> io::Result<()> {
        if hooks.canonicalize().is_ok_and(|real| real == view.workdir) {
            return Err(io::Error::other(
                "git runs hooks from the working directory itself; change `core.hooksPath`",
            ));
        }
        self.freeze(view, hooks, Placeholder::Directory)?;
        let links = fs::read_dir(hooks).into_iter().flatten().flatten().map(|hook| hook.path());
        links
            .filter(|hook| hook.is_symlink())
            .try_for_each(|hook| self.freeze(view, &hook, Placeholder::None))
    }

    /// Makes a path read-only and immovable, if the sandbox could otherwise write to it.
    fn freeze(&mut self, view: &mut View, path: &Path, placeholder: Placeholder) -> io::Result<()> {
        let writable = |path: &Path| matches!(view.mount_of(path), Some((inside, Source::Writable(host))) if inside == host);
        for link in path.ancestors().filter(|link| link.is_symlink() && writable(link)) {
            self.links.push((link.into(), fs::read_link(link)?));
        }
        let Some(real) = real_path(path).filter(|real| writable(real)) else { return Ok(()) };
        let missing = fs::symlink_metadata(&real).is_err();
        let made = match placeholder {
            _ if !missing => Ok(()),
            Placeholder::None => return Ok(()),
            Placeholder::Directory => fs::create_dir_all(&real),
            Placeholder::File(text) => {
                real.parent().map_or(Ok(()), fs::create_dir_all).and_then(|()| fs::write(&real, text))
            }
        };
        match made {
            // Then the sandbox cannot make it either.
            Err(error) if error.kind() == io::ErrorKind::ReadOnlyFilesystem => return Ok(()),
            made => made.map_err(about(&real))?,
        }
        if !real.is_file() && !real.is_dir() {
            return Ok(());
        }
        if !matches!(placeholder, Placeholder::None) {
            let file = File::open(&real).map_err(about(&real))?;
            let _ = file.try_lock_shared();
            let ours =
                missing || real.ends_with("commondir") && read_text(&real).as_deref() == Some(OWN_COMMONDIR);
            self.locks.push((real.clone(), file, ours));
        }
        view.pin(&real);
        view.show(&real);
        self.frozen.insert(real);
        Ok(())
    }
}

impl Drop for Guard {
    fn drop(&mut self) {
        sweep::run(self);
        for (path, file, ours) in &self.locks {
            let untouched = || read_text(path).is_some_and(|text| text.is_empty() || text == OWN_COMMONDIR);
            if *ours && file.try_lock().is_ok() {
                let _ = if untouched() { fs::remove_file(path) } else { fs::remove_dir(path) };
            }
        }
    }
}

/// All that git is configured with here. Listing it runs nothing that the configuration names.
fn settings(dir: &Path) -> Vec<Setting> {
    let listing = find_program("git", Some(dir)).and_then(|git| {
        let arguments = ["config", "--list", "--show-origin", "--null"];
        Command::new(git).args(arguments).current_dir(dir).stdin(Stdio::null()).output().ok()
    });
    let listing =
        listing.map(|output| String::from_utf8_lossy(&output.stdout).into_owned()).unwrap_or_default();
    let fields: Vec<_> = listing.split('\0').collect();
    let setting = |[origin, entry]: &[&str; 2]| {
        let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
        Setting {
            file: dir.join(origin.strip_prefix("file:").unwrap_or("/")),
            key: key.into(),
            value: value.into(),
        }
    };
    fields.as_chunks().0.iter().map(setting).collect()
}

fn identity(settings: &[Setting]) -> String {
    let line = |setting: &Setting| {
        let name = setting.key.strip_prefix("user.").filter(|name| matches!(*name, "name" | "email"))?;
        Some(format!(
            "{name} = \"{}\"\n",
            setting.value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', " ")
        ))
    };
    format!("[user]\n{}", settings.iter().filter_map(line).collect::<String>())
}

/// The canonical form of a path whose end may not exist.
fn real_path(path: &Path) -> Option<PathBuf> {
    path.canonicalize().ok().or_else(|| Some(real_path(path.parent()?)?.join(path.file_name()?)))
}
