//! Makes a session's listed outputs those of an earlier moment, of its own or of its parent's.

use std::collections::HashSet;

use reinsman_history::{HistoryError, Result, off_thread, read};
use reinsman_protocol::{FileId, Files, SessionId, Timestamp};
use reinsman_resources::files::{self, FILE, File};
use reinsman_sandbox::FileInfo;
use reinsman_snapshot::{Content, Entry, SnapshotId};
use reinsman_store::{Record, RecordQuery, Write};
use tokio_util::io::StreamReader;

use super::{COLLECTED, Collected, MAX_FILES, Stamp};
use crate::{Records, Services};

impl Records {
    /// What has not changed since `then` is kept or linked. The rest comes from the snapshot of that moment.
    pub async fn add_outputs(
        &mut self,
        services: &Services,
        (from, to): (SessionId, SessionId),
        then: Timestamp,
        files: Option<&Files>,
    ) -> Result<()> {
        let mut unchanged = HashSet::new();
        let query = RecordQuery { kind: COLLECTED, parent: Some(from.to_string()), ..RecordQuery::default() };
        for record in services.store.records(query).await? {
            let collected: Collected = record.parse()?;
            let is_unchanged = record.updated_at <= then;
            unchanged.extend(is_unchanged.then(|| collected.path.clone()));
            if is_unchanged && from != to {
                let file = self.copy_file(services, collected.file, to).await?;
                self.note(to, Collected { file: file.unwrap_or_else(FileId::random), ..collected });
            } else if !is_unchanged && from == to {
                let file = services.store.record(FILE, &collected.file.to_string()).await?;
                let later = file.into_iter().chain([record]);
                self.writes.extend(later.map(|Record { kind, id, .. }| Write::Remove { kind, id }));
            }
        }
        let Some((files, id)) = files.and_then(|files| Some((files, files.outputs.as_ref()?))) else {
            return Ok(());
        };
        let id: SnapshotId = id.parse().map_err(HistoryError::unavailable)?;
        let snapshots = services.snapshot_store().holding([files]).await?;
        let listing = snapshots.clone();
        let entries = off_thread(move || Ok(listing.leaves(id)?)).await?;
        let fits =
            |entry: &Entry| matches!(entry.content, Content::File(_)) && entry.size() <= files::MAX_BYTES;
        let regular = entries.iter().filter(|(_, entry)| fits(entry));
        let named = regular.map(|(exact, _)| (FileInfo::shown(exact), exact));
        let changed = named.filter(|(path, _)| !unchanged.contains(path));
        for (path, exact) in Vec::from_iter(changed.take(MAX_FILES.saturating_sub(unchanged.len()))) {
            let Some(pieces) = read(snapshots.clone(), id, exact.clone()).await? else { continue };
            let blob = services.blobs.put(StreamReader::new(pieces), files::MAX_BYTES).await?;
            let file = self.add_file(File { is_output: true, ..File::new(path.clone(), blob) }, to);
            self.note(to, Collected { path, stamp: Stamp { size: blob.size, mtime: 0 }, file, source: None });
        }
        Ok(())
    }

    fn note(&mut self, session: SessionId, collected: Collected) {
        let record = Record::new(COLLECTED, format!("{}/output", collected.file), &collected);
        self.writes.push(Write::Insert(record.under(session)));
    }
}
