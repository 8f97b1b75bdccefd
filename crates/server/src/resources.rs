//! A session's resources. After it is made, files can come and go, and a repository can get a new token.

mod draft;
mod repository;

use axum::{Json, extract::State};
use reinsman_protocol::{
    Event, Input, Refusal, Resource, ResourceId, ResourceSource, SessionId, Status, Timestamp,
};
use reinsman_resources::files::FILE;
use reinsman_store::{StoredSession, Write};
use serde_json::{Value, json};

pub(crate) use self::draft::Draft;
use crate::{
    App,
    http::{Commit, Error, Field, Id, Paging, Query, Reply, Result, Route, listing, retrying, select},
    openapi::shapes,
    sessions,
};

type One = Id<(SessionId, ResourceId)>;

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::post("sessions.resources.add", "/v1/sessions/{session_id}/resources", add)
            .takes::<shapes::FileResourceParams>()
            .gives::<Resource>(),
        Route::get("sessions.resources.list", "/v1/sessions/{session_id}/resources", list)
            .query::<shapes::Listing<1000>>()
            .gives::<shapes::Page<Resource>>(),
        Route::get(
            "sessions.resources.retrieve",
            "/v1/sessions/{session_id}/resources/{resource_id}",
            retrieve,
        )
        .gives::<Resource>(),
        Route::post("sessions.resources.update", "/v1/sessions/{session_id}/resources/{resource_id}", update)
            .takes::<shapes::ResourceChange>()
            .gives::<Resource>(),
        Route::delete(
            "sessions.resources.delete",
            "/v1/sessions/{session_id}/resources/{resource_id}",
            delete,
        )
        .gives::<shapes::DeletedResource>(),
    ]
}

async fn add(State(app): State<App>, Id(id): Id<SessionId>, commit: Commit, body: Field) -> Reply {
    retrying(|| async {
        let (mut stored, mut draft) = (find_open(&app, id).await?, Draft::default());
        let added = async {
            draft.add(&app, &mut stored.session, body.clone(), &["file"]).await?;
            crate::work::check_session(&stored.session)?;
            let shown = json!(stored.session.resources.last());
            change(&app, &commit, stored, draft.writes.clone(), shown).await
        };
        let reply = added.await;
        app.services.blobs.or_discard(draft.blobs, reply).await
    })
    .await
}

async fn list(State(app): State<App>, Id(id): Id<SessionId>, mut query: Query) -> Reply {
    let page = Paging { limit: usize::MAX, ..Paging::CHRONICLE }.read(&mut query)?;
    query.finish()?;
    let key = |resource: &Resource| (resource.created_at, resource.id);
    let resources = select(&page, sessions::find(&app, id).await?.session.resources, key);
    listing(resources, page.order, page.limit, key, |resource| Ok(json!(resource)))
}

async fn retrieve(State(app): State<App>, Id((session, id)): One, query: Query) -> Reply {
    query.finish()?;
    let stored = sessions::find(&app, session).await?;
    Ok(Json(json!(stored.session.resources[index_of(&stored, id)?])))
}

async fn update(State(app): State<App>, Id((session, id)): One, commit: Commit, body: Field) -> Reply {
    let token = body.object(|fields| repository::token(fields.take("authorization_token")))?;
    retrying(|| async {
        let mut stored = find_open(&app, session).await?;
        let index = index_of(&stored, id)?;
        let resource = &mut stored.session.resources[index];
        if !matches!(resource.source, ResourceSource::GithubRepository { .. }) {
            return Err(Error::invalid("authorization_token", "only a repository has one"));
        }
        resource.updated_at = Timestamp::now();
        let (sealed, shown) = (app.vault().set_repository_token(session, id, &token).await?, json!(resource));
        change(&app, &commit, stored, vec![sealed], shown).await
    })
    .await
}

/// A repository's token is erased. Its clone stays, since it may hold the agent's work.
async fn delete(State(app): State<App>, Id((session, id)): One, commit: Commit) -> Reply {
    retrying(|| async {
        let mut stored = find_open(&app, session).await?;
        let index = index_of(&stored, id)?;
        let erased = match stored.session.resources.remove(index).source {
            ResourceSource::File { file_id } => {
                let copy = app.store().record(FILE, &file_id.to_string()).await?;
                copy.map(|copy| Write::Remove { kind: FILE, id: copy.id })
            }
            ResourceSource::GithubRepository { .. } => {
                app.vault().remove_repository_token(session, id).await?
            }
            ResourceSource::MemoryStore(_) => {
                return Err(Error::bad_request("a memory store stays attached for the life of its session"));
            }
        };
        let tombstone = json!({ "id": id, "session_resource_id": id, "type": "session_resource_deleted" });
        change(&app, &commit, stored, Vec::from_iter(erased), tombstone).await
    })
    .await
}

/// Stores the session's new resources, and tells its harness.
async fn change(
    app: &App,
    commit: &Commit,
    stored: StoredSession,
    mut writes: Vec<Write>,
    reply: Value,
) -> Reply {
    let StoredSession { session, revision, .. } = stored;
    let change = Input::new(Event::ResourcesChanged { resources: session.resources.clone() });
    let handle = app.sessions.get(session.id).await?;
    writes.splice(..0, handle.redefinition(session, revision, change));
    commit.reply(writes, reply).await
}

async fn find_open(app: &App, id: SessionId) -> Result<StoredSession> {
    let stored = sessions::find(app, id).await?;
    if stored.status == Status::Terminated {
        Err(Error::bad_request(Refusal::Terminated))
    } else {
        Ok(stored)
    }
}

fn index_of(stored: &StoredSession, id: ResourceId) -> Result<usize> {
    let index = stored.session.resources.iter().position(|resource| resource.id == id);
    index.ok_or_else(|| Error::not_found("resource", id))
}
