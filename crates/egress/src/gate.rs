//! One session's way out. Every request, the sandbox's or the brain's, is admitted, sent and audited here.

use std::{path::PathBuf, sync::Arc, time::Instant};

use bytes::Bytes;
use futures::future::{BoxFuture, FutureExt};
use http::{HeaderValue, Method, Request, Response, StatusCode, header};
use reinsman_protocol::{Networking, Resource, SessionId, VaultId};
use reinsman_store::TenantName;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    sync::Semaphore,
};

use crate::{
    Body, Error, Result, Secret,
    allowance::SessionAllowance,
    audit::OpenRequest,
    dial::{Dialer, Route},
    egress::Shared,
    full,
    hosts::{Host, Target},
    lock, loopback, oauth,
    policy::Reach,
    proxy::Connection,
    revoke::PresentPolicy,
    secrets::Secrets,
    swap,
    vault::Bearer,
};

/// Where a sandbox must have [`SandboxSetup::ca_bundle`].
pub const CA_BUNDLE_INSIDE: &str = "/run/reinsman-ca.pem";

/// The variables by which programs find their trusted authorities.
pub(crate) const CA_VARIABLES: &[&str] = &[
    "SSL_CERT_FILE",
    "CURL_CA_BUNDLE",
    "REQUESTS_CA_BUNDLE",
    "PIP_CERT",
    "GIT_SSL_CAINFO",
    "CARGO_HTTP_CAINFO",
    "NODE_EXTRA_CA_CERTS",
    // A `cafile` in any npmrc would override the one above.
    "npm_config_cafile",
    "AWS_CA_BUNDLE",
    "GRPC_DEFAULT_SSL_ROOTS_FILE_PATH",
];

/// A sandbox's connections beyond these wait their turn.
const MAX_CONNECTIONS: usize = 256;

#[derive(Clone)]
pub struct Gate(pub(crate) Arc<State>);

/// What a session may reach, and with which secrets.
#[derive(Clone)]
pub struct Rules {
    pub session: SessionId,
    /// Whose grants bound the private addresses that it may reach. [`Self::new`] takes the operator's.
    pub tenant: TenantName,
    pub networking: Networking,
    /// Where it can change. Connections that it no longer allows are closed.
    pub present: Option<PresentNetworking>,
    /// Ports of the sandbox's loopback that never lead to this machine's, since they would lead back.
    pub published_ports: Vec<u16>,
    /// The agent's MCP servers, for `allow_mcp_servers`.
    pub mcp_urls: Vec<String>,
    pub vault_ids: Vec<VaultId>,
    /// The repositories among these get the tokens that the vault keeps for them.
    pub resources: Vec<Resource>,
    /// Secrets that are not in a vault. Their hosts must be allowed like any other.
    pub secrets: Vec<Secret>,
    pub ask: Option<Ask>,
    pub local: Option<Local>,
}

/// Reads a session's `networking` again. `None` if that fails.
pub type PresentNetworking = Arc<dyn Fn() -> BoxFuture<'static, Option<Networking>> + Send + Sync>;

/// Asks a person, once, about a host that is not listed. It is named with its port, unless that is the web's.
/// With `None`, nobody was there to ask, and the question is put again next time.
pub type Ask = Arc<dyn Fn(String) -> BoxFuture<'static, Option<bool>> + Send + Sync>;

/// Answers a request that names no host, and so is for the proxy's port itself.
pub type Local = Arc<dyn Fn(Request<Body>) -> BoxFuture<'static, Response<Body>> + Send + Sync>;

/// Why the brain itself makes a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Purpose {
    /// A URL that the model chose. It never gets a secret.
    Web,
    /// An MCP server. It gets the vault's credential for its URL, if there is one.
    Mcp,
    /// An endpoint that the operator configured, and so allowed.
    Configured,
}

#[derive(Clone, Debug, PartialEq, Eq)]
pub struct SandboxSetup {
    /// Placeholders, and the variables that point to [`CA_BUNDLE_INSIDE`].
    pub env: Vec<(String, String)>,
    /// The file on this machine to mount at [`CA_BUNDLE_INSIDE`].
    pub ca_bundle: PathBuf,
}

pub(crate) struct State {
    pub shared: Arc<Shared>,
    pub dialer: Dialer,
    pub secrets: Secrets,
    pub local: Option<Local>,
    /// The session whose trail gets the entries, if there is one.
    audited: Option<SessionId>,
    ask: Option<Ask>,
    published_ports: Vec<u16>,
    allowance: Arc<SessionAllowance>,
    connections: Semaphore,
}

impl Rules {
    /// Rules with no secrets.
    pub fn new(session: SessionId, networking: Networking) -> Self {
        Self {
            session,
            tenant: TenantName::default(),
            networking,
            present: None,
            published_ports: Vec::new(),
            mcp_urls: Default::default(),
            vault_ids: Default::default(),
            resources: Default::default(),
            secrets: Default::default(),
            ask: None,
            local: None,
        }
    }
}

impl Gate {
    pub(crate) fn new(shared: Arc<Shared>, rules: Rules, audited: bool) -> Self {
        Self(Arc::new(State {
            dialer: Dialer::new(
                shared.clone(),
                PresentPolicy::new(&rules, shared.vault.store.clone()),
                rules.tenant.clone(),
            ),
            audited: audited.then_some(rules.session),
            ask: rules.ask.clone(),
            published_ports: rules.published_ports.clone(),
            local: rules.local.clone(),
            allowance: match audited {
                true => shared.allowances.of(rules.session, shared.rate_limit),
                false => SessionAllowance::new(shared.rate_limit),
            },
            secrets: Secrets::new(shared.vault.clone(), rules),
            connections: Semaphore::new(MAX_CONNECTIONS),
            shared,
        }))
    }

    /// Acts as an HTTP proxy for one connection from a sandbox, until it ends. Dropping the future cuts it off.
    pub async fn serve(&self, connection: impl AsyncRead + AsyncWrite + Unpin + Send + 'static) {
        let _turn = self.0.connections.acquire().await;
        Connection::serve(self.clone(), Box::new(connection), None, None).await;
    }

    /// What a new sandbox needs. It sets the proxy variables itself.
    pub async fn sandbox_setup(&self) -> Result<SandboxSetup> {
        let mut env = self.0.secrets.placeholders().await?;
        env.extend(CA_VARIABLES.iter().map(|name| (name.to_string(), CA_BUNDLE_INSIDE.to_owned())));
        // Node ignores the proxy variables unless told otherwise.
        env.push(("NODE_USE_ENV_PROXY".into(), "1".into()));
        let ca_bundle = self.0.shared.trust.bundle(self.0.secrets.may_bind()).await?;
        Ok(SandboxSetup { env, ca_bundle })
    }

    /// Sends a request of the brain's own, which must have an absolute URL. The reply is decompressed and
    /// scrubbed. Redirects are not followed, and only connecting has a time limit.
    pub async fn fetch(&self, request: Request<Bytes>, purpose: Purpose) -> Result<Response<Body>> {
        let granted = (purpose == Purpose::Configured).then_some(Reach::Configured);
        let route = self.admit(Target::of_uri(request.uri())?, request.method(), granted).await?;
        let bearer = match purpose {
            Purpose::Mcp => self.0.secrets.bearer_for(&request.uri().to_string()).await?,
            Purpose::Web | Purpose::Configured => None,
        };
        let Some(mut bearer) = bearer else { return self.send(&route, request, None).await };
        if !bearer.has_expired() {
            let response = self.send(&route, request.clone(), Some(&bearer)).await?;
            if response.status() != StatusCode::UNAUTHORIZED {
                return Ok(response);
            }
            let Some(fresh) = oauth::renew(self, &bearer).await?.bearer else { return Ok(response) };
            bearer = fresh;
        } else if let Some(fresh) = oauth::renew(self, &bearer).await?.bearer {
            bearer = fresh;
        }
        self.send(&route, request, Some(&bearer)).await
    }

    /// Sends an admitted request of the brain's, with a credential if given one.
    pub(crate) async fn send(
        &self,
        route: &Route,
        request: Request<Bytes>,
        bearer: Option<&Bearer>,
    ) -> Result<Response<Body>> {
        let mut scrubber = self.0.secrets.bound_to(&route.target).await?.scrubber();
        let route =
            &route.with_secret(bearer.is_some() || request.headers().values().any(HeaderValue::is_sensitive));
        let mut request = request.map(full);
        let visit = self.visit(&route.target, request.method());
        if let Some(bearer) = bearer {
            let value = HeaderValue::try_from(format!("Bearer {}", bearer.token))
                .map_err(|_| Error::Failed(format!("the token of {} is not fit for a header", bearer.id)))?;
            request.headers_mut().insert(header::AUTHORIZATION, value);
            scrubber.mask(&bearer.token);
            visit.used.insert(bearer.id.to_string());
        }
        swap::ask_for_whole_text(request.headers_mut());
        let response = self.0.dialer.send(route, request, None).await;
        visit.end(response.and_then(|response| swap::scrub_reply(&scrubber.build(), response)))
    }

    /// Applies the rate limit and the allow-list, which `granted` stands in for. A refusal is audited.
    pub(crate) async fn admit(
        &self,
        target: Target,
        method: &Method,
        granted: Option<Reach>,
    ) -> Result<Route> {
        let now = Instant::now();
        {
            let mut bucket = lock(&self.0.allowance.bucket);
            if !bucket.take(now) {
                let limited = Err(Error::RateLimited);
                return if bucket.should_report(now) {
                    self.visit(&target, method).end(limited)
                } else {
                    limited
                };
            }
        }
        let listed = self.0.dialer.policy.read().await.reach(&target);
        let reach = match listed.max(granted) {
            Some(reach) => Some(reach),
            None => self.ask(&target).await,
        };
        match reach {
            Some(reach) => Ok(Route {
                is_by_policy: granted.is_none() && listed.is_some(),
                ..Route::granted(target, reach)
            }),
            None => {
                let why = format!("{} is not among the hosts that this session may reach", as_entry(&target));
                self.visit(&target, method).end(Err(Error::Refused(why)))
            }
        }
    }

    /// [`Self::admit`] for a connection that its program made directly, and the hand passed on.
    pub(crate) async fn admit_intercepted(&self, mut target: Target) -> Result<Route> {
        if target.host.is_loopback() {
            // It is only a closed port of the sandbox's own, which is neither counted nor audited.
            let closed = || Error::Refused("nothing listens on that port".into());
            target.host = self.service_of_this_machine(&target).await.ok_or_else(closed)?;
        }
        let route = self.admit(target, &Method::CONNECT, None).await?;
        // Outside a sandbox, such a program would not use the upstream proxy either.
        let is_direct =
            route.reach >= Reach::Named && (route.target.host.is_loopback() || !route.target.has_web_port());
        Ok(Route { is_direct, ..route })
    }

    /// The name under which it is allowed, or else can be asked about.
    async fn service_of_this_machine(&self, Target { host, port, .. }: &Target) -> Option<Host> {
        if self.0.published_ports.contains(port) {
            return None;
        }
        let mut hosts = loopback::spellings(host);
        let policy = self.0.dialer.policy.read().await;
        if let Some(host) = hosts.iter().find(|host| policy.names(host, *port)) {
            return Some(host.clone());
        }
        let can_ask = self.0.ask.is_some() && loopback::is_served(hosts.clone(), *port).await;
        hosts.pop().filter(|_| can_ask)
    }

    async fn ask(&self, target: &Target) -> Option<Reach> {
        let ask = self.0.ask.as_ref()?;
        let question = |entry: &String| ask(entry.clone()).shared();
        let answer =
            lock(&self.0.allowance.answers).entry(as_entry(target)).or_insert_with_key(question).clone();
        let Some(is_allowed) = answer.await else {
            lock(&self.0.allowance.answers).remove(&as_entry(target));
            return None;
        };
        // A person who is shown a name cannot tell that it leads into their own network.
        let is_plain = matches!(target.host, Host::Address(_)) || target.host.is_loopback();
        is_allowed.then_some(if is_plain { Reach::Named } else { Reach::Public })
    }

    /// Starts the audit entry of one request.
    pub(crate) fn visit(&self, target: &Target, method: &Method) -> OpenRequest {
        OpenRequest::new(self.0.audited.map(|session| (self.0.shared.audit.clone(), session)), target, method)
    }
}

/// What a person would add to the allowed hosts for it.
fn as_entry(target: &Target) -> String {
    if target.has_web_port() && !target.host.is_loopback() {
        target.host.to_string()
    } else {
        target.to_string()
    }
}
