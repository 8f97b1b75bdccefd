//! Lends the user's toolchains and package caches to a sandbox, and nothing else of their home.

use std::{
    env,
    path::{Path, PathBuf},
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

/// Downloaded packages, which let a project build with no network, and the shims that an install rewrites.
const CACHES: [(&str, &str, &[&str]); 5] = [
    ("CARGO_HOME", ".cargo", &["registry", "git"]),
    ("GOPATH", "go", &["pkg/mod"]),
    ("MAVEN_USER_HOME", ".m2", &["repository"]),
    ("PYENV_ROOT", ".pyenv", &["shims"]),
    ("RBENV_ROOT", ".rbenv", &["shims"]),
];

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
        let root = place(view, home, variable, default);
        programs.extend(parts.iter().map(|part| root.join(part).components().collect()));
    }
    for dir in env::split_paths(&env::var_os("PATH").unwrap_or_default()) {
        match dir.parent().filter(|prefix| dir.ends_with("bin") && !home.starts_with(prefix)) {
            Some(prefix) if WHOLE_IF.iter().any(|mark| prefix.join(mark).exists()) => {
                programs.push(prefix.into())
            }
            Some(prefix) => programs.extend(BESIDE_BIN.map(|part| prefix.join(part))),
            None => {}
        }
        programs.push(dir);
    }
    programs.sort();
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
    for (variable, default, parts) in CACHES {
        let root = place(view, home, variable, default);
        for path in parts.iter().map(|part| root.join(part)) {
            if may_lend(view, home, &path) {
                view.mount(&path, Source::Overlay(path.clone()));
            }
        }
    }
}

fn place(view: &mut View, home: &Path, variable: &str, default: &str) -> PathBuf {
    view.inherit(&[variable]);
    env::var_os(variable).map_or_else(|| home.join(default), PathBuf::from)
}

/// A path through the workspace may be a link that an earlier sandbox aimed at a secret.
fn may_lend(view: &View, home: &Path, path: &Path) -> bool {
    let too_wide =
        |real: PathBuf| [".local/share", ".config"].iter().any(|data| home.join(data).starts_with(&real));
    path.is_absolute()
        && !view.layout.contains_key(path)
        && path.canonicalize().is_ok_and(|real| !too_wide(real))
        && !super::files::passes_through(path, &view.workdir)
}
