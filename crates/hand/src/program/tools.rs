//! The file tools, and what they share: their inputs, and how a path becomes an open file.

mod edit;
mod encoding;
mod glob;
mod grep;
mod listing;
mod nearest;
mod notebook;
mod read;
mod text;
mod write;

use std::{
    fs::{self, File},
    io::{self, Read},
    os::{
        fd::{AsFd, AsRawFd},
        unix::fs::{FileExt, MetadataExt},
    },
    path::{Component, Path, PathBuf},
};

use reinsman_builtin::Builtin;
use reinsman_hand::{Call, Output, Setup, unshare};
use rustix::{
    fs::{FallocateFlags, Mode, OFlags, PROC_SUPER_MAGIC, fallocate, fstatfs},
    io::Errno,
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{calls::Responder, context, seen::Seen};

/// The most bytes of a file that are held in memory.
const MAX_FILE: u64 = 16 << 20;

const BINARY: &str =
    "it is a binary file, or UTF-16 with no byte order mark, or UTF-32; inspect it with bash";

pub(crate) fn run(setup: &Setup, call: Call, responder: &Responder) -> io::Result<Output> {
    let seen = Seen { setup, thread: call.thread };
    match call.tool {
        Builtin::Read => read::read(seen, &parse(call.input)?, call.options.shown_bytes),
        Builtin::Write => {
            write::write(seen, &parse(call.input)?, call.options.shared_since).map(Output::Text)
        }
        Builtin::Edit => edit::edit(seen, &parse(call.input)?).map(Output::Text),
        Builtin::Glob => glob::glob(setup, &parse(call.input)?, responder).map(Output::Text),
        Builtin::Grep => grep::grep(setup, &parse(call.input)?, responder).map(Output::Text),
        other @ (Builtin::Bash | Builtin::WebFetch | Builtin::WebSearch) => {
            Err(io::Error::other(format!("sandbox: `{}` is not a file tool", other.name())))
        }
    }
}

pub(crate) fn parse<T: DeserializeOwned>(input: Map<String, Value>) -> io::Result<T> {
    serde_path_to_error::deserialize(Value::Object(input))
        .map_err(|error| io::Error::other(format!("invalid input: {}", shorten(&error.to_string(), 500))))
}

/// Does `work` on the place that a model's path leads to, and names that path in any error.
fn at<T>(setup: &Setup, path: &str, work: impl FnOnce(&Path) -> io::Result<T>) -> io::Result<T> {
    let confined = resolve(&absolute(setup, path), 0).and_then(|real| {
        if !setup.keeps_to_roots || setup.roots.iter().any(|root| real.starts_with(root)) {
            return Ok(real);
        }
        Err(io::Error::other(format!("it is outside the workspace, {}", setup.workdir.display())))
    });
    confined.and_then(|real| work(&real)).map_err(|error| context(shorten(path, 500), error))
}

/// `~` is the home that commands have.
fn absolute(setup: &Setup, path: &str) -> PathBuf {
    let home = setup.env.iter().rfind(|(name, _)| name == "HOME");
    match (Path::new(path).strip_prefix("~"), home) {
        (Ok(rest), Some((_, home))) => Path::new(home).join(rest),
        _ => setup.workdir.join(path),
    }
}

/// Pictures make a notebook large, though they are not shown.
fn size_limit(path: &Path) -> u64 {
    if notebook::is_named_as_one(path) { 4 * MAX_FILE } else { MAX_FILE }
}

fn check_writable(setup: &Setup, path: &Path) -> io::Result<()> {
    if setup.read_only.iter().any(|root| path.starts_with(root)) { Err(Errno::ROFS.into()) } else { Ok(()) }
}

/// Follows links and `..` in a path that need not exist.
fn resolve(path: &Path, links: usize) -> io::Result<PathBuf> {
    if path.as_os_str().len() > libc::PATH_MAX as usize {
        return Err(Errno::NAMETOOLONG.into());
    }
    let mut real = PathBuf::new();
    let mut components = path.components();
    while let Some(component) = components.next() {
        if component == Component::ParentDir {
            real.pop();
            continue;
        }
        match fs::read_link(real.join(component)) {
            Ok(_) if links == 40 => return Err(Errno::LOOP.into()),
            Ok(target) => return resolve(&real.join(target).join(components), links + 1),
            Err(_) => real.push(component),
        }
    }
    Ok(real)
}

/// Opens a regular file. A pipe or a device could block for ever.
pub(crate) fn open(path: &Path, flags: OFlags) -> io::Result<File> {
    let flags = flags | OFlags::NONBLOCK | OFlags::NOCTTY | OFlags::CLOEXEC;
    let file = File::from(rustix::fs::open(path, flags, Mode::from_raw_mode(0o666))?);
    regular_size(&file)?;
    Ok(file)
}

pub(crate) fn regular_size(file: &File) -> io::Result<u64> {
    let metadata = file.metadata()?;
    if metadata.is_dir() {
        return Err(Errno::ISDIR.into());
    }
    if !metadata.is_file() {
        return Err(io::Error::other("not a regular file"));
    }
    if fstatfs(file)?.f_type == PROC_SUPER_MAGIC && is_of_the_hand(file)? {
        return Err(io::Error::other("it describes the process that runs this tool; use bash"));
    }
    Ok(metadata.len())
}

/// Whether an open file of `/proc` is one of the hand's own, such as its memory, which commands cannot open.
fn is_of_the_hand(file: &File) -> io::Result<bool> {
    let path = fs::read_link(format!("/proc/self/fd/{}", file.as_raw_fd()))?;
    let process = path.strip_prefix("/proc").ok().and_then(|rest| rest.iter().next());
    Ok(process.is_none_or(|process| Path::new("/proc/self/task").join(process).exists()))
}

pub(crate) fn whole(file: impl Read, limit: u64, kind: &str) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    if file.take(limit + 1).read_to_end(&mut bytes)? as u64 > limit {
        return Err(io::Error::other(format!("the {kind} is over this tool's limit of {limit} bytes")));
    }
    Ok(bytes)
}

/// Writes in place, which keeps the mode and owner, but never through a hard link, whose other names may be in other
/// projects. Space is claimed first, so a full disk changes nothing.
fn overwrite(path: &Path, bytes: &[u8]) -> io::Result<()> {
    let mut file = open(path, OFlags::WRONLY | OFlags::CREATE)?;
    if file.metadata()?.nlink() > 1
        && let Some((dir, name)) = path.parent().zip(path.file_name())
    {
        unshare(File::open(dir)?.as_fd(), name).map_err(|error| {
            context("it has other names, and could not be replaced by a copy of its own", error)
        })?;
        file = open(path, OFlags::WRONLY)?;
    }
    let size = bytes.len() as u64;
    if let Err(error @ (Errno::NOSPC | Errno::DQUOT | Errno::FBIG)) =
        fallocate(&file, FallocateFlags::KEEP_SIZE, 0, size)
    {
        return Err(error.into());
    }
    file.write_all_at(bytes, 0)?;
    file.set_len(size)
}

/// Text that any store and model accepts: invalid UTF-8 and NUL become the replacement character.
pub(crate) fn to_text(bytes: &[u8]) -> String {
    String::from_utf8_lossy(bytes).replace('\0', "\u{fffd}")
}

fn shorten(text: &str, bytes: usize) -> String {
    if text.len() > bytes { format!("{}…", &text[..text.floor_char_boundary(bytes)]) } else { text.into() }
}
