//! Disarms repositories that a sandbox made or changed where no mount protected them. Nothing is deleted:
//! what could run a program gets `.quarantined-1` added to its name.

use std::{
    fs, io,
    os::unix::fs::{MetadataExt, symlink},
    path::{Path, PathBuf},
    time::{Duration, UNIX_EPOCH},
};

use reinsman_git::{OWN_COMMONDIR, pointee, read_text};

use super::Guard;

/// Settings that run nothing.
const HARMLESS: [(&str, &[&str]); 6] = [
    (
        "core",
        &[
            "repositoryformatversion",
            "filemode",
            "bare",
            "logallrefupdates",
            "ignorecase",
            "symlinks",
            "autocrlf",
        ],
    ),
    ("extensions", &["objectformat", "refstorage"]),
    ("user", &["name", "email"]),
    ("remote", &["url", "fetch", "mirror", "tagopt", "promisor", "partialclonefilter"]),
    ("branch", &["remote", "merge"]),
    ("submodule", &["url", "active"]),
];

/// File times come from a coarser clock.
const SLACK: Duration = Duration::from_millis(10);

pub(super) fn run(guard: &Guard) {
    let mut pending = guard.trees.clone();
    while let Some(dir) = pending.pop() {
        for entry in fs::read_dir(&dir).into_iter().flatten().flatten() {
            let is_dir = entry.file_type().is_ok_and(|kind| kind.is_dir());
            if is_dir {
                pending.push(entry.path());
            } else if entry.file_name() == ".git" {
                guard.check_pointer(&entry.path());
            } else if entry.file_name() == "HEAD"
                && (dir.join("objects").exists() || dir.join("commondir").exists())
            {
                guard.disarm(&dir);
            }
        }
    }
    for (link, target) in &guard.links {
        if fs::read_link(link).ok().as_ref() != Some(target) {
            quarantine(link);
            report(link, symlink(target, link));
        }
    }
}

impl Guard {
    fn disarm(&self, gitdir: &Path) {
        let commondir = gitdir.join("commondir");
        let of_worktree = gitdir.parent().is_some_and(|up| up.ends_with("worktrees"))
            && pointee(&commondir).as_deref() == gitdir.ancestors().nth(2)
            && gitdir.join("../../HEAD").is_file();
        if self.is_changed(&commondir)
            && !of_worktree
            && read_text(&commondir).as_deref() != Some(OWN_COMMONDIR)
        {
            quarantine(&commondir);
        }
        for config in ["config", "config.worktree"].map(|name| gitdir.join(name)) {
            let text = read_text(&config).filter(|_| !config.is_symlink());
            let kept = harmless_part(text.as_deref().unwrap_or_default());
            if self.is_changed(&config) && text.as_ref() != Some(&kept) && quarantine(&config) {
                report(&config, fs::write(&config, kept));
            }
        }
        let hooks = gitdir.join("hooks");
        if hooks.is_symlink() {
            if self.is_changed(&hooks) {
                quarantine(&hooks);
            }
            return;
        }
        let all: Vec<_> =
            fs::read_dir(&hooks).into_iter().flatten().flatten().map(|hook| hook.path()).collect();
        // No hook that git runs has a dot in its name.
        for hook in all.iter().filter(|hook| hook.extension().is_none() && self.is_changed(hook)) {
            quarantine(hook);
        }
    }

    /// A `.git` file or link may lead only to a repository that this sweep visits.
    fn check_pointer(&self, pointer: &Path) {
        let target = if pointer.is_dir() { pointer.canonicalize().ok() } else { pointee(pointer) };
        let leaves = |target: PathBuf| !self.trees.iter().any(|tree| target.starts_with(tree));
        if self.is_changed(pointer) && target.is_some_and(leaves) {
            quarantine(pointer);
        }
    }

    fn is_changed(&self, path: &Path) -> bool {
        let Ok(metadata) = fs::symlink_metadata(path) else { return false };
        let changed =
            UNIX_EPOCH + Duration::new(metadata.ctime().max(0) as u64, metadata.ctime_nsec() as u32);
        changed + SLACK >= self.began && !path.ancestors().any(|above| self.frozen.contains(above))
    }
}

/// Keeps only lines in the plain form that git itself writes.
fn harmless_part(config: &str) -> String {
    let mut keys: &[&str] = &[];
    let mut keep = |line: &str| {
        if line.contains('\\') {
            return false;
        }
        let Some(header) = line.strip_prefix('[').and_then(|line| line.strip_suffix(']')) else {
            return line.split_once('=').is_some_and(|(key, _)| keys.contains(&&*key.trim().to_lowercase()));
        };
        let section = header.split_once(" \"").map_or(header, |(section, _)| section);
        let known = HARMLESS.iter().find(|(name, _)| *name == section && !header.contains(']'));
        keys = known.map_or(&[], |(_, keys)| keys);
        known.is_some()
    };
    config.split_inclusive('\n').filter(|line| keep(line.trim())).collect()
}

fn quarantine(path: &Path) -> bool {
    let names = (1..).map(|count| path.with_added_extension(format!("quarantined-{count}")));
    let Some(aside) = names.take(1 << 20).find(|name| fs::symlink_metadata(name).is_err()) else {
        return false;
    };
    // The sandbox may have made the directory read-only.
    let moved = fs::rename(path, &aside).or_else(|error| {
        let dir = path.parent().ok_or(error)?;
        fs::set_permissions(
            dir,
            std::os::unix::fs::PermissionsExt::from_mode(dir.metadata()?.mode() | 0o700),
        )?;
        fs::rename(path, &aside)
    });
    if moved.is_ok() {
        tracing::warn!(?aside, "sandbox: set aside something that git would have run outside it");
    }
    report(path, moved)
}

fn report(path: &Path, outcome: io::Result<()>) -> bool {
    outcome
        .inspect_err(|error| tracing::warn!(?path, %error, "sandbox: check this before running git there"))
        .is_ok()
}
