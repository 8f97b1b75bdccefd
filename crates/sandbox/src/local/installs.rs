//! Where installed packages are in a sandbox: the environment's layers, and the agent's own in its home.

use std::{
    env, fs,
    path::{Path, PathBuf},
};

use super::view::{Source, View};
use crate::{
    Error,
    packages::{INSIDE, Layers},
};

/// Where a sandbox sees the files that apt's packages have for `/etc`.
const GUEST_ETC: &str = "/run/reinsman/etc";

/// Points each package manager at the sandbox's home, since the system and the toolchains are read-only.
pub(super) fn allow(view: &mut View, home: &Path, layers: &Layers) {
    let own = home.join(".packages");
    // pip turns to `~/.local` by itself. What PEP 668 guards cannot be written here.
    view.set("PIP_BREAK_SYSTEM_PACKAGES", "1");
    // A model would spend tokens on these notices, and can act on none.
    view.set("PIP_ROOT_USER_ACTION", "ignore");
    view.set("PIP_DISABLE_PIP_VERSION_CHECK", "1");
    view.set("npm_config_update_notifier", "false");
    for variable in ["npm_config_prefix", "CARGO_INSTALL_ROOT", "GEM_HOME"] {
        view.set(variable, &own);
    }
    view.set("GOBIN", own.join("bin"));
    let mut programs = vec![own.join("bin"), home.join(".local/bin")];
    if let Some(layer) = &layers.languages {
        let inside = Path::new(INSIDE);
        view.mount(inside, Source::ReadOnly(layer.clone()));
        programs.push(inside.join("bin"));
        view.set("PYTHONPATH", inside.join("python"));
        view.set("NODE_PATH", inside.join("lib/node_modules"));
        // The empty entry stands for the system's gems.
        view.set("GEM_PATH", format!("{INSIDE}/ruby:"));
    }
    let usual = view.var("PATH").unwrap_or_default();
    programs.retain(|dir| !env::split_paths(usual).any(|listed| listed == *dir));
    // An active virtual environment stays first.
    let active = view.var("VIRTUAL_ENV").map(|venv| Path::new(venv).join("bin"));
    let programs = active.iter().chain(&programs).map(|dir| format!("{}:", dir.display()));
    view.set("PATH", String::from_iter(programs) + usual);
}

/// Lays apt's packages over the host's. Call it last.
pub(super) fn overlay_system(view: &mut View, layer: &Path) -> Result<(), Error> {
    // A link in the layer could lead such a mount elsewhere.
    let inside = |inside: &&PathBuf| {
        ["/usr", "/bin", "/sbin", "/lib", "/lib64"]
            .iter()
            .any(|top| inside.starts_with(top) && **inside != Path::new(top))
    };
    if let Some(inside) = view.layout.keys().find(inside) {
        return Err(Error::Refused(format!("with `apt` packages, nothing can be at {}", inside.display())));
    }
    // A sandbox made these, so they may be links to anything of the host's.
    let part = |name| Some(layer.join(name)).filter(|dir| dir.is_dir() && !dir.is_symlink());
    if let Some(usr) = part("usr") {
        view.mount("/usr", Source::Stack("/usr".into(), usr));
    }
    let Some(etc) = part("etc") else { return Ok(()) };
    for entry in fs::read_dir(&etc)? {
        let name = entry?.file_name();
        let inside = Path::new("/etc").join(&name);
        if !view.layout.keys().any(|taken| taken.starts_with(&inside)) {
            view.mount(inside, Source::Link(Path::new(GUEST_ETC).join(name)));
        }
    }
    view.mount(GUEST_ETC, Source::ReadOnly(etc));
    Ok(())
}
