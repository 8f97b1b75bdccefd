//! Works out what a directory holds once some changes are taken back and all others stay. No file is touched.

use std::{
    collections::HashSet,
    path::{Path, PathBuf},
};

pub use crate::repository::Branch;
use crate::{
    Change, Content, Entry, Obstacle, Reason, Result, SnapshotId, Snapshots, Unrestored,
    objects::Objects,
    patch::MAX_TEXT_BYTES,
    repository::is_git_dir,
    tree::{Tree, alike, as_bytes, side_by_side},
};

/// The changes from one snapshot to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Span {
    pub before: SnapshotId,
    pub after: SnapshotId,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Manner {
    /// A later change that cannot be merged stays.
    Gentle,
    /// Such a change is taken back too.
    Forced,
    /// The span holds everyone's changes, so nothing is removed that no snapshot could bring back.
    Exact,
}

#[derive(Clone, Debug)]
pub struct Plan {
    /// What the directory is to hold.
    pub target: SnapshotId,
    /// The paths whose other changes cannot be merged.
    pub clashes: Vec<PathBuf>,
    pub unrestored: Vec<Unrestored>,
    pub branches: Vec<Branch>,
}

/// What stood at one path before the span, after it, and now.
pub(crate) type Three<'a> = [Option<&'a Entry>; 3];

pub(crate) struct Reversal<'a> {
    pub objects: Objects<'a>,
    pub manner: Manner,
    /// Whether a repository and a dependency tree are folders like any other.
    is_literal: bool,
    /// Whether what is not kept may be the only copy of something.
    spares_unkept: bool,
    pub is_in_git: bool,
    /// Where the span holds someone else's changes too.
    contested: HashSet<Vec<u8>>,
    clashes: Vec<PathBuf>,
    unrestored: Vec<Unrestored>,
    pub branches: Vec<Branch>,
}

impl Snapshots {
    /// Takes `spans`, which are given oldest first, out of `present`.
    pub fn plan(&self, spans: &[Span], present: SnapshotId, manner: Manner) -> Result<Plan> {
        Reversal::new(self.0.objects()?, manner, false).run(spans, present)
    }

    /// What these spans changed in all, whatever was changed between them.
    pub fn changes_in(&self, spans: &[Span]) -> Result<Vec<Change>> {
        let Some(last) = spans.last() else { return Ok(Vec::new()) };
        let without = Reversal::new(self.0.objects()?, Manner::Forced, true).run(spans, last.after)?;
        self.diff(without.target, last.after)
    }

    /// Makes a span's changes again in `onto`, except where that has others.
    pub(crate) fn replay(&self, span: Span, onto: SnapshotId) -> Result<Plan> {
        let backwards = Span { before: span.after, after: span.before };
        Reversal::new(self.0.objects()?, Manner::Gentle, true).run(&[backwards], onto)
    }
}

impl<'a> Reversal<'a> {
    fn new(objects: Objects<'a>, manner: Manner, is_literal: bool) -> Self {
        Self {
            objects,
            manner,
            is_literal,
            spares_unkept: manner == Manner::Exact,
            is_in_git: false,
            contested: HashSet::new(),
            clashes: Vec::new(),
            unrestored: Vec::new(),
            branches: Vec::new(),
        }
    }

    fn run(mut self, spans: &[Span], present: SnapshotId) -> Result<Plan> {
        let present = self.objects.tree(present)?;
        let mut sides = Vec::new();
        for span in spans.iter().rev() {
            let trees = [self.objects.tree(span.before)?, self.objects.tree(span.after)?];
            let [before, after] = self.objects.as_seen_from(present.directory(), trees.each_ref())?;
            // It may only have been moved.
            self.spares_unkept |= self.objects.lacks_unkept(&before, &after)?;
            let is_sorted = !self.is_literal && self.manner != Manner::Exact;
            sides.push((
                before,
                after,
                if is_sorted { self.objects.contested(span.before)? } else { Vec::new() },
            ));
        }
        let mut now = self.objects.listing(present.top)?;
        for (before, after, contested) in sides {
            self.contested = contested.into_iter().collect();
            now = self.listings(Path::new(""), [&before, &after, &now])?;
        }
        let top = self.objects.add_folder(&now, false)?;
        let target = self.objects.save_tree(Tree { top, ..present }, "")?;
        let Self { mut clashes, mut unrestored, branches, .. } = self;
        clashes.sort();
        clashes.dedup();
        unrestored.sort_by(|one, other| one.path.cmp(&other.path));
        unrestored.dedup();
        Ok(Plan { target, clashes, unrestored, branches })
    }

    fn listings(&mut self, path: &Path, listings: [&[Entry]; 3]) -> Result<Vec<Entry>> {
        if !self.is_literal && listings[..2].iter().any(|listing| is_git_dir(listing)) {
            return self.repository(path, listings);
        }
        let each = side_by_side(listings).map(|(name, three)| self.entry(&path.join(name), three));
        each.filter_map(Result::transpose).collect()
    }

    /// What is to stand at `path`.
    pub(crate) fn entry(
        &mut self,
        path: &Path,
        three @ [before, after, now]: Three<'_>,
    ) -> Result<Option<Entry>> {
        if alike(before, after) || three.iter().flatten().any(|entry| entry.is_unknown()) {
            return Ok(now.cloned());
        }
        if self.is_literal && alike(after, now) {
            return Ok(before.cloned());
        }
        let was_kept = before.is_some_and(|before| !before.is_rebuildable());
        if !self.is_literal && !was_kept && three.iter().flatten().any(|entry| entry.is_rebuildable()) {
            return self.rebuildable(path, three);
        }
        if three.iter().flatten().all(|entry| entry.is_folder()) {
            return self.folders(path, three);
        }
        if self.objects.same(now, before)? {
            return Ok(now.cloned());
        }
        // A file and a folder have changed places, and a restoration that was cut off has got some way with that.
        match three.map(|entry| entry.is_some_and(Entry::is_folder)) {
            [true, false, true] => return self.folders(path, [before, None, now]),
            [false, true, true] if self.is_literal && self.folders(path, [None, after, now])?.is_none() => {
                return Ok(before.cloned());
            }
            _ => {}
        }
        let is_contested = !self.is_in_git && self.contested.contains(as_bytes(path));
        let is_as_left = !is_contested && self.objects.same(now, after)?;
        if !is_as_left {
            match now {
                // A restoration that is cut off may have removed it to make room.
                None if self.is_literal && self.manner == Manner::Gentle => {}
                None => {
                    let is_missed = before.is_some() && !self.is_in_git;
                    self.unrestored.extend(
                        is_missed.then(|| Unrestored { path: path.into(), obstacle: Obstacle::RemovedSince }),
                    );
                    return Ok(None);
                }
                Some(now) if !is_contested && let Some(merged) = self.merge(three, now)? => {
                    return Ok(Some(merged));
                }
                Some(_) if self.is_in_git => return Ok(now.cloned()),
                Some(_) => {
                    self.clashes.push(path.to_owned());
                    if self.manner != Manner::Forced {
                        return Ok(now.cloned());
                    }
                }
            }
        }
        // What is too large to keep goes only if that is the span's own work, and something comes back or it is forced.
        let may_lose =
            !self.spares_unkept && is_as_left && (before.is_some() || self.manner == Manner::Forced);
        self.bring_back(path, before, now, may_lose)
    }

    /// Puts `before` in the place of `now`, as far as both are kept.
    fn bring_back(
        &mut self,
        path: &Path,
        before: Option<&Entry>,
        now: Option<&Entry>,
        may_lose: bool,
    ) -> Result<Option<Entry>> {
        let is_left_out = |now: &Entry| matches!(now.content, Content::LeftOut(_));
        let is_only_copy = |now: &Entry| {
            (!may_lose && now.too_large_bytes() > 0) || (self.spares_unkept && is_left_out(now))
        };
        let obstacle = match before.map(|before| &before.content) {
            _ if self.is_literal => return Ok(before.cloned()),
            Some(Content::LeftOut(Reason::Special)) => return Ok(now.cloned()),
            Some(&Content::LeftOut(reason)) => Obstacle::NotKept(reason),
            Some(Content::Unkept { .. }) => Obstacle::NotKept(Reason::TooLarge),
            _ if now.is_some_and(is_only_copy) => Obstacle::OnlyCopy,
            Some(Content::Folder(_)) => return self.folders(path, [before, None, None]),
            _ => return Ok(before.cloned()),
        };
        self.unrestored.push(Unrestored { path: path.to_owned(), obstacle });
        Ok(now.cloned())
    }

    fn folders(&mut self, path: &Path, three @ [before, after, now]: Three<'_>) -> Result<Option<Entry>> {
        let [one, two, three] = three.map(|entry| self.objects.inside(entry));
        let inside = self.listings(path, [&one?, &two?, &three?])?;
        let is_unwanted = before.is_none() || (now.is_none() && after.is_some());
        let Some(model) = now.or(before).filter(|_| !(inside.is_empty() && is_unwanted)) else {
            return Ok(None);
        };
        let folder = self.objects.refill(model, &inside)?;
        Ok(Some(Entry { mode: mode_of([before, after, now]).unwrap_or(model.mode), ..folder }))
    }

    /// Half of an upgrade taken back would be worse than none, so such a tree goes whole or stays whole.
    fn rebuildable(&mut self, path: &Path, [before, after, now]: Three<'_>) -> Result<Option<Entry>> {
        if before.is_none() && (now.is_none() || (!self.spares_unkept && self.objects.same(after, now)?)) {
            return Ok(None);
        }
        if !self.objects.same(before, after)? {
            let obstacle = if before.is_some() { Obstacle::Rebuildable } else { Obstacle::OnlyCopy };
            self.unrestored.push(Unrestored { path: path.to_owned(), obstacle });
        }
        Ok(now.cloned())
    }

    /// A file with the later changes and without those of the span, if they do not meet.
    fn merge(&mut self, three: Three<'_>, now: &Entry) -> Result<Option<Entry>> {
        let [Some(before), Some(after), Some(blob)] = three.map(|entry| entry.and_then(Entry::blob)) else {
            return Ok(None);
        };
        let blob = if before == after || before == blob {
            blob
        } else if after == blob {
            before
        } else {
            let [before, after, now] = three.map(|entry| self.objects.content(entry, MAX_TEXT_BYTES));
            let texts = [before?, after?, now?].map(|bytes| bytes.filter(|bytes| !bytes.contains(&0)));
            let ([Some(before), Some(after), Some(now)], false) = (texts, self.is_in_git) else {
                return Ok(None);
            };
            let Ok(merged) = diffy::merge_bytes(&after, &now, &before) else { return Ok(None) };
            self.objects.add_bytes(&merged)?
        };
        Ok(Some(Entry::new(&now.name, mode_of(three).unwrap_or(now.mode), Content::File(blob))))
    }
}

/// The mode from before the span, unless it has been changed since.
fn mode_of(three: Three<'_>) -> Option<u32> {
    let [before, after, now] = three.map(|entry| entry.map(|entry| entry.mode));
    before.filter(|_| now.is_none() || now == after)
}
