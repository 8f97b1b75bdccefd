//! Connections to hosts. A name is resolved once, and only an address that was judged is dialled.

use std::{
    net::SocketAddr,
    sync::{Arc, Mutex},
    time::{Duration, Instant},
};

use futures::future::select_ok;
use http::{HeaderValue, Request, Response, Version, header};
use http_body_util::BodyExt;
use hyper::client::conn::http1::{Builder, SendRequest};
use hyper_util::{
    client::proxy::matcher::{Intercept, Matcher},
    rt::TokioIo,
};
use reinsman_protocol::is_internal_address;
use reinsman_store::TenantName;
use tokio::{
    io::{AsyncRead, AsyncWrite},
    net::TcpStream,
};

use crate::{
    Body, Error, Result,
    egress::Shared,
    full, grants,
    hosts::{Host, Target},
    lock,
    policy::Reach,
    revoke::PresentPolicy,
};

const CONNECT_TIMEOUT: Duration = Duration::from_secs(15);
/// The head start that each address has on the next, as in RFC 8305.
const STAGGER: Duration = Duration::from_millis(250);
const MAX_POOLED: usize = 32;
/// Shorter than the five seconds after which many servers close an idle connection, so that we do not race them.
const MAX_IDLE: Duration = Duration::from_secs(4);

pub(crate) trait Stream: AsyncRead + AsyncWrite + Unpin + Send {}
impl<T: AsyncRead + AsyncWrite + Unpin + Send> Stream for T {}
pub(crate) type Io = Box<dyn Stream>;

/// A target that the allow-list has let through.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Route {
    pub target: Target,
    pub reach: Reach,
    /// Otherwise a person or the operator has allowed it, whatever the policy becomes.
    pub is_by_policy: bool,
    /// It is dialled without the upstream proxy.
    pub is_direct: bool,
    /// A secret will go over it in the clear.
    pub must_be_private: bool,
}

impl Route {
    pub(crate) fn granted(target: Target, reach: Reach) -> Self {
        Self { target, reach, is_by_policy: false, is_direct: false, must_be_private: false }
    }

    pub(crate) fn with_secret(&self, has_secret: bool) -> Self {
        Self { must_be_private: has_secret && !self.target.tls, ..self.clone() }
    }
}

/// A proxy that the machine itself must use, in the usual notation: `http://user:password@host:port`.
/// Empty strings mean none.
#[derive(Clone, Default)]
pub struct UpstreamProxy {
    pub http: String,
    pub https: String,
    /// Comma-separated domains, addresses and networks to reach directly.
    pub no_proxy: String,
}

impl UpstreamProxy {
    /// Reads `HTTP_PROXY`, `HTTPS_PROXY` and `NO_PROXY`, in either case.
    pub fn from_env() -> Self {
        let read = |name: &str| {
            std::env::var(name).or_else(|_| std::env::var(name.to_lowercase())).unwrap_or_default()
        };
        Self { http: read("HTTP_PROXY"), https: read("HTTPS_PROXY"), no_proxy: read("NO_PROXY") }
    }

    pub(crate) fn matcher(self) -> Result<Matcher> {
        for (name, url) in [("HTTP_PROXY", &self.http), ("HTTPS_PROXY", &self.https)] {
            let parsed =
                Matcher::builder().all(url).build().intercept(&http::Uri::from_static("http://host"));
            if !url.is_empty() && parsed.is_none_or(|proxy| Target::of_uri(proxy.uri()).is_err()) {
                return Err(Error::Failed(format!("{name} must be an http:// or https:// URL")));
            }
        }
        Ok(Matcher::builder().http(self.http).https(self.https).no(self.no_proxy).build())
    }
}

pub(crate) struct Dialer {
    shared: Arc<Shared>,
    pub policy: Arc<PresentPolicy>,
    tenant: TenantName,
    pool: Mutex<Vec<Pooled>>,
}

struct Pooled {
    route: Route,
    sender: SendRequest<Body>,
    used_at: Instant,
}

impl Dialer {
    pub(crate) fn new(shared: Arc<Shared>, policy: Arc<PresentPolicy>, tenant: TenantName) -> Self {
        Self { shared, policy, tenant, pool: Mutex::default() }
    }

    /// Sends a request to the route's target, whatever host its URL has. `spare` is a [`Self::tunnel`] to it.
    pub(crate) async fn send(
        &self,
        route: &Route,
        mut request: Request<Body>,
        spare: Option<Io>,
    ) -> Result<Response<Body>> {
        let target = &route.target;
        // Upstream proxies often allow tunnels only to port 443, so plain HTTP goes to them as a request.
        let relay = self.upstream_for(route).filter(|_| !target.tls);
        address(&mut request, target, relay.as_ref())?;
        let (sender, response) = loop {
            let Some(mut sender) = self.take_idle(route) else {
                let mut sender = in_time(target, self.connect(route, relay.as_ref(), spare)).await?;
                let response = sender.send_request(request).await;
                break (sender, response);
            };
            match sender.try_send_request(request).await {
                Ok(response) => break (sender, Ok(response)),
                Err(mut error) => match error.take_message() {
                    Some(unsent) => request = unsent,
                    None => break (sender, Err(error.into_error())),
                },
            }
        };
        let response = response.map_err(|error| Error::failed(format!("no reply from {target}"), &error))?;
        let mut pool = lock(&self.pool);
        if pool.len() < MAX_POOLED {
            pool.push(Pooled { route: route.clone(), sender, used_at: Instant::now() });
        }
        Ok(response.map(|body| body.map_err(std::io::Error::other).boxed_unsync()))
    }

    /// A stream of bytes to the target, with no TLS of ours.
    pub(crate) async fn tunnel(&self, route: &Route) -> Result<Io> {
        let target = &route.target;
        in_time(target, async {
            let Some(proxy) = self.upstream_for(route) else {
                let host = dial(target, self.resolve(route).await?).await?;
                let address = host.peer_addr().ok().map(|peer| peer.ip());
                return Ok(self.policy.bind(route, address, Box::new(host)));
            };
            let mut request = Request::connect(target.to_string()).header(header::HOST, target.to_string());
            if let Some(credentials) = proxy.basic_auth() {
                request = request.header(header::PROXY_AUTHORIZATION, credentials);
            }
            let request = request.body(full("")).map_err(|error| Error::failed(target, &error))?;
            let broke = |error| Error::failed("the upstream proxy failed", &error);
            let mut sender = handshake(self.reach_upstream(route, &proxy).await?).await?;
            let response = sender.send_request(request).await.map_err(broke)?;
            if !response.status().is_success() {
                return Err(Error::Failed(format!(
                    "the upstream proxy answered {} for {target}",
                    response.status()
                )));
            }
            Ok(Box::new(TokioIo::new(hyper::upgrade::on(response).await.map_err(broke)?)) as Io)
        })
        .await
    }

    fn take_idle(&self, route: &Route) -> Option<SendRequest<Body>> {
        let mut pool = lock(&self.pool);
        // A reply that is still streaming goes on without its sender.
        pool.retain(|pooled| !pooled.sender.is_closed() && pooled.used_at.elapsed() < MAX_IDLE);
        let idle = pool.iter().rposition(|pooled| pooled.route == *route && pooled.sender.is_ready())?;
        Some(pool.swap_remove(idle).sender)
    }

    async fn connect(
        &self,
        route: &Route,
        relay: Option<&Intercept>,
        spare: Option<Io>,
    ) -> Result<SendRequest<Body>> {
        let io = match (relay, spare) {
            (Some(proxy), _) => self.reach_upstream(route, proxy).await?,
            (None, Some(io)) => io,
            (None, None) => self.tunnel(route).await?,
        };
        handshake(self.shared.trust.secure(&route.target, io).await?).await
    }

    fn upstream_for(&self, route: &Route) -> Option<Intercept> {
        self.shared.upstream.intercept(&route.target.origin().parse().ok()?).filter(|_| !route.is_direct)
    }

    async fn reach_upstream(&self, route: &Route, proxy: &Intercept) -> Result<Io> {
        // Behind a proxy, outside names often do not resolve. Those that do are judged all the same.
        match self.resolve(route).await {
            Err(refusal @ Error::Refused(_)) => return Err(refusal),
            Err(_) if route.must_be_private => return Err(in_the_clear(&route.target)),
            _ => {}
        }
        let proxy = Target::of_uri(proxy.uri())?;
        let io = Box::new(dial(&proxy, lookup(&proxy).await?).await?);
        self.shared.trust.secure(&proxy, self.policy.bind(route, None, io)).await
    }

    async fn resolve(&self, route @ Route { target, reach, .. }: &Route) -> Result<Vec<SocketAddr>> {
        let mut addresses = lookup(target).await?;
        let policy = self.policy.last_read();
        addresses.retain(|address| policy.permits(target, *reach, address.ip()));
        if addresses.is_empty() {
            return Err(Error::Refused(format!(
                "{} is at a private, loopback or link-local address, which the allowed hosts must name",
                target.host
            )));
        }
        addresses.retain(|address| !route.must_be_private || is_internal_address(address.ip()));
        if addresses.is_empty() {
            return Err(in_the_clear(target));
        }
        grants::granted(&*self.shared.vault.store, &self.tenant, route, addresses).await
    }
}

fn in_the_clear(target: &Target) -> Error {
    Error::Refused(format!(
        "a secret is not sent in the clear to the public host {}; use https://",
        target.host
    ))
}

/// Puts the request line and the `Host` header into the form that the next hop expects.
fn address(request: &mut Request<Body>, target: &Target, relay: Option<&Intercept>) -> Result<()> {
    let origin = relay.map(|_| target.origin()).unwrap_or_default();
    let query = request.uri().query().map(|query| format!("?{query}")).unwrap_or_default();
    let uri = format!("{origin}{}{query}", request.uri().path());
    *request.uri_mut() = uri.parse().map_err(|error| Error::failed("bad URL", &error))?;
    *request.version_mut() = Version::HTTP_11;
    let host =
        HeaderValue::try_from(target.authority()).map_err(|error| Error::failed("bad host", &error))?;
    request.headers_mut().entry(header::HOST).or_insert(host);
    if let Some(credentials) = relay.and_then(Intercept::basic_auth) {
        request.headers_mut().insert(header::PROXY_AUTHORIZATION, credentials.clone());
    }
    Ok(())
}

async fn lookup(target: &Target) -> Result<Vec<SocketAddr>> {
    match &target.host {
        Host::Address(address) => Ok(vec![SocketAddr::new(*address, target.port)]),
        Host::Name(name) => match tokio::net::lookup_host((name.as_str(), target.port)).await {
            Ok(addresses) => Ok(addresses.collect()),
            Err(error) => Err(Error::failed(format!("cannot resolve {name}"), &error)),
        },
    }
}

async fn dial(target: &Target, addresses: Vec<SocketAddr>) -> Result<TcpStream> {
    if addresses.is_empty() {
        return Err(Error::Failed(format!("{} has no address", target.host)));
    }
    let attempt = |(place, address): (u32, SocketAddr)| {
        Box::pin(async move {
            if place > 0 {
                tokio::time::sleep(STAGGER * place).await;
            }
            let stream = TcpStream::connect(address).await?;
            stream.set_nodelay(true).map(|()| stream)
        })
    };
    match select_ok((0..).zip(addresses).map(attempt)).await {
        Ok((stream, _)) => Ok(stream),
        Err(error) => Err(Error::failed(format!("cannot connect to {target}"), &error)),
    }
}

async fn handshake(io: Io) -> Result<SendRequest<Body>> {
    let handshake = Builder::new().preserve_header_case(true).handshake(TokioIo::new(io)).await;
    let (sender, connection) = handshake.map_err(|error| Error::failed("cannot speak HTTP", &error))?;
    reinsman_task::spawn(connection.with_upgrades());
    Ok(sender)
}

async fn in_time<T>(target: &Target, connecting: impl Future<Output = Result<T>>) -> Result<T> {
    let late = |_| Error::Failed(format!("no connection to {target} after {} s", CONNECT_TIMEOUT.as_secs()));
    tokio::time::timeout(CONNECT_TIMEOUT, connecting).await.map_err(late)?
}
