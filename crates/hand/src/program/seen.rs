//! What each thread last saw of each file, so that `write` never erases a change that the model does not know of.
//!
//! Nothing tells who changed a file. A change counts as a command's own only if the command named the file and was
//! brief, since people save their work while a build or a test runs.

use std::{
    collections::{BTreeMap, btree_map::Entry},
    fs::{self, Metadata},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, BufRead, BufReader, Write},
    ops::RangeInclusive,
    os::unix::fs::MetadataExt,
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, Instant},
};

use globset::{Glob, GlobSet};
use reinsman_hand::{Setup, lock};
use rustix::{
    fs::OFlags,
    time::{ClockId, clock_gettime},
};
use serde::{Deserialize, Serialize};

use crate::tools::{open, whole};

const BRIEF: Duration = Duration::from_secs(2);

/// A larger file is known only by its size and time.
const MAX_HASHED: u64 = 1 << 20;

/// How many of a command's words are taken for paths.
const MAX_WORDS: usize = 64;

type Versions = BTreeMap<PathBuf, Version>;

/// By thread.
static SEEN: Mutex<BTreeMap<u128, Versions>> = Mutex::new(BTreeMap::new());

/// When each brief command began and ended, in microseconds since the epoch.
static BRIEF_COMMANDS: Mutex<Vec<RangeInclusive<i64>>> = Mutex::new(Vec::new());

/// By thread: the file that it is reading in pieces, and the line that it has come to.
static READING: Mutex<BTreeMap<u128, (PathBuf, Version, i64)>> = Mutex::new(BTreeMap::new());

/// One thread's record. It is also kept in the scratch directory, which outlasts the sandbox.
#[derive(Clone, Copy)]
pub(crate) struct Seen<'a> {
    pub(crate) setup: &'a Setup,
    pub(crate) thread: u128,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub(crate) struct Version {
    stamp: u64,
    /// Saving a file unchanged, or moving it to another machine, changes only its stamp.
    content: Option<u64>,
}

/// The files that a running command has named.
pub(crate) struct Watch<'a> {
    seen: Seen<'a>,
    words: Vec<&'a str>,
    /// Those that were as the model had last seen them.
    current: Vec<PathBuf>,
    began: Instant,
    /// By the clock that dates files, which lags a little.
    began_at: i64,
}

impl<'a> Seen<'a> {
    /// Whether the model has seen the file, and it has changed since.
    pub(crate) fn is_outdated(self, path: &Path) -> bool {
        let known = self.with(|versions| versions.get(path).copied());
        known.is_some_and(|known| known.differs_from(path))
    }

    /// Whether a file that the model has not looked at was changed after `since`, and by no brief command. The model
    /// may know its earlier text in other ways, such as a search, `git diff` or its instructions.
    pub(crate) fn is_unseen_change(self, path: &Path, since: i64) -> bool {
        !self.with(|versions| versions.contains_key(path))
            && fs::metadata(path).is_ok_and(|metadata| {
                let changed = metadata.mtime() * 1_000_000 + metadata.mtime_nsec() / 1000;
                changed >= since && !lock(&BRIEF_COMMANDS).iter().any(|span| span.contains(&changed))
            })
    }

    /// Notes that the model was shown the lines from `first` up to `next`, or to the end. A change that it had not
    /// seen counts as seen once it has had all of one version, in order.
    pub(crate) fn note_read(self, path: &Path, version: Version, first: i64, next: Option<i64>) {
        let mut reading = lock(&READING);
        let reached = reading.remove(&self.thread).filter(|(read, then, _)| read == path && *then == version);
        let reached = reached.map_or(1, |(_, _, line)| line);
        if first <= reached && next.is_none() || !self.is_outdated(path) {
            return self.note(path, version);
        }
        let next = next.filter(|_| first <= reached).unwrap_or(reached);
        reading.insert(self.thread, (path.into(), version, next.max(reached)));
    }

    fn note(self, path: &Path, version: Version) {
        self.with(|versions| {
            if versions.insert(path.into(), version) != Some(version) {
                // Without the journal the record still serves until the sandbox ends.
                let _ = self.append(path, version);
            }
        });
    }

    pub(crate) fn note_as_it_is(self, path: &Path) {
        if let Ok(version) = Version::of(path) {
            self.note(path, version);
        }
    }

    /// `directory` is the shell's.
    pub(crate) fn watch(self, command: &'a str, directory: &Path) -> Watch<'a> {
        let is_separator = |c: char| c.is_whitespace() || "'\"`;|&<>()=,".contains(c);
        let words = command.split(is_separator).filter(|word| !word.is_empty() && !word.starts_with('-'));
        let words = Vec::from_iter(words.take(MAX_WORDS));
        self.note_new(&words, directory);
        let named = self.with(|versions| named_by(&words, versions, &self.setup.workdir));
        let current = named.into_iter().filter(|(path, known)| !known.differs_from(path));
        Watch {
            seen: self,
            words,
            current: current.map(|(path, _)| path).collect(),
            began: Instant::now(),
            began_at: now(ClockId::RealtimeCoarse),
        }
    }

    /// A command such as `cat` may show the model a file that it never gives to `read`.
    fn note_new(self, words: &[&str], directory: &Path) {
        for path in words.iter().map(|word| directory.join(word)) {
            if let Ok(metadata) = fs::metadata(&path)
                && metadata.is_file()
                && let Ok(path) = path.canonicalize()
                && !self.with(|versions| versions.contains_key(&path))
            {
                self.note(&path, Version { stamp: stamp(&metadata), content: None });
            }
        }
    }

    fn with<T>(self, work: impl FnOnce(&mut Versions) -> T) -> T {
        match lock(&SEEN).entry(self.thread) {
            Entry::Occupied(versions) => work(versions.into_mut()),
            Entry::Vacant(slot) => work(slot.insert(self.load().unwrap_or_default())),
        }
    }

    fn journal(self) -> PathBuf {
        self.setup.scratch.join(format!(".reinsman-seen-{:032x}", self.thread))
    }

    fn load(self) -> io::Result<Versions> {
        let lines = BufReader::new(open(&self.journal(), OFlags::RDONLY)?).lines().map_while(Result::ok);
        let mut versions = Versions::new();
        versions.extend(lines.filter_map(|line| serde_json::from_str::<(PathBuf, Version)>(&line).ok()));
        Ok(versions)
    }

    fn append(self, path: &Path, version: Version) -> io::Result<()> {
        let line = serde_json::to_string(&(path, version))? + "\n";
        let flags = OFlags::WRONLY | OFlags::APPEND | OFlags::CREATE | OFlags::NOFOLLOW;
        open(&self.journal(), flags)?.write_all(line.as_bytes())
    }
}

impl Watch<'_> {
    /// `directory` is the shell's, now that the command has ended.
    pub(crate) fn finish(self, directory: &Path) {
        let seen = self.seen;
        let known = |path: &Path| seen.with(|versions| versions.get(path).copied());
        if self.began.elapsed() < BRIEF {
            lock(&BRIEF_COMMANDS).push(self.began_at..=now(ClockId::Realtime));
            let changed =
                self.current.iter().filter(|path| known(path).is_some_and(|it| it.differs_from(path)));
            changed.for_each(|path| seen.note_as_it_is(path));
        }
        seen.note_new(&self.words, directory);
    }
}

impl Version {
    pub(crate) fn of(path: &Path) -> io::Result<Self> {
        let file = open(path, OFlags::RDONLY)?;
        let metadata = file.metadata()?;
        let bytes = (metadata.len() <= MAX_HASHED).then(|| whole(&file, MAX_HASHED, "file").ok()).flatten();
        Ok(Self { stamp: stamp(&metadata), content: bytes.map(digest) })
    }

    /// A file that is gone holds nothing to lose.
    fn differs_from(self, path: &Path) -> bool {
        fs::metadata(path).is_ok_and(|metadata| stamp(&metadata) != self.stamp)
            && (self.content.is_none() || Self::of(path).is_ok_and(|now| now.content != self.content))
    }
}

/// The known files that a word names: by their own name, by a pattern, or by a directory above them.
fn named_by(words: &[&str], versions: &Versions, workdir: &Path) -> Vec<(PathBuf, Version)> {
    if versions.is_empty() {
        return Vec::new();
    }
    let names = Vec::from_iter(words.iter().filter_map(|word| word.trim_end_matches('/').rsplit('/').next()));
    let globs = names.iter().filter(|name| name.contains('*')).filter_map(|name| Glob::new(name).ok());
    let globs = GlobSet::new(globs).unwrap_or_default();
    let is_named = |path: &Path| {
        let mut steps = path.strip_prefix(workdir).unwrap_or(path).iter();
        names.contains(&".")
            || steps.any(|step| names.iter().any(|name| step == *name))
            || path.file_name().is_some_and(|name| globs.is_match(name))
    };
    versions.iter().filter(|(path, _)| is_named(path)).map(|(path, known)| (path.clone(), *known)).collect()
}

fn now(clock: ClockId) -> i64 {
    let time = clock_gettime(clock);
    time.tv_sec * 1_000_000 + time.tv_nsec / 1000
}

fn stamp(metadata: &Metadata) -> u64 {
    digest((metadata.len(), metadata.mtime(), metadata.mtime_nsec()))
}

fn digest(value: impl Hash) -> u64 {
    let mut hasher = DefaultHasher::new();
    value.hash(&mut hasher);
    hasher.finish()
}
