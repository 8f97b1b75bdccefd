//! Lends the user's toolchains and package caches to a sandbox, and nothing else of their home.

use std::{
    collections::HashSet,
    env, fs,
    os::unix::fs::MetadataExt,
    path::{Component, Path, PathBuf},
};

use super::view::{Source, View};

/// Where version managers keep programs: the variable that moves it, its place in the home, and the parts lent.
const MANAGERS: [(&str, &str, &[&str]); 11] = [
    ("RUSTUP_HOME", ".rustup", &["toolchains", "settings.toml"]),
    ("CARGO_HOME", ".cargo", &["bin"]),
    ("PYENV_ROOT", ".pyenv", &[""]),
    ("RBENV_ROOT", ".rbenv", &[""]),
    ("NVM_DIR", ".nvm", &["versions"]),
    ("VOLTA_HOME", ".volta", &["bin", "tools"]),
    ("SDKMAN_DIR", ".sdkman", &["candidates"]),
    ("ASDF_DATA_DIR", ".asdf", &[""]),
    ("MISE_DATA_DIR", ".local/share/mise", &["installs", "shims"]),
    ("PIPX_HOME", ".local/pipx", &["venvs"]),
    ("XDG_DATA_HOME", ".local/share", &["uv/python", "uv/tools", "pipx/venvs"]),
];

/// Downloaded packages, which let a project build with no network: a name, then as in [`MANAGERS`].
const CACHES: [(&str, &str, &str, &str); 4] = [
    ("cargo", "CARGO_HOME", ".cargo", "registry"),
    ("cargo-git", "CARGO_HOME", ".cargo", "git"),
    ("go", "GOPATH", "go", "pkg/mod"),
    ("maven", "MAVEN_USER_HOME", ".m2", "repository"),
];

/// What an install rewrites.
const SHIMS: [(&str, &str); 2] = [("PYENV_ROOT", ".pyenv"), ("RBENV_ROOT", ".rbenv")];

/// Their thousands of programs are not searched for links, which would slow every start.
const SYSTEM_PROGRAMS: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];

/// As many links in a row as the kernel follows.
const MAX_LINKS: usize = 40;

/// What the programs in a `bin` directory need beside it. `etc` and `share` hold users' data as often.
const BESIDE_BIN: [&str; 6] = ["lib", "lib64", "libexec", "include", "pyvenv.cfg", "ssl/cacert.pem"];

/// Any of these beside `bin` marks a directory that holds one toolchain and nothing else: Go, a JDK, Homebrew.
const WHOLE_IF: [&str; 3] = ["pkg/tool", "lib/jrt-fs.jar", "Cellar"];

const VARIABLES: [&str; 9] = [
    "PATH",
    "RUSTUP_TOOLCHAIN",
    "PYENV_VERSION",
    "RBENV_VERSION",
    "VIRTUAL_ENV",
    "CONDA_PREFIX",
    "GOROOT",
    "JAVA_HOME",
    "TZ",
];

pub(super) fn lend(view: &mut View, home: &Path, has_network: bool) {
    view.inherit(&VARIABLES);
    let mut programs = Vec::new();
    for (variable, default, parts) in MANAGERS {
        view.inherit(&[variable]);
        let root = place(home, variable, default);
        // rustup insists on making its other folders, which it can do only in the sandbox's home.
        let parts = if variable == "RUSTUP_HOME" && !root.starts_with(home) { &[""] } else { parts };
        programs.extend(parts.iter().map(|part| root.join(part).components().collect()));
    }
    let path = Vec::from_iter(env::split_paths(&env::var_os("PATH").unwrap_or_default()));
    programs.extend(path.iter().flat_map(|dir| with_libraries(dir, home)));
    programs.extend(linked_programs(view, home, path));
    programs.sort();
    programs.dedup();
    // pip writes to the active virtual environment, or else to `~/.local`.
    let pip_prefix = env::var_os("VIRTUAL_ENV").map_or_else(|| home.join(".local"), PathBuf::from);
    for path in programs {
        let shown = matches!(
            view.mount_of(&path),
            Some((_, Source::ReadOnly(_) | Source::Overlay(_) | Source::Link(_)))
        );
        if shown || !may_lend(view, home, &path) {
            continue;
        }
        let takes_installs = has_network && path.parent() == Some(&pip_prefix) && path.is_dir();
        if takes_installs {
            view.mount(&path, Source::Overlay(path.clone()));
        } else {
            view.show(&path);
        }
    }
    view.inherit(&CACHES.map(|(_, variable, ..)| variable));
    let shims = SHIMS.map(|(variable, default)| place(home, variable, default).join("shims"));
    for path in package_caches(home).into_iter().map(|(_, path)| path).chain(shims) {
        if may_lend(view, home, &path) {
            view.mount(&path, Source::Overlay(path.clone()));
        }
    }
}

/// Where the user's package managers keep what they download, each with a name.
pub(super) fn package_caches(home: &Path) -> [(&'static str, PathBuf); 4] {
    CACHES.map(|(name, variable, default, part)| (name, place(home, variable, default).join(part)))
}

fn place(home: &Path, variable: &str, default: &str) -> PathBuf {
    env::var_os(variable).map_or_else(|| home.join(default), PathBuf::from)
}

/// A directory of programs, and what they need beside it.
fn with_libraries(dir: &Path, home: &Path) -> Vec<PathBuf> {
    match dir.parent().filter(|prefix| dir.ends_with("bin") && !home.starts_with(prefix)) {
        Some(prefix) if is_one_toolchain(dir) => {
            vec![prefix.into(), dir.into()]
        }
        Some(prefix) => BESIDE_BIN.iter().map(|part| prefix.join(part)).chain([dir.into()]).collect(),
        None => vec![dir.into()],
    }
}

fn is_one_toolchain(bin: &Path) -> bool {
    WHOLE_IF.iter().any(|mark| bin.with_file_name(mark).exists())
}

/// What the links in these directories lead to, as installers such as pipx and Poetry's make them.
fn linked_programs(view: &View, home: &Path, mut dirs: Vec<PathBuf>) -> Vec<PathBuf> {
    let mut searched = HashSet::<PathBuf>::from_iter(SYSTEM_PROGRAMS.map(PathBuf::from));
    let mut found = Vec::new();
    while let Some(dir) = dirs.pop() {
        // Homebrew's and Nix's are all links, to what is shown anyway.
        let is_shown =
            || is_one_toolchain(&dir) || dir.canonicalize().is_ok_and(|real| real.starts_with("/nix/store"));
        if !searched.insert(dir.clone()) || is_shown() {
            continue;
        }
        let entries = fs::read_dir(&dir).into_iter().flatten().flatten();
        let links = entries.filter(|entry| entry.file_type().is_ok_and(|kind| kind.is_symlink()));
        let mut may_search = None;
        for link in links.map(|entry| entry.path()) {
            let targets = std::iter::successors(target_of(&link), |step| target_of(step)).take(MAX_LINKS);
            let is_elsewhere =
                |target: &PathBuf| target.parent() != Some(&dir) && !target.starts_with("/usr");
            let targets = Vec::from_iter(targets.filter(is_elsewhere));
            // A link to anything but a program may be one to a secret.
            let is_program = || fs::metadata(&link).is_ok_and(|it| it.is_file() && it.mode() & 0o111 != 0);
            if targets.is_empty()
                || !is_program()
                || !*may_search.get_or_insert_with(|| !is_agents(view, &dir))
            {
                continue;
            }
            for target in targets.into_iter().filter(|target| !target.starts_with("/etc")) {
                found.extend(needs_of(&target, home));
                // A virtual environment's interpreter is a link again.
                dirs.extend(
                    target
                        .parent()
                        .filter(|bin| bin.with_file_name("pyvenv.cfg").exists())
                        .map(PathBuf::from),
                );
            }
        }
    }
    found
}

/// The files of a program. Of a folder that may hold more than programs, only the program itself is taken.
fn needs_of(program: &Path, home: &Path) -> Vec<PathBuf> {
    let named = |name| {
        program.ancestors().skip(1).filter(move |dir| dir.parent().is_some_and(|up| up.ends_with(name)))
    };
    let packages = named("node_modules").last().and_then(Path::parent);
    let application = program.ancestors().find(|dir| dir.parent() == Some(Path::new("/opt")));
    match (packages, program.parent().filter(|dir| dir.ends_with("bin"))) {
        (Some(packages), _) => vec![packages.into()],
        (None, Some(bin)) => with_libraries(bin, home),
        (None, None) => vec![application.filter(|dir| !home.starts_with(dir)).unwrap_or(program).into()],
    }
}

/// Where a link leads, as the sandbox will follow it.
fn target_of(link: &Path) -> Option<PathBuf> {
    let mut target = link.parent()?.to_owned();
    for part in fs::read_link(link).ok()?.components() {
        match part {
            Component::ParentDir => _ = target.pop(),
            part => target.push(part),
        }
    }
    Some(target.components().collect())
}

fn is_agents(view: &View, path: &Path) -> bool {
    super::files::passes_through(path, &view.workdir)
}

/// A path through the workspace may be a link that an earlier sandbox aimed at a secret.
fn may_lend(view: &View, home: &Path, path: &Path) -> bool {
    let too_wide =
        |real: PathBuf| [".local/share", ".config"].iter().any(|data| home.join(data).starts_with(&real));
    path.is_absolute()
        && !view.layout.contains_key(path)
        && path.canonicalize().is_ok_and(|real| !too_wide(real))
        && !is_agents(view, path)
}
