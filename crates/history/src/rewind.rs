//! Taking a session back in place, by appending to its log.

use std::{path::PathBuf, sync::Arc};

use reinsman_harness::Harness;
use reinsman_protocol::{Entry, EventId, Files, Place, Refusal, Rewind, Status};
use reinsman_runtime::{LogWriter, SessionHandle};
use reinsman_store::{self as store, StoredSession, Write};

use crate::{Extent, HistoryError, Result, entry, files::files_as_of, outside_effects};

#[derive(Clone)]
pub struct Rewound {
    /// The session as the rewind leaves it.
    pub stored: StoredSession,
    /// Rewinding to this event undoes the rewind.
    pub undo: EventId,
    /// The files as they were found, and as they are now.
    pub files: Option<(Files, Files)>,
    /// Where something that snapshots leave out stood in the way and was kept, or is gone.
    pub not_restored: Vec<PathBuf>,
    pub outside_effects: Vec<String>,
}

/// Takes an idle session back to `event`. Its files are snapshotted first, so that this can be undone.
pub async fn rewind(session: &SessionHandle, event: EventId, extent: Extent) -> Result<Rewound> {
    rewind_with(session, event, extent, |_| async { Ok(Vec::new()) }).await
}

/// The same, in one transaction with the writes that `more` gives for it. A served session's files are put back
/// only after that, so `more` is not told which could not be.
pub async fn rewind_with<E, More>(
    session: &SessionHandle,
    event: EventId,
    extent: Extent,
    more: impl FnOnce(Rewound) -> More + Send + 'static,
) -> Result<Rewound, E>
where
    E: From<HistoryError> + Send + 'static,
    More: Future<Output = Result<Vec<Write>, E>> + Send,
{
    let to = entry(session, event).await?.position;
    let stored = session.stored().await.map_err(HistoryError::from)?;
    let is_served = matches!(stored.session.place, Place::Environment(_));
    match stored.status {
        Status::Terminated => return Err(refused(Refusal::Terminated).into()),
        // A session in a directory that was cut off stays "running" until someone resumes it.
        Status::Running | Status::Rescheduling if is_served => return Err(refused(Refusal::Running).into()),
        _ => {}
    }
    let handle = session.clone();
    let rewound = session.command(move |writer| async move {
        if is_served {
            // Whoever queues an input while the lease is ours leaves it to us.
            handle.wake();
        }
        let plan = Plan::make(&handle, &writer, to, extent).await?;
        let others = more(plan.rewound.clone()).await?;
        Ok(plan.commit(&handle, &writer, others).await?)
    });
    rewound.await.map_err(HistoryError::from)?
}

/// A rewind that has yet to be committed.
struct Plan {
    entries: Vec<Arc<Entry>>,
    /// It has folded those.
    harness: Harness,
    rewound: Rewound,
    /// Whether the session's files are on another node.
    is_elsewhere: bool,
}

impl Plan {
    async fn make(handle: &SessionHandle, writer: &LogWriter, to: u64, extent: Extent) -> Result<Self> {
        let effects = handle.sessions().effects();
        let mut then = handle.fold(to + 1).await?;
        let mut head = handle.fold(u64::MAX).await?;
        let session = head.session().clone();
        let is_users = matches!(session.place, Place::Directory(_));
        if !is_users && head.is_running() {
            return Err(refused(Refusal::Running));
        }
        let wanted = match extent {
            Extent::Everything => files_as_of(handle, &then).await?,
            Extent::Conversation => None,
        };
        let outside_effects = outside_effects(handle, to).await?;
        // No process may go on writing, and a shell's state would be that of the undone future.
        effects.retire(session.id).await;
        let is_elsewhere =
            effects.node().is_some_and(|node| head.summary().home.as_deref() != Some(node.id()));
        // An earlier rewind's files may have yet to be put in place.
        let pending = head.files_to_restore().filter(|_| !is_users).cloned();
        let found = match &pending {
            Some(files) => Some(files.clone()),
            None => present_files(handle, &head, is_elsewhere, extent, wanted.is_some()).await?,
        };
        if let Some(found) = &found {
            effects.share(session.id, found, wanted.as_ref()).await?;
        }
        let files = wanted.clone().or(found.clone());
        let now = effects.now();
        let mut entries = head.wind_up(found.clone(), now);
        let undo = entries.last().expect("winding up ends with a status").id;
        let mut not_restored = Vec::new();
        if is_users {
            // Someone's directory changes now or never, and only once the way back is on disk.
            entries.extend(head.restored(now));
            writer.append(std::mem::take(&mut entries), &head, Vec::new()).await?;
            if let Some(files) = &wanted {
                let restored = effects.restore(&session, files).await;
                not_restored =
                    restored.map_err(|why| HistoryError::HalfRestored { why: why.to_string(), undo })?;
            }
        }
        handle.store().scan(session.id, to + 1..u64::MAX, |entry| then.skip(&entry)).await?;
        entries.iter().for_each(|entry| then.skip(entry));
        let spend = head.summary().spend;
        let rewind = Rewind { to, files: files.clone(), spend, outside_effects: outside_effects.clone() };
        entries.extend(then.rewind(rewind, &session, now));
        if is_users || (wanted.is_none() && pending.is_none()) {
            entries.extend(then.restored(now));
        }
        let before = handle.stored().await?;
        let updated_at = before.updated_at.max(now);
        let stored = StoredSession { summary: then.summary(), length: then.length(), updated_at, ..before };
        let rewound = Rewound { stored, undo, files: found.zip(files), not_restored, outside_effects };
        Ok(Self { entries, harness: then, rewound, is_elsewhere })
    }

    async fn commit(self, handle: &SessionHandle, writer: &LogWriter, others: Vec<Write>) -> Result<Rewound> {
        let Self { entries, mut harness, mut rewound, is_elsewhere } = self;
        writer.append(entries, &harness, others).await?;
        let effects = handle.sessions().effects();
        // If this is passed over, fails or is cut short, the session does it when it next runs.
        if let Some(files) = harness.files_to_restore().filter(|_| !is_elsewhere) {
            match effects.restore(harness.session(), files).await {
                Ok(blocked) => {
                    writer.append(harness.restored(effects.now()), &harness, Vec::new()).await?;
                    rewound.not_restored.extend(blocked);
                }
                Err(why) => tracing::warn!("the files of {} are not restored yet: {why}", handle.id()),
            }
        }
        Ok(rewound)
    }
}

/// The files as they are before the rewind. They must be saved if they are `to_be_replaced`.
async fn present_files(
    handle: &SessionHandle,
    head: &Harness,
    is_elsewhere: bool,
    extent: Extent,
    to_be_replaced: bool,
) -> Result<Option<Files>> {
    let session = head.session();
    let effects = handle.sessions().effects();
    let has_snapshots = session.agent.harness.snapshots && session.self_hosted.is_none();
    if is_elsewhere && has_snapshots {
        // Its own node saved them before it went idle.
        files_as_of(handle, head).await
    } else if to_be_replaced {
        effects.snapshot(session).await.map(Some).map_err(HistoryError::Unsaved)
    } else if extent == Extent::Conversation && has_snapshots {
        // They stay as they are, which later moments should know.
        Ok(effects.snapshot(session).await.ok())
    } else {
        Ok(None)
    }
}

fn refused(refusal: Refusal) -> HistoryError {
    store::Error::from(refusal).into()
}
