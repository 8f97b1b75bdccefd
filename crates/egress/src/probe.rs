//! `mcp_oauth_validate`: the first steps of an MCP session, to learn whether a server accepts a credential.

use std::{io, time::Duration};

use http::{HeaderMap, Method, Request, StatusCode, header, response::Parts};
use http_body_util::BodyExt;
use reinsman_protocol::{CredentialId, Networking, SessionId, Timestamp, VaultId};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use url::Url;

use crate::{
    Body, Egress, Gate, Result, Rewriter, Rules, VaultError,
    dial::Route,
    hosts::{Host, Target},
    oauth::{self, Status},
    policy::Reach,
    swap::Scrubber,
    vault::Bearer,
};

const VALIDATION: &str = "vault_credential_validation";
const STEP_TIMEOUT: Duration = Duration::from_secs(15);
const MAX_REPLY_BYTES: usize = 4 << 20;
const MAX_EXCERPT_BYTES: usize = 4096;

/// The start of an error reply, scrubbed.
#[derive(Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[schemars(rename = "HttpExcerpt")]
pub(crate) struct Excerpt {
    status_code: u16,
    content_type: String,
    body: String,
    body_truncated: bool,
}

#[derive(Serialize, JsonSchema)]
pub struct CredentialValidation {
    #[schemars(extend("const" = VALIDATION))]
    r#type: &'static str,
    credential_id: CredentialId,
    vault_id: VaultId,
    status: Validity,
    has_refresh_token: bool,
    mcp_probe: Option<Failure>,
    refresh: Option<oauth::RefreshReport>,
    validated_at: Timestamp,
}

#[derive(Serialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Validity {
    Valid,
    Invalid,
    Unknown,
}

#[derive(Serialize, JsonSchema)]
#[schemars(rename = "FailedProbe")]
struct Failure {
    method: &'static str,
    http_response: Option<Excerpt>,
}

impl Egress {
    /// Answers `mcp_oauth_validate`: tries the credential on its server, refreshing it on a 401.
    pub async fn validate(
        &self,
        vault: VaultId,
        id: CredentialId,
    ) -> Result<CredentialValidation, VaultError> {
        let shared = &self.0;
        let credential = shared.vault.live_credential(vault, id).await?;
        let not_mcp = || VaultError::Invalid(format!("{id} is not a credential for an MCP server"));
        let url = credential.auth.mcp_url().and_then(|url| Url::parse(url).ok()).ok_or_else(not_mcp)?;
        let route = Route::granted(Target::of_url(url.as_str()).ok_or_else(not_mcp)?, Reach::Named);
        // No environment applies. The caller named these hosts, as they could in any allow-list.
        let endpoint = credential.auth.refresh().and_then(|refresh| Host::of_url(&refresh.token_endpoint));
        let allowed_hosts = endpoint.iter().map(Host::to_string).collect();
        let networking =
            Networking::Limited { allowed_hosts, allow_mcp_servers: false, allow_package_managers: false };
        let tenant = credential.record.tenant.clone();
        let gate =
            Gate::new(shared.clone(), Rules { tenant, ..Rules::new(SessionId::random(), networking) }, false);

        let bearer = shared.vault.bearer(&credential)?;
        let probe = async |bearer| {
            Probe { gate: &gate, route: &route, url: &url, bearer, headers: HeaderMap::new() }.run().await
        };
        let mut failure = probe(bearer.clone()).await.err();
        let mut refresh = None;
        let code = |response: &Option<Excerpt>| response.as_ref().map(|response| response.status_code);
        if failure.as_ref().is_some_and(|failure| code(&failure.http_response) == Some(401)) {
            let unreached = oauth::Renewal { bearer: None, outcome: Status::ConnectError.into() };
            let renewal = oauth::renew(&gate, &bearer).await.unwrap_or(unreached);
            if let Some(fresh) = renewal.bearer {
                failure = probe(fresh).await.err();
            }
            refresh = Some(renewal.outcome);
        }
        let verdict = |response| match code(response) {
            Some(400..=499) if !matches!(code(response), Some(408 | 429)) => Validity::Invalid,
            _ => Validity::Unknown,
        };
        let status = match (&failure, &refresh) {
            (None, _) => Validity::Valid,
            (_, Some(refresh)) if matches!(code(&refresh.http_response), Some(200..=299)) => {
                Validity::Invalid
            }
            (_, Some(refresh)) if matches!(refresh.status, Status::Failed | Status::ConnectError) => {
                verdict(&refresh.http_response)
            }
            (Some(failure), _) => verdict(&failure.http_response),
        };
        Ok(CredentialValidation {
            r#type: VALIDATION,
            credential_id: id,
            vault_id: vault,
            status,
            has_refresh_token: credential.auth.refresh().is_some(),
            mcp_probe: failure,
            refresh,
            validated_at: Timestamp::now(),
        })
    }
}

struct Probe<'a> {
    gate: &'a Gate,
    route: &'a Route,
    url: &'a Url,
    bearer: Bearer,
    /// What the server's first reply asks us to repeat.
    headers: HeaderMap,
}

impl Probe<'_> {
    async fn run(mut self) -> Result<(), Failure> {
        let client = json!({"name": "reinsman", "version": env!("CARGO_PKG_VERSION")});
        let hello = json!({"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": client});
        let server = self.call("initialize", hello).await?;
        if let Some(version) = server["protocolVersion"].as_str().and_then(|version| version.parse().ok()) {
            self.headers.insert("mcp-protocol-version", version);
        }
        self.exchange(Method::POST, json!({"jsonrpc": "2.0", "method": "notifications/initialized"})).await;
        let listed = self.call("tools/list", json!({})).await;
        if self.headers.contains_key("mcp-session-id") {
            self.exchange(Method::DELETE, Value::Null).await;
        }
        listed.map(drop)
    }

    async fn call(&mut self, method: &'static str, params: Value) -> Result<Value, Failure> {
        let message = json!({"jsonrpc": "2.0", "id": method, "method": method, "params": params});
        let (head, body) =
            self.exchange(Method::POST, message).await.ok_or(Failure { method, http_response: None })?;
        if let Some(session) = head.headers.get("mcp-session-id") {
            self.headers.insert("mcp-session-id", session.clone());
        }
        let result =
            answer_in(&body).filter(|_| head.status == StatusCode::OK).and_then(|a| a.get("result").cloned());
        let excerpt = || Excerpt::new(&head, &body, &Scrubber::default().build());
        result.ok_or_else(|| Failure { method, http_response: Some(excerpt()) })
    }

    async fn exchange(&self, method: Method, message: Value) -> Option<(Parts, Vec<u8>)> {
        let mut request = Request::builder()
            .method(method)
            .uri(self.url.as_str())
            .header(header::CONTENT_TYPE, "application/json")
            .header(header::ACCEPT, "application/json, text/event-stream")
            .header(header::USER_AGENT, "reinsman")
            .body(if message.is_null() { String::new() } else { message.to_string() }.into())
            .ok()?;
        request.headers_mut().extend(self.headers.clone());
        let exchange = async {
            let (head, body) =
                self.gate.send(self.route, request, Some(&self.bearer)).await.ok()?.into_parts();
            // A server may keep its event stream open after it has answered.
            let answered = |body: &[u8]| body.ends_with(b"\n") && answer_in(body).is_some();
            Some((head, read_up_to(body, MAX_REPLY_BYTES, answered).await.ok()?))
        };
        tokio::time::timeout(STEP_TIMEOUT, exchange).await.ok()?
    }
}

/// The JSON-RPC response in a body that is JSON or an event stream.
fn answer_in(body: &[u8]) -> Option<Value> {
    let events = body.split(|&byte| byte == b'\n').filter_map(|line| line.strip_prefix(b"data:"));
    let mut messages =
        [body].into_iter().chain(events).filter_map(|text| serde_json::from_slice::<Value>(text).ok());
    messages.find(|message| message.get("result").or(message.get("error")).is_some())
}

/// Reads until the body ends, passes `limit` or is `enough`.
pub(crate) async fn read_up_to(
    mut body: Body,
    limit: usize,
    enough: fn(&[u8]) -> bool,
) -> io::Result<Vec<u8>> {
    let mut bytes = Vec::new();
    while bytes.len() <= limit && !enough(&bytes) {
        let Some(frame) = body.frame().await else { break };
        bytes.extend_from_slice(&frame?.into_data().unwrap_or_default());
    }
    Ok(bytes)
}

impl Excerpt {
    pub(crate) fn new(head: &Parts, body: &[u8], scrubber: &Rewriter) -> Self {
        // Scrubbed before it is cut, or the cut could leave half of a secret.
        let body = scrubber.rewrite(body);
        let content_type =
            head.headers.get(header::CONTENT_TYPE).map(|value| scrubber.rewrite(value.as_bytes()));
        Self {
            status_code: head.status.as_u16(),
            content_type: String::from_utf8_lossy(&content_type.unwrap_or_default()).into_owned(),
            body: String::from_utf8_lossy(&body[..body.len().min(MAX_EXCERPT_BYTES)]).into_owned(),
            body_truncated: body.len() > MAX_EXCERPT_BYTES,
        }
    }
}
