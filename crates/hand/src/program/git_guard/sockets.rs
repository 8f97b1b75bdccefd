//! A socket that the user has in the project leads to a program outside, such as their editor or a process manager.
//! Where Landlock cannot keep the sandbox from it, the guard makes each connection itself.

use std::{
    ffi::OsStr,
    fs,
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Path, PathBuf},
};

use reinsman_hand::GitGuard;
use rustix::{
    fs::{OFlags, fcntl_getfl, fstat},
    io::{Errno, Result},
    process::{PidfdFlags, PidfdGetfdFlags, getpid, pidfd_getfd, pidfd_open},
};

use super::{
    Answer, HERE,
    caller::{Caller, Place, Target, path_of},
    errno, listener, notice,
};

const UNIX: [u8; 2] = (libc::AF_UNIX as u16).to_ne_bytes();

pub(super) struct Sockets {
    shared: Vec<PathBuf>,
    /// Those that the sandbox made there. While one is held, no other file gets its number.
    own: Vec<OwnedFd>,
}

/// As `bind` and `connect` take it.
pub(super) struct Address(pub(super) Vec<u8>);

pub(super) struct Connection {
    socket: OwnedFd,
    address: Address,
    /// What the address leads through.
    _file: Option<OwnedFd>,
}

impl Sockets {
    pub(super) fn new(guard: &GitGuard) -> Self {
        let shared = guard.trees.iter().chain(guard.checkout.iter().map(|checkout| &checkout.top));
        Self { shared: shared.cloned().collect(), own: Vec::new() }
    }

    pub(super) fn note_bound(&mut self, place: &Place) -> Result<()> {
        if self.is_shared(&place.path) {
            self.own.retain(|file| fstat(file).is_ok_and(|found| found.st_nlink > 0));
            self.own.push(place.hold()?);
        }
        Ok(())
    }

    pub(super) fn connect(&self, caller: Caller, descriptor: u64, address: Address) -> Result<Answer> {
        let find = |path| match caller.follow(caller.place_of(HERE, path)?)? {
            Target::Named(place, _) => place.hold(),
            Target::Unnamed(file) => Ok(file),
        };
        let file = address.path().map(find).transpose()?;
        let socket = caller.socket(descriptor)?;
        file.iter().try_for_each(|file| self.check(file))?;
        let address = file.as_ref().map_or(address, |file| Address::of(&path_of(file)));
        Ok(Answer::Connection(Connection { socket, address, _file: file }))
    }

    fn check(&self, file: &OwnedFd) -> Result<()> {
        let identity = |file| fstat(file).map(|found| (found.st_dev, found.st_ino));
        let path = fs::read_link(path_of(file)).map_err(errno)?;
        if !self.is_shared(&path) || self.own.iter().any(|own| identity(own) == identity(file)) {
            return Ok(());
        }
        notice(format!("{} is no socket of this sandbox's, so it is out of reach", path.display()));
        Err(Errno::ACCESS)
    }

    fn is_shared(&self, path: &Path) -> bool {
        self.shared.iter().any(|folder| path.starts_with(folder))
    }
}

impl Address {
    pub(super) fn read(caller: Caller, address: u64, length: u64) -> Result<Self> {
        let length = usize::try_from(length as i32).ok().filter(|length| *length <= 128);
        let mut bytes = vec![0; length.ok_or(Errno::INVAL)?];
        let count = listener::read_memory(caller.0, address, &mut bytes)?;
        if count < bytes.len() { Err(Errno::FAULT) } else { Ok(Self(bytes)) }
    }

    pub(super) fn of(path: &Path) -> Self {
        Self([&UNIX, path.as_os_str().as_bytes()].concat())
    }

    pub(super) fn path(&self) -> Option<&Path> {
        let path = self.0.strip_prefix(&UNIX)?.split(|byte| *byte == 0).next()?;
        (!path.is_empty()).then(|| Path::new(OsStr::from_bytes(path)))
    }
}

impl Connection {
    pub(super) fn may_wait(&self) -> bool {
        !fcntl_getfl(&self.socket).is_ok_and(|flags| flags.contains(OFlags::NONBLOCK))
    }

    pub(super) fn make(&self) -> Result<Answer> {
        listener::connect(&self.socket, &self.address.0).map(|()| Answer::Done)
    }
}

/// A container's own filter does not let the hand take a caller's socket.
pub(super) fn can_be_taken() -> bool {
    pidfd_open(getpid(), PidfdFlags::empty())
        .and_then(|own| pidfd_getfd(own, 0, PidfdGetfdFlags::empty()))
        .is_ok()
}
