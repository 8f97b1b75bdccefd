//! Taking changes back in a git directory. What was destroyed there comes back, and commits that were added stay.

use std::{
    collections::{BTreeMap, HashSet},
    path::{Path, PathBuf},
};

use reinsman_git::{Index, MAX_INDEX_BYTES};

use crate::{
    Content, Entry, Manner, Result,
    objects::Objects,
    revert::{Reversal, Three},
    tree::{alike, as_bytes, as_path, named, side_by_side},
};

const MAX_BYTES: u64 = 64 << 20;
const STASH: &str = "refs/stash";

/// How the lines of a reflog begin that only add to a branch.
const ADDITIONS: [&str; 6] =
    ["commit:", "commit (initial):", "commit (merge):", "cherry-pick:", "revert:", "am:"];

/// A branch that is not as it was before.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Branch {
    /// It gained these commits, each an id and a subject.
    Stays { gitdir: PathBuf, name: String, was: Option<String>, commits: Vec<(String, String)> },
    /// It was rewritten or deleted, and then changed again. So what it had gets another name.
    Recovered { gitdir: PathBuf, name: String, as_name: String },
}

/// What each ref holds, by its path in the git directory.
type Refs = BTreeMap<PathBuf, String>;

pub(crate) fn is_git_dir(listing: &[Entry]) -> bool {
    let has = |name| named(listing, name).is_some();
    has("HEAD") && ((has("objects") && has("refs")) || has("commondir"))
}

impl Reversal<'_> {
    pub(crate) fn repository(
        &mut self,
        path: &Path,
        listings @ [before, after, now]: [&[Entry]; 3],
    ) -> Result<Vec<Entry>> {
        if now.is_empty() && !after.is_empty() {
            return Ok(Vec::new());
        }
        let [old_refs, their_refs, refs] = listings.map(|listing| self.objects.refs(listing));
        let refs = [old_refs?, their_refs?, refs?];
        if before.is_empty() {
            // A repository is of use only whole.
            let is_the_users = self.manner == Manner::Exact && path == Path::new(".git");
            return Ok(if refs[1] != refs[2] || is_the_users { now.to_vec() } else { Vec::new() });
        }
        let has_no_refs = named(now, "refs").is_none() && named(now, "packed-refs").is_none();
        let mut put_back =
            if has_no_refs { Refs::new() } else { self.refs_to_put_back(path, listings, &refs)? };
        let goes_back = self.checkout_goes_back(path, listings, &put_back)?;
        let was_in_git = std::mem::replace(&mut self.is_in_git, true);
        let mut entries = Vec::new();
        for (name, three @ [before, after, now]) in side_by_side(listings) {
            entries.extend(match name.to_str().unwrap_or_default() {
                // One that is still as the span left it is that of a git that was killed.
                name if name.ends_with(".lock") => now.filter(|_| !alike(after, now)).cloned(),
                "refs" | "packed-refs" if !has_no_refs => now.cloned(),
                "HEAD" | "index" if goes_back || now.is_none() => before.cloned(),
                "HEAD" | "index" => now.cloned(),
                // Its files make sense only together.
                "reftable" => if self.objects.same(after, now)? { before } else { now }.cloned(),
                "objects" | "lfs" | "refs" | "packed-refs" => self.add_lost(three, false)?,
                "logs" => self.add_lost(three, true)?,
                _ => self.entry(&path.join(name), three)?,
            });
        }
        self.is_in_git = was_in_git;
        // The stashes are the lines of a log, and the ref must name the last of them.
        let stashes = self.objects.find(&entries, Path::new("logs").join(STASH))?;
        if !alike(stashes.as_ref(), self.objects.find(now, Path::new("logs").join(STASH))?.as_ref()) {
            let log = self.objects.text(stashes.as_ref())?;
            let last = log.lines().last().and_then(|line| line.split(' ').nth(1));
            put_back.extend(last.map(|id| (STASH.into(), id.to_owned())));
        }
        // What comes back needs its objects, even those that were cleared away since.
        if (has_no_refs || !put_back.is_empty())
            && let Some(objects) = entries.iter_mut().find(|entry| entry.name == b"objects")
            && let Some(all) = self.add_lost([named(before, "objects"), None, Some(objects)], false)?
        {
            *objects = all;
        }
        self.objects
            .write_refs(&mut entries, put_back.iter().map(|(name, id)| (name.as_path(), &**id)).collect())?;
        Ok(entries)
    }

    fn refs_to_put_back(
        &mut self,
        gitdir: &Path,
        listings: [&[Entry]; 3],
        [before, after, now]: &[Refs; 3],
    ) -> Result<Refs> {
        let mut put_back = Refs::new();
        let short = |name: &Path| name.iter().skip(2).collect::<PathBuf>().to_string_lossy().into_owned();
        for name in before.keys().chain(after.keys().filter(|name| !before.contains_key(*name))) {
            let [was, became, is] = [before, after, now].map(|refs| refs.get(name));
            if was == became
                || was == is
                || name == STASH
                || (name.starts_with("refs/remotes") && is.is_some())
            {
                continue;
            }
            let added = self.objects.commits_added(name, listings[0], listings[1], was.is_none())?;
            match (was, added.filter(|_| became.is_some() && name.starts_with("refs/heads"))) {
                (_, Some(commits)) if is.is_some() => {
                    let was = was.cloned();
                    self.branches.push(Branch::Stays {
                        gitdir: gitdir.into(),
                        name: short(name),
                        was,
                        commits,
                    });
                }
                (None, _) | (_, Some(_)) => {}
                (Some(was), None) if is == became && !is_blocked(name, now) => {
                    put_back.insert(name.clone(), was.clone());
                }
                (Some(was), None) => {
                    let as_name = format!("recovered-{was:.12}");
                    put_back.insert(Path::new("refs/heads").join(&as_name), was.clone());
                    self.branches.push(Branch::Recovered {
                        gitdir: gitdir.into(),
                        name: short(name),
                        as_name,
                    });
                }
            }
        }
        Ok(put_back)
    }

    /// Whether `HEAD` and the index go back. They stay if someone has changed either since, or if the branch
    /// that was checked out keeps new commits, which the old index would seem to take back.
    fn checkout_goes_back(
        &mut self,
        path: &Path,
        [before, after, now]: [&[Entry]; 3],
        put_back: &Refs,
    ) -> Result<bool> {
        let head = self.objects.text(named(before, "HEAD"))?;
        let has_moved = self.branches.iter().any(|branch| {
            matches!(branch, Branch::Stays { gitdir, name, .. }
                if (gitdir == path || path.parent() == Some(&gitdir.join("worktrees")))
                    && head.trim_end().strip_prefix("ref: refs/heads/") == Some(name))
        });
        let [old_index, their_index, index] = [before, after, now].map(|listing| named(listing, "index"));
        let is_untouched = alike(named(after, "HEAD"), named(now, "HEAD"))
            && self.objects.stage_the_same(their_index, index)?;
        let was_changed = !alike(named(before, "HEAD"), named(after, "HEAD"))
            || !self.objects.stage_the_same(old_index, their_index)?;
        // An index that stayed would take that branch's old commits away again with the next.
        let is_put_back = alike(named(before, "HEAD"), named(now, "HEAD"))
            && head
                .trim_end()
                .strip_prefix("ref: ")
                .is_some_and(|name| put_back.contains_key(Path::new(name)));
        Ok(is_put_back || (!has_moved && is_untouched && was_changed))
    }

    /// What is there now, and what the span removed or spoilt. Of logs, that is the lines.
    fn add_lost(&mut self, three @ [before, after, now]: Three<'_>, are_logs: bool) -> Result<Option<Entry>> {
        let (Some(before), Some(now)) = (before.filter(|_| !alike(before, after)), now) else {
            return Ok(now.or(before.filter(|_| !alike(before, after))).cloned());
        };
        if before.is_folder() && now.is_folder() {
            let [one, two, three] = three.map(|entry| self.objects.inside(entry));
            let inside = [one?, two?, three?];
            let each =
                side_by_side(inside.each_ref().map(Vec::as_slice)).map(|(_, it)| self.add_lost(it, are_logs));
            let entries = each.filter_map(Result::transpose).collect::<Result<Vec<_>>>()?;
            return self.objects.refill(now, &entries).map(Some);
        }
        if !are_logs {
            return Ok(Some(if alike(after, Some(now)) { before } else { now }.clone()));
        }
        let [old, theirs, log] = three.map(|entry| self.objects.text(entry));
        let [old, theirs, log] = [old?, theirs?, log?];
        let [in_old, in_theirs, in_log] =
            [&old, &theirs, &log].map(|it| HashSet::<_>::from_iter(it.lines().map(gist)));
        if in_old.is_subset(&in_theirs) {
            return Ok(Some(now.clone()));
        }
        let still_wanted =
            old.lines().filter(|line| in_log.contains(gist(line)) || !in_theirs.contains(gist(line)));
        let lines = still_wanted.chain(log.lines().filter(|line| !in_old.contains(gist(line))));
        let blob = self.objects.add_bytes(chained(lines).as_bytes())?;
        Ok(Some(Entry::new(&now.name, now.mode, Content::File(blob))))
    }
}

/// A line of a reflog without its first field, which dropping a stash rewrites.
fn gist(line: &str) -> &str {
    line.split_once(' ').map_or(line, |(_, rest)| rest)
}

/// A reflog of these lines. Each begins with what the one before ended at, which git takes for that one's value.
fn chained<'a>(lines: impl Iterator<Item = &'a str>) -> String {
    let mut previous = None;
    let chain = |line: &'a str| {
        let (first, rest) = line.split_once(' ').unwrap_or((line, ""));
        let first = std::mem::replace(&mut previous, rest.split(' ').next()).unwrap_or(first);
        format!("{first} {rest}\n")
    };
    lines.map(chain).collect()
}

/// Whether another ref stands where this one needs a folder, or the other way round.
fn is_blocked(name: &Path, refs: &Refs) -> bool {
    name.ancestors().skip(1).any(|above| refs.contains_key(above))
        || refs.range(name.to_owned()..).take(2).any(|(other, _)| other != name && other.starts_with(name))
}

impl Objects<'_> {
    /// Whether a change at the top of a git directory is one that nobody meant.
    pub(crate) fn is_mere_churn(
        &mut self,
        name: &Path,
        old: Option<&Entry>,
        new: Option<&Entry>,
    ) -> Result<bool> {
        Ok(name == "index" && self.stage_the_same(old, new)?)
    }

    fn stage_the_same(&mut self, one: Option<&Entry>, other: Option<&Entry>) -> Result<bool> {
        if alike(one, other) {
            return Ok(true);
        }
        let [one, other] = [self.content(one, MAX_INDEX_BYTES)?, self.content(other, MAX_INDEX_BYTES)?];
        let [one, other] = [one, other].map(|bytes| Index::parse(&bytes?));
        Ok(one.zip(other).is_some_and(|(one, other)| one.stages_the_same(&other)))
    }

    /// Empty unless it is a file.
    fn text(&mut self, entry: Option<&Entry>) -> Result<String> {
        Ok(String::from_utf8_lossy(&self.content(entry, MAX_BYTES)?.unwrap_or_default()).into_owned())
    }

    fn refs(&mut self, listing: &[Entry]) -> Result<Refs> {
        let packed = self.content(named(listing, "packed-refs"), MAX_BYTES)?.unwrap_or_default();
        let mut refs = Refs::new();
        for line in packed.split(|&byte| byte == b'\n') {
            let mut words = line.splitn(2, |&byte| byte == b' ');
            if let (Some(id), Some(name)) = (words.next(), words.next().map(as_path))
                && name.starts_with("refs")
                && name.iter().count() < 64
                && !as_bytes(name)
                    .split(|&byte| byte == b'/')
                    .any(|it| it.is_empty() || it[0] == b'.' || it.contains(&0))
            {
                refs.insert(name.to_owned(), String::from_utf8_lossy(id).into_owned());
            }
        }
        let loose = named(listing, "refs").map(|refs| self.leaves("refs".into(), refs)).transpose()?;
        for (name, entry) in loose.unwrap_or_default() {
            refs.insert(name, self.text(Some(&entry))?.trim_end().to_owned());
        }
        Ok(refs)
    }

    /// The commits that a branch gained, if its log shows that it lost none.
    fn commits_added(
        &mut self,
        name: &Path,
        before: &[Entry],
        after: &[Entry],
        is_new: bool,
    ) -> Result<Option<Vec<(String, String)>>> {
        let [old, new] = [before, after].map(|listing| {
            let log = self.find(listing, Path::new("logs").join(name))?;
            self.text(log.as_ref())
        });
        let [old, new] = [old?, new?];
        let Some(added) = new.strip_prefix(&old).filter(|added| is_new || !added.is_empty()) else {
            return Ok(None);
        };
        let mut commits = Vec::new();
        for (fields, action) in added.lines().map(|line| line.split_once('\t').unwrap_or((line, ""))) {
            let is_merge = action.ends_with(": Fast-forward") || action.contains(": Merge made by ");
            let subject =
                ADDITIONS.iter().find_map(|start| action.strip_prefix(start)).or(is_merge.then_some(action));
            match subject.zip(fields.split(' ').nth(1)) {
                Some((subject, id)) => commits.push((id.to_owned(), subject.trim().to_owned())),
                None if is_new => {}
                None => return Ok(None),
            }
        }
        Ok(Some(commits))
    }

    /// Writes each as a file of its own, which git prefers to a packed ref.
    fn write_refs(&mut self, listing: &mut Vec<Entry>, refs: Vec<(&Path, &str)>) -> Result<()> {
        for group in refs.chunk_by(|(one, _), (other, _)| one.iter().next() == other.iter().next()) {
            let (path, id) = group[0];
            let name = Path::new(path.iter().next().unwrap_or_default());
            let place = listing.binary_search_by(|entry| entry.name.as_slice().cmp(as_bytes(name)));
            let old = place.ok().map(|place| listing.remove(place));
            let entry = if path == name {
                Entry::new(
                    as_bytes(name),
                    0o644,
                    Content::File(self.add_bytes(format!("{id}\n").as_bytes())?),
                )
            } else {
                let mut inside = self.inside(old.as_ref())?;
                let rest = group.iter().filter_map(|&(path, id)| Some((path.strip_prefix(name).ok()?, id)));
                self.write_refs(&mut inside, rest.collect())?;
                let mode = old.filter(Entry::is_folder).map_or(0o755, |old| old.mode);
                Entry::new(as_bytes(name), mode, Content::Folder(self.add_folder(&inside, false)?))
            };
            listing.insert(place.unwrap_or_else(|place| place), entry);
        }
        Ok(())
    }
}
