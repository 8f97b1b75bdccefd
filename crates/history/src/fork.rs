//! A new session made of another's log. A long log is copied in small steps, and nobody sees it before the last.

use std::sync::Arc;

use reinsman_harness::Harness;
use reinsman_protocol::{
    Entry, Event, EventId, Files, Headline, Place, Rewind, Session, SessionId, Unrestored,
};
use reinsman_runtime::Sessions;
use reinsman_store::{Store, StoredSession, Write};

use crate::{HistoryError, Recording, Result};

/// A session that exists once its [`write`](Self::write) is committed.
#[must_use]
pub struct Fork {
    /// Its row, as it will be stored.
    pub stored: StoredSession,
    /// What it has yet to put in its workspace, which it does by itself when it first runs.
    pub files: Option<Files>,
    /// What the parent did outside its sandbox after that moment.
    pub outside_effects: Vec<String>,
    last_entries: Vec<Arc<Entry>>,
    _staged: Option<Staged>,
}

/// The earlier entries of a fork. They are erased when this is dropped, unless the session has been made.
struct Staged {
    store: Arc<dyn Store>,
    session: SessionId,
}

impl Fork {
    /// It must be committed while the fork is still held.
    pub fn write(&self) -> Write {
        let StoredSession { session, summary, .. } = self.stored.clone();
        Write::CopySession { session: Box::new(session), entries: self.last_entries.clone(), summary }
    }

    /// Stores a fork with its files in place. Nobody's directory should change at some later time.
    pub async fn establish(mut self, sessions: &Sessions) -> Result<Session> {
        let session = self.stored.session.clone();
        if let Some(files) = &self.files {
            let unrestored =
                sessions.effects().restore(&session, files, None).await.map_err(HistoryError::unavailable)?;
            let failures = Vec::from_iter(unrestored.into_iter().filter(|it| it.is_failure));
            Unrestored::summary(&failures).map_or(Ok(()), |why| Err(HistoryError::Files(why)))?;
            self.last_entries.push(Arc::new(Entry {
                position: self.stored.length,
                id: EventId::random(),
                thread_id: session.id.primary_thread(),
                processed_at: self.stored.updated_at,
                event: Event::FilesRestored,
            }));
        }
        sessions.commit(vec![self.write()]).await?;
        Ok(session)
    }
}

impl Drop for Staged {
    fn drop(&mut self) {
        let store = self.store.clone();
        let discard = vec![Write::DiscardStaged(self.session)];
        // What is left if this fails, or never runs, goes with the store's other leftovers.
        reinsman_task::spawn(async move { store.commit(discard).await.ok() });
    }
}

impl Recording {
    /// A new session that goes on from here, with the same definition. `amend` may change that, such as its place.
    pub async fn fork(self, sessions: &Sessions, amend: impl FnOnce(&mut Session)) -> Result<Fork> {
        let created_at = sessions.effects().now();
        let mut session =
            Session { id: SessionId::random(), created_at, deployment: None, ..self.session.clone() };
        // Their changes are the parent's to take back.
        session.agent.writable_directories = Vec::new();
        amend(&mut session);
        self.continue_as(sessions, session, |_, _| {}).await
    }

    /// Makes `session` of this log, at rest: whatever was under way at its end is closed. `adapt` sees each event.
    pub(crate) async fn continue_as(
        self,
        sessions: &Sessions,
        session: Session,
        adapt: fn(&mut Event, &Session),
    ) -> Result<Fork> {
        let Self { mut log, undone, files, outside_effects, .. } = self;
        let effects = sessions.effects();
        let mut page = log.next().await?;
        let mut first = page.remove(0);
        let origin = first.thread_id;
        first.thread_id = session.id.primary_thread();
        first.event = Event::SessionCreated { session: Box::new(session.clone()) };
        let mut harness = Harness::new(&first, effects.clone(), effects.seed()).expect("it was just written");
        let mut staged = None;
        let mut headline = Headline::default();
        let mut last_entries = loop {
            for entry in &mut page {
                entry.move_thread(origin, first.thread_id);
                adapt(&mut entry.event, &session);
                headline.read(&entry.event);
                if undone.contains(entry.position) { harness.skip(entry) } else { harness.replay(entry) }
            }
            let entries = Vec::from_iter(page.into_iter().map(Arc::new));
            if log.is_at_end() {
                break entries;
            }
            staged.get_or_insert_with(|| Staged { store: sessions.store().clone(), session: session.id });
            let staging = sessions.store().commit(vec![Write::StageEntries { session: session.id, entries }]);
            let (written, read) = tokio::join!(staging, log.next());
            written?;
            page = read?;
        };
        let rewind = Rewind {
            to: harness.length() - 1,
            files: files.clone(),
            spend: harness.summary().spend,
            ..Rewind::default()
        };
        last_entries.extend(harness.rewind(rewind, &session, effects.now()));
        // Someone's directory has the files that it has.
        if files.is_none() && !matches!(session.place, Place::Directory(_)) {
            last_entries.extend(harness.drop_files(effects.now()));
        }
        let stored = StoredSession {
            tenant: Default::default(),
            revision: 0,
            status: harness.summary().status,
            summary: harness.summary(),
            length: harness.length(),
            updated_at: last_entries.last().map_or(session.created_at, |last| last.processed_at),
            archived_at: None,
            headline: Headline { idle_reason: None, ..headline },
            session,
        };
        Ok(Fork { stored, files, outside_effects, last_entries, _staged: staged })
    }
}
