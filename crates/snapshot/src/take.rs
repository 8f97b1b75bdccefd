//! Taking a snapshot. Only what has changed since the directory's last one is looked at and read.

use std::{
    fs::{self, File},
    io::{self, ErrorKind},
    os::unix::fs::{FileExt, MetadataExt},
    path::{Path, PathBuf},
    sync::{Arc, Mutex, atomic::Ordering::Relaxed},
    time::SystemTime,
};

use reinsman_git::OuterRules;
use serde::{Deserialize, Serialize};

use crate::{
    Directory, Error, ObjectId, Result, Scope, SnapshotId, Snapshots, about,
    beneath::Beneath,
    journal::{Changed, Journal},
    lock,
    objects::{Database, nanoseconds},
    scan::{Draft, Scan, Tally},
    tree::{Origin, Tree, as_bytes, decode, encode},
};

/// A folder of ours with no more entries is walked, which saves the kernel's few journals for those that need one.
const SMALL: u64 = 200;
/// The usual limit is 128 for all of a user's programs.
const MOST_JOURNALS: usize = 48;

/// How closely a snapshot looks.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Look {
    /// At the paths that the journal names, if there is one.
    Quick,
    /// At all that is kept. That also finds writes through a memory map, or through a hard link from elsewhere.
    Thorough,
    /// Also at each file of a dependency tree, which may have been edited while no journal was kept.
    Exhaustive,
}

/// A directory's last snapshot. Losing this costs only time.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(crate) struct Latest {
    pub id: SnapshotId,
    began: i64,
    is_large: bool,
}

/// The directories that deserve a journal, the one used last at the end.
#[derive(Default)]
pub(crate) struct Watches(Mutex<Vec<(PathBuf, Arc<Mutex<Watch>>)>>);

#[derive(Default)]
pub(crate) struct Watch {
    pub journal: Option<Journal>,
    /// The snapshot since which the journal has every change, and the device and inode of the directory then.
    since: Option<(Latest, (u64, u64))>,
}

impl Snapshots {
    /// Returns once the snapshot is on disk.
    pub fn take(&self, directory: &Directory, look: Look) -> Result<SnapshotId> {
        let stored = || Latest::read(&self.0.file_about("latest", &directory.path));
        let mut latest = None;
        let watch = self.0.watches.find(&directory.path).or_else(|| {
            latest = stored();
            let deserves_one = directory.scope != Scope::Own || latest.is_some_and(|latest| latest.is_large);
            deserves_one.then(|| self.0.watches.add(&directory.path))
        });
        let watch = watch.unwrap_or_default();
        let mut watch = lock(&watch);
        let latest = watch.since.map(|(latest, _)| latest).or(latest);
        let mut taken = self.take_after(directory, latest, look, &mut watch);
        // A collection took something meanwhile, or the last snapshot is damaged.
        for waits in [false, true] {
            if let Err(Error::Missing(_) | Error::Gone(_) | Error::Damaged(_)) = taken {
                // Each step of a collection can do that again.
                let _turn = waits.then(|| self.0.keep_from_collecting()).transpose()?;
                taken = self.take_after(directory, None, look, &mut watch);
            }
        }
        // Its watches count against a limit that the user's other programs share.
        watch.journal.take_if(|journal| journal.is_broken());
        taken
    }

    /// Ends the journals of the directories in `folder`.
    pub fn stop_watching(&self, folder: &Path) {
        lock(&self.0.watches.0).retain(|(path, _)| !path.starts_with(folder));
    }

    fn take_after(
        &self,
        directory: &Directory,
        latest: Option<Latest>,
        look: Look,
        watch: &mut Watch,
    ) -> Result<SnapshotId> {
        let path = &directory.path;
        let began = nanoseconds(SystemTime::now());
        let mut objects = self.0.objects()?;
        // It is set again once this snapshot is taken, so that a failure loses no change.
        let since = watch.since.take();
        let (root, found) = match Beneath::open(path).and_then(|root| Ok((root, fs::metadata(path)?))) {
            Err(error) if error.kind() == ErrorKind::NotFound && directory.scope == Scope::Own => {
                let top = objects.add_folder(&[], false)?;
                return objects.save_tree(Tree { top, origin: None }, "");
            }
            opened => opened.map_err(about(path))?,
        };
        let identity = (found.dev(), found.ino());
        let heard = watch.journal.as_ref().map(Journal::take);
        let heard = heard.filter(|_| since.is_some_and(|(_, then)| then == identity));
        let is_quiet = heard.as_ref().is_some_and(Changed::is_nothing);
        if let Some(latest) = latest.filter(|_| is_quiet && look == Look::Quick)
            && objects.hold(latest.id)?
        {
            watch.since = Some((Latest { began, ..latest }, identity));
            return Ok(latest.id);
        }
        let scan = Scan {
            directory,
            root: &root,
            journal: watch.journal.as_ref(),
            data_dir: fs::metadata(&self.0.data_dir).ok().map(|found| (found.dev(), found.ino())),
            last_began: latest.map_or(0, |latest| latest.began),
            trusts_folders: look != Look::Exhaustive && (since.is_none() || is_quiet),
            tally: Tally::default(),
        };
        let changed = heard.filter(|_| look == Look::Quick).unwrap_or(Changed::All);
        let is_partial = !matches!(changed, Changed::All);
        let old = latest.map(|latest| objects.tree(latest.id)).transpose()?;
        let old_top = old.as_ref().map(|old| old.top);
        let mut draft = scan.run(&mut objects, old_top, &changed, found.dev())?;
        if is_partial && scan.tally.met_hard_link.load(Relaxed) {
            draft = scan.run(&mut objects, old_top, &Changed::All, found.dev())?;
        }
        let top = match (draft, old_top) {
            (None, Some(top)) => top,
            (draft, _) => {
                let draft = draft.unwrap_or_default();
                let room = self.room_for(&draft, &directory.scope);
                draft.store(&mut objects, &root, room)?
            }
        };
        let origin =
            old.as_ref().filter(|_| is_partial).map_or_else(|| directory.origin(), |old| old.origin.clone());
        let tree = Tree { top, origin };
        let id = match latest.filter(|_| old.as_ref() == Some(&tree) && !objects.has_unsaved()) {
            Some(latest) => latest.id,
            None => objects.save_tree(tree, &directory.owner)?,
        };
        let now = Latest { id, began, is_large: is_partial || scan.tally.seen.load(Relaxed) > SMALL };
        if now.is_large || latest.is_none_or(|latest| latest.id != id) {
            now.write(&self.0.file_about("latest", path));
        }
        watch.since = Some((now, identity));
        Ok(id)
    }

    /// How many of the bytes that have yet to be read may be kept.
    fn room_for(&self, draft: &Draft, scope: &Scope) -> u64 {
        /// So that an ordinary edit is kept, however large the directory is and however full the disk.
        const IN_ANY_DIRECTORY: u64 = 16 << 20;
        const ON_ANY_DISK: u64 = 256 << 10;
        let (kept, wanted) = draft.bytes();
        let share = match scope {
            Scope::Own => self.0.budget,
            Scope::Users | Scope::CopyOf(_) => (self.0.budget / 4).saturating_sub(kept),
        };
        let room =
            if wanted <= ON_ANY_DISK { 0 } else { share.max(IN_ANY_DIRECTORY).min(self.room_on_disk()) };
        room.max(ON_ANY_DISK)
    }
}

impl Directory {
    /// The directory whose repository and rules apply.
    pub(crate) fn original(&self) -> &Path {
        if let Scope::CopyOf(original) = &self.scope { original } else { &self.path }
    }

    fn origin(&self) -> Option<Origin> {
        (self.scope != Scope::Own).then(|| Origin {
            directory: as_bytes(&self.path).to_vec(),
            original: as_bytes(self.original()).to_vec(),
            rules: OuterRules::around(self.original()),
        })
    }
}

impl Watches {
    pub(crate) fn find(&self, directory: &Path) -> Option<Arc<Mutex<Watch>>> {
        let mut watches = lock(&self.0);
        let index = watches.iter().rposition(|(path, _)| path.as_os_str() == directory.as_os_str())?;
        watches[index..].rotate_left(1);
        watches.last().map(|(_, watch)| watch.clone())
    }

    fn add(&self, directory: &Path) -> Arc<Mutex<Watch>> {
        let watch = Arc::new(Mutex::new(Watch { journal: Journal::start(directory).ok(), since: None }));
        let mut watches = lock(&self.0);
        if watches.len() == MOST_JOURNALS {
            watches.remove(0);
        }
        watches.push((directory.to_owned(), watch.clone()));
        watch
    }
}

impl Database {
    /// A small file of this kind that concerns one directory.
    pub(crate) fn file_about(&self, kind: &str, directory: &Path) -> PathBuf {
        self.folder().join(kind).join(ObjectId::of(as_bytes(directory)).to_string())
    }

    /// Has each directory's next snapshot read all its files.
    pub(crate) fn forget_directories(&self) {
        lock(&self.watches.0).clear();
        fs::remove_dir_all(self.folder().join("latest")).ok();
    }
}

impl Latest {
    pub(crate) fn read(file: &Path) -> Option<Self> {
        decode(&fs::read(file).ok()?).ok()
    }

    fn write(&self, file: &Path) {
        // In place, since truncating a file makes ext4 flush it.
        open_small(file, false).and_then(|file| file.write_all_at(&encode(self), 0)).ok();
    }
}

/// Makes the file and its folder if need be.
pub(crate) fn open_small(file: &Path, appends: bool) -> io::Result<File> {
    let open =
        || File::options().read(true).write(true).append(appends).create(true).truncate(false).open(file);
    open().or_else(|_| fs::create_dir_all(file.with_file_name("")).and_then(|()| open()))
}
