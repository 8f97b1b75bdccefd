//! Writes the [list of touches](reinsman_hand::touches), by which the sandbox's changes are told from the user's.

use std::{
    collections::{BTreeSet, HashMap},
    fs::{self, File, Metadata, Permissions},
    io::{self, Write},
    os::{
        fd::{AsFd, OwnedFd},
        unix::fs::{MetadataExt, PermissionsExt},
    },
    path::{Path, PathBuf},
    sync::Mutex,
    time::{Duration, Instant},
};

use reinsman_hand::{
    lock,
    touches::{Act, State, Touch, has_writer},
};

use super::caller::path_of;

/// The least and the most time between two looks at a file that stays open.
const WAITS: [Duration; 2] = [Duration::from_millis(1), Duration::from_millis(100)];

static LIST: Mutex<Option<List>> = Mutex::new(None);

struct List {
    file: File,
    trees: Vec<PathBuf>,
    /// What is to be listed once the call under way is made.
    afterwards: Vec<u8>,
    /// The paths that may still be changing, and since when.
    open: HashMap<PathBuf, Instant>,
    /// When each of those is to be looked at.
    due: BTreeSet<(Instant, PathBuf)>,
}

/// Takes the standard output, which no command must inherit.
pub(super) fn start(trees: &[PathBuf]) -> io::Result<()> {
    let file = io::stdout().as_fd().try_clone_to_owned()?.into();
    rustix::stdio::dup2_stdout(File::options().write(true).open("/dev/null")?)?;
    let (open, due) = Default::default();
    *lock(&LIST) = Some(List { file, trees: trees.into(), afterwards: Vec::new(), open, due });
    Ok(())
}

/// Call it before the change.
pub(super) fn add(path: &Path) {
    let mut is_open = false;
    with_list(path, |list| {
        is_open = list.open.contains_key(path);
        list.begin(path);
    });
    // A file that loses this name can still be written to, and then changes under its others.
    if is_open
        && let Ok(found) = path.symlink_metadata()
        && is_linked(&found)
        && has_writer(path).unwrap_or(false)
    {
        add_each_name(found.ino(), found.nlink());
    }
}

/// The same for all that lies in a folder that is about to move.
pub(super) fn add_moved(from: &Path, to: &Path) {
    if lock(&LIST).as_ref().is_some_and(|list| list.covers(from) || list.covers(to)) {
        walk(from, |below| [from, to].iter().for_each(|top| add(&top.join(below))));
    }
}

/// The same for opening a file that is there.
pub(super) fn add_reopened(file: &Path) {
    with_list(file, |list| {
        let linked = list.add_if_linked(Act::WritesLinked, file);
        let is_open = |inode| list.open.keys().any(|path| state_of(path).inode == inode);
        if !list.open.contains_key(file)
            && has_writer(file).unwrap_or(false)
            && !linked.is_some_and(|state| is_open(state.inode))
        {
            list.add(&Touch { act: Act::Shares, state: state_of(file), path: file });
        }
        list.begin(file);
    });
}

/// The same for a file that has lost the name by which it was opened, and has another.
pub(super) fn add_unnamed(file: &OwnedFd) {
    let lost = fs::read_link(path_of(file)).unwrap_or_default();
    let is_listed = lock(&LIST).as_ref().is_some_and(|list| list.covers(&lost));
    if let Some(found) = fs::metadata(path_of(file)).ok().filter(|_| is_listed) {
        add_each_name(found.ino(), found.nlink());
    }
}

fn add_each_name(inode: u64, count: u64) {
    let known = |list: &List| (Vec::from_iter(list.open.keys().cloned()), list.trees.clone());
    let (mut names, trees) = lock(&LIST).as_ref().map(known).unwrap_or_default();
    let is_one = |path: &PathBuf| state_of(path).inode == inode;
    names.retain(is_one);
    if (names.len() as u64) < count {
        for tree in trees {
            walk(&tree, |below| names.extend(Some(tree.join(below)).filter(is_one)));
        }
    }
    for path in names {
        with_list(&path, |list| {
            list.add(&Touch { act: Act::WritesLinked, state: state_of(&path), path: &path });
            list.begin(&path);
        });
    }
}

/// Gives the relative path of all that lies in a folder.
fn walk(top: &Path, mut take: impl FnMut(&Path)) {
    let mut pending = vec![PathBuf::new()];
    while let Some(folder) = pending.pop() {
        let Ok(entries) = fs::read_dir(top.join(&folder)).and_then(Iterator::collect::<io::Result<Vec<_>>>)
        else {
            return lock(&LIST).iter().for_each(List::give_up);
        };
        for entry in entries {
            let below = folder.join(entry.file_name());
            take(&below);
            pending.extend(entry.file_type().is_ok_and(|kind| kind.is_dir()).then_some(below));
        }
    }
}

/// Call it before a change of mode.
pub(super) fn add_mode(path: &Path) {
    with_list(path, |list| {
        let linked = list.add_if_linked(Act::SetsLinked, path);
        let touch = Touch { act: Act::SetsMode, state: linked.unwrap_or_else(|| state_of(path)), path };
        list.add(&touch);
        touch.append_to(&mut list.afterwards);
    });
}

/// Lists a file before and after `set` changes its times, so that no write by someone else passes for that.
pub(super) fn setting_times<T>(path: &Path, set: impl FnOnce() -> T) -> T {
    let add = |act| {
        with_list(path, |list| {
            if !list.open.contains_key(path) {
                list.add(&Touch { act, state: state_of(path), path });
            }
        })
    };
    with_list(path, |list| _ = list.add_if_linked(Act::SetsLinked, path));
    add(Act::SetsTime);
    let done = set();
    add(Act::Ends);
    done
}

fn is_linked(found: &Metadata) -> bool {
    !found.is_dir() && found.nlink() > 1
}

fn with_list(path: &Path, work: impl FnOnce(&mut List)) {
    lock(&LIST).as_mut().filter(|list| list.covers(path)).map(work);
}

/// Call it after the changes. The brain may have read the list in between, and found nothing open yet.
pub(super) fn repeat() {
    if let Some(list) = &mut *lock(&LIST) {
        let afterwards = std::mem::take(&mut list.afterwards);
        list.write(&afterwards);
    }
}

/// Lists how the sandbox has left the files that it has closed. Any later change to them is someone else's.
pub(super) fn end_closed(looks_at_all: bool) {
    let Some(list) = &mut *lock(&LIST) else { return };
    let now = Instant::now();
    let later = if looks_at_all { BTreeSet::new() } else { list.due.split_off(&(now, PathBuf::new())) };
    let mut ends = Vec::new();
    for (_, path) in std::mem::replace(&mut list.due, later) {
        let is_open = match path.symlink_metadata() {
            Ok(found) if found.is_file() => has_writer(&path),
            _ => Ok(false),
        };
        match is_open {
            Ok(true) => {
                let wait = now.duration_since(list.open[&path]).clamp(WAITS[0], WAITS[1]);
                list.due.insert((now + wait, path));
                continue;
            }
            Ok(false) => Touch { act: Act::Ends, state: state_of(&path), path: &path }.append_to(&mut ends),
            Err(_) => {}
        }
        list.open.remove(&path);
    }
    list.write(&ends);
}

/// How long [`end_closed`] may wait.
pub(super) fn patience() -> Option<Duration> {
    let (due, _) = *lock(&LIST).as_ref()?.due.first()?;
    Some(due.saturating_duration_since(Instant::now()).max(WAITS[0]))
}

fn state_of(path: &Path) -> State {
    path.symlink_metadata().map(|found| State::of(&found)).unwrap_or_default()
}

impl List {
    fn covers(&self, path: &Path) -> bool {
        self.trees.iter().any(|tree| path.starts_with(tree))
    }

    fn begin(&mut self, path: &Path) {
        let goes_on = Touch::new(Act::GoesOn, path);
        if self.open.contains_key(path) {
            self.add(&goes_on);
        } else {
            self.add(&Touch { act: Act::Begins, state: state_of(path), path });
            let now = Instant::now();
            self.open.insert(path.into(), now);
            self.due.insert((now, path.into()));
        }
        goes_on.append_to(&mut self.afterwards);
    }

    /// A change to a file shows under each of its names.
    fn add_if_linked(&self, act: Act, path: &Path) -> Option<State> {
        let found = path.symlink_metadata().ok().filter(is_linked)?;
        let state = State::of(&found);
        self.add(&Touch { act, state, path });
        Some(state)
    }

    fn add(&self, touch: &Touch<'_>) {
        let mut bytes = Vec::new();
        touch.append_to(&mut bytes);
        self.write(&bytes);
    }

    fn write(&self, touches: &[u8]) {
        if (&self.file).write_all(touches).is_err() {
            self.give_up();
        }
    }

    /// The brain must then take any change for the sandbox's.
    fn give_up(&self) {
        let _ = self.file.set_permissions(Permissions::from_mode(0o400));
    }
}
