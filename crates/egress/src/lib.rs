//! The vault, and the proxy that all sandbox, web and MCP traffic passes.
//!
//! Secrets are in the clear only here, on their way to the host that they are bound to. This crate knows
//! nothing of tools, prompts or how a sandbox's connections reach it.
//!
//! Make one [`Vault`] and one [`Egress`] for a process, and one [`Gate`] for each live session.

mod allowance;
mod audit;
mod dial;
mod egress;
mod gate;
mod grants;
mod hosts;
mod loopback;
mod oauth;
mod policy;
mod probe;
mod proxy;
mod revoke;
mod secrets;
mod swap;
mod tls;
mod vault;

use std::io;

use bytes::Bytes;
use http_body_util::{BodyExt, Full, combinators::UnsyncBoxBody};
use reinsman_protocol::lock;

pub use self::{
    audit::AuditEntry,
    dial::UpstreamProxy,
    egress::{Config, Egress},
    gate::{Ask, CA_BUNDLE_INSIDE, Gate, Local, PresentNetworking, Purpose, Rules, SandboxSetup},
    grants::normal_network,
    hosts::{AllowedHost, InvalidAllowedHost, InvalidHost, check_host_pattern},
    policy::{REGISTRIES, RateLimit, allows_url},
    probe::CredentialValidation,
    secrets::Secret,
    swap::Rewriter,
    vault::{
        Auth, Change, Credential, CredentialChange, CredentialParams, Labels, Vault, VaultChange, VaultError,
        VaultParams,
    },
};

/// How the body of a reply begins that the proxy gives in a host's place. A client such as git passes on nothing else.
pub const SIGNATURE: &str = "reinsman ";

/// A reply's body, which streams.
pub type Body = UnsyncBoxBody<Bytes, io::Error>;

/// Why a request got no reply. The text is fit to show to the agent.
#[derive(Clone, Debug, thiserror::Error)]
pub enum Error {
    /// The policy forbids it, so trying again will not help.
    #[error("proxy: {0}")]
    Refused(String),
    #[error("proxy: the session has passed its rate limit; try again in a second")]
    RateLimited,
    /// It was allowed, but the network, the host or the vault failed.
    #[error("proxy: {0}")]
    Failed(String),
}

type Result<T, E = Error> = std::result::Result<T, E>;

impl Error {
    /// A failure with its whole chain of causes, since hyper's own messages leave them out.
    fn failed(what: impl std::fmt::Display, cause: &(dyn std::error::Error + 'static)) -> Self {
        let causes = std::iter::successors(Some(cause), |cause| cause.source());
        Self::Failed(causes.fold(what.to_string(), |text, cause| format!("{text}: {cause}")))
    }
}

impl From<Error> for reinsman_protocol::Fault {
    fn from(error: Error) -> Self {
        Self::from_error(reinsman_protocol::Layer::Proxy, error)
    }
}

impl From<VaultError> for Error {
    fn from(error: VaultError) -> Self {
        Self::Failed(error.to_string())
    }
}

impl From<reinsman_store::Error> for Error {
    fn from(error: reinsman_store::Error) -> Self {
        Self::Failed(error.to_string())
    }
}

pub fn full(bytes: impl Into<Bytes>) -> Body {
    Full::new(bytes.into()).map_err(|never| match never {}).boxed_unsync()
}
