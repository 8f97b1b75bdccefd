//! A session's resources. After it is made, files can come and go, and a repository can get a new token.

mod add;
mod repository;

use reinsman_protocol::{
    Event, Input, Refusal, Resource, ResourceId, ResourceSource, SessionId, Status, Timestamp,
};
use reinsman_request::{Unread, requests};
use reinsman_resources::files::FILE;
use reinsman_store::{Order, StoredSession, Write};

use self::add::FileParams;
pub(crate) use self::add::{MAX_RESOURCES, ResourceParams, ResourceWrites};
use crate::{
    App,
    http::{Commit, Error, Id, Listing, PageQuery, Query, Result, Table, select, typed_replies},
    sessions,
};

pub(crate) fn routes(table: &mut impl Table) {
    let mut resources = table.section("sessions.resources", "/v1/sessions/{session_id}/resources");
    resources.post("add", "", add);
    resources.get("list", "", list);
    resources.get("retrieve", "/{resource_id}", retrieve);
    resources.post("update", "/{resource_id}", update);
    resources.delete("delete", "/{resource_id}", delete);
}

requests! {
    enum AddedResourceParams { File(FileParams) }

    struct ResourceChange { authorization_token: String }
}

typed_replies! {
    "session_resource_deleted" => struct DeletedResource { id: ResourceId, session_resource_id: ResourceId }
}

async fn add(
    app: App,
    Id(id): Id<SessionId>,
    commit: Commit,
    body: Unread<AddedResourceParams>,
) -> Result<Resource> {
    let mut stored = find_open(&app, id).await?;
    let AddedResourceParams::File(file) = body.read()?;
    let mut pending = ResourceWrites::default();
    let added = async {
        let resource = pending.add(&app, &mut stored.session, ResourceParams::File(file), "").await?;
        crate::work::check_session(&stored.session)?;
        commit.reply(change(&app, stored, std::mem::take(&mut pending.writes)).await?, resource).await
    };
    let reply = added.await;
    app.services.blobs.or_discard(pending.blobs, reply).await
}

async fn list(
    app: App,
    Id(id): Id<SessionId>,
    Query(query): Query<PageQuery<1000>>,
) -> Result<Listing<Resource>> {
    let page = query.with_defaults(Order::OldestFirst, usize::MAX)?;
    let key = |resource: &Resource| (resource.created_at, resource.id);
    let resources = select(&page, sessions::find(&app, id).await?.session.resources, key);
    Ok(Listing::new(resources, page.order, page.limit, key))
}

async fn retrieve(app: App, Id(session): Id<SessionId>, Id(id): Id<ResourceId>) -> Result<Resource> {
    let stored = sessions::find(&app, session).await?;
    Ok(stored.session.resources[index_of(&stored, id)?].clone())
}

async fn update(
    app: App,
    Id(session): Id<SessionId>,
    Id(id): Id<ResourceId>,
    commit: Commit,
    body: Unread<ResourceChange>,
) -> Result<Resource> {
    let token = body.read()?.authorization_token;
    let mut stored = find_open(&app, session).await?;
    let index = index_of(&stored, id)?;
    let resource = &mut stored.session.resources[index];
    if !matches!(resource.source, ResourceSource::GithubRepository { .. }) {
        return Err(Error::invalid("authorization_token", "only a repository has one"));
    }
    resource.updated_at = Timestamp::now();
    let changed = resource.clone();
    let sealed = app.vault.set_repository_token(session, id, &token).await?;
    commit.reply(change(&app, stored, vec![sealed]).await?, changed).await
}

/// A repository's token is erased. Its clone stays, since it may hold the agent's work.
async fn delete(
    app: App,
    Id(session): Id<SessionId>,
    Id(id): Id<ResourceId>,
    commit: Commit,
) -> Result<DeletedResource> {
    let mut stored = find_open(&app, session).await?;
    let index = index_of(&stored, id)?;
    let erased = match stored.session.resources.remove(index).source {
        ResourceSource::File { file_id } => {
            let copy = app.store().record(FILE, &file_id.to_string()).await?;
            copy.map(|copy| Write::Remove { kind: FILE, id: copy.id })
        }
        ResourceSource::GithubRepository { .. } => app.vault.remove_repository_token(session, id).await?,
        ResourceSource::MemoryStore(_) => {
            return Err(Error::bad_request("a memory store stays attached for the life of its session"));
        }
    };
    let deleted = DeletedResource { id, session_resource_id: id };
    commit.reply(change(&app, stored, Vec::from_iter(erased)).await?, deleted).await
}

/// `writes`, after those that store the session's new resources and tell its harness.
async fn change(app: &App, stored: StoredSession, mut writes: Vec<Write>) -> Result<Vec<Write>> {
    let StoredSession { session, revision, .. } = stored;
    let change = Input::new(Event::ResourcesChanged { resources: session.resources.clone() });
    let handle = app.sessions.get(session.id).await?;
    writes.splice(..0, handle.redefinition(session, revision, change));
    Ok(writes)
}

async fn find_open(app: &App, id: SessionId) -> Result<StoredSession> {
    let (_, stored) = sessions::open_served(app, id).await?;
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
