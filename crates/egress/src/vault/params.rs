//! The API's request bodies. An error names the field and never quotes its value.

use std::collections::BTreeMap;

use reinsman_protocol::{Object, Timestamp};
use serde::{Deserialize, Deserializer, de::DeserializeOwned};
use serde_json::Value;

use super::{Auth, ClientAuth, Credential, Labels, Location, Refresh, Result, Scope, Tokens, VaultError};
use crate::{check_host_pattern, gate::CA_VARIABLES, hosts::Target, oauth::Progress};

const MAX_SECRET_BYTES: usize = 16 * 1024;
const MAX_HOSTS: usize = 16;
const MAX_URL_BYTES: usize = 2048;

/// Declares request objects, which all refuse fields that they do not know.
macro_rules! objects {
    ($($name:ident { $($(#[$attribute:meta])* $field:ident: $type:ty),* $(,)? })*) => {$(
        #[derive(Deserialize)]
        #[serde(deny_unknown_fields, expecting = "an object")]
        struct $name { $($(#[$attribute])* $field: $type),* }
    )*};
}

objects! {
    VaultParams { display_name: Option<String>, metadata: Option<Patch> }
    CredentialParams {
        auth: Option<Object>,
        #[serde(default, deserialize_with = "nullable")]
        display_name: Option<Option<String>>,
        metadata: Option<Patch>,
    }
    NewOauth { access_token: String, mcp_server_url: String, expires_at: Option<String>, refresh: Option<NewRefresh> }
    NewRefresh {
        client_id: String,
        refresh_token: String,
        token_endpoint: String,
        token_endpoint_auth: ClientAuthParams,
        resource: Option<String>,
        scope: Option<String>,
    }
    ClientAuthParams { r#type: String, client_secret: Option<String> }
    NewBearer { token: String, mcp_server_url: String }
    NewVariable { secret_name: String, secret_value: String, networking: Scope, injection_location: Option<LocationParams> }
    LocationParams { header: Option<bool>, body: Option<bool> }
    OauthUpdate {
        access_token: Option<String>,
        #[serde(default, deserialize_with = "nullable")]
        expires_at: Option<Option<String>>,
        refresh: Option<RefreshUpdate>,
    }
    RefreshUpdate { refresh_token: Option<String>, scope: Option<String>, token_endpoint_auth: Option<ClientAuthParams> }
    BearerUpdate { token: Option<String> }
    VariableUpdate { secret_value: Option<String>, networking: Option<Scope>, injection_location: Option<LocationParams> }
}

/// Metadata in which null deletes a key.
type Patch = BTreeMap<String, Option<String>>;

pub(super) fn new_vault(params: Value) -> Result<Labels> {
    let labels = updated_vault(Labels::default(), params)?;
    require(labels.display_name.is_some(), "display_name", "is required")?;
    Ok(labels)
}

pub(super) fn updated_vault(mut labels: Labels, params: Value) -> Result<Labels> {
    let params: VaultParams = parse("", params)?;
    relabel(&mut labels, params.display_name.map(Some), params.metadata)?;
    Ok(labels)
}

pub(super) fn new_credential(params: Value) -> Result<(Labels, Auth, Tokens)> {
    let params: CredentialParams = parse("", params)?;
    let (mut labels, mut tokens) = (Labels::default(), Tokens::default());
    relabel(
        &mut labels,
        params.display_name.map(|name| name.filter(|name| !name.is_empty())),
        params.metadata,
    )?;
    let (kind, fields) = untag(params.auth.ok_or_else(|| VaultError::invalid("auth", "is required"))?);
    let auth = match kind.as_str() {
        Some("mcp_oauth") => {
            let new: NewOauth = parse("auth", fields)?;
            tokens.token = new.access_token;
            Auth::McpOauth {
                mcp_server_url: new.mcp_server_url,
                expires_at: expiry(new.expires_at)?,
                refresh: new.refresh.map(|refresh| new_refresh(refresh, &mut tokens)).transpose()?,
            }
        }
        Some("static_bearer") => {
            let new: NewBearer = parse("auth", fields)?;
            tokens.token = new.token;
            Auth::StaticBearer { mcp_server_url: new.mcp_server_url }
        }
        Some("environment_variable") => {
            let new: NewVariable = parse("auth", fields)?;
            tokens.token = new.secret_value;
            let nowhere = Location { header: false, body: false };
            let injection_location =
                new.injection_location.map_or(Location::BOTH, |given| given.over(nowhere));
            Auth::EnvironmentVariable {
                secret_name: new.secret_name,
                networking: new.networking,
                injection_location,
            }
        }
        _ => {
            return Err(VaultError::invalid(
                "auth.type",
                "expected mcp_oauth, static_bearer or environment_variable",
            ));
        }
    };
    check(&auth, &tokens)?;
    Ok((labels, auth, tokens))
}

fn new_refresh(new: NewRefresh, tokens: &mut Tokens) -> Result<Refresh> {
    let token_endpoint_auth = new.token_endpoint_auth.kind()?;
    tokens.refresh_token = Some(new.refresh_token);
    tokens.client_secret = new.token_endpoint_auth.client_secret;
    let NewRefresh { client_id, token_endpoint, resource, scope, .. } = new;
    Ok(Refresh {
        client_id,
        token_endpoint,
        token_endpoint_auth,
        resource,
        scope: scope.filter(|s| !s.is_empty()),
    })
}

pub(super) fn update_credential(
    credential: &mut Credential,
    tokens: &mut Tokens,
    params: Value,
) -> Result<()> {
    let params: CredentialParams = parse("", params)?;
    relabel(&mut credential.labels, params.display_name, params.metadata)?;
    let Some((kind, fields)) = params.auth.map(untag) else { return Ok(()) };
    match (kind.as_str(), &mut credential.auth) {
        (Some("mcp_oauth"), Auth::McpOauth { expires_at, refresh, .. }) => {
            let update: OauthUpdate = parse("auth", fields)?;
            set(&mut tokens.token, update.access_token);
            set(expires_at, update.expires_at.map(expiry).transpose()?);
            if let Some(update) = update.refresh {
                let absent = || VaultError::invalid("auth.refresh", "the credential was made without one");
                update_refresh(refresh.as_mut().ok_or_else(absent)?, tokens, update)?;
            }
            credential.refresh_progress.take_if(|progress| matches!(progress, Progress::Failed(_)));
        }
        (Some("static_bearer"), Auth::StaticBearer { .. }) => {
            set(&mut tokens.token, parse::<BearerUpdate>("auth", fields)?.token);
        }
        (Some("environment_variable"), Auth::EnvironmentVariable { networking, injection_location, .. }) => {
            let update: VariableUpdate = parse("auth", fields)?;
            set(&mut tokens.token, update.secret_value);
            set(networking, update.networking);
            set(injection_location, update.injection_location.map(|given| given.over(*injection_location)));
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

fn update_refresh(refresh: &mut Refresh, tokens: &mut Tokens, update: RefreshUpdate) -> Result<()> {
    set(&mut tokens.refresh_token, update.refresh_token.map(Some));
    set(&mut refresh.scope, update.scope.map(|scope| Some(scope).filter(|scope| !scope.is_empty())));
    if let Some(client) = update.token_endpoint_auth {
        let has_secret =
            client.kind()? != ClientAuth::None && refresh.token_endpoint_auth != ClientAuth::None;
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
            let field = "auth.networking.allowed_hosts";
            require(allowed_hosts.len() <= MAX_HOSTS, field, format_args!("at most {MAX_HOSTS} hosts"))?;
            allowed_hosts.iter().enumerate().try_for_each(|(index, host)| {
                let field = format!("{field}[{index}]");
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

fn relabel(labels: &mut Labels, name: Option<Option<String>>, patch: Option<Patch>) -> Result<()> {
    let has = |text: &str, min: usize, max: usize| (min..=max).contains(&text.chars().count());
    set(&mut labels.display_name, name);
    require(
        labels.display_name.iter().all(|name| has(name, 1, 255)),
        "display_name",
        "must have 1 to 255 characters",
    )?;
    for (key, value) in patch.unwrap_or_default() {
        require(has(&key, 1, 64), "metadata", "a key must have 1 to 64 characters")?;
        require(
            value.iter().all(|value| has(value, 0, 512)),
            &format!("metadata.{key}"),
            "at most 512 characters",
        )?;
        match value {
            Some(value) => labels.metadata.insert(key, value),
            None => labels.metadata.remove(&key),
        };
    }
    require(labels.metadata.len() <= 16, "metadata", "at most 16 pairs")
}

impl ClientAuthParams {
    fn kind(&self) -> Result<ClientAuth> {
        parse("auth.refresh.token_endpoint_auth", serde_json::json!({"type": self.r#type}))
    }
}

impl LocationParams {
    fn over(self, old: Location) -> Location {
        Location { header: self.header.unwrap_or(old.header), body: self.body.unwrap_or(old.body) }
    }
}

fn expiry(text: Option<String>) -> Result<Option<Timestamp>> {
    let time = text.map(|text| text.parse()).transpose();
    time.map_err(|_| VaultError::invalid("auth.expires_at", "expected a time in RFC 3339"))
}

/// Takes `type` out by hand: serde's tagged enums forget which field an error is in.
fn untag(mut auth: Object) -> (Value, Value) {
    (auth.remove("type").unwrap_or_default(), auth.into())
}

fn parse<T: DeserializeOwned>(parent: &str, value: Value) -> Result<T> {
    serde_path_to_error::deserialize(value).map_err(|error| {
        let path = format!("{parent}.{}", error.path());
        let field = Some(path.trim_matches('.')).filter(|path| !path.is_empty()).unwrap_or("body");
        let message = error.inner().to_string();
        // Serde quotes the value that it got before it says what it expected.
        match message.rsplit_once(", expected ") {
            _ if message.starts_with("unknown field") || message.starts_with("missing field") => {
                VaultError::invalid(field, &message)
            }
            Some((_, expected)) if !expected.contains("enum") => {
                VaultError::invalid(field, format!("expected {expected}"))
            }
            _ => VaultError::invalid(field, "has the wrong type"),
        }
    })
}

/// Tells a null, which clears, from an absent field, which keeps.
fn nullable<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Option<String>>, D::Error> {
    Option::deserialize(deserializer).map(Some)
}

fn set<T>(place: &mut T, value: Option<T>) {
    if let Some(value) = value {
        *place = value;
    }
}

fn require(holds: bool, field: &str, otherwise: impl std::fmt::Display) -> Result<()> {
    if holds { Ok(()) } else { Err(VaultError::invalid(field, otherwise)) }
}
