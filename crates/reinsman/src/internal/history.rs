//! Going back in stored sessions, for the `sessions` command.

use std::{
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use reinsman_protocol::{self as protocol, EventId, Place, Session, SessionId};
use reinsman_runtime::{
    Extent, Recording, Runtime,
    live::{Live, Owner},
};
use reinsman_sandbox::Lifetime;
use reinsman_store::{SqliteStore, Write};

use crate::{
    Error, Result, Rewound,
    agent::Hold,
    history::{IMPORTED, claim, establish, fork, rewind},
    machine::Machine,
};

/// The sessions of a data directory, with no agent and so no model.
pub struct History {
    /// For what needs nothing more than the runtime.
    pub runtime: Runtime,
    data_dir: PathBuf,
}

impl History {
    /// Starts nothing.
    pub fn open(machine: &Machine, data_dir: &Path) -> Result<Self> {
        let store = Arc::new(SqliteStore::open(data_dir)?);
        let (services, _) =
            machine.open(store.clone(), machine.models(data_dir)?, Lifetime::EndWithProcess)?;
        Ok(Self {
            runtime: Runtime::new(store, Live::new(services, Owner::default())),
            data_dir: data_dir.into(),
        })
    }

    /// Its definition.
    pub async fn find(&self, id: SessionId) -> Result<Session> {
        let stored = self.runtime.store().session(id).await?;
        stored.map(|stored| stored.session).ok_or_else(|| Error::Session(format!("there is no session {id}")))
    }

    /// Refused while an agent holds the session.
    pub async fn rewind(&self, id: SessionId, event: EventId, extent: Extent) -> Result<Rewound> {
        if !matches!(self.find(id).await?.place, Place::Directory(_)) {
            return Err(Error::Session(format!("{id} is a server's session; rewind it through the API")));
        }
        let _hold = Hold::take(&self.data_dir, id)?;
        rewind(&self.runtime, id, event, extent).await
    }

    /// A server's session is taken in as an export of it would be.
    pub async fn fork(
        &self,
        id: SessionId,
        event: EventId,
        extent: Extent,
        directory: &Path,
    ) -> Result<Session> {
        match self.find(id).await?.place {
            Place::Directory(_) => fork(&self.runtime, id, event, extent, directory).await,
            _ => self.take_in(self.runtime.recording(id, event, extent).await?, directory).await,
        }
    }

    /// Makes a session in `directory` of an export.
    pub async fn import(
        &self,
        export: impl Read + Send + 'static,
        extent: Extent,
        directory: &Path,
    ) -> Result<Session> {
        self.take_in(self.runtime.read_export(export, extent).await?, directory).await
    }

    /// Erases a session's log and what is kept for it. A user's directory is not touched.
    pub async fn delete(&self, id: SessionId) -> Result<()> {
        let (session, _hold) = (self.find(id).await?, Hold::take(&self.data_dir, id)?);
        let store = self.runtime.store();
        let deleted = store.commit(vec![Write::DeleteSession(id)]).await;
        if let (Err(reinsman_store::Error::Refused(_)), Place::Directory(_)) = (&deleted, session.place) {
            // Its process was killed, since nobody holds it.
            self.runtime.rewind_only(id, self.runtime.last_event(id).await?, Extent::Conversation).await?;
            store.commit(vec![Write::DeleteSession(id)]).await?;
        } else {
            deleted?;
        }
        self.runtime.discard(id).await;
        Ok(())
    }

    /// Erases the files and snapshots that deleted sessions have left.
    pub async fn tidy(&self) -> Result<()> {
        self.runtime.finish_deletions().await?;
        if let Some(services) = self.runtime.services() {
            services.blobs.sweep(&*services.store).await?;
        }
        Ok(self.runtime.collect_snapshots().await?)
    }

    async fn take_in(&self, recording: Recording, directory: &Path) -> Result<Session> {
        let recorded = &recording.session().agent;
        let agent = protocol::Agent {
            system: recorded.system.clone(),
            ..protocol::Agent::new(IMPORTED, &recorded.model.id)
        };
        let place = Place::Directory(claim(directory, recording.has_files())?);
        let session = Session { title: recording.title(), ..Session::new(agent, place) };
        establish(&self.runtime, self.runtime.import(recording, session).await?).await
    }
}
