//! How two snapshots differ, as a unified diff for people to read.

use std::{fmt::Write, time::Duration};

use similar::TextDiff;

use crate::{Content, Entry, Result, SnapshotId, Snapshots, compare::Difference, objects::Objects};

/// A larger file is neither shown nor merged.
pub(crate) const MAX_TEXT_BYTES: u64 = 1 << 20;

impl Snapshots {
    /// The changes to files and links. It stops at 16 MiB, and says so.
    pub fn patch(&self, from: SnapshotId, to: SnapshotId) -> Result<String> {
        const MOST_BYTES: usize = 16 << 20;
        let mut objects = self.0.objects()?;
        let mut patch = String::new();
        for difference in objects.differences(from, to)?.iter().filter(|it| it.files.is_none()) {
            if patch.len() > MOST_BYTES {
                return Ok(patch + "The other changes are not shown.\n");
            }
            patch += &difference.patch(&mut objects)?;
        }
        Ok(patch)
    }
}

impl Difference {
    fn patch(&self, objects: &mut Objects<'_>) -> Result<String> {
        let old = self.old.as_ref().and_then(git_mode);
        let new = self.new.as_ref().and_then(git_mode);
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
        let Some((old, new)) = text(self.old.as_ref(), objects)?.zip(text(self.new.as_ref(), objects)?)
        else {
            return Ok(format!("{patch}Binary or large files {from} and {to} differ\n"));
        };
        let lines = TextDiff::configure().timeout(Duration::from_millis(200)).diff_lines(&old, &new);
        Ok(format!("{patch}{}", lines.unified_diff().header(&from, &to)))
    }
}

fn git_mode(entry: &Entry) -> Option<u32> {
    match entry.content {
        Content::File(_) | Content::Unkept { .. } => Some(0o100_000 | entry.mode),
        Content::Link(_) => Some(0o120_000),
        Content::Folder(_) | Content::LeftOut(_) => None,
    }
}

/// `None` for a file that is large or not text. A patch is exact, so what could steer a terminal is not text.
fn text(entry: Option<&Entry>, objects: &mut Objects<'_>) -> Result<Option<String>> {
    let bytes = match entry.map(|entry| &entry.content) {
        Some(Content::File(_) | Content::Unkept { .. }) => objects.content(entry, MAX_TEXT_BYTES)?,
        Some(Content::Link(target)) => Some(target.clone()),
        _ => Some(Vec::new()),
    };
    let is_control = |letter: char| letter.is_control() && !"\t\n\x0c\r".contains(letter);
    Ok(bytes.and_then(|bytes| String::from_utf8(bytes).ok()).filter(|text| !text.contains(is_control)))
}
