//! What a sandbox sees: its files and its environment. Whatever is not listed here does not exist there.

use std::{
    collections::BTreeMap,
    env, fs, io,
    os::unix::fs::FileTypeExt,
    path::{Component, Path, PathBuf},
};

use reinsman_hand::GitGuard;
use rustix::process::{getgid, getuid};

use super::{
    caches, computer,
    files::make_private,
    git, installs, mount_points,
    shared_files::{self, SharedFiles},
    toolchains,
};
use crate::{Backend, Config, Error, Mount, Spec, Workspace, about, readiness::check_directory};

pub(crate) const SYSTEM: [&str; 8] =
    ["/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/libx32", "/nix/store"];

/// What programs need of `/etc`. The rest may hold secrets, and root's sandbox could read them all.
pub(crate) const ETC: [&str; 19] = [
    "alternatives",
    "ca-certificates/extracted",
    "crypto-policies",
    "debian_version",
    "fonts",
    "ld.so.cache",
    "localtime",
    "maven/logging",
    "maven/m2.conf",
    "mime.types",
    "os-release",
    "pki/ca-trust",
    "pki/tls/cert.pem",
    "pki/tls/certs",
    "protocols",
    "services",
    "ssl/cert.pem",
    "ssl/certs",
    "ssl/openssl.cnf",
];

/// The same for names that end in a version.
const ETC_PREFIXES: [&str; 4] = ["java", "php", "ImageMagick", "texmf"];

pub(crate) const WORKSPACE: &str = "/workspace";
pub(crate) const HOME: &str = "/home/agent";
pub(crate) const OUTPUTS: &str = "/mnt/session/outputs";
pub(crate) const USUAL_PATH: &str = "/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin";

/// Nothing may wait for a person.
pub(crate) const ENV: [(&str, &str); 9] = [
    ("PATH", USUAL_PATH),
    ("LANG", "C.UTF-8"),
    ("TERM", "dumb"),
    ("SHELL", "/bin/bash"),
    ("PAGER", "cat"),
    ("GIT_PAGER", "cat"),
    ("GIT_EDITOR", "true"),
    ("GIT_TERMINAL_PROMPT", "0"),
    ("DEBIAN_FRONTEND", "noninteractive"),
];

pub(crate) struct View {
    /// By path in the sandbox, so a directory comes before what is mounted inside it.
    pub(crate) layout: BTreeMap<PathBuf, Source>,
    pub(crate) workdir: PathBuf,
    pub(crate) roots: Vec<PathBuf>,
    pub(crate) scratch: PathBuf,
    pub(crate) env: Vec<(String, String)>,
    /// Files of reinsman's own, which a backend that mounts nothing must copy.
    pub(crate) supplied: Vec<Mount>,
    pub(crate) git_guard: Option<GitGuard>,
    /// Where the writes to some overlays are kept for the session.
    pub(super) installs: BTreeMap<PathBuf, PathBuf>,
    pub(super) caches: Option<caches::Layers>,
}

#[derive(Clone, PartialEq, Eq)]
pub(crate) enum Source {
    ReadOnly(PathBuf),
    Writable(PathBuf),
    /// Writes succeed, and are lost with the sandbox.
    Overlay(PathBuf),
    Stack(Stack),
    Link(PathBuf),
    /// Empty at first, and lost with the sandbox.
    Memory,
    Hidden,
}

/// An overlay whose writes are kept in the session's own root.
#[derive(Clone, PartialEq, Eq)]
pub(crate) struct Stack {
    /// Directories of this machine, the topmost first.
    pub(super) layers: Vec<PathBuf>,
    /// The one of them that is shown, read-only, where no overlay can be mounted.
    pub(super) base: PathBuf,
    /// The directory that holds that root.
    pub(super) kept: PathBuf,
    /// Whether the sandbox must not start with `base` alone.
    pub(super) is_required: bool,
}

impl View {
    pub(super) fn new(
        config: &Config,
        spec: &Spec,
        dir: &Path,
        shared_files: &SharedFiles,
    ) -> Result<Self, Error> {
        let dir = dir.canonicalize().map_err(about(dir))?;
        let own = |name: &str| make_private(&dir.join(name)).map(|()| dir.join(name));
        let workspace = match &spec.workspace {
            Workspace::Own | Workspace::CopyOf(_) => own("workspace")?,
            Workspace::Directory(path) => path.canonicalize().map_err(about(path))?,
        };
        let mut view = Self {
            layout: BTreeMap::new(),
            workdir: workspace.clone(),
            roots: Vec::new(),
            scratch: own("tmp")?,
            env: Vec::new(),
            supplied: Vec::new(),
            git_guard: None,
            installs: BTreeMap::new(),
            caches: None,
        };
        ENV.iter().for_each(|(name, value)| view.set(name, value));
        if config.backend != Backend::None {
            view.isolate(config, spec, &workspace, &dir, shared_files)?;
        } else if spec.workspace == Workspace::Own {
            view.set("HOME", own("home")?);
        } else {
            view.inherit(&["HOME", "PATH"]);
        }
        view.roots.extend([view.workdir.clone(), view.scratch.clone()]);
        view.roots.extend(spec.mounts.iter().map(|mount| mount.inside.clone()));
        view.env.extend(spec.env.iter().cloned());
        if config.backend == Backend::None {
            spec.mounts.iter().try_for_each(|mount| view.redirect(mount))?;
        }
        Ok(view)
    }

    fn isolate(
        &mut self,
        config: &Config,
        spec: &Spec,
        workspace: &Path,
        dir: &Path,
        shared_files: &SharedFiles,
    ) -> Result<(), Error> {
        // Any other backend has programs of its own.
        let is_local = config.backend.is_local();
        let data = &*config.data_dir.canonicalize()?;
        let user_home =
            env::home_dir().and_then(|home| home.canonicalize().ok()).filter(|home| home.parent().is_some());
        let own = |name: &str| make_private(&dir.join(name)).map(|()| Source::Writable(dir.join(name)));
        if is_local {
            self.show_system(shared_files)?;
        }
        self.scratch = "/tmp".into();
        self.mount("/tmp", own("tmp")?);
        // The user's directory may lie there, and must keep its path.
        let may_hold_workspace = is_local && spec.workspace != Workspace::Own;
        self.mount("/var/tmp", if may_hold_workspace { own("tmp")? } else { Source::Link("../tmp".into()) });
        let home = match &user_home {
            Some(home) if spec.workspace != Workspace::Own => home.clone(),
            _ => HOME.into(),
        };
        self.mount(&home, own("home")?);
        let accounts = self.introduce(&home, shared_files, is_local)?;
        if let Workspace::CopyOf(original) = &spec.workspace {
            // Virtual environments and build caches hold absolute paths.
            self.workdir.clone_from(original);
        }
        if spec.workspace == Workspace::Own {
            self.workdir = WORKSPACE.into();
            self.mount(OUTPUTS, own("outputs")?);
            self.roots.push(OUTPUTS.into());
        } else if let Workspace::Directory(_) = spec.workspace {
            check_directory(config, &self.workdir)?;
        } else if home.starts_with(&self.workdir) || self.workdir.starts_with(data) {
            return Err(Error::Refused(format!(
                "a copy of {} would cover the home or data directory",
                self.workdir.display()
            )));
        }
        self.mount(self.workdir.clone(), Source::Writable(workspace.into()));
        let mut guard = match spec.workspace {
            Workspace::Own => GitGuard::default(),
            Workspace::Directory(_) => git::share(self, &home, dir)?,
            Workspace::CopyOf(_) => git::show(self, &home, dir).map(|()| GitGuard::default())?,
        };
        for Mount { host, .. } in spec.mounts.iter().filter(|it| it.writable && it.host == it.inside) {
            git::share_added(&mut guard, host, &home)?;
        }
        if is_local && spec.workspace != Workspace::Own {
            toolchains::lend(self, &home, spec.tunnel.is_some());
            installs::keep_pips(self, &home, &dir.join("installs"))?;
        }
        if spec.keeps_caches && matches!(spec.workspace, Workspace::Directory(_)) {
            caches::keep(self, &home, data)?;
        }
        if matches!(spec.workspace, Workspace::Directory(_)) {
            self.cover_sockets(data, shared_files)?;
        }
        installs::allow(self, &home, &spec.layers, shared_files)?;
        self.roots.push(home.clone());
        spec.mounts.iter().try_for_each(|mount| self.add(mount))?;
        for path in spec.protected.iter().filter(|path| !path.ancestors().any(Path::is_symlink)) {
            // One in a directory that was added to an earlier sandbox must not come into sight.
            if matches!(self.mount_of(path), Some((inside, Source::Writable(host))) if inside == host) {
                self.pin(path);
                self.show(path);
            }
        }
        git::guard(self, config, guard);
        if spec.workspace != Workspace::Own {
            let added = spec.mounts.iter().filter(|it| it.host == it.inside).map(|it| it.host.clone());
            git::credentials::cover(self, &Vec::from_iter(added.chain([self.workdir.clone()])), &home, dir)?;
        }
        user_home.iter().map(|home| &**home).chain([data]).for_each(|private| self.hide(private));
        if is_local && spec.workspace == Workspace::Own {
            computer::build(self, dir, spec, &accounts, shared_files)?;
        } else if spec.workspace == Workspace::Own {
            computer::equip_remote(self, shared_files)?;
        }
        // A container's engine may fill a file system in memory with what that is meant to cover.
        for source in self.layout.values_mut().filter(|source| !is_local && **source == Source::Hidden) {
            make_private(&dir.join("hand.empty"))?;
            *source = Source::ReadOnly(dir.join("hand.empty"));
        }
        mount_points::clear(self, dir)
    }

    fn show_system(&mut self, shared_files: &SharedFiles) -> io::Result<()> {
        self.mount(shared_files::INSIDE, Source::ReadOnly(shared_files.dir.clone()));
        for path in SYSTEM {
            match fs::read_link(path) {
                Ok(target) => self.mount(path, Source::Link(target)),
                Err(_) => self.show(Path::new(path)),
            }
        }
        // The hand answers there. Some resolvers fail without this file.
        self.mount("/etc/resolv.conf", Source::Link(shared_files.text("nameserver 127.0.0.1\n")?));
        let names = fs::read_dir("/etc")?.flatten().flat_map(|entry| entry.file_name().into_string());
        let versioned = names.filter(|name| ETC_PREFIXES.iter().any(|prefix| name.starts_with(prefix)));
        for path in versioned.chain(ETC.map(String::from)).map(|name| Path::new("/etc").join(name)) {
            match path.canonicalize() {
                // A link is much cheaper than a mount.
                Ok(real) if real.starts_with("/usr") => self.mount(path, Source::Link(real)),
                Ok(real) if real.is_file() => match shared_files.copy(&real) {
                    Ok(copy) => self.mount(path, Source::Link(copy)),
                    Err(_) => self.show(&path),
                },
                _ => self.show(&path),
            }
        }
        Ok(())
    }

    /// Gives the sandbox a user and a host name of its own, and returns the files in `/etc` that say so.
    fn introduce(
        &mut self,
        home: &Path,
        shared_files: &SharedFiles,
        is_local: bool,
    ) -> io::Result<[(&'static str, String); 3]> {
        let uid = getuid().as_raw();
        let gid = getgid().as_raw();
        let user = if uid == 0 { "root" } else { "agent" };
        let files = [
            (
                "passwd",
                format!(
                    "{user}:x:{uid}:{gid}::{}:/bin/bash\nnobody:x:65534:65534::/:/bin/false\n",
                    home.display()
                ),
            ),
            ("group", format!("{user}:x:{gid}:\nnogroup:x:65534:\n")),
            ("hosts", "127.0.0.1 localhost sandbox\n::1 localhost\n".into()),
        ];
        for (name, text) in &files {
            let file = shared_files.text(text)?;
            let source =
                if is_local { Source::Link(file) } else { Source::ReadOnly(shared_files.on_host(&file)) };
            self.mount(Path::new("/etc").join(name), source);
        }
        self.set("HOME", home);
        self.set("USER", user);
        Ok(files)
    }

    fn add(&mut self, Mount { host, inside, writable }: &Mount) -> Result<(), Error> {
        if !inside.is_absolute()
            || inside.parent().is_none()
            || inside.components().any(|part| part == Component::ParentDir)
        {
            return Err(Error::Refused(format!(
                "{} is not a plain absolute path to mount at",
                inside.display()
            )));
        }
        let host = host.canonicalize().map_err(about(host))?;
        self.mount(inside, if *writable { Source::Writable(host) } else { Source::ReadOnly(host) });
        Ok(())
    }

    /// Where nothing can be mounted, a file that programs find through a variable can still be used in place.
    fn redirect(&mut self, Mount { host, inside, .. }: &Mount) -> Result<(), Error> {
        let mut reachable = host == inside;
        for (_, value) in self.env.iter_mut().filter(|(_, value)| Path::new(value) == inside) {
            *value = host.to_string_lossy().into();
            reachable = true;
        }
        let refusal =
            || Error::Refused(format!("the backend `none` cannot mount anything at {}", inside.display()));
        reachable.then_some(()).ok_or_else(refusal)
    }

    pub(super) fn mount(&mut self, inside: impl Into<PathBuf>, source: Source) {
        self.layout.insert(inside.into(), source);
    }

    /// A socket in the user's directory leads to a program outside, such as their editor or a process manager.
    fn cover_sockets(&mut self, data: &Path, shared_files: &SharedFiles) -> io::Result<()> {
        let table = fs::read("/proc/net/unix").unwrap_or_default();
        for line in String::from_utf8_lossy(&table).lines() {
            // Seven columns come before the path, which is as the program gave it.
            let path = (0..7).try_fold(line, |rest, _| Some(rest.trim_start().split_once(' ')?.1));
            let may_be_inside =
                |path: &&str| !path.starts_with(['/', '@']) || Path::new(path).starts_with(&self.workdir);
            let real =
                path.filter(may_be_inside).and_then(|path| self.workdir.join(path).canonicalize().ok());
            let is_socket =
                |real: &PathBuf| fs::metadata(real).is_ok_and(|found| found.file_type().is_socket());
            if let Some(real) = real
                .filter(|real| real.starts_with(&self.workdir) && is_socket(real) && !real.starts_with(data))
            {
                self.mount(real, Source::ReadOnly(shared_files.on_host(&shared_files.text("")?)));
            }
        }
        Ok(())
    }

    /// Shows a file or directory of reinsman's own.
    pub(super) fn supply(&mut self, mount: Mount) {
        self.mount(&mount.inside, Source::ReadOnly(mount.host.clone()));
        self.roots.push(mount.inside.clone());
        self.supplied.push(mount);
    }

    /// Shows a path of the host's, if it exists, read-only in its own place.
    pub(super) fn show(&mut self, path: &Path) {
        if path.exists() {
            self.mount(path, Source::ReadOnly(path.into()));
        }
    }

    /// The mount that a path of the sandbox lies in.
    pub(crate) fn mount_of<'a>(&self, path: &'a Path) -> Option<(&'a Path, &Source)> {
        path.ancestors().find_map(|inside| Some((inside, self.layout.get(inside)?)))
    }

    /// Makes each directory on the way to a path a mount, which cannot be renamed and replaced.
    pub(super) fn pin(&mut self, path: &Path) {
        if let Some((inside, Source::Writable(host))) = self.mount_of(path)
            && inside == host
        {
            for dir in path.ancestors().skip(1).take_while(|dir| dir.starts_with(inside)) {
                self.mount(dir, Source::Writable(dir.into()));
            }
        }
    }

    /// Covers a private directory that lies inside one that is shown.
    fn hide(&mut self, private: &Path) {
        if let Some((inside, Source::ReadOnly(host) | Source::Writable(host) | Source::Overlay(host))) =
            self.mount_of(private)
            && inside == host
        {
            self.pin(private);
            self.mount(private, Source::Hidden);
        }
    }

    pub(super) fn set(&mut self, name: &str, value: impl AsRef<Path>) {
        self.env.push((name.into(), value.as_ref().to_string_lossy().into()));
    }

    pub(super) fn var(&self, name: &str) -> Option<&str> {
        self.env.iter().rfind(|(set, _)| set == name).map(|(_, value)| value.as_str())
    }

    pub(super) fn inherit(&mut self, names: &[&str]) {
        self.env.extend(names.iter().filter_map(|&name| Some((name.into(), env::var(name).ok()?))));
    }
}
