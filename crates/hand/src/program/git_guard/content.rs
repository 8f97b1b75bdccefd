//! What a guarded file may hold, and putting that in its place.

use std::{
    ffi::OsStr,
    fs::File,
    io::{Read, Write},
    os::unix::ffi::OsStrExt,
    path::{Component, Path, PathBuf},
};

use rustix::{
    fs::{AtFlags, FileType, Mode, OFlags, fchmod, fstat, openat, renameat, unlinkat},
    io::{Errno, Result},
};

use super::{
    caller::{Place, kind_of},
    errno, notice,
    rules::{
        DISABLED, Kind, Rules, completed_by, files_in, fold_case, is_git_directory, is_named, kind_within,
    },
    settings, touches, tree_hooks,
};

/// An index of some millions of files.
const MAX_BYTES: u64 = 1 << 30;
const TEMPORARY: &str = ".reinsman-new";

/// What may be written of some content.
pub(super) struct Verdict {
    /// `None` if the file must stay as it is.
    pub(super) allowed: Option<Vec<u8>>,
    /// Why that is not all of it.
    pub(super) objection: Option<String>,
}

impl Rules {
    pub(super) fn judge(&self, kind: Kind, path: &Path, old: &[u8], new: &[u8]) -> Verdict {
        let stays_within = |line: &[u8]| {
            let target = Path::new(OsStr::from_bytes(line));
            self.is_the_users(target) && !target.components().any(|part| part == Component::ParentDir)
        };
        let lines = |is_allowed: &dyn Fn(&[u8]) -> bool, why: &str| {
            let was_there =
                |line: &[u8]| old.split(|byte| *byte == b'\n').any(|old| old.trim_ascii() == line);
            let mut lines = new.split(|byte| *byte == b'\n').map(<[u8]>::trim_ascii);
            match lines.all(|line| line.is_empty() || is_allowed(line) || was_there(line))
                && !new.contains(&0)
            {
                true => Verdict { allowed: Some(new.into()), objection: None },
                false => Verdict { allowed: None, objection: Some(why.into()) },
            }
        };
        match kind {
            Kind::Config => settings::judge(old, new),
            Kind::Todo => lines(
                &|line| !matches!(line.split(u8::is_ascii_whitespace).next(), Some(b"x" | b"exec")),
                "the user's git would run a rebase's `exec` lines; run those commands yourself",
            ),
            Kind::Strategy => {
                lines(&|line| !line.contains(&b'/'), "a merge strategy with a slash is a program")
            }
            Kind::CommonDirectory => lines(
                &|line| {
                    let common =
                        path.ancestors().nth(2).filter(|up| is_named(up, "worktrees")).and_then(Path::parent);
                    line == b"../.."
                        && new.starts_with(line)
                        && new.len() <= 6
                        && common.is_some_and(|it| is_git_directory(it, "".as_ref()))
                },
                "git would take its settings from elsewhere",
            ),
            Kind::Pointer if !new.is_empty() && self.brings_tree_hooks(&pointee(path, new)) => {
                Verdict { allowed: None, objection: Some(tree_hooks::WHY.into()) }
            }
            // A later sandbox follows a relative one only if the repository vouches for it.
            Kind::Pointer => lines(
                &|line| {
                    line.strip_prefix(b"gitdir: ").is_none_or(|to| !to.starts_with(b"/") || stays_within(to))
                },
                "it would lead out of the working directory",
            ),
            Kind::Alternates => lines(&stays_within, "it would lead out of the working directory"),
            Kind::Index if !new.is_empty() => {
                let objection = self.objection_to_index(path, new);
                Verdict { allowed: objection.is_none().then(|| new.into()), objection }
            }
            Kind::Hook if is_lfs_hook(path, new) => Verdict { allowed: Some(new.into()), objection: None },
            Kind::Hook | Kind::Index | Kind::Lock => Verdict {
                allowed: None,
                objection: (!new.is_empty()).then(|| "git would act on it outside the sandbox".into()),
            },
        }
    }

    pub(super) fn before_coming(&self, path: &Path) -> Result<()> {
        if path.as_os_str().is_empty() {
            return Err(Errno::NAMETOOLONG);
        }
        self.check_new_tree(path)?;
        completed_by(path).map_or(Ok(()), |directory| self.disarm(directory))
    }

    /// Checks all that a directory holds before git would use it. Each guarded file is replaced by a copy, since
    /// someone may have it open or know it by another name.
    pub(super) fn disarm(&self, directory: &Path) -> Result<()> {
        for below in files_in(directory)? {
            let Some(kind) = kind_within(&fold_case(below.as_os_str())) else { continue };
            if kind == Kind::Alternates && !self.is_the_users(directory) {
                continue;
            }
            let place = Place::at(&directory.join(below))?;
            let (content, mode) = read(&place)?;
            if kind == Kind::Hook
                && !content.is_empty()
                && place.path.parent() == Some(&directory.join("hooks"))
            {
                write(&disabled(&place)?, &content, mode)?;
            }
            let Verdict { allowed, objection } = self.judge(kind, &place.path, &[], &content);
            objection
                .into_iter()
                .for_each(|why| notice(format!("{} was cut down: {why}", place.path.display())));
            write(&place, &allowed.unwrap_or_default(), mode)?;
        }
        Ok(())
    }
}

/// Where a `.git` or `commondir` file with this content leads.
pub(super) fn pointee(file: &Path, content: &[u8]) -> PathBuf {
    let target = content.strip_prefix(b"gitdir: ").unwrap_or(content).trim_ascii_end();
    file.with_file_name(OsStr::from_bytes(target))
}

/// Without these, a push would leave large files behind.
pub(super) fn has_lfs_hooks_name(path: &Path) -> bool {
    ["pre-push", "post-checkout", "post-commit", "post-merge"].iter().any(|name| path.ends_with(name))
}

/// What Git LFS installs. Its versions word the message differently.
fn is_lfs_hook(path: &Path, content: &[u8]) -> bool {
    let message = || {
        let call = format!("\"; exit 2; }}\ngit lfs {} \"$@\"\n", path.file_name()?.to_str()?);
        let complaint = str::from_utf8(content)
            .ok()?
            .strip_prefix("#!/bin/sh\ncommand -v git-lfs >/dev/null 2>&1 || { ")?;
        let starts = ["echo >&2 \"", "printf >&2 \"\\n%s\\n\\n\" \""];
        starts.iter().find_map(|start| complaint.strip_prefix(start))?.strip_suffix(&call)
    };
    has_lfs_hooks_name(path)
        && message().is_some_and(|text| !text.contains(['"', '$', '`']) && !text.ends_with('\\'))
}

/// Where a hook's content goes.
pub(super) fn disabled(hook: &Place) -> Result<Place> {
    Place::at(&hook.path.with_added_extension(DISABLED))
}

pub(super) fn read(place: &Place) -> Result<(Vec<u8>, Mode)> {
    let flags = OFlags::RDONLY | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    let file = File::from(openat(&place.directory, &place.name, flags, Mode::empty())?);
    let found = fstat(&file)?;
    if kind_of(&found) != FileType::RegularFile {
        return Err(Errno::ACCESS);
    }
    Ok((read_all(file)?, Mode::from_raw_mode(found.st_mode)))
}

pub(super) fn read_at(path: &Path) -> Option<Vec<u8>> {
    Place::at(path).and_then(|place| read(&place)).ok().map(|(bytes, _)| bytes)
}

pub(super) fn read_if_there(place: &Place) -> Result<Option<(Vec<u8>, Mode)>> {
    read(place).map(Some).or_else(|error| if error == Errno::NOENT { Ok(None) } else { Err(error) })
}

pub(super) fn read_all(file: impl Read) -> Result<Vec<u8>> {
    let mut bytes = Vec::new();
    let count = file.take(MAX_BYTES + 1).read_to_end(&mut bytes).map_err(errno)?;
    if count as u64 > MAX_BYTES { Err(Errno::FBIG) } else { Ok(bytes) }
}

/// Puts a new file in place at once, of which nobody has a descriptor.
pub(super) fn write(
    place @ Place { directory, name, path }: &Place,
    content: &[u8],
    mode: Mode,
) -> Result<()> {
    [path, &path.with_file_name(TEMPORARY)].into_iter().for_each(|path| touches::add(path));
    let _ = unlinkat(directory, TEMPORARY, AtFlags::empty());
    let flags = OFlags::WRONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC;
    let mut file = File::from(openat(directory, TEMPORARY, flags, mode)?);
    let written = file.write_all(content).map_err(errno).and_then(|()| fchmod(&file, mode));
    let placed = written.and_then(|()| renameat(directory, TEMPORARY, directory, name));
    match placed.inspect_err(|_| _ = unlinkat(directory, TEMPORARY, AtFlags::empty())) {
        Err(Errno::BUSY) => write_cover(place, content),
        placed => placed,
    }
}

/// Changes the copy that is mounted on a file.
fn write_cover(place: &Place, content: &[u8]) -> Result<()> {
    let flags = OFlags::WRONLY | OFlags::TRUNC | OFlags::NOFOLLOW | OFlags::NONBLOCK | OFlags::CLOEXEC;
    File::from(openat(&place.directory, &place.name, flags, Mode::empty())?)
        .write_all(content)
        .map_err(errno)?;
    notice(format!(
        "{} holds a credential, so your copy lacks that, and your change ends with the sandbox",
        place.path.display()
    ));
    Ok(())
}

/// Makes an empty file, unless someone else just did.
pub(super) fn create(Place { directory, name, path }: &Place, mode: Mode) -> Result<()> {
    touches::add(path);
    openat(directory, name, OFlags::RDONLY | OFlags::CREATE | OFlags::EXCL | OFlags::CLOEXEC, mode).map(drop)
}
