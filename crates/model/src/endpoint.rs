//! Where each provider is, and how it is told who asks.

use std::net::{IpAddr, SocketAddr, UdpSocket};

use reinsman_protocol::is_internal_address;
use reqwest::header::{HeaderMap, HeaderValue};
use url::{Host, Url};

use crate::{Result, Settings, error::rejected, name::Provider};

#[derive(Clone)]
pub(crate) struct Endpoint {
    pub(crate) base: Url,
    pub(crate) headers: HeaderMap,
    /// To be kept out of messages.
    pub(crate) key: Option<String>,
    /// What to check when the server does not know us.
    pub(crate) key_variable: &'static str,
    /// What to check when there is no server.
    pub(crate) url_variable: &'static str,
}

/// The variables of a provider's key and of its URL, the usual one first.
fn variables(provider: Provider) -> (&'static [&'static str], &'static [&'static str]) {
    match provider {
        Provider::Anthropic => (&["ANTHROPIC_API_KEY", "ANTHROPIC_AUTH_TOKEN"], &["ANTHROPIC_BASE_URL"]),
        Provider::OpenAi | Provider::OpenAiChat => (&["OPENAI_API_KEY"], &["OPENAI_BASE_URL"]),
        Provider::Gemini => (&["GEMINI_API_KEY", "GOOGLE_API_KEY"], &["GOOGLE_GEMINI_BASE_URL"]),
        Provider::Bedrock => {
            (&["AWS_BEARER_TOKEN_BEDROCK"], &["AWS_ENDPOINT_URL_BEDROCK_RUNTIME", "AWS_ENDPOINT_URL"])
        }
        Provider::Ollama => (&["OLLAMA_API_KEY"], &["OLLAMA_HOST"]),
        Provider::LiteLlm => {
            (&["LITELLM_PROXY_API_KEY", "LITELLM_API_KEY"], &["LITELLM_PROXY_API_BASE", "LITELLM_BASE_URL"])
        }
        Provider::Local => (&[], &[]),
    }
}

/// The variable that holds the provider's key, if one is set.
pub(crate) fn key_variable(provider: Provider, settings: &Settings) -> Option<&'static str> {
    settings.first_var(variables(provider).0).map(|(variable, _)| variable)
}

impl Endpoint {
    pub(crate) async fn of(provider: Provider, settings: &Settings) -> Result<Self> {
        let (key, url) = variables(provider);
        let given_key = settings.first_var(key);
        let given_url = settings.first_var(url);
        let variable = |given: Option<(&'static str, &str)>, all: &[&'static str]| {
            given.map(|(variable, _)| variable).or(all.first().copied()).unwrap_or_default()
        };
        let mut endpoint = Self {
            base: base_url(provider, settings)?,
            headers: HeaderMap::new(),
            key: None,
            key_variable: variable(given_key, key),
            url_variable: variable(given_url, url),
        };
        if let Some(own) = settings.own_address
            && leads_to(&endpoint.base, own).await
        {
            return Err(rejected(format!(
                "{} points at this server itself ({own}): in the server's environment, point it at a model \
                 provider or unset it",
                endpoint.url_variable
            )));
        }
        let needs_key = match provider {
            Provider::Anthropic | Provider::OpenAi | Provider::Gemini => true,
            Provider::OpenAiChat => given_url.is_none(),
            Provider::Bedrock | Provider::Ollama | Provider::LiteLlm | Provider::Local => false,
        };
        match given_key {
            Some((variable, _)) if is_public_and_plain(&endpoint.base).await => {
                return Err(rejected(format!(
                    "{variable} would cross the internet unencrypted: make {} an https:// URL, or use a tunnel",
                    endpoint.url_variable
                )));
            }
            Some((_, key)) => endpoint.authorize(key)?,
            None if needs_key => {
                let provider = provider.prefix();
                let variable = endpoint.key_variable;
                return Err(rejected(format!(
                    "there is no key for {provider}: set {variable}, or choose another model"
                )));
            }
            None => {}
        }
        Ok(endpoint)
    }

    /// A server that this process started.
    pub(crate) fn own(base: Url, key: &str) -> Result<Self> {
        let mut endpoint =
            Self { base, headers: HeaderMap::new(), key: None, key_variable: "", url_variable: "" };
        endpoint.authorize(key)?;
        Ok(endpoint)
    }

    fn authorize(&mut self, key: &str) -> Result<()> {
        let (header, value) = match self.key_variable {
            "ANTHROPIC_API_KEY" => ("x-api-key", key.to_owned()),
            "GEMINI_API_KEY" | "GOOGLE_API_KEY" => ("x-goog-api-key", key.to_owned()),
            _ => ("authorization", format!("Bearer {key}")),
        };
        let mut value = HeaderValue::try_from(value)
            .map_err(|_| rejected(format!("{} holds a character that no key has", self.key_variable)))?;
        value.set_sensitive(true);
        self.headers.insert(header, value);
        self.key = Some(key.to_owned());
        Ok(())
    }
}

async fn is_public_and_plain(url: &Url) -> bool {
    let Some(host) = url.host().filter(|_| url.scheme() == "http") else { return false };
    let found = tokio::net::lookup_host(format!("{host}:80")).await;
    found.is_ok_and(|mut addresses| addresses.any(|address| !is_internal_address(address.ip())))
}

pub(crate) fn base_url(provider: Provider, settings: &Settings) -> Result<Url> {
    let (variable, text) = match (settings.first_var(variables(provider).1), provider) {
        (Some((variable, host)), Provider::Ollama) if !host.contains("://") => (variable, ollama_url(host)),
        (Some((variable, text)), _) => (variable, text.to_owned()),
        (None, Provider::Anthropic) => ("", "https://api.anthropic.com".into()),
        (None, Provider::OpenAi | Provider::OpenAiChat) => ("", "https://api.openai.com/v1".into()),
        (None, Provider::Gemini) => ("", "https://generativelanguage.googleapis.com".into()),
        (None, Provider::Bedrock) => {
            ("AWS_REGION", format!("https://bedrock-runtime.{}.amazonaws.com", aws_region(settings)?))
        }
        (None, Provider::Ollama) => ("", ollama_url("")),
        (None, Provider::LiteLlm) => ("", "http://127.0.0.1:4000".into()),
        (None, Provider::Local) => return Err(rejected("a local model has no base URL")),
    };
    parse_url(variable, &text)
}

/// The value stays out of the message, since a URL can hold a password.
pub(crate) fn parse_url(variable: &str, text: &str) -> Result<Url> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    url.ok_or_else(|| rejected(format!("{variable} must be a URL that starts with http:// or https://")))
}

/// Ollama takes `host`, `host:port` and `:port`.
fn ollama_url(address: &str) -> String {
    let (host, port) =
        address.rsplit_once(':').filter(|_| !address.ends_with(']')).unwrap_or((address, "11434"));
    format!("http://{}:{port}", if host.is_empty() { "127.0.0.1" } else { host })
}

pub(crate) fn aws_region(settings: &Settings) -> Result<&str> {
    let region = settings.first_var(&["AWS_REGION", "AWS_DEFAULT_REGION"]).map(|(_, region)| region);
    region
        .filter(|region| region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-'))
        .ok_or_else(|| rejected("Bedrock needs a region: set AWS_REGION, such as us-east-1"))
}

/// Judged on resolved addresses, since one socket has many spellings.
async fn leads_to(url: &Url, own: SocketAddr) -> bool {
    if url.port_or_known_default() != Some(own.port()) {
        return false;
    }
    let addresses: Vec<IpAddr> = match url.host() {
        Some(Host::Ipv4(ip)) => vec![ip.into()],
        Some(Host::Ipv6(ip)) => vec![ip.into()],
        Some(Host::Domain(name)) => {
            let found = tokio::net::lookup_host((name, own.port())).await;
            found.into_iter().flatten().map(|address| address.ip()).collect()
        }
        None => Vec::new(),
    };
    let own = own.ip().to_canonical();
    addresses.into_iter().map(|ip| ip.to_canonical()).any(|ip| {
        // Only an address of this machine can be bound.
        let on_this_machine = || UdpSocket::bind((ip, 0)).is_ok();
        ip == own || ip.is_unspecified() && own.is_loopback() || own.is_unspecified() && on_this_machine()
    })
}
