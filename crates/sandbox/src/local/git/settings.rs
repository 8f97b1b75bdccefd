//! The user's git settings, and those of them that a sandbox gets.

use std::{
    collections::BTreeSet,
    path::{Path, PathBuf},
};

use reinsman_git::Repository;
use reinsman_hand::TreeHooks;

use crate::config_home;

/// A section, and its keys in any subsection. They hold no credential, and need no terminal, key or network.
const HARMLESS: [(&str, &str); 24] = [
    ("am", "*"),
    ("apply", "*"),
    ("author", "*"),
    ("branch", "autosetupmerge autosetuprebase"),
    ("checkout", "defaultremote guess"),
    ("commit", "cleanup"),
    ("committer", "*"),
    (
        "core",
        "autocrlf eol safecrlf whitespace checkroundtripencoding commentchar quotepath abbrev compression bigfilethreshold \
         untrackedcache sharedrepository hookspath",
    ),
    ("diff", "algorithm renames renamelimit indentheuristic xfuncname binary"),
    ("feature", "*"),
    ("fetch", "prune prunetags recursesubmodules fsckobjects"),
    ("filter", "clean smudge process required"),
    ("gc", "auto pruneexpire reflogexpire reflogexpireunreachable worktreepruneexpire"),
    ("i18n", "*"),
    ("index", "*"),
    ("init", "defaultbranch defaultobjectformat defaultrefformat"),
    ("lfs", "fetchinclude fetchexclude concurrenttransfers"),
    ("merge", "conflictstyle ff renormalize renamelimit name driver recursive"),
    ("pull", "rebase ff"),
    ("push", "default autosetupremote followtags"),
    ("rebase", "*"),
    ("rerere", "*"),
    ("submodule", "recurse"),
    ("user", "name email"),
];

/// The files of rules that apply to every repository, and their names where no setting gives one.
const RULES: [(&str, &str); 2] =
    [("core.excludesfile", "git/ignore"), ("core.attributesfile", "git/attributes")];

pub(super) struct Settings {
    all: Vec<Setting>,
    home: PathBuf,
}

struct Setting {
    file: PathBuf,
    key: String,
    value: String,
}

impl Settings {
    pub(super) fn read(dir: &Path, home: &Path) -> Self {
        Self::list(dir, &["config"], home)
    }

    /// Without those of the files that it includes.
    pub(super) fn of_file(file: &Path, dir: &Path, home: &Path) -> Self {
        // With no repository, git has none to find fault with.
        Self::list(dir, &["--git-dir=/dev/null", "config", "--file", &file.to_string_lossy()], home)
    }

    fn list(dir: &Path, command: &[&str], home: &Path) -> Self {
        let listing =
            super::git(dir, &[command, &["--list", "--show-origin", "--null"]].concat()).unwrap_or_default();
        let listing = String::from_utf8_lossy(&listing);
        let fields = Vec::from_iter(listing.split('\0'));
        let setting = |[origin, entry]: &[&str; 2]| {
            let (key, value) = entry.split_once('\n').unwrap_or((entry, "true"));
            let file = origin.strip_prefix("file:").map(|file| dir.join(file)).unwrap_or_default();
            Setting { file, key: key.into(), value: value.into() }
        };
        Self { all: fields.as_chunks().0.iter().map(setting).collect(), home: home.into() }
    }

    /// The files that they come from, or would if those existed.
    pub(super) fn files(&self) -> BTreeSet<PathBuf> {
        let includes =
            self.all.iter().filter(|it| it.key == "include.path" || it.key.starts_with("includeif."));
        let included = includes.map(|it| it.file.with_file_name("").join(self.expand(&it.value)));
        let usual = [self.home.join(".gitconfig"), config_home(&self.home).join("git/config")];
        self.all
            .iter()
            .map(|it| it.file.clone())
            .chain(included)
            .chain(usual)
            .filter(|file| file.is_absolute())
            .collect()
    }

    pub(super) fn tree_hooks(&self, repository: Option<&Repository>) -> TreeHooks {
        let is_own = |file: &Path| {
            repository.is_some_and(|it| file.starts_with(&it.top) || file.starts_with(&it.common))
        };
        let relative =
            self.all.iter().filter(|it| it.key == "core.hookspath" && self.expand(&it.value).is_relative());
        let reach = relative.map(|it| if is_own(&it.file) { TreeHooks::TheUsers } else { TreeHooks::All });
        reach.max().unwrap_or_default()
    }

    fn hooks_path(&self) -> Option<PathBuf> {
        self.last("core.hookspath").map(|hooks| self.expand(hooks))
    }

    pub(super) fn hooks(&self, top: &Path) -> Option<PathBuf> {
        let hooks = top.join(self.hooks_path()?);
        // Husky's hooks, in `.husky/_`, run their namesakes in `.husky`.
        Some(hooks.parent().filter(|_| hooks.ends_with("_")).unwrap_or(&hooks).into())
    }

    /// The files and directories that the harmless settings name.
    pub(super) fn named_paths(&self) -> Vec<PathBuf> {
        self.rules()
            .map(|(_, path)| path)
            .chain(self.hooks_path())
            .filter(|path| path.is_absolute())
            .collect()
    }

    /// As a config file.
    pub(super) fn harmless(&self) -> String {
        let mut text = self.written(|key, value| {
            // An alias for a shell command could hold anything.
            let is_harmless = reinsman_hand::git_keys::is_listed(&HARMLESS, key)
                || key.starts_with("alias.") && !value.starts_with(['!', '-']);
            is_harmless.then(|| (key.into(), value.into()))
        });
        text.extend(
            self.rules()
                .map(|(key, path)| entry(key, &path.canonicalize().unwrap_or(path).to_string_lossy())),
        );
        text
    }

    /// As a config file, with the key and the value that `change` gives for each.
    pub(super) fn written(&self, change: impl Fn(&str, &str) -> Option<(String, String)>) -> String {
        let changed = self.all.iter().filter_map(|setting| change(&setting.key, &setting.value));
        changed.map(|(key, value)| entry(&key, &value)).collect()
    }

    fn rules(&self) -> impl Iterator<Item = (&str, PathBuf)> {
        let usual = config_home(&self.home);
        RULES.into_iter().map(move |(key, name)| {
            (key, self.last(key).map_or_else(|| usual.join(name), |it| self.expand(it)))
        })
    }

    fn last(&self, key: &str) -> Option<&str> {
        self.all.iter().rfind(|setting| setting.key == key).map(|setting| &*setting.value)
    }

    fn expand(&self, path: &str) -> PathBuf {
        path.strip_prefix("~/").map_or_else(|| path.into(), |rest| self.home.join(rest))
    }
}

fn entry(key: &str, value: &str) -> String {
    let quoted =
        |text: &str| format!("\"{}\"", text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"));
    let (start, name) = key.rsplit_once('.').unwrap_or_default();
    let header =
        start.split_once('.').map_or(start.into(), |(section, below)| format!("{section} {}", quoted(below)));
    format!("[{header}]\n\t{name} = {}\n", quoted(value))
}
