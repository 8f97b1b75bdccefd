//! Going back in stored sessions, for the `sessions` command.

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use futures::TryStreamExt;
use reinsman_history::{Extent, HistoryError, Recording, Wish, last_event};
use reinsman_live::{Live, Owner, Services};
use reinsman_protocol::{self as protocol, EventId, Place, Session, SessionId};
use reinsman_runtime::{Runtime, SessionHandle};
use reinsman_sandbox::Lifetime;
use reinsman_store::{SessionFilter, SessionQuery, SqliteStore, TenantName};

use crate::{
    Error, Result, Rewound, Undo,
    agent::Hold,
    history::{IMPORTED, claim, establish, fork, take_back},
    machine::Machine,
};

/// The sessions of a data directory, with no agent and so no model.
pub struct History {
    runtime: Runtime,
    /// What their files are kept and replayed with.
    pub services: Services,
    data_dir: PathBuf,
}

impl History {
    /// Starts nothing.
    pub fn open(machine: &Machine, data_dir: &Path) -> Result<Self> {
        let store = Arc::new(SqliteStore::open(data_dir)?);
        let (services, _) =
            machine.open(store.clone(), machine.models(data_dir)?, Lifetime::EndWithProcess)?;
        let runtime = Runtime::new(store, Live::new(services.clone(), Owner::default()));
        Ok(Self { runtime, services, data_dir: data_dir.into() })
    }

    /// The session, and where it works.
    pub async fn find(&self, id: SessionId) -> Result<(SessionHandle, Place)> {
        let found = self.runtime.find(id).await?;
        let (handle, stored) = found.ok_or_else(|| Error::Session(format!("there is no session {id}")))?;
        Ok((handle, stored.session.place))
    }

    /// Refused while an agent holds the session.
    pub async fn take_back(&self, id: SessionId, wish: Wish, how: Undo) -> Result<Rewound> {
        let (session, Place::Directory(_)) = self.find(id).await? else {
            return Err(Error::Session(format!("{id} is a server's session; rewind it through the API")));
        };
        let _hold = Hold::take(&self.data_dir, id)?;
        take_back(&session, &self.services.snapshot_store(), wish, how).await
    }

    /// The sessions that work in `directory` or in a folder above it, the one used last first.
    pub async fn sessions_around(&self, directory: &Path) -> Result<Vec<SessionId>> {
        let mut found = Vec::new();
        let filter = SessionFilter { is_served: Some(false), ..SessionFilter::default() };
        let mut sessions = self.services.store.walk_sessions(SessionQuery {
            include_directories: true,
            filter,
            ..SessionQuery::default()
        });
        while let Some(stored) = sessions.try_next().await? {
            if matches!(&stored.session.place, Place::Directory(path) if directory.starts_with(path)) {
                found.push((stored.updated_at, stored.session.id));
            }
        }
        found.sort_unstable();
        Ok(found.into_iter().rev().map(|(_, id)| id).collect())
    }

    /// Among these sessions, the last turn that changed files and its prompt, or with `is_redo` the last rewind.
    pub async fn last_of(
        &self,
        sessions: Vec<SessionId>,
        is_redo: bool,
    ) -> Result<(SessionId, Wish, Option<String>)> {
        let snapshots = self.services.snapshot_store();
        let mut last = None;
        for id in sessions {
            let (session, _) = self.find(id).await?;
            let updated_at = session.stored().await?.updated_at;
            if last.as_ref().is_some_and(|&(at, _)| at >= updated_at) {
                break;
            }
            let found = match is_redo {
                true => snapshots.last_rewind(&session).await?.map(|at| (at, (id, Wish::Redo, None))),
                false => {
                    let work = snapshots.last_work(&session).await?;
                    work.map(|(at, turn)| (at, (id, Wish::Undo(turn.before), Some(turn.prompt))))
                }
            };
            last = last.into_iter().chain(found).max_by_key(|&(at, _)| at);
        }
        Ok(last.ok_or(HistoryError::NothingTo(if is_redo { "redo" } else { "undo" }))?.1)
    }

    /// A server's session is taken in as an export of it would be.
    pub async fn fork(
        &self,
        id: SessionId,
        event: EventId,
        extent: Extent,
        directory: &Path,
    ) -> Result<Session> {
        match self.find(id).await? {
            (parent, Place::Directory(_)) => {
                fork(&parent, &self.services.snapshot_store(), event, extent, directory).await
            }
            (parent, _) => self.take_in(Recording::of(&parent, event, extent).await?, directory).await,
        }
    }

    /// Makes a session in `directory` of an export.
    pub async fn import(
        &self,
        export: impl Read + Send + 'static,
        extent: Extent,
        directory: &Path,
    ) -> Result<Session> {
        self.take_in(self.services.snapshot_store().read_export(export, extent).await?, directory).await
    }

    /// Erases a session's log and what is kept for it. A user's directory is not touched.
    pub async fn delete(&self, id: SessionId) -> Result<()> {
        let (session, place) = self.find(id).await?;
        let _hold = Hold::take(&self.data_dir, id)?;
        let delete = || session.sessions().commit(vec![session.deletion()]);
        match (delete().await, place) {
            // Its process was killed, since nobody holds it.
            (Err(reinsman_store::Error::Refused(_)), Place::Directory(_)) => {
                let wish = Wish::Rewind(last_event(&session).await?, Extent::Conversation);
                take_back(&session, &self.services.snapshot_store(), wish, Undo::default()).await?;
                Ok(delete().await?)
            }
            (deleted, _) => Ok(deleted?),
        }
    }

    /// Erases the files and snapshots that deleted sessions have left.
    pub async fn tidy(&self) -> Result<()> {
        self.services.finish_deletions().await?;
        self.services.blobs.sweep(&*self.services.store).await?;
        Ok(self.services.snapshot_store().collect().await?)
    }

    async fn take_in(&self, recording: Recording, directory: &Path) -> Result<Session> {
        let recorded = &recording.session.agent;
        let agent = protocol::Agent {
            system: recorded.system.clone(),
            ..protocol::Agent::new(IMPORTED, &recorded.model.id)
        };
        let place = Place::Directory(claim(directory, recording.has_files())?);
        let session = Session { title: recording.title(), ..Session::new(agent, place) };
        let sessions = self.runtime.sessions_of(&TenantName::default());
        establish(&sessions, recording.import(&sessions, session).await?).await
    }
}
