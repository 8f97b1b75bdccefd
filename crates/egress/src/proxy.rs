//! The HTTP proxy that a sandbox talks to.

mod opening;
mod tunnel;
mod websocket;

use std::{
    convert::Infallible,
    io,
    sync::{Arc, Mutex},
};

use futures::future::{BoxFuture, FutureExt};
use http::{HeaderMap, HeaderValue, Method, Request, Response, StatusCode, Version, header, uri::Authority};
use http_body_util::BodyExt;
use hyper::{body::Incoming, server::conn::http1, service::service_fn, upgrade::OnUpgrade};
use hyper_util::rt::TokioIo;

use crate::{
    Body, Error, Gate, Result,
    audit::OpenRequest,
    dial::{Io, Route},
    full,
    hosts::{Host, Target},
    lock, swap,
};

/// Marks a CONNECT that the hand sends for a program which knows nothing of proxies.
const INTERCEPTED: &str = "reinsman-intercepted";

/// One HTTP connection from a sandbox: to the proxy itself, or inside a tunnel.
pub(crate) struct Connection {
    gate: Gate,
    /// Inside a tunnel, the only place that requests may go.
    inside: Option<Target>,
    /// The connection that was made for that tunnel, until a request uses it.
    spare: Mutex<Option<Io>>,
    /// What goes on once the connection has stopped speaking HTTP.
    sequel: Mutex<Option<BoxFuture<'static, ()>>>,
}

impl Connection {
    pub(crate) fn serve(
        gate: Gate,
        client: Io,
        inside: Option<Target>,
        spare: Option<Io>,
    ) -> BoxFuture<'static, ()> {
        let this = Arc::new(Self { gate, inside, spare: Mutex::new(spare), sequel: Mutex::default() });
        async move {
            let service = service_fn(|request| {
                let this = this.clone();
                async move { Ok::<_, Infallible>(this.answer(request).await.unwrap_or_else(explain)) }.boxed()
            });
            let mut server = http1::Builder::new();
            server.preserve_header_case(true).auto_date_header(false);
            if let Err(error) = server.serve_connection(TokioIo::new(client), service).with_upgrades().await {
                return tracing::debug!(%error, "proxy: a sandbox's connection broke");
            }
            let sequel = lock(&this.sequel).take();
            if let Some(sequel) = sequel {
                sequel.await;
            }
        }
        .boxed()
    }

    async fn answer(&self, request: Request<Incoming>) -> Result<Response<Body>> {
        let request = request.map(|body| body.map_err(io::Error::other).boxed_unsync());
        let method = request.method().clone();
        let target = match (&self.inside, method == Method::CONNECT) {
            (Some(target), false) => target.clone(),
            (None, false) if let (None, Some(local)) = (request.uri().authority(), &self.gate.0.local) => {
                return Ok(local(request).await);
            }
            (None, false) => Target::of_uri(request.uri())?,
            (None, true) => (request.uri().authority())
                .and_then(|authority| Target::of_authority(authority, true))
                .ok_or(Error::Refused("CONNECT needs a valid host and port".into()))?,
            (Some(_), true) => return Err(Error::Refused("a tunnel cannot be opened inside another".into())),
        };
        let is_intercepted = method == Method::CONNECT && request.headers().contains_key(INTERCEPTED);
        let route = match is_intercepted {
            true => self.gate.admit_intercepted(target).await?,
            false => self.gate.admit(target, &method, None).await?,
        };
        let visit = self.gate.visit(&route.target, &method);
        if method != Method::CONNECT {
            let response = self.forward(&route, request, &visit).await;
            return visit.end(response);
        }
        match self.gate.0.dialer.tunnel(&route).await {
            Ok(host) => {
                let client = hyper::upgrade::on(request);
                *lock(&self.sequel) =
                    Some(tunnel::run(self.gate.clone(), route, client, host, visit).boxed());
                Ok(Response::new(full("")))
            }
            Err(error) => visit.end(Err(error)),
        }
    }

    async fn forward(
        &self,
        route: &Route,
        mut request: Request<Body>,
        visit: &OpenRequest,
    ) -> Result<Response<Body>> {
        check_host(&request, &route.target)?;
        let client = is_websocket(request.headers()).then(|| hyper::upgrade::on(&mut request));
        drop_hop_headers(request.headers_mut(), client.is_some());
        let bound = self.gate.0.secrets.bound_to(&route.target).await?;
        let mut swapped = None::<swap::Swapped>;
        if bound.serves_sandbox() {
            let added = swap::add_secrets(&bound, &route.target, request, &visit.used).await?;
            request = added.0;
            swapped = Some(added.1);
        }
        let route = &route.with_secret(swapped.as_ref().is_some_and(|swapped| swapped.has_secret));
        let spare = lock(&self.spare).take().filter(|_| !route.must_be_private);
        let mut response = self.gate.0.dialer.send(route, request, spare).await?;
        if let Some(swapped) = &swapped {
            response = swapped.scrub(response)?;
        }
        let switches = response.status() == StatusCode::SWITCHING_PROTOCOLS;
        if switches {
            let client = client.filter(|_| is_websocket(response.headers()));
            let client = client.ok_or(Error::Failed("the host switched to an unexpected protocol".into()))?;
            let host = hyper::upgrade::on(&mut response);
            *lock(&self.sequel) =
                Some(websocket::run(client, host, swapped.map(|it| it.scrubber)).map(drop).boxed());
        }
        drop_hop_headers(response.headers_mut(), switches);
        *response.version_mut() = Version::HTTP_11;
        Ok(response)
    }
}

/// Many sites share one address and tell requests apart by `Host`, so it must name the host that was allowed.
fn check_host(request: &Request<Body>, target: &Target) -> Result<()> {
    let is_target = |authority: &Authority| Host::parse(authority.host()).as_ref() == Some(&target.host);
    let names_target = |value: &HeaderValue| {
        !value.as_bytes().contains(&b'@')
            && Authority::try_from(value.as_bytes()).is_ok_and(|own| is_target(&own))
    };
    if request.uri().authority().is_none_or(is_target)
        && request.headers().get_all(header::HOST).iter().all(names_target)
    {
        return Ok(());
    }
    Err(Error::Refused(format!(
        "the request names a host other than {}, where its connection goes",
        target.host
    )))
}

fn is_websocket(headers: &HeaderMap) -> bool {
    headers
        .get(header::UPGRADE)
        .is_some_and(|protocol| protocol.as_bytes().eq_ignore_ascii_case(b"websocket"))
}

/// Removes what concerns one hop only. `Transfer-Encoding` stays, since hyper frames the body by it.
fn drop_hop_headers(headers: &mut HeaderMap, keep_websocket: bool) {
    let listed = headers.get_all(header::CONNECTION).iter().filter_map(|value| value.to_str().ok());
    let listed: Vec<_> = listed.flat_map(|list| list.split(',')).map(|name| name.trim().to_owned()).collect();
    let always = ["connection", "proxy-connection", "proxy-authorization", "keep-alive", "upgrade", "expect"];
    for name in listed.iter().map(String::as_str).chain(always) {
        headers.remove(name);
    }
    if headers.contains_key(header::TRANSFER_ENCODING) {
        headers.remove(header::CONTENT_LENGTH);
    }
    if keep_websocket {
        headers.insert(header::CONNECTION, HeaderValue::from_static("Upgrade"));
        headers.insert(header::UPGRADE, HeaderValue::from_static("websocket"));
    }
}

fn explain(error: Error) -> Response<Body> {
    let mut response = Response::new(full(format!("{}{error}\n", crate::SIGNATURE)));
    response
        .headers_mut()
        .insert(header::CONTENT_TYPE, HeaderValue::from_static("text/plain; charset=utf-8"));
    // Clients drop the body of a reply to CONNECT, but many show its status line.
    if let Ok(reason) = hyper::ext::ReasonPhrase::try_from(error.to_string()) {
        response.extensions_mut().insert(reason);
    }
    *response.status_mut() = match error {
        Error::Refused(_) => StatusCode::FORBIDDEN,
        Error::Failed(_) => StatusCode::BAD_GATEWAY,
        Error::RateLimited => {
            response.headers_mut().insert(header::RETRY_AFTER, 1.into());
            StatusCode::TOO_MANY_REQUESTS
        }
    };
    response
}

async fn upgraded(upgrade: OnUpgrade) -> io::Result<Io> {
    Ok(Box::new(TokioIo::new(upgrade.await.map_err(io::Error::other)?)))
}

/// Copies both ways until both have ended. Downloads are the bulk, so they get the larger buffer.
async fn splice(mut client: Io, mut host: Io) -> io::Result<()> {
    tokio::io::copy_bidirectional_with_sizes(&mut client, &mut host, 64 * 1024, 256 * 1024).await.map(drop)
}
