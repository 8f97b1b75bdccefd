//! What the hand does with the capabilities that bubblewrap leaves it, before it gives them up for good.
//!
//! They hold only in the sandbox's own user namespace. A security module may deny them all the same, and then the
//! sandbox stays as bubblewrap made it.

mod mounts;

use std::{
    io,
    net::{Ipv4Addr, UdpSocket},
    os::fd::AsRawFd,
};

use reinsman_hand::Startup;
use rustix::{
    io::Errno,
    process::{getgid, getuid},
    thread::{self, CapabilitySet, CapabilitySets, UnshareFlags},
};

use crate::context;

/// Call it while the hand has one thread: capabilities and namespaces belong to a thread, and later ones inherit them.
pub(crate) fn run<T>(startup: &Startup, set_up_network: impl FnOnce() -> T) -> io::Result<T> {
    own_namespaces().map_err(|error| context("namespaces", error))?;
    mounts::lay_overlays(&startup.overlays)?;
    let network = set_up_network();
    // A server can then listen on port 80, as in a container.
    let _ = std::fs::write("/proc/sys/net/ipv4/ip_unprivileged_port_start", "0");
    mounts::protect_host()?;
    drop_capabilities().map_err(|error| context("capabilities", error))?;
    Ok(network)
}

/// For any user but root, bubblewrap ends in a second user namespace, which has no power over the mounts and the
/// network that it made in the first.
#[allow(unsafe_code)]
fn own_namespaces() -> io::Result<()> {
    if getuid().is_root() && getgid().is_root() {
        return Ok(());
    }
    // SAFETY: only sharing no descriptors is unsafe, and these flags leave them alone.
    match unsafe { thread::unshare_unsafe(UnshareFlags::NEWNS | UnshareFlags::NEWNET) } {
        Ok(()) => raise_loopback(),
        Err(Errno::PERM | Errno::ACCESS) => Ok(()),
        Err(error) => Err(error.into()),
    }
}

#[allow(unsafe_code)] // No safe library of ours configures an interface.
fn raise_loopback() -> io::Result<()> {
    let socket = UdpSocket::bind((Ipv4Addr::UNSPECIFIED, 0))?;
    let mut request = libc::ifreq {
        ifr_name: [0; libc::IFNAMSIZ],
        ifr_ifru: libc::__c_anonymous_ifr_ifru { ifru_flags: libc::IFF_UP as _ },
    };
    request.ifr_name[..2].copy_from_slice(&b"lo".map(|byte| byte as _));
    // SAFETY: the request is the type that this call reads, and outlives it.
    match unsafe { libc::ioctl(socket.as_raw_fd(), libc::SIOCSIFFLAGS as _, &request) } {
        0 => Ok(()),
        _ => Err(io::Error::last_os_error()),
    }
}

fn drop_capabilities() -> io::Result<()> {
    // With this no program regains any, even where the bounding set cannot be emptied.
    thread::set_no_new_privs(true)?;
    let each = (0..u64::BITS).map(|bit| CapabilitySet::from_bits_retain(1 << bit));
    match each.into_iter().try_for_each(thread::remove_capability_from_bounding_set) {
        // The kernel knows no more, or a security module denies their use.
        Ok(()) | Err(Errno::INVAL | Errno::PERM) => {}
        Err(error) => return Err(error.into()),
    }
    // The ambient set is emptied with these.
    let none = CapabilitySet::empty();
    Ok(thread::set_capabilities(
        None,
        CapabilitySets { effective: none, permitted: none, inheritable: none },
    )?)
}
