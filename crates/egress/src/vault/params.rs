//! The API's request bodies. An error names the field and never quotes its value.

use reinsman_protocol::Timestamp;
use reinsman_request::{List, MetadataPatch, Omittable, Text, requests, words};

use super::{Auth, ClientAuth, Credential, Labels, Location, Refresh, Result, Scope, Tokens, VaultError};
use crate::{check_host_pattern, gate::CA_VARIABLES, hosts::Target, oauth::Progress};

const MAX_SECRET_BYTES: usize = 16 * 1024;
const MAX_URL_BYTES: usize = 2048;

requests! {
    pub struct VaultParams { display_name: Text<1, 255>, metadata: MetadataPatch }

    pub struct VaultChange { display_name: Option<Text<1, 255>>, metadata: MetadataPatch }

    pub struct CredentialParams {
        auth: AuthParams,
        display_name: Option<Text<0, 255>>,
        metadata: MetadataPatch,
    }

    pub struct CredentialChange {
        auth: Option<AuthChange>,
        display_name: Omittable<Option<Text<1, 255>>>,
        metadata: MetadataPatch,
    }

    enum AuthParams {
        McpOauth {
            mcp_server_url: String,
            access_token: String,
            #[format = "date-time"]
            expires_at: Option<String>,
            refresh: Option<RefreshParams>,
        },
        StaticBearer { mcp_server_url: String, token: String },
        EnvironmentVariable {
            #[pattern = "^[A-Za-z_][A-Za-z0-9_]{0,254}$"]
            secret_name: String,
            secret_value: String,
            networking: ScopeParams,
            injection_location: Option<LocationParams>,
        },
    }

    enum AuthChange {
        McpOauth {
            access_token: Option<String>,
            #[format = "date-time"]
            expires_at: Omittable<Option<String>>,
            refresh: Option<RefreshChange>,
        },
        StaticBearer { token: Option<String> },
        EnvironmentVariable {
            secret_value: Option<String>,
            networking: Option<ScopeParams>,
            injection_location: Option<LocationParams>,
        },
    }

    struct RefreshParams {
        client_id: String,
        refresh_token: String,
        token_endpoint: String,
        token_endpoint_auth: ClientAuthParams,
        resource: Option<String>,
        scope: Option<String>,
    }

    struct RefreshChange {
        /// With it, the whole of `refresh` is given anew.
        token_endpoint: Option<String>,
        client_id: Option<String>,
        resource: Option<String>,
        refresh_token: Option<String>,
        scope: Option<String>,
        token_endpoint_auth: Option<ClientAuthParams>,
    }

    struct ClientAuthParams { r#type: ClientAuthType, client_secret: Option<String> }

    enum ScopeParams { Unrestricted {}, Limited { allowed_hosts: List<String, 0, 16> } }

    struct LocationParams { header: Option<bool>, body: Option<bool> }
}

words! {
    enum ClientAuthType { None, ClientSecretBasic, ClientSecretPost }
}

impl VaultParams {
    pub(super) fn labels(self) -> Result<Labels> {
        VaultChange { display_name: Some(self.display_name), metadata: self.metadata }
            .applied_to(Labels::default())
    }
}

impl VaultChange {
    pub(super) fn applied_to(self, mut labels: Labels) -> Result<Labels> {
        set(&mut labels.display_name, self.display_name.map(|name| Some(name.0)));
        self.metadata.apply(&mut labels.metadata)?;
        Ok(labels)
    }
}

impl CredentialParams {
    pub(super) fn into_parts(self) -> Result<(Labels, Auth, Tokens)> {
        let display_name = self.display_name.map(|name| name.0).filter(|name| !name.is_empty());
        let mut labels = Labels { display_name, ..Labels::default() };
        self.metadata.apply(&mut labels.metadata)?;
        let mut tokens = Tokens::default();
        let auth = match self.auth {
            AuthParams::McpOauth { mcp_server_url, access_token, expires_at, refresh } => {
                tokens.token = access_token;
                let refresh = refresh.map(|refresh| new_refresh(refresh, &mut tokens));
                Auth::McpOauth { mcp_server_url, expires_at: expiry(expires_at)?, refresh }
            }
            AuthParams::StaticBearer { mcp_server_url, token } => {
                tokens.token = token;
                Auth::StaticBearer { mcp_server_url }
            }
            AuthParams::EnvironmentVariable { secret_name, secret_value, networking, injection_location } => {
                tokens.token = secret_value;
                let nowhere = Location { header: false, body: false };
                let injection_location =
                    injection_location.map_or(Location::BOTH, |given| given.over(nowhere));
                Auth::EnvironmentVariable { secret_name, networking: networking.into(), injection_location }
            }
        };
        check(&auth, &tokens)?;
        Ok((labels, auth, tokens))
    }
}

fn new_refresh(params: RefreshParams, tokens: &mut Tokens) -> Refresh {
    let RefreshParams { client_id, refresh_token, token_endpoint, token_endpoint_auth, resource, scope } =
        params;
    tokens.refresh_token = Some(refresh_token);
    tokens.client_secret = token_endpoint_auth.client_secret;
    let token_endpoint_auth = match token_endpoint_auth.r#type {
        ClientAuthType::None => ClientAuth::None,
        ClientAuthType::ClientSecretBasic => ClientAuth::ClientSecretBasic,
        ClientAuthType::ClientSecretPost => ClientAuth::ClientSecretPost,
    };
    Refresh {
        client_id,
        token_endpoint,
        token_endpoint_auth,
        resource,
        scope: scope.filter(|it| !it.is_empty()),
    }
}

impl CredentialChange {
    pub(super) fn apply(self, credential: &mut Credential, tokens: &mut Tokens) -> Result<()> {
        self.display_name.update(&mut credential.labels.display_name, |name| name.map(|name| name.0));
        self.metadata.apply(&mut credential.labels.metadata)?;
        let Some(change) = self.auth else { return Ok(()) };
        match (change, &mut credential.auth) {
            (
                AuthChange::McpOauth { access_token, expires_at: new_expiry, refresh: change },
                Auth::McpOauth { expires_at, refresh, .. },
            ) => {
                set(&mut tokens.token, access_token);
                set(expires_at, new_expiry.0.map(expiry).transpose()?);
                if let Some(change) = change {
                    update_refresh(refresh, tokens, change)?;
                }
                credential.refresh_progress.take_if(|progress| matches!(progress, Progress::Failed(_)));
            }
            (AuthChange::StaticBearer { token }, Auth::StaticBearer { .. }) => set(&mut tokens.token, token),
            (
                AuthChange::EnvironmentVariable {
                    secret_value,
                    networking: scope,
                    injection_location: location,
                },
                Auth::EnvironmentVariable { networking, injection_location, .. },
            ) => {
                set(&mut tokens.token, secret_value);
                set(networking, scope.map(Scope::from));
                set(injection_location, location.map(|given| given.over(*injection_location)));
            }
            _ => {
                return Err(VaultError::invalid(
                    "auth.type",
                    "must be the credential's type, which cannot change",
                ));
            }
        }
        check(&credential.auth, tokens)
    }
}

fn update_refresh(refresh: &mut Option<Refresh>, tokens: &mut Tokens, change: RefreshChange) -> Result<()> {
    // No stored secret is kept for a new endpoint, or whoever may edit a credential could have them sent anywhere.
    if let Some(token_endpoint) = change.token_endpoint {
        let missing = |name: &str| {
            VaultError::invalid(&format!("auth.refresh.{name}"), "is required with a token_endpoint")
        };
        let params = RefreshParams {
            token_endpoint,
            client_id: change.client_id.ok_or_else(|| missing("client_id"))?,
            refresh_token: change.refresh_token.ok_or_else(|| missing("refresh_token"))?,
            token_endpoint_auth: change.token_endpoint_auth.ok_or_else(|| missing("token_endpoint_auth"))?,
            resource: change.resource,
            scope: change.scope,
        };
        *refresh = Some(new_refresh(params, tokens));
        return Ok(());
    }
    let is_same_client = change.client_id.is_none() && change.resource.is_none();
    let refresh = refresh.as_mut().filter(|_| is_same_client).ok_or_else(|| {
        VaultError::invalid("auth.refresh.token_endpoint", "is required to add a client or replace it")
    })?;
    set(&mut tokens.refresh_token, change.refresh_token.map(Some));
    set(&mut refresh.scope, change.scope.map(|scope| Some(scope).filter(|scope| !scope.is_empty())));
    if let Some(client) = change.token_endpoint_auth {
        let has_secret =
            client.r#type != ClientAuthType::None && refresh.token_endpoint_auth != ClientAuth::None;
        require(
            has_secret,
            "auth.refresh.token_endpoint_auth",
            "only an existing client secret can be changed",
        )?;
        set(&mut tokens.client_secret, client.client_secret.map(Some));
    }
    Ok(())
}

fn check(auth: &Auth, tokens: &Tokens) -> Result<()> {
    match auth {
        Auth::McpOauth { mcp_server_url, refresh, .. } => {
            check_url("auth.mcp_server_url", mcp_server_url)?;
            check_token("auth.access_token", &tokens.token)?;
            refresh.as_ref().map_or(Ok(()), |refresh| check_refresh(refresh, tokens))
        }
        Auth::StaticBearer { mcp_server_url } => {
            check_url("auth.mcp_server_url", mcp_server_url)?;
            check_token("auth.token", &tokens.token)
        }
        Auth::EnvironmentVariable { secret_name, networking, injection_location: at } => {
            check_variable_name("auth.secret_name", secret_name)?;
            check_secret("auth.secret_value", &tokens.token)?;
            require(at.header || at.body, "auth.injection_location", "header or body must be true")?;
            let Scope::Limited { allowed_hosts } = networking else { return Ok(()) };
            allowed_hosts.iter().enumerate().try_for_each(|(index, host)| {
                let field = format!("auth.networking.allowed_hosts[{index}]");
                check_host_pattern(host).map_err(|why| VaultError::invalid(&field, why))?;
                require(!host.contains(':'), &field, "IPv6 addresses are not accepted")
            })
        }
    }
}

fn check_refresh(refresh: &Refresh, tokens: &Tokens) -> Result<()> {
    check_url("auth.refresh.token_endpoint", &refresh.token_endpoint)?;
    check_token("auth.refresh.client_id", &refresh.client_id)?;
    check_token("auth.refresh.refresh_token", tokens.refresh_token.as_deref().unwrap_or_default())?;
    for (name, value) in [("scope", &refresh.scope), ("resource", &refresh.resource)] {
        value.iter().try_for_each(|value| check_token(&format!("auth.refresh.{name}"), value))?;
    }
    let field = "auth.refresh.token_endpoint_auth.client_secret";
    match refresh.token_endpoint_auth {
        ClientAuth::None => require(tokens.client_secret.is_none(), field, "does not go with the type none"),
        _ => check_secret(field, tokens.client_secret.as_deref().unwrap_or_default()),
    }
}

pub(crate) fn check_secret(field: &str, value: &str) -> Result<()> {
    let fits = (1..=MAX_SECRET_BYTES).contains(&value.len());
    require(fits, field, format_args!("must have 1 to {MAX_SECRET_BYTES} bytes"))
}

/// For a secret that goes into a header.
pub(crate) fn check_token(field: &str, value: &str) -> Result<()> {
    check_secret(field, value)?;
    require(!value.contains(char::is_control), field, "must not hold line breaks or other control characters")
}

pub(crate) fn check_variable_name(field: &str, name: &str) -> Result<()> {
    let is_word =
        (1..=255).contains(&name.len()) && name.bytes().all(|b| b.is_ascii_alphanumeric() || b == b'_');
    let valid = is_word && !name.starts_with(|c: char| c.is_ascii_digit());
    require(valid, field, "expected 1 to 255 letters, digits and underscores, with no digit first")?;
    let proxies = ["HTTP_PROXY", "HTTPS_PROXY", "ALL_PROXY", "NO_PROXY", "NODE_USE_ENV_PROXY"];
    let reserved = proxies.iter().any(|own| own.eq_ignore_ascii_case(name))
        || ["PATH", "HOME"].iter().chain(CA_VARIABLES).any(|own| *own == name);
    require(!reserved, field, "the sandbox needs this variable for itself")
}

fn check_url(field: &str, text: &str) -> Result<()> {
    require(text.len() <= MAX_URL_BYTES, field, format_args!("at most {MAX_URL_BYTES} bytes"))?;
    require(Target::of_url(text).is_some(), field, "expected an http:// or https:// URL")?;
    let is_bare =
        url::Url::parse(text).is_ok_and(|url| url.username().is_empty() && url.password().is_none());
    require(is_bare, field, "must not hold a user name or password, since it is not kept secret")
}

impl From<ScopeParams> for Scope {
    fn from(params: ScopeParams) -> Self {
        match params {
            ScopeParams::Unrestricted {} => Self::Unrestricted,
            ScopeParams::Limited { allowed_hosts } => Self::Limited { allowed_hosts: allowed_hosts.0 },
        }
    }
}

impl LocationParams {
    fn over(self, old: Location) -> Location {
        Location { header: self.header.unwrap_or(old.header), body: self.body.unwrap_or(old.body) }
    }
}

/// It is read as text, since the error of a time would quote it.
fn expiry(text: Option<String>) -> Result<Option<Timestamp>> {
    let time = text.map(|text| text.parse()).transpose();
    time.map_err(|_| VaultError::invalid("auth.expires_at", "expected a time in RFC 3339"))
}

fn set<T>(place: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *place = value;
    }
}

fn require(holds: bool, field: &str, otherwise: impl std::fmt::Display) -> Result<()> {
    if holds { Ok(()) } else { Err(VaultError::invalid(field, otherwise)) }
}
