//! The connection pools that all models share.

use std::{sync::Arc, time::Duration};

use reinsman_protocol::ModelError;
use reqwest::{Certificate, Client, ClientBuilder, NoProxy, Proxy, Response};
use tokio::sync::OnceCell;
use url::{Host, Url};

use crate::{
    Result, Settings,
    error::{cause, no_api, rejected, transient},
};

const HTTP_PROXY: &[&str] = &["http_proxy", "HTTP_PROXY", "all_proxy", "ALL_PROXY"];
const HTTPS_PROXY: &[&str] = &["https_proxy", "HTTPS_PROXY", "all_proxy", "ALL_PROXY"];

pub(crate) struct Http {
    pub(crate) settings: Arc<Settings>,
    /// For plain HTTP with no proxy, which need not wait for the system's certificates to be read.
    plain: OnceCell<Client>,
    full: OnceCell<Client>,
}

impl Http {
    pub(crate) fn new(settings: Settings) -> Self {
        Self { settings: Arc::new(settings), plain: OnceCell::new(), full: OnceCell::new() }
    }

    pub(crate) async fn client(&self, url: &Url) -> Result<&Client> {
        if url.scheme() == "http" && (is_loopback(url) || self.settings.first_var(HTTP_PROXY).is_none()) {
            return self.plain.get_or_try_init(async || build(builder().tls_certs_only([]))).await;
        }
        let full = async || {
            let settings = self.settings.clone();
            let built = reinsman_task::spawn_blocking(move || build(with_proxies_and_roots(&settings)?));
            built.await.map_err(|error| transient(error.to_string()))?
        };
        self.full.get_or_try_init(full).await
    }
}

fn builder() -> ClientBuilder {
    // This fails only if the program has chosen a provider already.
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, which we accept to do without aws-lc"
    )]
    let _ = rustls::crypto::ring::default_provider().install_default();
    Client::builder()
        .user_agent(concat!("reinsman/", env!("CARGO_PKG_VERSION")))
        // A redirect would carry the key to another host.
        .redirect(reqwest::redirect::Policy::none())
        .no_proxy()
        .connect_timeout(Duration::from_secs(30))
}

fn build(builder: ClientBuilder) -> Result<Client> {
    builder.build().map_err(|error| rejected(format!("cannot set up HTTPS: {}", cause(error))))
}

fn with_proxies_and_roots(settings: &Settings) -> Result<ClientBuilder> {
    let mut builder = builder();
    let exempt = settings.first_var(&["no_proxy", "NO_PROXY"]).map_or("", |(_, hosts)| hosts);
    let exempt = NoProxy::from_string(&format!("localhost,127.0.0.0/8,::1,{exempt}"));
    for variables in [HTTP_PROXY, HTTPS_PROXY] {
        let Some((variable, url)) = settings.first_var(variables) else { continue };
        let proxy = if variables == HTTP_PROXY { Proxy::http(url) } else { Proxy::https(url) };
        let proxy = proxy.map_err(|_| rejected(format!("{variable} is not the URL of a proxy")))?;
        builder = builder.proxy(proxy.no_proxy(exempt.clone()));
    }
    for path in &settings.trust_ca {
        let unusable = |why: String| rejected(format!("cannot trust {}: {why}", path.display()));
        let pem = std::fs::read(path).map_err(|error| unusable(error.to_string()))?;
        let pem = pem.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&pem);
        let roots = Certificate::from_pem_bundle(pem).map_err(|error| unusable(cause(error)))?;
        if roots.is_empty() {
            return Err(unusable("it holds no PEM certificate".into()));
        }
        builder = builder.tls_certs_merge(roots);
    }
    Ok(builder)
}

pub(crate) fn is_loopback(url: &Url) -> bool {
    match url.host() {
        Some(Host::Domain(name)) => name == "localhost",
        Some(Host::Ipv4(ip)) => ip.is_loopback() || ip.is_unspecified(),
        Some(Host::Ipv6(ip)) => ip.is_loopback() || ip.is_unspecified(),
        None => false,
    }
}

/// `base` with more segments, each escaped. Its query stays.
pub(crate) fn join<'a>(base: &Url, segments: impl IntoIterator<Item = &'a str>) -> Url {
    let mut url = base.clone();
    if let Ok(mut path) = url.path_segments_mut() {
        path.pop_if_empty().extend(segments);
    }
    url
}

/// Gives up on one wait for the network after `stall`.
pub(crate) async fn within<T>(
    stall: Option<Duration>,
    wait: impl Future<Output = reqwest::Result<T>>,
) -> Result<T> {
    let stall = stall.unwrap_or(Duration::MAX);
    let stalled = |_| transient(format!("the server stalled: nothing came for {stall:?}"));
    tokio::time::timeout(stall, wait).await.map_err(stalled)?.map_err(failure)
}

pub(crate) fn failure(error: reqwest::Error) -> ModelError {
    match error.is_connect() {
        true => no_api(format!("cannot connect: {}", cause(error))),
        false => transient(format!("the connection broke: {}", cause(error))),
    }
}

/// As much of a body as comes, until it passes `limit` bytes.
pub(crate) async fn read_body(response: &mut Response, limit: usize, stall: Option<Duration>) -> Vec<u8> {
    let mut body = Vec::new();
    while body.len() <= limit
        && let Ok(Some(chunk)) = within(stall, response.chunk()).await
    {
        body.extend_from_slice(&chunk);
    }
    body
}
