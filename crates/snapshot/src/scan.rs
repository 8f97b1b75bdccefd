//! Finds how a directory differs from its last snapshot, without reading its files.

mod rebuildable;

use std::{
    io,
    os::fd::{AsRawFd, OwnedFd},
    path::Path,
    sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering::Relaxed},
    thread,
};

use reinsman_git::Indexes;
use rustix::{
    fs::{AtFlags, FileType, RawDir, Stat, readlinkat, statat},
    io::Errno,
};

use crate::{
    Content, Directory, Entry, Error, MAX_ENTRIES, Reason, Result, Scope, about,
    beneath::Beneath,
    journal::{Changed, Journal},
    keep::cores,
    objects::Objects,
    tree::{DEEPEST, Folder, OPAQUE, OPAQUE_ATTRIBUTE, Stamp, as_path},
};

/// A folder that must be stored anew. Its files that have yet to be read are [`Content::Unkept`].
#[derive(Default)]
pub(crate) struct Draft {
    pub entries: Vec<Entry>,
    /// Those of its folders that must be stored anew too, by their place among the entries.
    pub folders: Vec<(usize, Draft)>,
    pub is_rebuildable: bool,
}

pub(crate) struct Scan<'a> {
    pub directory: &'a Directory,
    pub root: &'a Beneath,
    pub journal: Option<&'a Journal>,
    /// The device and inode of the data directory, which may lie inside.
    pub data_dir: Option<(u64, u64)>,
    /// When the last snapshot was begun.
    pub last_began: i64,
    /// Whether it is enough that the journal tells of edits from now on, among git's objects and in dependency
    /// trees. A folder there that has its stamp is then taken to have its files.
    pub trusts_folders: bool,
    pub tally: Tally,
}

#[derive(Default)]
pub(crate) struct Tally {
    pub seen: AtomicU64,
    drafted: AtomicU64,
    /// A file with several names has changed, and the journal tells of only one.
    pub met_hard_link: AtomicBool,
    helpers: AtomicUsize,
    indexes: Indexes,
}

#[derive(Clone, Copy, PartialEq)]
enum Region {
    Plain,
    GitObjects,
    Rebuildable,
}

/// A folder to look into.
#[derive(Clone, Copy)]
struct Visit<'a> {
    old: Option<Folder>,
    changed: &'a Changed,
    device: u64,
    has_its_stamp: bool,
    region: Region,
    depth: usize,
}

/// The names to look at in a folder, in order.
struct Names<'a> {
    names: Vec<(Vec<u8>, &'a Changed)>,
    /// Otherwise the entries that are not named stay as they were.
    are_all: bool,
}

/// A folder's entries as they are now, and the folders among them that have yet to be looked into.
#[derive(Default)]
struct Listing<'a> {
    entries: Vec<Entry>,
    visits: Vec<(usize, Visit<'a>)>,
    is_changed: bool,
}

/// `None` if a folder is as it was. The error says that it cannot be listed.
type Found = io::Result<Option<Draft>>;

impl Scan<'_> {
    pub(crate) fn run(
        &self,
        objects: &mut Objects<'_>,
        old: Option<Folder>,
        changed: &Changed,
        device: u64,
    ) -> Result<Option<Draft>> {
        let visit = Visit { old, changed, device, has_its_stamp: false, region: Region::Plain, depth: 0 };
        self.folder(objects, Path::new(""), visit)?.map_err(about(&self.directory.path))
    }

    fn folder(&self, objects: &mut Objects<'_>, path: &Path, mut visit: Visit<'_>) -> Result<Found> {
        let old = match visit.old.map(|old| objects.listing(old)).transpose() {
            // What was stored is only a cache here.
            Err(error) if error.is_damage() => None,
            old => old?,
        };
        let is_new = old.is_none();
        let is_whole = is_new || matches!(visit.changed, Changed::All);
        let is_watched = is_whole && self.journal.is_some_and(|journal| journal.watch(path, visit.device));
        let is_trusted = self.trusts_folders && is_watched && visit.has_its_stamp && !is_new;
        let was_rebuildable = visit.old.is_some_and(|old| old.is_rebuildable);
        let must_list = was_rebuildable || (is_whole && !(is_trusted && visit.region != Region::Plain));
        let list = |folder| Ok((if must_list { list(&folder)? } else { Vec::new() }, folder));
        let (listed, folder) = match self.root.folder(path).and_then(list) {
            Ok(opened) => opened,
            Err(error) => return Ok(Err(error)),
        };
        let is_rebuildable = must_list && self.is_rebuildable(path, &listed, &visit);
        if is_new || is_rebuildable != was_rebuildable {
            visit.changed = &Changed::All;
        }
        if is_rebuildable {
            visit.region = Region::Rebuildable;
        } else if visit.region == Region::Plain && self.is_git_objects(path) {
            visit.region = Region::GitObjects;
        }
        let old = old.unwrap_or_default();
        let each = |names: Vec<_>| names.into_iter().map(|name| (name, &Changed::All)).collect();
        let names = match visit.changed {
            Changed::Only(names) => {
                Names { names: names.iter().map(|(name, it)| (name.clone(), it)).collect(), are_all: false }
            }
            Changed::All if must_list => Names { names: each(listed), are_all: true },
            Changed::All => {
                let folders = old.iter().filter(|entry| entry.is_folder()).map(|entry| entry.name.clone());
                Names { names: each(folders.collect()), are_all: false }
            }
        };
        let Listing { mut entries, visits, mut is_changed } = self.update(folder, old, names, visit);
        let mut folders = Vec::new();
        for (&(index, _), found) in visits.iter().zip(self.folders(objects, path, &entries, &visits)?) {
            match found {
                Ok(draft) => folders.extend(draft.map(|draft| (index, draft))),
                Err(_) => {
                    is_changed |= entries[index].is_folder();
                    entries[index].content = Content::LeftOut(Reason::Unreadable);
                }
            }
        }
        if !is_changed && !is_new && is_rebuildable == was_rebuildable && folders.is_empty() {
            return Ok(Ok(None));
        }
        if self.tally.drafted.fetch_add(entries.len() as u64, Relaxed) > MAX_ENTRIES {
            return Err(Error::TooMany);
        }
        Ok(Ok(Some(Draft { entries, folders, is_rebuildable })))
    }

    fn update<'a>(&self, folder: OwnedFd, old: Vec<Entry>, names: Names<'a>, of: Visit<'a>) -> Listing<'a> {
        let Names { names, are_all } = names;
        self.tally.seen.fetch_add(names.len() as u64, Relaxed);
        let mut new =
            Listing { entries: Vec::with_capacity(names.len().max(old.len())), ..Listing::default() };
        let mut old = old.into_iter().peekable();
        for (name, changed) in names {
            while let Some(unnamed) = old.next_if(|entry| entry.name < name) {
                new.is_changed |= are_all;
                new.entries.extend((!are_all).then_some(unnamed));
            }
            let old = old.next_if(|entry| entry.name == name);
            let Some((entry, stat)) = self.entry(&folder, name, old.as_ref(), of.depth) else {
                new.is_changed |= old.is_some();
                continue;
            };
            let differs = old.as_ref() != Some(&entry);
            new.is_changed |= differs || (entry.is_unkept() && of.region != Region::Rebuildable);
            match stat {
                Some(stat) if FileType::from_raw_mode(stat.st_mode).is_dir() => {
                    let visit = Visit {
                        has_its_stamp: old.as_ref().is_some_and(|old| self.is_unchanged(old, entry.stamp)),
                        old: entry.folder(),
                        changed,
                        device: stat.st_dev,
                        region: of.region,
                        depth: of.depth + 1,
                    };
                    new.visits.push((new.entries.len(), visit));
                }
                _ if differs && entry.stamp.is_linked && of.region == Region::Plain => {
                    self.tally.met_hard_link.store(true, Relaxed);
                }
                _ => {}
            }
            new.entries.push(entry);
        }
        new.is_changed |= are_all && old.peek().is_some();
        new.entries.extend(old.filter(|_| !are_all));
        new
    }

    /// In a large directory, half of them go to another thread whenever a core is free.
    fn folders(
        &self,
        objects: &mut Objects<'_>,
        path: &Path,
        entries: &[Entry],
        mut visits: &[(usize, Visit<'_>)],
    ) -> Result<Vec<Found>> {
        let mut found = Vec::new();
        while let [(index, visit), rest @ ..] = visits {
            if rest.is_empty() || !self.may_start_helper() {
                found.push(self.folder(objects, &path.join(entries[*index].name()), *visit)?);
                visits = rest;
                continue;
            }
            let (mine, others) = visits.split_at(visits.len() / 2);
            let database = objects.database;
            // Whichever half ends first frees a core.
            let is_half_done = AtomicBool::new(false);
            let scan = |objects: &mut Objects<'_>, half| {
                let found = self.folders(objects, path, entries, half);
                self.tally.helpers.fetch_sub(usize::from(!is_half_done.swap(true, Relaxed)), Relaxed);
                found
            };
            let (mine, others) = thread::scope(|scope| {
                let helper = scope.spawn(|| scan(&mut database.objects()?, others));
                (scan(objects, mine), helper.join().expect("a scan does not panic"))
            });
            found.extend(mine?.into_iter().chain(others?));
            break;
        }
        Ok(found)
    }

    fn may_start_helper(&self) -> bool {
        const WORTH_A_THREAD: u64 = 500;
        let one_more = |helpers: usize| Some(helpers + 1).filter(|&helpers| helpers < cores());
        self.tally.seen.load(Relaxed) > WORTH_A_THREAD
            && self.tally.helpers.try_update(Relaxed, Relaxed, one_more).is_ok()
    }

    /// What stands there now, with its old content if that cannot have changed. `None` if nothing does.
    fn entry(
        &self,
        folder: &OwnedFd,
        name: Vec<u8>,
        old: Option<&Entry>,
        depth: usize,
    ) -> Option<(Entry, Option<Stat>)> {
        let left_out = |reason| Some((Entry::new(&name, 0, Content::LeftOut(reason)), None));
        let stat = match statat(folder, &*name, AtFlags::SYMLINK_NOFOLLOW) {
            Ok(stat) if self.data_dir == Some((stat.st_dev, stat.st_ino)) => {
                return left_out(Reason::Ignored);
            }
            Ok(stat) => stat,
            Err(Errno::NOENT) => return None,
            Err(_) => return left_out(Reason::Unreadable),
        };
        let stamp = stamp_of(&stat);
        let size = stat.st_size.cast_unsigned();
        let mut mode = stat.st_mode & 0o7777;
        let content = match FileType::from_raw_mode(stat.st_mode) {
            FileType::Directory if depth >= DEEPEST => return left_out(Reason::Unreadable),
            // Until it has been looked into.
            FileType::Directory => {
                if self.directory.scope == Scope::Own {
                    let known = old.filter(|old| self.is_unchanged(old, stamp)).map(|old| old.mode & OPAQUE);
                    mode |= known.unwrap_or_else(|| if is_opaque(folder, &name) { OPAQUE } else { 0 });
                }
                old.and_then(Entry::folder).map_or(Content::LeftOut(Reason::Unreadable), Content::Folder)
            }
            FileType::RegularFile => old
                .filter(|old| self.is_unchanged(old, stamp))
                .and_then(Entry::blob)
                .filter(|blob| blob.size == size)
                .map_or(Content::Unkept { size }, Content::File),
            FileType::Symlink => {
                mode = 0;
                let Ok(target) = readlinkat(folder, &*name, Vec::new()) else {
                    return left_out(Reason::Unreadable);
                };
                Content::Link(target.into_bytes())
            }
            FileType::CharacterDevice if stat.st_rdev == 0 && self.directory.scope == Scope::Own => {
                return left_out(Reason::Whiteout);
            }
            _ => return left_out(Reason::Special),
        };
        Some((Entry { name, mode, content, stamp }, Some(stat)))
    }

    fn is_unchanged(&self, old: &Entry, stamp: Stamp) -> bool {
        const SECOND: i64 = 1_000_000_000;
        // A second write within one tick of the file system's clock would leave the same times.
        let tick = if stamp.changed % SECOND == 0 { 2 * SECOND } else { SECOND / 50 };
        old.stamp == stamp && stamp.changed < self.last_began - tick
    }

    fn is_git_objects(&self, path: &Path) -> bool {
        self.directory.scope != Scope::Own
            && path.ends_with("objects")
            && self.directory.path.join(path).ends_with(".git/objects")
    }
}

fn is_opaque(parent: &OwnedFd, name: &[u8]) -> bool {
    let path = Path::new(&format!("/proc/self/fd/{}", parent.as_raw_fd())).join(as_path(name));
    let mut value = [0];
    rustix::fs::lgetxattr(path, OPAQUE_ATTRIBUTE, &mut value).is_ok() && value == *b"y"
}

pub(crate) fn stamp_of(stat: &Stat) -> Stamp {
    let time = |seconds: i64, rest| seconds.saturating_mul(1_000_000_000).saturating_add_unsigned(rest);
    Stamp {
        modified: time(stat.st_mtime, stat.st_mtime_nsec),
        changed: time(stat.st_ctime, stat.st_ctime_nsec),
        inode: stat.st_ino,
        is_linked: stat.st_nlink > 1 && FileType::from_raw_mode(stat.st_mode).is_file(),
    }
}

fn list(folder: &OwnedFd) -> io::Result<Vec<Vec<u8>>> {
    let mut buffer = Vec::with_capacity(32 << 10);
    let mut names = Vec::new();
    let mut listing = RawDir::new(folder, buffer.spare_capacity_mut());
    // One more than fits is enough to refuse.
    while names.len() as u64 <= MAX_ENTRIES
        && let Some(item) = listing.next()
    {
        let name = item?.file_name().to_bytes().to_vec();
        if !matches!(&*name, b"." | b"..") {
            names.push(name);
        }
    }
    names.sort_unstable();
    names.dedup();
    Ok(names)
}
