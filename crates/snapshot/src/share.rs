//! The part of a snapshot that may leave its directory: what git would track.

use std::{
    collections::{HashMap, HashSet},
    path::{Path, PathBuf},
};

use reinsman_git::{Index, Indexes, MAX_INDEX_BYTES, MAX_RULES_BYTES, OuterRules, Rules};

use crate::{
    Content, Entry, ObjectId, Reason, Result, SnapshotId, Snapshots,
    blob::Blob,
    objects::Objects,
    tree::{Folder, Stamp, Tree, as_path, encode, named},
};

/// What a copy of a snapshot goes without.
#[derive(Clone, Copy, PartialEq)]
pub enum Omit {
    /// Every `.git`, and of someone's directory also its dependency trees and what git ignores.
    Private,
    /// What git ignores.
    Ignored,
    Nothing,
}

impl Snapshots {
    /// Copies of these snapshots of one directory, which are given oldest first. A path that is ignored in one is
    /// left out of the later ones too, and so is a copy of a file that is ignored in the first. So neither changing
    /// the rules nor moving a file lets it out.
    pub fn shareable(&self, ids: &[SnapshotId], omit: Omit) -> Result<Vec<SnapshotId>> {
        let mut objects = self.0.objects()?;
        let mut filter = Filter::new(omit);
        let mut copies = Vec::new();
        for &id in ids {
            let tree = objects.tree(id)?;
            let top = filter.tree(&mut objects, &tree)?;
            if copies.is_empty() && ids.len() > 1 && omit != Omit::Nothing {
                filter.private = private_content(&mut objects, tree.top, top)?;
            }
            copies.push(objects.add_tree(Tree { top, origin: None })?);
        }
        objects.commit(&copies, "")?;
        Ok(copies)
    }
}

impl Objects<'_> {
    /// The entries at the top of each tree. Unless all are of this very directory, that is their shared part:
    /// nobody's private files go elsewhere, and whoever wrote a stranger's snapshot plants no hooks.
    pub(crate) fn as_seen_from(
        &mut self,
        directory: Option<&Path>,
        trees: [&Tree; 2],
    ) -> Result<[Vec<Entry>; 2]> {
        let are_its_own = trees.iter().all(|tree| tree.directory() == directory);
        let mut filter = Filter::new(Omit::Private);
        let [one, other] = trees.map(|tree| {
            let top = if are_its_own { tree.top } else { filter.tree(self, tree)? };
            self.listing(top)
        });
        Ok([one?, other?])
    }
}

/// The content that `whole` has only in ignored files.
fn private_content(objects: &mut Objects<'_>, whole: Folder, shared: Folder) -> Result<HashSet<Blob>> {
    let [whole, shared] = [whole, shared].map(|top| {
        let mut blobs = HashSet::new();
        let mut pending = vec![top];
        while let Some(folder) = pending.pop() {
            for entry in
                objects.listing(folder)?.iter().filter(|entry| !entry.is_git() && !entry.is_rebuildable())
            {
                pending.extend(entry.folder());
                blobs.extend(entry.blob().filter(|blob| blob.size > 1));
            }
        }
        Result::<_>::Ok(blobs)
    });
    Ok(&whole? - &shared?)
}

struct Filter {
    omit: Omit,
    rules: Rules,
    on_disk: Indexes,
    /// The last that was read of each repository in the snapshots.
    stored_indexes: HashMap<PathBuf, (Blob, Option<Index>)>,
    ignored: HashSet<PathBuf>,
    private: HashSet<Blob>,
    done: HashMap<(Blob, PathBuf, ObjectId), Folder>,
}

/// What holds for a folder.
#[derive(Clone, Copy)]
struct Context<'a> {
    /// Whether rules apply at all. They have been applied to a snapshot that is a shared part already.
    has_rules: bool,
    is_on_disk: bool,
    /// Stands for the rules in force.
    rules: ObjectId,
    is_ignored: bool,
    /// The top of the nearest repository in the snapshot, and its index.
    repository: Option<(&'a Path, Blob)>,
}

impl Filter {
    fn new(omit: Omit) -> Self {
        Self {
            omit,
            rules: Rules::default(),
            on_disk: Indexes::default(),
            stored_indexes: HashMap::new(),
            ignored: HashSet::new(),
            private: HashSet::new(),
            done: HashMap::new(),
        }
    }

    fn tree(&mut self, objects: &mut Objects<'_>, tree: &Tree) -> Result<Folder> {
        let none = OuterRules::default();
        let (top, outer) = tree
            .origin
            .as_ref()
            .map_or((Path::new("/"), &none), |origin| (as_path(&origin.original), &origin.rules));
        self.rules = outer.in_force_in(top);
        let context = Context {
            has_rules: self.omit == Omit::Ignored || tree.origin.is_some(),
            is_on_disk: tree.origin.is_some(),
            rules: ObjectId::of(&encode(outer)),
            is_ignored: false,
            repository: None,
        };
        self.folder(objects, top, tree.top, context)
    }

    fn folder<'a>(
        &mut self,
        objects: &mut Objects<'_>,
        path: &'a Path,
        folder: Folder,
        mut context: Context<'a>,
    ) -> Result<Folder> {
        let key = (folder.listing, path.to_owned(), context.rules);
        if let Some(&done) = self.done.get(&key) {
            return Ok(done);
        }
        let mut entries = objects.listing(folder)?;
        if named(&entries, ".git").is_some_and(Entry::is_folder) {
            context.repository =
                objects.find(&entries, ".git/index")?.and_then(|index| Some((path, index.blob()?)));
            context.is_on_disk = false;
        }
        let text = objects.content(named(&entries, ".gitignore"), MAX_RULES_BYTES)?;
        if let Some(text) = &text {
            self.rules.push(path, &String::from_utf8_lossy(text));
            context.rules = ObjectId::of(&[&context.rules.0[..], text].concat());
        }
        for entry in &mut entries {
            self.entry(objects, &path.join(entry.name()), entry, context)?;
        }
        if text.is_some() {
            self.rules.pop();
        }
        let done = objects.add_folder(&entries, false)?;
        self.done.insert(key, done);
        Ok(done)
    }

    fn entry(
        &mut self,
        objects: &mut Objects<'_>,
        path: &Path,
        entry: &mut Entry,
        mut context: Context<'_>,
    ) -> Result<()> {
        context.has_rules &= !entry.is_git();
        context.is_ignored =
            context.has_rules && (context.is_ignored || self.rules.name(path, entry.is_folder()));
        let is_private = self.omit == Omit::Private && (entry.is_git() || entry.is_rebuildable());
        let was_ignored =
            self.ignored.contains(path) || entry.blob().is_some_and(|blob| self.private.contains(&blob));
        if is_private || was_ignored || (context.is_ignored && !self.is_tracked(objects, path, context)?) {
            self.ignored.insert(path.to_owned());
            *entry = Entry::new(&entry.name, 0, Content::LeftOut(Reason::Ignored));
        }
        entry.stamp =
            Stamp { modified: if entry.is_folder() { 0 } else { entry.stamp.modified }, ..Stamp::default() };
        // A restored program must not run as whoever restored it.
        entry.mode &= if entry.is_folder() { 0o3777 } else { 0o777 };
        match entry.content {
            Content::Folder(folder) => {
                entry.content = Content::Folder(self.folder(objects, path, folder, context)?)
            }
            Content::Unkept { .. } => entry.content = Content::LeftOut(Reason::TooLarge),
            _ => {}
        }
        Ok(())
    }

    fn is_tracked(&mut self, objects: &mut Objects<'_>, path: &Path, context: Context<'_>) -> Result<bool> {
        let Some((top, blob)) = context.repository.filter(|(_, blob)| blob.size <= MAX_INDEX_BYTES) else {
            return Ok(context.is_on_disk && self.on_disk.tracks(path));
        };
        if self.stored_indexes.get(top).is_none_or(|(known, _)| *known != blob) {
            self.stored_indexes.insert(top.to_owned(), (blob, Index::parse(&objects.read_all(blob)?)));
        }
        let index = self.stored_indexes[top].1.as_ref();
        Ok(index.zip(path.strip_prefix(top).ok()).is_some_and(|(index, path)| index.tracks(path)))
    }
}
