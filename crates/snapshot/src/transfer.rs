//! Objects as such: sending snapshots elsewhere, taking them in, and erasing those that nothing needs.

use std::{collections::HashSet, fs, path::Path, time::Duration};

use crate::{
    Entry, Error, MAX_OBJECT_BYTES, ObjectId, Result, SnapshotId, Snapshots,
    manifest::{Manifest, Root, decode},
    objects::Objects,
    take::Stamps,
};

impl Snapshots {
    /// The objects of a snapshot that are not in `seen`, which they join. Each comes after those that it names.
    pub fn objects(&self, id: SnapshotId, seen: &mut HashSet<ObjectId>) -> Result<Vec<ObjectId>> {
        reach(&self.0.objects()?, id, seen)
    }

    /// Gives another data directory, which has no snapshots yet, all of these as of one instant.
    pub fn copy_to(&self, data_dir: &Path) -> Result<()> {
        self.0.copy_to(&Self::new(data_dir).0)
    }

    pub fn object(&self, id: ObjectId) -> Result<Vec<u8>> {
        self.0.objects()?.get(id)
    }

    /// Keeps objects from elsewhere, each under its own hash. Only [`Self::adopt`] makes a snapshot of them.
    pub fn add_objects(&self, added: impl IntoIterator<Item = Vec<u8>>) -> Result<()> {
        let mut objects = self.0.objects()?;
        for bytes in added {
            if bytes.len() > MAX_OBJECT_BYTES {
                return Err(Error::Damaged("one of its parts is too large".into()));
            }
            objects.add(ObjectId::of(&bytes), bytes)?;
        }
        objects.save(|_| Ok(()))
    }

    /// Whether the snapshot is here and whole. That counts as a use of it.
    pub fn has(&self, id: SnapshotId) -> Result<bool> {
        self.0.objects()?.hold(id)
    }

    /// Objects that a snapshot lacks, as far as can be told without them. Add them and ask again until none is.
    pub fn missing(&self, id: SnapshotId) -> Result<Vec<ObjectId>> {
        let objects = self.0.objects()?;
        let absent = |ids: HashSet<ObjectId>| {
            let is_absent = |id| objects.size(id).map(|size| size.is_none().then_some(id)).transpose();
            ids.into_iter().filter_map(is_absent).collect::<Result<Vec<_>>>()
        };
        if objects.size(id)?.is_none() {
            return Ok(vec![id]);
        }
        let Root::Pages(pages) = decode(&objects.get(id)?)?;
        match absent(pages.into_iter().collect())? {
            pages if !pages.is_empty() => Ok(pages),
            _ => absent(
                Manifest::load(&objects, id)?.entries.iter().flat_map(Entry::chunks).copied().collect(),
            ),
        }
    }

    /// Checks that added objects make a whole and possible snapshot, which can then be used like any other.
    pub fn adopt(&self, id: SnapshotId) -> Result<()> {
        let mut objects = self.0.objects()?;
        if objects.hold(id)? {
            return Ok(());
        }
        objects.save(|objects| {
            let manifest = Manifest::load(objects, id)?;
            manifest.check()?;
            for entry in &manifest.entries {
                let size = |&chunk| objects.size(chunk)?.map(u64::from).ok_or(Error::Missing(chunk));
                if entry.chunks().iter().map(size).sum::<Result<u64>>()? != entry.size() {
                    return Err(Error::Damaged(format!("{:?} is not of its stated size", entry.path())));
                }
            }
            objects.mark_whole(id)
        })
    }

    /// Erases all but the `live` snapshots and what was used within `grace`, which covers the time from taking a
    /// snapshot to referring to it: give it minutes. Returns the number of objects erased.
    pub fn collect(&self, live: impl IntoIterator<Item = SnapshotId>, grace: Duration) -> Result<usize> {
        let mut objects = self.0.objects()?;
        let mut kept = HashSet::new();
        let mut erased = 0;
        let whole: HashSet<_> = objects.roots(None)?.into_iter().collect();
        let mut visited = HashSet::new();
        // A file may have the very bytes of a page, so being kept says nothing of what an object names.
        let mut keep = |objects: &Objects<'_>, id, kept: &mut HashSet<_>| {
            kept.insert(id);
            let Root::Pages(pages) = decode(&objects.get(id)?)?;
            for page in pages.into_iter().filter(|&page| visited.insert(page)) {
                kept.insert(page);
                kept.extend(decode::<Vec<Entry>>(&objects.get(page)?)?.iter().flat_map(Entry::chunks));
            }
            Ok::<_, Error>(())
        };
        live.into_iter().filter(|id| whole.contains(id)).try_for_each(|id| keep(&objects, id, &mut kept))?;
        objects.save(|objects| {
            objects.roots(Some(grace))?.into_iter().try_for_each(|id| keep(objects, id, &mut kept))?;
            erased = objects.sweep(&kept, grace)?;
            Ok(())
        })?;
        for file in fs::read_dir(self.0.folder().join("stamps")).into_iter().flatten().flatten() {
            if Stamps::read(&file.path()).is_none_or(|stamps| !kept.contains(&stamps.of)) {
                fs::remove_file(file.path()).ok();
            }
        }
        Ok(erased)
    }
}

fn reach(objects: &Objects<'_>, id: SnapshotId, seen: &mut HashSet<ObjectId>) -> Result<Vec<ObjectId>> {
    let (Root::Pages(pages), mut reached) = (decode(&objects.get(id)?)?, Vec::new());
    for page in pages {
        if seen.insert(page) {
            let entries: Vec<Entry> = decode(&objects.get(page)?)?;
            reached.extend(entries.iter().flat_map(Entry::chunks).filter(|&&chunk| seen.insert(chunk)));
            reached.push(page);
        }
    }
    reached.extend(seen.insert(id).then_some(id));
    Ok(reached)
}
