//! One entry on the wire: a kind, a path and what that kind has. Names are bytes, since they need not be UTF-8.

use std::{
    ffi::OsString,
    io::{self, BufRead, Read, Write},
    os::unix::ffi::{OsStrExt, OsStringExt},
    path::{Path, PathBuf},
};

use crate::frame::violation;

/// What is alike in both copies.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(super) enum Entry {
    Directory { mode: u32 },
    File { mode: u32, size: u64, modified: (i64, u32) },
    Link { target: PathBuf },
}

impl Entry {
    /// Its owner can always change it, or no later change could be made in it.
    pub(super) fn directory(mode: u32) -> Self {
        Self::Directory { mode: mode & 0o777 | 0o700 }
    }

    /// Its owner can always read it, and it never runs as its owner.
    pub(super) fn file(mode: u32, size: u64, modified: (i64, u32)) -> Self {
        Self::File { mode: mode & 0o777 | 0o400, size, modified }
    }
}

pub(super) struct Record {
    pub(super) path: PathBuf,
    /// `None` if it was removed.
    pub(super) entry: Option<Entry>,
}

pub(super) const MAX_PATH: usize = 4095;

pub(super) fn write(to: &mut impl Write, path: &Path, entry: Option<&Entry>) -> io::Result<()> {
    let text = |path: &Path| {
        let bytes = path.as_os_str().as_bytes();
        [&(bytes.len() as u16).to_be_bytes(), bytes].concat()
    };
    let (kind, rest) = match entry {
        None => (b'-', Vec::new()),
        Some(Entry::Directory { mode }) => (b'd', mode.to_be_bytes().into()),
        Some(Entry::Link { target }) => (b'l', text(target)),
        Some(Entry::File { mode, size, modified: (seconds, nanos) }) => (
            b'f',
            [&mode.to_be_bytes()[..], &size.to_be_bytes(), &seconds.to_be_bytes(), &nanos.to_be_bytes()]
                .concat(),
        ),
    };
    to.write_all(&[&[kind][..], &text(path), &rest].concat())
}

/// `None` at the end of the stream.
pub(super) fn read(from: &mut impl BufRead) -> io::Result<Option<Record>> {
    if from.fill_buf()?.is_empty() {
        return Ok(None);
    }
    let ([kind], path) = (bytes(from)?, text(from)?);
    let mut names = path.as_os_str().as_bytes().split(|byte| *byte == b'/');
    let is_odd = |name: &[u8]| [b"" as &[u8], b".", b"..", super::DRAFT.as_bytes()].contains(&name);
    if !path.as_os_str().is_empty() && names.any(is_odd) {
        return Err(violation("a path that leads outside"));
    }
    let entry = match kind {
        b'-' => None,
        b'd' => Some(Entry::directory(u32::from_be_bytes(bytes(from)?))),
        b'l' => Some(Entry::Link { target: text(from)? }),
        b'f' => Some(Entry::file(
            u32::from_be_bytes(bytes(from)?),
            u64::from_be_bytes(bytes(from)?),
            (i64::from_be_bytes(bytes(from)?), u32::from_be_bytes(bytes(from)?)),
        )),
        _ => return Err(violation("an entry of an unknown kind")),
    };
    Ok(Some(Record { path, entry }))
}

fn bytes<const N: usize>(from: &mut impl Read) -> io::Result<[u8; N]> {
    let mut bytes = [0; N];
    from.read_exact(&mut bytes).map(|()| bytes)
}

fn text(from: &mut impl Read) -> io::Result<PathBuf> {
    let mut text = vec![0; u16::from_be_bytes(bytes(from)?).into()];
    if text.len() > MAX_PATH {
        return Err(violation("an overlong path"));
    }
    from.read_exact(&mut text)?;
    Ok(OsString::from_vec(text).into())
}
