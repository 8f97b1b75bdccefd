//! Turns a [`View`] into bubblewrap's command line, and the overlays that the hand then mounts.
//!
//! Only options of bubblewrap 0.6 are used.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
};

use reinsman_hand::{Overlay, STAGING, Startup, Writes};

use super::{
    doctor, shared_files,
    view::{Source, View},
};
use crate::Error;

pub(super) fn program(untrusted: Option<&Path>) -> Result<PathBuf, Error> {
    doctor::find_program("bwrap", untrusted).ok_or_else(doctor::absent)
}

/// As the first process, the hand leaves no other in the sandbox that holds its socket. It must be given a
/// [`Startup`], after which it drops its capabilities.
pub(crate) const ISOLATION: &str = "--unshare-all --unshare-user --cap-add ALL --new-session --as-pid-1 --hostname sandbox \
                         --proc /proc --dev /dev";

pub(super) fn plan(view: &View) -> Result<(Vec<OsString>, Startup), Error> {
    let mut line = Line { words: vec![program(Some(&view.workdir))?.into()], staged: 0 };
    line.words.extend(ISOLATION.split_whitespace().map(OsString::from));
    line.add("--dir", &[&Path::new(STAGING).join("memory")]);
    let mut overlays = Vec::new();
    for (inside, source) in &view.layout {
        match source {
            Source::ReadOnly(host) => line.add("--ro-bind", &[host, inside]),
            Source::Writable(host) => line.add("--bind", &[host, inside]),
            Source::Overlay(host) => {
                let kept = view.caches.as_ref().and_then(|caches| caches.over(inside));
                let writes = kept.map_or(Writes::InMemory, |dir| Writes::Kept(line.stage("--bind", dir)));
                overlays.push(line.overlay(view, inside, host, writes))
            }
            Source::Stack(lower, upper) => {
                let mut overlay = line.overlay(view, inside, lower, Writes::Refused);
                overlay.lower.insert(0, line.stage("--ro-bind", upper));
                overlays.push(Overlay { is_required: true, ..overlay });
            }
            Source::Link(target) => line.add("--symlink", &[target, inside]),
            Source::Hidden => line.add("--tmpfs", &[inside]),
        }
    }
    // What is written there would be lost, and would take memory.
    let hidden =
        view.layout.iter().filter(|(_, source)| **source == Source::Hidden).map(|(inside, _)| &**inside);
    hidden.chain([Path::new("/")]).for_each(|inside| line.add("--remount-ro", &[inside]));
    line.add("--", &[&Path::new(shared_files::INSIDE).join(shared_files::HAND)]);
    Ok((line.words, Startup { overlays }))
}

struct Line {
    words: Vec<OsString>,
    staged: usize,
}

impl Line {
    fn add(&mut self, option: &str, paths: &[&Path]) {
        self.words.push(option.into());
        self.words.extend(paths.iter().map(OsString::from));
    }

    /// Shows a directory to the hand alone, and says where.
    fn stage(&mut self, option: &str, host: &Path) -> PathBuf {
        self.staged += 1;
        let inside = Path::new(STAGING).join(self.staged.to_string());
        self.add(option, &[host, &inside]);
        inside
    }

    /// Shows the directory read-only, for the hand to cover.
    fn overlay(&mut self, view: &View, inside: &Path, host: &Path, writes: Writes) -> Overlay {
        self.add("--ro-bind", &[host, inside]);
        let is_nested = |path: &&PathBuf| {
            path.parent().and_then(|up| view.mount_of(up)).is_some_and(|(base, _)| base == inside)
        };
        let nested = Vec::from_iter(view.layout.keys().filter(is_nested).cloned());
        // The kernel takes no layer that has mounts of bubblewrap's inside it.
        let lower = if nested.is_empty() { inside.into() } else { self.stage("--ro-bind", host) };
        Overlay { at: inside.into(), lower: vec![lower], writes, nested, is_required: false }
    }
}
