//! What this machine offers to sessions, and the services made from that.

use std::{
    env,
    fmt::Display,
    num::NonZeroU32,
    path::{Path, PathBuf},
    str::FromStr,
    sync::Arc,
    time::Duration,
};

use reinsman_egress::{Egress, RateLimit, UpstreamProxy, Vault};
use reinsman_live::Services;
use reinsman_model::{LocalSettings, Models, Settings};
use reinsman_sandbox::{Lifetime, Limits, Placement, Sandboxes};
use reinsman_snapshot::{Snapshots, USUAL_BUDGET};
use reinsman_store::{Blobs, Store};
use reinsman_telemetry::Telemetry;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::{Error, Result};

/// What this machine offers to sessions.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[cfg_attr(feature = "cli", derive(clap::Args), command(about = None, next_help_heading = "Machine"))]
#[serde(default, deny_unknown_fields)]
pub struct Machine {
    /// What isolates commands: bwrap (the default), docker, podman, kubernetes, ssh or none.
    #[cfg_attr(feature = "cli", arg(long, env = "REINSMAN_SANDBOX", value_name = "KIND"))]
    sandbox: Option<String>,
    /// The image of a container or a pod; by default python:3.13.
    #[cfg_attr(feature = "cli", arg(long, env = "REINSMAN_SANDBOX_IMAGE", value_name = "IMAGE"))]
    sandbox_image: Option<String>,
    /// A container's runtime, or a pod's runtime class.
    #[cfg_attr(feature = "cli", arg(long, env = "REINSMAN_SANDBOX_RUNTIME", value_name = "NAME"))]
    sandbox_runtime: Option<String>,
    /// The namespace of the pods; by default kubectl's.
    #[cfg_attr(feature = "cli", arg(long, env = "REINSMAN_SANDBOX_NAMESPACE", value_name = "NAME"))]
    sandbox_namespace: Option<String>,
    /// The machine for the sandbox ssh, named as for the program ssh.
    #[cfg_attr(feature = "cli", arg(long, env = "REINSMAN_SANDBOX_HOST", value_name = "HOST"))]
    sandbox_host: Option<String>,
    /// More arguments for `docker run`, `podman run`, kubectl or ssh.
    #[cfg_attr(feature = "cli", arg(long = "sandbox-arg", env = "REINSMAN_SANDBOX_ARG", value_name = "ARG"))]
    #[cfg_attr(feature = "cli", arg(allow_hyphen_values = true))]
    sandbox_args: Vec<String>,
    /// The seconds for which an unused sandbox is kept; by default 600.
    #[cfg_attr(feature = "cli", arg(long, env = "REINSMAN_SANDBOX_LINGER", value_name = "SECONDS"))]
    sandbox_linger: Option<u32>,
    /// The memory of one sandbox, in MiB; by default 8192.
    #[cfg_attr(feature = "cli", arg(long, env = "REINSMAN_SANDBOX_MEMORY", value_name = "MIB"))]
    sandbox_memory: Option<NonZeroU32>,
    /// The processes and threads of one sandbox; by default 2048.
    #[cfg_attr(feature = "cli", arg(long, env = "REINSMAN_SANDBOX_PROCESSES", value_name = "N"))]
    sandbox_processes: Option<NonZeroU32>,
    /// The disk that snapshots may take before old ones are erased, in MiB; by default 10240.
    #[cfg_attr(feature = "cli", arg(long, env = "REINSMAN_SNAPSHOT_BUDGET", value_name = "MIB"))]
    snapshot_budget: Option<NonZeroU32>,
    /// Paths that the agent may change although they are too large to keep for undo.
    #[cfg_attr(feature = "cli", arg(long, env = "REINSMAN_UNPROTECTED", value_name = "PATH"))]
    unprotected: Vec<PathBuf>,
    /// Let the agent write hooks and settings that your git would run, where the kernel cannot guard them.
    #[cfg_attr(feature = "cli", arg(long, env = "REINSMAN_UNGUARDED_GIT"))]
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    unguarded_git: bool,
    /// The files that the settings came from, besides the user's own.
    #[cfg_attr(feature = "cli", arg(skip))]
    #[serde(skip)]
    pub(crate) sources: Vec<PathBuf>,
    /// PATTERN=MODEL serves the models that match PATTERN with MODEL.
    #[cfg_attr(feature = "cli", arg(long = "alias", env = "REINSMAN_ALIAS", value_delimiter = ' '))]
    #[cfg_attr(feature = "cli", arg(value_name = "ALIAS"))]
    aliases: Vec<String>,
    /// MODEL=INPUT,OUTPUT gives a model's price, in dollars a million tokens.
    #[cfg_attr(feature = "cli", arg(long = "price", env = "REINSMAN_PRICE", value_delimiter = ' '))]
    #[cfg_attr(feature = "cli", arg(value_name = "PRICE"))]
    prices: Vec<String>,
    /// A Jinja template in place of a local model's own.
    #[cfg_attr(feature = "cli", arg(long, env = "REINSMAN_CHAT_TEMPLATE", value_name = "FILE"))]
    chat_template: Option<PathBuf>,
    /// The window with which a local/… or ollama/… model is loaded.
    #[cfg_attr(feature = "cli", arg(long, env = "REINSMAN_CONTEXT_TOKENS", value_name = "N"))]
    context_tokens: Option<NonZeroU32>,
    /// More arguments for llama-server.
    #[cfg_attr(feature = "cli", arg(long = "llama-arg", env = "REINSMAN_LLAMA_ARG", value_name = "ARG"))]
    #[cfg_attr(feature = "cli", arg(allow_hyphen_values = true))]
    llama_args: Vec<String>,
    /// The network requests that one session may start in a second; by default 200.
    #[cfg_attr(feature = "cli", arg(long, env = "REINSMAN_RATE_LIMIT", value_name = "N"))]
    rate_limit: Option<NonZeroU32>,
    /// Files of certificate authorities to trust beside the system's.
    #[cfg_attr(feature = "cli", arg(long, env = "REINSMAN_TRUST_CA", value_name = "PEM_FILE"))]
    trust_ca: Vec<PathBuf>,
    /// The URL of a SearXNG instance, for web_search.
    #[cfg_attr(feature = "cli", arg(long, env = "REINSMAN_SEARXNG", value_name = "URL"))]
    searxng: Option<String>,
}

impl Machine {
    /// The services of a process, whose data directory is that of `models`.
    pub fn open(
        &self,
        store: Arc<dyn Store>,
        models: Settings,
        lifetime: Lifetime,
    ) -> Result<(Services, Vault)> {
        let data_dir = models.data_dir.clone();
        let sandboxes = Sandboxes::new(self.sandboxes(&data_dir, lifetime)?).map_err(Error::invalid)?;
        // Only a server has sessions that work in no directory of the user's.
        if lifetime == Lifetime::EndWithProcess {
            sandboxes.backend().check_directories().map_err(Error::invalid)?;
        }
        let key = env::var("REINSMAN_VAULT_KEY").ok();
        let vault = Vault::new(store.clone(), key.as_deref(), &data_dir).map_err(Error::invalid)?;
        let blobs = Blobs::new(&data_dir).noted_in(store.clone());
        let snapshots = self.snapshots(&data_dir);
        let telemetry = Telemetry::from_env().map_err(Error::invalid)?;
        let egress = Egress::new(reinsman_egress::Config {
            store: store.clone(),
            vault: vault.clone(),
            data_dir,
            trust_ca: self.trust_ca.clone(),
            upstream: UpstreamProxy::from_env(),
            rate_limit: self.rate_limit(),
        });
        let egress = egress.map_err(Error::invalid)?;
        let searxng = self.searxng.clone();
        Ok((
            Services {
                store,
                blobs,
                snapshots,
                unprotected: self.unprotected.clone(),
                telemetry,
                models: Models::new(models),
                sandboxes,
                egress,
                searxng,
                node: None,
            },
            vault,
        ))
    }

    /// Where the files of past moments are kept.
    pub fn snapshots(&self, data_dir: &Path) -> Snapshots {
        Snapshots::new(
            data_dir,
            self.snapshot_budget.map_or(USUAL_BUDGET, |mebibytes| u64::from(mebibytes.get()) << 20),
        )
    }

    /// How models are reached, with the keys of the environment.
    pub fn models(&self, data_dir: &Path) -> Result<Settings> {
        let mut settings = Settings::from_env(data_dir.to_owned());
        settings.aliases = parse_all(&self.aliases)?;
        settings.prices = parse_all(&self.prices)?;
        settings.trust_ca.clone_from(&self.trust_ca);
        settings.local = LocalSettings {
            chat_template: self.chat_template.clone(),
            context_tokens: self.context_tokens.map(u32::from),
            server_args: self.llama_args.clone(),
        };
        Ok(settings)
    }

    /// The first flag that was given and that matters only where models are called.
    #[cfg(feature = "cli")]
    pub fn flag_for_models(&self) -> Option<&'static str> {
        let flags = [
            ("--alias", !self.aliases.is_empty()),
            ("--price", !self.prices.is_empty()),
            ("--chat-template", self.chat_template.is_some()),
            ("--context-tokens", self.context_tokens.is_some()),
            ("--llama-arg", !self.llama_args.is_empty()),
            ("--searxng", self.searxng.is_some()),
        ];
        flags.into_iter().find_map(|(flag, is_given)| is_given.then_some(flag))
    }

    /// How sandboxes are made.
    pub fn sandboxes(&self, data_dir: &Path, lifetime: Lifetime) -> Result<reinsman_sandbox::Config> {
        let usual = Limits::default();
        // The file may be a link into a project of dotfiles.
        let own = config_dir().into_iter().flat_map(|dir| [dir.join("reinsman.toml"), dir]);
        Ok(reinsman_sandbox::Config {
            data_dir: data_dir.to_owned(),
            backend: self.sandbox.as_deref().unwrap_or("bwrap").parse().map_err(Error::invalid)?,
            placement: Placement {
                image: self.sandbox_image.clone(),
                runtime: self.sandbox_runtime.clone(),
                namespace: self.sandbox_namespace.clone(),
                host: self.sandbox_host.clone(),
                arguments: self.sandbox_args.clone(),
            },
            linger: Duration::from_secs(self.sandbox_linger.unwrap_or(600).into()),
            lifetime,
            guards_git: !self.unguarded_git,
            settings: own.chain(self.sources.iter().flat_map(std::path::absolute)).collect(),
            limits: Limits {
                memory: self
                    .sandbox_memory
                    .map_or(usual.memory, |mebibytes| u64::from(mebibytes.get()) << 20),
                processes: self.sandbox_processes.map_or(usual.processes, |count| count.get().into()),
            },
        })
    }

    /// The burst keeps its usual proportion to the rate.
    fn rate_limit(&self) -> RateLimit {
        let usual = RateLimit::default();
        let per_second = self.rate_limit.map_or(usual.per_second, u32::from);
        RateLimit { per_second, burst: per_second.saturating_mul(usual.burst / usual.per_second) }
    }
}

/// The directory that was given, or else the user's own.
pub fn data_dir(given: Option<PathBuf>) -> Result<PathBuf> {
    let usual = || {
        let named = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
        Some(named.or_else(|| Some(env::home_dir()?.join(".local/share")))?.join("reinsman"))
    };
    let path =
        given.or_else(usual).ok_or(Error::invalid("there is no home directory: name a data directory"))?;
    std::path::absolute(path).map_err(|error| Error::invalid(format!("the data directory: {error}")))
}

fn parse_all<T: FromStr<Err: Display>>(texts: &[String]) -> Result<Vec<T>> {
    texts.iter().map(|text| text.parse().map_err(|why| Error::invalid(format!("{text:?}: {why}")))).collect()
}

/// The folder of the user's own settings.
pub fn config_dir() -> Option<PathBuf> {
    let folder = reinsman_sandbox::config_home(&env::home_dir().unwrap_or_default());
    folder.is_absolute().then(|| folder.join("reinsman"))
}
