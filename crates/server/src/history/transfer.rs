//! Sessions leaving and coming as JSON Lines.

use std::io;

use axum::{
    body::{Body, HttpBody},
    extract::State,
    http::StatusCode,
    response::{IntoResponse, Response},
};
use reinsman_history::Extent;
use reinsman_live::Records;
use reinsman_protocol::SessionId;
use tokio::io::{AsyncSeekExt, AsyncWriteExt};

use crate::{
    App,
    http::{Error, Id, Query, Reply, Result, WithQuery, attachment, next_chunk, too_large},
    sessions,
};

const MAX_BYTES: usize = 4 << 30;

pub(super) async fn export(
    State(app): State<App>,
    Id(id): Id<SessionId>,
    mut query: Query,
) -> Result<Response> {
    let extent = Extent::with_files(query.flag("files")?);
    query.finish()?;
    let (session, _) = sessions::open(&app, id).await?;
    let mut lines = app.services.snapshot_store().export(&session, extent).await?;
    let body = Body::from_stream(futures::stream::poll_fn(move |context| lines.poll_recv(context)));
    Ok((attachment(&format!("{id}.jsonl"), "application/jsonl"), body).into_response())
}

/// The caller names the agent and the environment: those in the file have no say.
pub(super) async fn import(
    State(app): State<App>,
    WithQuery(commit, mut query): WithQuery,
    body: Body,
) -> Reply {
    let mut required = |name| query.take::<String>(name)?.ok_or_else(|| Error::invalid(name, "is required"));
    let (agent, environment) = (required("agent_id")?, required("environment_id")?);
    let extent = Extent::with_files(query.take("files")?.unwrap_or(true));
    query.finish()?;
    let agent = crate::agents::resolve(&app, &agent, None, None).await?;
    let mut session = sessions::define(&app, agent, &environment).await?;
    let snapshots = app.services.snapshot_store();
    let recording = snapshots.read_export(spool(body).await?, extent).await?;
    session.title = recording.title();
    let (id, mut records) = (session.id, Records::default());
    let reply = async {
        records.add_outputs(&app.services, (id, id), session.created_at, recording.files.as_ref()).await?;
        let imported = recording.import(&app.sessions, session).await?;
        super::store(&commit, imported, std::mem::take(&mut records.writes)).await
    };
    let reply = reply.await;
    let reply = app.services.blobs.or_discard(records.blobs, reply).await?;
    // A pack stands under its session, so it cannot be stored before it.
    if let Some(packs) = snapshots.shared_packs() {
        packs.share_all(id).await?;
    }
    Ok(reply)
}

async fn spool(body: Body) -> Result<std::fs::File> {
    let failed = |error: io::Error| Error::new(StatusCode::INTERNAL_SERVER_ERROR, format!("server: {error}"));
    if body.size_hint().lower() > MAX_BYTES as u64 {
        return Err(too_large(MAX_BYTES));
    }
    let mut file = tokio::fs::File::from_std(tempfile::tempfile().map_err(failed)?);
    let (mut chunks, mut size) = (body.into_data_stream(), 0);
    while let Some(chunk) = next_chunk(&mut chunks).await? {
        size += chunk.len();
        if size > MAX_BYTES {
            return Err(too_large(MAX_BYTES));
        }
        file.write_all(&chunk).await.map_err(failed)?;
    }
    file.flush().await.and(file.rewind().await).map_err(failed)?;
    Ok(file.into_std().await)
}
