//! Keeps the packages that an agent downloads for the next run in the same directory.
//!
//! Each directory has caches of its own, and the user's are only ever read. So what one project's agent puts in a
//! cache reaches neither another project nor the user.

use std::{
    collections::HashMap,
    fs::{self, File},
    io,
    path::{Path, PathBuf},
    time::{Duration, SystemTime},
};

use super::{
    files::{erase, make_private},
    toolchains,
    view::{Source, View},
};
use crate::about;

/// Its time is that of the last use.
const LOCK: &str = "lock";

const UNUSED_FOR: Duration = Duration::from_hours(30 * 24);

/// The caches that are not in `~/.cache` unless a variable moves them there.
const MOVED: [(&str, &str); 4] = [
    ("npm_config_cache", "npm"),
    ("YARN_GLOBAL_FOLDER", "yarn-berry"),
    ("BUN_INSTALL_CACHE_DIR", "bun"),
    ("GRADLE_USER_HOME", "gradle"),
];

/// Where the writes to the user's own caches go. Only one overlay at a time can use such a directory.
pub(super) struct Layers {
    by_place: HashMap<PathBuf, PathBuf>,
    _lock: File,
}

impl Layers {
    pub(super) fn over(&self, inside: &Path) -> Option<&Path> {
        self.by_place.get(inside).map(PathBuf::as_path)
    }
}

/// Call it once the user's caches are lent.
pub(super) fn keep(view: &mut View, home: &Path, data_dir: &Path) -> io::Result<()> {
    let all = data_dir.join("caches");
    let project = all.join(&blake3::hash(view.workdir.as_os_str().as_encoded_bytes()).to_hex()[..32]);
    if !project.exists() {
        std::thread::Builder::new().spawn(move || erase_unused(&all))?;
    }
    let own = |name: &str| make_private(&project.join(name)).map(|()| project.join(name));
    let usual = home.join(".cache");
    if !usual.starts_with(&view.workdir) {
        view.mount(&usual, Source::Writable(own("cache")?));
    }
    MOVED.iter().for_each(|(variable, name)| view.set(variable, usual.join(name)));
    let mut by_place = HashMap::new();
    for (name, inside) in toolchains::package_caches(home) {
        match view.mount_of(&inside) {
            Some((at, Source::Overlay(_))) if at == inside => {
                _ = by_place.insert(inside, own(&format!("{name}.layer"))?)
            }
            // The user has the tool, and has downloaded nothing with it.
            Some((at, _)) if at == home && inside.parent().is_some_and(Path::exists) => {
                view.mount(inside, Source::Writable(own(name)?));
            }
            _ if name == "go" => view.set("GOMODCACHE", usual.join("go-modules")),
            _ => {}
        }
    }
    let lock = File::create(project.join(LOCK)).map_err(about(&project))?;
    lock.set_modified(SystemTime::now())?;
    view.caches = lock.try_lock().ok().map(|()| Layers { by_place, _lock: lock });
    Ok(())
}

fn erase_unused(all: &Path) {
    for project in crate::entries(all) {
        let Ok(lock) = File::open(project.join(LOCK)) else { continue };
        let unused = lock.metadata().and_then(|it| it.modified()).ok().and_then(|used| used.elapsed().ok());
        // It is moved aside first, so that no run finds half a cache.
        let aside = project.with_extension("old");
        if unused > Some(UNUSED_FOR) && lock.try_lock().is_ok() && fs::rename(&project, &aside).is_ok() {
            let _ = erase(&aside);
        }
    }
}
