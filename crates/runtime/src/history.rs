//! Going back to any event, with the history and the files of that moment.

use std::sync::Arc;

use reinsman_harness::Harness;
use reinsman_protocol::{
    Entry, Event, EventId, Files, Place, Refusal, Rewind, Session, SessionId, Status, Undone,
};
use reinsman_store::{self as store, Lease, Write};

use crate::{Runtime, driver::append};

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error("the session has no event {0}")]
    NoSuchEvent(EventId),
    #[error("another process is working on the session")]
    InUse,
    #[error("sandbox: the files of that moment are not available: {0}")]
    Files(String),
    #[error(transparent)]
    Store(#[from] store::Error),
}

type Result<T> = std::result::Result<T, HistoryError>;

/// A fork that exists once its `write` is committed.
#[must_use]
pub struct Fork {
    pub session: Session,
    pub write: Write,
    /// What it has yet to put in its workspace, which it does by itself when it first runs.
    pub files: Option<Files>,
    /// What the parent did outside its sandbox after that moment.
    pub outside_effects: Vec<String>,
}

pub struct Rewound {
    /// Rewinding to this event undoes the rewind.
    pub undo: EventId,
    pub outside_effects: Vec<String>,
}

impl Runtime {
    /// A new session with this one's history as of `event`. `amend` may change its definition, such as its place.
    pub async fn fork(
        &self,
        parent: SessionId,
        event: EventId,
        amend: impl FnOnce(&mut Session),
    ) -> Result<Fork> {
        let position = self.position(parent, event).await?;
        let then = self.0.fold(parent, position + 1).await?;
        let (files, outside_effects) =
            (self.files_as_of(&then).await?, self.outside_effects(parent, position).await?);
        let mut entries = Vec::new();
        self.0.scan(parent, 0..position + 1, |entry| entries.push(entry)).await?;
        let mut session = Session {
            id: SessionId::random(),
            created_at: self.0.effects.now(),
            ..(**then.session()).clone()
        };
        amend(&mut session);
        let write = self.adopt(&session, entries, files.clone())?;
        Ok(Fork { session, write, files, outside_effects })
    }

    /// The write that makes `session` from another's log, at rest: whatever was under way at its end is closed.
    pub fn adopt(&self, session: &Session, mut entries: Vec<Entry>, files: Option<Files>) -> Result<Write> {
        let origin = entries.first().ok_or(store::Error::NotFound)?.thread_id;
        entries.iter_mut().for_each(|entry| entry.move_thread(origin, session.id.primary_thread()));
        entries[0].event = Event::SessionCreated { session: Box::new(session.clone()) };
        let effects = &self.0.effects;
        let mut harness =
            Harness::new(&entries[0], effects.clone(), effects.seed()).expect("it was just written");
        let rewinds = Vec::from_iter(entries.iter().filter_map(Entry::as_rewind));
        let undone = Undone::as_of(u64::MAX, &rewinds);
        for entry in &entries[1..] {
            if undone.contains(entry.position) { harness.skip(entry) } else { harness.replay(entry) }
        }
        let (to, spend) = (harness.length() - 1, harness.summary().spend);
        let closing =
            harness.rewind(Rewind { to, files, spend, outside_effects: Vec::new() }, session, effects.now());
        let entries = entries.into_iter().skip(1).map(Arc::new).chain(closing).collect();
        Ok(Write::CopySession { session: Box::new(session.clone()), entries, summary: harness.summary() })
    }

    /// Takes an idle session back to `event`. Its files are snapshotted first, so that this can be undone.
    pub async fn rewind(&self, id: SessionId, event: EventId) -> Result<Rewound> {
        let position = self.position(id, event).await?;
        let stored = self.0.store.session(id).await?.ok_or(store::Error::NotFound)?;
        // A session in a directory that was cut off stays "running" until someone resumes it.
        let is_served = matches!(stored.session.place, Place::Environment(_));
        match stored.status {
            Status::Terminated => return Err(store::Error::from(Refusal::Terminated).into()),
            Status::Idle => {}
            _ if !is_served && !self.is_awake(id) => {}
            _ => return Err(store::Error::from(Refusal::Running).into()),
        }
        let lease = self.0.store.acquire(id).await?.ok_or(HistoryError::InUse)?;
        let rewound = self.rewind_under(lease, position).await;
        self.0.store.release(lease).await?;
        if is_served {
            self.wake(id);
        }
        rewound
    }

    async fn rewind_under(&self, lease: Lease, to: u64) -> Result<Rewound> {
        let (shared, id, now) = (&*self.0, lease.session, self.0.effects.now());
        let mut then = shared.fold(id, to + 1).await?;
        let (files, outside_effects) = (self.files_as_of(&then).await?, self.outside_effects(id, to).await?);
        let mut head = shared.fold(id, u64::MAX).await?;
        let session = head.session().clone();
        // No process may go on writing, and a shell's state would be that of the undone future.
        shared.effects.retire(id).await;
        let saved = match (&files, head.files_to_restore()) {
            (_, Some(unrestored)) => Some(unrestored.clone()),
            (Some(_), None) => Some(shared.effects.snapshot(&session).await.map_err(HistoryError::Files)?),
            (None, None) => None,
        };
        let mut entries = head.wind_up(saved, now);
        let undo = entries.last().expect("winding up ends with a status").id;
        shared.scan(id, to + 1..entries[0].position, |entry| then.skip(&entry)).await?;
        entries.iter().for_each(|entry| then.skip(entry));
        let rewind =
            Rewind { to, files, spend: head.summary().spend, outside_effects: outside_effects.clone() };
        entries.extend(then.rewind(rewind, &session, now));
        append(shared, lease, entries, &then).await?;
        if let Some(files) = then.files_to_restore() {
            shared.effects.restore(&session, files).await.map_err(HistoryError::Files)?;
            append(shared, lease, then.restored(shared.effects.now()), &then).await?;
        }
        Ok(Rewound { undo, outside_effects })
    }

    /// The snapshots of a session's files as of `event`; `None` if it has never had a sandbox.
    pub async fn files_at(&self, session: SessionId, event: EventId) -> Result<Option<Files>> {
        let position = self.position(session, event).await?;
        self.files_as_of(&self.0.fold(session, position + 1).await?).await
    }

    async fn files_as_of(&self, then: &Harness) -> Result<Option<Files>> {
        let (session, undone) = (then.session(), then.undone());
        if !session.agent.harness.snapshots {
            return Err(HistoryError::Files("`harness.snapshots` is off".into()));
        }
        // A snapshot is logged some time after the position that it covers.
        let (mut first, mut best) = (None, None::<(u64, std::result::Result<Files, String>)>);
        let consider = |entry: Entry| {
            let (covers, files) = match entry.event {
                Event::SnapshotTaken { covers, files } => (covers, files),
                Event::Rewound(rewind) if let Some(files) = rewind.files.clone() => {
                    (entry.position, Ok(files))
                }
                _ => return,
            };
            first.get_or_insert_with(|| files.clone());
            if covers < then.length()
                && !undone.contains(covers)
                && best.as_ref().is_none_or(|(best, _)| covers >= *best)
            {
                best = Some((covers, files));
            }
        };
        self.0.scan(session.id, 0..u64::MAX, consider).await?;
        let files = match then.snapshot_due() {
            // It is still being taken, or its brain died; either way no later call has changed anything.
            Some(due) if best.as_ref().is_none_or(|(covers, _)| *covers < due) => {
                Some(self.0.effects.snapshot(session).await)
            }
            // The first snapshot of all is taken before any call changes anything.
            _ => best.map(|(_, files)| files).or(first),
        };
        files.transpose().map_err(HistoryError::Files)
    }

    /// The calls after `position` that may have changed something beyond the sandbox.
    async fn outside_effects(&self, session: SessionId, position: u64) -> Result<Vec<String>> {
        const MOST: usize = 100;
        let (mut mcp_calls, mut effects, mut since) = (std::collections::HashMap::new(), Vec::new(), None);
        let note = |entry: Entry| match entry.event {
            _ if since.is_none() => since = Some(entry.processed_at),
            Event::AgentMcpToolUse(call) => drop(mcp_calls.insert(entry.id, call)),
            Event::ToolStarted { call, .. } if let Some(call) = mcp_calls.remove(&call) => {
                effects.push(format!(
                    "a call of {} on the MCP server {}",
                    call.name,
                    call.mcp_server_name.unwrap_or_default()
                ));
            }
            Event::AgentCustomToolUse(call) => {
                effects.push(format!("a call of the custom tool {}", call.name))
            }
            _ => {}
        };
        self.0.scan(session, position..u64::MAX, note).await?;
        effects.extend(self.0.effects.requests_since(session, since.unwrap_or_default()).await?);
        let mut seen = std::collections::HashSet::new();
        effects.retain(|effect| seen.len() < MOST && seen.insert(effect.clone()));
        Ok(effects)
    }

    async fn position(&self, session: SessionId, event: EventId) -> Result<u64> {
        self.0.store.position_of(session, event).await?.ok_or(HistoryError::NoSuchEvent(event))
    }
}
