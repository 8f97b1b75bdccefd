//! `reinsman worker`.

use std::{
    collections::{BTreeMap, HashMap},
    env,
    num::NonZeroUsize,
    path::{Path, PathBuf},
    process::ExitCode,
    sync::Arc,
};

use anyhow::{Result, bail};
use reinsman::{
    Error,
    internal::{Machine, read_text},
};
use reinsman_connectors::{McpEntry, McpLaunch, ToolFilter, Variables, read_mcp_servers};
use reinsman_egress::{AllowedHost, InvalidAllowedHost};
use reinsman_protocol::{EnvironmentId, Networking};
use reinsman_sandbox::Lifetime;
use reinsman_store::SqliteStore;

use crate::terminal::print;

const KEY: &str = "REINSMAN_ENVIRONMENT_KEY";

#[derive(clap::Args)]
#[command(after_help = "The environment's key is read from REINSMAN_ENVIRONMENT_KEY.")]
pub(crate) struct Args {
    /// The base URL of the server.
    #[arg(long, env = "REINSMAN_SERVER", value_name = "URL", value_parser = url)]
    server: String,
    /// The self-hosted environment to work for.
    #[arg(long, env = "REINSMAN_ENVIRONMENT", value_name = "ID")]
    environment: EnvironmentId,
    /// Let sandboxes reach only this name, address or *.example.com. Repeatable. Without it they reach
    /// any public address, and no private one.
    #[arg(long, value_name = "HOST", value_parser = host)]
    allow_host: Vec<String>,
    /// With --allow-host, let them reach the public package registries too.
    #[arg(long, requires = "allow_host")]
    allow_registries: bool,
    /// A JSON file with an mcpServers object: the servers that may be relayed. Repeatable.
    #[arg(long, value_name = "FILE")]
    mcp_config: Vec<PathBuf>,
    /// How many sessions to serve at once.
    #[arg(long, env = "REINSMAN_MAX_SESSIONS", value_name = "N", default_value = "16")]
    max_sessions: NonZeroUsize,
    #[command(flatten)]
    machine: Machine,
}

pub(crate) async fn run(args: Args, data_dir: &Path) -> Result<ExitCode> {
    if let Some(flag) = args.machine.flag_for_models() {
        bail!(Error::Invalid(format!(
            "{flag} is for `reinsman serve`: a worker calls no model and searches nothing"
        )));
    }
    let key = env::var(KEY).unwrap_or_default().trim().to_owned();
    if key.is_empty() {
        bail!(Error::Invalid(format!(
            "set {KEY} to a key from POST /v1/environments/{}/keys",
            args.environment
        )));
    }
    let networking = match args.allow_host {
        hosts if hosts.is_empty() => Networking::Unrestricted,
        allowed_hosts => Networking::Limited {
            allowed_hosts,
            allow_mcp_servers: false,
            allow_package_managers: args.allow_registries,
        },
    };
    let config = reinsman_worker::Config {
        server: args.server,
        environment: args.environment,
        key,
        data_dir: data_dir.join("workers").join(args.environment.to_string()),
        networking,
        mcp_servers: mcp_servers(&args.mcp_config)?,
        max_sessions: args.max_sessions.get(),
    };
    let store = Arc::new(SqliteStore::open(&config.data_dir)?);
    let (services, _) =
        args.machine.open(store, args.machine.models(&config.data_dir)?, Lifetime::OutliveBrain)?;
    let greeting = format!("Working for {} at {}", config.environment, config.server);
    // Any signal may end it: the sandboxes go on with their calls, and the next start collects the results.
    reinsman_worker::run(config, services, || _ = print(greeting)).await?;
    Ok(ExitCode::SUCCESS)
}

fn mcp_servers(files: &[PathBuf]) -> Result<HashMap<String, BTreeMap<String, String>>> {
    let mut servers = HashMap::new();
    for path in files {
        let invalid = |why: String| Error::Invalid(format!("{}: {why}", path.display()));
        let variables = Variables { project: &env::current_dir()?, env: &|name| env::var(name).ok() };
        for (name, entry) in read_mcp_servers(&read_text(path)?).map_err(|why| invalid(why.to_string()))? {
            let why = match McpEntry::parse(&entry, &variables) {
                Ok(None) => continue,
                Ok(Some(entry)) if entry.tools != ToolFilter::default() || entry.timeout.is_some() => {
                    "a worker cannot keep to a list of tools or a \"timeout\"".into()
                }
                Ok(Some(McpEntry { launch: McpLaunch::Remote { url, headers }, .. })) => {
                    servers.insert(url, headers);
                    continue;
                }
                Ok(Some(_)) => "it is a command, and a worker relays only servers that have a URL".into(),
                Err(why) => why,
            };
            tracing::warn!("{}: the MCP server {name:?} is left out, since {why}", path.display());
        }
    }
    Ok(servers)
}

fn url(text: &str) -> Result<String, &'static str> {
    let is_http = text.starts_with("http://") || text.starts_with("https://");
    is_http.then(|| text.to_owned()).ok_or("expected a URL that begins with https:// or http://")
}

fn host(text: &str) -> Result<String, InvalidAllowedHost> {
    text.parse().map(|_: AllowedHost| text.to_owned())
}
