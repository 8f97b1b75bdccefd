//! A server's copy of the project, which follows the user's changes and never an agent's.

use std::{
    collections::BTreeMap,
    fs::{self, File, Metadata},
    io,
    os::unix::fs::OpenOptionsExt,
    path::{Path, PathBuf},
};

use cap_std::{ambient_authority, fs::Dir};
use rustix::fs::OFlags;

use crate::agent_times::{AgentTimes, changed_at};

const MAX_GIB: u64 = 2;

/// Brings `copy` up to date. What the server has written in it stays. Build caches are left out, except for
/// the `named` paths.
pub(super) fn refresh(top: &Path, copy: &Path, named: &[PathBuf], data_dir: &Path) -> io::Result<()> {
    let list = copy.with_extension("json");
    let turn = File::create(copy.with_extension("lock"))?;
    turn.lock()?;
    let found = walk(top, named, &data_dir.canonicalize()?)?;
    let times = AgentTimes::read(data_dir, top)?;
    // When each file that was copied had last been changed.
    let mut copied: BTreeMap<PathBuf, i64> =
        fs::read(&list).ok().and_then(|text| reinsman_protocol::from_json(&text).ok()).unwrap_or_default();
    // The server may have left links in it.
    let target = Dir::open_ambient_dir(copy, ambient_authority())?;
    copied.retain(|path, _| {
        let path_in_project = top.join(path);
        let folder =
            path_in_project.ancestors().find_map(|folder| Some((folder, folder.symlink_metadata().ok()?)));
        let stays =
            found.contains_key(path) || folder.is_some_and(|(folder, found)| times.cover(folder, &found));
        stays || target.remove_file(path).is_err_and(|error| error.kind() != io::ErrorKind::NotFound)
    });
    for (path, listed) in found {
        let source = top.join(&path);
        if copied.get(&path) == Some(&changed_at(&listed)) || times.cover(&source, &listed) {
            continue;
        }
        match copy_one(&source, &listed, &target, &path) {
            Ok(()) => _ = copied.insert(path, changed_at(&listed)),
            Err(error) if error.kind() == io::ErrorKind::StorageFull => return Err(error),
            Err(error) => tracing::debug!("{} was not copied for an MCP server: {error}", source.display()),
        }
    }
    fs::write(list, serde_json::to_vec(&copied)?)
}

/// The files and links, by their paths from `top`.
fn walk(top: &Path, named: &[PathBuf], data_dir: &Path) -> io::Result<BTreeMap<PathBuf, Metadata>> {
    let is_cache = |path: &Path| path.join("CACHEDIR.TAG").exists() && !path.join("pyvenv.cfg").exists();
    let mut pending = Vec::from_iter(named.iter().cloned().chain([top.to_owned()]));
    // Only those that no link leads to.
    pending.retain(|path| path.parent().is_some_and(|up| up.canonicalize().is_ok_and(|real| real == up)));
    let (mut found, mut bytes) = (BTreeMap::new(), 0);
    while let Some(path) = pending.pop() {
        let (Ok(listed), Ok(relative)) = (path.symlink_metadata(), path.strip_prefix(top)) else { continue };
        if listed.is_dir() {
            let entries = fs::read_dir(&path).into_iter().flatten().flatten().map(|entry| entry.path());
            let is_wanted = !(path.ends_with(".git") || path == data_dir || is_cache(&path));
            pending.extend(entries.filter(|_| is_wanted));
        } else if (listed.is_file() || listed.is_symlink()) && relative.to_str().is_some() {
            let size = listed.len();
            bytes += found.insert(relative.to_owned(), listed).map_or(size, |_| 0);
        }
    }
    if bytes > MAX_GIB << 30 {
        return Err(io::Error::other(format!(
            "it has secrets, so it needs a copy of the project, which is over {MAX_GIB} GiB; keep the server outside \
             the project, or set \"trustProject\": true"
        )));
    }
    Ok(found)
}

fn copy_one(source: &Path, listed: &Metadata, target: &Dir, path: &Path) -> io::Result<()> {
    const PARTIAL: &str = ".reinsman-partial";
    target.remove_file(PARTIAL).ok();
    if listed.is_symlink() {
        target.symlink_contents(fs::read_link(source)?, PARTIAL)?;
    } else {
        let flags = (OFlags::NOFOLLOW | OFlags::NONBLOCK).bits().cast_signed();
        let mut from = File::options().read(true).custom_flags(flags).open(source)?;
        let mut to = target.create(PARTIAL)?.into_std();
        io::copy(&mut from, &mut to)?;
        to.set_permissions(listed.permissions())?;
        to.set_modified(listed.modified()?)?;
    }
    // An agent may be at work meanwhile.
    if changed_at(&source.symlink_metadata()?) != changed_at(listed) {
        return Err(io::Error::other("it changed while it was read"));
    }
    target.create_dir_all(path.parent().unwrap_or(path))?;
    target.rename(PARTIAL, target, path)
}
