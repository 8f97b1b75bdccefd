//! Looking into snapshots, and at how two differ.

use std::{
    cmp::Ordering,
    fmt::Write,
    path::{Path, PathBuf},
    time::Duration,
};

use similar::TextDiff;

use crate::{
    Content, Entry, Error, Reason, Result, SnapshotId, Snapshots,
    manifest::{CHUNK_BYTES, Manifest},
    objects::Objects,
};

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Change {
    pub path: PathBuf,
    pub kind: ChangeKind,
    pub is_folder: bool,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ChangeKind {
    Added,
    Removed,
    Modified,
}

/// What stands at one path in each of two snapshots.
pub(crate) struct Difference<'a> {
    pub path: &'a Path,
    pub old: Option<&'a Content>,
    pub new: Option<&'a Content>,
}

impl Snapshots {
    /// All of a snapshot's entries, in the order of their paths.
    pub fn entries(&self, id: SnapshotId) -> Result<Vec<Entry>> {
        Ok(Manifest::load(&self.0.objects()?, id)?.entries)
    }

    pub fn read(&self, id: SnapshotId, path: &Path) -> Result<Vec<u8>> {
        let entries = self.entries(id)?;
        let is_it = |entry: &&Entry| entry.path() == path && matches!(entry.content, Content::File { .. });
        let file = entries.iter().find(is_it).ok_or(Error::NoSuchFile(path.into()))?;
        let objects = self.0.objects()?;
        Ok(file.chunks().iter().map(|&chunk| objects.get(chunk)).collect::<Result<Vec<_>>>()?.concat())
    }

    /// Says nothing of what either left out.
    pub fn diff(&self, from: SnapshotId, to: SnapshotId) -> Result<Vec<Change>> {
        let old = self.entries(from)?;
        let new = self.entries(to)?;
        let change = |Difference { path, old, new }| Change {
            path: path.to_owned(),
            is_folder: matches!(new.or(old), Some(Content::Folder { .. })),
            kind: match (old, new) {
                (None, _) => ChangeKind::Added,
                (_, None) => ChangeKind::Removed,
                _ => ChangeKind::Modified,
            },
        };
        Ok(differences(&old, &new).filter(Difference::is_known).map(change).collect())
    }

    /// What `from` left out and is gone in `to`, so that nothing can bring it back.
    pub fn lost(&self, from: SnapshotId, to: SnapshotId) -> Result<Vec<PathBuf>> {
        let old = self.entries(from)?;
        let new = self.entries(to)?;
        let lost = differences(&old, &new).filter(|it| it.new.is_none() && is_missed(it.path, it.old));
        Ok(lost.map(|difference| difference.path.to_owned()).collect())
    }

    /// The changes to files and links, as a unified diff for people to read. It stops at 16 MiB, and says so.
    pub fn patch(&self, from: SnapshotId, to: SnapshotId) -> Result<String> {
        const MOST_BYTES: usize = 16 << 20;
        let old = self.entries(from)?;
        let new = self.entries(to)?;
        let objects = self.0.objects()?;
        let mut patch = String::new();
        for difference in differences(&old, &new).filter(Difference::is_known) {
            if patch.len() > MOST_BYTES {
                return Ok(patch + "The other changes are not shown.\n");
            }
            patch += &difference.patch(&objects)?;
        }
        Ok(patch)
    }
}

/// What lies in a folder that either side left out is no difference.
pub(crate) fn differences<'a>(old: &'a [Entry], new: &'a [Entry]) -> impl Iterator<Item = Difference<'a>> {
    let mut old = old.iter().peekable();
    let mut new = new.iter().peekable();
    let mut unknown = None::<&Path>;
    let pairs = std::iter::from_fn(move || {
        let order = match (old.peek(), new.peek()) {
            (Some(old), Some(new)) => old.path().cmp(new.path()),
            (Some(_), None) => Ordering::Less,
            (None, _) => Ordering::Greater,
        };
        let old = old.next_if(|_| order.is_le());
        let new = new.next_if(|_| order.is_ge());
        let content = |entry: &'a Entry| &entry.content;
        Some(Difference { path: old.or(new)?.path(), old: old.map(content), new: new.map(content) })
    });
    pairs.filter(move |pair| {
        let is_inside_unknown = unknown.is_some_and(|unknown| pair.path.starts_with(unknown));
        if !is_inside_unknown && !pair.is_known() {
            unknown = Some(pair.path);
        }
        !is_inside_unknown && pair.old != pair.new
    })
}

/// Whether this is something left out that its owner would miss. A copy never has `.git`, and needs no word of it.
pub(crate) fn is_missed(path: &Path, content: Option<&Content>) -> bool {
    matches!(content, Some(Content::LeftOut(Reason::Ignored | Reason::TooLarge))) && !path.ends_with(".git")
}

impl Difference<'_> {
    pub(crate) fn is_known(&self) -> bool {
        ![self.old, self.new].iter().any(|side| matches!(side, Some(Content::LeftOut(_))))
    }

    fn patch(&self, objects: &Objects<'_>) -> Result<String> {
        let old = git_mode(self.old);
        let new = git_mode(self.new);
        let name = |side: &str| {
            let name = format!("{side}/{}", self.path.display());
            if name.contains(char::is_control) { format!("{name:?}") } else { name }
        };
        let mut patch = format!("diff --git {} {}\n", name("a"), name("b"));
        match (old, new) {
            (None, None) => return Ok(String::new()),
            (None, Some(new)) => writeln!(patch, "new file mode {new:o}"),
            (Some(old), None) => writeln!(patch, "deleted file mode {old:o}"),
            (Some(old), Some(new)) if old != new => writeln!(patch, "old mode {old:o}\nnew mode {new:o}"),
            _ => Ok(()),
        }
        .ok();
        let [from, to] =
            [(old, "a"), (new, "b")].map(|(mode, side)| mode.map_or("/dev/null".into(), |_| name(side)));
        let Some((old, new)) = text(self.old, objects)?.zip(text(self.new, objects)?) else {
            return Ok(format!("{patch}Binary or large files {from} and {to} differ\n"));
        };
        let lines = TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(&old, &new);
        Ok(format!("{patch}{}", lines.unified_diff().header(&from, &to)))
    }
}

fn git_mode(content: Option<&Content>) -> Option<u32> {
    match content? {
        Content::File { mode, .. } => Some(0o100_000 | mode),
        Content::Link(_) => Some(0o120_000),
        Content::Folder { .. } | Content::LeftOut(_) => None,
    }
}

/// `None` for a file that is large or not text. A patch is exact, so what could steer a terminal is not text.
fn text(content: Option<&Content>, objects: &Objects<'_>) -> Result<Option<String>> {
    let bytes = match content {
        Some(Content::File { size, .. }) if *size > CHUNK_BYTES => return Ok(None),
        Some(Content::File { chunks, .. }) if let Some(&chunk) = chunks.first() => objects.get(chunk)?,
        Some(Content::Link(target)) => target.clone(),
        _ => Vec::new(),
    };
    let is_control = |letter: char| letter.is_control() && !"\t\n\x0c\r".contains(letter);
    Ok(String::from_utf8(bytes).ok().filter(|text| !text.contains(is_control)))
}
