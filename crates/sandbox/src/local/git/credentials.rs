//! A repository's own config may hold a token, as after a clone in CI. The sandbox then sees a copy without it.

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use reinsman_git::{Repository, read_text};
use reinsman_hand::real_path;

use super::{
    super::view::{Source, View},
    entries,
    settings::Settings,
};
use crate::about;

/// In the name of a setting that is a credential.
const SECRET_NAMES: [&str; 4] = ["extraheader", "password", "smtppass", "token"];

/// A URL's user of this length is a token.
const TOKEN_LENGTH: usize = 30;

/// Covers such files in the repositories of `directories`. `dir` is the session's own.
pub(crate) fn cover(view: &mut View, directories: &[PathBuf], home: &Path, dir: &Path) -> io::Result<()> {
    let repositories = directories.iter().filter_map(|directory| Repository::open_to(directory));
    let mut pending = Vec::from_iter(repositories.flat_map(|repository| configs(repository.common)));
    let mut known = BTreeSet::new();
    while let Some(config) = pending.pop() {
        if !(known.insert(config.clone()) && may_lead_to_one(&config) && is_in_sight(view, &config)) {
            continue;
        }
        let settings = Settings::of_file(&config, &view.workdir, home);
        pending.extend(settings.files().iter().map(|included| real_path(included)));
        let public = settings.written(without_secret);
        // What git could not read is not known to be harmless.
        if !public.is_empty() && public == settings.written(|key, value| Some((key.into(), value.into()))) {
            continue;
        }
        let copy = dir.join(format!("hand.config{}", known.len()));
        fs::write(&copy, public).map_err(about(&copy))?;
        match &mut view.git_guard {
            Some(guard) => {
                guard.covered.push(config.clone());
                let is_writable = guard.trees.iter().any(|tree| config.starts_with(tree));
                view.mount(config, if is_writable { Source::Writable(copy) } else { Source::ReadOnly(copy) });
            }
            None => view.mount(config, Source::ReadOnly(copy)),
        }
    }
    Ok(())
}

/// Whether the sandbox has this file, or a copy of it, with no link on the way.
fn is_in_sight(view: &View, file: &Path) -> bool {
    let Some((inside, Source::Writable(host) | Source::ReadOnly(host))) = view.mount_of(file) else {
        return false;
    };
    let seen = host.join(file.strip_prefix(inside).unwrap_or(file));
    seen.canonicalize().is_ok_and(|real| real == seen)
}

/// Those of a git directory, of its worktrees and of its submodules. They need not exist.
fn configs(common: PathBuf) -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), vec![common]);
    while let Some(folder) = pending.pop() {
        found.extend(["config", "config.worktree"].map(|name| folder.join(name)));
        // A submodule's name may have slashes.
        let below = if folder.join("HEAD").is_file() { &["modules", "worktrees"][..] } else { &[""] };
        let inner = below.iter().flat_map(|name| entries(&folder.join(name)));
        pending.extend(inner.filter(|path| path.symlink_metadata().is_ok_and(|it| it.is_dir())));
    }
    found
}

/// Saves running git for most repositories.
fn may_lead_to_one(config: &Path) -> bool {
    let text = read_text(config).unwrap_or_default().to_lowercase();
    SECRET_NAMES.iter().chain(&["include", "proxy"]).any(|name| text.contains(name))
        || text.lines().any(|line| without_password(line) != line)
}

fn without_secret(key: &str, value: &str) -> Option<(String, String)> {
    let name = key.rsplit('.').next().unwrap_or(key);
    let is_secret = SECRET_NAMES.iter().any(|secret| name.contains(secret))
        || name == "helper" && value.contains("password=")
        || name == "proxy" && value.contains('@');
    (!is_secret).then(|| (without_password(key), without_password(value)))
}

fn without_password(text: &str) -> String {
    let cut = || {
        let (scheme, rest) = text.split_once("://")?;
        let (user, _) = rest.split('/').next()?.rsplit_once('@')?;
        (user.contains(':') || user.len() >= TOKEN_LENGTH)
            .then(|| format!("{scheme}://{}", &rest[user.len() + 1..]))
    };
    cut().unwrap_or_else(|| text.into())
}
