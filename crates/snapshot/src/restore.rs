//! Making a directory equal to a snapshot, by changing only what differs.

use std::{
    fmt,
    fs::{DirBuilder, File},
    io::{self, Seek, SeekFrom, Write},
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::DirBuilderExt,
    },
    path::{Path, PathBuf},
    time::{Duration, SystemTime, UNIX_EPOCH},
};

use rustix::{
    fs::{
        AtFlags, FileType, Mode, OFlags, XattrFlags, chmod, fchmod, fremovexattr, fsetxattr, fstat, mkdirat,
        mknodat, openat, renameat, statat, symlinkat, unlinkat,
    },
    io::Errno,
};

use crate::{
    Content, Directory, Entry, Error, Look, Manner, ObjectId, Reason, Result, Scope, SnapshotId, Snapshots,
    Span, about,
    beneath::Beneath,
    blob::Blob,
    objects::{Objects, nanoseconds},
    scan::stamp_of,
    tree::{OPAQUE, OPAQUE_ATTRIBUTE, alike, side_by_side},
};

/// A path that is not as it was to be.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Unrestored {
    pub path: PathBuf,
    pub obstacle: Obstacle,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Obstacle {
    NotKept(Reason),
    Rebuildable,
    /// What stands there is in no snapshot, so it must stay.
    OnlyCopy,
    ChangedMeanwhile,
    RemovedSince,
    /// The stored copy is damaged, or the path cannot be written.
    Failed(String),
}

impl Snapshots {
    /// Gives the directory the files of `wanted`. With `found`, it changes only what differs between the two and
    /// has not been touched since. If it is cut off, it can simply be run again.
    pub fn restore(
        &self,
        directory: &Directory,
        wanted: SnapshotId,
        found: Option<SnapshotId>,
    ) -> Result<Vec<Unrestored>> {
        let path = &directory.path;
        DirBuilder::new().recursive(true).mode(0o700).create(path).map_err(about(path))?;
        let began = nanoseconds(SystemTime::now());
        let present = self.take(directory, if found.is_some() { Look::Quick } else { Look::Thorough })?;
        let (target, unrestored) = match found {
            Some(found) => {
                let plan = self.replay(Span { before: found, after: wanted }, present)?;
                let later = |path| Unrestored { path, obstacle: Obstacle::ChangedMeanwhile };
                (plan.target, plan.clashes.into_iter().map(later).collect())
            }
            None if directory.scope == Scope::Own => (wanted, Vec::new()),
            None => {
                let plan = self.plan(&[Span { before: wanted, after: present }], present, Manner::Exact)?;
                (plan.target, plan.unrestored)
            }
        };
        self.claim(directory, Span { before: present, after: target });
        let mut objects = self.0.objects()?;
        let [present, target] = [objects.top(present)?, objects.top(target)?];
        let top = Beneath::open(path).and_then(|root| root.folder(Path::new(""))).map_err(about(path))?;
        let mut work = Restoration { objects, began, is_own: directory.scope == Scope::Own, unrestored };
        work.folder(&top, Path::new(""), &present, &target, None)?;
        Ok(work.unrestored)
    }
}

struct Restoration<'a> {
    objects: Objects<'a>,
    began: i64,
    /// Then files get their old times, by which build tools know their outputs, which come back with them.
    is_own: bool,
    unrestored: Vec<Unrestored>,
}

impl Restoration<'_> {
    fn folder(
        &mut self,
        folder: &OwnedFd,
        path: &Path,
        old: &[Entry],
        new: &[Entry],
        mode: Option<u32>,
    ) -> Result<()> {
        let found = fstat(folder).map_err(about(path))?.st_mode & 0o7777;
        let is_opaque = mode.map(|mode| mode & OPAQUE != 0).filter(|_| self.is_own);
        let mode = mode.unwrap_or(found) & !OPAQUE;
        let set_mode = |mode| fchmod(folder, Mode::from_raw_mode(mode)).map_err(about(path));
        let writable = mode | 0o700;
        if found != writable {
            set_mode(writable)?;
        }
        // A disk that has no such attributes holds no overlay either.
        match is_opaque {
            Some(true) => _ = fsetxattr(folder, OPAQUE_ATTRIBUTE, b"y", XattrFlags::empty()),
            Some(false) => _ = fremovexattr(folder, OPAQUE_ATTRIBUTE),
            None => {}
        }
        for (name, [old, new]) in side_by_side([old, new]).filter(|(_, [old, new])| !alike(*old, *new)) {
            let path = path.join(name);
            let obstacle = match self.entry(folder, &path, name, old, new) {
                Err(Error::Io(_, error)) => Some(Obstacle::Failed(error.to_string())),
                Err(error) if error.is_damage() => Some(Obstacle::Failed(error.to_string())),
                done => done?,
            };
            self.unrestored.extend(obstacle.map(|obstacle| Unrestored { path, obstacle }));
        }
        if mode == writable { Ok(()) } else { set_mode(mode) }
    }

    fn entry(
        &mut self,
        parent: &OwnedFd,
        path: &Path,
        name: &Path,
        old: Option<&Entry>,
        new: Option<&Entry>,
    ) -> Result<Option<Obstacle>> {
        let Some(new) = new else { return self.remove(parent, path, name, old) };
        if old.is_some_and(Entry::is_unknown) {
            return Ok((!new.is_unknown()).then_some(Obstacle::OnlyCopy));
        }
        let is_unreadable = old.is_some_and(Entry::is_unreadable);
        let stays = match &new.content {
            Content::LeftOut(Reason::Whiteout) if self.is_own => false,
            Content::LeftOut(Reason::Ignored | Reason::Special | Reason::Whiteout) => return Ok(None),
            Content::LeftOut(reason) => return Ok(old.is_none().then_some(Obstacle::NotKept(*reason))),
            Content::Unkept { .. } => return Ok(Some(Obstacle::NotKept(Reason::TooLarge))),
            Content::Folder(_) => is_unreadable || old.is_some_and(Entry::is_folder),
            // It is renamed over.
            Content::File(_) => !old.is_some_and(Entry::is_folder),
            Content::Link(_) => false,
        };
        if !stays && let Some(obstacle) = self.remove(parent, path, name, old)? {
            return Ok(Some(obstacle));
        }
        match &new.content {
            Content::File(blob) => return self.write(parent, path, new, *blob),
            Content::Link(target) => symlinkat(&**target, parent, name).map_err(about(path))?,
            Content::LeftOut(_) => {
                mknodat(parent, name, FileType::CharacterDevice, Mode::empty(), 0).map_err(about(path))?;
            }
            _ => {
                match mkdirat(parent, name, Mode::from_raw_mode(new.mode & !OPAQUE | 0o700)) {
                    Ok(()) | Err(Errno::EXIST) => {}
                    Err(error) => return Err(about(path)(error)),
                }
                let inside = [self.objects.inside(old)?, self.objects.inside(Some(new))?];
                let folder = enter(parent, name).map_err(about(path))?;
                self.folder(&folder, path, &inside[0], &inside[1], Some(new.mode))?;
            }
        }
        Ok(None)
    }

    fn remove(
        &mut self,
        parent: &OwnedFd,
        path: &Path,
        name: &Path,
        old: Option<&Entry>,
    ) -> Result<Option<Obstacle>> {
        let mut flags = AtFlags::empty();
        match old {
            None => return Ok(None),
            Some(old) if old.is_unknown() => return Ok(None),
            Some(old) if old.is_folder() => {
                let inside = self.objects.inside(Some(old))?;
                self.folder(&enter(parent, name).map_err(about(path))?, path, &inside, &[], Some(old.mode))?;
                flags = AtFlags::REMOVEDIR;
            }
            Some(_) if self.is_changed_meanwhile(parent, name) => {
                return Ok(Some(Obstacle::ChangedMeanwhile));
            }
            Some(_) => {}
        }
        match unlinkat(parent, name, flags) {
            Ok(()) | Err(Errno::NOENT) => Ok(None),
            Err(Errno::NOTEMPTY | Errno::ISDIR) => Ok(Some(Obstacle::OnlyCopy)),
            Err(error) => Err(about(path)(error)),
        }
    }

    /// By a rename, so that the file is never half written and its other hard links keep their content.
    fn write(
        &mut self,
        parent: &OwnedFd,
        path: &Path,
        entry: &Entry,
        blob: Blob,
    ) -> Result<Option<Obstacle>> {
        let temporary = format!(".reinsman-{}", ObjectId::of(&entry.name));
        let discard = || unlinkat(parent, &temporary, AtFlags::empty()).unwrap_or(());
        let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
        let create = || openat(parent, &temporary, flags, Mode::RUSR);
        // A restoration that was killed may have left one.
        let file =
            File::from(create().inspect_err(|_| discard()).or_else(|_| create()).map_err(about(path))?);
        let written = self.fill(&file, path, entry, blob).and_then(|()| {
            if self.is_changed_meanwhile(parent, entry.name()) {
                return Ok(Some(Obstacle::ChangedMeanwhile));
            }
            renameat(parent, &temporary, parent, entry.name()).map(|()| None).map_err(about(path))
        });
        if !matches!(written, Ok(None)) {
            discard();
        }
        written
    }

    fn fill(&mut self, mut file: &File, path: &Path, entry: &Entry, blob: Blob) -> Result<()> {
        const PAGE: usize = 4096;
        let mut ends_in_hole = false;
        self.objects.read(blob, |chunk| {
            ends_in_hole =
                chunk.len() >= PAGE && chunk.chunks(PAGE).all(|page| *page == [0; PAGE][..page.len()]);
            let hole = SeekFrom::Current(chunk.len() as i64);
            if ends_in_hole { file.seek(hole).map(drop) } else { file.write_all(chunk) }.map_err(about(path))
        })?;
        if ends_in_hole {
            file.set_len(blob.size).map_err(about(path))?;
        }
        if let Ok(modified @ 1..) = u64::try_from(entry.stamp.modified)
            && self.is_own
        {
            file.set_modified(UNIX_EPOCH + Duration::from_nanos(modified)).map_err(about(path))?;
        }
        fchmod(file, Mode::from_raw_mode(entry.mode)).map_err(about(path))
    }

    fn is_changed_meanwhile(&self, parent: &OwnedFd, name: &Path) -> bool {
        let stamp = || statat(parent, name, AtFlags::SYMLINK_NOFOLLOW).map(|stat| stamp_of(&stat));
        !self.is_own && stamp().is_ok_and(|stamp| stamp.modified.min(stamp.changed) > self.began)
    }
}

/// Opens a folder, even one whose mode forbids that.
fn enter(parent: &OwnedFd, name: &Path) -> io::Result<OwnedFd> {
    let flags = OFlags::DIRECTORY | OFlags::NOFOLLOW | OFlags::CLOEXEC;
    let open = |flags| openat(parent, name, flags, Mode::empty());
    match open(flags) {
        Err(Errno::ACCESS) => {
            let place = open(flags | OFlags::PATH)?;
            chmod(format!("/proc/self/fd/{}", place.as_raw_fd()), Mode::RWXU)?;
            Ok(open(flags)?)
        }
        opened => Ok(opened?),
    }
}

impl fmt::Display for Obstacle {
    fn fmt(&self, out: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::NotKept(reason) => write!(out, "it was {reason}, so no snapshot has it"),
            Self::Rebuildable => write!(out, "it holds dependencies or a build; install or build it again"),
            Self::OnlyCopy => {
                write!(out, "no snapshot has what stands there, so it is left for you to remove")
            }
            Self::ChangedMeanwhile => write!(out, "it has been changed meanwhile, so it stays"),
            Self::RemovedSince => write!(out, "it has since been moved or removed"),
            Self::Failed(why) => out.write_str(why),
        }
    }
}
