//! Going back in stored sessions, for an [`Agent`](crate::Agent) and for the `sessions` command.

use std::{
    fs,
    io::Read,
    path::{Path, PathBuf},
    sync::Arc,
};

use reinsman_protocol::{self as protocol, EventId, Place, Session, SessionId};
use reinsman_runtime::{
    Extent, Fork, HistoryError, Recording, Runtime,
    live::{Live, Owner},
};
use reinsman_sandbox::Lifetime;
use reinsman_snapshot::ChangeKind;
use reinsman_store::{SqliteStore, Write};

use crate::{Error, Result, agent::Hold, machine::Machine};

/// The name of the agent of a session that came from elsewhere, until someone takes it up with their own.
pub(crate) const IMPORTED: &str = "imported";

/// A message of the user's and all that followed, with the events to go back to.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct PastTurn {
    /// The text of the message.
    pub prompt: String,
    /// The event just before it. Rewinding to this undoes the turn.
    pub before: String,
    /// Its last event.
    pub after: String,
}

/// What happened at one path, which is relative to the directory.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Change {
    /// Nothing was there before.
    Added(PathBuf),
    /// Its content, mode or kind differs.
    Modified(PathBuf),
    /// Nothing is there any more.
    Removed(PathBuf),
    /// Something that snapshots leave out, such as an ignored file, was removed. No rewind brings it back.
    Lost(PathBuf),
}

/// What a rewind did.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Rewound {
    /// Rewinding to this event brings back the conversation and the files as the rewind found them.
    pub undo: String,
    /// What it did to the directory.
    pub changes: Vec<Change>,
    /// Paths that were left alone, because something that snapshots leave out stands there now.
    pub not_restored: Vec<PathBuf>,
    /// What the undone work did outside the sandbox, which nothing can undo.
    pub outside_effects: Vec<String>,
}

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

pub(crate) async fn rewind(
    runtime: &Runtime,
    id: SessionId,
    event: EventId,
    extent: Extent,
) -> Result<Rewound> {
    let reinsman_runtime::Rewound { undo, files, not_restored, outside_effects } =
        runtime.rewind_only(id, event, extent).await?;
    let mut changes = Vec::new();
    if let Some((found, restored)) = files {
        changes = runtime.difference(found, restored, false).await?.changes;
    }
    changes.retain(|change| !not_restored.contains(&change.path));
    Ok(Rewound { undo: undo.to_string(), changes: file_changes(changes), not_restored, outside_effects })
}

pub(crate) async fn fork(
    runtime: &Runtime,
    id: SessionId,
    event: EventId,
    extent: Extent,
    directory: &Path,
) -> Result<Session> {
    let recording = runtime.recording(id, event, extent).await?;
    let place = Place::Directory(claim(directory, recording.has_files())?);
    establish(runtime, runtime.branch(recording, |session| session.place = place)?).await
}

/// Makes the directory if need be. Files only ever go into an empty one.
fn claim(directory: &Path, gets_files: bool) -> Result<PathBuf> {
    let failed = |error| Error::invalid(format!("{}: {error}", directory.display()));
    fs::create_dir_all(directory).map_err(failed)?;
    if gets_files && fs::read_dir(directory).map_err(failed)?.next().is_some() {
        let shown = directory.display();
        return Err(Error::invalid(format!(
            "{shown} is not empty, and the session's files need a new or empty directory"
        )));
    }
    directory.canonicalize().map_err(failed)
}

/// If it fails, the directory is left as empty as it was.
async fn establish(runtime: &Runtime, fork: Fork) -> Result<Session> {
    let filled = fork.files.is_some().then(|| fork.session.place.clone());
    let established = runtime.establish(fork).await;
    if let (Err(_), Some(Place::Directory(directory))) = (&established, filled) {
        for path in fs::read_dir(directory).into_iter().flatten().flatten().map(|entry| entry.path()) {
            fs::remove_file(&path).or_else(|_| fs::remove_dir_all(&path)).ok();
        }
    }
    Ok(established?)
}

impl From<reinsman_runtime::Turn> for PastTurn {
    fn from(turn: reinsman_runtime::Turn) -> Self {
        Self { prompt: turn.prompt, before: turn.before.to_string(), after: turn.after.to_string() }
    }
}

/// The changes to files and links. Those to folders mostly follow from them.
pub fn file_changes(changes: Vec<reinsman_snapshot::Change>) -> Vec<Change> {
    let files = changes.into_iter().filter(|change| !change.is_folder);
    Vec::from_iter(files.map(|change| match change.kind {
        ChangeKind::Added => Change::Added(change.path),
        ChangeKind::Modified => Change::Modified(change.path),
        ChangeKind::Removed => Change::Removed(change.path),
    }))
}

impl From<HistoryError> for Error {
    fn from(error: HistoryError) -> Self {
        match error {
            HistoryError::Store(error) => error.into(),
            HistoryError::SnapshotsOff => Self::invalid(error),
            error => Self::Session(error.to_string()),
        }
    }
}
