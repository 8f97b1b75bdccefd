//! Going back: fork and rewind, the files and the prompt of any moment, export and import.

mod files;
mod prompt;
mod transfer;

use axum::http::StatusCode;
use reinsman_history::{self as history, Extent, Fork, HistoryError, Rewound};
use reinsman_live::Records;
use reinsman_protocol::{EventId, SessionId};
use reinsman_request::{Unread, requests};
use reinsman_store::Write;

use crate::{
    App, cleanup,
    http::{Commit, Error, Id, Result, Table, replies},
    sessions::{self, SessionReply},
};

pub(crate) fn routes(table: &mut impl Table) {
    let mut session = table.section("sessions", "/v1/sessions/{session_id}");
    session.post("fork", "/fork", fork).about("Make a new session from the history and files as of an event");
    session.post("rewind", "/rewind", rewind).about("Go back to an event");
    session.get("diff", "/diff", files::diff).about("Compare the files of two moments");
    session.get("tree.list", "/tree", files::tree).about("List a directory as of an event");
    session
        .get("tree.download", "/tree/content", files::content)
        .about("Download a file as of an event")
        .media_type("application/octet-stream");
    session.get("prompt", "/prompt", prompt::prompt).about("Show what the model saw at a step");
    session
        .get("export", "/export", transfer::export)
        .about("Export a session")
        .media_type("application/jsonl");

    let mut sessions = table.section("sessions", "/v1/sessions");
    sessions.post("import", "/import", transfer::import).about("Make a session from an export");
}

requests! {
    struct ForkParams { event_id: Option<EventId>, files: Option<bool> }

    struct RewindParams { event_id: EventId, files: Option<bool> }
}

replies! {
    struct ForkedSession { #[serde(flatten)] session: SessionReply, outside_effects: Vec<String> }

    struct RewoundSession {
        #[serde(flatten)]
        session: SessionReply,
        undo_event_id: EventId,
        outside_effects: Vec<String>,
        not_restored: Vec<String>,
    }
}

async fn fork(
    app: App,
    Id(id): Id<SessionId>,
    commit: Commit,
    body: Unread<ForkParams>,
) -> Result<ForkedSession> {
    let ForkParams { event_id: event, files } = body.read()?;
    let extent = extent(files);
    let (parent, _) = sessions::open_served(&app, id).await?;
    let event = match event {
        Some(event) => event,
        None => history::last_event(&parent).await?,
    };
    let mut records = Records::default();
    let reply = async {
        let fork = records.fork(&app.services, &parent, event, extent).await?;
        store(&commit, fork, std::mem::take(&mut records.writes)).await
    };
    let reply = reply.await;
    app.services.blobs.or_discard(records.blobs, reply).await
}

async fn rewind(
    app: App,
    Id(id): Id<SessionId>,
    commit: Commit,
    body: Unread<RewindParams>,
) -> Result<RewoundSession> {
    let RewindParams { event_id: event, files } = body.read()?;
    let extent = extent(files);
    let (session, _) = sessions::open_served(&app, id).await?;
    let then = history::entry(&session, event).await?.processed_at;
    let (blob_sender, mut blobs) = tokio::sync::oneshot::channel();
    let outputs_and_receipt = {
        let services = app.services.clone();
        let commit = commit.clone();
        move |rewound: Rewound| async move {
            let mut records = Records::default();
            let mut listed = Ok(());
            if let (Extent::Everything, Some((_, files))) = (extent, &rewound.files) {
                listed = records.add_outputs(&services, (id, id), then, Some(files)).await;
            }
            blob_sender.send(records.blobs).ok();
            listed?;
            let receipt = commit.receipt(&show_rewound(&rewound)).map(|receipt| receipt.under(id));
            commit.prepare(Vec::new(), records.writes, receipt).await
        }
    };
    let rewound = history::rewind_with(&session, event, extent, outputs_and_receipt).await;
    let rewound = app.services.blobs.or_discard(blobs.try_recv().unwrap_or_default(), rewound).await?;
    let shown = show_rewound(&rewound);
    if !rewound.not_restored.is_empty() {
        commit.correct_receipt(&shown).await?;
    }
    cleanup::sweep(&app.services).await;
    Ok(shown)
}

fn show_rewound(rewound: &Rewound) -> RewoundSession {
    RewoundSession {
        session: SessionReply::of(&rewound.stored),
        undo_event_id: rewound.undo,
        outside_effects: rewound.outside_effects.clone(),
        not_restored: rewound.not_restored.iter().map(|it| it.path.to_string_lossy().into()).collect(),
    }
}

/// Commits a new session with its records, and shows it.
async fn store(commit: &Commit, fork: Fork, records: Vec<Write>) -> Result<ForkedSession> {
    let shown = ForkedSession {
        session: SessionReply::of(&fork.stored),
        outside_effects: fork.outside_effects.clone(),
    };
    let writes = [fork.write()].into_iter().chain(records).collect();
    commit.reply_under(fork.stored.session.id.to_string(), writes, shown).await
}

/// The files come along unless a request says otherwise.
fn extent(files: Option<bool>) -> Extent {
    Extent::with_files(files.unwrap_or(true))
}

impl From<HistoryError> for Error {
    fn from(error: HistoryError) -> Self {
        match error {
            HistoryError::NoSuchEvent(_) => Self::new(StatusCode::NOT_FOUND, error),
            HistoryError::NotARequest(_) | HistoryError::Damaged { .. } => Self::bad_request(error),
            HistoryError::InUse
            | HistoryError::Files(_)
            | HistoryError::Unsaved(_)
            | HistoryError::NothingTo(_)
            | HistoryError::Clash(_)
            | HistoryError::SnapshotsOff => Self::conflict(error),
            HistoryError::Store(error) => error.into(),
            HistoryError::HalfRestored { .. } | HistoryError::Failed(_) => {
                Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
            }
        }
    }
}
