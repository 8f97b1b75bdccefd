//! Making a directory equal to a snapshot, by changing only what differs.

use std::{
    collections::BTreeMap,
    ffi::OsStr,
    fs::{self, File},
    io::{self, Write},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use rustix::{
    fs::{AtFlags, Mode, OFlags, fchmod, fstat, mkdirat, openat, renameat, symlinkat, unlinkat},
    io::Errno,
};

use crate::{
    Content, ObjectId, Result, Scope, SnapshotId, Snapshots, about,
    compare::{Difference, differences, is_missed},
    folder::Folder,
    objects::Objects,
    scan::{FILE_MODE, FOLDER_MODE, is_git},
};

impl Snapshots {
    /// What snapshots leave out, then or now, is never touched. Gives the paths that were not restored because
    /// such a thing stands in their way, or was there and is gone. If it is cut off, it can simply be run again.
    pub fn restore(&self, id: SnapshotId, directory: &Path, scope: Scope) -> Result<Vec<PathBuf>> {
        let mut wanted = self.entries(id)?;
        // Whoever wrote a stranger's snapshot must not plant hooks.
        let is_in_git = |path: &Path| path.iter().any(|name| is_git(name.as_bytes()));
        wanted.retain(|entry| scope == Scope::Own || !is_in_git(entry.path()));
        fs::create_dir_all(directory).map_err(about(directory))?;
        let (_, present) = self.take_entries(directory, scope)?;
        let (changes, unknown): (Vec<_>, Vec<_>) =
            differences(&present, &wanted).partition(Difference::is_known);
        let is_wanted = |&&Difference { path, old, new }: &&Difference<'_>| match new {
            None | Some(Content::LeftOut(_)) => old.is_none() && is_missed(path, new),
            Some(_) => true,
        };
        let kept = unknown.iter().filter(is_wanted).map(|difference| difference.path.to_owned()).collect();
        let root = Folder::open(directory).map_err(about(directory))?;
        let mut work = Restoration { root, objects: self.0.objects()?, modes: BTreeMap::new(), kept };
        let changed =
            changes.iter().rev().try_for_each(|change| work.clear(change).map_err(about(change.path)));
        let changed = changed.and_then(|()| changes.iter().try_for_each(|change| work.make(change)));
        changed.and(work.finish())
    }
}

struct Restoration<'a> {
    root: Folder,
    objects: Objects<'a>,
    /// The modes that folders get at the end, until when they must be writable.
    modes: BTreeMap<&'a Path, u32>,
    kept: Vec<PathBuf>,
}

impl<'a> Restoration<'a> {
    /// Removes what is neither to stay nor to be renamed over.
    fn clear(&mut self, &Difference { path, old, new }: &Difference<'a>) -> io::Result<()> {
        let flags = match (old, new) {
            (None, _) | (Some(Content::Folder { .. }), Some(Content::Folder { .. })) => return Ok(()),
            (Some(Content::Folder { .. }), _) => AtFlags::REMOVEDIR,
            (_, Some(Content::File { .. })) => return Ok(()),
            _ => AtFlags::empty(),
        };
        let (parent, name) = self.parent(path)?;
        match unlinkat(parent, name, flags) {
            Err(Errno::NOTEMPTY) => self.kept.extend(new.map(|_| path.to_owned())),
            Ok(()) | Err(Errno::NOENT) => _ = self.modes.remove(path),
            Err(error) => return Err(error.into()),
        }
        Ok(())
    }

    fn make(&mut self, &Difference { path, old, new }: &Difference<'a>) -> Result<()> {
        let is_blocked =
            matches!(old, Some(Content::Folder { .. })) && self.kept.iter().any(|kept| kept == path);
        let Some(new) = new.filter(|_| !is_blocked) else { return Ok(()) };
        let (parent, name) = self.parent(path).map_err(about(path))?;
        match new {
            Content::Folder { mode } => {
                self.modes.insert(path, mode & FOLDER_MODE);
                match mkdirat(parent, name, Mode::RWXU) {
                    Err(Errno::EXIST) => Ok(()),
                    made => made.map_err(about(path)),
                }
            }
            Content::File { mode, chunks, .. } => {
                self.write(&parent, name, *mode, chunks).map_err(about(path))
            }
            Content::Link(target) => symlinkat(&**target, parent, name).map_err(about(path)),
            Content::LeftOut(_) => Ok(()),
        }
    }

    /// By a rename, so that the file is never half written and its other hard links keep their content.
    fn write(&self, parent: &OwnedFd, name: &OsStr, mode: u32, chunks: &[ObjectId]) -> io::Result<()> {
        let temporary = format!(".reinsman-{}", ObjectId::of(name.as_bytes()));
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let mut file = File::from(openat(parent, &temporary, flags, Mode::RUSR)?);
        let mut copy = |&chunk| file.write_all(&self.objects.get(chunk).map_err(io::Error::other)?);
        let written = chunks.iter().try_for_each(&mut copy).and_then(|()| {
            fchmod(&file, Mode::from_raw_mode(mode & FILE_MODE))?;
            Ok(renameat(parent, &temporary, parent, name)?)
        });
        written.inspect_err(|_| unlinkat(parent, &temporary, AtFlags::empty()).unwrap_or(()))
    }

    /// The folder that holds `path`, made writable, and the name in it.
    fn parent(&mut self, path: &'a Path) -> io::Result<(OwnedFd, &'a OsStr)> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        let folder = self.root.folder(parent)?;
        let mode = fstat(&folder)?.st_mode & FOLDER_MODE;
        if mode & 0o700 != 0o700 && fchmod(&folder, Mode::from_raw_mode(mode | 0o700)).is_ok() {
            self.modes.entry(parent).or_insert(mode);
        }
        Ok((folder, name))
    }

    fn finish(self) -> Result<Vec<PathBuf>> {
        for (path, &mode) in self.modes.iter().rev() {
            fchmod(self.root.folder(path).map_err(about(path))?, Mode::from_raw_mode(mode))
                .map_err(about(path))?;
        }
        Ok(self.kept)
    }
}
