//! Vaults and their credentials. Bodies go to the vault unread, so that no error here can quote a secret.

use axum::{Json, extract::State, http::StatusCode};
use reinsman_egress::{Change, VaultError};
use reinsman_protocol::{CredentialId, SessionId, Timestamp, VaultId};
use reinsman_resources::outbox::Notice;
use reinsman_store::Page;
use serde_json::{Value, json};

use crate::{
    App,
    http::{Commit, Error, Field, Id, Paging, Query, Reply, Result, Route, listing, retrying},
    openapi::shapes,
    sessions,
};

type Vault = Id<VaultId>;
type Credential = Id<(VaultId, CredentialId)>;

pub(crate) fn routes() -> Vec<Route> {
    vec![
        Route::post("vaults.create", "/v1/vaults", create)
            .takes::<shapes::VaultParams>()
            .gives::<shapes::Vault>(),
        Route::get("vaults.list", "/v1/vaults", list)
            .query::<shapes::ArchiveListing>()
            .gives::<shapes::Page<shapes::Vault>>(),
        Route::get("vaults.retrieve", "/v1/vaults/{vault_id}", retrieve).gives::<shapes::Vault>(),
        Route::post("vaults.update", "/v1/vaults/{vault_id}", update)
            .takes::<shapes::VaultChange>()
            .gives::<shapes::Vault>(),
        Route::delete("vaults.delete", "/v1/vaults/{vault_id}", delete).gives::<shapes::DeletedVault>(),
        Route::post("vaults.archive", "/v1/vaults/{vault_id}/archive", archive).gives::<shapes::Vault>(),
        Route::post("vaults.credentials.create", "/v1/vaults/{vault_id}/credentials", create_credential)
            .takes::<shapes::CredentialParams>()
            .gives::<shapes::Credential>(),
        Route::get("vaults.credentials.list", "/v1/vaults/{vault_id}/credentials", list_credentials)
            .query::<shapes::ArchiveListing>()
            .gives::<shapes::Page<shapes::Credential>>(),
        Route::get(
            "vaults.credentials.retrieve",
            "/v1/vaults/{vault_id}/credentials/{credential_id}",
            retrieve_credential,
        )
        .gives::<shapes::Credential>(),
        Route::post(
            "vaults.credentials.update",
            "/v1/vaults/{vault_id}/credentials/{credential_id}",
            update_credential,
        )
        .takes::<shapes::CredentialChange>()
        .gives::<shapes::Credential>(),
        Route::delete(
            "vaults.credentials.delete",
            "/v1/vaults/{vault_id}/credentials/{credential_id}",
            delete_credential,
        )
        .gives::<shapes::DeletedCredential>(),
        Route::post(
            "vaults.credentials.archive",
            "/v1/vaults/{vault_id}/credentials/{credential_id}/archive",
            archive_credential,
        )
        .gives::<shapes::Credential>(),
        Route::post(
            "vaults.credentials.mcp_oauth_validate",
            "/v1/vaults/{vault_id}/credentials/{credential_id}/mcp_oauth_validate",
            validate,
        )
        .gives::<shapes::CredentialValidation>(),
        Route::get("sessions.egress", "/v1/sessions/{session_id}/egress", audit)
            .about("List the requests that left a session, or were refused")
            .query::<shapes::Listing<1000>>()
            .gives::<shapes::Page<shapes::AuditEntry>>(),
    ]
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
    let items = read(Page { limit: limit + 1, ..page }).await?;
    listing(items, order, limit, |item| json!([item["created_at"], item["id"]]), Ok)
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
