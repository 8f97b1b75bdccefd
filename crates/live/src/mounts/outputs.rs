//! Copies what the agent left in `/mnt/session/outputs` to files of the API.

mod earlier;

use std::{collections::HashMap, ffi::OsString, fs, io, path::Path};

use futures::{StreamExt, stream};
use reinsman_protocol::{FileId, Place};
use reinsman_sandbox::{FileInfo, Hand, spare_bytes};
use reinsman_store::{Kind, Record, RecordQuery, Result, Write};
use serde::{Deserialize, Serialize};
use tokio_util::io::InspectReader;

use super::{Mounts, Stamp};
use reinsman_resources::files::{self, FILE, File};

const OUTPUTS: &str = "/mnt/session/outputs";
const COLLECTED: Kind = "output";

/// For all the outputs that a session has ever had, each at its last size.
const MAX_FILES: usize = 1000;
const MAX_TOTAL_BYTES: u64 = 5 << 30;

/// Their syncs to disk overlap.
const AT_ONCE: usize = 8;

/// The last time that a path was collected. It outlives its file, so one that a client deleted stays gone.
#[derive(Serialize, Deserialize)]
struct Collected {
    path: String,
    stamp: Stamp,
    file: FileId,
    /// `None` unless it was read in a sandbox.
    source: Option<Source>,
}

/// What tells a new content of the same size and time from a file that was only moved or linked.
#[derive(Serialize, Deserialize)]
struct Source {
    /// As in [`FileInfo`].
    exact: Option<OsString>,
    ctime: i64,
    hash: String,
}

type Earlier = Option<(Record, Collected)>;

impl Mounts<'_> {
    /// The directory itself is ours: a sandbox cannot replace a mount point. A copy's are thrown away.
    pub(super) fn may_have_outputs(&self) -> bool {
        !matches!(self.session.place, Place::Copy { .. })
            && fs::read_dir(self.dir.join("outputs")).is_ok_and(|mut entries| entries.next().is_some())
    }

    pub(super) async fn collect_outputs(&mut self, hand: &Hand) -> io::Result<()> {
        if !self.may_have_outputs() {
            return Ok(());
        }
        let parent = Some(self.session.id.to_string());
        let records =
            self.services.store.records(RecordQuery { kind: COLLECTED, parent, ..RecordQuery::default() });
        let mut known = HashMap::new();
        for record in records.await? {
            let collected: Collected = record.parse()?;
            let exact = collected.source.as_ref().and_then(|source| source.exact.clone());
            known.insert((collected.path.clone(), exact), (record, collected));
        }
        let mut count = known.len();
        let mut total = known.values().map(|(_, it)| it.stamp.size).sum::<u64>();
        let mut spare = spare_bytes(&self.dir);
        let mut changed = Vec::new();
        let listing = hand.list(OUTPUTS).await?;
        if listing.is_cut {
            let most = listing.files.len();
            self.complain(format!(
                "{OUTPUTS} has over {most} files, so those deepest in it were not collected"
            ));
        }
        for file in listing.files {
            let earlier = known.remove(&(file.path.clone(), file.exact.clone()));
            let ctime = earlier.as_ref().and_then(|(_, collected)| Some(collected.source.as_ref()?.ctime));
            let before = earlier.as_ref().map(|(_, collected)| collected.stamp);
            let new_count = count + usize::from(before.is_none());
            let new_total = (total - before.map_or(0, |before| before.size)).saturating_add(file.size);
            let limit = match () {
                () if before == Some(Stamp::from(&file)) && ctime == Some(file.ctime) => continue,
                () if file.size > files::MAX_BYTES => format!("{} MiB a file", files::MAX_BYTES >> 20),
                () if new_count > MAX_FILES => format!("{MAX_FILES} files a session"),
                () if new_total > MAX_TOTAL_BYTES => format!("{} GiB a session", MAX_TOTAL_BYTES >> 30),
                () if file.size > spare => "the room on the server's disk, which is almost full".into(),
                () => {
                    spare -= file.size;
                    count = new_count;
                    total = new_total;
                    changed.push((file, earlier));
                    continue;
                }
            };
            self.complain(format!("the output {:?} was not collected: the limit is {limit}", file.path));
        }
        let copies =
            Vec::from_iter(changed.into_iter().map(|(file, earlier)| self.copy_out(hand, file, earlier)));
        let outcomes: Vec<_> = stream::iter(copies).buffered(AT_ONCE).collect().await;
        for error in outcomes.into_iter().filter_map(Result::err) {
            self.complain(format!("an output was not collected: {error}"));
        }
        Ok(())
    }

    async fn copy_out(&self, hand: &Hand, found: FileInfo, earlier: Earlier) -> Result<()> {
        let store = &self.services.store;
        let session = self.session.id;
        let id = FileId::random();
        let mut hasher = blake3::Hasher::new();
        let content = hand.read_file(Path::new(OUTPUTS).join(found.exact_path()));
        let content = InspectReader::new(content, |bytes| _ = hasher.update(bytes));
        let blob = self.services.blobs.put(content, files::MAX_BYTES).await?;
        let hash = hasher.finalize().to_string();
        let stamp = Stamp::from(&found);
        let unchanged = earlier.as_ref().filter(|(_, old)| {
            old.stamp == stamp && old.source.as_ref().is_none_or(|source| source.hash == hash)
        });
        let source = Some(Source { exact: found.exact, ctime: found.ctime, hash });
        if let Some((record, old)) = unchanged {
            self.services.blobs.remove(blob.id).await?;
            let checked =
                record.clone().with_body(&Collected { path: found.path, stamp, file: old.file, source });
            // Going back to an earlier moment asks when the content last changed.
            return store
                .commit(vec![Write::Replace(Record { updated_at: record.updated_at, ..checked })])
                .await;
        }
        let file = File { session: Some(session), is_output: true, ..File::new(found.path.clone(), blob) };
        let collected = Collected { path: found.path, stamp, file: id, source };
        let mut writes = vec![Write::Insert(Record::new(FILE, id, &file).under(session))];
        match earlier {
            None => writes.push(Write::Insert(
                Record::new(COLLECTED, format!("{id}/output"), &collected).under(session),
            )),
            Some((record, old)) => {
                let replaced = store.record(FILE, &old.file.to_string()).await?;
                writes.extend(replaced.map(|old| Write::Remove { kind: FILE, id: old.id }));
                writes.push(Write::Replace(record.with_body(&collected)));
            }
        }
        self.services.blobs.or_discard([blob], store.commit(writes).await).await
    }
}
