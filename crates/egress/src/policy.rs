//! Which hosts a session may reach, at which addresses and how often. Nothing here does I/O.

use std::{net::IpAddr, time::Instant};

use reinsman_protocol::{Networking, is_internal_address, is_metadata_address};

use crate::hosts::{AllowedHost, Host, Pattern, Target};

/// What `allow_package_managers` adds to the allow-list.
pub const REGISTRIES: &[&str] = &[
    "pypi.org",
    "files.pythonhosted.org",
    "conda.anaconda.org",
    "repo.anaconda.com",
    "registry.npmjs.org",
    "registry.yarnpkg.com",
    "crates.io",
    "index.crates.io",
    "static.crates.io",
    "static.rust-lang.org",
    "rubygems.org",
    "index.rubygems.org",
    "proxy.golang.org",
    "sum.golang.org",
    // Go's proxy redirects to it for large modules.
    "storage.googleapis.com",
    "repo.maven.apache.org",
    "repo1.maven.org",
    "deb.debian.org",
    "security.debian.org",
    "archive.ubuntu.com",
    "security.ubuntu.com",
    "ports.ubuntu.com",
    "dl-cdn.alpinelinux.org",
];

/// Whether `networking` lets a session reach the host of `url`, leaving aside what its name resolves to.
/// `mcp_urls` are the agent's MCP servers.
pub fn allows_url(networking: &Networking, mcp_urls: &[String], url: &str) -> bool {
    Target::of_url(url).is_some_and(|target| Policy::new(networking, mcp_urls).reach(&target).is_some())
}

pub(crate) struct Policy {
    unrestricted: bool,
    listed: Vec<AllowedHost>,
    mcp_hosts: Vec<Host>,
    pub allows_mcp_servers: bool,
}

/// The addresses that an allowed host may resolve to.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Reach {
    Public,
    /// Someone named this very host, so it may be on their own network.
    Named,
    /// The operator named it, so it needs no grant either.
    Configured,
}

impl Policy {
    pub(crate) fn new(networking: &Networking, mcp_urls: &[String]) -> Self {
        let Networking::Limited { allowed_hosts, allow_mcp_servers, allow_package_managers } = networking
        else {
            return Self { unrestricted: true, listed: vec![], mcp_hosts: vec![], allows_mcp_servers: true };
        };
        let registries = REGISTRIES.iter().copied().filter(|_| *allow_package_managers);
        let listed = allowed_hosts.iter().map(String::as_str).chain(registries);
        Self {
            unrestricted: false,
            listed: listed.flat_map(str::parse).collect(),
            mcp_hosts: mcp_urls.iter().filter_map(|url| Host::of_url(url)).collect(),
            allows_mcp_servers: *allow_mcp_servers,
        }
    }

    /// `None` if the target is not allowed.
    pub(crate) fn reach(&self, Target { host, port, .. }: &Target) -> Option<Reach> {
        if self.names(host, *port) {
            return Some(Reach::Named);
        }
        let allowed = self.unrestricted
            || self.listed.iter().any(|entry| entry.has_port(*port) && entry.pattern.matches(host))
            || self.allows_mcp_servers && self.mcp_hosts.contains(host);
        allowed.then_some(Reach::Public)
    }

    /// Whether an allowed `target` may be dialled at `address`.
    pub(crate) fn permits(&self, target: &Target, reach: Reach, address: IpAddr) -> bool {
        let literal = Host::Address(address.to_canonical());
        // Whoever runs a named host's DNS must not be able to point it at the cloud's credentials.
        let named = reach >= Reach::Named && (target.host == literal || !is_metadata_address(address));
        named || !is_internal_address(address) || self.names(&literal, target.port)
    }

    pub(crate) fn names(&self, host: &Host, port: u16) -> bool {
        let is_host = |pattern: &Pattern| matches!(pattern, Pattern::Exactly(own) if own == host);
        self.listed.iter().any(|entry| entry.has_port(port) && is_host(&entry.pattern))
    }
}

/// How many requests and tunnels one session may start.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct RateLimit {
    pub per_second: u32,
    /// How many may come at once after a quiet spell.
    pub burst: u32,
}

impl Default for RateLimit {
    /// The burst covers the install of a large JavaScript project.
    fn default() -> Self {
        Self { per_second: 200, burst: 5000 }
    }
}

pub(crate) struct Bucket {
    limit: RateLimit,
    tokens: f64,
    filled_at: Instant,
    reported_at: Option<Instant>,
}

impl Bucket {
    pub(crate) fn new(limit: RateLimit, now: Instant) -> Self {
        Self { limit, tokens: limit.burst.into(), filled_at: now, reported_at: None }
    }

    pub(crate) fn take(&mut self, now: Instant) -> bool {
        let earned = (now - self.filled_at).as_secs_f64() * f64::from(self.limit.per_second);
        self.tokens = (self.tokens + earned).min(self.limit.burst.into());
        self.filled_at = now;
        let has_token = self.tokens >= 1.0;
        if has_token {
            self.tokens -= 1.0;
        }
        has_token
    }

    /// True once a second at most, so that a flood of refusals cannot fill the audit trail.
    pub(crate) fn should_report(&mut self, now: Instant) -> bool {
        let due = self.reported_at.is_none_or(|then| (now - then).as_secs() >= 1);
        if due {
            self.reported_at = Some(now);
        }
        due
    }
}
