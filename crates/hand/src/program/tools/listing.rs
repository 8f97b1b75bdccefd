//! The files that `glob` and `grep` look at: those that git tracks or would add. No link is followed.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, FileType},
    io::{self, Read},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    process::Stdio,
    sync::mpsc,
    time::{Duration, Instant},
};

use globset::{GlobBuilder, GlobSet};
use ignore::WalkBuilder;
use reinsman_hand::Setup;

use crate::{background, calls::Responder, children};

const TIME_LIMIT: Duration = Duration::from_secs(60);
const MAX_PATTERN: usize = 10_000;

/// Ends a search that is cancelled or takes too long.
pub(super) struct Deadline<'a> {
    responder: &'a Responder,
    began: Instant,
}

pub(super) struct Listing {
    root: PathBuf,
    depth: usize,
    pub(super) entries: BTreeMap<PathBuf, FileType>,
}

impl<'a> Deadline<'a> {
    pub(super) fn new(responder: &'a Responder) -> Self {
        Self { responder, began: Instant::now() }
    }

    pub(super) fn check(&self) -> io::Result<()> {
        if self.responder.is_cancelled() || self.began.elapsed() > TIME_LIMIT {
            return Err(io::Error::other("the search was stopped before its end; narrow `path`"));
        }
        Ok(())
    }
}

impl Listing {
    /// `root` and what is at most `depth` below it.
    pub(super) fn of(
        setup: &Setup,
        root: &Path,
        depth: usize,
        with_ignored: bool,
        deadline: &Deadline<'_>,
    ) -> io::Result<Self> {
        let has_git = |dir: &Path| dir.join(".git").exists();
        let is_in_repository = root.ancestors().any(has_git);
        let mut walk = WalkBuilder::new(root);
        walk.standard_filters(false).git_ignore(!with_ignored).git_exclude(!with_ignored);
        // Outside a repository a `.gitignore` still says what is noise, but no top bounds the parents that count.
        walk.require_git(is_in_repository).parents(is_in_repository);
        let mut listing = Self { root: root.into(), depth, entries: BTreeMap::new() };
        for entry in
            walk.max_depth(Some(depth)).filter_entry(|entry| !is_passed_over(entry.path())).build().flatten()
        {
            deadline.check()?;
            listing.entries.extend(entry.file_type().map(|kind| (entry.into_path(), kind)));
        }
        if !with_ignored {
            let is_top = |dir: &&Path| has_git(dir) || is_in_repository && *dir == root;
            for top in Vec::from_iter(listing.directories().filter(is_top).map(Path::to_owned)) {
                let tracked = tracked(setup, &top, deadline)?;
                let paths = tracked.split(|&byte| byte == 0).filter(|path| !path.is_empty());
                paths.for_each(|path| listing.add(&top, Path::new(OsStr::from_bytes(path))));
            }
        }
        Ok(listing)
    }

    /// A matcher for paths. Brackets that stand in a listed name, as in `app/[id]`, are no class of characters.
    pub(super) fn matcher(&self, argument: &str, pattern: &str) -> io::Result<GlobSet> {
        let mut escaped = String::new();
        let mut rest = checked(argument, pattern)?;
        while let Some(open) = rest.find('[')
            && let Some(close) = rest[open..].find(']').map(|offset| open + offset)
        {
            let end = rest.len() - rest[close..].trim_start_matches(']').len();
            let before = &rest[..open];
            let group = &rest[open..end];
            let is_in_name = |path: &PathBuf| path.as_os_str().to_string_lossy().contains(group);
            escaped += before;
            if !before.ends_with('\\') && self.entries.keys().any(is_in_name) {
                escaped += &group.replace('[', r"\[").replace(']', r"\]");
            } else {
                escaped += group;
            }
            rest = &rest[end..];
        }
        let glob = GlobBuilder::new(&(escaped + rest)).literal_separator(true).build();
        // A set reports a pattern that is too complex, where a single matcher would panic.
        glob.and_then(|glob| GlobSet::new([glob])).map_err(|error| invalid(argument, error))
    }

    /// The answer to a search that found nothing. It names some of the ignored files that `could_match`.
    pub(super) fn no_matches(&self, could_match: impl Fn(&Path) -> bool) -> String {
        const NAMED: usize = 5;
        let children = self.directories().flat_map(|dir| fs::read_dir(dir).into_iter().flatten().flatten());
        let skipped = children.filter(|child| !is_passed_over(&child.path())).filter_map(|child| {
            let path = Some(child.path()).filter(|path| !self.entries.contains_key(path))?;
            let name = path.strip_prefix(&self.root).ok()?.display();
            if child.file_type().is_ok_and(|kind| kind.is_dir()) && self.depth_of(&path) < self.depth {
                return Some(format!("{name}/"));
            }
            could_match(&path).then(|| name.to_string())
        });
        let mut skipped = Vec::from_iter(skipped.take(NAMED));
        skipped.sort();
        match skipped.join(", ") {
            names if names.is_empty() => "no matches".into(),
            names => format!(
                "no matches\n[what git ignores was skipped, such as {names}; set `ignored` to include it]"
            ),
        }
    }

    /// Those that were entered.
    fn directories(&self) -> impl Iterator<Item = &Path> {
        let entered =
            self.entries.iter().filter(|(path, kind)| kind.is_dir() && self.depth_of(path) < self.depth);
        entered.map(|(path, _)| &**path)
    }

    fn depth_of(&self, path: &Path) -> usize {
        path.strip_prefix(&self.root).map_or(0, |below| below.iter().count())
    }

    /// Adds a tracked file and the directories above it, as far as they exist and are no links.
    fn add(&mut self, top: &Path, file: &Path) {
        if self.entries.contains_key(&top.join(file)) {
            return;
        }
        let mut path = top.to_owned();
        for step in file.iter().take(self.depth - self.depth_of(top)) {
            if step == ".." || step == "/" || !self.entries.get(&path).is_some_and(FileType::is_dir) {
                return;
            }
            path.push(step);
            if !self.entries.contains_key(&path) {
                self.entries
                    .extend(fs::symlink_metadata(&path).map(|metadata| (path.clone(), metadata.file_type())));
            }
        }
    }
}

/// A search from above enters neither git's own files nor those of the kernel and the hand.
fn is_passed_over(path: &Path) -> bool {
    path.ends_with(".git")
        || ["/dev", "/proc", "/sys", "/run/reinsman"].iter().any(|it| path == Path::new(it))
}

/// The files below `dir` in git's index, to which no ignore rule applies. Without git there are none.
fn tracked(setup: &Setup, dir: &Path, deadline: &Deadline<'_>) -> io::Result<Vec<u8>> {
    let mut git = children::command(setup, "git");
    // Of a repository's settings only this one could make a listing run a program.
    git.args(["-c", "core.fsmonitor=", "ls-files", "-z"]).current_dir(dir);
    git.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::null());
    let Ok(mut child) = children::spawn(&mut git, drop) else { return Ok(Vec::new()) };
    let (mut output, (sender, listed)) = (child.stdout.take().expect("it is piped"), mpsc::channel());
    background(move || {
        let mut paths = Vec::new();
        let _ = sender.send(output.read_to_end(&mut paths).map(|_| paths));
    })?;
    loop {
        match listed.recv_timeout(Duration::from_millis(100)) {
            Ok(paths) => return paths,
            Err(_) => deadline.check().inspect_err(|_| children::kill(&child))?,
        }
    }
}

pub(super) fn checked<'a>(argument: &str, pattern: &'a str) -> io::Result<&'a str> {
    if pattern.len() > MAX_PATTERN {
        return Err(invalid(argument, format!("it is over {MAX_PATTERN} bytes")));
    }
    Ok(pattern)
}

pub(super) fn invalid(argument: &str, error: impl std::fmt::Display) -> io::Error {
    io::Error::other(format!("invalid `{argument}`: {error}"))
}
