//! Git's config files: which settings run nothing, and reading a file exactly as git does.

use std::{
    ops::Range,
    path::{Path, PathBuf},
};

use super::content::Verdict;

/// A section, and its keys in any subsection. A star stands for all keys.
const HARMLESS: [(&str, &str); 32] = [
    ("advice", "*"),
    ("blame", "ignorerevsfile"),
    (
        "branch",
        "remote merge rebase pushremote description autosetupmerge autosetuprebase sort gh-merge-base",
    ),
    ("checkout", "defaultremote"),
    ("color", "*"),
    ("commit", "gpgsign cleanup verbose"),
    (
        "core",
        "repositoryformatversion filemode bare logallrefupdates ignorecase symlinks autocrlf eol safecrlf whitespace \
         precomposeunicode quotepath longpaths sparsecheckout sparsecheckoutcone untrackedcache compression abbrev \
         sharedrepository commitgraph preloadindex",
    ),
    ("diff", "algorithm renames renamelimit"),
    ("extensions", "objectformat refstorage worktreeconfig partialclone relativeworktrees"),
    ("feature", "*"),
    ("fetch", "prune recursesubmodules"),
    ("gc", "auto autodetach"),
    ("http", "postbuffer"),
    ("index", "sparse version"),
    ("init", "defaultbranch"),
    ("lfs", "repositoryformatversion url access locksverify fetchinclude fetchexclude maxretries"),
    ("log", "showsignature date follow"),
    ("maintenance", "auto"),
    ("merge", "conflictstyle ff renamelimit"),
    ("pack", "*"),
    ("protocol", "version"),
    ("pull", "rebase ff"),
    ("push", "default autosetupremote followtags"),
    ("rebase", "autostash autosquash updaterefs"),
    ("receive", "denycurrentbranch denynonfastforwards"),
    (
        "remote",
        "url pushurl fetch push mirror tagopt promisor partialclonefilter prune pushdefault gh-resolved",
    ),
    ("rerere", "enabled"),
    ("status", "short branch showuntrackedfiles"),
    ("submodule", "ignore url active branch update shallow recurse"),
    ("tag", "gpgsign sort forcesignannotated"),
    ("uploadpack", "allowfilter allowanysha1inwant"),
    ("user", "name email useconfigonly"),
];

/// What `git lfs install --local` sets.
const LFS_FILTER: [&str; 4] =
    ["git-lfs clean -- %f", "git-lfs smudge -- %f", "git-lfs filter-process", "true"];

/// It could aim the user's checkout at any directory. Submodules, for which git sets it, work without.
const WORKTREE: &str = "core.worktree";

struct Setting {
    /// Such as `remote.origin.url`.
    key: String,
    value: Vec<u8>,
    span: Range<usize>,
}

pub(super) fn judge(old: &[u8], new: &[u8]) -> Verdict {
    let refusal = |why: String| Verdict { allowed: None, objection: Some(why) };
    let Some(wanted) = parse(new) else { return refusal("git could not read that as a config file".into()) };
    let mut theirs = parse(old).unwrap_or_default();
    let is_bare =
        |all: &[Setting]| all.iter().rfind(|it| it.key == "core.bare").is_some_and(|it| it.value == b"true");
    let was_bare = is_bare(&theirs);
    theirs.retain(|setting| !setting.is_harmless(was_bare));
    let is_bare = is_bare(&wanted);
    let mut allowed = new.to_vec();
    let mut objection = None;
    for setting in wanted.iter().rev().filter(|setting| !setting.is_harmless(is_bare)) {
        match theirs.iter().rposition(|old| (&old.key, &old.value) == (&setting.key, &setting.value)) {
            Some(same) => drop(theirs.remove(same)),
            None => {
                allowed.splice(setting.span.clone(), *b"\n");
                objection = (setting.key != WORKTREE).then_some(&setting.key).or(objection);
            }
        }
    }
    // Those go when their remote, branch or submodule does.
    let may_go = |key: &str| {
        key == WORKTREE || ["remote.", "branch.", "submodule."].iter().any(|it| key.starts_with(it))
    };
    if let Some(Setting { key, .. }) = theirs.iter().find(|setting| !may_go(&setting.key)) {
        return refusal(format!("`{key}` is the user's to change"));
    }
    let objection = objection.map(|key| {
        format!("`{key}` is not known to be safe for the user's git. Set it for the sandbox alone, with `git config --global`")
    });
    Verdict { allowed: Some(allowed), objection }
}

pub(super) fn hooks_path(config: &[u8]) -> Option<PathBuf> {
    path(config, "core.hookspath")
}

pub(super) fn worktree(config: &[u8]) -> Option<PathBuf> {
    path(config, WORKTREE)
}

fn path(config: &[u8], key: &str) -> Option<PathBuf> {
    let setting = parse(config)?.into_iter().rfind(|setting| setting.key == key)?;
    String::from_utf8(setting.value).ok().map(PathBuf::from)
}

/// The hooks and the included files that a repository's config names.
pub(super) fn named_paths(config: &[u8], top: &Path, git_directory: &Path) -> Vec<PathBuf> {
    let path = |Setting { key, value, .. }: Setting| {
        let value = String::from_utf8(value).ok()?;
        match &*key {
            // Husky's hooks run their namesakes one level up.
            "core.hookspath" => Some(top.join(value.strip_suffix("/_").unwrap_or(&value))),
            _ => (key == "include.path" || key.starts_with("includeif.")).then(|| git_directory.join(value)),
        }
    };
    parse(config).unwrap_or_default().into_iter().filter_map(path).collect()
}

impl Setting {
    fn is_harmless(&self, is_bare: bool) -> bool {
        let value = String::from_utf8_lossy(&self.value);
        let (section, _) = self.key.split_once('.').unwrap_or_default();
        let (_, name) = self.key.rsplit_once('.').unwrap_or_default();
        // Such an address names a helper, and such a way to update is a command.
        let is_scheme = |text: &str| text.chars().all(|it| it.is_ascii_alphanumeric() || "+.-".contains(it));
        let runs =
            value.split_once("::").is_some_and(|(start, _)| is_scheme(start)) || value.starts_with('!');
        // The user's next plain push would erase what is on the remote.
        let destroys = section == "remote"
            && (name == "mirror" && !is_bare || name == "push" && value.starts_with(['+', ':']));
        reinsman_hand::git_keys::is_listed(&HARMLESS, &self.key) && !runs && !destroys
            || self.key == "core.fsmonitor" && value == "false"
            || self.key.starts_with("filter.lfs.") && LFS_FILTER.contains(&&*value)
    }
}

/// `None` for what git would refuse, or might read in another way.
fn parse(text: &[u8]) -> Option<Vec<Setting>> {
    if text.contains(&0) {
        return None;
    }
    let mut reader = Reader { text, at: if text.starts_with("\u{feff}".as_bytes()) { 3 } else { 0 } };
    let mut section = String::new();
    let mut settings = Vec::new();
    while reader.at < text.len() {
        let start = reader.at;
        match reader.next() {
            b' ' | b'\t' | b'\r' | b'\n' => {}
            b'#' | b';' => while reader.next() != b'\n' {},
            b'[' => section = reader.section()?,
            first if first.is_ascii_alphabetic() => {
                reader.at = start;
                let (name, value) = reader.entry()?;
                settings.push(Setting { key: format!("{section}.{name}"), value, span: start..reader.at });
            }
            _ => return None,
        }
    }
    Some(settings)
}

struct Reader<'a> {
    text: &'a [u8],
    at: usize,
}

impl Reader<'_> {
    /// The end of the text reads as the end of a line.
    fn next(&mut self) -> u8 {
        let (byte, length) = match self.text[self.at..] {
            [] => (b'\n', 0),
            [b'\r', b'\n', ..] => (b'\n', 2),
            [byte, ..] => (byte, 1),
        };
        self.at += length;
        byte
    }

    /// A name in lower case, and the first byte after it and any blanks.
    fn name(&mut self, more: &[u8]) -> (String, u8) {
        let mut name = String::new();
        let mut byte = self.next();
        while byte.is_ascii_alphanumeric() || more.contains(&byte) {
            name.push(byte.to_ascii_lowercase().into());
            byte = self.next();
        }
        while byte == b' ' || byte == b'\t' {
            byte = self.next();
        }
        (name, byte)
    }

    fn section(&mut self) -> Option<String> {
        let (mut name, after) = self.name(b"-.");
        if after != b'"' {
            return (after == b']').then_some(name);
        }
        name.push('.');
        loop {
            let byte = match self.next() {
                b'"' => return (self.next() == b']').then_some(name),
                b'\\' => self.next(),
                byte => byte,
            };
            name.push((byte != b'\n').then_some(byte.into())?);
        }
    }

    fn entry(&mut self) -> Option<(String, Vec<u8>)> {
        match self.name(b"-") {
            (name, b'\n') => Some((name, "true".into())),
            (name, b'=') => Some((name, self.value()?)),
            _ => None,
        }
    }

    fn value(&mut self) -> Option<Vec<u8>> {
        let mut value = Vec::new();
        let mut blanks = Vec::new();
        let mut is_quoted = false;
        loop {
            match self.next() {
                b'\n' => return (!is_quoted).then_some(value),
                blank @ (b' ' | b'\t' | b'\r') if !is_quoted => {
                    blanks.extend((!value.is_empty()).then_some(blank))
                }
                b'#' | b';' if !is_quoted => {
                    while self.next() != b'\n' {}
                    return Some(value);
                }
                byte => {
                    value.append(&mut blanks);
                    match byte {
                        b'"' => is_quoted = !is_quoted,
                        b'\\' => value.extend(match self.next() {
                            b'\n' => None,
                            b't' => Some(b'\t'),
                            b'b' => Some(8),
                            b'n' => Some(b'\n'),
                            plain @ (b'\\' | b'"') => Some(plain),
                            _ => return None,
                        }),
                        _ => value.push(byte),
                    }
                }
            }
        }
    }
}
