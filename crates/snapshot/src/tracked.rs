//! The paths in git's index, to which no ignore rule applies. Git itself is not run, since its settings can
//! name programs.

use std::{collections::BTreeSet, io::Read, path::Path};

use crate::folder::Folder;

pub(crate) struct Tracked(BTreeSet<Vec<u8>>);

impl Tracked {
    /// Without an index that can be read, nothing is tracked.
    pub(crate) fn read(root: &Folder) -> Self {
        const MOST_BYTES: u64 = 128 << 20;
        let mut index = Vec::new();
        root.file(Path::new(".git/index"))
            .and_then(|file| file.take(MOST_BYTES).read_to_end(&mut index))
            .ok();
        Self([SHA_1, SHA_256].into_iter().find_map(|hash| paths(&index, hash)).unwrap_or_default())
    }

    /// Whether this path is tracked, or any beneath it.
    pub(crate) fn holds(&self, path: &[u8]) -> bool {
        let inside = [path, b"/"].concat();
        self.0.contains(path)
            || self.0.range(inside.clone()..).next().is_some_and(|it| it.starts_with(&inside))
    }
}

const SHA_1: usize = 20;
const SHA_256: usize = 32;

/// Versions 2 to 4 of gitformat-index(5).
fn paths(index: &[u8], hash_bytes: usize) -> Option<BTreeSet<Vec<u8>>> {
    const STAT_BYTES: usize = 40;
    const IS_EXTENDED: u16 = 0x4000;
    const NAME_LENGTH: u16 = 0xfff;
    let (version, rest) = index.strip_prefix(b"DIRC")?.split_first_chunk()?;
    let (count, mut rest) = rest.split_first_chunk()?;
    let shares_prefixes = u32::from_be_bytes(*version) == 4;
    let mut path = Vec::new();
    let mut paths = Vec::new();
    for _ in 0..u32::from_be_bytes(*count).min(crate::MAX_ENTRIES as u32) {
        let flags = u16::from_be_bytes(*rest.get(STAT_BYTES + hash_bytes..)?.first_chunk()?);
        let mut at = STAT_BYTES + hash_bytes + if flags & IS_EXTENDED == 0 { 2 } else { 4 };
        let dropped = if shares_prefixes { varint(rest, &mut at)? } else { path.len() };
        path.truncate(path.len().checked_sub(dropped)?);
        let length = rest.get(at..)?.iter().position(|&byte| byte == 0)?;
        path.extend(&rest[at..at + length]);
        if path.len() != usize::from(flags & NAME_LENGTH) {
            return None;
        }
        paths.push(path.clone());
        let end = at + length + 1;
        rest = rest.get(if shares_prefixes { end } else { end.next_multiple_of(8) }..)?;
    }
    Some(BTreeSet::from_iter(paths))
}

fn varint(bytes: &[u8], at: &mut usize) -> Option<usize> {
    let mut value = 0_usize;
    loop {
        let byte = *bytes.get(*at)?;
        *at += 1;
        value |= usize::from(byte & 0x7f);
        if byte & 0x80 == 0 {
            return Some(value);
        }
        value = value.checked_add(1)?.checked_mul(0x80)?;
    }
}
