//! Vaults and their credentials. Bodies go to the vault unread, so that no error here can quote a secret.

use axum::{
    Json, Router,
    extract::State,
    http::StatusCode,
    routing::{get, post},
};
use reinsman_egress::{Change, VaultError};
use reinsman_outbox::Notice;
use reinsman_protocol::{CredentialId, SessionId, Timestamp, VaultId};
use reinsman_store::Page;
use serde_json::{Value, json};

use crate::{
    App,
    http::{Commit, Error, Field, Id, Paging, Query, Reply, Result, cursor, cut, retrying},
    sessions,
};

type Vault = Id<VaultId>;
type Credential = Id<(VaultId, CredentialId)>;

pub(crate) fn routes() -> Router<App> {
    let credential = get(retrieve_credential).post(update_credential).delete(delete_credential);
    Router::new()
        .route("/v1/vaults", post(create).get(list))
        .route("/v1/vaults/{id}", get(retrieve).post(update).delete(delete))
        .route("/v1/vaults/{id}/archive", post(archive))
        .route("/v1/vaults/{id}/credentials", post(create_credential).get(list_credentials))
        .route("/v1/vaults/{id}/credentials/{credential}", credential)
        .route("/v1/vaults/{id}/credentials/{credential}/archive", post(archive_credential))
        .route("/v1/vaults/{id}/credentials/{credential}/mcp_oauth_validate", post(validate))
        .route("/v1/sessions/{id}/egress", get(audit))
}

async fn create(State(app): State<App>, commit: Commit, body: Field) -> Reply {
    let Change { writes, json } = app.vault().create(body.parse()?)?;
    commit.reply(writes, json).await
}

async fn list(State(app): State<App>, mut query: Query) -> Reply {
    let include_archived = query.flag("include_archived")?;
    page_of(Paging::USUAL, query, async |page| Ok(app.vault().list(include_archived, page).await?)).await
}

async fn retrieve(State(app): State<App>, Id(id): Vault, query: Query) -> Reply {
    query.finish()?;
    Ok(Json(app.vault().get(id).await?))
}

async fn update(State(app): State<App>, Id(id): Vault, commit: Commit, body: Field) -> Reply {
    let params: Value = body.parse()?;
    apply(commit, || app.vault().update(id, params.clone())).await
}

async fn archive(State(app): State<App>, Id(id): Vault, commit: Commit) -> Reply {
    apply(commit, || app.vault().archive(id)).await
}

async fn delete(State(app): State<App>, Id(id): Vault, commit: Commit) -> Reply {
    apply(commit, || app.vault().delete(id)).await
}

async fn create_credential(State(app): State<App>, Id(vault): Vault, commit: Commit, body: Field) -> Reply {
    let params: Value = body.parse()?;
    apply(commit, || app.vault().create_credential(vault, params.clone())).await
}

async fn list_credentials(State(app): State<App>, Id(vault): Vault, mut query: Query) -> Reply {
    let include_archived = query.flag("include_archived")?;
    let read = async |page| Ok(app.vault().list_credentials(vault, include_archived, page).await?);
    page_of(Paging::USUAL, query, read).await
}

async fn retrieve_credential(State(app): State<App>, Id((vault, id)): Credential, query: Query) -> Reply {
    query.finish()?;
    Ok(Json(app.vault().get_credential(vault, id).await?))
}

async fn update_credential(
    State(app): State<App>,
    Id((vault, id)): Credential,
    commit: Commit,
    body: Field,
) -> Reply {
    let params: Value = body.parse()?;
    apply(commit, || app.vault().update_credential(vault, id, params.clone())).await
}

async fn archive_credential(State(app): State<App>, Id((vault, id)): Credential, commit: Commit) -> Reply {
    apply(commit, || app.vault().archive_credential(vault, id)).await
}

async fn delete_credential(State(app): State<App>, Id((vault, id)): Credential, commit: Commit) -> Reply {
    let Change { writes, json } = app.vault().delete_credential(vault, id).await?;
    commit.reply_announcing(Vec::from_iter(Notice::of_credential(vault, id, "deleted")), writes, json).await
}

/// Its reply quotes the credential's server, so none is stored for a repeat.
async fn validate(State(app): State<App>, Id((vault, id)): Credential, query: Query) -> Reply {
    query.finish()?;
    app.vault().get(vault).await?;
    Ok(Json(app.services.egress.validate(vault, id).await?))
}

async fn audit(State(app): State<App>, Id(id): Id<SessionId>, query: Query) -> Reply {
    sessions::find(&app, id).await?;
    let read =
        async |page| Ok(app.services.egress.audit(id, page).await?.iter().map(|it| json!(it)).collect());
    page_of(Paging::CHRONICLE, query, read).await
}

async fn apply<F: Future<Output = Result<Change, VaultError>>>(
    commit: Commit,
    change: impl Fn() -> F,
) -> Reply {
    retrying(|| async {
        let Change { writes, json } = change().await?;
        commit.reply(writes, json).await
    })
    .await
}

/// A list of objects that are sorted by their own `created_at` and `id`.
async fn page_of(
    paging: Paging,
    mut query: Query,
    read: impl AsyncFnOnce(Page<(Timestamp, String)>) -> Result<Vec<Value>>,
) -> Reply {
    let page = paging.read(&mut query)?;
    query.finish()?;
    let (order, limit) = (page.order, page.limit);
    let mut data = read(Page { limit: limit + 1, ..page }).await?;
    let has_more = cut(&mut data, limit);
    let next_page =
        data.last().filter(|_| has_more).map(|last| cursor(order, (&last["created_at"], &last["id"])));
    Ok(Json(json!({ "data": data, "next_page": next_page })))
}

impl From<VaultError> for Error {
    fn from(error: VaultError) -> Self {
        match error {
            VaultError::Invalid(_) => Self::bad_request(error),
            VaultError::NotFound(_) => Self::new(StatusCode::NOT_FOUND, error),
            VaultError::Conflict(_) => Self::conflict(error),
            VaultError::Key(_) => Self::new(StatusCode::INTERNAL_SERVER_ERROR, error),
            VaultError::Store(error) => error.into(),
        }
    }
}
