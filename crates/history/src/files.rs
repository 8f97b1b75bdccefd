//! Which files a session has at an event.

use reinsman_harness::Harness;
use reinsman_protocol::{Entry, Event, EventId, Files};
use reinsman_runtime::SessionHandle;
use reinsman_store::{self as store, Damage};

use crate::{HistoryError, Result, entry};

/// The files of a snapshot, or why it could not be taken.
type Taken = Result<Files, String>;

/// The snapshots of a session's files as of `event`; `None` if it has never had a sandbox.
pub async fn files_at(session: &SessionHandle, event: EventId) -> Result<Option<Files>> {
    files_at_or_now(session, Some(event)).await
}

pub(crate) async fn files_at_or_now(
    session: &SessionHandle,
    event: Option<EventId>,
) -> Result<Option<Files>> {
    let length = match event {
        Some(event) => entry(session, event).await?.position + 1,
        None => u64::MAX,
    };
    files_as_of(session, &session.fold(length).await?).await
}

pub(crate) async fn files_as_of(session: &SessionHandle, then: &Harness) -> Result<Option<Files>> {
    if !then.session().agent.harness.snapshots {
        return Err(HistoryError::SnapshotsOff);
    }
    if then.session().self_hosted.is_some() {
        return Err(HistoryError::unavailable("a worker has them; leave the files out"));
    }
    let mut taken = logged_files(session, then).await?;
    if taken.is_none() && then.snapshot_due().is_some() {
        // It is still being taken, or its brain died. No call changes files before it is logged, so unless it
        // is logged by the time that we have our own, ours is right.
        let present = session.sessions().effects().snapshot(then.session()).await;
        let present = present.map_err(|error| error.to_string());
        taken = logged_files(session, then).await?.or(Some(present));
    }
    taken.transpose().map_err(HistoryError::Files)
}

/// A snapshot is logged some time after the position that it covers, so the whole log is read.
async fn logged_files(session: &SessionHandle, then: &Harness) -> Result<Option<Taken>> {
    let undone = then.undone();
    let since = then.snapshot_due().unwrap_or(0);
    let mut latest = None::<(u64, Taken)>;
    let mut next = None::<Taken>;
    let consider = |entry: Entry| {
        let (covers, files) = match entry.event {
            Event::SnapshotTaken { covers, files } => (covers, files),
            Event::Rewound(rewind) if let Some(files) = rewind.files.clone() => (entry.position, Ok(files)),
            _ => return,
        };
        if covers >= then.length() {
            // The first snapshot of all is taken before any call changes anything.
            next.get_or_insert(files);
        } else if !undone.contains(covers) && covers >= latest.as_ref().map_or(since, |(at, _)| *at) {
            latest = Some((covers, files));
        }
    };
    let damaged = session.store().scan_past_damage(session.id(), 0..u64::MAX, consider).await?;
    // The one that is wanted may be in a row that cannot be read.
    if let (None, Some(entry)) = (&latest, damaged.into_iter().next()) {
        return Err(store::Error::from(Damage::Entry(Box::new(entry))).into());
    }
    Ok(latest.map(|(_, files)| files).or(next))
}
