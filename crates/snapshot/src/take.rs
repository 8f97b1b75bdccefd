//! Taking a snapshot. Only the files whose stamps have changed since the directory's last one are read.

use std::{
    fs,
    io::{ErrorKind, Read},
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use crate::{
    Content, Entry, MAX_FILE_BYTES, ObjectId, Reason, Result, Scope, SnapshotId, Snapshots, Taken, about,
    folder::Folder,
    manifest::{CHUNK_BYTES, Manifest},
    objects::Objects,
    scan::{Scan, Stamp},
};

impl Snapshots {
    /// Returns once the snapshot is on disk. A workspace of our own that does not exist yet is empty.
    pub fn take(&self, directory: &Path, scope: Scope) -> Result<Taken> {
        let (id, entries) = self.take_entries(directory, scope)?;
        Ok(Taken { id, left_out: entries.iter().filter_map(Entry::left_out).collect() })
    }

    pub(crate) fn take_entries(&self, directory: &Path, scope: Scope) -> Result<(SnapshotId, Vec<Entry>)> {
        let mut objects = self.0.objects()?;
        let stamps_file = self.stamps_file(directory);
        let last = Stamps::read(&stamps_file).filter(|last| objects.hold(last.of).unwrap_or(false));
        let earlier = last.as_ref().map(|last| Manifest::load(&objects, last.of)).transpose()?;
        let Manifest { pages, entries: known } =
            earlier.unwrap_or(Manifest { pages: Vec::new(), entries: Vec::new() });
        let (entries, stamps) = match Folder::open(directory) {
            Err(error) if error.kind() == ErrorKind::NotFound && scope == Scope::Own => Default::default(),
            root => {
                let root = root.map_err(about(directory))?;
                let mut found = Scan::run(&root, scope, &self.0.data_dir)?;
                let known = known.into_iter().zip(last.iter().flat_map(|last| last.stamps.iter().copied()));
                fill(&mut found, known, &root, &mut objects)?;
                found.into_iter().unzip::<_, _, Vec<_>, Vec<_>>()
            }
        };
        let root = Manifest::save(&entries, &pages, &mut objects)?;
        let now = Stamps { of: ObjectId::of(&root), stamps };
        if last.as_ref().is_none_or(|last| last.of != now.of) && !objects.hold(now.of)? {
            objects.add(now.of, root)?;
            objects.save(|objects| objects.mark_whole(now.of))?;
        }
        if last.as_ref() != Some(&now) {
            now.write(&stamps_file);
        }
        Ok((now.of, entries))
    }

    fn stamps_file(&self, directory: &Path) -> PathBuf {
        self.0.folder().join("stamps").join(ObjectId::of(directory.as_os_str().as_bytes()).to_string())
    }
}

/// Gives each file its chunks: those that it had if its stamp is the same, or else those that it has now.
fn fill(
    found: &mut [(Entry, Stamp)],
    known: impl Iterator<Item = (Entry, Stamp)>,
    root: &Folder,
    objects: &mut Objects<'_>,
) -> Result<()> {
    let mut known = known.peekable();
    for (entry, stamp) in found {
        while known.next_if(|(old, _)| old.path != entry.path && old.path() < entry.path()).is_some() {}
        let old = known.next_if(|(old, _)| old.path == entry.path);
        let Content::File { mode, .. } = entry.content else { continue };
        entry.content = match old {
            Some((Entry { content: file @ Content::File { .. }, .. }, old)) if old == *stamp && old != 0 => {
                file
            }
            _ => read(root, entry.path(), mode, objects)?,
        };
    }
    Ok(())
}

fn read(root: &Folder, path: &Path, mode: u32, objects: &mut Objects<'_>) -> Result<Content> {
    let Ok(file) = root.file(path) else { return Ok(Content::LeftOut(Reason::Unreadable)) };
    let mut size = 0;
    let mut chunks = Vec::new();
    while size == chunks.len() as u64 * CHUNK_BYTES {
        let mut chunk = Vec::with_capacity(8 << 10);
        match (&file).take(CHUNK_BYTES).read_to_end(&mut chunk) {
            Ok(0) => break,
            Ok(_) if size >= MAX_FILE_BYTES => return Ok(Content::LeftOut(Reason::TooLarge)),
            Ok(length) => size += length as u64,
            Err(_) => return Ok(Content::LeftOut(Reason::Unreadable)),
        }
        let id = ObjectId::of(&chunk);
        chunks.push(id);
        chunk.shrink_to_fit();
        objects.add(id, chunk)?;
    }
    Ok(Content::File { mode, size, chunks })
}

/// The stamps of the entries of a directory's last snapshot. Losing them costs only time.
#[derive(PartialEq)]
pub(crate) struct Stamps {
    pub of: SnapshotId,
    stamps: Vec<Stamp>,
}

impl Stamps {
    pub(crate) fn read(file: &Path) -> Option<Self> {
        let bytes = fs::read(file).ok()?;
        let (checked, checksum) = bytes.split_last_chunk()?;
        let (of, stamps) = checked.split_first_chunk().filter(|_| ObjectId::of(checked).0 == *checksum)?;
        Some(Self {
            of: ObjectId(*of),
            stamps: stamps.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect(),
        })
    }

    fn write(&self, file: &Path) {
        let mut bytes = self.of.0.to_vec();
        bytes.extend(self.stamps.iter().flat_map(|stamp| stamp.to_le_bytes()));
        bytes.extend(ObjectId::of(&bytes).0);
        // Truncating a file makes ext4 flush it, and removing it first does not.
        fs::remove_file(file).ok();
        fs::write(file, bytes).ok();
    }
}
