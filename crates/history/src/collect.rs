//! Erases the snapshots that no log names any more.
//!
//! A record under each session lists the snapshots of its log so far, so each entry is read once, however
//! many collections there are, and a running session pays nothing.

use std::{collections::BTreeSet, time::Duration};

use reinsman_protocol::{Entry, EventId, SessionId, Timestamp};
use reinsman_snapshot::SnapshotId;
use reinsman_store::{
    self as store, DELETED_SESSION, Kind, Page, Record, RecordQuery, SessionQuery, StoredSession, Write,
};
use serde::{Deserialize, Serialize};

use crate::{HistoryError, Result, SnapshotStore, named_files, off_thread};

const NAMED: Kind = "named_snapshots";
/// A note that a collection may find something.
const LOOSE: Kind = "loose_snapshots";

/// How long a snapshot may wait for the log that will name it.
const GRACE: Duration = Duration::from_secs(3600);

#[derive(Default, Serialize, Deserialize)]
struct Named {
    /// How much of the log has been read.
    length: u64,
    snapshots: BTreeSet<String>,
}

fn loose_note() -> Write {
    Write::Insert(Record::new(LOOSE, EventId::random(), &()))
}

impl SnapshotStore {
    pub async fn note_loose_snapshots(&self) {
        if let Err(error) = self.store.commit(vec![loose_note()]).await {
            tracing::warn!("unused snapshots may be kept until the next deletion: {error}");
        }
    }

    /// The sessions whose deletion a crash or a failing disk cut short.
    pub async fn unfinished_deletions(&self) -> Result<Vec<SessionId>> {
        let notes =
            self.store.records(RecordQuery { kind: DELETED_SESSION, ..RecordQuery::default() }).await?;
        Ok(notes.iter().flat_map(|note| note.id.parse()).collect())
    }

    /// Notes that nothing is left of a deleted session but its snapshots.
    pub async fn finish_deletion(&self, session: SessionId) {
        let finished = Write::Remove { kind: DELETED_SESSION, id: session.to_string() };
        if self.store.commit(vec![finished, loose_note()]).await.is_err() {
            self.note_loose_snapshots().await;
        }
    }

    /// Collects once a session has been deleted, and again when what was too young then is old enough.
    pub async fn collect(&self) -> Result<()> {
        let store = &self.store;
        let now = Timestamp::now();
        let mut notes = store.records(RecordQuery { kind: LOOSE, ..RecordQuery::default() }).await?;
        let is_old = |note: &Record| now.since(note.created_at) > GRACE;
        if !notes.iter().any(|note| note.revision == 0 || is_old(note)) {
            return Ok(());
        }
        let named = self.named_snapshots().await?;
        let snapshots = self.local.clone();
        off_thread(move || {
            snapshots
                .collect(named.iter().flat_map(|id| id.parse()), GRACE)
                .map(drop)
                .map_err(HistoryError::unavailable)
        })
        .await?;
        // The collection that the newest note brings about will do for the earlier ones too.
        let newest = notes.pop_if(|note| !is_old(note)).filter(|note| note.revision == 0).map(Write::Replace);
        let done = notes.into_iter().map(|note| Write::Remove { kind: LOOSE, id: note.id }).chain(newest);
        unless_overtaken(store.commit(done.collect()).await)
    }

    /// Oldest first, so that a fork that is made meanwhile is seen even if its parent is deleted.
    async fn named_snapshots(&self) -> Result<BTreeSet<String>> {
        let mut all = BTreeSet::new();
        let mut after = None::<(Timestamp, _)>;
        loop {
            let page = Page { after, limit: 256, ..Page::default() };
            let query = SessionQuery {
                include_archived: true,
                include_directories: true,
                page,
                ..SessionQuery::default()
            };
            let sessions = self.store.sessions(query).await?;
            let Some(last) = sessions.last() else { return Ok(all) };
            after = Some((last.session.created_at, last.session.id));
            // Their writes share an fsync.
            for named in
                futures::future::join_all(Vec::from_iter(sessions.iter().map(|it| self.named_by(it)))).await
            {
                all.append(&mut named?);
            }
        }
    }

    async fn named_by(&self, stored: &StoredSession) -> Result<BTreeSet<String>> {
        let id = stored.session.id;
        let record = self.store.record(NAMED, &id.to_string()).await?;
        // A damaged record is made again.
        let mut named: Named = record.as_ref().and_then(|record| record.parse().ok()).unwrap_or_default();
        if named.length < stored.length {
            let note = |entry: Entry| {
                if let Some(files) = named_files(&entry).cloned() {
                    named.snapshots.extend([files.workspace].into_iter().chain(files.outputs));
                }
            };
            let damaged = self.store.scan_past_damage(id, named.length..stored.length, note).await?;
            // Whatever looks like a snapshot in a damaged row is kept, in case the row is mended.
            for remains in damaged.into_iter().filter_map(|entry| entry.remains) {
                let ids = remains.text.split('"').filter(|word| word.parse::<SnapshotId>().is_ok());
                named.snapshots.extend(ids.map(str::to_owned));
            }
            named.length = stored.length;
            let write = match record {
                Some(record) => Write::Replace(record.with_body(&named)),
                None => Write::Insert(Record::new(NAMED, id, &named).under(id)),
            };
            unless_overtaken(self.store.commit(vec![write]).await)?;
        }
        Ok(named.snapshots)
    }
}

/// Another process may be collecting, or deleting the session.
fn unless_overtaken(committed: store::Result<()>) -> Result<()> {
    match committed {
        Err(store::Error::NotFound | store::Error::Stale | store::Error::Duplicate(_)) => Ok(()),
        other => Ok(other?),
    }
}
