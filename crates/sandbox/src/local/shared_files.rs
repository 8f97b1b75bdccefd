//! Small read-only files that all sandboxes share. A mount is slow to make, so they come in one.

use std::{
    fs::{self, File, Permissions},
    hash::{DefaultHasher, Hash, Hasher},
    io::{self, Write},
    os::unix::fs::{MetadataExt, OpenOptionsExt, PermissionsExt, symlink},
    path::{Path, PathBuf},
};

use reinsman_protocol::HandId;

use super::files::make_private;
use crate::about;

/// Where a sandbox sees the shared files.
pub(super) const INSIDE: &str = "/run/reinsman/shelf";

pub(super) const HAND: &str = concat!("hand-", env!("HAND_DIGEST"));
/// Packed only in a build for size.
static EMBEDDED_HAND: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/reinsman-hand.embedded"));

pub(crate) const HAND_SIZE: &str = env!("HAND_SIZE");

/// The hand's executable.
pub(crate) fn unpack_hand() -> io::Result<Vec<u8>> {
    if EMBEDDED_HAND.starts_with(b"\x7fELF") {
        Ok(EMBEDDED_HAND.into())
    } else {
        zstd::decode_all(EMBEDDED_HAND)
    }
}

/// A file's name follows from its content, so it is written once and never changes.
pub(super) struct SharedFiles {
    pub(super) dir: PathBuf,
}

/// A part of a shared directory.
#[derive(Clone, Copy, Hash)]
pub(super) enum Entry<'a> {
    Text(&'a str),
    Program(&'a str),
    Link(&'a Path),
    Folder { mode: u32 },
}

impl SharedFiles {
    /// The shared files, with this version of the hand among them.
    pub(super) fn open(dir: PathBuf) -> io::Result<Self> {
        make_private(&dir)?;
        let shared_files = Self { dir };
        let size = HAND_SIZE.parse().expect("the build gives a number");
        shared_files
            .put(HAND, size, |file| file.write_all(&unpack_hand()?).and_then(|()| file.sync_data()))?;
        Ok(shared_files)
    }

    /// The path in a sandbox of a file with this text.
    pub(super) fn text(&self, text: &str) -> io::Result<PathBuf> {
        self.put(&digest(text), text.len() as u64, |file| file.write_all(text.as_bytes()))
    }

    /// The path in a sandbox of a directory with these entries.
    pub(super) fn tree(&self, entries: &[(String, Entry<'_>)]) -> io::Result<PathBuf> {
        let top = digest(entries);
        for (name, entry) in entries {
            let name = format!("{top}/{name}");
            let path = self.dir.join(&name);
            let (text, mode) = match *entry {
                Entry::Text(text) => (text, 0o644),
                Entry::Program(text) => (text, 0o755),
                Entry::Link(_) if path.is_symlink() => continue,
                Entry::Link(target) => {
                    fs::create_dir_all(path.with_file_name(""))?;
                    // Another sandbox may be making it too.
                    symlink(target, &path).or_else(|error| path.is_symlink().then_some(()).ok_or(error))?;
                    continue;
                }
                Entry::Folder { mode } => {
                    if !fs::metadata(&path).is_ok_and(|found| found.mode() & 0o777 == mode) {
                        fs::create_dir_all(&path).map_err(about(&path))?;
                        fs::set_permissions(&path, Permissions::from_mode(mode))?;
                    }
                    continue;
                }
            };
            self.put(&name, text.len() as u64, |file| {
                fs::create_dir_all(path.with_file_name(""))?;
                file.set_permissions(Permissions::from_mode(mode))?;
                file.write_all(text.as_bytes())
            })?;
        }
        Ok(Path::new(INSIDE).join(top))
    }

    /// Where on this machine one of them is.
    pub(super) fn on_host(&self, inside: &Path) -> PathBuf {
        self.dir.join(inside.file_name().unwrap_or_default())
    }

    /// The path in a sandbox of a copy of this file.
    pub(super) fn copy(&self, path: &Path) -> io::Result<PathBuf> {
        let metadata = fs::metadata(path)?;
        let name = digest((path, metadata.ctime(), metadata.ctime_nsec()));
        self.put(&name, metadata.len(), |file| io::copy(&mut File::open(path)?, file).map(drop))
    }

    fn put(
        &self,
        name: &str,
        size: u64,
        fill: impl FnOnce(&mut File) -> io::Result<()>,
    ) -> io::Result<PathBuf> {
        let path = self.dir.join(name);
        // A crash of the machine can leave a file short.
        if !fs::metadata(&path).is_ok_and(|file| file.len() == size) {
            let draft = self.dir.join(HandId::random().to_string());
            let file = File::options().write(true).create_new(true).mode(0o500).open(&draft);
            let placed = file.and_then(|mut file| fill(&mut file)).and_then(|()| fs::rename(&draft, &path));
            placed.map_err(about(&path)).inspect_err(|_| drop(fs::remove_file(&draft)))?;
        }
        Ok(Path::new(INSIDE).join(name))
    }
}

fn digest(key: impl Hash) -> String {
    let mut hasher = DefaultHasher::new();
    key.hash(&mut hasher);
    format!("{:016x}", hasher.finish())
}
