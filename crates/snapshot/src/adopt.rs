//! Making snapshots of objects that came from elsewhere.

use std::collections::{HashMap, HashSet};

use crate::{
    Content, Error, ObjectId, Result, Seen, SnapshotId, Snapshots,
    blob::Blob,
    flat::FlatEntry,
    objects::Objects,
    tree::{DEEPEST, Folder, Root, decode},
};

/// The most that a stranger's snapshot may stand for. A few objects can name each other many times over.
const MAX_BYTES: u64 = 16 << 30;
const MAX_ENTRIES: u64 = 2_000_000;
const MAX_LISTING_BYTES: u64 = 64 << 20;

impl Snapshots {
    /// For a snapshot that one of our own machines took, once nothing of it is [missing](Self::missing).
    pub fn adopt(&self, id: SnapshotId) -> Result<()> {
        let mut objects = self.0.objects()?;
        for part in objects.reach(id, &mut Seen::default())? {
            objects.contains(part)?.then_some(()).ok_or(Error::Missing(part))?;
            objects.relied_on.insert(part);
        }
        objects.commit(&[id], "")
    }

    /// For a stranger's snapshots. Each must be possible, and made of `given` objects alone: knowing the id of
    /// something in this store gives no claim to it. An error comes with the place of its snapshot among `ids`.
    pub fn adopt_foreign(&self, ids: &[SnapshotId], given: &HashSet<ObjectId>) -> Result<(), (usize, Error)> {
        let objects = self.0.objects().map_err(|error| (0, error))?;
        let mut check = Check { objects, given, sizes: HashMap::new(), folders: HashMap::new() };
        for (index, &id) in ids.iter().enumerate() {
            check.snapshot(id).map_err(|error| (index, error))?;
        }
        check.objects.commit(ids, "").map_err(|error| (0, error))
    }
}

struct Check<'a> {
    objects: Objects<'a>,
    given: &'a HashSet<ObjectId>,
    sizes: HashMap<(ObjectId, u8), u64>,
    folders: HashMap<Blob, Extent>,
}

#[derive(Clone, Copy, Default)]
struct Extent {
    entries: u64,
    bytes: u64,
    depth: usize,
}

impl Check<'_> {
    fn snapshot(&mut self, id: SnapshotId) -> Result<()> {
        let tree = match decode(&self.get(id)?)? {
            Root::Tree(tree) | Root::Contested(tree, _) => tree,
            Root::Flat(pages) => {
                for &page in &pages {
                    let entries: Vec<FlatEntry> = decode(&self.get(page)?)?;
                    entries.iter().flat_map(FlatEntry::chunks).try_for_each(|&chunk| self.claim(chunk))?;
                }
                self.objects.unflatten(&pages)?
            }
        };
        if tree.origin.is_some() {
            return Err(Error::Damaged("it claims to be of a directory on this machine".into()));
        }
        self.folder(tree.top, 0).map(drop)
    }

    fn folder(&mut self, folder: Folder, depth: usize) -> Result<Extent> {
        let too_much = || {
            Error::Damaged(format!(
                "it stands for more than {} GiB or {MAX_ENTRIES} entries",
                MAX_BYTES >> 30
            ))
        };
        if let Some(&known) = self.folders.get(&folder.listing).filter(|known| depth + known.depth <= DEEPEST)
        {
            return Ok(known);
        }
        if depth > DEEPEST || folder.listing.size > MAX_LISTING_BYTES {
            return Err(too_much());
        }
        self.blob(folder.listing)?;
        let mut extent = Extent::default();
        let mut last = Vec::new();
        for entry in self.objects.listing(folder)? {
            let name = &entry.name;
            let is_plain = !matches!(&name[..], b"." | b"..") && !name.contains(&b'/') && !name.contains(&0);
            // A restored program must not run as whoever restored it.
            let allowed_mode = if entry.is_folder() { 0o3777 } else { 0o777 };
            if !is_plain || *name <= last || entry.mode & !allowed_mode != 0 || entry.is_unkept() {
                return Err(Error::Damaged(format!("{:?} cannot be in a directory", entry.name())));
            }
            let inner = match entry.content {
                Content::Folder(folder) => self.folder(folder, depth + 1)?,
                Content::File(blob) => Extent { bytes: self.blob(blob)?, ..Extent::default() },
                _ => Extent::default(),
            };
            extent.entries += inner.entries + 1;
            extent.bytes = extent.bytes.saturating_add(inner.bytes);
            extent.depth = extent.depth.max(inner.depth + usize::from(entry.is_folder()));
            if extent.entries > MAX_ENTRIES || extent.bytes > MAX_BYTES {
                return Err(too_much());
            }
            last = entry.name;
        }
        self.folders.insert(folder.listing, extent);
        Ok(extent)
    }

    fn blob(&mut self, blob: Blob) -> Result<u64> {
        let size = self.size(blob.id, blob.depth)?;
        if size == blob.size {
            Ok(size)
        } else {
            Err(Error::Damaged("a file is not of its stated size".into()))
        }
    }

    fn size(&mut self, id: ObjectId, depth: u8) -> Result<u64> {
        if let Some(&size) = self.sizes.get(&(id, depth)) {
            return Ok(size);
        }
        self.claim(id)?;
        let mut size = if depth == 0 { self.objects.get(id)?.len() as u64 } else { 0 };
        for part in if depth == 0 { Vec::new() } else { self.objects.list(id)? } {
            size = size.saturating_add(self.size(part, depth - 1)?);
        }
        self.sizes.insert((id, depth), size);
        Ok(size)
    }

    fn get(&mut self, id: ObjectId) -> Result<Vec<u8>> {
        self.claim(id)?;
        self.objects.get(id)
    }

    /// What was made of a flat snapshot's objects is relied on already.
    fn claim(&mut self, id: ObjectId) -> Result<()> {
        if self.given.contains(&id) {
            self.objects.relied_on.insert(id);
        }
        self.objects.relied_on.contains(&id).then_some(()).ok_or(Error::Missing(id))
    }
}
