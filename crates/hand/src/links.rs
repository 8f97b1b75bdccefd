//! Parts a file from its other names, which may be in other projects: uv and pnpm install by hard links to one store.

use std::{
    ffi::OsStr,
    fs::File,
    io,
    os::{
        fd::BorrowedFd,
        unix::fs::{MetadataExt, fchown},
    },
};

use rustix::fs::{AtFlags, Mode, OFlags, openat, renameat, unlinkat};

/// Replaces a regular file of `dir` by a copy with the same mode and time, at once. It follows no symbolic link.
/// A file system that can share the content between the two does.
pub fn unshare(dir: BorrowedFd<'_>, name: &OsStr) -> io::Result<()> {
    let open = |name: &OsStr, flags| {
        let flags = flags | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
        openat(dir, name, flags, Mode::RUSR | Mode::WUSR).map(File::from)
    };
    let mut original = open(name, OFlags::RDONLY)?;
    let found = original.metadata()?;
    if !found.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    // The next attempt takes the same name, and so clears up after a kill.
    let draft = format!(".reinsman-unshared-{}", found.ino());
    unlinkat(dir, &draft, AtFlags::empty()).ok();
    let mut copy = open(draft.as_ref(), OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL)?;
    let replaced = io::copy(&mut original, &mut copy).and_then(|_| {
        // Only root can give a file away.
        fchown(&copy, Some(found.uid()), Some(found.gid())).ok();
        copy.set_permissions(found.permissions())?;
        copy.set_modified(found.modified()?)?;
        Ok(renameat(dir, &draft, dir, name)?)
    });
    replaced.inspect_err(|_| _ = unlinkat(dir, &draft, AtFlags::empty()))
}
