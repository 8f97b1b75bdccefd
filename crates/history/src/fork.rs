//! A new session made of another's log.

use std::sync::Arc;

use reinsman_harness::Harness;
use reinsman_protocol::{Entry, Event, EventId, Files, Rewind, Session, SessionId, Undone};
use reinsman_runtime::{SessionHandle, Sessions};
use reinsman_store::{self as store, StoredSession, Write};

use crate::{Extent, HistoryError, Recording, Result, entry, files::files_as_of, outside_effects};

/// A session that exists once its `write` is committed.
#[must_use]
pub struct Fork {
    pub session: Session,
    pub write: Write,
    /// What it has yet to put in its workspace, which it does by itself when it first runs.
    pub files: Option<Files>,
    /// What the parent did outside its sandbox after that moment.
    pub outside_effects: Vec<String>,
}

impl Fork {
    /// Its row, as it will be stored.
    pub fn as_stored(&self) -> StoredSession {
        let Write::CopySession { entries, summary, .. } = &self.write else {
            unreachable!("a fork is a copy")
        };
        StoredSession {
            workspace: Default::default(),
            session: self.session.clone(),
            revision: 0,
            summary: summary.clone(),
            status: summary.status,
            length: entries.len() as u64 + 1,
            updated_at: entries.last().map_or(self.session.created_at, |last| last.processed_at),
            archived_at: None,
        }
    }

    /// Stores a fork with its files in place. Nobody's directory should change at some later time.
    pub async fn establish(self, sessions: &Sessions) -> Result<Session> {
        let Self { session, mut write, files, .. } = self;
        if let (Some(files), Write::CopySession { entries, .. }) = (&files, &mut write) {
            sessions.effects().restore(&session, files).await.map_err(HistoryError::Files)?;
            let last = entries.last().expect("adopting ends with a status");
            entries.push(Arc::new(Entry {
                position: last.position + 1,
                id: EventId::random(),
                thread_id: session.id.primary_thread(),
                processed_at: last.processed_at,
                event: Event::FilesRestored,
            }));
        }
        sessions.commit(vec![write]).await?;
        Ok(session)
    }
}

impl Recording {
    /// A stored session as of `event`.
    pub async fn of(parent: &SessionHandle, event: EventId, extent: Extent) -> Result<Self> {
        let position = entry(parent, event).await?.position;
        let then = parent.fold(position + 1).await?;
        let files = match extent {
            Extent::Everything => files_as_of(parent, &then).await?,
            Extent::Conversation => None,
        };
        let mut entries = Vec::new();
        parent.store().scan(parent.id(), 0..position + 1, |entry| entries.push(entry)).await?;
        let outside_effects = outside_effects(parent, position).await?;
        Ok(Self { session: (**then.session()).clone(), entries, files, outside_effects })
    }

    /// A new session that goes on from here, with the same definition. `amend` may change that, such as its place.
    pub fn fork(self, sessions: &Sessions, amend: impl FnOnce(&mut Session)) -> Result<Fork> {
        let created_at = sessions.effects().now();
        let mut session =
            Session { id: SessionId::random(), created_at, deployment: None, ..self.session.clone() };
        amend(&mut session);
        self.continue_as(sessions, session)
    }

    pub(crate) fn continue_as(self, sessions: &Sessions, session: Session) -> Result<Fork> {
        let Self { entries, files, outside_effects, .. } = self;
        let write = adopt(sessions, &session, entries, files.clone())?;
        Ok(Fork { session, write, files, outside_effects })
    }
}

/// The write that makes `session` from another's log, at rest: whatever was under way at its end is closed.
pub fn adopt(
    sessions: &Sessions,
    session: &Session,
    mut entries: Vec<Entry>,
    files: Option<Files>,
) -> Result<Write> {
    let origin = entries.first().ok_or(store::Error::NotFound)?.thread_id;
    entries.iter_mut().for_each(|entry| entry.move_thread(origin, session.id.primary_thread()));
    entries[0].event = Event::SessionCreated { session: Box::new(session.clone()) };
    let effects = sessions.effects();
    let mut harness =
        Harness::new(&entries[0], effects.clone(), effects.seed()).expect("it was just written");
    let undone = undone_in(&entries);
    for entry in &entries[1..] {
        if undone.contains(entry.position) { harness.skip(entry) } else { harness.replay(entry) }
    }
    let (to, spend) = (harness.length() - 1, harness.summary().spend);
    let closing =
        harness.rewind(Rewind { to, files, spend, outside_effects: Vec::new() }, session, effects.now());
    let entries = entries.into_iter().skip(1).map(Arc::new).chain(closing).collect();
    Ok(Write::CopySession { session: Box::new(session.clone()), entries, summary: harness.summary() })
}

pub fn undone_in(entries: &[Entry]) -> Undone {
    Undone::as_of(u64::MAX, &Vec::from_iter(entries.iter().filter_map(Entry::as_rewind)))
}
