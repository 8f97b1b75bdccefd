//! `reinsman serve`.

use std::{path::Path, process::ExitCode, sync::Arc};

use anyhow::{Context, Result, bail};
use reinsman::{Error, internal::Machine};
use reinsman_runtime::{
    Runtime,
    live::{Live, Owner},
};
use reinsman_sandbox::Lifetime;
use reinsman_server::Keys;
use reinsman_store::SqliteStore;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use crate::terminal::print;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The address to serve on.
    #[arg(long, env = "REINSMAN_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:7346")]
    listen: String,
    #[arg(long, env = "REINSMAN_DATABASE_URL", hide = true)]
    database_url: Option<String>,
    #[arg(long, env = "REINSMAN_BLOB_URL", hide = true)]
    blob_url: Option<String>,
    #[arg(long, env = "REINSMAN_LEASE_SECONDS", hide = true)]
    lease_seconds: Option<String>,
    #[command(flatten)]
    machine: Machine,
}

pub(crate) async fn run(args: Args, data_dir: &Path) -> Result<ExitCode> {
    let for_clusters = [
        ("database-url", args.database_url),
        ("blob-url", args.blob_url),
        ("lease-seconds", args.lease_seconds),
    ];
    if let Some((flag, _)) = for_clusters.iter().find(|(_, value)| value.is_some()) {
        bail!(Error::Invalid(format!("--{flag} is not supported yet: everything is kept in --data-dir")));
    }
    // Each waiting session and each stream holds a socket, and the usual soft limit is 1024.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
    let listener =
        TcpListener::bind(&args.listen).await.with_context(|| format!("cannot listen on {}", args.listen))?;
    let (address, mut models) = (listener.local_addr()?, args.machine.models(data_dir)?);
    models.own_address = Some(address);
    let store = Arc::new(SqliteStore::open(data_dir)?);
    let (services, vault) = args.machine.open(store, models, Lifetime::OutliveBrain)?;
    vault.rotate().await?;
    let (keys, new_key) = Keys::load(&*services.store, std::env::var("REINSMAN_API_KEY").ok()).await?;
    if let Some(key) = new_key {
        print(format!("The API key, which is shown only this once: {key}"))?;
    }
    print(format!("Listening on http://{address}")).ok();
    let live = Live::new(services.clone(), Owner::default());
    let runtime = Runtime::new(services.store.clone(), live.clone());
    reinsman_quality::grade_outcomes(&runtime, live).await?;
    tokio::spawn(runtime.clone().finish_orphans());
    let (mut terminate, mut interrupt) = (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    // Stopping is a crash with manners: the log and the hands carry running sessions over to the next start.
    let shutdown = async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    };
    reinsman_server::serve(listener, runtime, keys, shutdown).await?;
    services.flush().await;
    Ok(ExitCode::SUCCESS)
}
