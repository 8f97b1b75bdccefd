//! An agent's past. An event is named by its id, as in [`PastTurn`] or a logged event.

use std::path::Path;

use reinsman_history::{Extent, SnapshotStore};
use reinsman_protocol::{EventId, SessionId};
use reinsman_runtime::SessionHandle;

use crate::{Agent, Change, Error, PastTurn, Result, Rewound, history, lock};

impl Agent {
    /// The turns that no rewind has undone, oldest first.
    pub async fn turns(&self) -> Result<Vec<PastTurn>> {
        let Some((session, _)) = self.0.parts.sessions.find(self.id()).await? else { return Ok(Vec::new()) };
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
        let lost = difference.lost.into_iter().map(Change::Lost);
        Ok(lost.chain(history::file_changes(difference.changes)).collect())
    }

    /// The same changes as a unified diff.
    pub async fn diff(&self, from: &str, to: &str) -> Result<String> {
        let session = self.handle().await?;
        Ok(self.snapshots().diff(&session, Some(parse(from)?), Some(parse(to)?), true).await?.patch)
    }

    /// Takes the conversation and the directory back to just after `event`, once any turn under way has ended.
    /// The directory is snapshotted first, and what snapshots leave out is not touched.
    pub async fn rewind(&self, event: &str) -> Result<Rewound> {
        self.rewind_only(event, Extent::Everything).await
    }

    /// Like [`rewind`](Self::rewind), but the directory stays as it is.
    pub async fn rewind_conversation(&self, event: &str) -> Result<Rewound> {
        self.rewind_only(event, Extent::Conversation).await
    }

    async fn rewind_only(&self, event: &str, extent: Extent) -> Result<Rewound> {
        let agent = self.clone();
        let event = parse(event)?;
        // A rewind that has begun must not be dropped half-way.
        let task = self.0.tokio.spawn(async move {
            let hold = agent.0.hold.lock().await;
            hold.as_ref().ok_or_else(|| Error::Session("the agent is closed".into()))?;
            history::rewind(&agent.handle().await?, &agent.snapshots(), event, extent).await
        });
        task.await.map_err(|error| Error::Session(format!("harness: the rewind broke off: {error}")))?
    }

    /// Makes a new session with the conversation as of `event`, and that moment's files in `directory`, which must
    /// be new or empty. Gives its id, for [`Builder::session`](crate::Builder::session).
    pub async fn fork(&self, event: &str, directory: impl AsRef<Path>) -> Result<String> {
        let session = self.handle().await?;
        let fork = history::fork(&session, parse(event)?, Extent::Everything, directory.as_ref()).await?;
        Ok(fork.id.to_string())
    }

    async fn handle(&self) -> Result<SessionHandle> {
        let found = self.0.parts.sessions.find(self.id()).await?;
        Ok(found.ok_or_else(|| Error::Session("the session has no messages yet".into()))?.0)
    }

    fn id(&self) -> SessionId {
        lock(&self.0.session).id
    }

    fn snapshots(&self) -> SnapshotStore {
        self.0.parts.live.services().snapshot_store()
    }
}

fn parse(event: &str) -> Result<EventId> {
    event.parse().map_err(|why| Error::invalid(format!("{event:?}: {why}")))
}
