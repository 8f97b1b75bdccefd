//! An agent's past. An event is named by its id, as in [`PastTurn`] or a logged event.

use std::path::Path;

use reinsman_history::{Extent, HistoryError, SnapshotStore, Wish};
use reinsman_protocol::{EventId, SessionId};
use reinsman_runtime::SessionHandle;

use crate::{Agent, Change, Error, PastTurn, Result, Rewound, Undo, history, lock};

impl Agent {
    /// The turns that no rewind has undone, oldest first.
    pub async fn turns(&self) -> Result<Vec<PastTurn>> {
        let Some((session, _)) = self.0.components.sessions.find(self.id()).await? else {
            return Ok(Vec::new());
        };
        let turns = reinsman_history::turns(&session).await?.into_iter().map(|turn| PastTurn {
            prompt: turn.prompt,
            before: turn.before.to_string(),
            after: turn.after.to_string(),
        });
        Ok(turns.collect())
    }

    /// The files and links that changed between two events, in the order of their paths.
    pub async fn changes(&self, from: &str, to: &str) -> Result<Vec<Change>> {
        let session = self.handle().await?;
        let difference = self.snapshots().diff(&session, Some(parse(from)?), Some(parse(to)?), false).await?;
        Ok(history::file_changes(difference.changes))
    }

    /// What the agent itself has changed since `event`, without your own changes meanwhile.
    pub async fn own_changes(&self, event: &str) -> Result<Vec<Change>> {
        Ok(history::file_changes(self.snapshots().work_since(&self.handle().await?, parse(event)?).await?))
    }

    /// The same changes as a unified diff.
    pub async fn diff(&self, from: &str, to: &str) -> Result<String> {
        let session = self.handle().await?;
        Ok(self.snapshots().diff(&session, Some(parse(from)?), Some(parse(to)?), true).await?.patch)
    }

    /// Takes back the last turn, and what the agent did to the files in it. Everyone else's changes stay.
    pub async fn undo(&self, how: Undo) -> Result<Rewound> {
        let turn = self.turns().await?.pop().ok_or(HistoryError::NothingTo("undo"))?;
        self.take_back(Wish::Undo(parse(&turn.before)?), how).await
    }

    /// Takes back the last undo or rewind, unless a turn has followed it.
    pub async fn redo(&self, how: Undo) -> Result<Rewound> {
        self.take_back(Wish::Redo, how).await
    }

    /// Takes the conversation and the directory back to just after `event`, whoever has changed the files since.
    /// The directory is snapshotted first.
    pub async fn rewind(&self, event: &str) -> Result<Rewound> {
        self.take_back(Wish::Rewind(parse(event)?, Extent::Everything), Undo::default()).await
    }

    /// Like [`rewind`](Self::rewind), but the directory stays as it is.
    pub async fn rewind_conversation(&self, event: &str) -> Result<Rewound> {
        self.take_back(Wish::Rewind(parse(event)?, Extent::Conversation), Undo::default()).await
    }

    /// It waits for any turn under way to end.
    async fn take_back(&self, wish: Wish, how: Undo) -> Result<Rewound> {
        self.0.components.check_holder("go back in it")?;
        let agent = self.clone();
        // A rewind that has begun must not be dropped half-way.
        let task = self.0.tokio.spawn(async move {
            let hold = agent.0.hold.lock().await;
            hold.as_ref().ok_or_else(|| Error::Session("the agent is closed".into()))?;
            history::take_back(&agent.handle().await?, &agent.snapshots(), wish, how).await
        });
        task.await.map_err(|error| Error::Session(format!("harness: the rewind broke off: {error}")))?
    }

    /// Makes a new session with the conversation as of `event`, and that moment's files in `directory`, which must
    /// be new or empty. Gives its id, for [`Builder::session`](crate::Builder::session).
    pub async fn fork(&self, event: &str, directory: impl AsRef<Path>) -> Result<String> {
        let session = self.handle().await?;
        let fork =
            history::fork(&session, &self.snapshots(), parse(event)?, Extent::Everything, directory.as_ref())
                .await?;
        Ok(fork.id.to_string())
    }

    async fn handle(&self) -> Result<SessionHandle> {
        let found = self.0.components.sessions.find(self.id()).await?;
        Ok(found.ok_or_else(|| Error::Session("the session has no messages yet".into()))?.0)
    }

    fn id(&self) -> SessionId {
        lock(&self.0.session).id
    }

    fn snapshots(&self) -> SnapshotStore {
        self.0.components.live.services().snapshot_store()
    }
}

fn parse(event: &str) -> Result<EventId> {
    event.parse().map_err(|why| Error::invalid(format!("{event:?}: {why}")))
}
