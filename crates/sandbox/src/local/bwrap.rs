//! Turns a [`View`] into bubblewrap's command line, and the overlays that the hand then mounts.
//!
//! It needs no more than bubblewrap 0.6, which has no overlays of its own.

use std::{
    ffi::OsString,
    path::{Path, PathBuf},
    process::Command,
    sync::OnceLock,
};

use reinsman_hand::{Overlay, STAGING, Startup, Writes};

use super::{
    computer, doctor,
    files::make_private,
    shared_files,
    view::{Source, Stack, View},
};
use crate::Error;

pub(super) fn program(untrusted: Option<&Path>) -> Result<PathBuf, Error> {
    doctor::find_program("bwrap", untrusted).ok_or_else(doctor::absent)
}

/// As the first process, the hand leaves no other in the sandbox that holds its socket.
pub(crate) const ISOLATION: &str = "--unshare-all --unshare-user --cap-drop ALL --new-session --as-pid-1 --hostname sandbox \
                         --proc /proc --dev /dev";

/// Follows [`ISOLATION`] for a hand that is given a [`Startup`], after which it drops them.
pub(crate) const CAPABILITIES: [&str; 2] = ["--cap-add", "ALL"];

pub(super) fn plan(view: &View) -> Result<(Vec<OsString>, Startup), Error> {
    let program = program(Some(&view.workdir))?;
    let is_own = must_mount_overlays(&program);
    let mut line = Line { view, words: vec![program.into()], staged: Vec::new(), overlays: Vec::new() };
    // What is written there would be lost, and would take memory.
    let mut closed = Vec::new();
    match view.layout.get(Path::new("/")) {
        Some(Source::Writable(root)) => line.add("--bind", &[root, Path::new("/")]),
        _ => closed.push(Path::new("/")),
    }
    line.words.extend(ISOLATION.split_whitespace().chain(CAPABILITIES).map(OsString::from));
    for (inside, source) in view.layout.iter().filter(|(inside, _)| inside.parent().is_some()) {
        match source {
            Source::ReadOnly(host) => line.add("--ro-bind", &[host, inside]),
            Source::Writable(host) => line.add("--bind", &[host, inside]),
            Source::Overlay(host) if is_own => {
                line.add("--overlay-src", &[host]);
                line.add("--tmp-overlay", &[inside]);
            }
            Source::Overlay(host) => line.overlay(inside, host),
            Source::Stack(stack) if is_own => {
                stack.layers.iter().rev().for_each(|layer| line.add("--overlay-src", &[layer]));
                let [upper, work] = upper_and_work(&stack.kept, inside);
                [&upper, &work].into_iter().try_for_each(|dir| make_private(dir))?;
                // The hand's overlays leave a mark there that forbids this one.
                let _ = std::fs::remove_dir_all(work.join("work/incompat"));
                line.add("--overlay", &[&upper, &work, inside]);
            }
            Source::Stack(stack) => line.stack(inside, stack),
            Source::Link(target) => line.add("--symlink", &[target, inside]),
            Source::Memory => line.add("--tmpfs", &[inside]),
            Source::Hidden => {
                line.add("--tmpfs", &[inside]);
                closed.push(inside);
            }
        }
    }
    if !line.overlays.is_empty() {
        line.add_staging();
    }
    closed.into_iter().for_each(|inside| line.add("--remount-ro", &[inside]));
    line.add("--", &[&Path::new(shared_files::INSIDE).join(shared_files::HAND)]);
    Ok((line.words, Startup { overlays: line.overlays }))
}

/// Ubuntu's AppArmor profile lets bubblewrap mount, and not the hand. Releases that have it on have bubblewrap 0.11.
fn must_mount_overlays(program: &Path) -> bool {
    static HAS_OVERLAYS: OnceLock<bool> = OnceLock::new();
    // A failure to ask may pass, so it is not remembered.
    let ask = || {
        let help = Command::new(program).arg("--help").output().ok()?;
        Some(HAS_OVERLAYS.get_or_init(|| String::from_utf8_lossy(&help.stdout).contains("--tmp-overlay")))
    };
    doctor::has_ubuntus_profile() && HAS_OVERLAYS.get().or_else(ask) == Some(&true)
}

fn upper_and_work(kept: &Path, inside: &Path) -> [PathBuf; 2] {
    [computer::ROOT, computer::WORK].map(|dir| kept.join(dir).join(inside.file_name().unwrap_or_default()))
}

/// The outermost mounts inside another.
fn mounts_in(view: &View, outer: &Path) -> Vec<PathBuf> {
    let is_in =
        |path: &Path| path.parent().and_then(|up| view.mount_of(up)).is_some_and(|(it, _)| it == outer);
    let mounts =
        view.layout.iter().filter(|(path, source)| !matches!(source, Source::Link(_)) && is_in(path));
    mounts.map(|(path, _)| path.clone()).collect()
}

struct Line<'a> {
    view: &'a View,
    words: Vec<OsString>,
    /// How to mount each directory that only the hand is to see.
    staged: Vec<(&'static str, PathBuf)>,
    overlays: Vec<Overlay>,
}

impl Line<'_> {
    fn add(&mut self, option: &str, paths: &[&Path]) {
        self.words.push(option.into());
        self.words.extend(paths.iter().map(OsString::from));
    }

    /// Says where the hand will see a directory.
    fn stage(&mut self, option: &'static str, host: &Path) -> PathBuf {
        let known = self.staged.iter().position(|staged| (staged.0, &*staged.1) == (option, host));
        let number = known.unwrap_or(self.staged.len());
        self.staged.extend(known.is_none().then(|| (option, host.into())));
        Path::new(STAGING).join(number.to_string())
    }

    /// With no mode and on a read-only mount, it can be entered only with capabilities.
    fn add_staging(&mut self) {
        let staging = Path::new(STAGING);
        self.add("--tmpfs", &[staging]);
        self.add("--dir", &[&staging.join("memory")]);
        for (number, (option, host)) in std::mem::take(&mut self.staged).into_iter().enumerate() {
            self.add(option, &[&host, &staging.join(number.to_string())]);
        }
        self.add("--chmod", &[Path::new("0"), staging]);
        self.add("--remount-ro", &[staging]);
    }

    fn overlay(&mut self, inside: &Path, host: &Path) {
        let cached = self.view.caches.as_ref().and_then(|caches| caches.over(inside));
        let dir = cached.or(self.view.installs.get(inside).map(PathBuf::as_path));
        let writes = dir.map_or(Writes::InMemory, |dir| Writes::Cached(self.stage("--bind", dir)));
        self.leave_to_hand(inside, host, &[host.into()], writes, false);
    }

    fn stack(&mut self, inside: &Path, Stack { layers, base, kept, is_required }: &Stack) {
        let [upper, work] = upper_and_work(&self.stage("--bind", kept), inside);
        self.leave_to_hand(inside, base, layers, Writes::Kept { upper, work }, *is_required);
    }

    /// Shows `base` read-only, for the hand to cover.
    fn leave_to_hand(
        &mut self,
        inside: &Path,
        base: &Path,
        layers: &[PathBuf],
        writes: Writes,
        is_required: bool,
    ) {
        self.add("--ro-bind", &[base, inside]);
        let nested = mounts_in(self.view, inside);
        let shared = self.view.layout.get(Path::new(shared_files::INSIDE));
        let find = |layer: &PathBuf| match shared {
            Some(Source::ReadOnly(shared)) if let Ok(rest) = layer.strip_prefix(shared) => {
                Path::new(shared_files::INSIDE).join(rest)
            }
            // From a second user namespace, the kernel takes no layer that has mounts inside it.
            _ if layer == base && nested.is_empty() => inside.into(),
            _ => self.stage("--ro-bind", layer),
        };
        let lower = layers.iter().map(find).collect();
        self.overlays.push(Overlay { at: inside.into(), lower, writes, nested, is_required });
    }
}
