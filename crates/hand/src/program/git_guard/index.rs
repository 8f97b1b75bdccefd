//! Git trusts the paths in its index, and would restore a file into `.git` or outside the project.

/// What an index holds for one path.
#[derive(Clone, PartialEq, Eq, Hash)]
pub(super) struct Staged {
    /// It is empty where a split index replaces an entry of its other half.
    pub(super) path: Vec<u8>,
    pub(super) mode: u32,
    pub(super) id: Vec<u8>,
}

/// The entries whose paths are `wanted`. `None` unless it is an index, for either kind of hash, all of whose paths
/// stay in the tree.
pub(super) fn entries(index: &[u8], wanted: &dyn Fn(&[u8]) -> bool) -> Option<Vec<Staged>> {
    [20, 32].into_iter().find_map(|hash_bytes| read(index, hash_bytes, wanted))
}

fn read(index: &[u8], hash_bytes: usize, wanted: &dyn Fn(&[u8]) -> bool) -> Option<Vec<Staged>> {
    let (header, mut rest) = index.strip_prefix(b"DIRC")?.split_first_chunk::<8>()?;
    let version = header[3];
    let (mut path, mut found) = (Vec::new(), Vec::new());
    for _ in 0..u32::from_be_bytes(*header.last_chunk()?) {
        let flags = u16::from_be_bytes(*rest.get(40 + hash_bytes..)?.first_chunk()?);
        let mut at = 42 + hash_bytes + if flags & 0x4000 == 0 { 0 } else { 2 };
        let mut dropped = path.len();
        if version == 4 {
            // How much of the path before it is not repeated.
            dropped = usize::from(rest.get(at)? & 0x7f);
            while rest[at] & 0x80 != 0 {
                at += 1;
                dropped = (dropped + 1).checked_mul(128)? | usize::from(rest.get(at)? & 0x7f);
            }
            at += 1;
        }
        let end = at + memchr::memchr(0, rest.get(at..)?)?;
        path.truncate(path.len().saturating_sub(dropped));
        path.extend(&rest[at..end]);
        let leaves = |name: &[u8]| name == b".." || name.eq_ignore_ascii_case(b".git");
        if path.len().min(0xfff) != usize::from(flags & 0xfff)
            || path.starts_with(b"/")
            || path.split(|byte| *byte == b'/').any(leaves)
        {
            return None;
        }
        if wanted(&path) {
            let mode = u32::from_be_bytes(*rest[24..].first_chunk()?);
            found.push(Staged { path: path.clone(), mode, id: rest[40..40 + hash_bytes].into() });
        }
        rest = rest.get(if version == 4 { end + 1 } else { (end + 8) & !7 }..)?;
    }
    Some(found)
}
