//! Going back to any event, with the history and the files of that moment.

mod collect;
mod export;
mod files;
mod fork;
mod import;
mod prompt;
mod rewind;
mod turns;

use std::collections::{HashMap, HashSet};

use reinsman_protocol::{Builtin, Entry, Event, EventId, Files, SessionId};
use reinsman_store as store;

pub use self::{
    export::Recording, files::Difference, fork::Fork, prompt::PastRequest, rewind::Rewound, turns::Turn,
};
pub(crate) use self::{
    files::{roots, unavailable},
    fork::undone_in,
    rewind::Rewinds,
};
use crate::{Runtime, live::Services};

#[derive(Debug, thiserror::Error)]
pub enum HistoryError {
    #[error("the session has no event {0}")]
    NoSuchEvent(EventId),
    #[error("{0} is not the start of a model request")]
    NotARequest(EventId),
    #[error("another process is working on the session")]
    InUse,
    #[error("sandbox: the files of that moment are not available: {0}")]
    Files(String),
    #[error("sandbox: nothing was rewound, because the present files could not be saved first: {0}")]
    Unsaved(String),
    #[error("`harness.snapshots` is off, so the session has no earlier files; leave the files out")]
    SnapshotsOff,
    /// A directory may now be partly restored. Its history is as it was.
    #[error("sandbox: the files were not all restored: {why}; to undo what was, rewind to {undo}")]
    HalfRestored { why: String, undo: EventId },
    #[error("line {line}: {problem}")]
    Damaged { line: u64, problem: String },
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Store(#[from] store::Error),
}

pub(crate) type Result<T, E = HistoryError> = std::result::Result<T, E>;

/// What goes back.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Extent {
    Everything,
    /// The files stay as they are.
    Conversation,
}

impl Extent {
    pub fn with_files(files: bool) -> Self {
        if files { Self::Everything } else { Self::Conversation }
    }
}

impl Runtime {
    /// The last event of a session's log.
    pub async fn last_event(&self, session: SessionId) -> Result<EventId> {
        let length = self.0.store.session(session).await?.ok_or(store::Error::NotFound)?.length;
        let last = self.0.store.slice(session, length - 1, length).await?.pop();
        Ok(last.ok_or(store::Error::NotFound)?.id)
    }

    /// The calls after `position` that may have changed something beyond the sandbox.
    async fn outside_effects(&self, session: SessionId, position: u64) -> Result<Vec<String>> {
        const MOST: usize = 100;
        let (mut outside_calls, mut effects, mut since) = (HashMap::new(), Vec::new(), None);
        let note = |entry: Entry| {
            let is_later = entry.position > position;
            since.get_or_insert(entry.processed_at);
            match entry.event {
                Event::AgentMcpToolUse(call) => {
                    let server = call.mcp_server_name.unwrap_or_default();
                    outside_calls
                        .insert(entry.id, format!("a call of {} on the MCP server {server}", call.name));
                }
                Event::AgentToolUse(ref call)
                    if let Some(extra) = &call.raw.extra
                        && Builtin::named(&call.name).is_some_and(Builtin::changes_files) =>
                {
                    outside_calls
                        .insert(entry.id, format!("a call of {} in the environment {extra}", call.name));
                }
                Event::ToolStarted { call, .. } => effects.extend(outside_calls.remove(&call)),
                Event::AgentCustomToolUse(call) if is_later => {
                    effects.push(format!("a call of the custom tool {}", call.name))
                }
                _ => {}
            }
        };
        self.0.store.scan(session, position..u64::MAX, note).await?;
        effects.extend(self.0.effects.requests_since(session, since.unwrap_or_default()).await?);
        let mut seen = HashSet::new();
        effects.retain(|effect| seen.len() < MOST && seen.insert(effect.clone()));
        Ok(effects)
    }

    pub(crate) async fn entry(&self, session: SessionId, event: EventId) -> Result<Entry> {
        let position = self.position(session, event).await?;
        Ok(self.0.store.slice(session, position, position + 1).await?.pop().ok_or(store::Error::NotFound)?)
    }

    async fn position(&self, session: SessionId, event: EventId) -> Result<u64> {
        self.0.store.position_of(session, event).await?.ok_or(HistoryError::NoSuchEvent(event))
    }

    pub(crate) fn live(&self) -> Result<&Services> {
        self.services().ok_or_else(|| HistoryError::Files("this runtime keeps no files".into()))
    }
}

/// The snapshots that an entry names.
pub(crate) fn named_files(entry: &Entry) -> Option<&Files> {
    match &entry.event {
        Event::SnapshotTaken { files, .. } => files.as_ref().ok(),
        Event::Rewound(rewind) => rewind.files.as_ref(),
        _ => None,
    }
}

pub(crate) async fn off_thread<T: Send + 'static>(
    work: impl FnOnce() -> Result<T> + Send + 'static,
) -> Result<T> {
    tokio::task::spawn_blocking(work).await.map_err(|error| HistoryError::Failed(error.to_string()))?
}
