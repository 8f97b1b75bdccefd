//! A directory that no path leads out of, whatever links appear in it meanwhile.

use std::{fs::File, io, os::fd::OwnedFd, path::Path};

use rustix::fs::{Mode, OFlags, ResolveFlags, open, openat2};

pub(crate) struct Beneath(OwnedFd);

impl Beneath {
    pub(crate) fn open(path: &Path) -> io::Result<Self> {
        Ok(Self(open(path, OFlags::DIRECTORY | OFlags::CLOEXEC, Mode::empty())?))
    }

    /// The empty path is the directory itself.
    pub(crate) fn folder(&self, path: &Path) -> io::Result<OwnedFd> {
        self.beneath(if path.as_os_str().is_empty() { Path::new(".") } else { path }, OFlags::DIRECTORY)
    }

    pub(crate) fn file(&self, path: &Path) -> io::Result<File> {
        // Opening a named pipe would otherwise wait for ever.
        let file = File::from(self.beneath(path, OFlags::NONBLOCK | OFlags::NOCTTY)?);
        if file.metadata()?.is_file() { Ok(file) } else { Err(io::Error::other("it is not a regular file")) }
    }

    fn beneath(&self, path: &Path, flags: OFlags) -> io::Result<OwnedFd> {
        let resolve = ResolveFlags::BENEATH | ResolveFlags::NO_SYMLINKS;
        Ok(openat2(&self.0, path, flags | OFlags::CLOEXEC, Mode::empty(), resolve)?)
    }
}
