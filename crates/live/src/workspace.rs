//! The brain's own reads and writes in a workspace. A sandbox may have put anything there, so no path
//! leads outside it and only regular files are opened.

use std::{
    io::{self, Read},
    path::{Path, PathBuf},
};

use cap_std::{
    ambient_authority,
    fs::{Dir, File, OpenOptions, OpenOptionsExt},
};
use reinsman_protocol::{Place, Session};
use rustix::fs::OFlags;

use super::Live;

pub(super) struct Files(pub Dir);

impl Live {
    /// Where the session's working directory is on this machine.
    pub fn workspace(&self, session: &Session) -> PathBuf {
        match &session.place {
            Place::Directory(directory) => directory.clone(),
            Place::Environment(_) | Place::Copy { .. } | Place::DirectoryCopy(_) => {
                self.services.sandboxes.session_dir(session.id).join("workspace")
            }
        }
    }
}

impl Files {
    pub(super) fn at(root: &Path) -> io::Result<Self> {
        Dir::open_ambient_dir(root, ambient_authority()).map(Self)
    }

    pub(super) fn open(&self, path: &Path, options: &mut OpenOptions) -> io::Result<File> {
        // Opening a named pipe would otherwise wait for ever.
        let file = self.0.open_with(path, options.custom_flags(OFlags::NONBLOCK.bits().cast_signed()))?;
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
    }

    /// The first `max_bytes` of a text file, with LF line ends, and whether there was more.
    pub(super) fn text(&self, path: &Path, max_bytes: usize) -> io::Result<(String, bool)> {
        let mut bytes = Vec::new();
        self.open(path, OpenOptions::new().read(true))?.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
        let is_cut = bytes.len() > max_bytes;
        bytes.truncate(max_bytes);
        Ok((encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n"), is_cut))
    }

    /// The paths of at most `most` entries of a directory, sorted. A directory that is missing has none.
    pub(super) fn entries(&self, directory: &Path, most: usize) -> Vec<PathBuf> {
        let entries = self.0.read_dir(directory).into_iter().flatten().flatten();
        let mut paths = Vec::from_iter(entries.take(most).map(|entry| directory.join(entry.file_name())));
        paths.sort();
        paths
    }
}
