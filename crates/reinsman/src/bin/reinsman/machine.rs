//! The flags that say what this machine offers to sessions, and the services made from them.

use std::{net::SocketAddr, path::PathBuf, sync::Arc, time::Duration};

use anyhow::{Context, Result};
use reinsman_egress::{Egress, RateLimit, UpstreamProxy, Vault};
use reinsman_model::{Alias, Models, Price, Settings};
use reinsman_runtime::live::Services;
use reinsman_sandbox::{Backend, Lifetime, Limits, Sandboxes};
use reinsman_store::{Blobs, SqliteStore};

#[derive(clap::Args)]
pub(crate) struct Machine {
    /// Where sessions are kept [default: ~/.local/share/reinsman].
    #[arg(long, env = "REINSMAN_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// What isolates commands: bwrap, or none.
    #[arg(long, env = "REINSMAN_SANDBOX", default_value = "bwrap")]
    sandbox: Backend,
    /// How long an unused sandbox is kept.
    #[arg(long, env = "REINSMAN_SANDBOX_LINGER", value_name = "SECONDS", default_value_t = 600)]
    sandbox_linger: u32,
    /// Serve the models that match PATTERN with MODEL.
    #[arg(long, env = "REINSMAN_ALIAS", value_name = "PATTERN=MODEL", value_delimiter = ' ')]
    alias: Vec<Alias>,
    /// A model's price, in dollars a million tokens.
    #[arg(long, env = "REINSMAN_PRICE", value_name = "MODEL=INPUT,OUTPUT", value_delimiter = ' ')]
    price: Vec<Price>,
    /// Certificate authorities to trust beside the system's.
    #[arg(long, env = "REINSMAN_TRUST_CA", value_name = "PEM_FILE")]
    trust_ca: Vec<PathBuf>,
    /// A SearXNG instance for web_search.
    #[arg(long, env = "REINSMAN_SEARXNG", value_name = "URL")]
    searxng: Option<String>,
}

impl Machine {
    pub(crate) fn open(
        self,
        lifetime: Lifetime,
        own_address: Option<SocketAddr>,
    ) -> Result<(Services, Vault)> {
        let default = || Some(std::env::home_dir()?.join(".local/share/reinsman"));
        let data_dir = std::path::absolute(self.data_dir.or_else(default).context("give --data-dir")?)?;
        let store = Arc::new(SqliteStore::open(&data_dir)?);
        let mut settings = Settings::from_env(data_dir.clone());
        (settings.aliases, settings.prices, settings.own_address) = (self.alias, self.price, own_address);
        settings.trust_ca.clone_from(&self.trust_ca);
        let sandboxes = Sandboxes::new(reinsman_sandbox::Config {
            data_dir: data_dir.clone(),
            backend: self.sandbox,
            linger: Duration::from_secs(self.sandbox_linger.into()),
            lifetime,
            limits: Limits::default(),
        })?;
        let vault =
            Vault::new(store.clone(), std::env::var("REINSMAN_VAULT_KEY").ok().as_deref(), &data_dir)?;
        let egress = Egress::new(reinsman_egress::Config {
            store: store.clone(),
            vault: vault.clone(),
            data_dir: data_dir.clone(),
            trust_ca: self.trust_ca,
            upstream: UpstreamProxy::from_env(),
            rate_limit: RateLimit::default(),
        })?;
        let (blobs, models) = (Blobs::new(&data_dir), Models::new(settings));
        Ok((Services { store, blobs, models, sandboxes, egress, searxng: self.searxng }, vault))
    }
}
