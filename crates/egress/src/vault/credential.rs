//! A credential: a part that anyone with the API key may read, and its sealed tokens.

use reinsman_protocol::{CredentialId, Timestamp, VaultId};
use reinsman_store::{Document, Kind, Record, Write};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::json;
use url::Url;

use super::{Change, Labels, Result, Vault, VaultError, archived};
use crate::oauth::Progress;

#[derive(Clone, Serialize, Deserialize)]
pub struct Credential {
    #[serde(skip, default = "blank_record")]
    pub(crate) record: Record,
    pub(crate) id: CredentialId,
    pub vault_id: VaultId,
    pub labels: Labels,
    pub auth: Auth,
    /// [`Tokens`], until it is archived.
    pub(super) sealed: Option<String>,
    pub(crate) refresh_progress: Option<Progress>,
}

impl Document for Credential {
    const KIND: Kind = "vault_credential";
}

/// Exactly the API's `auth` object, so nothing secret may be added to it.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum Auth {
    McpOauth { mcp_server_url: String, expires_at: Option<Timestamp>, refresh: Option<Refresh> },
    StaticBearer { mcp_server_url: String },
    EnvironmentVariable { secret_name: String, networking: Scope, injection_location: Location },
}

#[derive(Clone, Serialize, Deserialize, JsonSchema)]
pub struct Refresh {
    pub client_id: String,
    pub token_endpoint: String,
    pub token_endpoint_auth: ClientAuth,
    pub resource: Option<String>,
    pub scope: Option<String>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
pub enum ClientAuth {
    None,
    ClientSecretBasic,
    ClientSecretPost,
}

/// The hosts that a variable's secret may be sent to.
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(tag = "type", rename_all = "snake_case")]
#[schemars(rename = "CredentialNetworking")]
pub enum Scope {
    Unrestricted,
    Limited { allowed_hosts: Vec<String> },
}

#[derive(Clone, Copy, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "InjectionLocation")]
pub struct Location {
    pub header: bool,
    pub body: bool,
}

impl Location {
    pub(crate) const BOTH: Self = Self { header: true, body: true };
}

#[derive(Clone, Default, Serialize, Deserialize)]
pub(crate) struct Tokens {
    /// The access token, the bearer token or the variable's value.
    pub token: String,
    pub refresh_token: Option<String>,
    pub client_secret: Option<String>,
}

/// What an MCP server is shown.
#[derive(Clone)]
pub(crate) struct Bearer {
    pub vault: VaultId,
    pub id: CredentialId,
    pub token: String,
    expires_at: Option<Timestamp>,
}

impl Bearer {
    pub(crate) fn has_expired(&self) -> bool {
        self.expires_at.is_some_and(|at| at <= Timestamp::now())
    }
}

impl Credential {
    pub(super) fn new(vault_id: VaultId, labels: Labels, auth: Auth) -> Self {
        let id = CredentialId::random();
        // No variable's name is a URL, so the two kinds of key cannot collide.
        let key = auth.mcp_url().and_then(normal_url).or(auth.variable_name().map(str::to_owned));
        let record = Record { key, ..Record::new(Credential::KIND, id, &()).under(vault_id) };
        Self { record, id, vault_id, labels, auth, sealed: None, refresh_progress: None }
    }

    pub(super) fn from_record(record: Record) -> Result<Self> {
        let parsed: Self = record.parse()?;
        Ok(Self { record, ..parsed })
    }

    pub(crate) fn to_record(&self) -> Record {
        Record { body: json!(self), ..self.record.clone() }
    }

    pub(super) fn into_change(self) -> Change {
        Change::of(Write::Replace, self.to_record())
    }

    pub(super) fn archived(self) -> Self {
        Self { record: archived(self.record), sealed: None, refresh_progress: None, ..self }
    }
}

impl Auth {
    pub(crate) fn mcp_url(&self) -> Option<&str> {
        match self {
            Self::McpOauth { mcp_server_url, .. } | Self::StaticBearer { mcp_server_url } => {
                Some(mcp_server_url)
            }
            Self::EnvironmentVariable { .. } => None,
        }
    }

    pub(crate) fn variable_name(&self) -> Option<&str> {
        match self {
            Self::EnvironmentVariable { secret_name, .. } => Some(secret_name),
            Self::McpOauth { .. } | Self::StaticBearer { .. } => None,
        }
    }

    pub(crate) fn refresh(&self) -> Option<&Refresh> {
        match self {
            Self::McpOauth { refresh, .. } => refresh.as_ref(),
            Self::StaticBearer { .. } | Self::EnvironmentVariable { .. } => None,
        }
    }
}

impl Vault {
    pub(crate) fn reveal(&self, credential: &Credential) -> Result<Tokens> {
        let sealed = credential.sealed.as_deref();
        let sealed = sealed.ok_or_else(|| VaultError::Invalid(format!("{} is archived", credential.id)))?;
        self.keys.open(&credential.record.id, sealed)
    }

    pub(crate) fn conceal(&self, credential: &mut Credential, tokens: &Tokens) -> Result<()> {
        credential.sealed = Some(self.keys.seal(&credential.record.id, tokens)?);
        Ok(())
    }

    pub(crate) fn bearer(&self, credential: &Credential) -> Result<Bearer> {
        let expires_at =
            if let Auth::McpOauth { expires_at, .. } = credential.auth { expires_at } else { None };
        Ok(Bearer {
            vault: credential.vault_id,
            id: credential.id,
            token: self.reveal(credential)?.token,
            expires_at,
        })
    }
}

/// The form in which MCP URLs are compared: scheme and host in lower case, no default port, no trailing slash.
pub(crate) fn normal_url(text: &str) -> Option<String> {
    let url = Url::parse(text).ok()?;
    let query = url.query().map(|query| format!("?{query}")).unwrap_or_default();
    Some(format!("{}{}{query}", url.origin().ascii_serialization(), url.path().trim_end_matches('/')))
}

fn blank_record() -> Record {
    Record::new(Credential::KIND, "", &())
}
