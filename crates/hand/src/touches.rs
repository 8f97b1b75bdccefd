//! The list in which a sandbox names the paths of the user's that it writes to.
//!
//! It is a file of [`Touch`]es, each ended by a NUL. If the hand cannot name a change, it makes the list read-only.

use std::{
    ffi::OsStr,
    fs::Metadata,
    io::{self, Write},
    os::{
        fd::AsRawFd,
        unix::{ffi::OsStrExt, fs::MetadataExt},
    },
    path::Path,
    time::UNIX_EPOCH,
};

use rustix::fs::{Mode, OFlags};

pub struct Touch<'a> {
    pub act: Act,
    pub state: State,
    pub path: &'a Path,
}

#[derive(Clone, Copy, PartialEq, Eq)]
#[repr(u8)]
pub enum Act {
    /// The path is about to be written, made, moved or removed. The state is the one in which it was found.
    Begins = b'<',
    /// It may still be changing.
    GoesOn = b'~',
    /// The sandbox is done with it, and has left it in this state.
    Ends = b'>',
    /// A program outside has the file open to write too.
    Shares = b'!',
    /// A file with other names is about to be changed. The state is the one in which it was found.
    WritesLinked = b'=',
    /// The same for a change of its mode or times, which comes next in the list.
    SetsLinked = b'+',
    SetsMode = b'm',
    /// Its times are about to be set. The state is the one in which it was found, and it [ends](Self::Ends) after that.
    SetsTime = b't',
}

/// Tells one version of a file from another. It is all zeros where there is nothing, or a folder.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub struct State {
    pub inode: u64,
    pub size: u64,
    pub mode: u32,
    /// In nanoseconds, as are the next.
    pub modified: i64,
    pub changed: i64,
    /// It tells a file from an earlier one with the same inode, and is zero if it is not known.
    pub born: i64,
}

impl<'a> Touch<'a> {
    pub fn new(act: Act, path: &'a Path) -> Self {
        Self { act, state: State::default(), path }
    }

    pub fn append_to(&self, list: &mut Vec<u8>) {
        let State { inode, size, mode, modified, changed, born } = self.state;
        let _ = write!(list, "{}{inode} {size} {mode} {modified} {changed} {born} ", self.act as u8 as char);
        list.extend(self.path.as_os_str().as_bytes());
        list.push(0);
    }

    /// Takes one without its NUL.
    pub fn parse(bytes: &'a [u8]) -> Option<Self> {
        use Act::*;
        let (act, rest) = bytes.split_first()?;
        let acts = [Begins, GoesOn, Ends, Shares, WritesLinked, SetsMode, SetsLinked, SetsTime];
        let mut fields = rest.splitn(7, |byte| *byte == b' ');
        let mut text = || str::from_utf8(fields.next()?).ok();
        let state = State {
            inode: text()?.parse().ok()?,
            size: text()?.parse().ok()?,
            mode: text()?.parse().ok()?,
            modified: text()?.parse().ok()?,
            changed: text()?.parse().ok()?,
            born: text()?.parse().ok()?,
        };
        let act = acts.into_iter().find(|known| *known as u8 == *act)?;
        Some(Self { act, state, path: OsStr::from_bytes(fields.next()?).as_ref() })
    }
}

impl State {
    pub fn of(found: &Metadata) -> Self {
        if found.is_dir() {
            return Self::default();
        }
        let time = |seconds: i64, rest| seconds.saturating_mul(1_000_000_000).saturating_add(rest);
        let born = found.created().ok().and_then(|born| born.duration_since(UNIX_EPOCH).ok());
        let (size, mode) = if found.is_file() { (found.len(), found.mode() & 0o777) } else { (0, 0) };
        Self {
            inode: found.ino(),
            size,
            mode,
            modified: time(found.mtime(), found.mtime_nsec()),
            changed: time(found.ctime(), found.ctime_nsec()),
            born: born.map_or(0, |since| since.as_nanos() as i64),
        }
    }

    pub fn is_there(&self) -> bool {
        *self != Self::default()
    }
}

/// The kernel grants a lease for reading only while nobody has the file open to write, or mapped so.
#[allow(unsafe_code)] // No library here wraps leases.
pub fn has_writer(file: &Path) -> io::Result<bool> {
    const F_SETSIG: libc::c_int = 10;
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = rustix::fs::open(file, flags, Mode::empty())?;
    // SAFETY: both take a number. A writer who comes before the file is closed causes a signal that does nothing.
    let is_granted = unsafe {
        libc::fcntl(file.as_raw_fd(), F_SETSIG, libc::SIGURG) == 0
            && libc::fcntl(file.as_raw_fd(), libc::F_SETLEASE, libc::F_RDLCK) == 0
    };
    match io::Error::last_os_error() {
        error if !is_granted && error.kind() != io::ErrorKind::WouldBlock => Err(error),
        _ => Ok(!is_granted),
    }
}
