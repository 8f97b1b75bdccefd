//! Reads files by the paths that a sandbox knows them by, and only those that it could read itself.

use std::{
    ffi::OsString,
    fs::{self, File},
    io::{self, ErrorKind, Read},
    os::{fd::OwnedFd, unix::ffi::OsStrExt},
    path::{Component, Path, PathBuf},
};

use rustix::fs::{Dir, Mode, OFlags, open, openat};

/// As many as Linux follows.
const MAX_LINKS: usize = 40;

pub(super) struct Visible {
    trees: Vec<Tree>,
    /// A folder that a sandbox is not shown even where it lies inside a tree.
    hidden: Option<PathBuf>,
}

struct Tree {
    inside: PathBuf,
    host: PathBuf,
    is_project: bool,
}

/// Who chose a path.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Author {
    /// It may lead anywhere, until it enters the project.
    User,
    /// An agent or a stranger may have, so it must stay where the sandbox can read.
    Project,
}

/// A file or folder that may be read.
pub(super) struct Located {
    /// With no link in it.
    pub path: PathBuf,
    /// Who can have written what it holds.
    pub author: Author,
    /// A folder of this machine that no sandbox can move, and the way on from it.
    base: PathBuf,
    rest: PathBuf,
}

pub(super) struct Text {
    /// With LF line ends.
    pub text: String,
    pub has_more: bool,
    /// Some bytes were not valid, and were replaced.
    pub is_garbled: bool,
}

impl Visible {
    pub(super) fn new(workdir: PathBuf, on_host: PathBuf) -> Self {
        Self { trees: vec![Tree { inside: workdir, host: on_host, is_project: true }], hidden: None }
    }

    pub(super) fn add_repository(&mut self, top: PathBuf) {
        self.trees.push(Tree { inside: top.clone(), host: top, is_project: true });
    }

    /// Adds a path of the user's that the sandbox is lent.
    pub(super) fn add_lent(&mut self, path: PathBuf) {
        self.trees.push(Tree { inside: path.clone(), host: path, is_project: false });
    }

    pub(super) fn hide(&mut self, folder: PathBuf) {
        self.hidden = Some(folder);
    }

    pub(super) fn holds_hidden(&self, folder: &Path) -> bool {
        self.hidden.as_ref().is_some_and(|hidden| hidden.starts_with(folder))
    }

    /// Follows the links of an absolute path as the sandbox would.
    pub(super) fn locate(&self, path: &Path, mut author: Author) -> io::Result<Located> {
        let mut real = PathBuf::from("/");
        let mut pending = Vec::from_iter(names(path));
        let mut links = 0;
        let mut ends_in_link = false;
        while let Some(name) = pending.pop() {
            if name == ".." {
                real.pop();
                continue;
            }
            real.push(name);
            let on_host = match self.tree_of(&real) {
                Some((tree, rest)) => {
                    author = if tree.is_project { Author::Project } else { author };
                    if rest.as_os_str().is_empty() {
                        continue;
                    }
                    tree.host.join(rest)
                }
                None if author == Author::User => real.clone(),
                None => continue,
            };
            match fs::read_link(on_host) {
                Ok(_) if links == MAX_LINKS => return Err(io::Error::other("its links form a loop")),
                Ok(target) => {
                    links += 1;
                    ends_in_link |= pending.is_empty();
                    real.pop();
                    if target.is_absolute() {
                        real = "/".into();
                    }
                    pending.extend(names(&target));
                }
                // It exists, and is no link.
                Err(error) if error.kind() == ErrorKind::InvalidInput => {}
                Err(error) if ends_in_link && is_absent(&error) => {
                    return Err(io::Error::other("it is a link to something that does not exist"));
                }
                Err(error) => return Err(error),
            }
        }
        let (base, rest) = match self.tree_of(&real) {
            Some((tree, rest)) => (tree.host.clone(), rest.to_owned()),
            None if author == Author::User => (real.clone(), PathBuf::new()),
            None => return Err(io::Error::other("it leads outside what the sandbox can read")),
        };
        Ok(Located { path: real, author, base, rest })
    }

    /// The innermost tree that a path lies in, and the way on from there.
    fn tree_of<'a>(&self, path: &'a Path) -> Option<(&Tree, &'a Path)> {
        let shown = path.ancestors().take_while(|folder| Some(*folder) != self.hidden.as_deref());
        let tree =
            shown.into_iter().find_map(|folder| self.trees.iter().find(|tree| tree.inside == folder))?;
        Some((tree, path.strip_prefix(&tree.inside).ok()?))
    }
}

impl Located {
    /// The first `max_bytes` of a text file.
    pub(super) fn text(&self, max_bytes: usize) -> io::Result<Text> {
        let file = File::from(self.open(OFlags::empty())?);
        if !file.metadata()?.is_file() {
            return Err(io::Error::other("it is not a regular file"));
        }
        let mut bytes = Vec::new();
        file.take(max_bytes as u64 + 1).read_to_end(&mut bytes)?;
        let has_more = bytes.len() > max_bytes;
        bytes.truncate(max_bytes);
        let (text, _, has_errors) = encoding_rs::UTF_8.decode(&bytes);
        if text.contains('\0') {
            return Err(io::Error::other("it is not text. Save it as UTF-8"));
        }
        // The limit may have split a character.
        let text = if has_more { text.trim_end_matches(char::REPLACEMENT_CHARACTER) } else { &text };
        let is_garbled = has_errors && text.contains(char::REPLACEMENT_CHARACTER);
        Ok(Text { text: text.replace("\r\n", "\n").replace('\r', "\n"), has_more, is_garbled })
    }

    /// The names of at most `most` entries of a folder, sorted.
    pub(super) fn entries(&self, most: usize) -> io::Result<Vec<OsString>> {
        let entries = Dir::new(self.open(OFlags::DIRECTORY)?)?.map_while(Result::ok);
        let names = entries.map(|entry| std::ffi::OsStr::from_bytes(entry.file_name().to_bytes()).to_owned());
        let mut names = Vec::from_iter(names.filter(|name| name != "." && name != "..").take(most));
        names.sort();
        Ok(names)
    }

    /// Follows no link, in case a sandbox has made one since the path was located. A named pipe does not block it.
    fn open(&self, last: OFlags) -> io::Result<OwnedFd> {
        let flags = OFlags::RDONLY | OFlags::CLOEXEC | OFlags::NONBLOCK;
        let mut pending = Vec::from_iter(names(&self.rest));
        let kind = |pending: &[OsString]| if pending.is_empty() { last } else { OFlags::DIRECTORY };
        let mut opened = open(&self.base, flags | kind(&pending), Mode::empty())?;
        while let Some(name) = pending.pop() {
            opened = openat(&opened, name, flags | OFlags::NOFOLLOW | kind(&pending), Mode::empty())?;
        }
        Ok(opened)
    }
}

pub(super) fn is_absent(error: &io::Error) -> bool {
    matches!(error.kind(), ErrorKind::NotFound | ErrorKind::NotADirectory | ErrorKind::InvalidFilename)
}

pub(super) fn left_out(path: &Path, why: impl std::fmt::Display) -> String {
    format!("{} is left out: {why}", path.display())
}

pub(super) fn garbled(path: &Path) -> String {
    format!("{} is not valid UTF-8, so some of its characters are lost. Save it as UTF-8", path.display())
}

/// The steps of a path, the last first.
fn names(path: &Path) -> impl Iterator<Item = OsString> {
    let steps = path.components().filter(|step| matches!(step, Component::Normal(_) | Component::ParentDir));
    steps.rev().map(|step| step.as_os_str().to_owned())
}
