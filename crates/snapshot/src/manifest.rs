//! What a snapshot is made of, and its stored form.

use std::{
    ffi::OsStr,
    fmt,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    str::FromStr,
};

use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Error, MAX_BYTES, MAX_ENTRIES, MAX_FILE_BYTES, Result, objects::Objects};

pub(crate) const CHUNK_BYTES: u64 = 1 << 20;

/// The BLAKE3 hash of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectId(#[serde(with = "serde_bytes")] pub(crate) [u8; 32]);

/// The id of a snapshot's root.
pub type SnapshotId = ObjectId;

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(with = "serde_bytes")]
    pub(crate) path: Vec<u8>,
    pub content: Content,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    Folder {
        mode: u32,
    },
    File {
        mode: u32,
        size: u64,
        chunks: Vec<ObjectId>,
    },
    Link(#[serde(with = "serde_bytes")] Vec<u8>),
    /// Something stood here that was not copied, so restoring must leave it alone.
    LeftOut(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    Ignored,
    TooLarge,
    /// A socket, a pipe or a device.
    Special,
    Unreadable,
}

/// A later format is a new variant.
#[derive(Serialize, Deserialize)]
pub(crate) enum Root {
    Pages(Vec<ObjectId>),
}

pub(crate) struct Manifest {
    pub pages: Vec<ObjectId>,
    /// A folder comes just before what it holds.
    pub entries: Vec<Entry>,
}

impl Entry {
    /// Relative to the directory.
    pub fn path(&self) -> &Path {
        Path::new(OsStr::from_bytes(&self.path))
    }

    pub(crate) fn chunks(&self) -> &[ObjectId] {
        if let Content::File { chunks, .. } = &self.content { chunks } else { &[] }
    }

    pub(crate) fn size(&self) -> u64 {
        if let Content::File { size, .. } = self.content { size } else { 0 }
    }

    pub(crate) fn left_out(&self) -> Option<(PathBuf, Reason)> {
        if let Content::LeftOut(reason) = self.content { Some((self.path().into(), reason)) } else { None }
    }
}

impl Manifest {
    pub(crate) fn load(objects: &Objects<'_>, id: SnapshotId) -> Result<Self> {
        let (Root::Pages(pages), mut entries) = (decode(&objects.get(id)?)?, Vec::new());
        for &page in &pages {
            let page: Vec<Entry> = decode(&objects.get(page)?)?;
            if entries
                .last()
                .zip(page.first())
                .is_some_and(|(last, next): (&Entry, _)| last.path() >= next.path())
            {
                return Err(Error::Damaged("its pages are out of order".into()));
            }
            entries.extend(page);
            if entries.len() > MAX_ENTRIES {
                return Err(Error::TooLarge);
            }
        }
        Ok(Self { pages, entries })
    }

    /// Adds the pages that `earlier` lacks, and gives the root. Where a page ends depends on names alone, so a
    /// change rewrites only the page that it is in.
    pub(crate) fn save(
        entries: &[Entry],
        earlier: &[ObjectId],
        objects: &mut Objects<'_>,
    ) -> Result<Vec<u8>> {
        const USUAL_PAGE: u64 = 128;
        const LONGEST_PAGE: usize = 768;
        let ends_page = |entry: &Entry| (crate::scan::digest(&entry.path) >> 32).is_multiple_of(USUAL_PAGE);
        let earlier = std::collections::HashSet::<&ObjectId>::from_iter(earlier);
        let mut pages = Vec::new();
        for page in entries.split_inclusive(ends_page).flat_map(|page| page.chunks(LONGEST_PAGE)) {
            let bytes = encode(&page);
            let id = ObjectId::of(&bytes);
            if !earlier.contains(&id) {
                objects.add(id, bytes)?;
            }
            pages.push(id);
        }
        Ok(encode(&Root::Pages(pages)))
    }

    /// Whether a directory could really look like this.
    pub(crate) fn check(&self) -> Result<()> {
        let mut folders = vec![Path::new("")];
        let mut last = Path::new("");
        for entry in &self.entries {
            let path = entry.path();
            while folders.last().is_some_and(|&folder| Some(folder) != path.parent()) {
                folders.pop();
            }
            let mut names = entry.path.split(|&byte| byte == b'/');
            let is_plain = names.all(|name| !matches!(name, b"" | b"." | b"..") && !name.contains(&0));
            let is_sized = entry.size() <= MAX_FILE_BYTES
                && entry.size().div_ceil(CHUNK_BYTES) == entry.chunks().len() as u64;
            if !is_plain || !is_sized || folders.is_empty() || path <= last {
                return Err(Error::Damaged(format!("{path:?} cannot be in a directory")));
            }
            last = path;
            folders.extend(matches!(entry.content, Content::Folder { .. }).then_some(path));
        }
        if self.entries.iter().map(Entry::size).sum::<u64>() > MAX_BYTES {
            Err(Error::TooLarge)
        } else {
            Ok(())
        }
    }
}

fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("plain data always encodes")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| Error::Damaged(error.to_string()))
}

impl ObjectId {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }
}

impl fmt::Display for ObjectId {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        blake3::Hash::from(self.0).fmt(out)
    }
}

impl FromStr for ObjectId {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let hash =
            blake3::Hash::from_hex(text).map_err(|_| Error::Damaged(format!("{text:.80?} is not an id")))?;
        Ok(Self(hash.into()))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Ignored => write!(out, "ignored"),
            Self::TooLarge => write!(out, "larger than {} MiB", MAX_FILE_BYTES >> 20),
            Self::Special => write!(out, "not a file, a folder or a link"),
            Self::Unreadable => write!(out, "unreadable"),
        }
    }
}
