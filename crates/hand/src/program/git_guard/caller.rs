//! The thread whose call is stopped: its arguments, and where its paths lead.

use std::{
    ffi::{OsStr, OsString},
    fs::{self, File},
    io::Read,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::ffi::{OsStrExt, OsStringExt},
    },
    path::{Path, PathBuf},
};

use rustix::{
    fs::{
        AtFlags, CWD, FileType, Mode, OFlags, PROC_SUPER_MAGIC, ResolveFlags, Stat, Timespec, Timestamps,
        UTIME_NOW, fstat, fstatfs, openat, openat2, readlinkat, statat,
    },
    io::{Errno, Result},
    process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open},
};

use super::{errno, listener::read_memory};

const MAX_LINKS: u32 = 40;
const PATH_MAX: usize = libc::PATH_MAX as usize;
const DIRECTORY: OFlags = OFlags::PATH.union(OFlags::DIRECTORY).union(OFlags::CLOEXEC);

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) struct Caller(pub(super) u32);

/// A name in a directory, which need not exist.
pub(super) struct Place {
    pub(super) directory: OwnedFd,
    /// With the slash that the caller put after it, if any.
    pub(super) name: OsString,
    /// With no link on the way. It is empty if it would be too long to work with.
    pub(super) path: PathBuf,
}

/// Where a path ends once its last link is followed too.
pub(super) enum Target {
    Named(Place, Option<FileType>),
    /// What only a descriptor leads to, such as a pipe or a deleted file.
    Unnamed(OwnedFd),
}

impl Caller {
    pub(super) fn path(self, address: u64) -> Result<PathBuf> {
        let mut bytes = Vec::new();
        // Most are short, and the page after one may not exist.
        for length in [256, PATH_MAX] {
            bytes.resize(length, 0);
            let count = read_memory(self.0, address, &mut bytes)?;
            if let Some(end) = memchr::memchr(0, &bytes[..count]) {
                bytes.truncate(end);
                return Ok(OsString::from_vec(bytes).into());
            }
        }
        Err(Errno::NAMETOOLONG)
    }

    /// With no address, both are now.
    pub(super) fn times(self, address: u64) -> Result<Timestamps> {
        let mut words = [0, UTIME_NOW, 0, UTIME_NOW].map(i64::to_ne_bytes);
        if address != 0 && read_memory(self.0, address, words.as_flattened_mut())? < size_of_val(&words) {
            return Err(Errno::FAULT);
        }
        let time = |at: usize| Timespec {
            tv_sec: i64::from_ne_bytes(words[at]),
            tv_nsec: i64::from_ne_bytes(words[at + 1]),
        };
        Ok(Timestamps { last_access: time(0), last_modification: time(2) })
    }

    pub(super) fn place(self, directory: u64, path: u64) -> Result<Place> {
        self.place_of(directory, &self.path(path)?)
    }

    pub(super) fn place_of(self, directory: u64, path: &Path) -> Result<Place> {
        let start = if path.is_absolute() { None } else { Some(self.descriptor(directory, DIRECTORY)?) };
        self.place_from(start, path, &mut 0)
    }

    pub(super) fn follow(self, mut place: Place) -> Result<Target> {
        let mut links = 0;
        loop {
            let found = place.kind().ok();
            if found != Some(FileType::Symlink) {
                return Ok(Target::Named(place, found));
            }
            if !place.path.starts_with("/proc") {
                let next = read_link(&place.directory, &place.name, &mut links)?;
                place = self.place_from(Some(place.directory), &next, &mut links)?;
                continue;
            }
            let file = openat(&place.directory, &place.name, OFlags::PATH | OFlags::CLOEXEC, Mode::empty())?;
            let path = read_link(CWD, path_of(&file).as_os_str(), &mut links)?;
            // A file that was opened for reading gets no other way round the rules.
            if kind_of(&fstat(&file)?) != FileType::RegularFile
                || path.as_os_str().as_bytes().ends_with(b" (deleted)")
            {
                return Ok(Target::Unnamed(file));
            }
            place = self.place_from(None, &path, &mut links)?;
        }
    }

    pub(super) fn source_of_link(self, directory: u64, path: u64, flags: AtFlags) -> Result<Target> {
        let path = self.path(path)?;
        if path.as_os_str().is_empty() && flags.contains(AtFlags::EMPTY_PATH) {
            return self.follow(self.place_of(0, format!("/proc/self/fd/{}", directory as i32).as_ref())?);
        }
        let place = self.place_of(directory, &path)?;
        if flags.contains(AtFlags::SYMLINK_FOLLOW) {
            return self.follow(place);
        }
        place.kind().map(|found| Target::Named(place, Some(found)))
    }

    pub(super) fn umask(self) -> Result<Mode> {
        let bits = self.status("Umask:", 8)?;
        Ok(Mode::from_raw_mode(bits))
    }

    /// What `/dev/tty` is to it.
    pub(super) fn terminal(self) -> Result<PathBuf> {
        let stat = fs::read(format!("/proc/{}/stat", self.0)).map_err(errno)?;
        let stat = String::from_utf8_lossy(&stat);
        let device =
            stat.rsplit(')').next().and_then(|fields| fields.split_whitespace().nth(4)?.parse().ok());
        let device = device.filter(|device| *device != 0).ok_or(Errno::NXIO)?;
        Ok(format!("/dev/pts/{}", rustix::fs::minor(device)).into())
    }

    pub(super) fn socket(self, descriptor: u64) -> Result<OwnedFd> {
        let process = Pid::from_raw(self.status("Tgid:", 10)?.cast_signed()).ok_or(Errno::SRCH)?;
        pidfd_getfd(pidfd_open(process, PidfdFlags::empty())?, descriptor as i32, PidfdGetfdFlags::empty())
    }

    pub(super) fn status(self, field: &str, radix: u32) -> Result<u32> {
        let mut start = [0; 256];
        let file = File::open(format!("/proc/{}/status", self.0));
        let count = file.and_then(|mut file| file.read(&mut start)).map_err(errno)?;
        let start = String::from_utf8_lossy(&start[..count]);
        let value = start.lines().find_map(|line| line.strip_prefix(field));
        value.and_then(|value| u32::from_str_radix(value.trim(), radix).ok()).ok_or(Errno::SRCH)
    }

    fn descriptor(self, number: u64, flags: OFlags) -> Result<OwnedFd> {
        let path = match number as i32 {
            libc::AT_FDCWD => format!("/proc/{}/cwd", self.0),
            number => format!("/proc/{}/fd/{number}", self.0),
        };
        rustix::fs::open(path, flags, Mode::empty())
            .map_err(|error| if error == Errno::NOENT { Errno::BADF } else { error })
    }

    fn place_from(self, start: Option<OwnedFd>, path: &Path, links: &mut u32) -> Result<Place> {
        let bytes = path.as_os_str().as_bytes();
        let end = bytes.iter().rposition(|byte| *byte != b'/').map_or(0, |last| last + 1);
        let (parent, name) = match memchr::memrchr(b'/', &bytes[..end]) {
            _ if bytes.is_empty() => return Err(Errno::NOENT),
            _ if end == 0 => (bytes, &b"."[..]),
            Some(slash) => bytes.split_at(slash + 1),
            None => (&b""[..], bytes),
        };
        let directory = self.enter(start, OsStr::from_bytes(parent).as_ref(), links)?;
        let name = OsStr::from_bytes(name).to_owned();
        // The rules look a little further down than the name itself.
        let above = read_link(CWD, path_of(&directory).as_os_str(), &mut 0).ok();
        let path = above.map(|above| PathBuf::from_iter(above.join(&name).components()));
        let path = path.filter(|path| path.as_os_str().len() < PATH_MAX - 64).unwrap_or_default();
        self.keep_out_of_the_hand(&path)?;
        Ok(Place { directory, name, path })
    }

    fn enter(self, start: Option<OwnedFd>, path: &Path, links: &mut u32) -> Result<OwnedFd> {
        let mut directory = match start {
            Some(start) if path.as_os_str().is_empty() => return Ok(start),
            Some(start) if path.is_relative() => start,
            _ => rustix::fs::open("/", DIRECTORY, Mode::empty())?,
        };
        match openat2(&directory, path, DIRECTORY, Mode::empty(), ResolveFlags::NO_SYMLINKS) {
            Err(Errno::LOOP | Errno::NOSYS | Errno::PERM) => {}
            opened => return opened,
        }
        // Links are followed by hand, because `/proc/self` is another place for this thread.
        for name in path.iter().filter(|name| *name != "/") {
            directory = match read_link(&directory, name, links) {
                Err(Errno::INVAL) => openat(&directory, name, DIRECTORY | OFlags::NOFOLLOW, Mode::empty())?,
                Ok(target) if fstatfs(&directory)?.f_type != PROC_SUPER_MAGIC => {
                    self.enter(Some(directory), &target, links)?
                }
                Ok(_) if name == "self" || name == "thread-self" => {
                    openat(&directory, self.0.to_string(), DIRECTORY, Mode::empty())?
                }
                Ok(_) => {
                    self.keep_out_of_the_hand(&read_link(CWD, path_of(&directory).as_os_str(), links)?)?;
                    openat(&directory, name, DIRECTORY, Mode::empty())?
                }
                Err(error) => return Err(error),
            };
        }
        Ok(directory)
    }

    /// This thread could open the hand's memory and descriptors, which no command may.
    fn keep_out_of_the_hand(self, path: &Path) -> Result<()> {
        let is_the_hand = |thread: &OsStr| Path::new("/proc/self/task").join(thread).exists();
        match path.strip_prefix("/proc").ok().and_then(|below| below.iter().next()) {
            Some(thread) if is_the_hand(thread) && !is_the_hand(self.0.to_string().as_ref()) => {
                Err(Errno::ACCESS)
            }
            _ => Ok(()),
        }
    }
}

impl Place {
    /// For a path that has no link on its way.
    pub(super) fn at(path: &Path) -> Result<Self> {
        let (parent, name) = path.parent().zip(path.file_name()).ok_or(Errno::INVAL)?;
        let directory = rustix::fs::open(parent, DIRECTORY, Mode::empty())?;
        Ok(Self { directory, name: name.into(), path: path.into() })
    }

    /// A descriptor of what is there, with which nothing can be read or written.
    pub(super) fn hold(&self) -> Result<OwnedFd> {
        openat(&self.directory, &self.name, OFlags::PATH | OFlags::NOFOLLOW | OFlags::CLOEXEC, Mode::empty())
    }

    pub(super) fn kind(&self) -> Result<FileType> {
        self.stat().map(|found| kind_of(&found))
    }

    pub(super) fn stat(&self) -> Result<Stat> {
        statat(&self.directory, &self.name, AtFlags::SYMLINK_NOFOLLOW)
    }
}

pub(super) fn kind_of(found: &Stat) -> FileType {
    FileType::from_raw_mode(found.st_mode)
}

/// A path by which this process can open one of its descriptors again.
pub(super) fn path_of(descriptor: &impl AsRawFd) -> PathBuf {
    format!("/proc/self/fd/{}", descriptor.as_raw_fd()).into()
}

fn read_link(directory: impl std::os::fd::AsFd, name: &OsStr, links: &mut u32) -> Result<PathBuf> {
    let target = readlinkat(directory, name, Vec::new())?;
    *links += 1;
    if *links > MAX_LINKS { Err(Errno::LOOP) } else { Ok(OsString::from_vec(target.into_bytes()).into()) }
}
