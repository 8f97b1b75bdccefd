//! Where installed packages are in a sandbox: the environment's layers, and the agent's own in its home.

use std::{
    env, fs, io,
    path::{Path, PathBuf},
};

use super::{
    files::make_private,
    shared_files::SharedFiles,
    view::{Source, View},
};
use crate::{
    Mount,
    packages::{INSIDE, Layers},
};

/// Points each package manager at the sandbox's home, which lasts on every backend.
pub(super) fn allow(
    view: &mut View,
    home: &Path,
    layers: &Layers,
    shared_files: &SharedFiles,
) -> io::Result<()> {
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
        // Python then looks there after the agent's own packages and before the system's, whatever `PYTHONPATH` is.
        let base = home.join(".local");
        view.set("PYTHONUSERBASE", &base);
        for python in pythons_in(&layer.join("lib")) {
            let site = format!("lib/{python}/site-packages");
            let text = shared_files.text(&format!("import site; site.addsitedir('{INSIDE}/{site}')\n"))?;
            let inside = base.join(site).join("environment.pth");
            view.supply(Mount { host: shared_files.on_host(&text), inside, writable: false });
        }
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
    Ok(())
}

/// What pip writes to the user's own virtual environment or `~/.local` lasts as long as the session, in `dir`.
pub(super) fn keep_pips(view: &mut View, home: &Path, dir: &Path) -> io::Result<()> {
    let prefix = view.var("VIRTUAL_ENV").map_or_else(|| home.join(".local"), PathBuf::from);
    for (inside, source) in &view.layout {
        if matches!(source, Source::Overlay(_)) && inside.parent() == Some(&prefix) {
            let kept = dir.join(&blake3::hash(inside.as_os_str().as_encoded_bytes()).to_hex()[..16]);
            make_private(&kept)?;
            view.installs.insert(inside.clone(), kept);
        }
    }
    Ok(())
}

/// The folders such as `python3.11` in a `lib`.
pub(super) fn pythons_in(lib: &Path) -> impl Iterator<Item = String> + use<> {
    let names = fs::read_dir(lib).into_iter().flatten().flatten().flat_map(|it| it.file_name().into_string());
    names.filter(|name| name.strip_prefix("python3.").is_some_and(|minor| minor.parse::<u8>().is_ok()))
}
