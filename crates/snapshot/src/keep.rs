//! Reads and stores what a scan found changed, as far as there is room. The largest things go without.

use std::{
    path::{Path, PathBuf},
    sync::{LazyLock, Mutex},
    thread,
};

use rustix::fs::fstat;

use crate::{
    Content, Entry, Reason, Result, SnapshotId, Snapshots,
    beneath::Beneath,
    lock,
    objects::Objects,
    scan::{Draft, stamp_of},
    tree::Folder,
};

/// A folder with more things that are too large is given up as a whole.
const CROWD: usize = 32;

/// A file to be read, and its path.
type Wanted<'a> = (PathBuf, &'a mut Entry);

enum Item<'a> {
    File(&'a mut Entry),
    Folder(PathBuf, &'a mut Draft),
}

impl Draft {
    /// The bytes beneath it that are kept already, and those that have yet to be read.
    pub(crate) fn bytes(&self) -> (u64, u64) {
        let mut sums = (0_u64, 0_u64);
        let mut folders = self.folders.iter().peekable();
        for (index, entry) in self.entries.iter().enumerate().filter(|_| !self.is_rebuildable) {
            let (kept, wanted) = match folders.next_if(|(at, _)| *at == index) {
                Some((_, draft)) => draft.bytes(),
                None => (entry.kept_bytes(), if entry.is_unkept() { entry.size() } else { 0 }),
            };
            sums = (sums.0.saturating_add(kept), sums.1.saturating_add(wanted));
        }
        sums
    }

    /// Reads files of at most `room` bytes in all, and stores the listings.
    pub(crate) fn store(
        mut self,
        objects: &mut Objects<'_>,
        root: &Beneath,
        mut room: u64,
    ) -> Result<Folder> {
        let mut wanted = Vec::new();
        self.choose(Path::new(""), &mut room, &mut wanted);
        read_all(objects, root, wanted)?;
        self.store_listings(objects)
    }

    fn choose<'a>(&'a mut self, path: &Path, room: &mut u64, wanted: &mut Vec<Wanted<'a>>) {
        if self.is_rebuildable {
            return;
        }
        let mut items = Vec::new();
        for (index, draft) in &mut self.folders {
            items.push((draft.bytes().1, Item::Folder(path.join(self.entries[*index].name()), draft)));
        }
        let files = self.entries.iter_mut().filter(|entry| entry.is_unkept());
        items.extend(files.map(|entry| (entry.size(), Item::File(entry))));
        if items.iter().map(|(bytes, _)| *bytes).fold(0, u64::saturating_add) > *room {
            items.sort_by_key(|(bytes, _)| *bytes);
            let fitting =
                items.iter().scan(*room, |left, (bytes, _)| left.checked_sub(*bytes).map(|it| *left = it));
            if items.len() - fitting.count() > CROWD && !path.as_os_str().is_empty() {
                return;
            }
        }
        for (bytes, item) in items {
            match item {
                Item::Folder(path, draft) => draft.choose(&path, room, wanted),
                Item::File(entry) if bytes <= *room => {
                    *room -= bytes;
                    wanted.push((path.join(entry.name()), entry));
                }
                Item::File(_) => {}
            }
        }
    }

    fn store_listings(mut self, objects: &mut Objects<'_>) -> Result<Folder> {
        for (index, draft) in self.folders {
            self.entries[index].content = Content::Folder(draft.store_listings(objects)?);
        }
        objects.add_folder(&self.entries, self.is_rebuildable)
    }
}

fn read_all(objects: &mut Objects<'_>, root: &Beneath, wanted: Vec<Wanted<'_>>) -> Result<()> {
    const WORTH_A_THREAD: u64 = 4 << 20;
    // Opening a file costs about as much as reading a page.
    let work = wanted.iter().map(|(_, entry)| entry.size().saturating_add(4096)).fold(0, u64::saturating_add);
    let helpers = match (work / WORTH_A_THREAD) as usize {
        0 => 0,
        worth => worth.min(wanted.len().min(cores()) - 1),
    };
    let wanted = Mutex::new(wanted.into_iter());
    let read_some = |objects: &mut Objects<'_>| {
        let mut files = std::iter::from_fn(|| lock(&wanted).next());
        files.try_for_each(|(path, entry)| read(objects, root, &path, entry))
    };
    let database = objects.database;
    thread::scope(|scope| {
        let help = || database.objects().and_then(|mut objects| read_some(&mut objects).map(|()| objects));
        let helpers = Vec::from_iter((0..helpers).map(|_| scope.spawn(help)));
        read_some(objects)?;
        helpers
            .into_iter()
            .try_for_each(|helper| objects.absorb(helper.join().expect("reading does not panic")?))
    })
}

/// A file that shrinks meanwhile is read again.
fn read(objects: &mut Objects<'_>, root: &Beneath, path: &Path, entry: &mut Entry) -> Result<()> {
    const ATTEMPTS: usize = 3;
    // What it has gained since the scan counts only within reason. The next snapshot sees that it differs.
    let most = entry.size().saturating_add(64 << 20);
    entry.content = Content::LeftOut(Reason::Unreadable);
    for _ in 0..ATTEMPTS {
        let Ok((stat, file)) = root.file(path).and_then(|file| Ok((fstat(&file)?, file))) else { break };
        if let Ok(blob) = objects.add_blob(&file, most.min(stat.st_size.cast_unsigned()))? {
            entry.content = Content::File(blob);
            entry.stamp = stamp_of(&stat);
            break;
        }
    }
    Ok(())
}

pub(crate) fn cores() -> usize {
    static CORES: LazyLock<usize> =
        LazyLock::new(|| thread::available_parallelism().map_or(1, usize::from).min(8));
    *CORES
}

impl Snapshots {
    /// The files and folders of a snapshot that were too large to keep, with their sizes.
    pub fn too_large(&self, id: SnapshotId) -> Result<Vec<(PathBuf, u64)>> {
        let mut objects = self.0.objects()?;
        let top = objects.tree(id)?.top;
        too_large(&mut objects, Path::new(""), top)
    }
}

fn too_large(objects: &mut Objects<'_>, path: &Path, folder: Folder) -> Result<Vec<(PathBuf, u64)>> {
    let mut found = Vec::new();
    let entries = if folder.too_large == 0 { Vec::new() } else { objects.listing(folder)? };
    for entry in entries.iter().filter(|entry| entry.too_large_bytes() > 0) {
        let path = path.join(entry.name());
        match entry.folder().map(|inner| too_large(objects, &path, inner)).transpose()? {
            Some(inner) if inner.len() <= CROWD => found.extend(inner),
            _ => found.push((path, entry.too_large_bytes())),
        }
    }
    Ok(found)
}
