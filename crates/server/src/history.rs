//! Going back: fork and rewind, the files and the prompt of any moment, export and import.

mod files;
mod prompt;
mod transfer;

use axum::{Json, extract::State, http::StatusCode};
use reinsman_history::{self as history, Extent, Fork, HistoryError, Rewound};
use reinsman_live::Records;
use reinsman_protocol::{EventId, SessionId};
use reinsman_store::Write;
use serde_json::{Value, json};

use crate::{
    App,
    http::{Commit, Error, Field, Fields, Id, Reply, Result, Route},
    openapi::shapes,
    sessions, tidy,
};

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::post("sessions.fork", "/v1/sessions/{session_id}/fork", fork)
            .about("Make a new session from the history and files as of an event")
            .takes::<shapes::ForkParams>()
            .gives::<shapes::ForkedSession>(),
        Route::post("sessions.rewind", "/v1/sessions/{session_id}/rewind", rewind)
            .about("Go back to an event")
            .takes::<shapes::RewindParams>()
            .gives::<shapes::RewoundSession>(),
        Route::get("sessions.diff", "/v1/sessions/{session_id}/diff", files::diff)
            .about("Compare the files of two moments")
            .query::<shapes::DiffQuery>()
            .gives::<shapes::Diff>(),
        Route::get("sessions.tree.list", "/v1/sessions/{session_id}/tree", files::tree)
            .about("List a directory as of an event")
            .query::<shapes::TreeQuery>()
            .gives::<shapes::Tree>(),
        Route::get("sessions.tree.download", "/v1/sessions/{session_id}/tree/content", files::content)
            .about("Download a file as of an event")
            .query::<shapes::ContentQuery>()
            .gives_as::<shapes::Binary>("application/octet-stream"),
        Route::get("sessions.prompt", "/v1/sessions/{session_id}/prompt", prompt::prompt)
            .about("Show what the model saw at a step")
            .query::<shapes::PromptQuery>()
            .gives::<shapes::Prompt>(),
        Route::get("sessions.export", "/v1/sessions/{session_id}/export", transfer::export)
            .about("Export a session")
            .query::<shapes::ExportQuery>()
            .gives_as::<shapes::Binary>("application/jsonl"),
        Route::post("sessions.import", "/v1/sessions/import", transfer::import)
            .about("Make a session from an export")
            .query::<shapes::ImportQuery>()
            .takes_as::<shapes::Binary>("application/jsonl")
            .gives::<shapes::ForkedSession>(),
    ]
}

async fn fork(State(app): State<App>, Id(id): Id<SessionId>, commit: Commit, body: Field) -> Reply {
    let (event, extent) = body.object(|fields| Ok((fields.take("event_id").parse()?, extent(fields)?)))?;
    let (parent, _) = sessions::open(&app, id).await?;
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

async fn rewind(State(app): State<App>, Id(id): Id<SessionId>, commit: Commit, body: Field) -> Reply {
    let (event, extent) =
        body.object(|fields| Ok((fields.take("event_id").parse::<EventId>()?, extent(fields)?)))?;
    let (session, _) = sessions::open(&app, id).await?;
    let then = history::entry(&session, event).await?.processed_at;
    let (blob_sender, mut blobs) = tokio::sync::oneshot::channel();
    let outputs_and_receipt = {
        let (services, commit) = (app.services.clone(), commit.clone());
        move |rewound: Rewound| async move {
            let mut records = Records::default();
            let mut listed = Ok(());
            if let (Extent::Everything, Some((_, files))) = (extent, &rewound.files) {
                listed = records.add_outputs(&services, (id, id), then, Some(files)).await;
            }
            blob_sender.send(records.blobs).ok();
            listed?;
            commit.prepare(Some(id.to_string()), Vec::new(), records.writes, &show_rewound(&rewound)).await
        }
    };
    let rewound = history::rewind_with(&session, event, extent, outputs_and_receipt).await;
    let rewound = app.services.blobs.or_discard(blobs.try_recv().unwrap_or_default(), rewound).await?;
    let shown = show_rewound(&rewound);
    if !rewound.not_restored.is_empty() {
        commit.correct_receipt(&shown).await?;
    }
    tidy::sweep(&app).await;
    Ok(Json(shown))
}

fn show_rewound(rewound: &Rewound) -> Value {
    let mut shown = sessions::to_public(&rewound.stored);
    shown["undo_event_id"] = json!(rewound.undo);
    shown["outside_effects"] = json!(rewound.outside_effects);
    shown["not_restored"] = rewound.not_restored.iter().map(|path| json!(path.to_string_lossy())).collect();
    shown
}

/// Commits a new session with its records, and shows it.
async fn store(commit: &Commit, fork: Fork, records: Vec<Write>) -> Reply {
    let mut shown = sessions::to_public(&fork.stored);
    shown["outside_effects"] = json!(fork.outside_effects);
    let writes = [fork.write()].into_iter().chain(records).collect();
    commit.reply_under(Some(fork.stored.session.id.to_string()), writes, shown).await
}

fn extent(fields: &mut Fields) -> Result<Extent> {
    Ok(Extent::with_files(fields.take("files").parse::<Option<bool>>()?.unwrap_or(true)))
}

impl From<HistoryError> for Error {
    fn from(error: HistoryError) -> Self {
        match error {
            HistoryError::NoSuchEvent(_) => Self::new(StatusCode::NOT_FOUND, error),
            HistoryError::NotARequest(_) | HistoryError::Damaged { .. } => Self::bad_request(error),
            HistoryError::InUse
            | HistoryError::Files(_)
            | HistoryError::Unsaved(_)
            | HistoryError::SnapshotsOff => Self::conflict(error),
            HistoryError::Store(error) => error.into(),
            HistoryError::HalfRestored { .. } | HistoryError::Failed(_) => {
                Self::new(StatusCode::INTERNAL_SERVER_ERROR, error)
            }
        }
    }
}
