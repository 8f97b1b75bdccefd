//! From a subdirectory, the rest of the repository is shown without the ignored files that look like secrets.

use std::{
    ffi::OsStr,
    fs, io,
    os::unix::ffi::OsStrExt,
    path::{Path, PathBuf},
};

use globset::{Glob, GlobSet};

use super::git;
use crate::{
    about, entries,
    local::view::{Source, View},
};

/// Other ignored files are often built ones, which the work may need.
const NAMES: &str = "{.env*,*.env,.npmrc,.netrc,.pypirc,id_rsa,id_ecdsa,id_ed25519,*.pem,*.key,*.p12,*.pfx,*.jks,\
    *.tfvars,*.tfstate*,*credentials*,*secrets.*,local.{json,toml,yaml,yml},*.local.{json,toml,yaml,yml}}";

/// Each is a mount of its own.
const MAX_HIDDEN: usize = 500;

/// An ignored folder with more paths than this, or more secrets, is hidden whole.
const MAX_SEARCHED: usize = 100_000;
const MAX_IN_FOLDER: usize = 20;

const LIST_IGNORED: &str =
    "-c core.fsmonitor= -c safe.directory=* ls-files -z --others --ignored --exclude-standard --directory";

/// `dir` is the session's own.
pub(super) fn hide(view: &mut View, top: &Path, dir: &Path) -> io::Result<()> {
    let refusal = |why: &str| {
        io::Error::other(format!(
            "the secrets in {} cannot be hidden, since {why}; work from there",
            top.display()
        ))
    };
    let listed = git(top, &Vec::from_iter(LIST_IGNORED.split(' ')));
    let listed = listed.ok_or_else(|| refusal("`git ls-files` fails"))?;
    let names = Glob::new(NAMES).and_then(|names| GlobSet::new([names])).map_err(io::Error::other)?;
    let mut hidden = Vec::new();
    for path in listed.split(|byte| *byte == 0).filter(|path| !path.is_empty()) {
        let path = top.join(OsStr::from_bytes(path));
        match find(&path, &names, &view.workdir) {
            Some(secrets) => hidden.extend(secrets),
            None => hidden.push(path),
        }
    }
    // Git lists a folder that holds only ignored files, and those too.
    hidden.sort();
    hidden.dedup_by(|path, earlier| path.starts_with(earlier));
    if hidden.len() > MAX_HIDDEN {
        return Err(refusal(&format!("there are over {MAX_HIDDEN}")));
    }
    let empty = dir.join("empty");
    fs::write(&empty, "").map_err(about(&empty))?;
    for path in hidden {
        let cover = if path.is_dir() { Source::Hidden } else { Source::ReadOnly(empty.clone()) };
        view.mount(path, cover);
    }
    Ok(())
}

/// The secrets at or below an ignored path. `None` if there is too much to search or to cover.
fn find(ignored: &Path, names: &GlobSet, workdir: &Path) -> Option<Vec<PathBuf>> {
    let is_built = |folder: &Path| {
        folder.ends_with("node_modules")
            || ["CACHEDIR.TAG", "pyvenv.cfg"].iter().any(|mark| folder.join(mark).exists())
    };
    let (mut pending, mut secrets) = (vec![ignored.to_owned()], Vec::new());
    for _ in 0..=MAX_SEARCHED {
        let Some(path) = pending.pop() else { return Some(secrets).filter(|it| it.len() <= MAX_IN_FOLDER) };
        match fs::symlink_metadata(&path) {
            _ if path.starts_with(workdir) => {}
            Ok(found) if found.is_dir() && !is_built(&path) => pending.extend(entries(&path)),
            Ok(found) if found.is_file() && path.file_name().is_some_and(|it| names.is_match(it)) => {
                secrets.push(path);
            }
            _ => {}
        }
    }
    None
}
