//! Taking a session back in place, by appending to its log.

use std::sync::Arc;

use reinsman_harness::Harness;
use reinsman_protocol::{Entry, EventId, Files, Refusal, Rewind, Status, Unrestored};
use reinsman_runtime::{LogWriter, SessionHandle};
use reinsman_store::{self as store, StoredSession, Write};

use crate::{Extent, HistoryError, Result, entry, latest_files, outside_effects, timeline::files_as_of};

#[derive(Clone)]
pub struct Rewound {
    /// The session as the rewind leaves it.
    pub stored: StoredSession,
    /// Rewinding to this event undoes the rewind.
    pub undo: EventId,
    /// The files as they were found, and as they are now.
    pub files: Option<(Files, Files)>,
    pub not_restored: Vec<Unrestored>,
    pub outside_effects: Vec<String>,
}

/// Takes an idle served session back to `event`. Its files are snapshotted first, so that this can be undone.
pub async fn rewind(session: &SessionHandle, event: EventId, extent: Extent) -> Result<Rewound> {
    rewind_with(session, event, extent, |_| async { Ok(Vec::new()) }).await
}

/// The same, in one transaction with the writes that `more` gives for it. The files are put back only after that,
/// so `more` is not told which could not be.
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
    match session.stored().await.map_err(HistoryError::from)?.status {
        Status::Terminated => return Err(refused(Refusal::Terminated).into()),
        Status::Running | Status::Rescheduling => return Err(refused(Refusal::Running).into()),
        _ => {}
    }
    let handle = session.clone();
    let rewound = session.command(move |writer| async move {
        // Whoever queues an input while the lease is ours leaves it to us.
        handle.wake();
        let (prepared, is_elsewhere) = prepare_served(&handle, to, extent).await?;
        let others = more(prepared.rewound.clone()).await?;
        let (mut harness, mut rewound) = prepared.commit(&writer, others).await?;
        // If this is passed over, fails or is cut short, the session does it when it next runs.
        if !is_elsewhere {
            match put_in_place(&handle, &writer, &mut harness, true).await {
                Err(HistoryError::Files(why)) => {
                    tracing::warn!("the files of {} are not restored yet: {why}", handle.id())
                }
                unrestored => rewound.not_restored = unrestored?,
            }
        }
        check_restored(&rewound.not_restored, rewound.undo)?;
        Ok(rewound)
    });
    rewound.await.map_err(HistoryError::from)?
}

/// With it comes whether the session's files are on another node.
async fn prepare_served(handle: &SessionHandle, to: u64, extent: Extent) -> Result<(PreparedRewind, bool)> {
    let effects = handle.sessions().effects();
    let then = handle.fold(to + 1).await?;
    let head = handle.fold(u64::MAX).await?;
    let session = head.session();
    if head.is_running() {
        return Err(refused(Refusal::Running));
    }
    let wanted = match extent {
        Extent::Everything => files_as_of(handle, &then).await?.files()?,
        Extent::Conversation => None,
    };
    if let Some(wanted) = &wanted {
        effects.check_kept(wanted).await.map_err(HistoryError::unavailable)?;
    }
    // No process may go on writing, and a shell's state would be that of the undone future.
    effects.retire(session.id).await;
    let is_elsewhere = effects.node().is_some_and(|node| head.summary().home.as_deref() != Some(node.id()));
    let has_snapshots = session.agent.harness.snapshots && session.self_hosted.is_none();
    let pending = head.files_to_restore().map(|(files, _)| files.clone());
    let is_in_place = wanted.is_none() && pending.is_none();
    let found = match pending {
        Some(files) => Some(files),
        None if !has_snapshots => None,
        None if is_elsewhere => latest_files(handle.store(), session.id).await?.map(|(files, _)| files),
        None if wanted.is_some() => Some(effects.snapshot(session).await.map_err(HistoryError::Unsaved)?),
        // They stay as they are, which later moments should know.
        None if extent == Extent::Conversation => effects.snapshot(session).await.ok(),
        None => None,
    };
    if let Some(found) = &found {
        effects.share(session.id, found, wanted.as_ref()).await?;
    }
    let step =
        Step { files: wanted.or(found.clone()), found, by_others: None, is_partial: false, is_in_place };
    Ok((PreparedRewind::new(handle, head, then, step).await?, is_elsewhere))
}

/// What a rewind does to the files.
pub(crate) struct Step {
    pub found: Option<Files>,
    /// The found ones without the work of a process that was killed.
    pub by_others: Option<Files>,
    pub files: Option<Files>,
    /// Whether only what differs between the two may be touched.
    pub is_partial: bool,
    pub is_in_place: bool,
}

/// A rewind that has yet to be committed.
pub(crate) struct PreparedRewind {
    entries: Vec<Arc<Entry>>,
    /// It has folded those.
    harness: Harness,
    pub rewound: Rewound,
}

impl PreparedRewind {
    /// From the whole log, which `head` has folded, to what `then` has.
    pub(crate) async fn new(
        handle: &SessionHandle,
        mut head: Harness,
        mut then: Harness,
        step: Step,
    ) -> Result<Self> {
        let Step { found, by_others, files, is_partial, is_in_place } = step;
        let now = handle.sessions().effects().now();
        let to = then.length() - 1;
        let outside_effects = outside_effects(handle, to).await?;
        let mut entries = head.wind_up(found.clone(), by_others, now);
        let undo = entries.last().expect("winding up logs something").id;
        handle.store().scan(handle.id(), to + 1..u64::MAX, |entry| then.skip(&entry)).await?;
        entries.iter().for_each(|entry| then.skip(entry));
        let rewind = Rewind {
            to,
            files: files.clone(),
            found: found.clone().filter(|_| is_partial),
            spend: head.summary().spend,
            outside_effects: outside_effects.clone(),
        };
        entries.extend(then.rewind(rewind, head.session(), now));
        if is_in_place {
            entries.extend(then.restored(now));
        }
        let before = handle.stored().await?;
        let updated_at = before.updated_at.max(now);
        let mut stored =
            StoredSession { summary: then.summary(), length: then.length(), updated_at, ..before };
        entries.iter().for_each(|entry| stored.headline.read(&entry.event));
        let rewound =
            Rewound { stored, undo, files: found.zip(files), not_restored: Vec::new(), outside_effects };
        Ok(Self { entries, harness: then, rewound })
    }

    pub(crate) async fn commit(self, writer: &LogWriter, others: Vec<Write>) -> Result<(Harness, Rewound)> {
        writer.append(self.entries, &self.harness, others).await?;
        Ok((self.harness, self.rewound))
    }
}

/// Restores the files that the last rewind asks for, unless that has been done.
pub(crate) async fn put_in_place(
    handle: &SessionHandle,
    writer: &LogWriter,
    harness: &mut Harness,
    is_last_try: bool,
) -> Result<Vec<Unrestored>> {
    let effects = handle.sessions().effects();
    let Some((files, found)) = harness.files_to_restore() else { return Ok(Vec::new()) };
    let unrestored =
        effects.restore(harness.session(), files, found).await.map_err(HistoryError::unavailable)?;
    if is_last_try || !unrestored.iter().any(|it| it.is_failure) {
        writer.append(harness.restored(effects.now()), harness, Vec::new()).await?;
    }
    Ok(unrestored)
}

pub(crate) fn check_restored(unrestored: &[Unrestored], undo: EventId) -> Result<()> {
    let failures = Vec::from_iter(unrestored.iter().filter(|it| it.is_failure).cloned());
    Unrestored::summary(&failures).map_or(Ok(()), |why| Err(HistoryError::HalfRestored { why, undo }))
}

pub(crate) fn refused(refusal: Refusal) -> HistoryError {
    store::Error::from(refusal).into()
}
