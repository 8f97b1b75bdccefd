//! Vaults and their credentials: how they are kept and changed.

mod credential;
mod keys;
mod left_out;
mod params;
mod sealed;

use std::{path::Path, sync::Arc};

use reinsman_protocol::{CredentialId, Metadata, Timestamp, VaultId};
use reinsman_request::{Invalid, Unread};
use reinsman_store::{self as store, Document, Kind, Record, RecordQuery, Store, Write};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use self::keys::Keys;
pub use self::{
    credential::{Auth, Credential},
    params::{CredentialChange, CredentialParams, VaultChange, VaultParams},
};
pub(crate) use self::{
    credential::{Bearer, ClientAuth, Location, Refresh, Scope, Tokens, normal_url},
    params::{check_secret, check_token, check_variable_name},
};

const MAX_CREDENTIALS: usize = 20;

/// Keeps secrets sealed. They go in through the API's request bodies, and leave only through the proxy.
///
/// Methods take a request unread, so that no error quotes any part of it.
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
    /// The vault or credential as it will be.
    pub record: Record,
}

impl Change {
    fn of(write: fn(Record) -> Write, record: Record) -> Self {
        Self { writes: vec![write(record.clone())], record }
    }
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

impl From<Invalid> for VaultError {
    fn from(invalid: Invalid) -> Self {
        Self::Invalid(invalid.quoting_nothing().to_string())
    }
}

/// All that a vault's own record holds. A credential has them too.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
pub struct Labels {
    display_name: Option<String>,
    metadata: Metadata,
}

impl Document for Labels {
    const KIND: Kind = "vault";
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

    pub fn create(&self, params: &Unread<VaultParams>) -> Result<Change> {
        Ok(Change::of(Write::Insert, Record::of(VaultId::random(), &params.read()?.labels()?)))
    }

    /// Fails unless a new session may use the vault.
    pub async fn check_usable(&self, id: VaultId) -> Result<()> {
        live(self.vault_record(id).await?).map(drop)
    }

    pub async fn update(&self, id: VaultId, change: &Unread<VaultChange>) -> Result<Change> {
        let record = live(self.vault_record(id).await?)?;
        let labels = change.read()?.applied_to(record.parse()?)?;
        Ok(Change::of(Write::Replace, record.with_body(&labels)))
    }

    /// Archives the vault and its credentials, and wipes their secrets.
    pub async fn archive(&self, id: VaultId) -> Result<Change> {
        let record = self.vault_record(id).await?;
        if record.archived_at.is_some() {
            return Ok(Change { record, writes: Vec::new() });
        }
        let record = archived(record);
        let wiped =
            self.live_credentials(id).await?.into_iter().map(|credential| credential.archived().to_record());
        Ok(Change { writes: wiped.chain([record.clone()]).map(Write::Replace).collect(), record })
    }

    pub async fn create_credential(
        &self,
        vault: VaultId,
        params: &Unread<CredentialParams>,
    ) -> Result<Change> {
        let parent = live(self.vault_record(vault).await?)?;
        let (labels, auth, tokens) = params.read()?.into_parts()?;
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
        let record = credential.to_record();
        Ok(Change { writes: vec![Write::Replace(parent), Write::Insert(record.clone())], record })
    }

    pub async fn update_credential(
        &self,
        vault: VaultId,
        id: CredentialId,
        change: &Unread<CredentialChange>,
    ) -> Result<Change> {
        let mut credential = self.live_credential(vault, id).await?;
        let mut tokens = self.reveal(&credential)?;
        change.read()?.apply(&mut credential, &mut tokens)?;
        self.conceal(&mut credential, &tokens)?;
        credential.record.updated_at = Timestamp::now();
        Ok(credential.into_change())
    }

    /// Wipes the secret, and frees its name or URL for a new credential.
    pub async fn archive_credential(&self, vault: VaultId, id: CredentialId) -> Result<Change> {
        Ok(self.credential(vault, id).await?.archived().into_change())
    }

    pub(crate) async fn live_credential(&self, vault: VaultId, id: CredentialId) -> Result<Credential> {
        let credential = self.credential(vault, id).await?;
        Ok(Credential { record: live(credential.record)?, ..credential })
    }

    pub(crate) async fn live_credentials(&self, vault: VaultId) -> Result<Vec<Credential>> {
        let query =
            RecordQuery { kind: Credential::KIND, parent: Some(vault.to_string()), ..RecordQuery::default() };
        self.store.records(query).await?.into_iter().map(Credential::from_record).collect()
    }

    async fn credential(&self, vault: VaultId, id: CredentialId) -> Result<Credential> {
        let record = self.store.record(Credential::KIND, &id.to_string()).await?;
        let record = record.filter(|record| record.parent == Some(vault.to_string()));
        Credential::from_record(record.ok_or_else(|| VaultError::NotFound(format!("credential {id}")))?)
    }

    async fn vault_record(&self, id: VaultId) -> Result<Record> {
        self.store
            .record(Labels::KIND, &id.to_string())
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
