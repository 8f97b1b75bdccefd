//! What the gates of one process share.

use std::{path::PathBuf, sync::Arc};

use hyper_util::client::proxy::matcher::Matcher;
use reinsman_protocol::{SessionId, Timestamp};
use reinsman_store::{Page, Store};

use crate::{
    AuditEntry, Gate, RateLimit, Result, Rules, UpstreamProxy, Vault, allowance::SessionAllowances,
    audit::Audit, tls::Trust,
};

/// The proxy. Cheap to make and to clone.
#[derive(Clone)]
pub struct Egress(pub(crate) Arc<Shared>);

pub struct Config {
    pub store: Arc<dyn Store>,
    pub vault: Vault,
    /// Where the CA bundles that sandboxes mount are written.
    pub data_dir: PathBuf,
    /// PEM files of authorities to trust besides the system's.
    pub trust_ca: Vec<PathBuf>,
    pub upstream: UpstreamProxy,
    pub rate_limit: RateLimit,
}

pub(crate) struct Shared {
    pub vault: Vault,
    pub audit: Arc<Audit>,
    pub trust: Trust,
    pub upstream: Matcher,
    pub rate_limit: RateLimit,
    pub allowances: SessionAllowances,
    /// Held for reading by each refresh of a token.
    pub refreshing: tokio::sync::RwLock<()>,
}

impl Egress {
    /// Fails if a `trust_ca` file or the upstream proxy's URL is unusable.
    pub fn new(config: Config) -> Result<Self> {
        Ok(Self(Arc::new(Shared {
            trust: Trust::new(&config.trust_ca, config.data_dir, config.vault.clone())?,
            vault: config.vault,
            audit: Arc::new(Audit::new(config.store)),
            upstream: config.upstream.matcher()?,
            rate_limit: config.rate_limit,
            allowances: SessionAllowances::default(),
            refreshing: Default::default(),
        })))
    }

    pub fn vault(&self) -> &Vault {
        &self.0.vault
    }

    pub fn gate(&self, rules: Rules) -> Gate {
        Gate::new(self.0.clone(), rules, true)
    }

    /// A gate for requests that belong to no stored session, and so to no audit trail.
    pub fn unaudited_gate(&self, rules: Rules) -> Gate {
        Gate::new(self.0.clone(), rules, false)
    }

    /// One page of a session's audit trail, with every request that this process has seen so far.
    /// An entry's key is its `created_at` and `id`.
    pub async fn audit(
        &self,
        session: SessionId,
        page: Page<(Timestamp, String)>,
    ) -> reinsman_store::Result<Vec<AuditEntry>> {
        self.0.audit.flush().await;
        self.0.audit.entries(session, page).await
    }

    /// Waits until the audit trail, and any token that is being refreshed, is on disk. Call it before the process exits.
    pub async fn flush(&self) {
        drop(self.0.refreshing.write().await);
        self.0.audit.flush().await;
    }
}
