//! Erases the snapshots that no log names any more, and old ones when the store is over its budget.
//!
//! A record under each session says what its snapshots are worth, so a log is read again only when it has grown,
//! and a running session pays nothing.

use std::{collections::HashMap, time::Duration};

use futures::{TryStreamExt, stream::TryChunksError};
use reinsman_protocol::{EventId, Place, SessionId, Timestamp};
use reinsman_snapshot::{SnapshotId, Worth};
use reinsman_store::{DELETED_SESSION, Kind, Record, RecordQuery, SessionQuery, StoredSession, Write};
use serde::{Deserialize, Serialize};

use crate::{LateFiles, Result, SnapshotStore, Timeline, off_thread, roots};

pub(crate) const NAMED: Kind = "named_snapshots";
/// A note that a collection may find something.
const LOOSE: Kind = "loose_snapshots";

/// How long a snapshot may wait for the log that will name it.
const GRACE: Duration = Duration::from_secs(3600);

/// How long the last work in someone's directory can be undone, whatever the budget.
const UNDO_KEPT_FOR: Duration = Duration::from_secs(3600);

const SESSIONS_AT_ONCE: usize = 256;

#[derive(Serialize, Deserialize)]
struct Named {
    /// How much of the log has been read.
    length: u64,
    keeps_undo: bool,
    worths: Vec<(String, Worth)>,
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
        self.erase_and_thin().await?;
        // The collection that the newest note brings about will do for the earlier ones too.
        let newest = notes.pop_if(|note| !is_old(note)).filter(|note| note.revision == 0).map(Write::Replace);
        let done = notes.into_iter().map(|note| Write::Remove { kind: LOOSE, id: note.id }).chain(newest);
        // Another process may be collecting, or the disk full. A note that stays only costs another look.
        store.commit(done.collect()).await.ok();
        Ok(())
    }

    /// Call it after a snapshot. Whoever takes the store over its budget waits until it is within again.
    pub async fn keep_within_budget(&self) {
        if self.local.needs_thinning()
            && let Err(error) = self.erase_and_thin().await
        {
            tracing::warn!("old snapshots were not erased: {error}");
        }
    }

    pub(crate) async fn erase_and_thin(&self) -> Result<()> {
        /// How long a node keeps its own copy of a snapshot that it has not used.
        const COPY_KEPT_FOR: Duration = Duration::from_secs(24 * 3600);
        let (wanted, grace) = if self.is_shared {
            (HashMap::new(), COPY_KEPT_FOR)
        } else {
            (self.named_snapshots().await?, GRACE)
        };
        let snapshots = self.local.clone();
        off_thread(move || Ok(snapshots.collect(wanted, grace)?)).await
    }

    /// Oldest first, so that a fork that is made meanwhile is seen even if its parent is deleted.
    async fn named_snapshots(&self) -> Result<HashMap<SnapshotId, Worth>> {
        let mut all = HashMap::new();
        let query =
            SessionQuery { include_archived: true, include_directories: true, ..SessionQuery::default() };
        let mut pages = self.store.walk_sessions(query).try_chunks(SESSIONS_AT_ONCE);
        while let Some(sessions) = pages.try_next().await.map_err(|TryChunksError(_, error)| error)? {
            let ids = sessions.iter().map(|stored| stored.session.id.to_string()).collect();
            let records = self.store.records_by_id(NAMED, ids).await?;
            let mut records = HashMap::<_, _>::from_iter(records.into_iter().map(|it| (it.id.clone(), it)));
            let mut writes = Vec::new();
            for stored in &sessions {
                let (named, write) =
                    self.named_by(stored, records.remove(&stored.session.id.to_string())).await?;
                writes.extend(write);
                for (id, worth) in
                    named.worths.iter().filter_map(|(id, worth)| Some((id.parse().ok()?, *worth)))
                {
                    all.entry(id).and_modify(|known| *known = worth.max(*known)).or_insert(worth);
                }
            }
            // They only save time, and the disk may be full.
            if !writes.is_empty() {
                self.store.commit(writes).await.ok();
            }
        }
        Ok(all)
    }

    /// With it comes the write that brings the session's `record` up to date, if that is needed.
    async fn named_by(
        &self,
        stored: &StoredSession,
        record: Option<Record>,
    ) -> Result<(Named, Option<Write>)> {
        let id = stored.session.id;
        let is_users = matches!(stored.session.place, Place::Directory(_));
        let keeps_undo = is_users && Timestamp::now().since(stored.updated_at) < UNDO_KEPT_FOR;
        // A damaged record is made again.
        let named = record.as_ref().and_then(|record| record.parse::<Named>().ok());
        if let Some(named) =
            named.filter(|named| (named.length, named.keeps_undo) == (stored.length, keeps_undo))
        {
            return Ok((named, None));
        }
        let mut worths = Timeline::of(&*self.store, id).await?.worths(!is_users, keeps_undo);
        if let Some(late) = LateFiles::of(&*self.store, id).await? {
            worths.extend(roots(&late.files)?.into_iter().map(|(_, id)| (id, Worth::Needed)));
        }
        let worths = worths.iter().map(|(id, worth)| (id.to_string(), *worth)).collect();
        let named = Named { length: stored.length, keeps_undo, worths };
        let write = match record {
            Some(record) => Write::Replace(record.with_body(&named)),
            None => Write::Insert(Record::new(NAMED, id, &named).under(id)),
        };
        Ok((named, Some(write)))
    }
}
