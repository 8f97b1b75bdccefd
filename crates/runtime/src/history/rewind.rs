//! Taking a session back in place, by appending to its log.

use std::{
    collections::HashMap,
    path::PathBuf,
    sync::{
        Mutex,
        atomic::{AtomicU64, Ordering},
    },
};

use reinsman_harness::Harness;
use reinsman_protocol::{EventId, Files, Place, Refusal, Rewind, SessionId, Status};
use reinsman_store::{self as store, Lease};
use tokio_util::sync::CancellationToken;

use super::{Extent, HistoryError, Result};
use crate::{
    Runtime,
    driver::{STAY_AWAKE, append},
    follow::Signal,
    lock,
};

pub struct Rewound {
    /// Rewinding to this event undoes the rewind.
    pub undo: EventId,
    /// The files as they were found, and as they are now.
    pub files: Option<(Files, Files)>,
    /// Where something that snapshots leave out stood in the way and was kept, or is gone.
    pub not_restored: Vec<PathBuf>,
    pub outside_effects: Vec<String>,
}

impl Runtime {
    /// Takes an idle session back to `event`. Its files are snapshotted first, so that this can be undone.
    pub async fn rewind(&self, id: SessionId, event: EventId) -> Result<Rewound> {
        self.rewind_only(id, event, Extent::Everything).await
    }

    pub async fn rewind_only(&self, id: SessionId, event: EventId, extent: Extent) -> Result<Rewound> {
        let position = self.position(id, event).await?;
        let underway = self.0.rewinds.begin(id).ok_or(HistoryError::InUse)?;
        let stored = self.0.store.session(id).await?.ok_or(store::Error::NotFound)?;
        // A session in a directory that was cut off stays "running" until someone resumes it.
        let is_served = matches!(stored.session.place, Place::Environment(_));
        match stored.status {
            Status::Terminated => return Err(store::Error::from(Refusal::Terminated).into()),
            Status::Idle => {}
            _ if !is_served && !self.is_awake(id) => {}
            _ => return Err(store::Error::from(Refusal::Running).into()),
        }
        let leased = async {
            let lease = self.lease(id, is_served).await?;
            let rewound = self.rewind_under(lease, position, extent).await;
            self.0.store.release(lease).await?;
            rewound
        };
        let rewound = leased.await;
        drop(underway);
        if is_served {
            // What the store reported as failed may have taken effect.
            if matches!(rewound, Err(HistoryError::Store(_))) {
                lock(&self.0.stray_leases).insert(id);
                self.0.hub.publish(id, || Signal::Length(u64::MAX));
            }
            self.wake(id);
        }
        rewound
    }

    /// Another process keeps the lease of an idle served session for a while. Each attempt to take it is news of
    /// the session, which starts that while again, so asking often would never succeed.
    async fn lease(&self, id: SessionId, waits: bool) -> Result<Lease> {
        let mut lease = self.0.store.acquire(id).await?;
        if lease.is_none() && waits {
            tokio::time::sleep(STAY_AWAKE + STAY_AWAKE / 2).await;
            lease = self.0.store.acquire(id).await?;
        }
        lease.ok_or(HistoryError::InUse)
    }

    async fn rewind_under(&self, lease: Lease, to: u64, extent: Extent) -> Result<Rewound> {
        let (shared, id) = (&*self.0, lease.session);
        let (mut then, mut head) = (shared.fold(id, to + 1).await?, shared.fold(id, u64::MAX).await?);
        let (session, effects) = (head.session().clone(), &shared.effects);
        let is_users = matches!(session.place, Place::Directory(_));
        if !is_users && head.summary().status != Status::Idle {
            return Err(store::Error::from(Refusal::Running).into());
        }
        let wanted = match extent {
            Extent::Everything => self.files_as_of(&then).await?,
            Extent::Conversation => None,
        };
        let outside_effects = self.outside_effects(id, to).await?;
        // No process may go on writing, and a shell's state would be that of the undone future.
        effects.retire(id).await;
        let unrestored = head.files_to_restore().filter(|_| !is_users).cloned();
        let has_snapshots = session.agent.harness.snapshots && session.self_hosted.is_none();
        let home = head.summary().home;
        let is_elsewhere = self.node().is_some_and(|node| home.as_deref() != Some(node.id()));
        let found = match (&unrestored, &wanted) {
            (Some(files), _) => Some(files.clone()),
            // Its own node saved them before it went idle, and restores them when it next runs.
            _ if is_elsewhere && has_snapshots => self.files_as_of(&head).await?,
            (None, Some(_)) => Some(effects.snapshot(&session).await.map_err(HistoryError::Unsaved)?),
            // They stay as they are, which later moments should know.
            (None, None) if extent == Extent::Conversation && has_snapshots => {
                effects.snapshot(&session).await.ok()
            }
            (None, None) => None,
        };
        self.share(id, found.as_ref(), wanted.as_ref()).await?;
        let (files, now) = (wanted.clone().or(found.clone()), effects.now());
        let mut entries = head.wind_up(found.clone(), now);
        let undo = entries.last().expect("winding up ends with a status").id;
        let mut not_restored = Vec::new();
        if is_users {
            // Someone's directory changes now or never, and only once the way back is on disk.
            entries.extend(head.restored(now));
            append(shared, lease, std::mem::take(&mut entries), &head).await?;
            if let Some(files) = &wanted {
                let restored = effects.restore(&session, files).await;
                not_restored = restored.map_err(|why| HistoryError::HalfRestored { why, undo })?;
            }
        }
        shared.store.scan(id, to + 1..u64::MAX, |entry| then.skip(&entry)).await?;
        entries.iter().for_each(|entry| then.skip(entry));
        let (spend, outside) = (head.summary().spend, outside_effects.clone());
        let rewind = Rewind { to, files: files.clone(), spend, outside_effects: outside };
        entries.extend(then.rewind(rewind, &session, now));
        if is_users || (wanted.is_none() && unrestored.is_none()) {
            entries.extend(then.restored(now));
        }
        append(shared, lease, entries, &then).await?;
        if !is_elsewhere {
            not_restored.extend(self.catch_up_files(lease, &mut then).await?);
        }
        Ok(Rewound { undo, files: found.zip(files), not_restored, outside_effects })
    }

    /// If this fails or is cut short, the session does it when it next runs.
    async fn catch_up_files(&self, lease: Lease, harness: &mut Harness) -> Result<Vec<PathBuf>> {
        let (effects, Some(files)) = (&self.0.effects, harness.files_to_restore()) else {
            return Ok(Vec::new());
        };
        match effects.restore(harness.session(), files).await {
            Ok(blocked) => {
                append(&self.0, lease, harness.restored(effects.now()), harness).await?;
                Ok(blocked)
            }
            Err(why) => {
                tracing::warn!("the files of {} are not restored yet: {why}", lease.session);
                Ok(Vec::new())
            }
        }
    }
}

/// The rewinds under way in this process. A lease keeps out only other processes.
#[derive(Default)]
pub(crate) struct Rewinds {
    underway: Mutex<HashMap<SessionId, CancellationToken>>,
    begun: AtomicU64,
}

struct Underway<'a>(&'a Rewinds, SessionId);

impl Rewinds {
    /// Waits until the session is not being rewound.
    pub(crate) async fn wait(&self, session: SessionId) {
        let ended = lock(&self.underway).get(&session).cloned();
        if let Some(ended) = ended {
            ended.cancelled().await;
        }
    }

    /// Of any session. While it stays the same, what a driver has folded still holds.
    pub(crate) fn begun(&self) -> u64 {
        self.begun.load(Ordering::SeqCst)
    }

    fn begin(&self, session: SessionId) -> Option<Underway<'_>> {
        self.begun.fetch_add(1, Ordering::SeqCst);
        let mut all = lock(&self.underway);
        (!all.contains_key(&session)).then(|| {
            all.insert(session, CancellationToken::new());
            Underway(self, session)
        })
    }
}

impl Drop for Underway<'_> {
    fn drop(&mut self) {
        lock(&self.0.underway).remove(&self.1).inspect(|ended| ended.cancel());
    }
}
