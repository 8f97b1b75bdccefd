//! Finds the objects that a snapshot is made of.

use std::collections::HashSet;

use crate::{
    Entry, ObjectId, Result, SnapshotId,
    blob::Blob,
    flat::FlatEntry,
    objects::Objects,
    tree::{Folder, Root, decode, named},
};

/// What earlier walks have found. A file may have the very bytes of a listing, so having found an object says
/// nothing of what it names.
#[derive(Default)]
pub struct Seen {
    pub(crate) objects: HashSet<ObjectId>,
    lists: HashSet<(ObjectId, u8)>,
    listings: HashSet<Blob>,
    pages: HashSet<ObjectId>,
}

pub(crate) struct Walk<'a, 'b> {
    objects: &'a mut Objects<'b>,
    seen: &'a mut Seen,
    /// The objects that were not seen before.
    pub found: Vec<ObjectId>,
    /// Whether some of them could not be read, so that what they name is unknown.
    pub is_cut_short: bool,
}

impl<'a, 'b> Walk<'a, 'b> {
    pub(crate) fn new(objects: &'a mut Objects<'b>, seen: &'a mut Seen) -> Self {
        Self { objects, seen, found: Vec::new(), is_cut_short: false }
    }

    /// Passes over what `base` has at the same paths, at a cost that follows the difference.
    pub(crate) fn snapshot(&mut self, id: SnapshotId, base: Option<Folder>) -> Result<()> {
        self.object(id);
        match self.read(|objects| decode(&objects.get(id)?))? {
            Some(Root::Tree(tree) | Root::Contested(tree, _)) => self.folder(tree.top, base),
            Some(Root::Flat(pages)) => pages.into_iter().try_for_each(|page| self.page(page)),
            None => Ok(()),
        }
    }

    fn page(&mut self, id: ObjectId) -> Result<()> {
        self.object(id);
        if self.seen.pages.insert(id) {
            let entries: Option<Vec<FlatEntry>> = self.read(|objects| decode(&objects.get(id)?))?;
            entries.iter().flatten().flat_map(FlatEntry::chunks).for_each(|&chunk| self.object(chunk));
        }
        Ok(())
    }

    fn folder(&mut self, folder: Folder, base: Option<Folder>) -> Result<()> {
        if base.is_some_and(|base| base.listing == folder.listing)
            || !self.seen.listings.insert(folder.listing)
        {
            return Ok(());
        }
        self.blob(folder.listing, base.map(|base| base.listing))?;
        let old = base.map(|base| self.objects.listing(base)).transpose()?.unwrap_or_default();
        for entry in self.read(|objects| objects.listing(folder))?.unwrap_or_default() {
            let old = named(&old, entry.name());
            if let Some(folder) = entry.folder() {
                self.folder(folder, old.and_then(Entry::folder))?;
            } else if let Some(blob) = entry.blob() {
                self.blob(blob, old.and_then(Entry::blob))?;
            }
        }
        Ok(())
    }

    fn blob(&mut self, blob: Blob, base: Option<Blob>) -> Result<()> {
        if let Some(base) = base {
            if base == blob {
                return Ok(());
            }
            let found = self.found.len();
            self.list(base.id, base.depth)?;
            self.found.truncate(found);
        }
        self.list(blob.id, blob.depth)
    }

    fn list(&mut self, id: ObjectId, depth: u8) -> Result<()> {
        self.object(id);
        if depth > 0 && self.seen.lists.insert((id, depth)) {
            let ids = self.read(|objects| objects.list(id))?;
            ids.into_iter().flatten().try_for_each(|id| self.list(id, depth - 1))?;
        }
        Ok(())
    }

    fn object(&mut self, id: ObjectId) {
        if self.seen.objects.insert(id) {
            self.found.push(id);
        }
    }

    fn read<T>(&mut self, read: impl FnOnce(&mut Objects<'_>) -> Result<T>) -> Result<Option<T>> {
        match read(self.objects) {
            Err(error) if error.is_damage() => {
                self.is_cut_short = true;
                Ok(None)
            }
            read => read.map(Some),
        }
    }
}
