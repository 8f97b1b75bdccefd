//! Turns a [`View`] into bubblewrap's command line.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
};

use super::{
    doctor, shared_files,
    view::{Source, View},
};
use crate::Error;

pub(super) fn program(untrusted: Option<&Path>) -> Result<PathBuf, Error> {
    doctor::find_program("bwrap", untrusted).ok_or_else(doctor::absent)
}

/// Overlays came with bubblewrap 0.11.
pub(super) fn has_overlays(untrusted: Option<&Path>) -> bool {
    static ANSWER: OnceLock<bool> = OnceLock::new();
    // A failure to ask may pass, so it is not remembered.
    let ask = || {
        let help = Command::new(program(untrusted).ok()?).arg("--help").output().ok()?;
        Some(ANSWER.get_or_init(|| String::from_utf8_lossy(&help.stdout).contains("--tmp-overlay")))
    };
    ANSWER.get().or_else(ask) == Some(&true)
}

pub(crate) fn require_overlays() -> Result<(), Error> {
    program(None)?;
    has_overlays(None).then_some(()).ok_or_else(|| Error::Unavailable {
        detail: "`apt` packages need bubblewrap 0.11 or later".into(),
        remedy: "Upgrade bubblewrap, or install those programs on the host".into(),
    })
}

/// As the first process, the hand leaves no other in the sandbox that holds its socket.
pub(crate) const ISOLATION: &str = "--unshare-all --unshare-user --cap-drop ALL --new-session --as-pid-1 --hostname sandbox \
                         --proc /proc --dev /dev";

pub(super) fn command_line(view: &View) -> Result<Vec<OsString>, Error> {
    let mut line = vec![program(Some(&view.workdir))?.into()];
    line.extend(ISOLATION.split_whitespace().map(OsString::from));
    let mut add = |option: &str, paths: &[&Path]| {
        line.push(option.into());
        line.extend(paths.iter().map(OsString::from));
    };
    for (inside, source) in &view.layout {
        match source {
            Source::ReadOnly(host) => add("--ro-bind", &[host, inside]),
            Source::Writable(host) => add("--bind", &[host, inside]),
            Source::Overlay(host) => {
                add("--overlay-src", &[host]);
                add("--tmp-overlay", &[inside]);
            }
            Source::Stack(lower, upper) => {
                add("--overlay-src", &[lower]);
                add("--overlay-src", &[upper]);
                add("--ro-overlay", &[inside]);
            }
            Source::Link(target) => add("--symlink", &[target, inside]),
            Source::Hidden => add("--tmpfs", &[inside]),
        }
    }
    // What is written there would be lost, and would take memory.
    let hidden =
        view.layout.iter().filter(|(_, source)| **source == Source::Hidden).map(|(inside, _)| &**inside);
    hidden.chain([Path::new("/")]).for_each(|inside| add("--remount-ro", &[inside]));
    add("--", &[&Path::new(shared_files::INSIDE).join(shared_files::HAND)]);
    Ok(line)
}
