//! Refreshing OAuth tokens. A refresh token may work only once, so whoever needs a new access token first
//! claims the credential by compare-and-swap, and everyone else, in any process, waits for the result.

use std::time::Duration;

use base64::prelude::*;
use bytes::Bytes;
use http::{Method, Request, header};
use reinsman_protocol::Timestamp;
use reinsman_resources::outbox::{self, Notice};
use reinsman_store::{self as store, Write};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use url::{Url, form_urlencoded};

use crate::{
    Error, Gate, Result, Vault, VaultError,
    dial::Route,
    hosts::Target,
    policy::Reach,
    probe::{Excerpt, read_up_to},
    swap::Scrubber,
    vault::{Auth, Bearer, ClientAuth, Credential, Refresh, Tokens, check_token},
};

const REQUEST_TIMEOUT: Duration = Duration::from_secs(20);
/// After this long, whoever made a claim is taken to be dead.
const CLAIM: Duration = Duration::from_secs(30);
const POLL: Duration = Duration::from_millis(25);
const MAX_GRANT_BYTES: usize = 256 * 1024;

#[derive(Clone, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub(crate) enum Progress {
    Claimed {
        until: Timestamp,
    },
    /// The last attempt failed, which those who waited for it need to know.
    Failed(RefreshReport),
}

/// The `refresh` object of a validation.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "RefreshAttempt")]
pub(crate) struct RefreshReport {
    pub status: Status,
    pub http_response: Option<Excerpt>,
}

#[derive(Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
#[schemars(rename = "RefreshStatus")]
pub(crate) enum Status {
    Succeeded,
    Failed,
    ConnectError,
    NoRefreshToken,
}

pub(crate) struct Renewal {
    /// The new token, which is already stored.
    pub bearer: Option<Bearer>,
    pub outcome: RefreshReport,
}

struct Grant {
    access_token: String,
    refresh_token: Option<String>,
    expires_at: Option<Timestamp>,
}

/// Gets a token to use in place of `stale`.
pub(crate) async fn renew(gate: &Gate, stale: &Bearer) -> Result<Renewal> {
    // In a task of its own: were the caller to give up half-way, the only copy of the new tokens would be lost.
    let task = reinsman_task::spawn(renew_once(gate.clone(), stale.clone()));
    task.await.map_err(|error| Error::failed("the token's refresh was cut short", &error))?
}

async fn renew_once(gate: Gate, stale: Bearer) -> Result<Renewal> {
    let vault = &gate.0.shared.vault;
    let mut admitted: Option<(String, Route)> = None;
    let mut refreshed = false;
    let mut first_revision = None;
    loop {
        let mut credential = vault.live_credential(stale.vault, stale.id).await?;
        let bearer = vault.bearer(&credential)?;
        // Some servers extend a token's life and hand the same one back.
        if refreshed || bearer.token != stale.token || stale.has_expired() && !bearer.has_expired() {
            return Ok(Renewal { bearer: Some(bearer), outcome: Status::Succeeded.into() });
        }
        let Some(refresh) = credential.auth.refresh().cloned() else {
            return Ok(Renewal { bearer: None, outcome: Status::NoRefreshToken.into() });
        };
        let now = Timestamp::now();
        let is_news = *first_revision.get_or_insert(credential.record.revision) != credential.record.revision;
        match credential.refresh_progress.clone() {
            Some(Progress::Claimed { until }) if now < until => {
                tokio::time::sleep(POLL).await;
                continue;
            }
            Some(Progress::Failed(outcome)) if is_news => {
                return Ok(Renewal { bearer: None, outcome });
            }
            _ => {}
        }
        // Before the claim, since one session's policy must not fail the refresh for others.
        let Some((_, route)) = admitted.as_ref().filter(|(endpoint, _)| *endpoint == refresh.token_endpoint)
        else {
            admitted = Some((refresh.token_endpoint.clone(), admit(&gate, &refresh).await?));
            continue;
        };
        let _before_exit = gate.0.shared.refreshing.read().await;
        credential.refresh_progress = Some(Progress::Claimed { until: now + CLAIM });
        if !replace(vault, &credential).await? {
            continue;
        }
        let used = vault.reveal(&credential)?;
        let answer =
            tokio::time::timeout(REQUEST_TIMEOUT, request_grant(&gate, route, &credential, &refresh, &used));
        let answer = answer.await.unwrap_or_else(|_| Ok(Err(Status::ConnectError.into())));
        settle(vault, &credential, &used, answer.as_ref().ok()).await?;
        match answer? {
            Ok(_) => refreshed = true,
            Err(outcome) => {
                tracing::warn!(credential = %stale.id, "proxy: an OAuth token could not be refreshed");
                return Ok(Renewal { bearer: None, outcome });
            }
        }
    }
}

async fn admit(gate: &Gate, refresh: &Refresh) -> Result<Route> {
    let target = Target::of_url(&refresh.token_endpoint).ok_or(Error::Failed("bad token endpoint".into()))?;
    // Allowing an MCP server is no use without the server that issues its tokens.
    gate.admit(
        target,
        &Method::POST,
        gate.0.dialer.policy.last_read().allows_mcp_servers.then_some(Reach::Public),
    )
    .await
}

/// The outer error is a refusal by this session's policy, which says nothing about the credential.
async fn request_grant(
    gate: &Gate,
    route: &Route,
    credential: &Credential,
    refresh: &Refresh,
    tokens: &Tokens,
) -> Result<Result<Grant, RefreshReport>> {
    let mut scrubber = Scrubber::default();
    for secret in [Some(&tokens.token), tokens.refresh_token.as_ref(), tokens.client_secret.as_ref()] {
        secret.inspect(|secret| scrubber.mask(secret));
    }
    let visit = gate.visit(&route.target, &Method::POST);
    visit.used.insert(credential.id.to_string());
    // Not `Gate::send`: its scrubbing would ruin a grant that repeats a token.
    let response = gate
        .0
        .dialer
        .send(&route.with_secret(true), grant_request(refresh, tokens)?.map(crate::full), None)
        .await;
    let nothing = Scrubber::default().build();
    let response = match visit.end(response.and_then(|response| crate::swap::scrub_reply(&nothing, response)))
    {
        Ok(response) => response,
        Err(Error::Failed(_)) => return Ok(Err(Status::ConnectError.into())),
        Err(refusal) => return Err(refusal),
    };
    let (head, body) = response.into_parts();
    let Ok(body) = read_up_to(body, MAX_GRANT_BYTES, |_| false).await else {
        return Ok(Err(Status::ConnectError.into()));
    };
    let json: Value = serde_json::from_slice(&body).unwrap_or_default();
    if let Some(grant) = parse_grant(&json).filter(|_| head.status.is_success()) {
        return Ok(Ok(grant));
    }
    // A success that we cannot read may hold new tokens, which we would not know to scrub.
    let shown = if head.status.is_success() && !json["error"].is_string() { &[][..] } else { &body };
    Ok(Err(RefreshReport {
        status: Status::Failed,
        http_response: Some(Excerpt::new(&head, shown, &scrubber.build())),
    }))
}

fn grant_request(refresh: &Refresh, tokens: &Tokens) -> Result<Request<Bytes>> {
    let url =
        Url::parse(&refresh.token_endpoint).map_err(|error| Error::failed("bad token endpoint", &error))?;
    let mut request = Request::post(url.as_str())
        .header(header::CONTENT_TYPE, "application/x-www-form-urlencoded")
        .header(header::ACCEPT, "application/json")
        .header(header::USER_AGENT, "reinsman");
    let mut id = Some(refresh.client_id.as_str());
    let mut secret = tokens.client_secret.as_deref();
    if refresh.token_endpoint_auth == ClientAuth::ClientSecretBasic {
        // RFC 6749, section 2.3.1: each half is form-encoded first.
        let encode = |half: Option<&str>| {
            form_urlencoded::byte_serialize(half.unwrap_or_default().as_bytes()).collect()
        };
        let pair: [String; 2] = [encode(id.take()), encode(secret.take())];
        request = request
            .header(header::AUTHORIZATION, format!("Basic {}", BASE64_STANDARD.encode(pair.join(":"))));
    }
    let fields = [
        ("grant_type", Some("refresh_token")),
        ("refresh_token", tokens.refresh_token.as_deref()),
        ("client_id", id),
        ("client_secret", secret),
        ("scope", refresh.scope.as_deref()),
        ("resource", refresh.resource.as_deref()),
    ];
    let present = fields.into_iter().filter_map(|(name, value)| Some((name, value?)));
    let form = form_urlencoded::Serializer::new(String::new()).extend_pairs(present).finish();
    request.body(form.into()).map_err(|error| Error::failed("bad token endpoint", &error))
}

fn parse_grant(json: &Value) -> Option<Grant> {
    let token =
        |name| json[name].as_str().filter(|token| check_token(name, token).is_ok()).map(str::to_owned);
    // Some servers write the number as a string.
    let seconds = json["expires_in"].as_u64().or_else(|| json["expires_in"].as_str()?.parse().ok());
    let lifetime = seconds.filter(|seconds| (1..=u32::MAX.into()).contains(seconds)).map(Duration::from_secs);
    Some(Grant {
        access_token: token("access_token")?,
        refresh_token: token("refresh_token"),
        expires_at: lifetime.map(|lifetime| Timestamp::now() + lifetime),
    })
}

/// Stores the answer and gives the claim up. It outwaits a short failure of the store, to keep the new tokens.
async fn settle(
    vault: &Vault,
    claimed: &Credential,
    used: &Tokens,
    answer: Option<&Result<Grant, RefreshReport>>,
) -> Result<(), VaultError> {
    let attempt = async || {
        let mut credential = vault.live_credential(claimed.vault_id, claimed.id).await?;
        let mut tokens = vault.reveal(&credential)?;
        credential.refresh_progress = None;
        // Whatever a user has set in the meantime wins.
        match answer {
            Some(Ok(grant)) => {
                if let (true, Auth::McpOauth { expires_at, .. }) =
                    (tokens.token == used.token, &mut credential.auth)
                {
                    tokens.token = grant.access_token.clone();
                    *expires_at = grant.expires_at;
                }
                if tokens.refresh_token == used.refresh_token && grant.refresh_token.is_some() {
                    tokens.refresh_token.clone_from(&grant.refresh_token);
                }
                credential.record.updated_at = Timestamp::now();
            }
            Some(Err(outcome)) if tokens.refresh_token == used.refresh_token => {
                credential.refresh_progress = Some(Progress::Failed(outcome.clone()));
            }
            _ => {}
        }
        vault.conceal(&mut credential, &tokens)?;
        replace(vault, &credential).await
    };
    let deadline = Timestamp::now() + CLAIM;
    loop {
        match attempt().await {
            Ok(true) => return Ok(()),
            Ok(false) => {}
            Err(VaultError::Store(_)) if Timestamp::now() < deadline => tokio::time::sleep(10 * POLL).await,
            Err(error) => return Err(error),
        }
    }
}

/// False if someone else changed the credential first.
async fn replace(vault: &Vault, credential: &Credential) -> Result<bool, VaultError> {
    let record = credential.to_record();
    let has_failed = matches!(credential.refresh_progress, Some(Progress::Failed(_)));
    let notices = Vec::from_iter(Notice::about(&record, "refresh_failed").filter(|_| has_failed));
    let tenant = vault.store.within(&record.tenant);
    let writes = outbox::with_deliveries(&*tenant, vec![Write::Replace(record)], notices);
    match async { tenant.commit(writes.await?).await }.await {
        Ok(()) => Ok(true),
        Err(store::Error::Stale) => Ok(false),
        Err(error) => Err(error.into()),
    }
}

impl From<Status> for RefreshReport {
    fn from(status: Status) -> Self {
        Self { status, http_response: None }
    }
}
