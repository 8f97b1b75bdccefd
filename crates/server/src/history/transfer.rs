//! Sessions leaving and coming as JSON Lines.

use axum::body::Body;
use reinsman_history::Extent;
use reinsman_live::Records;
use reinsman_protocol::SessionId;
use reinsman_request::requests;

use super::ForkedSession;
use crate::{
    App,
    http::{Commit, Download, Id, JsonLines, Query, Result},
    sessions,
};

const MAX_BYTES: usize = 4 << 30;

requests! {
    pub(super) struct ExportQuery { files: Option<bool> }

    pub(super) struct ImportQuery { agent_id: String, environment_id: String, files: Option<bool> }
}

pub(super) async fn export(
    app: App,
    Id(id): Id<SessionId>,
    Query(query): Query<ExportQuery>,
) -> Result<Download> {
    let extent = Extent::with_files(query.files.unwrap_or(false));
    let (session, _) = sessions::open(&app, id).await?;
    let mut lines = app.services.snapshot_store().export(&session, extent).await?;
    let body = Body::from_stream(futures::stream::poll_fn(move |context| lines.poll_recv(context)));
    Ok(Download::new(&format!("{id}.jsonl"), "application/jsonl", body))
}

/// The caller names the agent and the environment: those in the file have no say.
pub(super) async fn import(
    app: App,
    commit: Commit,
    Query(query): Query<ImportQuery>,
    body: JsonLines,
) -> Result<ForkedSession> {
    let extent = super::extent(query.files);
    let agent = crate::agents::resolve(&app, &query.agent_id, None, None).await?;
    let mut session = sessions::create::define(&app, agent, &query.environment_id).await?;
    let snapshots = app.services.snapshot_store();
    let recording = snapshots.read_export(body.into_temporary_file(MAX_BYTES).await?, extent).await?;
    session.title = recording.title();
    let id = session.id;
    let mut records = Records::default();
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
