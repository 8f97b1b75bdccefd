//! Hosts, and the patterns that match them.

use std::{
    fmt,
    net::{IpAddr, Ipv4Addr},
    str::FromStr,
};

use http::{Uri, uri::Authority};
use reinsman_protocol::is_internal_address;

use crate::{Error, Result};

/// A host in its one canonical spelling: `0x7f.1` and `[::ffff:127.0.0.1]` are both `127.0.0.1`.
#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Host {
    Name(String),
    Address(IpAddr),
}

impl Host {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        if let Ok(address) = text.parse::<IpAddr>() {
            return Some(Self::Address(address.to_canonical()));
        }
        match url::Host::parse(text).ok()? {
            url::Host::Ipv4(address) => Some(Self::Address(address.into())),
            url::Host::Ipv6(address) => Some(Self::Address(address.to_canonical())),
            url::Host::Domain(name) => {
                let name = name.strip_suffix('.').unwrap_or(&name);
                let is_label = |label: &str| {
                    !label.is_empty()
                        && label.bytes().all(|b| b.is_ascii_alphanumeric() || b"-_".contains(&b))
                };
                (name.len() <= 253 && name.split('.').all(is_label)).then(|| Self::Name(name.to_owned()))
            }
        }
    }

    pub(crate) fn of_url(url: &str) -> Option<Self> {
        Target::of_url(url).map(|target| target.host)
    }

    pub(crate) fn localhost() -> Self {
        Self::Name("localhost".into())
    }

    pub(crate) fn is_loopback(&self) -> bool {
        match self {
            Self::Name(name) => name == "localhost",
            Self::Address(address) => address.is_loopback(),
        }
    }
}

impl fmt::Display for Host {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Name(name) => name.fmt(f),
            Self::Address(address) => address.fmt(f),
        }
    }
}

/// Where a connection really goes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Target {
    pub host: Host,
    pub port: u16,
    pub tls: bool,
}

impl Target {
    pub(crate) fn of_uri(uri: &Uri) -> Result<Self> {
        let target = match (uri.scheme_str(), uri.authority()) {
            (Some("http"), Some(authority)) => Self::of_authority(authority, false),
            (Some("https"), Some(authority)) => Self::of_authority(authority, true),
            _ => None,
        };
        target.ok_or_else(|| Error::Refused("expected an http:// or https:// URL with a valid host".into()))
    }

    pub(crate) fn of_url(url: &str) -> Option<Self> {
        Self::of_uri(&url::Url::parse(url).ok()?.as_str().parse().ok()?).ok()
    }

    pub(crate) fn of_authority(authority: &Authority, tls: bool) -> Option<Self> {
        let port = match authority.as_str().rsplit_once(authority.host())?.1 {
            "" | ":" => Self::default_port(tls),
            _ => authority.port_u16()?,
        };
        Some(Self { host: Host::parse(authority.host())?, port, tls })
    }

    /// The value of a `Host` header.
    pub(crate) fn authority(&self) -> String {
        let full = self.to_string();
        full.strip_suffix(&format!(":{}", Self::default_port(self.tls))).unwrap_or(&full).to_owned()
    }

    pub(crate) fn origin(&self) -> String {
        format!("{}://{}", if self.tls { "https" } else { "http" }, self.authority())
    }

    pub(crate) fn has_web_port(&self) -> bool {
        matches!(self.port, 80 | 443)
    }

    fn default_port(tls: bool) -> u16 {
        if tls { 443 } else { 80 }
    }
}

impl fmt::Display for Target {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.host {
            Host::Address(IpAddr::V6(address)) => write!(f, "[{address}]:{}", self.port),
            host => write!(f, "{host}:{}", self.port),
        }
    }
}

/// The hosts that an entry of an allow-list names.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) enum Pattern {
    Exactly(Host),
    /// Any name that ends in this one, which is kept with its leading dot.
    Below(String),
}

impl Pattern {
    pub(crate) fn parse(text: &str) -> Option<Self> {
        match text.strip_prefix("*.").map(Host::parse) {
            Some(Some(Host::Name(name))) => Some(Self::Below(format!(".{name}"))),
            Some(_) => None,
            None => Host::parse(text).map(Self::Exactly),
        }
    }

    pub(crate) fn matches(&self, host: &Host) -> bool {
        match self {
            Self::Exactly(own) => own == host,
            Self::Below(suffix) => matches!(host, Host::Name(name) if name.ends_with(suffix)),
        }
    }
}

/// It does not repeat the entry, which may be a URL with a password.
#[derive(Debug, thiserror::Error)]
#[error(
    "expected a host name, an IP address or a wildcard such as `*.example.com`, with no scheme, port or path"
)]
pub struct InvalidHost;

/// Checks a pattern that can have no port.
pub fn check_host_pattern(pattern: &str) -> Result<(), InvalidHost> {
    Pattern::parse(pattern).map(drop).ok_or(InvalidHost)
}

/// An entry of `allowed_hosts`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AllowedHost {
    pub(crate) pattern: Pattern,
    /// With none, every port is allowed.
    pub port: Option<u16>,
}

/// It does not repeat the entry, which may be a URL with a password.
#[derive(Debug, thiserror::Error)]
#[error(
    "expected a host name, an IP address or a wildcard such as `*.example.com`, and perhaps a port from 1 to 65535 as \
     in `localhost:5432` or `[::1]:5432`, with no scheme or path"
)]
pub struct InvalidAllowedHost;

impl FromStr for AllowedHost {
    type Err = InvalidAllowedHost;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let with_port = || {
            let (host, port) = text.rsplit_once(':')?;
            let is_plain = port.bytes().all(|byte| byte.is_ascii_digit())
                && (host.ends_with(']') || !host.contains(':'));
            let port = port.parse().ok().filter(|&port| is_plain && port != 0)?;
            Some(Self { pattern: Pattern::parse(host)?, port: Some(port) })
        };
        Pattern::parse(text)
            .map(|pattern| Self { pattern, port: None })
            .or_else(with_port)
            .ok_or(InvalidAllowedHost)
    }
}

impl AllowedHost {
    /// Its name without a wildcard, or its address.
    pub fn domain(&self) -> String {
        match &self.pattern {
            Pattern::Exactly(host) => host.to_string(),
            Pattern::Below(suffix) => suffix[1..].to_owned(),
        }
    }

    /// The address at which a sandbox finds it, if it is on this machine's loopback.
    pub fn loopback_address(&self) -> Option<Ipv4Addr> {
        match &self.pattern {
            Pattern::Exactly(host) if !host.is_loopback() => None,
            Pattern::Exactly(Host::Address(IpAddr::V4(address))) => Some(*address),
            Pattern::Exactly(_) => Some(Ipv4Addr::LOCALHOST),
            Pattern::Below(_) => None,
        }
    }

    /// Whether it is, by all that its spelling tells, a site of the public web.
    pub fn is_public_site(&self) -> bool {
        let is_public = match &self.pattern {
            Pattern::Exactly(Host::Address(address)) => !is_internal_address(*address),
            Pattern::Exactly(Host::Name(name)) | Pattern::Below(name) => name.contains('.'),
        };
        is_public && matches!(self.port, None | Some(80 | 443))
    }

    pub(crate) fn has_port(&self, port: u16) -> bool {
        self.port.is_none_or(|own| own == port)
    }
}
