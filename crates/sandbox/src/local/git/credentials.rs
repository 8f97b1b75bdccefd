//! A repository's own config may hold a token, as after a clone in CI. The sandbox then sees a copy without it.

use std::{
    fs, io,
    path::{Path, PathBuf},
};

use reinsman_git::{Repository, read_text};

use super::{
    super::view::{Source, View},
    entries,
    settings::Settings,
};
use crate::about;

/// In the name of a setting that is a credential, or a command that gives one.
const SECRET_NAMES: [&str; 5] = ["extraheader", "helper", "password", "smtppass", "token"];

/// A URL's user of this length is a token.
const TOKEN_LENGTH: usize = 30;

/// Covers such files in the repositories of `directories`. `dir` is the session's own.
pub(crate) fn cover(view: &mut View, directories: &[PathBuf], home: &Path, dir: &Path) -> io::Result<()> {
    let repositories = directories.iter().filter_map(|directory| Repository::open_to(directory));
    let configs = repositories.flat_map(|repository| configs(repository.common));
    for (index, config) in configs.filter(|config| may_hold_one(config)).enumerate() {
        let Some((inside, Source::Writable(host) | Source::ReadOnly(host))) = view.mount_of(&config) else {
            continue;
        };
        let seen = host.join(config.strip_prefix(inside).unwrap_or(&config));
        let settings = Settings::of_file(&config, home);
        let public = settings.written(|key, value| {
            let name = key.rsplit('.').next().unwrap_or(key);
            let is_secret = SECRET_NAMES.iter().any(|secret| name.contains(secret))
                && (name != "helper" || value.starts_with('!'));
            (!is_secret).then(|| (without_password(key), without_password(value)))
        });
        let whole = settings.written(|key, value| Some((key.into(), value.into())));
        if public == whole || !seen.canonicalize().is_ok_and(|real| real == seen) {
            continue;
        }
        let copy = dir.join(format!("hand.config{index}"));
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

/// That of a git directory, and those of its submodules.
fn configs(common: PathBuf) -> Vec<PathBuf> {
    let (mut found, mut pending) = (Vec::new(), vec![common]);
    while let Some(folder) = pending.pop() {
        let config = folder.join("config");
        // A submodule's name may have slashes.
        let below = if config.is_file() { folder.join("modules") } else { folder };
        found.extend(config.is_file().then_some(config));
        pending.extend(entries(&below).filter(|path| path.symlink_metadata().is_ok_and(|it| it.is_dir())));
    }
    found
}

/// Saves running git for most repositories.
fn may_hold_one(config: &Path) -> bool {
    let text = read_text(config).unwrap_or_default().to_lowercase();
    SECRET_NAMES.iter().any(|name| text.contains(name))
        || text.lines().any(|line| without_password(line) != line)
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
