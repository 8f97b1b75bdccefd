//! The list in which a sandbox names the paths of the user's that it writes to.
//!
//! It is a file of absolute paths, each ended by a NUL. The hand adds a path before and after it is opened to write,
//! made, moved or removed. It does not see a change of mode, or the removal of an empty folder. If it cannot name a
//! file, as one with other hard links, it makes the list read-only.

use std::{io, os::fd::AsRawFd, path::Path};

use rustix::fs::{Mode, OFlags};

/// After a path: all that lies beneath it is meant too.
pub const WHOLE: &[u8] = b"/";
/// Before a path: the file had a writer already, so its staying open says nothing of the sandbox.
pub const SHARED: &[u8] = b"!";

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
