//! Vaults and their credentials, as the API shows them and as they are kept.

mod credential;
mod keys;
mod params;
mod sealed;

use std::{path::Path, sync::Arc};

use reinsman_protocol::{CredentialId, Metadata, Timestamp, VaultId};
use reinsman_store::{self as store, Kind, Page, Record, RecordQuery, Store, Write};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use self::{credential::CREDENTIAL, keys::Keys};
pub(crate) use self::{
    credential::{Auth, Bearer, ClientAuth, Credential, Location, Refresh, Scope, Tokens, normal_url},
    params::{check_secret, check_token, check_variable_name},
};

const VAULT: Kind = "vault";
const MAX_CREDENTIALS: usize = 20;

/// Keeps secrets sealed. They go in through the API's request bodies, and leave only through the proxy.
///
/// Methods take a request's JSON whole, since a parser's usual errors would quote the secret in it.
#[derive(Clone)]
pub struct Vault {
    pub(crate) store: Arc<dyn Store>,
    keys: Arc<Keys>,
}

/// An operation that takes effect once its `writes` are committed. If that fails as
/// [`Stale`](store::Error::Stale), ask for the change again.
#[must_use]
#[derive(Debug)]
pub struct Change {
    pub writes: Vec<Write>,
    /// The API's reply.
    pub json: Value,
}

#[derive(Clone, Debug, thiserror::Error)]
pub enum VaultError {
    #[error("{0}")]
    Invalid(String),
    #[error("{0} was not found")]
    NotFound(String),
    #[error("{0}")]
    Conflict(String),
    /// The key is missing, malformed or not the one that sealed a secret.
    #[error("vault: {0}")]
    Key(String),
    #[error(transparent)]
    Store(#[from] store::Error),
}

type Result<T, E = VaultError> = std::result::Result<T, E>;

impl VaultError {
    pub(crate) fn invalid(field: &str, why: impl std::fmt::Display) -> Self {
        Self::Invalid(format!("{field}: {why}"))
    }
}

/// What vaults and credentials both have.
#[derive(Clone, Default, Serialize, Deserialize)]
struct Labels {
    display_name: Option<String>,
    metadata: Metadata,
}

impl Vault {
    /// `keys` is the value of `REINSMAN_VAULT_KEY`: the key to seal with, then any older ones, comma-separated.
    /// Without it they are in `vault.key` in the data directory, which is made when a secret is first sealed.
    pub fn new(store: Arc<dyn Store>, keys: Option<&str>, data_dir: &Path) -> Result<Self> {
        Ok(Self { store, keys: Arc::new(Keys::new(keys, data_dir)?) })
    }

    /// The vaults of another view of the store, such as one workspace, under the same keys.
    pub fn in_store(&self, store: Arc<dyn Store>) -> Self {
        Self { store, keys: self.keys.clone() }
    }

    pub fn create(&self, params: Value) -> Result<Change> {
        let labels = params::new_vault(params)?;
        let record = Record::new(VAULT, VaultId::random(), &labels);
        Ok(Change { json: vault_json(&record)?, writes: vec![Write::Insert(record)] })
    }

    pub async fn get(&self, id: VaultId) -> Result<Value> {
        vault_json(&self.vault_record(id).await?)
    }

    /// Fails unless a new session may use the vault.
    pub async fn check_usable(&self, id: VaultId) -> Result<()> {
        live(self.vault_record(id).await?).map(drop)
    }

    /// An item's key is its `created_at` and `id`.
    pub async fn list(&self, include_archived: bool, page: Page<(Timestamp, String)>) -> Result<Vec<Value>> {
        let query = RecordQuery { kind: VAULT, include_archived, page, ..RecordQuery::default() };
        self.store.records(query).await?.iter().map(vault_json).collect()
    }

    pub async fn update(&self, id: VaultId, params: Value) -> Result<Change> {
        let record = live(self.vault_record(id).await?)?;
        let labels = params::updated_vault(record.parse()?, params)?;
        let record = record.with_body(&labels);
        Ok(Change { json: vault_json(&record)?, writes: vec![Write::Replace(record)] })
    }

    /// Archives the vault and its credentials, and wipes their secrets.
    pub async fn archive(&self, id: VaultId) -> Result<Change> {
        let record = self.vault_record(id).await?;
        if record.archived_at.is_some() {
            return Ok(Change { json: vault_json(&record)?, writes: Vec::new() });
        }
        let record = archived(record);
        let json = vault_json(&record)?;
        let wiped =
            self.live_credentials(id).await?.into_iter().map(|credential| credential.archived().to_record());
        Ok(Change { json, writes: wiped.chain([record]).map(Write::Replace).collect() })
    }

    pub async fn delete(&self, id: VaultId) -> Result<Change> {
        let writes = vec![Write::Remove { kind: VAULT, id: self.vault_record(id).await?.id }];
        Ok(Change { writes, json: json!({"id": id, "vault_id": id, "type": "vault_deleted"}) })
    }

    pub async fn create_credential(&self, vault: VaultId, params: Value) -> Result<Change> {
        let parent = live(self.vault_record(vault).await?)?;
        let (labels, auth, tokens) = params::new_credential(params)?;
        let mut credential = Credential::new(vault, labels, auth);
        let siblings = self.live_credentials(vault).await?;
        if let Some(twin) = siblings.iter().find(|sibling| sibling.record.key == credential.record.key) {
            let field = if credential.auth.mcp_url().is_some() { "mcp_server_url" } else { "secret_name" };
            return Err(VaultError::Conflict(format!("auth.{field}: {} already has it", twin.record.id)));
        }
        if siblings.len() >= MAX_CREDENTIALS {
            return Err(VaultError::Invalid(format!("a vault holds at most {MAX_CREDENTIALS} credentials")));
        }
        self.conceal(&mut credential, &tokens)?;
        // Rewriting the vault makes this stale if another credential or an archive gets in first.
        let writes = vec![Write::Replace(parent), Write::Insert(credential.to_record())];
        Ok(Change { json: credential.to_json(), writes })
    }

    pub async fn get_credential(&self, vault: VaultId, id: CredentialId) -> Result<Value> {
        Ok(self.credential(vault, id).await?.to_json())
    }

    pub async fn list_credentials(
        &self,
        vault: VaultId,
        include_archived: bool,
        page: Page<(Timestamp, String)>,
    ) -> Result<Vec<Value>> {
        self.vault_record(vault).await?;
        Ok(self.credentials(vault, include_archived, page).await?.iter().map(Credential::to_json).collect())
    }

    pub async fn update_credential(&self, vault: VaultId, id: CredentialId, params: Value) -> Result<Change> {
        let mut credential = self.live_credential(vault, id).await?;
        let mut tokens = self.reveal(&credential)?;
        params::update_credential(&mut credential, &mut tokens, params)?;
        self.conceal(&mut credential, &tokens)?;
        credential.record.updated_at = Timestamp::now();
        Ok(credential.into_change())
    }

    /// Wipes the secret, and frees its name or URL for a new credential.
    pub async fn archive_credential(&self, vault: VaultId, id: CredentialId) -> Result<Change> {
        Ok(self.credential(vault, id).await?.archived().into_change())
    }

    pub async fn delete_credential(&self, vault: VaultId, id: CredentialId) -> Result<Change> {
        let writes =
            vec![Write::Remove { kind: CREDENTIAL, id: self.credential(vault, id).await?.record.id }];
        let json = json!({"id": id, "vault_credential_id": id, "type": "vault_credential_deleted"});
        Ok(Change { writes, json })
    }

    pub(crate) async fn live_credential(&self, vault: VaultId, id: CredentialId) -> Result<Credential> {
        let credential = self.credential(vault, id).await?;
        Ok(Credential { record: live(credential.record)?, ..credential })
    }

    pub(crate) async fn live_credentials(&self, vault: VaultId) -> Result<Vec<Credential>> {
        self.credentials(vault, false, Page::default()).await
    }

    async fn credential(&self, vault: VaultId, id: CredentialId) -> Result<Credential> {
        let record = self.store.record(CREDENTIAL, &id.to_string()).await?;
        let record = record.filter(|record| record.parent == Some(vault.to_string()));
        Credential::from_record(record.ok_or_else(|| VaultError::NotFound(format!("credential {id}")))?)
    }

    async fn credentials(
        &self,
        vault: VaultId,
        include_archived: bool,
        page: Page<(Timestamp, String)>,
    ) -> Result<Vec<Credential>> {
        let query = RecordQuery {
            kind: CREDENTIAL,
            parent: Some(vault.to_string()),
            key: None,
            include_archived,
            page,
        };
        self.store.records(query).await?.into_iter().map(Credential::from_record).collect()
    }

    async fn vault_record(&self, id: VaultId) -> Result<Record> {
        self.store
            .record(VAULT, &id.to_string())
            .await?
            .ok_or_else(|| VaultError::NotFound(format!("vault {id}")))
    }
}

fn live(record: Record) -> Result<Record> {
    match record.archived_at {
        None => Ok(record),
        Some(_) => Err(VaultError::Invalid(format!("{} is archived", record.id))),
    }
}

fn archived(record: Record) -> Record {
    let at = record.archived_at.unwrap_or_else(Timestamp::now);
    Record { archived_at: Some(at), updated_at: at, ..record }
}

fn vault_json(record: &Record) -> Result<Value> {
    Ok(public_json("vault", record, &record.parse()?))
}

fn public_json(kind: &str, record: &Record, labels: &Labels) -> Value {
    json!({
        "id": record.id,
        "type": kind,
        "display_name": labels.display_name,
        "metadata": labels.metadata,
        "created_at": record.created_at,
        "updated_at": record.updated_at,
        "archived_at": record.archived_at,
    })
}
