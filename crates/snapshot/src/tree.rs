//! What a snapshot is made of, and its stored form.

use std::{
    ffi::OsStr,
    fmt,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
    str::FromStr,
};

use reinsman_git::OuterRules;
use serde::{Deserialize, Serialize, de::DeserializeOwned};

use crate::{Error, Result, blob::Blob, objects::Objects};

/// Folders that lie deeper are left out.
pub(crate) const DEEPEST: usize = 256;

/// In the mode of a folder of ours: it has the attribute by which an overlay hides the lower layers' folder.
pub(crate) const OPAQUE: u32 = 1 << 16;
pub(crate) const OPAQUE_ATTRIBUTE: &str = "user.overlay.opaque";

/// The BLAKE3 hash of an object.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord, Serialize, Deserialize)]
pub struct ObjectId(#[serde(with = "serde_bytes")] pub(crate) [u8; 32]);

/// The id of a snapshot's root.
pub type SnapshotId = ObjectId;

/// A later format is a new variant.
#[derive(Serialize, Deserialize)]
pub(crate) enum Root {
    /// Release 0.1 stored one list of all paths, in pages.
    Flat(Vec<ObjectId>),
    Tree(Tree),
    /// The start of a worker's changes, and the paths at which someone else's are mixed in with them.
    Contested(Tree, Vec<Vec<u8>>),
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Tree {
    pub top: Folder,
    /// Only a snapshot of someone's directory has one, and only while it holds their private files.
    pub origin: Option<Origin>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub(crate) struct Origin {
    pub directory: Vec<u8>,
    /// The directory that it is a copy of, or else the same again.
    pub original: Vec<u8>,
    pub rules: OuterRules,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Entry {
    #[serde(with = "serde_bytes")]
    pub(crate) name: Vec<u8>,
    pub mode: u32,
    pub content: Content,
    pub(crate) stamp: Stamp,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Content {
    Folder(Folder),
    File(Blob),
    Link(#[serde(with = "serde_bytes")] Vec<u8>),
    /// A file whose changes are seen, though its bytes are not kept: it is too large, or in a dependency tree.
    Unkept {
        size: u64,
    },
    LeftOut(Reason),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Folder {
    /// Its entries, in the order of their names.
    pub(crate) listing: Blob,
    /// The bytes beneath it that are kept.
    pub(crate) kept: u64,
    /// The bytes beneath it that are too many to keep.
    pub(crate) too_large: u64,
    /// Whether any file beneath it has other names.
    pub(crate) has_links: bool,
    /// Whether it is the top of a dependency or build tree.
    pub(crate) is_rebuildable: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Reason {
    Ignored,
    TooLarge,
    /// A socket, a pipe or a device.
    Special,
    Unreadable,
    /// The device by which an overlay notes that a file of a lower layer is removed. It can be made again.
    Whiteout,
}

/// Differs if a file may have changed. Times are in nanoseconds.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Stamp {
    #[serde(with = "postcard::fixint::le")]
    pub modified: i64,
    #[serde(with = "postcard::fixint::le")]
    pub changed: i64,
    pub inode: u64,
    /// Whether it is a file with other names, which may be in other projects.
    pub is_linked: bool,
}

impl Tree {
    pub(crate) fn directory(&self) -> Option<&Path> {
        self.origin.as_ref().map(|origin| as_path(&origin.directory))
    }
}

impl Entry {
    pub(crate) fn new(name: &[u8], mode: u32, content: Content) -> Self {
        Self { name: name.to_vec(), mode, content, stamp: Stamp::default() }
    }

    pub fn name(&self) -> &Path {
        as_path(&self.name)
    }

    /// That of a file, and otherwise zero.
    pub fn size(&self) -> u64 {
        match self.content {
            Content::File(blob) => blob.size,
            Content::Unkept { size } => size,
            _ => 0,
        }
    }

    pub(crate) fn folder(&self) -> Option<Folder> {
        if let Content::Folder(folder) = self.content { Some(folder) } else { None }
    }

    pub(crate) fn blob(&self) -> Option<Blob> {
        if let Content::File(blob) = self.content { Some(blob) } else { None }
    }

    pub(crate) fn is_folder(&self) -> bool {
        self.folder().is_some()
    }

    pub(crate) fn is_rebuildable(&self) -> bool {
        self.folder().is_some_and(|folder| folder.is_rebuildable)
    }

    pub(crate) fn is_unkept(&self) -> bool {
        matches!(self.content, Content::Unkept { .. })
    }

    pub(crate) fn is_unreadable(&self) -> bool {
        self.content == Content::LeftOut(Reason::Unreadable)
    }

    /// Whether nothing is known of what stood here.
    pub(crate) fn is_unknown(&self) -> bool {
        matches!(self.content, Content::LeftOut(Reason::Ignored | Reason::TooLarge))
    }

    /// In any case of letters, since some file systems do not tell them apart.
    pub(crate) fn is_git(&self) -> bool {
        self.name.eq_ignore_ascii_case(b".git")
    }

    pub(crate) fn has_links(&self) -> bool {
        self.folder().map_or(self.stamp.is_linked, |folder| folder.has_links)
    }

    pub(crate) fn kept_bytes(&self) -> u64 {
        self.folder().map(|folder| folder.kept).or(self.blob().map(|blob| blob.size)).unwrap_or(0)
    }

    pub(crate) fn too_large_bytes(&self) -> u64 {
        self.folder().map_or(if self.is_unkept() { self.size() } else { 0 }, |folder| folder.too_large)
    }
}

/// Whether two entries are surely alike. Two folders that fail this may still hold the same.
pub(crate) fn alike(one: Option<&Entry>, other: Option<&Entry>) -> bool {
    match (one, other) {
        // A file may be kept in one snapshot and not in another.
        (Some(one), Some(other)) if one.is_unkept() || other.is_unkept() => {
            // To gain a second name or lose it, as a build's files do, sets the time of change too.
            let is_relinked = one.stamp.is_linked != other.stamp.is_linked;
            let version = |it: &Entry| (it.mode, it.size(), it.stamp.inode, it.stamp.modified);
            version(one) == version(other) && (is_relinked || one.stamp.changed == other.stamp.changed)
        }
        (Some(one), Some(other)) if one.is_unreadable() && one.stamp.modified != other.stamp.modified => {
            false
        }
        (Some(one), Some(other)) => (one.mode, &one.content) == (other.mode, &other.content),
        _ => one.is_none() && other.is_none(),
    }
}

/// What each listing has under each name that any of them has, in order.
pub(crate) fn side_by_side<const N: usize>(
    mut listings: [&[Entry]; N],
) -> impl Iterator<Item = (&Path, [Option<&Entry>; N])> {
    std::iter::from_fn(move || {
        let name = listings.iter().filter_map(|&listing| listing.first()).map(|entry| &entry.name).min()?;
        let entries = listings.each_mut().map(|listing| {
            listing.first().is_some_and(|entry| entry.name == *name).then(|| listing.split_off_first())?
        });
        Some((as_path(name), entries))
    })
}

pub(crate) fn named(listing: &[Entry], name: impl AsRef<Path>) -> Option<&Entry> {
    let name = as_bytes(name.as_ref());
    listing.binary_search_by(|entry| entry.name.as_slice().cmp(name)).ok().map(|index| &listing[index])
}

pub(crate) fn as_path(bytes: &[u8]) -> &Path {
    Path::new(OsStr::from_bytes(bytes))
}

pub(crate) fn as_bytes(path: &Path) -> &[u8] {
    path.as_os_str().as_bytes()
}

impl Objects<'_> {
    /// The snapshot, which no collection then takes for a while.
    pub(crate) fn tree(&mut self, id: SnapshotId) -> Result<Tree> {
        if !self.hold(id)? {
            return Err(Error::Gone(id));
        }
        match decode(&self.get(id)?)? {
            Root::Tree(tree) | Root::Contested(tree, _) => Ok(tree),
            Root::Flat(pages) => self.convert(id, &pages),
        }
    }

    /// The entries at the top of a snapshot.
    pub(crate) fn top(&mut self, id: SnapshotId) -> Result<Vec<Entry>> {
        let top = self.tree(id)?.top;
        self.listing(top)
    }

    /// Makes a snapshot of what was added, and returns once it is on disk.
    pub(crate) fn save_tree(&mut self, tree: Tree, owner: &str) -> Result<SnapshotId> {
        self.save_root(&Root::Tree(tree), owner)
    }

    pub(crate) fn save_contested(&mut self, tree: Tree, paths: Vec<Vec<u8>>) -> Result<SnapshotId> {
        self.save_root(&if paths.is_empty() { Root::Tree(tree) } else { Root::Contested(tree, paths) }, "")
    }

    pub(crate) fn contested(&mut self, id: SnapshotId) -> Result<Vec<Vec<u8>>> {
        Ok(if let Root::Contested(_, paths) = decode(&self.get(id)?)? { paths } else { Vec::new() })
    }

    fn save_root(&mut self, root: &Root, owner: &str) -> Result<SnapshotId> {
        let id = self.add(&encode(root))?;
        if self.has_unsaved() || !self.hold(id)? {
            self.commit(&[id], owner)?;
        }
        Ok(id)
    }

    pub(crate) fn add_tree(&mut self, tree: Tree) -> Result<SnapshotId> {
        self.add(&encode(&Root::Tree(tree)))
    }

    pub(crate) fn listing(&mut self, folder: Folder) -> Result<Vec<Entry>> {
        decode(&self.read_all(folder.listing)?)
    }

    /// Anything but a folder holds nothing.
    pub(crate) fn inside(&mut self, entry: Option<&Entry>) -> Result<Vec<Entry>> {
        entry.and_then(Entry::folder).map_or(Ok(Vec::new()), |folder| self.listing(folder))
    }

    pub(crate) fn add_folder(&mut self, entries: &[Entry], is_rebuildable: bool) -> Result<Folder> {
        let sum = |bytes: fn(&Entry) -> u64| entries.iter().map(bytes).fold(0, u64::saturating_add);
        Ok(Folder {
            listing: self.add_bytes(&encode(&entries))?,
            kept: sum(Entry::kept_bytes),
            too_large: if is_rebuildable { 0 } else { sum(Entry::too_large_bytes) },
            has_links: entries.iter().any(Entry::has_links),
            is_rebuildable,
        })
    }

    /// A folder like `model` that holds these entries.
    pub(crate) fn refill(&mut self, model: &Entry, entries: &[Entry]) -> Result<Entry> {
        let content = Content::Folder(self.add_folder(entries, model.is_rebuildable())?);
        Ok(Entry::new(&model.name, model.mode, content))
    }

    /// What stands at `path` beneath a listing.
    pub(crate) fn find(&mut self, listing: &[Entry], path: impl AsRef<Path>) -> Result<Option<Entry>> {
        let mut names = path.as_ref().iter();
        let mut found = names.next().and_then(|name| named(listing, name)).cloned();
        for name in names {
            found = named(&self.inside(found.as_ref())?, name).cloned();
        }
        Ok(found)
    }

    /// All that is no folder at or beneath `entry`, which stands at `path`.
    pub(crate) fn leaves(&mut self, path: PathBuf, entry: &Entry) -> Result<Vec<(PathBuf, Entry)>> {
        let Some(folder) = entry.folder() else { return Ok(vec![(path, entry.clone())]) };
        let mut leaves = Vec::new();
        for inner in self.listing(folder)? {
            leaves.extend(self.leaves(path.join(inner.name()), &inner)?);
        }
        Ok(leaves)
    }

    /// The bytes of a kept file, unless there are more than `most`.
    pub(crate) fn content(&mut self, entry: Option<&Entry>, most: u64) -> Result<Option<Vec<u8>>> {
        entry
            .and_then(Entry::blob)
            .filter(|blob| blob.size <= most)
            .map(|blob| self.read_all(blob))
            .transpose()
    }

    /// Whether two entries hold the same, to the bottom.
    pub(crate) fn same(&mut self, one: Option<&Entry>, other: Option<&Entry>) -> Result<bool> {
        let folder_mode = |entry: Option<&Entry>| entry.filter(|it| it.is_folder()).map(|it| it.mode);
        if alike(one, other) || folder_mode(one).is_none() || folder_mode(one) != folder_mode(other) {
            return Ok(alike(one, other));
        }
        for (_, [one, other]) in side_by_side([&self.inside(one)?, &self.inside(other)?]) {
            if !self.same(one, other)? {
                return Ok(false);
            }
        }
        Ok(true)
    }
}

pub(crate) fn encode(value: &impl Serialize) -> Vec<u8> {
    postcard::to_allocvec(value).expect("plain data always encodes")
}

pub(crate) fn decode<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    postcard::from_bytes(bytes).map_err(|error| Error::Damaged(error.to_string()))
}

impl ObjectId {
    pub fn of(bytes: &[u8]) -> Self {
        Self(blake3::hash(bytes).into())
    }

    pub fn as_bytes(&self) -> &[u8; 32] {
        &self.0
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
        out.write_str(match self {
            Self::Ignored => "ignored",
            Self::TooLarge => "too large",
            Self::Special | Self::Whiteout => "not a file, a folder or a link",
            Self::Unreadable => "unreadable",
        })
    }
}
