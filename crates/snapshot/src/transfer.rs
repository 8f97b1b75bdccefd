//! Objects as such: sending snapshots elsewhere, taking their objects in, and checking all that is stored.

use std::{
    fs::{self, DirBuilder, File},
    os::unix::fs::DirBuilderExt,
    path::Path,
};

use rusqlite::Connection;

use crate::{
    Error, MAX_OBJECT_BYTES, ObjectId, Result, Seen, SnapshotId, Snapshots, about,
    objects::{Durability, FILE, Objects},
    tree::{Root, decode},
    walk::Walk,
};

/// An object as it is on disk.
#[derive(Clone)]
pub struct Stored {
    pub bytes: Vec<u8>,
    /// With zstd.
    pub is_packed: bool,
}

impl Snapshots {
    /// The objects of a snapshot that are not in `seen`, which they join. Most of those that `base` has are left out.
    pub fn objects(
        &self,
        id: SnapshotId,
        base: Option<SnapshotId>,
        seen: &mut Seen,
    ) -> Result<Vec<ObjectId>> {
        let mut objects = self.0.objects()?;
        let base = match base.and_then(|base| decode(&objects.get(base).ok()?).ok()) {
            Some(Root::Tree(tree) | Root::Contested(tree, _)) => Some(tree.top),
            _ => None,
        };
        let mut walk = Walk::new(&mut objects, seen);
        walk.snapshot(id, base)?;
        if walk.is_cut_short {
            Err(Error::Damaged("not all of it can be read".into()))
        } else {
            Ok(walk.found)
        }
    }

    pub fn object(&self, id: ObjectId) -> Result<Vec<u8>> {
        self.0.objects()?.get(id)
    }

    /// The same as it is stored, once it is checked.
    pub fn stored(&self, id: ObjectId) -> Result<Stored> {
        let mut objects = self.0.objects()?;
        objects.get(id)?;
        objects.stored(id)?.ok_or(Error::Missing(id))
    }

    /// Keeps objects from elsewhere, each under its own hash. They make a snapshot only once that is adopted.
    pub fn add_objects(&self, added: impl IntoIterator<Item = Stored>) -> Result<()> {
        let mut objects = self.0.objects()?;
        for stored in added {
            let bytes = objects.unpack(stored).filter(|bytes| bytes.len() <= MAX_OBJECT_BYTES);
            objects
                .add(&bytes.ok_or(Error::Damaged("one of its parts is too large or unreadable".into()))?)?;
        }
        objects.write(Durability::Later, |_| Ok(()))
    }

    /// Whether the snapshot is here and whole. That counts as a use of it.
    pub fn has(&self, id: SnapshotId) -> Result<bool> {
        self.0.objects()?.hold(id)
    }

    /// Objects that a snapshot lacks, as far as can be told without them. Add them and ask again until none is.
    pub fn missing(&self, id: SnapshotId) -> Result<Vec<ObjectId>> {
        let mut objects = self.0.objects()?;
        let found = objects.reach(id, &mut Seen::default())?;
        let is_absent = |id| objects.contains(id).map(|is_here| (!is_here).then_some(id)).transpose();
        found.into_iter().filter_map(is_absent).collect()
    }

    /// Gives another data directory, which has no snapshots yet, all of these as of one instant.
    pub fn copy_to(&self, data_dir: &Path) -> Result<Self> {
        let copy = self.moved_to(data_dir);
        if self.0.exists() {
            let folder = copy.0.folder();
            let file = folder.join(FILE);
            DirBuilder::new().recursive(true).mode(0o700).create(&folder).map_err(about(&folder))?;
            // They spare the copy reading what has not changed.
            for latest in fs::read_dir(self.0.folder().join("latest")).into_iter().flatten().flatten() {
                let latest_there = folder.join("latest").join(latest.file_name());
                fs::create_dir_all(folder.join("latest"))
                    .and_then(|()| fs::copy(latest.path(), latest_there))
                    .ok();
            }
            let name = file.as_os_str().as_encoded_bytes();
            self.0.objects()?.sql().execute("VACUUM INTO CAST(?1 AS TEXT)", [name])?;
            Connection::open(&file)?.execute_batch("PRAGMA journal_mode = WAL")?;
            for path in [file, folder] {
                File::open(&path).and_then(|it| it.sync_all()).map_err(about(&path))?;
            }
        }
        Ok(copy)
    }

    /// Reads all that the snapshots are made of, and gives the number of objects that are damaged or missing.
    pub fn count_damage(&self) -> Result<usize> {
        if !self.0.exists() {
            return Ok(0);
        }
        let mut objects = self.0.objects()?;
        // So that a collection meanwhile is not taken for damage.
        objects.sql().execute_batch("BEGIN")?;
        let mut seen = Seen::default();
        let mut damaged = 0;
        for row in objects.rows_after(0)? {
            for id in objects.reach(row.id, &mut seen)? {
                match objects.get(id) {
                    Err(error) if error.is_damage() => damaged += 1,
                    read => _ = read?,
                }
            }
        }
        objects.sql().execute_batch("COMMIT")?;
        if damaged > 0 {
            self.0.forget_directories();
        }
        Ok(damaged)
    }
}

impl Objects<'_> {
    /// The objects that a snapshot names and that are not in `seen`, as far as it can be read.
    pub(crate) fn reach(&mut self, id: SnapshotId, seen: &mut Seen) -> Result<Vec<ObjectId>> {
        let mut walk = Walk::new(self, seen);
        walk.snapshot(id, None)?;
        Ok(walk.found)
    }
}
