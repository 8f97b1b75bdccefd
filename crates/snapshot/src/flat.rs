//! The snapshots of release 0.1, which listed all paths in pages. Each is made into a tree when it is first read.

use serde::Deserialize;

use crate::{
    Content, Entry, Error, ObjectId, Reason, Result, SnapshotId,
    blob::Blob,
    objects::{Durability, Objects},
    tree::{DEEPEST, Tree, as_path, decode},
};

const MAX_FILE_BYTES: u64 = 100 << 20;
const MAX_BYTES: u64 = 2 << 30;
const MAX_ENTRIES: usize = 500_000;

/// A folder comes just before what it holds.
#[derive(Deserialize)]
pub(crate) struct FlatEntry {
    #[serde(with = "serde_bytes")]
    path: Vec<u8>,
    content: FlatContent,
}

#[derive(Deserialize)]
enum FlatContent {
    Folder { mode: u32 },
    File { mode: u32, size: u64, chunks: Vec<ObjectId> },
    Link(#[serde(with = "serde_bytes")] Vec<u8>),
    LeftOut(Reason),
}

impl FlatEntry {
    pub(crate) fn chunks(&self) -> &[ObjectId] {
        if let FlatContent::File { chunks, .. } = &self.content { chunks } else { &[] }
    }

    fn size(&self) -> u64 {
        if let FlatContent::File { size, .. } = self.content { size } else { 0 }
    }
}

type Entries = std::iter::Peekable<std::vec::IntoIter<FlatEntry>>;

impl Objects<'_> {
    /// The flat snapshot stays as it is, so a kill at any point costs only the work.
    pub(crate) fn convert(&mut self, id: SnapshotId, pages: &[ObjectId]) -> Result<Tree> {
        const NOTE: &str = "UPDATE snapshots SET tree = ?2 WHERE id = ?1";
        if let Some(tree) = self.tree_made_of(id)?
            && self.hold(tree)?
        {
            return self.tree(tree);
        }
        let tree = self.unflatten(pages)?;
        let made = self.save_tree(tree.clone(), "")?;
        self.write(Durability::Later, |objects| Ok(objects.sql().execute(NOTE, [id.0, made.0])?))?;
        Ok(tree)
    }

    pub(crate) fn tree_made_of(&self, id: SnapshotId) -> Result<Option<SnapshotId>> {
        let mut select = self.sql().prepare_cached("SELECT max(tree) FROM snapshots WHERE id = ?1")?;
        Ok(select.query_row([id.0], |row| row.get::<_, Option<_>>(0))?.map(ObjectId))
    }

    pub(crate) fn unflatten(&mut self, pages: &[ObjectId]) -> Result<Tree> {
        let mut entries = Vec::<FlatEntry>::new();
        for &page in pages {
            entries.extend(decode::<Vec<FlatEntry>>(&self.get(page)?)?);
            if entries.len() > MAX_ENTRIES {
                return Err(Error::TooMany);
            }
        }
        if entries.iter().map(FlatEntry::size).fold(0, u64::saturating_add) > MAX_BYTES {
            return Err(Error::Damaged("it is larger than its format allows".into()));
        }
        let mut entries = entries.into_iter().peekable();
        let top = self.gather(&mut entries, b"", 0)?;
        match entries.next() {
            Some(stray) => {
                Err(Error::Damaged(format!("{:?} cannot be in a directory", as_path(&stray.path))))
            }
            None => Ok(Tree { top: self.add_folder(&top, false)?, origin: None }),
        }
    }

    /// The listing of the folder whose entries' paths begin with `prefix`.
    fn gather(&mut self, entries: &mut Entries, prefix: &[u8], depth: usize) -> Result<Vec<Entry>> {
        let is_inside =
            |entry: &FlatEntry| entry.path.strip_prefix(prefix).is_some_and(|name| !name.contains(&b'/'));
        let mut listing = Vec::new();
        while let Some(FlatEntry { path, content }) = entries.next_if(|it| depth <= DEEPEST && is_inside(it))
        {
            let (mode, content) = match content {
                FlatContent::Folder { mode } => {
                    let inside = self.gather(entries, &[&path[..], b"/"].concat(), depth + 1)?;
                    (mode, Content::Folder(self.add_folder(&inside, false)?))
                }
                FlatContent::File { mode, size, chunks } => {
                    (mode, Content::File(self.cut_anew(size, chunks)?))
                }
                FlatContent::Link(target) => (0, Content::Link(target)),
                FlatContent::LeftOut(reason) => (0, Content::LeftOut(reason)),
            };
            listing.push(Entry::new(&path[prefix.len()..], mode, content));
        }
        Ok(listing)
    }

    fn cut_anew(&mut self, size: u64, chunks: Vec<ObjectId>) -> Result<Blob> {
        if let Some(&blob) = self.converted.get(&chunks).filter(|blob| blob.size == size) {
            return Ok(blob);
        }
        let wrong_size = || Error::Damaged("a file is not of its stated size".into());
        let mut bytes = Vec::new();
        for &chunk in &chunks {
            bytes.extend(self.get(chunk)?);
            if bytes.len() as u64 > size.min(MAX_FILE_BYTES) {
                return Err(wrong_size());
            }
        }
        if bytes.len() as u64 != size {
            return Err(wrong_size());
        }
        let blob = self.add_bytes(&bytes)?;
        self.converted.insert(chunks, blob);
        Ok(blob)
    }
}
