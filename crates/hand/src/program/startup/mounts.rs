//! The mounts that the hand makes itself, because not every bubblewrap can.

use std::{
    ffi::CString,
    fs, io,
    os::{
        fd::{AsRawFd, OwnedFd},
        unix::fs::MetadataExt,
    },
    path::Path,
};

use reinsman_hand::{Overlay, STAGING, Writes};
use rustix::{
    fs::{Mode, OFlags, chmod, open},
    io::Errno,
    mount::{MountFlags, mount, mount_bind_recursive, mount_remount},
    process::getuid,
};

use crate::context;

const PLAIN: MountFlags = MountFlags::NOSUID.union(MountFlags::NODEV);

pub(super) fn lay_overlays(overlays: &[Overlay]) -> io::Result<()> {
    if overlays.is_empty() {
        return Ok(());
    }
    let memory = Path::new(STAGING).join("memory");
    let may_mount = mount("tmpfs", &memory, "tmpfs", PLAIN, None);
    for (number, overlay) in overlays.iter().enumerate() {
        let mounted = may_mount.map_err(io::Error::from).and_then(|()| {
            let nested = overlay.nested.iter().map(|path| Ok((Place::of(path)?, path)));
            let nested = nested.collect::<io::Result<Vec<_>>>()?;
            mount_overlay(overlay, &memory.join(number.to_string()))?;
            Ok(nested)
        });
        match mounted {
            // What the overlay has covered is put back on top, or else the sandbox does not start.
            Ok(nested) => nested.into_iter().try_for_each(|(place, path)| {
                mount_bind_recursive(place.path(), path).map_err(|error| context(path.display(), error))
            })?,
            Err(error) if overlay.is_required => {
                return Err(context(format_args!("overlay at {}", overlay.at.display()), error));
            }
            Err(error) => eprintln!("hand: no overlay at {}: {error}", overlay.at.display()),
        }
    }
    Ok(())
}

fn mount_overlay(Overlay { at, lower, writes, .. }: &Overlay, memory: &Path) -> io::Result<()> {
    let lower = lower.iter().map(|layer| Place::of(layer)).collect::<io::Result<Vec<_>>>()?;
    let lower = Vec::from_iter(lower.iter().map(Place::path)).join(":");
    let mount_with = |more: &str| {
        let options = CString::new(format!("userxattr,lowerdir={lower}{more}"))?;
        io::Result::Ok(mount("overlay", at, "overlay", PLAIN, &*options)?)
    };
    let writing_to = |upper: &Path, work: &Path| {
        [upper, work].into_iter().try_for_each(fs::create_dir_all)?;
        // Unless it is volatile, unmounting it flushes the whole disk. This mark of the last time forbids a mount.
        let _ = fs::remove_dir_all(work.join("work/incompat"));
        let places = (Place::of(upper)?, Place::of(work)?);
        let mounted =
            mount_with(&format!(",volatile,upperdir={},workdir={}", places.0.path(), places.1.path()));
        // The kernel gives it no mode, which would stop its owner from copying or removing the data directory.
        let _ = chmod(work.join("work"), Mode::RWXU);
        mounted
    };
    let writing_in = |dir: &Path| writing_to(&dir.join("upper"), &dir.join("work"));
    match writes {
        Writes::InMemory => writing_in(memory),
        Writes::Cached(dir) => writing_in(dir).or_else(|_| writing_in(memory)),
        Writes::Kept { upper, work } => writing_to(upper, work).or_else(|error| {
            eprintln!("hand: no writable overlay at {}: {error}", at.display());
            mount_with("")
        }),
    }
}

/// The kernel lets root change the machine's settings and devices as their owner, with no capability.
pub(super) fn protect_host() -> io::Result<()> {
    if fs::metadata("/dev/null")?.uid() != getuid().as_raw() {
        return Ok(());
    }
    let read_only = MountFlags::BIND | MountFlags::RDONLY | MountFlags::NOSUID | MountFlags::NOEXEC;
    let protect = || {
        mount_bind_recursive("/proc/sys", "/proc/sys")?;
        mount_remount("/proc/sys", read_only | MountFlags::NODEV, "")?;
        // A device on a read-only mount can still be written to.
        let devices = ["null", "zero", "full", "random", "urandom", "tty"];
        devices.iter().try_for_each(|name| mount_remount(format!("/dev/{name}"), read_only, ""))
    };
    protect().map_err(|error: Errno| context("cannot keep root from the machine's settings", error))
}

/// A file or directory that stays within reach when it is covered, under a name that needs no quoting.
struct Place(OwnedFd);

impl Place {
    fn of(path: &Path) -> io::Result<Self> {
        let flags = OFlags::PATH | OFlags::CLOEXEC;
        open(path, flags, Mode::empty()).map(Self).map_err(|error| context(path.display(), error))
    }

    fn path(&self) -> String {
        format!("/proc/self/fd/{}", self.0.as_raw_fd())
    }
}
