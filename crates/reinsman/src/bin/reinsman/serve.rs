//! `reinsman serve`.

use std::{os::unix::fs::DirBuilderExt, path::Path, process::ExitCode, sync::Arc, time::Duration};

use anyhow::{Context, Result, bail};
use reinsman::{Error, internal::Machine};
use reinsman_live::{Live, Owner, Services};
use reinsman_runtime::{Marks, ProcessRole, Runtime};
use reinsman_sandbox::{Lifetime, Sandboxes};
use reinsman_server::Keys;
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::{
    net::TcpListener,
    signal::unix::{SignalKind, signal},
};

use crate::{
    storage::{BlobUrl, DatabaseUrl, USUAL_LEASE},
    terminal::print,
};

const USUAL_DRAIN_SECONDS: u32 = 20;

#[derive(clap::Args)]
pub(crate) struct Args {
    /// The address to serve on.
    #[arg(long, env = "REINSMAN_LISTEN", value_name = "HOST:PORT", default_value = "127.0.0.1:7346")]
    listen: String,
    #[command(flatten)]
    database: DatabaseUrl,
    #[command(flatten)]
    blobs: BlobUrl,
    /// How long a node of a cluster may be silent before others take its sessions; by default 10.
    #[arg(long, env = "REINSMAN_LEASE_SECONDS", value_name = "N", requires = "database_url")]
    #[arg(value_parser = clap::value_parser!(u64).range(1..=3600))]
    lease_seconds: Option<u64>,
    /// How long a node that is told to stop lets its calls go on; by default 20.
    #[arg(long, env = "REINSMAN_DRAIN_SECONDS", value_name = "N", requires = "database_url")]
    drain_seconds: Option<u32>,
    #[command(flatten)]
    machine: Machine,
}

pub(crate) async fn run(args: Args, data_dir: &Path) -> Result<ExitCode> {
    // Each waiting session and each stream holds a socket, and the usual soft limit is 1024.
    let maximum = getrlimit(Resource::Nofile).maximum;
    setrlimit(Resource::Nofile, Rlimit { current: maximum, maximum }).ok();
    let listener =
        TcpListener::bind(&args.listen).await.with_context(|| format!("cannot listen on {}", args.listen))?;
    let address = listener.local_addr()?;
    let mut models = args.machine.models(data_dir)?;
    models.own_address = Some(address);
    let blobs = args.blobs.open(data_dir).await?;
    let database =
        args.database.open(data_dir, args.lease_seconds.map_or(USUAL_LEASE, Duration::from_secs)).await?;
    let (mut services, vault) = args.machine.open(Arc::new(database), models, Lifetime::OutliveBrain)?;
    vault.rotate().await?;
    services.blobs = blobs.noted_in(services.store.clone());
    if args.database.database_url.is_some() {
        join_cluster(&mut services, data_dir).await?;
    }
    warn_if_no_sandbox(services.sandboxes.clone()).await;
    let (keys, new_key) = Keys::load(services.store.clone(), std::env::var("REINSMAN_API_KEY").ok()).await?;
    if let Some(key) = new_key {
        print(format!("The API key, which is shown only this once: {key}"))?;
    }
    print(format!("Listening on http://{address}")).ok();
    print(format!("The console is at http://{address}/console/")).ok();
    let live = Live::new(services.clone(), Owner::default());
    let role = ProcessRole::Server(Marks::of_holders(data_dir));
    let runtime = Runtime::in_role(role, services.store.clone(), live.clone());
    reinsman_quality::grade_outcomes(&runtime, live).await?;
    reinsman_task::spawn(runtime.clone().finish_orphans());
    reinsman_task::spawn(services.clone().keep_node_tidy(runtime.clone()));
    let mut terminate = signal(SignalKind::terminate())?;
    let mut interrupt = signal(SignalKind::interrupt())?;
    // On one machine, stopping is a crash with manners: the log and the hands carry running sessions over to the next start.
    let shutdown = async move {
        tokio::select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} }
    };
    reinsman_server::serve(listener, runtime.clone(), services.clone(), keys, shutdown).await?;
    runtime.drain(Duration::from_secs(args.drain_seconds.unwrap_or(USUAL_DRAIN_SECONDS).into())).await;
    services.flush().await;
    Ok(ExitCode::SUCCESS)
}

/// The server starts all the same, since sessions on workers need none of its own.
async fn warn_if_no_sandbox(sandboxes: Sandboxes) {
    let is_local = sandboxes.backend().is_local();
    let check = reinsman_task::spawn(async move {
        if let Err(error) = sandboxes.check(None).await {
            tracing::error!("no sandbox can start, so tool calls will fail: {error}");
        }
    });
    // An image may take minutes to arrive.
    if is_local {
        check.await.ok();
    }
}

async fn join_cluster(services: &mut Services, data_dir: &Path) -> Result<()> {
    if services.blobs.are_shared() {
        if std::env::var_os("REINSMAN_VAULT_KEY").is_none() {
            let remedy = "`openssl rand -base64 32` makes one";
            bail!(Error::Invalid(format!(
                "the nodes of a cluster need the same REINSMAN_VAULT_KEY; {remedy}"
            )));
        }
        // These are only copies, erased when unused. Those of `reinsman run` in this directory are not.
        services.snapshots = services.snapshots.moved_to(&data_dir.join("cluster"));
    } else {
        tracing::warn!("without --blob-url, files and snapshots stay on this machine: start no second node");
    }
    std::fs::DirBuilder::new().recursive(true).mode(0o700).create(data_dir)?;
    services.join_cluster(data_dir).await.context("cannot join the cluster")
}
