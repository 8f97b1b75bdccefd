//! Vaults and their credentials. Bodies go to the vault unread, so that no error here can quote a secret.

use axum::http::StatusCode;
use reinsman_egress::{
    AuditEntry, Auth, Change, Credential, CredentialChange, CredentialParams, CredentialValidation, Labels,
    VaultChange, VaultError, VaultParams,
};
use reinsman_protocol::{CredentialId, SessionId, VaultId};
use reinsman_request::Unread;
use reinsman_resources::outbox::Notice;
use reinsman_store::{Document, Page, Write};

use crate::{
    App,
    documents::{self, ApiResource, ArchiveQuery, Deleted, Shown, ShownWhole, Stored},
    http::{Commit, Error, Id, Listing, PageQuery, Query, Result, Table, replies},
    sessions,
};

pub(crate) fn routes(table: &mut impl Table) {
    let mut vaults = table.section("vaults", "/v1/vaults");
    vaults.post("create", "", create);
    vaults.get("list", "", documents::list::<Labels>);
    vaults.get("retrieve", "/{vault_id}", documents::retrieve::<Labels>);
    vaults.post("update", "/{vault_id}", update);
    vaults.delete("delete", "/{vault_id}", documents::delete::<Labels>);
    vaults.post("archive", "/{vault_id}/archive", archive);

    let mut credentials = table.section("vaults.credentials", "/v1/vaults/{vault_id}/credentials");
    credentials.post("create", "", create_credential);
    credentials.get("list", "", list_credentials);
    credentials.get("retrieve", "/{credential_id}", retrieve_credential);
    credentials.post("update", "/{credential_id}", update_credential);
    credentials.delete("delete", "/{credential_id}", delete_credential);
    credentials.post("archive", "/{credential_id}/archive", archive_credential);
    credentials.post("mcp_oauth_validate", "/{credential_id}/mcp_oauth_validate", validate);

    let mut session = table.section("sessions", "/v1/sessions/{session_id}");
    session.get("egress", "/egress", audit).about("List the requests that left a session, or were refused");
}

replies! {
    pub(crate) struct CredentialFields { vault_id: VaultId, #[serde(flatten)] labels: Labels, auth: Auth }
}

/// A vault.
impl ShownWhole for Labels {}

impl ApiResource for Credential {
    type Fields = CredentialFields;

    fn fields(&self) -> CredentialFields {
        CredentialFields { vault_id: self.vault_id, labels: self.labels.clone(), auth: self.auth.clone() }
    }
}

async fn create(app: App, commit: Commit, body: Unread<VaultParams>) -> Result<Shown<Labels>> {
    apply(&commit, app.vault.create(&body)?).await
}

async fn update(
    app: App,
    Id(id): Id<VaultId>,
    commit: Commit,
    body: Unread<VaultChange>,
) -> Result<Shown<Labels>> {
    apply(&commit, app.vault.update(id, &body).await?).await
}

async fn archive(app: App, Id(id): Id<VaultId>, commit: Commit) -> Result<Shown<Labels>> {
    apply(&commit, app.vault.archive(id).await?).await
}

async fn create_credential(
    app: App,
    Id(vault): Id<VaultId>,
    commit: Commit,
    body: Unread<CredentialParams>,
) -> Result<Shown<Credential>> {
    apply(&commit, app.vault.create_credential(vault, &body).await?).await
}

async fn list_credentials(
    app: App,
    Id(vault): Id,
    Query(query): Query<ArchiveQuery>,
) -> Result<Listing<Shown<Credential>>> {
    let wanted = query.into_records(Credential::KIND)?.under(&vault);
    Stored::<Labels>::find(&app, &vault).await?;
    documents::shown_page(&app, wanted).await
}

async fn retrieve_credential(app: App, Id(vault): Id, Id(id): Id) -> Result<Shown<Credential>> {
    Ok(Stored::find_under(&app, &vault, &id).await?.shown())
}

async fn update_credential(
    app: App,
    Id(vault): Id<VaultId>,
    Id(id): Id<CredentialId>,
    commit: Commit,
    body: Unread<CredentialChange>,
) -> Result<Shown<Credential>> {
    apply(&commit, app.vault.update_credential(vault, id, &body).await?).await
}

async fn archive_credential(
    app: App,
    Id(vault): Id<VaultId>,
    Id(id): Id<CredentialId>,
    commit: Commit,
) -> Result<Shown<Credential>> {
    apply(&commit, app.vault.archive_credential(vault, id).await?).await
}

async fn delete_credential(
    app: App,
    Id(vault): Id,
    Id(id): Id,
    commit: Commit,
) -> Result<Deleted<Credential>> {
    Stored::<Credential>::find_under(&app, &vault, &id).await?;
    let notices = Vec::from_iter(Notice::of_credential(vault, &id, "deleted"));
    let deleted = Deleted::new(&id);
    commit.reply_announcing(notices, vec![Write::Remove { kind: Credential::KIND, id }], deleted).await
}

/// Its reply quotes the credential's server, so none is stored for a repeat.
async fn validate(
    app: App,
    Id(vault): Id<VaultId>,
    Id(id): Id<CredentialId>,
) -> Result<CredentialValidation> {
    Stored::<Labels>::find(&app, &vault.to_string()).await?;
    Ok(app.services.egress.validate(vault, id).await?)
}

async fn audit(
    app: App,
    Id(id): Id<SessionId>,
    Query(query): Query<PageQuery<1000>>,
) -> Result<Listing<AuditEntry>> {
    sessions::find(&app, id).await?;
    let page = query.oldest_first()?;
    let entries = app.services.egress.audit(id, Page { limit: page.limit + 1, ..page.clone() }).await?;
    Ok(Listing::new(entries, page.order, page.limit, |entry| (entry.created_at, entry.id.clone())))
}

async fn apply<D: ApiResource>(commit: &Commit, change: Change) -> Result<Shown<D>> {
    commit.reply(change.writes, Stored::read(change.record)?.shown()).await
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
