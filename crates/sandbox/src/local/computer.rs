//! A served session's own computer: a root that it can write to, kept in the session's directory.
//!
//! `/usr` and `/etc` are overlays on the host's, whose changes are kept in that root too.

mod folders;

use std::{
    collections::BTreeSet,
    fs, io,
    path::{Path, PathBuf},
};

use super::{
    files::{make_private, open_up},
    shared_files::{self, Entry, SharedFiles},
    view::{Source, Stack, USUAL_PATH, View},
};
use crate::{Error, Mount, Spec};

/// In a session's directory. It holds [`ROOT`] and [`WORK`], which an overlay needs on one mount.
pub(super) const DIR: &str = "computer";
pub(super) const ROOT: &str = "root";
pub(super) const WORK: &str = "work";

const DPKG: &str = "/var/lib/dpkg";

/// Where the host's own copies are of what apt must be able to replace.
const HOST: &str = "/run/reinsman/host";

/// Where the scripts find the hand.
const HAND: &str = "/run/reinsman/hand";

const APT_PROGRAMS: [&str; 7] =
    ["apt", "apt-cache", "apt-get", "apt-mark", "dpkg", "dpkg-own-files", "update-alternatives"];

const PYTHON: &str = "#!/bin/sh\nexec python3 \"$@\"\n";
const IDENTITY: &str = "[user]\n\tname = Agent\n\temail = agent@sandbox.invalid\n";
const LFS: &str = "[filter \"lfs\"]\n\tclean = git-lfs clean -- %f\n\tsmudge = git-lfs smudge -- %f\n\t\
                   process = git-lfs filter-process\n\trequired = true\n";

/// Call it once all else is mounted. `accounts` are files for `/etc`.
pub(super) fn build(
    view: &mut View,
    dir: &Path,
    Spec { layers, may_download, .. }: &Spec,
    accounts: &[(&str, String)],
    shared_files: &SharedFiles,
) -> Result<(), Error> {
    let kept = dir.join(DIR);
    let root = kept.join(ROOT);
    make_private(&root)?;
    open_up(&root)?;
    // Prompts for the hosted service expect this folder. A `/mnt` that is there already could be the agent's link.
    if fs::create_dir(root.join("mnt")).is_ok() {
        fs::create_dir(root.join("mnt/user"))?;
    }
    view.mount("/", Source::Writable(root));
    view.mount("/run", Source::Memory);
    view.mount(HAND, Source::Link(Path::new(shared_files::INSIDE).join(shared_files::HAND)));
    // Root's tar would fail to give files to users that a sandbox lacks.
    view.set("TAR_OPTIONS", "--no-same-owner");
    view.mount("/var/run", Source::Link("../run".into()));
    // A sandbox made these, so they may be links to anything of the host's.
    let of_layer = |name| {
        layers.system.as_ref().map(|layer| layer.join(name)).filter(|dir| dir.is_dir() && !dir.is_symlink())
    };
    let usr = Vec::from_iter(of_layer("usr").into_iter().chain(["/usr".into()]));
    let has = |program: &str| {
        let dirs = usr.iter().flat_map(|usr| [usr.join("bin"), usr.join("local/bin")]);
        dirs.into_iter().any(|dir| fs::symlink_metadata(dir.join(program)).is_ok())
    };
    let gitconfig = format!("{IDENTITY}{}", if has("git-lfs") { LFS } else { "" });
    let etc = accounts.iter().map(|(name, text)| (*name, &**text)).chain([("gitconfig", &*gitconfig)]);
    let mut files = Vec::from_iter(etc.map(|(name, text)| (format!("etc/{name}"), Entry::Text(text))));
    files.push(("first/sudo".into(), Entry::Program(include_str!("computer/sudo.sh"))));
    files.extend((!has("python") && has("python3")).then(|| ("last/python".into(), Entry::Program(PYTHON))));
    files.extend(closed_to_pip(&usr).map(|dir| (dir, Entry::Folder { mode: 0o555 })));
    files.push(("usr".into(), Entry::Folder { mode: 0o755 }));
    if Path::new(DPKG).join("status").exists() {
        let program = Entry::Program(include_str!("computer/apt.sh"));
        files.extend(APT_PROGRAMS.map(|name| (format!("first/{name}"), program)));
        lend(view, DPKG.into());
    }
    lend_etc(view);
    let in_etc = take_etc(view);
    let is_new =
        |(name, _): &&(String, Source)| !accounts.iter().any(|(own, _)| *name == format!("etc/{own}"));
    files.extend(in_etc.iter().filter(is_new).map(|(name, source)| (name.clone(), place_for(source))));
    let ours = shared_files.tree(&files)?;
    let [first, last] = ["first", "last"].map(|dir| ours.join(dir).display().to_string());
    let path =
        view.var("PATH").unwrap_or_default().replace(USUAL_PATH, &format!("{first}:{USUAL_PATH}:{last}"));
    view.set("PATH", path);
    // A git that was built for another prefix would look elsewhere.
    view.set("GIT_CONFIG_SYSTEM", "/etc/gitconfig");
    let ours = shared_files.on_host(&ours);
    let usr = folders::of_usr(shared_files, *may_download)?.into_iter().chain(usr).collect();
    let etc = Vec::from_iter(of_layer("etc"));
    for (name, base, below) in [("usr", "/usr".into(), usr), ("etc", ours.join("etc"), etc)] {
        let layers = [vec![ours.join(name)], below].concat();
        let stack = Stack { layers, base, kept: kept.clone(), is_required: of_layer(name).is_some() };
        view.mount(Path::new("/").join(name), Source::Stack(stack));
    }
    Ok(())
}

/// Gives a sandbox on another backend a git identity and `python`, in files that are copied there.
pub(super) fn equip_remote(view: &mut View, shared_files: &SharedFiles) -> io::Result<()> {
    let inside = Path::new("/run/reinsman-defaults");
    let gitconfig = format!("{IDENTITY}[include]\n\tpath = /etc/gitconfig\n");
    let files =
        [("gitconfig".into(), Entry::Text(&gitconfig)), ("bin/python".into(), Entry::Program(PYTHON))];
    let host = shared_files.on_host(&shared_files.tree(&files)?);
    view.supply(Mount { host, inside: inside.into(), writable: false });
    view.set("GIT_CONFIG_SYSTEM", inside.join("gitconfig"));
    view.set("PATH", format!("{}:{}/bin", view.var("PATH").unwrap_or_default(), inside.display()));
    Ok(())
}

/// Shows the host's parts of `/etc` through links, which `apt.sh` can replace with copies.
fn lend_etc(view: &mut View) {
    let is_lent = |(inside, source): &(&PathBuf, &Source)| {
        inside.starts_with("/etc") && **source == Source::ReadOnly(inside.into())
    };
    let lent = Vec::from_iter(view.layout.iter().filter(is_lent).map(|(inside, _)| inside.clone()));
    lent.into_iter().for_each(|host| lend(view, host));
    // For the relative links in them.
    view.mount(Path::new(HOST).join("usr"), Source::Link("/usr".into()));
}

/// Shows a path of the host's through a link, unless something else is mounted in it.
fn lend(view: &mut View, host: PathBuf) {
    let inside = Path::new(HOST).join(host.strip_prefix("/").unwrap_or(&host));
    view.mount(&inside, Source::ReadOnly(host.clone()));
    if !view.layout.keys().any(|other| other.starts_with(&host) && *other != host) {
        view.mount(host, Source::Link(inside));
    }
}

/// What lies directly in `/etc`, by its path below the root. The links are taken out of the view.
fn take_etc(view: &mut View) -> Vec<(String, Source)> {
    let is_direct = |inside: &Path| {
        let outer = inside.parent().and_then(|up| view.mount_of(up));
        inside.starts_with("/etc") && outer.is_some_and(|(outer, _)| outer == Path::new("/"))
    };
    let direct = view.layout.iter().filter(|(inside, _)| is_direct(inside));
    let direct =
        Vec::from_iter(direct.map(|(inside, source)| (inside.to_string_lossy()[1..].into(), source.clone())));
    view.layout.retain(|inside, source| !(inside.starts_with("/etc") && matches!(source, Source::Link(_))));
    direct
}

/// The link itself, or a mount point.
fn place_for(source: &Source) -> Entry<'_> {
    match source {
        Source::Link(target) => Entry::Link(target),
        Source::ReadOnly(host) | Source::Writable(host) if !host.is_dir() => Entry::Text(""),
        _ => Entry::Folder { mode: 0o755 },
    }
}

/// Where pip would install if it could. It turns to the home instead, where what it installs comes before the
/// environment's packages and the host's, and it need not remove those.
fn closed_to_pip(usr: &[PathBuf]) -> impl Iterator<Item = String> {
    let mut closed = BTreeSet::new();
    for (usr, lib) in usr.iter().flat_map(|usr| [(usr, "lib"), (usr, "local/lib")]) {
        for python in super::installs::pythons_in(&usr.join(lib)) {
            closed.extend(["dist", "site"].map(|kind| format!("usr/local/lib/{python}/{kind}-packages")));
            let own = format!("{lib}/{python}/site-packages");
            closed.extend(usr.join(&own).is_dir().then(|| format!("usr/{own}")));
        }
    }
    closed.into_iter()
}
