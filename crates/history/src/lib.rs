//! A session's past: its files and its prompt at any event, and going back there by rewind, fork, export and import.
//!
//! All of it works through a session's handle. It knows nothing of sandboxes or models.

mod atif;
mod collect;
mod export;
mod fork;
mod import;
mod late;
mod packs;
mod prompt;
mod recording;
mod rewind;
mod snapshots;
mod timeline;
mod turns;
mod undo;

use std::{
    collections::{HashMap, HashSet},
    path::PathBuf,
};

use reinsman_protocol::{Entry, Event, EventId, Files};
use reinsman_runtime::{CommandError, SessionHandle};
use reinsman_store as store;

pub use self::{
    atif::trajectory,
    fork::Fork,
    late::LateFiles,
    packs::Packs,
    prompt::{PastRequest, prompt_after, prompt_at},
    recording::{Pages, Recording},
    rewind::{Rewound, rewind, rewind_with},
    snapshots::{Difference, Pieces, SnapshotStore, files_between, read, roots, unrestored},
    timeline::{FilesAt, Timeline, files_at, latest_files},
    turns::{PastTurn, turns},
    undo::{OnClash, TakenBack, Wish},
};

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
    Unsaved(std::io::Error),
    #[error("`harness.snapshots` is off, so the session has no earlier files; leave the files out")]
    SnapshotsOff,
    #[error("there is nothing to {0}")]
    NothingTo(&'static str),
    #[error("nothing was changed, because these files have other changes too, which cannot be merged: {0:?}")]
    Clash(Vec<PathBuf>),
    /// The rest of the rewind is done.
    #[error(
        "sandbox: the files were not all restored: {why}. Mend that and ask again, or rewind to {undo} to have them as they were"
    )]
    HalfRestored { why: String, undo: EventId },
    #[error("line {line}: {problem}")]
    Damaged { line: u64, problem: String },
    #[error("{0}")]
    Failed(String),
    #[error(transparent)]
    Store(#[from] store::Error),
}

impl HistoryError {
    pub fn failed(why: impl ToString) -> Self {
        Self::Failed(why.to_string())
    }

    pub fn unavailable(why: impl ToString) -> Self {
        Self::Files(why.to_string())
    }
}

impl From<reinsman_snapshot::Error> for HistoryError {
    fn from(error: reinsman_snapshot::Error) -> Self {
        Self::unavailable(error)
    }
}

impl From<CommandError> for HistoryError {
    fn from(error: CommandError) -> Self {
        match error {
            CommandError::InUse => Self::InUse,
            CommandError::Store(error) => Self::Store(error),
        }
    }
}

pub type Result<T, E = HistoryError> = std::result::Result<T, E>;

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

/// The last event of a session's log.
pub async fn last_event(session: &SessionHandle) -> Result<EventId> {
    let length = session.stored().await?.length;
    let last = session.store().slice(session.id(), length - 1, length).await?.pop();
    Ok(last.ok_or(store::Error::NotFound)?.id)
}

/// The calls after `position` that may have changed something beyond the sandbox.
async fn outside_effects(session: &SessionHandle, position: u64) -> Result<Vec<String>> {
    const MOST: usize = 100;
    let mut outside_calls = HashMap::new();
    let mut effects = Vec::new();
    let mut since = None;
    let note = |entry: Entry| {
        let is_later = entry.position > position;
        since.get_or_insert(entry.processed_at);
        match entry.event {
            Event::AgentMcpToolUse(call) => {
                let server = call.mcp_server_name.unwrap_or_default();
                outside_calls.insert(entry.id, format!("a call of {} on the MCP server {server}", call.name));
            }
            Event::ToolStarted { call, .. } => effects.extend(outside_calls.remove(&call)),
            Event::AgentCustomToolUse(call) if is_later => {
                effects.push(format!("a call of the custom tool {}", call.name))
            }
            _ => {}
        }
    };
    session.store().scan_past_damage(session.id(), position..u64::MAX, note).await?;
    effects
        .extend(session.sessions().effects().requests_since(session.id(), since.unwrap_or_default()).await?);
    let mut seen = HashSet::new();
    effects.retain(|effect| seen.len() < MOST && seen.insert(effect.clone()));
    Ok(effects)
}

/// The entry of a session's log that a user has named.
pub async fn entry(session: &SessionHandle, event: EventId) -> Result<Entry> {
    session.entry(event).await?.ok_or(HistoryError::NoSuchEvent(event))
}

/// Puts the files that an event names through `change`. Those for which it has nothing are said to be gone.
fn change_named_files(event: &mut Event, why_gone: &str, mut change: impl FnMut(&Files) -> Option<Files>) {
    match event {
        Event::SnapshotTaken { files, by_others, .. } => {
            *by_others = by_others.as_deref().and_then(&mut change).map(Box::new);
            if let Ok(named) = files {
                *files = change(named).ok_or_else(|| why_gone.to_owned());
            }
        }
        Event::Rewound(rewind) => {
            rewind.found = rewind.found.as_ref().and_then(&mut change);
            rewind.files = rewind.files.as_ref().and_then(change);
        }
        Event::FilesKept { files } => *files = change(files).unwrap_or_default(),
        _ => {}
    }
}

pub async fn off_thread<T: Send + 'static>(work: impl FnOnce() -> Result<T> + Send + 'static) -> Result<T> {
    reinsman_task::spawn_blocking(work).await.map_err(HistoryError::failed)?
}
