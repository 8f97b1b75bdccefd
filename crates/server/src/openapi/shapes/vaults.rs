//! Vaults, credentials and the audit trail.

use reinsman_protocol::{CredentialId, Metadata, Timestamp, VaultId};

use super::{HttpUrl, List, MetadataPatch, Stamps, Text, tombstone, typed};

type Secret = Text<1, 16_384>;

requests! {
    pub(crate) struct VaultParams { display_name: Text<1, 255>, metadata: Option<MetadataPatch> }

    pub(crate) struct VaultChange { display_name: Option<Text<1, 255>>, metadata: Option<MetadataPatch> }

    pub(crate) struct CredentialParams {
        auth: AuthParams,
        display_name: Option<Text<0, 255>>,
        metadata: Option<MetadataPatch>,
    }

    pub(crate) struct CredentialChange {
        auth: Option<AuthChange>,
        display_name: Option<Text<1, 255>>,
        metadata: Option<MetadataPatch>,
    }

    #[schemars(tag = "type")]
    enum AuthParams {
        McpOauth {
            mcp_server_url: HttpUrl,
            access_token: Secret,
            expires_at: Option<Timestamp>,
            refresh: Option<RefreshParams>,
        },
        StaticBearer { mcp_server_url: HttpUrl, token: Secret },
        EnvironmentVariable {
            #[schemars(pattern("^[A-Za-z_][A-Za-z0-9_]{0,254}$"))]
            secret_name: String,
            secret_value: Secret,
            networking: CredentialNetworking,
            injection_location: Option<InjectionLocation>,
        },
    }

    #[schemars(tag = "type")]
    enum AuthChange {
        McpOauth {
            access_token: Option<Secret>,
            expires_at: Option<Timestamp>,
            refresh: Option<RefreshChange>,
        },
        StaticBearer { token: Option<Secret> },
        EnvironmentVariable {
            secret_value: Option<Secret>,
            networking: Option<CredentialNetworking>,
            injection_location: Option<InjectionLocation>,
        },
    }

    struct RefreshParams {
        client_id: Secret,
        refresh_token: Secret,
        token_endpoint: HttpUrl,
        token_endpoint_auth: ClientAuthParams,
        resource: Option<String>,
        scope: Option<String>,
    }

    struct RefreshChange {
        refresh_token: Option<Secret>,
        scope: Option<String>,
        token_endpoint_auth: Option<ClientAuthParams>,
    }

    struct ClientAuthParams { r#type: ClientAuthType, client_secret: Option<Secret> }

    enum ClientAuthType { None, ClientSecretBasic, ClientSecretPost }

    #[schemars(tag = "type")]
    enum CredentialNetworking { Unrestricted, Limited { allowed_hosts: List<String, 0, 16> } }

    struct InjectionLocation { header: Option<bool>, body: Option<bool> }
}

replies! {
    #[schemars(transform = typed("vault"))]
    pub(crate) struct Vault { #[schemars(flatten)] stamps: Stamps, display_name: String, metadata: Metadata }

    #[schemars(transform = tombstone("vault"))]
    pub(crate) struct DeletedVault { id: String }

    #[schemars(transform = typed("vault_credential"))]
    pub(crate) struct Credential {
        #[schemars(flatten)]
        stamps: Stamps,
        vault_id: VaultId,
        display_name: Option<String>,
        metadata: Metadata,
        auth: Auth,
    }

    #[schemars(tag = "type")]
    enum Auth {
        McpOauth { mcp_server_url: String, expires_at: Option<Timestamp>, refresh: Option<Refresh> },
        StaticBearer { mcp_server_url: String },
        EnvironmentVariable {
            secret_name: String,
            networking: CredentialNetworking,
            injection_location: InjectionLocation,
        },
    }

    struct Refresh {
        client_id: String,
        token_endpoint: String,
        token_endpoint_auth: ClientAuth,
        resource: Option<String>,
        scope: Option<String>,
    }

    struct ClientAuth { r#type: ClientAuthType }

    #[schemars(transform = tombstone("vault_credential"))]
    pub(crate) struct DeletedCredential { id: String }

    #[schemars(transform = typed("vault_credential_validation"))]
    pub(crate) struct CredentialValidation {
        credential_id: CredentialId,
        vault_id: VaultId,
        status: Validity,
        has_refresh_token: bool,
        mcp_probe: Option<FailedProbe>,
        refresh: Option<RefreshAttempt>,
        validated_at: Timestamp,
    }

    enum Validity { Valid, Invalid, Unknown }

    struct FailedProbe { method: String, http_response: Option<HttpExcerpt> }

    struct RefreshAttempt { status: String, http_response: Option<HttpExcerpt> }

    struct HttpExcerpt { status_code: u16, content_type: String, body: String, body_truncated: bool }

    pub(crate) struct AuditEntry {
        id: String,
        number: u64,
        created_at: Timestamp,
        host: String,
        port: u16,
        method: String,
        allowed: bool,
        reason: Option<String>,
        secrets: Vec<String>,
    }
}
